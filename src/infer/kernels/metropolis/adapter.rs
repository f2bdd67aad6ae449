//! Warm-up for Metropolis: the proposal's covariance and tails, the mix of proposals, and the
//! number of proposals for each draw.
//!
//! Unless a constant names a source, it is a heuristic that trades the length of warm-up against
//! the efficiency of the stored draws.

use std::sync::Arc;

use super::kernel::{
    CyclicMetropolisKernel, INDEPENDENCE_PROPOSAL_COUNT, MetropolisFeedback, ProposalSchedule,
};
use super::tail_warp::TailWarp;
use crate::infer::adapt::{
    StepSizeAdapter, StudentTProposal, WindowMoments, for_each_whitened_draw,
    optimal_random_walk_scale,
};
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::{
    AdaptationContext, Adapter, Phase, ProposalCounts, Window, WindowRequest,
    is_log_density_rising, mean_over_chains,
};
use crate::math::simd::LANES;
use crate::math::vector::dot;
use crate::trace::RunInfo;

/// A window has `BASE_WINDOW` draws, and more for each coordinate up to `MAX_WINDOW_DIMENSION`.
const BASE_WINDOW: usize = 48;
const WINDOW_DRAWS_PER_COORDINATE: usize = 4;
const MAX_WINDOW_DIMENSION: usize = 100;
const MAX_WINDOW_COUNT: usize = 30;
/// This limit, and that on the windows made at it, bound the time of a run that cannot mix. Its
/// diagnostics then warn.
const MAX_PROPOSALS_PER_DRAW: usize = 2000;
const MAX_WINDOW_COUNT_AT_PROPOSAL_LIMIT: usize = 5;

/// The optimal acceptance rate of a random walk falls from 0.44 in one dimension to 0.234 in many
/// (Gelman, Roberts and Gilks 1996). The target is the limit plus the excess over the dimension.
const LIMITING_ACCEPTANCE: f64 = 0.234;
const UNIVARIATE_ACCEPTANCE_EXCESS: f64 = 0.206;
const STEP_SIZE_UPDATE_COUNT: u32 = 4;

/// The random-walk proposals in a cycle if independence proposals are rarely accepted. A cycle is
/// then 64 proposals.
const FALLBACK_RANDOM_WALK_COUNT: usize = 57;
/// The proposals for each draw in the first window, at a mode.
const INITIAL_PROPOSALS_PER_DRAW: usize = 3;
/// The acceptance rate of independence proposals above which the posterior is nearly normal.
const NEARLY_NORMAL_ACCEPTANCE: f64 = 0.72;

/// The first window's fitted proposal has this many degrees of freedom more than the dimension.
const INITIAL_EXTRA_DEGREES_OF_FREEDOM: f64 = 6.0;
/// The heaviest tails of a fitted proposal. They are used if other blocks change the density.
const MIN_DEGREES_OF_FREEDOM: f64 = 4.0;
const DEFENSIVE_DEGREES_OF_FREEDOM: f64 = 3.0;
const DEFENSIVE_SQUARED_SCALE: f64 = 1.5;

/// The approximation is stable if its KL divergence from the last one is below the first value
/// plus the second for each coordinate.
const STABLE_KL_DIVERGENCE: f64 = 0.1;
const STABLE_KL_DIVERGENCE_PER_COORDINATE: f64 = 0.01;
/// The effective sample size for each draw that convergence requires.
const MIN_RELATIVE_ESS: f64 = 0.2;
/// The effective sample size for each draw that the number of proposals aims for, at least.
const TARGET_RELATIVE_ESS: f64 = 0.5;
/// Draws that reach that target with more accepted proposals each than the first value are
/// overthinned. The next window may have as few as the second value.
const OVERTHINNED_ACCEPTANCES_PER_DRAW: f64 = 12.0;
const REDUCED_ACCEPTANCES_PER_DRAW: f64 = 5.0;
/// The maximum factor by which one window raises the proposals for each draw, and the factor by
/// which an overthinned one lowers its bound on them.
const PROPOSAL_COUNT_FACTOR: usize = 8;
/// The floor on the estimated autocorrelation of one proposal, which a short window underestimates.
const MIN_AUTOCORRELATION: f64 = 0.2;

/// The cost of storing and later summarizing a draw, in the units of the cost model.
const DRAW_COST: f64 = 500.0;
/// The cost of drawing a proposal, as a polynomial in the dimension.
const PROPOSAL_COST: f64 = 25.0;
const PROPOSAL_COST_PER_COORDINATE: f64 = 4.0;
const PROPOSAL_COST_PER_FACTOR_ENTRY: f64 = 0.05;

/// What one window shows about the posterior and the kernel that sampled it.
pub(crate) struct WindowAssessment {
    /// The updated approximation.
    pub approximation: GaussianApprox,
    /// Its Kullback-Leibler divergence from the previous one.
    kl_divergence: f64,
    pub is_first_window: bool,
    /// The number of draws, over all chains.
    draw_count: f64,
    min_ess: f64,
    mean_log_step_size: f64,
    pub independence_acceptance: f64,
    pub proposals_per_effective_draw: f64,
    /// The cost of drawing and evaluating one proposal.
    pub proposal_cost: f64,
}

/// Adapts the [`ProposalSchedule`] and the random-walk step size.
pub(crate) struct MetropolisAdapter {
    schedule: Arc<ProposalSchedule>,
    step_size: f64,
    is_only_block: bool,
    window_count: usize,
    is_converged: bool,
}

impl MetropolisAdapter {
    pub(crate) fn new(context: AdaptationContext) -> Self {
        let AdaptationContext {
            density,
            approximation,
            is_at_mode,
            is_only_block,
        } = context;
        let dimension = approximation.dimension();
        let (random_walk_count, proposals_per_draw) = if is_at_mode {
            (1, INITIAL_PROPOSALS_PER_DRAW)
        } else {
            // A random walk's autocorrelation time is linear in the dimension.
            (FALLBACK_RANDOM_WALK_COUNT, 2 + dimension)
        };
        let tail_warp = if is_only_block && is_at_mode {
            TailWarp::fit(&approximation, density)
        } else {
            TailWarp::identity(dimension)
        };
        let schedule = ProposalSchedule {
            approximation,
            tail_warp,
            fitted: build_fitted_proposal(INITIAL_EXTRA_DEGREES_OF_FREEDOM + dimension as f64),
            defensive: StudentTProposal::new(DEFENSIVE_DEGREES_OF_FREEDOM, DEFENSIVE_SQUARED_SCALE),
            random_walk_count,
            proposals_per_draw,
            // The steps of other blocks would invalidate most of each batch.
            is_batched: is_only_block && density.batch_cost().is_some(),
        };
        Self {
            schedule: Arc::new(schedule),
            step_size: optimal_random_walk_scale(dimension),
            is_only_block,
            window_count: 0,
            is_converged: false,
        }
    }

    fn dimension(&self) -> usize {
        self.schedule.approximation.dimension()
    }

    fn estimate_proposal_cost(&self, density: &BlockDensity) -> f64 {
        let dimension = self.dimension() as f64;
        let evaluation_cost = match density.batch_cost() {
            Some(batch_cost) if self.schedule.is_batched => batch_cost / LANES as f64,
            _ => density.value_cost(),
        };
        PROPOSAL_COST
            + PROPOSAL_COST_PER_COORDINATE * dimension
            + PROPOSAL_COST_PER_FACTOR_ENTRY * dimension * dimension
            + evaluation_cost
    }

    /// The first half of [`Adapter::update`], which changes nothing.
    pub(crate) fn assess_window(
        &self,
        windows: &[Window],
        feedback: &[MetropolisFeedback],
        density: &BlockDensity,
    ) -> WindowAssessment {
        let schedule = &*self.schedule;
        let moments = WindowMoments::new(&schedule.approximation, windows);
        let (approximation, kl_divergence) = moments.update_approximation(&schedule.approximation);
        let draw_count = (windows.len() * windows[0].draw_count()) as f64;
        WindowAssessment {
            approximation,
            kl_divergence,
            is_first_window: self.window_count == 0,
            draw_count,
            min_ess: moments.min_ess,
            mean_log_step_size: mean_over_chains(feedback, |chain| chain.mean_log_step_size),
            independence_acceptance: mean_over_chains(feedback, |chain| {
                chain.independence_acceptance
            }),
            proposals_per_effective_draw: schedule.proposals_per_draw as f64 * draw_count
                / moments.min_ess,
            proposal_cost: self.estimate_proposal_cost(density),
        }
    }

    /// The second half of [`Adapter::update`]. Unless `may_converge`, only the limits on the number
    /// of windows can end adaptation.
    pub(crate) fn apply_assessment(
        &mut self,
        assessment: WindowAssessment,
        windows: &[Window],
        density: &BlockDensity,
        may_converge: bool,
    ) {
        let WindowAssessment {
            approximation,
            kl_divergence,
            draw_count,
            min_ess,
            independence_acceptance: acceptance,
            ..
        } = assessment;
        let old = &*self.schedule;
        let dimension = approximation.dimension();
        self.window_count += 1;

        let random_walk_count = select_random_walk_count(acceptance, dimension);
        let is_stable = kl_divergence
            < STABLE_KL_DIVERGENCE + STABLE_KL_DIVERGENCE_PER_COORDINATE * dimension as f64
            && random_walk_count == old.random_walk_count
            && !is_log_density_rising(windows, dimension);
        // One short window does not show rare sticking, so it suffices only if the fit is good.
        let is_nearly_normal = acceptance > NEARLY_NORMAL_ACCEPTANCE;
        let has_enough_draws =
            min_ess > MIN_RELATIVE_ESS * draw_count && (self.window_count > 1 || is_nearly_normal);
        // Draws that look independent give only an upper bound on the proposals that they need.
        let is_overthinned = min_ess > TARGET_RELATIVE_ESS * draw_count
            && old.proposals_per_draw as f64 * acceptance > OVERTHINNED_ACCEPTANCES_PER_DRAW;
        let is_at_limit = self.window_count >= MAX_WINDOW_COUNT
            || (old.proposals_per_draw == MAX_PROPOSALS_PER_DRAW
                && self.window_count > MAX_WINDOW_COUNT_AT_PROPOSAL_LIMIT);
        self.is_converged =
            (is_stable && has_enough_draws && may_converge && !is_overthinned) || is_at_limit;

        let max_proposals_per_draw = if self.is_converged {
            usize::MAX
        } else if kl_divergence > dimension as f64 {
            // While the approximation changes fast, more windows help more than longer ones.
            old.proposals_per_draw.max(2 * dimension)
        } else if is_overthinned {
            (old.proposals_per_draw / PROPOSAL_COUNT_FACTOR)
                .max((REDUCED_ACCEPTANCES_PER_DRAW / acceptance) as usize)
        } else {
            PROPOSAL_COUNT_FACTOR * old.proposals_per_draw
        };
        let proposals_per_draw = optimize_proposals_per_draw(
            assessment.proposals_per_effective_draw,
            assessment.proposal_cost,
        )
        .min(max_proposals_per_draw);
        self.step_size = if is_stable {
            assessment.mean_log_step_size.exp()
        } else {
            optimal_random_walk_scale(dimension)
        };
        let tail_warp = if self.is_only_block && random_walk_count == 1 {
            TailWarp::fit(&approximation, density)
        } else {
            TailWarp::identity(dimension)
        };
        let fitted = if self.is_only_block {
            select_fitted_proposal(&approximation, &tail_warp, windows, is_nearly_normal)
        } else {
            build_fitted_proposal(MIN_DEGREES_OF_FREEDOM)
        };
        self.schedule = Arc::new(ProposalSchedule {
            approximation,
            tail_warp,
            fitted,
            random_walk_count,
            proposals_per_draw,
            ..*old
        });
    }
}

/// Keeps independence proposals in the majority while their `acceptance` rate is above a threshold
/// that falls with the dimension, as the efficiency of a random walk does.
fn select_random_walk_count(acceptance: f64, dimension: usize) -> usize {
    const MIN_ACCEPTANCE: f64 = 0.01;
    const RANDOM_WALK_EFFICIENCY: f64 = 0.2;
    if acceptance > MIN_ACCEPTANCE + RANDOM_WALK_EFFICIENCY / (2 + dimension) as f64 {
        1
    } else {
        FALLBACK_RANDOM_WALK_COUNT
    }
}

/// The number of proposals for each draw that maximizes the effective sample size per unit of cost,
/// subject to `TARGET_RELATIVE_ESS`. It models the chain as an AR(1) process.
fn optimize_proposals_per_draw(proposals_per_effective_draw: f64, proposal_cost: f64) -> usize {
    let autocorrelation = ((proposals_per_effective_draw - 1.0)
        / (proposals_per_effective_draw + 1.0))
        .max(MIN_AUTOCORRELATION);
    let relative_ess = |count: usize| {
        let draw_autocorrelation = autocorrelation.powi(count as i32);
        (1.0 - draw_autocorrelation) / (1.0 + draw_autocorrelation)
    };
    let efficiency =
        |count: usize| relative_ess(count) / (DRAW_COST + (count + 1) as f64 * proposal_cost);
    (1..MAX_PROPOSALS_PER_DRAW)
        .find(|&count| {
            relative_ess(count) >= TARGET_RELATIVE_ESS && efficiency(count + 1) <= efficiency(count)
        })
        .unwrap_or(MAX_PROPOSALS_PER_DRAW)
}

/// A Student-t with variance `(nu - 1) / (nu - 2)`, slightly above that of the approximation.
fn build_fitted_proposal(degrees_of_freedom: f64) -> StudentTProposal {
    StudentTProposal::new(
        degrees_of_freedom,
        (degrees_of_freedom - 1.0) / degrees_of_freedom,
    )
}

/// A short window shows little of the tails, so light ones are candidates only if the posterior is
/// nearly normal.
fn list_degrees_of_freedom(dimension: usize, is_nearly_normal: bool) -> [f64; 4] {
    if is_nearly_normal {
        [MIN_DEGREES_OF_FREEDOM, 8.0, 20.0, 60.0]
    } else {
        [MIN_DEGREES_OF_FREEDOM, 8.0, 12.0, dimension.max(6) as f64]
    }
}

/// Selects the degrees of freedom that minimize the posterior mean of the importance weight. That
/// minimizes the chi-squared divergence, and with it the time for which the chain sticks.
fn select_fitted_proposal(
    approximation: &GaussianApprox,
    tail_warp: &TailWarp,
    windows: &[Window],
    is_nearly_normal: bool,
) -> StudentTProposal {
    let dimension = approximation.dimension();
    // Both are in base coordinates.
    let mut log_densities: Vec<f64> = windows
        .iter()
        .flat_map(|window| &window.log_densities)
        .copied()
        .collect();
    let mut squared_norms = vec![0.0; log_densities.len()];
    for_each_whitened_draw(approximation, windows, |draw_index, whitened| {
        log_densities[draw_index] += tail_warp.inverse(whitened);
        squared_norms[draw_index] = dot(whitened, whitened);
    });
    let draws = || log_densities.iter().zip(&squared_norms);
    // The offset keeps the weights in range.
    let offset = draws()
        .map(|(log_density, squared_norm)| log_density + 0.5 * squared_norm)
        .fold(f64::INFINITY, f64::min);
    let [first, rest @ ..] =
        list_degrees_of_freedom(dimension, is_nearly_normal).map(build_fitted_proposal);
    let log_total_weight = |proposal: &StudentTProposal| {
        let weights = draws().map(|(&log_density, &squared_norm)| {
            (log_density - offset - proposal.log_kernel(squared_norm, dimension)).exp()
        });
        weights.sum::<f64>().ln() - proposal.log_normalizer(dimension)
    };
    let mut best = first;
    let mut best_log_weight = log_total_weight(&first);
    for candidate in rest {
        let log_weight = log_total_weight(&candidate);
        if log_weight < best_log_weight {
            best = candidate;
            best_log_weight = log_weight;
        }
    }
    best
}

impl Adapter for MetropolisAdapter {
    type Kernel = CyclicMetropolisKernel;

    fn name(&self) -> String {
        "Metropolis".into()
    }

    fn next_window(&self) -> WindowRequest {
        if self.is_converged {
            return WindowRequest::Terminal { draw_count: 0 };
        }
        let coordinate_count = self.dimension().min(MAX_WINDOW_DIMENSION);
        WindowRequest::Adapt {
            draw_count: BASE_WINDOW + WINDOW_DRAWS_PER_COORDINATE * coordinate_count,
        }
    }

    fn build_kernel(&self, _: usize, phase: Phase) -> CyclicMetropolisKernel {
        let target_acceptance =
            LIMITING_ACCEPTANCE + UNIVARIATE_ACCEPTANCE_EXCESS / self.dimension() as f64;
        let step_size_adapter = StepSizeAdapter::new(
            self.step_size,
            (phase == Phase::Warmup).then_some(target_acceptance),
        )
        .initial_update_count(STEP_SIZE_UPDATE_COUNT);
        CyclicMetropolisKernel::new(self.schedule.clone(), step_size_adapter)
    }

    fn update(
        &mut self,
        windows: &[Window],
        feedback: &[MetropolisFeedback],
        density: &BlockDensity,
    ) {
        let assessment = self.assess_window(windows, feedback, density);
        self.apply_assessment(assessment, windows, density, true);
    }

    fn record_run_info(&self, _: &[ProposalCounts], info: &mut RunInfo) {
        let schedule = &self.schedule;
        let cycle = format!(
            "{} random-walk, then {INDEPENDENCE_PROPOSAL_COUNT} Student-t with {} degrees of \
             freedom",
            schedule.random_walk_count, schedule.fitted.degrees_of_freedom
        );
        info.settings.push(("cycle of moves".into(), cycle));
        info.figures
            .insert("moves per draw".into(), schedule.proposals_per_draw as f64);
    }
}
