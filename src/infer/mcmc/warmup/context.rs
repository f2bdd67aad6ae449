//! The inputs and the result of warm-up.

use crate::infer::kernel::WindowRequest;
use crate::infer::kernel::erased::DynAdapter;
use crate::infer::mcmc::problem::Problem;
use crate::infer::mcmc::settings::McmcSettings;
use crate::infer::progress::Progress;
use crate::runtime::{Executor, StopCondition};
use crate::trace::Warning;

/// The read-only inputs of warm-up.
pub(in crate::infer::mcmc) struct WarmupContext<'a> {
    pub problem: &'a Problem,
    pub settings: &'a McmcSettings,
    /// The scale of each coordinate's prior.
    pub prior_scale: &'a [f64],
    pub executor: &'a Executor,
    pub progress: &'a Progress,
}

impl WarmupContext<'_> {
    pub(super) fn stop_condition(&self) -> &StopCondition {
        self.executor.stop_condition()
    }

    /// The estimated cost of `sweep_count` sweeps of every chain.
    pub(super) fn estimate_cost(&self, sweep_count: f64) -> f64 {
        self.problem.estimate_sweep_cost() * self.settings.chain_count() as f64 * sweep_count
    }
}

/// What warm-up produces, besides the chains' states.
#[derive(Default)]
pub(in crate::infer::mcmc) struct WarmupResult {
    /// One for each block, or none if initialization was interrupted.
    pub adapters: Vec<Box<dyn DynAdapter>>,
    /// The number of sweeps of each chain.
    pub iteration_count: usize,
    pub notes: Vec<String>,
    pub warnings: Vec<Warning>,
}

impl WarmupResult {
    pub(super) fn list_window_requests(&self) -> Vec<WindowRequest> {
        self.adapters
            .iter()
            .map(|adapter| adapter.next_window())
            .collect()
    }

    /// Notes that a chain was moved from a region whose log density is lower by `gap`.
    pub(super) fn note_restart(&mut self, chain_number: usize, gap: f64) {
        const MAX_FIXED_POINT: f64 = 1e6;
        let gap = if gap < MAX_FIXED_POINT {
            format!("{gap:.0}")
        } else {
            format!("{gap:.1e}")
        };
        self.notes.push(format!(
            "Chain {chain_number} was restarted in warm-up: it was stuck where the log density is \
             lower by {gap}."
        ));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restart_note_prints_a_large_gap_in_scientific_notation() {
        let mut result = WarmupResult::default();
        result.note_restart(0, 123.4);
        result.note_restart(1, 1.23e204);
        assert!(result.notes[0].ends_with("lower by 123."));
        assert!(result.notes[1].ends_with("lower by 1.2e204."));
    }
}
