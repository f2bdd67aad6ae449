//! The layout of the draws that chains store, and the selection of their columns.

use std::ops::Range;
use std::sync::Arc;

use super::statistics::StatisticsLayout;
use crate::trace::{self, Table, Variable};
use crate::{Error, ErrorKind, Result};

/// The layout of each chain's output, which is row-major.
pub(super) struct DrawLayout {
    /// The number of stored values in a draw.
    pub column_count: usize,
    pub statistics: StatisticsLayout,
}

impl DrawLayout {
    /// The values and the statistics in these rows of `output`.
    pub(super) fn get_rows<'a>(
        &self,
        output: &'a trace::ChainOutput,
        rows: Range<usize>,
    ) -> (&'a [f64], &'a [f64]) {
        let span = |width: usize| rows.start * width..rows.end * width;
        (
            &output.draws[span(self.column_count)],
            &output.statistics[span(self.statistics.column_count())],
        )
    }

    pub(super) fn count_rows(&self, output: &trace::ChainOutput) -> usize {
        output.statistics.len() / self.statistics.column_count()
    }

    pub(super) fn reserve_rows(&self, output: &mut trace::ChainOutput, row_count: usize) {
        output.draws.reserve(row_count * self.column_count);
        output
            .statistics
            .reserve(row_count * self.statistics.column_count());
    }

    pub(super) fn truncate_rows(&self, output: &mut trace::ChainOutput, row_count: usize) {
        output.draws.truncate(row_count * self.column_count);
        output
            .statistics
            .truncate(row_count * self.statistics.column_count());
    }

    pub(super) fn remove_first_rows(&self, output: &mut trace::ChainOutput, row_count: usize) {
        output.draws.drain(..row_count * self.column_count);
        output
            .statistics
            .drain(..row_count * self.statistics.column_count());
    }
}

/// Narrows `variables` to those that `names` selects, and returns their columns among the original.
pub(super) fn select_stored_columns(
    variables: &mut Vec<Variable>,
    names: &[String],
) -> Result<Arc<[usize]>> {
    // A table whose one row holds each column's index resolves names as a trace does.
    let column_count: usize = variables.iter().map(Variable::size).sum();
    let indices = (0..column_count).map(|column| column as f64).collect();
    let selection = Table::new(std::mem::take(variables), [(0, indices)]).select_columns(names)?;
    if selection.column_count() == 0 {
        let message = format!("`store` must name at least one value, got {names:?}");
        return Err(Error::new(ErrorKind::Settings, message));
    }
    *variables = selection.variables().to_vec();
    Ok(selection
        .row(0, 0)
        .iter()
        .map(|&column| column as usize)
        .collect())
}
