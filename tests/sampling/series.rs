//! State-space models. The expected moments come from `scripts/sampling_reference.py`.

use super::*;

#[test]
fn local_level_model_is_efficient_in_every_parameterization() {
    let y: Vec<f64> = (0..80)
        .map(f64::from)
        .map(|t| 10.0 + 2.0 * (t / 6.0).sin() + (t * t).cos())
        .collect();
    let models = [
        model! {
            tau ~ HalfNormal(1);
            sigma ~ HalfNormal(1);
            x[80] ~ GaussianRandomWalk(0, tau);
            y ~ Normal(x, sigma) observed
        },
        model! {
            tau ~ HalfNormal(1);
            x[80] ~ AR(1, tau);
            sigma ~ HalfNormal(1);
            y ~ Normal(x, sigma) observed
        },
        model! {
            z[80] ~ Normal(0, 1);
            tau ~ HalfNormal(1);
            sigma ~ HalfNormal(1);
            let first = 100 * z[0];
            y ~ Normal(concat(first, scan(first, z[1..80], |x, z| x + tau * z)), sigma) observed
        },
        model! {
            first ~ Normal(0, 100);
            z[79] ~ Normal(0, 1);
            tau ~ HalfNormal(1);
            sigma ~ HalfNormal(1);
            y ~ Normal(concat(first, first + cumsum(tau * z)), sigma) observed
        },
    ];
    for model in models {
        let trace = model.unwrap().sampler().seed(1).run().unwrap();
        assert_posterior_moments(&trace, "sigma", 0.548386, 0.087411);
        assert_posterior_moments(&trace, "tau", 0.576164, 0.100973);
        // Without reparameterization, NUTS needs several times as many steps.
        assert!(
            trace.statistic("n_steps").unwrap().mean() < 10.0,
            "{:?}",
            trace.info()
        );
    }
}

#[test]
fn unobserved_series_keep_their_prior() {
    let model = model! {
        rho ~ Uniform(0, 1);
        x[3, 20] ~ AR(rho = rho, sigma = 1, init_dist = Normal(2, 0.5))
    }
    .unwrap();
    let initial_point = Point::new().with("x", [[2.0; 20]; 3]);
    let trace = model
        .sampler()
        .initial(initial_point)
        .seed(1)
        .run()
        .unwrap();
    assert_posterior_moments(&trace, "x[2, 0]", 2.0, 0.5);
    // The variance is E[rho^2] E[x^2] + 1 - 1.
    assert_posterior_moments(&trace, "x[1, 1]", 1.0, (4.25f64 / 3.0).sqrt());
}
