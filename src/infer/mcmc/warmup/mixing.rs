//! Sets the number of transitions in a draw of the default kernel, from its slowest coordinate.
//!
//! A slowly mixing chain visits its tails too seldom for its own diagnostics to be reliable.

use super::context::{WarmupContext, WarmupResult};
use super::windows::{BlockWindows, run_window};
use crate::infer::kernel::Window;
use crate::infer::kernels::RepeatAdapter;
use crate::infer::mcmc::chain::Chain;
use crate::infer::regions::RegionMixture;
use crate::runtime::Interrupt;
use crate::stats::ess_mean;

/// Mixing is measured if the terminal window has a lag-1 autocorrelation above this, which for an
/// AR(1) process is an effective sample size of a fifth of the draws.
const MAX_UNMEASURED_AUTOCORRELATION: f64 = 0.67;
const MEASUREMENT_WINDOW: usize = 250;
const MAX_MEASUREMENT_COUNT: usize = 3;
/// Draws are lengthened while the effective sample size per draw is below the first value, aiming
/// for the second. At 1000 draws a chain, R-hat then seldom exceeds 1.01 by chance.
const MIN_RELATIVE_ESS: f64 = 0.25;
const TARGET_RELATIVE_ESS: f64 = 0.5;
const MAX_TRANSITIONS_PER_DRAW: usize = 32;
/// The cap on the estimated cost of one draw: about half a second for a chain of 1000 draws.
const MAX_DRAW_COST: f64 = 5e5;
/// The cost of a gradient in NUTS, beyond that of the density.
const STEP_OVERHEAD_COST: f64 = 100.0;

/// Wraps the adapter of the single block in a [`RepeatAdapter`] if its draws mix slowly.
///
/// `terminal` is the last window. With several regions, mixing is always measured,
/// since a short window cannot show how often chains change regions.
pub(super) fn adapt_transitions_per_draw(
    context: &WarmupContext,
    chains: &mut [Chain],
    terminal: &BlockWindows,
    region_count: usize,
    result: &mut WarmupResult,
) -> Result<(), Interrupt> {
    let dimension = context.problem.dimension;
    let Some(gradient_cost) = chains[0].densities[0].gradient_cost() else {
        return Ok(());
    };
    // Adaptive Metropolis sets its own number of proposals for each draw.
    if terminal.mean_step_count == 0.0 {
        return Ok(());
    }
    if region_count == 1
        && compute_max_autocorrelation(&terminal.windows, dimension)
            <= MAX_UNMEASURED_AUTOCORRELATION
    {
        return Ok(());
    }
    let mixture_cost = if region_count > 1 {
        2.0 * RegionMixture::estimate_cost(region_count, dimension)
    } else {
        0.0
    };
    let step_cost = gradient_cost + STEP_OVERHEAD_COST + mixture_cost;
    let transition_cost = terminal.mean_step_count * step_cost;
    let mut remaining_factor =
        MAX_TRANSITIONS_PER_DRAW.min((MAX_DRAW_COST / transition_cost) as usize);

    for _ in 0..MAX_MEASUREMENT_COUNT {
        if remaining_factor < 2 {
            break;
        }
        let blocks = run_window(context, chains, &result.adapters, MEASUREMENT_WINDOW)?;
        result.iteration_count += MEASUREMENT_WINDOW;
        result.adapters[0].finalize(&blocks[0].feedback);
        let relative_ess = compute_min_relative_ess(&blocks[0].windows, dimension);
        if relative_ess >= MIN_RELATIVE_ESS {
            break;
        }
        let factor =
            ((TARGET_RELATIVE_ESS / relative_ess).ceil() as usize).clamp(2, remaining_factor);
        remaining_factor /= factor;

        let inner = result.adapters.remove(0);
        result.adapters.push(Box::new(RepeatAdapter {
            inner,
            transition_count: factor,
        }));
    }
    Ok(())
}

/// Coordinate `index` of each chain's window.
fn collect_coordinate(windows: &[Window], dimension: usize, index: usize) -> Vec<Vec<f64>> {
    let collect_chain = |window: &Window| {
        window.positions[index..]
            .iter()
            .step_by(dimension)
            .copied()
            .collect()
    };
    windows.iter().map(collect_chain).collect()
}

/// The autocorrelation is about the mean of all chains, so that disagreement raises it.
fn compute_max_autocorrelation(windows: &[Window], dimension: usize) -> f64 {
    let compute_autocorrelation = |index| {
        let chains = collect_coordinate(windows, dimension, index);
        let values = || chains.iter().flatten();
        let mean = values().sum::<f64>() / values().count() as f64;
        let squared_jumps: f64 = chains
            .iter()
            .flat_map(|chain| chain.array_windows())
            .map(|[a, b]| (a - b).powi(2))
            .sum();
        1.0 - 0.5 * squared_jumps / values().map(|value| (value - mean).powi(2)).sum::<f64>()
    };
    (0..dimension)
        .map(compute_autocorrelation)
        .fold(0.0, f64::max)
}

fn compute_min_relative_ess(windows: &[Window], dimension: usize) -> f64 {
    let draw_count = (windows.len() * windows[0].draw_count()) as f64;
    let compute_ess =
        |index| ess_mean(&collect_coordinate(windows, dimension, index)).unwrap_or(f64::NAN);
    (0..dimension).map(compute_ess).fold(draw_count, f64::min) / draw_count
}
