//! The mutation step of SMC: Metropolis-Hastings sweeps over a population, until it decorrelates.

use rand::{Rng as _, SeedableRng};

use super::decorrelation::DecorrelationMonitor;
use super::mixture::GaussianMixture;
use super::particle::{Particle, ParticleEvaluator};
use super::target::PopulationTarget;
use crate::Error;
use crate::infer::kernel::metropolis_accept;
use crate::infer::progress_counter::ProgressCounter;
use crate::math::simd::LANES;
use crate::math::{Rng, variates};
use crate::runtime::{Executor, Interrupt, StopCondition};

// All of these constants are heuristics, which trade evaluations against mixing. They affect the
// efficiency of the kernel, but not its stationary distribution.

/// The factor on the fitted standard deviations of an independence proposal.
pub(crate) const PROPOSAL_SCALE_FACTOR: f64 = 1.05;
/// A proposal is fitted to at least about this many particles, which bounds the time to fit it.
const BASE_FIT_SIZE: usize = 1000;
const FIT_SIZE_PER_DIMENSION: usize = 40;
/// The limit on sweeps grows with the dimension, as the mixing time of a random walk does.
const BASE_MAX_SWEEP_COUNT: usize = 100;
const MAX_SWEEPS_PER_DIMENSION: usize = 12;
const MIN_SWEEP_COUNT: usize = 2;
/// The minimum if the proposal has several components, since a mode of low mass has little effect
/// on any correlation.
const MIN_MULTIMODAL_SWEEP_COUNT: usize = 8;
const MIN_SWEEPS_PER_FIT: usize = 4;
/// The sweeps with a proposal that was fitted to other populations.
const INDEPENDENT_SWEEP_COUNT: usize = 24;
/// The correlation is checked whenever the sweep count has grown by the reciprocal of this.
const CHECK_INTERVAL_DIVISOR: usize = 4;
/// Below this acceptance rate, independence proposals are not worth their evaluations.
const MIN_INDEPENDENT_ACCEPTANCE: f64 = 0.03;
/// Above this rate, two sweeps in three use independence proposals; below it, one in two.
const HIGH_INDEPENDENT_ACCEPTANCE: f64 = 0.4;
/// Between the rates that are optimal for a random walk in one dimension (0.44) and in many (0.23).
const TARGET_LOCAL_ACCEPTANCE: f64 = 0.35;
/// The change in the log step size for each unit of error in the acceptance rate.
const STEP_SIZE_GAIN: f64 = 2.0;
const MIN_STEP_SIZE: f64 = 1e-4;
const MAX_STEP_SIZE: f64 = 1.5;
/// With this probability a local step is shortened by a log-uniform factor of at least
/// `MIN_SHORT_STEP_FACTOR`, for the particles in a narrow mode that has no component yet.
const SHORT_STEP_PROBABILITY: f64 = 0.2;
const MIN_SHORT_STEP_FACTOR: f64 = 0.05;
/// The cost of proposing and accepting one particle, in cost-model units.
const PROPOSAL_COST: f64 = 100.0;

/// What the populations of one run share.
#[derive(Clone, Copy)]
pub(crate) struct MutationContext<'a> {
    pub target: &'a PopulationTarget,
    /// The number of threads for each population.
    pub thread_count: usize,
    pub stop: &'a StopCondition,
    /// It counts the evaluations of each population.
    pub progress: Option<&'a ProgressCounter>,
}

/// The Markov kernel of one population.
pub(crate) struct MutationKernel<'a> {
    context: MutationContext<'a>,
    chain_index: usize,
    executor: Executor,
    /// One for each thread.
    evaluators: Vec<ParticleEvaluator>,
    /// One for each SIMD batch, so that the thread count changes no draw.
    batch_rngs: Vec<Rng>,
    /// The size of a local step, relative to the optimum for a normal target.
    step_size: f64,
    evaluation_count: usize,
}

/// Up to `LANES` consecutive particles, with what is needed to update them.
struct Batch<'a> {
    index: usize,
    particles: &'a mut [Particle],
    evaluator: &'a mut ParticleEvaluator,
    rng: &'a mut Rng,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProposalKind {
    /// A draw from the mixture, which can move a particle between modes.
    Independent,
    /// A differential-evolution step, which frees a particle where the mixture's density is low.
    Local,
}

impl<'a> MutationContext<'a> {
    /// The kernel of the population numbered `chain_index`. `particle_count` must exceed `LANES`.
    pub(crate) fn build_kernel(
        self,
        chain_index: usize,
        particle_count: usize,
        rng: &mut Rng,
    ) -> Result<MutationKernel<'a>, Error> {
        let batch_rngs: Vec<Rng> = (0..particle_count.div_ceil(LANES))
            .map(|_| Rng::seed_from_u64(rng.next_u64()))
            .collect();
        let thread_count = self.thread_count.min(batch_rngs.len());
        Ok(MutationKernel {
            context: self,
            chain_index,
            executor: Executor::new(Some(thread_count), thread_count, self.stop.clone())?,
            evaluators: vec![self.target.evaluator.clone(); thread_count],
            batch_rngs,
            step_size: 1.0,
            evaluation_count: 0,
        })
    }
}

impl MutationKernel<'_> {
    pub(crate) fn evaluation_count(&self) -> usize {
        self.evaluation_count
    }

    /// Replaces each particle by an evaluated draw from the prior.
    pub(super) fn draw_from_prior(&mut self, particles: &mut [Particle]) -> Result<(), Interrupt> {
        let target = self.context.target;
        self.update_batches(particles, || {
            let mut prior = target.build_prior_sampler();
            move |batch: Batch| {
                for particle in batch.particles.iter_mut() {
                    prior.draw(batch.rng, &mut particle.position)?;
                }
                batch.evaluator.evaluate_batch(batch.particles);
                Ok(batch.particles.len())
            }
        })?;
        Ok(())
    }

    /// Moves the particles until no coordinate, nor the log likelihood, has a correlation above
    /// `target_correlation` with its initial value, or the sweeps reach their limit. Returns the
    /// residual correlation.
    pub(crate) fn mutate(
        &mut self,
        particles: &mut [Particle],
        inverse_temperature: f64,
        target_correlation: f64,
    ) -> Result<f64, Interrupt> {
        let dimension = self.context.target.dimension;
        let monitor = DecorrelationMonitor::new(particles);
        let target_correlation =
            target_correlation.max(monitor.estimate_noise_floor(particles.len()));
        let mut sweep_count = 0usize;
        let mut next_check = MIN_SWEEP_COUNT;
        let mut correlation = 1.0;
        while sweep_count < BASE_MAX_SWEEP_COUNT + MAX_SWEEPS_PER_DIMENSION * dimension {
            // The proposal for each half is fitted to the other half. One that depended on the
            // particles that it moves would not leave the target invariant.
            let snapshot = particles.to_vec();
            let (first_half, second_half) = snapshot.split_at(self.batch_rngs.len() / 2 * LANES);
            let proposals = [second_half, first_half].map(|half| fit_proposal(half, dimension));
            if sweep_count == 0
                && proposals
                    .iter()
                    .any(GaussianMixture::has_multiple_components)
            {
                next_check = MIN_MULTIMODAL_SWEEP_COUNT;
            }
            let mut independent_acceptance = 1.0;
            // The proposals are refitted whenever the sweep count has doubled.
            for sweep_number in 1..=sweep_count.max(MIN_SWEEPS_PER_FIT) {
                let kind = select_proposal_kind(sweep_number, independent_acceptance);
                let acceptance =
                    self.run_sweep(particles, proposals.each_ref(), inverse_temperature, kind)?;
                match kind {
                    ProposalKind::Independent => independent_acceptance = acceptance,
                    ProposalKind::Local => self.adapt_step_size(acceptance),
                }
                sweep_count += 1;
                if sweep_count >= next_check {
                    correlation = monitor.compute_max_correlation(particles);
                    if correlation < target_correlation {
                        return Ok(correlation);
                    }
                    next_check = sweep_count + sweep_count.div_ceil(CHECK_INTERVAL_DIVISOR);
                }
            }
        }
        Ok(correlation)
    }

    /// Moves particles of the posterior by independence proposals from `proposal`.
    pub(crate) fn mutate_independent(
        &mut self,
        particles: &mut [Particle],
        proposal: &GaussianMixture,
    ) -> Result<(), Interrupt> {
        for _ in 0..INDEPENDENT_SWEEP_COUNT {
            self.run_sweep(particles, [proposal; 2], 1.0, ProposalKind::Independent)?;
        }
        Ok(())
    }

    fn adapt_step_size(&mut self, acceptance: f64) {
        let factor = (STEP_SIZE_GAIN * (acceptance - TARGET_LOCAL_ACCEPTANCE)).exp();
        self.step_size = (self.step_size * factor).clamp(MIN_STEP_SIZE, MAX_STEP_SIZE);
    }

    /// Makes one transition for each particle, and returns the acceptance rate. `proposals` are
    /// for the first and the second half of the population.
    fn run_sweep(
        &mut self,
        particles: &mut [Particle],
        proposals: [&GaussianMixture; 2],
        inverse_temperature: f64,
        kind: ProposalKind,
    ) -> Result<f64, Interrupt> {
        let step_size = self.step_size;
        let middle_batch = self.batch_rngs.len() / 2;
        let template = particles[0].clone();
        let accepted_count = self.update_batches(particles, || {
            let mut trials = vec![template.clone(); LANES];
            move |batch: Batch| {
                let transition = Transition {
                    mixture: proposals[usize::from(batch.index >= middle_batch)],
                    kind,
                    step_size,
                    inverse_temperature,
                };
                Ok(transition.apply(&mut trials[..batch.particles.len()], batch))
            }
        })?;
        Ok(accepted_count as f64 / particles.len() as f64)
    }

    /// Runs a job on each batch in parallel, and sums the counts that it returns. `build_job` is
    /// called once for each thread. The stop condition is checked before each batch.
    fn update_batches<Job: FnMut(Batch) -> Result<usize, Error>>(
        &mut self,
        particles: &mut [Particle],
        build_job: impl Fn() -> Job + Sync,
    ) -> Result<usize, Interrupt> {
        let particle_count = particles.len();
        let cost = particle_count as f64 * (PROPOSAL_COST + self.evaluators[0].particle_cost());
        let batches_per_chunk = self.batch_rngs.len().div_ceil(self.evaluators.len());
        let mut chunks: Vec<_> = particles
            .chunks_mut(batches_per_chunk * LANES)
            .zip(self.batch_rngs.chunks_mut(batches_per_chunk))
            .zip(&mut self.evaluators)
            .enumerate()
            .collect();
        let counts = self.executor.try_map(&mut chunks, cost, |chunk| {
            let (chunk_index, ((particles, rngs), evaluator)) = chunk;
            let batches = particles.chunks_mut(LANES).zip(rngs.iter_mut());
            let mut job = build_job();
            let mut count = 0;
            for (index, (particles, rng)) in (*chunk_index * batches_per_chunk..).zip(batches) {
                self.context.stop.check()?;
                count += job(Batch {
                    index,
                    particles,
                    evaluator,
                    rng,
                })?;
            }
            Ok(count)
        })?;
        self.evaluation_count += particle_count;
        if let Some(progress) = self.context.progress {
            progress.add(self.chain_index, particle_count);
        }
        Ok(counts.into_iter().sum())
    }
}

fn fit_proposal(particles: &[Particle], dimension: usize) -> GaussianMixture<'_> {
    let stride = (particles.len() / (BASE_FIT_SIZE + FIT_SIZE_PER_DIMENSION * dimension)).max(1);
    let positions = particles
        .iter()
        .step_by(stride)
        .map(|particle| &*particle.position);
    GaussianMixture::fit(positions.collect(), PROPOSAL_SCALE_FACTOR)
}

/// `sweep_number` counts from 1 after each fit.
fn select_proposal_kind(sweep_number: usize, independent_acceptance: f64) -> ProposalKind {
    let local_period = if independent_acceptance > HIGH_INDEPENDENT_ACCEPTANCE {
        3
    } else {
        2
    };
    if independent_acceptance < MIN_INDEPENDENT_ACCEPTANCE
        || sweep_number.is_multiple_of(local_period)
    {
        ProposalKind::Local
    } else {
        ProposalKind::Independent
    }
}

/// One Metropolis-Hastings transition.
struct Transition<'a> {
    mixture: &'a GaussianMixture<'a>,
    kind: ProposalKind,
    step_size: f64,
    inverse_temperature: f64,
}

impl Transition<'_> {
    /// Applies it to each particle of `batch`, and returns the number accepted. `trials` is
    /// scratch.
    fn apply(&self, trials: &mut [Particle], batch: Batch) -> usize {
        for (trial, particle) in trials.iter_mut().zip(&*batch.particles) {
            self.propose(batch.rng, &particle.position, &mut trial.position);
        }
        batch.evaluator.evaluate_batch(trials);
        let mut accepted_count = 0;
        for (trial, particle) in trials.iter_mut().zip(batch.particles) {
            let mut log_ratio = trial.tempered_log_density(self.inverse_temperature)
                - particle.tempered_log_density(self.inverse_temperature);
            if self.kind == ProposalKind::Independent && log_ratio.is_finite() {
                log_ratio += self.mixture.log_density(&particle.position)
                    - self.mixture.log_density(&trial.position);
            }
            if metropolis_accept(batch.rng, log_ratio) {
                std::mem::swap(trial, particle);
                accepted_count += 1;
            }
        }
        accepted_count
    }

    fn propose(&self, rng: &mut Rng, current: &[f64], proposed: &mut [f64]) {
        match self.kind {
            ProposalKind::Independent => self.mixture.draw(rng, proposed),
            ProposalKind::Local => {
                let mut step_size = self.step_size;
                if variates::uniform(rng) < SHORT_STEP_PROBABILITY {
                    step_size *= MIN_SHORT_STEP_FACTOR.powf(variates::uniform(rng));
                }
                self.mixture.propose_step(rng, step_size, current, proposed);
            }
        }
    }
}
