//! The driver of a run: it builds the chains, warms them up, and collects their draws.
//!
//! A plain run samples in one batch. A run that can be stopped, saved or streamed samples in many
//! short batches, so that its chains stay in step on any number of threads. Batches never change
//! the draws.

use std::time::{Duration, Instant};

use super::chain::{Chain, SamplingContext, SweepContext};
use super::checkpoint::{Checkpoint, CheckpointState, RunIdentity, SavedChain};
use super::draws::{DrawLayout, select_stored_columns};
use super::problem::{Problem, ProblemSource};
use super::run_info::{
    check_log_density_r_hat, check_numerical_failures, describe_prior_only, record_kernels,
};
use super::settings::McmcSettings;
use super::sink::{DrawStreamer, Sink};
use super::statistics::StatisticsLayout;
use super::target::{Target, TargetStatus};
use super::warmup::{WarmupContext, run_warmup};
use crate::infer::black_box_usage::record_call_efficiency;
use crate::infer::kernel::erased::DynAdapter;
use crate::infer::options::RunOptions;
use crate::infer::progress::{Progress, ProgressPhase};
use crate::math::sort::SortIndirect;
use crate::math::stream;
use crate::runtime::{Executor, GIB, Interrupt, Outcome, catch_panic, check_draw_memory};
use crate::trace::{self, RunInfo, Table, Trace, TraceParts, Warning};
use crate::{Error, ErrorKind, Result};

const MAX_DRAW_BYTES: f64 = 64.0 * GIB;
/// The number of statistics that the memory check allows for in each draw: that of NUTS.
const NOMINAL_STATISTIC_COUNT: usize = 8;
/// A short batch adapts its length to last between these durations: long enough to hide the cost
/// of synchronization, and short enough that a stop discards little.
const MIN_BATCH_DURATION: Duration = Duration::from_millis(20);
const MAX_BATCH_DURATION: Duration = Duration::from_millis(80);
/// A short batch produces at most this many values (4 MiB), unless one draw has more.
const MAX_BATCH_VALUE_COUNT: usize = 1 << 19;

/// A run whose warm-up has ended, by completing or by being stopped.
pub(super) struct Run {
    settings: McmcSettings,
    options: RunOptions,
    problem: Problem,
    chains: Vec<Chain>,
    /// One for each block, or none if the run was stopped during initialization.
    adapters: Vec<Box<dyn DynAdapter>>,
    is_warmed_up: bool,
    executor: Executor,
    progress: Progress,
    checkpoint: Option<Checkpoint>,
    layout: DrawLayout,
    /// The number of draws that every chain has sampled or loaded.
    produced_count: usize,
    /// The number of those that the caller has requested. A checkpoint may hold more.
    delivered_count: usize,
    /// The number of those that a streamer has removed from the chains' outputs.
    drained_count: usize,
    /// The number of sweeps in the next short batch.
    batch_sweep_count: usize,
    info: RunInfo,
    warmup_warnings: Vec<Warning>,
    unmet_target_warning: Option<Warning>,
}

impl Run {
    /// Builds the chains, warms them up, and restores any checkpoint. The run will keep at least
    /// `retained_draw_count` draws of each chain in memory.
    pub(super) fn start(
        source: &dyn ProblemSource,
        settings: &McmcSettings,
        options: &RunOptions,
        retained_draw_count: usize,
    ) -> Result<Self> {
        settings.validate()?;
        let executor = options.build_executor(settings.chain_count())?;
        let mut progress = options.build_progress(settings.chain_count());
        let open_checkpoint = |path| Checkpoint::open(path, settings.checkpoint_interval);
        let mut checkpoint = settings
            .checkpoint_path
            .as_deref()
            .map(open_checkpoint)
            .transpose()?;
        let seed = options
            .seed
            .or_else(|| checkpoint.as_ref()?.seed())
            .unwrap_or_else(rand::random);

        // Chains number their streams up from 0, and initialization down from `u64::MAX`.
        let mut rng = stream(seed, !(settings.chain_numbers.start as u64));
        let (mut problem, initial_points) =
            catch_panic(|| source.build_problem(settings, &mut rng))?;
        let select_columns = |names| select_stored_columns(&mut problem.variables, names);
        let stored_columns = settings
            .stored_names
            .as_deref()
            .map(select_columns)
            .transpose()?;
        check_memory(&problem, settings, retained_draw_count)?;
        if let Some(checkpoint) = &mut checkpoint {
            checkpoint.verify_identity(&RunIdentity::new(
                &problem,
                settings,
                seed,
                &initial_points.states,
            ))?;
        }
        // Cloning a user's density may panic.
        let mut chains: Vec<Chain> = catch_panic(|| {
            let numbered_states = settings.chain_numbers.clone().zip(initial_points.states);
            let build_chain = |(index, (number, state))| {
                Chain::new(&problem, index, number, seed, state, stored_columns.clone())
            };
            Result::Ok(numbered_states.enumerate().map(build_chain).collect())
        })?;

        progress.begin_phase(
            ProgressPhase {
                label: "warm-up",
                is_warmup: true,
                total: settings.warmup_draw_count,
            },
            0,
        );
        let context = WarmupContext {
            problem: &problem,
            settings,
            prior_scale: &initial_points.prior_scales,
            executor: &executor,
            progress: &progress,
        };
        let (warmup, outcome) = run_warmup(&context, &mut chains);
        let mut run = Self {
            settings: settings.clone(),
            options: options.clone(),
            layout: DrawLayout {
                column_count: problem.column_count(),
                statistics: StatisticsLayout::for_adapters(&warmup.adapters),
            },
            info: RunInfo {
                seed: Some(seed),
                fingerprint: problem.fingerprint,
                warmup: warmup.iteration_count,
                notes: warmup.notes,
                partial: true,
                ..RunInfo::default()
            },
            problem,
            chains,
            adapters: warmup.adapters,
            is_warmed_up: false,
            executor,
            progress,
            checkpoint,
            produced_count: 0,
            delivered_count: 0,
            drained_count: 0,
            batch_sweep_count: 1,
            warmup_warnings: warmup.warnings,
            unmet_target_warning: None,
        };
        if outcome.is_ok() {
            run.warmup_warnings
                .extend(check_numerical_failures(&run.problem, &run.chains));
        }
        run.info.notes.extend(describe_prior_only(&run.problem));
        match Outcome::from_result(outcome.and_then(|()| run.restore_checkpoint())) {
            Ok(outcome) => {
                run.is_warmed_up = outcome == Outcome::Completed(());
                Ok(run)
            }
            Err(error) if error.kind() == ErrorKind::Panic => {
                retain_longest_chains(&mut run.chains);
                Err(error.with_partial_result(run.into_trace()))
            }
            Err(error) => Err(error),
        }
    }

    /// Moves each chain to its saved state, by repeating its last segment.
    ///
    /// Arriving there bit for bit also shows that nothing has changed that a fingerprint omits: the
    /// kernel's settings, or the data inside the user's code.
    fn restore_checkpoint(&mut self) -> std::result::Result<(), Interrupt> {
        let Some(checkpoint) = &self.checkpoint else {
            return Ok(());
        };
        let Some(saved) = checkpoint.read_saved_state()? else {
            return Ok(());
        };
        let draw_count = saved.sweep_count / self.settings.thinning_interval;
        self.info.notes.push(format!(
            "Resumed from a checkpoint with {draw_count} draws in each chain."
        ));
        let sweep = SweepContext {
            problem: &self.problem,
            adapters: &self.adapters,
            layout: &self.layout.statistics,
        };
        let context = SamplingContext::new(sweep, self.settings.thinning_interval);
        let cost = self.estimate_cost(context.segment_length);
        self.executor.try_map(&mut self.chains, cost, |chain| {
            if let Some(SavedChain { snapshot, digest }) = saved.chains.get(chain.index)
                && (snapshot.sweep_count == 0 || snapshot.state.len() == chain.state.len())
            {
                chain.begin_segment(&context, snapshot.clone());
                for _ in (snapshot.sweep_count..saved.sweep_count).take(context.segment_length) {
                    self.executor.stop_condition().check()?;
                    chain.sample(&context);
                    self.layout.truncate_rows(&mut chain.output, 0);
                }
                if chain.compute_digest() == *digest {
                    return Ok(());
                }
            }
            let reason = "this one does not repeat its last draws, so the kernel, the code or data \
                          in a user's own function, or the processor's arithmetic differs";
            Err(checkpoint.mismatch_error(reason).into())
        })?;
        Ok(())
    }

    /// The number of chains, and of draws of each.
    pub(super) fn shape(&self) -> (usize, usize) {
        (self.chains.len(), self.delivered_count)
    }

    /// The estimated cost of `sweep_count` sweeps of every chain.
    fn estimate_cost(&self, sweep_count: usize) -> f64 {
        self.problem.estimate_sweep_cost() * self.chains.len() as f64 * sweep_count as f64
    }

    /// Samples `draw_count` draws of each chain, then continues until the target, if any, is met.
    pub(super) fn sample(mut self, draw_count: usize) -> Result<Self> {
        let mut result = Ok(());
        if self.is_warmed_up {
            result = self.sample_until(draw_count, None);
            if let Some(target) = self.settings.target {
                result = result.and_then(|()| self.sample_until_converged(target));
            }
        }
        self.finalize(result)
    }

    /// Adds `draw_count` draws to each chain, with a new time limit.
    pub(super) fn extend(mut self, draw_count: usize) -> Result<Self> {
        if !self.is_warmed_up {
            let message = "the run was stopped in warm-up, so it cannot be extended; run it again";
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        self.executor
            .set_stop_condition(self.options.build_stop_condition());
        self.progress.restart_clock();
        self.unmet_target_warning = None;
        let result = self.sample_until(self.delivered_count.saturating_add(draw_count), None);
        self.finalize(result)
    }

    /// Writes every draw to `sink`, and returns a trace of an evenly spaced sample of them.
    pub(super) fn stream(mut self, sink: &mut dyn Sink) -> Result<Trace> {
        let names = Table::new(self.problem.variables.clone(), []).names();
        let mut streamer = DrawStreamer::new(sink, names, self.chains.len());
        let mut result = Ok(());
        if self.is_warmed_up {
            result = self.sample_until(self.settings.draw_count, Some(&mut streamer));
        }
        self.info.notes.extend(streamer.describe_thinning());
        for (chain, retained) in self.chains.iter_mut().zip(streamer.into_retained()) {
            chain.output.draws = retained.draws;
            chain.output.statistics = retained.statistics;
        }
        self.deliver_stored_draws();
        self.finalize(result).map(Self::into_trace)
    }

    fn sample_until_converged(&mut self, target: Target) -> Result<()> {
        while !self.info.partial {
            match target.check_convergence(&self.to_trace()) {
                TargetStatus::Met => break,
                TargetStatus::Extend { draw_count } => self.sample_until(draw_count, None)?,
                TargetStatus::Exhausted(warning) => {
                    self.unmet_target_warning = Some(warning);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Loads or samples draws until each chain has `draw_count`, or the run is stopped.
    fn sample_until(
        &mut self,
        draw_count: usize,
        mut streamer: Option<&mut DrawStreamer>,
    ) -> Result<()> {
        let is_streaming = streamer.is_some();
        if !is_streaming {
            check_memory(&self.problem, &self.settings, draw_count)?;
        }
        let result = Outcome::from_result(catch_panic(|| {
            while self.delivered_count < draw_count {
                if self.produced_count == self.delivered_count && !self.load_saved_draws()? {
                    self.run_batch(draw_count, is_streaming)?;
                }
                self.delivered_count = self.produced_count.min(draw_count);
                if let Some(streamer) = &mut streamer {
                    let mut outputs: Vec<_> = self
                        .chains
                        .iter_mut()
                        .map(|chain| &mut chain.output)
                        .collect();
                    streamer.drain(
                        &mut outputs,
                        &self.layout,
                        self.delivered_count - self.drained_count,
                    )?;
                    self.drained_count = self.delivered_count;
                }
            }
            Ok(())
        }));
        self.info.partial = self.delivered_count < draw_count;
        let commit_result = self.checkpoint.as_mut().map_or(Ok(()), Checkpoint::commit);
        result.and(commit_result)
    }

    /// Loads the next batch of draws from the checkpoint, and returns whether there was one.
    fn load_saved_draws(&mut self) -> Result<bool> {
        let Some(checkpoint) = &mut self.checkpoint else {
            return Ok(false);
        };
        let outputs = self.chains.iter_mut().map(|chain| &mut chain.output);
        let loaded_count = checkpoint.load_draws(outputs, &self.layout)?;
        self.produced_count += loaded_count.unwrap_or(0);
        Ok(loaded_count.is_some())
    }

    /// Advances every chain by one batch towards `draw_count` draws.
    fn run_batch(
        &mut self,
        draw_count: usize,
        is_streaming: bool,
    ) -> std::result::Result<(), Interrupt> {
        let thinning_interval = self.settings.thinning_interval;
        let total_sweep_count = draw_count.saturating_mul(thinning_interval);
        // An earlier stop may have left the chains at different counts.
        let sweep_counts = || self.chains.iter().map(Chain::sweep_count);
        let start = sweep_counts().min().unwrap_or(0);
        let is_short = is_streaming
            || self.checkpoint.is_some()
            || self.executor.stop_condition().is_configured();
        let planned_end = if is_short {
            total_sweep_count.min(start.saturating_add(self.batch_sweep_count))
        } else {
            total_sweep_count
        };
        let end = sweep_counts().fold(planned_end, usize::max);
        self.progress.begin_phase(
            ProgressPhase {
                label: "sampling",
                is_warmup: false,
                total: Some(total_sweep_count),
            },
            start,
        );

        let start_time = Instant::now();
        let cost = self.estimate_cost(end - start);
        let sweep = SweepContext {
            problem: &self.problem,
            adapters: &self.adapters,
            layout: &self.layout.statistics,
        };
        let context = SamplingContext::new(sweep, thinning_interval);
        let stop = self.executor.stop_condition();
        let result = self.executor.try_map(&mut self.chains, cost, |chain| {
            if !is_streaming {
                let remaining_count =
                    draw_count.saturating_sub(chain.sweep_count() / thinning_interval);
                self.layout.reserve_rows(&mut chain.output, remaining_count);
            }
            self.progress
                .run_iterations(chain.number(), end - chain.sweep_count(), stop, || {
                    chain.sample(&context)
                });
            Ok(())
        });
        self.adapt_batch_length(start_time.elapsed());
        if let Err(Interrupt::Failed(error)) = result {
            // The draws stored before a panic are still valid.
            if !is_streaming {
                retain_longest_chains(&mut self.chains);
                self.deliver_stored_draws();
            }
            return Err(error.into());
        }
        // A batch that every chain completed counts, even if the run has since been stopped.
        if self.chains.iter().any(|chain| chain.sweep_count() < end) {
            return Err(Interrupt::Stopped);
        }
        let first_new_draw = std::mem::replace(&mut self.produced_count, end / thinning_interval);
        Ok(self.save_batch(first_new_draw, end)?)
    }

    fn adapt_batch_length(&mut self, duration: Duration) {
        if duration < MIN_BATCH_DURATION {
            let row_size = self.layout.column_count + self.layout.statistics.column_count();
            let max_draw_count = (MAX_BATCH_VALUE_COUNT / self.chains.len() / row_size).max(1);
            let max_sweep_count = max_draw_count.saturating_mul(self.settings.thinning_interval);
            self.batch_sweep_count = max_sweep_count.min(self.batch_sweep_count.saturating_mul(2));
        } else if duration > MAX_BATCH_DURATION {
            self.batch_sweep_count = self.batch_sweep_count.div_ceil(2);
        }
    }

    /// Appends the draws from `first_draw` on to the checkpoint. Every chain is at `sweep_count`.
    fn save_batch(&mut self, first_draw: usize, sweep_count: usize) -> Result<()> {
        let Some(checkpoint) = &mut self.checkpoint else {
            return Ok(());
        };
        let rows = first_draw - self.drained_count..self.produced_count - self.drained_count;
        let save_chain = |chain: &Chain| SavedChain {
            snapshot: chain.snapshot().clone(),
            digest: chain.compute_digest(),
        };
        let state = CheckpointState {
            sweep_count,
            chains: self.chains.iter().map(save_chain).collect(),
        };
        let draws = self
            .chains
            .iter()
            .map(|chain| self.layout.get_rows(&chain.output, rows.clone()));
        checkpoint.append(rows.len(), draws, state)
    }

    /// Makes the trace hold as many draws as every chain's output does. Sampling cannot continue.
    fn deliver_stored_draws(&mut self) {
        let row_counts = self
            .chains
            .iter()
            .map(|chain| self.layout.count_rows(&chain.output));
        self.delivered_count = row_counts.min().unwrap_or(0);
    }

    /// Stops the clock. If `result` is an error, attaches the draws so far to it.
    fn finalize(mut self, result: Result<()>) -> Result<Self> {
        self.info.seconds += self.progress.elapsed().as_secs_f64();
        self.progress.clear_bars();
        match result {
            Ok(()) => Ok(self),
            Err(error) => {
                self.info.partial = true;
                Err(error.with_partial_result(self.into_trace()))
            }
        }
    }

    pub(super) fn to_trace(&self) -> Trace {
        self.build_trace(
            self.chains
                .iter()
                .map(|chain| chain.output.clone())
                .collect(),
        )
    }

    pub(super) fn into_trace(mut self) -> Trace {
        let outputs = self
            .chains
            .iter_mut()
            .map(|chain| std::mem::take(&mut chain.output))
            .collect();
        self.build_trace(outputs)
    }

    fn build_trace(&self, mut outputs: Vec<trace::ChainOutput>) -> Trace {
        let Self {
            problem, settings, ..
        } = self;
        for output in &mut outputs {
            self.layout.truncate_rows(output, self.delivered_count);
        }
        let mut info = self.info.clone();

        let mut warnings = [
            &*problem.warnings,
            &self.warmup_warnings,
            self.unmet_target_warning.as_slice(),
        ]
        .concat();
        record_kernels(
            problem,
            &self.adapters,
            &self.chains,
            &mut info,
            &mut warnings,
        );
        if settings.thinning_interval > 1 {
            info.settings
                .push(("thinning".into(), settings.thinning_interval.to_string()));
        }
        problem.black_boxes.record_usage(&mut info, &mut warnings);
        let trace = record_call_efficiency(Trace::new(TraceParts {
            variables: problem.variables.clone(),
            statistics: self.layout.statistics.names.clone(),
            chains: outputs,
            observed: problem.observed.clone(),
            info,
            warnings,
            ..TraceParts::default()
        }));
        if settings.stored_names.is_some()
            && let Some(warning) = check_log_density_r_hat(&trace)
        {
            return trace.with_warning(warning);
        }
        trace
    }
}

fn check_memory(problem: &Problem, settings: &McmcSettings, draw_count: usize) -> Result<()> {
    let warmup_draw_count = if settings.keep_warmup {
        settings.warmup_draw_count.unwrap_or(0)
    } else {
        0
    };
    let row_count = settings.chain_count() as f64 * (draw_count as f64 + warmup_draw_count as f64);
    let row_size = problem.column_count() + NOMINAL_STATISTIC_COUNT;
    check_draw_memory(
        row_count * row_size as f64,
        MAX_DRAW_BYTES,
        "take fewer, or use `store`, `thin` or `stream`",
    )
}

/// Keeps the subset of `chains` that gives a trace the most draws. A trace's chains are truncated
/// to its shortest, so one that failed early would otherwise discard the draws of the others.
fn retain_longest_chains(chains: &mut Vec<Chain>) {
    let has_draws = chains.iter().any(|chain| !chain.output.draws.is_empty());
    let get_length = |Chain { output, .. }: &Chain| {
        if has_draws {
            output.draws.len()
        } else {
            output.warmup_draws.len()
        }
    };
    let mut lengths: Vec<usize> = chains.iter().map(get_length).collect();
    lengths.sort_indirect_by(|a, b| b.cmp(a));
    let best = (1..)
        .zip(lengths)
        .max_by_key(|(chain_count, length)| chain_count * length);
    let min_length = best.map_or(0, |(_, length)| length);
    chains.retain(|chain| get_length(chain) >= min_length);
}

impl Error {
    /// The draws that a run had made before it failed.
    pub fn partial_trace(&self) -> Option<&Trace> {
        self.partial_result()
    }
}
