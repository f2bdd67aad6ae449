//! The options that every inference method shares.

use std::time::{Duration, Instant};

use super::progress::{Progress, ProgressCallback};
use crate::Result;
use crate::runtime::{Cancel, Executor, StopCondition};

/// The seed, threads, cancellation and progress reporting of a run.
#[derive(Clone)]
pub(crate) struct RunOptions {
    pub seed: Option<u64>,
    pub threads: Option<usize>,
    pub cancel: Option<Cancel>,
    pub deadline: Option<Instant>,
    pub time_limit: Option<Duration>,
    pub show_progress: bool,
    pub progress_callback: Option<ProgressCallback>,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self {
            seed: None,
            threads: None,
            cancel: None,
            deadline: None,
            time_limit: None,
            show_progress: true,
            progress_callback: None,
        }
    }
}

impl RunOptions {
    /// The stop condition of a run that starts now.
    pub(crate) fn build_stop_condition(&self) -> StopCondition {
        let timeout = self
            .time_limit
            .and_then(|limit| Instant::now().checked_add(limit));
        StopCondition {
            cancel: self.cancel.clone(),
            deadline: self.deadline.into_iter().chain(timeout).min(),
        }
    }

    /// The executor of a run that starts now, with at most `job_count` parallel jobs.
    pub(crate) fn build_executor(&self, job_count: usize) -> Result<Executor> {
        Executor::new(self.threads, job_count, self.build_stop_condition())
    }

    /// The progress reporter of a run of `chain_count` chains that starts now.
    pub(crate) fn build_progress(&self, chain_count: usize) -> Progress {
        Progress::new(
            chain_count,
            self.show_progress,
            self.progress_callback.clone(),
        )
    }
}

/// Defines the setters of [`RunOptions`] on a builder that has them in a field `run_options`.
///
/// `default_seed` and `on_stop` are sentences for the documentation of that builder.
macro_rules! run_option_setters {
    (default_seed: $default_seed:literal, on_stop: $on_stop:literal $(,)?) => {
        /// Makes the run reproducible.
        #[doc = $default_seed]
        pub fn seed(mut self, seed: u64) -> Self {
            self.run_options.seed = Some(seed);
            self
        }

        /// The maximum number of threads, which never changes the result. The default is the size
        /// of the current rayon pool.
        pub fn threads(mut self, threads: usize) -> Self {
            self.run_options.threads = Some(threads);
            self
        }

        /// Stops the run when `token` is cancelled.
        #[doc = $on_stop]
        pub fn cancel_on(mut self, token: &$crate::runtime::Cancel) -> Self {
            self.run_options.cancel = Some(token.clone());
            self
        }

        /// Stops the run at `deadline`.
        #[doc = $on_stop]
        pub fn deadline(mut self, deadline: std::time::Instant) -> Self {
            self.run_options.deadline = Some(deadline);
            self
        }

        /// Sets a [`deadline`](Self::deadline) of `limit` after each run, or extension of one,
        /// starts.
        pub fn time_limit(mut self, limit: std::time::Duration) -> Self {
            self.run_options.time_limit = Some(limit);
            self
        }

        /// Whether a run of more than half a second shows progress bars, if standard error is a
        /// terminal. The default is `true`.
        pub fn progress(mut self, show: bool) -> Self {
            self.run_options.show_progress = show;
            self
        }

        /// Calls `callback` about every 100 ms, and at the end of each batch of work: for each chain
        /// under MCMC, and otherwise with the counts that this builder's documentation gives. It is
        /// called on the worker threads, and blocks them.
        pub fn on_progress(
            mut self,
            callback: impl Fn($crate::infer::progress::ChainProgress) + Send + Sync + 'static,
        ) -> Self {
            self.run_options.progress_callback = Some(std::sync::Arc::new(callback));
            self
        }
    };
}

pub(crate) use run_option_setters;
