//! Multi-start search for the modes of a density.

use super::local_search::LocalSearch;
use super::mode::Mode;

use crate::infer::gaussian::GaussianApprox;
use crate::math::sort::SortIndirect;
use crate::runtime::{Executor, Interrupt, Stopped};

/// The assumed number of evaluations in one search, for the estimate of its cost. It is a
/// heuristic.
const EVALUATIONS_PER_SEARCH: f64 = 200.0;

/// A completed search, with whatever its caller recorded of it.
pub(crate) struct SearchResult<T> {
    pub search: LocalSearch,
    pub outcome: T,
}

/// Calls `run_search` on each of `initial_positions` in parallel, and returns the results by
/// decreasing log density. `evaluation_cost` is that of the density.
pub(crate) fn run_searches<T: Send>(
    executor: &Executor,
    initial_positions: &mut [Vec<f64>],
    evaluation_cost: f64,
    run_search: impl Fn(&[f64]) -> Result<SearchResult<T>, Stopped> + Sync,
) -> Result<Vec<SearchResult<T>>, Interrupt> {
    let cost = EVALUATIONS_PER_SEARCH * initial_positions.len() as f64 * evaluation_cost;
    let mut results = executor.try_map(initial_positions, cost, |position| {
        Ok(run_search(position)?)
    })?;
    results.sort_indirect_by(|a, b| b.search.log_density.total_cmp(&a.search.log_density));
    Ok(results)
}

/// The distinct modes of `results`. A result within `distance` standard deviations of an earlier
/// mode is skipped. For each other, `approximate` returns `None` if it is not a mode.
pub(crate) fn collect_distinct_modes<T>(
    results: Vec<SearchResult<T>>,
    distance: f64,
    mut approximate: impl FnMut(&mut LocalSearch, T) -> Result<Option<GaussianApprox>, Stopped>,
) -> Result<Vec<Mode>, Stopped> {
    let mut modes: Vec<Mode> = Vec::new();
    for SearchResult {
        mut search,
        outcome,
    } in results
    {
        if !modes
            .iter()
            .any(|mode| mode.is_within(&search.position, distance))
            && let Some(approximation) = approximate(&mut search, outcome)?
        {
            modes.push(Mode {
                approximation,
                log_density: search.log_density,
            });
        }
    }
    Ok(modes)
}
