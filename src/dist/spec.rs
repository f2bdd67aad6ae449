//! The methods of `DistributionSpec` that slice and validate arguments, and that restrict a log
//! density to its support.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::parameter::{Parameter, Relation, Requirement, domain_error};
use super::types::{DistributionImpl, DistributionKind, DistributionSpec};
use crate::Result;
use crate::expr::axis_ops::{last_axis_len, sum_axes, tile};
use crate::expr::{Expr, Shape, abs, less, select};
use crate::transform::all_of;

impl DistributionSpec {
    pub fn new(
        implementation: Arc<dyn DistributionImpl>,
        parameters: Vec<Parameter>,
        event_shapes: Vec<Shape>,
    ) -> Self {
        Self {
            implementation,
            parameters,
            event_shapes,
            compiled: OnceLock::new(),
        }
    }

    /// Clones the spec without its compiled functions. A graph operation stores such a clone,
    /// because the compiled tails may contain that operation, which would form a reference cycle.
    pub fn clone_uncompiled(&self) -> Self {
        Self::new(
            self.implementation.clone(),
            self.parameters.clone(),
            self.event_shapes.clone(),
        )
    }

    /// The number of arguments. A wrapping distribution appends its arguments after these.
    pub fn arity(&self) -> usize {
        self.parameters.len()
    }

    /// Whether the density is 1 on the support, with no normalizing constant.
    pub fn is_flat(&self) -> bool {
        matches!(self.implementation.kind(), DistributionKind::Flat)
    }

    /// The uncensored distribution, if this one is censored.
    pub fn censored_base(&self) -> Option<&Self> {
        match self.implementation.kind() {
            DistributionKind::Censored { base } => Some(base),
            _ => None,
        }
    }

    /// The distribution of the elements, if this one is ordered.
    pub fn ordered_base(&self) -> Option<&Self> {
        match self.implementation.kind() {
            DistributionKind::Ordered { base } => Some(base),
            _ => None,
        }
    }

    /// Slices `args` to the arguments of the event at `index`.
    pub fn slice_args<'a>(&self, args: &[&'a [f64]], index: usize) -> SmallVec<&'a [f64], 8> {
        let slice_arg = |(values, event_shape): (&&'a [f64], &Shape)| match event_shape.size() {
            size if size == values.len() => *values,
            size => &values[index * size..][..size],
        };
        args.iter().zip(&self.event_shapes).map(slice_arg).collect()
    }

    /// Broadcasts each argument that has batch axes to `batch_shape`, along the leading axes.
    pub fn broadcast_args(&self, args: &[Expr], batch_shape: &Shape) -> Vec<Expr> {
        let broadcast_arg = |(arg, event_shape): (&Expr, &Shape)| {
            if arg.shape().dims().len() > event_shape.dims().len() {
                tile(arg, &batch_shape.append_axes(event_shape))
            } else {
                arg.clone()
            }
        };
        args.iter()
            .zip(&self.event_shapes)
            .map(broadcast_arg)
            .collect()
    }

    /// Creates the input variables of a compiled function: a value of `shape`, then the arguments
    /// of one event. Returns those inputs, and the arguments to pass to the formulas.
    pub fn create_inputs(&self, shape: Shape) -> (Vec<Expr>, Vec<Expr>) {
        let inputs: Vec<Expr> = std::iter::once(shape)
            .chain(self.event_shapes.iter().cloned())
            .map(Expr::variable)
            .collect();
        // The simplifier assumes that a variable is finite, but a bound may be infinite.
        let to_arg = |(input, parameter): (&Expr, &Parameter)| {
            if parameter.is_bound() {
                select(less(abs(input), f64::MAX), input, input * f64::INFINITY)
            } else {
                input.clone()
            }
        };
        let args = inputs[1..]
            .iter()
            .zip(&self.parameters)
            .map(to_arg)
            .collect();
        (inputs, args)
    }

    /// The constraints between arguments, as `(index, relation, other_index)`.
    fn relations(&self) -> impl Iterator<Item = (usize, Relation, usize)> {
        self.parameters
            .iter()
            .enumerate()
            .filter_map(|(index, parameter)| {
                let (relation, other_name) = parameter.relation?;
                let other_index = self.parameters[..index]
                    .iter()
                    .rposition(|earlier| earlier.name == other_name)?;
                Some((index, relation, other_index))
            })
    }

    /// The constraints on `args` that are not already known to hold.
    ///
    /// The arguments that the user passed come last, so the reverse order reports them before any
    /// that are derived from them.
    pub fn requirements(&self, args: &[Expr]) -> Vec<Requirement> {
        let mut requirements = Vec::new();
        for (parameter, arg) in self.parameters.iter().zip(args).rev() {
            requirements.extend(parameter.element_requirement(arg));
            requirements.extend(parameter.row_requirement(arg));
        }
        for (index, relation, other_index) in self.relations() {
            if let Some(condition) = relation.build_condition(&args[index], &args[other_index]) {
                requirements.push(Requirement {
                    parameter: self.parameters[index].name.into(),
                    value: tile(&args[index], condition.shape()),
                    is_satisfied: condition,
                    expected: relation.describe(self.parameters[other_index].name),
                });
            }
        }
        requirements
    }

    /// Validates the arguments of one event.
    pub fn validate_args(&self, args: &[&[f64]]) -> Result<()> {
        let parameters = self.parameters.iter().zip(&self.event_shapes);
        for ((parameter, event_shape), values) in parameters.zip(args).rev() {
            parameter.validate_values(values, last_axis_len(event_shape))?;
        }
        for (index, relation, other_index) in self.relations() {
            let pairs = args[index]
                .iter()
                .cycle()
                .zip(args[other_index].iter().cycle());
            let pair_count = args[index].len().max(args[other_index].len());
            let violation = pairs
                .take(pair_count)
                .find(|&(&value, &other)| !relation.is_satisfied(value, other));
            if let Some((&value, _)) = violation {
                return Err(domain_error(
                    self.parameters[index].name,
                    &relation.describe(self.parameters[other_index].name),
                    value,
                ));
            }
        }
        Ok(())
    }

    /// Applies `formula` to `args`, and gives `-inf` wherever they are invalid.
    ///
    /// An invalid element is replaced by 1, so that `formula` does not produce NaN, and a separate
    /// penalty term adds the infinity. Every simplification of the formula then still applies,
    /// whether or not the condition is constant-folded.
    pub fn guard_invalid_args(&self, args: &[Expr], formula: impl FnOnce(&[Expr]) -> Expr) -> Expr {
        let mut safe_args = args.to_vec();
        // Each penalty is paired with the number of its trailing axes to sum over.
        let mut penalties = Vec::new();
        let mut conditions = Vec::new();
        let parameters = self.parameters.iter().zip(&self.event_shapes);
        for ((parameter, event_shape), arg) in parameters.zip(&mut safe_args) {
            let rank = event_shape.dims().len();
            if let Some(requirement) = parameter.row_requirement(arg) {
                let condition = requirement.is_satisfied;
                let condition_rank = (condition.shape().dims().len() + rank)
                    .saturating_sub(arg.shape().dims().len());
                if condition_rank == rank {
                    conditions.push(all_of(&condition, condition_rank));
                } else {
                    penalties.push((select(condition, 0.0, f64::NEG_INFINITY), condition_rank));
                }
            }
            if let Some(condition) = parameter.element_condition(arg) {
                penalties.push((select(&condition, 0.0, f64::NEG_INFINITY), rank));
                *arg = select(condition, &*arg, 1.0);
            }
        }
        conditions.extend(self.relation_conditions(&safe_args));

        let mut value = formula(&safe_args);
        for condition in conditions {
            value = select(condition, value, f64::NEG_INFINITY);
        }
        for (penalty, rank) in penalties {
            value = match rank {
                0 => value + penalty,
                _ => value + sum_axes(&penalty, rank),
            };
        }
        value
    }

    /// For each relation between `args` that is not known to hold, its condition for each event.
    fn relation_conditions(&self, args: &[Expr]) -> Vec<Expr> {
        let event_rank = |index: usize| self.event_shapes[index].dims().len();
        self.relations()
            .filter_map(|(index, relation, other_index)| {
                let condition = relation.build_condition(&args[index], &args[other_index])?;
                Some(match event_rank(index).max(event_rank(other_index)) {
                    0 => condition,
                    rank => all_of(&condition, rank),
                })
            })
            .collect()
    }

    /// 1 for each element or event of `x` that is in the support, or `None` if every finite value
    /// is.
    fn support_condition(&self, x: &Expr, args: &[Expr]) -> Option<Expr> {
        let support = self.implementation.support(args);
        if !self.implementation.is_open() {
            return support.membership_condition(x);
        }
        let (lower, upper) = support.bounds();
        let conditions = [
            lower.map(|lower| less(lower, x)),
            upper.map(|upper| less(x, upper)),
        ];
        conditions.into_iter().flatten().reduce(|a, b| a * b)
    }

    /// The log density at an `x` in the closure of the support.
    pub fn log_density_in_closure(&self, x: &Expr, args: &[Expr]) -> Expr {
        if self.implementation.is_open() {
            self.log_density(x, args)
        } else {
            self.implementation.log_density(x, args)
        }
    }

    /// The log density at any finite `x`, for valid `args`.
    pub fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        let log_density = self.implementation.log_density(x, args);
        let Some(mut condition) = self.support_condition(x, args) else {
            return log_density;
        };
        let is_elementwise = condition.shape().dims().len() == x.shape().dims().len();
        let rank = self.implementation.event_rank();
        if is_elementwise && rank > 0 {
            condition = all_of(&condition, rank);
        }
        select(condition, log_density, f64::NEG_INFINITY)
    }
}
