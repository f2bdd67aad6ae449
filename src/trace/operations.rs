//! Operations that derive a trace from another: subsets of draws and chains, and added variables.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use super::variable::are_all_integers;
use super::{Draws, Group, Table, Trace, Variable, VariableKind, WarningKind, format_list};
use crate::expr::Shape;
use crate::{Error, ErrorKind, Result};

impl Table {
    /// Builds a table of `variables`, in which `write_row` appends the new row for each old row.
    pub(super) fn map_rows(
        &self,
        variables: Vec<Variable>,
        mut write_row: impl FnMut(&[f64], &mut Vec<f64>),
    ) -> Self {
        let column_count: usize = variables.iter().map(Variable::size).sum();
        let draw_count = self.shape().1;
        let chains = self
            .chain_numbers()
            .iter()
            .enumerate()
            .map(|(chain_index, &chain_number)| {
                let mut rows = Vec::with_capacity(column_count * draw_count);
                for draw_index in 0..draw_count {
                    write_row(self.row(chain_index, draw_index), &mut rows);
                }
                (chain_number, rows)
            });
        Self::new(variables, chains)
    }

    /// Selects the variables and elements in `names`. Variables are ordered by first occurrence.
    pub(crate) fn select_columns(
        &self,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self> {
        let mut columns_by_variable = indexmap::IndexMap::<usize, indexmap::IndexSet<usize>>::new();
        for name in names {
            for column in self.find_columns(name.as_ref())? {
                columns_by_variable
                    .entry(self.variable_index_of(column))
                    .or_default()
                    .insert(column);
            }
        }
        let variables = columns_by_variable
            .iter()
            .map(|(&variable_index, columns)| {
                let mut variable = self.variables()[variable_index].clone();
                let all_columns = self.columns_of(variable_index);
                if !columns.iter().copied().eq(all_columns.clone()) {
                    variable.positions = Some(
                        columns
                            .iter()
                            .map(|column| variable.position(column - all_columns.start))
                            .collect(),
                    );
                }
                variable
            });
        let columns: Vec<usize> = columns_by_variable.values().flatten().copied().collect();
        Ok(self.map_rows(variables.collect(), |row, out| {
            out.extend(columns.iter().map(|&column| row[column]))
        }))
    }

    /// Selects the rows at `draw_indices` from every chain.
    pub(super) fn subset_draws(&self, draw_indices: impl Iterator<Item = usize> + Clone) -> Self {
        let chains = self
            .chain_numbers()
            .iter()
            .enumerate()
            .map(|(chain_index, &chain_number)| {
                let rows = draw_indices
                    .clone()
                    .map(|draw_index| self.row(chain_index, draw_index));
                (chain_number, rows.collect::<Vec<_>>().concat())
            });
        Self::new(self.variables().to_vec(), chains)
    }
}

impl Trace {
    /// Returns a copy in which each group is replaced by the result of `replace`, unless that is
    /// `None`. The copy has no cached diagnostics.
    pub(crate) fn map_groups(
        &self,
        mut replace: impl FnMut(Group, &Table) -> Option<Table>,
    ) -> Self {
        let groups = self.groups.iter().map(|(&group, table)| {
            (
                group,
                replace(group, table).unwrap_or_else(|| table.clone()),
            )
        });
        Self {
            groups: groups.collect(),
            diagnostics_cache: Arc::default(),
            ..self.clone()
        }
    }

    /// Whether `group` has the same chains as the main group.
    pub(super) fn shares_chains(&self, group: Group) -> bool {
        group == self.main_group
            || (group != Group::Prior
                && self.groups[&group].chain_numbers() == self.table().chain_numbers())
    }

    /// Selects the rows at `draw_indices` from every group that is aligned with the main group.
    pub(crate) fn subset_draws(&self, draw_indices: impl Iterator<Item = usize> + Clone) -> Self {
        self.map_groups(|group, table| {
            let is_aligned = !group.is_warmup()
                && self.shares_chains(group)
                && table.shape().1 >= self.shape().1;
            is_aligned.then(|| table.subset_draws(draw_indices.clone()))
        })
    }

    /// Selects the draws in `range`, such as `100..`, from every chain.
    ///
    /// # Errors
    ///
    /// Returns an error if `range` is empty or extends past the last draw.
    pub fn select_draws(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let draw_count = self.shape().1;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => draw_count,
        };
        if start >= end || end > draw_count {
            let message = format!(
                "`range` must be a non-empty range within 0..{draw_count}, got {start}..{end}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(self.subset_draws(start..end))
    }

    /// Selects the chains whose numbers are in `numbers`, in that order.
    ///
    /// # Errors
    ///
    /// Returns an error if `numbers` is empty, or has a duplicate or an unknown chain number.
    pub fn select_chains(&self, numbers: impl IntoIterator<Item = usize>) -> Result<Self> {
        let error = |message: String| Error::new(ErrorKind::Shape, message);
        let available = self.table().chain_numbers();
        let mut chain_indices = Vec::new();
        for number in numbers {
            let Some(index) = available.iter().position(|&other| other == number) else {
                let list = format_list(available.iter().map(usize::to_string), 16);
                return Err(error(format!("there is no chain {number}, only {list}")));
            };
            if chain_indices.contains(&index) {
                return Err(error(format!("`numbers` contains chain {number} twice")));
            }
            chain_indices.push(index);
        }
        if chain_indices.is_empty() {
            return Err(error("`numbers` is empty, so no chain is selected".into()));
        }
        Ok(self.map_groups(|group, table| {
            let chains = chain_indices
                .iter()
                .map(|&index| (available[index], table, index));
            self.shares_chains(group)
                .then(|| Table::from_shared_chains(table, chains))
        }))
    }

    /// Returns the trace with its chains numbered from `first`, so that it can be concatenated with
    /// a run that used the same numbers.
    pub fn renumbered(&self, first: usize) -> Self {
        self.map_groups(|group, table| {
            let chains =
                (0..table.shape().0).map(|index| (first.saturating_add(index), table, index));
            self.shares_chains(group)
                .then(|| Table::from_shared_chains(table, chains))
        })
    }

    /// Evaluates `function` on the scalars named in `of` at each draw:
    /// `trace.evaluate(["a", "b"], |[a, b]| a / b)`.
    ///
    /// # Errors
    ///
    /// Returns an error if a name in `of` is unknown or is not a scalar.
    pub fn evaluate<const N: usize>(
        &self,
        of: [&str; N],
        mut function: impl FnMut([f64; N]) -> f64,
    ) -> Result<Draws> {
        let mut columns = [0; N];
        for (column, name) in columns.iter_mut().zip(of) {
            *column = self.table().find_scalar(name)?;
        }
        let values = self
            .table()
            .all_rows()
            .map(|row| function(columns.map(|column| row[column])));
        Ok(Draws::from_flat(values.collect(), self.shape().0))
    }

    /// The fraction of the draws that satisfy `predicate`:
    /// `trace.probability(["a", "b"], |[a, b]| a > b)`.
    ///
    /// # Errors
    ///
    /// Returns an error if a name in `of` is unknown or is not a scalar.
    pub fn probability<const N: usize>(
        &self,
        of: [&str; N],
        mut predicate: impl FnMut([f64; N]) -> bool,
    ) -> Result<f64> {
        Ok(self
            .evaluate(of, |values| f64::from(predicate(values)))?
            .probability(|indicator| indicator > 0.0))
    }

    /// Adds the scalar `name`, computed from the scalars in `of`:
    /// `trace.derive("ratio", ["a", "b"], |[a, b]| a / b)`.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` already exists, or a name in `of` is unknown or is not a scalar.
    pub fn derive<const N: usize>(
        &self,
        name: &str,
        of: [&str; N],
        function: impl FnMut([f64; N]) -> f64,
    ) -> Result<Self> {
        self.with_scalar(name, self.evaluate(of, function)?.as_slice())
    }

    /// Adds the scalar `name`, computed from all elements of `of`:
    /// `trace.reduce("total", "beta", |b| b.iter().sum())`.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` already exists or `of` is unknown.
    pub fn reduce(
        &self,
        name: &str,
        of: &str,
        mut function: impl FnMut(&[f64]) -> f64,
    ) -> Result<Self> {
        let columns = self.table().find_columns(of)?;
        self.with_scalar(
            name,
            &Vec::from_iter(
                self.table()
                    .all_rows()
                    .map(|row| function(&row[columns.clone()])),
            ),
        )
    }

    fn with_scalar(&self, name: &str, values: &[f64]) -> Result<Self> {
        if self.table().find_columns(name).is_ok() {
            return Err(
                Error::new(ErrorKind::Name, "the trace already has draws by this name")
                    .in_variable(name),
            );
        }
        let added = Variable {
            discrete: are_all_integers(values),
            ..Variable::new(name, Shape::default(), VariableKind::Derived)
        };
        let mut values = values.iter();
        let table = self
            .table()
            .map_rows([self.variables(), &[added]].concat(), |row, out| {
                out.extend_from_slice(row);
                out.extend(values.next());
            });
        Ok(self.map_groups(|group, _| (group == self.main_group).then(|| table.clone())))
    }

    /// Adds the prior draws or predictions in `simulated` as a group, to be saved or reported
    /// together.
    ///
    /// # Errors
    ///
    /// Returns an error if `simulated` holds posterior draws, or the same kind of draws as `self`.
    pub fn with_predictive(&self, simulated: &Self) -> Result<Self> {
        if simulated.main_group == Group::Posterior || simulated.main_group == self.main_group {
            let message = format!(
                "{} draws cannot be added to {} draws; `simulated` must be a prior or posterior \
                 predictive trace",
                simulated.main_group.name(),
                self.main_group.name()
            );
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
        let model_warnings = simulated
            .sampler_warnings
            .iter()
            .filter(|warning| warning.kind() == WarningKind::Model)
            .cloned();
        Ok(model_warnings.fold(
            self.with_group(simulated.main_group, simulated.table().clone()),
            Self::with_warning,
        ))
    }

    /// Adds or replaces `group`. The cached diagnostics are kept, so `group` must not be the main
    /// group or the sampler statistics.
    pub(crate) fn with_group(&self, group: Group, table: Table) -> Self {
        let mut trace = self.clone();
        trace.groups.insert(group, table);
        trace
    }
}
