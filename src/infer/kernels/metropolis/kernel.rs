//! Adaptive Metropolis: a cycle of random-walk and independence proposals (Tierney 1994).
//!
//! Proposals are drawn and evaluated in batches, one in each SIMD lane. An independence proposal
//! stays valid if the chain moves. A random-walk proposal does not, so when one is next and the
//! chain has moved, the rest of the batch is discarded unread.

use std::sync::Arc;

use fearless_simd::{Level, Simd};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::tail_warp::TailWarp;
use crate::infer::adapt::{StepSizeAdapter, StudentTProposal};
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::{
    ChainState, SampleStats, Statistic, TransitionKernel, metropolis_accept,
};
use crate::math::Rng;
use crate::math::simd::{AlignedBuffer, LANES, Pack, SimdFloat, SimdVector, dispatch};
use crate::math::vector::dot;
use crate::trace::statistic_names;

/// The independence proposals in a cycle, including the defensive one. With one random-walk
/// proposal they fill a batch.
pub(super) const INDEPENDENCE_PROPOSAL_COUNT: usize = LANES - 1;

/// The record of one Metropolis draw.
pub(crate) struct MetropolisInfo {
    /// The fraction of the draw's proposals that were accepted.
    pub(super) acceptance_rate: f64,
}

impl SampleStats for MetropolisInfo {
    const STATISTICS: &'static [Statistic<Self>] = &[(statistic_names::ACCEPTANCE_RATE, |info| {
        info.acceptance_rate
    })];
}

/// What a kernel reports to its adapter after a warm-up window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MetropolisFeedback {
    pub(super) mean_log_step_size: f64,
    /// The acceptance rate of the fitted independence proposals.
    pub(super) independence_acceptance: f64,
}

/// The discriminant indexes arrays of log proposal densities.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ProposalKind {
    Defensive = 0,
    Fitted = 1,
    RandomWalk = 2,
}

const PROPOSAL_KIND_COUNT: usize = 3;

/// The proposals of a kernel. Each is drawn in base coordinates, which `tail_warp` and then
/// `approximation` map to a position.
#[derive(Clone, Debug)]
pub(super) struct ProposalSchedule {
    pub approximation: GaussianApprox,
    pub tail_warp: TailWarp,
    pub fitted: StudentTProposal,
    /// Wider and heavier-tailed than `fitted`, in case that is too light in some tail.
    pub defensive: StudentTProposal,
    /// A cycle is this many random-walk proposals, one defensive one, and then the fitted ones.
    pub random_walk_count: usize,
    pub proposals_per_draw: usize,
    /// Whether the density evaluates a whole batch at once.
    pub is_batched: bool,
}

impl ProposalSchedule {
    /// The log density of each [`ProposalKind`] at a point whose base coordinates have this squared
    /// norm. For the random walk, only the Jacobian does not cancel in the Hastings ratio.
    #[inline(always)]
    fn compute_log_proposals<L: SimdFloat>(
        &self,
        squared_norm: L,
        log_jacobian: L,
    ) -> [L; PROPOSAL_KIND_COUNT] {
        let dimension = self.approximation.dimension();
        let defensive = self.defensive.log_kernel(squared_norm, dimension);
        let fitted = self.fitted.log_kernel(squared_norm, dimension);
        [
            defensive - log_jacobian,
            fitted - log_jacobian,
            -log_jacobian,
        ]
    }

    #[inline(always)]
    fn kind_at(&self, cycle_index: usize) -> ProposalKind {
        match cycle_index.checked_sub(self.random_walk_count) {
            None => ProposalKind::RandomWalk,
            Some(0) => ProposalKind::Defensive,
            Some(_) => ProposalKind::Fitted,
        }
    }

    #[inline(always)]
    fn next_cycle_index(&self, cycle_index: usize) -> usize {
        if cycle_index + 1 == self.random_walk_count + INDEPENDENCE_PROPOSAL_COUNT {
            0
        } else {
            cycle_index + 1
        }
    }
}

/// One proposal in each SIMD lane. Each buffer has one pack for each coordinate.
struct ProposalBatch {
    base: AlignedBuffer,
    warped: AlignedBuffer,
    positions: AlignedBuffer,
    kinds: [ProposalKind; LANES],
    log_densities: Pack,
    log_proposals: [Pack; PROPOSAL_KIND_COUNT],
    next_lane: usize,
    /// Whether the chain has moved since the batch was drawn.
    has_chain_moved: bool,
}

impl ProposalBatch {
    fn has_valid_proposal(&self) -> bool {
        match self.kinds.get(self.next_lane) {
            None => false,
            Some(ProposalKind::RandomWalk) => !self.has_chain_moved,
            Some(_) => true,
        }
    }
}

#[inline(always)]
fn copy_lane(packs: &[Pack], lane: usize, values: &mut [f64]) {
    for (value, pack) in values.iter_mut().zip(packs) {
        *value = pack[lane];
    }
}

/// One chain's adaptive Metropolis kernel.
pub(crate) struct CyclicMetropolisKernel {
    schedule: Arc<ProposalSchedule>,
    step_size_adapter: StepSizeAdapter,
    level: Level,
    position: Vec<f64>,
    /// `position` in base coordinates.
    base: Vec<f64>,
    log_density: f64,
    /// The log density of `position` under each kind of proposal.
    log_proposals: [f64; PROPOSAL_KIND_COUNT],
    cycle_index: usize,
    batch: ProposalBatch,
    /// One proposed position, if the density is not batched.
    proposed: Vec<f64>,
    fitted_proposal_count: u64,
    fitted_acceptance_count: u64,
}

impl CyclicMetropolisKernel {
    pub(super) fn new(schedule: Arc<ProposalSchedule>, step_size_adapter: StepSizeAdapter) -> Self {
        let dimension = schedule.approximation.dimension();
        Self {
            schedule,
            step_size_adapter,
            level: Level::new(),
            position: vec![0.0; dimension],
            base: vec![0.0; dimension],
            log_density: 0.0,
            log_proposals: [0.0; PROPOSAL_KIND_COUNT],
            cycle_index: 0,
            batch: ProposalBatch {
                base: AlignedBuffer::zeros(dimension),
                warped: AlignedBuffer::zeros(dimension),
                positions: AlignedBuffer::zeros(dimension),
                kinds: [ProposalKind::RandomWalk; LANES],
                log_densities: [0.0; LANES],
                log_proposals: [[0.0; LANES]; PROPOSAL_KIND_COUNT],
                next_lane: LANES,
                has_chain_moved: false,
            },
            proposed: vec![0.0; dimension],
            fitted_proposal_count: 0,
            fitted_acceptance_count: 0,
        }
    }

    /// Fills the batch with the next proposals of the cycle.
    #[inline(always)]
    fn draw_batch<S: Simd>(&mut self, simd: S, rng: &mut Rng) {
        let zero = SimdVector::from_scalar(simd, 0.0);
        let schedule = &*self.schedule;
        let batch = &mut self.batch;
        // Each lane is `scale * noise + random_walk_mask * base`.
        let mut scales = [self.step_size_adapter.step_size(); LANES];
        let mut random_walk_mask = [0.0; LANES];
        let mut cycle_index = self.cycle_index;
        for lane in 0..LANES {
            batch.kinds[lane] = schedule.kind_at(cycle_index);
            cycle_index = schedule.next_cycle_index(cycle_index);
            let student_t = match batch.kinds[lane] {
                ProposalKind::Defensive => &schedule.defensive,
                ProposalKind::Fitted => &schedule.fitted,
                ProposalKind::RandomWalk => {
                    random_walk_mask[lane] = 1.0;
                    continue;
                }
            };
            scales[lane] = student_t.draw_scale(rng);
        }
        let positions = &mut *batch.positions;
        let base = &mut *batch.base;
        let warped = &mut *batch.warped;
        for noise in base.as_flattened_mut() {
            *noise = rng.sample(StandardNormal);
        }
        let approximation = &schedule.approximation;
        let mut squared_norm = zero;
        let mut jacobian = zero.splat(1.0);
        for index in 0..positions.len() {
            let proposed = zero.load(&base[index]).mul_add(
                zero.load(&scales),
                zero.load(&random_walk_mask) * self.base[index],
            );
            base[index] = proposed.to_pack();
            squared_norm = proposed.mul_add(proposed, squared_norm);
            let (value, derivative) = schedule.tail_warp.forward(index, proposed);
            warped[index] = value.to_pack();
            jacobian = jacobian * derivative;
            // Two alternating accumulators hide the latency of the multiply-add.
            let mut sums = [value, zero];
            if let Some(row) = approximation.factor_row(index) {
                sums[0] = zero;
                for (&entry, pack) in row.iter().zip(&*warped) {
                    sums = [sums[1], zero.load(pack).mul_add(zero.splat(entry), sums[0])];
                }
            }
            positions[index] = ((sums[0] + sums[1]) * approximation.scale[index]
                + approximation.mean[index])
                .to_pack();
        }
        let [defensive, fitted, random_walk] =
            schedule.compute_log_proposals(squared_norm, jacobian.ln());
        batch.log_proposals = [defensive.to_pack(), fitted.to_pack(), random_walk.to_pack()];
        batch.next_lane = 0;
        batch.has_chain_moved = false;
    }

    /// Accepts or rejects the next proposal of the cycle, and returns whether it was accepted.
    fn try_next_proposal(&mut self, density: &mut BlockDensity, rng: &mut Rng) -> bool {
        if !self.batch.has_valid_proposal() {
            dispatch!(self.level, simd => self.draw_batch(simd, rng));
            if self.schedule.is_batched {
                self.batch.log_densities = density.log_density_batch(&self.batch.positions);
            }
        }
        let batch = &mut self.batch;
        let lane = batch.next_lane;
        let kind = batch.kinds[lane];
        if !self.schedule.is_batched {
            copy_lane(&batch.positions, lane, &mut self.proposed);
            batch.log_densities[lane] = density.log_density(&self.proposed);
        }
        let log_hastings_ratio =
            self.log_proposals[kind as usize] - batch.log_proposals[kind as usize][lane];
        let log_ratio = batch.log_densities[lane] - self.log_density + log_hastings_ratio;
        let is_accepted = metropolis_accept(rng, log_ratio);
        if is_accepted {
            copy_lane(&batch.positions, lane, &mut self.position);
            copy_lane(&batch.base, lane, &mut self.base);
            copy_lane(&batch.log_proposals, lane, &mut self.log_proposals);
            self.log_density = batch.log_densities[lane];
            batch.has_chain_moved = true;
        }
        match kind {
            ProposalKind::RandomWalk => self.step_size_adapter.update(is_accepted.into()),
            ProposalKind::Fitted => {
                self.fitted_proposal_count += 1;
                self.fitted_acceptance_count += u64::from(is_accepted);
            }
            ProposalKind::Defensive => {}
        }
        batch.next_lane = lane + 1;
        self.cycle_index = self.schedule.next_cycle_index(self.cycle_index);
        is_accepted
    }
}

impl TransitionKernel for CyclicMetropolisKernel {
    type Info = MetropolisInfo;
    type Feedback = MetropolisFeedback;

    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        self.position.copy_from_slice(position);
        self.schedule.approximation.whiten(position, &mut self.base);
        let log_jacobian = self.schedule.tail_warp.inverse(&mut self.base);
        self.log_proposals = self
            .schedule
            .compute_log_proposals(dot(&self.base, &self.base), log_jacobian);
        // The batched program may round differently, and it is the one that proposals use.
        self.log_density = if self.schedule.is_batched {
            for (pack, &value) in self.batch.positions.iter_mut().zip(position) {
                *pack = [value; LANES];
            }
            density.log_density_batch(&self.batch.positions)[0]
        } else {
            density.log_density(position)
        };
        self.batch.next_lane = LANES;
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng) -> MetropolisInfo {
        let proposal_count = self.schedule.proposals_per_draw;
        let mut acceptance_count = 0u32;
        for _ in 0..proposal_count {
            acceptance_count += u32::from(self.try_next_proposal(density, rng));
        }
        MetropolisInfo {
            acceptance_rate: f64::from(acceptance_count) / proposal_count as f64,
        }
    }

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &self.position,
            log_density: self.log_density,
            gradient: None,
        }
    }

    fn feedback(&self) -> MetropolisFeedback {
        MetropolisFeedback {
            mean_log_step_size: self.step_size_adapter.mean_log_step_size(),
            independence_acceptance: self.fitted_acceptance_count as f64
                / self.fitted_proposal_count.max(1) as f64,
        }
    }
}
