//! The bijection onto Cholesky factors of correlation matrices, by canonical partial correlations
//! (Lewandowski, Kurowicka and Joe 2009).

use std::f64::consts::LN_2;

use super::SUM_TOLERANCE;
use crate::expr::axis_ops::{
    broadcast_rows, constant_from_fn, cumulative_sums, last_axis_len, reverse_rows, row_sums,
    sum_axes,
};
use crate::expr::{
    Expr, Shape, abs, equal, exp, greater, less_equal, logit, select, softplus, sqrt, square, sum,
    tanh,
};

/// The flat indices of the strict lower triangle of each matrix in `shape`.
fn lower_triangle_indices(shape: &Shape) -> impl Iterator<Item = usize> {
    let n = last_axis_len(shape);
    (0..shape.size()).filter(move |index| index % n < index / n % n)
}

fn identity(shape: &Shape) -> Expr {
    let n = last_axis_len(shape);
    constant_from_fn(shape, |index| f64::from(index % n == index / n % n))
}

/// Returns the constrained value and the log Jacobian determinant.
pub(super) fn constrain(unconstrained: &Expr, shape: &Shape) -> (Expr, Expr) {
    // Each partial correlation `z` leaves the fraction `1 - z^2` of the row's remaining squared
    // norm to the elements after it.
    let log_fraction = 2.0 * (LN_2 + unconstrained - softplus(2.0 * unconstrained));
    let log_remaining = cumulative_sums(&log_fraction.scatter(
        lower_triangle_indices(shape).map(|index| index + 1),
        shape.clone(),
    ));
    let partial_correlations =
        tanh(unconstrained).scatter(lower_triangle_indices(shape), shape.clone()) + identity(shape);
    let log_remaining_before =
        log_remaining.gather(lower_triangle_indices(shape), unconstrained.shape().clone());
    let log_jacobian = sum(log_fraction) + 0.5 * sum(log_remaining_before);
    (
        partial_correlations * exp(0.5 * log_remaining),
        log_jacobian,
    )
}

/// The inverse of `constrain`, with a result of `flat_shape`.
pub(super) fn unconstrain(value: &Expr, flat_shape: &Shape) -> Expr {
    let shape = value.shape();
    let remaining = reverse_rows(&cumulative_sums(&reverse_rows(&square(value))))
        .gather(lower_triangle_indices(shape), flat_shape.clone());
    0.5 * logit(
        0.5 + 0.5 * value.gather(lower_triangle_indices(shape), flat_shape.clone())
            / sqrt(remaining),
    )
}

/// 1 for each matrix that is lower triangular, with a positive diagonal and rows of unit norm.
pub(super) fn contains(value: &Expr) -> Expr {
    let shape = value.shape();
    let n = last_axis_len(value.shape());
    let is_upper_triangle = constant_from_fn(shape, |index| f64::from(index % n > index / n % n));
    let has_valid_sign = select(
        identity(shape),
        greater(value, 0.0),
        select(is_upper_triangle, equal(value, 0.0), 1.0),
    );
    let has_unit_norm = less_equal(abs(row_sums(&square(value)) - 1.0), SUM_TOLERANCE);
    equal(
        sum_axes(
            &(1.0 - has_valid_sign * broadcast_rows(&has_unit_norm, shape)),
            2,
        ),
        0.0,
    )
}
