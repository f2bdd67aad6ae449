//! The columns of per-draw sampler statistics.

use std::ops::Range;

use crate::infer::kernel::erased::DynAdapter;
use crate::trace::statistic_names::{DIVERGING, LOG_DENSITY, REACHED_MAX_TREE_DEPTH};

/// The layout of one sweep's statistics: the joint log density, then each block's statistics.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct StatisticsLayout {
    /// A name that an earlier block uses has its block's index as a suffix.
    pub names: Vec<String>,
    /// The columns of each block.
    pub block_columns: Vec<Range<usize>>,
    /// Pairs of a flag's first column, which is the one that warnings read, and a later block's
    /// column of the same flag.
    repeated_flags: Vec<(usize, usize)>,
    pub divergence_column: Option<usize>,
}

impl StatisticsLayout {
    pub(super) const LOG_DENSITY_COLUMN: usize = 0;

    pub(super) fn for_adapters(adapters: &[Box<dyn DynAdapter>]) -> Self {
        Self::new(adapters.iter().map(|adapter| adapter.statistic_names()))
    }

    fn new(names_by_block: impl IntoIterator<Item = Vec<&'static str>>) -> Self {
        let mut names = vec![LOG_DENSITY.to_owned()];
        let mut block_columns = Vec::new();
        let mut repeated_flags = Vec::new();
        for (block_index, block_names) in names_by_block.into_iter().enumerate() {
            block_columns.push(names.len()..names.len() + block_names.len());
            for name in block_names {
                let Some(first_column) = names.iter().position(|earlier| earlier == name) else {
                    names.push(name.to_owned());
                    continue;
                };
                if [DIVERGING, REACHED_MAX_TREE_DEPTH].contains(&name) {
                    repeated_flags.push((first_column, names.len()));
                }
                names.push(format!("{name}_{block_index}"));
            }
        }
        let divergence_column = names.iter().position(|name| name == DIVERGING);
        Self {
            names,
            block_columns,
            repeated_flags,
            divergence_column,
        }
    }

    pub(super) fn column_count(&self) -> usize {
        self.names.len()
    }

    /// Sets each flag's first column in `row` if any block set that flag.
    pub(super) fn merge_flags(&self, row: &mut [f64]) {
        for &(first_column, later_column) in &self.repeated_flags {
            row[first_column] = row[first_column].max(row[later_column]);
        }
    }

    /// Converts `rows` from the layout `source` to this one, with NaN in the columns that it lacks.
    pub(super) fn convert_rows(&self, source: &Self, rows: &[f64]) -> Vec<f64> {
        let find_source_column = |name| source.names.iter().position(|other| other == name);
        let source_columns: Vec<Option<usize>> =
            self.names.iter().map(find_source_column).collect();
        rows.chunks_exact(source.column_count())
            .flat_map(|row| {
                source_columns
                    .iter()
                    .map(|column| column.map_or(f64::NAN, |column| row[column]))
            })
            .collect()
    }
}

/// Carries the divergence of a draw that thinning drops to the next draw that is kept.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PendingDivergence {
    /// Positive if a draw since the last kept one diverged.
    pub flag: f64,
}

impl PendingDivergence {
    /// Takes the statistics of a draw that is dropped.
    pub(super) fn record_dropped(&mut self, layout: &StatisticsLayout, row: &[f64]) {
        if let Some(column) = layout.divergence_column {
            self.flag = self.flag.max(row[column]);
        }
    }

    /// Marks the statistics of a draw that is kept, and resets.
    pub(super) fn apply_to_kept(&mut self, layout: &StatisticsLayout, row: &mut [f64]) {
        if let Some(column) = layout.divergence_column {
            row[column] = std::mem::take(&mut self.flag).max(row[column]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_two_block_layout() -> StatisticsLayout {
        StatisticsLayout::new([vec!["energy", DIVERGING], vec![DIVERGING, "energy"]])
    }

    #[test]
    fn later_blocks_get_a_suffix_and_set_the_first_flag() {
        let layout = build_two_block_layout();
        assert_eq!(
            layout.names,
            ["lp", "energy", "diverging", "diverging_1", "energy_1"]
        );
        assert_eq!(layout.block_columns, [1..3, 3..5]);
        let mut row = [-3.0, 5.0, 0.0, 1.0, 7.0];
        layout.merge_flags(&mut row);
        assert_eq!(row, [-3.0, 5.0, 1.0, 1.0, 7.0]);
    }

    #[test]
    fn conversion_matches_columns_by_name() {
        let target = StatisticsLayout::new([vec![DIVERGING, "step_size"]]);
        let converted = target.convert_rows(&build_two_block_layout(), &[-3.0, 5.0, 1.0, 0.0, 7.0]);
        assert_eq!(converted[..2], [-3.0, 1.0]);
        assert!(converted.len() == 3 && converted[2].is_nan());
    }

    #[test]
    fn dropped_divergence_marks_only_the_next_kept_draw() {
        let layout = StatisticsLayout::new([vec![DIVERGING]]);
        let mut pending = PendingDivergence::default();
        pending.record_dropped(&layout, &[0.0, 1.0]);
        for expected in [1.0, 0.0] {
            let mut row = [0.0; 2];
            pending.apply_to_kept(&layout, &mut row);
            assert_eq!(row[1], expected);
        }
    }
}
