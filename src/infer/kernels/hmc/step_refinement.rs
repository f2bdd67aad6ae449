//! Step halving within a trajectory, as in WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu 2025).
//!
//! A step with a large energy error is repeated as 2, 4, 8, .. substeps, which takes a trajectory
//! through regions of high curvature where it would otherwise diverge.

use fearless_simd::Simd;

use super::integrator::{Integrator, Step};
use super::state::SCRATCH_STATE_COUNT;
use crate::infer::density::BlockDensity;
use crate::math::simd::{SimdVector, vectorize};

/// The maximum change in energy over one step. It is a heuristic: a lower value refines more steps,
/// at the cost of more gradients and more irreversible ones.
const MAX_STEP_ENERGY_ERROR: f64 = 4.0;
/// The scratch state in which the reversibility check ends. Substeps alternate so that the last but
/// one is in state 1.
const REVERSE_CHECK_STATE: usize = 0;

/// Why a step could not be refined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RefinementError {
    /// The energy error was too large with the maximum number of substeps.
    Divergence,
    /// The reverse step would use fewer substeps, so the step would break detailed balance.
    Irreversible,
}

/// Whether a step that changed the energy by `energy_error` needs no refinement. NaN does need it.
#[inline(always)]
pub(super) fn is_within_tolerance(energy_error: f64) -> bool {
    energy_error.abs() <= MAX_STEP_ENERGY_ERROR
}

/// Repeats the step from state `from` to state `to` with the fewest halvings, up to `max_halvings`,
/// that bring its energy error within tolerance.
#[cold]
pub(super) fn refine_step<S: Simd>(
    zero: SimdVector<S>,
    integrator: &mut Integrator,
    density: &mut BlockDensity,
    from: usize,
    to: usize,
    step_size: f64,
    max_halvings: u32,
) -> Result<(), RefinementError> {
    let mut try_step = |from: usize, to: usize, step_size: f64, halvings: u32| {
        let energy_error = integrate_substeps(
            zero,
            integrator,
            density,
            from,
            to,
            step_size,
            1 << halvings,
        );
        is_within_tolerance(energy_error)
    };
    let required_halvings = (1..=max_halvings)
        .find(|&halvings| try_step(from, to, step_size, halvings))
        .ok_or(RefinementError::Divergence)?;
    if (0..required_halvings)
        .any(|halvings| try_step(to, REVERSE_CHECK_STATE, -step_size, halvings))
    {
        return Err(RefinementError::Irreversible);
    }
    Ok(())
}

/// Takes one step as `substep_count` equal substeps, and returns the change in energy.
#[inline(never)]
fn integrate_substeps<S: Simd>(
    zero: SimdVector<S>,
    integrator: &mut Integrator,
    density: &mut BlockDensity,
    from: usize,
    to: usize,
    step_size: f64,
    substep_count: usize,
) -> f64 {
    let substep = Step::new(step_size / substep_count as f64);
    let mut current = from;
    let mut energy = integrator.states[from].energy;
    for remaining_count in (0..substep_count).rev() {
        let next = if remaining_count == 0 {
            to
        } else {
            remaining_count % SCRATCH_STATE_COUNT
        };
        energy = vectorize!(
            zero,
            integrator.integrate_step(zero, density, current, next, substep)
        );
        if !energy.is_finite() {
            return f64::NAN;
        }
        current = next;
    }
    energy - integrator.states[from].energy
}
