//! The mode search for an expensive target.
//!
//! The surrogate is optimized first, and the target only in the coordinates that the surrogate's
//! mode whitens. A chain with no barrier between it and a known mode does not optimize the target
//! at all. The constants are heuristics that save calls of the target.

use std::ops::Range;

use nalgebra::DMatrix;

use super::multilevel::MultilevelDensity;
use crate::infer::density::{ConditionalDensity, Density};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::{
    ChainModes, Covariance, LbfgsOptions, Mode, Objective, estimate_laplace, find_mode,
    maximize_lbfgs,
};
use crate::runtime::{StopCondition, Stopped};

const MAX_ITERATIONS: usize = 200;
/// The tolerance on the target's log density, as a multiple of `sqrt(d)`. It is ten times that on a
/// surrogate's.
const TARGET_RELATIVE_TOLERANCE: f64 = 0.1;
/// The maximum dimension at which the target's Hessian is worth its calls.
const MAX_TARGET_HESSIAN_DIMENSION: usize = 20;
/// A chain is compared with only this many of the latest modes, so that the calls are linear in the
/// number of chains.
const MAX_COMPARED_MODE_COUNT: usize = 3;
/// A line is divided into this many segments, and has a barrier if the log density dips by more
/// than the second value.
const BARRIER_SEGMENT_COUNT: usize = 8;
const MIN_BARRIER_DEPTH: f64 = 2.0;
/// Two surrogate modes are the same if their squared Mahalanobis distance is below 1 plus this
/// value for each coordinate.
const SAME_MODE_DISTANCE_PER_COORDINATE: f64 = 0.25;

const MAX_SCALE_ITERATIONS: usize = 8;
/// A step measures a scale if it lowers the log density by an amount in this range, which is large
/// enough to be safe from a solver's noise.
const ACCEPTED_DECREASE: Range<f64> = 0.1..3.0;
/// These limit one iteration to multiplying the step by between 0.05 and 5.
const MIN_DECREASE: f64 = 0.02;
const MIN_STEP_FACTOR: f64 = 0.05;
/// The factor on a step if the density fails on both sides.
const FAILED_STEP_FACTOR: f64 = 0.1;

/// A density in the whitened coordinates of an approximation.
struct WhitenedDensity<'a> {
    density: &'a mut MultilevelDensity,
    whitening: &'a GaussianApprox,
}

fn unwhiten(whitening: &GaussianApprox, whitened: &[f64]) -> Vec<f64> {
    let mut position = vec![0.0; whitened.len()];
    whitening.unwhiten(whitened, &mut position);
    position
}

impl Density for WhitenedDensity<'_> {
    fn log_density(&mut self, whitened: &[f64]) -> f64 {
        self.density
            .log_density(&unwhiten(self.whitening, whitened))
    }

    fn log_density_and_gradient(&mut self, whitened: &[f64], gradient: &mut [f64]) -> f64 {
        let position = unwhiten(self.whitening, whitened);
        let log_density = self.density.log_density_and_gradient(&position, gradient);
        let whitened_gradient = self.whitening.whiten_gradient(gradient);
        gradient.copy_from_slice(&whitened_gradient);
        log_density
    }

    fn has_gradient(&self) -> bool {
        self.density.has_gradient()
    }
}

/// The standard deviation along whitened axis `axis`, from the decrease in log density on both
/// sides of a mode at the origin.
fn estimate_axis_scale(
    objective: &mut Objective,
    dimension: usize,
    mode_log_density: f64,
    axis: usize,
) -> Result<f64, Stopped> {
    let mut step = 1.0;
    let mut whitened = vec![0.0; dimension];
    for _ in 0..MAX_SCALE_ITERATIONS {
        let mut decreases = Vec::new();
        for offset in [step, -step] {
            whitened[axis] = offset;
            let decrease = mode_log_density - objective.evaluate(&whitened)?;
            if decrease.is_finite() {
                decreases.push(decrease);
            }
        }
        if decreases.is_empty() {
            step *= FAILED_STEP_FACTOR;
            continue;
        }
        // A normal's log density decreases by 0.5 at one standard deviation.
        let decrease = decreases.iter().sum::<f64>() / decreases.len() as f64;
        step *= (0.5 / decrease.max(MIN_DECREASE))
            .sqrt()
            .max(MIN_STEP_FACTOR);
        if ACCEPTED_DECREASE.contains(&decrease) {
            break;
        }
    }
    Ok(step)
}

fn is_same_mode(known: &GaussianApprox, other: &GaussianApprox) -> bool {
    known.squared_distance(&other.mean)
        < 1.0 + SAME_MODE_DISTANCE_PER_COORDINATE * known.dimension() as f64
}

struct ModeSearch<'a> {
    density: MultilevelDensity,
    prior_scale: &'a [f64],
    stop: &'a StopCondition,
    /// The target's modes.
    modes: Vec<Mode>,
    /// Each surrogate mode so far, with the index of the target mode that it led to.
    surrogate_modes: Vec<(GaussianApprox, usize)>,
}

impl ModeSearch<'_> {
    /// Whether the target's log density dips on the line between two positions, or is not finite at
    /// its end. If so, the positions may belong to different modes.
    fn has_barrier_between(&mut self, from: &[f64], to: &[f64]) -> Result<bool, Stopped> {
        let mut objective = Objective::new(&mut self.density, self.stop);
        let mut log_densities = [0.0; BARRIER_SEGMENT_COUNT + 1];
        for (index, log_density) in log_densities.iter_mut().enumerate() {
            let fraction = index as f64 / BARRIER_SEGMENT_COUNT as f64;
            let position: Vec<f64> = from
                .iter()
                .zip(to)
                .map(|(from, to)| (1.0 - fraction) * from + fraction * to)
                .collect();
            // `max` maps NaN to minus infinity.
            *log_density = objective.evaluate(&position)?.max(f64::NEG_INFINITY);
        }
        let is_barrier = |index: usize| {
            let threshold = log_densities[index] + MIN_BARRIER_DEPTH;
            let exceeds = |others: &[f64]| others.iter().any(|&other| other > threshold);
            exceeds(&log_densities[..index]) && exceeds(&log_densities[index..])
        };
        Ok(!log_densities[BARRIER_SEGMENT_COUNT].is_finite()
            || (1..BARRIER_SEGMENT_COUNT).any(is_barrier))
    }

    /// The Laplace approximation of the first surrogate, if it has a mode that no barrier of the
    /// target separates from `initial_position`.
    fn find_surrogate_mode(
        &mut self,
        initial_position: &[f64],
    ) -> Result<Option<GaussianApprox>, Stopped> {
        let Some(mut surrogate) = self.density.coarser_levels() else {
            return Ok(None);
        };
        let mut objective = Objective::new(&mut surrogate, self.stop);
        let options = LbfgsOptions::coarse(initial_position.len(), MAX_ITERATIONS);
        let (_, mode) = find_mode(
            &mut objective,
            initial_position,
            self.prior_scale,
            options,
            Covariance::Dense,
        )?;
        let Some(Mode { approximation, .. }) = mode else {
            return Ok(None);
        };
        let has_barrier = self.has_barrier_between(initial_position, &approximation.mean)?;
        Ok((!has_barrier).then_some(approximation))
    }

    /// Optimizes the target from the mean of `initial`, in the coordinates that it whitens. If
    /// `has_surrogate_covariance`, the mode keeps those axes, and only their scales are measured.
    fn optimize_target(
        &mut self,
        initial: &GaussianApprox,
        has_surrogate_covariance: bool,
    ) -> Result<Mode, Stopped> {
        let dimension = initial.dimension();
        let options = LbfgsOptions {
            max_iterations: MAX_ITERATIONS,
            tolerance: TARGET_RELATIVE_TOLERANCE * (dimension as f64).sqrt(),
        };
        let mut whitened_density = WhitenedDensity {
            density: &mut self.density,
            whitening: initial,
        };
        let mut objective = Objective::new(&mut whitened_density, self.stop);
        let optimum = maximize_lbfgs(
            &mut objective,
            &vec![0.0; dimension],
            &vec![1.0; dimension],
            options,
        )?;
        let mean = unwhiten(initial, &optimum.position);

        let mut approximation = if has_surrogate_covariance {
            GaussianApprox {
                mean,
                ..initial.clone()
            }
        } else {
            let scales = optimum.scale.iter().zip(&initial.scale);
            let scale: Vec<f64> = scales.map(|(whitened, unit)| whitened * unit).collect();
            let laplace = if dimension <= MAX_TARGET_HESSIAN_DIMENSION {
                estimate_laplace(
                    &mut Objective::new(&mut self.density, self.stop),
                    &mean,
                    &scale,
                )?
            } else {
                None
            };
            laplace.unwrap_or_else(|| GaussianApprox::diagonal(mean, scale))
        };

        let mut whitened_density = WhitenedDensity {
            density: &mut self.density,
            whitening: &approximation,
        };
        let mut objective = Objective::new(&mut whitened_density, self.stop);
        let axis_scales = (0..dimension)
            .map(|axis| estimate_axis_scale(&mut objective, dimension, optimum.log_density, axis))
            .collect::<Result<Vec<f64>, Stopped>>()?;
        let factor = approximation
            .cholesky_transpose
            .get_or_insert_with(|| DMatrix::identity(dimension, dimension));
        for (mut row, axis_scale) in factor.row_iter_mut().zip(axis_scales) {
            row *= axis_scale;
        }
        Ok(Mode {
            approximation,
            log_density: optimum.log_density,
        })
    }

    /// The index of a recent mode that no barrier separates from the mean of `initial`, or else of
    /// a new mode.
    fn find_or_add_mode(
        &mut self,
        initial: &GaussianApprox,
        has_surrogate_covariance: bool,
    ) -> Result<usize, Stopped> {
        for index in (0..self.modes.len()).rev().take(MAX_COMPARED_MODE_COUNT) {
            let mode_position = self.modes[index].approximation.mean.clone();
            if !self.has_barrier_between(&initial.mean, &mode_position)? {
                return Ok(index);
            }
        }
        let mode = self.optimize_target(initial, has_surrogate_covariance)?;
        self.modes.push(mode);
        Ok(self.modes.len() - 1)
    }

    /// The index of the mode to which a chain at `initial_position` belongs.
    fn assign_mode(&mut self, initial_position: &[f64]) -> Result<usize, Stopped> {
        let Some(surrogate_mode) = self.find_surrogate_mode(initial_position)? else {
            let initial =
                GaussianApprox::diagonal(initial_position.to_vec(), self.prior_scale.to_vec());
            return self.find_or_add_mode(&initial, false);
        };
        let known_index = self
            .surrogate_modes
            .iter()
            .find(|(known, _)| is_same_mode(known, &surrogate_mode))
            .map(|&(_, index)| index);
        let index = match known_index {
            Some(index) => index,
            None => self.find_or_add_mode(&surrogate_mode, true)?,
        };
        self.surrogate_modes.push((surrogate_mode, index));
        Ok(index)
    }
}

/// Finds the mode in whose basin each chain's state lies. The block's coordinates are the first
/// `prior_scale.len()` entries of a state.
pub(super) fn find_chain_modes(
    mut density: MultilevelDensity,
    states: &[Vec<f64>],
    prior_scale: &[f64],
    stop: &StopCondition,
) -> Result<ChainModes, Stopped> {
    density.condition_on(&states[0]);
    let mut search = ModeSearch {
        density,
        prior_scale,
        stop,
        modes: Vec::new(),
        surrogate_modes: Vec::new(),
    };
    let mode_indices = states
        .iter()
        .map(|state| search.assign_mode(&state[..prior_scale.len()]))
        .collect::<Result<_, _>>()?;
    Ok(ChainModes {
        modes: search.modes,
        mode_indices,
    })
}
