//! Bayesian modelling: write a model as you would on paper, and get tuned samplers, diagnostics and plots.
//!
//! ```
//! use priory::prelude::*;
//!
//! # fn main() -> priory::Result<()> {
//! let y = [1055, 1053, 1226, 967, 980, 1049, 1040, 1051, 1002, 1057];
//! let model = model! {
//!     mu ~ Normal(1000, 100);
//!     sigma ~ Exponential(0.01);
//!     y ~ Normal(mu, sigma) observed
//! }?;
//! let trace = model.sample()?;
//! println!("{}", trace.summary());
//! # Ok(()) }
//! ```
//!
//! Start from [`model!`], [`Model`], [`infer::Sampler`] and [`Trace`]. The manual is in the crate's `docs` directory.

mod error;

pub mod math;

mod runtime;

mod ir;

pub mod expr;

mod exec;

pub mod transform;

pub mod dist;

mod model;

mod lower;

pub mod trace;

pub mod stats;

pub mod infer;

#[cfg(feature = "plot")]
pub mod plot;

pub mod prelude;

pub use error::{Error, ErrorKind, Result};
pub use math::Rng;
#[doc(hidden)]
pub use model::expansion as __private;
pub use model::{Model, ModelBuilder, Plate, Point};
pub use trace::Trace;

#[cfg(doctest)]
mod manual;
