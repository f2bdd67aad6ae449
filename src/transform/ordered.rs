//! The bijection onto increasing rows, optionally within bounds.

use super::interval;
use crate::expr::axis_ops::{column, columns, cumulative_sums, from_columns, last_axis_len, pad};
use crate::expr::{Expr, exp, max, min, sum};

/// Rows longer than this use a vectorized cumulative sum where the bounds allow it. It is a
/// heuristic: for shorter rows, a few nodes for each element are cheaper.
const MAX_UNROLLED_LEN: usize = 4;

/// Returns the constrained value and the log Jacobian determinant.
pub(super) fn constrain(
    unconstrained: &Expr,
    lower: Option<&Expr>,
    upper: Option<&Expr>,
) -> (Expr, Expr) {
    let shape = unconstrained.shape();
    let n = last_axis_len(unconstrained.shape());
    if n > MAX_UNROLLED_LEN
        && upper.is_none()
        && lower.is_none_or(|lower| lower.shape().is_scalar())
    {
        let (first, log_jacobian) = interval::constrain(&columns(unconstrained, 0, 1), lower, None);
        let log_increments = columns(unconstrained, 1, n - 1);
        let increments = pad(&first, 0, shape) + pad(&exp(&log_increments), 1, shape);
        return (
            cumulative_sums(&increments),
            log_jacobian.map_or(sum(&log_increments), |log_jacobian| {
                sum(log_jacobian) + sum(&log_increments)
            }),
        );
    }
    let mut values: Vec<Expr> = Vec::with_capacity(n);
    let mut total_log_jacobian = Expr::scalar(0.0);
    for (k, element_upper) in element_upper_bounds(upper, n).iter().enumerate() {
        let element_lower = element_lower_bound(lower, k, values.last());
        let unconstrained = centering_offset(&element_lower, element_upper, n - k)
            .map_or(column(unconstrained, k), |offset| {
                column(unconstrained, k) - offset
            });
        let (value, log_jacobian) = interval::constrain(
            &unconstrained,
            element_lower.as_ref(),
            element_upper.as_ref(),
        );
        values.push(value);
        if let Some(log_jacobian) = log_jacobian {
            total_log_jacobian = total_log_jacobian + sum(log_jacobian);
        }
    }
    (from_columns(&values, shape), total_log_jacobian)
}

pub(super) fn unconstrain(value: &Expr, lower: Option<&Expr>, upper: Option<&Expr>) -> Expr {
    let n = last_axis_len(value.shape());
    let unconstrain_column = |(k, element_upper): (usize, &Option<Expr>)| {
        let previous = k
            .checked_sub(1)
            .map(|previous_index| column(value, previous_index));
        let element_lower = element_lower_bound(lower, k, previous.as_ref());
        interval::unconstrain(
            &column(value, k),
            element_lower.as_ref(),
            element_upper.as_ref(),
        ) + centering_offset(&element_lower, element_upper, n - k).unwrap_or(0.0)
    };
    let parts: Vec<Expr> = element_upper_bounds(upper, n)
        .iter()
        .enumerate()
        .map(unconstrain_column)
        .collect();
    from_columns(&parts, value.shape())
}

/// The lower bound of element `k`: the larger of `lower` and the `previous` element.
fn element_lower_bound(lower: Option<&Expr>, k: usize, previous: Option<&Expr>) -> Option<Expr> {
    match (lower, previous) {
        (Some(lower), Some(previous)) if !lower.shape().is_scalar() => {
            Some(max(previous, column(lower, k)))
        }
        (_, Some(previous)) => Some(previous.clone()),
        (lower, None) => lower.map(|lower| column(lower, k)),
    }
}

/// The upper bound of each element: the minimum of `upper` over that element and all later ones.
fn element_upper_bounds(upper: Option<&Expr>, n: usize) -> Vec<Option<Expr>> {
    let mut upper_bounds = vec![upper.cloned(); n];
    if let Some(upper) = upper.filter(|upper| !upper.shape().is_scalar()) {
        for k in (0..n).rev() {
            let later = upper_bounds.get(k + 1).cloned().flatten();
            upper_bounds[k] =
                Some(later.map_or(column(upper, k), |later| min(column(upper, k), later)));
        }
    }
    upper_bounds
}

/// Between two bounds, this offset maps the origin of unconstrained space to evenly spaced values.
fn centering_offset(
    element_lower: &Option<Expr>,
    element_upper: &Option<Expr>,
    remaining_count: usize,
) -> Option<f64> {
    (element_lower.is_some() && element_upper.is_some()).then(|| (remaining_count as f64).ln())
}
