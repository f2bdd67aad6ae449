//! Numerical routines that are independent of models.

pub(crate) mod fft;
pub(crate) mod hmm;
pub(crate) mod matrix;
pub(crate) mod ode;
pub(crate) mod quadrature;
mod random;
pub(crate) mod root;
pub(crate) mod simd;
pub(crate) mod sort;
pub(crate) mod special;
pub(crate) mod variates;
pub(crate) mod vector;

pub use random::{Rng, stream};
