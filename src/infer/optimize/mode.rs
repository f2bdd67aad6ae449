//! A mode with its Gaussian approximation, and the search for one from a single initial point.

use super::hessian::estimate_laplace;
use super::lbfgs::{LbfgsOptions, LbfgsResult, maximize_lbfgs};
use super::objective::Objective;
use crate::infer::gaussian::GaussianApprox;
use crate::math::vector::dot;
use crate::runtime::Stopped;

// Newton's method starts where L-BFGS ended, so few iterations are needed unless there is no mode.
const MAX_NEWTON_ITERATIONS: usize = 8;
const MAX_STEP_HALVINGS: usize = 20;
/// The predicted increase in log density at which Newton's method stops: a step of 0.45 standard
/// deviations.
const NEWTON_TOLERANCE: f64 = 0.1;
/// An optimum within 4 standard deviations of a mode is taken to be that mode.
const SAME_MODE_DISTANCE: f64 = 4.0;

/// A local maximum of a log density.
#[derive(Clone, Debug)]
pub(crate) struct Mode {
    /// Its mean is the position of the mode.
    pub approximation: GaussianApprox,
    pub log_density: f64,
}

impl Mode {
    /// The Laplace estimate of the log probability mass, up to a constant that all modes share.
    pub(crate) fn log_mass(&self) -> f64 {
        self.log_density + self.approximation.log_determinant()
    }

    /// Whether an optimum at `position` is this mode.
    pub(crate) fn contains(&self, position: &[f64]) -> bool {
        self.is_within(position, SAME_MODE_DISTANCE)
    }

    /// Whether `position` is within `distance` standard deviations, in the Mahalanobis metric. The
    /// more precisely an optimum is located, the smaller the distance that identifies it.
    pub(crate) fn is_within(&self, position: &[f64], distance: f64) -> bool {
        self.approximation.squared_distance(position) < distance * distance
    }

    /// The first whitened coordinate in which `position` is more than `distance` from this mode.
    pub(crate) fn find_distinct_coordinate(
        &self,
        position: &[f64],
        distance: f64,
    ) -> Option<usize> {
        let mut whitened = vec![0.0; position.len()];
        self.approximation.whiten(position, &mut whitened);
        whitened.iter().position(|offset| offset.abs() > distance)
    }

    /// The mode of greatest mass.
    pub(crate) fn select_dominant<'a>(
        modes: impl IntoIterator<Item = &'a Self>,
    ) -> Option<&'a Self> {
        modes
            .into_iter()
            .max_by(|a, b| a.log_mass().total_cmp(&b.log_mass()))
    }
}

/// The modes that a search from each chain's state found.
pub(crate) struct ChainModes {
    pub modes: Vec<Mode>,
    /// For each chain, an index into `modes`.
    pub mode_indices: Vec<usize>,
}

/// How the covariance at a mode is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Covariance {
    /// From the finite-difference Hessian, which also confirms that the point is a maximum.
    Dense,
    /// From the scales that L-BFGS estimated.
    Diagonal,
}

/// Runs L-BFGS from `initial_position`. Returns its result, and the mode there if it is one.
pub(crate) fn find_mode(
    objective: &mut Objective,
    initial_position: &[f64],
    initial_scale: &[f64],
    options: LbfgsOptions,
    covariance: Covariance,
) -> Result<(LbfgsResult, Option<Mode>), Stopped> {
    let optimum = maximize_lbfgs(objective, initial_position, initial_scale, options)?;
    let mode = match covariance {
        Covariance::Dense => refine_newton(objective, optimum.clone())?,
        Covariance::Diagonal => optimum.converged.then(|| Mode {
            approximation: GaussianApprox::diagonal(
                optimum.position.clone(),
                optimum.scale.clone(),
            ),
            log_density: optimum.log_density,
        }),
    };
    Ok((optimum, mode))
}

/// Estimates the Hessian at `current`, and takes damped Newton steps if that shows that L-BFGS
/// stopped early. Returns `None` if they do not reach a maximum.
fn refine_newton(
    objective: &mut Objective,
    mut current: LbfgsResult,
) -> Result<Option<Mode>, Stopped> {
    'newton: for _ in 0..MAX_NEWTON_ITERATIONS {
        let Some(mut approximation) =
            estimate_laplace(objective, &current.position, &current.scale)?
        else {
            break;
        };
        let mut step = approximation.whiten_gradient(&current.gradient);
        let predicted_increase = 0.5 * dot(&step, &step);
        let previous_log_density = current.log_density;
        if predicted_increase < NEWTON_TOLERANCE {
            approximation.unwhiten(&step, &mut current.position);
            approximation.mean = current.position;
            return Ok(Some(Mode {
                approximation,
                log_density: previous_log_density + predicted_increase,
            }));
        }
        current.scale.clone_from(&approximation.scale);
        for _ in 0..MAX_STEP_HALVINGS {
            approximation.unwhiten(&step, &mut current.position);
            current.log_density = objective.evaluate_with_gradient(
                &current.position,
                &current.scale,
                &mut current.gradient,
            )?;
            if current.log_density > previous_log_density {
                continue 'newton;
            }
            for component in &mut step {
                *component *= 0.5;
            }
        }
        break;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::infer::density::fixtures::{CorrelatedNormal, build_block_density};
    use crate::runtime::{Cancel, StopCondition};

    fn find_normal_mode(has_gradient: bool, stop: &StopCondition) -> Result<Option<Mode>, Stopped> {
        let mut density = build_block_density(CorrelatedNormal { has_gradient });
        let mut objective = Objective::new(&mut density, stop);
        let options = LbfgsOptions::coarse(2, 200);
        Ok(find_mode(
            &mut objective,
            &[0.0; 2],
            &[1.0; 2],
            options,
            Covariance::Dense,
        )?
        .1)
    }

    #[test]
    fn laplace_approximation_of_a_normal_is_exact() {
        for has_gradient in [true, false] {
            let mode = find_normal_mode(has_gradient, &StopCondition::default())
                .unwrap()
                .unwrap();
            let standard_deviations = mode.approximation.standard_deviations();
            for (index, expected_sd) in CorrelatedNormal::SD.into_iter().enumerate() {
                let error = mode.approximation.mean[index] - CorrelatedNormal::MEAN[index];
                assert!(error.abs() < 1e-3 * expected_sd, "{mode:?}");
                assert!(
                    (standard_deviations[index] / expected_sd - 1.0).abs() < 1e-3,
                    "{mode:?}"
                );
            }
            // The log density is 0 at the mode, and the factor's determinant is 0.1 * 5 * 0.6.
            assert!((mode.log_mass() - 0.3f64.ln()).abs() < 1e-3, "{mode:?}");
        }
    }

    #[test]
    fn search_stops_when_cancelled() {
        let token = Cancel::new();
        token.cancel();
        let stop = StopCondition {
            cancel: Some(token),
            deadline: None,
        };
        assert_eq!(find_normal_mode(true, &stop).err(), Some(Stopped));
    }
}
