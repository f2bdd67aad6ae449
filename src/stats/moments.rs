//! Vectorized reductions, with a summation order that is the same on every machine.

use fearless_simd::{Level, Simd};

use crate::math::simd::{SimdFloat, SimdVector, dispatch};

/// The number of independent accumulators. It fixes the summation order, so it must not depend on
/// the SIMD width.
const LANES: usize = 16;

/// Sums `term` over corresponding elements of `a` and `b`.
#[inline(always)]
fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    let length = a.len().min(b.len());
    let (a, a_rest) = a[..length].as_chunks::<LANES>();
    let (b, b_rest) = b[..length].as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    sums.iter().sum::<f64>()
        + a_rest
            .iter()
            .zip(b_rest)
            .map(|(&a, &b)| term(a, b))
            .sum::<f64>()
}

/// Sums `term` over `values`.
pub(crate) fn sum_of(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    dispatch!(Level::new(), _ => sum_pairs(values, values, |value, _| term(value)))
}

/// The inner product, over the length of the shorter slice.
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    dispatch!(Level::new(), _ => sum_pairs(a, b, |a, b| a * b))
}

/// The mean, computed relative to the first value so that the mean of a constant is exact.
pub(crate) fn mean(values: &[f64]) -> f64 {
    let origin = values
        .first()
        .copied()
        .filter(|first| first.is_finite())
        .unwrap_or(0.0);
    origin + sum_of(values, |value| value - origin) / values.len() as f64
}

/// The unbiased variance.
pub(crate) fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    sum_of(values, |value| (value - mean) * (value - mean)) / values.len().saturating_sub(1) as f64
}

/// The minimum and the maximum of `values`, ignoring NaN.
pub(crate) fn min_max(values: &[f64]) -> (f64, f64) {
    let mut min = [f64::INFINITY; 8];
    let mut max = [f64::NEG_INFINITY; 8];
    let mut visit = |chunk: &[f64]| {
        for ((min, max), &value) in min.iter_mut().zip(&mut max).zip(chunk) {
            *min = if value < *min { value } else { *min };
            *max = if value > *max { value } else { *max };
        }
    };
    let (chunks, rest) = values.as_chunks::<8>();
    for chunk in chunks.iter() {
        visit(chunk);
    }
    visit(rest);
    (
        min.into_iter().fold(f64::INFINITY, f64::min),
        max.into_iter().fold(f64::NEG_INFINITY, f64::max),
    )
}

/// A power of two near the magnitude of values in `min..=max`. Dividing by it is exact, and keeps
/// their fourth powers from underflowing or overflowing. The exponent is clamped so that the
/// reciprocal is a normal number too.
pub(crate) fn power_of_two_scale((min, max): (f64, f64)) -> f64 {
    let magnitude = min.abs().max(max.abs());
    if magnitude.is_finite() {
        libm::ldexp(1.0, libm::frexp(magnitude).1.clamp(-1000, 1000))
    } else {
        1.0
    }
}

/// `ln(sum(exp(x)))`, without overflow. At least one value must be finite.
pub(crate) fn log_sum_exp(values: &[f64]) -> f64 {
    #[inline(always)]
    fn sum_exp<S: Simd>(simd: S, values: &[f64], shift: f64) -> f64 {
        let (packs, rest) = values.as_chunks();
        let mut sums = SimdVector::from_scalar(simd, 0.0);
        for pack in packs {
            sums = sums
                + (SimdVector::from_pack(simd, pack) - SimdVector::from_scalar(simd, shift)).exp();
        }
        sums.reduce_sum() + rest.iter().map(|value| (value - shift).exp()).sum::<f64>()
    }
    let max = min_max(values).1;
    max + dispatch!(Level::new(), simd => sum_exp(simd, values, max)).ln()
}
