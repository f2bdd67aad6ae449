//! One search for a mode, which applies several optimizers and keeps the best position evaluated.
//!
//! No optimizer's own convergence flag is used, since each also stops on a slope that has no
//! maximum. `verify` tests the result instead.

use super::brent::maximize_brent;
use super::hessian::refine_laplace;
use super::lbfgs::{LbfgsOptions, maximize_lbfgs};
use super::nelder_mead::maximize_nelder_mead;
use super::objective::Objective;
use super::whitened::WhitenedDensity;
use crate::infer::density::Density;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::weights::finite_or_neg_infinity;
use crate::math::vector::dot;
use crate::runtime::{StopCondition, Stopped};

/// A change in log density is negligible below the sum of a constant, which is a distance of 5e-5
/// standard deviations from a mode, and the rounding error of about 50 units in the last place.
const ABSOLUTE_TOLERANCE: f64 = 1e-9;
const RELATIVE_TOLERANCE: f64 = 1e-14;

// The remaining constants are heuristics.

const MAX_LBFGS_ITERATIONS: usize = 1000;
/// It ends within about 0.03 standard deviations of a mode, close enough to estimate the Hessian.
const COARSE_LBFGS_TOLERANCE: f64 = 1e-3;
/// The squared whitened gradient at which the final L-BFGS stops. Forward differences have a bias
/// of 5e-6 in each coordinate, so they cannot reach the first value.
const EXACT_GRADIENT_TOLERANCE: f64 = 1e-14;
const APPROXIMATE_GRADIENT_TOLERANCE: f64 = 1e-10;
/// The tolerance of Nelder-Mead, as a fraction of the search's.
const NELDER_MEAD_TOLERANCE_FACTOR: f64 = 0.01;
/// Stationarity is tested at this whitened offset, since the gradient at a non-differentiable point
/// may be defined as zero.
const STATIONARITY_OFFSET: f64 = 1e-6;
/// The squared whitened gradient must be below this constant plus this multiple of the tolerance.
const MAX_SQUARED_GRADIENT: f64 = 1e-5;
const GRADIENT_TOLERANCE_FACTOR: f64 = 100.0;

/// A search, with the best position that it has evaluated.
pub(crate) struct LocalSearch {
    density: Box<dyn Density + Send>,
    pub(super) stop: StopCondition,
    pub position: Vec<f64>,
    pub log_density: f64,
    /// An estimate of the mode's standard deviation in each coordinate.
    pub scale: Vec<f64>,
}

impl LocalSearch {
    pub(crate) fn new(
        mut density: Box<dyn Density + Send>,
        position: Vec<f64>,
        scale: Vec<f64>,
        stop: &StopCondition,
    ) -> Result<Self, Stopped> {
        let log_density = Objective::new(&mut *density, stop).evaluate(&position)?;
        Ok(Self {
            density,
            stop: stop.clone(),
            position,
            log_density: finite_or_neg_infinity(log_density),
            scale,
        })
    }

    /// The largest change in log density that is negligible.
    pub(super) fn tolerance(&self) -> f64 {
        ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * self.log_density.abs()
    }

    /// Keeps `position` if it is the best so far. Returns its log density, which is never NaN.
    fn record(&mut self, position: &[f64], log_density: f64) -> f64 {
        let log_density = finite_or_neg_infinity(log_density);
        if log_density > self.log_density && position.iter().all(|value| value.is_finite()) {
            self.log_density = log_density;
            self.position.copy_from_slice(position);
        }
        log_density
    }

    /// Returns the log density at `position`, and moves there if it is the best so far.
    pub(super) fn evaluate(&mut self, position: &[f64]) -> Result<f64, Stopped> {
        let log_density = Objective::new(&mut *self.density, &self.stop).evaluate(position)?;
        Ok(self.record(position, log_density))
    }

    /// [`evaluate`](Self::evaluate) at `origin + distance * direction`.
    pub(super) fn evaluate_along(
        &mut self,
        origin: &[f64],
        direction: &[f64],
        distance: f64,
    ) -> Result<f64, Stopped> {
        let position: Vec<f64> = origin
            .iter()
            .zip(direction)
            .map(|(origin, direction)| origin + distance * direction)
            .collect();
        self.evaluate(&position)
    }

    /// The approximation with the estimated scales and no correlation.
    pub(crate) fn diagonal_approximation(&self) -> GaussianApprox {
        GaussianApprox::diagonal(self.position.clone(), self.scale.clone())
    }

    /// `approximation`, with its mean at the best position.
    fn recenter(&self, approximation: &GaussianApprox) -> GaussianApprox {
        GaussianApprox {
            mean: self.position.clone(),
            ..approximation.clone()
        }
    }

    /// The Laplace approximation at the best position, if the Hessian is negative definite.
    pub(crate) fn estimate_laplace(&mut self) -> Result<Option<GaussianApprox>, Stopped> {
        let initial = self.diagonal_approximation();
        refine_laplace(&mut Objective::new(&mut *self.density, &self.stop), initial)
    }

    /// Runs L-BFGS to within a small fraction of a standard deviation, and updates the scales.
    pub(crate) fn run_coarse_lbfgs(&mut self) -> Result<(), Stopped> {
        let options = LbfgsOptions {
            max_iterations: MAX_LBFGS_ITERATIONS,
            tolerance: COARSE_LBFGS_TOLERANCE,
        };
        let mut objective = Objective::new(&mut *self.density, &self.stop);
        let result = maximize_lbfgs(&mut objective, &self.position, &self.scale, options)?;
        self.record(&result.position, result.log_density);
        for (scale, estimate) in self.scale.iter_mut().zip(result.scale) {
            if estimate.is_normal() {
                *scale = estimate;
            }
        }
        Ok(())
    }

    /// Runs L-BFGS to full precision, in the whitened coordinates of `approximation`.
    pub(super) fn run_whitened_lbfgs(
        &mut self,
        approximation: &GaussianApprox,
    ) -> Result<(), Stopped> {
        let approximation = self.recenter(approximation);
        let dimension = approximation.dimension();
        let tolerance = if self.density.has_gradient() {
            EXACT_GRADIENT_TOLERANCE
        } else {
            APPROXIMATE_GRADIENT_TOLERANCE
        };
        let mut density = WhitenedDensity::new(&mut *self.density, &approximation);
        let result = maximize_lbfgs(
            &mut Objective::new(&mut density, &self.stop),
            &vec![0.0; dimension],
            &vec![1.0; dimension],
            LbfgsOptions {
                max_iterations: MAX_LBFGS_ITERATIONS,
                tolerance,
            },
        )?;
        let mut position = vec![0.0; dimension];
        approximation.unwhiten(&result.position, &mut position);
        self.record(&position, result.log_density);
        Ok(())
    }

    /// Runs Nelder-Mead, which can follow a non-differentiable ridge. `initial_step` is in units of
    /// the scales.
    pub(super) fn run_nelder_mead(&mut self, initial_step: f64) -> Result<(), Stopped> {
        let approximation = self.diagonal_approximation();
        let tolerance = NELDER_MEAD_TOLERANCE_FACTOR * self.tolerance();
        let mut position = self.position.clone();
        let mut function = |whitened: &[f64]| {
            approximation.unwhiten(whitened, &mut position);
            self.evaluate(&position)
        };
        maximize_nelder_mead(
            &mut function,
            approximation.dimension(),
            initial_step,
            tolerance,
        )?;
        Ok(())
    }

    /// Runs Brent's method on `origin + distance * direction`, for `distance` in `lower..upper`.
    pub(super) fn run_brent(
        &mut self,
        origin: &[f64],
        direction: &[f64],
        lower: f64,
        upper: f64,
    ) -> Result<(), Stopped> {
        maximize_brent(
            &mut |distance| self.evaluate_along(origin, direction, distance),
            lower,
            upper,
        )?;
        Ok(())
    }

    /// Whether the gradient vanishes in the whitened coordinates of `approximation`. It does not at
    /// a non-differentiable point or a discontinuity.
    pub(super) fn is_stationary(
        &mut self,
        approximation: &GaussianApprox,
    ) -> Result<bool, Stopped> {
        let dimension = approximation.dimension();
        let mut position = vec![0.0; dimension];
        self.recenter(approximation)
            .unwhiten(&vec![STATIONARITY_OFFSET; dimension], &mut position);
        let mut gradient = vec![0.0; dimension];
        let log_density = Objective::new(&mut *self.density, &self.stop).evaluate_with_gradient(
            &position,
            &self.scale,
            &mut gradient,
        )?;
        let whitened = approximation.whiten_gradient(&gradient);
        let limit = MAX_SQUARED_GRADIENT + GRADIENT_TOLERANCE_FACTOR * self.tolerance();
        Ok(log_density.is_finite() && dot(&whitened, &whitened) < limit)
    }
}
