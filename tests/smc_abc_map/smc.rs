//! Tempered sequential Monte Carlo and its estimate of the log evidence.

use std::f64::consts::{PI, TAU};

use priory::prelude::*;
use priory::{ErrorKind, Result};

use crate::common::{assert_moments, assert_within, moments_match};

fn normal_log_density(x: f64, mean: f64, variance: f64) -> f64 {
    -0.5 * ((x - mean).powi(2) / variance + (TAU * variance).ln())
}

#[track_caller]
fn assert_evidence(trace: &Trace, exact: f64) {
    let evidence = trace.log_evidence().unwrap();
    assert!(
        evidence.error < 0.1,
        "{evidence} has a standard error of 0.1 or more"
    );
    assert_within(evidence.value, exact, 4.0 * evidence.error + 1e-12);
    assert!(trace.warnings().is_empty(), "{}", trace.summary());
}

#[test]
fn evidence_is_exact_for_conjugate_models() -> Result<()> {
    // Under a uniform prior, every count from 0 to n is equally likely.
    let trace = model! { p ~ Beta(1, 1); k ~ Binomial(200, p) observed(30) }?
        .smc()
        .seed(1)
        .run()?;
    assert_evidence(&trace, -201f64.ln());
    let sd = (31.0 * 171.0 / 203f64).sqrt() / 202.0;
    assert_moments(&trace, "p", 31.0 / 202.0, sd);
    assert!(
        !moments_match(&trace, "p", 30.0 / 200.0, sd),
        "that is the mean without the Jacobian"
    );

    let y = [3.0, -8.0, 12.0, 0.5, 7.0, -2.0, 4.0, 15.0];
    let trace = model! { m[8] ~ Normal(0, 10); y ~ Normal(m, 1) observed }?
        .smc()
        .seed(1)
        .run()?;
    assert_evidence(
        &trace,
        y.iter().map(|&y| normal_log_density(y, 0.0, 101.0)).sum(),
    );
    assert_moments(
        &trace,
        "m[2]",
        12.0 * 100.0 / 101.0,
        (100.0f64 / 101.0).sqrt(),
    );
    Ok(())
}

#[test]
fn evidence_standard_error_is_calibrated() -> Result<()> {
    let model = model! { a ~ Normal(0, 30); b ~ Normal(a, 40); y ~ Normal(b, 0.1) observed(20) }?;
    let exact = normal_log_density(20.0, 0.0, 2500.01);
    let compute_z_score = |seed| {
        model
            .smc()
            .particles(200)
            .seed(seed)
            .run()?
            .log_evidence()
            .map(|evidence| (evidence.value - exact) / evidence.error)
    };
    let z_scores = (0..60).map(compute_z_score).collect::<Result<Vec<f64>>>()?;
    assert_within(z_scores.iter().sum::<f64>() / 60.0, 0.0, 4.0 / 60f64.sqrt());
    assert_within(
        (z_scores.iter().map(|z| z * z).sum::<f64>() / 60.0).sqrt(),
        1.0,
        4.0 / 120f64.sqrt(),
    );
    Ok(())
}

#[test]
fn distant_modes_have_correct_weights() -> Result<()> {
    // The mode with less mass has the higher density. The modes are 80 of its standard deviations
    // apart on each axis.
    let model = model! {
        x[3] ~ Normal(0, 10);
        potential modes = log_add_exp(
            ln(0.1) + sum(logp(Normal(-8, 0.2), x)),
            ln(0.9) + sum(logp(Normal(8, 1), x))
        );
        left := less(x[0], 0)
    }?;
    let left = 0.1 * (3.0 * normal_log_density(-8.0, 0.0, 100.04)).exp();
    let right = 0.9 * (3.0 * normal_log_density(8.0, 0.0, 101.0)).exp();
    let left_weight = left / (left + right);
    // During tempering, the smaller mode falls below 1% of the mass, so a single run may lose it.
    for seed in 0..3 {
        let trace = model.smc().seed(seed).run()?;
        assert_evidence(&trace, (left + right).ln());
        assert_moments(
            &trace,
            "left",
            left_weight,
            (left_weight * (1.0 - left_weight)).sqrt(),
        );
        assert_within(
            trace.draws("x[0]")?.probability(|x| x < 0.0),
            left_weight,
            0.02,
        );
    }
    Ok(())
}

#[test]
fn constrained_discrete_and_missing_values_are_exact() -> Result<()> {
    let run = |model: Result<Model>| model?.smc().particles(1000).seed(1).run();
    let trace = run(model! {
        a ~ Uniform(0, 2);
        b ~ Uniform(0, a);
        m[2] ~ Normal(0, 1).ordered();
        w ~ Dirichlet([1, 1, 2])
    })?;
    assert_evidence(&trace, 0.0);
    assert_moments(&trace, "b", 0.5, 0.440959);
    assert_moments(&trace, "m[1]", PI.sqrt().recip(), 0.825645);
    assert_moments(&trace, "w[2]", 0.5, 0.05f64.sqrt());

    // The likelihood is zero on nine tenths of the prior mass.
    assert_evidence(
        &run(model! { top ~ Uniform(0, 10); y ~ Uniform(0, top) observed(9) })?,
        (0.1 * (10.0f64 / 9.0).ln()).ln(),
    );

    // Thinning splits a Poisson count into two independent ones.
    let trace = run(model! { n ~ Poisson(10); k ~ Binomial(n, 0.3) observed(2) })?;
    assert_evidence(&trace, 4.5f64.ln() - 3.0);
    assert_moments(&trace, "n", 9.0, 7f64.sqrt());
    assert_eq!(trace.draws("n")?.probability(|n| n.fract() == 0.0), 1.0);

    let y = [Some(1.5), None, Some(2.5)];
    let trace = run(model! { m ~ Normal(0, 10); y ~ Normal(m, 1) observed })?;
    assert_evidence(
        &trace,
        normal_log_density(1.5, 0.0, 101.0) + normal_log_density(2.5, 150.0 / 101.0, 201.0 / 101.0),
    );
    assert_moments(&trace, "y[1]", 1.990050, 0.705346f64.hypot(1.0));
    Ok(())
}

#[test]
fn smc_is_accurate_under_bad_scaling_and_heavy_tails() -> Result<()> {
    // The sum of two Cauchy variables is a Cauchy with the sum of their scales.
    let model = model! {
        a ~ Normal(0, 1e-8);
        b ~ Normal(0, 1e8);
        c ~ Cauchy(0, 100);
        y ~ Cauchy(c, 1) observed(50)
    }?;
    let trace = model.smc().seed(1).run()?;
    assert_evidence(&trace, (101.0 / PI / (101.0 * 101.0 + 2500.0)).ln());
    assert_moments(&trace, "a", 0.0, 1e-8);
    assert_moments(&trace, "b", 0.0, 1e8);
    Ok(())
}

#[test]
fn narrow_mode_lost_in_tempering_is_recovered() -> Result<()> {
    // Each mode's basin has half of the prior mass, but at inverse temperature 0.01 the narrow mode
    // has less than 1e-9 of the mass.
    for weight in [0.3f64, 0.9999] {
        let model = model! {
            x[6] ~ Normal(0, 5);
            left := less(x[0], 0);
            let narrow = ln(weight) + sum(logp(Normal(-6, 0.01), x));
            potential modes = select(left, narrow, ln(1 - weight) + sum(logp(Normal(6, 1), x)))
        }?;
        let left = weight * (6.0 * normal_log_density(-6.0, 0.0, 25.0001)).exp();
        let right = (1.0 - weight) * (6.0 * normal_log_density(6.0, 0.0, 26.0)).exp();
        let trace = model.smc().seed(1).run()?;
        assert_evidence(&trace, (left + right).ln());
        assert_within(trace.draws("left")?.mean(), left / (left + right), 0.02);
    }

    // Here a discrete latent selects the mode.
    let model = model! {
        z ~ Bernoulli(0.5);
        x[6] ~ Normal(0, 5);
        y ~ Normal(x, [1, 0.01][z]) observed([0; 6])
    }?;
    let [wide, narrow] =
        [26.0, 25.0001].map(|variance| 0.5 * (6.0 * normal_log_density(0.0, 0.0, variance)).exp());
    let trace = model.smc().seed(1).run()?;
    assert_evidence(&trace, (wide + narrow).ln());
    assert_within(trace.draws("z")?.mean(), narrow / (wide + narrow), 0.02);
    Ok(())
}

#[test]
fn evidence_includes_prior_draws_that_round_to_a_bound() -> Result<()> {
    // A third of these priors' draws round to a bound, and nearly all of the posterior mass is near
    // that bound.
    let trace = model! { p ~ Beta(0.01, 0.01); k ~ Binomial(3, p) observed(3) }?
        .smc()
        .seed(1)
        .run()?;
    assert_evidence(&trace, (0.5 * 1.01 / 1.02 * 2.01 / 2.02f64).ln());
    let trace = model! { rate ~ Gamma(0.001, 0.001); k ~ Poisson(rate) observed(0) }?
        .smc()
        .seed(1)
        .run()?;
    assert_evidence(&trace, -0.001 * 1001f64.ln());
    // Here the likelihood is zero at those draws.
    let trace = model! { rate ~ Gamma(0.001, 1); k ~ Poisson(rate) observed(1) }?
        .smc()
        .seed(1)
        .run()?;
    assert_evidence(&trace, 0.001f64.ln() - 1.001 * 2f64.ln());
    let trace = model! { w ~ Dirichlet([1e-3; 3]); k ~ Categorical(w) observed(0) }?
        .smc()
        .seed(1)
        .run()?;
    assert_evidence(&trace, -3f64.ln());
    Ok(())
}

#[test]
fn draws_are_independent_of_thread_count() -> Result<()> {
    let model =
        model! { m ~ Normal(0, 5); s ~ HalfNormal(1); y ~ Normal(m, s) observed([1, 2, 4]) }?;
    let sample_with = |threads, seed| {
        model
            .smc()
            .chains(2)
            .particles(501)
            .threads(threads)
            .seed(seed)
            .run()?
            .draws("s")
    };
    let draws = sample_with(1, 1)?;
    assert_eq!(draws.as_slice(), sample_with(6, 1)?.as_slice());
    assert_ne!(draws.chains()[0], draws.chains()[1]);
    assert_ne!(draws.chains()[1], sample_with(1, 2)?.chains()[0]);
    Ok(())
}

#[test]
fn unsupported_models_and_settings_are_rejected() -> Result<()> {
    let error = model! { m ~ Flat(); y ~ Normal(m, 1) observed(1) }?
        .smc()
        .run()
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.variable()),
        (ErrorKind::Improper, Some("m"))
    );
    let zero_density_model = model! { m ~ Normal(0, 1); y ~ Normal(ln(m - 50), 1) observed(1) }?;
    assert_eq!(
        zero_density_model
            .smc()
            .particles(50)
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Start
    );
    assert_eq!(
        zero_density_model
            .smc()
            .particles(3)
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Settings
    );
    assert_eq!(
        zero_density_model.smc().chains(0).run().unwrap_err().kind(),
        ErrorKind::Settings
    );
    assert_eq!(
        zero_density_model
            .smc()
            .particles(usize::MAX)
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Limit
    );
    Ok(())
}
