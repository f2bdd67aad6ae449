//! Particles, and the evaluation of their densities in SIMD batches.
//!
//! A discrete latent is dequantized: the integer `k` is uniform on `k ± 0.5`, so that the proposals
//! for continuous latents serve it too.

use crate::infer::weights::finite_or_neg_infinity;
use crate::lower::CompiledDensity;
use crate::math::simd::{LANES, Pack};

/// A position in the unconstrained space, with its densities.
#[derive(Clone)]
pub(crate) struct Particle {
    pub position: Vec<f64>,
    /// It includes the log Jacobians.
    pub log_prior: f64,
    pub log_likelihood: f64,
}

impl Particle {
    /// A particle whose densities are not yet evaluated.
    pub(crate) fn new(position: Vec<f64>) -> Self {
        Self {
            position,
            log_prior: f64::NAN,
            log_likelihood: f64::NAN,
        }
    }

    /// `inverse_temperature` is the exponent of the likelihood, and must be positive.
    pub(crate) fn tempered_log_density(&self, inverse_temperature: f64) -> f64 {
        self.log_prior + inverse_temperature * self.log_likelihood
    }

    pub(crate) fn log_posterior(&self) -> f64 {
        self.log_prior + self.log_likelihood
    }
}

/// The compiled prior and likelihood, with scratch space. Each thread has its own clone.
#[derive(Clone)]
pub(crate) struct ParticleEvaluator {
    pub(super) prior: CompiledDensity,
    likelihood: CompiledDensity,
    pub(super) discrete_coordinates: Vec<usize>,
    rounded_position: Vec<f64>,
    packs: Vec<Pack>,
}

impl ParticleEvaluator {
    pub(super) fn new(
        prior: CompiledDensity,
        likelihood: CompiledDensity,
        discrete_coordinates: Vec<usize>,
        dimension: usize,
    ) -> Self {
        Self {
            prior,
            likelihood,
            discrete_coordinates,
            rounded_position: Vec::new(),
            packs: vec![[0.0; LANES]; dimension],
        }
    }

    /// The cost-model estimate for the likelihood of one particle.
    pub(super) fn particle_cost(&self) -> f64 {
        match self.likelihood.batch_function() {
            Some(batch) => batch.cost() / LANES as f64,
            None => self.likelihood.value_function().cost(),
        }
    }

    /// Returns `position` with its discrete coordinates rounded to integers.
    pub(crate) fn round_discrete(&mut self, position: &[f64]) -> &[f64] {
        position.clone_into(&mut self.rounded_position);
        for &index in &self.discrete_coordinates {
            // Adding 0 turns -0 into 0.
            self.rounded_position[index] = position[index].round() + 0.0;
        }
        &self.rounded_position
    }

    /// Sets the densities of 1 to `LANES` particles. Outside the prior's support both are zero.
    pub(crate) fn evaluate_batch(&mut self, particles: &mut [Particle]) {
        let mut log_priors = None;
        let mut log_likelihoods = None;
        if particles.len() > 1 {
            self.pack_positions(particles);
            log_priors = self.prior.log_density_batch(&self.packs);
            log_likelihoods = self.likelihood.log_density_batch(&self.packs);
        }
        for (lane, particle) in particles.iter_mut().enumerate() {
            particle.log_prior = f64::NEG_INFINITY;
            particle.log_likelihood = f64::NEG_INFINITY;
            // A density with no batch program, such as a black box, is evaluated for each particle.
            if log_priors.is_none() || log_likelihoods.is_none() {
                self.round_discrete(&particle.position);
            }
            if particle.position.iter().all(|value| value.is_finite()) {
                particle.log_prior = finite_or_neg_infinity(match log_priors {
                    Some(pack) => pack[lane],
                    None => self.prior.log_density(&self.rounded_position),
                });
            }
            if particle.log_prior.is_finite() {
                particle.log_likelihood = finite_or_neg_infinity(match log_likelihoods {
                    Some(pack) => pack[lane],
                    None => self.likelihood.log_density(&self.rounded_position),
                });
            }
        }
    }

    /// Writes a particle's rounded position to each lane. Spare lanes repeat the last particle.
    fn pack_positions(&mut self, particles: &[Particle]) {
        for lane in 0..LANES {
            self.round_discrete(&particles[lane.min(particles.len() - 1)].position);
            for (pack, &value) in self.packs.iter_mut().zip(&self.rounded_position) {
                pack[lane] = value;
            }
        }
    }
}
