//! The Euclidean metric (mass matrix), stored as a map from whitened coordinates.

use fearless_simd::Simd;
use nalgebra::DMatrix;

use crate::math::simd::{AlignedBuffer, LANES, Pack, SimdFloat, SimdVector};

/// The cost of the horizontal sum for one eigenvector, in multiply-adds of packs. It is a heuristic
/// for the rank above which the dense form is faster.
const HORIZONTAL_SUM_COST: usize = 6;

/// The symmetric matrix `B = I + V (diag(sqrt_eigenvalues) - I) V'`.
pub(super) struct LowRankFactor {
    /// `V`, with one orthonormal column for each eigenvalue.
    pub eigenvectors: DMatrix<f64>,
    /// The eigenvalues of `B`, which are the square roots of those of the covariance `B B`.
    pub sqrt_eigenvalues: Vec<f64>,
}

impl LowRankFactor {
    pub(super) fn identity() -> Self {
        Self {
            eigenvectors: DMatrix::zeros(0, 0),
            sqrt_eigenvalues: Vec::new(),
        }
    }
}

/// The map `position = center + scale * (B whitened)`, for a [`LowRankFactor`] `B`.
///
/// The momentum is standard normal in whitened coordinates, so the inverse mass matrix is
/// `diag(scale) B B diag(scale)`. Every vector is padded with zeros to whole SIMD packs.
#[derive(Debug)]
pub(super) struct Metric {
    pub dimension: usize,
    pub center: AlignedBuffer,
    pub scale: AlignedBuffer,
    /// 1 for each whitened coordinate that is close to standard normal, and 0 for the others.
    pub gaussian_mask: AlignedBuffer,
    /// The eigenvectors of `B`, concatenated.
    eigenvectors: AlignedBuffer,
    sqrt_eigenvalues: Vec<f64>,
    /// `B` itself, if that form is cheaper: for each pack of rows, every column.
    dense_factor: Option<AlignedBuffer>,
}

fn pad_to_packs(values: &[f64]) -> AlignedBuffer {
    let mut packs = AlignedBuffer::zeros(values.len().div_ceil(LANES));
    packs.as_flattened_mut()[..values.len()].copy_from_slice(values);
    packs
}

fn build_dense_factor(factor: &LowRankFactor, dimension: usize) -> AlignedBuffer {
    let mut matrix = DMatrix::<f64>::identity(dimension, dimension);
    let eigenvectors = factor.eigenvectors.column_iter();
    for (eigenvector, sqrt_eigenvalue) in eigenvectors.zip(&factor.sqrt_eigenvalues) {
        matrix.ger(sqrt_eigenvalue - 1.0, &eigenvector, &eigenvector, 1.0);
    }
    let mut packed = AlignedBuffer::zeros(dimension.div_ceil(LANES) * dimension);
    for (index, &value) in matrix.iter().enumerate() {
        let row = index % dimension;
        let column = index / dimension;
        packed[row / LANES * dimension + column][row % LANES] = value;
    }
    packed
}

impl Metric {
    /// Builds a metric whose `gaussian_mask` is all zeros.
    pub(super) fn new(center: &[f64], scale: &[f64], factor: LowRankFactor) -> Self {
        let dimension = center.len();
        let pack_count = dimension.div_ceil(LANES);
        let rank = factor.sqrt_eigenvalues.len();
        let mut eigenvectors = AlignedBuffer::zeros(pack_count * rank);
        let columns = factor.eigenvectors.as_slice().chunks_exact(dimension);
        for (packs, column) in eigenvectors.chunks_exact_mut(pack_count).zip(columns) {
            packs.as_flattened_mut()[..dimension].copy_from_slice(column);
        }
        let is_dense_cheaper =
            rank * (2 * pack_count + HORIZONTAL_SUM_COST) > dimension * pack_count;
        let dense_factor = is_dense_cheaper.then(|| build_dense_factor(&factor, dimension));
        Self {
            dimension,
            center: pad_to_packs(center),
            scale: pad_to_packs(scale),
            gaussian_mask: AlignedBuffer::zeros(pack_count),
            eigenvectors,
            sqrt_eigenvalues: factor.sqrt_eigenvalues,
            dense_factor,
        }
    }

    pub(super) fn unpadded_center(&self) -> &[f64] {
        &self.center.as_flattened()[..self.dimension]
    }

    pub(super) fn unpadded_scale(&self) -> &[f64] {
        &self.scale.as_flattened()[..self.dimension]
    }

    pub(super) fn rank(&self) -> usize {
        self.sqrt_eigenvalues.len()
    }

    /// The value of the `metric` setting in the run's record.
    pub(super) fn description(&self) -> String {
        match self.rank() {
            0 => "diagonal".into(),
            _ if self.dense_factor.is_some() => "dense".into(),
            rank => format!("low-rank ({rank})"),
        }
    }

    /// Multiplies `vector` by `B`.
    #[inline(always)]
    pub(super) fn apply_factor<S: Simd>(
        &self,
        zero: SimdVector<S>,
        vector: &mut [Pack],
        scratch: &mut [Pack],
    ) {
        let Some(dense_factor) = &self.dense_factor else {
            return self.apply_low_rank(zero, vector, |eigenvalue| eigenvalue);
        };
        scratch.copy_from_slice(vector);
        let (pairs, remainder) = scratch.as_flattened()[..self.dimension].as_chunks::<2>();
        for (output, columns) in vector
            .iter_mut()
            .zip(dense_factor.chunks_exact(self.dimension))
        {
            // Two accumulators hide the latency of the multiply-add.
            let mut even_sum = zero;
            let mut odd_sum = match remainder.first() {
                Some(&last) => zero.load(&columns[self.dimension - 1]) * last,
                None => zero,
            };
            for (column_pair, pair) in columns.as_chunks::<2>().0.iter().zip(pairs) {
                even_sum = zero
                    .load(&column_pair[0])
                    .mul_add(zero.splat(pair[0]), even_sum);
                odd_sum = zero
                    .load(&column_pair[1])
                    .mul_add(zero.splat(pair[1]), odd_sum);
            }
            *output = (even_sum + odd_sum).to_pack();
        }
    }

    /// Multiplies `vector` by the inverse of `B`.
    #[inline(always)]
    pub(super) fn apply_inverse_factor<S: Simd>(&self, zero: SimdVector<S>, vector: &mut [Pack]) {
        self.apply_low_rank(zero, vector, f64::recip);
    }

    /// Multiplies `vector` by `B`, with each of its eigenvalues mapped through `map_eigenvalue`.
    #[inline(always)]
    fn apply_low_rank<S: Simd>(
        &self,
        zero: SimdVector<S>,
        vector: &mut [Pack],
        map_eigenvalue: impl Fn(f64) -> f64,
    ) {
        if self.sqrt_eigenvalues.is_empty() {
            return;
        }
        let eigenvectors = self.eigenvectors.chunks_exact(vector.len());
        for (eigenvector, &eigenvalue) in eigenvectors.zip(&self.sqrt_eigenvalues) {
            let mut projection = zero;
            for (direction, pack) in eigenvector.iter().zip(&*vector) {
                projection = zero.load(direction).mul_add(zero.load(pack), projection);
            }
            let coefficient =
                zero.splat(projection.reduce_sum() * (map_eigenvalue(eigenvalue) - 1.0));
            for (direction, pack) in eigenvector.iter().zip(&mut *vector) {
                *pack = zero
                    .load(direction)
                    .mul_add(coefficient, zero.load(pack))
                    .to_pack();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn apply_inverse_factor_inverts_apply_factor() {
        for (dimension, expected_description) in [(3, "dense"), (21, "low-rank (1)")] {
            // B triples the component along (1, .., 1), so it adds twice the mean to each element.
            let factor = LowRankFactor {
                eigenvectors: DMatrix::from_element(
                    dimension,
                    1,
                    (dimension as f64).sqrt().recip(),
                ),
                sqrt_eigenvalues: vec![3.0],
            };
            let metric = Metric::new(&vec![0.0; dimension], &vec![1.0; dimension], factor);
            assert_eq!(metric.description(), expected_description);
            let input: Vec<f64> = (0..dimension).map(|index| index as f64).collect();
            let mut product = pad_to_packs(&input);
            let mut scratch = product.clone();
            let mut restored = product.clone();
            dispatch!(Level::new(), simd => {
                let zero = SimdVector::from_scalar(simd, 0.0);
                metric.apply_factor(zero, &mut product, &mut scratch);
                restored.copy_from_slice(&product);
                metric.apply_inverse_factor(zero, &mut restored);
            });
            for (index, value) in input.iter().enumerate() {
                let expected = value + (dimension - 1) as f64;
                assert!((product.as_flattened()[index] - expected).abs() < 1e-12);
                assert!((restored.as_flattened()[index] - value).abs() < 1e-12);
            }
        }
    }
}
