//! One chain's transitions.
//!
//! Each stage's step is reversible with respect to that stage's density. So a subchain of steps is
//! a proposal whose Hastings ratio is the inverse ratio of that density.

use std::sync::Arc;

use rand::RngExt;

use super::config::{MultilevelConfig, propose_random_walk};
use super::multilevel::MultilevelDensity;
use super::overrelaxation::find_antithetic_index;
use super::training_set::TargetCall;
use crate::infer::adapt::StepSizeAdapter;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::{
    ChainState, ProposalCounts, SampleStats, Statistic, TransitionKernel, metropolis_accept,
};
use crate::math::Rng;
use crate::trace::RunInfo;
use crate::trace::statistic_names;

/// The bound on the log ratio with which the next stage screens a random-walk step, as Banterle et
/// al. (2019) propose. The value, a factor of 10, is a heuristic.
const MAX_SCREENING_LOG_RATIO: f64 = 2.3;
/// A heuristic learning rate for step sizes that start at the optimum for a normal.
const STEP_SIZE_UPDATE_COUNT: u32 = 8;

/// The record of one step on the target.
pub(super) struct DelayedAcceptanceInfo {
    is_accepted: bool,
    is_target_evaluated: bool,
}

impl SampleStats for DelayedAcceptanceInfo {
    const STATISTICS: &'static [Statistic<Self>] = &[
        (statistic_names::ACCEPTANCE_RATE, |info| {
            f64::from(info.is_accepted)
        }),
        ("passed_first_stage", |info| {
            f64::from(info.is_target_evaluated)
        }),
    ];
}

/// What a kernel reports to its adapter after a warm-up window.
#[derive(Clone)]
pub(super) struct DelayedAcceptanceFeedback {
    /// This and `mean_log_step_sizes` have one entry for each stage.
    pub counts: Vec<ProposalCounts>,
    pub mean_log_step_sizes: Vec<f64>,
    pub target_calls: Vec<TargetCall>,
}

/// Records each stage's acceptance rates, from its `counts` over the stored draws.
pub(super) fn record_acceptance_rates(
    config: &MultilevelConfig,
    density: &MultilevelDensity,
    counts: &[ProposalCounts],
    info: &mut RunInfo,
) {
    let mut record_rate = |key: &str, numerator: u64, denominator: u64| {
        if denominator > 0 {
            info.figures
                .insert(key.to_owned(), numerator as f64 / denominator as f64);
        }
    };
    for (stage, counts) in config.stages.iter().zip(counts) {
        let key = match stage.level {
            0 => {
                record_rate("first stage rate", counts.evaluated, counts.proposed);
                "second stage rate".to_owned()
            }
            level if level == density.emulator_level() => "emulator rate".to_owned(),
            level => format!("surrogate {level} rate"),
        };
        record_rate(&key, counts.accepted, counts.evaluated);
    }
}

#[derive(Clone, Default)]
struct LevelState {
    position: Vec<f64>,
    /// One for each stage. Within a subchain, those of the earlier stages are stale.
    log_densities: Vec<f64>,
}

impl LevelState {
    /// Copies `other` without allocating.
    fn copy_from(&mut self, other: &Self) {
        self.position.clone_from(&other.position);
        self.log_densities.clone_from(&other.log_densities);
    }
}

/// What every step of one transition shares.
struct StepContext<'a> {
    config: &'a MultilevelConfig,
    density: &'a mut MultilevelDensity,
    rng: &'a mut Rng,
}

pub(super) struct DelayedAcceptanceKernel {
    config: Arc<MultilevelConfig>,
    current: LevelState,
    /// This and the next two fields have one entry for each stage.
    proposal_buffers: Vec<LevelState>,
    step_size_adapters: Vec<StepSizeAdapter>,
    /// These exclude random-walk steps. A proposal is evaluated if its subchain moved.
    counts: Vec<ProposalCounts>,
    whitened: Vec<f64>,
    /// Whether the current transition has evaluated the target.
    is_target_evaluated: bool,
    /// `None` unless the kernel is adapting.
    target_calls: Option<Vec<TargetCall>>,
}

impl DelayedAcceptanceKernel {
    /// If there is a `target_acceptance`, the kernel adapts its random-walk step sizes to it, and
    /// records its calls of the target.
    pub(super) fn new(config: Arc<MultilevelConfig>, target_acceptance: Option<f64>) -> Self {
        let stage_count = config.stages.len();
        let step_size_adapters = config
            .stages
            .iter()
            .map(|stage| {
                StepSizeAdapter::new(stage.step_size, target_acceptance)
                    .initial_update_count(STEP_SIZE_UPDATE_COUNT)
            })
            .collect();
        Self {
            config,
            current: LevelState::default(),
            proposal_buffers: vec![LevelState::default(); stage_count],
            step_size_adapters,
            counts: vec![ProposalCounts::default(); stage_count],
            whitened: Vec::new(),
            is_target_evaluated: false,
            target_calls: target_acceptance.map(|_| Vec::new()),
        }
    }

    pub(super) fn target_calls(&self) -> &[TargetCall] {
        self.target_calls.as_deref().unwrap_or_default()
    }

    /// Stores the log density of stage `stage_index` in `state`, and returns it untempered.
    fn evaluate_stage(
        &mut self,
        density: &mut MultilevelDensity,
        stage_index: usize,
        state: &mut LevelState,
    ) -> f64 {
        let log_density = if state.position.iter().all(|value| value.is_finite()) {
            self.config
                .evaluate_stage(stage_index, density, &state.position, &mut self.whitened)
        } else {
            f64::NAN
        };
        state.log_densities[stage_index] = self
            .config
            .tempering
            .map_or(log_density, |tempering| tempering.apply(log_density));
        log_density
    }

    /// Evaluates stage `stage_index` at `proposed`, and returns its log density ratio to `current`.
    fn evaluate_log_ratio(
        &mut self,
        density: &mut MultilevelDensity,
        stage_index: usize,
        current: &LevelState,
        proposed: &mut LevelState,
    ) -> f64 {
        let log_density = self.evaluate_stage(density, stage_index, proposed);
        self.is_target_evaluated |= stage_index == 0;
        if stage_index == 0
            && log_density.is_finite()
            && let Some(calls) = &mut self.target_calls
        {
            let surrogates = density.levels[1..]
                .iter_mut()
                .map(|level| level.log_density(&proposed.position));
            calls.push(TargetCall {
                position: proposed.position.clone(),
                log_densities: std::iter::once(log_density).chain(surrogates).collect(),
            });
        }
        proposed.log_densities[stage_index] - current.log_densities[stage_index]
    }

    /// Makes one step of stage `stage_index`, and returns whether it was accepted.
    ///
    /// The choice between the two kinds of proposal depends on the state, so the ratio of its
    /// probabilities is part of each acceptance ratio.
    fn step_stage(
        &mut self,
        context: &mut StepContext,
        stage_index: usize,
        current: &mut LevelState,
    ) -> bool {
        let config = context.config;
        let mut proposed = std::mem::take(&mut self.proposal_buffers[stage_index]);
        proposed.copy_from(current);
        let subchain_probability = |state: &LevelState| {
            config.stages[stage_index].subchain_probability(&state.log_densities[stage_index..])
        };
        let current_probability = subchain_probability(current);
        let is_accepted;
        if let Some(bound) = &config.lower_bound
            && context.rng.random::<f64>() >= current_probability
        {
            let log_ratio = self.propose_screened_walk(
                context,
                bound.approximation(),
                stage_index,
                current,
                &mut proposed,
            );
            is_accepted = log_ratio.is_some_and(|log_ratio| {
                let choice_ratio =
                    (1.0 - subchain_probability(&proposed)) / (1.0 - current_probability);
                metropolis_accept(context.rng, log_ratio + choice_ratio.ln())
            });
            self.step_size_adapters[stage_index].update(is_accepted.into());
            if is_accepted {
                for later_index in stage_index + 2..config.stages.len() {
                    self.evaluate_stage(context.density, later_index, &mut proposed);
                }
            }
        } else {
            let log_hastings_ratio =
                self.propose_from_subchain(context, stage_index, current, &mut proposed);
            is_accepted = log_hastings_ratio.is_some_and(|log_hastings_ratio| {
                let log_ratio =
                    self.evaluate_log_ratio(context.density, stage_index, current, &mut proposed);
                let choice_ratio = subchain_probability(&proposed) / current_probability;
                metropolis_accept(
                    context.rng,
                    log_ratio + log_hastings_ratio + choice_ratio.ln(),
                )
            });
            self.counts[stage_index] += ProposalCounts {
                proposed: 1,
                evaluated: log_hastings_ratio.is_some().into(),
                accepted: is_accepted.into(),
            };
        }
        if is_accepted {
            std::mem::swap(current, &mut proposed);
        }
        self.proposal_buffers[stage_index] = proposed;
        is_accepted
    }

    /// Advances `state` from one point of the subchain of stage `stage_index` to the next.
    fn advance_subchain(
        &mut self,
        context: &mut StepContext,
        stage_index: usize,
        state: &mut LevelState,
    ) {
        for _ in 0..context.config.stages[stage_index].thinning {
            self.step_stage(context, stage_index + 1, state);
        }
    }

    /// Sets `proposed`, which starts as a copy of `current`, and returns the log Hastings ratio.
    /// Returns `None` if the subchain did not move. The last stage uses its own proposal.
    fn propose_from_subchain(
        &mut self,
        context: &mut StepContext,
        stage_index: usize,
        current: &LevelState,
        proposed: &mut LevelState,
    ) -> Option<f64> {
        let config = context.config;
        let next_index = stage_index + 1;
        if next_index == config.stages.len() {
            let proposal = &config.proposal;
            proposal.propose(context.rng, &current.position, &mut proposed.position);
            return Some(
                proposal.log_density(&proposed.position, &current.position)
                    - proposal.log_density(&current.position, &proposed.position),
            );
        }
        let point_count = config.stages[stage_index].point_count;
        if point_count > 2
            && let Some(bound) = &config.lower_bound
        {
            // Overrelaxation: the subchain runs both ways from a random index.
            let current_index = context.rng.random_range(0..point_count);
            let mut points = vec![current.clone(); point_count];
            let backward = (0..current_index).rev().map(|index| (index + 1, index));
            let forward = (current_index + 1..point_count).map(|index| (index - 1, index));
            for (from, to) in backward.chain(forward) {
                proposed.copy_from(&points[from]);
                self.advance_subchain(context, stage_index, proposed);
                points[to].copy_from(proposed);
            }
            let positions = points.iter().map(|point| &*point.position);
            let antithetic_index =
                find_antithetic_index(bound.approximation(), positions, current_index);
            proposed.copy_from(&points[antithetic_index]);
        } else {
            self.advance_subchain(context, stage_index, proposed);
        }
        (proposed.position != current.position)
            .then(|| current.log_densities[next_index] - proposed.log_densities[next_index])
    }

    /// Moves `proposed` by a random-walk step, and returns the log acceptance ratio that remains
    /// after the next stage has screened it. Returns `None` if that stage rejects it.
    fn propose_screened_walk(
        &mut self,
        context: &mut StepContext,
        approximation: &GaussianApprox,
        stage_index: usize,
        current: &LevelState,
        proposed: &mut LevelState,
    ) -> Option<f64> {
        let step_size = self.step_size_adapters[stage_index].step_size();
        propose_random_walk(
            approximation,
            context.rng,
            step_size,
            &mut proposed.position,
            &mut self.whitened,
        );
        let screening_log_ratio = if stage_index + 1 < context.config.stages.len() {
            self.evaluate_log_ratio(context.density, stage_index + 1, current, proposed)
                .clamp(-MAX_SCREENING_LOG_RATIO, MAX_SCREENING_LOG_RATIO)
        } else {
            0.0
        };
        if screening_log_ratio >= 0.0 || metropolis_accept(context.rng, screening_log_ratio) {
            let log_ratio =
                self.evaluate_log_ratio(context.density, stage_index, current, proposed);
            Some(log_ratio - screening_log_ratio)
        } else {
            None
        }
    }
}

impl TransitionKernel<MultilevelDensity> for DelayedAcceptanceKernel {
    type Info = DelayedAcceptanceInfo;
    type Feedback = DelayedAcceptanceFeedback;

    fn set_position(&mut self, density: &mut MultilevelDensity, position: &[f64]) {
        let stage_count = self.config.stages.len();
        let mut state = LevelState {
            position: position.to_vec(),
            log_densities: vec![f64::NAN; stage_count],
        };
        self.whitened.resize(position.len(), 0.0);
        for stage_index in 0..stage_count {
            self.evaluate_stage(density, stage_index, &mut state);
        }
        self.current = state;
    }

    fn step(&mut self, density: &mut MultilevelDensity, rng: &mut Rng) -> DelayedAcceptanceInfo {
        let config = self.config.clone();
        let mut context = StepContext {
            config: &config,
            density,
            rng,
        };
        let mut current = std::mem::take(&mut self.current);
        self.is_target_evaluated = false;
        let is_accepted = self.step_stage(&mut context, 0, &mut current);
        self.current = current;
        DelayedAcceptanceInfo {
            is_accepted,
            is_target_evaluated: self.is_target_evaluated,
        }
    }

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &self.current.position,
            log_density: self.current.log_densities[0],
            gradient: None,
        }
    }

    fn feedback(&self) -> DelayedAcceptanceFeedback {
        DelayedAcceptanceFeedback {
            counts: self.counts.clone(),
            mean_log_step_sizes: self
                .step_size_adapters
                .iter()
                .map(StepSizeAdapter::mean_log_step_size)
                .collect(),
            target_calls: self.target_calls().to_vec(),
        }
    }

    fn proposal_counts(&self) -> &[ProposalCounts] {
        &self.counts
    }
}
