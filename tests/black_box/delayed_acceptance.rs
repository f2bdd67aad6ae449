//! Delayed acceptance: acceptance rates, exactness under poor surrogates, and settings.

use priory::ErrorKind;
use priory::prelude::*;

use crate::{CallLog, assert_precise_moments, get_run_statistic};

type Matrix = [[f64; 2]; 2];

const TARGET: Matrix = [[9.0, 4.0], [4.0, 9.0]];

/// Each surrogate's mean and covariance, with the first-stage and second-stage acceptance rates of
/// the non-adaptive scheme.
const SURROGATE_CASES: [(f64, Matrix, f64, f64); 6] = [
    (15.0, TARGET, 0.419, 1.0),
    (18.0, TARGET, 0.433, 0.612),
    (15.0, [[9.0, 0.0], [0.0, 9.0]], 0.446, 0.794),
    (15.0, [[9.0, -4.0], [-4.0, 9.0]], 0.434, 0.607),
    (15.0, [[2.25, 1.0], [1.0, 2.25]], 0.275, 0.478),
    (15.0, [[36.0, 16.0], [16.0, 36.0]], 0.674, 0.622),
];

fn normal_model(mean: f64, covariance: Matrix) -> Model {
    model! { x ~ MvNormal([mean, mean], covariance) }.unwrap()
}

fn random_walk(scale: f64) -> Metropolis {
    Metropolis::with_covariance([[16.0 * scale, 1.8 * scale], [1.8 * scale, 16.0 * scale]])
}

fn sample_target(kernel: impl Into<Kernel>, draws: usize) -> Trace {
    let initial_point = Point::new().with("x", [15, 15]);
    normal_model(15.0, TARGET)
        .sampler()
        .kernel(kernel)
        .initial(initial_point)
        .draws(draws)
        .seed(1)
        .run()
        .unwrap()
}

fn sd_about_target_mean(draws: impl Iterator<Item = f64> + Clone) -> f64 {
    (draws.clone().map(|x| (x - 15.0).powi(2)).sum::<f64>() / draws.count() as f64).sqrt()
}

/// Half the difference between the true sd, 3, and the 3.111 of a sampler that stores only accepted
/// proposals.
const SD_TOLERANCE: f64 = 0.055;

#[track_caller]
fn assert_sd_is_3(trace: &Trace) {
    for element in trace.elements("x").unwrap() {
        let sd = sd_about_target_mean(element.as_slice().iter().copied());
        assert!((sd - 3.0).abs() < SD_TOLERANCE, "{sd}");
    }
}

#[test]
fn metropolis_has_stationary_acceptance_rates() {
    for (scale, rate, length_factor) in [
        (3.5, 0.202, 1),
        (1.0, 0.419, 1),
        (0.4, 0.587, 1),
        (0.065, 0.820, 2),
        (0.02, 0.899, 6),
    ] {
        let trace = sample_target(random_walk(scale), 60_000 * length_factor);
        let actual = trace.statistic("acceptance_rate").unwrap().mean();
        assert!((actual - rate).abs() < 0.01, "{scale}: {actual}");
        assert_sd_is_3(&trace);
    }
}

#[test]
fn sd_check_detects_storing_only_accepted_proposals() {
    let draws = sample_target(random_walk(1.0), 60_000)
        .draws("x[0]")
        .unwrap();
    let sd = sd_about_target_mean(
        draws
            .as_slice()
            .windows(2)
            .filter(|pair| pair[0] != pair[1])
            .map(|pair| pair[1]),
    );
    assert!((sd - 3.111).abs() < 0.03 && sd - 3.0 > SD_TOLERANCE, "{sd}");
}

#[test]
fn fixed_scheme_has_stationary_acceptance_rates() {
    for (mean, covariance, first_stage_rate, second_stage_rate) in SURROGATE_CASES {
        // Under the narrow surrogate, a chain in the tails rejects for many iterations in a row.
        let draws = if covariance[0][0] < 9.0 {
            1_000_000
        } else {
            60_000
        };
        let trace = sample_target(
            DelayedAcceptance::new(normal_model(mean, covariance)).textbook(random_walk(1.0)),
            draws,
        );
        let actual = [
            get_run_statistic(&trace, "first stage rate"),
            get_run_statistic(&trace, "second stage rate"),
        ];
        assert!(
            (actual[0] - first_stage_rate).abs() < 0.01
                && (actual[1] - second_stage_rate).abs() < 0.01,
            "{covariance:?}: {actual:?}"
        );
        assert_sd_is_3(&trace);
    }
}

#[test]
fn adaptive_scheme_corrects_each_surrogate() {
    for (mean, covariance, ..) in SURROGATE_CASES {
        let trace = sample_target(DelayedAcceptance::new(normal_model(mean, covariance)), 6000);
        assert!(
            get_run_statistic(&trace, "second stage rate") > 0.9,
            "{:?}",
            trace.info()
        );
        assert!(
            get_run_statistic(&trace, "surrogate 1 calls")
                > get_run_statistic(&trace, "costly calls"),
            "{:?}",
            trace.info()
        );
        assert!(
            get_run_statistic(&trace, "ESS per costly call") > 1.0,
            "{:?}",
            trace.info()
        );
        assert_sd_is_3(&trace);
    }
}

/// Builds a model whose posterior is `rate ~ Gamma(3, 1)` and `level ~ Normal(rate, 1)` when `fit`,
/// a black box, is the exact log likelihood.
fn skewed_model(fit: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Model {
    model! {
        rate ~ Exponential(1);
        level ~ Normal(0, 1000);
        potential fit = black_box({fit}, [rate, level])
    }
    .unwrap()
}

fn exact_log_likelihood(x: &[f64]) -> f64 {
    2.0 * x[0].ln() - 0.5 * (x[1] - x[0]).powi(2)
}

fn truncated_log_likelihood(x: &[f64]) -> f64 {
    if x[0] < 3.0 {
        exact_log_likelihood(x)
    } else {
        f64::NEG_INFINITY
    }
}

#[test]
fn poor_surrogates_neither_trap_nor_bias_the_chain() {
    let other_priors = model! { level ~ Normal(3, 2); rate ~ Uniform(1, 4) }.unwrap();
    let kernels = [
        ("none", DelayedAcceptance::default()),
        (
            "zeros",
            DelayedAcceptance::new(skewed_model(truncated_log_likelihood)),
        ),
        (
            "light",
            DelayedAcceptance::new(skewed_model(|x| {
                exact_log_likelihood(x) - (x[0] - 2.0).powi(8)
            })),
        ),
        (
            "far",
            DelayedAcceptance::new(skewed_model(|x| {
                exact_log_likelihood(&[x[0], x[1] - 200.0])
            })),
        ),
        ("broken", DelayedAcceptance::new(|_: &[f64]| f64::NAN)),
        ("other priors", DelayedAcceptance::new(&other_priors)),
        (
            "three levels",
            DelayedAcceptance::new(|x: &[f64]| exact_log_likelihood(x) - 1.1 * x[0])
                .then(&other_priors),
        ),
    ];
    let calls = CallLog::default();
    let model = skewed_model(calls.instrument(exact_log_likelihood));
    for (name, kernel) in kernels {
        let trace = model.sampler().kernel(kernel).seed(2).run().unwrap();
        assert_eq!(
            get_run_statistic(&trace, "costly calls"),
            calls.take_distinct().len() as f64
        );
        assert!(
            trace.warnings().is_empty() && get_run_statistic(&trace, "ESS per costly call") > 0.4,
            "{name}: {:?}",
            trace.info()
        );
        assert_precise_moments(&trace, "rate", 3.0, 3f64.sqrt());
        assert_precise_moments(&trace, "level", 3.0, 2.0);
    }
}

#[test]
fn fixed_scheme_is_confined_to_surrogate_support() {
    let kernel = DelayedAcceptance::new(skewed_model(truncated_log_likelihood))
        .textbook(Metropolis::with_sd(1.0));
    let initial_point = Point::new().with("rate", 2).with("level", 2);
    let trace = skewed_model(exact_log_likelihood)
        .sampler()
        .kernel(kernel)
        .initial(initial_point)
        .seed(2)
        .run()
        .unwrap();
    assert_eq!(
        trace.draws("rate").unwrap().probability(|rate| rate > 3.0),
        0.0
    );
}

/// After so short a warm-up the adapted approximations are poor, so the fallback transitions do
/// much of the mixing.
#[test]
fn draws_are_exact_after_short_warmup() {
    let kernel = DelayedAcceptance::new(skewed_model(|x| {
        exact_log_likelihood(x) - 0.3 * (x[0] - 2.0).powi(2)
    }));
    let trace = skewed_model(exact_log_likelihood)
        .sampler()
        .kernel(kernel)
        .warmup(10)
        .draws(50_000)
        .seed(7)
        .run()
        .unwrap();
    assert_precise_moments(&trace, "rate", 3.0, 3f64.sqrt());
    assert_precise_moments(&trace, "level", 3.0, 2.0);
}

#[test]
fn fixed_scheme_is_exact_with_three_levels() {
    let kernel = DelayedAcceptance::new(|x: &[f64]| exact_log_likelihood(x) - 0.8 * x[0])
        .then(skewed_model(|x| 0.5 * exact_log_likelihood(x)));
    let sampler = skewed_model(exact_log_likelihood)
        .sampler()
        .kernel(kernel.textbook(Metropolis::with_sd(1.5).on_natural_scale()));
    let trace = sampler
        .initial(Point::new().with("level", 0))
        .draws(10_000)
        .seed(3)
        .run()
        .unwrap();
    let calls = ["costly calls", "surrogate 1 calls", "surrogate 2 calls"]
        .map(|name| get_run_statistic(&trace, name));
    assert!(calls[0] < calls[1] && calls[1] < calls[2], "{calls:?}");
    assert_precise_moments(&trace, "rate", 3.0, 3f64.sqrt());
}

#[test]
fn mode_missing_from_surrogate_is_sampled_or_reported() {
    let fit = |x: &[f64]| -2.0 * (x[0] * x[0] - 25.0).powi(2);
    let model = model! { x ~ Normal(0, 5); potential fit = black_box({fit}, x) };
    let kernel = DelayedAcceptance::new(|x: &[f64]| -200.0 * (x[0] - 5.0).powi(2));
    let sampler = model.unwrap().sampler().kernel(kernel).draws(500);
    for seed in 0..4 {
        let trace = sampler.clone().seed(seed).run().unwrap();
        let positive_fraction = trace.draws("x").unwrap().probability(|x| x > 0.0);
        assert!(
            (positive_fraction - 0.5).abs() < 0.1 || !trace.warnings().is_empty(),
            "{seed}: {positive_fraction}"
        );
    }
}

#[test]
fn draws_and_call_counts_are_independent_of_thread_count() {
    let sampler = skewed_model(exact_log_likelihood)
        .sampler()
        .kernel(DelayedAcceptance::new(skewed_model(|x| {
            0.8 * exact_log_likelihood(x)
        })))
        .draws(200)
        .seed(4);
    let [serial, parallel] = [1, 4].map(|threads| sampler.clone().threads(threads).run().unwrap());
    assert_eq!(
        serial.draws("level").unwrap().as_slice(),
        parallel.draws("level").unwrap().as_slice()
    );
    for name in ["costly calls", "surrogate 1 calls"] {
        assert_eq!(
            get_run_statistic(&serial, name),
            get_run_statistic(&parallel, name)
        );
    }
    assert!(
        get_run_statistic(&serial, "costly seconds") > 0.0
            && get_run_statistic(&serial, "surrogate 1 seconds") > 0.0
    );
}

#[test]
fn subchain_length_decreases_with_surrogate_cost() {
    let count_surrogate_calls = |seconds: f64| {
        let kernel =
            DelayedAcceptance::new(normal_model(18.0, TARGET)).seconds_per_call([1.0, seconds]);
        get_run_statistic(&sample_target(kernel, 500), "surrogate 1 calls")
    };
    let expensive_calls = count_surrogate_calls(0.5);
    let cheap_calls = count_surrogate_calls(1e-4);
    assert!(
        expensive_calls < 0.7 * cheap_calls,
        "{expensive_calls} against {cheap_calls}"
    );
}

#[test]
fn delayed_acceptance_supports_blocks_and_user_densities() {
    let kernel = DelayedAcceptance::new(skewed_model(|x| 0.8 * exact_log_likelihood(x)));
    let trace = skewed_model(exact_log_likelihood)
        .sampler()
        .block(["rate"], kernel)
        .draws(2500)
        .seed(5)
        .run()
        .unwrap();
    assert_precise_moments(&trace, "rate", 3.0, 3f64.sqrt());

    let density = normal_model(15.0, TARGET).log_density().unwrap();
    let kernel =
        DelayedAcceptance::new(|x: &[f64]| -0.05 * ((x[0] - 14.0).powi(2) + (x[1] - 17.0).powi(2)));
    assert_precise_moments(
        &Sampler::for_density(density)
            .kernel(kernel)
            .seed(6)
            .run()
            .unwrap(),
        "x[0]",
        15.0,
        3.0,
    );
}

#[test]
fn invalid_settings_are_rejected() {
    let run_expecting_error = |kernel: DelayedAcceptance| {
        normal_model(15.0, TARGET)
            .sampler()
            .kernel(kernel)
            .run()
            .unwrap_err()
    };
    let mismatched_surrogates = [
        (model! { z[2] ~ Normal(0, 1) }, "x"),
        (model! { x[3] ~ Normal(0, 1) }, "x"),
        (
            model! { x[2] ~ Normal(0, 1); extra ~ Normal(0, 1) },
            "extra",
        ),
    ];
    for (surrogate, name) in mismatched_surrogates {
        let error = run_expecting_error(DelayedAcceptance::new(surrogate.unwrap()));
        assert_eq!(
            (error.kind(), error.variable()),
            (ErrorKind::Mismatch, Some(name))
        );
    }
    let kernel = DelayedAcceptance::new(normal_model(15.0, TARGET));
    for kernel in [
        kernel.clone().seconds_per_call([1.0]),
        kernel.clone().seconds_per_call([1.0, f64::NAN]),
        kernel.clone().textbook(Metropolis::default()),
        kernel.textbook(Metropolis::with_sd([1, 1, 1])),
        DelayedAcceptance::default().textbook(random_walk(1.0)),
    ] {
        assert_eq!(run_expecting_error(kernel).kind(), ErrorKind::Settings);
    }
}
