//! Checks, once the kernel has adapted, that the chains are where the posterior's mass is.
//!
//! Initialization at a mode and restarts are only shortcuts: every state that they abandon is a
//! seed of the survey, which decides by mass.

use super::context::{WarmupContext, WarmupResult};
use crate::infer::kernel::{AdaptationContext, Kernel, Window};
use crate::infer::kernels::{Automatic, Metropolis, WarpAdapter};
use crate::infer::mcmc::chain::Chain;
use crate::infer::regions::{
    RegionKind, RegionMixture, Survey, SurveyContext, SurveyLimit, survey_regions,
};
use crate::runtime::Interrupt;
use crate::trace::{Warning, WarningKind, format_list};

/// A warm-up of fixed length shorter than this has too few draws to approximate a region.
const MIN_WARMUP_DRAW_COUNT: usize = 40;
/// A survey that moves the chains to another region is repeated there, up to this many in all.
const MAX_SURVEY_COUNT: usize = 3;
/// A chain starts in each region with at least this share of the mass, as far as there are chains.
const MIN_STARTING_SHARE: f64 = 0.02;

/// A mode is counted in the note on modes if it has this share of the mass.
const MIN_NOTED_SHARE: f64 = 0.01;
/// Tails are light if they leave the sampled region this share of the mass.
const MIN_BASE_SHARE: f64 = 0.7;

/// Above this dimension Metropolis is too slow to replace NUTS at a boundary.
const MAX_METROPOLIS_DIMENSION: usize = 40;

/// The state of the check, over one warm-up.
pub(super) struct RegionCheck {
    initial_states: Vec<Vec<f64>>,
    /// States that chains were moved away from.
    seeds: Vec<Vec<f64>>,
    remaining_survey_count: usize,
    /// More than 1 if the adapter is a [`WarpAdapter`].
    region_count: usize,
}

impl RegionCheck {
    /// `chains` are at their initial points.
    pub(super) fn new(context: &WarmupContext, chains: &[Chain]) -> Self {
        let requirements = context.problem.blocks[0].requirements();
        let is_applicable = context.problem.is_single_block()
            && requirements.initializes_at_mode
            && requirements.allows_survey;
        Self {
            initial_states: chains.iter().map(|chain| chain.state.clone()).collect(),
            seeds: Vec::new(),
            remaining_survey_count: match context.settings.warmup_draw_count {
                None if is_applicable => MAX_SURVEY_COUNT,
                Some(MIN_WARMUP_DRAW_COUNT..) if is_applicable => 1,
                _ => 0,
            },
            region_count: 1,
        }
    }

    pub(super) fn initial_states(&self) -> &[Vec<f64>] {
        &self.initial_states
    }

    /// Whether a survey is still to come.
    pub(super) fn is_pending(&self) -> bool {
        self.remaining_survey_count > 0
    }

    /// Whether the kernel jumps between regions, whose coordinates must then stay fixed.
    pub(super) fn is_warped(&self) -> bool {
        self.region_count > 1
    }

    pub(super) fn region_count(&self) -> usize {
        self.region_count
    }

    /// Records a state that a chain is about to be moved away from.
    pub(super) fn add_seed(&mut self, state: &[f64]) {
        /// Bounds the cost of a run with very many chains.
        const MAX_SEED_COUNT: usize = 32;
        if self.seeds.len() < MAX_SEED_COUNT {
            self.seeds.push(state.to_vec());
        }
    }

    /// Surveys the posterior from `windows`, and acts on the result. Returns whether it replaced
    /// the adapter.
    pub(super) fn run(
        &mut self,
        context: &WarmupContext,
        chains: &mut [Chain],
        windows: &[Window],
        result: &mut WarmupResult,
    ) -> Result<bool, Interrupt> {
        let remaining_survey_count = std::mem::take(&mut self.remaining_survey_count) - 1;
        let Some(survey) = self.run_survey(context, &mut chains[0], windows)? else {
            if !self.seeds.is_empty() {
                let message = "Warm-up moved some chains away from other regions of the posterior, \
                               and could not confirm that those hold no mass. Compare with `smc()`.";
                result
                    .warnings
                    .push(Warning::new(WarningKind::Unmixed, message));
            }
            return Ok(false);
        };
        let block = &context.problem.blocks[0];
        let dimension = block.dimension();
        // A trajectory that meets a boundary diverges, where a Metropolis proposal is only rejected.
        let is_gradient_useless = survey.has_boundary
            && block.kernel.is::<Automatic>()
            && dimension <= MAX_METROPOLIS_DIMENSION;
        let kernel = if is_gradient_useless {
            Metropolis::default().into()
        } else {
            block.kernel.clone()
        };
        let [region] = &survey.regions[..] else {
            result.warnings.extend(survey.limit.map(describe_limit));
            start_warped_kernel(&kernel, chains, &survey, windows, result);
            self.region_count = survey.regions.len();
            return Ok(true);
        };

        if region.is_base || remaining_survey_count == 0 {
            result.warnings.extend(survey.limit.map(describe_limit));
        }
        let mut moved_numbers = Vec::new();
        for chain in &mut *chains {
            if !region.is_base || survey.is_chain_negligible[chain.index] {
                self.add_seed(&chain.state);
                chain.state[..dimension].copy_from_slice(region.draw_position(&mut chain.rng));
                moved_numbers.push(chain.number().to_string());
            }
        }
        if !moved_numbers.is_empty() {
            let subject = if moved_numbers.len() == 1 {
                "Chain {} was"
            } else {
                "Chains {} were"
            };
            let subject = subject.replace("{}", &format_list(moved_numbers.into_iter(), 8));
            result.notes.push(format!(
                "{subject} restarted in warm-up, from a region with negligible posterior mass."
            ));
        } else if !is_gradient_useless || windows[0].gradients.is_empty() {
            return Ok(false);
        }
        if !region.is_base {
            self.remaining_survey_count = remaining_survey_count;
        }
        result.adapters[0] = kernel.config().build_adapter(AdaptationContext {
            density: &chains[0].densities[0],
            approximation: region.gaussian.clone(),
            is_at_mode: true,
            is_only_block: true,
        });
        Ok(true)
    }

    fn run_survey(
        &mut self,
        context: &WarmupContext,
        chain: &mut Chain,
        windows: &[Window],
    ) -> Result<Option<Survey>, Interrupt> {
        let Chain {
            state,
            densities,
            centering,
            rng,
            ..
        } = chain;
        if let Some(centering) = centering {
            for seed in &mut self.seeds {
                centering.convert_state(seed, state);
            }
        }
        densities[0].condition_on(state);
        let mut prior_density = context.problem.prior_density.clone();
        if let Some(prior_density) = &mut prior_density {
            prior_density.condition_on(state);
        }
        let survey_context = SurveyContext {
            density: &densities[0],
            prior_density: prior_density.as_ref(),
            initial_states: &self.initial_states,
            prior_scale: context.prior_scale,
            allows_extreme_inputs: !context.problem.has_black_box() && !context.problem.has_ode,
            uses_batches: windows[0].gradients.is_empty() && densities[0].batch_cost().is_some(),
            executor: context.executor,
        };
        survey_regions(&survey_context, windows, &self.seeds, rng)
    }
}

/// Spreads `chains` over the regions of `survey`, so that R-hat detects any failure to cross
/// between them, and wraps the kernel so that it jumps between them.
fn start_warped_kernel(
    kernel: &Kernel,
    chains: &mut [Chain],
    survey: &Survey,
    windows: &[Window],
    result: &mut WarmupResult,
) {
    let regions = &survey.regions;
    let mixture = RegionMixture::new(
        regions
            .iter()
            .map(|region| (region.gaussian.clone(), region.log_mass)),
    );
    // A kernel without gradients only rejects in a region that it is not tuned for, where one with
    // gradients would diverge.
    let has_only_light_tails = regions[0].is_base
        && mixture.weights()[0] >= MIN_BASE_SHARE
        && regions[1..]
            .iter()
            .all(|region| region.kind == RegionKind::Tail)
        && !survey.is_chain_negligible.contains(&true);
    if has_only_light_tails
        && windows[0].gradients.is_empty()
        && chains[0].densities[0].has_gradient()
    {
        let inner = result.adapters.remove(0);
        return result.adapters.push(Box::new(WarpAdapter::with_jumps_only(
            inner,
            &chains[0].densities[0],
            mixture,
        )));
    }
    let starting_count = mixture
        .weights()
        .iter()
        .filter(|&&weight| weight >= MIN_STARTING_SHARE)
        .count();
    for chain in &mut *chains {
        let position = regions[chain.index % starting_count.max(1)].draw_position(&mut chain.rng);
        chain.state[..position.len()].copy_from_slice(position);
    }
    let shares = regions.iter().zip(mixture.weights());
    let mode_count = shares
        .filter(|&(region, &share)| region.kind == RegionKind::Mode && share >= MIN_NOTED_SHARE)
        .count();
    if mode_count > 1 {
        result.notes.push(format!(
            "The posterior has {mode_count} modes in the unconstrained space, and the chains jump \
             between them in proportion to their mass. A mean may lie between modes, so look at the \
             densities."
        ));
    }

    result.adapters[0] = Box::new(WarpAdapter::new(
        kernel.config(),
        &chains[0].densities[0],
        mixture,
    ));
}

fn describe_limit(limit: SurveyLimit) -> Warning {
    let message = match limit {
        SurveyLimit::RegionCount { region_count } => format!(
            "The posterior's mass is spread over more than the {region_count} regions that warm-up \
             can track, so the draws may miss some. Remove any symmetry with `.ordered()` or a sign \
             constraint, or use `smc()`."
        ),
        SurveyLimit::SearchBudget {
            optimum_count,
            search_count,
        } => format!(
            "The search for modes was not conclusive: {search_count} optimizations found \
             {optimum_count} local maxima, and new ones were still appearing. The draws may miss \
             the main mode. Narrow the priors, give `initial` values near it, or use `smc()`."
        ),
    };
    Warning::new(WarningKind::Unmixed, message)
}
