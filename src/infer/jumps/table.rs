//! A table of configurations, each with a Laplace approximation of every continuous coordinate,
//! and the jump between them. The constants are heuristics.

use rand::RngExt;
use rustc_hash::{FxHashMap, FxHashSet};

use super::fit::{ConditionalFit, Fitter};
use super::space::{MixedDensity, MixedSpace};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::metropolis_accept;
use crate::infer::optimize::Covariance;
use crate::math::Rng;
use crate::math::quadrature::log_sum_exp;
use crate::runtime::Stopped;

/// A table is built for at most this many discrete elements.
pub(super) const MAX_ELEMENT_COUNT: usize = 24;
/// The limits on a table's configurations, and on the entries of their covariance factors (32 MiB).
const MAX_CONFIGURATION_COUNT: usize = 4096;
const MAX_ENTRY_COUNT: usize = 1 << 22;
/// A space or an element with at most this many values is enumerated.
const MAX_ENUMERATED_COUNT: f64 = 256.0;
/// The neighbors of any other element are at distances up to `2^(DISTANCE_COUNT - 1)`.
const DISTANCE_COUNT: i32 = 12;
/// The search expands each configuration whose log mass is within this gap of the greatest.
const MAX_EXPANSION_GAP: f64 = 10.0;
/// This fraction of the proposals follows the masses raised to this power, so that a configuration
/// whose mass is underestimated is still proposed.
const TEMPERED_FRACTION: f64 = 0.15;
const TEMPERING_EXPONENT: f64 = 0.25;

pub(super) struct Configuration {
    pub values: Vec<i64>,
    pub fit: ConditionalFit,
}

#[derive(Default)]
pub(super) struct ConfigurationTable {
    pub configurations: Vec<Configuration>,
    indices: FxHashMap<Vec<i64>, usize>,
    log_proposal_probabilities: Vec<f64>,
    cumulative_probabilities: Vec<f64>,
    /// Whether the search ended within its limits.
    pub is_complete: bool,
}

impl ConfigurationTable {
    /// Runs a best-first search by Laplace mass from the configurations of `states`, of which there
    /// is at least one, for at most `max_evaluation_count` evaluations.
    pub(super) fn search(
        fitter: &mut Fitter,
        states: &[Vec<f64>],
        max_evaluation_count: f64,
    ) -> Result<Self, Stopped> {
        let space = fitter.space.clone();
        let subset: Vec<usize> = (0..space.continuous.len()).collect();
        let max_count = MAX_CONFIGURATION_COUNT.min(MAX_ENTRY_COUNT / subset.len().max(1).pow(2));
        let evaluation_limit = fitter.evaluation_count + max_evaluation_count;
        let mut table = Self::default();
        for state in states {
            if let Some(fit) = fitter.fit_at_state(state, &subset, Covariance::Dense)? {
                table.insert(space.get_configuration(state), fit);
            }
        }
        let seed_count = table.configurations.len();
        let mut visited: FxHashSet<Vec<i64>> = table.indices.keys().cloned().collect();
        let mut pending: Vec<usize> = (0..seed_count).collect();
        let mut state = states[0].clone();
        let mut max_log_mass = f64::NEG_INFINITY;
        table.is_complete = true;
        'search: while let Some(parent_index) = table.pop_greatest(&mut pending) {
            let parent = &table.configurations[parent_index];
            max_log_mass = max_log_mass.max(parent.fit.log_mass);
            if parent_index >= seed_count && parent.fit.log_mass < max_log_mass - MAX_EXPANSION_GAP
            {
                continue;
            }
            let gaussian = parent.fit.gaussian.clone();
            for values in list_neighbors(&space, &parent.values) {
                if !visited.insert(values.clone()) {
                    continue;
                }
                if fitter.evaluation_count > evaluation_limit
                    || table.configurations.len() >= max_count
                {
                    table.is_complete = false;
                    break 'search;
                }
                space.set_configuration(&values, &mut state);
                if let Some(fit) = fitter.fit_from_parent(&state, &subset, &gaussian)? {
                    pending.push(table.configurations.len());
                    table.insert(values, fit);
                }
            }
            if count_configurations(&space) <= MAX_ENUMERATED_COUNT {
                break;
            }
        }
        if !table.configurations.is_empty() {
            table.set_proposal_probabilities();
        }
        Ok(table)
    }

    /// Adds a configuration. Of two fits of one configuration, the better is kept.
    fn insert(&mut self, values: Vec<i64>, fit: ConditionalFit) {
        if let Some(&index) = self.indices.get(&values) {
            let old_fit = &mut self.configurations[index].fit;
            if (fit.is_at_mode, fit.log_mass) > (old_fit.is_at_mode, old_fit.log_mass) {
                *old_fit = fit;
            }
            return;
        }
        self.indices
            .insert(values.clone(), self.configurations.len());
        self.configurations.push(Configuration { values, fit });
    }

    /// Removes from `indices` that of the configuration of greatest mass.
    fn pop_greatest(&self, indices: &mut Vec<usize>) -> Option<usize> {
        let log_mass = |position: usize| self.configurations[indices[position]].fit.log_mass;
        let position = (0..indices.len()).max_by(|&a, &b| log_mass(a).total_cmp(&log_mass(b)))?;
        Some(indices.swap_remove(position))
    }

    /// The normalized log masses, after raising each mass to `exponent`.
    pub(super) fn compute_log_probabilities(&self, exponent: f64) -> Vec<f64> {
        let log_masses = self
            .configurations
            .iter()
            .map(|configuration| exponent * configuration.fit.log_mass);
        let log_total = log_sum_exp(log_masses.clone());
        log_masses.map(|log_mass| log_mass - log_total).collect()
    }

    fn set_proposal_probabilities(&mut self) {
        let plain = self.compute_log_probabilities(1.0);
        let tempered = self.compute_log_probabilities(TEMPERING_EXPONENT);
        let mut total = 0.0;
        for (plain, tempered) in plain.into_iter().zip(tempered) {
            let terms = [
                plain + (1.0 - TEMPERED_FRACTION).ln(),
                tempered + TEMPERED_FRACTION.ln(),
            ];
            let log_probability = log_sum_exp(terms.into_iter());
            total += log_probability.exp();
            self.log_proposal_probabilities.push(log_probability);
            self.cumulative_probabilities.push(total);
        }
    }

    /// The index of the configuration `values`, or else of the nearest one in the L1 norm.
    pub(super) fn find_nearest(&self, values: &[i64]) -> usize {
        let compute_distance = |&index: &usize| -> u64 {
            let pairs = self.configurations[index].values.iter().zip(values);
            pairs.map(|(a, b)| a.abs_diff(*b)).sum()
        };
        let exact_index = self.indices.get(values).copied();
        exact_index
            .or_else(|| (0..self.configurations.len()).min_by_key(compute_distance))
            .unwrap_or(0)
    }

    pub(super) fn gaussian(&self, index: usize) -> &GaussianApprox {
        &self.configurations[index].fit.gaussian
    }

    /// Proposes a configuration, with the whitened continuous coordinates unchanged. Updates
    /// `state` and its `log_density` if the proposal is accepted.
    pub(super) fn jump(
        &self,
        density: &mut MixedDensity,
        state: &mut Vec<f64>,
        log_density: &mut f64,
        rng: &mut Rng,
    ) {
        let space = &density.space;
        let Some(&source) = self.indices.get(&space.get_configuration(state)) else {
            return;
        };
        let uniform: f64 = rng.random();
        let target = self
            .cumulative_probabilities
            .partition_point(|&cumulative| cumulative <= uniform);
        if target == source || target == self.configurations.len() {
            return;
        }
        let mut position = space.gather(state);
        let mut whitened = vec![0.0; position.len()];
        self.gaussian(source).whiten(&position, &mut whitened);
        self.gaussian(target).unwhiten(&whitened, &mut position);
        let mut proposal = state.clone();
        space.scatter(&position, &mut proposal);
        space.set_configuration(&self.configurations[target].values, &mut proposal);
        let proposed_log_density = density.log_density(&proposal);
        let log_weight = |index: usize| {
            self.gaussian(index).log_determinant() - self.log_proposal_probabilities[index]
        };
        let log_ratio =
            proposed_log_density - *log_density + log_weight(target) - log_weight(source);
        if metropolis_accept(rng, log_ratio) {
            *state = proposal;
            *log_density = proposed_log_density;
        }
    }
}

fn count_configurations(space: &MixedSpace) -> f64 {
    let counts = space.elements.iter().map(|element| element.value_count());
    counts.product()
}

/// Every other configuration of a small space, or else those that differ from `values` in one
/// element.
fn list_neighbors(space: &MixedSpace, values: &[i64]) -> Vec<Vec<i64>> {
    let is_small = count_configurations(space) <= MAX_ENUMERATED_COUNT;
    let mut neighbors = vec![values.to_vec()];
    for (index, element) in space.elements.iter().enumerate() {
        let base_count = if is_small { neighbors.len() } else { 1 };
        let current = values[index] as f64;
        for value in element.list_alternatives(current, MAX_ENUMERATED_COUNT, DISTANCE_COUNT) {
            for base_index in 0..base_count {
                let mut neighbor = neighbors[base_index].clone();
                neighbor[index] = value as i64;
                neighbors.push(neighbor);
            }
        }
    }
    neighbors.split_off(1)
}
