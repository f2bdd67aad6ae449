//! Assertions and helpers that several test binaries share.

#![allow(dead_code, reason = "each test binary uses a subset of these helpers")]

use priory::prelude::*;
use priory::trace::WarningKind;

/// Asserts that `|actual - expected| <= tolerance * max(|expected|, 1)`.
#[track_caller]
pub fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert_close_labeled(actual, expected, tolerance, "value");
}

/// Like [`assert_close`], with a `label` that names the quantity in the failure message.
#[track_caller]
pub fn assert_close_labeled(actual: f64, expected: f64, tolerance: f64, label: &str) {
    assert!(
        (actual - expected).abs() <= tolerance * expected.abs().max(1.0),
        "{label}: expected {expected} with relative tolerance {tolerance:e}, got {actual}"
    );
}

/// Asserts that `|actual - expected| <= tolerance`.
#[track_caller]
pub fn assert_within(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "expected {expected} with absolute tolerance {tolerance:e}, got {actual}"
    );
}

/// Returns whether the mean and the standard deviation of the scalar `name` are each within 4 Monte
/// Carlo standard errors (MCSE) of `mean` and `sd`.
pub fn moments_match(trace: &Trace, name: &str, mean: f64, sd: f64) -> bool {
    let row = trace.summary().row(name).unwrap();
    (row.mean - mean).abs() < 4.0 * row.mcse_mean && (row.sd - sd).abs() < 4.0 * row.mcse_sd
}

/// Asserts [`moments_match`].
#[track_caller]
pub fn assert_moments(trace: &Trace, name: &str, mean: f64, sd: f64) {
    assert!(
        moments_match(trace, name, mean, sd),
        "expected `{name}` to have mean {mean} and sd {sd}, got {:?}",
        trace.summary().row(name).unwrap()
    );
}

/// Returns the kernels that adapt during warm-up, and so need no settings.
pub fn adaptive_kernels() -> [Kernel; 3] {
    [
        Kernel::default(),
        Nuts::default().into(),
        Metropolis::default().into(),
    ]
}

/// Returns the kind of each warning of `trace`, in order.
pub fn warning_kinds(trace: &Trace) -> Vec<WarningKind> {
    trace.warnings().iter().map(Warning::kind).collect()
}

/// Returns whether `trace` has a warning of the given `kind`.
pub fn has_warning(trace: &Trace, kind: WarningKind) -> bool {
    warning_kinds(trace).contains(&kind)
}

/// Returns whether the message of any warning of `trace` contains `fragment`.
pub fn has_warning_containing(trace: &Trace, fragment: &str) -> bool {
    trace
        .warnings()
        .iter()
        .any(|warning| warning.message().contains(fragment))
}
