//! The modelling language, as users write it.

// The macro must not cause warnings in its users' code.
#![deny(warnings)]

mod arrays;
mod bad_input;
#[path = "../common/mod.rs"]
mod common;
mod data;
mod diagram;
mod families;
mod matrices;
mod prediction;
mod scoring;
mod supports;
mod syntax;

use priory::prelude::*;

/// Asserts equality to a relative tolerance of 1e-10.
#[track_caller]
fn assert_nearly_equal(actual: f64, expected: f64) {
    common::assert_close(actual, expected, 1e-10);
}

#[track_caller]
fn assert_values(expr: Expr, dims: &[usize], expected: &[f64]) {
    let values = expr.values().unwrap();
    assert_eq!((expr.shape().dims(), values.len()), (dims, expected.len()));
    for (&actual, &expected) in values.iter().zip(expected) {
        assert_nearly_equal(actual, expected);
    }
}

fn normal_log_density(x: f64, mu: f64, sigma: f64) -> f64 {
    -0.5 * ((x - mu) / sigma).powi(2) - sigma.ln() - 0.5 * std::f64::consts::TAU.ln()
}
