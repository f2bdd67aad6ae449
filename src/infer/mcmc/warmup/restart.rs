//! Restarting chains that are stuck in a region of negligible mass.

use super::context::WarmupResult;
use super::region_check::RegionCheck;
use super::windows::{BlockWindows, MIN_STATIONARY_WINDOW};
use crate::infer::kernel::{Window, is_log_density_rising};
use crate::infer::mcmc::chain::Chain;
use crate::infer::mcmc::problem::Problem;

/// A region whose estimated log mass is this far below another's is negligible. The margin, a
/// factor of 7e10, is a heuristic allowance for the error of the estimate.
pub(super) const NEGLIGIBLE_LOG_MASS_GAP: f64 = 25.0;
/// The margin grows by this multiple of the root of the dimension, as the stationary fluctuation of
/// the log density does.
const MARGIN_PER_ROOT_DIMENSION: f64 = 4.0;
/// A window too short to be stationary is enough if the gap is this multiple of the margin, and
/// warm-up has run this many iterations.
const OVERWHELMING_GAP_FACTOR: f64 = 20.0;
const MIN_ITERATIONS_BEFORE_EARLY_RESTART: usize = 40;

/// Gives each chain whose window has negligible mass the state and the windows of the best chain.
pub(super) fn restart_outlier_chains(
    problem: &Problem,
    chains: &mut [Chain],
    blocks: &mut [BlockWindows],
    check: &mut RegionCheck,
    result: &mut WarmupResult,
) {
    let windows = &blocks[0].windows;
    let mean_log_densities: Vec<f64> = windows.iter().map(Window::mean_log_density).collect();
    let best_index = (0..windows.len())
        .max_by(|&a, &b| mean_log_densities[a].total_cmp(&mean_log_densities[b]))
        .unwrap_or(0);
    let margin = compute_margin(problem);

    let mut outlier_indices = Vec::new();
    for (chain, window) in chains.iter().zip(windows) {
        let gap = mean_log_densities[best_index] - mean_log_densities[chain.index];
        if gap > margin && is_stationary(problem, window, gap, result) {
            // A low density over a large volume, as in the mouth of a funnel, is not a small mass.
            let excess_log_volume = estimate_log_volume(problem, window)
                - estimate_log_volume(problem, &windows[best_index]);
            if gap - excess_log_volume.max(0.0) > margin {
                outlier_indices.push(chain.index);
                result.note_restart(chain.number(), gap);
            }
        }
    }
    for chain_index in outlier_indices {
        check.add_seed(&chains[chain_index].state);
        chains[chain_index].state = chains[best_index].state.clone();
        for block in &mut *blocks {
            block.windows[chain_index] = block.windows[best_index].clone();
            block.feedback[chain_index] = block.feedback[best_index].clone();
        }
    }
}

/// The gap in estimated log mass beyond which a region is negligible.
pub(super) fn compute_margin(problem: &Problem) -> f64 {
    NEGLIGIBLE_LOG_MASS_GAP + MARGIN_PER_ROOT_DIMENSION * (problem.dimension as f64).sqrt()
}

/// Whether `window`, whose mean log density is `gap` below the best, is known to be stationary.
pub(super) fn is_stationary(
    problem: &Problem,
    window: &Window,
    gap: f64,
    result: &WarmupResult,
) -> bool {
    let is_long_enough = window.draw_count() >= MIN_STATIONARY_WINDOW
        || (gap > OVERWHELMING_GAP_FACTOR * compute_margin(problem)
            && result.iteration_count >= MIN_ITERATIONS_BEFORE_EARLY_RESTART);
    is_long_enough && !is_log_density_rising(std::slice::from_ref(window), problem.dimension)
}

/// The sum over coordinates of the log mean absolute deviation of `window`, plus a constant.
fn estimate_log_volume(problem: &Problem, window: &Window) -> f64 {
    let draw_count = window.draw_count() as f64;
    let log_scale = |index: usize| {
        let values = window.positions[index..].iter().step_by(problem.dimension);
        let mean = values.clone().sum::<f64>() / draw_count;
        values.map(|value| (value - mean).abs()).sum::<f64>().ln()
    };
    (0..problem.dimension).map(log_scale).sum()
}
