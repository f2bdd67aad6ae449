//! The decreasing tolerances of ABC-SMC (Beaumont, Cornuet, Marin and Robert 2009; Toni et al.
//! 2009), and the proposal for each.
//!
//! Only the last generation gives draws. The pilot generations before it serve to fit its proposal,
//! so they are small. Each proposal is fitted to the members that already meet the next tolerance
//! (Filippi, Barnes, Cornebise and Stumpf 2013).

use super::generation::Generation;
use super::sampler::{AbcSampler, TOLERANCE_QUANTILE};
use crate::infer::kernel::metropolis_accept;
use crate::infer::population::{GaussianMixture, MutationContext, Particle, run_tempering};
use crate::math::simd::LANES;
use crate::runtime::{Interrupt, Stopped};

// These constants are heuristics.

/// The number of simulations from which the scales of the summaries are estimated.
pub(super) const SCALE_SIMULATION_COUNT: usize = 200;
/// The size of the SMC population for the data that have a likelihood; the default of `Smc`.
const LIKELIHOOD_PARTICLE_COUNT: usize = 2000;
/// The proposal's standard deviations are increased by this fraction over the dimension, since a
/// proposal that is too narrow gives large weights in the tails.
const SCALE_INFLATION: f64 = 0.15;
/// The number and size of the Metropolis steps that move a generation to the optimal proposal.
const BASE_STEP_COUNT: usize = 10;
const STEPS_PER_DIMENSION: usize = 3;
const STEP_SIZE: f64 = 1.2;
/// The pilot generations end once this fraction of one meets the target tolerance.
const FINAL_ACCEPTANCE: f64 = 0.5 * TOLERANCE_QUANTILE;

/// Equally weighted positions to fit a proposal to. If there are none, the proposal is the prior.
#[derive(Default)]
pub(super) struct ProposalSample(Vec<Vec<f64>>);

impl ProposalSample {
    fn from_particles(particles: Vec<Particle>) -> Self {
        Self(
            particles
                .into_iter()
                .map(|particle| particle.position)
                .collect(),
        )
    }

    pub(super) fn fit_mixture(&self) -> Option<GaussianMixture<'_>> {
        let dimension = self.0.first()?.len();
        let positions = self.0.iter().map(Vec::as_slice).collect();
        Some(GaussianMixture::fit(
            positions,
            1.0 + SCALE_INFLATION / dimension as f64,
        ))
    }
}

/// Conditions on any data that have a likelihood, which costs no simulation, and then estimates the
/// scales of the summaries.
pub(super) fn initialize_proposal(sampler: &mut AbcSampler) -> Result<ProposalSample, Interrupt> {
    let mut proposal = ProposalSample::default();
    if sampler.target.has_likelihood {
        let mut rng = sampler.next_rng();
        let context = MutationContext {
            target: &sampler.target,
            thread_count: sampler.thread_count,
            stop: sampler.stop_condition(),
            progress: None,
        };
        let run = run_tempering(context, 0, LIKELIHOOD_PARTICLE_COUNT, 0, &mut rng)?;
        proposal = ProposalSample::from_particles(run.particles);
    }
    if sampler.distance.needs_scales() {
        let simulations = sampler.simulate_proposals(
            proposal.fit_mixture().as_ref(),
            SCALE_SIMULATION_COUNT,
            |worker, particle, rng| worker.simulate_summaries(&particle.position, rng).map(Some),
        )?;
        sampler.distance.estimate_scales(&simulations);
    }
    Ok(proposal)
}

/// Samples the geometric mean of `generation` and the prior: the proposal with the greatest
/// effective sample size for each simulation (Alsing, Wandelt and Feeney 2018). Metropolis steps
/// move the members to it, with no simulation.
pub(super) fn build_proposal(
    sampler: &mut AbcSampler,
    generation: &Generation,
) -> Result<ProposalSample, Stopped> {
    let mut rng = sampler.next_rng();
    let mut evaluator = sampler.target.evaluator.clone();
    let members = &generation.members;
    let count = members.len().max(sampler.pilot_population_size());
    let indices = generation.compute_weights().resample(count, &mut rng);
    let mut particles: Vec<Particle> = indices
        .iter()
        .map(|&index| members[index].particle.clone())
        .collect();
    // The stride removes the copies that come from resampling more than the number of members.
    let thinned_indices = indices.iter().step_by(count / members.len());
    let positions = thinned_indices.map(|&index| &*members[index].particle.position);
    let mixture = GaussianMixture::fit(positions.collect(), 1.0);
    let log_target = |particle: &Particle| {
        0.5 * (particle.log_posterior() + mixture.max_component_log_density(&particle.position))
    };
    for batch in particles.chunks_mut(LANES) {
        let mut trials = batch.to_vec();
        let mut log_targets: Vec<f64> = batch.iter().map(log_target).collect();
        for _ in 0..BASE_STEP_COUNT + STEPS_PER_DIMENSION * sampler.target.dimension {
            sampler.stop_condition().check()?;
            for (trial, particle) in trials.iter_mut().zip(&*batch) {
                mixture.propose_step(&mut rng, STEP_SIZE, &particle.position, &mut trial.position);
            }
            evaluator.evaluate_batch(&mut trials);
            for (lane, trial) in trials.iter_mut().enumerate() {
                let trial_log_target = log_target(trial);
                if metropolis_accept(&mut rng, trial_log_target - log_targets[lane]) {
                    std::mem::swap(trial, &mut batch[lane]);
                    log_targets[lane] = trial_log_target;
                }
            }
        }
    }
    Ok(ProposalSample::from_particles(particles))
}

/// Runs pilot generations, updating `proposal`, until the target tolerance is near or the rest of
/// `budget` is needed for `final_count` accepted simulations. Returns the number of generations.
pub(super) fn reduce_tolerance(
    sampler: &mut AbcSampler,
    proposal: &mut ProposalSample,
    final_count: usize,
    budget: usize,
) -> Result<usize, Interrupt> {
    let target_tolerance = sampler.distance.target_tolerance;
    let size = sampler.pilot_population_size();
    let mut tolerance = f64::MAX;
    let mut generation_count = 0;
    while budget - sampler.call_count() >= 2 * (size + final_count) {
        // No pilot generation may use more than half of the spare calls.
        let max_calls = (budget - sampler.call_count() - final_count) / 2;
        let mut generation =
            sampler.run_generation(proposal.fit_mixture().as_ref(), size, tolerance, max_calls)?;
        generation_count += 1;
        let member_count = generation.members.len() as f64;
        let calls_per_member = generation.call_count as f64 / member_count;
        let distances = || generation.members.iter().map(|member| member.distance);
        let count_within_target = distances()
            .filter(|&distance| distance <= target_tolerance)
            .count();
        // With tied distances the quantile may equal the tolerance, which must still decrease.
        let next_lower_distance = distances()
            .filter(|&distance| distance < generation.tolerance)
            .reduce(f64::max)
            .unwrap_or(target_tolerance);
        generation.retain_nearest(
            (TOLERANCE_QUANTILE * member_count) as usize,
            target_tolerance,
        );
        tolerance = generation
            .tolerance
            .min(next_lower_distance)
            .max(target_tolerance);
        *proposal = build_proposal(sampler, &generation)?;

        let predicted_calls = calls_per_member / TOLERANCE_QUANTILE * (size + final_count) as f64;
        if tolerance <= target_tolerance
            || count_within_target as f64 >= FINAL_ACCEPTANCE * member_count
            || predicted_calls >= (budget - sampler.call_count()) as f64
        {
            break;
        }
    }
    Ok(generation_count)
}
