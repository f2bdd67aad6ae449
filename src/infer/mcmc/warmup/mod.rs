//! Warm-up: initialization near a mode, then windows of draws from which the adapters tune their
//! kernels, pooling all chains.

mod conditional_modes;
mod context;
mod discrete_check;
mod discrete_restart;
mod improper;
mod mixing;
mod modes;
mod region_check;
mod reparam;
mod restart;
mod schedule;
mod windows;

pub(super) use context::{WarmupContext, WarmupResult};

use self::discrete_check::DiscreteCheck;
use self::region_check::RegionCheck;
use self::schedule::WindowSchedule;
use self::windows::{BlockWindows, MIN_STATIONARY_WINDOW, run_window};
use super::chain::Chain;
use super::statistics::StatisticsLayout;
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::AdaptationContext;
use crate::infer::kernel::erased::DynAdapter;
use crate::infer::kernels::Automatic;
use crate::runtime::{Interrupt, catch_panic};

/// The length of the window that gives a survey its draws, if the adapter requests none.
const SURVEY_WINDOW: usize = 100;

/// Warms up `chains`. If it is interrupted, the result describes the part that was completed.
pub(super) fn run_warmup(
    context: &WarmupContext,
    chains: &mut [Chain],
) -> (WarmupResult, Result<(), Interrupt>) {
    let mut result = WarmupResult::default();
    let outcome = catch_panic(|| {
        improper::check_posterior_is_proper(context.problem, &mut chains[0])?;
        let mut check = RegionCheck::new(context, chains);
        result.adapters = initialize_chains(context, chains, &mut check, &mut result)?;
        adapt_kernels(context, chains, &mut check, &mut result)?;
        Ok(context.stop_condition().check()?)
    });
    if outcome.is_ok() && !context.settings.keep_warmup {
        for chain in chains {
            chain.output.warmup_draws = Vec::new();
            chain.output.warmup_statistics = Vec::new();
        }
    }
    (result, outcome)
}

/// Moves the chains near a mode where the kernels allow it, and builds each block's adapter.
fn initialize_chains(
    context: &WarmupContext,
    chains: &mut [Chain],
    check: &mut RegionCheck,
    result: &mut WarmupResult,
) -> Result<Vec<Box<dyn DynAdapter>>, Interrupt> {
    let WarmupContext {
        problem,
        prior_scale,
        ..
    } = context;
    let may_optimize = context.settings.warmup_draw_count != Some(0);
    let mut approximations: Vec<GaussianApprox> = problem
        .blocks
        .iter()
        .map(|block| {
            GaussianApprox::diagonal(block.gather(&chains[0].state), block.gather(prior_scale))
        })
        .collect();
    let mut is_at_mode = false;
    if may_optimize && problem.has_discrete_block() {
        conditional_modes::optimize_continuous_blocks(context, chains, &mut approximations)?;
    } else if may_optimize
        && problem.is_single_block()
        && problem.blocks[0].requirements().initializes_at_mode
        && let Some(approximation) = modes::initialize_near_modes(context, chains, check, result)?
    {
        approximations[0] = approximation;
        is_at_mode = true;
    }
    context.stop_condition().check()?;
    let blocks = problem
        .blocks
        .iter()
        .zip(approximations)
        .zip(&chains[0].densities);
    let adapters = blocks.map(|((block, approximation), density)| {
        block.kernel.config().build_adapter(AdaptationContext {
            density,
            approximation,
            is_at_mode,
            is_only_block: problem.is_single_block(),
        })
    });
    Ok(adapters.collect())
}

/// Runs the adaptation windows, with a survey after them, and then the terminal window.
fn adapt_kernels(
    context: &WarmupContext,
    chains: &mut [Chain],
    check: &mut RegionCheck,
    result: &mut WarmupResult,
) -> Result<(), Interrupt> {
    let mut schedule = WindowSchedule::new(context.settings.warmup_draw_count);
    let mut blocks: Vec<BlockWindows> = result
        .adapters
        .iter()
        .map(|_| BlockWindows::default())
        .collect();
    let mut discrete_check = DiscreteCheck::new(context);
    loop {
        let is_survey_due = discrete_check.is_early_survey_due(result)
            || ((check.is_pending() || discrete_check.is_pending())
                && schedule.is_survey_due(&result.list_window_requests()));
        let has_draws = !blocks[0].windows.is_empty();
        if is_survey_due && has_draws {
            let has_new_adapter = if discrete_check.is_pending() {
                discrete_check.run(context, chains, &blocks, result)?
            } else {
                check.run(context, chains, &blocks[0].windows, result)?
            };
            if has_new_adapter {
                blocks[0] = BlockWindows::default();
            }
            continue;
        }
        let needs_window = discrete_check.take_window_request();
        let draw_count = match schedule.next_adaptation_window(&result.list_window_requests())? {
            Some(draw_count) => draw_count,
            None if is_survey_due || needs_window => SURVEY_WINDOW,
            None => break,
        };
        blocks = run_window(context, chains, &result.adapters, draw_count)?;
        result.iteration_count += draw_count;
        if !check.is_warped() && !discrete_check.has_plan() {
            // A restart is safe only if a survey will examine the state that it abandons.
            if context.problem.has_discrete_block() {
                discrete_restart::restart_negligible_chains(
                    context,
                    chains,
                    &mut blocks,
                    &mut discrete_check,
                    result,
                )?;
            } else if check.is_pending() {
                restart::restart_outlier_chains(
                    context.problem,
                    chains,
                    &mut blocks,
                    check,
                    result,
                );
            }
            if draw_count >= MIN_STATIONARY_WINDOW {
                reparam::adapt_parameterization(context, chains, &mut blocks)?;
            }
        }
        update_adapters(
            chains,
            &mut result.adapters,
            &blocks,
            |adapter, block, density| {
                adapter.update(&block.windows, &block.feedback, density);
            },
        );
    }

    discrete_check.report(context.problem, &blocks, result);

    // At the initial point, rounding in a very low log density may have hidden a flat direction.
    improper::check_posterior_is_proper(context.problem, &mut chains[0])?;
    update_adapters(
        chains,
        &mut result.adapters,
        &blocks,
        |adapter, block, density| {
            adapter.end_adaptation(&block.windows, density);
        },
    );
    let draw_count = schedule.terminal_window(&result.list_window_requests())?;
    if draw_count > 0 {
        let blocks = run_window(context, chains, &result.adapters, draw_count)?;
        result.iteration_count += draw_count;
        for (adapter, block) in result.adapters.iter_mut().zip(&blocks) {
            adapter.finalize(&block.feedback);
        }
        let is_automatic = context.problem.blocks[0].kernel.is::<Automatic>()
            && context.settings.warmup_draw_count.is_none();
        if is_automatic && context.problem.is_single_block() {
            mixing::adapt_transitions_per_draw(
                context,
                chains,
                &blocks[0],
                check.region_count(),
                result,
            )?;
        }
    }
    Ok(())
}

/// Calls `update` on each block's adapter. If that switches to a kernel with other statistics,
/// converts the recorded warm-up statistics to the new columns.
fn update_adapters(
    chains: &mut [Chain],
    adapters: &mut [Box<dyn DynAdapter>],
    blocks: &[BlockWindows],
    update: impl Fn(&mut dyn DynAdapter, &BlockWindows, &BlockDensity),
) {
    for (block_index, block) in blocks.iter().enumerate() {
        let old_layout = StatisticsLayout::for_adapters(adapters);
        update(
            &mut *adapters[block_index],
            block,
            chains[0].kernel_density(block_index),
        );
        let new_layout = StatisticsLayout::for_adapters(adapters);
        if new_layout != old_layout {
            for Chain { output, .. } in &mut *chains {
                output.warmup_statistics =
                    new_layout.convert_rows(&old_layout, &output.warmup_statistics);
            }
        }
    }
}
