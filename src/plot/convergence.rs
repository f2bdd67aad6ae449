//! Plots of convergence diagnostics.

use super::axis::Ticks;
use super::builder::{DEFAULT_PANEL_COUNT, Element, Plots};
use super::density::{Sample, select_evenly_spaced};
use super::figure::Figure;
use super::layout::FigureBuilder;
use super::panel::Panel;
use super::series::build_density_panel;
use super::shapes::{Color, Mark, Point, Style};
use crate::Result;
use crate::stats::{self, BFMI_LIMIT, SortedValues, format_fixed, min_max};
use crate::trace::{Group, format_list, statistic_names};

// These limits are chosen for legibility and to bound the size of the file.

/// The default `limit` of a trace plot.
const DEFAULT_TRACE_COUNT: usize = 8;
/// The maximum number of points in one chain's line.
const MAX_LINE_POINTS: usize = 1000;
const MAX_MARKED_DIVERGENCES: usize = 300;
const MAX_RANK_CHAINS: usize = 16;
/// The maximum number of lags that are drawn as bars: lags 0 to 100.
const MAX_LAG_BARS: usize = 101;

/// The number of bins in a rank histogram, as in bayesplot.
const RANK_BIN_COUNT: usize = 20;
/// The 97.5% quantile of the standard normal distribution.
const NORMAL_QUANTILE_975: f64 = 1.96;

impl Plots<'_> {
    /// Plots each chain's density beside its draws in order, with a tick for each divergence.
    ///
    /// # Errors
    ///
    /// See [`Plots`].
    pub fn trace(&self) -> Result<Figure> {
        let mut figure = FigureBuilder::default();
        let elements = self.select_elements(DEFAULT_TRACE_COUNT, &mut figure)?;
        let colors = self.assign_chain_colors(&mut figure);
        let draw_count = self.trace.shape().1;
        let divergent_indices =
            self.select_divergent_draws(&mut figure, Style::Solid(1.0), Color::FOREGROUND);
        if draw_count > MAX_LINE_POINTS {
            let size = bucket_size(draw_count);
            figure.add_note(format!(
                "Lines keep the least and greatest of every {size} draws."
            ));
        }
        for element in &elements {
            let pooled = element.to_sample();
            let plot_range = pooled.plot_range();
            pooled.note_omitted_values(&element.name, plot_range, &mut figure);
            let samples = if self.combined {
                vec![(pooled, Color::FOREGROUND)]
            } else {
                let chains = element.draws.chains().into_iter().zip(colors);
                chains
                    .map(|(chain, &color)| (Sample::new(chain, element.variable), color))
                    .collect()
            };
            let mut density = build_density_panel(&element.name, &samples, plot_range, false);
            let values = divergent_indices
                .iter()
                .map(|&index| element.draws.as_slice()[index]);
            density.add_rug(
                values.filter(|value| (plot_range.0..=plot_range.1).contains(value)),
                Color::FOREGROUND,
            );
            figure.add_panel(density);
            figure.add_panel(build_history_panel(element, colors, &divergent_indices));
        }
        Ok(figure.layout_columns(&[290.0, 500.0], 115.0))
    }

    /// Selects the indices of the divergent draws to mark, and adds their legend entry.
    pub(super) fn select_divergent_draws(
        &self,
        figure: &mut FigureBuilder,
        style: Style,
        color: Color,
    ) -> Vec<usize> {
        let indices = self.trace.flagged_draw_indices(statistic_names::DIVERGING);
        let count = indices.len();
        if count > 0 {
            figure.add_legend_entry(format!("divergent ({count})"), style, color);
        }
        if count > MAX_MARKED_DIVERGENCES {
            figure.add_note(format!(
                "{MAX_MARKED_DIVERGENCES} of the {count} divergences are marked."
            ));
        }
        select_evenly_spaced(count, MAX_MARKED_DIVERGENCES)
            .map(|index| indices[index])
            .collect()
    }

    /// Plots a histogram of each chain's ranks among all the draws. The histograms are uniform if
    /// the chains have mixed (Vehtari et al. 2021).
    ///
    /// # Errors
    ///
    /// See [`Plots`].
    pub fn rank(&self) -> Result<Figure> {
        let mut figure = FigureBuilder::default();
        let elements = self.select_elements(DEFAULT_PANEL_COUNT, &mut figure)?;
        let chain_numbers = self.trace.table().chain_numbers();
        let chain_count = chain_numbers.len();
        let shown_count = chain_count.min(MAX_RANK_CHAINS);
        if shown_count < chain_count {
            figure.add_note(format!(
                "Only the first {shown_count} of {chain_count} chains are shown."
            ));
        }
        for element in &elements {
            figure.add_panel(build_rank_panel(element, &chain_numbers[..shown_count]));
        }
        figure.add_legend_entry(
            "level expected of mixed chains",
            Style::Dashed(0.9),
            Color::FOREGROUND,
        );
        Ok(figure.layout_grid((20.0 * shown_count as f64).max(150.0)))
    }

    /// Plots the autocorrelation of each chain, or of all chains after
    /// [`combined`](Self::combined).
    ///
    /// # Errors
    ///
    /// See [`Plots`].
    pub fn autocorrelation(&self) -> Result<Figure> {
        let mut figure = FigureBuilder::default();
        let elements = self.select_elements(DEFAULT_PANEL_COUNT, &mut figure)?;
        let colors = if self.combined {
            &[Color::PRIMARY]
        } else {
            self.assign_chain_colors(&mut figure)
        };
        for element in &elements {
            let panel = self.build_autocorrelation_panel(element, colors, &mut figure);
            figure.add_panel(panel);
        }
        figure.add_legend_entry(
            "95% range for independent draws",
            Style::Filled,
            Color::GRAY.with_opacity(0.2),
        );
        Ok(figure.layout_grid(150.0))
    }

    fn build_autocorrelation_panel(
        &self,
        element: &Element,
        colors: &[Color],
        figure: &mut FigureBuilder,
    ) -> Panel {
        let (chain_count, draw_count) = self.trace.shape();
        let last_lag = self.max_lag.min(draw_count - 1) as f64;
        let sample_size = if self.combined {
            chain_count * draw_count
        } else {
            draw_count
        };
        let noise_bound = NORMAL_QUANTILE_975 / (sample_size as f64).sqrt();
        let mut panel = Panel::with_title(&element.name);
        panel.marks.push(Mark::boxes(
            [((-0.5, -noise_bound), (last_lag + 0.5, noise_bound))],
            Color::GRAY.with_opacity(0.2),
        ));
        let chains = element.draws.chains();
        let mut y_min = -0.2_f64;
        for (chain, &color) in chains.iter().zip(colors) {
            let result = if self.combined {
                stats::autocorrelation_combined(&chains, self.max_lag)
            } else {
                stats::autocorrelation(chain, self.max_lag)
            };
            let correlations = match result {
                Ok(correlations) => correlations,
                Err(error) => {
                    figure.add_note(format!("For {}, {error}.", element.name));
                    continue;
                }
            };
            y_min = y_min.min(min_max(&correlations).0 - 0.05);
            if self.combined && correlations.len() <= MAX_LAG_BARS {
                let bars = correlations
                    .iter()
                    .enumerate()
                    .map(|(lag, &y)| ((lag as f64 - 0.35, 0.0), (lag as f64 + 0.35, y)));
                panel.marks.push(Mark::boxes(bars, color));
            } else {
                panel
                    .marks
                    .push(Mark::new(decimate(&correlations), Style::Solid(1.3), color));
            }
        }
        panel.x.range = Some((-0.5, last_lag + 0.5));
        panel.x.label = "lag".into();
        panel.x.ticks = Ticks::Integer;
        panel.y.range = Some((y_min, 1.02));
        panel.y.label = "autocorrelation".into();
        panel
    }

    /// Plots the marginal energy distribution and the energy transition distribution, which should
    /// be about equally wide (Betancourt 2016).
    ///
    /// # Errors
    ///
    /// Returns an error if the trace has no draws or no `energy` statistic.
    pub fn energy(&self) -> Result<Figure> {
        self.table()?;
        let mut figure = FigureBuilder::default();
        let statistics = self.trace.group(Group::SampleStats)?;
        let energy =
            Element::from_column(statistics, statistics.find_scalar(statistic_names::ENERGY)?);
        let chains = energy.draws.chains();
        let mean = energy.draws.mean();
        let changes = Vec::from_iter(
            chains
                .iter()
                .flat_map(|chain| chain.windows(2).map(|pair| pair[1] - pair[0])),
        );
        let centered = energy.draws.map(|value| value - mean);
        let series = [
            ("energy, less its mean", centered.as_slice()),
            ("change between draws", &changes),
        ];
        let mut samples = Vec::new();
        for ((label, values), color) in series.into_iter().zip(Color::SERIES) {
            figure.add_legend_entry(label, Style::Solid(2.0), color);
            samples.push((Sample::new(values, energy.variable), color));
        }
        let mut panel =
            build_density_panel("energy", &samples, (f64::NEG_INFINITY, f64::INFINITY), true);
        let bfmi = self.trace.bfmi()?;
        let color = if bfmi.iter().any(|&bfmi| bfmi < BFMI_LIMIT) {
            Color::HIGHLIGHT
        } else {
            Color::GRAY
        };
        let list = format_list(bfmi.iter().map(|&bfmi| format_fixed(bfmi, 2)), 8);
        panel
            .captions
            .push((format!("E-BFMI by chain: {list}"), color));
        figure.add_panel(panel);
        Ok(figure.layout_grid(170.0))
    }
}

/// Builds the panel of each chain's draws against the draw index.
fn build_history_panel(element: &Element, colors: &[Color], divergent_indices: &[usize]) -> Panel {
    let draw_count = element.draws.shape().1;
    let mut panel = Panel::with_title(&element.name);
    panel.x.ticks = Ticks::Integer;
    panel.x.range = Some((0.0, draw_count as f64));
    panel.y.ticks = element.ticks();
    for (chain, color) in element.draws.chains().into_iter().zip(colors) {
        panel.marks.push(Mark::new(
            decimate(chain),
            Style::Solid(0.66),
            color.with_opacity(0.7),
        ));
    }
    panel.add_rug(
        divergent_indices
            .iter()
            .map(|&index| (index % draw_count) as f64),
        Color::FOREGROUND,
    );
    panel
}

/// Builds the stacked rank histograms of the leading chains, whose numbers are `chain_numbers`.
fn build_rank_panel(element: &Element, chain_numbers: &[usize]) -> Panel {
    let (chain_count, draw_count) = element.draws.shape();
    let shown_count = chain_numbers.len();
    let total = (chain_count * draw_count) as f64;
    let counts = count_ranks(element);
    let counts = &counts[..shown_count];
    let expected_count = draw_count as f64 / RANK_BIN_COUNT as f64;
    let scale = 0.92 / min_max(counts.as_flattened()).1.max(1.4 * expected_count);
    let baseline = |chain_index: usize| (shown_count - 1 - chain_index) as f64;
    let x = |bin: f64| bin * total / RANK_BIN_COUNT as f64;

    let mut panel = Panel::with_title(&element.name);
    for (chain_index, chain_counts) in counts.iter().enumerate() {
        let y = baseline(chain_index);
        let bars = chain_counts.iter().enumerate().map(|(bin, count)| {
            (
                (x(bin as f64 + 0.05), y),
                (x(bin as f64 + 0.95), y + scale * count),
            )
        });
        let color = Color::SERIES[chain_index % Color::SERIES.len()];
        panel
            .marks
            .push(Mark::boxes(bars, color.with_opacity(0.85)));
    }
    let expected_lines = (0..shown_count)
        .map(|chain_index| baseline(chain_index) + scale * expected_count)
        .map(|y| ((0.0, y), (total, y)));
    panel.marks.push(Mark::segments(
        expected_lines,
        Style::Dashed(0.9),
        Color::FOREGROUND,
    ));
    let labels = chain_numbers
        .iter()
        .enumerate()
        .map(|(chain_index, number)| (baseline(chain_index) + 0.35, number.to_string()));
    panel.y.ticks = Ticks::Named(labels.collect());
    panel.y.range = Some((0.0, shown_count as f64));
    panel.y.label = "chain".into();
    panel.x.ticks = Ticks::Integer;
    panel.x.range = Some((0.0, total));
    panel.x.label = "rank".into();
    panel
}

/// The number of values that [`decimate`] reduces to two points, for a series of `length` values.
fn bucket_size(length: usize) -> usize {
    length.div_ceil(MAX_LINE_POINTS / 2)
}

/// Converts `values` to a line. A long series is reduced to the minimum and maximum of each bucket,
/// which preserves the excursions that thinning would drop.
fn decimate(values: &[f64]) -> Vec<Point> {
    let points = Vec::from_iter(
        values
            .iter()
            .enumerate()
            .map(|(index, &y)| (index as f64, y))
            .filter(|(_, y)| y.is_finite()),
    );
    if values.len() <= MAX_LINE_POINTS {
        return points;
    }
    let find_extrema = |bucket: &[Point]| {
        let mut min = bucket[0];
        let mut max = bucket[0];
        for &point in bucket {
            if point.1 < min.1 {
                min = point;
            }
            if point.1 > max.1 {
                max = point;
            }
        }
        if min.0 < max.0 {
            [min, max]
        } else {
            [max, min]
        }
    };
    points
        .chunks(bucket_size(values.len()))
        .flat_map(find_extrema)
        .collect()
}

/// Counts each chain's draws in each bin of ranks. A tied draw is distributed uniformly over the
/// ranks of its ties, so that the histogram of a discrete variable is uniform too.
fn count_ranks(element: &Element) -> Vec<[f64; RANK_BIN_COUNT]> {
    let (chain_count, draw_count) = element.draws.shape();
    let mut sorted = SortedValues::default();
    sorted.sort(element.draws.as_slice());
    let mut counts = vec![[0.0; RANK_BIN_COUNT]; chain_count];
    let mut first_rank = 0;
    let bin_position =
        |rank: usize| (rank * RANK_BIN_COUNT) as f64 / (chain_count * draw_count) as f64;
    for ties in sorted.values.chunk_by(|a, b| a == b) {
        let start = bin_position(first_rank);
        let end = bin_position(first_rank + ties.len());
        for &source_index in &sorted.source_indices[first_rank..first_rank + ties.len()] {
            let bins = counts[source_index as usize / draw_count]
                .iter_mut()
                .enumerate();
            for (bin, count) in bins.take(end.ceil() as usize).skip(start as usize) {
                *count += (end.min(bin as f64 + 1.0) - start.max(bin as f64)) / (end - start);
            }
        }
        first_rank += ties.len();
    }
    counts
}
