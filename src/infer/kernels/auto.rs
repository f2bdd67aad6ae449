//! The choice between NUTS and adaptive Metropolis, and every switch between them in warm-up.
//!
//! The thresholds are heuristics. They compare estimates from the cost model, never times.

use super::hmc::{Nuts, NutsAdapter};
use super::metropolis::{Metropolis, MetropolisAdapter, WindowAssessment};
use crate::Result;
use crate::infer::adapt::WindowMoments;
use crate::infer::density::BlockDensity;
use crate::infer::kernel::erased::{AnyFeedback, DynAdapter, DynConfig, DynKernel, Erased};
use crate::infer::kernel::{
    AdaptationContext, Kernel, NoAdaptation, Phase, ProposalCounts, Requirements, Window,
    WindowRequest,
};
use crate::trace::RunInfo;

/// Above this dimension, independence proposals are too rarely accepted to be worth a trial.
const MAX_METROPOLIS_TRIAL_DIMENSION: usize = 40;

/// The assumed cost of an effective draw from NUTS: this many steps, each of which costs a
/// gradient, a fixed overhead, and an overhead for each coordinate.
const NUTS_STEPS_PER_EFFECTIVE_DRAW: f64 = 5.0;
const NUTS_STEP_COST: f64 = 50.0;
const NUTS_STEP_COST_PER_COORDINATE: f64 = 3.0;
/// If Metropolis needs more proposals than this for an effective draw, it fits the posterior too
/// poorly to be trusted over NUTS, however cheap a proposal is.
const MAX_PROPOSALS_PER_EFFECTIVE_DRAW: f64 = 40.0;
/// One window is enough to switch to NUTS if Metropolis is slower by more than this ratio, and
/// accepts less than this fraction of its independence proposals.
const DECISIVE_COST_RATIO: f64 = 1.8;
const DECISIVE_ACCEPTANCE: f64 = 0.3;
/// The acceptance rate of independence proposals below which NUTS takes over at any cost. It is
/// lower in the first window, whose proposal is still the Laplace approximation.
const MIN_ACCEPTANCE: f64 = 0.1;
const MIN_FIRST_WINDOW_ACCEPTANCE: f64 = 0.03;
/// Shrinkage limits how far one update can move an approximation, so the pilot run's last window is
/// applied twice.
const PILOT_UPDATE_COUNT: usize = 2;

/// The settings of the default kernel.
#[derive(Debug)]
pub(crate) struct Automatic;

impl Default for Kernel {
    fn default() -> Self {
        Self::new(Automatic)
    }
}

impl DynConfig for Automatic {
    fn requirements(&self) -> Requirements {
        Requirements::default()
    }

    fn validate(&self, density: &BlockDensity, dimension: usize) -> Result<()> {
        if density.has_gradient() {
            return Ok(());
        }
        Metropolis::default().validate_dimension(dimension)
    }

    fn build_adapter(&self, context: AdaptationContext) -> Box<dyn DynAdapter> {
        let is_worth_a_trial = context.is_at_mode
            && context.is_only_block
            && context.approximation.dimension() <= MAX_METROPOLIS_TRIAL_DIMENSION;
        if is_worth_a_trial || !context.density.has_gradient() {
            let trial = Trial {
                was_slower_than_nuts: false,
            };
            return Box::new(SwitchingAdapter::new(context, Some(trial)));
        }
        let adapter = NutsAdapter::new(
            Nuts::with_static_hmc(),
            &context.approximation,
            context.is_at_mode,
        );
        Box::new(Erased::<_, BlockDensity>::new(adapter))
    }
}

impl From<Metropolis> for Kernel {
    fn from(metropolis: Metropolis) -> Self {
        Self::new(metropolis)
    }
}

impl DynConfig for Metropolis {
    fn requirements(&self) -> Requirements {
        Requirements {
            needs_hessian: true,
            ..Requirements::default()
        }
        .parameterization(self.parameterization())
        .mode_initialization(self.is_adaptive())
    }

    fn validate(&self, _: &BlockDensity, dimension: usize) -> Result<()> {
        self.validate_dimension(dimension)
    }

    fn build_adapter(&self, context: AdaptationContext) -> Box<dyn DynAdapter> {
        match self.build_fixed_kernel(context.approximation.dimension()) {
            Some(kernel) => {
                let adapter = NoAdaptation::new("Metropolis (fixed proposal)", kernel);
                Box::new(Erased::<_, BlockDensity>::new(adapter))
            }
            None => Box::new(SwitchingAdapter::new(context, None)),
        }
    }
}

/// The comparison of adaptive Metropolis with NUTS, while either may be chosen.
struct Trial {
    /// Whether Metropolis was the slower in the last window.
    was_slower_than_nuts: bool,
}

impl Trial {
    /// Records one window of Metropolis, and returns whether NUTS should take over.
    fn record_window(&mut self, assessment: &WindowAssessment, gradient_cost: f64) -> bool {
        let dimension = assessment.approximation.dimension() as f64;
        let nuts_cost = NUTS_STEPS_PER_EFFECTIVE_DRAW
            * (gradient_cost + NUTS_STEP_COST + NUTS_STEP_COST_PER_COORDINATE * dimension);
        let break_even_proposal_count =
            MAX_PROPOSALS_PER_EFFECTIVE_DRAW.min(nuts_cost / assessment.proposal_cost);
        let cost_ratio = assessment.proposals_per_effective_draw / break_even_proposal_count;
        let acceptance = assessment.independence_acceptance;

        // In a short window, one long run of rejections can make a good proposal look slow. So
        // unless the window is decisive, two in a row must be slow.
        let is_slower = cost_ratio > 1.0;
        let is_slower_twice = self.was_slower_than_nuts && is_slower;
        self.was_slower_than_nuts = is_slower;
        let is_decisive = cost_ratio > DECISIVE_COST_RATIO && acceptance < DECISIVE_ACCEPTANCE;
        let min_acceptance = if assessment.is_first_window {
            MIN_FIRST_WINDOW_ACCEPTANCE
        } else {
            MIN_ACCEPTANCE
        };
        is_decisive || is_slower_twice || acceptance < min_acceptance
    }
}

/// The adapter of adaptive Metropolis, which may begin with NUTS or end with it, but not both.
enum SwitchingAdapter {
    /// A pilot run of NUTS, which finds the typical set and its covariance for Metropolis.
    Pilot {
        adapter: Erased<NutsAdapter>,
        is_only_block: bool,
    },
    Metropolis {
        adapter: Erased<MetropolisAdapter>,
        /// `None` if the kernel must remain Metropolis.
        trial: Option<Trial>,
    },
    /// NUTS, after it won the trial.
    Nuts(Erased<NutsAdapter>),
}

impl SwitchingAdapter {
    fn new(context: AdaptationContext, trial: Option<Trial>) -> Self {
        // Without a Hessian at a mode, NUTS adapts far sooner than Metropolis.
        let has_hessian = context.is_at_mode && context.approximation.cholesky_transpose.is_some();
        if !has_hessian && context.density.has_gradient() {
            let adapter =
                NutsAdapter::new(Nuts::default(), &context.approximation, context.is_at_mode);
            return Self::Pilot {
                adapter: Erased::new(adapter),
                is_only_block: context.is_only_block,
            };
        }
        Self::Metropolis {
            adapter: Erased::new(MetropolisAdapter::new(context)),
            trial,
        }
    }

    fn active_adapter(&self) -> &dyn DynAdapter {
        match self {
            Self::Pilot { adapter, .. } | Self::Nuts(adapter) => adapter,
            Self::Metropolis { adapter, .. } => adapter,
        }
    }

    /// Switches to Metropolis if the pilot run is active. `windows` are its last ones, if any.
    fn end_pilot_run(&mut self, windows: &[Window], density: &BlockDensity) {
        let Self::Pilot {
            adapter,
            is_only_block,
        } = self
        else {
            return;
        };
        let mut approximation = adapter.inner.diagonal_approximation();
        if !windows.is_empty() {
            for _ in 0..PILOT_UPDATE_COUNT {
                let moments = WindowMoments::new(&approximation, windows);
                approximation = moments.update_approximation(&approximation).0;
            }
        }
        let context = AdaptationContext {
            density,
            approximation,
            is_at_mode: true,
            is_only_block: *is_only_block,
        };
        *self = Self::Metropolis {
            adapter: Erased::new(MetropolisAdapter::new(context)),
            trial: None,
        };
    }
}

impl DynAdapter for SwitchingAdapter {
    fn name(&self) -> String {
        self.active_adapter().name()
    }

    fn statistic_names(&self) -> Vec<&'static str> {
        self.active_adapter().statistic_names()
    }

    fn next_window(&self) -> WindowRequest {
        self.active_adapter().next_window()
    }

    fn build_kernel(&self, chain_index: usize, phase: Phase) -> Box<dyn DynKernel> {
        self.active_adapter().build_kernel(chain_index, phase)
    }

    fn update(&mut self, windows: &[Window], feedback: &[AnyFeedback], density: &BlockDensity) {
        match self {
            Self::Pilot { adapter, .. } => {
                adapter.update(windows, feedback, density);
                if adapter.inner.is_converged() {
                    self.end_pilot_run(windows, density);
                }
            }
            Self::Metropolis { adapter, trial } => {
                let (Some(trial), Some(gradient_cost)) = (trial, density.gradient_cost()) else {
                    return adapter.update(windows, feedback, density);
                };
                let assessment = adapter.inner.assess_window(
                    windows,
                    &AnyFeedback::downcast_all(feedback),
                    density,
                );
                if trial.record_window(&assessment, gradient_cost) {
                    let nuts =
                        NutsAdapter::new(Nuts::with_static_hmc(), &assessment.approximation, true);
                    *self = Self::Nuts(Erased::new(nuts));
                } else {
                    // A slow window needs another to decide the trial.
                    let may_converge = !trial.was_slower_than_nuts;
                    adapter
                        .inner
                        .apply_assessment(assessment, windows, density, may_converge);
                }
            }
            Self::Nuts(adapter) => adapter.update(windows, feedback, density),
        }
    }

    fn end_adaptation(&mut self, windows: &[Window], density: &BlockDensity) {
        self.end_pilot_run(windows, density);
    }

    fn finalize(&mut self, feedback: &[AnyFeedback]) {
        match self {
            Self::Pilot { adapter, .. } | Self::Nuts(adapter) => adapter.finalize(feedback),
            Self::Metropolis { adapter, .. } => adapter.finalize(feedback),
        }
    }

    fn record_run_info(&self, counts: &[ProposalCounts], info: &mut RunInfo) {
        self.active_adapter().record_run_info(counts, info);
    }
}
