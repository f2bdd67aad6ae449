//! The three traits that define a kernel.

use std::fmt::Debug;

use super::requirements::Requirements;
use super::state::ChainState;
use super::stats::{ProposalCounts, SampleStats};
use super::window::{Window, WindowRequest};
use crate::Result;
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::math::Rng;
use crate::trace::RunInfo;

/// The settings of a kernel. Every implementor converts into a [`Kernel`](super::Kernel), so it can
/// be passed to [`Sampler::kernel`](crate::infer::Sampler::kernel) and
/// [`Sampler::block`](crate::infer::Sampler::block).
pub trait KernelConfig: Debug + Send + Sync + 'static {
    /// The adapter that these settings build.
    type Adapter: Adapter;

    /// What the kernel requires of its density and of initialization.
    fn requirements(&self) -> Requirements {
        Requirements::default()
    }

    /// Checks the settings for a block of `dimension` coordinates, before anything runs.
    ///
    /// # Errors
    /// The run returns any error unchanged.
    fn validate(&self, _density: &BlockDensity, _dimension: usize) -> Result<()> {
        Ok(())
    }

    /// Builds the adapter of one block, at the start of warm-up.
    fn build_adapter(&self, context: AdaptationContext) -> Self::Adapter;
}

/// What is known of a block at the start of warm-up.
#[derive(Debug)]
#[non_exhaustive]
pub struct AdaptationContext<'a, D = BlockDensity> {
    /// The block's density. Clone it to evaluate it.
    pub density: &'a D,
    /// The Laplace approximation if `is_at_mode`; otherwise a rough guess, usually from the priors.
    pub approximation: GaussianApprox,
    /// Whether the chains were initialized near a mode.
    pub is_at_mode: bool,
    /// Whether the block is the whole state, so that its density is the same at every step.
    pub is_only_block: bool,
}

/// The part of a run for which a kernel is built.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A warm-up window. The kernel may tune itself between steps.
    Warmup,
    /// Stored draws. Every step must leave the target invariant.
    Sampling,
}

/// Tunes a kernel's parameters in warm-up, pooling all chains.
///
/// The runner builds a kernel for each chain, runs the requested window, and calls
/// [`update`](Self::update), until every block's adapter requests its terminal window.
pub trait Adapter<D = BlockDensity>: Send + Sync + 'static {
    /// The kernel that this adapter tunes.
    type Kernel: TransitionKernel<D>;

    /// The kernel's name, for [`RunInfo::kernel`].
    fn name(&self) -> String;

    /// The next window that the adapter needs.
    fn next_window(&self) -> WindowRequest;

    /// Builds a kernel with the current parameters. `chain_index` indexes the windows that
    /// [`update`](Self::update) receives.
    fn build_kernel(&self, chain_index: usize, phase: Phase) -> Self::Kernel;

    /// Updates the parameters from each chain's window, and the feedback of the kernel that ran it.
    fn update(
        &mut self,
        windows: &[Window],
        feedback: &[<Self::Kernel as TransitionKernel<D>>::Feedback],
        density: &D,
    );

    /// Takes the feedback of the terminal window. It is not called if that window is empty.
    fn finalize(&mut self, _feedback: &[<Self::Kernel as TransitionKernel<D>>::Feedback]) {}

    /// Records the tuned parameters in `info`, as settings, figures and notes. `counts` is the sum
    /// of [`TransitionKernel::proposal_counts`] over all chains since warm-up.
    fn record_run_info(&self, _counts: &[ProposalCounts], _info: &mut RunInfo) {}
}

/// One chain's Markov kernel for one block.
///
/// The runner drops and rebuilds the kernel for each warm-up window, and every 128 or 1024
/// iterations after warm-up, so that a checkpoint needs only a position and a seed. Nothing but the
/// position survives that. For a seed to determine the draws, all randomness must come from `rng`.
pub trait TransitionKernel<D = BlockDensity>: Send + 'static {
    /// The record of one step.
    type Info: SampleStats;

    /// What the kernel reports to its adapter at the end of a warm-up window.
    type Feedback: Clone + Send + Sync + 'static;

    /// Sets the position, and discards anything cached from `density`, which may have changed.
    ///
    /// It is called before the first step, and before every step if there are several blocks.
    fn set_position(&mut self, density: &mut D, position: &[f64]);

    /// Makes one transition.
    fn step(&mut self, density: &mut D, rng: &mut Rng) -> Self::Info;

    /// The state after the last step.
    fn state(&self) -> ChainState<'_>;

    /// Summarizes the steps since the kernel was built.
    fn feedback(&self) -> Self::Feedback;

    /// Counts of each kind of proposal since the kernel was built, for
    /// [`Adapter::record_run_info`].
    fn proposal_counts(&self) -> &[ProposalCounts] {
        &[]
    }
}
