//! The edges of a model's directed graph.

use rustc_hash::FxHashMap;

use super::Model;
use crate::expr::{Expr, NodeKey};

/// Maps the value of each statement to the statement's index.
pub(super) struct StatementIndices(FxHashMap<NodeKey, usize>);

impl StatementIndices {
    pub fn new(model: &Model) -> Self {
        let keys = model
            .statements()
            .values()
            .map(|statement| statement.value.key());
        Self(keys.zip(0..).collect())
    }

    /// The index of the statement whose value is `expr`, if there is one.
    pub fn get(&self, expr: &Expr) -> Option<usize> {
        self.0.get(&expr.key()).copied()
    }

    /// The ascending indices of the statements that `exprs` use directly, not via another
    /// statement.
    pub fn find_parents(&self, exprs: &[Expr]) -> Vec<usize> {
        let mut parents = Vec::new();
        Expr::post_order(exprs, |expr| {
            let parent = self.get(expr);
            parents.extend(parent);
            parent.is_none()
        });
        parents.sort_unstable();
        parents
    }
}
