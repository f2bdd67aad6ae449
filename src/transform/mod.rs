//! Supports, and the bijections from unconstrained space onto them, with their log Jacobians.

mod correlation;
mod interval;
mod ordered;
mod simplex;
mod support;

pub use support::Support;
pub(crate) use support::{all_of, is_integer};

/// The absolute tolerance on a sum that must be 1, and the relative tolerance on one that must be
/// 0. It allows for data rounded to single precision, whose epsilon is 1.2e-7.
pub(crate) const SUM_TOLERANCE: f64 = 1e-6;
