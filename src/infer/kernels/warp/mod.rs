//! Runs any kernel on a posterior with several regions, by the Warp-U transformation (Wang, Jones
//! and Meng 2022).
//!
//! The state is augmented with a region `k`, drawn from the responsibilities of a Gaussian mixture
//! `q`. With `x = mean_k + L_k u`, the target becomes
//!
//! `p(u, k) = weight_k * N(u | 0, I) * posterior(x) / q(x)`,
//!
//! whose marginal in `x` is exactly the posterior, whatever the mixture. Given `k`, it is close to
//! a standard normal in every region, so one tuned kernel serves them all. Changing `k` at fixed
//! `u` jumps between regions.
//!
//! If the other regions are only light tails of the first, the kernel keeps its own coordinates and
//! tuning, and only the jumps are added. That is several times as fast.

mod adapter;
mod density;
mod kernel;

pub(crate) use adapter::WarpAdapter;
