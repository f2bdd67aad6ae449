//! Conjugate linear regression, which integrates coefficients out of an exact answer.

use std::array;

use crate::exact::{normal_log_density, sum_over_pairs};

/// The posterior of `K` coefficients with independent zero-mean normal priors.
pub struct Regression<const K: usize> {
    mean: [f64; K],
    covariance: [[f64; K]; K],
    /// The log marginal likelihood of the data.
    pub log_evidence: f64,
}

impl<const K: usize> Regression<K> {
    /// Conditions on `y` by the Kalman update. `get_row` returns the predictors and the noise sd of
    /// the observation at an index.
    pub fn fit(prior_sds: [f64; K], y: &[f64], get_row: impl Fn(usize) -> ([f64; K], f64)) -> Self {
        let mut mean = [0.0; K];
        let mut covariance = [[0.0; K]; K];
        for (index, sd) in prior_sds.into_iter().enumerate() {
            covariance[index][index] = sd * sd;
        }
        let mut log_evidence = 0.0;
        for (index, &value) in y.iter().enumerate() {
            let (predictors, sd) = get_row(index);
            let project = |vector: &[f64; K]| sum_over_pairs(vector, &predictors, |a, b| a * b);
            let cross_covariance = covariance.each_ref().map(project);
            let variance = sd * sd + project(&cross_covariance);
            let residual = value - project(&mean);
            log_evidence += normal_log_density(residual, 0.0, variance.sqrt());
            let gain = cross_covariance.map(|element| element / variance);
            mean = array::from_fn(|row| mean[row] + gain[row] * residual);
            covariance = array::from_fn(|row| {
                array::from_fn(|column| {
                    covariance[row][column] - gain[row] * cross_covariance[column]
                })
            });
        }
        Self {
            mean,
            covariance,
            log_evidence,
        }
    }

    /// The posterior mean and variance of the coefficient at `index`.
    pub fn moments(&self, index: usize) -> (f64, f64) {
        (self.mean[index], self.covariance[index][index])
    }
}
