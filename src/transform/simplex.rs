//! The bijections onto rows that sum to 0 and onto the simplex.

use crate::expr::axis_ops::{
    broadcast_rows, column, columns, from_columns, last_axis_len, leading_axes, pad, row_sums,
    with_last_axis_len,
};
use crate::expr::{Expr, Shape, exp, ln, softmax, softplus, sum};

/// Maps onto rows that sum to 0, by the Householder reflection that takes the last axis to the
/// direction of the vector of ones. It is an isometry, so its log Jacobian is 0.
pub(super) fn constrain_zero_sum(unconstrained: &Expr, shape: &Shape) -> Expr {
    let n = last_axis_len(shape);
    let sqrt_n = (n as f64).sqrt();
    let unconstrained = unconstrained.reshape(with_last_axis_len(shape, n - 1));
    let sums = row_sums(&unconstrained);
    let last = (&sums / -sqrt_n).reshape(with_last_axis_len(shape, 1));
    let reflected =
        &unconstrained - broadcast_rows(&(sums / (sqrt_n + n as f64)), unconstrained.shape());
    pad(&reflected, 0, shape) + pad(&last, n - 1, shape)
}

pub(super) fn unconstrain_zero_sum(value: &Expr) -> Expr {
    let n = last_axis_len(value.shape());
    let head = columns(value, 0, n - 1);
    let offset = column(value, n - 1) / (1.0 + (n as f64).sqrt());
    &head - broadcast_rows(&offset, head.shape())
}

/// Maps onto the simplex by the inverse isometric log-ratio transform (Egozcue et al. 2003).
/// Returns the value and the log Jacobian determinant.
pub(super) fn constrain_simplex(unconstrained: &Expr, shape: &Shape) -> (Expr, Expr) {
    let batch_shape = leading_axes(shape, 1);
    let n = last_axis_len(shape);
    if n == 2 {
        let log_odds = unconstrained.reshape(batch_shape);
        let log_values = from_columns(&[-softplus(-&log_odds), -softplus(log_odds)], shape);
        return (exp(&log_values), sum(log_values));
    }
    let value = softmax(constrain_zero_sum(unconstrained, shape));
    (
        value.clone(),
        sum(ln(value)) + 0.5 * (n as f64).ln() * batch_shape.size() as f64,
    )
}

pub(super) fn unconstrain_simplex(value: &Expr) -> Expr {
    let log_values = ln(value);
    let n = last_axis_len(value.shape());
    if n == 2 {
        return column(&log_values, 0) - column(&log_values, 1);
    }
    unconstrain_zero_sum(
        &(&log_values - broadcast_rows(&(row_sums(&log_values) / n as f64), value.shape())),
    )
}
