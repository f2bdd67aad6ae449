//! The exponential, logarithm and gamma functions in SIMD, accurate to a few ulps.

use std::f64::consts::{LN_2, LOG2_E, PI};

use super::float::SimdFloat;

/// `ln 2` in two parts (Cody-Waite reduction). The first times any exponent is exact.
const LN_2_HIGH: f64 = 0.693_147_180_369_123_8;
const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
/// Adding 2^52 rounds a value to an integer, and leaves that integer in the low bits.
pub(super) const TWO_TO_52: f64 = 4_503_599_627_370_496.0;
/// Adding this leaves the biased exponent for a power of two in the low bits.
pub(super) const EXPONENT_SHIFTER: f64 = TWO_TO_52 + 1023.0;

/// The bit manipulations that `exp` and `ln` need.
pub(super) trait FloatBits: SimdFloat {
    /// Shifts the low 12 bits into the sign and exponent fields, leaving a mantissa of zero.
    fn shift_into_exponent(self) -> Self;

    /// Returns `(exponent, mantissa)` with `self = 2^exponent * mantissa` and the mantissa within a
    /// factor of `sqrt(2)` of 1. `self` must be positive and normal.
    fn split_exponent(self) -> (Self, Self);
}

/// Evaluates a polynomial with 3 to 6 pairs of `coefficients`, lowest degree first. It uses
/// Estrin's scheme, because latency limits these loops.
#[inline(always)]
fn evaluate_polynomial<L: SimdFloat, const PAIRS: usize>(
    x: L,
    coefficients: &[[f64; 2]; PAIRS],
) -> L {
    let mut terms = [x; PAIRS];
    for (term, &[constant, linear]) in terms.iter_mut().zip(coefficients) {
        *term = x.mul_add(x.splat(linear), x.splat(constant));
    }
    let square = x * x;
    let fourth = (x * x) * (x * x);
    let low = terms[1].mul_add(square, terms[0]);
    let middle = if PAIRS > 3 {
        terms[3 % PAIRS].mul_add(square, terms[2])
    } else {
        terms[2]
    };
    let high = if PAIRS > 5 {
        terms[5 % PAIRS].mul_add(square, terms[4 % PAIRS])
    } else {
        terms[4 % PAIRS]
    };
    let sum = middle.mul_add(fourth, low);
    if PAIRS > 4 {
        high.mul_add(fourth * fourth, sum)
    } else {
        sum
    }
}

/// Returns `(scale, excess)` with `exp(x) = scale * (1 + excess)`. Results below 1e-308 are flushed
/// to zero.
#[inline(always)]
fn split_exp<L: FloatBits>(x: L) -> (L, L) {
    const TAYLOR: [[f64; 2]; 6] = [
        [1.0, 1.0 / 2.0],
        [1.0 / 6.0, 1.0 / 24.0],
        [1.0 / 120.0, 1.0 / 720.0],
        [1.0 / 5040.0, 1.0 / 40320.0],
        [1.0 / 362_880.0, 1.0 / 3_628_800.0],
        [1.0 / 39_916_800.0, 1.0 / 479_001_600.0],
    ];
    // The two limits give the exponent fields of zero and of infinity.
    let x = L::select(
        x.simd_lt(x.splat(-709.1)),
        x.splat(-709.1),
        L::select(x.splat(710.0).simd_lt(x), x.splat(710.0), x),
    );
    let shifted = x.mul_add(x.splat(LOG2_E), x.splat(EXPONENT_SHIFTER));
    let exponent = shifted - EXPONENT_SHIFTER;
    let remainder = exponent.mul_add(x.splat(-LN_2_LOW), exponent.mul_add(x.splat(-LN_2_HIGH), x));
    (
        shifted.shift_into_exponent(),
        remainder * evaluate_polynomial(remainder, &TAYLOR),
    )
}

#[inline(always)]
pub(super) fn exp<L: FloatBits>(x: L) -> L {
    let (scale, excess) = split_exp(x);
    scale * (excess + 1.0)
}

#[inline(always)]
pub(super) fn exp_m1<L: FloatBits>(x: L) -> L {
    let (scale, excess) = split_exp(x);
    L::select(
        scale.simd_eq(x.splat(f64::INFINITY)),
        scale,
        scale.mul_add(excess, scale - 1.0),
    )
}

#[inline(always)]
pub(super) fn ln<L: FloatBits>(x: L) -> L {
    const ATANH: [[f64; 2]; 5] = [
        [2.0, 2.0 / 3.0],
        [2.0 / 5.0, 2.0 / 7.0],
        [2.0 / 9.0, 2.0 / 11.0],
        [2.0 / 13.0, 2.0 / 15.0],
        [2.0 / 17.0, 2.0 / 19.0],
    ];
    let is_subnormal = x.simd_lt(x.splat(f64::MIN_POSITIVE));
    let has_special_values = L::any(is_subnormal | !x.simd_lt(x.splat(f64::INFINITY)));
    let normal = if has_special_values {
        L::select(is_subnormal, x * TWO_TO_52, x)
    } else {
        x
    };

    // `ln(mantissa) = 2 atanh((mantissa - 1) / (mantissa + 1))`.
    let (exponent, mantissa) = normal.split_exponent();
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let ln = exponent.mul_add(
        x.splat(LN_2),
        ratio * evaluate_polynomial(ratio * ratio, &ATANH),
    );
    if !has_special_values {
        return ln;
    }
    let ln = L::select(is_subnormal, ln - 52.0 * LN_2, ln);
    let ln = L::select(x.simd_lt(x.splat(f64::INFINITY)), ln, x);
    let ln = L::select(x.simd_eq(x.splat(0.0)), x.splat(f64::NEG_INFINITY), ln);
    L::select(x.simd_lt(x.splat(0.0)), x.splat(f64::NAN), ln)
}

#[inline(always)]
pub(super) fn ln_1p<L: FloatBits>(x: L) -> L {
    let sum = x + 1.0;
    let rounding_error = (x - (sum - 1.0)) / sum;
    ln(sum)
        + L::select(
            rounding_error.simd_eq(rounding_error),
            rounding_error,
            x.splat(0.0),
        )
}

/// Below this, the gamma functions shift their argument up by it with the recurrence, and then use
/// their asymptotic series.
const MIN_ASYMPTOTIC: f64 = 10.0;

/// `x (x + 1) ... (x + 9)` and its derivative.
#[inline(always)]
fn rising_factorial<L: SimdFloat>(x: L) -> (L, L) {
    // Factors pair up: (x + k)(x + 9 - k) = x (x + 9) + k (9 - k).
    let base = x * (x + 9.0);
    let mut product = base;
    let mut derivative = x.splat(1.0);
    for offset in [8.0, 14.0, 18.0, 20.0] {
        derivative = derivative.mul_add(base + offset, product);
        product = product * (base + offset);
    }
    (product, derivative * (x + x + 9.0))
}

#[inline(always)]
pub(super) fn ln_gamma<L: FloatBits>(x: L) -> L {
    const STIRLING: [[f64; 2]; 3] = [
        [1.0 / 12.0, -1.0 / 360.0],
        [1.0 / 1260.0, -1.0 / 1680.0],
        [1.0 / 1188.0, -691.0 / 360_360.0],
    ];
    if L::any(x.simd_lt(x.splat(0.0)) | x.simd_eq(x.splat(f64::INFINITY))) {
        return x.map_lanes(x, |x, _| libm::lgamma(x));
    }
    let is_shifted = x.simd_lt(x.splat(MIN_ASYMPTOTIC));
    let z = L::select(is_shifted, x + MIN_ASYMPTOTIC, x);
    let inverse = x.splat(1.0) / z;
    let series = inverse.mul_add(
        evaluate_polynomial(inverse * inverse, &STIRLING),
        x.splat(0.5 * (2.0 * PI).ln()),
    );
    let stirling = (z - 0.5).mul_add(ln(z), series - z);
    if L::any(is_shifted) {
        stirling - ln(L::select(is_shifted, rising_factorial(x).0, x.splat(1.0)))
    } else {
        stirling
    }
}

/// The derivative of `ln_gamma`.
#[inline(always)]
pub(crate) fn digamma<L: SimdFloat>(x: L) -> L {
    const SERIES: [[f64; 2]; 3] = [
        [1.0 / 12.0, -1.0 / 120.0],
        [1.0 / 252.0, -1.0 / 240.0],
        [1.0 / 132.0, -691.0 / 32760.0],
    ];
    let is_negative = x.simd_lt(x.splat(0.0));
    let positive = L::select(is_negative, -x + 1.0, x);
    let is_shifted = positive.simd_lt(x.splat(MIN_ASYMPTOTIC));
    let z = L::select(is_shifted, positive + MIN_ASYMPTOTIC, positive);
    let inverse = x.splat(1.0) / z;
    let square = inverse * inverse;
    let (product, derivative) = rising_factorial(positive);
    let value = z.ln()
        - inverse * 0.5
        - square * evaluate_polynomial(square, &SERIES)
        - L::select(is_shifted, derivative / product, x.splat(0.0));
    if L::any(is_negative) {
        L::select(
            is_negative,
            value - x.map_lanes(x, |x, _| PI / (PI * x).tan()),
            value,
        )
    } else {
        value
    }
}

/// The derivative of `digamma`.
pub(crate) fn trigamma(x: f64) -> f64 {
    const BERNOULLI: [[f64; 2]; 3] = [
        [1.0 / 6.0, -1.0 / 30.0],
        [1.0 / 42.0, -1.0 / 30.0],
        [5.0 / 66.0, -691.0 / 2730.0],
    ];
    if x < 0.0 {
        return (PI / (PI * x).sin()).powi(2) - trigamma(1.0 - x);
    }
    let shifted: f64 = (0..MIN_ASYMPTOTIC as u32)
        .map(|k| (x + f64::from(k)).powi(-2))
        .sum();
    let inverse = (x + MIN_ASYMPTOTIC).recip();
    shifted
        + inverse
            * (1.0 + inverse * (0.5 + inverse * evaluate_polynomial(inverse * inverse, &BERNOULLI)))
}
