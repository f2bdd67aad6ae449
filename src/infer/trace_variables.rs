//! The variables of a model, as a trace describes them.

use std::sync::Arc;

use crate::Result;
use crate::expr::{Expr, evaluate};
use crate::model::{Model, StatementKind};
use crate::trace::{Observed, Variable, VariableKind};
use crate::transform::Support;

/// Describes `value` for a trace, with the outermost constant bounds of `support`.
pub(crate) fn build_variable(
    name: &str,
    value: &Expr,
    kind: VariableKind,
    support: Option<&Support>,
) -> Variable {
    let mut variable = Variable::new(name, value.shape().clone(), kind);
    let Some(support) = support else {
        return variable;
    };
    let reduce_bound = |bound: Option<&Expr>, unbounded: f64, select: fn(f64, f64) -> f64| {
        let values = bound
            .filter(|bound| bound.is_constant())
            .and_then(|bound| evaluate(bound).ok());
        values
            .and_then(|values| values.iter().copied().reduce(select))
            .unwrap_or(unbounded)
    };
    let (lower, upper) = support.bounds();
    variable.discrete = support.is_discrete();
    variable.bounds = match support {
        Support::Simplex => (0.0, 1.0),
        Support::CorrelationCholesky => (-1.0, 1.0),
        _ => (
            reduce_bound(lower, f64::NEG_INFINITY, f64::min),
            reduce_bound(upper, f64::INFINITY, f64::max),
        ),
    };
    variable
}

/// The latents and derived quantities, in the order declared, each with the expression to store.
pub(crate) fn list_stored_variables(model: &Model) -> impl Iterator<Item = (Variable, &Expr)> {
    let mut latents = model.latents().iter().peekable();
    model
        .statements()
        .iter()
        .filter_map(move |(name, statement)| {
            if matches!(statement.kind, StatementKind::Derived) {
                return Some((
                    build_variable(name, &statement.value, VariableKind::Derived, None),
                    &statement.value,
                ));
            }
            let latent = latents.next_if(|latent| latent.name == *name)?;
            let StatementKind::Observed {
                dist,
                imputed: Some(imputed),
                ..
            } = &statement.kind
            else {
                let description = build_variable(
                    name,
                    &statement.value,
                    VariableKind::Latent,
                    Some(&latent.support),
                );
                return Some((description, &latent.variable));
            };
            let description = build_variable(
                name,
                &statement.value,
                VariableKind::Imputed,
                Some(&dist.support()),
            );
            Some((
                Variable {
                    positions: latent.imputed_indices.clone(),
                    ..description
                },
                &imputed.recorded,
            ))
        })
}

/// The data of each observed variable, with NaN for missing values.
pub(crate) fn collect_observed_data(model: &Model) -> Result<Vec<Observed>> {
    let observed = model.statements().iter().filter_map(|(name, statement)| {
        let StatementKind::Observed { dist, data, .. } = &statement.kind else {
            return None;
        };
        let variable = build_variable(
            name,
            &statement.value,
            VariableKind::Observed,
            Some(&dist.support()),
        );
        Some(evaluate(&data.values).map(|mut values| {
            for &index in data.missing.iter() {
                Arc::make_mut(&mut values)[index] = f64::NAN;
            }
            Observed { variable, values }
        }))
    });
    observed.collect()
}
