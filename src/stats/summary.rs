//! The summary table.

use std::sync::Arc;

use indexmap::IndexMap;

use super::digits::{Precision, format_fixed, format_significant};
use super::text_table::{TextTable, impl_table_formats, to_csv};
use super::{Interval, analysis, checks};
use crate::Result;
use crate::trace::{DiagnosticsCache, Row, Trace, Undefined, Warning, format_list};

/// Estimates and diagnostics for each element of a trace. It prints as a table, with the warnings
/// beneath.
#[derive(Clone, Debug)]
pub struct Summary {
    trace: Trace,
    rows: Arc<[Row]>,
    interval: Interval,
}

impl Trace {
    /// The mean, sd, 94% highest-density interval and diagnostics of each element.
    pub fn summary(&self) -> Summary {
        Summary {
            trace: self.clone(),
            rows: self.diagnostics().rows.clone(),
            interval: Interval::default(),
        }
    }

    /// The summary with `interval` in place of the default interval.
    ///
    /// # Errors
    ///
    /// Returns an error if the mass of `interval` is outside (0, 1].
    pub fn summary_with(&self, interval: Interval) -> Result<Summary> {
        let rows = analysis::compute_rows(self.table(), interval.validate()?).into();
        Ok(Summary {
            trace: self.clone(),
            rows,
            interval,
        })
    }

    /// The warnings of the sampler and of the diagnostics. Empty if no problem was detected.
    pub fn warnings(&self) -> &[Warning] {
        &self.diagnostics().warnings
    }

    /// Shows the summary in a notebook. The evcxr kernel calls this itself.
    pub fn evcxr_display(&self) {
        self.summary().evcxr_display();
    }

    /// The summary rows and warnings, computed on the first call.
    pub(crate) fn diagnostics(&self) -> &DiagnosticsCache {
        if let Some(cache) = self.diagnostics_cache.get() {
            return cache;
        }
        // Computing inside `get_or_init` could deadlock: while it waits, a rayon worker may steal a
        // job that requests this same cache.
        let rows = analysis::compute_rows(self.table(), Interval::default());
        let warnings = checks::collect_warnings(self, &rows);
        self.diagnostics_cache.get_or_init(|| DiagnosticsCache {
            rows: rows.into(),
            warnings,
        })
    }
}

impl Summary {
    /// The statistics of one element, such as `mu` or `beta[0]`.
    ///
    /// # Errors
    ///
    /// Returns an error if `name` is unknown or is not a scalar.
    pub fn row(&self, name: &str) -> Result<Row> {
        Ok(self.rows[self.trace.table().find_scalar(name)?].clone())
    }

    /// The statistics of every element, in the model's order.
    pub fn rows(&self) -> &[Row] {
        &self.rows
    }

    /// The warnings of the trace.
    pub fn warnings(&self) -> &[Warning] {
        self.trace.warnings()
    }

    /// The table as CSV, unrounded. An undefined statistic is an empty cell.
    pub fn to_csv(&self) -> String {
        let row_values = |row: &Row| {
            [
                row.mean,
                row.sd,
                row.lower,
                row.upper,
                row.mcse_mean,
                row.mcse_sd,
                row.ess_bulk,
                row.ess_tail,
                row.r_hat,
            ]
        };
        to_csv(
            &self.headings("name"),
            self.rows
                .iter()
                .map(|row| (row.name.as_str(), row_values(row))),
        )
    }

    fn headings(&self, name_heading: &str) -> Vec<String> {
        let [lower, upper] = self.interval.headings();
        [
            name_heading,
            "mean",
            "sd",
            &lower,
            &upper,
            "mcse_mean",
            "mcse_sd",
            "ess_bulk",
            "ess_tail",
            "r_hat",
        ]
        .map(String::from)
        .into()
    }

    pub(crate) fn text_table(&self) -> TextTable {
        let table = self.trace.table();
        let lines = self
            .rows
            .iter()
            .enumerate()
            .map(|(column, row)| format_cells(row, table.column_variable(column).discrete));
        let mut undefined: IndexMap<Undefined, Vec<&str>> = IndexMap::new();
        for row in self.rows.iter() {
            if let Some(reason) = row.undefined {
                undefined.entry(reason).or_default().push(&row.name);
            }
        }
        let reasons = undefined.into_iter().map(|(reason, names)| {
            let subject = if reason == Undefined::NoTails {
                "The tail ESS is"
            } else {
                "R-hat, ESS and MCSE are"
            };
            format!(
                "{subject} undefined for {}: {reason}.",
                format_list(names.iter().map(|name| format!("`{name}`")), 4)
            )
        });
        let notes = reasons
            .chain(self.trace.info().notes.iter().cloned())
            .collect();
        TextTable {
            headings: self.headings(""),
            lines: lines.collect(),
            warnings: self.warnings().to_vec(),
            notes,
        }
    }
}

impl_table_formats!(Summary);

/// The precision that shows one digit of the Monte Carlo error, and two of the standard deviation
/// and of the interval's width.
fn choose_precision(row: &Row) -> Precision {
    Precision::from_uncertainties(&[(row.mcse_mean, 1), (row.sd, 2), (row.upper - row.lower, 2)])
}

fn format_cells(row: &Row, is_discrete: bool) -> Vec<String> {
    let precision = choose_precision(row);
    let format_endpoint = |value: f64| {
        if is_discrete && value.fract() == 0.0 {
            format_fixed(value, 0)
        } else {
            precision.format(value)
        }
    };
    vec![
        row.name.clone(),
        precision.format(row.mean),
        precision.format(row.sd),
        format_endpoint(row.lower),
        format_endpoint(row.upper),
        format_significant(row.mcse_mean, 2),
        format_significant(row.mcse_sd, 2),
        format_fixed(row.ess_bulk.floor(), 0),
        format_fixed(row.ess_tail.floor(), 0),
        format_fixed(row.r_hat, 3),
    ]
}
