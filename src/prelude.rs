//! Everything that a program needs to write, fit and read a model: `use priory::prelude::*`.

pub use crate::dist::*;
pub use crate::expr::{
    Expr, Groups, Labels, OdeOptions, Shape, Special, abs, add_diag, black_box, black_box_vector,
    black_box_with_gradient, cholesky, concat, cos, cumsum, detach, diag, dot, equal, exp, exp_m1,
    exp_quad_cov, floor, greater, greater_equal, less, less_equal, ln, ln_1p, ln_gamma,
    log_add_exp, log_sum_exp, logit, matern32_cov, matern52_cov, max, mean, min, not_equal, ode,
    ode_with, periodic_cov, pow, repeat_rows, reshape, scan, select, sigmoid, sin, softmax,
    softplus, solve, solve_lower, sqrt, square, sum, tanh, transpose, weighted,
};
pub use crate::infer::{Abc, LaplaceApproximation, LogEvidence, MapEstimate, Optimiser, Smc};
pub use crate::infer::{Calibrator, Cancel, Simulated, Target};
pub use crate::infer::{
    DelayedAcceptance, Kernel, LogDensity, Metropolis, Nuts, Proposal, Sampler,
};
pub use crate::stats::Calibration;
pub use crate::stats::{Interval, Summary, compare};
pub use crate::trace::{Trace, Warning};
pub use crate::{Model, ModelBuilder, Point, model};
