//! The inner loops of the factorization and the solves.
//!
//! Each is always inlined, so that it is compiled with the SIMD features that its caller selects.

/// The number of `f64`s in an AVX-512 vector, and in a cache line. It is the same at every SIMD
/// level, so the order of summation does not depend on the CPU.
pub(super) const LANES: usize = 8;

/// Computes `target -= weights^T rows`, where row `k` of `rows` starts at `k * stride`.
///
/// This is the cubic-cost loop of the factorization and of substitution. It reads memory
/// contiguously, and processes `target` in blocks of decreasing width whose sums stay in registers.
#[inline(always)]
pub(super) fn subtract_rows(target: &mut [f64], weights: &[f64], rows: &[f64], stride: usize) {
    let start = subtract_blocks::<32>(target, 0, weights, rows, stride);
    let start = subtract_blocks::<16>(target, start, weights, rows, stride);
    let start = subtract_blocks::<LANES>(target, start, weights, rows, stride);
    let start = subtract_blocks::<2>(target, start, weights, rows, stride);
    subtract_blocks::<1>(target, start, weights, rows, stride);
}

/// Applies [`subtract_rows`] to every full block of `WIDTH` elements of `target[start..]`. Returns
/// the index after the last block.
#[inline(always)]
fn subtract_blocks<const WIDTH: usize>(
    target: &mut [f64],
    mut start: usize,
    weights: &[f64],
    rows: &[f64],
    stride: usize,
) -> usize {
    while let Some(block) = target[start..].first_chunk_mut::<WIDTH>() {
        let mut sums = *block;
        for (k, weight) in weights.iter().enumerate() {
            let row = &rows[k * stride + start..][..WIDTH];
            for lane in 0..WIDTH {
                sums[lane] -= weight * row[lane];
            }
        }
        *block = sums;
        start += WIDTH;
    }
    start
}

/// The inner product of `a` and the first `a.len()` elements of `b`.
#[inline(always)]
pub(super) fn inner_product(a: &[f64], b: &[f64]) -> f64 {
    let (blocks_a, remainder_a) = a.as_chunks::<LANES>();
    let (blocks_b, remainder_b) = b[..a.len()].as_chunks::<LANES>();
    let remainder_sum: f64 = remainder_a
        .iter()
        .zip(remainder_b)
        .map(|(a, b)| a * b)
        .sum();
    if blocks_a.is_empty() {
        return remainder_sum;
    }
    let mut sums = [0.0; LANES];
    for (a, b) in blocks_a.iter().zip(blocks_b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f64>() + remainder_sum
}

/// Computes `target -= weight * row`.
#[inline(always)]
pub(super) fn subtract_scaled(target: &mut [f64], weight: f64, row: &[f64]) {
    for (target, value) in target.iter_mut().zip(row) {
        *target -= weight * value;
    }
}

/// Computes `values *= factor`.
#[inline(always)]
pub(super) fn scale(values: &mut [f64], factor: f64) {
    for value in values.iter_mut() {
        *value *= factor;
    }
}

/// Returns `size` zeros inside `scratch`, aligned so that no vector load crosses a cache line.
#[inline(always)]
pub(super) fn allocate_aligned_zeros(scratch: &mut Vec<f64>, size: usize) -> &mut [f64] {
    scratch.clear();
    scratch.resize(size + LANES, 0.0);
    let start = scratch
        .as_ptr()
        .align_offset(LANES * size_of::<f64>())
        .min(LANES);
    &mut scratch[start..start + size]
}
