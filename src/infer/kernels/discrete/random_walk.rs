//! Random-walk Metropolis on integers, with a step size for each element. Every proposal is
//! symmetric. The constants are heuristics.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::density::sum_group_factors;
use crate::infer::kernel::{
    ChainState, SampleStats, Statistic, TransitionKernel, metropolis_accept,
};
use crate::lower::{DiscreteBlock, Factors, UpdateGroup, UpdateKind};
use crate::math::Rng;

/// About the number of proposals that a tuned univariate random walk needs for an independent draw.
const PROPOSALS_PER_ELEMENT: usize = 4;
/// It is well below 0.5, the rate on a monotone density, so that steps grow in the transient phase.
const TARGET_ACCEPTANCE: f64 = 0.3;
/// With this probability a step is longer by a log-uniform factor of up to `MAX_JUMP_FACTOR`, to
/// cross between modes.
const JUMP_PROBABILITY: f64 = 0.1;
const MAX_JUMP_FACTOR: f64 = 100.0;
/// The minimum still proposes a change of 2 at times; the maximum spans the integers of an `f64`.
const MIN_STEP_SIZE: f64 = 0.7;
const MAX_STEP_SIZE: f64 = 1e16;

/// The record of one sweep over a block.
pub(super) struct RandomWalkInfo {
    acceptance_rate: f64,
}

impl SampleStats for RandomWalkInfo {
    const STATISTICS: &'static [Statistic<Self>] =
        &[("discrete_acceptance_rate", |info| info.acceptance_rate)];
}

#[derive(Clone)]
pub(super) struct RandomWalkFeedback {
    /// One for each element.
    pub log_step_sizes: Vec<f64>,
}

/// A proposal that adds `amount` to one element and, for a transfer, subtracts it from another.
#[derive(Clone, Copy)]
struct Increment {
    destination: usize,
    source: Option<usize>,
    /// 0 counts as a rejection.
    amount: f64,
    /// The element whose step size it used.
    step_size_index: usize,
}

impl Increment {
    /// Applies the increment if `sign` is 1, and reverts it if `sign` is -1.
    fn apply(&self, position: &mut [f64], sign: f64) {
        position[self.destination] += sign * self.amount;
        if let Some(source) = self.source {
            position[source] -= sign * self.amount;
        }
    }
}

/// Updates every element of a block whose supports are too large to enumerate.
pub(super) struct IntegerRandomWalk {
    block: Arc<DiscreteBlock>,
    step_sizes: Vec<f64>,
    /// The Robbins-Monro learning rate of the log step sizes. It is 0 after warm-up.
    learning_rate: f64,
    position: Vec<f64>,
    log_density: f64,
    /// This and `increments` have one entry for each group of the current color.
    group_log_densities: Vec<f64>,
    increments: Vec<Increment>,
}

impl IntegerRandomWalk {
    pub(super) fn new(
        block: Arc<DiscreteBlock>,
        log_step_sizes: &[f64],
        learning_rate: f64,
    ) -> Self {
        Self {
            block,
            step_sizes: log_step_sizes.iter().map(|log| log.exp()).collect(),
            learning_rate,
            position: vec![0.0; log_step_sizes.len()],
            log_density: 0.0,
            group_log_densities: Vec::new(),
            increments: Vec::new(),
        }
    }

    /// Draws a proposal for `group`. Its amount is 0 if it would leave the bounds.
    fn draw_increment(&self, group: &UpdateGroup, rng: &mut Rng) -> Increment {
        let start = group.elements.start;
        let element_count = group.elements.len();
        let (destination, source) = match self.block.update_kind {
            UpdateKind::Transfer if element_count == 1 => {
                return Increment {
                    destination: start,
                    source: None,
                    amount: 0.0,
                    step_size_index: start,
                };
            }
            UpdateKind::Transfer => {
                let destination = rng.random_range(0..element_count);
                let source = (destination + rng.random_range(1..element_count)) % element_count;
                (start + destination, Some(start + source))
            }
            _ => (start, None),
        };
        // The count with the smaller step size limits a transfer.
        let step_size_index = source
            .filter(|&source| self.step_sizes[source] < self.step_sizes[destination])
            .unwrap_or(destination);
        let jump_exponent = rng.random::<f64>() / JUMP_PROBABILITY;
        let jump_factor = if jump_exponent < 1.0 {
            MAX_JUMP_FACTOR.powf(jump_exponent)
        } else {
            1.0
        };
        let length =
            self.step_sizes[step_size_index] * rng.sample::<f64, _>(StandardNormal) * jump_factor;
        let amount = length.abs().ceil().copysign(length);
        let stays_in_bounds = |index: usize, change: f64| {
            let [lower, upper] = self.block.bounds[index];
            (lower..=upper).contains(&(self.position[index] + change))
        };
        let is_in_bounds = stays_in_bounds(destination, amount)
            && source.is_none_or(|source| stays_in_bounds(source, -amount));
        Increment {
            destination,
            source,
            amount: if is_in_bounds { amount } else { 0.0 },
            step_size_index,
        }
    }

    /// Makes one proposal for each of the `groups` of a color, and returns the number accepted.
    fn update_color(
        &mut self,
        groups: &[UpdateGroup],
        density: &mut Factors,
        rng: &mut Rng,
    ) -> usize {
        self.increments.clear();
        for group in groups {
            let increment = self.draw_increment(group, rng);
            increment.apply(&mut self.position, 1.0);
            self.increments.push(increment);
        }
        let factor_values = density.evaluate(&self.position);
        let rejection_factor = (self.learning_rate * -TARGET_ACCEPTANCE).exp();
        let acceptance_factor = (self.learning_rate * (1.0 - TARGET_ACCEPTANCE)).exp();
        let mut acceptance_count = 0;
        for ((group, increment), current) in groups
            .iter()
            .zip(&self.increments)
            .zip(&mut self.group_log_densities)
        {
            let proposed = sum_group_factors(group, factor_values);
            let is_accepted =
                increment.amount != 0.0 && metropolis_accept(rng, proposed - *current);
            if is_accepted {
                self.log_density += proposed - *current;
                *current = proposed;
                acceptance_count += 1;
            } else {
                increment.apply(&mut self.position, -1.0);
            }
            if self.learning_rate > 0.0 {
                let factor = if is_accepted {
                    acceptance_factor
                } else {
                    rejection_factor
                };
                let step_size = &mut self.step_sizes[increment.step_size_index];
                *step_size = (*step_size * factor).clamp(MIN_STEP_SIZE, MAX_STEP_SIZE);
            }
        }
        acceptance_count
    }
}

impl TransitionKernel<Factors> for IntegerRandomWalk {
    type Info = RandomWalkInfo;
    type Feedback = RandomWalkFeedback;

    fn set_position(&mut self, _: &mut Factors, position: &[f64]) {
        self.position.copy_from_slice(position);
    }

    fn step(&mut self, density: &mut Factors, rng: &mut Rng) -> RandomWalkInfo {
        let block = self.block.clone();
        let mut acceptance_count = 0;
        let mut proposal_count = 0;
        for groups in &block.colors {
            let factor_values = density.evaluate(&self.position);
            self.log_density = factor_values.iter().sum();
            self.group_log_densities.clear();
            self.group_log_densities.extend(
                groups
                    .iter()
                    .map(|group| sum_group_factors(group, factor_values)),
            );
            // A row of counts with a fixed total has one degree of freedom fewer than elements.
            let free_element_count = groups
                .iter()
                .map(|group| group.elements.len() - 1)
                .fold(1, usize::max);
            for _ in 0..PROPOSALS_PER_ELEMENT * free_element_count {
                acceptance_count += self.update_color(groups, density, rng);
                proposal_count += groups.len();
            }
        }
        RandomWalkInfo {
            acceptance_rate: acceptance_count as f64 / proposal_count as f64,
        }
    }

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &self.position,
            log_density: self.log_density,
            gradient: None,
        }
    }

    fn feedback(&self) -> RandomWalkFeedback {
        RandomWalkFeedback {
            log_step_sizes: self
                .step_sizes
                .iter()
                .map(|step_size| step_size.ln())
                .collect(),
        }
    }
}
