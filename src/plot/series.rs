//! Several series on shared axes: their colors, their common range and their densities.

use super::axis::Ticks;
use super::density::{Sample, build_filled_curve};
use super::layout::FigureBuilder;
use super::panel::Panel;
use super::shapes::{Color, Mark, Style};
use crate::{Error, ErrorKind, Result};

/// Assigns a color to each of `labels`, and adds them to the legend.
pub(super) fn assign_series_colors<'a>(
    labels: impl ExactSizeIterator<Item = &'a str>,
    figure: &mut FigureBuilder,
) -> Result<&'static [Color]> {
    let count = labels.len();
    let max_count = Color::SERIES.len();
    if !(1..=max_count).contains(&count) {
        return Err(Error::new(
            ErrorKind::Limit,
            format!("the number of series must be in 1..={max_count}, got {count}"),
        ));
    }
    for (label, color) in labels.zip(Color::SERIES) {
        figure.add_legend_entry(label, Style::Solid(2.5), color);
    }
    Ok(&Color::SERIES[..count])
}

/// The smallest range that contains all of `ranges`.
pub(super) fn union_ranges(ranges: impl IntoIterator<Item = (f64, f64)>) -> (f64, f64) {
    ranges
        .into_iter()
        .fold((f64::INFINITY, f64::NEG_INFINITY), |a, b| {
            (a.0.min(b.0), a.1.max(b.1))
        })
}

/// Builds a panel that overlays `samples` of one quantity within `plot_range`: grouped bars if it
/// is discrete, and otherwise density curves, filled if `is_filled`.
pub(super) fn build_density_panel(
    title: &str,
    samples: &[(Sample, Color)],
    plot_range: (f64, f64),
    is_filled: bool,
) -> Panel {
    let mut panel = Panel::for_densities(title);
    let is_discrete = samples.iter().all(|(sample, _)| sample.discrete);
    for (index, (sample, color)) in samples.iter().enumerate() {
        if is_discrete {
            let bins = sample.choose_bins(plot_range);
            panel.x.ticks = Ticks::Integer;
            panel.y.ticks = Ticks::Real;
            panel.marks.push(bins.build_bars(
                &sample.compute_histogram(&bins),
                (index, samples.len()),
                *color,
            ));
        } else if let Some(curve) = sample.estimate_density(plot_range) {
            let [area, line] = build_filled_curve(curve, *color);
            if is_filled {
                panel.marks.push(area);
            }
            panel.marks.push(line);
        } else {
            // A constant has no density, so it is drawn as a vertical line.
            let x = sample.quantile(0.5);
            panel
                .overlays
                .push(Mark::new([(x, 0.0), (x, 0.95)], Style::Solid(2.5), *color));
        }
    }
    panel.with_zero_baseline()
}
