//! The elementwise bijection onto an interval.

use crate::expr::{Expr, abs, exp, less, ln, min, select, sigmoid, softplus};

/// One bound of an interval, or `None` if that side is unbounded.
type Bound<'a> = Option<&'a Expr>;

/// Returns the constrained value, and the log Jacobian of each element unless the map is the
/// identity.
pub(super) fn constrain(unconstrained: &Expr, lower: Bound, upper: Bound) -> (Expr, Option<Expr>) {
    if lower.is_none() && upper.is_none() {
        return (unconstrained.clone(), None);
    }
    let (value, log_jacobian) = map_with_finite_bounds(lower, upper, &|lower, upper| {
        constrain_finite(unconstrained, lower, upper)
    });
    (value, Some(log_jacobian))
}

pub(super) fn unconstrain(value: &Expr, lower: Bound, upper: Bound) -> Expr {
    let invert = |lower: Bound, upper: Bound| match (lower, upper) {
        (None, None) => value.clone(),
        (Some(lower), None) => ln(value - lower),
        (None, Some(upper)) => -ln(upper - value),
        (Some(lower), Some(upper)) => ln(value - lower) - ln(upper - value),
    };
    map_with_finite_bounds(lower, upper, &|lower, upper| {
        (invert(lower, upper), 0.0.into())
    })
    .0
}

fn constrain_finite(unconstrained: &Expr, lower: Bound, upper: Bound) -> (Expr, Expr) {
    match (lower, upper) {
        (None, None) => (unconstrained.clone(), 0.0.into()),
        (Some(lower), None) if matches!(lower.literal(), Some([0.0])) => {
            (exp(unconstrained), unconstrained.clone())
        }
        (Some(lower), None) => (lower + exp(unconstrained), unconstrained.clone()),
        (None, Some(upper)) => (upper - exp(-unconstrained), -unconstrained),
        (Some(lower), Some(upper)) => {
            let fraction = sigmoid(unconstrained);
            let log_derivative = unconstrained - 2.0 * softplus(unconstrained);
            match (lower.literal(), upper.literal()) {
                (Some([0.0]), Some([1.0])) => (fraction, log_derivative),
                (Some([0.0]), _) => (upper * fraction, log_derivative + ln(upper)),
                (Some(&[low]), Some(&[high])) if low + (high - low) <= high => (
                    low + (high - low) * fraction,
                    log_derivative + (high - low).ln(),
                ),
                _ => {
                    let width = upper - lower;
                    // Rounding could make the sum exceed `upper`.
                    (
                        min(lower + &width * fraction, upper),
                        log_derivative + ln(width),
                    )
                }
            }
        }
    }
}

/// Applies `map` with the finite bounds of each element, where some elements of a bound may be
/// infinite.
fn map_with_finite_bounds(
    lower: Bound,
    upper: Bound,
    map: &dyn Fn(Bound, Bound) -> (Expr, Expr),
) -> (Expr, Expr) {
    select_by_finiteness(lower, &|lower| {
        select_by_finiteness(upper, &|upper| map(lower, upper))
    })
}

/// Selects `map(bound)` where `bound` is finite, and `map(None)` elsewhere.
fn select_by_finiteness(bound: Bound, map: &dyn Fn(Bound) -> (Expr, Expr)) -> (Expr, Expr) {
    let Some(limit) = bound.filter(|bound| may_be_infinite(bound)) else {
        return map(bound);
    };
    let is_finite = less(abs(limit), f64::INFINITY);
    let (bounded_value, bounded_log_jacobian) = map(bound);
    let (unbounded_value, unbounded_log_jacobian) = map(None);
    (
        select(&is_finite, bounded_value, unbounded_value),
        select(is_finite, bounded_log_jacobian, unbounded_log_jacobian),
    )
}

/// Whether `bound` may have an infinite element. It is conservative for an unevaluated constant.
fn may_be_infinite(bound: &Expr) -> bool {
    let has_infinite_literal = |node: &Expr| {
        node.literal()
            .is_some_and(|values| values.iter().any(|value| value.is_infinite()))
    };
    match bound.literal() {
        Some(_) => has_infinite_literal(bound),
        None => {
            bound.is_constant()
                || Expr::post_order([bound], |_| true)
                    .into_iter()
                    .any(has_infinite_literal)
        }
    }
}
