//! Cancellation and progress in SMC, ABC, MAP and Laplace, and modes on or near a bound.

mod boundary_modes;
mod cancellation;
mod progress;

use priory::prelude::*;
use priory::{Result, Rng};
use rand::RngExt;
use rand_distr::StandardNormal;

const EPSILON: f64 = 0.05;

/// A normal mean whose likelihood is a black box, which calls `on_call`.
fn build_black_box_model(on_call: impl Fn() + Send + Sync + 'static) -> Result<Model> {
    let log_likelihood = move |mean: &[f64]| {
        on_call();
        -8.0 * (mean[0] - 2.0).powi(2)
    };
    model! { mean ~ Normal(0, 1); potential likelihood = black_box({log_likelihood}, mean) }
}

/// A normal mean with one simulated observation, of 2. The simulator calls `on_call`.
fn build_simulator_model(on_call: impl Fn() + Send + Sync + 'static) -> Result<Model> {
    let simulate = move |rng: &mut Rng, mean: &[f64]| {
        on_call();
        vec![mean[0] + 0.5 * rng.sample::<f64, _>(StandardNormal)]
    };
    model! { mean ~ Normal(0, 1); y ~ Simulator({simulate}, mean, EPSILON) observed(2) }
}

/// The options that select ABC-SMC, rejection ABC and ABC-MCMC.
const ABC_ALGORITHMS: [fn(Abc) -> Abc; 3] = [std::convert::identity, Abc::rejection, Abc::mcmc];
