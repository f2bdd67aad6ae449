//! Gaussian-process regression of a surrogate's error in log density (Rasmussen and Williams 2006,
//! chapters 2 and 5).
//!
//! The covariance function is a quadratic, which corrects a surrogate's mean and covariance, plus a
//! squared exponential for the remainder. The constants are heuristics.

use fearless_simd::{Level, Simd};
use nalgebra::{DMatrix, DVector};

use crate::expr::cholesky_factor;
use crate::infer::gaussian::GaussianApprox;
use crate::math::simd::{LANES, Pack, SimdFloat, SimdVector, dispatch};
use crate::math::vector::dot;

/// The candidate squared length scales, as multiples of the dimension.
const SQUARED_LENGTH_SCALES: [f64; 4] = [0.5, 2.0, 8.0, 32.0];
/// The candidate noise variances, relative to the signal variance.
const NOISE_VARIANCES: [f64; 4] = [1e-12, 1e-9, 1e-6, 1e-3];
/// A fit needs this many more points than the dimension.
const MIN_EXTRA_POINT_COUNT: usize = 5;
/// The prediction error is estimated from the last fifth of the points, and at least 4.
const VALIDATION_DIVISOR: usize = 5;
const MIN_VALIDATION_COUNT: usize = 4;
/// The quantile that summarizes the prediction errors and the nearest-neighbor distances.
const SUMMARY_QUANTILE: f64 = 0.9;
/// Keeps the log likelihood of an exact fit finite.
const MIN_RESIDUAL_NORM: f64 = 1e-100;

/// The minimum decrease in log density for each spacing of distance from the training points.
const EXTRAPOLATION_DECAY: f64 = 1.5;
/// The maximum decrease for each spacing is `s = 1 + MAX_DECAY_FACTOR * d^1.5`. The floor
/// `exp(-s r)` around a point has the mass of a ball of radius `(d!)^(1/d) / s`, which is about
/// `0.5 / sqrt(d)` spacings. So in many dimensions the floors add little mass.
const MAX_DECAY_FACTOR: f64 = 0.75;
/// The factor on the maximum decrease in a tempered chain, which should explore further.
const TEMPERED_DECAY_FACTOR: f64 = 0.5;

/// The cost of a prediction for each entry of the table, in the units of the cost model.
const COST_PER_ENTRY: f64 = 0.5;
/// The rows of the table that precede the coordinates.
const WEIGHT_ROW: usize = 0;
const SQUARED_NORM_ROW: usize = 1;
const LOG_DENSITY_ROW: usize = 2;
const HEADER_ROW_COUNT: usize = 3;

pub(super) struct TrainingPoint {
    pub whitened: Vec<f64>,
    /// The target's log density. It is NaN, which bounds nothing, if other blocks change it.
    pub log_density: f64,
    /// The target's log density minus the surrogate's.
    pub error: f64,
    /// A factor on the noise variance, which is large where the posterior has little mass.
    pub noise_scale: f64,
}

#[derive(Clone, Copy)]
struct CovarianceFunction {
    inverse_dimension: f64,
    /// Half of the inverse squared length scale.
    decay_rate: f64,
}

impl CovarianceFunction {
    /// The covariance of two points, from their dot product and the sum of their squared norms.
    #[inline(always)]
    fn evaluate<L: SimdFloat>(self, product: L, squared_norm_sum: L) -> L {
        let linear = product * self.inverse_dimension + 1.0;
        linear * linear + ((product * 2.0 - squared_norm_sum) * self.decay_rate).exp()
    }
}

/// The factorization for one choice of hyperparameters.
struct Candidate {
    covariance_function: CovarianceFunction,
    log_likelihood: f64,
    cholesky_factor: DMatrix<f64>,
    /// The centered errors, multiplied by the inverse of the factor.
    innovations: DVector<f64>,
}

impl Candidate {
    fn factorize(
        covariance_function: CovarianceFunction,
        matrix: &DMatrix<f64>,
        errors: &DVector<f64>,
    ) -> Option<Self> {
        let count = errors.len();
        // This factorization is several times faster than nalgebra's. The matrix is symmetric, so
        // its storage order does not matter.
        let entries = cholesky_factor(matrix.as_slice(), count)?;
        let cholesky_factor = DMatrix::from_row_slice(count, count, &entries);
        let innovations = cholesky_factor.solve_lower_triangular(errors)?;
        // The marginal likelihood, with the signal variance profiled out.
        let log_likelihood = -(count as f64) * (innovations.norm() + MIN_RESIDUAL_NORM).ln()
            - cholesky_factor.diagonal().map(f64::ln).sum();
        log_likelihood.is_finite().then_some(Self {
            covariance_function,
            log_likelihood,
            cholesky_factor,
            innovations,
        })
    }

    /// Searches the grid of hyperparameters for the greatest marginal likelihood.
    fn select_best(
        points: &[TrainingPoint],
        gram: &DMatrix<f64>,
        errors: &DVector<f64>,
        dimension: usize,
    ) -> Option<Self> {
        let inverse_dimension = 1.0 / dimension as f64;
        let mut best: Option<Self> = None;
        for squared_length_scale in SQUARED_LENGTH_SCALES {
            let function = CovarianceFunction {
                inverse_dimension,
                decay_rate: 0.5 * inverse_dimension / squared_length_scale,
            };
            let signal = gram.map_with_location(|row, column, product| {
                function.evaluate(product, gram[(row, row)] + gram[(column, column)])
            });
            let candidates = NOISE_VARIANCES.into_iter().filter_map(|noise_variance| {
                let mut matrix = signal.clone();
                for (index, point) in points.iter().enumerate() {
                    matrix[(index, index)] += noise_variance * point.noise_scale;
                }
                Self::factorize(function, &matrix, errors)
            });
            best = best
                .into_iter()
                .chain(candidates)
                .max_by(|a, b| a.log_likelihood.total_cmp(&b.log_likelihood));
        }
        best
    }

    /// The factorization has already predicted each point from the earlier ones.
    fn estimate_prediction_error(&self) -> f64 {
        let count = self.innovations.len();
        let validation_count = (count / VALIDATION_DIVISOR).max(MIN_VALIDATION_COUNT);
        let prediction_errors = (count - validation_count..count)
            .map(|index| (self.innovations[index] * self.cholesky_factor[(index, index)]).abs());
        select_quantile(prediction_errors.collect(), SUMMARY_QUANTILE)
    }
}

/// The distance between nearest neighbors where the points are sparse.
fn estimate_spacing(gram: &DMatrix<f64>) -> f64 {
    let count = gram.nrows();
    let nearest_distance = |index: usize| {
        (0..count)
            .filter(|&other| other != index)
            .map(|other| gram[(index, index)] + gram[(other, other)] - 2.0 * gram[(index, other)])
            .fold(f64::INFINITY, f64::min)
            .sqrt()
    };
    select_quantile((0..count).map(nearest_distance).collect(), SUMMARY_QUANTILE)
}

fn build_table(
    points: &[TrainingPoint],
    gram: &DMatrix<f64>,
    weights: &DVector<f64>,
    dimension: usize,
) -> Vec<Pack> {
    let row_count = HEADER_ROW_COUNT + dimension;
    let mut table = vec![[0.0; LANES]; points.len().div_ceil(LANES) * row_count];
    for (group_index, rows) in table.chunks_exact_mut(row_count).enumerate() {
        for (lane, slot) in (group_index * LANES..).take(LANES).enumerate() {
            // The last point fills the spare lanes, with zero weight.
            let index = slot.min(points.len() - 1);
            rows[WEIGHT_ROW][lane] = weights.as_slice().get(slot).copied().unwrap_or(0.0);
            rows[SQUARED_NORM_ROW][lane] = gram[(index, index)];
            rows[LOG_DENSITY_ROW][lane] = points[index].log_density;
            for (row, &coordinate) in rows[HEADER_ROW_COUNT..]
                .iter_mut()
                .zip(&points[index].whitened)
            {
                row[lane] = coordinate;
            }
        }
    }
    table
}

/// The result of one pass over the training points.
struct TableScan {
    /// The posterior mean of the centered error.
    error: f64,
    /// The squared distance and the log density of the nearest point in each lane.
    squared_distances: Pack,
    log_densities: Pack,
}

/// A fitted model of the difference between the target's log density and a surrogate's.
pub(super) struct GpErrorModel {
    whitening: GaussianApprox,
    /// The 0.9 quantile of the absolute error in predicting a point from the earlier ones.
    pub prediction_error: f64,
    covariance_function: CovarianceFunction,
    mean_error: f64,
    spacing: f64,
    /// For each group of `LANES` points: the header rows, and then a row for each coordinate.
    table: Vec<Pack>,
    level: Level,
}

impl GpErrorModel {
    /// Returns `None` if there are too few points, or if no candidate can be factorized.
    pub(super) fn fit(whitening: &GaussianApprox, points: &[TrainingPoint]) -> Option<Self> {
        let count = points.len();
        let dimension = whitening.dimension();
        if count < dimension + MIN_EXTRA_POINT_COUNT {
            return None;
        }
        let mean_error = points.iter().map(|point| point.error).sum::<f64>() / count as f64;
        let errors =
            DVector::from_iterator(count, points.iter().map(|point| point.error - mean_error));
        let gram = DMatrix::from_fn(count, count, |row, column| {
            dot(&points[row].whitened, &points[column].whitened)
        });
        let best = Candidate::select_best(points, &gram, &errors, dimension)?;
        let weights = best
            .cholesky_factor
            .tr_solve_lower_triangular(&best.innovations)?;
        Some(Self {
            whitening: whitening.clone(),
            prediction_error: best.estimate_prediction_error(),
            covariance_function: best.covariance_function,
            mean_error,
            spacing: estimate_spacing(&gram),
            table: build_table(points, &gram, &weights, dimension),
            level: Level::new(),
        })
    }

    #[inline(always)]
    fn scan_table<S: Simd>(&self, simd: S, whitened: &[f64], squared_norm: f64) -> TableScan {
        let zero = SimdVector::from_scalar(simd, 0.0);
        let mut error = zero;
        let mut squared_distances = zero.splat(f64::INFINITY);
        let mut log_densities = zero;
        for rows in self.table.chunks_exact(HEADER_ROW_COUNT + whitened.len()) {
            let mut product = zero;
            for (row, &coordinate) in rows[HEADER_ROW_COUNT..].iter().zip(whitened) {
                product = zero.load(row).mul_add(zero.splat(coordinate), product);
            }
            let squared_norm_sum = zero.load(&rows[SQUARED_NORM_ROW]) + squared_norm;
            let covariance = self.covariance_function.evaluate(product, squared_norm_sum);
            error = zero.load(&rows[WEIGHT_ROW]).mul_add(covariance, error);
            let squared_distance = squared_norm_sum - product * 2.0;
            let is_nearer = squared_distance.simd_lt(squared_distances);
            squared_distances = SimdVector::select(is_nearer, squared_distance, squared_distances);
            log_densities =
                SimdVector::select(is_nearer, zero.load(&rows[LOG_DENSITY_ROW]), log_densities);
        }
        TableScan {
            error: error.reduce_sum(),
            squared_distances: squared_distances.to_pack(),
            log_densities: log_densities.to_pack(),
        }
    }

    /// Predicts the target's log density from the surrogate's, or from a whitened standard normal's
    /// if that is `None`. `whitened` is scratch space.
    ///
    /// Away from the training points a fit can rise to a spurious mode, or fall so fast that it
    /// hides a tail. So the result is bounded on both sides, by functions that decrease linearly
    /// from the log density of the nearest point.
    pub(super) fn predict(
        &self,
        surrogate_log_density: Option<f64>,
        is_tempered: bool,
        position: &[f64],
        whitened: &mut [f64],
    ) -> f64 {
        self.whitening.whiten(position, whitened);
        let whitened = &*whitened;
        let squared_norm = dot(whitened, whitened);
        let scan = dispatch!(self.level, simd => self.scan_table(simd, whitened, squared_norm));
        let prediction =
            surrogate_log_density.unwrap_or(-0.5 * squared_norm) + self.mean_error + scan.error;

        let nearest_lane = (0..LANES)
            .min_by(|&a, &b| scan.squared_distances[a].total_cmp(&scan.squared_distances[b]))
            .unwrap_or(0);
        let nearest_log_density = scan.log_densities[nearest_lane];
        let distance = scan.squared_distances[nearest_lane].sqrt() / self.spacing;
        let tempering_factor = if is_tempered {
            TEMPERED_DECAY_FACTOR
        } else {
            1.0
        };
        let max_decay =
            (1.0 + MAX_DECAY_FACTOR * (whitened.len() as f64).powf(1.5)) * tempering_factor;
        let prediction = prediction.max(nearest_log_density - max_decay * distance);
        if distance > 1.0 {
            // The upper bound equals the nearest point's log density at two spacings.
            prediction.min(nearest_log_density + EXTRAPOLATION_DECAY * (2.0 - distance))
        } else {
            prediction
        }
    }

    /// The cost of one prediction.
    pub(super) fn cost(&self) -> f64 {
        COST_PER_ENTRY * (self.table.len() * LANES) as f64
    }
}

/// The order statistic at `probability`, which must be below 1. `values` must not be empty.
pub(super) fn select_quantile(mut values: Vec<f64>, probability: f64) -> f64 {
    let index = (probability * values.len() as f64) as usize;
    *values.select_nth_unstable_by(index, f64::total_cmp).1
}
