//! `Support`: the set of values that a distribution can take.

use super::{SUM_TOLERANCE, correlation, interval, ordered, simplex};
use crate::expr::axis_ops::{columns, last_axis_len, leading_axes, row_sums, sum_axes, tile};
use crate::expr::{Expr, Shape, abs, equal, floor, less, less_equal, sum};

/// The set of values that a distribution can take. It determines the transform from the
/// unconstrained space in which samplers run.
///
/// Bounds are inclusive. Each is a scalar or has the shape of the value, and `None` means
/// unbounded.
#[derive(Clone, Debug)]
pub enum Support {
    /// Real numbers.
    Interval {
        /// The lower bound.
        lower: Option<Expr>,
        /// The upper bound.
        upper: Option<Expr>,
    },
    /// Integers.
    Integers {
        /// The lower bound.
        lower: Option<Expr>,
        /// The upper bound.
        upper: Option<Expr>,
    },
    /// Real numbers that increase along the last axis.
    Ordered {
        /// The lower bound.
        lower: Option<Expr>,
        /// The upper bound.
        upper: Option<Expr>,
    },
    /// Proportions that sum to 1 along the last axis.
    Simplex,
    /// Real numbers that sum to 0 along the last axis.
    ZeroSum,
    /// The lower Cholesky factor of a correlation matrix, in the last two axes.
    CorrelationCholesky,
    /// Counts with a given sum along the last axis.
    Counts {
        /// The sum of each row.
        total: Expr,
    },
}

impl Support {
    /// All real numbers.
    pub fn real() -> Self {
        Self::Interval {
            lower: None,
            upper: None,
        }
    }

    /// The real numbers from 0 upwards.
    pub fn positive() -> Self {
        Self::at_least(0.0)
    }

    /// The real numbers from `lower` upwards.
    pub fn at_least(lower: impl Into<Expr>) -> Self {
        Self::Interval {
            lower: Some(lower.into()),
            upper: None,
        }
    }

    /// The real numbers from `lower` to `upper`.
    pub fn between(lower: impl Into<Expr>, upper: impl Into<Expr>) -> Self {
        Self::Interval {
            lower: Some(lower.into()),
            upper: Some(upper.into()),
        }
    }

    /// The integers from `lower` upwards.
    pub fn integers_from(lower: impl Into<Expr>) -> Self {
        Self::Integers {
            lower: Some(lower.into()),
            upper: None,
        }
    }

    /// The integers from `lower` to `upper`.
    pub fn integers_between(lower: impl Into<Expr>, upper: impl Into<Expr>) -> Self {
        Self::Integers {
            lower: Some(lower.into()),
            upper: Some(upper.into()),
        }
    }

    /// Whether the values are integers.
    pub fn is_discrete(&self) -> bool {
        matches!(self, Self::Integers { .. } | Self::Counts { .. })
    }

    /// The lower and upper bound, for the supports that have them as fields.
    pub(crate) fn bounds(&self) -> (Option<&Expr>, Option<&Expr>) {
        match self {
            Self::Interval { lower, upper }
            | Self::Integers { lower, upper }
            | Self::Ordered { lower, upper } => (lower.as_ref(), upper.as_ref()),
            _ => (None, None),
        }
    }

    /// The same kind of support, with other bounds.
    pub(crate) fn with_bounds(&self, lower: Option<Expr>, upper: Option<Expr>) -> Self {
        match self {
            Self::Interval { .. } => Self::Interval { lower, upper },
            Self::Integers { .. } => Self::Integers { lower, upper },
            Self::Ordered { .. } => Self::Ordered { lower, upper },
            other => other.clone(),
        }
    }

    /// The unconstrained dimension of a value of `shape`.
    pub fn free_size(&self, shape: &Shape) -> usize {
        let n = last_axis_len(shape);
        match self {
            Self::Simplex | Self::ZeroSum => leading_axes(shape, 1).size() * n.saturating_sub(1),
            Self::CorrelationCholesky => {
                leading_axes(shape, 2).size() * (n * n.saturating_sub(1) / 2)
            }
            _ => shape.size(),
        }
    }

    /// Maps the flat unconstrained vector `free` to a value of `shape`. Returns that value, and the
    /// log Jacobian determinant of the map.
    ///
    /// For a discrete support the map is the identity.
    pub fn constrain(&self, free: &Expr, shape: &Shape) -> (Expr, Expr) {
        let reshaped = || {
            if free.shape() == shape {
                free.clone()
            } else {
                free.reshape(shape.clone())
            }
        };
        let (lower, upper) = self.bounds();
        match self {
            _ if shape.size() == 0 => (reshaped(), 0.0.into()),
            Self::Integers { .. } | Self::Counts { .. } => (reshaped(), 0.0.into()),
            Self::Interval { .. } => match interval::constrain(&reshaped(), lower, upper) {
                (value, None) => (value, 0.0.into()),
                (value, Some(log_jacobian)) if shape.is_scalar() => (value, log_jacobian),
                (value, Some(log_jacobian)) => (value, sum(log_jacobian)),
            },
            Self::Ordered { .. } => ordered::constrain(&reshaped(), lower, upper),
            Self::Simplex => simplex::constrain_simplex(free, shape),
            Self::ZeroSum => (simplex::constrain_zero_sum(free, shape), 0.0.into()),
            Self::CorrelationCholesky => correlation::constrain(free, shape),
        }
    }

    /// The inverse of [`constrain`](Self::constrain): a flat vector, or a scalar if the value is
    /// one.
    pub fn unconstrain(&self, value: &Expr) -> Expr {
        let flat_shape = Shape::new(&[self.free_size(value.shape())]);
        let (lower, upper) = self.bounds();
        let unconstrained = match self {
            _ if value.size() == 0 => value.clone(),
            Self::Integers { .. } | Self::Counts { .. } => value.clone(),
            Self::Interval { .. } => interval::unconstrain(value, lower, upper),
            Self::Ordered { .. } => ordered::unconstrain(value, lower, upper),
            Self::Simplex => simplex::unconstrain_simplex(value),
            Self::ZeroSum => simplex::unconstrain_zero_sum(value),
            Self::CorrelationCholesky => correlation::unconstrain(value, &flat_shape),
        };
        if value.shape().is_scalar() {
            unconstrained
        } else {
            unconstrained.reshape(flat_shape)
        }
    }

    /// 1 where `value` is in the support and 0 elsewhere: for each element, or for each row or
    /// matrix if the support constrains its elements jointly.
    pub fn contains(&self, value: &Expr) -> Expr {
        let is_finite = || less(abs(value), f64::INFINITY);
        match (self, self.membership_condition(value)) {
            (Self::Interval { .. } | Self::Integers { .. }, Some(condition)) => {
                condition * is_finite()
            }
            (_, condition) => condition.unwrap_or_else(is_finite),
        }
    }

    /// Like `contains`, but assumes that `value` is finite. Returns `None` if every finite value is
    /// in the support.
    pub(crate) fn membership_condition(&self, value: &Expr) -> Option<Expr> {
        let (lower, upper) = self.bounds();
        // A batch of vectors may share one row of bounds.
        let broadcast_bound = |bound: &Expr| match bound.shape().dims().len() {
            rank if rank > 0 && rank < value.shape().dims().len() => tile(bound, value.shape()),
            _ => bound.clone(),
        };
        let bound_conditions = [
            lower.map(|lower| less_equal(broadcast_bound(lower), value)),
            upper.map(|upper| less_equal(value, broadcast_bound(upper))),
        ];
        let is_in_bounds = bound_conditions.into_iter().flatten().reduce(|a, b| a * b);
        let is_non_negative = || less_equal(0.0, value);
        Some(match self {
            Self::Interval { .. } => return is_in_bounds,
            Self::Integers { .. } => is_in_bounds.map_or(is_integer(value), |is_in_bounds| {
                is_in_bounds * is_integer(value)
            }),
            Self::Ordered { .. } => {
                let step_count = last_axis_len(value.shape()).saturating_sub(1);
                let is_increasing = all_of(
                    &less_equal(columns(value, 0, step_count), columns(value, 1, step_count)),
                    1,
                );
                is_in_bounds.map_or(is_increasing.clone(), |is_in_bounds| {
                    all_of(&is_in_bounds, 1) * is_increasing
                })
            }
            Self::Simplex => {
                all_of(&is_non_negative(), 1)
                    * less_equal(abs(row_sums(value) - 1.0), SUM_TOLERANCE)
            }
            Self::ZeroSum => {
                less_equal(abs(row_sums(value)), SUM_TOLERANCE * row_sums(&abs(value)))
            }
            Self::CorrelationCholesky => correlation::contains(value),
            Self::Counts { total } => {
                all_of(&(is_non_negative() * is_integer(value)), 1) * equal(row_sums(value), total)
            }
        })
    }

    /// A description of the support, for messages.
    pub fn describe(&self) -> String {
        let describe_bound = |bound: &Expr, side: &str| match bound.literal() {
            Some([value]) => value.to_string(),
            _ => format!("its {side} bound"),
        };
        let range = match self.bounds() {
            (None, None) => String::new(),
            (Some(lower), None) => format!(" from {} upwards", describe_bound(lower, "lower")),
            (None, Some(upper)) => format!(" up to {}", describe_bound(upper, "upper")),
            (Some(lower), Some(upper)) => {
                format!(
                    " from {} to {}",
                    describe_bound(lower, "lower"),
                    describe_bound(upper, "upper")
                )
            }
        };
        match self {
            Self::Interval { .. } => format!("real numbers{range}"),
            Self::Integers { .. } => format!("integers{range}"),
            Self::Ordered { .. } => format!("increasing real numbers{range}"),
            Self::Simplex => "proportions that sum to 1".into(),
            Self::ZeroSum => "real numbers that sum to 0".into(),
            Self::CorrelationCholesky => "lower Cholesky factors of correlation matrices".into(),
            Self::Counts { .. } => "counts that sum to the number of trials".into(),
        }
    }
}

/// 1 where `condition` is 1 for every element of the last `rank` axes.
pub(crate) fn all_of(condition: &Expr, rank: usize) -> Expr {
    equal(sum_axes(&(1.0 - condition), rank), 0.0)
}

pub(crate) fn is_integer(x: &Expr) -> Expr {
    equal(floor(x), x)
}
