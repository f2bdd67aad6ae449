//! The elementwise functions, each defined once for both scalars and SIMD vectors.

use std::hash::{Hash, Hasher};

use crate::math::simd::SimdFloat;
use crate::math::simd::elementary::digamma;

/// A function of one element from each argument. Comparisons return 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Func {
    Neg,
    Abs,
    Square,
    Sqrt,
    Recip,
    Exp,
    ExpM1,
    Ln,
    Ln1p,
    Sigmoid,
    Logit,
    Softplus,
    Tanh,
    Sin,
    Cos,
    LnGamma,
    Digamma,
    Floor,
    /// The identity, with a zero derivative (stop-gradient).
    Detach,
    /// The identity. It marks a condition that is rarely true, which the fast path assumes false.
    Unlikely,
    /// `exp(-|x|)`, a common subexpression of `Softplus` and `Sigmoid`.
    ExpNegAbs,
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Min,
    Max,
    Less,
    LessEq,
    Equal,
    /// `a * b`, but zero where `a` is zero, even if `b` is NaN or infinite.
    MulNoNan,
    /// `a - b`, but zero where they are equal, even if they are infinite.
    SubOrZero,
    LogAddExp,
    /// `sigmoid(a)`, given `b = exp(-|a|)`.
    SigmoidFromExp,
    /// `b` where `a` is nonzero, and `c` elsewhere.
    Select,
    /// `a * b + c`.
    MulAdd,
    /// `c - a * b`.
    NegMulAdd,
    Special(&'static Special),
}

/// Receives the formula of a [`Func`] as a closure, so that a loop over it is monomorphised and
/// dispatches on the function only once.
pub(crate) trait FuncVisitor<L: SimdFloat> {
    type Output;
    fn unary(self, formula: impl Fn(L) -> L) -> Self::Output;
    fn binary(self, formula: impl Fn(L, L) -> L) -> Self::Output;
    fn ternary(self, formula: impl Fn(L, L, L) -> L) -> Self::Output;
    fn special(self, special: &'static Special) -> Self::Output;
}

impl Func {
    /// Passes this function's formula to `visitor`.
    #[inline(always)]
    pub(crate) fn visit<L: SimdFloat, F: FuncVisitor<L>>(self, visitor: F) -> F::Output {
        // A closure that is not inlined would be compiled without the SIMD target features.
        macro_rules! formula {
            (|$a:ident| $body:expr) => {
                visitor.unary(
                    #[inline(always)]
                    |$a: L| $body,
                )
            };
            (|$a:ident, $b:ident| $body:expr) => {
                visitor.binary(
                    #[inline(always)]
                    |$a: L, $b: L| $body,
                )
            };
            (|$a:ident, $b:ident, $c:ident| $body:expr) => {
                visitor.ternary(
                    #[inline(always)]
                    |$a: L, $b: L, $c: L| $body,
                )
            };
        }
        match self {
            Self::Neg => formula!(|x| -x),
            Self::Abs => formula!(|x| x.abs()),
            Self::Square => formula!(|x| x * x),
            Self::Sqrt => formula!(|x| x.sqrt()),
            Self::Recip => formula!(|x| x.splat(1.0) / x),
            Self::Exp => formula!(|x| x.exp()),
            Self::ExpM1 => formula!(|x| x.exp_m1()),
            Self::Ln => formula!(|x| x.ln()),
            Self::Ln1p => formula!(|x| x.ln_1p()),
            Self::Sigmoid => formula!(|x| sigmoid(x, exp_neg_abs(x))),
            Self::Logit => formula!(|x| (x / (-x + 1.0)).ln()),
            Self::Softplus => formula!(|x| x.maximum(x.splat(0.0)) + exp_neg_abs(x).ln_1p()),
            Self::Tanh => formula!(|x| tanh(x)),
            Self::Sin => formula!(|x| x.map_lanes(x, |x, _| x.sin())),
            Self::Cos => formula!(|x| x.map_lanes(x, |x, _| x.cos())),
            Self::LnGamma => formula!(|x| x.ln_gamma()),
            Self::Digamma => formula!(|x| digamma(x)),
            Self::Floor => formula!(|x| x.floor()),
            Self::Detach | Self::Unlikely => formula!(|x| x),
            Self::ExpNegAbs => formula!(|x| exp_neg_abs(x)),
            Self::Add => formula!(|a, b| a + b),
            Self::Sub => formula!(|a, b| a - b),
            Self::Mul => formula!(|a, b| a * b),
            Self::Div => formula!(|a, b| a / b),
            Self::Pow => formula!(|a, b| a.map_lanes(b, f64::powf)),
            Self::Min => formula!(|a, b| a.minimum(b)),
            Self::Max => formula!(|a, b| a.maximum(b)),
            Self::Less => formula!(|a, b| L::select(a.simd_lt(b), a.splat(1.0), a.splat(0.0))),
            Self::LessEq => formula!(|a, b| L::select(a.simd_le(b), a.splat(1.0), a.splat(0.0))),
            Self::Equal => formula!(|a, b| L::select(a.simd_eq(b), a.splat(1.0), a.splat(0.0))),
            Self::MulNoNan => {
                formula!(|a, b| L::select(a.simd_eq(a.splat(0.0)), a.splat(0.0), a * b))
            }
            Self::SubOrZero => formula!(|a, b| sub_or_zero(a, b)),
            Self::LogAddExp => {
                formula!(|a, b| a.maximum(b) + exp_neg_abs(sub_or_zero(a, b)).ln_1p())
            }
            Self::SigmoidFromExp => formula!(|x, exponential| sigmoid(x, exponential)),
            Self::Select => {
                formula!(|condition, a, b| L::select(condition.simd_eq(a.splat(0.0)), b, a))
            }
            Self::MulAdd => formula!(|a, b, c| a.mul_add(b, c)),
            Self::NegMulAdd => formula!(|a, b, c| (-a).mul_add(b, c)),
            Self::Special(special) => visitor.special(special),
        }
    }

    pub(crate) fn apply(self, args: &[f64]) -> f64 {
        self.visit(args)
    }

    /// Whether the cost is comparable to that of an exponential, rather than of an addition.
    pub(crate) fn is_expensive(self) -> bool {
        use Func::*;
        matches!(
            self,
            Exp | ExpM1 | Ln | Ln1p | Sigmoid | Logit | Softplus | Tanh | ExpNegAbs | LogAddExp
        ) || matches!(self, Sin | Cos | LnGamma | Digamma | Pow | Special(_))
    }
}

impl FuncVisitor<f64> for &[f64] {
    type Output = f64;

    fn unary(self, formula: impl Fn(f64) -> f64) -> f64 {
        formula(self[0])
    }

    fn binary(self, formula: impl Fn(f64, f64) -> f64) -> f64 {
        formula(self[0], self[1])
    }

    fn ternary(self, formula: impl Fn(f64, f64, f64) -> f64) -> f64 {
        formula(self[0], self[1], self[2])
    }

    fn special(self, special: &'static Special) -> f64 {
        (special.value)(self)
    }
}

#[inline(always)]
fn exp_neg_abs<L: SimdFloat>(x: L) -> L {
    (-x.abs()).exp()
}

/// The logistic function, given `exponential = exp(-|x|)`, which cannot overflow.
#[inline(always)]
fn sigmoid<L: SimdFloat>(x: L, exponential: L) -> L {
    L::select(x.simd_lt(x.splat(0.0)), exponential, x.splat(1.0)) / (exponential + 1.0)
}

#[inline(always)]
fn sub_or_zero<L: SimdFloat>(a: L, b: L) -> L {
    L::select(a.simd_eq(b), a.splat(0.0), a - b)
}

#[inline(always)]
fn tanh<L: SimdFloat>(x: L) -> L {
    let exp_m1 = (x.abs() * -2.0).exp_m1();
    let negative_magnitude = exp_m1 / (exp_m1 + 2.0);
    L::select(
        x.simd_lt(x.splat(0.0)),
        negative_magnitude,
        -negative_magnitude,
    )
}

/// A scalar function given as Rust code, for a function that no expression computes accurately.
///
/// It is evaluated one element at a time, without SIMD, so prefer an expression where one is
/// accurate enough.
#[derive(Debug)]
pub struct Special {
    /// The name that appears in messages.
    pub name: &'static str,
    /// The function. It must not panic or hang on any input, NaN included.
    pub value: fn(&[f64]) -> f64,
    /// The partial derivative with respect to each argument. `None` or a missing entry means zero.
    pub partials: &'static [Option<&'static Special>],
}

impl Special {
    /// The maximum number of arguments of a special function.
    pub const MAX_ARGUMENTS: usize = 8;
}

impl PartialEq for Special {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Special {}

impl Hash for Special {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}
