//! Divisive clustering: a normal fitted to a set of points, and the test for splitting it in two.

use nalgebra::DMatrix;
use smallvec::SmallVec;

use crate::infer::gaussian::GaussianApprox;
use crate::math::quadrature::log_sum_exp;
use crate::math::vector::dot;

/// A standard deviation below this fraction of the mean is rounding error. It is replaced by at
/// least the second fraction, about 500 units in the last place.
const ROUNDING_RELATIVE_SCALE: f64 = 1e-15;
const MIN_RELATIVE_SCALE: f64 = 1e-13;
/// It keeps the log of the unexplained variance finite.
const MAX_EXPLAINED_VARIANCE: f64 = 1.0 - 1e-12;

// The remaining constants are heuristics. They trade missed modes against spurious clusters and
// the time spent on splits that fail.

const MIN_CLUSTER_SIZE: usize = 3;
/// A smaller cluster is not split, and its scale is shrunk toward that of its sibling.
const SMALL_CLUSTER_SIZE: usize = 4 * MIN_CLUSTER_SIZE;
/// The gain in log likelihood above which a minimum-error split is tried.
const MIN_LOG_LIKELIHOOD_GAIN: f64 = 5.0;
/// The best split of a normal sample explains 2/π = 0.64 of its variance. In more than
/// `MAX_UNSCREENED_DIMENSION` dimensions, a split must explain this much to be tried.
const MIN_EXPLAINED_VARIANCE: f64 = 0.7;
const MAX_UNSCREENED_DIMENSION: usize = 8;
/// The rounds of reassigning members to the likelier half, as in hard-assignment EM.
const MAX_REASSIGNMENT_COUNT: usize = 3;
/// With this many members for each dimension, correlations count as parameters in the penalty.
const PENALIZED_MEMBERS_PER_DIMENSION: usize = 10;
/// With this many members for each dimension, correlations are not shrunk.
const UNSHRUNK_MEMBERS_PER_DIMENSION: usize = 30;

/// A position that needs no allocation in few dimensions.
pub(super) type CoordinateBuffer = SmallVec<f64, 16>;

pub(super) struct Cluster<'a> {
    pub members: Vec<&'a [f64]>,
    pub gaussian: GaussianApprox,
    /// The log of the weight over the determinant of the covariance factor. During clustering, the
    /// weight is the number of members.
    pub log_coefficient: f64,
}

impl<'a> Cluster<'a> {
    /// Fits a normal to `members`. `prior_scale` counts as `prior_count` members in each standard
    /// deviation, and replaces one that is zero.
    pub(super) fn fit(members: Vec<&'a [f64]>, prior_scale: &[f64], prior_count: f64) -> Self {
        let count = members.len() as f64;
        let dimension = prior_scale.len();
        let mut columns =
            DMatrix::from_fn(members.len(), dimension, |row, column| members[row][column]);
        let mut means = Vec::new();
        let mut scales = Vec::new();
        let column_slices = columns.as_mut_slice().chunks_exact_mut(members.len());
        for (column, &prior_scale) in column_slices.zip(prior_scale) {
            let mean = column.iter().sum::<f64>() / count;
            let norm = center_and_normalize(column, mean);
            let sd = norm.hypot(prior_scale * prior_count.sqrt()) / (count + prior_count).sqrt();
            means.push(mean);
            scales.push(
                if sd.is_normal() && sd > ROUNDING_RELATIVE_SCALE * mean.abs() {
                    sd
                } else {
                    prior_scale.max(MIN_RELATIVE_SCALE * mean.abs())
                },
            );
        }
        // The inverse of a sample covariance needs about twice as many points as dimensions.
        let has_correlations = dimension > 1 && members.len() > 2 * dimension + 4;
        let gaussian = GaussianApprox {
            mean: means,
            scale: scales,
            cholesky_transpose: has_correlations
                .then(|| factor_correlations(&columns))
                .flatten(),
        };
        Self {
            log_coefficient: count.ln() - gaussian.log_determinant(),
            gaussian,
            members,
        }
    }

    fn whiten(&self, position: &[f64]) -> CoordinateBuffer {
        let mut whitened = CoordinateBuffer::from(position);
        self.gaussian.whiten(position, &mut whitened);
        whitened
    }

    pub(super) fn squared_distance(&self, position: &[f64]) -> f64 {
        let whitened = self.whiten(position);
        dot(&whitened, &whitened)
    }

    /// The weighted log density, up to a constant.
    pub(super) fn log_density(&self, position: &[f64]) -> f64 {
        self.log_coefficient - 0.5 * self.squared_distance(position)
    }

    /// Two clusters, if they fit the members better by the Bayesian information criterion (BIC).
    pub(super) fn split(&self) -> Option<[Self; 2]> {
        if self.members.len() < SMALL_CLUSTER_SIZE {
            return None;
        }
        let projections = self.project_members()?;
        let candidates: Vec<SplitPoints> = projections
            .iter()
            .map(|values| find_split_points(values))
            .collect();
        let try_best = |select: fn(&SplitPoints) -> SplitPoint, min_score: f64| {
            let (best, values) = candidates
                .iter()
                .map(select)
                .zip(&projections)
                .max_by(|a, b| a.0.score.total_cmp(&b.0.score))?;
            if best.score <= min_score {
                return None;
            }
            self.refine_split(values.iter().map(|&value| value > best.threshold).collect())
        };
        let min_explained_variance = if self.gaussian.dimension() > MAX_UNSCREENED_DIMENSION {
            MIN_EXPLAINED_VARIANCE
        } else {
            0.0
        };
        try_best(|points| points.min_error, MIN_LOG_LIKELIHOOD_GAIN)
            .or_else(|| try_best(|points| points.max_variance, min_explained_variance))
    }

    /// Projects the members on each coordinate, on each whitened coordinate, and on the direction
    /// of the farthest member, in which any small, distant group lies.
    fn project_members(&self) -> Option<Vec<Vec<f64>>> {
        let GaussianApprox { mean, scale, .. } = &self.gaussian;
        let whitened: Vec<CoordinateBuffer> = self
            .members
            .iter()
            .map(|member| self.whiten(member))
            .collect();
        let mut projections: Vec<Vec<f64>> = Vec::new();
        for index in 0..mean.len() {
            let standardize = |member: &&[f64]| (member[index] - mean[index]) / scale[index];
            projections.push(self.members.iter().map(standardize).collect());
        }
        // The first whitened coordinate is the first standardized one.
        for index in 1..mean.len() {
            projections.push(whitened.iter().map(|member| member[index]).collect());
        }
        let farthest = whitened
            .iter()
            .max_by(|a, b| dot(a, a).total_cmp(&dot(b, b)))?;
        projections.push(
            whitened
                .iter()
                .map(|member| dot(member, farthest))
                .collect(),
        );
        Some(projections)
    }

    /// Improves the assignment of each member to a half, and returns the halves if BIC prefers
    /// them.
    fn refine_split(&self, mut is_in_second: Vec<bool>) -> Option<[Self; 2]> {
        let mut halves = self.fit_halves(&is_in_second)?;
        for _ in 0..MAX_REASSIGNMENT_COUNT {
            let reassigned: Vec<bool> = self
                .members
                .iter()
                .map(|member| halves[1].log_density(member) > halves[0].log_density(member))
                .collect();
            if reassigned == is_in_second {
                break;
            }
            halves = self.fit_halves(&reassigned)?;
            is_in_second = reassigned;
        }
        let log_likelihood_gain: f64 = self
            .members
            .iter()
            .map(|member| {
                let log_densities = halves.each_ref().map(|half| half.log_density(member));
                log_sum_exp(log_densities.into_iter()) - self.log_density(member)
            })
            .sum();
        (log_likelihood_gain > self.compute_split_penalty(&halves)).then_some(halves)
    }

    /// The BIC penalty for a weight, a mean, a scale and, if both halves are large, correlations.
    fn compute_split_penalty(&self, halves: &[Self; 2]) -> f64 {
        let dimension = self.gaussian.dimension();
        let log_count = (self.members.len() as f64).ln();
        let parameter_count = 1 + 2 * dimension;
        let is_large =
            |half: &Self| half.members.len() >= PENALIZED_MEMBERS_PER_DIMENSION * dimension;
        if halves.iter().all(is_large) {
            // This is twice the usual penalty, since resampling leaves about two copies of a point.
            (parameter_count + dimension * (dimension - 1) / 2) as f64 * log_count
        } else {
            0.5 * parameter_count as f64 * log_count
        }
    }

    /// Fits a cluster to each half, unless one has too few members.
    fn fit_halves(&self, is_in_second: &[bool]) -> Option<[Self; 2]> {
        let mut halves = [Vec::new(), Vec::new()];
        for (&member, &is_in_second) in self.members.iter().zip(is_in_second) {
            halves[usize::from(is_in_second)].push(member);
        }
        let is_second_smaller = halves[1].len() < halves[0].len();
        if is_second_smaller {
            halves.reverse();
        }
        let [smaller, larger] = halves;
        if smaller.len() < MIN_CLUSTER_SIZE {
            return None;
        }
        let larger = Self::fit(larger, &self.gaussian.scale, 0.0);
        let prior_count = if smaller.len() < SMALL_CLUSTER_SIZE {
            1.0
        } else {
            0.0
        };
        let smaller = Self::fit(smaller, &larger.gaussian.scale, prior_count);
        Some(if is_second_smaller {
            [larger, smaller]
        } else {
            [smaller, larger]
        })
    }
}

/// Subtracts `mean` from `values`, scales them to unit length, and returns their former length. It
/// first divides by the largest deviation, so that no square overflows or underflows.
fn center_and_normalize(values: &mut [f64], mean: f64) -> f64 {
    let max_deviation = values.iter().fold(f64::MIN_POSITIVE, |max, value| {
        max.max((value - mean).abs())
    });
    for value in values.iter_mut() {
        *value = (*value - mean) / max_deviation;
    }
    let scaled_norm = dot(values, values).sqrt();
    for value in values {
        *value /= scaled_norm.max(1.0);
    }
    max_deviation * scaled_norm
}

/// A threshold that splits a projection, with a score that is never NaN.
#[derive(Clone, Copy)]
struct SplitPoint {
    score: f64,
    threshold: f64,
}

/// The best thresholds by two criteria.
struct SplitPoints {
    /// Scored by the gain in log likelihood (Kittler and Illingworth 1986). It separates a small,
    /// distant group.
    min_error: SplitPoint,
    /// Scored by the fraction of the variance explained (Otsu 1979). It halves an elongated or
    /// curved group.
    max_variance: SplitPoint,
}

fn find_split_points(values: &[f64]) -> SplitPoints {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    let count = sorted.len() as f64;
    let mean = sorted.iter().sum::<f64>() / count;
    let sum_of_squares = sorted
        .iter()
        .map(|value| (value - mean).powi(2))
        .sum::<f64>()
        .max(f64::MIN_POSITIVE);
    let mut min_error = SplitPoint {
        score: 0.0,
        threshold: mean,
    };
    let mut max_variance = min_error;
    let mut lower_sum = 0.0;
    for (lower_count, &threshold) in (1..).zip(&sorted[..sorted.len() - MIN_CLUSTER_SIZE]) {
        lower_sum += threshold - mean;
        if lower_count < MIN_CLUSTER_SIZE {
            continue;
        }
        let lower = lower_count as f64 / count;
        let upper = 1.0 - lower;
        let explained = (lower_sum * lower_sum / (count * lower * upper * sum_of_squares))
            .min(MAX_EXPLAINED_VARIANCE);
        if explained > max_variance.score {
            max_variance = SplitPoint {
                score: explained,
                threshold,
            };
        }
        // A positive gain needs these odds to exceed exp(2 H) - 1, where H is the entropy of the
        // split. That is at least the bound below, which avoids most of the logarithms.
        if explained / (1.0 - explained) > 8.0 * lower * upper {
            let score =
                count * (lower * lower.ln() + upper * upper.ln() - 0.5 * (1.0 - explained).ln());
            if score > min_error.score {
                min_error = SplitPoint { score, threshold };
            }
        }
    }
    SplitPoints {
        min_error,
        max_variance,
    }
}

/// The transposed Cholesky factor of the correlation matrix of centered, unit-length `columns`.
/// With few rows, the correlations are shrunk toward 0 by their estimated sampling variance.
fn factor_correlations(columns: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    let (row_count, dimension) = columns.shape();
    let column = |index: usize| &columns.as_slice()[index * row_count..][..row_count];
    let lower_triangle = DMatrix::from_fn(dimension, dimension, |first, second| {
        if second < first {
            dot(column(first), column(second))
        } else {
            0.0
        }
    });
    let shrinkage_factor = if row_count >= UNSHRUNK_MEMBERS_PER_DIMENSION * dimension {
        1.0
    } else {
        let scaled_variance: f64 = (0..dimension)
            .flat_map(|first| (0..first).map(move |second| (first, second)))
            .map(|entry| (1.0 - lower_triangle[entry].powi(2)).powi(2))
            .sum();
        // The factor 2 allows for the duplicates that resampling leaves.
        (1.0 - 2.0 * scaled_variance / row_count as f64 / lower_triangle.norm_squared()).max(0.0)
    };
    let correlations = lower_triangle * shrinkage_factor + DMatrix::identity(dimension, dimension);
    Some(correlations.cholesky()?.unpack().transpose())
}
