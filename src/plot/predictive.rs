//! Prior and posterior predictive checks.

use std::ops::Range;

use super::axis::{Ticks, pad_range};
use super::builder::Plots;
use super::density::{Sample, select_evenly_spaced};
use super::figure::Figure;
use super::layout::FigureBuilder;
use super::panel::Panel;
use super::series::union_ranges;
use super::shapes::{Color, Mark, Point, Style};
use crate::stats::min_max;
use crate::trace::{Group, Table, Variable, VariableKind};
use crate::{Error, ErrorKind, Result};

// These limits are heuristics that trade detail against legibility, time and file size.

/// The maximum number of replicated data sets that are drawn as curves.
const MAX_CURVE_REPLICATES: usize = 40;
/// The maximum number of replicated data sets behind the intervals of a discrete check.
const MAX_INTERVAL_REPLICATES: usize = 400;
/// The approximate number of simulated values that are pooled into the predictive density.
const POOLED_VALUE_COUNT: usize = 50_000;
/// The maximum number of observations for which a rug is drawn.
const MAX_RUG_POINTS: usize = 200;

/// The location of a variable's draws in a trace.
pub(super) struct VariableDraws<'a> {
    pub group: Group,
    pub table: &'a Table,
    pub variable: &'a Variable,
    pub columns: Range<usize>,
}

/// The samples that a predictive check compares.
struct CheckSamples {
    /// The simulated values of many replicated data sets.
    pooled: Sample,
    observed: Sample,
    /// The range that covers both samples.
    plot_range: (f64, f64),
}

impl<'a> Plots<'a> {
    /// Finds a non-empty variable called `name` that satisfies `predicate`, in the main group or
    /// else in a predictive group.
    pub(super) fn find_draws(
        &self,
        name: &str,
        predicate: fn(&Variable) -> bool,
    ) -> Option<VariableDraws<'a>> {
        let groups = [
            self.trace.main_group,
            Group::PosteriorPredictive,
            Group::Predictions,
            Group::Prior,
        ];
        groups.into_iter().find_map(|group| {
            let table = self.trace.group(group).ok()?;
            let (variable, columns) = table.variable(name)?;
            let has_values = table.all_rows().next().is_some() && variable.size() > 0;
            (has_values && predicate(variable)).then_some(VariableDraws {
                group,
                table,
                variable,
                columns,
            })
        })
    }

    /// The non-missing observed values of `name`. Empty if the trace does not hold them.
    fn collect_observed_values(&self, name: &str) -> Vec<f64> {
        let observed = self
            .trace
            .observed()
            .iter()
            .find(|observed| observed.variable.name == name);
        let values = observed
            .into_iter()
            .flat_map(|observed| observed.values.iter().copied());
        values.filter(|value| !value.is_nan()).collect()
    }

    /// Plots the distribution of the observed variable `name` over those of data sets simulated
    /// from the model.
    ///
    /// # Errors
    ///
    /// Returns an error unless the trace has prior or posterior predictive draws of `name`, or if
    /// the interval of a discrete check is invalid.
    pub fn predictive_check(&self, name: &str) -> Result<Figure> {
        let Some(simulated) =
            self.find_draws(name, |variable| variable.kind == VariableKind::Predicted)
        else {
            let message = "the trace has no simulated data by this name; plot a predictive run, \
                           or add one with `with_predictive`";
            return Err(Error::new(ErrorKind::Name, message).in_variable(name));
        };
        let VariableDraws {
            group,
            table,
            variable,
            columns,
        } = simulated;
        let mut figure = FigureBuilder::default();
        let replicates = Vec::from_iter(table.all_rows().map(|row| &row[columns.clone()]));
        let select_replicates = |max_count: usize| {
            select_evenly_spaced(replicates.len(), max_count).map(|index| replicates[index])
        };
        let pooled_count = POOLED_VALUE_COUNT
            .div_ceil(columns.len())
            .max(MAX_CURVE_REPLICATES);
        let pooled = Sample::new(
            &Vec::from_iter(select_replicates(pooled_count)).concat(),
            variable,
        );
        let observed = Sample::new(&self.collect_observed_values(name), variable);
        let plot_range = union_ranges([pooled.plot_range(), observed.plot_range()]);
        pooled.note_omitted_values(&format!("simulated {name}"), plot_range, &mut figure);
        observed.note_omitted_values(name, plot_range, &mut figure);
        let samples = CheckSamples {
            pooled,
            observed,
            plot_range,
        };

        let source = if group == Group::Prior {
            "prior"
        } else {
            "posterior"
        };
        let mut panel = Panel::for_densities(format!("{source} predictive check"));
        panel.x.label = name.into();
        let to_sample = |values: &[f64]| Sample::new(values, variable);
        if variable.discrete {
            let selected =
                Vec::from_iter(select_replicates(MAX_INTERVAL_REPLICATES).map(to_sample));
            self.draw_discrete_check(&mut panel, &mut figure, &samples, &selected)?;
            panel = panel.with_zero_baseline();
        } else {
            let curves = Vec::from_iter(
                select_replicates(MAX_CURVE_REPLICATES)
                    .filter_map(|values| to_sample(values).estimate_density(plot_range)),
            );
            draw_continuous_check(&mut panel, &mut figure, &samples, &curves);
        }
        figure.add_panel(panel);
        Ok(figure.layout_grid(190.0))
    }

    /// Draws the observed relative frequencies as bars, under the mean and the interval of those of
    /// `replicates`.
    fn draw_discrete_check(
        &self,
        panel: &mut Panel,
        figure: &mut FigureBuilder,
        samples: &CheckSamples,
        replicates: &[Sample],
    ) -> Result<()> {
        let CheckSamples {
            pooled,
            observed,
            plot_range,
        } = samples;
        let bins = pooled.choose_bins(*plot_range);
        let interval = self.interval.unwrap_or_default().validate()?;
        panel.x.ticks = Ticks::Integer;
        panel.y.ticks = Ticks::Real;
        panel.y.label = "share of values".into();
        if !observed.sorted.is_empty() {
            let color = Color::GRAY.with_opacity(0.45);
            panel
                .marks
                .push(bins.build_bars(&observed.compute_histogram(&bins), (0, 1), color));
            figure.add_legend_entry("observed", Style::Filled, color);
        }
        let histograms = Vec::from_iter(
            replicates
                .iter()
                .map(|replicate| replicate.compute_histogram(&bins)),
        );
        let segments = bins.centers().enumerate().map(|(bin, x)| {
            let mut frequencies = Vec::from_iter(histograms.iter().map(|histogram| histogram[bin]));
            frequencies.sort_by(f64::total_cmp);
            let (low, high) = interval.compute_endpoints(&frequencies);
            ((x, low), (x, high))
        });
        panel
            .marks
            .push(Mark::segments(segments, Style::Solid(1.5), Color::PRIMARY));
        panel.marks.push(Mark::new(
            bins.centers().zip(pooled.compute_histogram(&bins)),
            Style::Dots(3.0),
            Color::PRIMARY,
        ));
        figure.add_legend_entry("simulated mean", Style::Dots(3.0), Color::PRIMARY);
        figure.add_legend_entry(interval.to_string(), Style::Solid(1.5), Color::PRIMARY);
        Ok(())
    }
}

/// Draws the pooled and the observed density over `replicate_curves`.
fn draw_continuous_check(
    panel: &mut Panel,
    figure: &mut FigureBuilder,
    samples: &CheckSamples,
    replicate_curves: &[Vec<Point>],
) {
    let mut maxima = Vec::from_iter(replicate_curves.iter().map(|curve| max_density(curve)));
    maxima.sort_by(f64::total_cmp);
    // The y range covers the upper quartile of the maxima, so that one narrow replicate does not
    // flatten all the others.
    let mut y_max = maxima.get(maxima.len() * 3 / 4).copied().unwrap_or(0.0);
    if !replicate_curves.is_empty() {
        let label = format!("{} simulated data sets", replicate_curves.len());
        figure.add_legend_entry(label, Style::Solid(1.0), Color::PRIMARY.with_opacity(0.5));
    }
    let mut x_range = samples.plot_range;
    for (sample, label, style, color) in [
        (
            &samples.pooled,
            "all pooled",
            Style::Dashed(2.0),
            Color::SERIES[1],
        ),
        (
            &samples.observed,
            "observed",
            Style::Solid(2.0),
            Color::FOREGROUND,
        ),
    ] {
        if sample.sorted.is_empty() {
            continue;
        }
        figure.add_legend_entry(label, style, color);
        let Some(curve) = sample.estimate_density(samples.plot_range) else {
            let x = sample.quantile(0.5);
            panel
                .overlays
                .push(Mark::new([(x, 0.0), (x, 1.0)], style, color));
            continue;
        };
        y_max = y_max.max(max_density(&curve));
        x_range = union_ranges([x_range, (curve[0].0, curve[curve.len() - 1].0)]);
        panel.marks.push(Mark::new(curve, style, color));
    }
    if samples.observed.sorted.len() <= MAX_RUG_POINTS {
        panel.add_rug(samples.observed.sorted.iter().copied(), Color::FOREGROUND);
    }
    let x_range = pad_range(x_range);
    let y_max = if y_max > 0.0 { 1.25 * y_max } else { 1.0 };
    let replicate_marks = replicate_curves
        .iter()
        .map(|curve| build_replicate_mark(curve, x_range, y_max));
    panel.marks.splice(0..0, replicate_marks);
    panel.x.range = Some(x_range);
    panel.y.range = Some((0.0, y_max));
}

fn max_density(curve: &[Point]) -> f64 {
    min_max(&Vec::from_iter(curve.iter().map(|point| point.1))).1
}

/// Builds a faint line through every second point of `curve`, clipped to `x_range` and broken where
/// it exceeds `y_max`.
fn build_replicate_mark(curve: &[Point], x_range: (f64, f64), y_max: f64) -> Mark {
    let points = Vec::from_iter(
        curve
            .iter()
            .copied()
            .step_by(2)
            .filter(|&(x, _)| (x_range.0..=x_range.1).contains(&x)),
    );
    let subpaths = points
        .chunk_by(|a, b| a.1.min(b.1) <= y_max)
        .filter(|subpath| subpath.len() > 1)
        .map(<[_]>::to_vec);
    Mark {
        subpaths: subpaths.collect(),
        style: Style::Solid(0.66),
        color: Color::PRIMARY.with_opacity(0.4),
    }
}
