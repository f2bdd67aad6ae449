//! Discrete latents and missing data, against posteriors that are known exactly.

#[path = "../common/mod.rs"]
mod common;
mod exact;
mod jumps;
mod missing;
mod mixed;

use priory::prelude::*;

fn sample_model(model: &Model) -> Trace {
    model.sampler().seed(1).run().unwrap()
}

/// Asserts that the mean of `name` is within 4 MCSE of `mean`, and that its bulk ESS exceeds 200,
/// so that the test has power.
#[track_caller]
fn assert_mean(trace: &Trace, name: &str, mean: f64) {
    let summary = trace.summary();
    let row = summary.row(name).unwrap();
    assert!(
        row.ess_bulk > 200.0,
        "{name} has an ESS of {}\n{summary}",
        row.ess_bulk
    );
    assert!(
        (row.mean - mean).abs() <= 4.0 * row.mcse_mean,
        "{name} has mean {}, not {mean}\n{summary}",
        row.mean
    );
}

#[track_caller]
fn assert_mean_and_variance(trace: &Trace, name: &str, mean: f64, sd: f64) {
    assert_mean(trace, name, mean);
    let squares = trace
        .derive("squared", [name], |[value]| (value - mean).powi(2))
        .unwrap();
    assert_mean(&squares, "squared", sd * sd);
}

/// Returns the number of colors (sets of conditionally independent elements) in each discrete
/// block.
fn color_counts(trace: &Trace) -> Vec<f64> {
    trace
        .info()
        .figures
        .iter()
        .filter(|(name, _)| name.starts_with("colours"))
        .map(|(_, &count)| count)
        .collect()
}
