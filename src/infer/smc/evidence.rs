//! The evidence (the marginal likelihood): its estimate from several runs, and its stored form.

use std::fmt;

use crate::infer::output::TraceAssembler;
use crate::infer::population::SmcRun;
use crate::infer::weights::Weights;
use crate::trace::{Trace, WarningKind};
use crate::{Error, ErrorKind, Result};

// These keys of `RunInfo::figures` are part of the stored format.
const VALUE_KEY: &str = "log_evidence";
const ERROR_KEY: &str = "log_evidence_error";

/// The variance of one run's log evidence above which the trace warns. It is a heuristic: the runs
/// then differ by a factor of e or more, and the largest dominates their mean.
const WARNING_VARIANCE: f64 = 1.0;

/// An estimate of the log marginal likelihood. The difference of two is a log Bayes factor.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LogEvidence {
    /// The estimate.
    pub value: f64,
    /// Its Monte Carlo standard error.
    pub error: f64,
}

impl Trace {
    /// The log evidence that [`Smc`](super::Smc) estimated.
    ///
    /// # Errors
    ///
    /// If the trace is from another method.
    pub fn log_evidence(&self) -> Result<LogEvidence> {
        let statistics = &self.info().figures;
        match (statistics.get(VALUE_KEY), statistics.get(ERROR_KEY)) {
            (Some(&value), Some(&error)) => Ok(LogEvidence { value, error }),
            _ => Err(Error::new(
                ErrorKind::Unsupported,
                "this trace has no estimate of the evidence; `model.smc()` makes one",
            )),
        }
    }
}

impl fmt::Display for LogEvidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3} ± {:.3}", self.value, self.error)
    }
}

/// The log of the mean evidence of `runs`. Each estimates the evidence without bias, not its log.
pub(super) fn pool_log_evidence(runs: &[SmcRun]) -> f64 {
    Weights::from_log_weights(runs.iter().map(|run| run.log_evidence)).log_mean
}

pub(super) fn record_evidence(runs: &[SmcRun], output: &mut TraceAssembler) {
    let run_count = runs.len() as f64;
    let mean = runs.iter().map(|run| run.log_evidence).sum::<f64>() / run_count;
    let sum_of_squares: f64 = runs
        .iter()
        .map(|run| (run.log_evidence - mean).powi(2))
        .sum();
    // A few runs can agree by chance, but none is more precise than its own weights allow.
    let min_variance = runs.iter().map(|run| run.min_variance).sum::<f64>() / run_count;
    let variance = (sum_of_squares / (run_count - 1.0).max(1.0)).max(min_variance);
    let evidence = LogEvidence {
        value: pool_log_evidence(runs),
        error: (variance / run_count).sqrt(),
    };
    output.set_run_statistic(VALUE_KEY, evidence.value);
    output.set_run_statistic(ERROR_KEY, evidence.error);
    output.add_note(format!("The log evidence is {evidence}."));
    if variance > WARNING_VARIANCE {
        let message = format!(
            "The log evidence has a standard deviation of {:.1} between runs, so neither it nor \
             the weights of separate modes are reliable. Use more particles.",
            variance.sqrt()
        );
        output.add_warning(WarningKind::Sampler, message);
    }
}
