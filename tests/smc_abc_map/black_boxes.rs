//! The guarantees for black boxes under SMC, ABC, the Laplace approximation and MAP estimation.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use priory::prelude::*;
use priory::{ErrorKind, Result};

use crate::common::{assert_moments, assert_within};

/// Under a standard normal prior, the posterior has mean 1.5 and variance 0.5.
fn log_likelihood(m: f64) -> f64 {
    -0.5 * (m - 3.0).powi(2)
}

fn collect_errors(model: &Model) -> [priory::Error; 3] {
    let traces = [
        model.smc().particles(50).seed(1).run(),
        model.laplace().seed(1).run(),
    ];
    let [smc, laplace] = traces.map(Result::unwrap_err);
    [smc, laplace, model.find_map().unwrap_err()]
}

#[test]
fn calls_are_distinct_and_in_support_and_failures_are_counted() -> Result<()> {
    for with_gradient in [false, true] {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let call_log = calls.clone();
        // Less than 1e-4 of the posterior mass lies where this fails or the density is zero.
        let function = move |m: &[f64], gradient: &mut [f64]| {
            call_log.lock().unwrap().push(m[0]);
            gradient[0] = 3.0 - m[0];
            match m[0] {
                ..-1.4 => Err("the solver diverged"),
                ..-1.2 => Ok(f64::NAN),
                m => Ok(log_likelihood(m)),
            }
        };
        let term = |m: Expr| match with_gradient {
            true => black_box_with_gradient(function, m),
            false => black_box(move |m| function(m, &mut [0.0]), m),
        };
        let model = model! {
            m ~ Normal(0, 1);
            seen := term(m);
            potential likelihood = seen;
            potential wall = select(m > -2, 0, f64::NEG_INFINITY)
        }?;
        let drain_call_counts = || {
            let calls = std::mem::take(&mut *calls.lock().unwrap());
            assert_eq!(
                HashSet::<u64>::from_iter(calls.iter().map(|m| m.to_bits())).len(),
                calls.len()
            );
            assert!(calls.iter().all(|&m| m > -2.0));
            [calls.len(), calls.iter().filter(|&&m| m < -1.2).count()].map(|count| count as f64)
        };
        let check_trace = |trace: Trace| {
            assert_moments(&trace, "m", 1.5, 0.5f64.sqrt());
            assert_eq!(
                ["costly calls", "failed calls"].map(|name| trace.info().figures[name]),
                drain_call_counts()
            );
            trace
        };
        let trace = check_trace(model.smc().particles(500).seed(1).run()?);
        assert!(
            trace.summary().to_string().contains("diverged"),
            "{}",
            trace.summary()
        );
        let evidence = trace.log_evidence()?;
        assert_within(
            evidence.value,
            -2.25 - 0.5 * 2f64.ln(),
            4.0 * evidence.error,
        );
        check_trace(model.laplace().seed(1).run()?);
        assert_within(model.find_map()?.value("m")?, 1.5, 1e-4);
        drain_call_counts();
    }
    Ok(())
}

#[test]
fn map_warns_when_optimum_borders_failing_region() -> Result<()> {
    let failing_likelihood = |m: &[f64]| {
        if m[0] < 1.0 {
            Ok(log_likelihood(m[0]))
        } else {
            Err("the solver diverged")
        }
    };
    let map =
        model! { m ~ Normal(0, 1); potential likelihood = black_box({failing_likelihood}, m) }?
            .find_map()?;
    assert!(
        map.warnings()
            .iter()
            .any(|warning| warning.message().contains("diverged")),
        "{map}"
    );
    Ok(())
}

#[test]
fn black_box_that_always_fails_reports_its_message() -> Result<()> {
    let model =
        model! { m ~ Normal(0, 1); potential p = black_box({|_| Err::<f64, _>("no licence")}, m) }?;
    for error in collect_errors(&model) {
        assert!(
            error.kind() == ErrorKind::Start && error.message().contains("no licence"),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn black_box_panic_is_an_error_in_every_method() -> Result<()> {
    let always_panics = |_: &[f64]| -> f64 { panic!("no licence") };
    let panics_near_mode = |m: &[f64]| {
        if (m[0] - 1.5).abs() < 0.1 {
            panic!("no licence")
        } else {
            log_likelihood(m[0])
        }
    };
    let models = [
        model! { m ~ Normal(0, 1); potential p = black_box({always_panics}, m) }?,
        model! { m ~ Normal(0, 1); potential p = black_box({panics_near_mode}, m) }?,
        model! { m ~ Normal(0, 1); only_stored := black_box({always_panics}, m) }?,
    ];
    let simulated = model! {
        m ~ Normal(0, 1);
        s := black_box({always_panics}, m);
        y ~ Simulator({|_, m| m.to_vec()}, m, 1) observed(0)
    }?;
    for error in models
        .iter()
        .flat_map(collect_errors)
        .chain(simulated.abc().draws(50).run().err())
    {
        assert!(
            error.kind() == ErrorKind::Panic && error.message().contains("no licence"),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn black_box_panic_is_an_error_in_prediction_and_loo() -> Result<()> {
    let is_available = Arc::new(AtomicBool::new(true));
    let shared_flag = is_available.clone();
    let solve = move |m: &[f64]| {
        if shared_flag.load(Ordering::Relaxed) {
            m[0]
        } else {
            panic!("no licence")
        }
    };
    let model = model! { m ~ Normal(0, 1); y ~ Normal(black_box({solve}, m), 1) observed(3) }?;
    let trace = model.laplace().draws(100).seed(1).run()?;
    is_available.store(false, Ordering::Relaxed);
    let predictions = [
        model.prior_predictive().run(),
        model.posterior_predictive(&trace).run(),
    ];
    for error in predictions
        .map(Result::unwrap_err)
        .into_iter()
        .chain([model.loo(&trace).unwrap_err()])
    {
        assert!(
            error.kind() == ErrorKind::Panic && error.message().contains("no licence"),
            "{error}"
        );
    }
    Ok(())
}
