//! Discrete latents that can change only together with continuous ones.

use priory::prelude::*;

use crate::{assert_mean, assert_mean_and_variance, sample_model};

const JUMP_NOTE: &str = "move jointly";

/// The log density of `x` under `Normal(0, sd)`, without the constant.
fn log_normal_density(x: f64, sd: f64) -> f64 {
    -0.5 * (x / sd).powi(2) - sd.ln()
}

fn normalize_log_weights(log_weights: &[f64]) -> Vec<f64> {
    let max = log_weights.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = log_weights.iter().map(|w| (w - max).exp()).sum();
    log_weights
        .iter()
        .map(|w| (w - max).exp() / total)
        .collect()
}

fn has_jumps(trace: &Trace) -> bool {
    let notes = &trace.info().notes;
    notes.iter().any(|note| note.contains(JUMP_NOTE))
}

fn sample_without_warnings(model: &Model) -> Trace {
    let trace = sample_model(model);
    assert_eq!(trace.warnings(), [], "{:?}", trace.info().notes);
    trace
}

/// The posterior log odds are 212, but `z` is 0 in most draws from the prior.
#[test]
fn indicator_leaves_a_value_without_mass() {
    let y = [1.0; 5];
    let model =
        model! { z ~ Bernoulli(0.001); b[5] ~ Normal(0, 100); y ~ Normal(z * b, 0.1) observed };
    let trace = sample_without_warnings(&model.unwrap());
    assert_eq!(trace.draws("z").unwrap().mean(), 1.0);
    assert_mean_and_variance(&trace, "b[0]", 1.0, 0.1);
}

/// With `z = 1` the density is high along a narrow ridge, whose marginal scales are wide.
#[test]
fn ridge_is_weighed_by_its_mass() {
    let y = [0.32; 10];
    let model = model! {
        z ~ Bernoulli(0.5);
        a[10] ~ Normal(0, 10);
        b[10] ~ Normal(0, 10);
        y ~ Normal(z * (a + b), 0.1) observed
    };
    let log_weights = [0.1, 200.01f64.sqrt()].map(|sd| 10.0 * log_normal_density(0.32, sd));
    let trace = sample_without_warnings(&model.unwrap());
    assert_mean(&trace, "z", normalize_log_weights(&log_weights)[1]);
}

fn build_model_choice() -> Model {
    model! {
        k ~ Categorical([0.2, 0.3, 0.5]);
        b[3] ~ Normal(0, [100, 200, 50]);
        y ~ Normal(b[k], 0.001) observed(30.0)
    }
    .unwrap()
}

#[test]
fn categorical_selects_models_in_proportion_to_their_evidence() {
    let log_weights = [(0.2f64, 100.0), (0.3, 200.0), (0.5, 50.0)]
        .map(|(prior, sd)| prior.ln() + log_normal_density(30.0, sd));
    let probabilities = normalize_log_weights(&log_weights);
    let kernels: [priory::infer::kernel::Kernel; 3] = [
        Default::default(),
        Nuts::default().into(),
        Metropolis::default().into(),
    ];
    for kernel in kernels {
        let model = build_model_choice();
        let trace = model.sampler().kernel(kernel).seed(1).run().unwrap();
        assert!(has_jumps(&trace));
        assert_mean(&trace, "k", probabilities[1] + 2.0 * probabilities[2]);
        assert_mean(&trace, "b[2]", 30.0 * probabilities[2]);
    }
}

#[test]
fn jumps_are_added_in_a_warmup_of_fixed_length() {
    let model = build_model_choice();
    let trace = model.sampler().warmup(300).seed(1).run().unwrap();
    assert!(has_jumps(&trace));
    assert_eq!(trace.info().warmup, 300);
    assert_eq!(trace.warnings(), []);
}

/// There are too many indicators for a table, and two of them explain the same observation.
#[test]
fn many_indicators_flip_with_their_coefficients() {
    const SD: f64 = 0.001;
    let y: Vec<f64> = (0..28)
        .map(|row| SD * [0.0, 4.0, 4.5, 50.0][row % 4])
        .collect();
    let model = model! {
        z[30] ~ Bernoulli(0.5);
        b[30] ~ Normal(0, 10);
        let effect = z * b;
        y ~ Normal(effect[2..], SD) observed;
        shared ~ Normal(effect[0] + effect[1], SD) observed(1.0)
    };
    let trace = sample_without_warnings(&model.unwrap());
    for row in [1, 2] {
        let log_weights = [SD, SD.hypot(10.0)].map(|sd| log_normal_density(y[row], sd));
        let name = format!("z[{}]", row + 2);
        assert_mean(&trace, &name, normalize_log_weights(&log_weights)[1]);
    }
    assert_eq!(trace.draws("z[5]").unwrap().mean(), 1.0);
    let [one, both] = [100f64, 200.0].map(|v| log_normal_density(1.0, v.sqrt()).exp());
    assert_mean(&trace, "z[0]", (one + both) / (2.0 * one + both));
}

/// Either of two rare predictors explains the data, and states with both or neither have no mass.
#[test]
fn interchangeable_indicators_swap() {
    let y = [0.0; 28];
    let model = model! {
        z[30] ~ Bernoulli(1e-6);
        b[30] ~ Normal(0, 10);
        let effect = z * b;
        y ~ Normal(effect[2..], 0.01) observed;
        shared ~ Normal(effect[0] + 3 * effect[1], 0.01) observed(1.0)
    };
    let log_weights = [10.0, 30.0].map(|sd| log_normal_density(1.0, sd));
    let trace = sample_without_warnings(&model.unwrap());
    assert_mean(&trace, "z[1]", normalize_log_weights(&log_weights)[1]);
}

#[test]
fn unbounded_count_moves_along_a_ridge() {
    let model = model! {
        count ~ Poisson(20);
        size ~ Normal(0, 5);
        total ~ Normal(count * size, 0.01) observed(200.0)
    };
    let mut log_prior = 0.0;
    let mut log_weights = Vec::new();
    for count in (1..100).map(f64::from) {
        log_prior += (20.0 / count).ln();
        log_weights.push(log_prior + log_normal_density(200.0, (5.0 * count).hypot(0.01)));
    }
    let probabilities = normalize_log_weights(&log_weights);
    let mean = (1..)
        .zip(probabilities)
        .map(|(count, p)| f64::from(count) * p);
    assert_mean(
        &sample_without_warnings(&model.unwrap()),
        "count",
        mean.sum(),
    );
}

/// The series is symmetric, so its two steps are equally good change points.
#[test]
fn change_point_crosses_between_two_steps() {
    let times: Vec<usize> = (0..30).collect();
    let y: Vec<f64> = times
        .iter()
        .map(|&time| f64::from(time / 10 == 1))
        .collect();
    let model = model! {
        switch ~ DiscreteUniform(1, 29);
        level[2] ~ Normal(0, 10);
        y ~ Normal(select(less(times, switch), level[0], level[1]), 0.05) observed
    };
    assert_mean(&sample_without_warnings(&model.unwrap()), "switch", 15.0);
}

#[test]
fn well_separated_mixture_needs_no_jumps_or_warnings() {
    let y: Vec<f64> = (0..60)
        .map(|row| f64::from(row % 2) * 30.0 + f64::from(row % 5 - 2))
        .collect();
    let model = model! {
        mu[2] ~ Normal([0, 30], 3);
        z[60] ~ Bernoulli(0.5);
        y ~ Normal(mu[z], 1.4) observed
    };
    assert!(!has_jumps(&sample_without_warnings(&model.unwrap())));
}

/// With `z = 1` the density has a cusp, so no Gaussian estimates its mass.
#[test]
fn constant_indicator_with_unknown_alternative_is_reported() {
    let model = model! {
        z ~ Bernoulli(0.001);
        b[4] ~ Normal(0, 100);
        potential cusp = z * (100 - 3000 * sum(sqrt(abs(b - 1))))
    };
    let trace = model.unwrap().sampler().draws(200).seed(1).run().unwrap();
    let warnings = trace.warnings();
    assert!(
        warnings.iter().any(|warning| warning.variables() == ["z"]),
        "{warnings:?} {:?}\n{}",
        trace.info().notes,
        trace.summary()
    );
}

/// A detection forces presence at its site, and that forces the availability of its species.
#[test]
fn initial_state_satisfies_forced_indicators() {
    let species: Vec<usize> = (0..120).map(|row| row / 3).collect();
    let y: Vec<u32> = (0..120).map(|row| u32::from(row < 117)).collect();
    let model = model! {
        available[40] ~ Bernoulli(0.3);
        present[120] ~ Bernoulli(0.2 * available[species]);
        y ~ Bernoulli(0.5 * present) observed
    };
    let trace = sample_model(&model.unwrap());
    assert_eq!(trace.draws("available[0]").unwrap().mean(), 1.0);
    let weight = 0.3 * 0.9f64.powi(3);
    assert_mean(&trace, "available[39]", weight / (weight + 0.7));
}

#[test]
fn jumps_are_independent_of_thread_count_and_resume_exactly() {
    let model = build_model_choice();
    let path = std::env::temp_dir().join(format!("priory-jumps-{}", std::process::id()));
    let sampler = || model.sampler().seed(2);
    let expected = sampler().draws(1200).threads(1).run().unwrap();
    sampler().draws(1100).checkpoint(&path).run().unwrap();
    let resumed = sampler().draws(1200).threads(4).checkpoint(&path).run();
    std::fs::remove_dir_all(&path)
        .or_else(|_| std::fs::remove_file(&path))
        .unwrap();
    assert_eq!(
        resumed.unwrap().elements("b").unwrap(),
        expected.elements("b").unwrap()
    );
}

/// The conditional distributions are not normal, so every jump relies on its acceptance ratio.
#[test]
fn jumps_are_calibrated() {
    let build_model = |y: Option<&[f64]>| {
        model! {
            z[2] ~ Bernoulli(0.5);
            b[2] ~ LogNormal(0, 1);
            noise ~ LogNormal(-2, 0.4);
            y ~ Normal(z * b, noise) observed;
            fit := sum(logp(Normal(z * b, noise), y))
        }
    };
    let fit = |simulated: &Simulated| {
        let sampler = build_model(Some(simulated.values("y")?))?.sampler();
        sampler.chains(2).draws(200).seed(simulated.seed()).run()
    };
    let calibrator = build_model(None).unwrap().calibration();
    let calibration = calibrator
        .simulations(200)
        .draws(7)
        .seed(1)
        .run(fit)
        .unwrap();
    assert!(calibration.p_value() > 0.001, "{calibration}");
}

#[test]
fn linked_indicators_change_together() {
    let model = model! {
        a ~ Bernoulli(0.1);
        b ~ Bernoulli(0.1);
        gap ~ Normal(a - b, 0.01) observed(0.0);
        total ~ Normal(a + b, 0.45) observed(1.5)
    };
    let log_weights = [(0.81f64, 1.5), (0.01, 0.5)]
        .map(|(prior, residual)| prior.ln() + log_normal_density(residual, 0.45));
    let trace = sample_without_warnings(&model.unwrap());
    assert_mean(&trace, "a", normalize_log_weights(&log_weights)[1]);
}

/// While `z` is 0, the mode of `b` is the cusp of its prior.
#[test]
fn indicator_of_a_laplace_coefficient_mixes() {
    let model =
        model! { z ~ Bernoulli(0.5); b ~ Laplace(0, 100); y ~ Normal(z * b, 0.1) observed(0.4) };
    // The evidence for `z = 1` is the prior density at 0.4, to a relative error of 1e-6.
    let log_evidence = (std::f64::consts::TAU.sqrt() / 200.0).ln() - 0.004;
    let log_weights = [log_normal_density(0.4, 0.1), log_evidence];
    let trace = sample_without_warnings(&model.unwrap());
    assert_mean(&trace, "z", normalize_log_weights(&log_weights)[1]);
}

/// There are too many continuous coordinates for a table.
#[test]
fn indicator_switches_hundreds_of_coefficients() {
    let y = [1.0; 200];
    let model =
        model! { z ~ Bernoulli(1e-4); b[200] ~ Normal(0, 10); y ~ Normal(z * b, 0.1) observed };
    let trace = sample_model(&model.unwrap());
    assert_eq!(trace.draws("z").unwrap().mean(), 1.0);
    assert_mean(&trace, "b[0]", 1.0 / 1.0001);
}
