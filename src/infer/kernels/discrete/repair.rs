//! Moves an initial state of zero density to discrete values that the data allow.
//!
//! A draw from the priors almost never does if the data force many elements, as a detection forces
//! presence. This is the min-conflicts heuristic (Minton et al. 1992), in which a conflict is a
//! factor that is not finite.

use std::sync::Arc;

use rand::RngExt;

use crate::lower::{DiscreteBlock, Factors, UpdateGroup, UpdateKind, max_value_count};
use crate::math::Rng;

/// A tie is broken at random, so each sweep resolves about half of the conflicts that need two
/// elements to change. This many are enough for a million of those.
const MAX_SWEEP_COUNT: usize = 40;
/// An element that is not enumerated tries distances that are powers of 2, up to `2^31`.
const DISTANCE_COUNT: usize = 32;

/// A discrete block, as a constraint on a state.
pub(crate) struct BlockConstraints {
    pub block: Arc<DiscreteBlock>,
    pub factors: Factors,
    /// The index in the state of each element.
    pub coordinates: Vec<usize>,
    /// Whether each element keeps its value, because the user gave it.
    pub is_fixed: Vec<bool>,
}

/// The best value so far for one element.
struct Candidate<'a> {
    group: &'a UpdateGroup,
    initial_value: f64,
    value: f64,
    conflict_count: usize,
    /// The number of values that have had `conflict_count` conflicts.
    tie_count: u32,
}

fn count_conflicts(group: &UpdateGroup, factor_values: &[f64]) -> usize {
    let factors = group.factors.iter();
    factors
        .filter(|&&index| !factor_values[index as usize].is_finite())
        .count()
}

impl BlockConstraints {
    /// Updates each element that has a conflict, and returns whether there was any.
    fn reduce_conflicts(&mut self, state: &mut [f64], rng: &mut Rng) -> bool {
        let block = self.block.clone();
        let mut position: Vec<f64> = self.coordinates.iter().map(|&index| state[index]).collect();
        self.factors.set_fixed_inputs(state);
        let mut has_conflicts = false;
        for groups in &block.colors {
            let factor_values = self.factors.evaluate(&position);
            let mut candidates: Vec<Candidate> = groups
                .iter()
                .map(|group| Candidate {
                    group,
                    initial_value: position[group.elements.start],
                    value: position[group.elements.start],
                    conflict_count: count_conflicts(group, factor_values),
                    tie_count: 1,
                })
                .filter(|c| c.conflict_count > 0 && !self.is_fixed[c.group.elements.start])
                .collect();
            if !candidates.is_empty() {
                has_conflicts = true;
                self.select_values(&mut candidates, &mut position, rng);
            }
        }
        for (&index, value) in self.coordinates.iter().zip(position) {
            state[index] = value;
        }
        has_conflicts
    }

    /// Gives each of `candidates`, which share no factor, a value with the fewest conflicts.
    fn select_values(&mut self, candidates: &mut [Candidate], position: &mut [f64], rng: &mut Rng) {
        let bounds = &self.block.bounds;
        let trial_count = match self.block.update_kind {
            UpdateKind::Enumerate => max_value_count(bounds) as usize,
            UpdateKind::RandomWalk => 2 * DISTANCE_COUNT,
            // No count of a row with a fixed total can change alone.
            UpdateKind::Transfer => 0,
        };
        let is_enumerated = self.block.update_kind == UpdateKind::Enumerate;
        for trial in 0..trial_count {
            for candidate in &*candidates {
                let index = candidate.group.elements.start;
                let [lower, upper] = bounds[index];
                let value = if is_enumerated {
                    lower + trial as f64
                } else {
                    candidate.initial_value + [1.0, -1.0][trial % 2] * 2f64.powi(trial as i32 / 2)
                };
                position[index] = value.min(upper).max(lower);
            }
            let factor_values = self.factors.evaluate(position);
            for candidate in &mut *candidates {
                let value = position[candidate.group.elements.start];
                let conflict_count = count_conflicts(candidate.group, factor_values);
                if conflict_count < candidate.conflict_count {
                    candidate.conflict_count = conflict_count;
                    candidate.tie_count = 1;
                    candidate.value = value;
                } else if conflict_count == candidate.conflict_count
                    && is_enumerated
                    && value != candidate.initial_value
                {
                    candidate.tie_count += 1;
                    if rng.random_ratio(1, candidate.tie_count) {
                        candidate.value = value;
                    }
                }
            }
        }
        for candidate in candidates {
            position[candidate.group.elements.start] = candidate.value;
        }
    }
}

/// Changes the discrete elements of `state` until no factor of `blocks` is zero, or a limit is
/// reached.
pub(crate) fn resolve_conflicts(blocks: &mut [BlockConstraints], state: &mut [f64], rng: &mut Rng) {
    for _ in 0..MAX_SWEEP_COUNT {
        let mut has_conflicts = false;
        for block in &mut *blocks {
            has_conflicts |= block.reduce_conflicts(state, rng);
        }
        if !has_conflicts {
            return;
        }
    }
}
