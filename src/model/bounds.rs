//! Observations that bound a latent: `y ~ Uniform(0, theta) observed` implies `theta >= max(y)`.
//!
//! The bound is propagated backward through monotone operations to the latent's support. The
//! constraining transform then enforces it, so samplers meet no discontinuity. Where an operation
//! cannot be inverted, the log density is still `-inf` beyond the bound.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::checks::element_error;
use super::{Latent, Statement, StatementKind};
use crate::Result;
use crate::expr::{DataArray, Expr, NodeKey, evaluate, max, min};
use crate::ir::{Func, Op};
use crate::transform::Support;

/// The maximum number of constraints that are processed for one bound. It is a heuristic that
/// limits the search on a large graph; a bound that is cut off is enforced by rejection.
const MAX_PROPAGATION_STEPS: usize = 64;

/// The rounding error that is tolerated when a bound is rounded to an integer. It is a heuristic:
/// without it, rounding in an inverse function could exclude a feasible value.
const INTEGER_ROUNDING_TOLERANCE: f64 = 1e-9;

/// The bound on one element, and the observation that imposes it.
#[derive(Clone, Copy)]
struct BoundValue {
    value: f64,
    observation_index: usize,
}

/// The elementwise constraint `sign * expr >= sign * bounds`.
struct BoundConstraint {
    expr: Expr,
    /// 1 for lower bounds, and -1 for upper bounds.
    sign: f64,
    /// One entry for each element of `expr`; infinite where the element is unconstrained.
    bounds: Vec<BoundValue>,
    /// Whether equality is infeasible, as it is between the two bounds of a continuous latent.
    is_strict: bool,
}

impl BoundConstraint {
    /// Keeps the tightest of the `candidates` for each element of `expr`. A candidate's index wraps
    /// around, which undoes broadcasting.
    fn new(
        expr: &Expr,
        sign: f64,
        is_strict: bool,
        candidates: impl Iterator<Item = (usize, BoundValue)>,
    ) -> Self {
        let unbounded = BoundValue {
            value: -sign * f64::INFINITY,
            observation_index: 0,
        };
        let mut bounds = vec![unbounded; expr.size()];
        for (index, candidate) in candidates {
            let tightest = &mut bounds[index % expr.size()];
            if sign * candidate.value > sign * tightest.value {
                *tightest = candidate;
            }
        }
        Self {
            expr: expr.clone(),
            sign,
            bounds,
            is_strict,
        }
    }

    /// The constraint on `arg`, of which `self.expr` is a monotone function: increasing if
    /// `direction` is 1, and decreasing if it is -1. `inverse` maps an element's index and bound to
    /// the bound on `arg`, or to NaN for none.
    fn invert(&self, arg: &Expr, direction: f64, inverse: impl Fn(usize, f64) -> f64) -> Self {
        let candidates = self
            .bounds
            .iter()
            .enumerate()
            .filter(|(_, bound)| bound.value.is_finite())
            .map(|(index, bound)| {
                let value = inverse(index, bound.value);
                (index, BoundValue { value, ..*bound })
            });
        Self::new(arg, self.sign * direction, self.is_strict, candidates)
    }

    /// The constraints that this one implies for the arguments of `self.expr`.
    fn propagate_to_arguments(&self) -> Result<Vec<Self>> {
        let args = self.expr.args();
        let invert_identity = |arg| self.invert(arg, 1.0, |_, bound| bound);
        let invert_unary = |direction, inverse: fn(f64) -> f64| {
            vec![self.invert(&args[0], direction, |_, bound| inverse(bound))]
        };
        Ok(match self.expr.op()? {
            Op::Reshape | Op::Broadcast => vec![invert_identity(&args[0])],
            Op::Gather(indices) => {
                let candidates = indices
                    .iter()
                    .map(|&index| index as usize)
                    .zip(self.bounds.iter().copied());
                vec![Self::new(&args[0], self.sign, self.is_strict, candidates)]
            }
            Op::Map(Func::Min) if self.sign > 0.0 => args.iter().map(invert_identity).collect(),
            Op::Map(Func::Max) if self.sign < 0.0 => args.iter().map(invert_identity).collect(),
            Op::Map(Func::Floor) if self.sign > 0.0 => invert_unary(1.0, f64::ceil),
            Op::Map(Func::Neg) => invert_unary(-1.0, |bound| -bound),
            Op::Map(Func::Exp) => invert_unary(1.0, f64::ln),
            Op::Map(Func::Ln) => invert_unary(1.0, f64::exp),
            Op::Map(Func::Sqrt) => {
                invert_unary(
                    1.0,
                    |bound| {
                        if bound < 0.0 { f64::NAN } else { bound * bound }
                    },
                )
            }
            Op::Map(func @ (Func::Add | Func::Sub | Func::Mul | Func::Div)) => {
                self.invert_arithmetic(*func)?
            }
            _ => Vec::new(),
        })
    }

    /// The constraints on the variable operand of the binary `func`, if the other is constant.
    fn invert_arithmetic(&self, func: Func) -> Result<Vec<Self>> {
        let args = self.expr.args();
        let Some(constant_index) = args.iter().position(Expr::is_constant) else {
            return Ok(Vec::new());
        };
        let constants = evaluate(&args[constant_index])?;
        let operand = &args[1 - constant_index];
        let constant = |index: usize| constants[index % constants.len()];
        // A factor may be positive in some elements and negative in others, so scaling yields one
        // constraint for each direction.
        let invert_scaling = |inverse: fn(f64, f64) -> f64| {
            Vec::from([1.0, -1.0].map(|direction: f64| {
                self.invert(operand, direction, |index, bound| {
                    if direction * constant(index) > 0.0 {
                        inverse(bound, constant(index))
                    } else {
                        f64::NAN
                    }
                })
            }))
        };
        Ok(match (func, constant_index) {
            (Func::Add, _) => vec![self.invert(operand, 1.0, |i, bound| bound - constant(i))],
            (Func::Sub, 1) => vec![self.invert(operand, 1.0, |i, bound| bound + constant(i))],
            (Func::Sub, _) => vec![self.invert(operand, -1.0, |i, bound| constant(i) - bound)],
            (Func::Mul, _) => invert_scaling(|bound, factor| bound / factor),
            (Func::Div, 1) => invert_scaling(|bound, divisor| bound * divisor),
            _ => Vec::new(),
        })
    }

    /// The first bound that `self.expr`, which must be constant, violates.
    fn find_violation(&self) -> Result<Option<BoundValue>> {
        let values = evaluate(&self.expr)?;
        let violates = |value: f64, bound: f64| {
            self.sign * value < self.sign * bound
                || (self.is_strict && value == bound && bound.is_finite())
        };
        Ok(self
            .bounds
            .iter()
            .zip(&*values)
            .find(|&(bound, &value)| violates(value, bound.value))
            .map(|(bound, _)| *bound))
    }

    /// Narrows `support`, which is that of the latent `self.expr`. Returns the constraint on the
    /// support's opposite bound that keeps it non-empty.
    fn narrow_support(mut self, support: &mut Support) -> Option<Self> {
        let is_discrete = support.is_discrete();
        let (Support::Interval { lower, upper } | Support::Integers { lower, upper }) = support
        else {
            return None;
        };
        let sign = self.sign;
        let (narrowed, opposite) = if sign > 0.0 {
            (lower, upper)
        } else {
            (upper, lower)
        };
        if is_discrete {
            for bound in &mut self.bounds {
                // Adding 0 turns -0 into 0.
                bound.value = sign * (sign * bound.value - INTEGER_ROUNDING_TOLERANCE).ceil() + 0.0;
            }
        }
        let values: Vec<f64> = self.bounds.iter().map(|bound| bound.value).collect();
        let values = Expr::constant(values, self.expr.shape().clone());
        *narrowed = Some(match narrowed.take() {
            Some(previous) if sign > 0.0 => max(previous, values).fold_constants(),
            Some(previous) => min(previous, values).fold_constants(),
            None => values,
        });
        let candidates = self.bounds.into_iter().enumerate();
        Some(Self::new(
            opposite.as_ref()?,
            sign,
            !is_discrete,
            candidates,
        ))
    }
}

/// Narrows the supports of `latents` to the values at which every observation is inside its own
/// support. Fails if an observation is impossible for every value.
pub(super) fn tighten_supports(
    statements: &IndexMap<String, Statement>,
    latents: &mut [Latent],
) -> Result<()> {
    // The map is built on first use, because most models have no such bound.
    let mut latent_indices: Option<FxHashMap<NodeKey, usize>> = None;
    for (name, statement) in statements {
        let StatementKind::Observed { dist, data, .. } = &statement.kind else {
            continue;
        };
        let support = dist.support();
        let (lower, upper) = support.bounds();
        // The data bound `lower` from above, and `upper` from below.
        for (bound, sign) in [(lower, -1.0), (upper, 1.0)] {
            let Some(bound) = bound.filter(|bound| !bound.is_constant()) else {
                continue;
            };
            let latent_indices = latent_indices.get_or_insert_with(|| {
                latents
                    .iter()
                    .map(|latent| latent.variable.key())
                    .zip(0..)
                    .collect()
            });
            propagate_bound(bound, sign, data, latents, latent_indices)
                .map_err(|error| error.in_variable(name).with_location(statement.location))?;
        }
    }
    Ok(())
}

/// Propagates the constraint `sign * bound >= sign * data` to the supports of `latents`.
fn propagate_bound(
    bound: &Expr,
    sign: f64,
    data: &DataArray,
    latents: &mut [Latent],
    latent_indices: &FxHashMap<NodeKey, usize>,
) -> Result<()> {
    let values = evaluate(&data.values)?;
    let candidates = values
        .iter()
        .enumerate()
        .filter(|&(index, _)| !data.is_missing(index))
        .map(|(observation_index, &value)| {
            (
                observation_index,
                BoundValue {
                    value,
                    observation_index,
                },
            )
        });
    let mut pending = vec![BoundConstraint::new(bound, sign, false, candidates)];
    // The error message names the last latent whose support was narrowed.
    let mut subject = "its bounds".to_owned();
    for _ in 0..MAX_PROPAGATION_STEPS {
        let Some(constraint) = pending.pop() else {
            break;
        };
        if !constraint
            .bounds
            .iter()
            .any(|bound| bound.value.is_finite())
        {
            continue;
        }
        if let Some(&latent_index) = latent_indices.get(&constraint.expr.key()) {
            let latent = &mut latents[latent_index];
            subject = format!("`{}`", latent.name);
            pending.extend(constraint.narrow_support(&mut latent.support));
        } else if !constraint.expr.is_constant() {
            pending.extend(constraint.propagate_to_arguments()?);
        } else if let Some(violation) = constraint.find_violation()? {
            let index = violation.observation_index;
            let reason = format!("which is outside the support for every value of {subject}");
            return Err(element_error(
                data.values.shape(),
                index,
                values[index],
                &reason,
            ));
        }
    }
    Ok(())
}
