//! Assembles a model from its statements: collects the latents and the log density terms, and runs
//! the checks that span statements.

use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::definition::Definition;
use super::predictors::{self, DataNames};
use super::{Latent, Model, Statement, StatementKind, Term, TermKind, bounds, observe};
use crate::expr::{Expr, NodeKey};
use crate::ir::Op;
use crate::{Error, ErrorKind, Result};

pub(super) fn assemble_model(
    statements: IndexMap<String, Statement>,
    data_names: &DataNames,
    source: Option<&'static str>,
) -> Result<Model> {
    check_variables_are_declared(&statements)?;
    let required_nodes = find_required_nodes(&statements);
    let mut latents = Vec::new();
    let mut terms = Vec::new();
    let mut notes = Vec::new();
    for (name, statement) in &statements {
        if is_unobserved(statement) && !required_nodes.contains(&statement.value.key()) {
            continue;
        }
        // If the statement has a latent, this is the index that it is about to get.
        let latent_index = latents.len();
        latents.extend(build_latent(name, statement));
        terms.extend(build_term(name, statement, latent_index)?);
        if let StatementKind::Observed { data, .. } = &statement.kind
            && data.missing.len() == statement.value.size()
        {
            notes.push(format!(
                "`{name}` has no data, so it leaves the prior unchanged"
            ));
        }
    }
    // A non-finite predictor can make the bounds infeasible. It is then the root cause, so its
    // error is reported first.
    let bounds_result = bounds::tighten_supports(&statements, &mut latents);
    predictors::check_predictors(&statements, &latents, data_names)?;
    bounds_result?;
    Ok(Model(Arc::new(Definition {
        statements,
        latents,
        terms,
        notes,
        source,
        fingerprint: OnceLock::new(),
    })))
}

fn is_unobserved(statement: &Statement) -> bool {
    matches!(statement.kind, StatementKind::Unobserved(_))
}

/// The latent that `statement` introduces, if any.
fn build_latent(name: &str, statement: &Statement) -> Option<Latent> {
    match &statement.kind {
        StatementKind::Latent(dist) | StatementKind::Unobserved(dist) => Some(Latent {
            name: name.to_owned(),
            location: statement.location,
            variable: statement.value.clone(),
            dist: Some(dist.clone()),
            support: dist.support(),
            imputed_indices: None,
        }),
        StatementKind::Observed { data, imputed, .. } => imputed.as_ref().map(|imputed| Latent {
            name: name.to_owned(),
            location: statement.location,
            variable: imputed.variable.clone(),
            dist: None,
            support: imputed.support.clone(),
            imputed_indices: Some(data.missing.clone()),
        }),
        StatementKind::Derived | StatementKind::Potential => None,
    }
}

/// The log density term of `statement`, if any. A prior refers to its latent by `latent_index`.
fn build_term(name: &str, statement: &Statement, latent_index: usize) -> Result<Option<Term>> {
    let value = &statement.value;
    let (kind, log_density) = match &statement.kind {
        StatementKind::Derived => return Ok(None),
        StatementKind::Potential => (TermKind::Potential, value.clone()),
        StatementKind::Latent(dist) | StatementKind::Unobserved(dist) => {
            let kind = TermKind::Prior {
                latent: latent_index,
            };
            (kind, dist.log_density_in_support(value))
        }
        StatementKind::Observed {
            dist,
            data,
            imputed,
        } => {
            let log_likelihood = observe::build_log_likelihood(dist, data, imputed.as_ref(), value);
            (TermKind::Likelihood, log_likelihood)
        }
    };
    let term = Term {
        name: name.to_owned(),
        location: statement.location,
        kind,
        log_density,
        dist: statement.dist().cloned(),
    };
    // Absent data can be predicted, and a `Simulator` fitted by ABC, without a log density. Their
    // errors are deferred until a sampler needs it.
    if !is_unobserved(statement)
        && !term.is_simulated()
        && let Some(error) = term.log_density.error()
    {
        return Err(error
            .clone()
            .replace_location(statement.location)
            .in_variable(name));
    }
    Ok(Some(term))
}

/// Rejects a variable that no earlier statement of this model introduced.
fn check_variables_are_declared(statements: &IndexMap<String, Statement>) -> Result<()> {
    let mut visited = FxHashSet::default();
    let mut pending = Vec::new();
    for (name, statement) in statements {
        pending.extend(statement.inputs());
        while let Some(expr) = pending.pop() {
            if expr.is_constant() || !visited.insert(expr.key()) {
                continue;
            }
            if matches!(expr.op()?, Op::Variable) {
                let message = "the statement uses a variable of another model, or one from the \
                               closure of a `scan` or an `ode`";
                return Err(Error::new(ErrorKind::Name, message)
                    .in_variable(name)
                    .with_location(statement.location));
            }
            pending.extend(expr.args());
        }
        visited.extend(statement.variable().map(Expr::key));
    }
    Ok(())
}

/// The non-constant nodes that sampling depends on. An unobserved statement is sampled only if its
/// value is among them, so the search is skipped if the model has no such statement.
fn find_required_nodes(statements: &IndexMap<String, Statement>) -> FxHashSet<NodeKey> {
    let mut required = FxHashSet::default();
    if !statements.values().any(is_unobserved) {
        return required;
    }
    for statement in statements.values().rev() {
        if !is_unobserved(statement) || required.contains(&statement.value.key()) {
            Expr::post_order(statement.inputs(), |expr| {
                !expr.is_constant() && required.insert(expr.key())
            });
        }
    }
    required
}
