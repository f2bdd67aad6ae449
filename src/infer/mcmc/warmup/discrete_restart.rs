//! Restarts for a model with discrete latents, on bounds of the mass of each chain's region.
//!
//! The log mass of a region is the mean log density of its draws plus their entropy. The entropy is
//! at most the sum of the marginal entropies. By Stam's and Hadamard's inequalities, it is at least
//! that of a Gaussian whose precisions are the mean squared derivatives. A chain is restarted only
//! if its upper bound is far below another's lower bound, so a ridge cannot pass for a volume.

use std::f64::consts::{E, TAU};

use super::context::{WarmupContext, WarmupResult};
use super::discrete_check::DiscreteCheck;
use super::restart::{compute_margin, is_stationary};
use super::windows::{BlockWindows, reconstruct_state};
use crate::infer::kernel::Window;
use crate::infer::mcmc::chain::Chain;
use crate::infer::mcmc::problem::Problem;
use crate::infer::optimize::Objective;
use crate::runtime::Stopped;

/// The number of draws at which derivatives are evaluated. The log of each scale then has a
/// standard error of 0.18, which the margin covers.
const MAX_GRADIENT_COUNT: usize = 16;

/// Bounds on an entropy, without the constant `ln(2 pi e) / 2` for each continuous coordinate.
struct EntropyBounds {
    lower: f64,
    upper: f64,
}

/// Gives each chain whose region has negligible mass the state and the windows of the chain with
/// the greatest density.
pub(super) fn restart_negligible_chains(
    context: &WarmupContext,
    chains: &mut [Chain],
    blocks: &mut [BlockWindows],
    check: &mut DiscreteCheck,
    result: &mut WarmupResult,
) -> Result<(), Stopped> {
    let problem = context.problem;
    if !problem.blocks[0].requirements().initializes_at_mode {
        return Ok(());
    }
    let windows = build_joint_windows(problem, chains, blocks);
    let log_densities: Vec<f64> = windows.iter().map(Window::mean_log_density).collect();
    let best_index = (0..windows.len())
        .max_by(|&a, &b| log_densities[a].total_cmp(&log_densities[b]))
        .unwrap_or(0);
    let margin = compute_margin(problem);
    let mut best_entropy = None;
    for (index, window) in windows.iter().enumerate() {
        let gap = log_densities[best_index] - log_densities[index];
        if !(gap > margin && is_stationary(problem, window, gap, result)) {
            continue;
        }
        let min_best_entropy = match best_entropy {
            Some(entropy) => entropy,
            None => bound_entropy(context, &mut chains[best_index], &windows[best_index])?.lower,
        };
        best_entropy = Some(min_best_entropy);
        let max_entropy = bound_entropy(context, &mut chains[index], window)?.upper;
        if gap + min_best_entropy - max_entropy > margin {
            result.note_restart(chains[index].number(), gap);
            check.add_abandoned_state(&chains[index].state);
            chains[index].state = chains[best_index].state.clone();
            for block in &mut *blocks {
                block.windows[index] = block.windows[best_index].clone();
                block.feedback[index] = block.feedback[best_index].clone();
            }
        }
    }
    Ok(())
}

/// Joins each chain's windows of all blocks into one, with the joint log density.
fn build_joint_windows(
    problem: &Problem,
    chains: &[Chain],
    blocks: &[BlockWindows],
) -> Vec<Window> {
    let mut joint_windows = vec![Window::default(); chains.len()];
    let Some(mut joint_density) = problem.joint_density.clone() else {
        return joint_windows;
    };
    for (chain, joint_window) in chains.iter().zip(&mut joint_windows) {
        joint_density.condition_on(&chain.state);
        for draw_index in 0..blocks[0].windows[chain.index].draw_count() {
            let windows = blocks.iter().map(|block| &block.windows[chain.index]);
            let position =
                &reconstruct_state(problem, chain, windows, draw_index)[..problem.dimension];
            joint_window
                .log_densities
                .push(joint_density.log_density(position));
            joint_window.positions.extend_from_slice(position);
        }
    }
    joint_windows
}

/// Bounds the entropy of the distribution from which `chain` drew its joint `window`.
fn bound_entropy(
    context: &WarmupContext,
    chain: &mut Chain,
    window: &Window,
) -> Result<EntropyBounds, Stopped> {
    let problem = context.problem;
    let draws = || window.positions.chunks_exact(problem.dimension);
    let draw_count = window.draw_count();
    let compute_variance = |index: usize| {
        let mean = draws().map(|draw| draw[index]).sum::<f64>() / draw_count as f64;
        let squares = draws().map(|draw| (draw[index] - mean).powi(2));
        squares.sum::<f64>() / draw_count as f64
    };
    let mut bounds = EntropyBounds {
        lower: 0.0,
        upper: 0.0,
    };
    let mut state = chain.state.clone();
    for (block, density) in problem.blocks.iter().zip(&mut chain.densities) {
        let variances = block.coordinates.iter().map(|&i| compute_variance(i));
        if block.is_discrete {
            // The bound of Massey (1988) for an integer. A constant has no entropy.
            let entropies = variances
                .filter(|&variance| variance > 0.0)
                .map(|variance| 0.5 * (TAU * E * (variance + 1.0 / 12.0)).ln());
            bounds.upper += entropies.sum::<f64>();
            continue;
        }
        let variances: Vec<f64> = variances.collect();
        let scale: Vec<f64> = variances.iter().map(|variance| variance.sqrt()).collect();
        let mut precisions = vec![0.0; block.dimension()];
        let mut gradient = vec![0.0; block.dimension()];
        let probes = draws().step_by(draw_count.div_ceil(MAX_GRADIENT_COUNT));
        let probe_count = probes.len() as f64;
        for draw in probes {
            state[..problem.dimension].copy_from_slice(draw);
            density.condition_on(&state);
            Objective::new(density, context.stop_condition()).evaluate_with_gradient(
                &block.gather(&state),
                &scale,
                &mut gradient,
            )?;
            for (precision, derivative) in precisions.iter_mut().zip(&gradient) {
                *precision += derivative.powi(2) / probe_count;
            }
        }
        for (variance, precision) in variances.into_iter().zip(precisions) {
            // A short window underestimates a variance, which is at least the inverse precision.
            bounds.upper += 0.5 * variance.max(precision.recip()).ln();
            bounds.lower += 0.5 * variance.min(precision.recip()).ln();
        }
    }
    Ok(bounds)
}
