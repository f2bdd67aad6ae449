//! The parameters of a kernel: each stage's density, and how its proposals are made.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::error_model::GpErrorModel;
use super::multilevel::MultilevelDensity;
use crate::infer::adapt::StudentTProposal;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernels::metropolis::Proposal;
use crate::math::Rng;
use crate::math::vector::dot;

/// The lower bound's fraction of the posterior mass, which limits the calls that it can waste. This
/// value and the next two are heuristics.
const LOWER_BOUND_MASS_FRACTION: f64 = 0.03;
const LOWER_BOUND_DEGREES_OF_FREEDOM: f64 = 3.0;
/// A random-walk step is shortened by a log-uniform factor between this value and 1. Where the
/// surrogates are inaccurate, the posterior is often narrower than its overall covariance.
const MIN_STEP_JITTER: f64 = 0.25;
/// Tempering stops this far in log density below the typical set of the tempered chain. It is a
/// heuristic.
const TEMPERING_MARGIN: f64 = 5.0;

/// One level that the kernel uses.
#[derive(Clone)]
pub(super) struct Stage {
    /// An index into the density's levels, or its `emulator_level`.
    pub level: usize,
    pub error_model: Option<Arc<GpErrorModel>>,
    /// The number of points of the subchain on the next stage, including the current point, among
    /// which the proposal is chosen.
    pub point_count: usize,
    /// The subchain steps between two of those points.
    pub thinning: usize,
    /// The minimum probability of a random-walk step, which does not depend on the later stages.
    pub random_walk_probability: f64,
    pub step_size: f64,
    /// The amount by which the log density may exceed the next stage's before random-walk steps
    /// become more probable.
    pub log_ratio_tolerance: f64,
}

impl Stage {
    /// A stage with no error model and no random walk, whose subchain is one step.
    pub(super) fn new(level: usize) -> Self {
        Self {
            level,
            error_model: None,
            point_count: 2,
            thinning: 1,
            random_walk_probability: 0.0,
            step_size: 1.0,
            log_ratio_tolerance: f64::INFINITY,
        }
    }

    /// The estimated error of the stage's log density, relative to the target's.
    pub(super) fn prediction_error(&self) -> f64 {
        match &self.error_model {
            Some(model) => model.prediction_error,
            None if self.level == 0 => 0.0,
            None => f64::INFINITY,
        }
    }

    /// The probability of a subchain proposal rather than a random-walk step. `log_densities` are
    /// those of this stage and the later ones.
    ///
    /// From a point whose density the next stage underestimates, nearly every subchain proposal
    /// would be rejected. Random-walk steps keep the chain from sticking there.
    pub(super) fn subchain_probability(&self, log_densities: &[f64]) -> f64 {
        let excess = log_densities.get(1).map_or(0.0, |next| {
            log_densities[0] - next - self.log_ratio_tolerance
        });
        (1.0 - self.random_walk_probability) * (-excess.max(0.0)).exp()
    }
}

/// A Student-t independence proposal.
#[derive(Clone)]
pub(super) struct IndependenceProposal {
    pub approximation: GaussianApprox,
    pub student_t: StudentTProposal,
}

impl IndependenceProposal {
    fn log_kernel(&self, position: &[f64], whitened: &mut [f64]) -> f64 {
        self.approximation.whiten(position, whitened);
        self.student_t
            .log_kernel(dot(whitened, whitened), position.len())
    }
}

impl Proposal for IndependenceProposal {
    fn propose(&self, rng: &mut Rng, _: &[f64], to: &mut [f64]) {
        let scale = self.student_t.draw_scale(rng);
        self.approximation.draw(rng, scale, to);
    }

    fn log_density(&self, _: &[f64], to: &[f64]) -> f64 {
        self.log_kernel(to, &mut vec![0.0; to.len()])
    }
}

/// A heavy-tailed lower bound on every surrogate's density. It bounds the ratio of the target to a
/// surrogate, so a chain can enter and leave regions where the surrogate is zero.
#[derive(Clone)]
pub(super) struct DefensiveLowerBound {
    distribution: IndependenceProposal,
    /// Minus infinity disables the bound.
    log_scale: f64,
}

impl DefensiveLowerBound {
    fn new(approximation: &GaussianApprox, log_mass: f64) -> Self {
        let student_t = StudentTProposal::new(LOWER_BOUND_DEGREES_OF_FREEDOM, 1.0);
        Self {
            distribution: IndependenceProposal {
                approximation: approximation.clone(),
                student_t,
            },
            log_scale: log_mass
                + LOWER_BOUND_MASS_FRACTION.ln()
                + student_t.log_normalizer(approximation.dimension()),
        }
    }

    /// The posterior approximation from which the bound was built.
    pub(super) fn approximation(&self) -> &GaussianApprox {
        &self.distribution.approximation
    }
}

/// Adds a normal step to `position`, with the covariance of `approximation` times at most the
/// square of `step_size`.
pub(super) fn propose_random_walk(
    approximation: &GaussianApprox,
    rng: &mut Rng,
    step_size: f64,
    position: &mut [f64],
    whitened: &mut [f64],
) {
    let step_size = step_size * MIN_STEP_JITTER.powf(rng.random());
    approximation.whiten(position, whitened);
    for coordinate in whitened.iter_mut() {
        *coordinate += step_size * rng.sample::<f64, _>(StandardNormal);
    }
    approximation.unwhiten(whitened, position);
}

/// Tempers a log density down to a fixed distance below its maximum. The change is bounded, so a
/// proper posterior stays proper.
#[derive(Clone, Copy)]
pub(super) struct BoundedTempering {
    max_log_density: f64,
    /// One minus the inverse temperature.
    strength: f64,
    max_deficit: f64,
}

impl BoundedTempering {
    pub(super) fn new(max_log_density: f64, dimension: usize) -> Self {
        // The log density of a normal draw is d / 2 below the maximum, with standard deviation
        // sqrt(d / 2). A tempered draw is about three of those lower.
        let typical_deficit = 0.5 * dimension as f64;
        let extra_deficit = 2.0 * (dimension as f64).sqrt();
        Self {
            max_log_density,
            strength: extra_deficit / (typical_deficit + extra_deficit),
            max_deficit: typical_deficit + extra_deficit + TEMPERING_MARGIN,
        }
    }

    pub(super) fn apply(&self, log_density: f64) -> f64 {
        log_density
            + self.strength * (self.max_log_density - log_density).clamp(0.0, self.max_deficit)
    }

    /// The factor by which it multiplies a normal's standard deviations.
    pub(super) fn scale_factor(&self) -> f64 {
        (1.0 - self.strength).sqrt().recip()
    }
}

/// Everything that defines a kernel's transitions.
#[derive(Clone)]
pub(super) struct MultilevelConfig {
    /// The target is first.
    pub stages: Vec<Stage>,
    /// The proposal of the last stage.
    pub proposal: Arc<dyn Proposal>,
    /// `None` in the non-adaptive kernel.
    pub lower_bound: Option<DefensiveLowerBound>,
    /// `None` except in a tempered exploration chain.
    pub tempering: Option<BoundedTempering>,
}

impl MultilevelConfig {
    /// The adaptive kernel, for a posterior whose mass is `exp(log_mass)` in the whitened
    /// coordinates of `approximation`.
    pub(super) fn adaptive(
        stages: Vec<Stage>,
        approximation: &GaussianApprox,
        log_mass: f64,
    ) -> Self {
        // Steps on the emulator are cheap, so heavy tails matter more than the acceptance rate.
        let student_t = StudentTProposal::new(1.0 + approximation.dimension() as f64, 1.0);
        Self {
            stages,
            proposal: Arc::new(IndependenceProposal {
                approximation: approximation.clone(),
                student_t,
            }),
            lower_bound: Some(DefensiveLowerBound::new(approximation, log_mass)),
            tempering: None,
        }
    }

    /// The emulator, once it has been fitted.
    pub(super) fn emulator(&self) -> Option<&Arc<GpErrorModel>> {
        self.stages.last()?.error_model.as_ref()
    }

    /// The log density of stage `stage_index`, before tempering. `whitened` is scratch space.
    pub(super) fn evaluate_stage(
        &self,
        stage_index: usize,
        density: &mut MultilevelDensity,
        position: &[f64],
        whitened: &mut [f64],
    ) -> f64 {
        let stage = &self.stages[stage_index];
        let uncorrected = density
            .levels
            .get_mut(stage.level)
            .map(|level| level.log_density(position));
        let bound = match &self.lower_bound {
            Some(bound) if stage.level > 0 => bound,
            _ => return uncorrected.unwrap_or(f64::NAN),
        };
        let is_tempered = self.tempering.is_some();
        let log_density = if uncorrected.is_some_and(f64::is_finite)
            && let Some(error_model) = &stage.error_model
        {
            error_model.predict(uncorrected, is_tempered, position, whitened)
        } else if let Some(emulator) = self.emulator() {
            // The emulator also replaces a surrogate that fails or is zero.
            emulator.predict(None, is_tempered, position, whitened)
        } else {
            bound.approximation().whiten(position, whitened);
            -0.5 * dot(whitened, whitened)
        };
        log_density.max(bound.log_scale + bound.distribution.log_kernel(position, whitened))
    }
}
