//! An ordered parallel map with a thread budget and panic capture.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::cancel::{Interrupt, StopCondition};
use super::limits::check_count;
use crate::error::panic_message;
use crate::{Error, ErrorKind};

const MAX_THREAD_COUNT: usize = 1024;
/// Cost units are roughly nanoseconds. Less work than this ends before a sleeping worker wakes.
const MIN_PARALLEL_COST: f64 = 40_000.0;
/// Above this estimated cost, or this measured duration, spawning a thread is negligible.
const DEDICATED_THREAD_COST: f64 = 1e7;
const DEDICATED_THREAD_DURATION: Duration = Duration::from_millis(5);

/// Runs independent jobs, such as one for each chain. The thread count never changes a result.
pub(crate) struct Executor {
    thread_count: usize,
    /// Whether the last map was slow, as user code may be whatever its estimated cost.
    was_slow: AtomicBool,
    stop: StopCondition,
}

/// Converts a panic in the user's code into an error.
pub(crate) fn catch_panic<T, E: From<Error>>(job: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|payload| {
        let message = format!(
            "code called by the sampler panicked: {}",
            panic_message(&*payload)
        );
        Err(Error::new(ErrorKind::Panic, message).into())
    })
}

impl Executor {
    /// An executor with at most `threads` threads (by default, those of the current rayon pool),
    /// and no more than `job_count`.
    pub(crate) fn new(
        threads: Option<usize>,
        job_count: usize,
        stop: StopCondition,
    ) -> Result<Self, Error> {
        check_count("threads", threads.unwrap_or(1), 1..=MAX_THREAD_COUNT)?;
        Ok(Self {
            thread_count: threads
                .unwrap_or_else(rayon_core::current_num_threads)
                .min(job_count),
            was_slow: AtomicBool::new(false),
            stop,
        })
    }

    pub(crate) fn stop_condition(&self) -> &StopCondition {
        &self.stop
    }

    pub(crate) fn set_stop_condition(&mut self, stop: StopCondition) {
        self.stop = stop;
    }

    /// Applies `job` to each item, and returns the results in order. `cost` estimates the total.
    ///
    /// The error of the first item that fails takes precedence over cancellation. Once the stop
    /// condition is triggered, jobs may have returned early, so their results are discarded.
    pub(crate) fn try_map<T: Send, R: Send>(
        &self,
        items: &mut [T],
        cost: f64,
        job: impl Fn(&mut T) -> Result<R, Interrupt> + Sync,
    ) -> Result<Vec<R>, Interrupt> {
        let mut results: Vec<Option<Result<R, Interrupt>>> = items.iter().map(|_| None).collect();
        let queue = Mutex::new(items.iter_mut().zip(&mut results));
        let pop_item = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        self.run_workers(cost, &|| {
            while let Some((item, result)) = pop_item() {
                *result = Some(catch_panic(|| job(item)));
            }
        });
        let mut values = Vec::with_capacity(results.len());
        let mut is_stopped = self.stop.is_triggered();
        for result in results.into_iter().flatten() {
            match result {
                Ok(value) => values.push(value),
                Err(Interrupt::Stopped) => is_stopped = true,
                Err(failure) => return Err(failure),
            }
        }
        if is_stopped {
            Err(Interrupt::Stopped)
        } else {
            Ok(values)
        }
    }

    /// Calls `worker` on this thread and on others. This thread runs every job if they are busy.
    fn run_workers(&self, cost: f64, worker: &(dyn Fn() + Sync)) {
        if self.thread_count <= 1 {
            return worker();
        }
        let start_time = Instant::now();
        let is_long = cost > DEDICATED_THREAD_COST || self.was_slow.load(Relaxed);
        let is_in_pool = rayon_core::current_thread_index().is_some();
        if cost < MIN_PARALLEL_COST && !is_long {
            worker();
        } else if (is_long && !is_in_pool) || self.thread_count > rayon_core::current_num_threads()
        {
            // Long jobs on the global pool would block every short fit and summary in the process.
            std::thread::scope(|scope| {
                for _ in 1..self.thread_count {
                    // If the system refuses a thread, the others take its jobs.
                    drop(std::thread::Builder::new().spawn_scoped(scope, worker));
                }
                worker();
            });
        } else {
            let active_workers = RwLock::new(());
            rayon_core::in_place_scope(|scope| {
                for _ in 1..self.thread_count {
                    scope.spawn(|_| {
                        let _guard = active_workers.read();
                        worker();
                    });
                }
                worker();
                // A pool thread that waited in the scope would steal the caller's other tasks,
                // however long they are, so it blocks on the lock instead.
                if is_in_pool {
                    drop(active_workers.write());
                }
            });
        }
        self.was_slow
            .store(start_time.elapsed() > DEDICATED_THREAD_DURATION, Relaxed);
    }
}
