//! Adapts the centering parameters in warm-up, and converts states between centerings.

use std::iter::zip;

use super::elementwise::{ElementState, FIELD_COUNT};
use super::state::{Bijection, Curvature, GroupKind, GroupRanges, draw_signed_step};
use super::{correlated, series};
use crate::math::Rng;

/// The elementwise groups are divided into this many sets, and all elements of one set are
/// perturbed together. It is a heuristic that trades gradient evaluations against the noise from
/// interactions between groups.
const PERTURBATION_SET_COUNT: usize = 6;
/// The finite-difference step in the coordinates. It is a heuristic that trades truncation error
/// against rounding error.
const FINITE_DIFFERENCE_STEP: f64 = 1e-4;
/// An element stays non-centred unless `sqrt_precision` times its prior scale exceeds this. It is a
/// heuristic: at this value, the conditional standard deviation of `z` is still 0.999.
const MIN_RELATIVE_SQRT_PRECISION: f64 = 0.05;
/// A new centering is adopted if some group's mean squared change exceeds this. It is a heuristic
/// that trades a better parameterisation against invalidating what the kernels have adapted.
const MIN_MEAN_SQUARED_CHANGE: f64 = 0.05;

/// A group whose elements are whitened jointly.
#[derive(Clone)]
pub(super) struct JointGroup {
    /// Its index among all groups.
    pub index: usize,
    pub kind: GroupKind,
    pub bijection: Bijection,
}

/// The partial centering of every hierarchical latent of a model.
#[derive(Clone)]
pub(crate) struct PartialCentering {
    /// The number of coordinates in a state.
    dimension: usize,
    groups: Vec<GroupRanges>,
    /// `forward` has outputs only for the elementwise groups. `inverse` has a row for each element
    /// of every group, and those of the joint groups are not used.
    elementwise: Bijection,
    /// The indices of the groups that are not in `joint_groups`.
    elementwise_groups: Vec<usize>,
    joint_groups: Vec<JointGroup>,
}

/// The curvature of each element of every group, summed over states.
pub(crate) struct CurvatureSums(Vec<Curvature>);

impl CurvatureSums {
    fn add_if_finite(&mut self, element_index: usize, curvature: Curvature) {
        if curvature.is_finite() {
            self.0[element_index] += curvature;
        }
    }
}

/// The indices of one element's values.
struct ElementIndices {
    /// Among the elements of all groups.
    element: usize,
    /// In the state, as are the other fields.
    coordinate: usize,
    sqrt_precision: usize,
    scaled_mean: usize,
}

fn iter_elements(group: &GroupRanges) -> impl Iterator<Item = ElementIndices> {
    let len = group.elements.len();
    (0..len).map(move |offset| ElementIndices {
        element: group.elements.start + offset,
        coordinate: group.coordinates.start + offset,
        sqrt_precision: group.parameters.start + offset,
        scaled_mean: group.parameters.start + len + offset,
    })
}

impl PartialCentering {
    pub(super) fn new(
        dimension: usize,
        groups: Vec<GroupRanges>,
        elementwise: Bijection,
        joint_groups: Vec<JointGroup>,
    ) -> Self {
        let elementwise_groups = (0..groups.len())
            .filter(|index| {
                joint_groups
                    .binary_search_by_key(index, |joint| joint.index)
                    .is_err()
            })
            .collect();
        Self {
            dimension,
            groups,
            elementwise,
            elementwise_groups,
            joint_groups,
        }
    }

    fn element_count(&self) -> usize {
        self.groups.last().map_or(0, |group| group.elements.end)
    }

    /// The elements of the elementwise groups, each with the index of its group.
    fn iter_elementwise(&self) -> impl Iterator<Item = (usize, ElementIndices)> {
        self.elementwise_groups.iter().flat_map(|&group_index| {
            iter_elements(&self.groups[group_index]).map(move |indices| (group_index, indices))
        })
    }

    pub(crate) fn new_curvature_sums(&self) -> CurvatureSums {
        CurvatureSums(vec![Curvature::default(); self.element_count()])
    }

    /// Adds the curvature of each element at `state` to `sums`. It is measured by finite
    /// differences of `gradient`, which maps a state to the gradient in all the coordinates.
    pub(crate) fn accumulate_curvature(
        &mut self,
        state: &[f64],
        gradient: &mut dyn FnMut(&[f64], &mut [f64]),
        rng: &mut Rng,
        sums: &mut CurvatureSums,
    ) {
        self.accumulate_joint_curvature(state, gradient, rng, sums);
        self.accumulate_elementwise_curvature(state, gradient, rng, sums);
    }

    fn accumulate_joint_curvature(
        &mut self,
        state: &[f64],
        gradient: &mut dyn FnMut(&[f64], &mut [f64]),
        rng: &mut Rng,
        sums: &mut CurvatureSums,
    ) {
        let mut full_gradient = vec![0.0; self.dimension];
        for joint in &mut self.joint_groups {
            let ranges = &self.groups[joint.index];
            let group_gradient = |state: &[f64]| {
                gradient(state, &mut full_gradient);
                full_gradient[ranges.coordinates.clone()].to_vec()
            };
            let forward = &mut joint.bijection.forward;
            let curvatures = if joint.kind == GroupKind::Series {
                series::measure_curvature(forward, state, ranges, group_gradient, rng)
            } else {
                correlated::measure_curvature(forward, state, ranges, group_gradient, rng)
                    .unwrap_or_default()
            };
            for (element_index, curvature) in zip(ranges.elements.clone(), curvatures) {
                sums.add_if_finite(element_index, curvature);
            }
        }
    }

    fn accumulate_elementwise_curvature(
        &mut self,
        state: &[f64],
        gradient: &mut dyn FnMut(&[f64], &mut [f64]),
        rng: &mut Rng,
        sums: &mut CurvatureSums,
    ) {
        let outputs = self.elementwise.forward.run(state).to_vec();
        let row_count = outputs.len() / FIELD_COUNT;
        let mut base_gradient = vec![0.0; self.dimension];
        let mut perturbed_gradient = vec![0.0; self.dimension];
        gradient(state, &mut base_gradient);
        for set_index in 0..self.groups.len().min(PERTURBATION_SET_COUNT) {
            let members: Vec<(usize, ElementIndices)> = self
                .iter_elementwise()
                .enumerate()
                .filter(|(_, (group_index, _))| group_index % PERTURBATION_SET_COUNT == set_index)
                .map(|(row, (_, indices))| (row, indices))
                .collect();
            let mut perturbed_state = state.to_vec();
            for (_, indices) in &members {
                perturbed_state[indices.coordinate] +=
                    draw_signed_step(rng, FINITE_DIFFERENCE_STEP);
            }
            gradient(&perturbed_state, &mut perturbed_gradient);
            for (row, indices) in members {
                let index = indices.coordinate;
                let precision = (base_gradient[index] - perturbed_gradient[index])
                    / (perturbed_state[index] - state[index]);
                let element = ElementState::from_fn(|field| outputs[field * row_count + row]);
                let curvature = element.to_curvature(base_gradient[index], precision);
                sums.add_if_finite(indices.element, curvature);
            }
        }
    }

    /// Fits the centering parameters to `sums`, which together cover `state_count` states. Returns
    /// `state` with those parameters, or `None` if they differ too little from its current ones.
    pub(crate) fn fit_parameters(
        &self,
        sums: &[CurvatureSums],
        state_count: usize,
        state: &[f64],
    ) -> Option<Vec<f64>> {
        let mut fitted_state = state.to_vec();
        let mut is_significant = false;
        for group in &self.groups {
            let mut mean_squared_change = 0.0;
            for indices in iter_elements(group) {
                let mut total = Curvature::default();
                for sums in sums {
                    total += sums.0[indices.element];
                }
                let prior_scale = (total.weight / state_count as f64).sqrt();
                let current = ElementParameters {
                    sqrt_precision: state[indices.sqrt_precision],
                    scaled_mean: state[indices.scaled_mean],
                };
                let fitted = ElementParameters::fit(&total, prior_scale);
                fitted_state[indices.sqrt_precision] = fitted.sqrt_precision;
                fitted_state[indices.scaled_mean] = fitted.scaled_mean;
                mean_squared_change += current.squared_distance(&fitted, &total, prior_scale)
                    / group.elements.len() as f64;
            }
            is_significant |= mean_squared_change > MIN_MEAN_SQUARED_CHANGE;
        }
        is_significant.then_some(fitted_state)
    }

    /// Gives `state` the centering parameters of `target`, and changes its coordinates so that the
    /// value of every latent stays the same.
    pub(crate) fn convert_state(&mut self, state: &mut [f64], target: &[f64]) {
        let original_state = state.to_vec();
        self.convert_elementwise_coordinates(state, target);
        for joint in &mut self.joint_groups {
            let ranges = &self.groups[joint.index];
            let Bijection { forward, inverse } = &mut joint.bijection;
            let inputs = [
                forward.run(&original_state),
                &target[ranges.parameters.clone()],
            ]
            .concat();
            state[ranges.coordinates.clone()].copy_from_slice(inverse.run(&inputs));
        }
        state[self.dimension..].copy_from_slice(&target[self.dimension..]);
    }

    fn convert_elementwise_coordinates(&mut self, state: &mut [f64], target: &[f64]) {
        let outputs = self.elementwise.forward.run(state).to_vec();
        let row_count = outputs.len() / FIELD_COUNT;
        let element_count = self.element_count();
        let mut inputs = vec![0.0; (FIELD_COUNT + 2) * element_count];
        for (row, (_, indices)) in self.iter_elementwise().enumerate() {
            let fields = (0..FIELD_COUNT).map(|field| outputs[field * row_count + row]);
            let parameters = [target[indices.sqrt_precision], target[indices.scaled_mean]];
            for (column, value) in fields.chain(parameters).enumerate() {
                inputs[column * element_count + indices.element] = value;
            }
        }
        let coordinates = self.elementwise.inverse.run(&inputs).to_vec();
        for (_, indices) in self.iter_elementwise() {
            state[indices.coordinate] = coordinates[indices.element];
        }
    }
}

/// The pseudo-observation of one element. The default is the non-centred form.
#[derive(Default)]
struct ElementParameters {
    sqrt_precision: f64,
    scaled_mean: f64,
}

impl ElementParameters {
    /// Matches the weighted mean precision and gradient in `total`.
    fn fit(total: &Curvature, prior_scale: f64) -> Self {
        let precision = total.precision / total.weight;
        let sqrt_precision = precision.sqrt();
        let scaled_mean =
            (precision * total.value + total.gradient) / total.weight / sqrt_precision;
        if sqrt_precision * prior_scale > MIN_RELATIVE_SQRT_PRECISION && scaled_mean.is_finite() {
            Self {
                sqrt_precision,
                scaled_mean,
            }
        } else {
            Self::default()
        }
    }

    /// The squared change in the log variance of the coordinate, plus the squared shift of the
    /// coordinate, at the typical `prior_scale` and the mean value in `total`.
    fn squared_distance(&self, other: &Self, total: &Curvature, prior_scale: f64) -> f64 {
        let log_scale =
            |parameters: &Self| (parameters.sqrt_precision * prior_scale).hypot(1.0).ln();
        let shift = |parameters: &Self| {
            let ratio = parameters.sqrt_precision * prior_scale;
            let residual =
                parameters.scaled_mean - parameters.sqrt_precision * total.value / total.weight;
            ratio / ratio.hypot(1.0) * residual
        };
        4.0 * (log_scale(other) - log_scale(self)).powi(2) + (shift(other) - shift(self)).powi(2)
    }
}
