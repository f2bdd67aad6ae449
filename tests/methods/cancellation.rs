use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use priory::prelude::*;
use priory::trace::WarningKind;
use priory::{ErrorKind, Result};

use crate::{ABC_ALGORITHMS, EPSILON, build_black_box_model, build_simulator_model};

/// The number of particles that SMC evaluates between two checks of the token.
const BATCH_SIZE: usize = 8;

/// Counts calls of user code, and cancels a token during one of them.
#[derive(Clone)]
struct CallTrigger {
    token: Cancel,
    call_count: Arc<AtomicUsize>,
    cancelling_call: usize,
}

impl CallTrigger {
    fn new(cancelling_call: usize) -> Self {
        Self {
            token: Cancel::new(),
            call_count: Arc::default(),
            cancelling_call,
        }
    }

    fn build_callback(&self) -> impl Fn() + Send + Sync + 'static + use<> {
        let trigger = self.clone();
        move || {
            if trigger.call_count.fetch_add(1, Ordering::SeqCst) + 1 >= trigger.cancelling_call {
                trigger.token.cancel();
            }
        }
    }

    fn call_count(&self) -> usize {
        self.call_count.load(Ordering::SeqCst)
    }
}

/// Cancels `run` at calls throughout an uninterrupted run. It may make `max_extra_calls` more
/// calls, so it may finish if it is cancelled during that many final ones.
fn assert_cancels_at_any_call(
    max_extra_calls: usize,
    run: impl Fn(&Model, &Cancel) -> Result<()>,
) -> Result<()> {
    let uninterrupted = CallTrigger::new(usize::MAX);
    run(
        &build_black_box_model(uninterrupted.build_callback())?,
        &uninterrupted.token,
    )?;
    let total = uninterrupted.call_count() - max_extra_calls;
    let last_calls = (1..=100)
        .step_by(9)
        .map(|offset| total.saturating_sub(offset).max(1));
    for call in (1..total).step_by(total.div_ceil(40)).chain(last_calls) {
        let trigger = CallTrigger::new(call);
        let error = run(
            &build_black_box_model(trigger.build_callback())?,
            &trigger.token,
        )
        .expect_err(&format!("call {call} of {total}"));
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
        assert!(
            trigger.call_count() <= call + max_extra_calls,
            "{} calls after a cancellation at {call}",
            trigger.call_count()
        );
    }
    Ok(())
}

#[test]
fn smc_stops_within_one_batch_for_each_thread() -> Result<()> {
    for thread_count in [1, 4] {
        assert_cancels_at_any_call(thread_count * BATCH_SIZE, |model, token| {
            let smc = model.smc().chains(2).particles(64).seed(1);
            smc.threads(thread_count).cancel_on(token).run().map(drop)
        })?;
    }
    Ok(())
}

#[test]
fn map_stops_before_the_next_evaluation() -> Result<()> {
    assert_cancels_at_any_call(0, |model, token| {
        model
            .optimiser()
            .threads(1)
            .cancel_on(token)
            .run()
            .map(drop)
    })
}

#[test]
fn laplace_stops_before_the_next_evaluation() -> Result<()> {
    assert_cancels_at_any_call(0, |model, token| {
        model
            .laplace()
            .draws(300)
            .seed(1)
            .threads(1)
            .cancel_on(token)
            .run()
            .map(drop)
    })
}

#[test]
fn expired_deadline_or_time_limit_is_a_cancelled_error() -> Result<()> {
    let model = build_black_box_model(|| {})?;
    let simulated = build_simulator_model(|| {})?;
    let now = Instant::now();
    let errors = [
        model.smc().deadline(now).run().err(),
        model.smc().time_limit(Duration::ZERO).run().err(),
        model.optimiser().deadline(now).run().err(),
        model.optimiser().time_limit(Duration::ZERO).run().err(),
        model.laplace().deadline(now).run().err(),
        model.laplace().time_limit(Duration::ZERO).run().err(),
        simulated.abc().deadline(now).run().err(),
        simulated.abc().time_limit(Duration::ZERO).run().err(),
    ];
    assert_eq!(
        errors.map(|error| error.map(|error| error.kind())),
        [Some(ErrorKind::Cancelled); 8]
    );
    Ok(())
}

#[test]
fn unused_stop_conditions_and_callbacks_change_no_draw() -> Result<()> {
    macro_rules! assert_same_result {
        ($builder:expr, $extract:expr) => {
            let builder = $builder.seed(1);
            let controlled = builder
                .clone()
                .cancel_on(&Cancel::new())
                .time_limit(Duration::from_secs(1_000_000))
                .on_progress(drop);
            assert_eq!($extract(builder.run()?)?, $extract(controlled.run()?)?);
        };
    }
    let extract_draws = |trace: Trace| trace.draws("mean");
    let model = build_black_box_model(|| {})?;
    assert_same_result!(model.smc().particles(100), extract_draws);
    assert_same_result!(model.laplace().draws(100), extract_draws);
    assert_same_result!(model.optimiser(), |map: MapEstimate| map.value("mean"));
    for select_algorithm in ABC_ALGORITHMS {
        assert_same_result!(
            select_algorithm(build_simulator_model(|| {})?.abc().draws(50)),
            extract_draws
        );
    }
    Ok(())
}

/// Runs ABC on one thread, cancelling at `call`. It must not simulate again.
fn run_abc_until_call(select_algorithm: fn(Abc) -> Abc, call: usize) -> Result<Trace> {
    let trigger = CallTrigger::new(call);
    let abc = select_algorithm(build_simulator_model(trigger.build_callback())?.abc());
    let result = abc.seed(1).threads(1).cancel_on(&trigger.token).run();
    assert_eq!(trigger.call_count(), call);
    result
}

#[test]
fn abc_stopped_before_its_first_generation_is_an_error() {
    for select_algorithm in ABC_ALGORITHMS {
        let error = run_abc_until_call(select_algorithm, 100).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled, "{error}");
    }
}

#[test]
fn stopped_abc_is_partial_and_states_its_tolerance() -> Result<()> {
    let mut warned_count = 0;
    for select_algorithm in ABC_ALGORITHMS {
        let mut previous_tolerance = f64::INFINITY;
        for call in [4500, 9000, 40_000] {
            let trace = run_abc_until_call(select_algorithm, call)?;
            let tolerance = trace.info().figures["tolerance"];
            assert!(
                (EPSILON..=previous_tolerance).contains(&tolerance),
                "{tolerance}"
            );
            previous_tolerance = tolerance;
            assert_eq!(trace.info().figures["simulations"], call as f64);
            let distances = trace.statistic("distance")?;
            assert_eq!(distances.probability(|distance| distance <= tolerance), 1.0);
            let warnings = trace.warnings();
            assert!(trace.info().partial);
            assert!(
                warnings
                    .iter()
                    .any(|warning| warning.kind() == WarningKind::Partial)
            );
            let states_tolerance = warnings
                .iter()
                .any(|warning| warning.message().contains("stopped at a tolerance of"));
            assert_eq!(states_tolerance, tolerance > EPSILON, "{warnings:?}");
            warned_count += usize::from(states_tolerance);
        }
        assert_eq!(previous_tolerance, EPSILON);
    }
    assert!(warned_count >= ABC_ALGORITHMS.len());
    Ok(())
}

#[test]
fn stopped_abc_draws_follow_the_posterior_at_their_tolerance() -> Result<()> {
    for call in [1000, 5000, 40_000] {
        let trace = run_abc_until_call(ABC_ALGORITHMS[0], call)?;
        let tolerance = trace.info().figures["tolerance"];
        // The simulated value is N(0, 1.25), restricted to 2 ± `tolerance`. Given that value, the
        // latent is normal with 0.8 times it as mean, and variance 0.2.
        let grid =
            (0..1000).map(|index| 2.0 + tolerance * ((f64::from(index) + 0.5) / 500.0 - 1.0));
        let compute_moment = |power| -> f64 {
            grid.clone()
                .map(|value| (0.8 * value).powi(power) * (-0.4 * value * value).exp())
                .sum()
        };
        let expected_mean = compute_moment(1) / compute_moment(0);
        let variance = 0.2 + compute_moment(2) / compute_moment(0) - expected_mean.powi(2);
        // Resampling adds at most the variance of an independent sample.
        let draws = trace.draws("mean")?;
        let inverse_size =
            trace.info().figures["weights_ess"].recip() + (draws.as_slice().len() as f64).recip();
        let error = draws.mean() - expected_mean;
        assert!(
            error.abs() < 4.0 * (variance * inverse_size).sqrt(),
            "call {call}: {error}"
        );
    }
    Ok(())
}
