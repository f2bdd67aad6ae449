//! Autocovariances, and the R-hat and effective sample size that are computed from them.

use super::moments::{dot, mean, variance};
use crate::math::fft::LaggedProducts;

/// The number of lags that are computed directly, at one pass over the draws each. Well-mixed
/// chains need only a few. A heuristic for the point from which one FFT of all lags is cheaper.
const MAX_DIRECT_LAGS: usize = 96;

/// The autocovariances of several chains, averaged over the chains and computed lazily.
#[derive(Default)]
pub(crate) struct Autocovariance {
    /// The concatenated chains, each with its own mean subtracted.
    centered: Vec<f64>,
    means: Vec<f64>,
    chain_length: usize,
    /// The autocovariances computed so far, indexed by lag.
    lags: Vec<f64>,
    lagged_products: LaggedProducts,
}

impl Autocovariance {
    /// Loads `function` of each of `values`, the concatenation of chains of `chain_length` draws.
    pub fn load(
        &mut self,
        values: &[f64],
        chain_length: usize,
        function: impl Fn(f64) -> f64,
    ) -> &mut Self {
        self.centered.clear();
        self.centered
            .extend(values.iter().map(|&value| function(value)));
        self.means.clear();
        for chain in self.centered.chunks_exact_mut(chain_length) {
            let mean = mean(chain);
            for value in chain.iter_mut() {
                *value -= mean;
            }
            self.means.push(mean);
        }
        self.chain_length = chain_length;
        self.lags.clear();
        self
    }

    /// The autocovariance at `lag`, which must be less than `chain_length`.
    pub fn at_lag(&mut self, lag: usize) -> f64 {
        if lag >= self.lags.len() && lag >= MAX_DIRECT_LAGS {
            self.compute_lags_by_fft();
        }
        for lag in self.lags.len()..=lag {
            let sum: f64 = self
                .centered
                .chunks_exact(self.chain_length)
                .map(|chain| dot(chain, &chain[lag..]))
                .sum();
            self.lags.push(sum / self.centered.len() as f64);
        }
        self.lags[lag]
    }

    /// Computes all remaining lags by FFT.
    fn compute_lags_by_fft(&mut self) {
        let sums = self
            .lagged_products
            .compute_sums(&self.centered, self.chain_length);
        for sum in &sums[self.lags.len()..] {
            self.lags.push(sum / self.centered.len() as f64);
        }
    }

    /// Returns the mean within-chain variance W and the pooled variance estimate var+.
    fn variances(&mut self) -> (f64, f64) {
        let biased_within = self.at_lag(0);
        let chain_length = self.chain_length as f64;
        let between = if self.means.len() > 1 {
            variance(&self.means)
        } else {
            0.0
        };
        (
            biased_within * chain_length / (chain_length - 1.0),
            biased_within + between,
        )
    }

    /// The potential scale reduction factor (Gelman and Rubin 1992). NaN for constant draws.
    pub fn r_hat(&mut self) -> f64 {
        let (within, pooled) = self.variances();
        (pooled / within).sqrt()
    }

    /// The multi-chain autocorrelation as a function of the lag. Between-chain variance increases
    /// it.
    pub fn combined_autocorrelation(&mut self) -> impl FnMut(usize) -> f64 {
        let (within, pooled) = self.variances();
        move |lag| {
            if lag == 0 {
                1.0
            } else {
                1.0 - (within - self.at_lag(lag)) / pooled
            }
        }
    }

    /// The effective sample size by the initial monotone sequence estimator (Geyer 1992), truncated
    /// as in Stan. `None` for constant draws.
    pub fn ess(&mut self) -> Option<f64> {
        if self.variances().1 == 0.0 {
            return None;
        }
        let chain_length = self.chain_length;
        let draw_count = self.centered.len() as f64;
        let mut correlation = self.combined_autocorrelation();
        let mut even = 1.0;
        let mut odd = correlation(1);
        let mut sum = 0.0;
        let mut min_pair_sum = f64::INFINITY;
        let mut lag = 2;
        while lag + 2 < chain_length && even + odd > 0.0 {
            min_pair_sum = min_pair_sum.min(even + odd);
            sum += min_pair_sum;
            even = correlation(lag);
            odd = correlation(lag + 1);
            lag += 2;
        }
        // Including the last even lag reduces the variance of the estimate for antithetic chains.
        let last_even = if even + odd >= 0.0 {
            even
        } else {
            even.max(0.0)
        };
        Some(draw_count / (2.0 * sum - 1.0 + last_even).max(1.0 / draw_count.log10()))
    }
}
