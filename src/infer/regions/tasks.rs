//! The independent searches of a survey, which run in parallel.

use super::context::SurveyContext;
use super::mode_search::ModeSearch;
use super::tail_probe::{ProbePoint, probe_tails};
use super::variational::{VariationalFit, fit_variational};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::LbfgsResult;
use crate::math::Rng;
use crate::runtime::Stopped;

/// Each round has two tasks with this many random initial points each.
const STARTS_PER_TASK: usize = 5;

/// What a search proposes.
pub(super) enum Proposal {
    Optimum(LbfgsResult),
    Wide(VariationalFit),
    Tail(ProbePoint),
}

/// One unit of parallel work.
pub(super) enum Task<'a> {
    PriorStarts,
    /// Line scans through a point, with this many points in all.
    Scans(&'a [f64], usize),
    /// A search for a mode that only the data support, from a point or else from a random one.
    DataStart(Option<&'a [f64]>),
    /// Optimizations from a point with its exchangeable coordinates permuted.
    Exchange(&'a [f64]),
    /// An optimization from a point at which a chain has been.
    Seed(&'a [f64]),
    Variational(GaussianApprox),
    /// Tail probes from a region, along the coordinates with this parity.
    Tails(&'a GaussianApprox, usize),
}

/// Runs `task` on its own copy of the density, which is finite at `fallback`.
pub(super) fn run_task(
    context: &SurveyContext,
    task: &Task,
    fallback: &[f64],
    rng: &mut Rng,
) -> Result<Vec<Proposal>, Stopped> {
    let stop = context.executor.stop_condition();
    let mut density = context.density.clone();
    let mut search = ModeSearch {
        context,
        density: &mut density,
        rng,
    };
    let optima = match *task {
        Task::PriorStarts => search.search_from_priors(STARTS_PER_TASK, fallback)?,
        Task::Scans(origin, budget) => search.search_by_scans(origin, budget)?,
        Task::DataStart(origin) => {
            let position = origin.map_or_else(|| search.draw_position(1.0), <[f64]>::to_vec);
            Vec::from_iter(search.search_from_data(&position)?)
        }
        Task::Exchange(origin) => search.search_by_exchange(origin)?,
        Task::Seed(position) => vec![search.optimize(position, context.prior_scale)?],
        Task::Variational(ref initial) => {
            return Ok(Vec::from_iter(
                fit_variational(&mut density, initial, stop, rng)?.map(Proposal::Wide),
            ));
        }
        Task::Tails(gaussian, parity) => {
            let coordinates = (parity..context.dimension()).step_by(2);
            let points = probe_tails(&mut density, gaussian, coordinates, stop)?;
            return Ok(points.into_iter().map(Proposal::Tail).collect());
        }
    };
    Ok(optima.into_iter().map(Proposal::Optimum).collect())
}
