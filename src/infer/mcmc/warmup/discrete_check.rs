//! Checks, once the kernels have adapted, that the discrete latents reach every value that holds
//! mass. It adds joint moves where they do not, and warns where those fail too.

use std::sync::Arc;

use super::context::{WarmupContext, WarmupResult};
use super::windows::BlockWindows;
use crate::infer::jumps::{
    ChainJumps, ElementMixing, ElementValue, Fitter, JumpPlan, MixedDensity, MixedSpace,
    SurveyInputs, survey_configurations,
};
use crate::infer::kernel::{AdaptationContext, Window, WindowRequest};
use crate::infer::mcmc::chain::Chain;
use crate::infer::mcmc::problem::Problem;
use crate::infer::mcmc::statistics::StatisticsLayout;
use crate::runtime::Interrupt;
use crate::trace::{Warning, WarningKind, format_list};

/// A warm-up of fixed length shorter than this has too few draws to measure mixing.
const MIN_WARMUP_DRAW_COUNT: usize = 40;
/// A survey at a state that the chains then leave is repeated, up to this many in all.
const MAX_SURVEY_COUNT: usize = 4;
/// A continuous kernel that requests a window this long has not converged in shorter ones, perhaps
/// because the configurations differ in scale. One survey then precedes that window.
const MIN_EARLY_SURVEY_WINDOW: usize = 80;
/// Bounds the cost of a run with very many chains.
const MAX_STATE_COUNT: usize = 16;
const MAX_LISTED_NAME_COUNT: usize = 6;

/// The state of the check, over one warm-up.
#[derive(Default)]
pub(super) struct DiscreteCheck {
    remaining_survey_count: usize,
    has_surveyed: bool,
    /// Whether no window has run with the current plan.
    needs_window: bool,
    /// States that restarts abandoned. Their centering may be out of date.
    abandoned_states: Vec<Vec<f64>>,
    /// A guess at the scale of each continuous coordinate, from before the first survey.
    scale: Vec<f64>,
    plan: Option<Arc<JumpPlan>>,
    expected_values: Vec<ElementValue>,
    unresolved_values: Vec<ElementValue>,
    untested_elements: Vec<usize>,
}

impl DiscreteCheck {
    pub(super) fn new(context: &WarmupContext) -> Self {
        let is_applicable = context.problem.mixed_space.is_some();
        Self {
            remaining_survey_count: match context.settings.warmup_draw_count {
                None if is_applicable => MAX_SURVEY_COUNT,
                Some(MIN_WARMUP_DRAW_COUNT..) if is_applicable => 1,
                _ => 0,
            },
            ..Self::default()
        }
    }

    /// Whether a survey is still to come.
    pub(super) fn is_pending(&self) -> bool {
        self.remaining_survey_count > 0
    }

    /// Whether the current plan still needs a window, in which to observe its effect.
    pub(super) fn take_window_request(&mut self) -> bool {
        std::mem::take(&mut self.needs_window)
    }

    /// Whether the first survey should run now, although adaptation has not ended.
    pub(super) fn is_early_survey_due(&self, result: &WarmupResult) -> bool {
        let is_adaptation_slow = matches!(
            result.adapters[0].next_window(),
            WindowRequest::Adapt {
                draw_count: MIN_EARLY_SURVEY_WINDOW..
            }
        );
        self.remaining_survey_count > 1 && !self.has_surveyed && is_adaptation_slow
    }

    /// Whether the chains make joint moves. The centering must then stay fixed, and the continuous
    /// block's windows are in standardized coordinates.
    pub(super) fn has_plan(&self) -> bool {
        self.plan.is_some()
    }

    pub(super) fn add_abandoned_state(&mut self, state: &[f64]) {
        if self.abandoned_states.len() < MAX_STATE_COUNT {
            self.abandoned_states.push(state.to_vec());
        }
    }

    /// Surveys the configurations, given the last window of each block, and acts on the result.
    /// Returns whether it replaced the continuous block's adapter.
    pub(super) fn run(
        &mut self,
        context: &WarmupContext,
        chains: &mut [Chain],
        blocks: &[BlockWindows],
        result: &mut WarmupResult,
    ) -> Result<bool, Interrupt> {
        let problem = context.problem;
        let is_early = self.is_early_survey_due(result);
        self.has_surveyed = true;
        let remaining_survey_count = std::mem::take(&mut self.remaining_survey_count) - 1;
        let (Some(space), Some(joint_density)) = (&problem.mixed_space, &problem.joint_density)
        else {
            return Ok(false);
        };
        if !self.has_plan() && !space.continuous.is_empty() {
            let prior_scale = problem.blocks[0].gather(context.prior_scale);
            self.scale = estimate_scale(&blocks[0].windows, prior_scale);
        }
        let density = MixedDensity::new(
            space.clone(),
            joint_density.clone(),
            problem.blocks[0].density.clone(),
            &chains[0].state,
        );
        let chain_count = chains.len().min(MAX_STATE_COUNT);
        let mut states: Vec<_> = chains[..chain_count]
            .iter()
            .map(|chain| chain.state.clone())
            .collect();
        for mut state in self.abandoned_states.iter().cloned() {
            if let Some(centering) = &mut chains[0].centering {
                centering.convert_state(&mut state, &states[0][problem.dimension..]);
            }
            states.push(state);
        }
        let inputs = SurveyInputs {
            states: &states,
            chain_count,
            mixing: &measure_mixing(problem, space, blocks),
            has_plan: self.has_plan(),
        };
        let stop = context.stop_condition();
        let mut fitter = Fitter::new(density.clone(), &self.scale, &mut chains[0].rng, stop);
        let survey = survey_configurations(&mut fitter, &inputs)?;
        self.expected_values = survey.expected_values;
        self.unresolved_values = survey.unresolved_values;
        self.untested_elements = survey.untested_elements;
        let Some(plan) = survey.plan else {
            if is_early {
                self.remaining_survey_count = remaining_survey_count;
            }
            return Ok(false);
        };
        if survey.is_provisional {
            self.remaining_survey_count = remaining_survey_count;
        }
        self.install_plan(problem, chains, Arc::new(plan), &density, result);
        self.needs_window = true;
        Ok(!space.continuous.is_empty())
    }

    /// Gives every chain the moves of `plan`, and restarts the continuous kernel's adaptation in
    /// the plan's coordinates.
    fn install_plan(
        &mut self,
        problem: &Problem,
        chains: &mut [Chain],
        plan: Arc<JumpPlan>,
        density: &MixedDensity,
        result: &mut WarmupResult,
    ) {
        for chain in &mut *chains {
            chain.jumps = Some(ChainJumps::new(plan.clone(), density.clone()));
        }
        self.plan = Some(plan.clone());
        let mut jumps = ChainJumps::new(plan, density.clone());
        if !jumps.is_standardized(0) {
            return;
        }
        jumps.kernel_density.condition_on(&chains[0].state);
        let old_layout = StatisticsLayout::for_adapters(&result.adapters);
        result.adapters[0] = problem.blocks[0]
            .kernel
            .config()
            .build_adapter(AdaptationContext {
                density: &jumps.kernel_density,
                approximation: jumps.build_approximation(&chains[0].state, &self.scale),
                is_at_mode: true,
                is_only_block: false,
            });
        let new_layout = StatisticsLayout::for_adapters(&result.adapters);
        for chain in chains {
            let statistics = &mut chain.output.warmup_statistics;
            *statistics = new_layout.convert_rows(&old_layout, statistics);
        }
    }

    /// Notes the moves, and warns of each latent that the last window, `blocks`, shows to be missing
    /// mass or to be constant without evidence.
    pub(super) fn report(
        &self,
        problem: &Problem,
        blocks: &[BlockWindows],
        result: &mut WarmupResult,
    ) {
        if let Some(plan) = &self.plan {
            result.notes.push(format!(
                "Discrete latents also move jointly: {}.",
                plan.describe_moves()
            ));
        }
        let has_findings = !(self.expected_values.is_empty()
            && self.unresolved_values.is_empty()
            && self.untested_elements.is_empty());
        let Some(space) = problem.mixed_space.as_ref().filter(|_| has_findings) else {
            return;
        };
        let mixing = measure_mixing(problem, space, blocks);
        let select_unvisited = |values: &[ElementValue]| -> Vec<usize> {
            let unvisited = values
                .iter()
                .filter(|key| !mixing[key.element_index].has_visited(key.value));
            unvisited.map(|key| key.element_index).collect()
        };
        let missed = select_unvisited(&self.expected_values);
        let mut inconclusive = select_unvisited(&self.unresolved_values);
        inconclusive.extend(&self.untested_elements);
        inconclusive.retain(|&index| mixing[index].is_constant() && !missed.contains(&index));
        let findings = [
            (
                missed,
                "did not reach values that hold much of the estimated posterior mass",
            ),
            (
                inconclusive,
                "did not move, and warm-up could not confirm that the other values hold no mass",
            ),
        ];
        for (indices, finding) in findings {
            result
                .warnings
                .extend(build_warning(space, &indices, finding));
        }
    }
}

/// A warning about the latents of the elements at `indices`, if there are any.
fn build_warning(space: &MixedSpace, indices: &[usize], finding: &str) -> Option<Warning> {
    let mut names: Vec<&str> = indices
        .iter()
        .map(|&index| &*space.elements[index].latent_name)
        .collect();
    names.sort_unstable();
    names.dedup();
    names.first()?;
    let quoted_names = names.iter().map(|name| format!("`{name}`"));
    let message = format!(
        "In warm-up, elements of {} {finding}. Sum the discrete latent out with `Mixture` or \
         `log_add_exp`, or fit one model for each value and compare their evidence from `smc()`.",
        format_list(quoted_names, MAX_LISTED_NAME_COUNT)
    );
    Some(Warning::new(WarningKind::Unmixed, message).about(names))
}

/// How each element of `space` moved in the windows of `blocks`.
fn measure_mixing(
    problem: &Problem,
    space: &MixedSpace,
    blocks: &[BlockWindows],
) -> Vec<ElementMixing> {
    let mut mixing = Vec::new();
    for element in &space.elements {
        let coordinates = &problem.blocks[element.block_index].coordinates;
        let column = coordinates.partition_point(|&index| index < element.coordinate);
        let windows = blocks[element.block_index].windows.iter();
        let chains: Vec<Vec<f64>> = windows
            .map(|window| extract_column(window, column, coordinates.len()))
            .collect();
        mixing.push(ElementMixing::new(&chains));
    }
    mixing
}

fn extract_column(window: &Window, column: usize, dimension: usize) -> Vec<f64> {
    let values = window.positions.iter().skip(column).step_by(dimension);
    values.copied().collect()
}

/// The smallest standard deviation of each coordinate in any of `windows` in which it moved, or
/// else its entry of `fallback`.
fn estimate_scale(windows: &[Window], mut fallback: Vec<f64>) -> Vec<f64> {
    let dimension = fallback.len();
    for (column, scale) in fallback.iter_mut().enumerate() {
        let deviations = windows.iter().filter_map(|window| {
            let values = extract_column(window, column, dimension);
            let mean = values.iter().sum::<f64>() / values.len() as f64;
            let sum_of_squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
            let has_moved = values.iter().any(|&value| value != values[0]);
            has_moved.then(|| (sum_of_squares / values.len() as f64).sqrt())
        });
        let smallest = deviations.filter(|sd| sd.is_normal()).reduce(f64::min);
        *scale = smallest.unwrap_or(*scale);
    }
    fallback
}
