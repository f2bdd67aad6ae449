//! Estimates the metric by minimizing the Fisher divergence between the whitened posterior and a
//! standard normal (Seyboldt, Carlson and Carpenter; the method of nutpie).
//!
//! The optimal inverse mass matrix `S` solves `S Cov(gradient) S = Cov(position)`. For a normal
//! posterior it is the exact covariance, from any draws that span the space. Every constant in this
//! file is a heuristic or a numerical guard.

use nalgebra::{DMatrix, DVector};

use super::metric::{LowRankFactor, Metric};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::Window;
use crate::math::matrix::multiply;
use crate::math::vector::{add_scaled, dot};

/// Up to this dimension the eigendecomposition is full; above it, it is within a subspace.
const MAX_FULL_RANK_DIMENSION: usize = 32;
/// The subspace has twice the previous rank plus the oversampling, up to `MAX_RANK`.
const SUBSPACE_OVERSAMPLING: usize = 6;
const MAX_RANK: usize = 128;
const SUBSPACE_ITERATION_COUNT: usize = 2;
/// An eigenvector is worth its cost in each step if its eigenvalue differs from 1 by more than this
/// factor, up to and above `MAX_FULL_RANK_DIMENSION`.
const FULL_RANK_EIGENVALUE_CUTOFF: f64 = 1.5;
const SUBSPACE_EIGENVALUE_CUTOFF: f64 = 2.0;
/// The scales are re-estimated without the eigenvectors if the dimension is at least this multiple
/// of the rank. The offset keeps the ratio near 1 for a coordinate that the eigenvectors span.
const MIN_DIMENSION_PER_RANK: usize = 4;
const RESIDUAL_SD_OFFSET: f64 = 0.1;
/// The maximum correction of the center, in standard deviations.
const MAX_CENTER_CORRECTION: f64 = 0.5;
/// A whitened coordinate is in the Gaussian mask if the root mean square difference between its
/// gradient and that of a standard normal is below this value.
const MAX_GAUSSIAN_RESIDUAL: f64 = 0.4;

/// A coordinate has moved only by rounding if its standard deviation is below this fraction of its
/// mean. Its scale is then multiplied by at most the second value.
const STUCK_RELATIVE_SD: f64 = 1e-15;
const MAX_STUCK_SCALE_FACTOR: f64 = 0.05;
/// A derivative is constant if its standard deviation is below this fraction of its mean. The scale
/// is then multiplied by at least the second value.
const CONSTANT_GRADIENT_RELATIVE_SD: f64 = 1e-9;
const MIN_CONSTANT_GRADIENT_SCALE_FACTOR: f64 = 2.0;

/// Added to both covariances, so that an unexplored direction has eigenvalue 1.
const COVARIANCE_RIDGE: f64 = 1e-7;
const MAX_EIGEN_ITERATIONS: usize = 10_000;
/// The tolerance and the eigenvalue floor of the decomposition that gives the metric's factor.
const FACTOR_EIGEN_TOLERANCE: f64 = 1e-10;
const MIN_FACTOR_EIGENVALUE: f64 = 1e-20;
/// The tolerance and the eigenvalue floor of the matrix square root: the ridge squared.
const SQUARE_ROOT_TOLERANCE: f64 = 1e-14;

fn eigenvalue_cutoff(dimension: usize) -> f64 {
    if dimension <= MAX_FULL_RANK_DIMENSION {
        FULL_RANK_EIGENVALUE_CUTOFF
    } else {
        SUBSPACE_EIGENVALUE_CUTOFF
    }
}

fn is_finite(matrix: &DMatrix<f64>) -> bool {
    matrix.iter().all(|entry| entry.is_finite())
}

/// Keeps the eigenpairs of `covariance` whose eigenvalues differ from 1 by more than a factor of
/// `cutoff`. If there is a `basis`, the covariance is in the coordinates of its columns.
fn select_eigenpairs(
    covariance: DMatrix<f64>,
    basis: Option<&DMatrix<f64>>,
    cutoff: f64,
) -> LowRankFactor {
    if !is_finite(&covariance) {
        return LowRankFactor::identity();
    }
    let Some(eigen) = covariance.try_symmetric_eigen(FACTOR_EIGEN_TOLERANCE, MAX_EIGEN_ITERATIONS)
    else {
        return LowRankFactor::identity();
    };
    let eigenvalues = &eigen.eigenvalues;
    let indices: Vec<usize> = (0..eigenvalues.len())
        .filter(|&index| eigenvalues[index].ln().abs() > cutoff.ln())
        .collect();
    let eigenvectors = eigen.eigenvectors.select_columns(&indices);
    LowRankFactor {
        eigenvectors: match basis {
            Some(basis) => multiply(basis, &eigenvectors),
            None => eigenvectors,
        },
        sqrt_eigenvalues: indices
            .iter()
            .map(|&index| eigenvalues[index].max(MIN_FACTOR_EIGENVALUE).sqrt())
            .collect(),
    }
}

/// The initial metric, from a Gaussian approximation.
pub(super) fn convert_approximation(approximation: &GaussianApprox) -> Metric {
    let GaussianApprox {
        mean,
        scale,
        cholesky_transpose,
    } = approximation;
    let Some(factor) = cholesky_transpose else {
        return Metric::new(mean, scale, LowRankFactor::identity());
    };
    let covariance = factor.tr_mul(factor);
    // `scale` is the conditional standard deviation. The best diagonal metric has the geometric
    // mean of that and the marginal one.
    let inflation = covariance.diagonal().map(|variance| variance.powf(0.25));
    let scale: Vec<f64> = scale
        .iter()
        .zip(&inflation)
        .map(|(scale, inflation)| scale * inflation)
        .collect();
    let covariance = covariance
        .map_with_location(|row, column, entry| entry / (inflation[row] * inflation[column]));
    let cutoff = eigenvalue_cutoff(mean.len());
    Metric::new(mean, &scale, select_eigenpairs(covariance, None, cutoff))
}

/// Returns a column for each draw, minus its own chain's mean, and the overall mean. Centering each
/// chain keeps chains in different modes from inflating the metric.
fn center_chains<'a>(
    chains: impl Iterator<Item = &'a [f64]> + Clone,
    dimension: usize,
) -> (DMatrix<f64>, DVector<f64>) {
    let mut deviations = Vec::with_capacity(chains.clone().map(<[f64]>::len).sum());
    let mut total = vec![0.0; dimension];
    for chain in chains {
        let mut chain_mean = vec![0.0; dimension];
        for draw in chain.chunks_exact(dimension) {
            add_scaled(&mut chain_mean, dimension as f64 / chain.len() as f64, draw);
        }
        for draw in chain.chunks_exact(dimension) {
            deviations.extend(
                draw.iter()
                    .zip(&chain_mean)
                    .map(|(value, mean)| value - mean),
            );
        }
        add_scaled(&mut total, (chain.len() / dimension) as f64, &chain_mean);
    }
    let draw_count = deviations.len() / dimension;
    (
        DMatrix::from_vec(dimension, draw_count, deviations),
        DVector::from_vec(total) / draw_count as f64,
    )
}

/// The root mean square of each row, after multiplying it by `row_factor`, which keeps the squares
/// in range.
fn compute_row_rms(matrix: &DMatrix<f64>, row_factor: impl Fn(usize) -> f64) -> Vec<f64> {
    let factors: Vec<f64> = (0..matrix.nrows()).map(row_factor).collect();
    let mut sums = vec![0.0; factors.len()];
    for column in matrix.as_slice().chunks_exact(factors.len()) {
        for ((sum, value), factor) in sums.iter_mut().zip(column).zip(&factors) {
            *sum += (value * factor).powi(2);
        }
    }
    sums.iter()
        .map(|sum| (sum / matrix.ncols() as f64).sqrt())
        .collect()
}

fn scale_rows(matrix: &mut DMatrix<f64>, factors: &[f64]) {
    for column in matrix.as_mut_slice().chunks_exact_mut(factors.len()) {
        for (value, factor) in column.iter_mut().zip(factors) {
            *value *= factor;
        }
    }
}

/// Centered positions and gradients, with one column for each draw.
struct Draws {
    positions: DMatrix<f64>,
    gradients: DMatrix<f64>,
}

impl Draws {
    /// Changes to coordinates that are divided by `scale`.
    fn whiten_diagonal(&mut self, scale: &[f64]) {
        let inverse_scale: Vec<f64> = scale.iter().map(|scale| scale.recip()).collect();
        scale_rows(&mut self.positions, &inverse_scale);
        scale_rows(&mut self.gradients, scale);
    }

    /// Changes to coordinates that are multiplied by the inverse of `factor`.
    fn whiten_low_rank(&mut self, factor: &LowRankFactor) {
        let dimension = self.positions.nrows();
        let eigenvectors = factor.eigenvectors.as_slice().chunks_exact(dimension);
        for (eigenvector, &sqrt_eigenvalue) in eigenvectors.zip(&factor.sqrt_eigenvalues) {
            for (matrix, multiplier) in [
                (&mut self.positions, sqrt_eigenvalue.recip()),
                (&mut self.gradients, sqrt_eigenvalue),
            ] {
                for draw in matrix.as_mut_slice().chunks_exact_mut(dimension) {
                    let coefficient = dot(draw, eigenvector) * (multiplier - 1.0);
                    add_scaled(draw, coefficient, eigenvector);
                }
            }
        }
    }

    /// The draws in the coordinates of the orthonormal columns of `basis`.
    fn project(&self, basis: &DMatrix<f64>) -> Self {
        Self {
            positions: multiply(&basis.transpose(), &self.positions),
            gradients: multiply(&basis.transpose(), &self.gradients),
        }
    }

    /// The factor on each scale that is optimal once `eigenvectors` are projected out.
    fn estimate_residual_scale(&self, eigenvectors: &DMatrix<f64>) -> Vec<f64> {
        let residual_rms = |matrix: &DMatrix<f64>| {
            compute_row_rms(
                &(matrix - multiply(eigenvectors, &multiply(&eigenvectors.transpose(), matrix))),
                |_| 1.0,
            )
        };
        residual_rms(&self.positions)
            .iter()
            .zip(residual_rms(&self.gradients))
            .map(|(position_sd, gradient_sd)| {
                ((position_sd + RESIDUAL_SD_OFFSET) / (gradient_sd + RESIDUAL_SD_OFFSET)).sqrt()
            })
            .collect()
    }

    /// Estimates the low-rank correction to the diagonal metric that whitened these draws.
    fn estimate_factor(&self, previous_rank: usize) -> LowRankFactor {
        let (dimension, draw_count) = self.positions.shape();
        let fit_factor = |draws: &Self, basis: Option<&DMatrix<f64>>| {
            let size = draws.positions.nrows();
            // With few draws, some eigenvalues are far from 1 by chance.
            let noise_factor = 1.0 + 2.0 * size as f64 / draw_count as f64;
            let covariance = draws
                .compute_spd_geometric_mean()
                .unwrap_or_else(|| DMatrix::identity(size, size));
            select_eigenpairs(
                covariance,
                basis,
                eigenvalue_cutoff(dimension) * noise_factor,
            )
        };
        if dimension <= MAX_FULL_RANK_DIMENSION {
            return fit_factor(self, None);
        }
        let rank = (2 * previous_rank + SUBSPACE_OVERSAMPLING)
            .min(MAX_RANK)
            .min(dimension)
            .min(draw_count);
        let basis = self.find_leading_subspace(rank);
        fit_factor(&self.project(&basis), Some(&basis))
    }

    /// Subspace iteration on `Cov(position) - Cov(gradient)`. That matrix vanishes where the metric
    /// is exact, so its leading eigenvectors are the directions of greatest error.
    fn find_leading_subspace(&self, rank: usize) -> DMatrix<f64> {
        let Self {
            positions,
            gradients,
        } = self;
        let (dimension, draw_count) = positions.shape();
        let mut basis = DMatrix::from_fn(dimension, rank, |row, column| {
            let draw_index = column * draw_count / rank;
            positions[(row, draw_index)] + gradients[(row, draw_index)]
        });
        for _ in 0..SUBSPACE_ITERATION_COUNT {
            let projected = self.project(&basis);
            basis = (multiply(positions, &projected.positions.transpose())
                - multiply(gradients, &projected.gradients.transpose()))
            .qr()
            .q();
        }
        basis
    }

    /// Solves `S Cov(gradient) S = Cov(position)`. `S` is the geometric mean of `Cov(position)` and
    /// the inverse of `Cov(gradient)`.
    fn compute_spd_geometric_mean(&self) -> Option<DMatrix<f64>> {
        let size = self.positions.nrows();
        let covariance = |matrix: &DMatrix<f64>| {
            multiply(matrix, &matrix.transpose()) / matrix.ncols() as f64
                + DMatrix::<f64>::identity(size, size) * COVARIANCE_RIDGE
        };
        // With Cov(gradient) = L L', S = L'^-1 (L' Cov(position) L)^(1/2) L^-1.
        let cholesky = covariance(&self.gradients).cholesky()?.unpack();
        let inner = multiply(&cholesky.tr_mul(&covariance(&self.positions)), &cholesky);
        if !is_finite(&inner) {
            return None;
        }
        let mut eigen = inner.try_symmetric_eigen(SQUARE_ROOT_TOLERANCE, MAX_EIGEN_ITERATIONS)?;
        eigen
            .eigenvalues
            .apply(|value| *value = value.max(SQUARE_ROOT_TOLERANCE).sqrt());
        eigen.eigenvectors = cholesky.tr_solve_lower_triangular(&eigen.eigenvectors)?;
        let mut scaled_transpose = eigen.eigenvectors.transpose();
        scale_rows(&mut scaled_transpose, eigen.eigenvalues.as_slice());
        Some(multiply(&eigen.eigenvectors, &scaled_transpose))
    }
}

/// The diagonal metric of a window, with the moments that a low-rank estimate also needs.
struct DiagonalEstimate {
    draws: Draws,
    mean: DVector<f64>,
    mean_gradient: DVector<f64>,
    position_sd: Vec<f64>,
    scale: Vec<f64>,
}

impl DiagonalEstimate {
    fn new(windows: &[Window], previous: &Metric) -> Self {
        let dimension = previous.dimension;
        let old_scale = previous.unpadded_scale();
        let (positions, mean) =
            center_chains(windows.iter().map(|window| &*window.positions), dimension);
        let (gradients, mean_gradient) =
            center_chains(windows.iter().map(|window| &*window.gradients), dimension);
        // Both are in the coordinates that `old_scale` whitens.
        let whitened_sd = compute_row_rms(&positions, |index| old_scale[index].recip());
        let gradient_sd = compute_row_rms(&gradients, |index| old_scale[index]);
        let position_sd: Vec<f64> = (0..dimension)
            .map(|index| whitened_sd[index] * old_scale[index])
            .collect();
        let estimate_scale = |index: usize| {
            let gradient_magnitude = (mean_gradient[index] * old_scale[index]).abs();
            let factor = if position_sd[index] <= STUCK_RELATIVE_SD * mean[index].abs() {
                // A chain that has not moved needs steps of the order of its inverse gradient.
                gradient_magnitude.recip().min(MAX_STUCK_SCALE_FACTOR)
            } else if gradient_sd[index] <= CONSTANT_GRADIENT_RELATIVE_SD * gradient_magnitude {
                // A constant gradient does not determine the scale, so the distance covered does.
                whitened_sd[index].max(MIN_CONSTANT_GRADIENT_SCALE_FACTOR)
            } else {
                (whitened_sd[index] / gradient_sd[index]).sqrt()
            };
            let scale = old_scale[index] * factor;
            if scale.is_normal() {
                scale
            } else {
                old_scale[index]
            }
        };
        let scale = (0..dimension).map(estimate_scale).collect();
        Self {
            draws: Draws {
                positions,
                gradients,
            },
            mean,
            mean_gradient,
            position_sd,
            scale,
        }
    }

    /// The mean of the draws, with the gradient as a control variate. The gradient has expectation
    /// zero, so for a normal posterior its sample mean gives the error of the sample mean exactly.
    fn estimate_center(&self, factor: &LowRankFactor) -> Vec<f64> {
        let mut correction = self
            .mean_gradient
            .component_mul(&DVector::from_column_slice(&self.scale));
        let eigenvectors = factor.eigenvectors.column_iter();
        for (eigenvector, sqrt_eigenvalue) in eigenvectors.zip(&factor.sqrt_eigenvalues) {
            let coefficient =
                eigenvector.dot(&correction) * (sqrt_eigenvalue * sqrt_eigenvalue - 1.0);
            correction.axpy(coefficient, &eigenvector, 1.0);
        }
        (0..self.scale.len())
            .map(|index| {
                let limit = self.position_sd[index] * MAX_CENTER_CORRECTION;
                // Unlike `clamp`, this tolerates NaN.
                self.mean[index]
                    + (correction[index] * self.scale[index])
                        .min(limit)
                        .max(-limit)
            })
            .collect()
    }
}

/// Estimates a diagonal metric with an empty Gaussian mask, which is all that a few transient draws
/// can determine.
pub(super) fn estimate_diagonal_metric(windows: &[Window], previous: &Metric) -> Metric {
    let estimate = DiagonalEstimate::new(windows, previous);
    Metric::new(
        estimate.mean.as_slice(),
        &estimate.scale,
        LowRankFactor::identity(),
    )
}

/// Estimates a metric with a low-rank factor and a Gaussian mask.
pub(super) fn estimate_low_rank_metric(windows: &[Window], previous: &Metric) -> Metric {
    let dimension = previous.dimension;
    let mut estimate = DiagonalEstimate::new(windows, previous);
    estimate.draws.whiten_diagonal(&estimate.scale);
    let mut factor = estimate.draws.estimate_factor(previous.rank());
    // A few extreme eigenvalues distort every coordinate's scale.
    if dimension > MAX_FULL_RANK_DIMENSION
        && (1..=dimension / MIN_DIMENSION_PER_RANK).contains(&factor.sqrt_eigenvalues.len())
    {
        let residual_scale = estimate.draws.estimate_residual_scale(&factor.eigenvectors);
        for (scale, residual) in estimate.scale.iter_mut().zip(&residual_scale) {
            *scale *= residual;
        }
        estimate.draws.whiten_diagonal(&residual_scale);
        factor = estimate.draws.estimate_factor(previous.rank());
    }
    let center = estimate.estimate_center(&factor);
    let mut draws = estimate.draws;
    draws.whiten_low_rank(&factor);
    let mut metric = Metric::new(&center, &estimate.scale, factor);
    // The gradient of a standard normal is minus the position. With heavier tails, a leapfrog step
    // is more accurate than a rotation.
    let gaussian_residuals = compute_row_rms(&(draws.positions + draws.gradients), |_| 1.0);
    let mask = metric.gaussian_mask.as_flattened_mut();
    for (entry, residual) in mask.iter_mut().zip(gaussian_residuals) {
        *entry = f64::from(residual < MAX_GAUSSIAN_RESIDUAL);
    }
    metric
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;
    use crate::infer::density::fixtures::{CorrelatedNormal, build_block_density};
    use crate::math::simd::{LANES, SimdVector};

    #[test]
    fn low_rank_estimate_recovers_a_normal_covariance() {
        // The estimate is exact for any points that span the space. These have about the target's
        // correlation, so that both eigenvalues, near 3 and 1/3, exceed the cutoff.
        let mut density = build_block_density(CorrelatedNormal { has_gradient: true });
        let mut window = Window::default();
        for draw_index in 0..40 {
            let time = f64::from(draw_index);
            let offsets = [
                time.sin() + 0.1,
                0.8 * time.sin() + 0.6 * (2.3 * time).cos(),
            ];
            let position = [0, 1].map(|index| {
                CorrelatedNormal::MEAN[index] + CorrelatedNormal::SD[index] * offsets[index]
            });
            let mut gradient = [0.0; 2];
            window
                .log_densities
                .push(density.log_density_and_gradient(&position, &mut gradient));
            window.positions.extend(position);
            window.gradients.extend(gradient);
        }
        let previous = Metric::new(&[0.0; 2], &[1.0; 2], LowRankFactor::identity());
        let metric = estimate_low_rank_metric(&[window], &previous);
        assert_eq!(metric.rank(), 2);
        assert_eq!(metric.gaussian_mask[0][..2], [1.0, 1.0]);

        let scale = metric.unpadded_scale();
        for column in 0..2 {
            let mut vector = [[0.0; LANES]];
            let mut scratch = vector;
            vector[0][column] = scale[column];
            dispatch!(Level::new(), simd => {
                for _ in 0..2 {
                    metric.apply_factor(SimdVector::from_scalar(simd, 0.0), &mut vector, &mut scratch);
                }
            });
            // The only error is that of the ridge, 1e-7.
            for (row, row_sd) in CorrelatedNormal::SD.into_iter().enumerate() {
                let actual = scale[row] * vector[0][row] / (row_sd * CorrelatedNormal::SD[column]);
                let expected = if row == column {
                    1.0
                } else {
                    CorrelatedNormal::CORRELATION
                };
                assert!((actual - expected).abs() < 1e-4, "{actual}");
            }
            let center_error = metric.unpadded_center()[column] - CorrelatedNormal::MEAN[column];
            assert!(center_error.abs() < 1e-4 * CorrelatedNormal::SD[column]);
        }
    }
}
