//! Updates a Gaussian approximation from a window of draws, with shrinkage towards the old one.

use nalgebra::DMatrix;

use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::Window;
use crate::math::matrix::multiply;
use crate::math::vector::dot;
use crate::stats::ess_mean;

/// The bounds on the factor by which one update changes a standard deviation. The lower one keeps
/// the covariance regular if no chain moved. Both are heuristics.
const MIN_SD_FACTOR: f64 = 1e-3;
const MAX_SD_FACTOR: f64 = 1e6;
/// The sampling variance of a mean is `sd^2 / ess`. This heuristic factor on it shrinks more.
const MEAN_NOISE_FACTOR: f64 = 1.5;

/// The draws of one window, in the whitened coordinates of an approximation.
pub(crate) struct WindowMoments {
    /// One row for each draw, minus its own chain's mean, so that chains in different modes do not
    /// inflate the covariance.
    deviations: DMatrix<f64>,
    mean: Vec<f64>,
    /// The minimum within-chain effective sample size, over the coordinates and the norm.
    pub min_ess: f64,
}

/// Calls `visit` with the index and the whitened position of every draw, chain by chain.
pub(crate) fn for_each_whitened_draw(
    approximation: &GaussianApprox,
    windows: &[Window],
    mut visit: impl FnMut(usize, &mut [f64]),
) {
    let dimension = approximation.dimension();
    let mut whitened = vec![0.0; dimension];
    let positions = windows
        .iter()
        .flat_map(|window| window.positions.chunks_exact(dimension));
    for (draw_index, position) in positions.enumerate() {
        approximation.whiten(position, &mut whitened);
        visit(draw_index, &mut whitened);
    }
}

impl WindowMoments {
    pub(crate) fn new(approximation: &GaussianApprox, windows: &[Window]) -> Self {
        let dimension = approximation.dimension();
        let chain_length = windows[0].draw_count();
        let draw_count = windows.len() * chain_length;
        // The last column holds the norm.
        let mut deviations = DMatrix::<f64>::zeros(draw_count, dimension + 1);
        for_each_whitened_draw(approximation, windows, |draw_index, whitened| {
            for (index, &value) in whitened.iter().enumerate() {
                deviations[(draw_index, index)] = value;
            }
            deviations[(draw_index, dimension)] = dot(whitened, whitened).sqrt();
        });
        let mut mean = vec![0.0; dimension + 1];
        let mut min_ess = draw_count as f64;
        let columns = deviations.as_mut_slice().chunks_exact_mut(draw_count);
        for (column, column_mean) in columns.zip(&mut mean) {
            for chain in column.chunks_exact_mut(chain_length) {
                let chain_mean = chain.iter().sum::<f64>() / chain_length as f64;
                for value in chain.iter_mut() {
                    *value -= chain_mean;
                }
                *column_mean += chain_mean / windows.len() as f64;
            }
            let ess = ess_mean(&column.chunks_exact(chain_length).collect::<Vec<_>>())
                .ok()
                .filter(|ess| ess.is_finite());
            min_ess = min_ess.min(ess.unwrap_or(1.0));
        }
        mean.truncate(dimension);
        Self {
            deviations: deviations.remove_column(dimension),
            mean,
            min_ess,
        }
    }

    /// The positive-part James-Stein factor, for an estimate whose sampling variance is
    /// `variance_per_draw / min_ess`. It is 0 for an estimate within its noise of zero.
    fn shrinkage_factor(&self, squared_estimate: f64, variance_per_draw: f64) -> f64 {
        (1.0 - variance_per_draw / self.min_ess / squared_estimate).max(0.0)
    }

    fn covariance(&self, first_index: usize, second_index: usize) -> f64 {
        let draw_count = self.deviations.nrows();
        let column = |index: usize| &self.deviations.as_slice()[index * draw_count..][..draw_count];
        dot(column(first_index), column(second_index)) / draw_count as f64
    }

    /// Returns the updated approximation, and a second-order estimate of its Kullback-Leibler
    /// divergence from `previous`, which must be the one that whitened the draws.
    pub(crate) fn update_approximation(&self, previous: &GaussianApprox) -> (GaussianApprox, f64) {
        let dimension = self.deviations.ncols();
        let sds: Vec<f64> = (0..dimension)
            .map(|index| {
                self.covariance(index, index)
                    .sqrt()
                    .clamp(MIN_SD_FACTOR, MAX_SD_FACTOR)
            })
            .collect();
        let shifts: Vec<f64> = self
            .mean
            .iter()
            .zip(&sds)
            .map(|(mean, sd)| {
                mean * self.shrinkage_factor(mean * mean, MEAN_NOISE_FACTOR * sd * sd)
            })
            .collect();
        let log_sds: Vec<f64> = sds
            .iter()
            .map(|sd| sd.ln() * self.shrinkage_factor(sd.ln().powi(2), 1.0))
            .collect();

        // Only the lower triangle is filled, which is all that the Cholesky factorization reads.
        let mut correlation = DMatrix::<f64>::identity(dimension, dimension);
        for row in 0..dimension {
            for column in 0..row {
                correlation[(row, column)] =
                    (self.covariance(row, column) / (sds[row] * sds[column])).clamp(-1.0, 1.0);
            }
        }
        let squared_correlation_sum = correlation.norm_squared() - dimension as f64;
        let pair_count = dimension * (dimension - 1) / 2;
        let correlation_factor = self
            .shrinkage_factor(squared_correlation_sum, pair_count as f64)
            .min(1.0 - 1.0 / self.min_ess.max(1.0));
        let covariance = correlation.map_with_location(|row, column, entry| {
            let shrunk = if row == column {
                1.0
            } else {
                correlation_factor * entry
            };
            shrunk * (log_sds[row] + log_sds[column]).exp()
        });
        let kl_divergence = 0.5
            * (dot(&shifts, &shifts)
                + 2.0 * dot(&log_sds, &log_sds)
                + correlation_factor * correlation_factor * squared_correlation_sum);

        let mut updated = previous.clone();
        previous.unwhiten(&shifts, &mut updated.mean);
        if let Some(cholesky) = covariance.cholesky() {
            let factor = cholesky.unpack().transpose();
            updated.cholesky_transpose = Some(match &previous.cholesky_transpose {
                Some(previous_factor) => multiply(&factor, previous_factor),
                None => factor,
            });
        }
        (updated, kl_divergence)
    }
}
