//! The inputs of a survey.

use crate::infer::density::BlockDensity;
use crate::infer::optimize::Objective;
use crate::infer::weights::finite_or_neg_infinity;
use crate::runtime::{Executor, Stopped};

/// The read-only inputs of [`survey_regions`](super::survey_regions).
pub(crate) struct SurveyContext<'a> {
    /// The posterior, conditioned on everything outside its coordinates.
    pub density: &'a BlockDensity,
    /// The terms of `density` that do not involve data, if the model has both kinds.
    pub prior_density: Option<&'a BlockDensity>,
    /// Points dispersed over the priors. Each may be longer than the dimension.
    pub initial_states: &'a [Vec<f64>],
    /// The scale of each coordinate's prior.
    pub prior_scale: &'a [f64],
    /// Whether the density may be evaluated far outside the priors. A user's code may not
    /// tolerate that, and an ODE may be very stiff there.
    pub allows_extreme_inputs: bool,
    /// Whether the kernel has compiled the batch program, which makes scans several times as fast.
    pub uses_batches: bool,
    pub executor: &'a Executor,
}

impl SurveyContext<'_> {
    pub(super) fn dimension(&self) -> usize {
        self.prior_scale.len()
    }

    /// The estimated cost of one gradient, which may be a finite difference.
    pub(super) fn gradient_cost(&self) -> f64 {
        let difference_cost = || self.density.value_cost() * (self.dimension() + 1) as f64;
        self.density.gradient_cost().unwrap_or_else(difference_cost)
    }

    /// The mean of the initial points.
    pub(super) fn compute_prior_center(&self) -> Vec<f64> {
        let count = self.initial_states.len() as f64;
        let mean = |index: usize| {
            self.initial_states
                .iter()
                .map(|state| state[index])
                .sum::<f64>()
                / count
        };
        (0..self.dimension()).map(mean).collect()
    }
}

/// The log density at `position`, or minus infinity if it is not finite.
///
/// It runs the gradient program if there is one, since that is already compiled. `scratch` has the
/// length of `position`.
pub(super) fn evaluate_or_reject(
    objective: &mut Objective,
    position: &[f64],
    scratch: &mut [f64],
) -> Result<f64, Stopped> {
    let log_density = if objective.has_exact_gradient() {
        objective.evaluate_with_gradient(position, &[], scratch)?
    } else {
        objective.evaluate(position)?
    };
    Ok(finite_or_neg_infinity(log_density))
}
