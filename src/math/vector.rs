//! Operations on slices, written so that the compiler vectorizes them.

use super::simd::LANES;

/// The dot product of `a` and the start of `b`. The order of additions is the same on every CPU.
#[inline(always)]
pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a_packs, a_rest) = a.as_chunks::<LANES>();
    let (b_packs, b_rest) = b[..a.len()].as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_packs.iter().zip(b_packs) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let packed =
        ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));
    a_rest
        .iter()
        .zip(b_rest)
        .fold(packed, |sum, (a, b)| sum + a * b)
}

/// Computes `out += factor * x` (BLAS `axpy`).
#[inline(always)]
pub(crate) fn add_scaled(out: &mut [f64], factor: f64, x: &[f64]) {
    for (out, x) in out.iter_mut().zip(x) {
        *out += factor * x;
    }
}
