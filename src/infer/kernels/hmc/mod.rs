//! The No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial selection (Betancourt 2017).
//!
//! | Module | Role |
//! | --- | --- |
//! | `metric`, `fisher` | The mass matrix, as a whitening map, and its estimation. |
//! | `state`, `integrator` | Points in phase space, and one step between two of them. |
//! | `step_refinement` | Step halving where the energy error is large. |
//! | `tree`, `static_hmc` | The two kinds of trajectory. |
//! | `kernel`, `adapter`, `options` | One chain's transitions, warm-up, and the user's settings. |
//!
//! Functions that take a SIMD vector `zero` are `#[inline(always)]`, so that they are compiled with
//! the target features of the `dispatch!` that calls them.

mod adapter;
mod fisher;
mod integrator;
mod kernel;
mod metric;
mod options;
mod state;
mod static_hmc;
mod step_refinement;
mod tree;

pub(super) use adapter::NutsAdapter;
pub use options::Nuts;
