//! The public interface of distributions. The table that checks every family against mpmath is in
//! `src/dist/tests`.

#[path = "../common/mod.rs"]
mod common;
mod composition;
mod edge_cases;
mod gradients;
mod parameterizations;
mod queries;

use priory::prelude::*;

fn log_density(dist: &Dist, value: impl Into<Expr>) -> f64 {
    dist.density(value).unwrap().ln()
}

/// Asserts that the first two moments of independent `draws` are within 4 standard errors of those
/// given by `mean` and `sd`.
#[track_caller]
fn assert_sample_moments(draws: impl IntoIterator<Item = f64>, mean: f64, sd: f64) {
    let draws: Vec<f64> = draws.into_iter().collect();
    for (order, expected) in [(1, 0.0), (2, sd * sd)] {
        let errors = draws
            .iter()
            .map(|draw| (draw - mean).powi(order) - expected);
        let z = errors.clone().sum::<f64>() / errors.map(|error| error * error).sum::<f64>().sqrt();
        assert!(
            z.abs() < 4.0,
            "moment {order} is {z} standard errors from that of mean {mean} and sd {sd}"
        );
    }
}

/// Returns column `index` of the row-major matrix `draws`, which has `column_count` columns.
fn extract_column(draws: &[f64], index: usize, column_count: usize) -> Vec<f64> {
    draws
        .iter()
        .skip(index)
        .step_by(column_count)
        .copied()
        .collect()
}
