//! One Markov chain: its state, its random stream, and its sweeps over the blocks.
//!
//! After warm-up a chain runs in segments of fixed length, each with new kernels and a reseeded
//! generator. Whatever a kernel caches, a small [`ChainSnapshot`] then determines a segment. Every
//! run does this, so a run resumed from a snapshot makes the same draws as an uninterrupted one.

use std::sync::Arc;

use rand::{Rng as _, RngExt, SeedableRng};

use super::imputation::Imputer;
use super::problem::Problem;
use super::statistics::{PendingDivergence, StatisticsLayout};
use crate::exec::Evaluator;
use crate::infer::density::BlockDensity;
use crate::infer::jumps::ChainJumps;
use crate::infer::kernel::erased::{DynAdapter, DynKernel};
use crate::infer::kernel::{Phase, ProposalCounts};
use crate::lower::PartialCentering;
use crate::math::{Rng, stream};
use crate::trace;

/// A resumed run repeats up to one segment, and each segment costs an extra evaluation and new
/// kernels. So segments are long if a sweep costs less than about 2 microseconds.
const MAX_CHEAP_SWEEP_COST: f64 = 2000.0;
const LONG_SEGMENT_LENGTH: usize = 1024;
const SHORT_SEGMENT_LENGTH: usize = 128;

/// The read-only inputs of every chain's sweeps.
pub(super) struct SweepContext<'a> {
    pub problem: &'a Problem,
    /// One for each block.
    pub adapters: &'a [Box<dyn DynAdapter>],
    pub layout: &'a StatisticsLayout,
}

/// The read-only inputs of every chain after warm-up.
pub(super) struct SamplingContext<'a> {
    sweep: SweepContext<'a>,
    thinning_interval: usize,
    pub segment_length: usize,
}

impl<'a> SamplingContext<'a> {
    pub(super) fn new(sweep: SweepContext<'a>, thinning_interval: usize) -> Self {
        let is_cheap = sweep.problem.estimate_sweep_cost() < MAX_CHEAP_SWEEP_COST;
        Self {
            sweep,
            thinning_interval,
            segment_length: if is_cheap {
                LONG_SEGMENT_LENGTH
            } else {
                SHORT_SEGMENT_LENGTH
            },
        }
    }
}

/// A chain at the start of a segment. That of the first segment is empty: warm-up reproduces it.
#[derive(Clone, Default)]
pub(super) struct ChainSnapshot {
    pub sweep_count: usize,
    pub seed: [u8; 32],
    pub pending_divergence: PendingDivergence,
    pub state: Vec<f64>,
    /// For each block, the totals of earlier segments.
    pub proposal_counts: Vec<Vec<ProposalCounts>>,
}

/// A chain's progress since warm-up.
#[derive(Default)]
struct SamplingProgress {
    sweep_count: usize,
    segment_end: usize,
    snapshot: Arc<ChainSnapshot>,
    pending_divergence: PendingDivergence,
}

pub(super) struct Chain {
    /// The index among this run's chains.
    pub index: usize,
    pub rng: Rng,
    /// With a single block, only the kernel has the current position until
    /// [`sync_state`](Self::sync_state) is called, which spares a copy in each sweep.
    pub state: Vec<f64>,
    /// One for each block.
    pub densities: Vec<BlockDensity>,
    pub centering: Option<PartialCentering>,
    /// The joint moves of discrete and continuous latents, if warm-up selected any. The
    /// continuous kernel then works in their standardized coordinates.
    pub jumps: Option<ChainJumps>,
    pub output: trace::ChainOutput,
    kernels: Vec<Box<dyn DynKernel>>,
    joint_density: Option<BlockDensity>,
    imputer: Option<Imputer>,
    /// Each imputation has its own stream of this seed, so recording a draw leaves `rng` unchanged.
    imputation_seed: u64,
    output_evaluator: Option<Evaluator>,
    /// `None` stores every column.
    stored_columns: Option<Arc<[usize]>>,
    /// The statistics of the last sweep.
    statistics: Vec<f64>,
    position_buffer: Vec<f64>,
    progress: SamplingProgress,
}

impl Chain {
    /// `number` identifies the chain among all jobs of a fit, and selects its stream of `seed`.
    pub(super) fn new(
        problem: &Problem,
        index: usize,
        number: usize,
        seed: u64,
        state: Vec<f64>,
        stored_columns: Option<Arc<[usize]>>,
    ) -> Self {
        Self {
            index,
            rng: stream(seed, number as u64),
            state,
            densities: problem
                .blocks
                .iter()
                .map(|block| block.density.clone())
                .collect(),
            centering: problem.centering.clone(),
            jumps: None,
            output: trace::ChainOutput {
                number,
                ..Default::default()
            },
            kernels: Vec::new(),
            joint_density: problem.joint_density.clone(),
            imputer: problem.imputer.clone(),
            imputation_seed: stream(!seed, number as u64).next_u64(),
            output_evaluator: problem
                .output_function
                .as_ref()
                .map(|function| function.create_evaluator()),
            stored_columns,
            statistics: Vec::new(),
            position_buffer: Vec::new(),
            progress: SamplingProgress::default(),
        }
    }

    pub(super) fn number(&self) -> usize {
        self.output.number
    }

    pub(super) fn kernels(&self) -> &[Box<dyn DynKernel>] {
        &self.kernels
    }

    /// The statistics of the last sweep.
    pub(super) fn statistics(&self) -> &[f64] {
        &self.statistics
    }

    /// The density that the kernel of a block samples.
    pub(super) fn kernel_density(&self, block_index: usize) -> &BlockDensity {
        match &self.jumps {
            Some(jumps) if jumps.is_standardized(block_index) => &jumps.kernel_density,
            _ => &self.densities[block_index],
        }
    }

    /// The number of sweeps since warm-up.
    pub(super) fn sweep_count(&self) -> usize {
        self.progress.sweep_count
    }

    /// The snapshot at the start of the current segment.
    pub(super) fn snapshot(&self) -> &Arc<ChainSnapshot> {
        &self.progress.snapshot
    }

    /// Replaces the kernels by new ones from the adapters, at the current state.
    pub(super) fn rebuild_kernels(&mut self, context: &SweepContext, phase: Phase) {
        let SweepContext {
            problem,
            adapters,
            layout,
        } = context;
        self.kernels = adapters
            .iter()
            .map(|adapter| adapter.build_kernel(self.index, phase))
            .collect();
        self.statistics.resize(layout.column_count(), 0.0);
        if let Some(evaluator) = &mut self.output_evaluator {
            evaluator.set_fixed_inputs(&self.state[problem.dimension..]);
        }
        if let Some(imputer) = &mut self.imputer {
            imputer.set_centering(&self.state[problem.dimension..]);
        }
        match &mut self.joint_density {
            Some(joint_density) => joint_density.condition_on(&self.state),
            None => self.set_kernel_position(problem, 0),
        }
    }

    fn set_kernel_position(&mut self, problem: &Problem, block_index: usize) {
        let coordinates = &problem.blocks[block_index].coordinates;
        self.position_buffer.clear();
        self.position_buffer
            .extend(coordinates.iter().map(|&index| self.state[index]));
        let density = match &mut self.jumps {
            Some(jumps) if jumps.is_standardized(block_index) => {
                jumps.standardize(&self.state, &mut self.position_buffer);
                &mut jumps.kernel_density
            }
            _ => &mut self.densities[block_index],
        };
        density.condition_on(&self.state);
        let kernel = &mut self.kernels[block_index];
        kernel.set_position(density, &self.position_buffer);
        // A user's kernel that broke this contract would misalign every stored draw.
        assert_eq!(
            kernel.state().position.len(),
            coordinates.len(),
            "a kernel's `state` must have a position of the length that `set_position` gave it"
        );
    }

    /// Updates each block once, in order (a systematic-scan Gibbs sweep).
    #[inline]
    pub(super) fn sweep(&mut self, context: &SweepContext) {
        let SweepContext {
            problem, layout, ..
        } = context;
        if problem.is_single_block() {
            let statistics = &mut self.statistics[layout.block_columns[0].clone()];
            return self.kernels[0].step(&mut self.densities[0], &mut self.rng, statistics);
        }
        for (block_index, block) in problem.blocks.iter().enumerate() {
            self.set_kernel_position(problem, block_index);
            let kernel = &mut self.kernels[block_index];
            let statistics = &mut self.statistics[layout.block_columns[block_index].clone()];
            if let Some(jumps) = &mut self.jumps
                && jumps.is_standardized(block_index)
            {
                kernel.step(&mut jumps.kernel_density, &mut self.rng, statistics);
                jumps.unstandardize(kernel.state().position, &mut self.state);
                continue;
            }
            kernel.step(&mut self.densities[block_index], &mut self.rng, statistics);
            block.scatter(kernel.state().position, &mut self.state);
        }
        if let Some(jumps) = &mut self.jumps {
            jumps.step(&mut self.state, &mut self.rng);
        }
        layout.merge_flags(&mut self.statistics);
    }

    /// Updates `state` after a series of sweeps.
    pub(super) fn sync_state(&mut self, problem: &Problem) {
        if problem.is_single_block() {
            problem.blocks[0].scatter(self.kernels[0].state().position, &mut self.state);
        }
    }

    /// Appends the last sweep's values and statistics to the output for `phase`.
    #[inline]
    pub(super) fn record_draw(&mut self, problem: &Problem, phase: Phase) {
        let (position, log_density) = match &mut self.joint_density {
            Some(joint_density) => {
                let position = &self.state[..problem.dimension];
                (position, joint_density.log_density(position))
            }
            None => {
                let state = self.kernels[0].state();
                (state.position, state.log_density)
            }
        };
        self.statistics[StatisticsLayout::LOG_DENSITY_COLUMN] = log_density;
        let position = match &mut self.imputer {
            Some(imputer) => {
                let stream_number = match phase {
                    Phase::Warmup => !(self.output.warmup_statistics.len() as u64),
                    Phase::Sampling => self.progress.sweep_count as u64,
                };
                imputer.append_draw(position, &mut stream(self.imputation_seed, stream_number))
            }
            None => position,
        };
        let values = match &mut self.output_evaluator {
            Some(evaluator) => evaluator.run(position),
            None => position,
        };
        let output = &mut self.output;
        let (draws, statistics) = match phase {
            Phase::Warmup => (&mut output.warmup_draws, &mut output.warmup_statistics),
            Phase::Sampling => (&mut output.draws, &mut output.statistics),
        };
        match &self.stored_columns {
            None => draws.extend_from_slice(values),
            Some(columns) => draws.extend(columns.iter().map(|&column| values[column])),
        }
        statistics.extend_from_slice(&self.statistics);
    }

    /// Makes one sweep after warm-up, and records it unless thinning drops it.
    #[inline]
    pub(super) fn sample(&mut self, context: &SamplingContext) {
        if self.progress.sweep_count == self.progress.segment_end {
            self.start_next_segment(context);
        }
        self.sweep(&context.sweep);
        let SweepContext {
            problem, layout, ..
        } = context.sweep;
        self.progress.sweep_count += 1;
        if context.thinning_interval > 1 {
            let pending = &mut self.progress.pending_divergence;
            if !self
                .progress
                .sweep_count
                .is_multiple_of(context.thinning_interval)
            {
                return pending.record_dropped(layout, &self.statistics);
            }
            pending.apply_to_kept(layout, &mut self.statistics);
        }
        self.record_draw(problem, Phase::Sampling);
    }

    #[cold]
    fn start_next_segment(&mut self, context: &SamplingContext) {
        let mut snapshot = ChainSnapshot::default();
        if self.progress.sweep_count > 0 {
            self.sync_state(context.sweep.problem);
            snapshot = ChainSnapshot {
                sweep_count: self.progress.sweep_count,
                seed: self.rng.random(),
                pending_divergence: self.progress.pending_divergence,
                state: self.state.clone(),
                proposal_counts: self.total_proposal_counts(),
            };
        }
        self.begin_segment(context, Arc::new(snapshot));
    }

    /// Moves a chain that has completed warm-up to `snapshot`.
    pub(super) fn begin_segment(
        &mut self,
        context: &SamplingContext,
        snapshot: Arc<ChainSnapshot>,
    ) {
        if snapshot.sweep_count > 0 {
            self.rng = Rng::from_seed(snapshot.seed);
            self.state.clone_from(&snapshot.state);
        }
        self.rebuild_kernels(&context.sweep, Phase::Sampling);
        self.progress = SamplingProgress {
            sweep_count: snapshot.sweep_count,
            segment_end: snapshot.sweep_count.saturating_add(context.segment_length),
            pending_divergence: snapshot.pending_divergence,
            snapshot,
        };
    }

    /// For each block, the proposal counts since warm-up.
    pub(super) fn total_proposal_counts(&self) -> Vec<Vec<ProposalCounts>> {
        let mut totals: Vec<_> = self
            .kernels
            .iter()
            .map(|kernel| kernel.proposal_counts().to_vec())
            .collect();
        add_proposal_counts(&mut totals, &self.progress.snapshot.proposal_counts);
        totals
    }

    /// A checksum of the generator's state, the position and the log density.
    pub(super) fn compute_digest(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.rng.clone().next_u64().to_le_bytes());
        for state in self.kernels.iter().map(|kernel| kernel.state()) {
            for value in state.position.iter().chain([&state.log_density]) {
                hasher.update(&value.to_le_bytes());
            }
        }
        hasher.finalize()
    }
}

/// Adds `counts` to `totals`. Both are indexed by block, then by kind of proposal.
pub(super) fn add_proposal_counts(
    totals: &mut [Vec<ProposalCounts>],
    counts: &[Vec<ProposalCounts>],
) {
    for (block_totals, block_counts) in totals.iter_mut().zip(counts) {
        for (total, &count) in block_totals.iter_mut().zip(block_counts) {
            *total += count;
        }
    }
}
