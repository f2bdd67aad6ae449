//! Importance-sampling estimates of the mass of regions.

use super::context::evaluate_or_reject;
use super::mixture::{MixturePoint, RegionMixture};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::Objective;
use crate::math::Rng;
use crate::math::quadrature::log_sum_exp;
use crate::runtime::Stopped;

/// The number of draws from each region. A well-fitted region's mass is then known to about 10%.
const DRAW_COUNT: usize = 64;
/// The number of EM iterations that divide the mass between overlapping regions.
const WEIGHT_ITERATIONS: usize = 5;

/// One draw from a Gaussian proposal.
#[derive(Clone)]
pub(super) struct WeightedDraw {
    pub position: Vec<f64>,
    pub log_density: f64,
    /// The log of the posterior density over the proposal's.
    pub log_weight: f64,
}

/// A Gaussian proposal, with draws from it.
#[derive(Clone)]
pub(super) struct ImportanceSample {
    pub gaussian: GaussianApprox,
    pub draws: Vec<WeightedDraw>,
}

impl ImportanceSample {
    pub(super) fn draw(
        objective: &mut Objective,
        gaussian: GaussianApprox,
        rng: &mut Rng,
    ) -> Result<Self, Stopped> {
        let log_determinant = gaussian.log_determinant();
        let mut scratch = vec![0.0; gaussian.dimension()];
        let mut draws = Vec::with_capacity(DRAW_COUNT);
        for _ in 0..DRAW_COUNT {
            let mut position = scratch.clone();
            let squared_distance = gaussian.draw(rng, 1.0, &mut position);
            let log_density = evaluate_or_reject(objective, &position, &mut scratch)?;
            draws.push(WeightedDraw {
                position,
                log_density,
                log_weight: log_density + 0.5 * squared_distance + log_determinant,
            });
        }
        Ok(Self { gaussian, draws })
    }

    /// The log of an unbiased estimate of the mass of the set in which `is_included` holds.
    ///
    /// By Markov's inequality it is seldom much too high. It is too low if the proposal is poor.
    pub(super) fn estimate_log_mass(&self, is_included: impl Fn(&WeightedDraw) -> bool) -> f64 {
        let included = self
            .draws
            .iter()
            .filter(|draw| draw.log_weight.is_finite() && is_included(draw));
        let log_weights: Vec<f64> = included.map(|draw| draw.log_weight).collect();
        compute_log_sum(&log_weights) - (self.draws.len() as f64).ln()
    }

    /// The evidence lower bound, over the draws with nonzero density: higher for a better fit.
    pub(super) fn estimate_lower_bound(&self) -> f64 {
        let log_weights = || {
            self.draws
                .iter()
                .map(|draw| draw.log_weight)
                .filter(|log| log.is_finite())
        };
        let count = log_weights().count() as f64;
        log_weights().sum::<f64>() / count.max(1.0) + (count / self.draws.len() as f64).ln()
    }

    /// Whether more than a stray draw has zero density.
    pub(super) fn has_zero_density(&self) -> bool {
        self.draws
            .iter()
            .filter(|draw| !draw.log_density.is_finite())
            .count()
            > 1
    }

    /// The position of a draw selected in proportion to its weight, if any has a finite density.
    pub(super) fn resample(&self, rng: &mut Rng) -> Option<&[f64]> {
        // The Gumbel-max trick.
        let keys = self.draws.iter().map(|draw| {
            (
                draw.log_weight - (-crate::math::variates::uniform(rng).ln()).ln(),
                draw,
            )
        });
        let (_, draw) = keys
            .filter(|(key, _)| key.is_finite())
            .max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(&draw.position)
    }
}

/// Like `log_sum_exp`, but minus infinity if there are no terms.
fn compute_log_sum(terms: &[f64]) -> f64 {
    if terms.is_empty() {
        f64::NEG_INFINITY
    } else {
        log_sum_exp(terms.iter().copied())
    }
}

/// Divides the posterior's mass between the regions of `samples`, and returns each one's log mass.
///
/// All draws are weighted against the equal mixture of the proposals (Veach and Guibas 1995), and
/// the weights of the mixture are then fitted by EM (Cappé, Douc, Guillin, Marin and Robert 2008).
pub(super) fn estimate_log_masses(samples: &[&ImportanceSample]) -> Vec<f64> {
    let proposal = RegionMixture::new(samples.iter().map(|sample| (sample.gaussian.clone(), 0.0)));
    let draws = samples
        .iter()
        .flat_map(|sample| &sample.draws)
        .filter(|draw| draw.log_density.is_finite());
    let log_draw_count = ((samples.len() * DRAW_COUNT) as f64).ln();
    let mut point = MixturePoint::default();
    let evaluated: Vec<(f64, Vec<f64>)> = draws
        .map(|draw| {
            proposal.evaluate(&draw.position, &mut point);
            (
                draw.log_density - point.log_density - log_draw_count,
                point.responsibilities.clone(),
            )
        })
        .collect();
    let offset = evaluated
        .iter()
        .map(|(log_weight, _)| *log_weight)
        .fold(f64::NEG_INFINITY, f64::max);

    // Masses relative to `exp(offset)`. The floor keeps every logarithm finite.
    let mut masses = vec![1.0; samples.len()];
    for _ in 0..WEIGHT_ITERATIONS {
        let mut updated = vec![f64::MIN_POSITIVE; samples.len()];
        for (log_weight, likelihoods) in &evaluated {
            let total = crate::math::vector::dot(likelihoods, &masses);
            let weight = (log_weight - offset).exp();
            for ((mass, old_mass), likelihood) in updated.iter_mut().zip(&masses).zip(likelihoods) {
                *mass += weight * (old_mass * likelihood / total);
            }
        }
        masses = updated;
    }
    masses.iter().map(|mass| mass.ln() + offset).collect()
}
