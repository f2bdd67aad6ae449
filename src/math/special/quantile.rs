//! Quantiles of the gamma, beta and Student t distributions.
//!
//! Each solves for the logarithm or the log odds of the quantile. The log tail probabilities are
//! concave in those, so Newton's method converges from any start.

use super::gamma::{ln_beta_kernel, ln_gamma_kernel};
use super::incomplete::{ln_beta_cdf, ln_gamma_cdf, ln_gamma_survival};
use super::logistic::sigmoid;
use super::normal::normal_quantile;

/// Newton's method stops after a step of this many standard deviations, which leaves an error of
/// about its square.
const STEP_TOLERANCE: f64 = 1e-9;
/// A bound on the loop. It is far above what bisection alone needs.
const MAX_ITERATION_COUNT: usize = 200;
/// Above this many degrees of freedom, every quantile of Student's t rounds to the normal one.
const MAX_STUDENT_DEGREES: f64 = 1e19;

/// The `x` with `P(a, x) = p`.
pub(crate) fn gamma_quantile(a: f64, p: f64) -> f64 {
    invert_gamma(a, p, 1.0 - p)
}

/// The `x` with `Q(a, x) = q`.
pub(crate) fn gamma_upper_quantile(a: f64, q: f64) -> f64 {
    invert_gamma(a, 1.0 - q, q)
}

/// The `x` with `I_x(a, b) = p`.
pub(crate) fn beta_quantile(a: f64, b: f64, p: f64) -> f64 {
    sigmoid(invert_beta(a, b, p, 1.0 - p))
}

/// The `p` quantile of the standard Student t distribution with `nu` degrees of freedom.
pub(crate) fn student_t_quantile(nu: f64, p: f64) -> f64 {
    if nu > MAX_STUDENT_DEGREES {
        return normal_quantile(p);
    }
    // `t^2 / nu` is the odds of a beta variable with shapes 1/2 and `nu / 2`.
    let outside = 2.0 * p.min(1.0 - p);
    let log_odds = invert_beta(0.5, 0.5 * nu, 1.0 - outside, outside);
    // The exponential is applied in two halves, because it can overflow where `t` does not.
    let half = (0.25 * log_odds).exp();
    (nu.sqrt() * half * half).copysign(p - 0.5)
}

/// Returns the quantile with lower tail `p` and upper tail `q`. The smaller of them is exact.
fn invert_gamma(a: f64, p: f64, q: f64) -> f64 {
    // The variable is `ln(x / center)`, which resolves a narrow distribution better than `ln x`.
    let center = a.max(1.0);
    let ln_center = center.ln();
    let sign = if p < q { 1.0 } else { -1.0 };
    let ln_tail = if p < q {
        ln_gamma_cdf
    } else {
        ln_gamma_survival
    };
    let root = solve_lower_tail(p.min(q), 0.0, 1.0 / center.sqrt(), &|t| {
        let x = center * (sign * t).exp();
        let ln_x = ln_center + sign * t;
        (ln_tail(a, x, ln_x), ln_gamma_kernel(a, x, ln_x))
    });
    center * (sign * root).exp()
}

/// Returns the log odds of the quantile with lower tail `p` and upper tail `q`.
fn invert_beta(a: f64, b: f64, p: f64, q: f64) -> f64 {
    if q < p {
        return -invert_beta(b, a, q, p);
    }
    let scale = (1.0 / a + 1.0 / b).sqrt().min(1.0);
    solve_lower_tail(p, a.max(1.0).ln() - b.max(1.0).ln(), scale, &|t| {
        (ln_beta_cdf(a, b, t), ln_beta_kernel(a, b, t))
    })
}

/// Returns the `p` quantile of a log-concave distribution with roughly the given `center` and
/// `scale`, or NaN. `evaluate` returns the log CDF and the log density.
fn solve_lower_tail(p: f64, center: f64, scale: f64, evaluate: &dyn Fn(f64) -> (f64, f64)) -> f64 {
    if p <= 0.0 || p.is_nan() {
        return p.ln();
    }
    let ln_p = p.ln();
    let mut t = center + scale * normal_quantile(p);
    let mut low = f64::NEG_INFINITY;
    let mut high = f64::INFINITY;
    let mut previous_step = f64::INFINITY;
    for _ in 0..MAX_ITERATION_COUNT {
        let (ln_cdf, ln_density) = evaluate(t);
        if ln_cdf.is_nan() {
            break;
        }
        if ln_cdf < ln_p {
            low = t;
        } else {
            high = t;
        }
        // The slope is the exponential of a difference that has no precision far beyond the root.
        let is_far_below = ln_cdf < 4.0 * ln_p - 10.0;
        let mut step = (ln_p - ln_cdf) * (ln_cdf - ln_density).exp();
        let tolerance = (STEP_TOLERANCE * scale).max(4.0 * f64::EPSILON * t.abs().max(1.0));
        // The bisection below resolves `t` to only a few hundred ulps if `t` is huge.
        if high - low <= 64.0 * tolerance || (step.abs() <= tolerance && !is_far_below) {
            return (t + step).max(low).min(high);
        }
        // Newton's method is slow in a doubly exponential tail, so bisect there.
        let is_converging = step.abs() < 0.5 * previous_step.abs() && !is_far_below;
        if (high - low).is_finite() {
            if !(is_converging && low < t + step && t + step < high) {
                // On this scale, a bracket that spans many orders of magnitude shrinks quickly too.
                let [low, high] = [low, high].map(|end| ((end - center) / scale).asinh());
                step = center + scale * low.midpoint(high).sinh() - t;
            }
        } else if is_far_below {
            step = if t < center - scale {
                0.5 * (center - t)
            } else {
                (t - center).max(2.0 * scale)
            };
        }
        if !step.is_finite() {
            break;
        }
        t += step;
        previous_step = step;
    }
    f64::NAN
}
