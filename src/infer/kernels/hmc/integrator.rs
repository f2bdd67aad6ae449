//! The split integrator (Shahbaba, Lan, Johnson and Neal 2014), in whitened coordinates.
//!
//! A step is a half kick, a drift and a half kick. In the coordinates of the metric's
//! `gaussian_mask`, the drift is the exact flow of a standard normal, which is a rotation, and the
//! kicks apply only the residual force. The number of such coordinates then does not limit the step
//! size. In the other coordinates the step is a leapfrog step.

use std::sync::Arc;

use fearless_simd::Simd;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::metric::Metric;
use super::state::{StatePool, Vectors};
use crate::infer::density::BlockDensity;
use crate::math::Rng;
use crate::math::simd::{AlignedBuffer, LANES, SimdFloat, SimdVector};

/// A signed step size, with its sine and cosine.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub size: f64,
    sin: f64,
    cos: f64,
}

impl Step {
    #[inline(always)]
    pub(super) fn new(size: f64) -> Self {
        let (sin, cos) = size.sin_cos();
        Self { size, sin, cos }
    }

    /// This step in the direction of time `sign`, which is 1 or -1.
    #[inline(always)]
    pub(super) fn with_sign(self, sign: f64) -> Self {
        Self {
            size: sign * self.size,
            sin: sign * self.sin,
            cos: self.cos,
        }
    }
}

/// Integrates Hamilton's equations between the states of its pool.
pub(super) struct Integrator {
    pub metric: Arc<Metric>,
    pub states: StatePool,
    /// The number of gradient evaluations since the kernel last reset it.
    pub gradient_count: u32,
    scratch: AlignedBuffer,
}

impl Integrator {
    pub(super) fn new(metric: Arc<Metric>) -> Self {
        let pack_count = metric.dimension.div_ceil(LANES);
        Self {
            metric,
            states: StatePool::new(pack_count),
            gradient_count: 0,
            scratch: AlignedBuffer::zeros(pack_count),
        }
    }

    /// Sets state `index` to `position` with zero momentum, and evaluates the density there.
    #[inline(always)]
    pub(super) fn initialize_state<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        density: &mut BlockDensity,
        index: usize,
        position: &[f64],
    ) {
        let vectors = self.states.vectors_mut(index);
        vectors.position.as_flattened_mut()[..position.len()].copy_from_slice(position);
        vectors.whitened.fill([0.0; LANES]);
        vectors.momentum.fill([0.0; LANES]);
        let center = self.metric.unpadded_center();
        let scale = self.metric.unpadded_scale();
        let whitened = vectors.whitened.as_flattened_mut();
        for (coordinate, value) in position.iter().enumerate() {
            whitened[coordinate] = (value - center[coordinate]) / scale[coordinate];
        }
        self.metric.apply_inverse_factor(zero, vectors.whitened);
        self.finish_step(zero, density, index, 0.0);
    }

    /// Draws a standard normal momentum for state `index`, and updates its energy.
    #[inline(always)]
    pub(super) fn refresh_momentum(&mut self, rng: &mut Rng, index: usize) {
        let momentum = self.states.vectors_mut(index).momentum.as_flattened_mut();
        let mut squared_norm = 0.0;
        for component in &mut momentum[..self.metric.dimension] {
            *component = rng.sample(StandardNormal);
            squared_norm += *component * *component;
        }
        let state = &mut self.states[index];
        state.energy = 0.5 * squared_norm - state.log_density;
    }

    /// Takes one step from state `from`, writes it to state `to`, and returns its energy.
    #[inline(always)]
    pub(super) fn integrate_step<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        density: &mut BlockDensity,
        from: usize,
        to: usize,
        step: Step,
    ) -> f64 {
        let metric = &*self.metric;
        let pack_count = self.states.pack_count;
        let [from_state, to_state] = self.states.pair_mut(from, to);
        let old = from_state.vectors(pack_count);
        let new = to_state.vectors_mut(pack_count);
        let half_step = zero.splat(0.5 * step.size);
        let step_sin = zero.splat(step.sin);
        let step_cos = zero.splat(step.cos);
        let gaussian_mask = &metric.gaussian_mask[..pack_count];
        for pack in 0..pack_count {
            let mask = zero.load(&gaussian_mask[pack]);
            // With sin = step size, cos = 1 and mask = 0, the rotation is a straight drift.
            let is_leapfrog = mask.simd_eq(zero);
            let sin = SimdVector::select(is_leapfrog, half_step + half_step, step_sin);
            let cos = SimdVector::select(is_leapfrog, zero.splat(1.0), step_cos);
            let whitened = zero.load(&old.whitened[pack]);
            let momentum = zero
                .load(&old.force[pack])
                .mul_add(half_step, zero.load(&old.momentum[pack]));
            let drifted = whitened.mul_add(cos, momentum * sin).to_pack();
            new.whitened[pack] = drifted;
            new.position[pack] = drifted;
            new.momentum[pack] = momentum.mul_add(cos, -(whitened * sin * mask)).to_pack();
        }
        metric.apply_factor(zero, new.position, &mut self.scratch);
        let center = &metric.center[..pack_count];
        let scale = &metric.scale[..pack_count];
        for pack in 0..pack_count {
            new.position[pack] = zero
                .load(&new.position[pack])
                .mul_add(zero.load(&scale[pack]), zero.load(&center[pack]))
                .to_pack();
        }
        self.finish_step(zero, density, to, 0.5 * step.size)
    }

    /// Evaluates the density at state `index`, whose position is set in both coordinate systems.
    /// Applies a kick of duration `kick_size`, and returns the energy.
    #[inline(always)]
    fn finish_step<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        density: &mut BlockDensity,
        index: usize,
        kick_size: f64,
    ) -> f64 {
        let metric = &*self.metric;
        let pack_count = self.states.pack_count;
        let state = &mut self.states[index];
        let Vectors {
            whitened,
            momentum,
            force,
            position,
            gradient,
        } = state.vectors_mut(pack_count);
        let scale = &metric.scale[..pack_count];
        let gaussian_mask = &metric.gaussian_mask[..pack_count];
        self.gradient_count += 1;
        let log_density = density.log_density_and_gradient(
            &position.as_flattened()[..metric.dimension],
            &mut gradient.as_flattened_mut()[..metric.dimension],
        );
        for pack in 0..pack_count {
            force[pack] = (zero.load(&gradient[pack]) * zero.load(&scale[pack])).to_pack();
        }
        metric.apply_factor(zero, force, &mut self.scratch);
        let mut squared_norm = zero;
        for pack in 0..pack_count {
            let residual = zero
                .load(&gaussian_mask[pack])
                .mul_add(zero.load(&whitened[pack]), zero.load(&force[pack]));
            let kicked = residual.mul_add(zero.splat(kick_size), zero.load(&momentum[pack]));
            force[pack] = residual.to_pack();
            momentum[pack] = kicked.to_pack();
            squared_norm = kicked.mul_add(kicked, squared_norm);
        }
        state.log_density = log_density;
        state.energy = 0.5 * squared_norm.reduce_sum() - log_density;
        state.energy
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::super::metric::LowRankFactor;
    use super::super::state::SCRATCH_STATE_COUNT;
    use super::*;
    use crate::infer::density::LogDensity;
    use crate::infer::density::fixtures::{CorrelatedNormal, build_block_density};

    #[derive(Clone)]
    struct StandardNormalDensity;

    impl LogDensity for StandardNormalDensity {
        fn dimension(&self) -> usize {
            2
        }

        fn log_density(&mut self, point: &[f64]) -> f64 {
            -0.5 * (point[0] * point[0] + point[1] * point[1])
        }

        fn log_density_and_gradient(&mut self, point: &[f64], gradient: &mut [f64]) -> Option<f64> {
            gradient.copy_from_slice(&[-point[0], -point[1]]);
            Some(self.log_density(point))
        }
    }

    const INITIAL_WHITENED: [f64; 2] = [1.0, -0.5];
    const INITIAL_MOMENTUM: [f64; 2] = [0.3, 0.8];

    struct Endpoint {
        whitened: [f64; 2],
        momentum: [f64; 2],
        energy_error: f64,
    }

    /// Takes `step_sizes` from the initial state above, under a diagonal metric.
    fn integrate(
        mut density: BlockDensity,
        center: [f64; 2],
        scale: [f64; 2],
        mask: [f64; 2],
        step_sizes: &[f64],
    ) -> Endpoint {
        let mut metric = Metric::new(&center, &scale, LowRankFactor::identity());
        metric.gaussian_mask[0][..2].copy_from_slice(&mask);
        let mut integrator = Integrator::new(Arc::new(metric));
        let position = [0, 1].map(|index| center[index] + scale[index] * INITIAL_WHITENED[index]);
        let mut current = SCRATCH_STATE_COUNT;
        let mut next = current + 1;
        dispatch!(Level::new(), simd => {
            integrator.initialize_state(SimdVector::from_scalar(simd, 0.0), &mut density, current, &position)
        });
        integrator.states.vectors_mut(current).momentum[0][..2].copy_from_slice(&INITIAL_MOMENTUM);
        let kinetic_energy = 0.5 * (INITIAL_MOMENTUM[0].powi(2) + INITIAL_MOMENTUM[1].powi(2));
        let initial_energy = kinetic_energy - integrator.states[current].log_density;
        for &step_size in step_sizes {
            let step = Step::new(step_size);
            dispatch!(Level::new(), simd => {
                integrator.integrate_step(SimdVector::from_scalar(simd, 0.0), &mut density, current, next, step)
            });
            std::mem::swap(&mut current, &mut next);
        }
        let vectors = integrator.states.vectors(current);
        Endpoint {
            whitened: [0, 1].map(|index| vectors.whitened[0][index]),
            momentum: [0, 1].map(|index| vectors.momentum[0][index]),
            energy_error: integrator.states[current].energy - initial_energy,
        }
    }

    fn integrate_correlated_normal(mask: [f64; 2], step_sizes: &[f64]) -> Endpoint {
        let density = build_block_density(CorrelatedNormal { has_gradient: true });
        integrate(
            density,
            CorrelatedNormal::MEAN,
            CorrelatedNormal::SD,
            mask,
            step_sizes,
        )
    }

    const MASKS: [[f64; 2]; 3] = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0]];

    #[test]
    fn integrator_is_reversible() {
        for mask in MASKS {
            let end = integrate_correlated_normal(mask, &[[0.3; 5], [-0.3; 5]].concat());
            for index in 0..2 {
                assert!((end.whitened[index] - INITIAL_WHITENED[index]).abs() < 1e-11);
                assert!((end.momentum[index] - INITIAL_MOMENTUM[index]).abs() < 1e-11);
            }
        }
    }

    #[test]
    fn energy_error_is_second_order_in_the_step_size() {
        for mask in MASKS {
            let coarse = integrate_correlated_normal(mask, &[0.02; 25]).energy_error;
            let fine = integrate_correlated_normal(mask, &[0.01; 50]).energy_error;
            // The next term is smaller by (step size * frequency)^2, which is at most 0.002.
            assert!((coarse / fine - 4.0).abs() < 0.05, "{coarse} / {fine}");
        }
    }

    #[test]
    fn split_integrator_is_exact_on_a_standard_normal() {
        let density = build_block_density(StandardNormalDensity);
        let end = integrate(density, [0.0; 2], [1.0; 2], [1.0; 2], &[1.25; 4]);
        let (sin, cos) = 5f64.sin_cos();
        for index in 0..2 {
            let expected = INITIAL_WHITENED[index] * cos + INITIAL_MOMENTUM[index] * sin;
            assert!((end.whitened[index] - expected).abs() < 1e-13);
        }
        assert!(end.energy_error.abs() < 1e-13);
    }
}
