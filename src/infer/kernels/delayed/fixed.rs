//! Non-adaptive delayed acceptance (Christen and Fox 2005).

use std::sync::Arc;

use super::config::{MultilevelConfig, Stage};
use super::kernel::{DelayedAcceptanceFeedback, DelayedAcceptanceKernel, record_acceptance_rates};
use super::multilevel::MultilevelDensity;
use crate::infer::kernel::{
    Adapter, BURN_IN_DRAW_COUNT, Phase, ProposalCounts, Window, WindowRequest,
};
use crate::infer::kernels::metropolis::Proposal;
use crate::trace::RunInfo;

/// Adapts nothing. Unlike `NoAdaptation`, it records acceptance rates and call counts.
pub(super) struct FixedProposalAdapter {
    density: MultilevelDensity,
    config: Arc<MultilevelConfig>,
}

impl FixedProposalAdapter {
    pub(super) fn new(density: MultilevelDensity, proposal: Arc<dyn Proposal>) -> Self {
        let config = MultilevelConfig {
            stages: (0..density.levels.len()).map(Stage::new).collect(),
            proposal,
            lower_bound: None,
            tempering: None,
        };
        Self {
            density,
            config: Arc::new(config),
        }
    }
}

impl Adapter<MultilevelDensity> for FixedProposalAdapter {
    type Kernel = DelayedAcceptanceKernel;

    fn name(&self) -> String {
        "delayed acceptance (fixed proposal)".into()
    }

    fn next_window(&self) -> WindowRequest {
        WindowRequest::Terminal {
            draw_count: BURN_IN_DRAW_COUNT,
        }
    }

    fn build_kernel(&self, _: usize, _: Phase) -> DelayedAcceptanceKernel {
        DelayedAcceptanceKernel::new(self.config.clone(), None)
    }

    fn update(&mut self, _: &[Window], _: &[DelayedAcceptanceFeedback], _: &MultilevelDensity) {}

    fn record_run_info(&self, counts: &[ProposalCounts], info: &mut RunInfo) {
        record_acceptance_rates(&self.config, &self.density, counts, info);
        self.density.record_usage(info);
    }
}
