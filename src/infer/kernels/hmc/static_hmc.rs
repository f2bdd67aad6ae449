//! Static HMC with an integration time of pi / 2.
//!
//! On a standard normal that is a quarter of a period, which gives an independent draw. NUTS must
//! integrate for twice as long before it detects a U-turn.

use std::f64::consts::FRAC_PI_2;

use fearless_simd::Simd;
use rand::RngExt;

use super::integrator::{Integrator, Step};
use super::state::StateSet;
use super::step_refinement::{is_within_tolerance, refine_step};
use crate::infer::density::BlockDensity;
use crate::math::Rng;
use crate::math::simd::SimdVector;

/// The result of one static trajectory.
pub(super) struct StaticTransition {
    /// The index of the chain's next state.
    pub selected: usize,
    pub acceptance_rate: f64,
    pub step_size: f64,
}

/// Integrates from state `initial` in equal steps of at most `max_step_size`, and accepts or
/// rejects the endpoint.
#[inline(always)]
pub(super) fn sample_static_trajectory<S: Simd>(
    zero: SimdVector<S>,
    integrator: &mut Integrator,
    density: &mut BlockDensity,
    rng: &mut Rng,
    initial: usize,
    max_step_size: f64,
    max_halvings: u32,
) -> StaticTransition {
    let step_count = (FRAC_PI_2 / max_step_size).ceil();
    let step = Step::new(FRAC_PI_2 / step_count);
    let mut end = initial;
    let mut energy_error = 0.0;
    for _ in 0..step_count as usize {
        let next = integrator
            .states
            .find_free_state(StateSet::RESERVED.with(initial).with(end));
        let energy = integrator.integrate_step(zero, density, end, next, step);
        if !is_within_tolerance(energy - integrator.states[end].energy)
            && refine_step(
                zero,
                integrator,
                density,
                end,
                next,
                step.size,
                max_halvings,
            )
            .is_err()
        {
            energy_error = f64::NAN;
            break;
        }
        end = next;
        energy_error = integrator.states[end].energy - integrator.states[initial].energy;
    }
    let acceptance_rate = if energy_error.is_finite() {
        (-energy_error).exp().min(1.0)
    } else {
        0.0
    };
    let is_accepted = rng.random::<f64>() < acceptance_rate;
    StaticTransition {
        selected: if is_accepted { end } else { initial },
        acceptance_rate,
        step_size: step.size,
    }
}
