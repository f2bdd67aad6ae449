//! The samplers, against posteriors with known moments.

#[path = "../common/mod.rs"]
mod common;
mod densities;
mod edge_cases;
mod fixed_metropolis;
mod hierarchies;
mod known_answers;
mod series;
mod settings;
mod user_kernels;

use priory::prelude::*;

use crate::common::adaptive_kernels;

fn run_adaptive_kernels(model: &Model) -> impl Iterator<Item = Trace> {
    adaptive_kernels()
        .into_iter()
        .map(|kernel| model.sampler().kernel(kernel).seed(1).run().unwrap())
}

/// A sampling method: MCMC with a kernel, or SMC.
#[derive(Clone)]
enum InferenceMethod {
    Mcmc(Kernel),
    Smc,
}

impl InferenceMethod {
    /// Lists every method. Delayed acceptance appears twice: with only its emulator, and with the
    /// model as its own surrogate.
    fn all(model: &Model) -> impl Iterator<Item = Self> + use<> {
        let delayed = [
            DelayedAcceptance::default().into(),
            DelayedAcceptance::new(model.clone()).into(),
        ];
        adaptive_kernels()
            .into_iter()
            .chain(delayed)
            .map(Self::Mcmc)
            .chain([Self::Smc])
    }

    fn kernels(model: &Model) -> impl Iterator<Item = Kernel> + use<> {
        Self::all(model).filter_map(|method| {
            if let Self::Mcmc(kernel) = method {
                Some(kernel)
            } else {
                None
            }
        })
    }

    fn run(&self, model: &Model, seed: u64, threads: usize) -> priory::Result<Trace> {
        match self {
            Self::Mcmc(kernel) => model
                .sampler()
                .kernel(kernel.clone())
                .seed(seed)
                .threads(threads)
                .run(),
            Self::Smc => model.smc().seed(seed).threads(threads).run(),
        }
    }
}

fn run_all_methods(model: &Model) -> impl Iterator<Item = Trace> {
    InferenceMethod::all(model).map(|method| method.run(model, 1, 2).unwrap())
}

/// Returns the larger of the errors in the mean and the sd of `name`, in units of MCSE. Asserts
/// that the bulk ESS exceeds 400, so that the test has power.
fn max_mcse_z_score(trace: &Trace, name: &str, mean: f64, sd: f64) -> f64 {
    let summary = trace.summary();
    let row = summary.row(name).unwrap();
    assert!(
        row.ess_bulk > 400.0,
        "the bulk ESS must exceed 400, with kernel {}:\n{summary}",
        trace.info().kernel
    );
    ((row.mean - mean).abs() / row.mcse_mean).max((row.sd - sd).abs() / row.mcse_sd)
}

#[track_caller]
fn assert_posterior_moments(trace: &Trace, name: &str, mean: f64, sd: f64) {
    let kernel = &trace.info().kernel;
    assert!(
        max_mcse_z_score(trace, name, mean, sd) < 4.0,
        "{name} should be {mean} (sd {sd}), by {kernel}:\n{}",
        trace.summary()
    );
}

#[track_caller]
fn assert_moments_or_warning(trace: &Trace, name: &str, mean: f64, sd: f64) {
    let warned = trace
        .warnings()
        .iter()
        .any(|warning| warning.variables().iter().any(|variable| variable == name));
    assert!(
        warned || max_mcse_z_score(trace, name, mean, sd) < 4.0,
        "by {}:\n{}",
        trace.info().kernel,
        trace.summary()
    );
}

/// Asserts that the draws of `mu` are independent of the thread count, and that no two chains share
/// a draw, even across consecutive seeds.
#[track_caller]
fn assert_reproducible(method: &InferenceMethod, model: &Model) {
    let draws = |seed, threads| {
        method
            .run(model, seed, threads)
            .unwrap()
            .draws("mu")
            .unwrap()
    };
    let first = draws(7, 1);
    let next = draws(8, 2);
    assert_eq!(first.as_slice(), draws(7, 4).as_slice());
    let all = [first.chains(), next.chains()].concat();
    for (index, chain) in all.iter().enumerate() {
        assert!(
            all[..index]
                .iter()
                .all(|other| other.iter().all(|draw| !chain.contains(draw)))
        );
    }
}

fn foundry_model() -> Model {
    let y = [1055, 1053, 1226, 967, 980, 1049, 1040, 1051, 1002, 1057];
    model! { mu ~ Normal(1000, 100); sigma ~ Exponential(0.01); y ~ Normal(mu, sigma) observed }
        .unwrap()
}

/// Eight successes in ten trials. The posterior is Beta(13, 4).
fn beta_binomial_model() -> Model {
    model! { p ~ Beta(5, 2); k ~ Binomial(10, p) observed(8) }.unwrap()
}

/// The mean and the standard deviation of Beta(13, 4).
const BETA_BINOMIAL_MOMENTS: (f64, f64) = (13.0 / 17.0, 0.099_980_77);
