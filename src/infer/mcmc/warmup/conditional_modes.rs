//! Initialization of the continuous blocks of a model with discrete latents.

use super::context::WarmupContext;
use super::modes::{MAX_SMALL_DIMENSION, SWEEPS_PER_OPTIMIZATION, build_search_options};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::mcmc::chain::Chain;
use crate::infer::optimize::{Covariance, Objective, find_mode};
use crate::runtime::Interrupt;

/// Under a log link, a draw from a vague prior can have a log density of -1e200, which an optimizer
/// does not recover from. The search is repeated from the initial point times this factor if that
/// is better than the mode, or better by this much than an initial point that led to none. Both are
/// heuristics.
const SHRINKAGE_FACTOR: f64 = 1e-3;
const MIN_SHRINKAGE_GAIN: f64 = 1e6;

/// Moves each continuous block to its mode given the initial discrete values, and replaces its
/// entry of `approximations` by the narrowest approximation that any chain finds.
///
/// This finds the posterior's scales, however far they are from the priors'. The typical set may
/// lie elsewhere, so the chains do not count as being at a mode.
pub(super) fn optimize_continuous_blocks(
    context: &WarmupContext,
    chains: &mut [Chain],
    approximations: &mut [GaussianApprox],
) -> Result<(), Interrupt> {
    let cost = context.estimate_cost(SWEEPS_PER_OPTIMIZATION);
    for (block_index, block) in context.problem.blocks.iter().enumerate() {
        if !block.requirements().initializes_at_mode {
            continue;
        }
        let prior_scale = block.gather(context.prior_scale);
        let options = build_search_options(block.dimension());
        let covariance = if block.dimension() <= MAX_SMALL_DIMENSION {
            Covariance::Dense
        } else {
            Covariance::Diagonal
        };
        let candidates = context.executor.try_map(
            chains,
            cost,
            |Chain {
                 densities, state, ..
             }| {
                let density = &mut densities[block_index];
                density.condition_on(state);
                let mut objective = Objective::new(density, context.stop_condition());
                let position = block.gather(state);
                let (optimum, mut mode) =
                    find_mode(&mut objective, &position, &prior_scale, options, covariance)?;
                let shrunk: Vec<f64> = position.iter().map(|x| SHRINKAGE_FACTOR * x).collect();
                let log_density_to_exceed = match mode {
                    Some(_) => optimum.log_density,
                    None => objective.evaluate(&position)? + MIN_SHRINKAGE_GAIN,
                };
                if objective.evaluate(&shrunk)? > log_density_to_exceed {
                    block.scatter(&shrunk, state);
                    (_, mode) =
                        find_mode(&mut objective, &shrunk, &prior_scale, options, covariance)?;
                }
                if let Some(mode) = mode
                    && objective.evaluate(&mode.approximation.mean)?.is_finite()
                {
                    block.scatter(&mode.approximation.mean, state);
                    return Ok(Some(mode.approximation));
                }
                Ok(None)
            },
        )?;
        let narrowest = candidates
            .into_iter()
            .flatten()
            .min_by(|a, b| a.log_determinant().total_cmp(&b.log_determinant()));
        if let Some(approximation) = narrowest {
            approximations[block_index] = approximation;
        }
    }
    Ok(())
}
