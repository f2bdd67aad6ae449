//! Expressions: the shape-checked graph in which models, densities and transforms are written.

mod arithmetic;
mod array;
mod axis;
pub(crate) mod axis_ops;
mod black_box;
mod covariance;
mod data;
mod elementwise;
mod evaluate;
mod index;
mod labels;
mod linear_algebra;
mod matrix;
mod node;
mod ode;
mod primitives;
mod recurrence;
mod scalarize;
mod scan;
mod shape;
mod to_ir;

pub use crate::ir::Special;
pub use crate::math::ode::OdeOptions;
pub use array::{concat, log_sum_exp, mean, repeat_rows, reshape, softmax, stack};
pub use axis::Axis;
pub(crate) use black_box::{BlackBoxes, format_input};
pub use black_box::{Outcome, black_box, black_box_vector, black_box_with_gradient};
pub use covariance::{exp_quad_cov, matern32_cov, matern52_cov, periodic_cov};
pub use data::Data;
pub(crate) use data::DataArray;
pub use elementwise::{
    abs, cos, detach, equal, exp, exp_m1, floor, greater, greater_equal, less, less_equal, ln,
    ln_1p, ln_gamma, log_add_exp, logit, max, min, not_equal, pow, select, sigmoid, sin, softplus,
    sqrt, square, tanh, weighted,
};
pub(crate) use evaluate::evaluate;
pub use index::{Index, Indices};
pub use labels::{Groups, Labels};
pub(crate) use linear_algebra::cholesky_factor;
pub use matrix::{add_diag, cholesky, diag, dot, solve, solve_lower, transpose};
pub use node::Expr;
pub(crate) use node::NodeKey;
pub use ode::{ode, ode_with};
pub use primitives::sum;
pub(crate) use scan::scan_backwards;
pub use scan::{Bundle, cumsum, scan};
pub use shape::Shape;
pub(crate) use to_ir::ExprLowering;
