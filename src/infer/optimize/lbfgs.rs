//! L-BFGS (Nocedal 1980), for maximizing a log density.
//!
//! Unlike a general-purpose implementation, it backtracks from points where the density is not
//! finite, measures convergence in units of log density, and returns its diagonal estimate of the
//! inverse Hessian as an estimate of the posterior scale. It works in scaled coordinates: each
//! coordinate is divided by its initial scale.

use std::collections::VecDeque;

use super::objective::Objective;
use crate::math::vector::{add_scaled, dot};
use crate::runtime::Stopped;

/// The number of curvature pairs; within the range of 3 to 20 of Nocedal and Wright (2006, 7.2).
const HISTORY_SIZE: usize = 10;
/// The constants of the weak Wolfe conditions (Nocedal and Wright 2006, section 3.1).
const SUFFICIENT_INCREASE: f64 = 1e-4;
const CURVATURE_CONDITION: f64 = 0.9;

// The remaining constants are heuristics.

/// The number of consecutive iterations that must predict an increase below the tolerance.
const CONVERGED_ITERATION_COUNT: usize = 3;
/// A failed line search counts as convergence within this multiple of the tolerance.
const FAILED_SEARCH_TOLERANCE_FACTOR: f64 = 10.0;
/// The maximum change in a scaled coordinate at the first trial point of a line search, without
/// and with curvature pairs. Short steps keep each search in the basin of its initial point.
const MAX_FIRST_STEP: f64 = 0.5;
const MAX_LATER_STEP: f64 = 2.0;
const MAX_LINE_SEARCH_TRIALS: usize = 60;
const MAX_EXPANSION_COUNT: usize = 20;
const EXPANSION_FACTOR: f64 = 4.0;
/// The bounds on the fraction of the bracket that a backtracking step keeps.
const MIN_CONTRACTION: f64 = 0.1;
const MAX_CONTRACTION: f64 = 0.5;
/// A pair is skipped if its curvature is below this fraction of the predicted increase.
const MIN_RELATIVE_CURVATURE: f64 = 1e-8;
/// A coordinate is stalled if its derivative changed by less than the first fraction, and it
/// accounts for less than the second fraction of the predicted increase.
const STALLED_GRADIENT_CHANGE: f64 = 0.05;
const STALLED_INCREASE_FRACTION: f64 = 0.01;
/// The variance of a stalled coordinate grows by this factor, up to `MAX_VARIANCE`.
const STALLED_VARIANCE_FACTOR: f64 = 8.0;
const MAX_VARIANCE: f64 = 1e12;

/// When [`maximize_lbfgs`] stops.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LbfgsOptions {
    pub max_iterations: usize,
    /// The predicted increase in log density below which the search has converged.
    pub tolerance: f64,
}

impl LbfgsOptions {
    /// Stops within a small fraction of the stationary fluctuation of the log density, which is
    /// `sqrt(dimension / 2)`. That is precise enough to initialize a sampler.
    pub(crate) fn coarse(dimension: usize, max_iterations: usize) -> Self {
        const RELATIVE_TOLERANCE: f64 = 0.01;
        Self {
            max_iterations,
            tolerance: RELATIVE_TOLERANCE * (dimension as f64).sqrt(),
        }
    }
}

/// The last iterate of [`maximize_lbfgs`].
#[derive(Clone, Debug)]
pub(crate) struct LbfgsResult {
    pub position: Vec<f64>,
    pub log_density: f64,
    pub gradient: Vec<f64>,
    /// An estimate of the posterior standard deviation of each coordinate.
    pub scale: Vec<f64>,
    pub converged: bool,
}

/// The vectors `s` and `y` of one iteration, in scaled coordinates.
struct CurvaturePair {
    step: Vec<f64>,
    /// The old gradient minus the new one.
    gradient_change: Vec<f64>,
    /// The dot product of the two.
    curvature: f64,
    /// Scratch for the two-loop recursion.
    alpha: f64,
}

/// The limited-memory estimate of the inverse of the negative Hessian.
struct InverseHessian {
    pairs: VecDeque<CurvaturePair>,
    /// The diagonal matrix that the pairs update.
    variances: Vec<f64>,
}

impl InverseHessian {
    /// Writes the product with `gradient` to `direction`, by the two-loop recursion.
    fn apply(&mut self, gradient: &[f64], direction: &mut [f64]) {
        direction.copy_from_slice(gradient);
        for pair in self.pairs.iter_mut().rev() {
            pair.alpha = dot(&pair.step, direction) / pair.curvature;
            add_scaled(direction, -pair.alpha, &pair.gradient_change);
        }
        for (component, variance) in direction.iter_mut().zip(&self.variances) {
            *component *= variance;
        }
        for pair in &self.pairs {
            let beta = dot(&pair.gradient_change, direction) / pair.curvature;
            add_scaled(direction, pair.alpha - beta, &pair.step);
        }
    }

    /// Removes the oldest pair if the history is full, and returns storage for the next one.
    fn take_pair(&mut self) -> CurvaturePair {
        let oldest = (self.pairs.len() == HISTORY_SIZE).then(|| self.pairs.pop_front());
        let zeros = || vec![0.0; self.variances.len()];
        oldest.flatten().unwrap_or_else(|| CurvaturePair {
            step: zeros(),
            gradient_change: zeros(),
            curvature: 0.0,
            alpha: 0.0,
        })
    }

    /// Adds `pair`, with the diagonal update of Gilbert and Lemaréchal (1989, equation 4.9).
    fn push_pair(&mut self, pair: CurvaturePair) {
        let changes = pair.gradient_change.iter().zip(&self.variances);
        let change_norm: f64 = changes
            .map(|(change, variance)| change * change * variance)
            .sum();
        let steps = pair.step.iter().zip(&self.variances);
        let step_norm: f64 = steps.map(|(step, variance)| step * step / variance).sum();
        for ((variance, step), change) in self
            .variances
            .iter_mut()
            .zip(&pair.step)
            .zip(&pair.gradient_change)
        {
            let fraction = step * step / *variance / step_norm;
            let updated =
                pair.curvature / (change_norm / *variance * (1.0 - fraction) + change * change);
            if updated.is_normal() && updated > 0.0 {
                *variance = updated;
            }
        }
        self.pairs.push_back(pair);
    }
}

/// The line along which one iteration searches.
struct SearchLine<'a> {
    origin: &'a LbfgsResult,
    /// In scaled coordinates.
    direction: &'a [f64],
    initial_scale: &'a [f64],
    /// The directional derivative at the origin: the increase that a unit step predicts.
    predicted_increase: f64,
}

impl SearchLine<'_> {
    /// Returns a step length that satisfies the weak Wolfe conditions, and leaves its point in
    /// `trial`. After any backtracking, sufficient increase alone is accepted.
    fn search(
        &self,
        objective: &mut Objective,
        initial_length: f64,
        trial: &mut LbfgsResult,
    ) -> Result<Option<f64>, Stopped> {
        let Self {
            origin,
            direction,
            initial_scale,
            predicted_increase,
        } = *self;
        let mut length = initial_length;
        let mut lower = 0.0;
        let mut upper = f64::INFINITY;
        for trial_index in 0..MAX_LINE_SEARCH_TRIALS {
            for (index, coordinate) in trial.position.iter_mut().enumerate() {
                *coordinate =
                    origin.position[index] + length * direction[index] * initial_scale[index];
            }
            trial.log_density = objective.evaluate_with_gradient(
                &trial.position,
                &origin.scale,
                &mut trial.gradient,
            )?;
            let increase = trial.log_density - origin.log_density;
            let derivative: f64 = (0..direction.len())
                .map(|index| trial.gradient[index] * initial_scale[index] * direction[index])
                .sum();
            let is_sufficient = increase.is_finite()
                && derivative.is_finite()
                && increase >= SUFFICIENT_INCREASE * length * predicted_increase;
            if !is_sufficient {
                upper = length;
                // The maximum of the interpolating parabola, as a fraction of `length`.
                let vertex =
                    0.5 * predicted_increase * length / (predicted_increase * length - increase);
                let contraction = if vertex > MIN_CONTRACTION {
                    vertex.min(MAX_CONTRACTION)
                } else {
                    MIN_CONTRACTION
                };
                length = lower + (upper - lower) * contraction;
            } else if derivative <= CURVATURE_CONDITION * predicted_increase
                || trial_index >= MAX_EXPANSION_COUNT
                || upper.is_finite()
            {
                return Ok(Some(length));
            } else {
                lower = length;
                length *= EXPANSION_FACTOR;
            }
        }
        Ok(None)
    }
}

/// Maximizes `objective` from `initial_position`. `initial_scale` is a guess at the posterior
/// standard deviation of each coordinate, such as the prior's.
pub(crate) fn maximize_lbfgs(
    objective: &mut Objective,
    initial_position: &[f64],
    initial_scale: &[f64],
    options: LbfgsOptions,
) -> Result<LbfgsResult, Stopped> {
    let dimension = initial_position.len();
    let mut gradient = vec![0.0; dimension];
    let mut current = LbfgsResult {
        position: initial_position.to_vec(),
        log_density: objective.evaluate_with_gradient(
            initial_position,
            initial_scale,
            &mut gradient,
        )?,
        gradient,
        scale: initial_scale.to_vec(),
        converged: false,
    };
    let mut trial = current.clone();
    let mut inverse_hessian = InverseHessian {
        pairs: VecDeque::new(),
        variances: vec![1.0; dimension],
    };
    let mut scaled_gradient = vec![0.0; dimension];
    let mut direction = vec![0.0; dimension];
    let mut small_step_count = 0;

    for _ in 0..options.max_iterations {
        for (index, derivative) in scaled_gradient.iter_mut().enumerate() {
            *derivative = current.gradient[index] * initial_scale[index];
        }
        inverse_hessian.apply(&scaled_gradient, &mut direction);
        let predicted_increase = dot(&direction, &scaled_gradient);
        small_step_count = if predicted_increase < options.tolerance {
            small_step_count + 1
        } else {
            0
        };
        current.converged =
            small_step_count >= CONVERGED_ITERATION_COUNT || predicted_increase == 0.0;
        if current.converged || !predicted_increase.is_finite() {
            break;
        }

        let has_history = !inverse_hessian.pairs.is_empty();
        let max_step = if has_history {
            MAX_LATER_STEP
        } else {
            MAX_FIRST_STEP
        };
        let max_component = direction
            .iter()
            .fold(0.0, |max: f64, component| max.max(component.abs()));
        let line = SearchLine {
            origin: &current,
            direction: &direction,
            initial_scale,
            predicted_increase,
        };
        let Some(length) =
            line.search(objective, (max_step / max_component).min(1.0), &mut trial)?
        else {
            current.converged =
                predicted_increase < FAILED_SEARCH_TOLERANCE_FACTOR * options.tolerance;
            if current.converged || !has_history {
                break;
            }
            inverse_hessian.pairs.clear();
            continue;
        };

        let gradient_change =
            |index: usize| scaled_gradient[index] - trial.gradient[index] * initial_scale[index];
        let mut pair = inverse_hessian.take_pair();
        for (index, component) in direction.iter().enumerate() {
            pair.step[index] = length * component;
            pair.gradient_change[index] = gradient_change(index);
        }
        pair.curvature = dot(&pair.step, &pair.gradient_change);
        if pair.curvature > MIN_RELATIVE_CURVATURE * length * predicted_increase {
            inverse_hessian.push_pair(pair);
            for (index, scale) in current.scale.iter_mut().enumerate() {
                *scale = initial_scale[index] * inverse_hessian.variances[index].sqrt();
            }
        }
        // A stalled coordinate takes steps that are far too short, and only appears converged.
        for (index, variance) in inverse_hessian.variances.iter_mut().enumerate() {
            let derivative = scaled_gradient[index];
            let is_stalled = gradient_change(index).abs()
                < STALLED_GRADIENT_CHANGE * derivative.abs()
                && derivative * derivative * *variance
                    < STALLED_INCREASE_FRACTION * predicted_increase.max(1.0);
            if is_stalled && *variance < MAX_VARIANCE {
                *variance *= STALLED_VARIANCE_FACTOR;
                if derivative.abs() > 1.0 {
                    small_step_count = 0;
                }
            }
        }
        std::mem::swap(&mut current.position, &mut trial.position);
        std::mem::swap(&mut current.gradient, &mut trial.gradient);
        current.log_density = trial.log_density;
    }
    Ok(current)
}
