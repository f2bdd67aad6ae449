//! Approximate Bayesian computation by ABC-SMC, rejection and ABC-MCMC.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use priory::prelude::*;
use priory::{ErrorKind, Result, Rng};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::common::{assert_moments, assert_within, has_warning_containing, moments_match};

const Y: [f64; 4] = [1.2, 2.9, 1.6, 2.3];

fn draw_standard_normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}

fn simulate_normals(rng: &mut Rng, mu: &[f64]) -> Vec<f64> {
    (0..4).map(|_| mu[0] + draw_standard_normal(rng)).collect()
}

fn summarize_mean(values: &[f64]) -> Vec<f64> {
    vec![values.iter().sum::<f64>() / values.len() as f64]
}

/// The mean is sufficient, and the exact posterior has mean 1.6 and variance 0.2.
fn normal_mean_model(epsilon: f64) -> Result<Model> {
    model! {
        mu ~ Normal(0, 1);
        y ~ Simulator({simulate_normals}, mu, epsilon).summary({summarize_mean}) observed(Y)
    }
}

fn abc_schemes(model: &Model) -> [Abc; 3] {
    [model.abc(), model.abc().rejection(), model.abc().mcmc()].map(|abc| abc.seed(1))
}

#[test]
fn every_scheme_converges_to_exact_posterior() -> Result<()> {
    let mut simulation_counts = Vec::new();
    for abc in abc_schemes(&normal_mean_model(0.03)?) {
        let trace = abc.run()?;
        assert_moments(&trace, "mu", 1.6, 0.2f64.sqrt());
        assert!(
            !moments_match(&trace, "mu", 2.0, 0.5),
            "that is the posterior without the prior"
        );
        assert!(trace.warnings().is_empty(), "{}", trace.summary());
        assert_eq!(
            trace
                .statistic("distance")?
                .probability(|distance| distance <= 0.03),
            1.0
        );
        simulation_counts.push(trace.info().figures["simulations"]);
    }
    assert!(
        simulation_counts[0] < simulation_counts[1] / 4.0,
        "ABC-SMC should need far fewer calls than rejection: {simulation_counts:?}"
    );
    assert!(!moments_match(
        &normal_mean_model(0.7)?.abc().seed(1).run()?,
        "mu",
        1.6,
        0.2f64.sqrt()
    ));
    Ok(())
}

#[test]
fn smc_and_mcmc_schemes_give_no_warnings_across_seeds() -> Result<()> {
    let model = normal_mean_model(0.1)?;
    for (abc, seed) in (0..20).flat_map(|seed| [(model.abc(), seed), (model.abc().mcmc(), seed)]) {
        let trace = abc.seed(seed).run()?;
        assert!(
            trace.warnings().is_empty(),
            "{} with seed {seed}:\n{}",
            trace.info().kernel,
            trace.summary()
        );
    }
    Ok(())
}

#[test]
fn mcmc_settings_are_rejected() -> Result<()> {
    let sampler = normal_mean_model(0.3)?.sampler();
    let directory = tempfile::tempdir()?;
    let base = || sampler.clone();
    let settings = [
        (base().initial(Point::new().with("mu", 1)), "`initial`"),
        (base().warmup(10), "`warmup`"),
        (base().keep_warmup(true), "`keep_warmup`"),
        (base().chain_numbers(4..8), "`chain_numbers`"),
        (base().thin(2), "`thin`"),
        (base().store(["mu"]), "`store`"),
        (base().until(Target::ess(100)), "`until`"),
        (
            base().checkpoint(directory.path().join("run")),
            "`checkpoint`",
        ),
    ];
    // Cancellation is passed on to ABC.
    let error = base().deadline(Instant::now()).run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
    for (sampler, fragment) in settings {
        let error = sampler.run().unwrap_err();
        assert_eq!(
            (error.kind(), error.variable()),
            (ErrorKind::Settings, Some("y")),
            "{error}"
        );
        assert!(error.message().contains(fragment), "{error}");
    }
    let mut csv_bytes = Vec::new();
    for error in [
        sampler.run_open().err(),
        sampler.stream(|_| Ok(())).err(),
        sampler.stream_csv(&mut csv_bytes).err(),
    ] {
        let error = error.unwrap();
        assert_eq!(
            (error.kind(), error.variable()),
            (ErrorKind::Unsupported, Some("y")),
            "{error}"
        );
    }
    assert!(csv_bytes.is_empty() && directory.path().read_dir()?.next().is_none());
    Ok(())
}

#[test]
fn zero_tolerance_on_counts_gives_exact_posterior() -> Result<()> {
    let simulate_binomial = |rng: &mut Rng, parameters: &[f64]| {
        vec![
            (0..parameters[0] as usize)
                .filter(|_| rng.random_bool(parameters[1]))
                .count() as f64,
        ]
    };
    let model =
        model! { p ~ Beta(2, 2); k ~ Simulator({simulate_binomial}, [20, p], 0) observed(15) }?;
    for abc in abc_schemes(&model) {
        assert_moments(
            &abc.run()?,
            "p",
            17.0 / 24.0,
            (17.0 * 7.0 / 25f64).sqrt() / 24.0,
        );
    }
    let model =
        model! { n ~ Poisson(10); k ~ Simulator({simulate_binomial}, [n, 0.3], 0) observed(2) }?;
    assert_moments(&model.abc().seed(1).run()?, "n", 9.0, 7f64.sqrt());
    Ok(())
}

#[test]
fn summaries_on_different_scales_have_equal_weight() -> Result<()> {
    let simulate_pair = |rng: &mut Rng, parameters: &[f64]| {
        vec![
            1e-6 * (parameters[0] + draw_standard_normal(rng)),
            1e6 * (parameters[1] + draw_standard_normal(rng)),
        ]
    };
    let y = [1e-6, -2e6];
    let chebyshev_distance =
        |a: &[f64], b: &[f64]| (1e6 * (a[0] - b[0])).abs().max(1e-6 * (a[1] - b[1]).abs());
    let models = [
        model! { m[2] ~ Normal(0, 1); y ~ Simulator({simulate_pair}, m, 0.2) observed }?,
        model! {
            m[2] ~ Normal(0, 1);
            y ~ Simulator({simulate_pair}, m, [0.2e-6, 0.2e6]) observed
        }?,
        model! {
            m[2] ~ Normal(0, 1);
            y ~ Simulator({simulate_pair}, m, 0.2).distance({chebyshev_distance}) observed
        }?,
    ];
    for model in models {
        let trace = model.abc().draws(500).seed(1).run()?;
        assert_moments(&trace, "m[0]", 0.5, 0.5f64.sqrt());
        assert_moments(&trace, "m[1]", -1.0, 0.5f64.sqrt());
    }
    Ok(())
}

#[test]
fn simulators_combine_with_other_likelihood_terms() -> Result<()> {
    let simulate_one_normal = |rng: &mut Rng, mu: &[f64]| vec![mu[0] + draw_standard_normal(rng)];
    let model = model! {
        mu ~ Normal(0, 1);
        direct ~ Normal(mu, 0.5) observed(-1);
        y ~ Simulator({simulate_normals}, mu, 0.1).summary({summarize_mean}) observed(Y);
        z ~ Simulator({simulate_one_normal}, mu, 0.2) observed(1)
    }?;
    assert_moments(
        &model.abc().draws(200).budget(5_000_000).seed(1).run()?,
        "mu",
        0.5,
        0.1f64.sqrt(),
    );
    Ok(())
}

#[test]
fn both_modes_keep_their_weights() -> Result<()> {
    let simulate_square =
        |rng: &mut Rng, x: &[f64]| vec![x[0] * x[0] + 0.5 * draw_standard_normal(rng)];
    let trace = model! { x ~ Normal(2, 5); y ~ Simulator({simulate_square}, x, 0.1) observed(25) }?
        .abc()
        .seed(1)
        .run()?;
    assert_within(
        trace.draws("x")?.probability(|x| x < 0.0),
        1.0 / (1.0 + 0.8f64.exp()),
        0.03,
    );
    Ok(())
}

#[test]
fn budget_is_respected_and_exhaustion_warns() -> Result<()> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let counting_simulator = move |rng: &mut Rng, mu: &[f64]| {
        counter.fetch_add(1, Ordering::Relaxed);
        if mu[0] < 0.0 {
            vec![f64::NAN; 4]
        } else {
            simulate_normals(rng, mu)
        }
    };
    let model =
        model! { mu ~ Normal(0, 1); y ~ Simulator({counting_simulator}, mu, 1e-6) observed(Y) }?;
    for abc in abc_schemes(&model) {
        let trace = abc.draws(100).budget(20_000).run()?;
        let call_count = calls.swap(0, Ordering::Relaxed);
        let statistics = &trace.info().figures;
        assert!(
            call_count <= 20_000
                && statistics["simulations"] == call_count as f64
                && statistics["failed_simulations"] > 0.0,
            "{call_count}, {statistics:?}"
        );
        assert!(
            has_warning_containing(&trace, "budget of 20000"),
            "{}",
            trace.summary()
        );
        assert_eq!(
            trace
                .statistic("distance")?
                .probability(|distance| distance <= statistics["tolerance"]),
            1.0
        );
        assert_eq!(trace.draws("mu")?.probability(|mu| mu < 0.0), 0.0);
    }
    assert_eq!(
        model.abc().budget(100).run().unwrap_err().kind(),
        ErrorKind::Settings
    );
    Ok(())
}

#[test]
fn draws_are_independent_of_thread_count() -> Result<()> {
    for abc in abc_schemes(&normal_mean_model(0.3)?) {
        let sample_with = |threads, seed| {
            abc.clone()
                .draws(101)
                .threads(threads)
                .seed(seed)
                .run()?
                .draws("mu")
        };
        assert_eq!(sample_with(1, 1)?.as_slice(), sample_with(4, 1)?.as_slice());
        assert_ne!(sample_with(1, 1)?.as_slice(), sample_with(1, 2)?.as_slice());
    }
    Ok(())
}

#[test]
fn sample_dispatches_to_abc_and_other_methods_reject_simulators() -> Result<()> {
    let model = normal_mean_model(0.05)?;
    assert_eq!(model.sample()?.info().kernel, "ABC-SMC");
    let trace = model.sampler().chains(2).draws(300).seed(1).run()?;
    assert_eq!(
        trace.draws("mu")?.as_slice(),
        model
            .abc()
            .chains(2)
            .draws(300)
            .seed(1)
            .run()?
            .draws("mu")?
            .as_slice()
    );
    let errors = [
        model.sampler().kernel(Nuts::default()).run().err(),
        model.sampler().kernel(Metropolis::default()).run().err(),
        model.smc().run().err(),
        model.laplace().run().err(),
        model.find_map().err(),
        model.logp(&Point::new().with("mu", 1)).err(),
        model! { y[4] ~ Simulator({simulate_normals}, 0, 1) }.err(),
    ];
    for error in errors.map(Option::unwrap) {
        assert_eq!(
            (error.kind(), error.variable()),
            (ErrorKind::Unsupported, Some("y")),
            "{error}"
        );
    }

    let replicates = model.predict(&trace).seed(1).run()?;
    assert_moments(&replicates, "y[3]", 1.6, 1.2f64.sqrt());
    Ok(())
}

#[test]
fn simulator_errors_name_the_variable() -> Result<()> {
    let panicking_simulator = |rng: &mut Rng, mu: &[f64]| {
        if mu[0] > 2.0 {
            panic!("too large")
        } else {
            simulate_normals(rng, mu)
        }
    };
    let failures = [
        (
            ErrorKind::Panic,
            model! { mu ~ Normal(0, 1); y ~ Simulator({panicking_simulator}, mu, 1) observed(Y) },
        ),
        (
            ErrorKind::Shape,
            model! { mu ~ Normal(0, 1); y ~ Simulator({simulate_normals}, mu, 1) observed([1, 2]) },
        ),
        (
            ErrorKind::Shape,
            model! { mu ~ Normal(0, 1); y ~ Simulator({simulate_normals}, mu, [1, 1]) observed(Y) },
        ),
        (
            ErrorKind::Parameter,
            model! { mu ~ Normal(0, 1); y ~ Simulator({simulate_normals}, mu, -1) observed(Y) },
        ),
        (
            ErrorKind::Unsupported,
            model! { mu ~ Normal(0, 1); y ~ Simulator({simulate_normals}, mu, mu) observed(Y) },
        ),
        (
            ErrorKind::Unsupported,
            model! {
                mu ~ Normal(0, 1);
                y ~ Simulator({simulate_normals}, mu, 1) observed([Some(1), None])
            },
        ),
        (
            ErrorKind::Unsupported,
            model! {
                mu ~ Normal(0, 1);
                y ~ Simulator({simulate_normals}, mu, 1).truncated(0, 9) observed(Y)
            },
        ),
        (
            ErrorKind::Improper,
            model! { y ~ Flat(); z ~ Simulator({simulate_normals}, y, 1) observed(Y) },
        ),
    ];
    for (kind, model) in failures {
        let error = model
            .and_then(|model| model.abc().seed(1).run())
            .unwrap_err();
        assert_eq!(
            (error.kind(), error.variable()),
            (kind, Some("y")),
            "{error}"
        );
    }
    let nan_model =
        model! { mu ~ Normal(0, 1); y ~ Simulator({|_, _| vec![f64::NAN]}, mu, 1) observed(1) }?;
    assert_eq!(
        nan_model.abc().budget(10_000).run().unwrap_err().kind(),
        ErrorKind::Convergence
    );
    assert_eq!(
        model! { mu ~ Normal(0, 1) }?
            .abc()
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Unsupported
    );
    Ok(())
}
