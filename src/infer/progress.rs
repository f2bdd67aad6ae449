//! Progress reporting: the user's callback, and progress bars on a terminal.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::runtime::StopCondition;

/// The target time between two polls of the clock and the stop condition.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// Bounds the latency of cancellation if iterations suddenly become slow.
const MAX_ITERATIONS_PER_POLL: usize = 64;

/// The progress of one chain, as passed to
/// [`Sampler::on_progress`](crate::infer::Sampler::on_progress).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChainProgress {
    /// The chain's number.
    pub chain: usize,
    /// Whether the counts are those of warm-up.
    pub warming_up: bool,
    /// The number of completed iterations, including those that thinning drops.
    pub done: usize,
    /// The planned number of iterations, or `None` if that is adaptive, as in automatic warm-up.
    pub total: Option<usize>,
    /// The time since the run, or its extension, started.
    pub elapsed: Duration,
}

pub(crate) type ProgressCallback = Arc<dyn Fn(ChainProgress) + Send + Sync>;

/// A phase of a run, within which iterations are counted.
#[derive(Clone, Copy, Default)]
pub(crate) struct ProgressPhase {
    /// The text beside the progress bar.
    pub label: &'static str,
    pub is_warmup: bool,
    pub total: Option<usize>,
}

pub(crate) struct Progress {
    start_time: Instant,
    callback: Option<ProgressCallback>,
    bars: Option<bars::Bars>,
    chain_count: usize,
    /// Each chain's completed iterations in this phase. Empty if there is no observer.
    iteration_counts: Vec<AtomicUsize>,
    phase: ProgressPhase,
}

impl Progress {
    pub(crate) fn new(
        chain_count: usize,
        show_bars: bool,
        callback: Option<ProgressCallback>,
    ) -> Self {
        Self {
            start_time: Instant::now(),
            callback,
            bars: show_bars
                .then(|| bars::Bars::on_terminal(chain_count))
                .flatten(),
            chain_count,
            iteration_counts: Vec::new(),
            phase: ProgressPhase::default(),
        }
    }

    fn has_observer(&self) -> bool {
        self.bars.is_some() || self.callback.is_some()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start_time.elapsed()
    }

    pub(crate) fn restart_clock(&mut self) {
        self.start_time = Instant::now();
    }

    /// Starts `phase`, of which every chain has already completed `done` iterations.
    pub(crate) fn begin_phase(&mut self, phase: ProgressPhase, done: usize) {
        if self.has_observer() {
            self.iteration_counts = (0..self.chain_count)
                .map(|_| AtomicUsize::new(done))
                .collect();
            self.phase = phase;
        }
    }

    /// Calls `iterate` `count` times for the chain numbered `chain`, or until `stop` is triggered.
    ///
    /// The number of iterations between polls adapts, so that reading the clock costs nothing.
    pub(crate) fn run_iterations(
        &self,
        chain: usize,
        count: usize,
        stop: &StopCondition,
        mut iterate: impl FnMut(),
    ) {
        let is_polled = self.has_observer() || stop.is_configured();
        let counter = self.iteration_counts.get(chain % self.chain_count);
        let initial_count = counter.map_or(0, |counter| counter.load(Relaxed));
        let mut done = 0;
        let mut stride = if is_polled { 1 } else { count };
        let mut last_poll = Instant::now();
        let mut last_report = last_poll;
        while done < count && !stop.is_triggered() {
            let batch_size = stride.min(count - done);
            for _ in 0..batch_size {
                iterate();
            }
            done += batch_size;
            let now = Instant::now();
            stride = if now - last_poll < POLL_INTERVAL {
                MAX_ITERATIONS_PER_POLL.min(stride.saturating_mul(2))
            } else {
                stride.div_ceil(4)
            };
            last_poll = now;
            if done == count || now - last_report > REPORT_INTERVAL {
                last_report = now;
                self.report(chain, initial_count + done, initial_count + count);
            }
        }
        if let Some(counter) = counter {
            counter.store(initial_count + done, Relaxed);
        }
    }

    /// Reports that `chain` has completed `done` iterations. If the phase has no total, its bar is
    /// full at `provisional_total`.
    pub(crate) fn report(&self, chain: usize, done: usize, provisional_total: usize) {
        if !self.has_observer() {
            return;
        }
        let ProgressPhase {
            label,
            is_warmup,
            total,
        } = self.phase;
        let progress = ChainProgress {
            chain,
            warming_up: is_warmup,
            done,
            total,
            elapsed: self.elapsed(),
        };
        if let Some(bars) = &self.bars {
            bars.show(progress, label, total.unwrap_or(provisional_total));
        }
        if let Some(callback) = &self.callback {
            callback(progress);
        }
    }

    /// Removes the bars from the terminal until the next report.
    pub(crate) fn clear_bars(&mut self) {
        self.bars = self
            .bars
            .take()
            .and_then(|_| bars::Bars::on_terminal(self.chain_count));
    }
}

#[cfg(feature = "progress")]
mod bars {
    use std::io::IsTerminal;
    use std::sync::OnceLock;
    use std::time::Duration;

    use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

    /// Shorter runs show no bars.
    const DISPLAY_DELAY: Duration = Duration::from_millis(500);
    /// Further chains share these bars.
    const MAX_BAR_COUNT: usize = 16;

    pub(super) struct Bars {
        bar_count: usize,
        bars: OnceLock<Vec<ProgressBar>>,
    }

    impl Bars {
        pub(super) fn on_terminal(chain_count: usize) -> Option<Self> {
            std::io::stderr().is_terminal().then(|| Self {
                bar_count: chain_count.min(MAX_BAR_COUNT),
                bars: OnceLock::new(),
            })
        }

        pub(super) fn show(
            &self,
            progress: super::ChainProgress,
            label: &'static str,
            length: usize,
        ) {
            if progress.elapsed < DISPLAY_DELAY {
                return;
            }
            let bars = self.bars.get_or_init(|| {
                let template = "{prefix:9} {msg:8} {wide_bar} {pos:>9}/{len:9}";
                let style = ProgressStyle::with_template(template).expect("the template is valid");
                let display = MultiProgress::new();
                let build_bar = || {
                    ProgressBar::new(1)
                        .with_style(style.clone())
                        .with_finish(ProgressFinish::AndClear)
                };
                (0..self.bar_count)
                    .map(|_| display.add(build_bar()))
                    .collect()
            });
            let bar = &bars[progress.chain % bars.len()];
            bar.update(|state| {
                state.set_len(length as u64);
                state.set_pos(progress.done as u64);
            });
            bar.set_prefix(format!("chain {}", progress.chain));
            bar.set_message(label);
        }
    }
}

#[cfg(not(feature = "progress"))]
mod bars {
    pub(super) enum Bars {}

    impl Bars {
        pub(super) fn on_terminal(_: usize) -> Option<Self> {
            None
        }

        pub(super) fn show(&self, _: super::ChainProgress, _: &'static str, _: usize) {}
    }
}
