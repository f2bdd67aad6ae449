//! The logarithms of the regularized incomplete gamma and beta functions.
//!
//! They keep their relative accuracy both where the functions underflow and where they are near 1.
//! Near the boundary a power series is used. Elsewhere the tail on the far side from the mean is
//! computed, by an asymptotic expansion or a continued fraction, and the other is its complement.

use super::asymptotic::{self, MAX_DEVIANCE, MIN_SHAPE};
use super::gamma::{
    UnitPoint, beta_deviance, gamma_deviance, ln_beta_kernel_max, ln_factorial, ln_gamma_kernel,
    ln_pochhammer,
};
use super::logistic::ln_1m_exp;

/// The power series are used up to this `x` (gamma) or `b x` (beta). Their terms alternate, so they
/// lose accuracy above it, while the continued fractions converge slowly below it.
const MAX_SERIES_ARGUMENT: f64 = 1.1;
/// A bound on every loop. The slowest case, at `MAX_SERIES_ARGUMENT`, needs about 90 terms.
const MAX_TERM_COUNT: u32 = 500;

/// The logarithm of one of the two tail probabilities.
#[derive(Clone, Copy)]
enum LnTail {
    Lower(f64),
    Upper(f64),
}

impl LnTail {
    fn lower(self) -> f64 {
        match self {
            Self::Lower(value) => value,
            Self::Upper(value) => ln_1m_exp(value),
        }
    }

    fn upper(self) -> f64 {
        match self {
            Self::Lower(value) => ln_1m_exp(value),
            Self::Upper(value) => value,
        }
    }
}

/// `ln P(a, x)`. `ln_x` is used in place of an `x` that has underflowed.
pub(crate) fn ln_gamma_cdf(a: f64, x: f64, ln_x: f64) -> f64 {
    compute_gamma_tail(a, x, ln_x).lower()
}

/// `ln Q(a, x)`. `ln_x` is used in place of an `x` that has underflowed.
pub(crate) fn ln_gamma_survival(a: f64, x: f64, ln_x: f64) -> f64 {
    compute_gamma_tail(a, x, ln_x).upper()
}

/// `ln I_x(a, b)` at the `x` with the given `log_odds`, which determine both `x` and `1 - x` to
/// full precision.
pub(crate) fn ln_beta_cdf(a: f64, b: f64, log_odds: f64) -> f64 {
    if !(a > 0.0 && b > 0.0 && (a + b).is_finite()) || log_odds.is_nan() {
        return f64::NAN;
    }
    if log_odds.is_infinite() {
        return log_odds.min(0.0);
    }
    let point = UnitPoint::from_log_odds(log_odds);
    if log_odds <= 0.0 {
        compute_beta_tail(a, b, point).lower()
    } else {
        compute_beta_tail(b, a, point.reflect()).upper()
    }
}

fn compute_gamma_tail(a: f64, x: f64, ln_x: f64) -> LnTail {
    if !(a >= 0.0 && x >= 0.0) {
        return LnTail::Lower(f64::NAN);
    }
    if x == f64::INFINITY {
        return LnTail::Upper(if a < x { f64::NEG_INFINITY } else { f64::NAN });
    }
    if a == f64::INFINITY {
        return LnTail::Lower(f64::NEG_INFINITY);
    }
    let ln_x = if x.is_normal() { x.ln() } else { ln_x };
    if x <= MAX_SERIES_ARGUMENT {
        let series = sum_power_series(a, |k| -x / k);
        return LnTail::Lower(a * ln_x - ln_factorial(a) + series.ln_1p());
    }
    let ln_kernel = ln_gamma_kernel(a, x, ln_x);
    if a >= MIN_SHAPE
        && let deviance @ ..=MAX_DEVIANCE = gamma_deviance(a, x, ln_x)
    {
        let scale = 1.0 / a.sqrt();
        let ln_tail = |alpha, beta| {
            ln_kernel + (scale * asymptotic::integrate_tail(deviance, alpha, beta)).ln()
        };
        return if x < a {
            LnTail::Lower(ln_tail(0.0, scale))
        } else {
            LnTail::Upper(ln_tail(scale, 0.0))
        };
    }
    if x < a {
        // A gamma variable is the limit of `b` times a beta variable.
        LnTail::Lower(ln_kernel - evaluate_lower_fraction(a, 0.0, x, a - x).ln())
    } else {
        // Legendre's continued fraction.
        let first = x - a + 1.0;
        let fraction = evaluate_fraction(first, |m| (m, a - m, first + 2.0 * m));
        LnTail::Upper(ln_kernel - fraction.ln())
    }
}

/// Computes a tail at a `point` that is at most 1/2.
fn compute_beta_tail(a: f64, b: f64, point: UnitPoint) -> LnTail {
    if a < 1.0 && b * point.x <= MAX_SERIES_ARGUMENT {
        let series = sum_power_series(a, |k| (k - b) * point.x / k);
        let ln_leading_term = a * point.ln_x() + ln_pochhammer(b, a) - ln_factorial(a);
        return LnTail::Lower((ln_leading_term + series.ln_1p()).min(0.0));
    }
    if point.excess(a, b) <= 0.0 {
        LnTail::Lower(ln_beta_cdf_below_mean(a, b, point))
    } else {
        LnTail::Upper(ln_beta_cdf_below_mean(b, a, point.reflect()))
    }
}

fn ln_beta_cdf_below_mean(a: f64, b: f64, point: UnitPoint) -> f64 {
    let deviance = beta_deviance(a, b, point);
    let ratio_to_kernel = if a.min(b) >= MIN_SHAPE && deviance <= MAX_DEVIANCE {
        let alpha = (a / (a + b) / b).sqrt();
        let beta = (b / (a + b) / a).sqrt();
        (alpha + beta) * asymptotic::integrate_tail(deviance, alpha, beta)
    } else {
        1.0 / evaluate_lower_fraction(a, point.x, b * point.x, -point.excess(a, b))
    };
    ln_beta_kernel_max(a, b) + ratio_to_kernel.ln() - deviance
}

/// Returns the sum over `k >= 1` of `a / (a + k)` times the product of `ratio(1)` to `ratio(k)`.
fn sum_power_series(a: f64, ratio: impl Fn(f64) -> f64) -> f64 {
    let mut product = 1.0;
    let mut sum = 0.0;
    for k in (1..MAX_TERM_COUNT).map(f64::from) {
        product *= ratio(k);
        let term = product * (a / (a + k));
        sum += term;
        if term.abs() <= 0.25 * f64::EPSILON * sum.abs() {
            break;
        }
    }
    sum
}

/// Returns the ratio of the beta kernel to the lower tail, below the mean, by the continued
/// fraction of DiDonato and Morris (1992). `bx` is `b x`, and `deficit` is `a - (a + b) x`.
fn evaluate_lower_fraction(a: f64, x: f64, bx: f64, deficit: f64) -> f64 {
    let lambda = deficit + 1.0;
    evaluate_fraction(a / (a + 1.0) * lambda, |m| {
        let shifted = a + (m - 1.0);
        let inverse = 1.0 / (shifted + m);
        let remaining = bx - m * x;
        let factor = shifted * inverse * ((shifted * x + bx) * inverse) * m;
        let weight = (a + m) / (shifted + m + 2.0);
        let denominator = m + remaining * inverse * m + weight * (lambda + m * (2.0 - x));
        (factor, remaining, denominator)
    })
}

/// Evaluates `first + n(1) / (d(1) + n(2) / (d(2) + ..))` as a sum of the differences between its
/// convergents (Steed's algorithm). `term(m)` returns two factors of `n(m)`, whose product could
/// overflow, and then `d(m)`.
fn evaluate_fraction(first: f64, term: impl Fn(f64) -> (f64, f64, f64)) -> f64 {
    let (left, right, denominator) = term(1.0);
    let mut ratio = 1.0 / denominator;
    let mut difference = left * (right * ratio);
    let mut sum = difference;
    for m in (2..MAX_TERM_COUNT).map(f64::from) {
        if difference.abs() <= 0.125 * f64::EPSILON * first {
            break;
        }
        let (left, right, denominator) = term(m);
        let numerator = left * (right * ratio);
        ratio = 1.0 / (denominator + numerator);
        difference *= -numerator * ratio;
        sum += difference;
    }
    first + sum
}

/// The derivative of a log tail probability `f` with respect to `shape`, by a central difference.
/// `scale` is the change in `shape` that shifts the distribution by one standard deviation.
///
/// The relative error is about 1e-9, also in the extreme tails, where no library provides these
/// derivatives.
pub(crate) fn differentiate_in_shape(shape: f64, scale: f64, f: impl Fn(f64) -> f64) -> f64 {
    let difference = |step: f64| {
        let low = shape - step;
        let high = shape + step;
        let before = f(low);
        let after = f(high);
        ((after - before) / (high - low), after.abs())
    };
    let (derivative, magnitude) = difference((3e-5 * shape.min(scale)).max(1e-9 * shape));
    if magnitude < 100.0 && shape < 1e3 {
        return derivative;
    }
    // Large values have more rounding error, so use a longer step and Richardson extrapolation.
    let step = (2e-3 * scale * (1.0 + magnitude).sqrt())
        .max(1e-9 * shape)
        .min(2e-3 * shape);
    (4.0 * difference(step).0 - difference(2.0 * step).0) / 3.0
}
