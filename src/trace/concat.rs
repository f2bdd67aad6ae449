//! Concatenation of the chains of several runs.

use super::{Group, Table, Trace};
use crate::math::sort::SortIndirect;
use crate::{Error, ErrorKind, Result};

impl Trace {
    /// Concatenates the chains of several runs of one model into one trace with joint diagnostics.
    ///
    /// # Errors
    ///
    /// Returns an error if `traces` is empty, if the runs differ in model, data or chain length, or
    /// if a chain occurs twice.
    pub fn concat<'a>(traces: impl IntoIterator<Item = &'a Self>) -> Result<Self> {
        let mut traces = traces.into_iter().enumerate();
        let Some((_, first)) = traces.next() else {
            let message = "`traces` is empty: there are no traces to join";
            return Err(Error::new(ErrorKind::Shape, message));
        };
        let mut joined = first.map_groups(|_, _| None);
        for (index, trace) in traces {
            let next = trace.align_with(&joined);
            joined = joined.align_with(trace);
            joined.check_concat_compatible(&next).map_err(|reason| {
                let message = format!("trace {index} cannot join those before it: {reason}");
                Error::new(ErrorKind::Mismatch, message)
            })?;
            joined = joined.append_chains(&next);
        }
        Ok(joined)
    }

    /// Appends the chains, run information and sampler warnings of `other`.
    fn append_chains(&self, other: &Self) -> Self {
        let mut joined = self.map_groups(|group, table| {
            let other_table = other.groups.get(&group)?;
            let chains = [table, other_table].into_iter().flat_map(|source| {
                let chain_numbers = source.chain_numbers().iter().enumerate();
                chain_numbers.map(move |(index, &number)| (number, source, index))
            });
            self.shares_chains(group)
                .then(|| Table::from_shared_chains(table, chains))
        });
        joined.info.merge(&other.info);
        other
            .sampler_warnings
            .iter()
            .cloned()
            .fold(joined, Self::with_warning)
    }

    /// Adds the statistics that only `other` has, and truncates the stored warm-up to the shorter
    /// of the two. This is needed because each run's warm-up selects its own kernel and length.
    fn align_with(&self, other: &Self) -> Self {
        self.map_groups(|group, table| {
            let other_table = other.groups.get(&group)?;
            let other_draw_count = other_table.shape().1;
            let mut aligned = table.clone();
            if group.is_warmup() && other_draw_count < table.shape().1 {
                aligned = aligned.subset_draws(0..other_draw_count);
            }
            if matches!(group, Group::SampleStats | Group::WarmupSampleStats)
                && table.variables() != other_table.variables()
            {
                aligned = add_missing_variables(&aligned, other_table);
            }
            Some(aligned)
        })
    }

    /// Checks that the chains of `other` can be appended. The error is the reason that they cannot.
    fn check_concat_compatible(&self, other: &Self) -> std::result::Result<(), String> {
        if self.info.fingerprint != other.info.fingerprint
            || self.main_group != other.main_group
            || !self.observed_bits().eq(other.observed_bits())
        {
            return Err("it comes from another model or other data".into());
        }
        for group in self.per_chain_groups().chain(other.per_chain_groups()) {
            let name = group.name();
            let (Some(expected), Some(actual)) =
                (self.groups.get(&group), other.groups.get(&group))
            else {
                return Err(format!("only some of the traces have a {name} group"));
            };
            if expected.variables() != actual.variables() || expected.shape().1 != actual.shape().1
            {
                return Err(format!(
                    "the variables or lengths differ: its {name} has {actual:?}, expected \
                     {expected:?}"
                ));
            }
        }
        check_distinct_chains(self.table(), other.table())
    }

    /// The bit patterns of the observed values, so that NaN compares equal to NaN.
    fn observed_bits(&self) -> impl Iterator<Item = u64> {
        self.observed
            .iter()
            .flat_map(|observed| observed.values.iter().map(|value| value.to_bits()))
    }

    /// The groups that have the same chains as the main group.
    fn per_chain_groups(&self) -> impl Iterator<Item = Group> {
        self.groups
            .keys()
            .copied()
            .filter(move |&group| self.shares_chains(group))
    }
}

/// Returns `table` with NaN columns for the variables that only `other` has, sorted by name.
fn add_missing_variables(table: &Table, other: &Table) -> Table {
    let missing = other
        .variables()
        .iter()
        .filter(|variable| table.variable(&variable.name).is_none());
    let mut variables = Vec::from_iter(table.variables().iter().chain(missing).cloned());
    variables.sort_indirect_by(|a, b| a.name.cmp(&b.name));
    let sources: Vec<_> = variables
        .iter()
        .map(|variable| (table.variable(&variable.name), variable.size()))
        .collect();
    table.map_rows(variables.clone(), |row, out| {
        for (source, size) in &sources {
            match source {
                Some((_, columns)) => out.extend(&row[columns.clone()]),
                None => out.extend(std::iter::repeat_n(f64::NAN, *size)),
            }
        }
    })
}

/// Checks that no chain of `other` has the number or the draws of a chain of `table`.
fn check_distinct_chains(table: &Table, other: &Table) -> std::result::Result<(), String> {
    // Chains of discrete variables alone can be equal by chance.
    let has_continuous_draws =
        table.shape().1 > 0 && table.variables().iter().any(|variable| !variable.discrete);
    for (other_index, number) in other.chain_numbers().iter().enumerate() {
        if table.chain_numbers().contains(number) {
            return Err(format!(
                "chain {number} comes twice; run other chain numbers, or use `renumbered`"
            ));
        }
        let is_duplicate = |&index: &usize| table.rows(index) == other.rows(other_index);
        if has_continuous_draws && let Some(index) = (0..table.shape().0).find(is_duplicate) {
            let duplicate = table.chain_numbers()[index];
            return Err(format!(
                "its chain {number} repeats the draws of chain {duplicate}"
            ));
        }
    }
    Ok(())
}
