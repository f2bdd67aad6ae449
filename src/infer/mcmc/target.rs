//! The convergence criteria of a run that continues until its diagnostics meet them.

use crate::runtime::check_count;
use crate::stats::R_HAT_LIMIT;
use crate::trace::{Row, Trace, Undefined, Warning, WarningKind};
use crate::{Error, ErrorKind, Result};

/// A run is extended by this multiple of the estimated need, so that it seldom falls just short.
const EXTENSION_MARGIN: f64 = 1.1;
/// The bounds on the growth of a run between checks. Geometric growth keeps the cost of all the
/// checks within a few times that of the last.
const MIN_GROWTH_FACTOR: f64 = 1.5;
const MAX_GROWTH_FACTOR: f64 = 4.0;

/// Convergence criteria that every stored element must meet before a run ends:
/// `Target::ess(2000).r_hat(1.005).at_most(50_000)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    ess: usize,
    r_hat: f64,
    max_draw_count: usize,
}

/// What a run should do after a check of its diagnostics.
pub(super) enum TargetStatus {
    Met,
    /// Continue until each chain has this many draws.
    Extend {
        draw_count: usize,
    },
    /// The criteria are not met at the maximum number of draws.
    Exhausted(Warning),
}

impl Target {
    /// Bulk and tail effective sample sizes of at least `ess`, over all the chains.
    pub fn ess(ess: usize) -> Self {
        Self {
            ess,
            r_hat: R_HAT_LIMIT,
            max_draw_count: 100_000,
        }
    }

    /// The maximum R-hat. The default is 1.01.
    pub fn r_hat(self, r_hat: f64) -> Self {
        Self { r_hat, ..self }
    }

    /// The maximum number of stored draws of each chain. The default is 100,000.
    pub fn at_most(self, draws: usize) -> Self {
        Self {
            max_draw_count: draws,
            ..self
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        check_count("at_most", self.max_draw_count, 1..=usize::MAX)?;
        if self.r_hat > 1.0 {
            return Ok(());
        }
        let message = format!("`r_hat` must be greater than 1, got {}", self.r_hat);
        Err(Error::new(ErrorKind::Settings, message))
    }

    pub(super) fn max_draw_count(&self) -> usize {
        self.max_draw_count
    }

    pub(super) fn check_convergence(&self, trace: &Trace) -> TargetStatus {
        let Some((length_factor, reason)) = self.find_worst_element(trace) else {
            return TargetStatus::Met;
        };
        let Self {
            ess,
            r_hat,
            max_draw_count,
        } = *self;
        let (_, draw_count) = trace.shape();
        if draw_count >= max_draw_count {
            let message = format!(
                "The target of an effective sample size of {ess} and an R-hat of {r_hat} was not \
                 reached within the cap of {max_draw_count} draws in each chain: {reason}."
            );
            return TargetStatus::Exhausted(Warning::new(WarningKind::Sampler, message));
        }
        let growth_factor =
            (EXTENSION_MARGIN * length_factor).clamp(MIN_GROWTH_FACTOR, MAX_GROWTH_FACTOR);
        let requested = (draw_count as f64 * growth_factor).ceil() as usize;
        TargetStatus::Extend {
            draw_count: requested.min(max_draw_count),
        }
    }

    /// The estimated factor by which the run must grow for `row` to meet the criteria.
    fn estimate_length_factor(&self, row: &Row) -> f64 {
        match row.undefined {
            // No number of draws defines the diagnostics of these.
            Some(Undefined::Constant | Undefined::NotFinite) => 0.0,
            Some(Undefined::TooFewDraws) => f64::INFINITY,
            _ => {
                let ess_factor = self.ess as f64 / row.ess_bulk.min(row.ess_tail);
                ess_factor.max((row.r_hat - 1.0) / (self.r_hat - 1.0))
            }
        }
    }

    /// The largest length factor and a description of its element, if any exceeds 1.
    fn find_worst_element(&self, trace: &Trace) -> Option<(f64, String)> {
        let summary = trace.summary();
        if let Some(stuck) = summary
            .warnings()
            .iter()
            .find(|warning| warning.kind() == WarningKind::Stuck)
        {
            return Some((
                f64::INFINITY,
                format!("`{}` does not move", stuck.variables().first()?),
            ));
        }
        let factors = summary
            .rows()
            .iter()
            .map(|row| (self.estimate_length_factor(row), row));
        let (length_factor, row) = factors.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let ess = row.ess_bulk.min(row.ess_tail).floor();
        let reason = format!("`{}` has {ess:.0} and {:.4}", row.name, row.r_hat);
        (length_factor > 1.0).then_some((length_factor, reason))
    }
}
