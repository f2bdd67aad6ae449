//! Recovery of a mode that every run lost.
//!
//! A narrow mode can have negligible mass at an intermediate temperature, so that resampling
//! removes it from every run. Optimization from prior draws still finds it. Its mass is estimated
//! by importance sampling, and each run is given particles in proportion.

use std::f64::consts::TAU;

use rand::seq::SliceRandom;

use super::evidence::pool_log_evidence;
use super::reconcile::MIN_SIGNIFICANT_COUNT;
use crate::infer::optimize::{
    LocalSearch, Mode, SearchResult, collect_distinct_modes, run_searches,
};
use crate::infer::output::TraceAssembler;
use crate::infer::population::{FINAL_TARGET_CORRELATION, MutationContext, Particle, SmcRun};
use crate::infer::weights::Weights;
use crate::lower::{CompiledDensity, LoweredModel};
use crate::math::quadrature::log_sum_exp;
use crate::math::simd::LANES;
use crate::math::vector::dot;
use crate::math::{Rng, variates};
use crate::runtime::{Executor, Interrupt, Stopped};
use crate::trace::WarningKind;

/// This many searches find a mode whose basin has 5% of the prior mass with probability
/// `1 - 0.95^64 = 0.96`.
pub(super) const SEARCH_COUNT: usize = 64;

// The remaining constants are heuristics.

/// Coarse optima that are within this many standard deviations are the same mode.
const SAME_MODE_DISTANCE: f64 = 1.0;
/// The number of draws in the first estimate of a mode's mass, which screens out most modes.
const PILOT_DRAW_COUNT: usize = 200;
/// A mode is lost if it has at most this fraction of its expected number of particles.
const LOST_PARTICLE_FRACTION: f64 = 0.01;
/// With a lower effective sample size, as a fraction of the draws, a mode's mass is unreliable.
const MIN_ESS_FRACTION: f64 = 0.1;
/// The proposal's standard deviations exceed the Laplace approximation's by this fraction, over the
/// square root of the dimension, so that the variance of the weights does not grow with it.
const SCALE_INFLATION: f64 = 0.7;

/// Searches the continuous coordinates, with the discrete ones fixed.
struct ModeFinder {
    density: CompiledDensity,
    continuous_coordinates: Vec<usize>,
    discrete_coordinates: Vec<usize>,
}

/// A mode of the continuous coordinates, at one value of the discrete ones.
struct ConditionalMode<'a> {
    finder: &'a ModeFinder,
    discrete_values: Vec<f64>,
    mode: Mode,
}

struct WeightedDraw {
    particle: Particle,
    log_weight: f64,
}

fn select_coordinates(position: &[f64], indices: &[usize]) -> Vec<f64> {
    indices.iter().map(|&index| position[index]).collect()
}

/// The interquartile range of coordinate `index`, or 1 if that is zero or not finite.
fn estimate_scale(positions: &[Vec<f64>], index: usize) -> f64 {
    let mut values: Vec<f64> = positions.iter().map(|position| position[index]).collect();
    values.sort_unstable_by(f64::total_cmp);
    let range = values[3 * values.len() / 4] - values[values.len() / 4];
    if range.is_normal() { range } else { 1.0 }
}

impl ModeFinder {
    fn new(posterior: &LoweredModel) -> Self {
        let latents = posterior.model.latents();
        let (discrete, continuous): (Vec<usize>, _) =
            (0..latents.len()).partition(|&index| latents[index].support.is_discrete());
        let list_coordinates = |latents: &[usize]| {
            latents
                .iter()
                .flat_map(|&latent| posterior.sites[latent].range.clone())
                .collect()
        };
        Self {
            density: posterior.compile_density(&continuous, &posterior.log_density_terms(true)),
            continuous_coordinates: list_coordinates(&continuous),
            discrete_coordinates: list_coordinates(&discrete),
        }
    }

    /// The distinct modes that L-BFGS reaches from `prior_draws`.
    fn find_modes(
        &self,
        context: MutationContext,
        prior_draws: &[Vec<f64>],
    ) -> Result<Vec<ConditionalMode<'_>>, Interrupt> {
        let scale: Vec<f64> = self
            .continuous_coordinates
            .iter()
            .map(|&index| estimate_scale(prior_draws, index))
            .collect();
        let executor = Executor::new(
            Some(context.thread_count),
            prior_draws.len(),
            context.stop.clone(),
        )?;
        let mut evaluator = context.target.evaluator.clone();
        let mut states: Vec<Vec<f64>> = prior_draws
            .iter()
            .map(|draw| evaluator.round_discrete(draw).to_vec())
            .collect();
        let evaluation_cost = self.density.value_function().cost();
        let mut results = run_searches(&executor, &mut states, evaluation_cost, |state| {
            let mut density = Box::new(self.density.clone());
            density.set_fixed_inputs(state);
            let position = select_coordinates(state, &self.continuous_coordinates);
            let mut search = LocalSearch::new(density, position, scale.clone(), context.stop)?;
            search.run_coarse_lbfgs()?;
            Ok(SearchResult {
                search,
                outcome: select_coordinates(state, &self.discrete_coordinates),
            })
        })?;
        // Only optima at the same discrete values can be the same mode.
        let mut modes = Vec::new();
        while let Some(first) = results.first() {
            let discrete_values = first.outcome.clone();
            let group = results
                .extract_if(.., |result| result.outcome == discrete_values)
                .collect();
            let distinct_modes = collect_distinct_modes(group, SAME_MODE_DISTANCE, |search, _| {
                let laplace = search.estimate_laplace()?;
                Ok(laplace.or_else(|| Some(search.diagonal_approximation())))
            })?;
            for mode in distinct_modes {
                modes.push(ConditionalMode {
                    finder: self,
                    discrete_values: discrete_values.clone(),
                    mode,
                });
            }
        }
        Ok(modes)
    }
}

impl ConditionalMode<'_> {
    /// The squared Mahalanobis distance, which is infinite if the discrete coordinates differ.
    fn squared_distance(&self, position: &[f64]) -> f64 {
        let mut discrete = self
            .finder
            .discrete_coordinates
            .iter()
            .zip(&self.discrete_values);
        if discrete.any(|(&index, &value)| position[index].round() != value) {
            return f64::INFINITY;
        }
        let continuous = select_coordinates(position, &self.finder.continuous_coordinates);
        self.mode.approximation.squared_distance(&continuous)
    }

    /// The squared distance that bounds the mode's region: 5 standard deviations of a chi-squared
    /// variable above its mean, with a margin for few dimensions. A normal has less than 1e-4 of
    /// its mass outside.
    fn squared_radius(&self) -> f64 {
        let dimension = self.mode.approximation.dimension() as f64;
        dimension + 5.0 * (2.0 * dimension).sqrt() + 8.0
    }

    fn draw_position(&self, scale_factor: f64, rng: &mut Rng) -> Vec<f64> {
        let ModeFinder {
            continuous_coordinates,
            discrete_coordinates,
            ..
        } = self.finder;
        let mut continuous = vec![0.0; continuous_coordinates.len()];
        self.mode
            .approximation
            .draw(rng, scale_factor, &mut continuous);
        let mut position = vec![0.0; continuous.len() + discrete_coordinates.len()];
        for (&index, value) in continuous_coordinates.iter().zip(continuous) {
            position[index] = value;
        }
        for (&index, value) in discrete_coordinates.iter().zip(&self.discrete_values) {
            position[index] = value + (variates::uniform(rng) - 0.5);
        }
        position
    }

    /// Importance samples the mode's region. The mean weight estimates its unnormalized mass.
    fn draw_weighted(
        &self,
        context: MutationContext,
        count: usize,
        rng: &mut Rng,
    ) -> Result<Vec<WeightedDraw>, Stopped> {
        let approximation = &self.mode.approximation;
        let dimension = approximation.dimension() as f64;
        let scale_factor = 1.0 + SCALE_INFLATION / dimension.sqrt();
        let mut particles: Vec<Particle> = (0..count)
            .map(|_| Particle::new(self.draw_position(scale_factor, rng)))
            .collect();
        let mut evaluator = context.target.evaluator.clone();
        for batch in particles.chunks_mut(LANES) {
            context.stop.check()?;
            evaluator.evaluate_batch(batch);
        }
        let log_normalizer =
            approximation.log_determinant() + dimension * (scale_factor * TAU.sqrt()).ln();
        let attach_weight = |particle: Particle| {
            let squared_distance = self.squared_distance(&particle.position);
            let log_weight = if squared_distance < self.squared_radius() {
                particle.log_posterior()
                    + log_normalizer
                    + 0.5 * squared_distance / (scale_factor * scale_factor)
            } else {
                f64::NEG_INFINITY
            };
            WeightedDraw {
                particle,
                log_weight,
            }
        };
        Ok(particles.into_iter().map(attach_weight).collect())
    }

    /// Whether `draws` imply many particles in the mode's region, where `runs` have almost none.
    fn is_lost(&self, runs: &[SmcRun], draws: &[WeightedDraw]) -> bool {
        let log_mass =
            log_sum_exp(draws.iter().map(|draw| draw.log_weight)) - (draws.len() as f64).ln();
        let particles = || runs.iter().flat_map(|run| &run.particles);
        let expected_count =
            particles().count() as f64 / (1.0 + (pool_log_evidence(runs) - log_mass).exp());
        let mut inside = particles()
            .filter(|particle| self.squared_distance(&particle.position) < self.squared_radius());
        expected_count >= MIN_SIGNIFICANT_COUNT as f64
            && inside
                .nth((LOST_PARTICLE_FRACTION * expected_count) as usize)
                .is_none()
    }
}

/// Searches for modes that every run lost, and adds them to the particles and the evidence.
pub(super) fn recover_lost_modes(
    context: MutationContext,
    posterior: &LoweredModel,
    runs: &mut [SmcRun],
    rng: &mut Rng,
    output: &mut TraceAssembler,
) -> Result<(), Interrupt> {
    let finder = ModeFinder::new(posterior);
    if finder.continuous_coordinates.is_empty() || !context.target.has_likelihood {
        return Ok(());
    }
    let particle_count = runs[0].particles.len();
    let mut recovered_count = 0;
    let mut min_ess_fraction = 1f64;
    for mode in finder.find_modes(context, &runs[0].prior_draws)? {
        if !mode.is_lost(runs, &mode.draw_weighted(context, PILOT_DRAW_COUNT, rng)?) {
            continue;
        }
        let draws = mode.draw_weighted(context, particle_count * runs.len(), rng)?;
        if mode.is_lost(runs, &draws) {
            let weights = Weights::from_log_weights(draws.iter().map(|draw| draw.log_weight));
            min_ess_fraction =
                min_ess_fraction.min(weights.effective_sample_size() / draws.len() as f64);
            recovered_count += 1;
            for (run, draws) in runs.iter_mut().zip(draws.chunks(particle_count)) {
                merge_weighted_draws(run, draws, rng);
            }
        }
    }
    if recovered_count == 0 {
        return Ok(());
    }
    for (index, run) in runs.iter_mut().enumerate() {
        let mut kernel = context.build_kernel(index, particle_count, rng)?;
        kernel.mutate(&mut run.particles, 1.0, FINAL_TARGET_CORRELATION)?;
        run.evaluation_count += kernel.evaluation_count();
    }
    let finding = format!(
        "Optimisation from prior draws found modes that every run had lost ({recovered_count})"
    );
    if min_ess_fraction < MIN_ESS_FRACTION {
        let message = format!(
            "{finding}. They are too far from normal for importance sampling, so neither their \
             weights nor the evidence are reliable. Use more particles."
        );
        output.add_warning(WarningKind::Sampler, message);
    } else {
        output.add_note(format!(
            "{finding}. The draws and the evidence include them."
        ));
    }
    Ok(())
}

/// Adds to `run` a region in which it has no particles, from as many `draws` as it has particles.
fn merge_weighted_draws(run: &mut SmcRun, draws: &[WeightedDraw], rng: &mut Rng) {
    let count = run.particles.len();
    let log_weights = std::iter::repeat_n(run.log_evidence, count)
        .chain(draws.iter().map(|draw| draw.log_weight));
    let weights = Weights::from_log_weights(log_weights);
    let (old_weights, new_weights) = weights.normalized.split_at(count);
    let old_mass: f64 = old_weights.iter().sum();
    let new_mass: f64 = new_weights.iter().sum();
    run.min_variance = old_mass * old_mass * run.min_variance + dot(new_weights, new_weights)
        - new_mass * new_mass / count as f64;
    // The evidence is the sum of the two halves' mean weights, which is twice the overall mean.
    run.log_evidence = weights.log_mean + 2f64.ln();
    let select_particle = |index: usize| match run.particles.get(index) {
        Some(particle) => particle.clone(),
        None => draws[index - count].particle.clone(),
    };
    run.particles = weights
        .resample(count, rng)
        .into_iter()
        .map(select_particle)
        .collect();
    // Each half of the population must have every mode, since the other's proposal is fitted to it.
    run.particles.shuffle(rng);
}
