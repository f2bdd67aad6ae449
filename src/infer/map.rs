//! The maximum a posteriori (MAP) estimate.

use std::fmt;

use super::mode_search::{
    DEFAULT_START_COUNT, ModeSearch, SAME_VERIFIED_MODE_DISTANCE, SearchOutcome, center_angles,
    describe_mode_error, find_latent,
};
use super::optimize::{
    MAX_NELDER_MEAD_DIMENSION, Mode, NEAR_BOUND_COORDINATE, SearchResult, VerifiedMode,
};
use super::options::{RunOptions, run_option_setters};
use super::output::{MAX_CHAIN_COUNT, TraceAssembler, run_or_cancel};
use super::progress_counter::ProgressCounter;
use super::unconstrained::ModelDensity;
use crate::Error;
use crate::lower::LoweredModel;
use crate::model::{Model, Point};
use crate::runtime::{Interrupt, check_count};
use crate::stats::format_significant;
use crate::trace::{Table, Warning, WarningKind};

// These constants are heuristics.

/// Searches whose log densities differ by less are equally good.
const LOG_DENSITY_TIE: f64 = 1e-4;
/// Another mode is reported if its log density is within this of the best: a ratio of 20.
const COMPETING_LOG_DENSITY_GAP: f64 = 3.0;
/// Optima without a Laplace approximation are located less precisely, so they are distinct only if
/// some coordinate differs by this many times its scale.
const SAME_NONSMOOTH_MODE_DISTANCE: f64 = 1.0;

/// The options of a search for the posterior mode.
///
/// In a progress report, `chain` is 0 and `done` is the number of completed searches.
#[derive(Clone)]
#[must_use = "an optimiser does nothing until it is run"]
pub struct Optimiser {
    model: Model,
    start_count: usize,
    initial_values: Point,
    run_options: RunOptions,
}

/// The posterior mode, or MAP estimate. It prints as a list of values.
#[derive(Clone, Debug)]
pub struct MapEstimate {
    values: Table,
    point: Point,
    log_density: f64,
    warnings: Vec<Warning>,
}

impl Model {
    /// The values that maximize [`logp`](Self::logp): the posterior mode in the constrained space,
    /// with no Jacobian.
    ///
    /// # Errors
    ///
    /// As for [`Optimiser::run`].
    pub fn find_map(&self) -> crate::Result<MapEstimate> {
        self.optimiser().run()
    }

    /// The search of [`find_map`](Self::find_map), to be configured and then started with
    /// [`Optimiser::run`].
    pub fn optimiser(&self) -> Optimiser {
        Optimiser {
            model: self.clone(),
            start_count: DEFAULT_START_COUNT,
            initial_values: Point::new(),
            run_options: RunOptions {
                seed: Some(0),
                ..RunOptions::default()
            },
        }
    }
}

impl Optimiser {
    run_option_setters!(
        default_seed: "The default is 0, so that `find_map` always gives the same result.",
        on_stop: "An unfinished search has no verified mode, so the result is then an error of \
                  kind [`Cancelled`](crate::ErrorKind::Cancelled).",
    );

    /// The number of searches, whose initial points are dispersed over the priors. The default is
    /// 8.
    pub fn starts(mut self, starts: usize) -> Self {
        self.start_count = starts;
        self
    }

    /// Initializes some latents to `values` in every search. With all of them, there is one search.
    pub fn initial(mut self, values: Point) -> Self {
        self.initial_values = values;
        self
    }

    /// Runs the searches, and returns the mode with the greatest density.
    ///
    /// # Errors
    ///
    /// If an option is invalid, a latent is discrete, no initial point is found, the density has no
    /// maximum or none is found, user code panics, or the run is stopped.
    pub fn run(&self) -> crate::Result<MapEstimate> {
        run_or_cancel("every search for the mode had ended", || self.run_inner())
    }

    fn run_inner(&self) -> Result<MapEstimate, Interrupt> {
        check_count("starts", self.start_count, 1..=MAX_CHAIN_COUNT)?;
        let executor = self.run_options.build_executor(self.start_count)?;
        let mut progress = ProgressCounter::new(&self.run_options, 1, "");
        let density = ModelDensity::new(&self.model, false)?;
        let mut density = center_angles(
            density,
            false,
            &self.initial_values,
            &self.run_options,
            &executor,
        )?;
        let posterior = density.posterior();
        let mut output = TraceAssembler::new(
            &mut posterior.clone(),
            "optimisation",
            1.0,
            self.run_options.seed,
        )?;
        let search = ModeSearch {
            density: &density,
            start_count: self.start_count,
            initial_values: &self.initial_values,
            includes_simplex_faces: true,
            executor: &executor,
        };
        let results = search.run(&output, &mut progress, false)?;
        let (best, verified) = select_best_mode(posterior, &results)?;
        output
            .parts
            .warnings
            .extend(check_competing_modes(posterior, best, verified, &results));
        if !verified.is_smooth && posterior.dimension() > MAX_NELDER_MEAD_DIMENSION {
            output.add_warning(
                WarningKind::Approximation,
                "The search ended at a non-differentiable point, where no single coordinate can \
                 increase the density, but several together might. Compare searches from other \
                 seeds.",
            );
        }
        record_black_box_failures(verified, &mut output);
        let position = best
            .outcome
            .basis
            .to_model_coordinates(&best.search.position);
        let row = density.compute_stored_values(&position).to_vec();
        Ok(MapEstimate {
            values: Table::new(output.parts.variables, [(0, row)]),
            point: density.constrain(&position)?,
            log_density: best.search.log_density,
            warnings: output.parts.warnings,
        })
    }
}

/// The first verified mode in the sorted `results`. It is an error if a search that failed reached
/// a greater density, since that mode is then not the global maximum.
fn select_best_mode<'a>(
    posterior: &LoweredModel,
    results: &'a [SearchResult<SearchOutcome>],
) -> Result<(&'a SearchResult<SearchOutcome>, &'a VerifiedMode), Error> {
    let first = &results[0];
    let error = match &first.outcome.status {
        Ok(verified) => return Ok((first, verified)),
        Err(error) => describe_mode_error(posterior, *error),
    };
    let best = results
        .iter()
        .find_map(|result| Some((result, result.outcome.status.as_ref().ok()?)));
    match best {
        Some(best) if best.0.search.log_density >= first.search.log_density - LOG_DENSITY_TIE => {
            Ok(best)
        }
        Some(_) => Err(error
            .append_message("It has a lower, local mode, which a search from near it will return")),
        None => Err(error),
    }
}

/// A warning if another search found a distinct mode with a density close to that of `best`.
fn check_competing_modes(
    posterior: &LoweredModel,
    best: &SearchResult<SearchOutcome>,
    verified: &VerifiedMode,
    results: &[SearchResult<SearchOutcome>],
) -> Option<Warning> {
    let laplace = if verified.is_on_bound {
        None
    } else {
        verified.laplace.clone()
    };
    let has_laplace = laplace.is_some();
    let mode = Mode {
        approximation: laplace.unwrap_or_else(|| best.search.diagonal_approximation()),
        log_density: best.search.log_density,
    };
    for other in results {
        let gap = results[0].search.log_density - other.search.log_density;
        if other.outcome.status.is_err() || gap >= COMPETING_LOG_DENSITY_GAP {
            continue;
        }
        let model_position = other
            .outcome
            .basis
            .to_model_coordinates(&other.search.position);
        let mut position = best.outcome.basis.to_search_coordinates(&model_position);
        // Searches that end on the same bound may stop at any large value of its coordinate.
        for (coordinate, &best_coordinate) in position.iter_mut().zip(&best.search.position) {
            let common_magnitude = best_coordinate
                .abs()
                .min(*coordinate * best_coordinate.signum());
            if verified.is_on_bound && common_magnitude >= NEAR_BOUND_COORDINATE {
                *coordinate = best_coordinate;
            }
        }
        let threshold = if has_laplace {
            SAME_VERIFIED_MODE_DISTANCE
        } else {
            SAME_NONSMOOTH_MODE_DISTANCE
        };
        if let Some(index) = mode.find_distinct_coordinate(&position, threshold) {
            let name = &find_latent(posterior, index).name;
            let message = format!(
                "Another mode, with a different `{name}`, is lower by only {gap:.2} in log \
                 density. One point cannot represent this posterior; `smc()` estimates the mass \
                 of each mode."
            );
            return Some(Warning::new(WarningKind::Approximation, message).about([name]));
        }
    }
    None
}

/// Warns of black boxes that failed often. At a non-smooth mode it warns of any failure, since the
/// search may have ended at the boundary of the region that fails.
fn record_black_box_failures(verified: &VerifiedMode, output: &mut TraceAssembler) {
    output
        .black_boxes
        .record_usage(&mut output.parts.info, &mut output.parts.warnings);
    if !verified.is_smooth {
        for note in std::mem::take(&mut output.parts.info.notes) {
            let message =
                format!("{note} The search ended at a discontinuity, which they may cause.");
            output.add_warning(WarningKind::Sampler, message);
        }
    }
}

impl MapEstimate {
    /// The value of a scalar, such as `mu` or `beta[0]`. Derived quantities have one too.
    ///
    /// # Errors
    ///
    /// If no scalar is called `name`.
    pub fn value(&self, name: &str) -> crate::Result<f64> {
        Ok(self.values.row(0, 0)[self.values.find_scalar(name)?])
    }

    /// The elements of a variable, in row-major order.
    ///
    /// # Errors
    ///
    /// If no variable is called `name`.
    pub fn values(&self, name: &str) -> crate::Result<&[f64]> {
        Ok(&self.values.row(0, 0)[self.values.find_columns(name)?])
    }

    /// The values of the latents, for [`Model::logp`] or as a sampler's initial values.
    pub fn point(&self) -> &Point {
        &self.point
    }

    /// The log density at the mode, with every normalizing constant and no Jacobian.
    pub fn log_density(&self) -> f64 {
        self.log_density
    }

    /// Reasons not to rely on this estimate, such as a second mode of similar density.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

impl fmt::Display for MapEstimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SIGNIFICANT_DIGITS: i32 = 6;
        let names = self.values.names();
        let width = names
            .iter()
            .map(|name| name.chars().count())
            .max()
            .unwrap_or(0);
        for (name, &value) in names.iter().zip(self.values.row(0, 0)) {
            writeln!(
                f,
                "{name:width$}  {}",
                format_significant(value, SIGNIFICANT_DIGITS)
            )?;
        }
        write!(f, "Log density {:.4}", self.log_density)?;
        for warning in &self.warnings {
            write!(f, "\nWarning: {warning}")?;
        }
        Ok(())
    }
}
