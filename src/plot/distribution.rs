//! Plots of a distribution's density or mass function.

use std::sync::Arc;

use super::axis::Ticks;
use super::density::{Bins, Sample, build_filled_curve};
use super::figure::Figure;
use super::layout::FigureBuilder;
use super::panel::Panel;
use super::series::{assign_series_colors, union_ranges};
use super::shapes::{Color, Point};
use crate::dist::Dist;
use crate::expr::{Expr, Shape, evaluate};
use crate::trace::{RoundTripFloat, Variable, VariableKind};
use crate::{Error, ErrorKind, Result, math};

/// The number of draws from which the plot range is estimated. A heuristic: it puts 10 draws beyond
/// each 0.5% tail cut.
const RANGE_DRAW_COUNT: usize = 2000;
/// The number of points at which a density is evaluated, which is enough for a smooth line.
const GRID_SIZE: u16 = 300;

/// A proper scalar distribution with constant parameters.
pub(super) struct PlottedDistribution<'a> {
    dist: &'a Dist,
    args: Vec<Arc<[f64]>>,
    pub discrete: bool,
}

impl<'a> PlottedDistribution<'a> {
    pub fn new(dist: &'a Dist) -> Result<Self> {
        if let Some(error) = dist.error() {
            return Err(error.clone());
        }
        if !dist.is_proper()
            || !dist.args().iter().all(Expr::is_constant)
            || !dist.shape(None)?.is_scalar()
        {
            let message = format!(
                "this {} cannot be plotted: it must be proper, with fixed parameters, and scalar",
                dist.name()
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let args = dist.args().iter().map(evaluate).collect::<Result<_>>()?;
        let plotted = Self {
            dist,
            args,
            discrete: dist.support().is_discrete(),
        };
        // Sampling validates the parameters.
        plotted.generate_draws(1)?;
        Ok(plotted)
    }

    fn generate_draws(&self, count: usize) -> Result<Vec<f64>> {
        let args = Vec::from_iter(self.args.iter().map(|arg| &**arg));
        let mut draws = vec![0.0; count];
        self.dist.draw(
            &mut math::stream(0, 0),
            &args,
            &Shape::new(&[count]),
            &mut draws,
        )?;
        Ok(draws)
    }

    /// Estimates the plot range from draws, because not every distribution has a quantile function.
    fn estimate_plot_range(&self, figure: &mut FigureBuilder) -> Result<(f64, f64)> {
        let variable = Variable {
            discrete: self.discrete,
            ..Variable::new("", Shape::default(), VariableKind::Latent)
        };
        let sample = Sample::new(&self.generate_draws(RANGE_DRAW_COUNT)?, &variable);
        let plot_range = sample.plot_range();
        sample.note_omitted_values(&self.dist.name(), plot_range, figure);
        Ok(plot_range)
    }

    /// Evaluates the density on a grid over `low..high`, or the mass at the center of each bin.
    pub fn evaluate_density(&self, (low, high): (f64, f64)) -> Result<Vec<Point>> {
        let grid: Vec<f64> = if self.discrete {
            Bins::for_integers((low, high))
                .centers()
                .map(f64::round)
                .collect()
        } else {
            (0..GRID_SIZE)
                .map(|index| low + (high - low) * (f64::from(index) + 0.5) / f64::from(GRID_SIZE))
                .collect()
        };
        let log_densities = evaluate(
            &self
                .dist
                .log_density(&Expr::constant(grid.clone(), Shape::new(&[grid.len()]))),
        )?;
        Ok(grid
            .into_iter()
            .zip(log_densities.iter().map(|log_density| log_density.exp()))
            .collect())
    }
}

/// Formats the name of `dist`, with its arguments if they are all scalar literals.
pub(super) fn format_caption(dist: &Dist) -> String {
    let format_literal = |arg: &Expr| match arg.literal() {
        Some(values) if arg.size() == 1 => Some(RoundTripFloat(values[0]).to_string()),
        _ => None,
    };
    let args: Option<Vec<String>> = dist.args().iter().map(format_literal).collect();
    match args {
        Some(args) => format!("{}({})", dist.name(), args.join(", ")),
        None => dist.name(),
    }
}

impl Dist {
    /// Plots the density, or the mass function of a discrete distribution.
    ///
    /// # Errors
    ///
    /// Returns an error unless the distribution is proper and scalar, with valid constant
    /// parameters.
    pub fn plot(&self) -> Result<Figure> {
        let mut figure = FigureBuilder::default();
        let mut panel = build_panel(&[self], &[Color::PRIMARY], &mut figure)?;
        panel.title = format_caption(self);
        figure.add_panel(panel);
        Ok(figure.layout_grid(150.0))
    }
}

/// Plots up to 8 labelled distributions on the same axes.
///
/// # Errors
///
/// As for [`Dist::plot`], and if `dists` is empty or has more than 8 elements.
pub fn distributions(dists: &[(&str, Dist)]) -> Result<Figure> {
    let mut figure = FigureBuilder::default();
    let colors = assign_series_colors(dists.iter().map(|(label, _)| *label), &mut figure)?;
    let panel = build_panel(
        &Vec::from_iter(dists.iter().map(|(_, dist)| dist)),
        colors,
        &mut figure,
    )?;
    figure.add_panel(panel);
    Ok(figure.layout_grid(170.0))
}

fn build_panel(dists: &[&Dist], colors: &[Color], figure: &mut FigureBuilder) -> Result<Panel> {
    let plotted_dists = dists
        .iter()
        .map(|dist| PlottedDistribution::new(dist))
        .collect::<Result<Vec<_>>>()?;
    let plot_range = union_ranges(
        plotted_dists
            .iter()
            .map(|plotted| plotted.estimate_plot_range(figure))
            .collect::<Result<Vec<_>>>()?,
    );
    let mut panel = Panel::default();
    for (index, (plotted, &color)) in plotted_dists.iter().zip(colors).enumerate() {
        let points = plotted.evaluate_density(plot_range)?;
        if plotted.discrete {
            let heights = Vec::from_iter(points.iter().map(|point| point.1));
            panel.marks.push(Bins::for_integers(plot_range).build_bars(
                &heights,
                (index, plotted_dists.len()),
                color.with_opacity(0.8),
            ));
        } else {
            panel.marks.extend(build_filled_curve(points, color));
        }
    }
    let discrete = plotted_dists.iter().all(|plotted| plotted.discrete);
    panel.y.label = if discrete { "probability" } else { "density" }.into();
    panel.x.ticks = if discrete {
        Ticks::Integer
    } else {
        Ticks::Real
    };
    Ok(panel.with_zero_baseline())
}
