//! Sums of lagged products by the fast Fourier transform (the Wiener-Khinchin theorem).
//!
//! Only a radix-2 transform is needed, because the input is zero-padded. The forward transform
//! decimates in frequency and the inverse in time, so the spectrum stays in bit-reversed order and
//! is never permuted. A general planner (`rustfft`) was 15% of this crate's LLVM IR.

use std::f64::consts::PI;

/// Complex values, with the parts in separate arrays so that the butterflies vectorize.
#[derive(Debug, Default)]
struct SplitComplex {
    real: Vec<f64>,
    imaginary: Vec<f64>,
}

/// Computes lagged products of real series. It keeps its twiddle factors between calls.
#[derive(Debug, Default)]
pub(crate) struct LaggedProducts {
    /// For each power of two `half`, element `half + k` is `exp(-iπk / half)`, for `k < half`.
    twiddles: SplitComplex,
}

impl LaggedProducts {
    /// Returns, for each `lag` in `0..length`, the sum of `x[t] * x[t + lag]` over `t` and over the
    /// series `x` of `length` values each that are concatenated in `series`.
    pub(crate) fn compute_sums(&mut self, series: &[f64], length: usize) -> Vec<f64> {
        // Padding to twice the length keeps the circular products from wrapping around.
        let size = (2 * length).next_power_of_two().max(4);
        self.extend_twiddles(size);
        let mut real = vec![0.0; size];
        let mut imaginary = vec![0.0; size];
        let mut power = vec![0.0; size];
        // The real part of the autocorrelation of `a + ib` is the sum of those of `a` and `b`, so
        // one complex transform serves two series.
        for pair in series.chunks(2 * length) {
            let (first, second) = pair.split_at(length);
            for (buffer, values) in [(&mut real, first), (&mut imaginary, second)] {
                buffer[..values.len()].copy_from_slice(values);
                buffer[values.len()..].fill(0.0);
            }
            self.transform_forward(&mut real, &mut imaginary);
            for index in 0..size {
                power[index] += real[index] * real[index] + imaginary[index] * imaginary[index];
            }
        }
        imaginary.fill(0.0);
        self.transform_inverse(&mut power, &mut imaginary);
        power.truncate(length);
        for sum in &mut power {
            *sum /= size as f64;
        }
        power
    }

    fn extend_twiddles(&mut self, size: usize) {
        let SplitComplex { real, imaginary } = &mut self.twiddles;
        for index in real.len()..size {
            let half = 1 << index.max(1).ilog2();
            let (sin, cos) = (-PI * (index % half) as f64 / half as f64).sin_cos();
            real.push(cos);
            imaginary.push(sin);
        }
    }

    /// The discrete Fourier transform, from natural to bit-reversed order.
    fn transform_forward(&self, real: &mut [f64], imaginary: &mut [f64]) {
        if let ([r0, r1, r2, r3], [i0, i1, i2, i3]) = (&mut *real, &mut *imaginary) {
            let [ar, br, cr, dr] = [*r0 + *r2, *r1 + *r3, *r0 - *r2, *i1 - *i3];
            let [ai, bi, ci, di] = [*i0 + *i2, *i1 + *i3, *i0 - *i2, *r3 - *r1];
            [*r0, *r1, *r2, *r3] = [ar + br, ar - br, cr + dr, cr - dr];
            [*i0, *i1, *i2, *i3] = [ai + bi, ai - bi, ci + di, ci - di];
            return;
        }
        let half = real.len() / 2;
        let (low_real, high_real) = real.split_at_mut(half);
        let (low_imaginary, high_imaginary) = imaginary[..2 * half].split_at_mut(half);
        let cos = &self.twiddles.real[half..][..half];
        let sin = &self.twiddles.imaginary[half..][..half];
        for k in 0..half {
            let difference_real = low_real[k] - high_real[k];
            let difference_imaginary = low_imaginary[k] - high_imaginary[k];
            low_real[k] += high_real[k];
            low_imaginary[k] += high_imaginary[k];
            high_real[k] = difference_real * cos[k] - difference_imaginary * sin[k];
            high_imaginary[k] = difference_real * sin[k] + difference_imaginary * cos[k];
        }
        self.transform_forward(low_real, low_imaginary);
        self.transform_forward(high_real, high_imaginary);
    }

    /// The inverse of `transform_forward`, times the length.
    fn transform_inverse(&self, real: &mut [f64], imaginary: &mut [f64]) {
        if let ([r0, r1, r2, r3], [i0, i1, i2, i3]) = (&mut *real, &mut *imaginary) {
            let [ar, br, cr, dr] = [*r0 + *r1, *r0 - *r1, *r2 + *r3, *i3 - *i2];
            let [ai, bi, ci, di] = [*i0 + *i1, *i0 - *i1, *i2 + *i3, *r2 - *r3];
            [*r0, *r1, *r2, *r3] = [ar + cr, br + dr, ar - cr, br - dr];
            [*i0, *i1, *i2, *i3] = [ai + ci, bi + di, ai - ci, bi - di];
            return;
        }
        let half = real.len() / 2;
        let (low_real, high_real) = real.split_at_mut(half);
        let (low_imaginary, high_imaginary) = imaginary[..2 * half].split_at_mut(half);
        self.transform_inverse(low_real, low_imaginary);
        self.transform_inverse(high_real, high_imaginary);
        let cos = &self.twiddles.real[half..][..half];
        let sin = &self.twiddles.imaginary[half..][..half];
        for k in 0..half {
            let product_real = high_real[k] * cos[k] + high_imaginary[k] * sin[k];
            let product_imaginary = high_imaginary[k] * cos[k] - high_real[k] * sin[k];
            high_real[k] = low_real[k] - product_real;
            high_imaginary[k] = low_imaginary[k] - product_imaginary;
            low_real[k] += product_real;
            low_imaginary[k] += product_imaginary;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::vector::dot;
    use crate::math::{stream, variates};

    #[test]
    fn sums_match_direct_products() {
        let mut rng = stream(1, 0);
        // One instance serves every length, so that its twiddle factors are extended and reused.
        let mut products = LaggedProducts::default();
        for length in [1, 2, 3, 1000, 8, 129] {
            for series_count in 1..=4 {
                let values: Vec<f64> = (0..length * series_count)
                    .map(|_| variates::normal(&mut rng))
                    .collect();
                let sums = products.compute_sums(&values, length);
                assert_eq!(sums.len(), length);
                for (lag, actual) in sums.iter().enumerate() {
                    let expected: f64 = values
                        .chunks(length)
                        .map(|series| dot(&series[lag..], series))
                        .sum();
                    assert!((actual - expected).abs() < 1e-14 * sums[0], "lag {lag}");
                }
            }
        }
    }
}
