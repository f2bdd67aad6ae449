//! Adapts the inner kernel in whitened coordinates, and checks that chains cross between regions.

use std::sync::Arc;

use nalgebra::DMatrix;

use super::density::WarpedDensity;
use super::kernel::{Frame, WarpFeedback, WarpKernel};
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::erased::{AnyFeedback, DynAdapter, DynConfig, DynKernel};
use crate::infer::kernel::{AdaptationContext, Phase, ProposalCounts, Window, WindowRequest};
use crate::infer::regions::RegionMixture;
use crate::trace::{RunInfo, Warning, WarningKind};

/// A region should be entered at least this many times, which gives its probability to about 20%,
/// once independent draws would have entered it `MIN_EXPECTED_ENTRY_COUNT` times.
const MIN_ENTRY_COUNT: u64 = 10;
const MIN_EXPECTED_ENTRY_COUNT: f64 = 60.0;

pub(crate) struct WarpAdapter {
    inner: Box<dyn DynAdapter>,
    mixture: Arc<RegionMixture>,
    frame: Frame,
    /// The density that the inner adapter sees.
    inner_density: BlockDensity,
    /// The inner kernels' windows at the last update.
    windows: Vec<Window>,
}

impl WarpAdapter {
    /// Wraps the adapter that `config` builds for the warped form of `density`.
    pub(crate) fn new(
        config: &dyn DynConfig,
        density: &BlockDensity,
        mixture: RegionMixture,
    ) -> Self {
        let dimension = mixture.dimension();
        let mixture = Arc::new(mixture);
        let warped = BlockDensity::new(WarpedDensity::new(density.clone(), mixture.clone()));
        let inner = config.build_adapter(AdaptationContext {
            density: &warped,
            // An explicit factor says that the correlations are known, so no pilot run is needed.
            approximation: GaussianApprox {
                cholesky_transpose: mixture.gaussians()[0]
                    .cholesky_transpose
                    .as_ref()
                    .map(|_| DMatrix::identity(dimension, dimension)),
                ..GaussianApprox::diagonal(vec![0.0; dimension], vec![1.0; dimension])
            },
            is_at_mode: true,
            // The region changes the density between steps, as another block would.
            is_only_block: false,
        });
        Self {
            inner,
            mixture,
            frame: Frame::Whitened,
            inner_density: warped,
            windows: Vec::new(),
        }
    }

    /// Adds jumps to the kernels of `inner`, which has adapted to `density` itself.
    pub(crate) fn with_jumps_only(
        inner: Box<dyn DynAdapter>,
        density: &BlockDensity,
        mixture: RegionMixture,
    ) -> Self {
        Self {
            inner,
            mixture: Arc::new(mixture),
            frame: Frame::Original,
            inner_density: density.clone(),
            windows: Vec::new(),
        }
    }
}

fn split_feedback(feedback: &[AnyFeedback]) -> (Vec<Window>, Vec<AnyFeedback>) {
    let feedback: Vec<WarpFeedback> = AnyFeedback::downcast_all(feedback);
    feedback
        .into_iter()
        .map(|chain| (chain.window, chain.inner))
        .unzip()
}

impl DynAdapter for WarpAdapter {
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
        Box::new(WarpKernel::new(
            self.inner.build_kernel(chain_index, phase),
            self.mixture.clone(),
            self.frame,
            phase,
        ))
    }

    fn update(&mut self, _: &[Window], feedback: &[AnyFeedback], _: &BlockDensity) {
        let (windows, feedback) = split_feedback(feedback);
        self.inner.update(&windows, &feedback, &self.inner_density);
        self.windows = windows;
    }

    fn end_adaptation(&mut self, _: &[Window], _: &BlockDensity) {
        self.inner
            .end_adaptation(&self.windows, &self.inner_density);
    }

    fn finalize(&mut self, feedback: &[AnyFeedback]) {
        self.inner.finalize(&split_feedback(feedback).1);
    }

    fn record_run_info(&self, counts: &[ProposalCounts], info: &mut RunInfo) {
        let region_count = self.mixture.weights().len();
        self.inner.record_run_info(&counts[region_count..], info);
        info.figures.insert("regions".into(), region_count as f64);
    }

    fn check_sampling(&self, counts: &[ProposalCounts]) -> Option<Warning> {
        let regions = || self.mixture.weights().iter().zip(counts);
        let step_count = regions().map(|(_, counts)| counts.evaluated).sum::<u64>() as f64;
        let (weight, counts) = regions().find(|&(weight, counts)| {
            step_count * weight * (1.0 - weight) > MIN_EXPECTED_ENTRY_COUNT
                && counts.accepted < MIN_ENTRY_COUNT
        })?;
        let message = format!(
            "The posterior has several regions, and the chains seldom jump between them: one with \
             about {:.0}% of the mass was entered {} times, and has {:.0}% of the draws. The \
             regions' proportions cannot be trusted. Take more draws, or compare with `smc()`.",
            100.0 * weight,
            counts.accepted,
            100.0 * counts.evaluated as f64 / step_count
        );
        Some(Warning::new(WarningKind::Unmixed, message))
    }
}
