//! Removes the missing values on which no density depends. Their density integrates to 1, so the
//! posterior of the other latents is that of the model without their rows.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use super::definition::Definition;
use super::{Model, Statement, StatementKind, Term, TermKind};
use crate::dist::Dist;
use crate::expr::{DataArray, Expr, NodeKey, Shape};

/// Missing values that can be drawn from their distribution, given the latents.
pub(crate) struct UnusedMissing {
    /// The variable that stands for them in the original model.
    pub variable: Expr,
    /// The distribution of the missing events, and the shape of its draw.
    pub dist: Dist,
    pub shape: Shape,
}

impl Model {
    /// The model without its unused missing values, and those values. Statements for which
    /// `is_kept` holds are unchanged. Returns `None` if nothing can be removed.
    pub(crate) fn remove_unused_missing(
        &self,
        is_kept: impl Fn(&str) -> bool,
    ) -> Option<(Self, Vec<UnusedMissing>)> {
        self.latents()
            .iter()
            .find(|latent| latent.imputed_indices.is_some())?;
        let used_nodes = self.collect_density_inputs();
        let mut statements = self.statements().clone();
        let mut removed_names = FxHashSet::default();
        let mut removed = Vec::new();
        for (name, statement) in &mut statements {
            let is_used = |variable: &Expr| used_nodes.contains(&variable.key());
            if !is_kept(name)
                && !statement.variable().is_some_and(is_used)
                && let Some(missing) = split_off_missing(statement)
            {
                removed_names.insert(name.clone());
                removed.push(missing);
            }
        }
        removed.first()?;

        let mut latents = Vec::new();
        let mut new_indices = Vec::new();
        for latent in self.latents() {
            new_indices.push(latents.len());
            if !removed_names.contains(&latent.name) {
                latents.push(latent.clone());
            }
        }
        let mut terms: Vec<Term> = self.terms().to_vec();
        for term in &mut terms {
            if let TermKind::Prior { latent } = &mut term.kind {
                *latent = new_indices[*latent];
            } else if removed_names.contains(&term.name) {
                let statement = &statements[&term.name];
                term.dist = statement.dist().cloned();
                term.log_density = statement.dist()?.log_density(&statement.value);
            }
        }
        let definition = Definition {
            statements,
            latents,
            terms,
            notes: Vec::new(),
            source: None,
            fingerprint: OnceLock::new(),
        };
        Some((Self(Arc::new(definition)), removed))
    }

    /// The nodes on which a distribution's arguments, a potential or a latent's bounds depend.
    fn collect_density_inputs(&self) -> FxHashSet<NodeKey> {
        let statements = self.statements().values();
        let inputs = statements
            .filter(|statement| !matches!(statement.kind, StatementKind::Derived))
            .flat_map(Statement::inputs);
        let bounds = self.latents().iter().flat_map(|latent| {
            let (lower, upper) = latent.support.bounds();
            lower.into_iter().chain(upper)
        });
        let nodes = Expr::post_order(inputs.chain(bounds), |expr| !expr.is_constant());
        nodes.into_iter().map(Expr::key).collect()
    }
}

/// Restricts an observed `statement` to its present events, and returns the missing ones. Returns
/// `None` if it has none, or if an event is only partly missing.
fn split_off_missing(statement: &mut Statement) -> Option<UnusedMissing> {
    let StatementKind::Observed {
        dist,
        data,
        imputed: Some(imputed),
    } = &statement.kind
    else {
        return None;
    };
    let dims = data.values.shape().dims();
    let event_shape = Shape::new(&dims[dims.len() - dist.event_rank()..]);
    let event_size = event_shape.size();
    let mut missing_events: Vec<usize> = data.missing.iter().map(|i| i / event_size).collect();
    missing_events.dedup();
    if missing_events.len() * event_size != data.missing.len() || !dist.is_proper() {
        return None;
    }
    let present_events: Vec<usize> = (0..data.values.size() / event_size)
        .filter(|event| missing_events.binary_search(event).is_err())
        .collect();
    let missing = UnusedMissing {
        variable: imputed.variable.clone(),
        dist: dist.select_events(&missing_events),
        shape: Shape::new(&[missing_events.len()]).append_axes(&event_shape),
    };
    let indices = present_events
        .iter()
        .flat_map(|event| event * event_size..(event + 1) * event_size);
    let shape = Shape::new(&[present_events.len()]).append_axes(&event_shape);
    statement.value = data.values.gather(indices, shape).fold_constants();
    statement.kind = StatementKind::Observed {
        dist: dist.select_events(&present_events),
        data: DataArray {
            values: statement.value.clone(),
            missing: Vec::new(),
        },
        imputed: None,
    };
    Some(missing)
}
