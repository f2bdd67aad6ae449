//! The built-in Markov kernels.

mod auto;
mod delayed;
mod discrete;
mod hmc;
mod metropolis;
mod repeat;
mod warp;

pub(crate) use auto::Automatic;
pub use delayed::{DelayedAcceptance, Surrogate};
pub(crate) use discrete::{BlockConstraints, build_discrete_kernel, resolve_conflicts};
pub use hmc::Nuts;
pub use metropolis::{Metropolis, Proposal};
pub(crate) use repeat::RepeatAdapter;
pub(crate) use warp::WarpAdapter;
