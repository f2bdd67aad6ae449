//! Pareto-smoothed importance sampling: Vehtari, Simpson, Gelman, Yao and Gabry (2024).

use super::moments::{log_sum_exp, min_max, sum_of};
use crate::{Error, ErrorKind, Result};

/// The minimum number of weights for a tail fit, as in the reference implementation (the R package
/// loo).
const MIN_TAIL_LENGTH: usize = 5;

/// The Pareto k above which the estimate is unreliable for any number of draws (Vehtari et al.
/// 2024).
const MAX_PARETO_K: f64 = 0.7;
/// The weakly informative prior on k: its mean, and its weight in observations (Vehtari et al.
/// 2024).
const PRIOR_SHAPE: f64 = 0.5;
const PRIOR_OBSERVATION_COUNT: f64 = 10.0;
/// The number of grid points for theta is this plus the square root of the tail length, as in loo.
const MIN_GRID_POINT_COUNT: usize = 30;
/// Tied weights count as bounded if the cutoff times the tail length is at least this multiple of
/// the maximum weight. A heuristic: no single weight can then dominate an estimate.
const MIN_BOUNDED_TAIL_WEIGHT: f64 = 10.0;

/// Importance weights whose largest values have been replaced by the quantiles of a fitted Pareto
/// tail.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Smoothed {
    /// The logarithms of the normalized weights.
    pub log_weights: Vec<f64>,
    /// The shape parameter of the tail. Above [`pareto_k_limit`] the weights are unreliable. It is
    /// negative infinity if the largest weights are tied, and infinity if there are too few
    /// weights, or too few non-negligible ones, to fit a tail.
    pub k: f64,
}

/// The maximum Pareto k at which importance sampling with `draws` draws is reliable. It is 0.7 from
/// about 2,200 draws.
pub fn pareto_k_limit(draws: usize) -> f64 {
    (1.0 - 1.0 / (draws as f64).log10()).min(MAX_PARETO_K)
}

/// Smooths unnormalised log importance weights, and estimates how heavy their tail is.
///
/// `relative_ess` is the effective sample size over the number of draws: 1 for independent draws.
///
/// # Errors
///
/// Returns an error if a log weight is NaN or positive infinity, if every weight is zero, or if
/// `relative_ess` is not positive and finite.
pub fn pareto_smooth(log_weights: &[f64], relative_ess: f64) -> Result<Smoothed> {
    if let Some(index) = log_weights
        .iter()
        .position(|&weight| weight.is_nan() || weight == f64::INFINITY)
    {
        let message = format!("log weight {index} is {}", log_weights[index]);
        return Err(
            Error::new(ErrorKind::Data, message).with_element(vec![index], log_weights[index])
        );
    }
    let max = min_max(log_weights).1;
    if max == f64::NEG_INFINITY {
        return Err(Error::new(
            ErrorKind::Data,
            "no importance weight is above zero",
        ));
    }
    let mut log_weights: Vec<f64> = log_weights.iter().map(|weight| weight - max).collect();
    let mut tail = ParetoTail::new(log_weights.len(), relative_ess)?;
    let k = tail.fit(&log_weights);
    for (&(_, index), weight) in tail.largest.iter().zip(&tail.smoothed) {
        log_weights[index] = weight.ln();
    }
    let log_total = log_sum_exp(&log_weights);
    for weight in log_weights.iter_mut() {
        *weight -= log_total;
    }
    Ok(Smoothed { log_weights, k })
}

/// The largest of a set of weights, and their smoothed values. The buffers are reused between fits.
#[derive(Clone)]
pub(crate) struct ParetoTail {
    /// The log weights in the tail with their indices, in ascending order.
    pub largest: Vec<(f64, usize)>,
    /// The smoothed weights (not logarithms) that replace `largest`. Empty if no tail could be
    /// fitted.
    pub smoothed: Vec<f64>,
    /// `-ln(1 - p)` at the probability of each order statistic.
    exponential_quantiles: Vec<f64>,
    excesses: Vec<f64>,
}

impl ParetoTail {
    pub fn new(draw_count: usize, relative_ess: f64) -> Result<Self> {
        if !(relative_ess > 0.0 && relative_ess.is_finite()) {
            return Err(Error::new(
                ErrorKind::Settings,
                format!("`relative_ess` must be positive and finite, got {relative_ess}"),
            ));
        }
        // The tail length of Vehtari et al. (2024): min(3 sqrt(S / r_eff), S / 5).
        let tail_length =
            ((3.0 * (draw_count as f64 / relative_ess).sqrt()) as usize).min(draw_count / 5);
        let exponential_quantiles = (0..tail_length)
            .map(|index| -(-(index as f64 + 0.5) / tail_length as f64).ln_1p())
            .collect();
        Ok(Self {
            largest: Vec::new(),
            smoothed: Vec::new(),
            exponential_quantiles,
            excesses: Vec::new(),
        })
    }

    /// Fits the tail of `log_weights`, whose maximum must be 0, and returns its shape parameter k.
    pub fn fit(&mut self, log_weights: &[f64]) -> f64 {
        let tail_length = self.exponential_quantiles.len();
        self.smoothed.clear();
        if tail_length < MIN_TAIL_LENGTH {
            return f64::INFINITY;
        }
        self.find_largest(log_weights, tail_length + 1);
        let cutoff = self.largest.remove(0).0.exp();
        self.excesses.clear();
        self.excesses
            .extend(self.largest.iter().map(|(weight, _)| weight.exp() - cutoff));
        // Ties at the cutoff, as from a discrete latent or a repeated draw, make the quartile, and
        // so the grid for theta, degenerate.
        let quartile = |excesses: &[f64]| excesses[(excesses.len() + 2) / 4 - 1];
        if quartile(&self.excesses) <= self.excesses[0] && (tail_length + 2) / 4 > 1
            || quartile(&self.excesses) == 0.0
        {
            let above = &self.excesses[self
                .excesses
                .partition_point(|&excess| excess <= self.excesses[0])..];
            // If no weight is far above the cutoff, the weights are bounded regardless of ties.
            let is_bounded = cutoff * tail_length as f64 >= MIN_BOUNDED_TAIL_WEIGHT;
            return match above {
                _ if is_bounded || above.is_empty() => f64::NEG_INFINITY,
                _ if above.len() < MIN_TAIL_LENGTH || cutoff == 0.0 => f64::INFINITY,
                _ => fit_generalized_pareto(above, quartile(above)).0,
            };
        }
        let (k, scale) = fit_generalized_pareto(&self.excesses, quartile(&self.excesses));
        if k.is_finite() {
            let quantile = |&e: &f64| if k == 0.0 { e } else { (k * e).exp_m1() / k };
            self.smoothed.extend(
                self.exponential_quantiles
                    .iter()
                    .map(|e| (cutoff + scale * quantile(e)).min(1.0)),
            );
        }
        k
    }

    /// Stores the `count` largest of `log_weights` in `largest`. A threshold estimated from a
    /// subsample excludes most weights from the selection; if it excludes too many, all are used.
    fn find_largest(&mut self, log_weights: &[f64], count: usize) {
        // The subsampling stride. It and the margin in `sample_rank` are heuristics that affect
        // only the speed.
        const STRIDE: usize = 13;
        self.excesses.clear();
        self.excesses.extend(log_weights.iter().step_by(STRIDE));
        let sample_rank = (3 * count / (2 * STRIDE) + 4).min(self.excesses.len() - 1);
        let estimated_threshold = *self
            .excesses
            .select_nth_unstable_by(sample_rank, |a, b| b.total_cmp(a))
            .1;
        for threshold in [estimated_threshold, f64::NEG_INFINITY] {
            self.largest.clear();
            self.largest.extend(
                log_weights
                    .iter()
                    .copied()
                    .zip(0..)
                    .filter(|&(weight, _)| weight >= threshold),
            );
            if self.largest.len() >= count {
                break;
            }
        }
        // No log weight is positive, so ascending bit patterns of the magnitudes are descending
        // weights.
        let descending = |&(weight, _): &(f64, usize)| weight.abs().to_bits();
        self.largest
            .select_nth_unstable_by_key(count - 1, descending);
        self.largest.truncate(count);
        self.largest.sort_unstable_by_key(descending);
        self.largest.reverse();
    }
}

/// Estimates the shape and scale of a generalized Pareto distribution from ascending `excesses` and
/// their lower `quartile`, by the posterior mean of Zhang and Stephens (2009). The shape is shrunk
/// towards [`PRIOR_SHAPE`].
fn fit_generalized_pareto(excesses: &[f64], quartile: f64) -> (f64, f64) {
    let count = excesses.len() as f64;
    let grid_point_count = MIN_GRID_POINT_COUNT + count.sqrt() as usize;
    let candidates = (0..grid_point_count).map(|grid_index| {
        let theta = 1.0 / excesses[excesses.len() - 1]
            + (1.0 - (grid_point_count as f64 / (grid_index as f64 + 0.5)).sqrt())
                / (3.0 * quartile);
        let shape = mean_log_1p(excesses, theta);
        (theta, count * ((-theta / shape).ln() - shape - 1.0))
    });
    let candidates: Vec<(f64, f64)> = candidates
        .filter(|(_, log_likelihood)| !log_likelihood.is_nan())
        .collect();
    let max_log_likelihood = candidates
        .iter()
        .map(|&(_, log_likelihood)| log_likelihood)
        .fold(f64::NEG_INFINITY, f64::max);
    let mut theta_sum = 0.0;
    let mut weight_sum = 0.0;
    for &(theta, log_likelihood) in &candidates {
        let weight = (log_likelihood - max_log_likelihood).exp();
        theta_sum += weight * theta;
        weight_sum += weight;
    }
    let theta = theta_sum / weight_sum;
    let shape = mean_log_1p(excesses, theta);
    if shape.is_nan() {
        (f64::INFINITY, f64::NAN)
    } else {
        let weighted_sum = count * shape + PRIOR_OBSERVATION_COUNT * PRIOR_SHAPE;
        (
            weighted_sum / (count + PRIOR_OBSERVATION_COUNT),
            -shape / theta,
        )
    }
}

/// The mean of `ln(1 - theta * x)` over `ascending`. It takes one logarithm of each block's
/// product, unless that would lose precision.
fn mean_log_1p(ascending: &[f64], theta: f64) -> f64 {
    // Below this, rounding `1 - theta * x` loses more than two digits, so `ln_1p` is needed.
    const MIN_PRODUCT_TERM: f64 = 0.01;
    // A heuristic: longer blocks need fewer logarithms, but their products overflow more often.
    const BLOCK_LENGTH: usize = 128;
    let max_term = (theta * ascending[ascending.len() - 1]).abs();
    let sum_logs = |block: &[f64]| {
        let mut products = [1.0; 8];
        for chunk in block.chunks(8) {
            for (product, x) in products.iter_mut().zip(chunk) {
                *product *= 1.0 - theta * x;
            }
        }
        let product: f64 = products.iter().product();
        if max_term > MIN_PRODUCT_TERM && product.is_normal() {
            product.ln()
        } else {
            sum_of(block, |x| (-theta * x).ln_1p())
        }
    };
    ascending.chunks(BLOCK_LENGTH).map(sum_logs).sum::<f64>() / ascending.len() as f64
}
