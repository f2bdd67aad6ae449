//! Adaptive likelihood tempering of one population, from the prior to the posterior (Del Moral,
//! Doucet and Jasra 2006; Jasra et al. 2011).

use super::mutation::{MutationContext, MutationKernel};
use super::particle::Particle;
use crate::infer::weights::Weights;
use crate::math::Rng;
use crate::runtime::Interrupt;
use crate::{Error, ErrorKind};

/// The effective sample size of each stage's weights, as a fraction of the particle count. A half
/// is the conventional choice.
const TARGET_ESS_FRACTION: f64 = 0.5;

// The remaining constants are heuristics.

/// The correlation with the positions before mutation at which a stage ends. It is lower in the
/// last stage, whose particles are the draws.
const TARGET_CORRELATION: f64 = 0.15;
pub(crate) const FINAL_TARGET_CORRELATION: f64 = 0.08;
/// The bisection for an increment ends when the ratio of its bounds is below this.
const INCREMENT_TOLERANCE_RATIO: f64 = 1.03;
const MAX_STAGE_COUNT: usize = 2000;
/// The limit on prior draws for each one that has a positive likelihood.
const MAX_PRIOR_DRAWS_PER_PARTICLE: usize = 1000;

/// A population at the posterior, with its estimate of the evidence.
pub(crate) struct SmcRun {
    pub particles: Vec<Particle>,
    /// The first positions of the initial population.
    pub prior_draws: Vec<Vec<f64>>,
    pub log_evidence: f64,
    /// The variance that `log_evidence` would have if every mutation mixed perfectly.
    pub min_variance: f64,
    pub stage_count: usize,
    pub evaluation_count: usize,
    /// The greatest correlation that the mutation of any stage left.
    pub residual_correlation: f64,
}

/// Tempers the population numbered `chain_index`, and keeps `prior_draw_count` of its initial
/// positions.
pub(crate) fn run_tempering(
    context: MutationContext,
    chain_index: usize,
    particle_count: usize,
    prior_draw_count: usize,
    rng: &mut Rng,
) -> Result<SmcRun, Interrupt> {
    let mut kernel = context.build_kernel(chain_index, particle_count, rng)?;
    let mut particles =
        draw_initial_population(&mut kernel, particle_count, context.target.dimension)?;
    // The prior probability that the likelihood is positive is the first factor of the evidence.
    let feasible_fraction = particles.len() as f64 / kernel.evaluation_count() as f64;
    particles.truncate(particle_count);
    let prior_draws = particles
        .iter()
        .take(prior_draw_count)
        .map(|particle| particle.position.clone())
        .collect();
    let mut run = SmcRun {
        particles,
        prior_draws,
        log_evidence: feasible_fraction.ln(),
        min_variance: (1.0 - feasible_fraction) / particle_count as f64,
        stage_count: 0,
        evaluation_count: 0,
        residual_correlation: 0.0,
    };

    let mut inverse_temperature = 0.0;
    while inverse_temperature < 1.0 {
        if run.stage_count == MAX_STAGE_COUNT {
            let message = format!(
                "after {MAX_STAGE_COUNT} stages the inverse temperature is only \
                 {inverse_temperature:e}; the likelihood may be unbounded, or the priors far too \
                 wide"
            );
            return Err(Error::new(ErrorKind::Convergence, message).into());
        }
        let max_increment = 1.0 - inverse_temperature;
        let increment = find_next_increment(&run.particles, max_increment);
        inverse_temperature = if increment == max_increment {
            1.0
        } else {
            inverse_temperature + increment
        };
        run.reweight_and_resample(increment, rng);
        let target_correlation = if inverse_temperature == 1.0 {
            FINAL_TARGET_CORRELATION
        } else {
            TARGET_CORRELATION
        };
        let correlation =
            kernel.mutate(&mut run.particles, inverse_temperature, target_correlation)?;
        run.residual_correlation = run.residual_correlation.max(correlation);
        run.stage_count += 1;
        if let Some(progress) = context.progress {
            progress.report(chain_index);
        }
    }
    run.evaluation_count = kernel.evaluation_count();
    Ok(run)
}

impl SmcRun {
    /// Raises the inverse temperature by `increment`, and updates the evidence.
    fn reweight_and_resample(&mut self, increment: f64, rng: &mut Rng) {
        let count = self.particles.len();
        let log_weights = self
            .particles
            .iter()
            .map(|particle| increment * particle.log_likelihood);
        let weights = Weights::from_log_weights(log_weights);
        self.log_evidence += weights.log_mean;
        self.min_variance +=
            (weights.effective_sample_size().recip() - (count as f64).recip()).max(0.0);
        let indices = weights.resample(count, rng);
        self.particles = indices
            .into_iter()
            .map(|index| self.particles[index].clone())
            .collect();
    }
}

/// Draws from the prior until at least `particle_count` draws have a positive likelihood, and
/// returns all that do.
fn draw_initial_population(
    kernel: &mut MutationKernel,
    particle_count: usize,
    dimension: usize,
) -> Result<Vec<Particle>, Interrupt> {
    let mut feasible = Vec::new();
    let mut draws = vec![Particle::new(vec![0.0; dimension]); particle_count];
    for _ in 0..MAX_PRIOR_DRAWS_PER_PARTICLE {
        kernel.draw_from_prior(&mut draws)?;
        feasible.extend(
            draws
                .iter()
                .filter(|draw| draw.log_likelihood.is_finite())
                .cloned(),
        );
        if feasible.len() >= particle_count {
            return Ok(feasible);
        }
    }
    let message = format!(
        "the likelihood is zero or NaN at all but {} of {} draws of the prior, too few for an \
         initial population; move the priors to where the data are possible, or use `sample()`",
        feasible.len(),
        kernel.evaluation_count()
    );
    Err(Error::new(ErrorKind::Start, message).into())
}

/// The largest increment of the inverse temperature, up to `max_increment`, whose weights have the
/// target effective sample size. It is found by bisection on the log scale.
fn find_next_increment(particles: &[Particle], max_increment: f64) -> f64 {
    let log_likelihoods = || particles.iter().map(|particle| particle.log_likelihood);
    let min = log_likelihoods().fold(f64::MAX, f64::min);
    let max = log_likelihoods().fold(f64::MIN, f64::max);
    let meets_target = |increment: f64| {
        let mut sum = 0.0;
        let mut sum_of_squares = 0.0;
        for log_likelihood in log_likelihoods() {
            let weight = (increment * (log_likelihood - max)).exp();
            sum += weight;
            sum_of_squares += weight * weight;
        }
        sum * sum >= TARGET_ESS_FRACTION * particles.len() as f64 * sum_of_squares
    };
    if meets_target(max_increment) {
        return max_increment;
    }
    // Weights within a factor of e of each other always meet the target.
    let mut lower = (max - min).recip().max(f64::MIN_POSITIVE);
    let mut upper = max_increment;
    while upper > INCREMENT_TOLERANCE_RATIO * lower {
        let middle = lower.sqrt() * upper.sqrt();
        if meets_target(middle) {
            lower = middle;
        } else {
            upper = middle;
        }
    }
    lower.min(max_increment)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn increment_is_the_largest_that_meets_the_target_ess() {
        for scale in [1.0, 1e6, 1e200] {
            let build_particle = |index| Particle {
                log_likelihood: -scale * f64::from(index),
                ..Particle::new(Vec::new())
            };
            let particles: Vec<Particle> = (0..100).map(build_particle).collect();
            let compute_ess = |increment: f64| {
                let log_weights = particles
                    .iter()
                    .map(|particle| increment * particle.log_likelihood);
                Weights::from_log_weights(log_weights).effective_sample_size()
            };
            let increment = find_next_increment(&particles, 1.0);
            assert!(compute_ess(increment) >= 50.0);
            assert!(compute_ess(INCREMENT_TOLERANCE_RATIO * increment) < 50.0);
            assert_eq!(
                find_next_increment(&particles, 0.5 * increment),
                0.5 * increment
            );
        }
    }
}
