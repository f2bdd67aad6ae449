//! Optimisation, the Laplace approximation, sequential Monte Carlo and approximate Bayesian
//! computation.

mod abc;
mod black_boxes;
#[path = "../common/mod.rs"]
mod common;
mod laplace;
mod map;
mod smc;
