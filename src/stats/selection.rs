//! Subsets of a trace that keep its warnings, because dropping the evidence does not fix the run.

use crate::trace::{Group, Trace, Warning, WarningKind};
use crate::{Error, ErrorKind, Result};

impl Trace {
    /// Selects the variables or elements in `names`, such as `["mu", "beta[0]"]`. Warnings about
    /// the others are kept.
    ///
    /// # Errors
    ///
    /// Returns an error if a name is unknown.
    pub fn select(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let names: Vec<String> = names
            .into_iter()
            .map(|name| name.as_ref().to_owned())
            .collect();
        let selected = self.table().select_columns(&names)?;
        let subset = self.map_groups(|group, table| match group {
            Group::WarmupPosterior => table
                .select_columns(names.iter().filter(|name| table.find_columns(name).is_ok()))
                .ok(),
            _ => (group == self.main_group).then(|| selected.clone()),
        });
        let element_count = |trace: &Self, name: &str| {
            trace
                .table()
                .variable(name)
                .map(|(_, columns)| columns.len())
        };
        Ok(self.propagate_warnings(subset.clone(), |warning| {
            warning
                .variables()
                .iter()
                .any(|name| element_count(&subset, name) != element_count(self, name))
        }))
    }

    /// Selects every `step`-th draw. A divergence warning is kept even if the divergent draws are
    /// dropped.
    ///
    /// # Errors
    ///
    /// Returns an error if `step` is 0.
    pub fn thin(&self, step: usize) -> Result<Self> {
        if step == 0 {
            return Err(Error::new(
                ErrorKind::Settings,
                "`step` must be at least 1, got 0",
            ));
        }
        let subset = self.subset_draws((0..self.shape().1).step_by(step));
        Ok(if self.divergences() == 0 {
            subset
        } else {
            self.propagate_warnings(subset, |warning| warning.kind() == WarningKind::Divergences)
        })
    }

    /// Adds to `subset` the warnings of `self` that satisfy `predicate`.
    fn propagate_warnings(&self, subset: Self, predicate: impl Fn(&Warning) -> bool) -> Self {
        self.warnings()
            .iter()
            .filter(|warning| predicate(warning))
            .cloned()
            .fold(subset, Self::with_warning)
    }
}
