//! The distance of a simulation from the observed data.

use std::ops::Range;

use crate::dist::SimulatorCallbacks;
use crate::error::SourceLocation;
use crate::exec::Function;
use crate::expr::evaluate;
use crate::lower::LoweredModel;
use crate::math::Rng;
use crate::model::{StatementKind, Term};
use crate::runtime::catch_panic;
use crate::{Error, ErrorKind, Result};

/// The number of a simulator's parameters that an error message lists.
const MAX_LISTED_PARAMETERS: usize = 12;

/// All the simulators of a model. With several, the distance is the maximum of their distances,
/// each divided by its own epsilon.
pub(super) struct DistanceFunction {
    simulators: Vec<ObservedSimulator>,
    /// Maps an unconstrained position to the concatenated parameters of the simulators.
    pub parameter_function: Function,
    /// The tolerance that the model requests.
    pub target_tolerance: f64,
}

/// One simulator, with the summaries of its observed data.
struct ObservedSimulator {
    name: String,
    location: SourceLocation,
    code: SimulatorCallbacks,
    /// Its part of the concatenated parameters.
    parameter_range: Range<usize>,
    observed_summaries: Vec<f64>,
    /// The divisor of each summary's difference. It is empty until it is estimated.
    scales: Vec<f64>,
    /// The divisor of its distance.
    epsilon: f64,
}

impl DistanceFunction {
    pub(super) fn new(posterior: &mut LoweredModel) -> Result<Self> {
        let model = posterior.model.clone();
        let mut simulators = Vec::new();
        let mut parameters = Vec::new();
        let mut parameter_count = 0;
        for term in model.terms() {
            let StatementKind::Observed { dist, data, .. } = &model.statements()[&term.name].kind
            else {
                continue;
            };
            let Some(code) = dist.simulator_callbacks() else {
                continue;
            };
            let parameter = &dist.args()[0];
            let epsilon = &dist.args()[1];
            let range = parameter_count..parameter_count + parameter.size();
            parameter_count = range.end;
            if !range.is_empty() {
                parameters.push(parameter);
            }
            let simulator = catch_panic(|| {
                ObservedSimulator::new(
                    term,
                    code,
                    range,
                    &evaluate(&data.values)?,
                    &evaluate(epsilon)?,
                )
            });
            simulators.push(
                simulator
                    .map_err(|error| error.in_variable(&term.name).with_location(term.location))?,
            );
        }
        let target_tolerance = match &mut *simulators {
            [] => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "ABC needs a Simulator with observed data; for this model, use `sample()` or \
                     `smc()`",
                ));
            }
            // A single distance keeps its units, so its epsilon may be 0.
            [simulator] => std::mem::replace(&mut simulator.epsilon, 1.0),
            _ => 1.0,
        };
        if let Some(simulator) = simulators.iter().find(|simulator| simulator.epsilon == 0.0) {
            let message = "with several simulators, each `epsilon` must be positive, since it \
                           scales that simulator's distance; got 0";
            return Err(simulator.attribute_error(Error::new(ErrorKind::Parameter, message)));
        }
        Ok(Self {
            simulators,
            parameter_function: posterior.compile_values(&parameters)?,
            target_tolerance,
        })
    }

    pub(super) fn needs_scales(&self) -> bool {
        self.simulators
            .iter()
            .any(|simulator| simulator.scales.is_empty())
    }

    /// Runs every simulator once, and returns the summaries of each.
    pub(super) fn simulate_summaries(
        &self,
        parameters: &[f64],
        rng: &mut Rng,
    ) -> Result<Vec<Vec<f64>>> {
        self.simulators
            .iter()
            .map(|simulator| {
                simulator
                    .call_user_code(parameters, || simulator.simulate_summaries(parameters, rng))
            })
            .collect()
    }

    /// Runs every simulator once. The distance is infinite if one fails.
    pub(super) fn simulate_distance(&self, parameters: &[f64], rng: &mut Rng) -> Result<f64> {
        let mut max_distance = 0f64;
        for simulator in &self.simulators {
            let distance = simulator.call_user_code(parameters, || {
                simulator.compute_distance(&simulator.simulate_summaries(parameters, rng)?)
            })?;
            max_distance = if distance.is_nan() {
                f64::INFINITY
            } else {
                max_distance.max(distance / simulator.epsilon)
            };
        }
        Ok(max_distance)
    }

    /// Sets each missing scale to the summary's dispersion in `simulations`, divided by the
    /// geometric mean for its simulator. Each simulation is a result of
    /// [`simulate_summaries`](Self::simulate_summaries).
    pub(super) fn estimate_scales(&mut self, simulations: &[Vec<Vec<f64>>]) {
        for (simulator_index, simulator) in self.simulators.iter_mut().enumerate() {
            if !simulator.scales.is_empty() {
                continue;
            }
            let collect_finite_values = |summary_index: usize| {
                simulations
                    .iter()
                    .filter_map(|summaries| summaries[simulator_index].get(summary_index).copied())
                    .filter(|value| value.is_finite())
                    .collect()
            };
            let dispersions: Vec<Option<f64>> = (0..simulator.observed_summaries.len())
                .map(|index| estimate_dispersion(collect_finite_values(index)))
                .collect();
            let logs = dispersions
                .iter()
                .flatten()
                .map(|dispersion| dispersion.ln());
            let geometric_mean = (logs.clone().sum::<f64>() / logs.count() as f64).exp();
            simulator.scales = dispersions
                .iter()
                .map(|dispersion| dispersion.map_or(1.0, |value| value / geometric_mean))
                .collect();
        }
    }
}

/// The median absolute deviation or, if that is 0, the mean absolute deviation from the median.
/// It is `None` if `values` do not vary.
fn estimate_dispersion(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    let median = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
    for value in &mut values {
        *value = (*value - median).abs();
    }
    let mean_deviation = values.iter().sum::<f64>() / values.len() as f64;
    let median_deviation = *values.select_nth_unstable_by(middle, f64::total_cmp).1;
    [median_deviation, mean_deviation]
        .into_iter()
        .find(|deviation| deviation.is_normal())
}

impl ObservedSimulator {
    fn new(
        term: &Term,
        code: &SimulatorCallbacks,
        parameter_range: Range<usize>,
        data: &[f64],
        epsilon: &[f64],
    ) -> Result<Self> {
        let summaries = match &code.summarize {
            Some(summarize) => summarize(data),
            None => data.to_vec(),
        };
        if summaries.is_empty() {
            let message = "there is nothing to compare: the data, or their summaries, are empty";
            return Err(Error::new(ErrorKind::Data, message));
        }
        if let Some(index) = summaries.iter().position(|summary| !summary.is_finite()) {
            let value = summaries[index];
            let message =
                format!("summary {index} of the observed data must be finite, got {value}");
            return Err(Error::new(ErrorKind::Data, message).with_element(vec![index], value));
        }
        let (scales, epsilon) = match *epsilon {
            [epsilon] if summaries.len() == 1 || code.distance.is_some() => (vec![1.0], epsilon),
            [epsilon] => (Vec::new(), epsilon),
            _ if epsilon.len() == summaries.len() => (epsilon.to_vec(), 1.0),
            _ => {
                let message = format!(
                    "`epsilon` must have 1 element, or one for each of the {} summaries, got {}",
                    summaries.len(),
                    epsilon.len()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        };
        Ok(Self {
            name: term.name.clone(),
            location: term.location,
            code: code.clone(),
            parameter_range,
            observed_summaries: summaries,
            scales,
            epsilon,
        })
    }

    fn attribute_error(&self, error: Error) -> Error {
        error.in_variable(&self.name).with_location(self.location)
    }

    /// Runs `job`, and adds this simulator's `parameters` to the message of any error or panic.
    fn call_user_code<T>(&self, parameters: &[f64], job: impl FnOnce() -> Result<T>) -> Result<T> {
        catch_panic(job).map_err(|error| {
            let parameters = &parameters[self.parameter_range.clone()];
            let listed = &parameters[..parameters.len().min(MAX_LISTED_PARAMETERS)];
            let message = format!("{}, at the parameters {listed:?}", error.message());
            self.attribute_error(Error::new(error.kind(), message))
        })
    }

    /// The summaries of one simulation. They are empty if it failed.
    fn simulate_summaries(&self, parameters: &[f64], rng: &mut Rng) -> Result<Vec<f64>> {
        let data = (self.code.simulate)(rng, &parameters[self.parameter_range.clone()]);
        // A summary such as a maximum would hide the NaN, and one that sorts might panic on it.
        if data.iter().any(|value| value.is_nan()) {
            return Ok(Vec::new());
        }
        let (summaries, noun) = match &self.code.summarize {
            Some(summarize) => (summarize(&data), "summaries"),
            None => (data, "values"),
        };
        if summaries.len() != self.observed_summaries.len() && self.code.distance.is_none() {
            let message = format!(
                "a simulation has {} {noun}, but the data have {}",
                summaries.len(),
                self.observed_summaries.len()
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(summaries)
    }

    /// The distance of `summaries` from the observed ones, or NaN if the simulation failed.
    fn compute_distance(&self, summaries: &[f64]) -> Result<f64> {
        if summaries.is_empty() {
            return Ok(f64::NAN);
        }
        let Some(user_distance) = &self.code.distance else {
            return Ok(self.compute_euclidean_distance(summaries));
        };
        let distance = user_distance(summaries, &self.observed_summaries);
        if distance < 0.0 {
            let message = format!("`distance` must not be negative, got {distance}");
            return Err(Error::new(ErrorKind::Parameter, message));
        }
        Ok(distance)
    }

    fn compute_euclidean_distance(&self, summaries: &[f64]) -> f64 {
        let differences = summaries
            .iter()
            .zip(&self.observed_summaries)
            .zip(&self.scales)
            .map(|((simulated, observed), scale)| ((simulated - observed) / scale).abs());
        // Dividing by the largest difference keeps the squares from overflowing or underflowing.
        let max = differences.clone().fold(f64::MIN_POSITIVE, f64::max);
        let sum_of_squares: f64 = differences
            .map(|difference| (difference / max).powi(2))
            .sum();
        max * sum_of_squares.sqrt()
    }
}
