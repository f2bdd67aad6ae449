//! Black boxes and delayed acceptance.

mod black_boxes;
#[path = "../common/mod.rs"]
mod common;
mod delayed_acceptance;

use std::sync::{Arc, Mutex};

use priory::prelude::*;

/// A log of the inputs with which a function has been called.
#[derive(Clone, Default)]
struct CallLog(Arc<Mutex<Vec<Vec<f64>>>>);

impl CallLog {
    fn record(&self, input: &[f64]) -> usize {
        let mut calls = self.0.lock().unwrap();
        calls.push(input.to_vec());
        calls.len()
    }

    fn instrument<R, F: Fn(&[f64]) -> R>(&self, function: F) -> impl Fn(&[f64]) -> R + use<R, F> {
        let calls = self.clone();
        move |input| {
            calls.record(input);
            function(input)
        }
    }

    /// Drains the log, and asserts that no input occurs twice.
    fn take_distinct(&self) -> Vec<Vec<f64>> {
        let mut calls = std::mem::take(&mut *self.0.lock().unwrap());
        calls.sort_by(|a, b| a.partial_cmp(b).unwrap());
        assert_eq!(
            calls.windows(2).find(|pair| pair[0] == pair[1]),
            None,
            "called twice"
        );
        calls
    }
}

fn get_run_statistic(trace: &Trace, name: &str) -> f64 {
    *trace
        .info()
        .figures
        .get(name)
        .unwrap_or_else(|| panic!("no {name} in {:?}", trace.info()))
}

/// Asserts the moments to within 4 MCSE, and that the MCSE of the mean is below `0.1 * sd`, so that
/// the test has power.
#[track_caller]
fn assert_precise_moments(trace: &Trace, name: &str, mean: f64, sd: f64) {
    let row = trace.summary().row(name).unwrap();
    assert!(row.mcse_mean < 0.1 * sd, "{row:?}");
    common::assert_moments(trace, name, mean, sd);
}
