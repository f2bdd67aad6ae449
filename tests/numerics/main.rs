//! Underflow, rounding and other numerical failures: those that are avoided, and the messages for
//! those that are not.

mod angles;
mod failures;
mod rounding;

#[track_caller]
fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "got {actual}, expected {expected} within {tolerance}"
    );
}
