//! The dense Cholesky factorization and linear solves, with their adjoints.
//!
//! Unlike nalgebra's factorizations, they work in place on row-major slices and reuse the caller's
//! scratch buffer. They do not depend on `Expr`.

mod cholesky;
mod kernels;
mod solve;

pub(super) use cholesky::Cholesky;
pub(crate) use cholesky::cholesky_factor;
pub(super) use solve::{Solve, SolveLower};
