//! Warm-up for delayed acceptance: windows of target calls, each followed by a new fit, until a fit
//! passes a validation window.
//!
//! The constants are heuristics that trade calls in warm-up against the accuracy of the fit.

use std::f64::consts::LN_2;
use std::sync::Arc;

use super::config::{BoundedTempering, IndependenceProposal, MultilevelConfig, Stage};
use super::error_model::select_quantile;
use super::kernel::{DelayedAcceptanceFeedback, DelayedAcceptanceKernel, record_acceptance_rates};
use super::multilevel::MultilevelDensity;
use super::pilot::EmulatorPilotRun;
use super::subchain::{discount_acceptance, optimize_subchain_lengths};
use super::tempered::{ExplorationKernel, TEMPERED_STEPS_PER_DRAW};
use super::training_set::TrainingSet;
use crate::infer::adapt::{
    StudentTProposal, WindowMoments, for_each_whitened_draw, optimal_random_walk_scale,
};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::{
    Adapter, Phase, ProposalCounts, Window, WindowRequest, is_log_density_rising, mean_over_chains,
};
use crate::math::stream;
use crate::math::vector::dot;
use crate::trace::RunInfo;

/// A prediction error in log density below which more training points gain almost nothing.
const NEGLIGIBLE_ERROR: f64 = 0.05;
/// A prediction error above which the emulator says little about the posterior covariance.
const MAX_PILOT_ERROR: f64 = 1.0;
/// Fewer calls than this have not covered the tails, however well they are fitted.
const MIN_CALL_COUNT: usize = 320;
/// Adaptation ends after this multiple of the training set's capacity, in any case.
const MAX_CAPACITY_MULTIPLE: usize = 6;
/// A window has this many more calls than a quadratic has coefficients, or more.
const EXTRA_CALLS_PER_WINDOW: usize = 20;
const MIN_WINDOW: usize = 5;

/// The values that are assumed until the first window has been run.
const INITIAL_ACCEPTANCE: f64 = 0.7;
const INITIAL_EMULATOR_AUTOCORRELATION: f64 = 0.5;
const INITIAL_CHAIN_COUNT: usize = 4;
/// Added to the counts of acceptances and of rejections, so that no rate is 0 or 1.
const PSEUDOCOUNT: f64 = 0.1;

/// The target's acceptance rate above which a fit is accurate.
const ACCURATE_ACCEPTANCE: f64 = 0.85;
/// A chain mixes if the target's acceptance rate exceeds the first value, or if a window's
/// effective sample size exceeds the second plus the third for each coordinate.
const MIXING_ACCEPTANCE: f64 = 0.4;
const MIXING_ESS: f64 = 20.0;
const MIXING_ESS_PER_COORDINATE: f64 = 5.0;
/// A validation window passes if its acceptance rate exceeds this fraction of the best so far.
const VALIDATION_ACCEPTANCE_RATIO: f64 = 0.85;
/// The approximation is stable if its KL divergence from the last one is below the first value
/// plus the second for each coordinate.
const STABLE_KL_DIVERGENCE: f64 = 0.2;
const STABLE_KL_DIVERGENCE_PER_COORDINATE: f64 = 0.05;

/// The target rate of random-walk steps is this value times `1 + 1 / d`. That is a little below the
/// optimum for a normal, which falls from 0.44 to 0.234.
const RANDOM_WALK_ACCEPTANCE: f64 = 0.2;
const TEMPERED_DEGREES_OF_FREEDOM: f64 = 4.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum AdaptationPhase {
    Training,
    /// The fit looks accurate, but it may have a spurious mode away from its training points.
    Validating,
    Converged,
}

/// Fits the error models, selects the stages, and sets their subchains.
pub(super) struct DelayedAcceptanceAdapter {
    density: MultilevelDensity,
    approximation: GaussianApprox,
    config: Arc<MultilevelConfig>,
    /// This and `step_sizes` have one entry for each level, including the emulator.
    acceptance_rates: Vec<f64>,
    step_sizes: Vec<f64>,
    training_set: TrainingSet,
    chain_count: usize,
    is_only_block: bool,
    /// The target's highest acceptance rate in any window.
    best_acceptance_rate: f64,
    /// The steps on the target over all chains, each of which made at most one call.
    target_call_count: usize,
    phase: AdaptationPhase,
}

/// The log mass of `exp(-u'u / 2)`, without the power of pi that `log_normalizer` also omits.
fn normal_log_mass(dimension: usize) -> f64 {
    0.5 * dimension as f64 * LN_2
}

/// The log mass of the density that `windows` sampled, if it is proportional to `approximation`.
fn estimate_log_mass(approximation: &GaussianApprox, windows: &[Window]) -> f64 {
    let mut log_ratios: Vec<f64> = windows
        .iter()
        .flat_map(|window| &window.log_densities)
        .copied()
        .collect();
    for_each_whitened_draw(approximation, windows, |draw_index, whitened| {
        log_ratios[draw_index] += 0.5 * dot(whitened, whitened);
    });
    select_quantile(log_ratios, 0.5) + normal_log_mass(approximation.dimension())
}

impl DelayedAcceptanceAdapter {
    pub(super) fn new(
        density: MultilevelDensity,
        approximation: GaussianApprox,
        is_only_block: bool,
    ) -> Self {
        let dimension = approximation.dimension();
        let level_count = density.levels.len();
        let acceptance_rates = vec![INITIAL_ACCEPTANCE; level_count + 1];
        let step_size = optimal_random_walk_scale(dimension);
        // The surrogates become stages once their errors have been fitted.
        let mut stages = [0, density.emulator_level()]
            .map(|level| Stage {
                step_size,
                ..Stage::new(level)
            })
            .to_vec();
        optimize_subchain_lengths(
            &mut stages,
            &acceptance_rates,
            &density,
            dimension,
            false,
            INITIAL_EMULATOR_AUTOCORRELATION,
        );
        let config = MultilevelConfig::adaptive(stages, &approximation, normal_log_mass(dimension));
        Self {
            density,
            approximation,
            config: Arc::new(config),
            acceptance_rates,
            step_sizes: vec![step_size; level_count + 1],
            training_set: TrainingSet::new(dimension, level_count),
            chain_count: INITIAL_CHAIN_COUNT,
            is_only_block,
            best_acceptance_rate: 0.0,
            target_call_count: 0,
            phase: AdaptationPhase::Training,
        }
    }

    /// Tempering needs a density that no other block changes, and an emulator with its scale.
    fn build_tempering(&self) -> Option<BoundedTempering> {
        if !self.is_only_block || self.config.emulator().is_none() {
            return None;
        }
        let max_log_density = self.training_set.max_log_density()?;
        Some(BoundedTempering::new(
            max_log_density,
            self.approximation.dimension(),
        ))
    }

    fn build_tempered_config(&self) -> Option<MultilevelConfig> {
        let tempering = self.build_tempering()?;
        let scale = tempering.scale_factor();
        let proposal = IndependenceProposal {
            approximation: self.approximation.clone(),
            student_t: StudentTProposal::new(TEMPERED_DEGREES_OF_FREEDOM, scale * scale),
        };
        Some(MultilevelConfig {
            proposal: Arc::new(proposal),
            tempering: Some(tempering),
            ..(*self.config).clone()
        })
    }

    fn calls_per_draw(&self) -> usize {
        if self.build_tempering().is_some() {
            1 + TEMPERED_STEPS_PER_DRAW
        } else {
            1
        }
    }

    fn record_feedback(&mut self, feedback: &[DelayedAcceptanceFeedback], draw_count: usize) {
        for (index, stage) in self.config.stages.iter().enumerate() {
            let accepted = mean_over_chains(feedback, |chain| chain.counts[index].accepted as f64);
            let evaluated =
                mean_over_chains(feedback, |chain| chain.counts[index].evaluated as f64);
            self.acceptance_rates[stage.level] =
                (accepted + PSEUDOCOUNT) / (evaluated + 2.0 * PSEUDOCOUNT);
            self.step_sizes[stage.level] =
                mean_over_chains(feedback, |chain| chain.mean_log_step_sizes[index]).exp();
        }
        self.best_acceptance_rate = self.best_acceptance_rate.max(self.acceptance_rates[0]);
        self.chain_count = feedback.len();
        self.target_call_count += self.chain_count * draw_count * self.calls_per_draw();
        for chain in feedback {
            self.training_set
                .calls
                .extend_from_slice(&chain.target_calls);
        }
    }

    /// Fits the error models. The stages are the target, each surrogate that predicts at least as
    /// well as the emulator or has negligible error, and the emulator.
    fn fit_stages(&self) -> Vec<Stage> {
        let error_models = self
            .training_set
            .fit_error_models(&self.approximation, self.is_only_block);
        let emulator_error = error_models
            .last()
            .and_then(|model| Some(model.as_ref()?.prediction_error));
        let is_useful = |stage: &Stage| {
            stage.error_model.is_some()
                && emulator_error
                    .is_some_and(|error| stage.prediction_error() <= error.max(NEGLIGIBLE_ERROR))
        };
        std::iter::once(None)
            .chain(error_models)
            .enumerate()
            .map(|(level, error_model)| Stage {
                error_model,
                step_size: self.step_sizes[level],
                ..Stage::new(level)
            })
            .filter(|stage| {
                [0, self.density.emulator_level()].contains(&stage.level) || is_useful(stage)
            })
            .collect()
    }

    /// The next phase, given the newly fitted `stages`, whether the approximation is stable, and
    /// the effective sample size of the last window.
    fn select_phase(&self, stages: &[Stage], is_stable: bool, min_ess: f64) -> AdaptationPhase {
        let old_stages = &self.config.stages;
        let capacity = self.training_set.capacity();
        let acceptance_rate = self.acceptance_rates[0];
        let has_run_these_levels = old_stages[1].error_model.is_some()
            && stages
                .iter()
                .map(|stage| stage.level)
                .eq(old_stages.iter().map(|stage| stage.level));
        let is_accurate = has_run_these_levels
            && self.target_call_count >= MIN_CALL_COUNT
            && stages[1].prediction_error() < NEGLIGIBLE_ERROR
            && acceptance_rate > ACCURATE_ACCEPTANCE;
        let is_mixing = acceptance_rate > MIXING_ACCEPTANCE
            || min_ess
                > MIXING_ESS_PER_COORDINATE * self.approximation.dimension() as f64 + MIXING_ESS;
        // At 90% of the capacity, further calls would mostly replace earlier ones.
        let is_nearly_full = 10 * self.target_call_count >= 9 * capacity;
        if self.target_call_count >= MAX_CAPACITY_MULTIPLE * capacity {
            AdaptationPhase::Converged
        } else if is_stable && (is_accurate || (is_nearly_full && is_mixing)) {
            AdaptationPhase::Validating
        } else {
            AdaptationPhase::Training
        }
    }

    /// Refits the stages and the approximation after `windows`, and selects the next phase.
    fn refit(&mut self, windows: &[Window]) {
        let dimension = self.approximation.dimension();
        let mut stages = self.fit_stages();
        let emulator = &stages[stages.len() - 1];
        let pilot = (emulator.prediction_error() < MAX_PILOT_ERROR).then(|| {
            let mut rng = stream(0, self.target_call_count as u64);
            EmulatorPilotRun::run(emulator, &self.approximation, &mut self.density, &mut rng)
        });
        let window_moments = WindowMoments::new(&self.approximation, windows);
        let (moments, draws, emulator_autocorrelation) = match &pilot {
            Some(pilot) => (
                &pilot.moments,
                std::slice::from_ref(&pilot.window),
                pilot.autocorrelation(),
            ),
            None => {
                // Assume that an accepted proposal halves the correlation.
                let acceptance = discount_acceptance(self.acceptance_rates[emulator.level]);
                (&window_moments, windows, 1.0 - 0.5 * acceptance)
            }
        };
        let (approximation, kl_divergence) = moments.update_approximation(&self.approximation);
        let log_mass = match emulator.error_model {
            Some(_) => estimate_log_mass(&approximation, draws),
            None => normal_log_mass(dimension),
        };
        let is_stable = kl_divergence
            < STABLE_KL_DIVERGENCE + STABLE_KL_DIVERGENCE_PER_COORDINATE * dimension as f64
            && !is_log_density_rising(windows, dimension);
        self.phase = self.select_phase(&stages, is_stable, window_moments.min_ess);

        if kl_divergence > dimension as f64 {
            // The step sizes were adapted to a very different covariance.
            for stage in &mut stages {
                stage.step_size = optimal_random_walk_scale(dimension);
            }
        }
        let uses_overrelaxation = self.phase != AdaptationPhase::Training;
        optimize_subchain_lengths(
            &mut stages,
            &self.acceptance_rates,
            &self.density,
            dimension,
            uses_overrelaxation,
            emulator_autocorrelation,
        );
        self.config = Arc::new(MultilevelConfig::adaptive(stages, &approximation, log_mass));
        self.approximation = approximation;
    }
}

impl Adapter<MultilevelDensity> for DelayedAcceptanceAdapter {
    type Kernel = ExplorationKernel;

    fn name(&self) -> String {
        "delayed acceptance".into()
    }

    fn next_window(&self) -> WindowRequest {
        let draw_count = match self.phase {
            AdaptationPhase::Training => {
                let coefficient_count = self
                    .training_set
                    .coefficient_count()
                    .min(self.training_set.capacity() / 2);
                // Later windows grow geometrically, which bounds the number of fits.
                let call_count =
                    (coefficient_count + EXTRA_CALLS_PER_WINDOW).max(self.target_call_count / 2);
                call_count
                    .div_ceil(self.chain_count * self.calls_per_draw())
                    .max(MIN_WINDOW)
            }
            AdaptationPhase::Validating => MIN_WINDOW,
            AdaptationPhase::Converged => return WindowRequest::Terminal { draw_count: 0 },
        };
        WindowRequest::Adapt { draw_count }
    }

    fn build_kernel(&self, _: usize, phase: Phase) -> ExplorationKernel {
        let (target_acceptance, tempered_config) = match phase {
            Phase::Warmup => {
                let dimension = self.approximation.dimension() as f64;
                let rate = RANDOM_WALK_ACCEPTANCE + RANDOM_WALK_ACCEPTANCE / dimension;
                (Some(rate), self.build_tempered_config())
            }
            Phase::Sampling => (None, None),
        };
        ExplorationKernel {
            main_chain: DelayedAcceptanceKernel::new(self.config.clone(), target_acceptance),
            tempered_chain: tempered_config
                .map(|config| DelayedAcceptanceKernel::new(Arc::new(config), target_acceptance)),
        }
    }

    fn update(
        &mut self,
        windows: &[Window],
        feedback: &[DelayedAcceptanceFeedback],
        _: &MultilevelDensity,
    ) {
        let required_rate = VALIDATION_ACCEPTANCE_RATIO * self.best_acceptance_rate;
        self.record_feedback(feedback, windows[0].draw_count());
        if self.phase == AdaptationPhase::Validating && self.acceptance_rates[0] > required_rate {
            self.phase = AdaptationPhase::Converged;
        } else {
            self.refit(windows);
        }
    }

    fn record_run_info(&self, counts: &[ProposalCounts], info: &mut RunInfo) {
        record_acceptance_rates(&self.config, &self.density, counts, info);
        self.density.record_usage(info);
        let stages = &self.config.stages;
        let lengths: Vec<String> = stages[..stages.len() - 1]
            .iter()
            .map(|stage| ((stage.point_count - 1) * stage.thinning).to_string())
            .collect();
        info.settings
            .push(("sub-chain lengths".into(), lengths.join(", ")));
        for level in 1..self.density.levels.len() {
            if stages.iter().all(|stage| stage.level != level) {
                info.notes.push(format!(
                    "Surrogate {level} was left out: in warm-up it did not predict the model \
                     better than the emulator."
                ));
            }
        }
    }
}
