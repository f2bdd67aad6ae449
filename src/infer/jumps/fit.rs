//! Laplace approximations of continuous coordinates given the rest of a state, at a counted cost.
//! The constants are heuristics.

use std::sync::Arc;

use super::secant::{fit_by_secants, is_too_narrow};
use super::space::{MixedDensity, MixedSpace};
use crate::infer::density::{BlockDensity, Density};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::{Covariance, LbfgsOptions, Objective, find_mode};
use crate::math::Rng;
use crate::runtime::{StopCondition, Stopped};

/// A fit of more coordinates has a diagonal covariance, and no table is built.
pub(super) const MAX_DENSE_DIMENSION: usize = 150;
const MAX_ITERATIONS: usize = 400;
/// The cost of an evaluation, beyond that of the density's program.
const EVALUATION_OVERHEAD_COST: f64 = 200.0;
/// The factor on the parent's scale of each initial point. The first is the parent's mode. The
/// others avoid a saddle point there, as for a product of two coefficients, or a zero density.
const START_SCALE_FACTORS: [f64; 8] = [0.0, 1.0, 1.0, 1.0, 2.0, 2.0, 4.0, 4.0];
/// The number of optimizations after which a configuration counts as having no mode.
const MAX_OPTIMIZATION_COUNT: usize = 3;

/// An approximation of a conditional distribution.
#[derive(Clone)]
pub(super) struct ConditionalFit {
    pub gaussian: GaussianApprox,
    /// The log of the joint density, integrated over the fitted coordinates.
    pub log_mass: f64,
    /// If false, the optimizer reached no maximum, and the other fields are rough.
    pub is_at_mode: bool,
}

/// A density as a function of a subset of its coordinates.
struct SubsetDensity<'a> {
    density: &'a mut BlockDensity,
    subset: &'a [usize],
    position: Vec<f64>,
    gradient: Vec<f64>,
    evaluation_count: &'a mut f64,
}

impl SubsetDensity<'_> {
    fn set_position(&mut self, values: &[f64]) {
        *self.evaluation_count += 1.0;
        for (&index, &value) in self.subset.iter().zip(values) {
            self.position[index] = value;
        }
    }
}

impl Density for SubsetDensity<'_> {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        self.set_position(position);
        self.density.log_density(&self.position)
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.set_position(position);
        let log_density = self
            .density
            .log_density_and_gradient(&self.position, &mut self.gradient);
        for (derivative, &index) in gradient.iter_mut().zip(self.subset) {
            *derivative = self.gradient[index];
        }
        log_density
    }

    fn has_gradient(&self) -> bool {
        self.density.has_gradient()
    }
}

/// Evaluates and optimizes the density for a search. Every method checks the stop condition.
pub(crate) struct Fitter<'a> {
    density: MixedDensity,
    pub(super) space: Arc<MixedSpace>,
    /// A guess at the posterior scale of each continuous coordinate.
    pub(super) scale: &'a [f64],
    pub(super) rng: &'a mut Rng,
    stop: &'a StopCondition,
    /// The work so far, in evaluations. Factorizations count by their estimated cost.
    pub(super) evaluation_count: f64,
}

impl<'a> Fitter<'a> {
    pub(crate) fn new(
        density: MixedDensity,
        scale: &'a [f64],
        rng: &'a mut Rng,
        stop: &'a StopCondition,
    ) -> Self {
        Self {
            space: density.space.clone(),
            density,
            scale,
            rng,
            stop,
            evaluation_count: 0.0,
        }
    }

    pub(super) fn has_gradient(&self) -> bool {
        !self.scale.is_empty() && self.density.continuous.has_gradient()
    }

    pub(super) fn evaluation_cost(&self) -> f64 {
        let density = &self.density.continuous;
        let cost = density.gradient_cost();
        EVALUATION_OVERHEAD_COST + cost.unwrap_or_else(|| density.value_cost())
    }

    pub(super) fn evaluate(&mut self, state: &[f64]) -> Result<f64, Stopped> {
        self.stop.check()?;
        self.evaluation_count += 1.0;
        Ok(self.density.log_density(state))
    }

    pub(super) fn compute_gradient(&mut self, state: &[f64]) -> Result<Vec<f64>, Stopped> {
        self.stop.check()?;
        self.evaluation_count += 1.0;
        Ok(self.density.compute_gradient(state))
    }

    /// Optimizes the continuous coordinates in `subset`, from their values in `state` and with the
    /// initial `scale`. Returns `None` if the density is zero at `state`.
    fn optimize(
        &mut self,
        state: &[f64],
        subset: &[usize],
        scale: &[f64],
        covariance: Covariance,
    ) -> Result<Option<ConditionalFit>, Stopped> {
        let initial_log_density = self.evaluate(state)?;
        if !initial_log_density.is_finite() {
            return Ok(None);
        }
        if subset.is_empty() {
            return Ok(Some(ConditionalFit {
                gaussian: GaussianApprox::diagonal(Vec::new(), Vec::new()),
                log_mass: initial_log_density,
                is_at_mode: true,
            }));
        }
        if covariance == Covariance::Dense {
            self.evaluation_count += (subset.len() as f64).powi(3) / self.evaluation_cost();
        }
        let initial_position = self.space.gather_subset(subset, state);
        self.density.continuous.condition_on(state);
        let mut density = SubsetDensity {
            density: &mut self.density.continuous,
            subset,
            position: self.space.gather(state),
            gradient: vec![0.0; self.space.continuous.len()],
            evaluation_count: &mut self.evaluation_count,
        };
        let mut objective = Objective::new(&mut density, self.stop);
        let (optimum, mode) = find_mode(
            &mut objective,
            &initial_position,
            scale,
            LbfgsOptions::coarse(subset.len(), MAX_ITERATIONS),
            covariance,
        )?;
        let mut is_at_mode = mode.is_some();
        let mut gaussian = match mode {
            Some(mut mode) => {
                // The last Newton step is not checked, and leaves a ridge that is curved.
                if objective.evaluate(&mode.approximation.mean)? < optimum.log_density {
                    mode.approximation.mean = optimum.position;
                }
                mode.approximation
            }
            None => GaussianApprox::diagonal(optimum.position, optimum.scale),
        };
        if covariance == Covariance::Dense
            && (!is_at_mode || is_too_narrow(&mut objective, &gaussian)?)
        {
            let refitted = fit_by_secants(&mut objective, &gaussian)?;
            is_at_mode = refitted.is_some();
            gaussian = refitted.unwrap_or(gaussian);
        }
        let mut fitted_state = state.to_vec();
        self.space
            .scatter_subset(subset, &gaussian.mean, &mut fitted_state);
        let log_mass = self.evaluate(&fitted_state)? + gaussian.log_determinant();
        if log_mass.is_finite() {
            return Ok(Some(ConditionalFit {
                gaussian,
                log_mass,
                is_at_mode,
            }));
        }
        let gaussian = GaussianApprox::diagonal(initial_position, scale.to_vec());
        Ok(Some(ConditionalFit {
            log_mass: initial_log_density + gaussian.log_determinant(),
            gaussian,
            is_at_mode: false,
        }))
    }

    /// Fits the coordinates in `subset`, starting from their values in `state`.
    pub(super) fn fit_at_state(
        &mut self,
        state: &[f64],
        subset: &[usize],
        covariance: Covariance,
    ) -> Result<Option<ConditionalFit>, Stopped> {
        let scale: Vec<f64> = subset.iter().map(|&index| self.scale[index]).collect();
        self.optimize(state, subset, &scale, covariance)
    }

    /// Fits the coordinates in `subset` given the rest of `state`, starting from `parent`, their
    /// fit in another configuration. Returns `None` if the density is zero at every initial point.
    pub(super) fn fit_from_parent(
        &mut self,
        state: &[f64],
        subset: &[usize],
        parent: &GaussianApprox,
    ) -> Result<Option<ConditionalFit>, Stopped> {
        let covariance = match parent.cholesky_transpose {
            None if subset.len() > MAX_DENSE_DIMENSION => Covariance::Diagonal,
            _ => Covariance::Dense,
        };
        let mut state = state.to_vec();
        let mut position = parent.mean.clone();
        let mut rough_fits = Vec::new();
        for scale_factor in START_SCALE_FACTORS {
            parent.draw(self.rng, scale_factor, &mut position);
            self.space.scatter_subset(subset, &position, &mut state);
            match self.optimize(&state, subset, &parent.scale, covariance)? {
                Some(fit) if fit.is_at_mode => return Ok(Some(fit)),
                fit => rough_fits.extend(fit),
            }
            if rough_fits.len() == MAX_OPTIMIZATION_COUNT || subset.is_empty() {
                break;
            }
        }
        Ok(rough_fits
            .into_iter()
            .max_by(|a, b| a.log_mass.total_cmp(&b.log_mass)))
    }
}
