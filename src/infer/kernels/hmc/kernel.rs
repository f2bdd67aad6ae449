//! One chain's transitions: a momentum refresh, then a NUTS tree or a static trajectory.

use std::sync::Arc;

use fearless_simd::{Level, Simd};
use rand::RngExt;

use super::integrator::Integrator;
use super::metric::Metric;
use super::state::SCRATCH_STATE_COUNT;
use super::static_hmc::sample_static_trajectory;
use super::tree::{Termination, TreeBuilder};
use crate::infer::adapt::StepSizeAdapter;
use crate::infer::density::BlockDensity;
use crate::infer::kernel::{ChainState, SampleStats, Statistic, TransitionKernel};
use crate::math::Rng;
use crate::math::simd::{SimdVector, dispatch};
use crate::trace::statistic_names;

/// Static trajectories use one long step size, so the trees between them multiply theirs by a
/// uniform factor between this heuristic value and 1. Shorter steps explore the tails better.
const MIN_STEP_JITTER: f64 = 0.55;

/// The record of one NUTS or static HMC transition.
#[derive(Clone, Copy, Debug)]
pub struct NutsInfo {
    acceptance_rate: f64,
    is_divergent: bool,
    /// 0 for a static trajectory.
    tree_depth: u32,
    gradient_count: u32,
    step_size: f64,
    energy: f64,
    reached_max_depth: bool,
}

impl SampleStats for NutsInfo {
    const STATISTICS: &'static [Statistic<Self>] = &[
        (statistic_names::ACCEPTANCE_RATE, |info| {
            info.acceptance_rate
        }),
        (statistic_names::DIVERGING, |info| {
            f64::from(info.is_divergent)
        }),
        (statistic_names::TREE_DEPTH, |info| {
            f64::from(info.tree_depth)
        }),
        (statistic_names::STEP_COUNT, |info| {
            f64::from(info.gradient_count)
        }),
        (statistic_names::STEP_SIZE, |info| info.step_size),
        (statistic_names::ENERGY, |info| info.energy),
        (statistic_names::REACHED_MAX_TREE_DEPTH, |info| {
            f64::from(info.reached_max_depth)
        }),
    ];
}

/// What a NUTS kernel reports to its adapter after a warm-up window.
#[derive(Clone, Copy, Debug)]
pub struct NutsFeedback {
    pub(super) mean_log_step_size: f64,
    pub(super) divergence_count: u64,
}

/// One chain's NUTS kernel.
pub struct NutsKernel {
    integrator: Integrator,
    tree_builder: TreeBuilder,
    step_size_adapter: StepSizeAdapter,
    /// The index of the chain's state in the integrator's pool.
    current: usize,
    /// The number of static transitions after each tree.
    static_transitions_per_tree: u32,
    remaining_static_transitions: u32,
    divergence_count: u64,
    level: Level,
}

impl NutsKernel {
    pub(super) fn new(
        metric: Arc<Metric>,
        tree_builder: TreeBuilder,
        step_size_adapter: StepSizeAdapter,
        static_transitions_per_tree: u32,
    ) -> Self {
        Self {
            integrator: Integrator::new(metric),
            tree_builder,
            step_size_adapter,
            current: SCRATCH_STATE_COUNT,
            static_transitions_per_tree,
            remaining_static_transitions: 0,
            divergence_count: 0,
            level: Level::new(),
        }
    }

    #[inline(always)]
    fn run_transition<S: Simd>(
        &mut self,
        simd: S,
        density: &mut BlockDensity,
        rng: &mut Rng,
    ) -> NutsInfo {
        let zero = SimdVector::from_scalar(simd, 0.0);
        self.integrator.refresh_momentum(rng, self.current);
        self.integrator.gradient_count = 0;
        if self.remaining_static_transitions > 0 {
            self.remaining_static_transitions -= 1;
            self.run_static_transition(zero, density, rng)
        } else {
            self.remaining_static_transitions = self.static_transitions_per_tree;
            self.run_tree_transition(zero, density, rng)
        }
    }

    #[inline(always)]
    fn run_static_transition<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        density: &mut BlockDensity,
        rng: &mut Rng,
    ) -> NutsInfo {
        let transition = sample_static_trajectory(
            zero,
            &mut self.integrator,
            density,
            rng,
            self.current,
            self.step_size_adapter.step_size(),
            self.tree_builder.max_halvings,
        );
        self.current = transition.selected;
        NutsInfo {
            acceptance_rate: transition.acceptance_rate,
            is_divergent: false,
            tree_depth: 0,
            gradient_count: self.integrator.gradient_count,
            step_size: transition.step_size,
            energy: self.integrator.states[self.current].energy,
            reached_max_depth: false,
        }
    }

    #[inline(always)]
    fn run_tree_transition<S: Simd>(
        &mut self,
        zero: SimdVector<S>,
        density: &mut BlockDensity,
        rng: &mut Rng,
    ) -> NutsInfo {
        let jitter = if self.static_transitions_per_tree > 0 {
            rng.random_range(MIN_STEP_JITTER..1.0)
        } else {
            1.0
        };
        let step_size = self.step_size_adapter.step_size() * jitter;
        let transition = self.tree_builder.sample_trajectory(
            zero,
            &mut self.integrator,
            density,
            rng,
            self.current,
            step_size,
        );
        self.current = transition.selected;
        self.step_size_adapter.update(transition.acceptance_rate);
        let is_divergent = transition.termination == Termination::Divergence;
        self.divergence_count += u64::from(is_divergent);
        NutsInfo {
            acceptance_rate: transition.acceptance_rate,
            is_divergent,
            tree_depth: transition.depth,
            gradient_count: self.integrator.gradient_count,
            step_size,
            energy: self.integrator.states[self.current].energy,
            reached_max_depth: transition.termination == Termination::MaxDepth,
        }
    }
}

impl TransitionKernel for NutsKernel {
    type Info = NutsInfo;
    type Feedback = NutsFeedback;

    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        dispatch!(self.level, simd => {
            let zero = SimdVector::from_scalar(simd, 0.0);
            self.integrator.initialize_state(zero, density, self.current, position);
        });
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng) -> NutsInfo {
        dispatch!(self.level, simd => self.run_transition(simd, density, rng))
    }

    fn state(&self) -> ChainState<'_> {
        let dimension = self.integrator.metric.dimension;
        let vectors = self.integrator.states.vectors(self.current);
        ChainState {
            position: &vectors.position.as_flattened()[..dimension],
            log_density: self.integrator.states[self.current].log_density,
            gradient: Some(&vectors.gradient.as_flattened()[..dimension]),
        }
    }

    fn feedback(&self) -> NutsFeedback {
        NutsFeedback {
            mean_log_step_size: self.step_size_adapter.mean_log_step_size(),
            divergence_count: self.divergence_count,
        }
    }
}
