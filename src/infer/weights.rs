//! Importance weights and resampling.

use crate::math::quadrature::log_sum_exp;
use crate::math::{Rng, variates};

/// Self-normalized importance weights.
pub(super) struct Weights {
    /// They sum to 1.
    pub normalized: Vec<f64>,
    /// The log of the mean weight before normalization.
    pub log_mean: f64,
}

impl Weights {
    /// At least one of `log_weights` must be finite, and none NaN.
    pub(super) fn from_log_weights(log_weights: impl Iterator<Item = f64>) -> Self {
        let mut weights: Vec<f64> = log_weights.collect();
        let log_total = log_sum_exp(weights.iter().copied());
        for weight in &mut weights {
            *weight = (*weight - log_total).exp();
        }
        Self {
            log_mean: log_total - (weights.len() as f64).ln(),
            normalized: weights,
        }
    }

    /// Kish's effective sample size.
    pub(super) fn effective_sample_size(&self) -> f64 {
        let squares = self.normalized.iter().map(|weight| weight * weight);
        squares.sum::<f64>().recip()
    }

    /// Draws `count` indices by systematic resampling. They are sorted, so that copies are
    /// adjacent and the autocorrelation-based effective sample size of a trace accounts for them.
    pub(super) fn resample(&self, count: usize, rng: &mut Rng) -> Vec<usize> {
        let weights = &self.normalized;
        let last_index = weights
            .iter()
            .rposition(|&weight| weight > 0.0)
            .unwrap_or(0);
        let offset = variates::uniform(rng);
        let mut index = 0;
        let mut cumulative_weight = weights[0];
        let mut indices = Vec::with_capacity(count);
        for draw in 0..count {
            while index < last_index && cumulative_weight * count as f64 <= draw as f64 + offset {
                index += 1;
                cumulative_weight += weights[index];
            }
            indices.push(index);
        }
        indices
    }
}

/// Maps NaN and plus infinity, which mark a failed evaluation, to the log of a zero density.
pub(super) fn finite_or_neg_infinity(log_density: f64) -> f64 {
    if log_density.is_finite() {
        log_density
    } else {
        f64::NEG_INFINITY
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::stream;

    fn build_weights() -> Weights {
        Weights::from_log_weights([0.0, 2.0, 6.0, 0.0].into_iter().map(f64::ln))
    }

    #[test]
    fn mean_and_effective_sample_size_match_their_definitions() {
        let weights = build_weights();
        assert!((weights.log_mean - 2f64.ln()).abs() < 1e-15);
        assert!((weights.effective_sample_size() - 1.6).abs() < 1e-14);
    }

    #[test]
    fn systematic_resampling_is_proportional_and_sorted() {
        for seed in 0..20 {
            let indices = build_weights().resample(8, &mut stream(seed, 0));
            assert_eq!(indices, [1, 1, 2, 2, 2, 2, 2, 2]);
        }
    }
}
