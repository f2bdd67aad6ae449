//! Concurrent fits, on the caller's threads and thread pools.

use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::time::Duration;

use priory::ErrorKind;
use priory::prelude::*;
use rayon::prelude::*;

use crate::support::*;

/// Runs `job` on another thread with a timeout, so that a deadlock fails the test.
fn run_with_timeout<T: Send + 'static>(job: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(job()));
    receiver
        .recv_timeout(Duration::from_secs(300))
        .expect("the job panicked or timed out")
}

#[test]
fn concurrent_fits_match_serial_fits() {
    run_with_timeout(|| {
        let model = hierarchical_model();
        let sampler = |seed| model.sampler().seed(seed).draws(100);
        let fit = |sampler: Sampler| {
            let trace = sampler.run().unwrap();
            assert_eq!(trace.summary().rows().len(), 11);
            trace
        };
        let serial_traces: Vec<Trace> = (0..6).map(|seed| fit(sampler(seed).threads(1))).collect();
        let check =
            |seed: u64, sampler| assert_same_draws(&fit(sampler), &serial_traces[seed as usize]);
        std::thread::scope(|scope| {
            for seed in 0..6 {
                scope.spawn(move || check(seed, sampler(seed)));
            }
        });
        for thread_count in [1, 2, 3] {
            rayon::ThreadPoolBuilder::new()
                .num_threads(thread_count)
                .build()
                .unwrap()
                .install(|| {
                    (0..6)
                        .into_par_iter()
                        .for_each(|seed| check(seed, sampler(seed)));
                    (0..2)
                        .into_par_iter()
                        .for_each(|seed| check(seed, sampler(seed).threads(4)));
                });
        }
    });
}

#[test]
fn fit_completes_while_other_pool_threads_are_blocked() {
    run_with_timeout(|| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(2)
            .build()
            .unwrap();
        let barrier = Barrier::new(2);
        pool.broadcast(|thread| {
            let trace =
                (thread.index() == 0).then(|| hierarchical_model().sampler().draws(100).run());
            barrier.wait();
            trace.transpose().unwrap()
        });
    });
}

#[test]
fn progress_callback_covers_every_chain_and_phase() {
    let events = Arc::new(Mutex::new(Vec::new()));
    let log = events.clone();
    let baseline = hierarchical_model()
        .sampler()
        .chain_numbers(3..5)
        .seed(1)
        .warmup(120)
        .draws(100)
        .thin(2);
    let observed = baseline
        .clone()
        .on_progress(move |event| log.lock().unwrap().push(event));
    for sampler in [observed.clone(), observed.cancel_on(&Cancel::new())] {
        assert_same_draws(&sampler.run().unwrap(), &baseline.run().unwrap());
        let events = std::mem::take(&mut *events.lock().unwrap());
        for (chain, warming_up, total) in [
            (3, true, 120),
            (4, true, 120),
            (3, false, 200),
            (4, false, 200),
        ] {
            let phase_events: Vec<_> = events
                .iter()
                .filter(|event| (event.chain, event.warming_up) == (chain, warming_up))
                .collect();
            assert!(
                phase_events.is_sorted_by(|a, b| a.done < b.done)
                    && phase_events.iter().all(|event| event.total == Some(total))
            );
            assert_eq!(phase_events.last().unwrap().done, total);
        }
    }
    assert_eq!(
        baseline
            .on_progress(|_| panic!("a faulty callback"))
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Panic
    );
}

#[cfg(unix)]
#[test]
fn nothing_is_printed_to_a_pipe() {
    if child_argument().is_some() {
        // The run is slow enough to trigger progress bars, and mixes badly enough to warn.
        let density = CallbackDensity::new(1, || std::thread::sleep(Duration::from_millis(10)));
        print!("<");
        let trace = Sampler::for_density(density)
            .kernel(Metropolis::with_sd(0.01))
            .warmup(0)
            .chains(1)
            .draws(80)
            .run();
        assert!(!trace.unwrap().warnings().is_empty());
        return print!(">");
    }
    let (stdout, stderr) = run_child_expecting_success(child_command("", "quiet"));
    assert!(
        stdout.contains("<>") && stderr.is_empty(),
        "{stdout}{stderr}"
    );
}
