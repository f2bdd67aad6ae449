//! Proposals fitted to a population: a Gaussian mixture, and differential-evolution steps.

use std::collections::VecDeque;

use rand::RngExt;
use smallvec::SmallVec;

use super::cluster::{Cluster, CoordinateBuffer};
use crate::math::{Rng, variates};

/// The random-walk scale that is optimal for a normal target is this over the square root of the
/// dimension (Roberts, Gelman and Gilks 1997).
const OPTIMAL_RANDOM_WALK_SCALE: f64 = 2.38;
/// A term that is this far below the largest, on the log scale, is about to underflow.
const NEGLIGIBLE_LOG_RATIO: f64 = 700.0;

// The remaining constants are heuristics.

/// It bounds the time to fit a mixture and to evaluate its density.
pub(crate) const MAX_COMPONENT_COUNT: usize = 24;
/// A smaller cluster is proposed as if it had this fraction of the points, so that a mode of low
/// mass gains particles before resampling loses it.
const MIN_COMPONENT_FRACTION: f64 = 0.05;
/// With this probability a draw has its scale multiplied by `DEFENSIVE_SCALE`. Such a defensive
/// mixture (Hesterberg 1995) limits the importance weights in the tails.
const DEFENSIVE_PROBABILITY: f64 = 0.05;
const DEFENSIVE_SCALE: f64 = 2.5;
/// The standard deviation of a coordinate in which all the points are equal.
const DEGENERATE_SCALE: f64 = 1e-6;
/// With fewer members for each dimension, their differences may not span the space.
const MIN_SPANNING_MEMBERS_PER_DIMENSION: usize = 4;

/// A mixture with one normal component for each cluster of a set of points.
pub(crate) struct GaussianMixture<'a> {
    components: Vec<Cluster<'a>>,
    probabilities: Vec<f64>,
    /// The factor on the fitted standard deviations in [`draw`](Self::draw).
    scale_factor: f64,
    /// The weight of a component's defensive part, over its relative volume.
    defensive_coefficient: f64,
}

impl<'a> GaussianMixture<'a> {
    /// Splits `points` in two, recursively, while that improves the fit. They are equally
    /// weighted, and there must be at least one.
    pub(crate) fn fit(points: Vec<&'a [f64]>, scale_factor: f64) -> Self {
        let point_count = points.len() as f64;
        let dimension = points[0].len();
        let root = Cluster::fit(points, &vec![DEGENERATE_SCALE; dimension], 0.0);
        let mut pending = VecDeque::from([root]);
        let mut components = Vec::new();
        while let Some(cluster) = pending.pop_front() {
            if components.len() + pending.len() + 2 <= MAX_COMPONENT_COUNT
                && let Some(halves) = cluster.split()
            {
                pending.extend(halves);
            } else {
                components.push(cluster);
            }
        }
        let weight = |cluster: &Cluster| {
            (cluster.members.len() as f64).max(MIN_COMPONENT_FRACTION * point_count)
        };
        for component in &mut components {
            component.log_coefficient =
                weight(component).ln() - component.gaussian.log_determinant();
        }
        let total_weight: f64 = components.iter().map(weight).sum();
        let probabilities = components
            .iter()
            .map(|component| weight(component) / total_weight)
            .collect();
        Self {
            components,
            probabilities,
            scale_factor,
            defensive_coefficient: DEFENSIVE_PROBABILITY
                * DEFENSIVE_SCALE.powi(-(dimension as i32)),
        }
    }

    pub(crate) fn has_multiple_components(&self) -> bool {
        self.components.len() > 1
    }

    /// The index of the component with the greatest weighted density at `position`.
    pub(crate) fn find_component(&self, position: &[f64]) -> usize {
        self.components
            .iter()
            .map(|component| component.log_density(position))
            .enumerate()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map_or(0, |(index, _)| index)
    }

    /// The greatest weighted log density of any component as it was fitted, up to a constant.
    pub(crate) fn max_component_log_density(&self, position: &[f64]) -> f64 {
        self.components
            .iter()
            .map(|component| component.log_density(position))
            .fold(f64::NEG_INFINITY, f64::max)
    }

    /// Writes an independent draw to `position`.
    pub(crate) fn draw(&self, rng: &mut Rng, position: &mut [f64]) {
        let component = self.draw_component(rng);
        let scale_factor = if variates::uniform(rng) < DEFENSIVE_PROBABILITY {
            DEFENSIVE_SCALE * self.scale_factor
        } else {
            self.scale_factor
        };
        let whitened: CoordinateBuffer = position
            .iter()
            .map(|_| scale_factor * variates::normal(rng))
            .collect();
        component.gaussian.unwhiten(&whitened, position);
    }

    /// The log density of [`draw`](Self::draw), up to a constant.
    pub(crate) fn log_density(&self, position: &[f64]) -> f64 {
        struct Exponents {
            main: f64,
            defensive: f64,
        }
        let compute_exponents = |component: &Cluster| {
            let energy = 0.5 * component.squared_distance(position)
                / (self.scale_factor * self.scale_factor);
            Exponents {
                main: component.log_coefficient - energy,
                defensive: component.log_coefficient - energy / (DEFENSIVE_SCALE * DEFENSIVE_SCALE),
            }
        };
        let exponents: SmallVec<Exponents, MAX_COMPONENT_COUNT> =
            self.components.iter().map(compute_exponents).collect();
        let max_exponent = exponents
            .iter()
            .fold(f64::MIN, |max, exponents| max.max(exponents.defensive));
        let scaled_density: f64 = exponents
            .iter()
            .filter(|exponents| exponents.defensive > max_exponent - NEGLIGIBLE_LOG_RATIO)
            .map(|Exponents { main, defensive }| {
                (1.0 - DEFENSIVE_PROBABILITY) * (main - max_exponent).exp()
                    + self.defensive_coefficient * (defensive - max_exponent).exp()
            })
            .sum();
        max_exponent + scaled_density.ln()
    }

    /// Writes a symmetric proposal from `current`: a differential-evolution step (ter Braak 2006)
    /// along the difference of two members of one cluster, which suits any scale and tail. A
    /// `step_size` of 1 is optimal for a normal target.
    pub(crate) fn propose_step(
        &self,
        rng: &mut Rng,
        step_size: f64,
        current: &[f64],
        proposed: &mut [f64],
    ) {
        let Cluster {
            members, gaussian, ..
        } = self.draw_component(rng);
        let first = members[rng.random_range(0..members.len())];
        let second = members[rng.random_range(0..members.len())];
        let dimension = current.len();
        let jitter = 0.5 + variates::uniform(rng);
        // The difference has twice the variance of a member.
        let factor =
            step_size * jitter * OPTIMAL_RANDOM_WALK_SCALE / (2.0 * dimension as f64).sqrt();
        let needs_noise = members.len() < MIN_SPANNING_MEMBERS_PER_DIMENSION * dimension;
        for (index, coordinate) in proposed.iter_mut().enumerate() {
            let noise = if needs_noise || first[index] == second[index] {
                gaussian.scale[index] * (variates::uniform(rng) - 0.5)
            } else {
                0.0
            };
            *coordinate = current[index] + factor * (first[index] - second[index] + noise);
        }
    }

    fn draw_component(&self, rng: &mut Rng) -> &Cluster<'a> {
        &self.components[variates::categorical(rng, &self.probabilities)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::stream;

    /// 500 draws from a unit normal at each of `centers`, in one dimension.
    fn draw_points(centers: &[f64]) -> Vec<[f64; 1]> {
        let mut rng = stream(1, 0);
        (0..500 * centers.len())
            .map(|index| [centers[index % centers.len()] + variates::normal(&mut rng)])
            .collect()
    }

    fn fit_mixture(points: &[[f64; 1]]) -> GaussianMixture<'_> {
        GaussianMixture::fit(points.iter().map(|point| &point[..]).collect(), 1.0)
    }

    #[test]
    fn fit_has_one_component_for_each_separated_mode() {
        for centers in [&[0.0][..], &[-10.0, 10.0], &[-30.0, 0.0, 50.0]] {
            assert_eq!(
                fit_mixture(&draw_points(centers)).components.len(),
                centers.len()
            );
        }
    }

    #[test]
    fn log_density_is_that_of_the_draws() {
        const DRAW_COUNT: usize = 100_000;
        let points = draw_points(&[-10.0, 10.0]);
        let mixture = fit_mixture(&points);
        // The midpoint rule, from -40 to `end`.
        let integrate = |end: f64| -> f64 {
            (0..8000)
                .map(|index| -40.0 + 0.01 * (f64::from(index) + 0.5))
                .filter(|&value| value < end)
                .map(|value| mixture.log_density(&[value]).exp())
                .sum()
        };
        let mut rng = stream(2, 0);
        let mut draws = vec![[0.0]; DRAW_COUNT];
        for draw in &mut draws {
            mixture.draw(&mut rng, draw);
        }
        for end in [-14.0, -11.0, 0.0, 12.0] {
            let expected = integrate(end) / integrate(40.0);
            let actual =
                draws.iter().filter(|draw| draw[0] < end).count() as f64 / DRAW_COUNT as f64;
            let standard_error = (expected * (1.0 - expected) / DRAW_COUNT as f64).sqrt();
            assert!(
                (actual - expected).abs() < 4.0 * standard_error,
                "{end}: {actual}, {expected}"
            );
        }
    }
}
