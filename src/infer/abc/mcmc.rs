//! ABC-MCMC (Marjoram, Molitor, Plagnol and Tavaré 2003), with early rejection: a proposal that the
//! prior ratio rejects is never simulated (Picchini 2014).

use super::generation::{AcceptedDraw, Generation, MIN_TAIL_ESS_FRACTION};
use super::sampler::{AbcSampler, Worker};
use super::schedule::build_proposal;
use crate::infer::kernel::metropolis_accept;
use crate::infer::population::{GaussianMixture, Particle};
use crate::math::Rng;
use crate::runtime::{Interrupt, StopCondition};
use crate::stats::ess_tail;

// These constants are heuristics, which trade simulations against autocorrelation.

/// The thinning allows for about this many accepted simulations between stored draws.
pub(super) const ACCEPTANCES_PER_DRAW: usize = 2;
const MAX_DOUBLING_COUNT: usize = 3;
/// The size of a local step, relative to the optimum for a normal with the proposal's scale.
const STEP_SIZE: f64 = 0.5;

pub(super) struct McmcResult {
    pub chains: Vec<Vec<AcceptedDraw>>,
    pub thinning: usize,
}

struct ChainState {
    current: AcceptedDraw,
    rng: Rng,
}

/// The transition kernel, and the length of one segment of each chain.
struct Segment<'a> {
    mixture: &'a GaussianMixture<'a>,
    stop: &'a StopCondition,
    tolerance: f64,
    draw_count: usize,
    /// The number of iterations for each stored draw.
    thinning: usize,
}

/// Runs chains from members of `generation`, which need no warm-up, at its tolerance.
///
/// A chain can stick in the tails, where few simulations are accepted. While the tail ESS is low
/// and `budget` allows, the length and the thinning are doubled.
pub(super) fn run_chains(
    sampler: &mut AbcSampler,
    generation: &Generation,
    chain_count: usize,
    draw_count: usize,
    budget: usize,
) -> Result<McmcResult, Interrupt> {
    let total_draw_count = chain_count * draw_count;
    let thinning = (ACCEPTANCES_PER_DRAW * generation.call_count)
        .div_ceil(generation.members.len())
        .min((budget - sampler.call_count()) / total_draw_count);
    let proposal = build_proposal(sampler, generation)?;
    let mixture = proposal
        .fit_mixture()
        .expect("a completed generation has members");
    let initial_indices = generation
        .compute_weights()
        .resample(chain_count, &mut sampler.next_rng());
    let mut states: Vec<ChainState> = initial_indices
        .into_iter()
        .map(|index| ChainState {
            current: generation.members[index].clone(),
            rng: sampler.next_rng(),
        })
        .collect();
    let mut segment = Segment {
        mixture: &mixture,
        stop: sampler.stop_condition(),
        tolerance: generation.tolerance,
        draw_count,
        thinning,
    };
    let mut chains = segment.run(sampler, &mut states)?;
    for _ in 0..MAX_DOUBLING_COUNT {
        if total_draw_count * segment.thinning > budget - sampler.call_count()
            || !has_low_tail_ess(&chains, sampler.target.dimension)
        {
            break;
        }
        for (chain, extension) in chains.iter_mut().zip(segment.run(sampler, &mut states)?) {
            *chain = chain
                .drain(..)
                .chain(extension)
                .skip(1)
                .step_by(2)
                .collect();
        }
        segment.thinning *= 2;
    }
    Ok(McmcResult {
        chains,
        thinning: segment.thinning,
    })
}

fn has_low_tail_ess(chains: &[Vec<AcceptedDraw>], dimension: usize) -> bool {
    let min_ess = MIN_TAIL_ESS_FRACTION * (chains.len() * chains[0].len()) as f64;
    (0..dimension).any(|coordinate| {
        let values: Vec<Vec<f64>> = chains
            .iter()
            .map(|chain| {
                chain
                    .iter()
                    .map(|draw| draw.particle.position[coordinate])
                    .collect()
            })
            .collect();
        ess_tail(&values).is_ok_and(|ess| ess < min_ess)
    })
}

impl Segment<'_> {
    /// Returns the next draws of each chain.
    fn run(
        &self,
        sampler: &AbcSampler,
        states: &mut [ChainState],
    ) -> Result<Vec<Vec<AcceptedDraw>>, Interrupt> {
        sampler.executor.try_map(states, f64::INFINITY, |state| {
            let mut worker = sampler.build_worker();
            let mut trial = state.current.particle.clone();
            let mut draws = Vec::with_capacity(self.draw_count);
            for draw_index in 0..self.draw_count {
                let mut iterations = draw_index * self.thinning..(draw_index + 1) * self.thinning;
                let result = iterations
                    .try_for_each(|iteration| self.step(iteration, state, &mut trial, &mut worker));
                worker.flush_call_count();
                result?;
                draws.push(state.current.clone());
            }
            Ok(draws)
        })
    }

    /// Makes one transition. Independence proposals alternate with local steps. `trial` is scratch.
    fn step(
        &self,
        iteration: usize,
        state: &mut ChainState,
        trial: &mut Particle,
        worker: &mut Worker,
    ) -> Result<(), Interrupt> {
        self.stop.check()?;
        let ChainState { current, rng } = state;
        let position = &current.particle.position;
        let log_proposal_ratio = if iteration.is_multiple_of(2) {
            self.mixture.draw(rng, &mut trial.position);
            self.mixture.log_density(position) - self.mixture.log_density(&trial.position)
        } else {
            self.mixture
                .propose_step(rng, STEP_SIZE, position, &mut trial.position);
            0.0
        };
        worker.evaluator.evaluate_batch(std::slice::from_mut(trial));
        let log_ratio =
            trial.log_posterior() - current.particle.log_posterior() + log_proposal_ratio;
        if metropolis_accept(rng, log_ratio) {
            let distance = worker.simulate_distance(&trial.position, rng)?;
            if distance <= self.tolerance {
                std::mem::swap(&mut current.particle, trial);
                current.distance = distance;
            }
        }
        Ok(())
    }
}
