//! Densities and quadrature for exact answers. Nothing here calls the library under test.

use std::f64::consts::{SQRT_2, TAU};

use crate::criterion::Check;

pub fn normal_cdf(z: f64) -> f64 {
    0.5 * libm::erfc(-z / SQRT_2)
}

pub fn normal_log_density(value: f64, mean: f64, sd: f64) -> f64 {
    -0.5 * ((value - mean) / sd).powi(2) - sd.ln() - 0.5 * TAU.ln()
}

/// The log likelihood of independent normal `values` with a common `mean` and `sd`.
pub fn normal_log_likelihood(values: &[f64], mean: f64, sd: f64) -> f64 {
    sum_over(values, |value| normal_log_density(value, mean, sd))
}

/// The probability that corresponds to `log_odds`.
pub fn logistic(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// Sums `term` over `values`.
pub fn sum_over(values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    values.iter().map(|&value| term(value)).sum()
}

/// Sums `term` over the corresponding elements of `x` and `y`.
pub fn sum_over_pairs(x: &[f64], y: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    x.iter().zip(y).map(|(&x, &y)| term(x, y)).sum()
}

/// The midpoints of `cell_count` equal cells between `lower` and `upper`.
pub fn midpoints(lower: f64, upper: f64, cell_count: u32) -> Vec<f64> {
    let width = (upper - lower) / f64::from(cell_count);
    (0..cell_count)
        .map(|index| lower + width * (f64::from(index) + 0.5))
        .collect()
}

/// A distribution in `N` dimensions, discretized on a product grid.
///
/// The probability of a region is accurate if its boundary is a cell boundary or has negligible
/// density.
pub struct Quadrature<const N: usize> {
    /// The grid points, with weights that sum to 1.
    nodes: Vec<([f64; N], f64)>,
}

impl<const N: usize> Quadrature<N> {
    /// Evaluates the unnormalized `log_density` on the product of the equally spaced `axes`.
    pub fn new(axes: [Vec<f64>; N], log_density: impl Fn([f64; N]) -> f64) -> Self {
        let node_count: usize = axes.iter().map(Vec::len).product();
        let mut nodes = Vec::with_capacity(node_count);
        for mut index in 0..node_count {
            let mut point = [0.0; N];
            for (coordinate, axis) in point.iter_mut().zip(&axes) {
                *coordinate = axis[index % axis.len()];
                index /= axis.len();
            }
            nodes.push((point, log_density(point)));
        }
        let log_weights = nodes.iter().map(|&(_, log_weight)| log_weight);
        let maximum = log_weights.clone().fold(f64::NEG_INFINITY, f64::max);
        let total: f64 = log_weights.map(|value| (value - maximum).exp()).sum();
        assert!(
            total.is_finite(),
            "the sum of the weights must be finite, got {total}"
        );
        for (_, weight) in &mut nodes {
            *weight = (*weight - maximum).exp() / total;
        }
        Self { nodes }
    }

    pub fn expectation(&self, function: impl Fn([f64; N]) -> f64) -> f64 {
        self.nodes
            .iter()
            .map(|&(point, weight)| weight * function(point))
            .sum()
    }

    pub fn probability(&self, predicate: impl Fn([f64; N]) -> bool) -> f64 {
        self.expectation(|point| f64::from(predicate(point)))
    }

    /// Builds a check of the mean of `variable`, which is `function` of the grid point.
    pub fn build_check(&self, variable: &'static str, function: impl Fn([f64; N]) -> f64) -> Check {
        self.build_marginal_check(variable, |point| (function(point), 0.0))
    }

    /// Builds a check of the mean of a `variable` that was integrated out analytically.
    /// `conditional_moments` returns its mean and variance given the grid point.
    pub fn build_marginal_check(
        &self,
        variable: &'static str,
        conditional_moments: impl Fn([f64; N]) -> (f64, f64),
    ) -> Check {
        let mean = self.expectation(|point| conditional_moments(point).0);
        let variance = self.expectation(|point| {
            let (conditional_mean, conditional_variance) = conditional_moments(point);
            conditional_variance + (conditional_mean - mean).powi(2)
        });
        Check::moments(variable, mean, variance.sqrt())
    }
}

/// The conjugate update of a `Normal(0, prior_sd)` mean, from normal data with a known sd.
pub struct NormalMean {
    pub mean: f64,
    pub variance: f64,
    /// The log marginal likelihood of the data.
    pub log_evidence: f64,
}

impl NormalMean {
    pub fn new(values: &[f64], sd: f64, prior_sd: f64) -> Self {
        let variance = 1.0 / (prior_sd.powi(-2) + values.len() as f64 / (sd * sd));
        let mean = variance * values.iter().sum::<f64>() / (sd * sd);
        // The evidence is likelihood times prior over posterior, at any value of the parameter.
        let log_evidence = normal_log_likelihood(values, mean, sd)
            + normal_log_density(mean, 0.0, prior_sd)
            - normal_log_density(mean, mean, variance.sqrt());
        Self {
            mean,
            variance,
            log_evidence,
        }
    }

    /// The posterior mean and variance.
    pub fn moments(&self) -> (f64, f64) {
        (self.mean, self.variance)
    }
}
