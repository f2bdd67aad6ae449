//! Functions that apply to each element of an `Expr`.

use super::{Expr, Shape, Special};
use crate::ir::{Func, Op};
use crate::{Error, ErrorKind};

impl Expr {
    /// Applies `func` elementwise. Scalar `args` are broadcast to the shape of the others.
    #[track_caller]
    pub(crate) fn map(func: Func, args: &[&Expr]) -> Expr {
        Expr::try_build(args, || {
            let shape = args.iter().try_fold(Shape::default(), |shape, arg| {
                shape.broadcast_with(arg.shape())
            })?;
            Ok(Expr::node(Op::Map(func), args, shape))
        })
    }
}

macro_rules! define_functions {
    ($($(#[$doc:meta])* $name:ident($($arg:ident),+) => $func:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name($($arg: impl Into<Expr>),+) -> Expr {
            Expr::map(Func::$func, &[$(&$arg.into()),+])
        }
    )*};
}

define_functions! {
    /// The absolute value.
    abs(x) => Abs;
    /// `x * x`.
    square(x) => Square;
    /// The square root.
    sqrt(x) => Sqrt;
    /// The exponential.
    exp(x) => Exp;
    /// `exp(x) - 1`, accurate near 0.
    exp_m1(x) => ExpM1;
    /// The natural logarithm.
    ln(x) => Ln;
    /// `ln(1 + x)`, accurate near 0.
    ln_1p(x) => Ln1p;
    /// The logistic function, `1 / (1 + exp(-x))`.
    sigmoid(x) => Sigmoid;
    /// The log odds, `ln(p / (1 - p))`.
    logit(p) => Logit;
    /// `ln(1 + exp(x))`, without overflow or underflow.
    softplus(x) => Softplus;
    /// The hyperbolic tangent.
    tanh(x) => Tanh;
    /// The sine.
    sin(x) => Sin;
    /// The cosine.
    cos(x) => Cos;
    /// The logarithm of the absolute value of the gamma function.
    ln_gamma(x) => LnGamma;
    /// The largest integer that is less than or equal to `x`.
    floor(x) => Floor;
    /// `x`, treated as a constant by differentiation (stop-gradient). Use it for a shift that
    /// cancels out of the result.
    detach(x) => Detach;
    /// `base` to the power `exponent`.
    pow(base, exponent) => Pow;
    /// The minimum of `a` and `b`.
    min(a, b) => Min;
    /// The maximum of `a` and `b`.
    max(a, b) => Max;
    /// 1 where `a < b`, and 0 elsewhere.
    less(a, b) => Less;
    /// 1 where `a <= b`, and 0 elsewhere.
    less_equal(a, b) => LessEq;
    /// 1 where `a == b`, and 0 elsewhere.
    equal(a, b) => Equal;
    /// `weight * x`, but 0 wherever `weight` is 0, even if `x` is infinite or NaN (TensorFlow's
    /// `multiply_no_nan`). Use it for terms such as `k * ln(p)`.
    weighted(weight, x) => MulNoNan;
    /// `ln(exp(a) + exp(b))`, without overflow or underflow.
    log_add_exp(a, b) => LogAddExp;
    /// `a` where `test` is not 0, and `b` elsewhere. The unselected branch never affects the value
    /// or the gradient.
    select(test, a, b) => Select;
}

/// 1 where `a > b`, and 0 elsewhere.
#[track_caller]
pub fn greater(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    less(b, a)
}

/// 1 where `a >= b`, and 0 elsewhere.
#[track_caller]
pub fn greater_equal(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    less_equal(b, a)
}

/// 1 where `a != b`, and 0 elsewhere.
#[track_caller]
pub fn not_equal(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    1.0 - equal(a, b)
}

impl Special {
    /// Applies this function to `args` elementwise.
    #[track_caller]
    pub fn of(&'static self, args: &[&Expr]) -> Expr {
        if !(1..=Self::MAX_ARGUMENTS).contains(&args.len()) {
            let message = format!(
                "`{}` takes 1..={} arguments, got {}",
                self.name,
                Self::MAX_ARGUMENTS,
                args.len()
            );
            return Expr::failed(Error::new(ErrorKind::Limit, message));
        }
        Expr::map(Func::Special(self), args)
    }
}
