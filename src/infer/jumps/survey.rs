//! Estimates the mass of configurations that the chains have not visited, and selects moves. The
//! constants are heuristics.

use std::collections::BTreeMap;

use super::fit::Fitter;
use super::local_search::LocalSearch;
use super::mixing::ElementMixing;
use super::plan::JumpPlan;
use super::space::{ElementValue, NEGLIGIBLE_LOG_ODDS};
use super::standardize::Standardization;
use super::table::{ConfigurationTable, MAX_ELEMENT_COUNT};
use crate::runtime::Stopped;

/// The evaluations of the table's search, if every element mixes well: about a quarter of a run's.
const BASE_EVALUATION_LIMIT: f64 = 12_000.0;
/// Otherwise the search may have this cost, or this many evaluations if that is more.
const MAX_COST: f64 = 2e8;
const MIN_EVALUATION_LIMIT: f64 = 30_000.0;
/// An unvisited value needs jumps if it has this probability in the table, and a change of its
/// element alone has a density ratio below this fraction of that probability in every chain.
const MIN_MISSED_PROBABILITY: f64 = 1e-4;
const MIN_REACHABLE_FRACTION: f64 = 0.1;
/// A constant element will be reported as certain, so its threshold allows for a poor estimate.
const MIN_MISSED_PROBABILITY_IF_CONSTANT: f64 = 1e-9;
/// An incomplete table of at most this many elements, such as an unbounded count, still has a fit
/// close to that of any configuration.
const MAX_INTERPOLATED_ELEMENT_COUNT: usize = 3;
/// A value with this probability in the table must appear in a window, unless it is unreachable.
const MIN_EXPECTED_PROBABILITY: f64 = 0.2;
/// A Gaussian represents a state whose squared whitened distance is below this multiple of the
/// dimension, which is its mean, plus this constant.
const MAX_SQUARED_DISTANCE_FACTOR: f64 = 3.0;
const MAX_SQUARED_DISTANCE_OFFSET: f64 = 15.0;

pub(crate) struct SurveyInputs<'a> {
    /// The state of each chain, then any states that restarts abandoned.
    pub states: &'a [Vec<f64>],
    pub chain_count: usize,
    /// One for each element.
    pub mixing: &'a [ElementMixing],
    /// Whether the chains already use a plan, so that good mixing is no evidence against one.
    pub has_plan: bool,
}

#[derive(Default)]
pub(crate) struct ConfigurationSurvey {
    /// `None` if the chains need no moves.
    pub plan: Option<JumpPlan>,
    /// Values with so much mass that the chains must visit them.
    pub expected_values: Vec<ElementValue>,
    /// Values whose mass could not be estimated.
    pub unresolved_values: Vec<ElementValue>,
    /// The indices of slow elements that could not be tested.
    pub untested_elements: Vec<usize>,
    /// Whether the moves were fitted at a state that the chains will leave, and should be refitted.
    pub is_provisional: bool,
}

pub(crate) fn survey_configurations(
    fitter: &mut Fitter,
    inputs: &SurveyInputs,
) -> Result<ConfigurationSurvey, Stopped> {
    let space = fitter.space.clone();
    let mixing = inputs.mixing;
    let chain_states = &inputs.states[..inputs.chain_count];
    let mut survey = ConfigurationSurvey::default();
    let mut table = ConfigurationTable::default();
    if space.elements.len() <= MAX_ELEMENT_COUNT
        && space.continuous.len() <= super::fit::MAX_DENSE_DIMENSION
    {
        let evaluation_limit = if inputs.has_plan || mixing.iter().any(|m| m.is_slow) {
            MIN_EVALUATION_LIMIT.max(MAX_COST / fitter.evaluation_cost())
        } else {
            BASE_EVALUATION_LIMIT
        };
        table = ConfigurationTable::search(fitter, inputs.states, evaluation_limit)?;
    }
    let mut needs_jumps = false;
    let mut is_representative = false;
    if !table.configurations.is_empty() {
        needs_jumps = survey.assess_table(fitter, &table, inputs)?;
        is_representative = chain_states.iter().any(|state| {
            let index = table.find_nearest(&space.get_configuration(state));
            let distance = table.gaussian(index).squared_distance(&space.gather(state));
            let max_distance = MAX_SQUARED_DISTANCE_FACTOR * space.continuous.len() as f64
                + MAX_SQUARED_DISTANCE_OFFSET;
            table.configurations[index].fit.is_at_mode && distance < max_distance
        });
    }

    let mut moves = Vec::new();
    let is_table_sufficient = table.is_complete && is_representative;
    if !is_table_sufficient && fitter.has_gradient() {
        let reference = select_reference(fitter, chain_states)?;
        let search = LocalSearch::run(fitter, reference, mixing, inputs.has_plan)?;
        survey.is_provisional = !search.dominant_values.is_empty();
        // Without a representative mode, the table's masses and its failures mean little.
        if !is_representative {
            survey.unresolved_values.clear();
        }
        survey.expected_values.extend(search.dominant_values);
        survey.unresolved_values.extend(search.unresolved_values);
        survey.untested_elements = search.untested_elements;
        moves = search.moves;
    } else if !is_table_sufficient && !space.continuous.is_empty() {
        survey.untested_elements = (0..mixing.len()).filter(|&i| mixing[i].is_slow).collect();
    }

    if needs_jumps || !moves.is_empty() {
        let uses_table = !space.continuous.is_empty()
            && (is_table_sufficient
                || (is_representative && space.elements.len() <= MAX_INTERPOLATED_ELEMENT_COUNT));
        let standardization = if uses_table {
            Standardization::Table
        } else {
            Standardization::from_moves(&moves, space.continuous.len())
        };
        survey.plan = Some(JumpPlan {
            space,
            table,
            moves,
            standardization,
        });
    }
    Ok(survey)
}

/// The member of `states` with the greatest density.
fn select_reference<'a>(fitter: &mut Fitter, states: &'a [Vec<f64>]) -> Result<&'a [f64], Stopped> {
    let mut reference = &states[0];
    let mut max_log_density = f64::NEG_INFINITY;
    for state in states {
        let log_density = fitter.evaluate(state)?;
        if log_density > max_log_density {
            max_log_density = log_density;
            reference = state;
        }
    }
    Ok(reference)
}

impl ConfigurationSurvey {
    /// Records the expected and the unresolved values of `table`. Returns whether the chains need
    /// jumps between its configurations.
    fn assess_table(
        &mut self,
        fitter: &mut Fitter,
        table: &ConfigurationTable,
        inputs: &SurveyInputs,
    ) -> Result<bool, Stopped> {
        let mixing = inputs.mixing;
        let mut marginals = BTreeMap::<ElementValue, f64>::new();
        let log_probabilities = table.compute_log_probabilities(1.0);
        for (configuration, log_probability) in table.configurations.iter().zip(log_probabilities) {
            for (element_index, &value) in configuration.values.iter().enumerate() {
                let key = ElementValue {
                    element_index,
                    value,
                };
                *marginals.entry(key).or_default() += log_probability.exp();
                // A wide element has more plausible values than a window has draws.
                if !configuration.fit.is_at_mode
                    && log_probability > NEGLIGIBLE_LOG_ODDS
                    && mixing[element_index].is_slow
                {
                    self.unresolved_values.push(key);
                }
            }
        }
        let mut needs_jumps = mixing.iter().any(|m| m.is_slow && !m.is_constant());
        for (&key, &probability) in &marginals {
            if table.is_complete && probability > MIN_EXPECTED_PROBABILITY {
                self.expected_values.push(key);
            }
            let min_probability = if mixing[key.element_index].is_constant() {
                MIN_MISSED_PROBABILITY_IF_CONSTANT
            } else {
                MIN_MISSED_PROBABILITY
            };
            if !needs_jumps
                && probability > min_probability
                && !mixing[key.element_index].has_visited(key.value)
            {
                let states = &inputs.states[..inputs.chain_count];
                needs_jumps = compute_max_log_ratio(fitter, states, key)?
                    < (MIN_REACHABLE_FRACTION * probability).ln();
            }
        }
        Ok(needs_jumps)
    }
}

/// The greatest change in log density, over `states`, from setting one element to `key`.
fn compute_max_log_ratio(
    fitter: &mut Fitter,
    states: &[Vec<f64>],
    key: ElementValue,
) -> Result<f64, Stopped> {
    let coordinate = fitter.space.elements[key.element_index].coordinate;
    let mut max_log_ratio = f64::NEG_INFINITY;
    for state in states {
        let mut changed = state.clone();
        changed[coordinate] = key.value as f64;
        max_log_ratio = max_log_ratio.max(fitter.evaluate(&changed)? - fitter.evaluate(state)?);
    }
    Ok(max_log_ratio)
}
