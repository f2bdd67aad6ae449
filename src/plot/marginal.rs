//! Plots of marginal distributions.

use super::axis::Ticks;
use super::builder::{DEFAULT_PANEL_COUNT, Element, Plots, select_round_robin};
use super::density::Sample;
use super::distribution::{PlottedDistribution, format_caption};
use super::figure::Figure;
use super::layout::FigureBuilder;
use super::panel::Panel;
use super::series::{assign_series_colors, build_density_panel, union_ranges};
use super::shapes::{Color, Mark, Style};
use crate::stats::{Interval, Precision, format_fixed, mean};
use crate::trace::{RoundTripFloat, Trace};
use crate::{Error, ErrorKind, Result};

/// The default `limit` of a forest plot, chosen for legibility.
const DEFAULT_FOREST_ROW_COUNT: usize = 60;

impl Plots<'_> {
    /// Plots each element's density or histogram, with its mean and interval, and any reference
    /// values and overlaid distributions.
    ///
    /// # Errors
    ///
    /// See [`Plots`]. It is also an error if an overlaid distribution cannot be plotted.
    pub fn posterior(&self) -> Result<Figure> {
        let mut figure = FigureBuilder::default();
        let interval = self.interval.unwrap_or_default().validate()?;
        for name in self
            .references
            .iter()
            .map(|(name, _)| name)
            .chain(self.overlaid_dists.iter().map(|(name, _)| name))
        {
            self.table()?.find_columns(name)?;
        }
        for element in self.select_elements(DEFAULT_PANEL_COUNT, &mut figure)? {
            let panel = self.build_posterior_panel(&element, interval, &mut figure)?;
            figure.add_panel(panel);
        }
        Ok(figure.layout_grid(150.0))
    }

    fn build_posterior_panel(
        &self,
        element: &Element,
        interval: Interval,
        figure: &mut FigureBuilder,
    ) -> Result<Panel> {
        let samples = [(element.to_sample(), Color::PRIMARY)];
        let sample = &samples[0].0;
        let plot_range = sample.plot_range();
        sample.note_omitted_values(&element.name, plot_range, figure);
        if sample.sorted.is_empty() {
            return Ok(Panel::for_densities(&element.name));
        }
        let mut panel = build_density_panel(&element.name, &samples, plot_range, true);
        if self.histogram || sample.discrete {
            let bins = sample.choose_bins(plot_range);
            panel.marks = vec![bins.build_bars(
                &sample.compute_histogram(&bins),
                (0, 1),
                Color::PRIMARY.with_opacity(0.6),
            )];
        }
        let matches_element = |name: &str| name == element.name || name == element.variable.name;
        for (_, dist) in self
            .overlaid_dists
            .iter()
            .filter(|(name, _)| matches_element(name))
        {
            let plotted = PlottedDistribution::new(dist)?;
            let style = if plotted.discrete {
                Style::Dots(2.8)
            } else {
                Style::Solid(1.6)
            };
            panel.marks.push(Mark::new(
                plotted.evaluate_density(plot_range)?,
                style,
                Color::SERIES[1],
            ));
            figure.add_legend_entry(format_caption(dist), style, Color::SERIES[1]);
        }

        annotate_interval(&mut panel, sample, interval, plot_range);
        for &(_, value) in self
            .references
            .iter()
            .filter(|(name, _)| matches_element(name))
        {
            annotate_reference(&mut panel, element, value);
        }
        Ok(panel.with_zero_baseline())
    }

    /// Plots each element's median and intervals on one axis.
    ///
    /// # Errors
    ///
    /// See [`Plots`].
    pub fn forest(&self) -> Result<Figure> {
        let mut figure = FigureBuilder::default();
        let outer = self.interval.unwrap_or_default().validate()?;
        let elements = self.select_elements(DEFAULT_FOREST_ROW_COUNT, &mut figure)?;
        let inner = outer.inner_interval();
        let mut outer_segments = Vec::new();
        let mut inner_segments = Vec::new();
        let mut medians = Vec::new();
        let mut names = Vec::new();
        for (row, element) in elements.iter().enumerate() {
            let sample = element.to_sample();
            let y = -(row as f64);
            sample.note_omitted_values(&element.name, (f64::MIN, f64::MAX), &mut figure);
            names.push((y, element.name.clone()));
            if !sample.sorted.is_empty() {
                let segment = |interval: Interval| {
                    let (low, high) = interval.compute_endpoints(&sample.sorted);
                    ((low, y), (high, y))
                };
                outer_segments.push(segment(outer));
                inner_segments.push(segment(inner));
                medians.push((sample.quantile(0.5), y));
            }
        }
        let mut panel = Panel::default();
        panel.y.ticks = Ticks::Named(names);
        panel.y.range = Some((0.3 - elements.len() as f64, 0.7));
        if outer_segments.iter().any(|(low, _)| low.0 < 0.0)
            && outer_segments.iter().any(|(_, high)| high.0 > 0.0)
        {
            panel.marks.push(Mark::new(
                [(0.0, f64::MIN), (0.0, f64::MAX)],
                Style::Dashed(0.8),
                Color::GRAY,
            ));
        }
        for (interval, segments, width) in
            [(outer, outer_segments, 1.3), (inner, inner_segments, 4.0)]
        {
            figure.add_legend_entry(interval.to_string(), Style::Solid(width), Color::PRIMARY);
            panel.marks.push(Mark::segments(
                segments,
                Style::Solid(width),
                Color::PRIMARY,
            ));
        }
        figure.add_legend_entry("median", Style::Dots(3.6), Color::FOREGROUND);
        panel.marks.push(Mark::new(
            medians.clone(),
            Style::Dots(3.6),
            Color::FOREGROUND,
        ));
        panel
            .marks
            .push(Mark::new(medians, Style::Dots(2.2), Color::WHITE));
        figure.add_panel(panel);
        let row_count = elements.len() as f64;
        Ok(figure.layout_columns(
            &[440.0],
            (row_count * 15.0).max(row_count.min(10.0) * 26.0) + 10.0,
        ))
    }
}

/// Plots the densities of up to 8 labelled traces, such as a prior and a posterior, with a panel
/// for each element.
///
/// If `variables` is empty, it plots the variables that all the traces have.
///
/// # Errors
///
/// Returns an error if `traces` is empty or has more than 8 elements, if the first trace has no
/// draws or lacks one of `variables`, or if the traces have no variable in common.
pub fn densities(traces: &[(&str, &Trace)], variables: &[&str]) -> Result<Figure> {
    let mut figure = FigureBuilder::default();
    let colors = assign_series_colors(traces.iter().map(|(label, _)| *label), &mut figure)?;
    let first_table = traces[0].1.plot().table()?;
    let is_in_all_traces = |name: &&str| {
        traces
            .iter()
            .all(|(_, trace)| trace.table().variable(name).is_some())
    };
    let names: Vec<&str> = match variables {
        [] => first_table
            .variables()
            .iter()
            .map(|variable| variable.name.as_str())
            .filter(is_in_all_traces)
            .collect(),
        names => names.to_vec(),
    };
    if names.is_empty() {
        return Err(Error::new(
            ErrorKind::Name,
            "the traces have no variable in common",
        ));
    }
    let ranges = names
        .iter()
        .map(|name| first_table.find_columns(name))
        .collect::<Result<Vec<_>>>()?;
    for column in select_round_robin(
        &ranges,
        DEFAULT_PANEL_COUNT,
        |column| first_table.column_name(column),
        &mut figure,
    )? {
        let name = first_table.column_name(column);
        let mut samples = Vec::new();
        for ((label, trace), &color) in traces.iter().zip(colors) {
            match trace.table().find_scalar(&name) {
                Ok(column) => samples.push((
                    label,
                    (
                        Element::from_column(trace.table(), column).to_sample(),
                        color,
                    ),
                )),
                Err(_) => figure.add_note(format!("{label} has no {name}.")),
            }
        }
        let plot_range = union_ranges(samples.iter().map(|(_, (sample, _))| sample.plot_range()));
        for (label, (sample, _)) in samples.iter() {
            sample.note_omitted_values(&format!("{name} in {label}"), plot_range, &mut figure)
        }
        figure.add_panel(build_density_panel(
            &name,
            &Vec::from_iter(samples.into_iter().map(|(_, sample)| sample)),
            plot_range,
            true,
        ));
    }
    Ok(figure.layout_grid(150.0))
}

/// Adds the mean and `interval` of `sample` as a caption, and the interval as a bar above the x
/// axis.
fn annotate_interval(
    panel: &mut Panel,
    sample: &Sample,
    interval: Interval,
    plot_range: (f64, f64),
) {
    let (low, high) = interval.compute_endpoints(&sample.sorted);
    let precision = Precision::from_uncertainties(&[(high - low, 2)]);
    let format_endpoint = |value: f64| {
        if sample.discrete {
            RoundTripFloat(value).to_string()
        } else {
            precision.format(value)
        }
    };
    let caption = format!(
        "mean {}, {interval} {} to {}",
        precision.format(mean(&sample.sorted)),
        format_endpoint(low),
        format_endpoint(high)
    );
    panel
        .captions
        .push((caption.replace('-', "−"), Color::FOREGROUND));
    let endpoints = [
        (low.max(plot_range.0), 0.025),
        (high.min(plot_range.1), 0.025),
    ];
    panel
        .overlays
        .push(Mark::new(endpoints, Style::Solid(4.0), Color::FOREGROUND));
}

/// Adds a vertical line at `value`, and a caption with the fraction of draws on each side of it.
fn annotate_reference(panel: &mut Panel, element: &Element, value: f64) {
    let below = format_fixed(100.0 * element.draws.probability(|draw| draw < value), 1);
    let above = format_fixed(100.0 * element.draws.probability(|draw| draw > value), 1);
    let caption = format!("{below}% below {}, {above}% above", RoundTripFloat(value));
    panel.captions.push((caption, Color::HIGHLIGHT));
    panel.overlays.push(Mark::new(
        [(value, 0.0), (value, 1.0)],
        Style::Dashed(1.4),
        Color::HIGHLIGHT,
    ));
}
