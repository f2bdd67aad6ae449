//! Initialization of a single block near its modes, which takes a few dozen evaluations where
//! sampling would take thousands.
//!
//! A mode is used only if it is a true maximum. Where the density is unbounded, as in the neck of a
//! funnel, the chains return to their initial points and find the typical set by sampling.
//! The constants are heuristics, except where a comment derives them.

use super::context::{WarmupContext, WarmupResult};
use super::region_check::RegionCheck;
use super::reparam::adapt_parameterization;
use super::restart::NEGLIGIBLE_LOG_MASS_GAP;
use crate::infer::density::Density;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::mcmc::chain::Chain;
use crate::infer::optimize::{
    ChainModes, Covariance, LbfgsOptions, Mode, Objective, find_mode, maximize_lbfgs,
};
use crate::runtime::{Interrupt, StopCondition, Stopped};

/// Up to this dimension, a Hessian is negligible beside a run.
pub(super) const MAX_SMALL_DIMENSION: usize = 40;
/// Up to this dimension, the Hessian is estimated if its factorization costs less than this many
/// gradients.
const MAX_HESSIAN_DIMENSION: usize = 300;
const MAX_FACTORIZATION_GRADIENTS: f64 = 50.0;
/// The nominal cost of an optimization, for choosing whether to use threads.
pub(super) const SWEEPS_PER_OPTIMIZATION: f64 = 10.0;
/// Optimization alternates with the choice of centering at most this many times, for this many
/// iterations each.
const MAX_CENTERING_ROUNDS: usize = 3;
const CENTERING_ROUND_ITERATIONS: usize = 40;
/// A chain is restarted only if its mode is also this much lower in log density.
const MIN_RESTART_GAP: f64 = 5.0;
/// The factors on the Laplace approximation's scale in successive attempts to draw from it.
const DRAW_SCALE_FACTORS: [f64; 6] = [1.0, 1.0, 0.5, 0.2, 0.05, 0.0];

/// The options of the main optimization of a block of `dimension` coordinates.
pub(super) fn build_search_options(dimension: usize) -> LbfgsOptions {
    const BASE_ITERATIONS: usize = 150;
    const ITERATIONS_PER_COORDINATE: usize = 15;
    LbfgsOptions::coarse(
        dimension,
        BASE_ITERATIONS + ITERATIONS_PER_COORDINATE * dimension.min(MAX_SMALL_DIMENSION),
    )
}

/// The result of one chain's search.
struct ChainSearch {
    /// The log density at which its own optimization ended.
    log_density: f64,
    /// The mode there, if it is one.
    mode: Option<Mode>,
}

/// Moves the chains near modes, and returns the approximation at the dominant one. If no mode can
/// be trusted, leaves the chains at their initial states and returns `None`.
pub(super) fn initialize_near_modes(
    context: &WarmupContext,
    chains: &mut [Chain],
    check: &mut RegionCheck,
    result: &mut WarmupResult,
) -> Result<Option<GaussianApprox>, Interrupt> {
    let config = context.problem.blocks[0].kernel.config();
    let stop = context.stop_condition();
    if let Some(modes) = config.find_modes(
        &chains[0].densities[0],
        check.initial_states(),
        context.prior_scale,
        stop,
    )? {
        return Ok(assign_kernel_modes(chains, &modes, stop, result)?);
    }

    optimize_centering(context, chains)?;
    let covariance = select_covariance(context);
    let cost = context.estimate_cost(SWEEPS_PER_OPTIMIZATION);
    let searches = context.executor.try_map(chains, cost, |chain| {
        Ok(search_from_chain(context, chain, covariance)?)
    })?;
    let Some(dominant) = select_trusted_mode(&searches, covariance) else {
        for (chain, state) in chains.iter_mut().zip(check.initial_states()) {
            chain.state.clone_from(state);
        }
        return Ok(None);
    };

    for (chain, search) in chains.iter_mut().zip(&searches) {
        let gap = dominant.log_density - search.log_density;
        let is_negligible = match &search.mode {
            Some(mode) => {
                gap > MIN_RESTART_GAP
                    && dominant.log_mass() - mode.log_mass() > NEGLIGIBLE_LOG_MASS_GAP
            }
            None => gap > compute_log_density_margin(dominant),
        };
        // With a survey to come, all chains adapt in one mode, and it weighs the others.
        let mode = if check.is_pending() || is_negligible {
            Some(dominant)
        } else {
            search.mode.as_ref()
        };
        if !dominant.contains(&chain.state[..context.problem.dimension]) {
            check.add_seed(&chain.state);
        }
        if is_negligible {
            result.note_restart(chain.number(), gap);
        }
        if let Some(mode) = mode {
            draw_near_mode(chain, mode, stop)?;
        }
    }
    Ok(Some(dominant.approximation.clone()))
}

/// Moves each chain near the mode that its kernel's own search found, or near the dominant one if
/// that is negligible.
fn assign_kernel_modes(
    chains: &mut [Chain],
    modes: &ChainModes,
    stop: &StopCondition,
    result: &mut WarmupResult,
) -> Result<Option<GaussianApprox>, Stopped> {
    let Some(dominant) = Mode::select_dominant(&modes.modes) else {
        return Ok(None);
    };
    for (chain, &mode_index) in chains.iter_mut().zip(&modes.mode_indices) {
        let mut mode = &modes.modes[mode_index];
        let gap = dominant.log_density - mode.log_density;
        if gap.min(dominant.log_mass() - mode.log_mass()) > NEGLIGIBLE_LOG_MASS_GAP {
            result.note_restart(chain.number(), gap);
            mode = dominant;
        }
        chain.densities[0].condition_on(&chain.state);
        draw_near_mode(chain, mode, stop)?;
    }
    Ok(Some(dominant.approximation.clone()))
}

/// Alternates optimization with the choice of centering. In the right centering, the mode of a
/// hierarchical model lies in its typical set.
fn optimize_centering(context: &WarmupContext, chains: &mut [Chain]) -> Result<(), Interrupt> {
    let dimension = context.problem.dimension;
    let options = LbfgsOptions::coarse(dimension, CENTERING_ROUND_ITERATIONS);
    let mut has_changed = context.problem.centering.is_some();
    for _ in 0..MAX_CENTERING_ROUNDS {
        if !has_changed {
            break;
        }
        context.executor.try_map(
            chains,
            context.estimate_cost(SWEEPS_PER_OPTIMIZATION),
            |Chain {
                 densities, state, ..
             }| {
                densities[0].condition_on(state);
                let mut objective = Objective::new(&mut densities[0], context.stop_condition());
                let optimum = maximize_lbfgs(
                    &mut objective,
                    &state[..dimension],
                    context.prior_scale,
                    options,
                )?;
                state[..dimension].copy_from_slice(&optimum.position);
                Ok(())
            },
        )?;
        has_changed = adapt_parameterization(context, chains, &mut [])?;
    }
    Ok(())
}

/// The Hessian needs a factorization, which must not outweigh the gradients of a run.
fn select_covariance(context: &WarmupContext) -> Covariance {
    let block = &context.problem.blocks[0];
    let dimension = block.dimension();
    let gradient_cost = block.density.gradient_cost().unwrap_or(f64::INFINITY);
    let is_required = block.requirements().needs_hessian && gradient_cost.is_finite();
    let is_affordable = dimension <= MAX_HESSIAN_DIMENSION
        && (dimension as f64).powi(3) < MAX_FACTORIZATION_GRADIENTS * gradient_cost;
    if is_required || is_affordable || dimension <= MAX_SMALL_DIMENSION {
        Covariance::Dense
    } else {
        Covariance::Diagonal
    }
}

/// Optimizes `chain` from its state.
fn search_from_chain(
    context: &WarmupContext,
    chain: &mut Chain,
    covariance: Covariance,
) -> Result<ChainSearch, Stopped> {
    let dimension = context.problem.dimension;
    let Chain {
        densities, state, ..
    } = chain;
    densities[0].condition_on(state);
    let mut objective = Objective::new(&mut densities[0], context.stop_condition());
    let (optimum, mode) = find_mode(
        &mut objective,
        &state[..dimension],
        context.prior_scale,
        build_search_options(dimension),
        covariance,
    )?;
    state[..dimension].copy_from_slice(&optimum.position);
    Ok(ChainSearch {
        log_density: optimum.log_density,
        mode,
    })
}

/// The gap in log density beyond which a point that is not a mode is incomparable with `mode`.
fn compute_log_density_margin(mode: &Mode) -> f64 {
    NEGLIGIBLE_LOG_MASS_GAP + mode.approximation.dimension() as f64
}

/// The dominant mode, unless the searches suggest that it does not locate the typical set.
fn select_trusted_mode(searches: &[ChainSearch], covariance: Covariance) -> Option<&Mode> {
    const AGREEMENT_PER_ROOT_DIMENSION: f64 = 0.1;
    const BASE_AGREEMENT: f64 = 0.5;
    let dominant = Mode::select_dominant(searches.iter().flat_map(|search| &search.mode))?;
    let margin = compute_log_density_margin(dominant);
    let is_unbounded = searches
        .iter()
        .any(|search| search.mode.is_none() && search.log_density > dominant.log_density + margin);
    // Without a Hessian to confirm it, an optimum may be a point on a ridge that holds no mass.
    let tolerance = AGREEMENT_PER_ROOT_DIMENSION
        * (dominant.approximation.dimension() as f64).sqrt()
        + BASE_AGREEMENT;
    let is_confirmed = covariance == Covariance::Dense
        || searches
            .iter()
            .all(|search| (search.log_density - dominant.log_density).abs() < tolerance);
    (is_confirmed && !is_unbounded).then_some(dominant)
}

/// Moves `chain` to a draw from the Laplace approximation, narrowed until the draw is typical.
fn draw_near_mode(chain: &mut Chain, mode: &Mode, stop: &StopCondition) -> Result<(), Stopped> {
    let dimension = mode.approximation.dimension();
    // A draw from a normal is lower than its mode by `dimension / 2` on average.
    let max_gap = 4.0 + dimension as f64;
    let position = &mut chain.state[..dimension];
    for scale_factor in DRAW_SCALE_FACTORS {
        stop.check()?;
        mode.approximation
            .draw(&mut chain.rng, scale_factor, position);
        let log_density = chain.densities[0].evaluate_if_finite(position);
        if log_density.is_some_and(|log_density| (mode.log_density - log_density).abs() < max_gap) {
            break;
        }
    }
    Ok(())
}
