//! Tail probabilities that need special functions, as differentiable expressions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use super::stable::{HALF_LN_TAU, sub_or_zero};
use super::tails::Tails;
use crate::expr::{Expr, Special, detach, exp, less, ln, ln_1p, select, square};
use crate::math::special::{
    differentiate_in_shape, digamma, erf, erfcx, ln_beta_cdf, ln_beta_kernel, ln_gamma_cdf,
    ln_gamma_kernel, ln_gamma_survival, ln_sigmoid, sigmoid,
};

/// Declares a `Special` from its value and its partial derivatives, as expressions in the named
/// arguments. `_` marks an argument with no derivative.
macro_rules! special {
    ($item:ident, $name:literal, |$args:pat_param| $value:expr, [$($partial:tt),*]) => {
        static $item: $crate::expr::Special = $crate::expr::Special {
            name: $name,
            value: special!(@function $args, $value),
            partials: &[$(special!(@partial $name, $args, $partial)),*],
        };
    };
    (@function $args:pat_param, $value:expr) => {
        |args| match *args {
            #[allow(unused_variables)]
            $args => $value,
            _ => f64::NAN,
        }
    };
    (@partial $name:literal, $args:pat_param, _) => { None };
    (@partial $name:literal, $args:pat_param, $value:expr) => {
        Some(&$crate::expr::Special {
            name: $name,
            value: special!(@function $args, $value),
            partials: &[],
        })
    };
}

pub(super) use special;

/// Mills' ratio: the standard normal survival function divided by the density.
pub(super) fn mills_ratio(t: f64) -> f64 {
    FRAC_PI_2.sqrt() * erfcx(t * FRAC_1_SQRT_2)
}

special!(MILLS_RATIO, "Mills' ratio", |[t]| mills_ratio(t), []);

special!(
    GAMMA_LOG_CDF,
    "the gamma log CDF",
    |[a, x, ln_x]| ln_gamma_cdf(a, x, ln_x),
    []
);

special!(
    GAMMA_LOG_CDF_DERIVATIVES,
    "the gamma log CDF",
    |[a, x, ln_x, tail]| tail,
    [
        { gamma_shape_derivative(a, x, ln_x, tail, ln_gamma_cdf) },
        _,
        { log_tail_derivative(ln_gamma_kernel(a, x, ln_x), tail, a - x) }
    ]
);

special!(
    GAMMA_LOG_SURVIVAL,
    "the gamma log survival function",
    |[a, x, ln_x]| ln_gamma_survival(a, x, ln_x),
    []
);

special!(
    GAMMA_LOG_SURVIVAL_DERIVATIVES,
    "the gamma log survival function",
    |[a, x, ln_x, tail]| tail,
    [
        { gamma_shape_derivative(a, x, ln_x, tail, ln_gamma_survival) },
        _,
        { -log_tail_derivative(ln_gamma_kernel(a, x, ln_x), tail, x - a) }
    ]
);

special!(
    BETA_LOG_CDF,
    "the beta log CDF",
    |[a, b, t]| ln_beta_cdf(a, b, t),
    []
);

special!(
    BETA_LOG_CDF_DERIVATIVES,
    "the beta log CDF",
    |[a, b, t, tail]| tail,
    [
        { beta_shape_derivative(a, b, t, tail, |a| ln_beta_cdf(a, b, t)) },
        { beta_shape_derivative(b, a, -t, tail, |b| ln_beta_cdf(a, b, t)) },
        { log_tail_derivative(ln_beta_kernel(a, b, t), tail, beta_logit_score(a, b, t)) }
    ]
);

/// Below this log probability, subtracting it from a log density loses too much precision, so the
/// derivatives of a log tail are replaced by their asymptotes, those of the log density. The value
/// is a heuristic that balances rounding error against the error of the asymptote.
const ASYMPTOTIC_LOG_TAIL: f64 = -1e7;

/// Above this `t`, `1 - t * mills_ratio(t)` cancels, and four terms of its asymptotic series are
/// used. The relative size of the fifth, `945 / t^8`, is then below 1e-13.
const MIN_MILLS_SERIES_ARGUMENT: f64 = 100.0;

/// The density divided by the tail probability, from their logarithms. In an extreme tail it is
/// `asymptote`, the magnitude of the derivative of the log density.
pub(super) fn log_tail_derivative(ln_density: f64, ln_tail: f64, asymptote: f64) -> f64 {
    if ln_tail < ASYMPTOTIC_LOG_TAIL {
        asymptote
    } else {
        (ln_density - ln_tail).exp()
    }
}

/// The derivative of the gamma log tail function `tail` with respect to the shape `a`.
fn gamma_shape_derivative(
    a: f64,
    x: f64,
    ln_x: f64,
    ln_tail: f64,
    tail: fn(f64, f64, f64) -> f64,
) -> f64 {
    if ln_tail < ASYMPTOTIC_LOG_TAIL {
        ln_x - digamma(a)
    } else {
        differentiate_in_shape(a, a.sqrt(), |a| tail(a, x, ln_x))
    }
}

/// The derivative in `t` of the log density of `t`, the log odds of a `Beta(a, b)` variable.
fn beta_logit_score(a: f64, b: f64, t: f64) -> f64 {
    a * sigmoid(-t) - b * sigmoid(t)
}

/// The derivative of the beta log tail function `tail` with respect to the shape `a`.
fn beta_shape_derivative(a: f64, b: f64, t: f64, ln_tail: f64, tail: impl Fn(f64) -> f64) -> f64 {
    if ln_tail < ASYMPTOTIC_LOG_TAIL {
        return ln_sigmoid(t) + digamma(a + b)
            - digamma(a)
            - sigmoid(-t) / beta_logit_score(a, b, t);
    }
    differentiate_in_shape(a, (a + a * (a / b)).sqrt(), tail)
}

special!(
    LN_ERF,
    "ln erf",
    |[x]| erf(x).ln(),
    [{ std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() / erf(x) }]
);

special!(ATAN, "atan", |[x]| x.atan(), [{ 1.0 / (1.0 + x * x) }]);

fn apply_special<const N: usize>(special: &'static Special, args: [&Expr; N]) -> Expr {
    special.of(&args)
}

/// Applies the expensive function `value`, and passes its result through `derivatives` as a last
/// argument, so that the partial derivatives reuse it.
fn apply_with_shared_value(
    value: &'static Special,
    derivatives: &'static Special,
    [a, b, c]: [&Expr; 3],
) -> Expr {
    apply_special(derivatives, [a, b, c, &apply_special(value, [a, b, c])])
}

/// `|z|` with derivative 1 at 0, so that a symmetric CDF has the correct derivative at its center.
pub(super) fn one_sided_abs(z: &Expr) -> Expr {
    select(less(z, 0.0), -z, z)
}

/// Mills' ratio at `t`, and its negated derivative.
pub(super) fn mills_ratio_and_derivative(t: &Expr) -> (Expr, Expr) {
    let negated_derivative = |t: &Expr, ratio: &Expr| {
        let r = 1.0 / square(t);
        select(
            less(MIN_MILLS_SERIES_ARGUMENT, t),
            &r * (1.0 - &r * (3.0 - &r * (15.0 - &r * 105.0))),
            1.0 - t * ratio,
        )
    };
    // The derivative is a function of the value, so a term whose value is always 0 carries it. That
    // avoids a second call of the special function.
    let detached = detach(t);
    let value = apply_special(&MILLS_RATIO, [&detached]);
    let ratio = &value - sub_or_zero(t, &detached) * negated_derivative(&detached, &value);
    (ratio.clone(), negated_derivative(t, &ratio))
}

pub(super) fn normal_tails(z: &Expr) -> Tails {
    let t = one_sided_abs(z);
    let log_outer_tail = ln(mills_ratio_and_derivative(&t).0) - 0.5 * square(&t) - HALF_LN_TAU;
    let left_tails = Tails {
        above: ln_1p(-exp(&log_outer_tail)),
        below: log_outer_tail,
    };
    Tails::select(&less(z, 0.0), left_tails.clone(), left_tails.mirrored())
}

/// The tails of the absolute value of a standard normal.
pub(super) fn half_normal_tails(z: &Expr) -> Tails {
    Tails {
        below: apply_special(&LN_ERF, [&(z * FRAC_1_SQRT_2)]),
        above: LN_2 + normal_tails(z).above,
    }
}

/// The tails of a gamma distribution with rate 1. The gradient flows through `ln_x`, which stays
/// finite when `x` underflows.
pub(super) fn gamma_tails(shape: &Expr, x: &Expr, ln_x: &Expr) -> Tails {
    Tails {
        below: apply_with_shared_value(
            &GAMMA_LOG_CDF,
            &GAMMA_LOG_CDF_DERIVATIVES,
            [shape, x, ln_x],
        ),
        above: apply_with_shared_value(
            &GAMMA_LOG_SURVIVAL,
            &GAMMA_LOG_SURVIVAL_DERIVATIVES,
            [shape, x, ln_x],
        ),
    }
}

/// The tails of `Beta(a, b)` at the value whose log odds are `log_odds`.
pub(super) fn beta_tails(a: &Expr, b: &Expr, log_odds: &Expr) -> Tails {
    Tails {
        below: apply_with_shared_value(&BETA_LOG_CDF, &BETA_LOG_CDF_DERIVATIVES, [a, b, log_odds]),
        above: apply_with_shared_value(
            &BETA_LOG_CDF,
            &BETA_LOG_CDF_DERIVATIVES,
            [b, a, &-log_odds],
        ),
    }
}

pub(super) fn atan(x: &Expr) -> Expr {
    apply_special(&ATAN, [x])
}
