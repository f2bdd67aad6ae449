//! Tail probabilities, quantiles and moments of any univariate distribution, by quadrature and root
//! finding where it has no formula for them.
//!
//! These modules add methods to `DistributionSpec`. Each uses only those before it, in the order
//! `partial`, `difference`, `integral`, `extreme_tail`, `probability`, `cdf`, and then `moments`
//! and `tail_sampler`.

mod cdf;
mod difference;
mod extreme_tail;
mod integral;
mod moments;
mod partial;
mod probability;
mod tail_sampler;

pub(super) use cdf::{Cdf, Tail};
pub(super) use extreme_tail::has_cancellation;
pub(super) use probability::{BoundaryInclusion, bounds_or_infinity};
pub(super) use tail_sampler::ExtremeTailSampler;
