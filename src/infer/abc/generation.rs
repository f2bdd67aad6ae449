//! A generation: the weighted simulations from one proposal that are within a tolerance.

use crate::infer::population::Particle;
use crate::infer::weights::Weights;

/// The target effective sample size (ESS) of a generation, as a fraction of its requested size. It
/// is a heuristic, which trades simulations against Monte Carlo error.
const MIN_ESS_FRACTION: f64 = 0.6;
/// The same for the tails of each coordinate, where the weights are greatest. It has a margin over
/// 0.1, at which a trace of the default size warns.
pub(super) const MIN_TAIL_ESS_FRACTION: f64 = 0.15;
/// The probability of a tail, as in the tail ESS (Vehtari et al. 2021).
const TAIL_PROBABILITY: f64 = 0.05;

#[derive(Clone)]
pub(super) struct AcceptedDraw {
    pub particle: Particle,
    pub distance: f64,
    pub log_weight: f64,
}

#[derive(Clone)]
pub(super) struct Generation {
    /// In the order proposed. A completed generation has at least one.
    pub members: Vec<AcceptedDraw>,
    /// Every simulation within this distance is a member.
    pub tolerance: f64,
    pub call_count: usize,
}

impl Generation {
    pub(super) fn compute_weights(&self) -> Weights {
        Weights::from_log_weights(self.members.iter().map(|member| member.log_weight))
    }

    /// The factor by which the generation must grow to meet the ESS targets of `requested_size`.
    pub(super) fn estimate_growth_factor(&self, requested_size: usize) -> f64 {
        let weights = self.compute_weights();
        let mut factor = MIN_ESS_FRACTION / weights.effective_sample_size();
        let mut order: Vec<usize> = (0..self.members.len()).collect();
        let position = |member: usize| &self.members[member].particle.position;
        for coordinate in 0..position(0).len() {
            let value = |member: usize| position(member)[coordinate];
            order.sort_unstable_by(|&a, &b| value(a).total_cmp(&value(b)));
            let sorted_weights = order.iter().map(|&member| weights.normalized[member]);
            let tail_ess = estimate_tail_ess(sorted_weights.clone())
                .min(estimate_tail_ess(sorted_weights.rev()));
            factor = factor.max(MIN_TAIL_ESS_FRACTION / tail_ess);
        }
        requested_size as f64 * factor
    }

    /// The smallest distance that includes `count` members, or all if there are fewer.
    pub(super) fn find_distance_at_rank(&self, count: usize) -> f64 {
        let mut distances: Vec<f64> = self.members.iter().map(|member| member.distance).collect();
        let rank = count.clamp(1, self.members.len()) - 1;
        *distances.select_nth_unstable_by(rank, f64::total_cmp).1
    }

    /// Lowers the tolerance as far as `min_tolerance` while keeping `count` members.
    pub(super) fn retain_nearest(&mut self, count: usize, min_tolerance: f64) {
        let tolerance = self.find_distance_at_rank(count).max(min_tolerance);
        self.members.retain(|member| member.distance <= tolerance);
        self.tolerance = tolerance;
    }
}

/// The size of an equally weighted sample that estimates a tail probability as precisely. `weights`
/// are normalized, and ordered from the end of the tail.
fn estimate_tail_ess(weights: impl Iterator<Item = f64>) -> f64 {
    let mut mass = 0.0;
    let mut sum_of_squares = 0.0;
    for weight in weights {
        mass += weight;
        sum_of_squares += weight.powi(2);
        if mass >= TAIL_PROBABILITY {
            break;
        }
    }
    mass / sum_of_squares
}
