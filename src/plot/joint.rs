//! Plots of two quantities against each other.

use super::axis::pad_range;
use super::builder::{Element, Plots};
use super::density::select_evenly_spaced;
use super::figure::Figure;
use super::layout::FigureBuilder;
use super::panel::Panel;
use super::series::build_density_panel;
use super::shapes::{Color, Mark, Point, Style};
use crate::trace::Group;
use crate::{Error, ErrorKind, Result};

// These limits are chosen for legibility and to bound the size of the file.

/// The maximum number of scatter points in a figure.
const MAX_FIGURE_POINTS: usize = 12_000;
/// The maximum number of scatter points in one panel.
const MAX_PANEL_POINTS: usize = 4000;
/// The maximum number of scatter points behind a path.
const MAX_BACKGROUND_POINTS: usize = 1500;
/// The default and the maximum number of elements in a pairs plot.
const DEFAULT_PAIRS_ELEMENTS: usize = 5;
const MAX_PAIRS_ELEMENTS: usize = 12;
const MAX_PATH_STEPS: usize = 5000;

/// The increments of the R2 low-discrepancy sequence: 1/p and 1/p^2, for the plastic number p.
const R2_INCREMENTS: (f64, f64) = (0.754_877_666, 0.569_840_291);

impl Plots<'_> {
    /// Plots each pair of elements as a scatter plot with divergences marked, and each element's
    /// density on the diagonal.
    ///
    /// # Errors
    ///
    /// See [`Plots`]. It is also an error if fewer than 2 or more than 12 elements are selected.
    pub fn pairs(&self) -> Result<Figure> {
        let mut figure = FigureBuilder::default();
        let elements = self.select_elements(DEFAULT_PAIRS_ELEMENTS, &mut figure)?;
        let count = elements.len();
        if !(2..=MAX_PAIRS_ELEMENTS).contains(&count) {
            return Err(Error::new(
                ErrorKind::Settings,
                format!("a pairs plot takes 2 to {MAX_PAIRS_ELEMENTS} elements, got {count}"),
            ));
        }
        let divergent_indices =
            self.select_divergent_draws(&mut figure, Style::Dots(2.4), Color::HIGHLIGHT);
        let shown_indices =
            self.select_scatter_draws(MAX_FIGURE_POINTS / (count * (count - 1) / 2), &mut figure);
        let samples = Vec::from_iter(
            elements
                .iter()
                .map(|element| [(element.to_sample(), Color::PRIMARY)]),
        );
        let plot_ranges = Vec::from_iter(samples.iter().map(|[(sample, _)]| sample.plot_range()));
        let axis_range = |index: usize| {
            let jitter_margin = if elements[index].variable.discrete {
                0.5
            } else {
                0.0
            };
            Some(pad_range((
                plot_ranges[index].0 - jitter_margin,
                plot_ranges[index].1 + jitter_margin,
            )))
        };
        for (row, y) in elements.iter().enumerate() {
            samples[row][0]
                .0
                .note_omitted_values(&y.name, plot_ranges[row], &mut figure);
            for (column, x) in elements.iter().enumerate().take(row + 1) {
                let mut panel = build_scatter_panel(x, y, &shown_indices, Color::PRIMARY);
                panel.marks.push(Mark::new(
                    divergent_indices
                        .iter()
                        .map(|&index| jittered_point(x, y, index)),
                    Style::Dots(2.4),
                    Color::HIGHLIGHT,
                ));
                panel.y.range = axis_range(row);
                if column == row {
                    panel = build_density_panel("", &samples[row], plot_ranges[row], true);
                }
                panel.x.range = axis_range(column);
                panel.x.label = if row + 1 == count {
                    x.name.clone()
                } else {
                    String::new()
                };
                panel.y.label = if column == 0 {
                    y.name.clone()
                } else {
                    String::new()
                };
                figure.add_panel(panel);
            }
            figure.panels.resize((row + 1) * count, None);
        }
        let size = (640.0 / count as f64).clamp(120.0, 240.0);
        Ok(figure.layout_columns(&vec![size; count], 0.9 * size))
    }

    /// Plots the first `steps` positions of the chain with number `chain`, warm-up included, over a
    /// scatter plot of all draws of `x` and `y`.
    ///
    /// # Errors
    ///
    /// Returns an error if `steps` is outside `1..=5000`, if `chain` is unknown, or if `x` or `y`
    /// is not a scalar with draws.
    pub fn path(&self, x: &str, y: &str, chain: usize, steps: usize) -> Result<Figure> {
        if !(1..=MAX_PATH_STEPS).contains(&steps) {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("`steps` must be in 1..={MAX_PATH_STEPS}, got {steps}"),
            ));
        }
        let mut figure = FigureBuilder::default();
        let table = self.table()?;
        let single_chain = self.trace.select_chains([chain])?;
        let x_element = Element::from_column(table, table.find_scalar(x)?);
        let y_element = Element::from_column(table, table.find_scalar(y)?);
        let mut panel = build_scatter_panel(
            &x_element,
            &y_element,
            &self.select_scatter_draws(MAX_BACKGROUND_POINTS, &mut figure),
            Color::GRAY,
        );
        figure.add_legend_entry("all draws", Style::Dots(2.0), Color::GRAY.with_opacity(0.5));
        let mut path: Vec<Point> = Vec::new();
        for (group, label, color) in [
            (Group::WarmupPosterior, "warm-up", Color::HIGHLIGHT),
            (single_chain.main_group, "draws", Color::PRIMARY),
        ] {
            let Ok((xs, ys)) = single_chain
                .group(group)
                .and_then(|table| Ok((table.draws(x)?, table.draws(y)?)))
            else {
                figure.add_note(
                    "The trace holds no warm-up, so the path starts at the first stored draw.",
                );
                continue;
            };
            let start = path.len();
            path.extend(
                xs.as_slice()
                    .iter()
                    .copied()
                    .zip(ys.as_slice().iter().copied())
                    .take(steps - start),
            );
            if path.len() > start {
                figure.add_legend_entry(
                    format!("{label} ({})", path.len() - start),
                    Style::Solid(1.5),
                    color,
                );
                panel.marks.push(Mark::new(
                    path[start.saturating_sub(1)..].to_vec(),
                    Style::Solid(1.0),
                    color.with_opacity(0.75),
                ));
                panel
                    .marks
                    .push(Mark::new(path[start..].to_vec(), Style::Dots(2.2), color));
            }
        }
        figure.add_legend_entry("start", Style::Dots(4.5), Color::FOREGROUND);
        panel.marks.push(Mark::new(
            path.first().copied(),
            Style::Dots(4.5),
            Color::FOREGROUND,
        ));
        panel.title = format!("the first {} steps of chain {chain}", path.len());
        panel.x.label = x_element.name;
        panel.y.label = y_element.name;
        figure.add_panel(panel);
        Ok(figure.layout_columns(&[440.0], 330.0))
    }

    /// Selects the indices of up to `max_count` evenly spaced draws for a scatter plot.
    fn select_scatter_draws(&self, max_count: usize, figure: &mut FigureBuilder) -> Vec<usize> {
        let total = self.trace.shape().0 * self.trace.shape().1;
        let max_count = max_count.min(MAX_PANEL_POINTS);
        if total > max_count {
            figure.add_note(format!(
                "The dots are {max_count} of the {total} draws, evenly spaced."
            ));
        }
        select_evenly_spaced(total, max_count).collect()
    }
}

/// The point of the draw at `index`. Discrete values are jittered along a low-discrepancy sequence
/// to avoid overplotting.
fn jittered_point(x: &Element, y: &Element, index: usize) -> Point {
    let coordinate = |element: &Element, increment: f64| {
        let jitter = if element.variable.discrete {
            0.5 * ((index as f64 * increment).fract() - 0.5)
        } else {
            0.0
        };
        element.draws.as_slice()[index] + jitter
    };
    (
        coordinate(x, R2_INCREMENTS.0),
        coordinate(y, R2_INCREMENTS.1),
    )
}

/// Builds a scatter plot of the draws at `draw_indices`. Opacity does not accumulate within one
/// path, so the points are split into layers that darken where they overlap.
fn build_scatter_panel(x: &Element, y: &Element, draw_indices: &[usize], color: Color) -> Panel {
    const LAYER_COUNT: usize = 8;
    let mut panel = Panel::default();
    panel.x.ticks = x.ticks();
    panel.y.ticks = y.ticks();
    for layer in 0..LAYER_COUNT {
        let points = draw_indices
            .iter()
            .skip(layer)
            .step_by(LAYER_COUNT)
            .map(|&index| jittered_point(x, y, index));
        panel.marks.push(Mark::new(
            points,
            Style::Dots(1.5),
            color.with_opacity(0.25),
        ));
    }
    panel
}
