//! Models with both discrete and continuous latents.

use priory::prelude::*;

use crate::common::adaptive_kernels;
use crate::{assert_mean, assert_mean_and_variance, sample_model};

fn normal_density(x: f64, mean: f64, sd: f64) -> f64 {
    (-0.5 * ((x - mean) / sd).powi(2)).exp() / sd
}

#[test]
fn change_point_is_exact_under_every_kernel() {
    let counts = [4.0, 6.0, 3.0, 5.0, 2.0, 3.0, 1.0, 0.0, 2.0, 1.0];
    let years: Vec<usize> = (0..10).collect();
    let model = model! {
        switch ~ DiscreteUniform(1, 9);
        early ~ Exponential(0.5);
        late ~ Exponential(0.5);
        counts ~ Poisson(select(less(years, switch), early, late)) observed
    };
    // Each rate is conjugate given `switch`. This returns a segment's marginal likelihood and the
    // posterior mean of its rate.
    let fit_segment = |counts: &[f64]| {
        let shape = 1.0 + counts.iter().sum::<f64>();
        let rate = 0.5 + counts.len() as f64;
        (
            (1..shape as u32).map(f64::from).product::<f64>() / rate.powf(shape),
            shape / rate,
        )
    };
    let weight = |k: usize| fit_segment(&counts[..k]).0 * fit_segment(&counts[k..]).0;
    let expectation = |f: &dyn Fn(usize) -> f64| {
        (1..10).map(|k| weight(k) * f(k)).sum::<f64>() / (1..10).map(weight).sum::<f64>()
    };
    for kernel in adaptive_kernels()
        .into_iter()
        .chain([Metropolis::with_sd(0.5).into()])
    {
        let trace = model
            .as_ref()
            .unwrap()
            .sampler()
            .kernel(kernel)
            .seed(1)
            .run()
            .unwrap();
        assert_mean(&trace, "switch", expectation(&|k| k as f64));
        assert_mean(
            &trace,
            "early",
            expectation(&|k| fit_segment(&counts[..k]).1),
        );
        assert_mean(
            &trace,
            "late",
            expectation(&|k| fit_segment(&counts[k..]).1),
        );
    }
}

/// Given `x`, `z` is almost deterministic, so a Gibbs update that conditions on `x` never changes
/// it.
#[test]
fn indicator_mixes_when_it_sets_location_of_a_latent() {
    for noise in [0.05, 1.0, 30.0] {
        let model = model! {
            z ~ Bernoulli(0.4);
            x ~ Normal(20 * z, 1);
            y ~ Normal(x, noise) observed(10.02)
        };
        let trace = sample_model(&model.unwrap());
        let evidence = |center| normal_density(10.02, center, f64::hypot(1.0, noise));
        let odds = 0.4 / 0.6 * evidence(20.0) / evidence(0.0);
        let probability = odds / (1.0 + odds);
        assert_mean(&trace, "z", probability);
        assert_mean(
            &trace,
            "x",
            (10.02 + 20.0 * probability * noise * noise) / (1.0 + noise * noise),
        );
    }
}

#[test]
fn spike_and_slab_indicators_mix() {
    let y = [0.1, 2.5, 3.5];
    let narrow = model! {
        z[3] ~ Bernoulli(0.5);
        b ~ Normal(0, select(z, 10, 0.001));
        y ~ Normal(b, 1) observed
    };
    let product =
        model! { z[3] ~ Bernoulli(0.5); b[3] ~ Normal(0, 1); y ~ Normal(10 * z * b, 1) observed };
    for model in [narrow, product] {
        let trace = sample_model(&model.unwrap());
        for (index, y) in y.into_iter().enumerate() {
            let odds = normal_density(y, 0.0, 101f64.sqrt()) / normal_density(y, 0.0, 1.0);
            assert_mean(&trace, &format!("z[{index}]"), odds / (1.0 + odds));
        }
    }
}

#[test]
fn bounds_may_link_discrete_and_continuous_latents() {
    let trace = sample_model(&model! { k ~ DiscreteUniform(1, 4); x[2] ~ Uniform(0, k) }.unwrap());
    assert_mean_and_variance(&trace, "k", 2.5, 1.25f64.sqrt());
    assert_mean(&trace, "x[1]", 1.25);
    let trace =
        sample_model(&model! { x ~ Uniform(0, 4); k ~ DiscreteUniform(0, floor(x)) }.unwrap());
    assert_mean(&trace, "k", 0.75);
}

#[test]
fn warmup_adapts_to_badly_scaled_latents() {
    let model = model! {
        z ~ Bernoulli(0.3);
        tiny ~ Normal(0, 1e-8);
        far ~ Normal(0, 1e8);
        twin ~ Normal(0, 1e8);
        y ~ Normal(far + 1e-3 * z, 1e-3) observed(5e6);
        gap ~ Normal(twin - far, 1e-5) observed(0)
    };
    for kernel in adaptive_kernels() {
        let trace = model
            .as_ref()
            .unwrap()
            .sampler()
            .kernel(kernel)
            .seed(1)
            .run()
            .unwrap();
        assert_mean(&trace, "z", 0.3);
        assert_mean_and_variance(&trace, "tiny", 0.0, 1e-8);
        assert_mean_and_variance(&trace, "far", 5e6 - 3e-4, 1.1e-3);
    }
}

/// Under vague priors a component can be initialized far from the data, become empty, and stay
/// empty.
#[test]
fn mixture_with_vague_priors_finds_both_components() {
    let y: Vec<f64> = (0..100)
        .map(|row| 500.0 + f64::from(row % 4 / 3) * 30.0 + f64::from(row % 5 - 2))
        .collect();
    let model = model! {
        w ~ Dirichlet([1, 1]);
        mu[2] ~ Normal(0, 1000).ordered();
        sigma ~ HalfNormal(100);
        z[100] ~ Categorical(w);
        y ~ Normal(mu[z], sigma) observed
    };
    for seed in 0..5 {
        let trace = model
            .as_ref()
            .unwrap()
            .sampler()
            .draws(300)
            .seed(seed)
            .run()
            .unwrap();
        assert_mean(&trace, "mu[0]", 500.0);
        assert_mean(&trace, "mu[1]", 530.0);
        assert_mean(&trace, "w[1]", 26.0 / 102.0);
    }
}

#[test]
fn draws_are_independent_of_thread_count() {
    let model =
        model! { rate ~ Gamma(3, 1); k[50] ~ Poisson(rate); z[50] ~ Bernoulli(1 / (1 + k)) }
            .unwrap();
    let [serial, parallel] = [1, 4].map(|threads| {
        model
            .sampler()
            .draws(50)
            .threads(threads)
            .seed(3)
            .run()
            .unwrap()
    });
    assert_eq!(
        serial.elements("k").unwrap(),
        parallel.elements("k").unwrap()
    );
    assert_eq!(
        serial.elements("z").unwrap(),
        parallel.elements("z").unwrap()
    );
}
