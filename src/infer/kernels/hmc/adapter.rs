//! Warm-up for NUTS: short windows while the chains are transient, then windows of doubling length
//! until the metric converges.
//!
//! Unless a constant names a source, it is a heuristic that trades the length of warm-up against
//! the quality of the metric and the step size.

use std::sync::Arc;

use super::fisher::{convert_approximation, estimate_diagonal_metric, estimate_low_rank_metric};
use super::kernel::{NutsFeedback, NutsKernel};
use super::metric::Metric;
use super::options::Nuts;
use super::tree::TreeBuilder;
use crate::Result;
use crate::infer::adapt::StepSizeAdapter;
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::{
    AdaptationContext, Adapter, KernelConfig, Phase, ProposalCounts, Requirements, Window,
    WindowRequest, is_log_density_rising, mean_over_chains,
};
use crate::trace::RunInfo;

/// On a standard normal every step is accepted, so the step size needs a cap. A time of pi / 2
/// already gives an independent draw.
const MAX_STEP_SIZE: f64 = 1.2;
/// The initial step size if the metric comes from a mode.
const STEP_SIZE_AT_MODE: f64 = 0.5;
/// The initial step size otherwise. It is also the minimum after a large change of metric, since
/// the old step size reflects the errors of the old metric.
const RESET_STEP_SIZE: f64 = 0.1;
/// A step is split into at most 64 substeps before it counts as a divergence.
const MAX_STEP_HALVINGS: u32 = 6;

/// The default targets, tried in order while there are divergences. The first is Stan's default.
const TARGET_ACCEPTANCES: [f64; 4] = [0.8, 0.9, 0.95, 0.98];
/// The number of divergences in one window, over all chains, that raises the target.
const MIN_DIVERGENCES_TO_RAISE_TARGET: f64 = 2.0;

const TRANSIENT_WINDOW: usize = 8;
/// It is also the minimum number of draws for a low-rank metric.
const INITIAL_WINDOW: usize = 20;
/// Adaptation ends after a window of at least this length, even if it has not converged.
const MAX_WINDOW: usize = 320;
/// It doubles each time that the target was raised, up to `MAX_TERMINAL_DOUBLINGS` times.
const TERMINAL_WINDOW: usize = 30;
const MAX_TERMINAL_DOUBLINGS: usize = 2;
/// The number of windows after which neither short phase is repeated.
const MAX_SHORT_WINDOW_COUNT: usize = 40;

/// Long trajectories are wasted under a metric that is about to be replaced, so the short phases
/// limit the depth. The transient limit grows by one every `WINDOWS_PER_DEPTH_INCREMENT` windows.
const TRANSIENT_MAX_DEPTH: u32 = 4;
const WINDOWS_PER_DEPTH_INCREMENT: u32 = 4;
const INITIAL_MAX_DEPTH: u32 = 6;

/// The initial update count of the step-size adapter in each phase. Later phases start from a
/// better step size, and so use a lower learning rate.
const INITIAL_PHASE_UPDATE_COUNT: u32 = 2;
const DOUBLING_PHASE_UPDATE_COUNT: u32 = 5;
const TERMINAL_PHASE_UPDATE_COUNT: u32 = 15;

/// Thresholds on the maximum change in a log scale over one window. Above the first, a chain is
/// transient; above the second, the initial window is repeated; below the third, the metric has
/// converged. They are factors of 12, 4.5 and 1.6.
const TRANSIENT_LOG_SCALE_CHANGE: f64 = 2.5;
const REPEAT_LOG_SCALE_CHANGE: f64 = 1.5;
const CONVERGED_LOG_SCALE_CHANGE: f64 = 0.5;
/// The effective sample size of the slowest coordinate that convergence requires.
const MIN_WINDOW_ESS: f64 = 25.0;

/// The posterior is nearly normal if this fraction of the coordinates is in the Gaussian mask, no
/// lag-1 autocorrelation reaches the second value, and no transition diverged.
const MIN_GAUSSIAN_FRACTION: f64 = 0.9;
const MAX_GAUSSIAN_AUTOCORRELATION: f64 = 0.3;
/// Only a posterior with no region of high curvature allows this step size. Static trajectories
/// would stick in such a region.
const MIN_STATIC_HMC_STEP_SIZE: f64 = 0.85;
const STATIC_TRANSITIONS_PER_TREE: u32 = 3;

/// The kind of the next warm-up window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum AdaptationPhase {
    /// The chains may be far apart, so each has its own diagonal metric and step size.
    Transient,
    /// The first window with a shared metric.
    Initial,
    /// Windows of doubling length: Stan's slow phase.
    Doubling { draw_count: usize },
    /// Only the step size adapts: Stan's terminal buffer.
    Terminal { draw_count: usize },
}

impl AdaptationPhase {
    fn draw_count(self) -> usize {
        match self {
            Self::Transient => TRANSIENT_WINDOW,
            Self::Initial => INITIAL_WINDOW,
            Self::Doubling { draw_count } | Self::Terminal { draw_count } => draw_count,
        }
    }

    fn is_short(self) -> bool {
        matches!(self, Self::Transient | Self::Initial)
    }
}

#[derive(Clone)]
struct Parameters {
    metric: Arc<Metric>,
    step_size: f64,
}

/// Adapts the metric, the step size and the target acceptance rate of NUTS.
pub struct NutsAdapter {
    options: Nuts,
    phase: AdaptationPhase,
    shared: Parameters,
    /// Each chain's parameters for the transient phase. It is empty until the first update.
    per_chain: Vec<Parameters>,
    /// An index into `TARGET_ACCEPTANCES`.
    target_acceptance_index: usize,
    window_count: usize,
    /// Whether the whitened posterior is close to a standard normal.
    is_nearly_normal: bool,
}

impl NutsAdapter {
    pub(crate) fn new(options: Nuts, approximation: &GaussianApprox, is_at_mode: bool) -> Self {
        let (phase, step_size) = if is_at_mode {
            (AdaptationPhase::Initial, STEP_SIZE_AT_MODE)
        } else {
            (AdaptationPhase::Transient, RESET_STEP_SIZE)
        };
        Self {
            options,
            phase,
            shared: Parameters {
                metric: Arc::new(convert_approximation(approximation)),
                step_size,
            },
            per_chain: Vec::new(),
            target_acceptance_index: 0,
            window_count: 0,
            is_nearly_normal: false,
        }
    }

    /// The center and scale of the metric, without its low-rank factor.
    pub(crate) fn diagonal_approximation(&self) -> GaussianApprox {
        let metric = &self.shared.metric;
        GaussianApprox::diagonal(
            metric.unpadded_center().to_vec(),
            metric.unpadded_scale().to_vec(),
        )
    }

    pub(crate) fn is_converged(&self) -> bool {
        matches!(self.phase, AdaptationPhase::Terminal { .. })
    }

    fn target_acceptance(&self) -> f64 {
        self.options
            .target_acceptance
            .unwrap_or(TARGET_ACCEPTANCES[self.target_acceptance_index])
    }

    fn static_transitions_per_tree(&self) -> u32 {
        let uses_static_hmc = self.options.allow_static_hmc
            && self.is_nearly_normal
            && self.shared.step_size > MIN_STATIC_HMC_STEP_SIZE;
        if uses_static_hmc {
            STATIC_TRANSITIONS_PER_TREE
        } else {
            0
        }
    }

    fn build_transient_kernel(&self, chain_index: usize) -> NutsKernel {
        let parameters = self.per_chain.get(chain_index).unwrap_or(&self.shared);
        let depth_limit =
            TRANSIENT_MAX_DEPTH + self.window_count as u32 / WINDOWS_PER_DEPTH_INCREMENT;
        NutsKernel::new(
            parameters.metric.clone(),
            TreeBuilder::new(self.options.max_depth.min(depth_limit), 0),
            StepSizeAdapter::new(parameters.step_size, Some(TARGET_ACCEPTANCES[0]))
                .max_step_size(MAX_STEP_SIZE),
            0,
        )
    }

    /// Updates each chain's own parameters, and returns whether any metric changed so much that its
    /// chain must be transient.
    fn update_per_chain(&mut self, windows: &[Window], feedback: &[NutsFeedback]) -> bool {
        self.per_chain.resize(windows.len(), self.shared.clone());
        let mut is_transient = false;
        for ((parameters, window), feedback) in self.per_chain.iter_mut().zip(windows).zip(feedback)
        {
            let metric = estimate_diagonal_metric(std::slice::from_ref(window), &parameters.metric);
            is_transient |=
                max_log_scale_change(&parameters.metric, &metric) > TRANSIENT_LOG_SCALE_CHANGE;
            *parameters = Parameters {
                metric: Arc::new(metric),
                step_size: feedback.mean_log_step_size.exp().max(RESET_STEP_SIZE),
            };
        }
        is_transient
    }

    /// Updates the target acceptance rate and `is_nearly_normal` from a window of stationary draws,
    /// and returns the next phase. `metric` is the estimate from that window.
    fn assess_stationary_window(
        &mut self,
        windows: &[Window],
        feedback: &[NutsFeedback],
        metric: &Metric,
        log_scale_change: f64,
    ) -> AdaptationPhase {
        let divergence_count = mean_over_chains(feedback, |chain| chain.divergence_count as f64)
            * windows.len() as f64;
        let raises_target = divergence_count >= MIN_DIVERGENCES_TO_RAISE_TARGET
            && !self.phase.is_short()
            && self.options.target_acceptance.is_none()
            && self.target_acceptance_index + 1 < TARGET_ACCEPTANCES.len();
        self.target_acceptance_index += usize::from(raises_target);

        let autocorrelation = max_lag1_autocorrelation(windows, metric);
        let gaussian_count: f64 = metric.gaussian_mask.as_flattened().iter().sum();
        self.is_nearly_normal = gaussian_count >= MIN_GAUSSIAN_FRACTION * metric.dimension as f64
            && autocorrelation < MAX_GAUSSIAN_AUTOCORRELATION
            && divergence_count == 0.0;

        // The effective sample size of an AR(1) process.
        let total_draw_count = (windows.len() * windows[0].draw_count()) as f64;
        let ess = total_draw_count * (1.0 - autocorrelation) / (1.0 + autocorrelation);
        let is_converged = !self.phase.is_short()
            && log_scale_change < CONVERGED_LOG_SCALE_CHANGE
            && ess > MIN_WINDOW_ESS
            && !raises_target;
        if is_converged || self.phase.draw_count() >= MAX_WINDOW {
            let doubling_count = self.target_acceptance_index.min(MAX_TERMINAL_DOUBLINGS);
            AdaptationPhase::Terminal {
                draw_count: TERMINAL_WINDOW << doubling_count,
            }
        } else {
            AdaptationPhase::Doubling {
                draw_count: 2 * self.phase.draw_count(),
            }
        }
    }
}

/// The geometric mean of the chains' step sizes.
fn pool_step_sizes(feedback: &[NutsFeedback]) -> f64 {
    mean_over_chains(feedback, |chain| chain.mean_log_step_size).exp()
}

fn max_log_scale_change(old: &Metric, new: &Metric) -> f64 {
    let scales = new.unpadded_scale().iter().zip(old.unpadded_scale());
    scales
        .map(|(new, old)| (new / old).ln().abs())
        .fold(0.0, f64::max)
}

/// The maximum lag-1 autocorrelation of any coordinate. It is taken about the metric's center, so
/// that disagreement between chains raises it.
fn max_lag1_autocorrelation(windows: &[Window], metric: &Metric) -> f64 {
    let dimension = metric.dimension;
    let center = metric.unpadded_center();
    let scale = metric.unpadded_scale();
    let mut squared_jumps = vec![0.0; dimension];
    let mut squared_deviations = vec![0.0; dimension];
    for window in windows {
        let draws = window.positions.chunks_exact(dimension);
        for (previous, next) in draws.clone().zip(draws.skip(1)) {
            for index in 0..dimension {
                squared_jumps[index] += ((next[index] - previous[index]) / scale[index]).powi(2);
                squared_deviations[index] += ((next[index] - center[index]) / scale[index]).powi(2);
            }
        }
    }
    squared_jumps
        .iter()
        .zip(squared_deviations)
        .map(|(jumps, deviations)| 1.0 - 0.5 * jumps / deviations)
        .fold(0.0, f64::max)
}

impl KernelConfig for Nuts {
    type Adapter = NutsAdapter;

    fn requirements(&self) -> Requirements {
        Requirements::default().gradient(true)
    }

    fn validate(&self, density: &BlockDensity, _dimension: usize) -> Result<()> {
        self.validate_for(density)
    }

    fn build_adapter(&self, context: AdaptationContext) -> NutsAdapter {
        NutsAdapter::new(*self, &context.approximation, context.is_at_mode)
    }
}

impl Adapter for NutsAdapter {
    type Kernel = NutsKernel;

    fn name(&self) -> String {
        "NUTS".into()
    }

    fn next_window(&self) -> WindowRequest {
        let draw_count = self.phase.draw_count();
        if self.is_converged() {
            WindowRequest::Terminal { draw_count }
        } else {
            WindowRequest::Adapt { draw_count }
        }
    }

    fn build_kernel(&self, chain_index: usize, phase: Phase) -> NutsKernel {
        let is_warmup = phase == Phase::Warmup;
        let max_depth = self.options.max_depth;
        let (max_depth, update_count) = match self.phase {
            _ if !is_warmup => (max_depth, 0),
            AdaptationPhase::Transient => return self.build_transient_kernel(chain_index),
            AdaptationPhase::Initial => {
                (max_depth.min(INITIAL_MAX_DEPTH), INITIAL_PHASE_UPDATE_COUNT)
            }
            AdaptationPhase::Doubling { .. } => (max_depth, DOUBLING_PHASE_UPDATE_COUNT),
            AdaptationPhase::Terminal { .. } => (max_depth, TERMINAL_PHASE_UPDATE_COUNT),
        };
        let target_acceptance = is_warmup.then(|| self.target_acceptance());
        NutsKernel::new(
            self.shared.metric.clone(),
            TreeBuilder::new(max_depth, MAX_STEP_HALVINGS),
            StepSizeAdapter::new(self.shared.step_size, target_acceptance)
                .max_step_size(MAX_STEP_SIZE)
                .initial_update_count(update_count),
            if is_warmup {
                0
            } else {
                self.static_transitions_per_tree()
            },
        )
    }

    fn update(&mut self, windows: &[Window], feedback: &[NutsFeedback], _: &BlockDensity) {
        let metric = if windows[0].draw_count() >= INITIAL_WINDOW {
            estimate_low_rank_metric(windows, &self.shared.metric)
        } else {
            estimate_diagonal_metric(windows, &self.shared.metric)
        };
        let log_scale_change = max_log_scale_change(&self.shared.metric, &metric);
        let may_repeat = self.window_count < MAX_SHORT_WINDOW_COUNT && self.phase.is_short();
        let was_transient = self.phase == AdaptationPhase::Transient;
        self.window_count += 1;
        self.shared.step_size = pool_step_sizes(feedback);

        let mut is_transient = is_log_density_rising(windows, metric.dimension);
        if was_transient || is_transient {
            is_transient |= self.update_per_chain(windows, feedback);
        }
        self.phase = if is_transient && may_repeat {
            AdaptationPhase::Transient
        } else if was_transient || (log_scale_change > REPEAT_LOG_SCALE_CHANGE && may_repeat) {
            self.shared.step_size = self.shared.step_size.max(RESET_STEP_SIZE);
            AdaptationPhase::Initial
        } else {
            self.assess_stationary_window(windows, feedback, &metric, log_scale_change)
        };
        self.shared.metric = Arc::new(metric);
    }

    fn finalize(&mut self, feedback: &[NutsFeedback]) {
        self.shared.step_size = pool_step_sizes(feedback);
    }

    fn record_run_info(&self, _: &[ProposalCounts], info: &mut RunInfo) {
        let settings = [
            ("metric", self.shared.metric.description()),
            ("target acceptance", self.target_acceptance().to_string()),
            ("max depth", self.options.max_depth.to_string()),
            (
                "quarter turns for each tree",
                self.static_transitions_per_tree().to_string(),
            ),
        ];
        info.settings
            .extend(settings.map(|(key, value)| (key.to_owned(), value)));
        info.figures
            .insert("step size".into(), self.shared.step_size);
    }
}
