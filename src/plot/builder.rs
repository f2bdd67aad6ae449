//! The options of a plot, and the selection of the elements to draw.

use super::axis::Ticks;
use super::density::Sample;
use super::layout::FigureBuilder;
use super::shapes::{Color, Style};
use crate::dist::Dist;
use crate::math::sort::SortIndirect;
use crate::stats::Interval;
use crate::trace::{Draws, Table, Trace, Variable, format_list};
use crate::{Error, ErrorKind, Result};

/// The maximum value of `limit`. It and the defaults below are chosen for legibility.
const MAX_ELEMENT_COUNT: usize = 200;
/// The default `limit` of the plots that have one panel per element.
pub(super) const DEFAULT_PANEL_COUNT: usize = 12;
const DEFAULT_MAX_LAG: usize = 50;

/// A builder of plot options, with one method for each kind of plot.
///
/// Each of those methods returns an error if the trace has no draws, if a selected name is unknown,
/// or if `limit` or `interval` is invalid.
#[derive(Clone)]
#[must_use = "choose a kind of plot, such as `.trace()`"]
pub struct Plots<'a> {
    pub(super) trace: &'a Trace,
    names: Vec<String>,
    limit: Option<usize>,
    pub(super) interval: Option<Interval>,
    pub(super) combined: bool,
    pub(super) histogram: bool,
    pub(super) max_lag: usize,
    pub(super) references: Vec<(String, f64)>,
    pub(super) overlaid_dists: Vec<(String, Dist)>,
}

impl Trace {
    /// Starts a plot: `trace.plot().variables(["mu"]).rank()?.save("rank.png")?`.
    pub fn plot(&self) -> Plots<'_> {
        Plots {
            trace: self,
            names: Vec::new(),
            limit: None,
            interval: None,
            combined: false,
            histogram: false,
            max_lag: DEFAULT_MAX_LAG,
            references: Vec::new(),
            overlaid_dists: Vec::new(),
        }
    }
}

/// One scalar to be drawn.
pub(super) struct Element<'a> {
    pub name: String,
    pub variable: &'a Variable,
    pub draws: Draws,
}

impl<'a> Element<'a> {
    pub fn from_column(table: &'a Table, column: usize) -> Self {
        Self {
            name: table.column_name(column),
            variable: table.column_variable(column),
            draws: table.column(column),
        }
    }

    pub fn to_sample(&self) -> Sample {
        Sample::new(self.draws.as_slice(), self.variable)
    }

    pub fn ticks(&self) -> Ticks {
        if self.variable.discrete {
            Ticks::Integer
        } else {
            Ticks::Real
        }
    }
}

impl<'a> Plots<'a> {
    /// Draws only these variables or elements, such as `["mu", "beta[0]"]`.
    pub fn variables(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.names = names
            .into_iter()
            .map(|name| name.as_ref().to_owned())
            .collect();
        self
    }

    /// Draws up to `elements` elements, at most 200. The default depends on the kind of plot.
    pub fn limit(mut self, elements: usize) -> Self {
        self.limit = Some(elements);
        self
    }

    /// The interval that posterior, forest and band plots show. The default is the 94% HDI, and for
    /// a band the equal-tailed 94% interval, whose edges are much less noisy.
    pub fn interval(mut self, interval: Interval) -> Self {
        self.interval = Some(interval);
        self
    }

    /// Pools the chains' densities in a trace plot, and their autocorrelations.
    pub fn combined(mut self) -> Self {
        self.combined = true;
        self
    }

    /// Draws a posterior plot with histograms in place of smooth densities.
    pub fn histogram(mut self) -> Self {
        self.histogram = true;
        self
    }

    /// The last lag of an autocorrelation plot. The default is 50.
    pub fn max_lag(mut self, lag: usize) -> Self {
        self.max_lag = lag;
        self
    }

    /// Marks a value on the posterior plot of a variable or element.
    pub fn reference(mut self, name: &str, value: f64) -> Self {
        self.references.push((name.into(), value));
        self
    }

    /// Draws a known distribution, such as the prior or an exact answer, over the posterior plot of
    /// a variable or element.
    pub fn overlay(mut self, name: &str, dist: Dist) -> Self {
        self.overlaid_dists.push((name.into(), dist));
        self
    }

    /// The trace's main table, or an error if it has no draws.
    pub(super) fn table(&self) -> Result<&'a Table> {
        let table = self.trace.table();
        if table.all_rows().next().is_none() {
            Err(Error::new(ErrorKind::Data, "there are no draws to plot"))
        } else {
            Ok(table)
        }
    }

    /// Selects the elements to draw: at most `limit`, or `default_limit` if that is unset.
    pub(super) fn select_elements(
        &self,
        default_limit: usize,
        figure: &mut FigureBuilder,
    ) -> Result<Vec<Element<'a>>> {
        let table = self.table()?;
        let columns = match self.names.as_slice() {
            [] => (0..table.variables().len())
                .map(|variable| table.columns_of(variable))
                .collect(),
            names => names
                .iter()
                .map(|name| table.find_columns(name))
                .collect::<Result<Vec<_>>>()?,
        };
        let selected = select_round_robin(
            &columns,
            self.limit.unwrap_or(default_limit),
            |column| table.column_name(column),
            figure,
        )?;
        Ok(selected
            .into_iter()
            .map(|column| Element::from_column(table, column))
            .collect())
    }

    /// Assigns a color to as many chains as the palette allows, and adds them to the legend.
    pub(super) fn assign_chain_colors(&self, figure: &mut FigureBuilder) -> &'static [Color] {
        let numbers = self.trace.table().chain_numbers();
        let colors = &Color::SERIES[..numbers.len().min(Color::SERIES.len())];
        if colors.len() < numbers.len() {
            figure.add_note(format!(
                "Only the first {} of {} chains are shown.",
                colors.len(),
                numbers.len()
            ));
        }
        for (number, &color) in numbers.iter().zip(colors) {
            figure.add_legend_entry(format!("chain {number}"), Style::Solid(2.5), color);
        }
        colors
    }
}

/// Selects up to `limit` columns from `ranges`: the first of each range, then the second, and so
/// on. The result keeps the input order, and a note names the omitted columns.
pub(super) fn select_round_robin(
    ranges: &[std::ops::Range<usize>],
    limit: usize,
    column_name: impl Fn(usize) -> String,
    figure: &mut FigureBuilder,
) -> Result<Vec<usize>> {
    if !(1..=MAX_ELEMENT_COUNT).contains(&limit) {
        let message = format!("`limit` must be in 1..={MAX_ELEMENT_COUNT}, got {limit}");
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let (rounds, columns): (Vec<usize>, Vec<usize>) = ranges
        .iter()
        .flat_map(|range| range.clone().enumerate())
        .unzip();
    let total = columns.len();
    if total == 0 {
        return Err(Error::new(
            ErrorKind::Data,
            "the selected variables have no elements",
        ));
    }
    let mut indices = Vec::from_iter(0..total);
    indices.sort_indirect_by_key(|&index| rounds[index]);
    let (shown, omitted) = indices.split_at_mut(limit.min(total));
    shown.sort_unstable();
    omitted.sort_unstable();
    if !omitted.is_empty() {
        let names = format_list(omitted.iter().map(|&index| column_name(columns[index])), 3);
        figure.add_note(format!(
            "Showing {limit} of {total} elements. Left out: {names}."
        ));
    }
    Ok(shown.iter().map(|&index| columns[index]).collect())
}
