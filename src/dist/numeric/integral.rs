//! The probability of an interval, by quadrature or summation of any log density.
//!
//! It is used for families with no formula for their tails, and for intervals so narrow that
//! subtracting two tail probabilities would cancel.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::partial::PartialApplication;
use crate::Result;
use crate::dist::types::DistributionSpec;
use crate::exec::Function;
use crate::expr::axis_ops::{leading_axes, tile};
use crate::expr::{Expr, Shape, sum};
use crate::ir::{CustomOp, Op};
use crate::math::quadrature::{LogSum, NODE_COUNT, Nodes, integrate, sum_series};

// The indices of the operands of `IntegralOp`. The distribution's arguments come last.
const MASK: usize = 0;
const LOWER: usize = 1;
const UPPER: usize = 2;
const FIRST_ARG: usize = 3;

/// The cost-model estimate of one `IntegralOp`. It is a heuristic, and small because the mask is
/// usually 0.
const INTEGRAL_COST: f64 = 100.0;

impl DistributionSpec {
    /// The log probability from `lower` to `upper` where `mask` is nonzero, and 0 elsewhere. Both
    /// limits must be in the support.
    pub(super) fn log_integral(
        &self,
        mask: &Expr,
        lower: &Expr,
        upper: &Expr,
        args: &[Expr],
    ) -> Expr {
        let operands: Vec<&Expr> = [mask, lower, upper]
            .into_iter()
            .chain(&args[..self.arity()])
            .collect();
        Expr::try_build(&operands, || {
            let event_ranks = [0; FIRST_ARG]
                .into_iter()
                .chain(self.event_shapes.iter().map(|shape| shape.dims().len()));
            let mut batch_shape = Shape::default();
            for (operand, rank) in operands.iter().zip(event_ranks) {
                batch_shape = batch_shape.broadcast_with(&leading_axes(operand.shape(), rank))?;
            }
            let op = Op::Call(Arc::new(IntegralOp::new(self, args)));
            Ok(Expr::node(op, &operands, batch_shape))
        })
    }

    /// Builds the log density at the nodes of a quadrature rule. Returns its inputs, which are the
    /// nodes and then the arguments of one event, and the expression.
    fn build_node_density(&self) -> (Vec<Expr>, Expr) {
        let (inputs, args) = self.create_inputs(Shape::new(&[NODE_COUNT]));
        let log_density = self.implementation.log_density(&inputs[0], &args);
        let log_density = tile(&log_density, inputs[0].shape());
        (inputs, log_density)
    }

    /// Creates an evaluator of the log density at the quadrature nodes, compiling it into `cache`
    /// on first use. Returns `None` if compilation fails.
    pub(super) fn create_density_evaluator(
        &self,
        cache: &OnceLock<Result<Function>>,
    ) -> Option<PartialApplication> {
        let function = cache.get_or_init(|| {
            let (inputs, log_density) = self.build_node_density();
            Function::new(&inputs, &[log_density])
        });
        Some(PartialApplication::new(function.as_ref().ok()?, NODE_COUNT))
    }
}

/// The graph operation behind `DistributionSpec::log_integral`.
struct IntegralOp {
    spec: DistributionSpec,
    is_discrete: bool,
    /// Compiled on first use, as `gradient` is, because most intervals never need an integral.
    density: OnceLock<Result<Function>>,
    gradient: OnceLock<Result<Function>>,
}

impl IntegralOp {
    fn new(spec: &DistributionSpec, args: &[Expr]) -> Self {
        Self {
            spec: spec.clone_uncompiled(),
            is_discrete: spec.implementation.support(args).is_discrete(),
            density: OnceLock::new(),
            gradient: OnceLock::new(),
        }
    }

    fn create_density_evaluator(&self) -> Option<PartialApplication> {
        self.spec.create_density_evaluator(&self.density)
    }

    /// Creates an evaluator of a weighted sum of log densities and of its gradient. The free inputs
    /// are the weights and then the nodes.
    fn create_gradient_evaluator(&self) -> Option<PartialApplication> {
        let function = self.gradient.get_or_init(|| {
            let (mut inputs, log_density) = self.spec.build_node_density();
            inputs.insert(0, Expr::variable(Shape::new(&[NODE_COUNT])));
            Function::with_gradient(&inputs, &sum(&inputs[0] * log_density))
        });
        Some(PartialApplication::new(
            function.as_ref().ok()?,
            2 * NODE_COUNT,
        ))
    }

    /// Integrates the density of `row`, and leaves `density` bound to the arguments of that row.
    fn integrate_row(
        &self,
        density: &mut PartialApplication,
        operands: &[&[f64]],
        row: usize,
    ) -> LogSum {
        let lower = broadcast_element(operands[LOWER], row);
        let upper = broadcast_element(operands[UPPER], row);
        density.bind_args(&self.spec.slice_args(&operands[FIRST_ARG..], row));
        let integrate = if self.is_discrete {
            sum_series
        } else {
            integrate
        };
        integrate(lower, upper, &mut |points| density.evaluate_nodes(points))
    }

    /// Computes the partial derivatives of `log_probability`, the output of `row`, with respect to
    /// each operand element of that row.
    fn differentiate_row(
        &self,
        density: &mut PartialApplication,
        gradient: &mut PartialApplication,
        operands: &[&[f64]],
        row: usize,
        log_probability: f64,
    ) -> Vec<f64> {
        let quadrature = self.integrate_row(density, operands, row);
        let args = self.spec.slice_args(&operands[FIRST_ARG..], row);
        let element_count: usize = args.iter().map(|values| values.len()).sum();
        let mut partials = vec![0.0; FIRST_ARG + element_count];

        // By the Leibniz rule, the derivative in a limit is the signed density there divided by the
        // probability.
        for (operand, sign) in [(LOWER, -1.0), (UPPER, 1.0)] {
            let limit = broadcast_element(operands[operand], row);
            if limit.is_finite() && !self.is_discrete {
                let ratio =
                    (density.evaluate_nodes(&[limit; NODE_COUNT])[0] - log_probability).exp();
                if ratio.is_finite() {
                    partials[operand] = sign * ratio;
                }
            }
        }

        // The derivative in a parameter is the expectation of the score over the interval.
        gradient.bind_args(&args);
        for (points, weights) in quadrature.weights(log_probability) {
            let Some(valid_index) = weights.iter().position(|&weight| weight != 0.0) else {
                continue;
            };
            // The gradient may be NaN at a node of zero weight, so a valid node replaces it.
            let points: Nodes = std::array::from_fn(|index| {
                points[if weights[index] != 0.0 {
                    index
                } else {
                    valid_index
                }]
            });
            let outputs = gradient.evaluate([weights, points].as_flattened());
            let arg_gradient = &outputs[1 + 2 * NODE_COUNT..];
            for (partial, term) in partials[FIRST_ARG..].iter_mut().zip(arg_gradient) {
                *partial += term;
            }
        }
        partials
    }
}

/// The element of an operand for `row`, where a scalar applies to every row.
fn broadcast_element(values: &[f64], row: usize) -> f64 {
    values[row % values.len()]
}

impl CustomOp for IntegralOp {
    fn apply(&self, operands: &[&[f64]], out: &mut [f64], _: &mut Vec<f64>) {
        out.fill(0.0);
        let mut evaluator = None;
        for (row, log_probability) in out.iter_mut().enumerate() {
            if broadcast_element(operands[MASK], row) == 0.0 {
                continue;
            }
            *log_probability =
                match evaluator.get_or_insert_with(|| self.create_density_evaluator()) {
                    Some(density) => self.integrate_row(density, operands, row).ln(),
                    None => f64::NAN,
                };
        }
    }

    fn cost(&self) -> f64 {
        INTEGRAL_COST
    }

    fn has_adjoint(&self) -> bool {
        true
    }

    fn adjoint(
        &self,
        operands: &[&[f64]],
        out: &[f64],
        out_gradient: &[f64],
        gradients: &mut [f64],
        _: &mut Vec<f64>,
    ) {
        let mut evaluators = None;
        for (row, &log_probability) in out.iter().enumerate() {
            if broadcast_element(operands[MASK], row) == 0.0 || out_gradient[row] == 0.0 {
                continue;
            }
            let (Some(density), Some(gradient)) = evaluators.get_or_insert_with(|| {
                (
                    self.create_density_evaluator(),
                    self.create_gradient_evaluator(),
                )
            }) else {
                gradients.fill(f64::NAN);
                return;
            };
            let partials =
                self.differentiate_row(density, gradient, operands, row, log_probability);
            let mut partials = partials.iter();
            let row_sizes = [1; FIRST_ARG]
                .into_iter()
                .chain(self.spec.event_shapes.iter().map(Shape::size));
            let mut operand_offset = 0;
            for (operand, size) in operands.iter().zip(row_sizes) {
                let offset = operand_offset + row * size % operand.len().max(1);
                for (adjoint, partial) in gradients[offset..][..size].iter_mut().zip(&mut partials)
                {
                    *adjoint += out_gradient[row] * partial;
                }
                operand_offset += operand.len();
            }
        }
    }
}

impl fmt::Debug for IntegralOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Integral({})", self.spec.implementation.name())
    }
}
