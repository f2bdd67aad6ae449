//! A move of one or two discrete elements, with the continuous coordinates coupled to them.

use rand::RngExt;

use super::fit::ConditionalFit;
use super::space::{MixedDensity, MixedSpace};
use crate::infer::kernel::metropolis_accept;
use crate::math::Rng;
use crate::math::vector::add_scaled;

/// One assignment of a move's elements.
pub(super) struct Variant {
    pub values: Vec<f64>,
    /// The distribution of the coupled coordinates, given the rest of a reference state.
    pub fit: ConditionalFit,
}

pub(super) struct LocalMove {
    /// The index in the state of each discrete element.
    pub coordinates: Vec<usize>,
    /// The indices of the coupled coordinates among the continuous ones.
    pub subset: Vec<usize>,
    /// At least two. The first is that of the reference state.
    pub variants: Vec<Variant>,
    /// The probability that a sweep attempts the move.
    pub attempt_probability: f64,
}

impl LocalMove {
    /// The index of the variant of `state`, if it has one.
    pub(super) fn find_variant(&self, state: &[f64]) -> Option<usize> {
        let values = || self.coordinates.iter().map(|&index| &state[index]);
        self.variants
            .iter()
            .position(|variant| variant.values.iter().eq(values()))
    }

    /// The log odds of variant `index` against the first, at the reference state.
    pub(super) fn log_odds(&self, index: usize) -> f64 {
        self.variants[index].fit.log_mass - self.variants[0].fit.log_mass
    }

    pub(super) fn max_log_odds(&self) -> f64 {
        (1..self.variants.len())
            .map(|index| self.log_odds(index))
            .fold(f64::NEG_INFINITY, f64::max)
    }

    /// Gives `state` the values of variant `index`, and the mean of its coupled coordinates.
    pub(super) fn set_variant(&self, space: &MixedSpace, index: usize, state: &mut [f64]) {
        let variant = &self.variants[index];
        for (&coordinate, &value) in self.coordinates.iter().zip(&variant.values) {
            state[coordinate] = value;
        }
        space.scatter_subset(&self.subset, &variant.fit.gaussian.mean, state);
    }

    /// The Newton step in the whitened coordinates of variant `index`, given the `gradient` of
    /// every continuous coordinate at its mean. It is zero if the gradient is not finite.
    pub(super) fn compute_newton_step(&self, index: usize, gradient: &[f64]) -> Vec<f64> {
        let gradient: Vec<f64> = self.subset.iter().map(|&row| gradient[row]).collect();
        let mut step = self.variants[index].fit.gaussian.whiten_gradient(&gradient);
        if !step.iter().all(|component| component.is_finite()) {
            step.fill(0.0);
        }
        step
    }

    /// Proposes another variant. Updates `state` and its `log_density` if it is accepted.
    ///
    /// A Newton step from each variant's stored mean recenters its Gaussian. The step depends only
    /// on coordinates that the move does not change, so the reverse move is the inverse map.
    pub(super) fn jump(
        &self,
        density: &mut MixedDensity,
        state: &mut Vec<f64>,
        log_density: &mut f64,
        rng: &mut Rng,
    ) {
        let Some(source) = self.find_variant(state) else {
            return;
        };
        let target = (source + rng.random_range(1..self.variants.len())) % self.variants.len();
        let gaussian = |index: usize| &self.variants[index].fit.gaussian;
        let mut position = density.space.gather_subset(&self.subset, state);
        let mut whitened = vec![0.0; position.len()];
        gaussian(source).whiten(&position, &mut whitened);
        let mut proposal = state.clone();
        for (index, sign) in [(source, -1.0), (target, 1.0)] {
            self.set_variant(&density.space, index, &mut proposal);
            let step = self.compute_newton_step(index, &density.compute_gradient(&proposal));
            add_scaled(&mut whitened, sign, &step);
        }
        gaussian(target).unwhiten(&whitened, &mut position);
        density
            .space
            .scatter_subset(&self.subset, &position, &mut proposal);
        let proposed_log_density = density.log_density(&proposal);
        let log_jacobian = gaussian(target).log_determinant() - gaussian(source).log_determinant();
        if metropolis_accept(rng, proposed_log_density - *log_density + log_jacobian) {
            *state = proposal;
            *log_density = proposed_log_density;
        }
    }
}
