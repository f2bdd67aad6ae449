//! A run on the emulator alone, which estimates the posterior covariance with no call of the
//! target. Its lengths are heuristics.

use std::sync::Arc;

use super::config::{MultilevelConfig, Stage};
use super::kernel::DelayedAcceptanceKernel;
use super::multilevel::MultilevelDensity;
use super::subchain::EMULATOR_RANDOM_WALK_PROBABILITY;
use crate::infer::adapt::{WindowMoments, optimal_random_walk_scale};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::{TransitionKernel, Window};
use crate::math::Rng;

const BASE_DRAW_COUNT: usize = 2000;
const DRAWS_PER_COORDINATE: usize = 60;
const STEPS_PER_DRAW: usize = 2;

pub(super) struct EmulatorPilotRun {
    pub window: Window,
    pub moments: WindowMoments,
}

impl EmulatorPilotRun {
    pub(super) fn run(
        emulator: &Stage,
        approximation: &GaussianApprox,
        density: &mut MultilevelDensity,
        rng: &mut Rng,
    ) -> Self {
        let dimension = approximation.dimension();
        let stage = Stage {
            random_walk_probability: EMULATOR_RANDOM_WALK_PROBABILITY,
            step_size: optimal_random_walk_scale(dimension),
            ..emulator.clone()
        };
        let config = MultilevelConfig::adaptive(vec![stage], approximation, f64::NEG_INFINITY);
        let mut kernel = DelayedAcceptanceKernel::new(Arc::new(config), None);
        let mut window = Window::default();
        kernel.set_position(density, &approximation.mean);
        for _ in 0..BASE_DRAW_COUNT + DRAWS_PER_COORDINATE * dimension {
            for _ in 0..STEPS_PER_DRAW {
                kernel.step(density, rng);
            }
            let state = kernel.state();
            window.positions.extend_from_slice(state.position);
            window.log_densities.push(state.log_density);
        }
        let moments = WindowMoments::new(approximation, std::slice::from_ref(&window));
        Self { window, moments }
    }

    /// The autocorrelation of one step on the emulator, if the chain is an AR(1) process.
    pub(super) fn autocorrelation(&self) -> f64 {
        let autocorrelation_time =
            (STEPS_PER_DRAW * self.window.draw_count()) as f64 / self.moments.min_ess;
        (autocorrelation_time - 1.0) / (autocorrelation_time + 1.0)
    }
}
