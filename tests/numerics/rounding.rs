//! Values that underflow, cancel, or lie exactly on a bound.

use priory::infer::LogDensity;
use priory::prelude::*;

use crate::assert_close;

#[test]
fn vague_gamma_precision_keeps_its_lower_tail() {
    let models = [
        model! { t ~ Gamma(0.001, 0.001); x ~ Normal(mu = 0, tau = t); log_t := ln(t) },
        model! {
            t ~ Gamma(0.001, 0.001);
            x ~ Normal(mu = 0, tau = t);
            log_t := ln(t);
            w ~ StudentT(4, x > 0, 1e5) observed(0);
        },
    ];
    for model in models {
        // NUTS needs long trajectories for a scale of 1000 that ends in an edge of scale 1.
        let sampler = model.unwrap().sampler().kernel(Metropolis::default());
        let trace = sampler.seed(1).run().unwrap();
        let draws = trace.draws("log_t").unwrap();
        for threshold in [-800.0, -2000.0] {
            // For small t, the gamma CDF is (rate t)^shape / Gamma(1 + shape).
            let expected = (0.001 * (threshold + 0.001_f64.ln())).exp() / 0.99942;
            assert_close(draws.probability(|log_t| log_t < threshold), expected, 0.06);
        }
    }
}

/// Each log density is linear this far out, so the gradient gives its difference exactly.
#[test]
fn tiny_shapes_have_exact_log_densities_beyond_underflow() {
    let models = [
        model! { p ~ Beta(0.001, 0.001); y ~ Binomial(5, p) observed(0) },
        model! { p[2] ~ Beta(0.001, 0.001); y ~ Bernoulli(p[0]) observed(1) },
        model! { p[2] ~ Dirichlet(0.001); y ~ Categorical(p) observed(0) },
        model! { p[4] ~ Dirichlet(0.001); y ~ Categorical(p) observed([0, 1]) },
        model! { p[4] ~ Dirichlet(0.001); y ~ Multinomial(3, p) observed([0, 0, 3, 0]) },
        model! { rate ~ Gamma(0.001, 0.001); y ~ Poisson(2 * rate) observed([0, 0]) },
    ];
    for (index, model) in models.into_iter().enumerate() {
        let mut density = model.unwrap().log_density().unwrap();
        let point: Vec<f64> = (1..=density.dimension())
            .map(|order| -3000.0 * order as f64)
            .collect();
        let mut gradient = vec![0.0; point.len()];
        let value = density
            .log_density_and_gradient(&point, &mut gradient)
            .unwrap();
        assert!(value.is_finite(), "model {index} has log density {value}");
        let shifted: Vec<f64> = point.iter().map(|coordinate| coordinate + 1.0).collect();
        assert_close(
            density.log_density(&shifted) - value,
            gradient.iter().sum(),
            1e-8,
        );
    }
}

#[test]
fn sufficient_statistics_keep_groups_of_very_different_scales() {
    let locations = [1e9, 0.0];
    let scales = [1.0_f64, 1e-7];
    for first_group in [0, 1] {
        let g: Vec<usize> = (0..64).map(|row| (row / 32) ^ first_group).collect();
        let y: Vec<f64> = (0..64)
            .map(|row| locations[g[row]] + scales[g[row]] * (1.3 * row as f64).sin())
            .collect();
        let model = model! { a[2] ~ Flat(); s[2] ~ HalfFlat(); y ~ Normal(a[g], s[g]) observed };
        let row_terms = y.iter().zip(&g).map(|(y, &group)| {
            let z = (y - locations[group]) / scales[group];
            -0.5 * (z * z + std::f64::consts::TAU.ln()) - scales[group].ln()
        });
        let expected = row_terms.sum::<f64>() + scales[1].ln();
        let point = [locations[0], locations[1], 0.0, scales[1].ln()];
        let mut density = model.unwrap().log_density().unwrap();
        assert_close(density.log_density(&point), expected, 1e-3);
    }
}

#[test]
fn row_censored_at_the_end_of_the_support_has_likelihood_one() {
    type BuildDist = fn(Expr) -> Dist;
    let families: [BuildDist; 4] = [
        |scale| Weibull(&scale / 10.0, scale),
        |scale| LogNormal(1, scale),
        |scale| Gamma(scale, 1),
        |scale| Exponential(scale),
    ];
    for family in families {
        let evaluate = |time: &[f64], upper: &[f64]| {
            let model = model! {
                scale ~ LogNormal(2, 1);
                time ~ family(scale).censored(f64::NEG_INFINITY, upper) observed
            };
            let mut density = model.unwrap().log_density().unwrap();
            let mut gradient = [0.0];
            let value = density.log_density_and_gradient(&[2.0], &mut gradient);
            [value.unwrap(), gradient[0]]
        };
        let actual = evaluate(&[3.0, 0.0, 12.0], &[f64::INFINITY, 0.0, 12.0]);
        let expected = evaluate(&[3.0, 12.0], &[f64::INFINITY, 12.0]);
        assert_close(actual[0], expected[0], 1e-9);
        assert_close(actual[1], expected[1], 1e-9);
    }
}

#[test]
fn prior_predictive_draws_stay_inside_the_support() {
    let models = [
        model! { mu ~ Beta(0.1, 0.1); theta ~ Beta(mu = mu, nu = 30) },
        model! { mu ~ Beta(0.001, 0.001); theta ~ Beta(mu = mu, nu = 0.5) },
        model! { mu ~ LogitNormal(0, 50); theta ~ Beta(mu = mu, nu = 30) },
        model! { p[3] ~ Dirichlet(0.001); q[3] ~ Dirichlet(10 * p) },
        model! { s ~ Weibull(0.005, 1).truncated(0, 1); x ~ Normal(0, s) },
    ];
    for model in models {
        model.unwrap().prior_predictive().seed(1).run().unwrap();
    }
}
