//! Build-time validation of predictors: the constant operands of expressions that depend on a
//! latent. A non-finite predictor would otherwise appear only as a non-finite log density.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::checks::{are_all_finite, element_error};
use super::latent_indices::check_latent_index;
use super::{Latent, Statement};
use crate::expr::{Expr, NodeKey, evaluate};
use crate::ir::{Func, Op};
use crate::{Error, Result};

/// The source names of the data that contain non-finite values. Each entry keeps its expression
/// alive, so that its key cannot be reused.
pub(super) type DataNames = FxHashMap<NodeKey, (String, Expr)>;

/// The non-finite values that an expression may contain.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct AllowedNonFinite {
    /// In a sum on the log scale, `-inf` is the logarithm of a zero weight or exposure.
    negative_infinity: bool,
    /// A potential or a derived quantity may compute any value; only its arrays of data are
    /// checked.
    computed: bool,
}

impl AllowedNonFinite {
    const IN_ARGUMENT: Self = Self {
        negative_infinity: false,
        computed: false,
    };
    const IN_POTENTIAL: Self = Self {
        negative_infinity: true,
        computed: true,
    };

    /// What the arguments of `op` may contain, if `self` applies to its result. Returns `None` if
    /// `op` can map any non-finite argument to a valid result.
    fn propagate_to_arguments(self, op: &Op) -> Option<Self> {
        let negative_infinity = match op {
            Op::Map(Func::Select | Func::MulNoNan | Func::Special(_))
            | Op::Map(Func::Min | Func::Max | Func::Less | Func::LessEq | Func::Equal)
            | Op::ReduceMax => return None,
            Op::Map(Func::Exp | Func::LogAddExp) => true,
            Op::Map(Func::Add | Func::Sub | Func::SubOrZero)
            | Op::Sum
            | Op::Reshape
            | Op::Gather(_)
            | Op::Concat
            | Op::Broadcast => self.negative_infinity,
            _ => false,
        };
        Some(Self {
            negative_infinity,
            ..self
        })
    }

    /// The index of the first of `values` that is neither finite nor allowed.
    fn find_violation(self, values: &[f64]) -> Option<usize> {
        if are_all_finite(values) {
            return None;
        }
        let is_allowed = |value: f64| {
            value.is_finite() || (self.negative_infinity && value == f64::NEG_INFINITY)
        };
        values.iter().position(|&value| !is_allowed(value))
    }
}

/// Checks the predictors of every statement, and the latent indices that the traversal reaches.
pub(super) fn check_predictors(
    statements: &IndexMap<String, Statement>,
    latents: &[Latent],
    data_names: &DataNames,
) -> Result<()> {
    let mut visited = FxHashSet::default();
    let mut pending: Vec<(&Expr, AllowedNonFinite)> = Vec::new();
    // The map is built on first use, because most models have no latent index.
    let mut latents_by_key: Option<FxHashMap<NodeKey, &Latent>> = None;
    for (name, statement) in statements {
        let add_context = |error: Error| error.in_variable(name).with_location(statement.location);
        match statement.dist() {
            // `check_arguments` has validated the arguments that are entirely constant.
            Some(dist) => pending.extend(
                dist.finite_args()
                    .filter(|arg| !arg.is_constant())
                    .map(|arg| (arg, AllowedNonFinite::IN_ARGUMENT)),
            ),
            None => pending.push((&statement.value, AllowedNonFinite::IN_POTENTIAL)),
        }
        while let Some((expr, allowed)) = pending.pop() {
            let is_finite_scalar = matches!(expr.literal(), Some([value]) if value.is_finite());
            if is_finite_scalar || !visited.insert((expr.key(), allowed)) {
                continue;
            }
            if expr.is_constant() {
                check_predictor(expr, allowed, name, data_names).map_err(add_context)?;
                continue;
            }
            let op = expr.op()?;
            let args = expr.args();
            if matches!(op, Op::DynamicGather) {
                let latents_by_key = latents_by_key.get_or_insert_with(|| {
                    latents
                        .iter()
                        .map(|latent| (latent.variable.key(), latent))
                        .collect()
                });
                check_latent_index(&args[1], args[0].size(), latents_by_key)
                    .map_err(add_context)?;
            }
            let Some(allowed) = allowed.propagate_to_arguments(op) else {
                continue;
            };
            for arg in args {
                // A scalar argument of a scan, such as its initial state, may be infinite.
                let is_exempt = matches!(op, Op::Scan(_)) && arg.is_constant() && arg.size() == 1;
                if !is_exempt {
                    pending.push((arg, allowed));
                }
            }
        }
    }
    Ok(())
}

/// Checks the values of the constant `predictor`, which the statement `statement_name` uses.
fn check_predictor(
    predictor: &Expr,
    allowed: AllowedNonFinite,
    statement_name: &str,
    data_names: &DataNames,
) -> Result<()> {
    let is_literal = predictor.literal().is_some();
    let is_data_array =
        is_literal && data_names.contains_key(&predictor.key()) && predictor.size() != 1;
    if allowed.computed && !is_data_array {
        return Ok(());
    }
    let values = evaluate(predictor)?;
    let Some(index) = allowed.find_violation(&values) else {
        return Ok(());
    };
    // If the predictor was computed from non-finite data, those are the root cause.
    for source in Expr::post_order([predictor], |_| true) {
        if let Some((data_name, _)) = data_names.get(&source.key())
            && let Some(values) = source.literal()
            && let Some(index) = allowed.find_violation(values)
        {
            let reason =
                format!("but `{statement_name}` uses it as a predictor, which must be finite");
            let error = element_error(source.shape(), index, values[index], &reason);
            return Err(error.in_variable(data_name));
        }
    }
    let reason = if is_literal {
        "in one of its predictors, which must be finite"
    } else {
        "in a predictor computed from data, which must be finite; look for a logarithm, root, \
         division or `cholesky` of a value outside its domain"
    };
    Err(element_error(
        predictor.shape(),
        index,
        values[index],
        reason,
    ))
}
