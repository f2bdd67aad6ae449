//! Running one warm-up window on every chain.

use super::context::WarmupContext;
use crate::infer::kernel::erased::{AnyFeedback, DynAdapter};
use crate::infer::kernel::{Phase, Window};
use crate::infer::mcmc::chain::{Chain, SweepContext};
use crate::infer::mcmc::problem::Problem;
use crate::infer::mcmc::statistics::StatisticsLayout;
use crate::runtime::Interrupt;
use crate::trace::statistic_names::STEP_COUNT;

/// A window is thinned to keep at most this many coordinates of each chain (16 MiB), but no fewer
/// than this many draws.
const MAX_WINDOW_VALUE_COUNT: usize = 1 << 21;
const MIN_THINNED_DRAW_COUNT: usize = 100;

/// Adapters request shorter windows only while chains are transient, so those say nothing about the
/// posterior.
pub(super) const MIN_STATIONARY_WINDOW: usize = 20;

/// One block's results from one window. The vectors are indexed by chain.
#[derive(Default)]
pub(super) struct BlockWindows {
    pub windows: Vec<Window>,
    pub feedback: Vec<AnyFeedback>,
    /// The mean number of gradients in a sweep, if the first Hamiltonian kernel counts them, or else 0.
    pub mean_step_count: f64,
}

/// Runs every chain for `draw_count` sweeps, and returns the results of each block.
pub(super) fn run_window(
    context: &WarmupContext,
    chains: &mut [Chain],
    adapters: &[Box<dyn DynAdapter>],
    draw_count: usize,
) -> Result<Vec<BlockWindows>, Interrupt> {
    let WarmupContext {
        problem, progress, ..
    } = context;
    let stop = context.stop_condition();
    let sweep_context = SweepContext {
        problem,
        adapters,
        layout: &StatisticsLayout::for_adapters(adapters),
    };
    let thinning_interval = draw_count
        .div_ceil((MAX_WINDOW_VALUE_COUNT / problem.dimension).max(MIN_THINNED_DRAW_COUNT));
    // A black box may panic, and its draws are expensive, so they are kept until warm-up succeeds.
    let records_draws = context.settings.keep_warmup || problem.has_black_box();
    let step_column = sweep_context
        .layout
        .names
        .iter()
        .position(|name| name == STEP_COUNT);
    let windows_by_chain =
        context
            .executor
            .try_map(chains, context.estimate_cost(draw_count as f64), |chain| {
                stop.check()?;
                chain.rebuild_kernels(&sweep_context, Phase::Warmup);
                let mut windows = vec![Window::default(); adapters.len()];
                let mut remaining = draw_count;
                let mut step_count = 0.0;
                progress.run_iterations(chain.number(), draw_count, stop, || {
                    chain.sweep(&sweep_context);
                    remaining -= 1;
                    step_count += step_column.map_or(0.0, |column| chain.statistics()[column]);
                    if remaining.is_multiple_of(thinning_interval) {
                        for (window, kernel) in windows.iter_mut().zip(chain.kernels()) {
                            window.push(kernel.state());
                        }
                    }
                    if records_draws {
                        chain.record_draw(problem, Phase::Warmup);
                    }
                });
                chain.sync_state(problem);
                Ok((windows, step_count))
            })?;

    let mut blocks: Vec<BlockWindows> = adapters.iter().map(|_| BlockWindows::default()).collect();
    for (chain, (windows, step_count)) in chains.iter().zip(windows_by_chain) {
        for ((block, window), kernel) in blocks.iter_mut().zip(windows).zip(chain.kernels()) {
            block.windows.push(window);
            block.mean_step_count += step_count / (chains.len() * draw_count) as f64;
            block.feedback.push(kernel.feedback());
        }
    }
    Ok(blocks)
}

/// The state of `chain` at draw `draw_index` of `windows`, which has its window of each block.
pub(super) fn reconstruct_state<'a>(
    problem: &Problem,
    chain: &Chain,
    windows: impl Iterator<Item = &'a Window>,
    draw_index: usize,
) -> Vec<f64> {
    let mut state = chain.state.clone();
    for (block, window) in problem.blocks.iter().zip(windows) {
        block.scatter(
            &window.positions[draw_index * block.dimension()..],
            &mut state,
        );
    }
    state
}
