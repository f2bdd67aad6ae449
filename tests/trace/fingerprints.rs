//! A saved trace holds its model's fingerprint, which later versions must reproduce to accept it.

use priory::Result;
use priory::prelude::*;

/// Models that between them use every kind of operation that a fingerprint hashes.
fn build_models() -> Result<Vec<Model>> {
    let x = [0.5, 1.0, 2.0, 3.5];
    let y = [1.2, 0.7, 2.9, 3.1];
    let group = [0usize, 1, 1, 0];
    Ok(vec![
        model! {
            tau ~ HalfNormal(1);
            a[2] ~ Normal(mu = 0, sigma = tau);
            shifted := -a[group] + 2.5 * sqrt(x) / tau;
            y ~ StudentT(4, shifted, 1) observed
        }?,
        model! {
            decay ~ Beta(2, 2);
            let level = scan(0.0, x, |previous, value| value + decay * previous);
            let solution = ode(1.0, 0, x, |_t, state| -decay * state);
            y ~ Normal(level + solution, 1) observed
        }?,
        model! {
            length ~ LogNormal(0, 1);
            z[4] ~ Normal(0, 1);
            y ~ Normal(dot(cholesky(add_diag(exp_quad_cov(x, 1, length), 0.01)), z), 1) observed
        }?,
        model! {
            shape ~ Gamma(2, 1);
            k ~ Categorical([0.3, 0.7]);
            p[2] ~ Normal(0, 1);
            potential fit = sum(logp(Gamma(shape, 2).truncated(0.1, 9), y)) + softmax(p)[k];
            potential counts = logp(Poisson(shape), 3) + logp(Bernoulli(sigmoid(shape)), 1)
        }?,
    ])
}

#[test]
fn fingerprints_equal_those_of_version_0_1_0() -> Result<()> {
    let mut actual = Vec::new();
    for model in build_models()? {
        actual.extend(
            model
                .sampler()
                .warmup(0)
                .draws(1)
                .seed(1)
                .run()?
                .info()
                .fingerprint,
        );
    }
    // Printed by this file, built against version 0.1.0.
    assert_eq!(
        actual,
        [
            15387487938102649800,
            12020790768704186686,
            1202374914053318127,
            250813673406576935
        ]
    );
    Ok(())
}
