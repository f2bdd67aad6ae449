//! Hidden Markov models, with the states marginalized by the forward algorithm.

use std::sync::Arc;

use super::components::{ComponentSpecs, Components, component_log_density, detached_max};
use super::forward_algorithm::ForwardAlgorithmOp;
use crate::dist::stable::sub_or_zero;
use crate::dist::types::{DistributionImpl, DistributionSpec};
use crate::dist::{Dist, Parameter};
use crate::expr::axis_ops::{last_axis_len, leading_axes, row_sums, tile, trailing_axes};
use crate::expr::{Expr, Shape, detach, exp};
use crate::ir::Op;
use crate::math::variates;
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// A hidden Markov model: a sequence in which each value is emitted by the component of the current
/// hidden state.
///
/// `initial` holds the probabilities of the first state, and row `i` of `transition` those of the
/// state after state `i`. `components` is a list, or one distribution with vector arguments. Their
/// arguments may vary by time step.
#[allow(non_snake_case)]
#[track_caller]
pub fn HiddenMarkov(
    initial: impl Into<Expr>,
    transition: impl Into<Expr>,
    components: impl Into<Components>,
) -> Dist {
    let mut parameters = vec![
        Parameter::simplex("initial"),
        Parameter::simplex("transition").matrix(),
    ];
    let mut args = vec![initial.into(), transition.into()];
    match ComponentSpecs::new(
        "HiddenMarkov",
        components.into(),
        &mut parameters,
        &mut args,
    ) {
        Ok(components) => {
            // The time axis of the components' arguments belongs to the event.
            for parameter in &mut parameters[2..] {
                *parameter = parameter.along_event();
            }
            Dist::from_impl(HmmImpl { components }, parameters, args)
        }
        Err(error) => Dist::failed(error),
    }
}

/// The constructor of [`HiddenMarkov()`] with named arguments.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HiddenMarkov {}

impl HiddenMarkov {
    /// `HiddenMarkov` with named arguments.
    #[track_caller]
    pub fn with_components_initial_transition(
        components: impl Into<Components>,
        initial: impl Into<Expr>,
        transition: impl Into<Expr>,
    ) -> Dist {
        HiddenMarkov(initial, transition, components)
    }
}

/// A hidden Markov model whose first two arguments are `initial` and `transition`.
struct HmmImpl {
    components: ComponentSpecs,
}

impl HmmImpl {
    /// Builds a `ForwardAlgorithmOp` node. Returns it, and the shift that was subtracted from the
    /// log emission densities of each time step.
    ///
    /// The emission densities and their exponentials are vectorized array operations, so the node
    /// computes only the recurrence.
    fn build_forward_node(&self, x: &Expr, args: &[Expr], is_smoothing: bool) -> (Expr, Expr) {
        let steps_shape = leading_axes(x.shape(), self.components.event_rank);
        let log_emission = |(spec, args): (&DistributionSpec, &[Expr])| {
            tile(
                &component_log_density(spec, x, &spec.broadcast_args(args, &steps_shape)),
                &steps_shape,
            )
        };
        let log_emissions: Vec<Expr> = self
            .components
            .iter_with_args(args)
            .map(log_emission)
            .collect();
        let max_emission = detached_max(&log_emissions);
        let shifted: Vec<Expr> = log_emissions
            .iter()
            .map(|log_emission| sub_or_zero(log_emission, &max_emission))
            .collect();
        let size = self.components.component_count() * steps_shape.size();
        let stacked = Expr::concatenate(&shifted.iter().collect::<Vec<_>>(), Shape::new(&[size]));
        let op = ForwardAlgorithmOp {
            state_count: self.components.component_count(),
            sequence_count: leading_axes(&steps_shape, 1).size(),
            step_count: last_axis_len(&steps_shape),
            is_smoothing,
        };
        let shape = Shape::new(&[size + if is_smoothing { 0 } else { op.sequence_count }]);
        let operands = [&args[0], &args[1], &stacked, &exp(detach(&stacked))];
        (
            Expr::node(Op::Call(Arc::new(op)), &operands, shape),
            max_emission,
        )
    }
}

impl DistributionImpl for HmmImpl {
    fn name(&self) -> String {
        "HiddenMarkov".into()
    }

    fn event_rank(&self) -> usize {
        1 + self.components.event_rank
    }

    fn event_shape(&self, args: &[Expr]) -> Result<Option<Shape>> {
        let initial = args[0].shape();
        let transition = args[1].shape();
        let k = self.components.component_count();
        if !initial.dims().ends_with(&[k]) || !transition.dims().ends_with(&[k, k]) {
            let message = format!(
                "with {k} components, `initial` must have shape [{k}] and `transition` shape \
                 [{k}, {k}], got shapes {initial} and {transition}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let steps_shape = (!self.components.batch_shape.is_scalar())
            .then(|| trailing_axes(&self.components.batch_shape, 1));
        Ok(steps_shape
            .zip(self.components.event_shape.as_ref())
            .map(|(steps_shape, event)| steps_shape.append_axes(event)))
    }

    fn support(&self, args: &[Expr]) -> Support {
        self.components.support(args)
    }

    fn has_atoms(&self) -> bool {
        self.components.has_atoms()
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        let (result, max_emission) = self.build_forward_node(x, args, false);
        let sequences_shape = leading_axes(max_emission.shape(), 1);
        result.gather(0..sequences_shape.size(), sequences_shape) + row_sums(&max_emission)
    }

    fn state_probabilities(&self, x: &Expr, args: &[Expr]) -> Option<Expr> {
        let (result, max_emission) = self.build_forward_node(x, args, true);
        let k = self.components.component_count();
        let shape = max_emission
            .shape()
            .append_axes(&trailing_axes(args[0].shape(), 1));
        Some(result.gather(
            (0..shape.size()).map(|index| index % k * max_emission.size() + index / k),
            shape,
        ))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let unknown_shape_error = || {
            Error::new(
                ErrorKind::Unsupported,
                "the arguments of `components` must determine their event shape",
            )
        };
        let size = self
            .components
            .event_shape
            .as_ref()
            .ok_or_else(unknown_shape_error)?
            .size();
        let k = self.components.component_count();
        let mut probabilities = args[0];
        for (step, value) in out.chunks_mut(size).enumerate() {
            let state = variates::categorical(rng, probabilities);
            let (spec, state_args) = self.components.get_with_args(state, args);
            spec.draw(rng, &spec.slice_args(state_args, step), value)?;
            probabilities = &args[1][state * k..][..k];
        }
        Ok(true)
    }
}
