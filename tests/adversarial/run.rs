//! Samples a case once, and classifies the result.

use std::fmt;

use priory::prelude::*;
use priory::trace::WarningKind;

use crate::case::Posterior;
use crate::criterion::MIN_ESS;

/// Whether a run passed every check, and whether it warned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Right,
    RightWithWarning,
    WrongWithWarning,
    SilentlyWrong,
    Error,
}

impl Outcome {
    pub fn is_right(self) -> bool {
        matches!(self, Self::Right | Self::RightWithWarning)
    }
}

/// The result of one run. It displays its failed checks, kernel, notes and warnings.
#[allow(dead_code, reason = "only the benchmark reads the duration and ESS")]
pub struct Run {
    pub seed: u64,
    pub outcome: Outcome,
    /// The duration of sampling, or NaN after an error.
    pub milliseconds: f64,
    /// The minimum bulk or tail ESS over all scalars, or NaN if none has one.
    pub min_ess: f64,
    details: Vec<String>,
}

impl Run {
    /// Samples `posterior` on one thread, with default settings apart from `kernel` and `seed`.
    pub fn sample(posterior: &Posterior, kernel: Kernel, seed: u64) -> Self {
        let sampler = posterior.model.sampler().kernel(kernel).seed(seed);
        let result = sampler.threads(1).progress(false).run();
        result
            .and_then(|trace| Self::from_trace(posterior, &trace, seed))
            .unwrap_or_else(|error| Self {
                seed,
                outcome: Outcome::Error,
                milliseconds: f64::NAN,
                min_ess: f64::NAN,
                details: vec![format!("error: {error}")],
            })
    }

    fn from_trace(posterior: &Posterior, trace: &Trace, seed: u64) -> priory::Result<Self> {
        let summary = trace.summary();
        let mut details = find_failures(posterior, trace, &summary)?;
        // The notice that a model has no data says nothing about the quality of the draws.
        let has_data = !trace.observed().is_empty();
        let has_warning = trace
            .warnings()
            .iter()
            .any(|warning| has_data || warning.kind() != WarningKind::Model);
        let outcome = match (details.is_empty(), has_warning) {
            (true, false) => Outcome::Right,
            (true, true) => Outcome::RightWithWarning,
            (false, true) => Outcome::WrongWithWarning,
            (false, false) => Outcome::SilentlyWrong,
        };
        let info = trace.info();
        details.push(format!("kernel: {}", info.kernel));
        for note in &info.notes {
            details.push(format!("note: {note}"));
        }
        for warning in trace.warnings() {
            details.push(format!(
                "warning ({:?}): {}",
                warning.kind(),
                warning.message()
            ));
        }
        let min_ess = summary
            .rows()
            .iter()
            .flat_map(|row| [row.ess_bulk, row.ess_tail])
            .fold(f64::NAN, f64::min);
        Ok(Self {
            seed,
            outcome,
            milliseconds: 1e3 * info.seconds,
            min_ess,
            details,
        })
    }
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "seed {}: {:?}", self.seed, self.outcome)?;
        for line in &self.details {
            write!(formatter, "\n    {line}")?;
        }
        Ok(())
    }
}

/// Returns a description of each check of `posterior` that `trace` fails.
fn find_failures(
    posterior: &Posterior,
    trace: &Trace,
    summary: &Summary,
) -> priory::Result<Vec<String>> {
    let mut failures = Vec::new();
    for check in &posterior.checks {
        let estimate = check.compute_estimate(&trace.draws(check.variable)?);
        if !check.accepts(estimate) {
            failures.push(check.describe_failure(estimate));
        }
    }
    if let Some(variable) = posterior.ess_variable {
        let ess = summary.row(variable)?.ess_bulk;
        if ess.is_nan() || ess < MIN_ESS {
            failures.push(format!(
                "bulk ESS of {variable}: expected at least {MIN_ESS}, got {ess:.0}"
            ));
        }
    }
    Ok(failures)
}
