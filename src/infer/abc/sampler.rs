//! The simulations of an ABC run: importance sampling from a proposal, in parallel.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::distance::DistanceFunction;
use super::generation::{AcceptedDraw, Generation};
use crate::exec::Evaluator;
use crate::infer::options::RunOptions;
use crate::infer::population::{
    GaussianMixture, Particle, ParticleEvaluator, PopulationTarget, PriorSampler,
};
use crate::infer::progress_counter::ProgressCounter;
use crate::math::simd::LANES;
use crate::math::sort::SortIndirect;
use crate::math::{Rng, stream};
use crate::runtime::{Executor, Interrupt, StopCondition};
use crate::{Error, ErrorKind};

// These constants are heuristics.

/// The size of a pilot generation, which is enough to fit a mixture with correlations to the
/// members that meet the next tolerance.
const BASE_PILOT_SIZE: usize = 400;
const PILOT_SIZE_PER_DIMENSION: usize = 60;
/// The fraction of a pilot generation that meets the next tolerance.
pub(super) const TOLERANCE_QUANTILE: f64 = 0.3;
/// A proposal outside the prior's support costs no call, so their number has a limit of its own.
const MAX_PROPOSALS_PER_CALL: usize = 20;
/// A round makes this fraction of the proposals that it is estimated to need, so that few calls
/// are surplus. The bounds on its size keep threads busy and limit memory.
const ROUND_FRACTION: f64 = 0.9;
const MIN_ROUND_SIZE: usize = 4 * LANES;
const MAX_ROUND_SIZE: usize = 1 << 18;
/// A generation with uneven weights grows by factors in this range, up to a total factor.
const MIN_GROWTH_FACTOR: f64 = 1.1;
const MAX_GROWTH_FACTOR: f64 = 2.0;
const MAX_TOTAL_GROWTH: usize = 10;

/// The model, random streams, threads and counts of a run.
pub(super) struct AbcSampler {
    pub target: PopulationTarget,
    pub distance: DistanceFunction,
    pub executor: Executor,
    pub thread_count: usize,
    seed: u64,
    /// Each batch of proposals has its own stream, so that the thread count changes no draw.
    stream_count: u64,
    calls: ProgressCounter,
    failure_count: AtomicUsize,
    /// The result if the run is stopped.
    best_generation: Option<Generation>,
}

/// One thread's workspace.
pub(super) struct Worker<'a> {
    sampler: &'a AbcSampler,
    pub evaluator: ParticleEvaluator,
    parameters: Evaluator,
    /// The calls not yet added to the sampler's count, which is behind a lock.
    pending_call_count: usize,
}

impl Worker<'_> {
    /// Checks the stop condition, counts a call, and returns the simulators' parameters for it.
    fn begin_call(&mut self, position: &[f64]) -> Result<&[f64], Interrupt> {
        self.sampler.stop_condition().check()?;
        self.pending_call_count += 1;
        Ok(self.parameters.run(self.evaluator.round_discrete(position)))
    }

    /// Runs every simulator at `position`, and returns their summaries.
    pub(super) fn simulate_summaries(
        &mut self,
        position: &[f64],
        rng: &mut Rng,
    ) -> Result<Vec<Vec<f64>>, Interrupt> {
        let sampler = self.sampler;
        Ok(sampler
            .distance
            .simulate_summaries(self.begin_call(position)?, rng)?)
    }

    /// Runs every simulator at `position`, and returns the distance. It is infinite if one fails.
    pub(super) fn simulate_distance(
        &mut self,
        position: &[f64],
        rng: &mut Rng,
    ) -> Result<f64, Interrupt> {
        let sampler = self.sampler;
        let distance = sampler
            .distance
            .simulate_distance(self.begin_call(position)?, rng)?;
        if distance.is_infinite() {
            sampler.failure_count.fetch_add(1, Relaxed);
        }
        Ok(distance)
    }

    /// Adds this worker's calls to the sampler's count. A job must call it before it returns.
    pub(super) fn flush_call_count(&mut self) {
        self.sampler
            .calls
            .add(0, std::mem::take(&mut self.pending_call_count));
    }
}

impl AbcSampler {
    pub(super) fn new(
        target: PopulationTarget,
        distance: DistanceFunction,
        seed: u64,
        options: &RunOptions,
    ) -> Result<Self, Error> {
        let thread_count = options
            .threads
            .unwrap_or_else(rayon_core::current_num_threads);
        Ok(Self {
            target,
            distance,
            executor: options.build_executor(thread_count)?,
            thread_count,
            seed,
            stream_count: 0,
            calls: ProgressCounter::new(options, 1, "ABC"),
            failure_count: AtomicUsize::new(0),
            best_generation: None,
        })
    }

    pub(super) fn stop_condition(&self) -> &StopCondition {
        self.executor.stop_condition()
    }

    /// The number of calls of each simulator so far.
    pub(super) fn call_count(&self) -> usize {
        self.calls.count(0)
    }

    /// The number of simulations whose distance was not finite.
    pub(super) fn failure_count(&self) -> usize {
        self.failure_count.load(Relaxed)
    }

    pub(super) fn report_progress(&self) {
        self.calls.report(0);
    }

    /// The size of a generation that serves only to fit a proposal.
    pub(super) fn pilot_population_size(&self) -> usize {
        BASE_PILOT_SIZE + PILOT_SIZE_PER_DIMENSION * self.target.dimension
    }

    pub(super) fn build_worker(&self) -> Worker<'_> {
        Worker {
            sampler: self,
            evaluator: self.target.evaluator.clone(),
            parameters: self.distance.parameter_function.create_evaluator(),
            pending_call_count: 0,
        }
    }

    /// A random stream that the run has not used.
    pub(super) fn next_rng(&mut self) -> Rng {
        self.stream_count += 1;
        stream(self.seed, self.stream_count - 1)
    }

    /// Draws `count` proposals from `mixture`, or from the prior if it is `None`, and calls
    /// `simulate` for those with a positive density. Returns its results in the order proposed.
    pub(super) fn simulate_proposals<R: Send>(
        &mut self,
        mixture: Option<&GaussianMixture>,
        count: usize,
        simulate: impl Fn(&mut Worker, &Particle, &mut Rng) -> Result<Option<R>, Interrupt> + Sync,
    ) -> Result<Vec<R>, Interrupt> {
        let batch_count = count.div_ceil(LANES);
        let first_stream = self.stream_count;
        self.stream_count += batch_count as u64;
        let run_batch = |worker: &mut Worker,
                         prior: &mut PriorSampler,
                         trials: &mut [Particle],
                         index: usize| {
            self.stop_condition().check()?;
            let mut rng = stream(self.seed, first_stream + index as u64);
            let trials = &mut trials[..LANES.min(count - index * LANES)];
            for trial in trials.iter_mut() {
                match mixture {
                    Some(mixture) => mixture.draw(&mut rng, &mut trial.position),
                    None => prior.draw(&mut rng, &mut trial.position)?,
                }
            }
            worker.evaluator.evaluate_batch(trials);
            let mut results = Vec::new();
            for trial in trials
                .iter()
                .filter(|trial| trial.log_likelihood.is_finite())
            {
                results.extend(simulate(worker, trial, &mut rng)?);
            }
            Ok::<_, Interrupt>(results)
        };

        // Simulations vary in cost, so each thread takes the next batch when it is free.
        let next_batch = AtomicUsize::new(0);
        let mut workers: Vec<Worker> = (0..self.thread_count.min(batch_count))
            .map(|_| self.build_worker())
            .collect();
        let outputs = self
            .executor
            .try_map(&mut workers, f64::INFINITY, |worker| {
                let mut prior = self.target.build_prior_sampler();
                let mut trials = vec![Particle::new(vec![0.0; self.target.dimension]); LANES];
                let mut batches = Vec::new();
                while let index = next_batch.fetch_add(1, Relaxed)
                    && index < batch_count
                {
                    let results = run_batch(worker, &mut prior, &mut trials, index);
                    worker.flush_call_count();
                    if results.is_err() {
                        next_batch.store(batch_count, Relaxed);
                    }
                    batches.push((index, results));
                }
                Ok(batches)
            })?;
        // The error is that of the first batch that failed, whichever thread ran it.
        let mut batches: Vec<_> = outputs.into_iter().flatten().collect();
        batches.sort_indirect_by_key(|&(index, _)| index);
        let mut all_results = Vec::new();
        for (_, results) in batches {
            all_results.extend(results?);
        }
        Ok(all_results)
    }

    /// Simulates until `size` draws are within `tolerance`, or more if their weights are uneven.
    /// If `max_calls` is too few, returns the nearest `size` and the tolerance that they meet.
    pub(super) fn run_generation(
        &mut self,
        mixture: Option<&GaussianMixture>,
        size: usize,
        tolerance: f64,
        max_calls: usize,
    ) -> Result<Generation, Interrupt> {
        let mut generation = Generation {
            members: Vec::new(),
            tolerance: f64::MAX,
            call_count: 0,
        };
        let initial_call_count = self.call_count();
        let mut accepted_count = 0;
        let mut proposal_count = 0;
        let mut required_count = size;
        while accepted_count < required_count
            && generation.call_count < max_calls
            && proposal_count / MAX_PROPOSALS_PER_CALL < max_calls
        {
            let estimate = ROUND_FRACTION
                * (required_count - accepted_count) as f64
                * (proposal_count + 1) as f64
                / (accepted_count + 1) as f64;
            // A round at most doubles the proposals, since the estimate may be poor.
            let round_size = (estimate as usize)
                .min(proposal_count.max(size))
                .clamp(MIN_ROUND_SIZE, MAX_ROUND_SIZE)
                .min(max_calls - generation.call_count);
            let draws = match self.run_round(mixture, round_size, generation.tolerance) {
                Err(Interrupt::Stopped) => {
                    // The interrupted round is dropped, since it would favor fast simulations.
                    self.update_best_generation(generation, size);
                    return Err(Interrupt::Stopped);
                }
                draws => draws?,
            };
            accepted_count += draws
                .iter()
                .filter(|draw| draw.distance <= tolerance)
                .count();
            proposal_count += round_size;
            generation.members.extend(draws);
            generation.call_count = self.call_count() - initial_call_count;
            if generation.members.len() >= size {
                generation.retain_nearest(size, tolerance);
            }
            if accepted_count >= required_count {
                let factor = generation.estimate_growth_factor(size);
                if factor > 1.0 {
                    let factor = factor.clamp(MIN_GROWTH_FACTOR, MAX_GROWTH_FACTOR);
                    required_count = ((accepted_count as f64 * factor) as usize)
                        .min(size.saturating_mul(MAX_TOTAL_GROWTH));
                }
            }
        }
        if generation.members.is_empty() {
            let message = format!(
                "none of {proposal_count} proposals gave a finite distance, in {} simulations; \
                 check the simulator and its summaries at values that the priors favour",
                generation.call_count
            );
            return Err(Error::new(ErrorKind::Convergence, message).into());
        }
        generation.retain_nearest(size, tolerance);
        self.update_best_generation(generation.clone(), size);
        self.report_progress();
        Ok(generation)
    }

    /// Simulates `count` proposals, and returns those within `tolerance`, with their weights.
    fn run_round(
        &mut self,
        mixture: Option<&GaussianMixture>,
        count: usize,
        tolerance: f64,
    ) -> Result<Vec<AcceptedDraw>, Interrupt> {
        self.simulate_proposals(mixture, count, |worker, particle, rng| {
            let distance = worker.simulate_distance(&particle.position, rng)?;
            Ok((distance <= tolerance).then(|| AcceptedDraw {
                particle: particle.clone(),
                distance,
                log_weight: match mixture {
                    Some(mixture) => {
                        particle.log_posterior() - mixture.log_density(&particle.position)
                    }
                    None => particle.log_likelihood,
                },
            }))
        })
    }

    /// Keeps `generation` if, reduced to as many members as a proposal is fitted to, it has the
    /// lowest tolerance so far. Among equal tolerances, the larger generation wins.
    fn update_best_generation(&mut self, mut generation: Generation, requested_size: usize) {
        let fit_size = (TOLERANCE_QUANTILE * self.pilot_population_size() as f64) as usize;
        let min_size = fit_size.min(requested_size);
        if generation.members.len() < min_size {
            return;
        }
        generation.retain_nearest(min_size, self.distance.target_tolerance);
        let is_better = self.best_generation.as_ref().is_none_or(|best| {
            (generation.tolerance, best.members.len()) < (best.tolerance, generation.members.len())
        });
        if is_better {
            self.best_generation = Some(generation);
        }
    }

    pub(super) fn take_best_generation(&mut self) -> Option<Generation> {
        self.best_generation.take()
    }
}
