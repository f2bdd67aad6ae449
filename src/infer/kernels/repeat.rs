//! Makes each draw several transitions of another kernel.

use crate::infer::density::BlockDensity;
use crate::infer::kernel::erased::{AnyFeedback, DynAdapter, DynKernel};
use crate::infer::kernel::{ChainState, Phase, ProposalCounts, Window, WindowRequest};
use crate::math::Rng;
use crate::trace::statistic_names::{DIVERGING, REACHED_MAX_TREE_DEPTH, STEP_COUNT};
use crate::trace::{RunInfo, Warning};

/// Wraps an adapter whose kernels are to make `transition_count` transitions in each step.
pub(crate) struct RepeatAdapter {
    pub inner: Box<dyn DynAdapter>,
    pub transition_count: usize,
}

impl DynAdapter for RepeatAdapter {
    fn name(&self) -> String {
        self.inner.name()
    }

    fn statistic_names(&self) -> Vec<&'static str> {
        self.inner.statistic_names()
    }

    fn next_window(&self) -> WindowRequest {
        self.inner.next_window()
    }

    fn build_kernel(&self, chain_index: usize, phase: Phase) -> Box<dyn DynKernel> {
        let names = self.inner.statistic_names();
        Box::new(RepeatKernel {
            inner: self.inner.build_kernel(chain_index, phase),
            transition_count: self.transition_count,
            previous_statistics: vec![0.0; names.len()],
            combiners: names.into_iter().map(select_combiner).collect(),
        })
    }

    fn update(&mut self, windows: &[Window], feedback: &[AnyFeedback], density: &BlockDensity) {
        self.inner.update(windows, feedback, density);
    }

    fn finalize(&mut self, feedback: &[AnyFeedback]) {
        self.inner.finalize(feedback);
    }

    fn record_run_info(&self, counts: &[ProposalCounts], info: &mut RunInfo) {
        self.inner.record_run_info(counts, info);
        // The inner adapter may repeat too.
        *info
            .figures
            .entry("transitions per draw".into())
            .or_insert(1.0) *= self.transition_count as f64;
    }

    fn check_sampling(&self, counts: &[ProposalCounts]) -> Option<Warning> {
        self.inner.check_sampling(counts)
    }
}

/// Combines a statistic of the earlier transitions with that of the latest.
type Combiner = fn(f64, f64) -> f64;

/// A flag is set if any transition set it, gradients are counted, and the rest are the latest's.
fn select_combiner(name: &str) -> Combiner {
    match name {
        DIVERGING | REACHED_MAX_TREE_DEPTH => f64::max,
        STEP_COUNT => |earlier, latest| earlier + latest,
        _ => |_, latest| latest,
    }
}

struct RepeatKernel {
    inner: Box<dyn DynKernel>,
    transition_count: usize,
    previous_statistics: Vec<f64>,
    combiners: Vec<Combiner>,
}

impl DynKernel for RepeatKernel {
    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        self.inner.set_position(density, position);
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng, statistics: &mut [f64]) {
        self.inner.step(density, rng, statistics);
        for _ in 1..self.transition_count {
            self.previous_statistics.copy_from_slice(statistics);
            self.inner.step(density, rng, statistics);
            let columns = statistics
                .iter_mut()
                .zip(&self.previous_statistics)
                .zip(&self.combiners);
            for ((latest, &earlier), combine) in columns {
                *latest = combine(earlier, *latest);
            }
        }
    }

    fn state(&self) -> ChainState<'_> {
        self.inner.state()
    }

    fn feedback(&self) -> AnyFeedback {
        self.inner.feedback()
    }

    fn proposal_counts(&self) -> &[ProposalCounts] {
        self.inner.proposal_counts()
    }
}
