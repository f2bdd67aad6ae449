//! The correlation of a population with its state before mutation, which decides when to stop.

use super::particle::Particle;
use crate::math::vector::dot;

/// Records each coordinate, and the log likelihood, of a population.
pub(super) struct DecorrelationMonitor {
    features: Vec<Feature>,
}

struct Feature {
    median: f64,
    /// The range from the first decile to the ninth.
    scale: f64,
    /// The standardized values before mutation.
    initial_values: Vec<f64>,
}

/// Coordinate `index` of each particle, or its log likelihood if `index` is the dimension.
fn feature_values(particles: &[Particle], index: usize) -> impl Iterator<Item = f64> {
    particles.iter().map(move |particle| {
        particle
            .position
            .get(index)
            .copied()
            .unwrap_or(particle.log_likelihood)
    })
}

impl Feature {
    fn new(particles: &[Particle], index: usize) -> Self {
        let mut values: Vec<f64> = feature_values(particles, index).collect();
        let [lower, median, upper] = [1, 5, 9].map(|decile| {
            let rank = decile * particles.len() / 10;
            *values.select_nth_unstable_by(rank, f64::total_cmp).1
        });
        let mut feature = Self {
            median,
            scale: (upper - lower).max(f64::MIN_POSITIVE),
            initial_values: Vec::new(),
        };
        feature.initial_values = feature.robust_standardize(feature_values(particles, index));
        feature
    }

    /// Maps `values` into (-1, 1), so that outliers cannot dominate a correlation, then centers
    /// them and scales them to unit length.
    fn robust_standardize(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut values: Vec<f64> = values
            .map(|value| (value - self.median) / (self.scale + (value - self.median).abs()))
            .collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        for value in &mut values {
            *value -= mean;
        }
        let norm = dot(&values, &values).sqrt();
        for value in &mut values {
            *value /= norm;
        }
        values
    }
}

impl DecorrelationMonitor {
    pub(super) fn new(particles: &[Particle]) -> Self {
        let dimension = particles[0].position.len();
        Self {
            features: (0..=dimension)
                .map(|index| Feature::new(particles, index))
                .collect(),
        }
    }

    /// The greatest correlation of any feature with its initial values. That of a constant feature
    /// is NaN, which `f64::max` ignores.
    pub(super) fn compute_max_correlation(&self, particles: &[Particle]) -> f64 {
        let correlations = self.features.iter().enumerate().map(|(index, feature)| {
            let values = feature.robust_standardize(feature_values(particles, index));
            dot(&feature.initial_values, &values)
        });
        correlations.fold(0.0, f64::max)
    }

    /// A bound on the maximum correlation that independent populations of `particle_count` show.
    /// The maximum of `n` standard normals is about `sqrt(2 ln n)`; the rest is a margin.
    pub(super) fn estimate_noise_floor(&self, particle_count: usize) -> f64 {
        let max_z_score = (2.0 * (self.features.len() as f64 + 2.0).ln()).sqrt();
        (1.0 + max_z_score) / (particle_count as f64).sqrt()
    }
}
