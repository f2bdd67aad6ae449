//! Gibbs sampling by enumeration: each element is drawn from its exact full conditional.

use std::sync::Arc;

use rand::RngExt;

use super::density::sum_group_factors;
use crate::infer::density::Density;
use crate::infer::kernel::{ChainState, TransitionKernel};
use crate::lower::{DiscreteBlock, Factors, max_value_count};
use crate::math::Rng;

/// A draw from the candidates added so far, in proportion to their densities: weighted reservoir
/// sampling, with a streaming log-sum-exp.
#[derive(Clone, Copy)]
struct ReservoirSample {
    value: f64,
    log_density: f64,
    max_log_density: f64,
    /// The sum of the densities, relative to the maximum.
    total_weight: f64,
}

impl ReservoirSample {
    /// The sample keeps `fallback_value` if no candidate has a finite log density.
    fn new(fallback_value: f64) -> Self {
        Self {
            value: fallback_value,
            log_density: 0.0,
            max_log_density: f64::NEG_INFINITY,
            total_weight: 0.0,
        }
    }

    #[inline]
    fn add_candidate(&mut self, value: f64, log_density: f64, rng: &mut Rng) {
        if !log_density.is_finite() {
            return;
        }
        let difference = log_density - self.max_log_density;
        let is_first = self.total_weight == 0.0;
        let ratio = if is_first {
            0.0
        } else {
            (-difference.abs()).exp()
        };
        let (weight, previous_weight) = if difference > 0.0 {
            (1.0, self.total_weight * ratio)
        } else {
            (ratio, self.total_weight)
        };
        self.max_log_density = self.max_log_density.max(log_density);
        self.total_weight = previous_weight + weight;
        let is_selected = is_first || rng.random::<f64>() * self.total_weight < weight;
        // Selects rather than a branch, which would be unpredictable.
        self.value = if is_selected { value } else { self.value };
        self.log_density = if is_selected {
            log_density
        } else {
            self.log_density
        };
    }
}

/// Updates every element of a block whose supports are small.
pub(super) struct GibbsKernel {
    block: Arc<DiscreteBlock>,
    /// For each color, the size of the largest support among its elements.
    support_sizes: Vec<usize>,
    position: Vec<f64>,
    log_density: f64,
    /// One for each element of the current color.
    samples: Vec<ReservoirSample>,
}

impl GibbsKernel {
    pub(super) fn new(block: Arc<DiscreteBlock>) -> Self {
        let limits = &block.bounds;
        let support_sizes = block
            .colors
            .iter()
            .map(|groups| {
                max_value_count(groups.iter().map(|group| &limits[group.elements.start])) as usize
            })
            .collect();
        Self {
            support_sizes,
            position: vec![0.0; limits.len()],
            log_density: 0.0,
            samples: Vec::new(),
            block,
        }
    }
}

impl TransitionKernel<Factors> for GibbsKernel {
    type Info = ();
    type Feedback = ();

    fn set_position(&mut self, _: &mut Factors, position: &[f64]) {
        self.position.copy_from_slice(position);
    }

    fn step(&mut self, density: &mut Factors, rng: &mut Rng) {
        let Self {
            block,
            support_sizes,
            position,
            log_density,
            samples,
        } = self;
        for (groups, &support_size) in block.colors.iter().zip(&*support_sizes) {
            samples.clear();
            samples.extend(
                groups
                    .iter()
                    .map(|group| ReservoirSample::new(position[group.elements.start])),
            );
            for offset in (0..support_size).map(|offset| offset as f64) {
                for index in groups.iter().map(|group| group.elements.start) {
                    let [lower, upper] = block.bounds[index];
                    position[index] = upper.min(lower + offset);
                }
                let factor_values = density.evaluate(position);
                for (group, sample) in groups.iter().zip(&mut *samples) {
                    let [lower, upper] = block.bounds[group.elements.start];
                    if lower + offset <= upper {
                        sample.add_candidate(
                            lower + offset,
                            sum_group_factors(group, factor_values),
                            rng,
                        );
                    }
                }
            }
            for (group, sample) in groups.iter().zip(&*samples) {
                position[group.elements.start] = sample.value;
            }
        }
        // If there is only one color, its groups partition the factors.
        *log_density = match block.colors.len() {
            1 => samples.iter().map(|sample| sample.log_density).sum(),
            _ => Density::log_density(density, position),
        };
    }

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &self.position,
            log_density: self.log_density,
            gradient: None,
        }
    }

    fn feedback(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reservoir_sample_frequencies_match_the_densities() {
        const DRAW_COUNT: f64 = 20_000.0;
        let probabilities = [0.0, 0.2, 0.5, 0.0, 0.05, 0.25f64];
        let mut rng = crate::math::stream(1, 0);
        let mut counts = [0.0f64; 6];
        for _ in 0..DRAW_COUNT as usize {
            let mut sample = ReservoirSample::new(0.0);
            for (index, probability) in probabilities.iter().enumerate() {
                // Without the running maximum, this offset would underflow.
                sample.add_candidate(index as f64, probability.ln() - 2000.0, &mut rng);
            }
            counts[sample.value as usize] += 1.0;
        }
        for (count, probability) in counts.into_iter().zip(probabilities) {
            let binomial_sd = (DRAW_COUNT * probability * (1.0 - probability)).sqrt();
            assert!(
                (count - DRAW_COUNT * probability).abs() <= 4.0 * binomial_sd,
                "{counts:?}"
            );
        }
    }
}
