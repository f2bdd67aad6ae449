//! The survey: it runs the searches, has what they propose weighed, and decides when to stop.
//!
//! Unless a constant says otherwise it is a heuristic, checked by the adversarial sweep and timed
//! on the corpus.

use rand::{RngExt, SeedableRng};

use super::base::{MAX_DENSE_DIMENSION, find_agreeing_chains, fit_diagonal, fit_region};
use super::catalog::{Catalog, MAX_SCREENED_LOG_MASS_GAP};
use super::context::SurveyContext;
use super::coverage::{Coverage, RegionKind};
use super::importance::ImportanceSample;
use super::tail_probe::ProbePoint;
use super::tasks::{Proposal, Task, run_task};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::Window;
use crate::infer::optimize::Objective;
use crate::math::Rng;
use crate::runtime::Interrupt;

/// The number of scanned points in the first round. It doubles in each later one, up to the limit.
const INITIAL_SCAN_BUDGET: usize = 256;
const MAX_SCAN_BUDGET: usize = 6144;
/// The number of gradients in a task, for choosing whether to use threads.
const GRADIENTS_PER_TASK: f64 = 300.0;
/// A rugged density is searched for as many rounds as fit in the first cost. While regions are
/// still being found, or the dominant one is unconfirmed, the second applies.
const RUGGED_SEARCH_COST: f64 = 2e7;
const MAX_SEARCH_COST: f64 = 2e8;
const MIN_ROUND_LIMIT: usize = 3;
const MAX_ROUND_LIMIT: usize = 12;
/// In a rugged density, the dominant region is confirmed once this many searches have ended in it.
const CONFIRMED_DISCOVERY_COUNT: usize = 4;
/// The second variational search starts this many times as wide as the sampled region.
const WIDE_START_FACTOR: f64 = 30.0;

/// A region that holds mass.
pub(crate) struct Region {
    pub gaussian: GaussianApprox,
    pub log_mass: f64,
    pub kind: RegionKind,
    /// Whether it is the region that the chains had sampled.
    pub is_base: bool,
    sample: ImportanceSample,
}

impl Region {
    /// An approximate draw from the posterior in this region.
    pub(crate) fn draw_position(&self, rng: &mut Rng) -> &[f64] {
        self.sample.resample(rng).unwrap_or(&self.gaussian.mean)
    }
}

/// A limit that ended a survey before its evidence was conclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SurveyLimit {
    /// More than `region_count` regions hold mass.
    RegionCount { region_count: usize },
    /// New optima were still appearing, and the best had been found only once.
    SearchBudget {
        optimum_count: usize,
        search_count: usize,
    },
}

pub(crate) struct Survey {
    /// In order of decreasing mass. There is at least one.
    pub regions: Vec<Region>,
    /// For each chain, whether its window was outside the base region, and had negligible mass.
    pub is_chain_negligible: Vec<bool>,
    pub limit: Option<SurveyLimit>,
    /// Whether the density is zero on part of the dominant region, as with a hard constraint.
    pub has_boundary: bool,
}

/// Finds and weighs the regions of the posterior.
///
/// `windows` are each chain's latest draws. `seeds` are other points at which chains have been.
/// Returns `None` if no draw from the approximation to `windows` has a finite density.
pub(crate) fn survey_regions(
    context: &SurveyContext,
    windows: &[Window],
    seeds: &[Vec<f64>],
    rng: &mut Rng,
) -> Result<Option<Survey>, Interrupt> {
    let dimension = context.dimension();
    let is_chain_in_base = find_agreeing_chains(windows, dimension);
    let mut base_windows = Vec::new();
    let mut seeds: Vec<&[f64]> = seeds.iter().map(|seed| &seed[..dimension]).collect();

    for (window, &is_in_base) in windows.iter().zip(&is_chain_in_base) {
        if is_in_base {
            base_windows.push(window.clone());
        } else {
            seeds.push(&window.positions[window.positions.len() - dimension..]);
        }
    }

    let mut density = context.density.clone();
    let mut objective = Objective::new(&mut density, context.executor.stop_condition());
    let diagonal = fit_diagonal(&base_windows, dimension);
    let is_dense = dimension <= MAX_DENSE_DIMENSION;
    let sample = fit_region(&mut objective, &base_windows, rng)?;
    let base = sample.gaussian.clone();
    if !sample.estimate_log_mass(|_| true).is_finite() {
        return Ok(None);
    }
    let (coverage, (position, log_density)) = Coverage::new(sample, &base_windows);
    let mut catalog = Catalog {
        context,
        density,
        rng,
        coverage,
        rejected: Vec::new(),
        search_count: 0,
        is_full: false,
    };

    let mut wide_starts = vec![GaussianApprox::diagonal(
        context.compute_prior_center(),
        context.prior_scale.to_vec(),
    )];
    if context.allows_extreme_inputs {
        let scale = diagonal
            .scale
            .iter()
            .map(|scale| WIDE_START_FACTOR * scale)
            .collect();
        wide_starts.push(GaussianApprox::diagonal(diagonal.mean.clone(), scale));
    }
    let origin = &base_windows[0].positions[..dimension];
    let mut tasks = vec![
        Task::PriorStarts,
        Task::PriorStarts,
        Task::Scans(origin, INITIAL_SCAN_BUDGET),
        Task::DataStart(Some(origin)),
        Task::Exchange(origin),
    ];
    tasks.extend(seeds.into_iter().map(Task::Seed));
    if context.density.has_gradient() {
        tasks.extend(wide_starts.into_iter().map(Task::Variational));
    }
    if is_dense {
        tasks.extend([Task::Tails(&base, 0), Task::Tails(&base, 1)]);
    }
    let mut proposals = run_tasks(&mut catalog, tasks)?;
    if is_dense {
        proposals.push(Proposal::Tail(ProbePoint {
            position,
            log_density,
            relative_log_mass: 0.0,
        }));
    }
    let mut tail_points = catalog.examine_modes(proposals)?;
    let search_limit = continue_search(&mut catalog)?;
    let mut is_chain_negligible = Vec::new();
    for (window, is_in_base) in windows.iter().zip(is_chain_in_base) {
        is_chain_negligible.push(!is_in_base && catalog.examine_chain(window)?);
    }
    if is_dense {
        cover_tails(&mut catalog, &mut tail_points)?;
    }
    Ok(build_survey(&catalog, is_chain_negligible, search_limit))
}

fn run_tasks(catalog: &mut Catalog, tasks: Vec<Task>) -> Result<Vec<Proposal>, Interrupt> {
    let context = catalog.context;
    let fallback = &catalog.coverage.regions[0].gaussian().mean;
    let mut jobs: Vec<(Task, Rng)> = tasks
        .into_iter()
        .map(|task| (task, Rng::from_seed(catalog.rng.random())))
        .collect();
    let cost = jobs.len() as f64 * GRADIENTS_PER_TASK * (context.gradient_cost() + 100.0);
    let proposals = context.executor.try_map(&mut jobs, cost, |(task, rng)| {
        Ok(run_task(context, task, fallback, rng)?)
    })?;
    Ok(proposals.into_iter().flatten().collect())
}

/// Runs further rounds of the mode search while the last one found a region, or new optima are
/// still likely. Returns the limit if that ends an inconclusive search.
fn continue_search(catalog: &mut Catalog) -> Result<Option<SurveyLimit>, Interrupt> {
    let round_cost = 4.0 * GRADIENTS_PER_TASK * catalog.context.gradient_cost();
    let round_limit =
        ((MAX_SEARCH_COST / round_cost) as usize).clamp(MIN_ROUND_LIMIT, MAX_ROUND_LIMIT);
    let mut region_count = 1;
    for round in 1..round_limit {
        let is_affordable = (round + 1) as f64 * round_cost < RUGGED_SEARCH_COST;
        let has_other_optima =
            round < MIN_ROUND_LIMIT && (region_count > 1 || !catalog.rejected.is_empty());
        let is_doubtful = if is_affordable {
            has_other_optima || catalog.is_rugged()
        } else {
            catalog.is_rugged() && catalog.count_dominant_discoveries() < CONFIRMED_DISCOVERY_COUNT
        };
        if catalog.is_full || (catalog.coverage.regions.len() == region_count && !is_doubtful) {
            return Ok(None);
        }
        region_count = catalog.coverage.regions.len();
        // Scans through the newest region find its neighbors. Scans through another optimum
        // are an independent search for the dominant one.
        let other = if catalog.rejected.is_empty() {
            catalog.coverage.regions[catalog.rng.random_range(0..region_count)].gaussian()
        } else {
            &catalog.rejected[(round - 1) % catalog.rejected.len()]
                .mode
                .approximation
        };
        let origins = [catalog.coverage.regions[region_count - 1].gaussian(), other]
            .map(|gaussian| gaussian.mean.clone());
        let affordable_budget = (RUGGED_SEARCH_COST / catalog.context.gradient_cost()) as usize / 4;
        let budget = (INITIAL_SCAN_BUDGET << (round - 1))
            .min(MAX_SCAN_BUDGET)
            .min(affordable_budget.max(INITIAL_SCAN_BUDGET));
        let mut tasks = vec![
            Task::PriorStarts,
            Task::PriorStarts,
            Task::DataStart(None),
            Task::Exchange(&origins[0]),
        ];
        tasks.extend(origins.iter().map(|origin| Task::Scans(origin, budget)));
        let proposals = run_tasks(catalog, tasks)?;
        catalog.examine_modes(proposals)?;
    }
    let regions = &catalog.coverage.regions;
    let is_confirmed = catalog.count_dominant_discoveries() > 1 && regions.len() == region_count;
    let limit = SurveyLimit::SearchBudget {
        optimum_count: regions.len() + catalog.rejected.len(),
        search_count: catalog.search_count,
    };
    Ok((!is_confirmed).then_some(limit))
}

/// Adds regions at the uncovered points of `points`, which are the base region's probes, and
/// probes from every other region in turn.
fn cover_tails(catalog: &mut Catalog, points: &mut Vec<ProbePoint>) -> Result<(), Interrupt> {
    let mut index = 0;
    while index < catalog.coverage.regions.len() && !catalog.is_full {
        if catalog
            .list_retained_regions()
            .any(|retained| retained == index)
        {
            let region = &catalog.coverage.regions[index];
            let gaussian = region.gaussian().clone();
            let log_share = region.log_mass - catalog.coverage.total_log_mass();
            if index > 0 {
                let proposals = run_tasks(
                    catalog,
                    vec![Task::Tails(&gaussian, 0), Task::Tails(&gaussian, 1)],
                )?;
                *points = catalog.examine_modes(proposals)?;
            }
            points.retain(|point| point.relative_log_mass + log_share > -MAX_SCREENED_LOG_MASS_GAP);
            catalog.examine_tail_points(points, &gaussian)?;
        }
        index += 1;
    }
    Ok(())
}

/// Returns `None` if no region has a finite mass.
fn build_survey(
    catalog: &Catalog,
    is_chain_negligible: Vec<bool>,
    search_limit: Option<SurveyLimit>,
) -> Option<Survey> {
    let build_region = |index: usize| {
        let known = &catalog.coverage.regions[index];
        Region {
            gaussian: known.gaussian().clone(),
            log_mass: known.log_mass,
            kind: known.kind,
            is_base: index == 0,
            sample: known.sample.clone(),
        }
    };
    let mut regions: Vec<Region> = catalog.list_retained_regions().map(build_region).collect();
    regions.sort_by(|a, b| b.log_mass.total_cmp(&a.log_mass));
    let has_boundary = regions.first()?.sample.has_zero_density();
    let region_limit = catalog.is_full.then_some(SurveyLimit::RegionCount {
        region_count: regions.len(),
    });
    Some(Survey {
        regions,
        is_chain_negligible,
        has_boundary,
        limit: region_limit.or(search_limit),
    })
}
