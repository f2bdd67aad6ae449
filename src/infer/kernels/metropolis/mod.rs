//! Metropolis-Hastings: adaptive by default, or with a fixed proposal.

mod adapter;
mod fixed;
mod kernel;
mod options;
mod tail_warp;

pub(super) use adapter::{MetropolisAdapter, WindowAssessment};
pub use fixed::Proposal;
pub use options::Metropolis;
