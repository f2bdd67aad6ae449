//! Adapts the partial centering of hierarchical latents, and converts the chains and their windows
//! to the new parameterization.

use super::context::WarmupContext;
use super::windows::{BlockWindows, reconstruct_state};
use crate::infer::density::BlockDensity;
use crate::infer::kernel::Window;
use crate::infer::mcmc::chain::Chain;
use crate::infer::mcmc::problem::Problem;
use crate::runtime::Interrupt;

/// The number of draws of each chain at which the likelihood's curvature is probed. They are evenly
/// spaced over the last three quarters of the window.
const MAX_PROBE_COUNT: usize = 5;
/// Converting a draw costs one evaluation, which is this fraction of a nominal sweep.
const SWEEPS_PER_CONVERSION: f64 = 1.0 / 3.0;

/// A chain, with its window of each block.
struct ChainWindows<'a> {
    chain: &'a mut Chain,
    windows: Vec<&'a mut Window>,
}

impl ChainWindows<'_> {
    fn reconstruct_state(&self, problem: &Problem, draw_index: usize) -> Vec<f64> {
        reconstruct_state(
            problem,
            self.chain,
            self.windows.iter().map(|window| &**window),
            draw_index,
        )
    }

    /// Converts the first `draw_count` draws and the chain's state to the centering of `target`.
    fn convert(&mut self, problem: &Problem, draw_count: usize, target: &[f64]) {
        for draw_index in 0..draw_count {
            let mut state = self.reconstruct_state(problem, draw_index);
            if let Some(centering) = &mut self.chain.centering {
                centering.convert_state(&mut state, target);
            }
            let blocks = problem.blocks.iter().zip(&mut self.chain.densities);
            for ((block, density), window) in blocks.zip(&mut self.windows) {
                let position = block.gather(&state);
                let row = draw_index * block.dimension()..(draw_index + 1) * block.dimension();
                density.condition_on(&state);
                window.positions[row.clone()].copy_from_slice(&position);
                window.log_densities[draw_index] = match window.gradients.get_mut(row) {
                    Some(gradient) => density.log_density_and_gradient(&position, gradient),
                    None => density.log_density(&position),
                };
            }
        }
        if let Some(centering) = &mut self.chain.centering {
            centering.convert_state(&mut self.chain.state, target);
        }
    }
}

/// Chooses the centering from the draws in `blocks`, or from the chains' states if it is empty.
/// Returns whether the centering changed.
pub(super) fn adapt_parameterization(
    context: &WarmupContext,
    chains: &mut [Chain],
    blocks: &mut [BlockWindows],
) -> Result<bool, Interrupt> {
    let WarmupContext {
        problem, executor, ..
    } = context;
    let Some(centering) = &problem.centering else {
        return Ok(false);
    };
    let draw_count = blocks
        .first()
        .map_or(0, |block| block.windows[0].draw_count());
    let mut items: Vec<ChainWindows> = chains
        .iter_mut()
        .map(|chain| ChainWindows {
            chain,
            windows: Vec::new(),
        })
        .collect();
    for block in blocks {
        for (item, window) in items.iter_mut().zip(&mut block.windows) {
            item.windows.push(window);
        }
    }

    let probe_count = MAX_PROBE_COUNT.min(draw_count / 2).max(1);
    let curvature_sums = executor.try_map(
        &mut items,
        context.estimate_cost(probe_count as f64),
        |item| {
            let mut sums = centering.new_curvature_sums();
            for probe_index in 0..probe_count {
                context.stop_condition().check()?;
                let draws_from_end = 1 + probe_index * draw_count * 3 / 4 / probe_count;
                let state =
                    item.reconstruct_state(problem, draw_count.saturating_sub(draws_from_end));
                if let Chain {
                    centering: Some(centering),
                    densities,
                    rng,
                    ..
                } = item.chain
                {
                    let mut evaluate = |state: &[f64], gradient: &mut [f64]| {
                        evaluate_state_gradient(problem, densities, state, gradient)
                    };
                    centering.accumulate_curvature(&state, &mut evaluate, rng, &mut sums);
                }
            }
            Ok(sums)
        },
    )?;
    let Some(target) = centering.fit_parameters(
        &curvature_sums,
        probe_count * items.len(),
        &items[0].chain.state,
    ) else {
        return Ok(false);
    };
    executor.try_map(
        &mut items,
        context.estimate_cost(draw_count as f64 * SWEEPS_PER_CONVERSION),
        |item| {
            item.convert(problem, draw_count, &target);
            Ok(())
        },
    )?;
    Ok(true)
}

/// Writes the gradient in every coordinate of `state`, with NaN for a block that has none.
fn evaluate_state_gradient(
    problem: &Problem,
    densities: &mut [BlockDensity],
    state: &[f64],
    gradient: &mut [f64],
) {
    for (block, density) in problem.blocks.iter().zip(densities) {
        let mut block_gradient = vec![f64::NAN; block.dimension()];
        if density.has_gradient() {
            density.condition_on(state);
            density.log_density_and_gradient(&block.gather(state), &mut block_gradient);
        }
        block.scatter(&block_gradient, gradient);
    }
}
