//! The factors of a discrete block, as a density.

use crate::infer::density::{ConditionalDensity, Density};
use crate::lower::{Factors, UpdateGroup};

impl Density for Factors {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        self.evaluate(position).iter().sum()
    }

    fn log_density_and_gradient(&mut self, _: &[f64], _: &mut [f64]) -> f64 {
        f64::NAN
    }

    fn has_gradient(&self) -> bool {
        false
    }
}

impl ConditionalDensity for Factors {
    fn clone_box(&self) -> Box<dyn ConditionalDensity> {
        Box::new(self.clone())
    }

    fn condition_on(&mut self, state: &[f64]) {
        Factors::set_fixed_inputs(self, state);
    }

    fn value_cost(&self) -> f64 {
        self.cost
    }

    fn gradient_cost(&self) -> Option<f64> {
        None
    }
}

/// The unnormalized conditional log density of `group`, given the value of every factor.
#[inline]
pub(super) fn sum_group_factors(group: &UpdateGroup, factor_values: &[f64]) -> f64 {
    group
        .factors
        .iter()
        .map(|&index| factor_values[index as usize])
        .sum()
}
