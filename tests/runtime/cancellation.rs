//! Cancellation, deadlines and panics keep the draws made so far.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use priory::ErrorKind;
use priory::prelude::*;
use priory::trace::WarningKind;

use crate::common::has_warning;
use crate::support::*;

#[test]
fn cancelled_run_is_prefix_of_uninterrupted_run() {
    // With fewer threads than chains, running the chains in sequence would leave some with no
    // draws.
    for threads in [1, 2] {
        let sampler = normal_model(&Y).sampler().seed(1).threads(threads);
        let cancel = Cancel::new();
        let (sender, receiver) = mpsc::channel();
        let cancellable = sampler
            .clone()
            .draws(5_000_000)
            .cancel_on(&cancel)
            .on_progress(move |progress| {
                if !progress.warming_up && progress.done > 2000 {
                    sender.send(()).unwrap();
                }
            });
        let worker = std::thread::spawn(move || cancellable.run());
        receiver.recv().unwrap();
        cancel.cancel();
        let trace = worker.join().unwrap().unwrap();
        let (chains, draws) = trace.shape();
        assert!(
            chains == 4 && (1000..5_000_000).contains(&draws),
            "{trace:?}"
        );
        assert!(trace.info().partial);
        assert!(has_warning(
            &trace.select_draws(..1000).unwrap(),
            WarningKind::Partial
        ));
        assert_same_draws(&trace, &sampler.draws(draws).run().unwrap());
    }
}

#[test]
fn cancellation_stops_within_bounded_evaluations() {
    // The triggers fall in initialization, mode search, Hessian estimation, the warm-up windows and
    // sampling.
    let mut cancelled_search_count = 0;
    for trigger in [1, 10, 100, 1000, 3000, 10_000, 30_000, 100_000] {
        let cancel = Cancel::new();
        let calls = Arc::new(AtomicUsize::new(0));
        let token = cancel.clone();
        let counter = calls.clone();
        let density = CallbackDensity::new(12, move || {
            if counter.fetch_add(1, SeqCst) == trigger {
                token.cancel();
            }
        });
        let sampler = Sampler::for_density(density)
            .seed(1)
            .threads(1)
            .draws(100_000)
            .keep_warmup(true);
        let trace = sampler.cancel_on(&cancel).run().unwrap();
        let extra_evaluations = calls.load(SeqCst) - trigger;
        // A mode search stops immediately. A chain finishes its batch of at most 64 draws, each of
        // several evaluations.
        let was_searching = trace.warmup_draws("x0").is_err();
        assert!(
            extra_evaluations <= if was_searching { 5 } else { 1000 },
            "{extra_evaluations} evaluations after {trigger}"
        );
        cancelled_search_count += usize::from(was_searching);
        assert!(trace.info().partial && trace.summary().to_string().contains("stopped early"));
        trace.write_csv(std::io::sink()).unwrap();
    }
    assert!((3..7).contains(&cancelled_search_count));
}

#[test]
fn cancellation_stops_mode_search_of_black_box_model() {
    for trigger in [1, 6, 12, 25, 50] {
        let cancel = Cancel::new();
        let calls = Arc::new(AtomicUsize::new(0));
        let token = cancel.clone();
        let counter = calls.clone();
        let fit = move |x: &[f64]| {
            if counter.fetch_add(1, SeqCst) == trigger {
                token.cancel();
            }
            x.iter().map(|x| -x.powi(4)).sum::<f64>()
        };
        let model = model! { x[6] ~ Normal(0, 3); potential fit = black_box({ fit }, x) }.unwrap();
        let surrogate = model! { x[6] ~ Normal(0.3, 1) }.unwrap();
        let sampler = model
            .sampler()
            .kernel(DelayedAcceptance::new(surrogate))
            .seed(1)
            .threads(1)
            .cancel_on(&cancel);
        assert_eq!(sampler.run().unwrap().shape(), (4, 0));
        // Each chain's initial point is still evaluated.
        assert!(
            calls.load(SeqCst) <= trigger + 5,
            "{calls:?} calls, with cancellation at call {trigger}"
        );
    }
}

#[test]
fn deadline_stops_long_warmup() {
    let sampler = hierarchical_model().sampler().warmup(100_000_000);
    for sampler in [
        sampler.clone().deadline(Instant::now()),
        sampler.time_limit(Duration::from_millis(30)),
    ] {
        let run = sampler.run_open().unwrap();
        assert_eq!(run.trace().shape(), (4, 0));
        assert!(has_warning(&run.trace(), WarningKind::Partial));
        assert_eq!(run.extend(10).unwrap_err().kind(), ErrorKind::Unsupported);
    }
}

#[test]
fn untriggered_stop_condition_does_not_change_draws() {
    for sampler in all_samplers() {
        let trace = sampler
            .clone()
            .cancel_on(&Cancel::new())
            .time_limit(Duration::MAX)
            .run()
            .unwrap();
        assert!(!trace.info().partial);
        assert_same_draws(&trace, &sampler.run().unwrap());
    }
}

#[test]
fn run_stopped_by_time_limit_can_be_extended() {
    let is_sampling = Arc::new(AtomicBool::new(false));
    let is_slow = Arc::new(AtomicBool::new(true));
    let shared_is_sampling = is_sampling.clone();
    let shared_is_slow = is_slow.clone();
    let density = CallbackDensity::new(1, move || {
        if shared_is_sampling.load(SeqCst) && shared_is_slow.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
    let sampler = Sampler::for_density(density)
        .kernel(Metropolis::with_sd(2))
        .warmup(0)
        .seed(1);
    let limited = sampler
        .clone()
        .draws(100_000)
        .time_limit(Duration::from_secs(1));
    let run = limited
        .on_progress(move |progress| is_sampling.store(!progress.warming_up, SeqCst))
        .run_open()
        .unwrap();
    let first = run.trace();
    assert!(first.info().partial);
    is_slow.store(false, SeqCst);
    let longer = run.extend(200).unwrap().into_trace();
    assert_same_draws(
        &longer,
        &sampler.draws(first.shape().1 + 200).run().unwrap(),
    );
}

#[test]
fn panic_in_user_density_keeps_earlier_draws() {
    let sampler = |panic_index: usize| {
        let calls = AtomicUsize::new(0);
        let density = CallbackDensity::new(1, move || {
            assert_ne!(calls.fetch_add(1, SeqCst), panic_index, "out of luck")
        });
        Sampler::for_density(density)
            .kernel(Metropolis::with_sd(2))
            .warmup(0)
            .seed(1)
            .threads(1)
    };
    let error = sampler(500).chains(1).run().unwrap_err();
    assert!(error.kind() == ErrorKind::Panic && error.message().contains("out of luck"));
    let partial = error.partial_trace().unwrap();
    assert!(
        partial.info().partial && (480..500).contains(&partial.shape().1),
        "{partial:?}"
    );
    assert_same_draws(
        partial,
        &sampler(usize::MAX)
            .chains(1)
            .draws(partial.shape().1)
            .run()
            .unwrap(),
    );

    // Keeping the failed chain would truncate the three complete chains, so it is dropped.
    let error = sampler(500).run().unwrap_err();
    let uninterrupted = sampler(usize::MAX).run().unwrap();
    assert_same_draws(
        error.partial_trace().unwrap(),
        &uninterrupted.select_chains(1..4).unwrap(),
    );
}
