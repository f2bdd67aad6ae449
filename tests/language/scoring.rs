//! Pointwise log-likelihoods, LOO and WAIC from a model.

use priory::prelude::*;
use priory::trace::Group;
use priory::{ErrorKind, Result};

use crate::{assert_nearly_equal, normal_log_density};

#[test]
fn pointwise_log_likelihood_is_normalized_per_observation() -> Result<()> {
    let y = [Some(1.0), None, Some(1.0)];
    let pairs = [[0.0, 1.0], [2.0, 3.0]];
    let model = model! {
        m ~ Normal(0, 1);
        y ~ Normal(m, 2) observed;
        pairs ~ MvNormal([m, m], [[1, 0], [0, 4]]) observed;
    }?;
    let trace = model.log_likelihood(&model.sampler().draws(20).seed(1).run()?)?;
    let table = trace.group(Group::LogLikelihood)?;
    assert_eq!(table.names(), ["y[0]", "y[2]", "pairs[0]", "pairs[1]"]);
    for (index, &m) in trace.draws("m")?.as_slice().iter().enumerate() {
        assert_nearly_equal(
            table.draws("y[2]")?.as_slice()[index],
            normal_log_density(1.0, m, 2.0),
        );
        assert_nearly_equal(
            table.draws("pairs[1]")?.as_slice()[index],
            normal_log_density(2.0, m, 1.0) + normal_log_density(3.0, m, 2.0),
        );
    }
    Ok(())
}

#[test]
fn loo_approximates_exact_cross_validation() -> Result<()> {
    let y = Vec::from_iter((0..30).map(|i| 1.0 + 1.4 * f64::from(i).sin()));
    let model = model! { m ~ Normal(0, 1); y ~ Normal(m, 1) observed }?;
    let loo = model.loo(&model.sampler().seed(1).run()?)?;
    let total: f64 = y.iter().sum();
    let exact: f64 = y
        .iter()
        .map(|&y| normal_log_density(y, (total - y) / 30.0, (31.0f64 / 30.0).sqrt()))
        .sum();
    // The in-sample score is higher by about 1, and the Monte Carlo error is about 0.03.
    assert!(
        (loo.elpd - exact).abs() < 0.15 && loo.warnings.is_empty(),
        "{loo} should be {exact}"
    );
    Ok(())
}

#[test]
fn chunked_scores_match_stored_log_likelihood() -> Result<()> {
    // With 4000 draws, 1100 observations are scored in three chunks.
    let x = Vec::from_iter((0..1100).map(|i| [1.0, f64::from(i).cos()]));
    let y = Vec::from_iter((0..1100).map(|i| f64::from(i * i).sin()));
    let group = Groups::new((0..1100).map(|i| i % 3));
    let model = model! {
        b[2] ~ Normal(0, 1);
        a[group] ~ Normal(0, 0.1);
        y ~ Normal(dot(x, b) + a[group], 0.7) observed;
        k ~ Poisson(exp(b[0])) observed(2);
    }?;
    let trace = model.sampler().seed(1).run()?;
    let with_log_likelihood = model.log_likelihood(&trace)?;
    for (streamed, stored) in [
        (model.loo(&trace)?, with_log_likelihood.loo()?),
        (model.waic(&trace)?, with_log_likelihood.waic()?),
    ] {
        assert_eq!(
            (&streamed.names, streamed.names.len()),
            (&stored.names, 1101)
        );
        for (&a, &b) in streamed.pointwise.iter().zip(&stored.pointwise) {
            assert_nearly_equal(a, b);
        }
    }
    Ok(())
}

#[test]
fn loo_rejects_foreign_trace_and_warns_of_potentials() -> Result<()> {
    let build_model = |scale: f64, y: f64| {
        model! {
            m ~ Normal(0, 1);
            y ~ Normal(m, scale) observed;
            potential p = -abs(m)
        }
    };
    let trace = build_model(1.0, 0.5)?.sampler().draws(200).seed(1).run()?;
    assert!(
        build_model(1.0, 0.5)?
            .loo(&trace)?
            .warnings
            .iter()
            .any(|warning| warning.variables() == ["p"])
    );
    for other in [build_model(2.0, 0.5)?, build_model(1.0, -0.5)?] {
        assert_eq!(other.loo(&trace).unwrap_err().kind(), ErrorKind::Mismatch);
    }
    Ok(())
}
