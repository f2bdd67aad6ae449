//! Ratios of gamma functions, and the gamma and beta densities, without cancellation.

use std::f64::consts::TAU;

use libm::lgamma;

use super::logistic::{ln_sigmoid, sigmoid};
use crate::math::simd::elementary::digamma;

/// From here, `STIRLING` has a truncation error below 1e-17.
const MIN_STIRLING: f64 = 10.0;

/// The coefficients of `1/x`, `1/x^3`, .. in Stirling's series for `ln Γ(x)`.
const STIRLING: [f64; 8] = [
    1.0 / 12.0,
    -1.0 / 360.0,
    1.0 / 1260.0,
    -1.0 / 1680.0,
    1.0 / 1188.0,
    -691.0 / 360_360.0,
    1.0 / 156.0,
    -3617.0 / 122_400.0,
];

/// `ln Γ(1 + a)`, which keeps its relative accuracy near 0.
pub(super) fn ln_factorial(a: f64) -> f64 {
    let sum = 1.0 + a;
    if a >= 1.0 {
        return lgamma(sum);
    }
    // The second term compensates for the rounding error of the sum.
    lgamma(sum) + digamma(sum) * (a - (sum - 1.0))
}

/// `ln(Γ(x + h) / Γ(x))` for `x > 0` and `h >= 0`, with full relative accuracy as `h` nears 0.
pub(super) fn ln_pochhammer(mut x: f64, h: f64) -> f64 {
    let mut shift_correction = 0.0;
    while x > 0.0 && x < MIN_STIRLING {
        shift_correction += (h / x).ln_1p();
        x += 1.0;
    }
    // Horner's rule for the series at `v`, and for its divided difference between `u` and `v`.
    let u = 1.0 / (x + h);
    let v = 1.0 / x;
    let mut series = 0.0;
    let mut divided_difference = 0.0;
    for coefficient in STIRLING.into_iter().rev() {
        for coefficient in [coefficient, 0.0] {
            divided_difference = divided_difference * u + series;
            series = series * v + coefficient;
        }
    }
    let series_change = -h * u * v * divided_difference;
    ((x + h - 0.5) * (h / x).ln_1p() - h) + h * x.ln() + series_change - shift_correction
}

/// The rising factorial `Γ(x + h) / Γ(x)`, for `x > 0` and `h >= 0`.
pub(crate) fn pochhammer(x: f64, h: f64) -> f64 {
    ln_pochhammer(x, h).exp()
}

/// `ln B(a, b)` for positive `a` and `b`.
pub(crate) fn ln_beta(a: f64, b: f64) -> f64 {
    let (small, large) = if a < b { (a, b) } else { (b, a) };
    lgamma(small) - ln_pochhammer(large, small)
}

/// `ln Γ(k) - (k ln k - k)`, the remainder after the leading terms of Stirling's series.
fn stirling_remainder(k: f64) -> f64 {
    if k < MIN_STIRLING {
        return lgamma(k) - k * k.ln() + k;
    }
    let inverse_square = 1.0 / (k * k);
    let mut series = 0.0;
    for coefficient in STIRLING.into_iter().rev() {
        series = series * inverse_square + coefficient;
    }
    0.5 * (TAU / k).ln() + series / k
}

/// `k ln(k / mean) + mean - k`, without cancellation (Loader 2000). `excess` is `mean - k`, and
/// `ln_mean` is used in place of a `mean` that has underflowed.
fn compute_deviance(k: f64, mean: f64, excess: f64, ln_mean: f64) -> f64 {
    if excess.abs() < 0.5 * k {
        // With `ln(mean / k) = 2 atanh(v)`, the leading terms cancel analytically.
        let v = 0.5 * excess / k.midpoint(mean);
        let mut sum = 0.0;
        let mut power = v * v;
        let mut degree = 3.0;
        while power > 0.25 * f64::EPSILON * v.abs() {
            sum += power / degree;
            power *= v * v;
            degree += 2.0;
        }
        return v * (excess - k * (2.0 * sum));
    }
    let ratio = k / mean;
    if ratio.is_normal() && mean.is_normal() {
        k * ratio.ln() + excess
    } else {
        k * (k.ln() - ln_mean) + excess
    }
}

/// The decrease of `ln_gamma_kernel` from its maximum, which is at `x = a`.
pub(super) fn gamma_deviance(a: f64, x: f64, ln_x: f64) -> f64 {
    compute_deviance(a, x, x - a, ln_x)
}

/// `ln(x^a exp(-x) / Γ(a))`, the log density of `ln x` for a gamma variable.
pub(crate) fn ln_gamma_kernel(a: f64, x: f64, ln_x: f64) -> f64 {
    -stirling_remainder(a) - gamma_deviance(a, x, ln_x)
}

/// A point `x` in the unit interval. Both `x` and `y = 1 - x` have full relative precision.
#[derive(Clone, Copy)]
pub(super) struct UnitPoint {
    pub x: f64,
    pub y: f64,
    pub log_odds: f64,
}

impl UnitPoint {
    pub(super) fn from_log_odds(log_odds: f64) -> Self {
        Self {
            x: sigmoid(log_odds),
            y: sigmoid(-log_odds),
            log_odds,
        }
    }

    /// Returns `1 - x`.
    pub(super) fn reflect(self) -> Self {
        Self {
            x: self.y,
            y: self.x,
            log_odds: -self.log_odds,
        }
    }

    pub(super) fn ln_x(self) -> f64 {
        if self.x.is_normal() && self.x < 0.5 {
            self.x.ln()
        } else {
            ln_sigmoid(self.log_odds)
        }
    }

    /// `(a + b) x - a`, which is positive above the mean of a beta variable. Its rounding errors
    /// are compensated, because they would be noise in a finite difference with respect to a shape.
    pub(super) fn excess(self, a: f64, b: f64) -> f64 {
        if self.y < self.x {
            return -self.reflect().excess(b, a);
        }
        let sum = a + b;
        let sum_error = a.min(b) - (sum - a.max(b));
        sum.mul_add(self.x, -a) + sum_error * self.x
    }
}

/// The decrease of `ln_beta_kernel` from its maximum, which is at `x = a / (a + b)`.
pub(super) fn beta_deviance(a: f64, b: f64, point: UnitPoint) -> f64 {
    let n = a + b;
    let excess = point.excess(a, b);
    let compute_term = |k: f64, point: UnitPoint, excess: f64| {
        let mean = n * point.x;
        if point.x.is_normal() && mean.is_normal() {
            compute_deviance(k, mean, excess, mean.ln())
        } else {
            let ln_mean = n.ln() + point.ln_x();
            compute_deviance(k, ln_mean.exp(), excess, ln_mean)
        }
    };
    compute_term(a, point, excess) + compute_term(b, point.reflect(), -excess)
}

/// The maximum of `ln_beta_kernel`.
pub(super) fn ln_beta_kernel_max(a: f64, b: f64) -> f64 {
    stirling_remainder(a + b) - stirling_remainder(a) - stirling_remainder(b)
}

/// `ln(x^a (1 - x)^b / B(a, b))`, the log density of the log odds of a beta variable.
pub(crate) fn ln_beta_kernel(a: f64, b: f64, log_odds: f64) -> f64 {
    ln_beta_kernel_max(a, b) - beta_deviance(a, b, UnitPoint::from_log_odds(log_odds))
}
