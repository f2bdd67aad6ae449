//! A state with discrete elements and at most one continuous block, and its density.

use std::sync::Arc;

use crate::infer::density::BlockDensity;

/// A value is negligible, even if its mass is only a rough estimate, below these log odds.
pub(super) const NEGLIGIBLE_LOG_ODDS: f64 = -25.0;

/// One value of the element at `element_index` of `MixedSpace::elements`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ElementValue {
    pub element_index: usize,
    pub value: i64,
}

/// One element of a discrete latent.
pub(crate) struct DiscreteElement {
    /// Its index in the state.
    pub coordinate: usize,
    pub block_index: usize,
    pub latent_name: Arc<str>,
    /// The inclusive lower and upper bound.
    pub bounds: [f64; 2],
}

impl DiscreteElement {
    pub(super) fn value_count(&self) -> f64 {
        self.bounds[1] - self.bounds[0] + 1.0
    }

    /// Every value but `current` if there are at most `max_count`. Otherwise, those at a distance
    /// from `current` that is a power of 2 below `2^distance_count`.
    pub(super) fn list_alternatives(
        &self,
        current: f64,
        max_count: f64,
        distance_count: i32,
    ) -> Vec<f64> {
        let [lower, upper] = self.bounds;
        let mut values: Vec<f64> = if self.value_count() <= max_count {
            (0..self.value_count() as usize)
                .map(|offset| lower + offset as f64)
                .collect()
        } else {
            (0..distance_count)
                .flat_map(|exponent| [1.0, -1.0].map(|sign| current + sign * 2f64.powi(exponent)))
                .collect()
        };
        values.retain(|&value| value != current && (lower..=upper).contains(&value));
        values
    }
}

/// The layout of a state.
pub(crate) struct MixedSpace {
    /// The number of coordinates, without the centering parameters.
    pub dimension: usize,
    /// The index in the state of each continuous coordinate.
    pub continuous: Vec<usize>,
    /// In the order of their blocks. Counts with a fixed total are omitted, because none of them
    /// can change alone.
    pub elements: Vec<DiscreteElement>,
}

impl MixedSpace {
    /// The continuous coordinates of `state`.
    pub(super) fn gather(&self, state: &[f64]) -> Vec<f64> {
        self.continuous.iter().map(|&index| state[index]).collect()
    }

    pub(super) fn scatter(&self, position: &[f64], state: &mut [f64]) {
        for (&index, &value) in self.continuous.iter().zip(position) {
            state[index] = value;
        }
    }

    /// The continuous coordinates of `state` that `subset` indexes.
    pub(super) fn gather_subset(&self, subset: &[usize], state: &[f64]) -> Vec<f64> {
        subset
            .iter()
            .map(|&index| state[self.continuous[index]])
            .collect()
    }

    pub(super) fn scatter_subset(&self, subset: &[usize], values: &[f64], state: &mut [f64]) {
        for (&index, &value) in subset.iter().zip(values) {
            state[self.continuous[index]] = value;
        }
    }

    pub(super) fn get_configuration(&self, state: &[f64]) -> Vec<i64> {
        self.elements
            .iter()
            .map(|element| state[element.coordinate] as i64)
            .collect()
    }

    pub(super) fn set_configuration(&self, values: &[i64], state: &mut [f64]) {
        for (element, &value) in self.elements.iter().zip(values) {
            state[element.coordinate] = value as f64;
        }
    }
}

/// The joint log density, and its gradient in the continuous coordinates, at one centering.
#[derive(Clone)]
pub(crate) struct MixedDensity {
    pub(super) space: Arc<MixedSpace>,
    joint: BlockDensity,
    pub(super) continuous: BlockDensity,
}

impl MixedDensity {
    /// `state` supplies the centering parameters. If `space` has no continuous coordinate,
    /// `continuous` only supplies a cost.
    pub(crate) fn new(
        space: Arc<MixedSpace>,
        mut joint: BlockDensity,
        continuous: BlockDensity,
        state: &[f64],
    ) -> Self {
        joint.condition_on(state);
        Self {
            space,
            joint,
            continuous,
        }
    }

    /// The joint log density, or minus infinity if it is not finite.
    pub(super) fn log_density(&mut self, state: &[f64]) -> f64 {
        let log_density = self.joint.log_density(&state[..self.space.dimension]);
        if log_density.is_finite() {
            log_density
        } else {
            f64::NEG_INFINITY
        }
    }

    pub(super) fn compute_gradient(&mut self, state: &[f64]) -> Vec<f64> {
        let position = self.space.gather(state);
        let mut gradient = vec![0.0; position.len()];
        self.continuous.condition_on(state);
        self.continuous
            .log_density_and_gradient(&position, &mut gradient);
        gradient
    }
}
