//! Builds a trace from draws that another program produced.

use super::variable::are_all_integers;
use super::{Draws, Group, Observed, Table, Trace, TraceParts, Variable, VariableKind};
use crate::expr::{Labels, Shape};
use crate::{Error, ErrorKind, Result};

/// Builds a [`Trace`] from draws that another program produced.
///
/// Each method takes one slice per chain. For an array-valued variable, the slice concatenates the
/// draws, each in row-major order.
#[derive(Clone, Debug, Default)]
pub struct TraceBuilder {
    entries: Vec<(Group, Variable, Draws)>,
    observed: Vec<Observed>,
    error: Option<Error>,
}

impl Trace {
    /// Returns a builder for a trace of imported draws.
    pub fn builder() -> TraceBuilder {
        TraceBuilder::default()
    }
}

impl TraceBuilder {
    /// Adds the posterior draws of a scalar.
    pub fn scalar(self, name: &str, chains: &[impl AsRef<[f64]>]) -> Self {
        self.array(name, &[], chains)
    }

    /// Adds the posterior draws of an array with dimensions `dims`.
    pub fn array(self, name: &str, dims: &[usize], chains: &[impl AsRef<[f64]>]) -> Self {
        self.variable(
            Group::Posterior,
            Variable::new(name, Shape::new(dims), VariableKind::Latent),
            chains,
        )
    }

    /// Adds the posterior draws of a vector whose elements have names.
    pub fn labelled(self, name: &str, labels: &Labels, chains: &[impl AsRef<[f64]>]) -> Self {
        let shape = Shape::new(&[labels.as_slice().len()]).with_labels(0, Some(labels));
        self.variable(
            Group::Posterior,
            Variable::new(name, shape, VariableKind::Latent),
            chains,
        )
    }

    /// Adds a sampler statistic under its name in ArviZ, such as `diverging` or `energy`.
    pub fn statistic(self, name: &str, chains: &[impl AsRef<[f64]>]) -> Self {
        self.variable(
            Group::SampleStats,
            Variable::new(name, Shape::default(), VariableKind::Derived),
            chains,
        )
    }

    /// Adds the log-likelihood of each of `observations` values at each draw.
    pub fn log_likelihood(
        self,
        name: &str,
        observations: usize,
        chains: &[impl AsRef<[f64]>],
    ) -> Self {
        let variable = Variable::new(name, Shape::new(&[observations]), VariableKind::Derived);
        self.variable(Group::LogLikelihood, variable, chains)
    }

    /// Adds observed data.
    pub fn observed(mut self, name: &str, values: &[f64]) -> Self {
        let mut variable = Variable::new(name, Shape::new(&[values.len()]), VariableKind::Observed);
        variable.discrete = are_all_integers(values.iter().filter(|value| !value.is_nan()));
        self.observed.push(Observed {
            variable,
            values: values.into(),
        });
        self
    }

    /// Adds the draws of `variable` to `group`. Draws that vary and are all integers below 1e9 in
    /// magnitude are marked as discrete.
    pub fn variable(
        mut self,
        group: Group,
        mut variable: Variable,
        chains: &[impl AsRef<[f64]>],
    ) -> Self {
        match Draws::new(chains) {
            Ok(draws) => {
                let varies = |chain: &&[f64]| chain.iter().any(|&draw| draw != chain[0]);
                variable.discrete |=
                    are_all_integers(draws.as_slice()) && draws.chains().iter().any(varies);
                self.entries.push((group, variable, draws));
            }
            Err(error) => self.error = self.error.or(Some(error.in_variable(&variable.name))),
        }
        self
    }

    /// Builds the trace.
    ///
    /// # Errors
    ///
    /// Returns the first error in the input: a duplicate name, chain or draw counts that differ, or
    /// the absence of posterior, prior and predictive draws.
    pub fn build(self) -> Result<Trace> {
        if let Some(error) = self.error {
            return Err(error);
        }
        let mut trace = Trace::new(TraceParts {
            observed: self.observed,
            ..TraceParts::default()
        });
        trace.groups.clear();
        for (group, ..) in &self.entries {
            if trace.groups.contains_key(group) {
                continue;
            }
            let members: Vec<_> = self
                .entries
                .iter()
                .filter(|(entry_group, ..)| entry_group == group)
                .map(|(_, variable, draws)| (variable.clone(), draws.chains()))
                .collect();
            trace
                .groups
                .insert(*group, Table::interleave(&members, 0..)?);
        }
        trace.validate_groups()
    }
}

impl Table {
    /// Builds a row-major table from the per-chain draws of each variable in `members`. All
    /// variables must have the same chain count and draw count.
    pub(super) fn interleave(
        members: &[(Variable, Vec<&[f64]>)],
        chain_numbers: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let chain_count = members.first().map_or(0, |(_, chains)| chains.len());
        let draw_count = members
            .iter()
            .find_map(|(variable, chains)| chains.first()?.len().checked_div(variable.size()))
            .unwrap_or(0);
        validate_members(members, chain_count, draw_count)?;
        let variables = Vec::from_iter(members.iter().map(|(variable, _)| variable.clone()));
        let column_count: usize = variables.iter().map(Variable::size).sum();
        let rows = (0..chain_count).map(|chain_index| {
            let mut rows = Vec::with_capacity(draw_count * column_count);
            for draw_index in 0..draw_count {
                for (variable, chains) in members {
                    let size = variable.size();
                    rows.extend_from_slice(&chains[chain_index][draw_index * size..][..size]);
                }
            }
            rows
        });
        Ok(Self::new(variables, chain_numbers.zip(rows)))
    }
}

impl Trace {
    /// Selects the main group of an imported or loaded trace, and checks that the per-draw groups
    /// have its shape.
    pub(super) fn validate_groups(mut self) -> Result<Self> {
        let candidates = [
            Group::Posterior,
            Group::Prior,
            Group::PosteriorPredictive,
            Group::Predictions,
        ];
        self.main_group = candidates
            .into_iter()
            .find(|group| self.groups.contains_key(group))
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::Data,
                    "there are no posterior, prior or predictive draws",
                )
            })?;
        for group in [Group::SampleStats, Group::LogLikelihood] {
            if let Some(table) = self.groups.get(&group)
                && table.shape() != self.shape()
            {
                let message = format!(
                    "{} has {table:?}, but {} has {:?}",
                    group.name(),
                    self.main_group.name(),
                    self.table()
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        }
        Ok(self)
    }
}

/// Checks that the names in `members` are distinct, and that each variable has `chain_count` chains
/// of `draw_count` draws.
fn validate_members(
    members: &[(Variable, Vec<&[f64]>)],
    chain_count: usize,
    draw_count: usize,
) -> Result<()> {
    let mut names = std::collections::HashSet::new();
    for (variable, chains) in members {
        let error = |kind, message: String| Error::new(kind, message).in_variable(&variable.name);
        if !names.insert(&variable.name) {
            return Err(error(ErrorKind::Name, "this name is given twice".into()));
        }
        variable
            .validate_positions()
            .map_err(|message| error(ErrorKind::Shape, message))?;
        let value_count = chains.first().map_or(0, |chain| chain.len());
        let size = variable.size();
        if chains.len() != chain_count || Some(value_count) != draw_count.checked_mul(size) {
            let message = format!(
                "{} x {value_count} values are not {chain_count} x {draw_count} draws of size \
                 {size}",
                chains.len()
            );
            return Err(error(ErrorKind::Shape, message));
        }
    }
    Ok(())
}
