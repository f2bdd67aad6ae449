//! The interface between the MCMC runner and a Markov kernel, for writing your own.
//!
//! | Trait | Role |
//! | --- | --- |
//! | [`TransitionKernel`] | One chain's transitions, with fixed tuning parameters. |
//! | [`Adapter`] | Tunes those parameters from all chains' warm-up windows, and builds the kernels. |
//! | [`KernelConfig`] | The user's settings. It builds the adapter, and converts into a [`Kernel`]. |
//!
//! A kernel with nothing to tune uses [`NoAdaptation`]. `docs/writing-a-kernel.md` is a guide, and
//! `examples/slice_sampler.rs` a complete kernel.

mod accept;
pub(crate) mod erased;
mod no_adaptation;
mod requirements;
mod state;
mod stats;
mod traits;
mod window;

pub use super::density::BlockDensity;
pub use super::gaussian::GaussianApprox;
pub use crate::lower::Parameterization;
pub use accept::metropolis_accept;
pub use erased::Kernel;
pub(crate) use no_adaptation::BURN_IN_DRAW_COUNT;
pub use no_adaptation::NoAdaptation;
pub use requirements::Requirements;
pub use state::ChainState;
pub use stats::{ProposalCounts, SampleStats, Statistic};
pub use traits::{AdaptationContext, Adapter, KernelConfig, Phase, TransitionKernel};
pub use window::{Window, WindowRequest};
pub(crate) use window::{is_log_density_rising, mean_over_chains};
