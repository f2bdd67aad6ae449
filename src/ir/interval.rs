//! Interval analysis. Bounds on each node's value decide comparisons at compile time, which
//! removes most domain checks.
//!
//! The bounds apply to the value in exact arithmetic: `exp(x)` is positive and finite, although its
//! floating-point value may underflow or overflow.

use super::{Func, Graph, Node, Op};

/// Inclusive bounds on every element of a value. Both are NaN if the value may be NaN, so that
/// every comparison with them is false.
#[derive(Clone, Copy, Debug)]
pub(super) struct ValueInterval {
    pub low: f64,
    pub high: f64,
}

impl ValueInterval {
    const UNKNOWN: Self = Self {
        low: f64::NAN,
        high: f64::NAN,
    };
    const FINITE: Self = Self {
        low: f64::MIN,
        high: f64::MAX,
    };

    /// The smallest interval that contains `values`.
    fn hull(values: &[f64]) -> Self {
        let mut interval = Self {
            low: f64::INFINITY,
            high: f64::NEG_INFINITY,
        };
        let mut has_nan = false;
        for &value in values {
            interval.low = if value < interval.low {
                value
            } else {
                interval.low
            };
            interval.high = if value > interval.high {
                value
            } else {
                interval.high
            };
            has_nan |= value.is_nan();
        }
        if has_nan { Self::UNKNOWN } else { interval }
    }

    fn union(self, other: Self) -> Self {
        Self::hull(&[self.low, self.high, other.low, other.high])
    }

    pub(super) fn is_finite(self) -> bool {
        self.low.is_finite() && self.high.is_finite()
    }

    pub(super) fn excludes_zero(self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }

    fn clamp(self, low: f64, high: f64) -> Self {
        Self {
            low: self.low.clamp(low, high),
            high: self.high.clamp(low, high),
        }
    }

    /// Corrects an overflow of the bounds if the exact value is finite.
    fn finite_if(self, is_finite: bool) -> Self {
        if is_finite {
            self.clamp(f64::MIN, f64::MAX)
        } else {
            self
        }
    }

    /// Corrects an underflow of the lower bound if the exact value is positive.
    fn positive_if(self, is_positive: bool) -> Self {
        if is_positive {
            self.clamp(f64::MIN_POSITIVE, f64::INFINITY)
        } else {
            self
        }
    }

    /// Bounds on `func(a, b)`. A unary function ignores `b`.
    fn propagate(func: Func, a: Self, b: Self) -> Self {
        let monotone = |a: Self| Self::hull(&[func.apply(&[a.low]), func.apply(&[a.high])]);
        let corners = || {
            let corners = [
                [a.low, b.low],
                [a.low, b.high],
                [a.high, b.low],
                [a.high, b.high],
            ];
            Self::hull(&corners.map(|corner| func.apply(&corner)))
                .finite_if(a.is_finite() && b.is_finite())
        };
        match func {
            Func::Neg
            | Func::Detach
            | Func::Floor
            | Func::Sqrt
            | Func::Ln
            | Func::Ln1p
            | Func::Logit
            | Func::Tanh => monotone(a),
            Func::Unlikely => a,
            Func::ExpM1 => monotone(a).finite_if(a.is_finite()),
            Func::Exp | Func::Softplus => monotone(a)
                .finite_if(a.is_finite())
                .positive_if(a.low.is_finite()),
            Func::Sigmoid if a.is_finite() => {
                monotone(a).clamp(f64::MIN_POSITIVE, 1f64.next_down())
            }
            Func::Sigmoid => monotone(a),
            Func::Abs | Func::Square if a.excludes_zero() => {
                monotone(a).finite_if(a.is_finite()).positive_if(true)
            }
            Func::Abs | Func::Square => monotone(a)
                .union(Self::hull(&[0.0]))
                .finite_if(a.is_finite()),
            Func::Recip if a.excludes_zero() => monotone(a)
                .finite_if(true)
                .positive_if(a.low > 0.0 && a.is_finite()),
            Func::Sin | Func::Cos if a.is_finite() => Self {
                low: -1.0,
                high: 1.0,
            },
            Func::Add | Func::Sub | Func::Min | Func::Max => corners(),
            Func::Mul => corners().positive_if(a.low > 0.0 && b.low > 0.0),
            Func::Div if b.excludes_zero() => {
                corners().positive_if(a.low > 0.0 && b.low > 0.0 && b.is_finite())
            }
            Func::Less | Func::LessEq | Func::Equal => Self {
                low: 0.0,
                high: 1.0,
            },
            _ => Self::UNKNOWN,
        }
    }
}

impl Graph {
    /// Bounds on the value of `node`, from those of its arguments.
    pub(super) fn infer_interval(&self, node: &Node) -> ValueInterval {
        let arg = |index: usize| {
            node.args
                .get(index)
                .map_or(ValueInterval::UNKNOWN, |&id| self.interval(id))
        };
        match &node.op {
            Op::Constant(values) => ValueInterval::hull(values),
            Op::Variable => ValueInterval::FINITE,
            Op::Map(Func::Select) => arg(1).union(arg(2)),
            Op::Map(func) => ValueInterval::propagate(*func, arg(0), arg(1)),
            Op::Broadcast | Op::Gather(_) | Op::ReduceMax => arg(0),
            Op::Concat => (1..node.args.len())
                .map(arg)
                .fold(arg(0), ValueInterval::union),
            Op::Sum => ValueInterval::propagate(
                Func::Mul,
                arg(0),
                ValueInterval::hull(&[self.len(node.args[0]) as f64]),
            ),
            Op::Scatter(indices) => ValueInterval::propagate(
                Func::Mul,
                arg(0),
                ValueInterval::hull(&[0.0, indices.len() as f64]),
            ),
            Op::MatMul { .. } if arg(0).is_finite() && arg(1).is_finite() => ValueInterval::FINITE,
            _ => ValueInterval::UNKNOWN,
        }
    }
}
