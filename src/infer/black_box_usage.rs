//! The calls, time and failures of a run's black boxes, as statistics and notes of its trace.

use crate::expr::{BlackBoxes, format_input};
use crate::stats::ess_bulk;
use crate::trace::{RunInfo, Trace, Warning, WarningKind};
use crate::{Error, ErrorKind};

// These keys of `RunInfo::figures` are part of the stored format.
pub(crate) const CALL_COUNT_KEY: &str = "costly calls";
pub(crate) const SECONDS_KEY: &str = "costly seconds";
const FAILURE_COUNT_KEY: &str = "failed calls";
const EFFICIENCY_KEY: &str = "ESS per costly call";

/// The fraction of failed calls above which the trace has a warning, not a note. It is a heuristic:
/// some failures are expected while warm-up is far from the typical set.
const WARNING_FAILURE_FRACTION: f64 = 0.1;

/// The failed calls of one black box.
struct FailureReport {
    description: String,
    failure_fraction: f64,
}

impl BlackBoxes {
    fn list_failures(&self) -> impl Iterator<Item = FailureReport> {
        self.0.iter().filter_map(|black_box| {
            let usage = black_box.cache.usage();
            let (input, reason) = usage.failure_example?;
            let description = format!(
                "The black box at {} failed in {} of {} calls, as at {}: {reason}.",
                black_box.cache.location(),
                usage.failure_count,
                usage.call_count,
                format_input(&input),
            );
            Some(FailureReport {
                description,
                failure_fraction: usage.failure_count as f64 / usage.call_count as f64,
            })
        })
    }

    /// Adds the counts and the time to `info`, with a note or a warning for each black box that
    /// failed.
    pub(crate) fn record_usage(&self, info: &mut RunInfo, warnings: &mut Vec<Warning>) {
        for usage in self.0.iter().map(|black_box| black_box.cache.usage()) {
            for (key, amount) in [
                (CALL_COUNT_KEY, usage.call_count as f64),
                (SECONDS_KEY, usage.seconds),
                (FAILURE_COUNT_KEY, usage.failure_count as f64),
            ] {
                *info.figures.entry(key.into()).or_default() += amount;
            }
        }
        for FailureReport {
            description,
            failure_fraction,
        } in self.list_failures()
        {
            if failure_fraction > WARNING_FAILURE_FRACTION {
                let message = format!(
                    "{description} Those points were rejected, so the posterior is cut off there; \
                     check that it should be."
                );
                warnings.push(Warning::new(WarningKind::Sampler, message));
            } else {
                info.notes
                    .push(format!("{description} Those points were rejected."));
            }
        }
    }

    /// If `error` is a failure to find an initial point, appends the black boxes' own reasons.
    pub(crate) fn append_failures(&self, mut error: Error) -> Error {
        if error.kind() == ErrorKind::Start {
            for failure in self.list_failures() {
                error = error.append_message(&failure.description);
            }
        }
        error
    }
}

/// Adds the minimum bulk ESS of any sampled scalar per black-box call, if the trace counts calls.
pub(crate) fn record_call_efficiency(mut trace: Trace) -> Trace {
    let call_count = trace.info.figures.get(CALL_COUNT_KEY).copied();
    let Some(call_count) = call_count.filter(|&count| count > 0.0) else {
        return trace;
    };
    let min_ess = trace
        .variables()
        .iter()
        .filter(|variable| variable.is_sampled())
        .flat_map(|variable| trace.elements(&variable.name).unwrap_or_default())
        .filter_map(|draws| ess_bulk(&draws.chains()).ok())
        .reduce(f64::min);
    if let Some(min_ess) = min_ess {
        trace
            .info
            .figures
            .insert(EFFICIENCY_KEY.to_owned(), min_ess / call_count);
    }
    trace
}
