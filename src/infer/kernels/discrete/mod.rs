//! The kernels of discrete latents, which share each sweep with the continuous ones.
//!
//! Both are chromatic: the update groups of one color share no factor of the density, so they are
//! conditionally independent, and one evaluation of the factors serves them all.

mod adapter;
mod density;
mod gibbs;
mod random_walk;
mod repair;

pub(crate) use adapter::build_discrete_kernel;
pub(crate) use repair::{BlockConstraints, resolve_conflicts};
