//! Numerically stable building blocks of log densities. They stay accurate for huge counts and
//! shapes by using the saddle-point expansions of Loader (2000).
//!
//! The direct formulas subtract terms of magnitude `k ln k`. They are cheaper, so they are used
//! wherever `k` is small.

use std::f64::consts::TAU;

use crate::expr::{
    Expr, abs, exp, floor, greater, less, ln, ln_1p, ln_gamma, select, sqrt, square, weighted,
};
use crate::ir::Func;

/// The largest count or shape for the direct formulas. Up to it, their absolute error is below
/// 1e-10.
const MAX_DIRECT_MAGNITUDE: f64 = 1e4;

/// Above this `k`, two terms of Stirling's series suffice: the third, `1 / (1260 k^5)`, is below
/// 3e-15.
const MIN_STIRLING_ARGUMENT: f64 = 200.0;

/// Where `|a / b - 1|` is below this, `ln(a / b)` is computed by `ln_1p`. Elsewhere `ln(a) - ln(b)`
/// is far enough from 0 to be accurate. The exact value is a heuristic.
pub(super) const MAX_LN_1P_ARGUMENT: f64 = 0.5;

/// A magnitude whose square is safely below `f64::MAX`, which is about 1.8e308.
const MAX_SQUARABLE: f64 = 1e150;

/// `ln(2 pi) / 2`.
pub(super) const HALF_LN_TAU: f64 = 0.918_938_533_204_672_8;

pub(super) fn ceil(x: &Expr) -> Expr {
    -floor(-x)
}

/// `a - b`, but 0 where both are the same infinity.
pub(super) fn sub_or_zero(a: &Expr, b: &Expr) -> Expr {
    Expr::map(Func::SubOrZero, &[a, b])
}

/// Marks `condition` as the trigger of a numerically stable fallback. Samplers evaluate the
/// fallbacks only at points where some marked condition is true.
pub(super) fn mark_unlikely(condition: Expr) -> Expr {
    Expr::map(Func::Unlikely, &[&condition])
}

/// Selects `stable` where `magnitude` is large, and `direct` elsewhere. For small literal data,
/// neither the condition nor `stable` is built.
pub(super) fn select_by_magnitude(
    magnitude: &Expr,
    direct: Expr,
    stable: impl FnOnce() -> Expr,
) -> Expr {
    if is_small(magnitude) {
        direct
    } else {
        select(
            mark_unlikely(greater(magnitude, MAX_DIRECT_MAGNITUDE)),
            stable(),
            direct,
        )
    }
}

/// Whether `magnitude` is a literal for which the direct formulas are accurate.
pub(super) fn is_small(magnitude: &Expr) -> bool {
    magnitude
        .literal()
        .is_some_and(|values| values.iter().all(|&value| value <= MAX_DIRECT_MAGNITUDE))
}

/// `ln(k!) - (k ln k - k)`: the remainder of a log factorial after the leading terms of Stirling's
/// series.
pub(super) fn stirling_remainder(k: &Expr) -> Expr {
    let series = 0.5 * ln(TAU * k) + (1.0 / 12.0 - (1.0 / 360.0) / square(k)) / k;
    select(
        greater(k, MIN_STIRLING_ARGUMENT),
        series,
        ln_gamma(k + 1.0) - weighted(k, ln(k)) + k,
    )
}

/// The deviance term `k ln(k / mean) + mean - k`. `ln_mean` keeps it accurate when `mean`
/// underflows.
pub(super) fn deviance(k: &Expr, mean: &Expr, ln_mean: &Expr) -> Expr {
    let relative_difference = (mean - k) / k;
    select(
        less(abs(&relative_difference), MAX_LN_1P_ARGUMENT),
        k * (&relative_difference - ln_1p(&relative_difference)),
        weighted(k, ln(k) - ln_mean) + mean - k,
    )
}

/// The Poisson log mass, for a real `k` of any size.
pub(super) fn poisson_saddle(k: &Expr, mean: &Expr, ln_mean: &Expr) -> Expr {
    -stirling_remainder(k) - deviance(k, mean, ln_mean)
}

/// The binomial log mass, for real numbers of successes and failures of any size.
pub(super) fn binomial_saddle(successes: &Expr, failures: &Expr, ln_p: &Expr, ln_q: &Expr) -> Expr {
    let n = successes + failures;
    let poisson_term = |k: &Expr, ln_probability: &Expr| {
        poisson_saddle(k, &(&n * exp(ln_probability)), &(ln(&n) + ln_probability))
    };
    stirling_remainder(&n) + poisson_term(successes, ln_p) + poisson_term(failures, ln_q)
}

pub(super) fn ln_choose(n: &Expr, k: &Expr) -> Expr {
    ln_gamma(n + 1.0) - ln_gamma(k + 1.0) - ln_gamma(n - k + 1.0)
}

/// The binomial log mass, from the logarithms of `p` and `1 - p`.
pub(super) fn binomial_log_mass(k: &Expr, n: &Expr, ln_p: &Expr, ln_q: &Expr) -> Expr {
    let failures = n - k;
    let direct = ln_choose(n, k) + weighted(k, ln_p) + weighted(&failures, ln_q);
    select_by_magnitude(n, direct, || binomial_saddle(k, &failures, ln_p, ln_q))
}

/// `ln(p^a q^b / B(a, b))` for shapes of any size.
pub(super) fn beta_saddle(a: &Expr, b: &Expr, ln_p: &Expr, ln_q: &Expr) -> Expr {
    binomial_saddle(a, b, ln_p, ln_q) + ln(a / (a + b)) + ln(b)
}

/// The log rising factorial `ln Γ(a + k) - ln Γ(a)`, accurate for any size of `a`.
pub(super) fn ln_rising(a: &Expr, k: &Expr) -> Expr {
    select_by_magnitude(a, ln_gamma(a + k) - ln_gamma(a), || {
        let ratio = k / a;
        (a + k - 0.5) * ln_1p(&ratio) + k * (ln(a) - 1.0) - ratio / (12.0 * (a + k))
    })
}

/// `ln B(a, b)`, accurate for any ratio of `a` to `b`.
pub(super) fn ln_beta(a: &Expr, b: &Expr) -> Expr {
    if is_small(a) && is_small(b) {
        return ln_gamma(a) + ln_gamma(b) - ln_gamma(a + b);
    }
    let is_a_smaller = less(a, b);
    let small = select(&is_a_smaller, a, b);
    let large = select(&is_a_smaller, b, a);
    ln_gamma(&small) - ln_rising(&large, &small)
}

/// `ln(1 + (x / scale)^2)`, also where the square overflows. If `scale_may_be_small`, the ratio
/// itself may overflow too.
pub(super) fn ln_1p_square(x: &Expr, scale: &Expr, scale_may_be_small: bool) -> Expr {
    let z = x / scale;
    let is_huge = mark_unlikely(greater(abs(&z), MAX_SQUARABLE));
    let (large_argument, power) = if scale_may_be_small {
        (sqrt(abs(x)) / sqrt(scale), 4.0)
    } else {
        (abs(&z), 2.0)
    };
    select(&is_huge, power, 1.0) * ln_1p(select(is_huge, large_argument, square(z)))
}
