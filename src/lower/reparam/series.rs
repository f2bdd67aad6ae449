//! The partial centering of a latent series, in which each value is linear in the previous value
//! and in a standard normal innovation.
//!
//! Given a pseudo-observation of each value, the conditional posterior of the innovations is
//! normal. A backward information filter and a forward pass compute it in linear time. The sampler
//! moves the whitened deviation from its mean, so a state-space model is about as easy to sample as
//! its few parameters (Kleppe 2019).

use super::state::{
    Curvature, ForwardOutputs, GroupKind, GroupRanges, ImportedGroup, PseudoObservation,
    draw_signed_step,
};
use crate::Result;
use crate::exec::{Evaluator, Function};
use crate::expr::axis_ops::{columns, tile};
use crate::expr::{Expr, ExprLowering, Shape, concat, ln, scan, scan_backwards, sqrt, square};
use crate::lower::analysis::{AffineObservation, flatten};
use crate::math::Rng;

/// The finite-difference step, as a fraction of each innovation's scale. It is a heuristic that
/// trades truncation error against rounding error.
const FINITE_DIFFERENCE_STEP: f64 = 1e-4;

/// `x[t] = ar_coefficient[t] * x[t - 1] + location[t] + scale[t] * z[t]`, where `x[-1] = 0`. Each
/// field is a scalar or a flat vector.
#[derive(Clone)]
pub(crate) struct LinearSeries {
    pub ar_coefficient: Expr,
    pub location: Expr,
    pub scale: Expr,
}

/// Element `t` is `x[t - 1]`, and the first is zero.
fn lag(x: &Expr) -> Expr {
    concat(0, columns(x, 0, x.size() - 1))
}

/// Element `t` is `x[t + 1]`, and the last is zero.
fn lead(x: &Expr) -> Expr {
    concat(columns(x, 1, x.size() - 1), 0)
}

impl LinearSeries {
    /// The values for the innovations `z`.
    pub(super) fn to_values(&self, z: &Expr) -> Expr {
        let inputs = (
            tile(&self.ar_coefficient, z.shape()),
            &self.location + &self.scale * z,
        );
        scan(0, inputs, |previous, (ar_coefficient, increment)| {
            ar_coefficient * previous + increment
        })
    }

    /// The innovations for the values `x`.
    pub(super) fn standardize(&self, x: &Expr) -> Expr {
        (x - self.conditional_mean(x)) / &self.scale
    }

    /// The prior mean of each element of `x`, given the previous one.
    fn conditional_mean(&self, x: &Expr) -> Expr {
        &self.ar_coefficient * lag(x) + &self.location
    }

    /// The expressions on which the change of variables depends, in the order in which they follow
    /// `z` in the forward outputs.
    pub(super) fn parameters(&self, observation: &AffineObservation) -> Vec<Expr> {
        vec![
            self.ar_coefficient.clone(),
            self.location.clone(),
            self.scale.clone(),
            observation.factor.clone(),
            observation.offset.clone(),
        ]
    }
}

/// The conditional posterior of each innovation, given the previous ones.
///
/// The pseudo-observations from time `t` onwards contribute
/// `information[t] * x[t] - precision[t] * x[t]^2 / 2` to the log density.
struct Smoother<'a> {
    series: &'a LinearSeries,
    precision: Expr,
    information: Expr,
    /// The conditional variance of each innovation.
    variance: Expr,
}

impl<'a> Smoother<'a> {
    /// Runs the backward information filter.
    fn new(
        series: &'a LinearSeries,
        AffineObservation { factor, offset }: &AffineObservation,
        pseudo_observation: &PseudoObservation,
    ) -> Self {
        let LinearSeries {
            ar_coefficient,
            location,
            scale,
        } = series;
        let PseudoObservation {
            sqrt_precision,
            scaled_mean,
        } = pseudo_observation;
        let shape = sqrt_precision.shape();
        let local_precision = square(sqrt_precision * factor);
        let local_information = sqrt_precision * factor * (scaled_mean - sqrt_precision * offset);

        let inputs = (
            &local_precision,
            tile(&square(ar_coefficient), shape),
            tile(&square(scale), shape),
        );
        let precision_messages = scan_backwards(
            0.0,
            inputs,
            |message, (local, ar_squared, scale_squared)| {
                let precision = message + local;
                ar_squared * (&precision / (scale_squared * &precision + 1.0))
            },
        );
        let precision = &local_precision + lead(&precision_messages);
        let variance = 1.0 / (square(scale) * &precision + 1.0);

        let gain = ar_coefficient * &variance;
        let inputs = (&gain, &gain * (&local_information - &precision * location));
        let information_messages = scan_backwards(0.0, inputs, |message, (gain, increment)| {
            gain * message + increment
        });
        Self {
            series,
            information: &local_information + lead(&information_messages),
            precision,
            variance,
        }
    }

    /// The conditional mean of each innovation, given the values `x` before it.
    fn innovation_mean(&self, x: &Expr) -> Expr {
        &self.variance
            * &self.series.scale
            * (&self.information - &self.precision * self.series.conditional_mean(x))
    }

    /// The innovations for the given `coordinates`.
    fn unwhiten(&self, coordinates: &Expr) -> Expr {
        let prior = self.series;
        let variance = &self.variance;
        let posterior = LinearSeries {
            ar_coefficient: &prior.ar_coefficient * variance,
            location: variance * (&prior.location + square(&prior.scale) * &self.information),
            scale: prior.scale.clone(),
        };
        let deviation = sqrt(variance) * coordinates;
        self.innovation_mean(&posterior.to_values(&deviation)) + deviation
    }

    /// The coordinates for the innovations `z`.
    fn whiten(&self, z: &Expr) -> Expr {
        (z - self.innovation_mean(&self.series.to_values(z))) / sqrt(&self.variance)
    }
}

/// Imports the change of variables. The forward outputs are `z` and the series' parameters.
pub(super) fn import_group(
    importer: &mut ExprLowering,
    coordinates: &Expr,
    series: &LinearSeries,
    observation: &AffineObservation,
    pseudo_observation: &PseudoObservation,
) -> Result<ImportedGroup> {
    let smoother = Smoother::new(series, observation, pseudo_observation);
    let z = smoother.unwhiten(&flatten(coordinates));
    let mut nodes = Vec::new();
    for output in std::iter::once(&z).chain(&series.parameters(observation)) {
        let id = importer.lower(output)?;
        nodes.push(importer.graph.broadcast(id, coordinates.size()));
    }
    let kind = GroupKind::Series;
    Ok(ImportedGroup {
        z: z.reshape(coordinates.shape().clone()),
        log_jacobian: importer.lower(&(0.5 * ln(&smoother.variance)))?,
        outputs: ForwardOutputs { kind, nodes },
    })
}

/// Compiles the function from the forward outputs and the centering parameters to the coordinates.
pub(super) fn compile_inverse(len: usize) -> Result<Function> {
    let shape = Shape::new(&[len]);
    let new_variable = || Expr::variable(shape.clone());
    let z = new_variable();
    let series = LinearSeries {
        ar_coefficient: new_variable(),
        location: new_variable(),
        scale: new_variable(),
    };
    let observation = AffineObservation {
        factor: new_variable(),
        offset: new_variable(),
    };
    let pseudo_observation = PseudoObservation::new(&shape);
    let coordinates = Smoother::new(&series, &observation, &pseudo_observation).whiten(&z);
    let mut inputs = vec![z];
    inputs.extend(series.parameters(&observation));
    inputs.extend([
        pseudo_observation.sqrt_precision,
        pseudo_observation.scaled_mean,
    ]);
    Function::new(&inputs, &[coordinates])
}

/// Measures the curvature of each element of the observation `factor * x + offset` at `state`.
/// `gradient` maps a state to the gradient in the group's coordinates.
pub(super) fn measure_curvature(
    forward: &mut Evaluator,
    state: &[f64],
    ranges: &GroupRanges,
    mut gradient: impl FnMut(&[f64]) -> Vec<f64>,
    rng: &mut Rng,
) -> Vec<Curvature> {
    let len = ranges.coordinates.len();
    let outputs = forward.run(state);
    let [z, ar_coefficient, location, scale, factor, offset] =
        std::array::from_fn(|index| &outputs[index * len..][..len]);
    // With zero centering parameters, the coordinates are the innovations themselves.
    let mut non_centered_state = state.to_vec();
    non_centered_state[ranges.parameters.clone()].fill(0.0);
    let mut gradient_in_observation = |z: &[f64]| -> Vec<f64> {
        non_centered_state[ranges.coordinates.clone()].copy_from_slice(z);
        let gradient_in_z = gradient(&non_centered_state);
        // The derivative in `x[t]`, including its effect on later values. Adding `z` removes the
        // gradient of the standard normal prior.
        let total_derivative = |t: usize| (gradient_in_z[t] + z[t]) / scale[t];
        let indirect_derivative = |t: usize| match ar_coefficient.get(t + 1) {
            Some(coefficient) => coefficient * total_derivative(t + 1),
            None => 0.0,
        };
        (0..len)
            .map(|t| (total_derivative(t) - indirect_derivative(t)) / factor[t])
            .collect()
    };

    let x_steps: Vec<f64> = scale
        .iter()
        .map(|scale| scale * draw_signed_step(rng, FINITE_DIFFERENCE_STEP))
        .collect();
    let mut perturbed_z = z.to_vec();
    for t in 0..len {
        let inherited_step = if t > 0 {
            ar_coefficient[t] * x_steps[t - 1]
        } else {
            0.0
        };
        perturbed_z[t] += (x_steps[t] - inherited_step) / scale[t];
    }
    let base_gradient = gradient_in_observation(z);
    let perturbed_gradient = gradient_in_observation(&perturbed_z);

    let mut curvatures = Vec::with_capacity(len);
    let mut x = 0.0;
    for t in 0..len {
        x = ar_coefficient[t] * x + location[t] + scale[t] * z[t];
        // Weak observations accumulate over a series, so each is weighted as if it observed the sum
        // of all the innovations.
        let variance = (factor[t] * scale[t]).powi(2) * len as f64;
        let precision = (base_gradient[t] - perturbed_gradient[t]) / (factor[t] * x_steps[t]);
        let value = factor[t] * x + offset[t];
        curvatures.push(Curvature::weighted(
            variance,
            precision,
            value,
            base_gradient[t],
        ));
    }
    curvatures
}
