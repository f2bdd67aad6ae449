//! The pointwise median and credible intervals of a vector, against a covariate.

use super::builder::Plots;
use super::density::{Sample, select_evenly_spaced};
use super::figure::Figure;
use super::layout::FigureBuilder;
use super::panel::Panel;
use super::predictive::VariableDraws;
use super::shapes::{Color, Mark, Style};
use crate::math::sort::SortIndirect;
use crate::stats::Interval;
use crate::trace::VariableKind;
use crate::{Error, ErrorKind, Result};

/// The default interval. It is equal-tailed because quantiles are much less noisy than the
/// endpoints of an HDI.
const DEFAULT_INTERVAL: Interval = Interval::EqualTailed(0.94);
/// The maximum number of x values in a band, which is about one per pixel.
const MAX_BAND_POINTS: usize = 400;
/// The maximum number of observations that are drawn, to bound the size of the file.
const MAX_DATA_POINTS: usize = 3000;
/// More observations than this are drawn as smaller dots, for legibility.
const MAX_LARGE_DOTS: usize = 300;

/// The band at one value of x.
struct BandPoint {
    x: f64,
    median: f64,
    /// The endpoints of the outer interval, and of the inner interval.
    endpoints: [(f64, f64); 2],
}

impl Plots<'_> {
    /// Plots the median and intervals of the vector `name` against `x`, which has one value per
    /// element.
    ///
    /// The vector may be a derived mean or a prediction. `data` holds the `(x, y)` points to draw
    /// over it, if any.
    ///
    /// # Errors
    ///
    /// Returns an error if the trace has no draws of `name`, if the lengths do not match, if a
    /// value of `x` is not finite, or if the interval is invalid.
    pub fn band(&self, x: &[f64], name: &str, data: Option<(&[f64], &[f64])>) -> Result<Figure> {
        let Some(draws) = self.find_draws(name, |variable| variable.kind != VariableKind::Imputed)
        else {
            let message = "the trace has no draws or predictions by this name";
            return Err(Error::new(ErrorKind::Name, message).in_variable(name));
        };
        let (data_x, data_y) = data.unwrap_or_default();
        validate_length("`x`", x, draws.columns.len(), name)?;
        validate_length("the x values in `data`", data_x, data_y.len(), name)?;
        if let Some(index) = x.iter().position(|x| !x.is_finite()) {
            let message = format!("x[{index}] is {}", x[index]);
            return Err(Error::new(ErrorKind::Data, message).with_element(vec![index], x[index]));
        }
        let outer = self.interval.unwrap_or(DEFAULT_INTERVAL).validate()?;
        let intervals = [outer, outer.inner_interval()];

        let mut figure = FigureBuilder::default();
        let points = compute_band(&draws, x, intervals, &mut figure);
        let mut panel = Panel::default();
        panel.y.label = name.into();
        draw_band(&mut panel, &mut figure, &points, intervals);
        draw_observations(&mut panel, &mut figure, data_x, data_y);
        figure.add_panel(panel);
        Ok(figure.layout_grid(220.0))
    }
}

fn validate_length(parameter: &str, x: &[f64], expected: usize, name: &str) -> Result<()> {
    if x.len() == expected {
        return Ok(());
    }
    let message = format!(
        "a band needs one x for each y: {parameter} must have length {expected}, got {}",
        x.len()
    );
    Err(Error::new(ErrorKind::Shape, message).in_variable(name))
}

/// Returns up to [`MAX_BAND_POINTS`] indices of `x` in ascending order of `x`, including both
/// extremes.
fn select_band_indices(x: &[f64], figure: &mut FigureBuilder) -> Vec<usize> {
    let count = x.len();
    let mut order = Vec::from_iter(0..count);
    order.sort_indirect_by(|&a, &b| x[a].total_cmp(&x[b]));
    if count <= MAX_BAND_POINTS {
        return order;
    }
    figure.add_note(format!(
        "The band passes through {MAX_BAND_POINTS} of the {count} values of x."
    ));
    select_evenly_spaced(count, MAX_BAND_POINTS - 1)
        .chain([count - 1])
        .map(|rank| order[rank])
        .collect()
}

/// Summarizes the elements of `draws` in ascending order of `x`, omitting those with a non-finite
/// draw.
fn compute_band(
    draws: &VariableDraws,
    x: &[f64],
    intervals: [Interval; 2],
    figure: &mut FigureBuilder,
) -> Vec<BandPoint> {
    let indices = select_band_indices(x, figure);
    let columns = Vec::from_iter(indices.iter().map(|index| draws.columns.start + index));
    let summaries = draws.table.map_columns(
        &columns,
        || (),
        |(), values| {
            let sample = Sample::new(values, draws.variable);
            (sample.sorted.len() == values.len()).then(|| {
                let endpoints =
                    intervals.map(|interval| interval.compute_endpoints(&sample.sorted));
                (sample.quantile(0.5), endpoints)
            })
        },
    );
    if summaries.iter().any(Option::is_none) {
        figure.add_note("Elements with NaN or infinite draws are left out.");
    }
    let mut points = Vec::new();
    for (&index, summary) in indices.iter().zip(summaries) {
        if let Some((median, endpoints)) = summary {
            points.push(BandPoint {
                x: x[index],
                median,
                endpoints,
            });
        }
    }
    points
}

fn draw_band(
    panel: &mut Panel,
    figure: &mut FigureBuilder,
    points: &[BandPoint],
    intervals: [Interval; 2],
) {
    for (index, (interval, opacity)) in intervals.iter().zip([0.2, 0.35]).enumerate() {
        let lower = points
            .iter()
            .map(|point| (point.x, point.endpoints[index].0));
        let upper = points
            .iter()
            .rev()
            .map(|point| (point.x, point.endpoints[index].1));
        panel.marks.push(Mark::new(
            lower.chain(upper),
            Style::Filled,
            Color::PRIMARY.with_opacity(opacity),
        ));
        // The inner band is drawn over the outer one, so its legend swatch is darkened to match.
        let swatch_color = Color::PRIMARY.with_opacity(opacity + 0.13 * index as f32);
        figure.add_legend_entry(interval.to_string(), Style::Filled, swatch_color);
    }
    let medians = points.iter().map(|point| (point.x, point.median));
    panel
        .marks
        .push(Mark::new(medians, Style::Solid(1.8), Color::PRIMARY));
    figure.add_legend_entry("median", Style::Solid(1.8), Color::PRIMARY);
}

fn draw_observations(panel: &mut Panel, figure: &mut FigureBuilder, x: &[f64], y: &[f64]) {
    let count = x.len();
    if count == 0 {
        return;
    }
    let style = Style::Dots(if count > MAX_LARGE_DOTS { 1.2 } else { 2.3 });
    let points = select_evenly_spaced(count, MAX_DATA_POINTS).map(|index| (x[index], y[index]));
    panel.marks.push(Mark::new(
        points,
        style,
        Color::FOREGROUND.with_opacity(0.75),
    ));
    figure.add_legend_entry("observed", Style::Dots(2.3), Color::FOREGROUND);
    if count > MAX_DATA_POINTS {
        figure.add_note(format!(
            "The dots are {MAX_DATA_POINTS} of the {count} observations."
        ));
    }
}
