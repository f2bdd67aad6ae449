//! Progress reporting for the methods that count evaluations or simulations, not MCMC iterations.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::options::RunOptions;
use super::progress::{Progress, ProgressPhase};

/// The interval that the documentation of `on_progress` states.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// A count for each chain, which any thread may increase.
pub(super) struct ProgressCounter {
    progress: Progress,
    /// A report is made with the lock held, so the reported counts of a chain never decrease.
    chains: Vec<Mutex<ChainCount>>,
}

struct ChainCount {
    count: usize,
    last_report: Instant,
}

impl ProgressCounter {
    /// Starts the clock, and a phase with no planned total. `label` is shown beside the bars.
    pub(super) fn new(options: &RunOptions, chain_count: usize, label: &'static str) -> Self {
        let build_count = |_| {
            Mutex::new(ChainCount {
                count: 0,
                last_report: Instant::now(),
            })
        };
        let mut counter = Self {
            progress: options.build_progress(chain_count),
            chains: (0..chain_count).map(build_count).collect(),
        };
        counter.begin_phase(ProgressPhase {
            label,
            is_warmup: false,
            total: None,
        });
        counter
    }

    /// Starts `phase`, with every count at 0.
    pub(super) fn begin_phase(&mut self, phase: ProgressPhase) {
        self.progress.begin_phase(phase, 0);
        for chain in 0..self.chains.len() {
            self.lock(chain).count = 0;
        }
    }

    pub(super) fn count(&self, chain: usize) -> usize {
        self.lock(chain).count
    }

    /// Adds `amount` to the count of `chain`, and reports it if a report is due.
    pub(super) fn add(&self, chain: usize, amount: usize) {
        let mut state = self.lock(chain);
        state.count += amount;
        if state.last_report.elapsed() > REPORT_INTERVAL {
            self.send_report(chain, &mut state);
        }
    }

    /// Reports the count of `chain` now.
    pub(super) fn report(&self, chain: usize) {
        self.send_report(chain, &mut self.lock(chain));
    }

    fn send_report(&self, chain: usize, state: &mut ChainCount) {
        // Without a planned total, the length of the bar doubles whenever it is full.
        let bar_length = state
            .count
            .checked_next_power_of_two()
            .unwrap_or(usize::MAX);
        self.progress.report(chain, state.count, bar_length);
        state.last_report = Instant::now();
    }

    /// The lock is poisoned if the user's callback panicked, which is reported as an error.
    fn lock(&self, chain: usize) -> MutexGuard<'_, ChainCount> {
        self.chains[chain]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
