//! Black-box likelihoods under MCMC: call caching, support guards, failures and panics.

use priory::ErrorKind;
use priory::prelude::*;

use crate::{CallLog, assert_precise_moments, get_run_statistic};

const HALF_NORMAL_MEAN: f64 = 0.797_884_560_802_865_4;
const HALF_NORMAL_SD: f64 = 0.602_810_274_989_087;

fn standard_normal_log_density(x: &[f64]) -> f64 {
    -0.5 * x.iter().map(|x| x * x).sum::<f64>()
}

/// Builds a model in which `a` is half-normal by its support, and `b` by a term that follows the
/// black box.
fn half_normal_model(fit: impl Fn(Expr) -> Expr) -> Model {
    model! {
        a ~ Uniform(0, 20);
        b ~ Uniform(-20, 20);
        c ~ Normal(3, 1);
        seen := fit([a, b]);
        potential likelihood = seen;
        potential positive = select(b > 0, 0, f64::NEG_INFINITY);
    }
    .unwrap()
}

#[test]
fn kernels_never_repeat_calls_or_call_outside_support() {
    let calls = CallLog::default();
    let value_model =
        half_normal_model(|input| black_box(calls.instrument(standard_normal_log_density), input));
    let with_gradient = |input: Expr| {
        let value = calls.instrument(standard_normal_log_density);
        let function = move |x: &[f64], gradient: &mut [f64]| {
            for (gradient, x) in gradient.iter_mut().zip(x) {
                *gradient = -x;
            }
            value(x)
        };
        black_box_with_gradient(function, input)
    };
    let gradient_model = half_normal_model(with_gradient);
    let smooth_model = model! {
        a ~ Uniform(0, 20);
        b ~ Uniform(0, 20);
        c ~ Normal(3, 1);
        potential fit = with_gradient([a, b])
    };
    let initial_point = Point::new().with("a", 1).with("b", 1).with("c", 3);
    let samplers = [
        value_model.sampler(),
        value_model.sampler().kernel(Metropolis::default()),
        value_model
            .sampler()
            .kernel(Metropolis::with_sd(1).on_natural_scale())
            .initial(initial_point)
            .draws(3000),
        value_model.sampler().block(["c"], Nuts::default()),
        gradient_model.sampler(),
        smooth_model.unwrap().sampler().kernel(Nuts::default()),
    ];
    let run = |sampler: Sampler| {
        let trace = sampler.seed(1).run().unwrap();
        assert!(
            get_run_statistic(&trace, "costly calls") < 150_000.0,
            "the call count exceeds the capacity of the cache"
        );
        let calls = calls.take_distinct();
        assert!(
            calls
                .iter()
                .all(|x| x[0] >= 0.0 && x[1] > 0.0 && x[1] <= 20.0),
            "{}",
            trace.info().kernel
        );
        assert_eq!(
            get_run_statistic(&trace, "costly calls"),
            calls.len() as f64
        );
        trace
    };
    // At a discontinuity, each NUTS draw takes a hundred calls or more.
    run(gradient_model
        .sampler()
        .kernel(Nuts::default())
        .warmup(50)
        .draws(50));
    for trace in samplers.map(run) {
        assert_eq!(get_run_statistic(&trace, "failed calls"), 0.0);
        assert!(trace.warmup_draws("a").is_err());
        assert_precise_moments(&trace, "a", HALF_NORMAL_MEAN, HALF_NORMAL_SD);
        assert_precise_moments(&trace, "b", HALF_NORMAL_MEAN, HALF_NORMAL_SD);
        assert_precise_moments(&trace, "c", 3.0, 1.0);
    }
    assert_eq!(
        value_model
            .logp(&Point::new().with("a", -1).with("b", 1).with("c", 0))
            .unwrap(),
        f64::NEG_INFINITY
    );
    assert!(calls.take_distinct().is_empty());
    assert_eq!(
        value_model
            .sampler()
            .kernel(Nuts::default())
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn failed_calls_reject_the_proposal_and_are_counted() {
    let calls = CallLog::default();
    let fit = calls.instrument(|x| match x[0] {
        ..-1.0 => Err("the solver diverged"),
        ..-0.5 => Ok(f64::NAN),
        ..0.0 => Ok(f64::INFINITY),
        _ => Ok(0.0),
    });
    let model = model! { x ~ Normal(0, 1); potential fit = black_box({fit}, x) }.unwrap();
    let trace = model.sampler().seed(2).run().unwrap();
    assert_precise_moments(&trace, "x", HALF_NORMAL_MEAN, HALF_NORMAL_SD);
    let failure_count = calls.take_distinct().iter().filter(|x| x[0] < 0.0).count();
    assert_eq!(
        get_run_statistic(&trace, "failed calls"),
        failure_count as f64
    );
    assert!(
        trace.summary().to_string().contains("diverged"),
        "{}",
        trace.summary()
    );
}

#[test]
fn vector_output_is_cached_while_other_block_updates() {
    let calls = CallLog::default();
    let y = [1.0, 2.0, 2.0];
    let solve = calls.instrument(|x| vec![x[0], 2.0 * x[0], 2.0 * x[0]]);
    let model = model! {
        k ~ Normal(0, 1);
        offset ~ Normal(0, 1);
        y ~ Normal(black_box_vector({solve}, k, {y.len()}) + offset, 1) observed
    };
    let trace = model
        .unwrap()
        .sampler()
        .block(["offset"], Nuts::default())
        .seed(3)
        .run()
        .unwrap();
    calls.take_distinct();
    // The posterior precision is [[10, 5], [5, 4]], and X^T y is [9, 5].
    assert_precise_moments(&trace, "k", 11.0 / 15.0, (4.0f64 / 15.0).sqrt());

    let wrong_length_model = model! {
        k ~ Normal(0, 1);
        y ~ Normal(black_box_vector({<[f64]>::to_vec}, k, {3}), 1) observed
    };
    let error = wrong_length_model.unwrap().sample().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Start && error.message().contains("1 values, expected 3"),
        "{error}"
    );
}

#[test]
fn panic_returns_error_with_partial_trace() {
    let run = |call_limit: usize| {
        let calls = CallLog::default();
        let fit = move |x: &[f64]| {
            if calls.record(x) < call_limit {
                standard_normal_log_density(x)
            } else {
                panic!("out of licences")
            }
        };
        let model = model! { x ~ Normal(0, 1); potential fit = black_box({fit}, x) }.unwrap();
        let error = model
            .sampler()
            .kernel(Metropolis::with_sd(1))
            .warmup(100)
            .threads(1)
            .seed(4)
            .run()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Panic);
        assert!(
            error.message().contains("out of licences")
                && error.message().contains("black_boxes.rs"),
            "{error}"
        );
        error.partial_trace().cloned()
    };
    assert!(run(1).is_none());

    let warmup_trace = run(205).unwrap();
    let (chains, draws) = warmup_trace.warmup_draws("x").unwrap().shape();
    assert!(chains * draws >= 150 && warmup_trace.shape().1 == 0 && warmup_trace.info().partial);
    assert!(!warmup_trace.warnings().is_empty());

    // The calls are 4 initial points, 400 warm-up transitions, the 1000 draws of the first chain
    // and 700 draws of the second.
    let sampling_trace = run(4 + 400 + 1000 + 701).unwrap();
    assert_eq!(sampling_trace.shape(), (2, 700));
}
