//! Missing values are imputed, and appear in the trace under their own indices.

use priory::prelude::*;

use crate::common::adaptive_kernels;
use crate::{assert_mean, assert_mean_and_variance, sample_model};

#[test]
fn missing_real_value_is_imputed() {
    let y = [Some(1.5), None, Some(2.5)];
    let trace = sample_model(&model! { m ~ Normal(0, 10); y ~ Normal(m, 1) observed }.unwrap());
    assert_eq!(trace.names(), ["m", "y[1]"]);
    assert_mean_and_variance(&trace, "m", 1.990050, 0.705346);
    assert_mean_and_variance(&trace, "y[1]", 1.990050, 0.705346_f64.hypot(1.0));
}

#[test]
fn missing_counts_are_imputed_by_every_kernel() {
    let y = [Some(1_000_300), None, Some(999_500), Some(1_000_200), None];
    let model = model! { rate ~ Gamma(2, 1e-6); y ~ Poisson(rate) observed }.unwrap();
    let shape = 3_000_002.0_f64;
    let rate = 3.000_001;
    for kernel in adaptive_kernels() {
        let trace = model.sampler().kernel(kernel).seed(1).run().unwrap();
        assert_eq!(trace.names(), ["rate", "y[1]", "y[4]"]);
        assert_mean_and_variance(&trace, "rate", shape / rate, shape.sqrt() / rate);
        assert_mean_and_variance(
            &trace,
            "y[4]",
            shape / rate,
            (shape / rate * (1.0 + 1.0 / rate)).sqrt(),
        );
    }
}

#[test]
fn missing_category_is_informed_by_downstream_data() {
    let group = [Some(1), None, Some(0), None];
    let y = [2.1, 1.5, -0.3, 0.2];
    let trace = sample_model(
        &model! { group ~ Bernoulli(0.3) observed; y ~ Normal(2 * group, 1) observed }.unwrap(),
    );
    for index in [1, 3] {
        let odds = 0.3 / 0.7 * f64::exp(2.0 * y[index] - 2.0);
        assert_mean(&trace, &format!("group[{index}]"), odds / (1.0 + odds));
    }
}

#[test]
fn missing_category_is_imputed_with_sparse_probabilities() {
    let mut p = [0.0; 50];
    p[17] = 0.25;
    p[44] = 0.75;
    let y: Vec<Option<u32>> = (0..40).map(|row| (row % 4 == 0).then_some(17)).collect();
    assert_mean(
        &sample_model(&model! { y ~ Categorical(p) observed }.unwrap()),
        "y[39]",
        0.25 * 17.0 + 0.75 * 44.0,
    );
}

#[test]
fn missing_multinomial_row_is_imputed() {
    let y = [[Some(6), Some(3), Some(1)], [None; 3]];
    let trace = sample_model(
        &model! { p ~ Dirichlet([1, 1, 1]); y ~ Multinomial(10, p) observed }.unwrap(),
    );
    assert_mean(&trace, "p[0]", 7.0 / 13.0);
    assert_mean(&trace, "y[1, 0]", 70.0 / 13.0);
    assert_mean(&trace, "y[1, 2]", 20.0 / 13.0);
}

#[test]
fn partially_missing_multinomial_row_is_rejected() {
    let y = [None, Some(3), None];
    let error = model! { y ~ Multinomial(10, [0.2, 0.3, 0.5]) observed }.unwrap_err();
    assert_eq!(
        (error.kind(), error.variable()),
        (priory::ErrorKind::Unsupported, Some("y"))
    );
}

#[test]
fn missing_censored_value_has_correct_mass_at_bounds() {
    let y = [Some(0.5), None, None];
    let upper = [9.0, 1.0, f64::INFINITY];
    let model =
        model! { m ~ Normal(0, 1); y ~ Normal(m, 1).censored(-1, upper) observed; copy := y[1] }
            .unwrap();
    let uncensored = Normal(0.25, 1.5_f64.sqrt());
    for kernel in adaptive_kernels() {
        let trace = model.sampler().kernel(kernel).seed(1).run().unwrap();
        assert_eq!(trace.warnings(), []);
        assert_mean_and_variance(&trace, "m", 0.25, 0.5_f64.sqrt());
        assert_eq!(trace.draws("copy").unwrap(), trace.draws("y[1]").unwrap());
        for (name, bound, probability) in [
            ("y[1]", 1.0, uncensored.survival(1)),
            ("y[1]", -1.0, uncensored.cdf(-1)),
            ("y[2]", -1.0, uncensored.cdf(-1)),
        ] {
            assert_mean(
                &trace
                    .derive("on", [name], |[y]| f64::from(y == bound))
                    .unwrap(),
                "on",
                probability.unwrap(),
            );
        }
    }
    let logp = |y: [f64; 2]| model.logp(&Point::new().with("m", 0).with("y", y)).unwrap();
    assert!(
        (logp([1.0, 0.0])
            - logp([0.0, 0.0])
            - (0.158_655_253_931_457_05_f64 / 0.398_942_280_401_432_7).ln())
        .abs()
            < 1e-12
    );
}

#[test]
fn missing_censored_time_is_imputed() {
    let y = [Some(0.5), Some(2.0), None, Some(1.5)];
    let model =
        model! { rate ~ Gamma(3, 1); y ~ Exponential(rate).censored(0, 2) observed }.unwrap();
    let trace = sample_model(&model);
    // The rate is Gamma(5, 5), so a new time is Lomax.
    assert_mean_and_variance(&trace, "rate", 1.0, 0.2_f64.sqrt());
    assert_mean(&trace, "y[2]", 1.25 * (1.0 - (5.0_f64 / 7.0).powi(4)));
    assert!(model.loo(&trace).is_ok() && model.posterior_predictive(&trace).seed(1).run().is_ok());
    assert_eq!(
        model.smc().run().unwrap_err().kind(),
        priory::ErrorKind::Unsupported
    );
}

/// The components are 20 standard deviations apart, so MCMC on `y[0]` would stay in one.
#[test]
fn unused_missing_value_is_drawn_from_every_component() {
    let y = [None, Some(200.0), Some(400.0), Some(400.0)];
    let model = model! {
        w[2] ~ Dirichlet(1);
        y ~ Mixture(w, Normal([200, 400], 10)) observed;
        is_high := greater(y[0], 300)
    };
    let trace = sample_model(&model.unwrap());
    assert_eq!(trace.warnings(), []);
    assert_mean(&trace, "is_high", 0.6);
}

#[test]
fn unused_missing_values_do_not_affect_the_chains() {
    let sample_slope = |x: &[f64], y: &[Option<f64>]| {
        let model = model! { b ~ Normal(0, 10); y ~ Normal(b * x, 1) observed }.unwrap();
        model.sampler().draws(500).seed(1).run().unwrap()
    };
    let complete = sample_slope(&[1.0, 2.0], &[Some(1.5), Some(2.5)]);
    let gapped = sample_slope(&[1.0, 100.0, 2.0], &[Some(1.5), None, Some(2.5)]);
    let means = [&complete, &gapped].map(|trace| trace.draws("b").unwrap().mean());
    assert!((means[0] - means[1]).abs() < 1e-9, "{means:?}");
    assert_mean_and_variance(&gapped, "y[1]", 650.0 / 5.01, (1e4f64 / 5.01 + 1.0).sqrt());
}
