//! The normal distribution function, and Owen's T function.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2, TAU};

use statrs::function::erf::erfc_inv;

use super::coefficients::{ERFCX_POLYNOMIALS, LEGENDRE_NODES_AND_WEIGHTS};

/// `exp(factor * x^2)`, for a `factor` that is a power of two. The rounding error of the square,
/// which the exponential would amplify by up to 700, is compensated.
fn exp_square(factor: f64, x: f64) -> f64 {
    let square = x * x;
    let value = (factor * square).exp();
    if value == 0.0 || value == f64::INFINITY {
        return value;
    }
    value * (1.0 + factor * x.mul_add(x, -square))
}

/// The scaled complementary error function, `exp(x^2) erfc(x)`.
///
/// For `x >= 0`, `erfcx(x) / y` is a smooth function of `y = 4 / (4 + x)`, and is approximated by a
/// polynomial on each of equal intervals of `y`.
pub(crate) fn erfcx(x: f64) -> f64 {
    if x < 0.0 {
        return 2.0 * exp_square(1.0, x) - erfcx(-x);
    }
    let count = ERFCX_POLYNOMIALS.len();
    // `1 - y`, which keeps its relative accuracy where the function is steepest.
    let complement = if x > f64::MAX { 1.0 } else { x / (4.0 + x) };
    let position = complement * count as f64;
    let index = (position as usize).min(count - 1);
    let offset = position - index as f64 - 0.5;
    // Horner's rule on the even and the odd terms separately halves the latency.
    let square = offset * offset;
    let mut even = 0.0;
    let mut odd = 0.0;
    for [even_coefficient, odd_coefficient] in ERFCX_POLYNOMIALS[index].as_chunks().0.iter().rev() {
        even = even * square + even_coefficient;
        odd = odd * square + odd_coefficient;
    }
    (even + odd * offset) * (4.0 / (4.0 + x))
}

/// The standard normal CDF.
pub(crate) fn normal_cdf(z: f64) -> f64 {
    let tail = 0.5 * erfcx(z.abs() * FRAC_1_SQRT_2) * exp_square(-0.5, z);
    if z < 0.0 { tail } else { 1.0 - tail }
}

/// The logarithm of the standard normal CDF.
pub(crate) fn ln_normal_cdf(z: f64) -> f64 {
    if z < 0.0 {
        (0.5 * erfcx(-z * FRAC_1_SQRT_2)).ln() - 0.5 * z * z
    } else {
        (-normal_cdf(-z)).ln_1p()
    }
}

/// The inverse of `normal_cdf`.
pub(crate) fn normal_quantile(p: f64) -> f64 {
    // Subtracting from 0 gives a median of 0 rather than -0.
    0.0 - SQRT_2 * erfc_inv(2.0 * p)
}

/// Owen's T function: the integral of `exp(-h^2 (1 + x^2) / 2) / (2π (1 + x^2))` over `0..a`.
pub(crate) fn owens_t(h: f64, a: f64) -> f64 {
    /// Beyond `x = CUTOFF / h`, the integrand is below `1e-16` of its maximum.
    const CUTOFF: f64 = 8.6;
    let h = h.abs();
    if h == 0.0 || a.is_nan() {
        return a.atan() / TAU;
    }
    if a < 0.0 {
        return -owens_t(h, -a);
    }
    if a > 1.0 {
        // Owen's (1956) reflection formula.
        let near = normal_cdf(-h);
        let far = normal_cdf(-a * h);
        return 0.5 * (near + far) - near * far - owens_t(a * h, 1.0 / a);
    }
    let scale = exp_square(-0.5, h);
    if scale == 0.0 {
        return 0.0;
    }
    // The integrand is even, so the positive half of a symmetric Gauss-Legendre rule is enough.
    let end = a.min(CUTOFF / h);
    let mut sum = 0.0;
    for [node, weight] in LEGENDRE_NODES_AND_WEIGHTS.into_iter().rev() {
        let x = end * node;
        sum += weight * (-0.5 * (h * x).powi(2)).exp() / (1.0 + x * x);
    }
    scale * (end * sum / TAU)
}
