//! The Laplace approximation on the unconstrained space, with a diagnosis by Pareto-smoothed
//! importance sampling (Yao, Vehtari, Simpson and Gelman 2018).

use std::f64::consts::TAU;

use nalgebra::DMatrix;

use super::gaussian::GaussianApprox;
use super::mode_search::{
    DEFAULT_START_COUNT, ModeSearch, SAME_VERIFIED_MODE_DISTANCE, SearchOutcome, center_angles,
    describe_mode_error, find_latent,
};
use super::optimize::{Mode, SearchResult, collect_distinct_modes};
use super::options::{RunOptions, run_option_setters};
use super::output::{TraceAssembler, run_or_cancel};
use super::progress::ProgressPhase;
use super::progress_counter::ProgressCounter;
use super::unconstrained::ModelDensity;
use super::weights::{Weights, finite_or_neg_infinity};
use crate::lower::LoweredModel;
use crate::math::matrix::multiply;
use crate::math::vector::dot;
use crate::math::{stream, variates};
use crate::model::{Model, Point};
use crate::runtime::{Interrupt, StopCondition, Stopped, check_count};
use crate::stats::{pareto_k_limit, pareto_smooth};
use crate::trace::{Trace, Warning, WarningKind};
use crate::{Error, ErrorKind};

const DEFAULT_DRAW_COUNT: usize = 4000;
/// The documented limit. The time to factor the Hessian is cubic in the dimension.
const MAX_DIMENSION: usize = 3000;
const REMEDY: &str = "Use `sample()` instead.";

// The remaining constants are heuristics.

/// The number of draws that one matrix product transforms.
const DRAWS_PER_CHUNK: usize = 256;
/// The number of matrix entries whose product takes one cost-model unit.
const ENTRIES_PER_COST_UNIT: usize = 8;
/// The trace warns of an error above this in a mean, in standard deviations, or in the log of a
/// standard deviation. It first allows for `MONTE_CARLO_MARGIN` standard errors.
const WARNING_MOMENT_ERROR: f64 = 0.25;
const MONTE_CARLO_MARGIN: f64 = 2.0;
/// The trace warns if more than this fraction of the mass is missed, or of the draws is invalid.
const WARNING_MASS_FRACTION: f64 = 0.01;
/// If at least this many weights are all below this multiple of their mean, they have no tail.
const MIN_UNIFORM_DRAW_COUNT: usize = 100;
const MAX_UNIFORM_WEIGHT_RATIO: f64 = 1.01;

/// The options of a Laplace approximation.
///
/// In a progress report, `chain` is 0. While `warming_up` is true, `done` is the number of
/// completed searches for the mode; then it is the number of draws.
#[derive(Clone)]
#[must_use = "an approximation does nothing until it is run"]
pub struct LaplaceApproximation {
    model: Model,
    draw_count: usize,
    initial_values: Point,
    run_options: RunOptions,
}

/// A draw from the approximation.
struct Draw {
    position: Vec<f64>,
    /// The model's log density.
    log_density: f64,
    /// The log of the model's density over the approximation's.
    log_weight: f64,
}

impl Model {
    /// The normal approximation at the posterior mode in the unconstrained space, whose precision
    /// is the negative Hessian. Start it with [`LaplaceApproximation::run`].
    pub fn laplace(&self) -> LaplaceApproximation {
        LaplaceApproximation {
            model: self.clone(),
            draw_count: DEFAULT_DRAW_COUNT,
            initial_values: Point::new(),
            run_options: RunOptions::default(),
        }
    }
}

impl LaplaceApproximation {
    run_option_setters!(
        default_seed: "By default the seed is random, and the trace records it.",
        on_stop: "The result is then an error of kind [`Cancelled`](crate::ErrorKind::Cancelled).",
    );

    /// The number of draws. They are independent, and form one chain. The default is 4000.
    pub fn draws(mut self, draws: usize) -> Self {
        self.draw_count = draws;
        self
    }

    /// Initializes some latents to `values` in the search for the mode.
    pub fn initial(mut self, values: Point) -> Self {
        self.initial_values = values;
        self
    }

    /// Finds the mode, and draws from the approximation. The trace warns if that is a poor match
    /// for the posterior.
    ///
    /// # Errors
    ///
    /// If an option is invalid, a latent is discrete, the model has more than 3000 coordinates, no
    /// mode with a negative definite Hessian is found, user code panics, or the run is stopped.
    pub fn run(&self) -> crate::Result<Trace> {
        run_or_cancel("the Laplace approximation was complete", || {
            self.run_inner()
        })
    }

    fn run_inner(&self) -> Result<Trace, Interrupt> {
        check_count("draws", self.draw_count, 1..=usize::MAX)?;
        let job_count = DEFAULT_START_COUNT.max(self.draw_count.div_ceil(DRAWS_PER_CHUNK));
        let executor = self.run_options.build_executor(job_count)?;
        let mut progress = ProgressCounter::new(&self.run_options, 1, "");
        let density = ModelDensity::new(&self.model, true)?;
        let dimension = density.posterior().dimension();
        if dimension > MAX_DIMENSION {
            let message = format!(
                "a Laplace approximation takes at most {MAX_DIMENSION} coordinates, but the model \
                 has {dimension}; use `sample()`"
            );
            return Err(Error::new(ErrorKind::Limit, message).into());
        }
        let density = center_angles(
            density,
            true,
            &self.initial_values,
            &self.run_options,
            &executor,
        )?;
        let posterior = density.posterior();
        let mut output = TraceAssembler::new(
            &mut posterior.clone(),
            "Laplace approximation",
            self.draw_count as f64,
            self.run_options.seed,
        )?;
        let search = ModeSearch {
            density: &density,
            start_count: DEFAULT_START_COUNT,
            initial_values: &self.initial_values,
            includes_simplex_faces: false,
            executor: &executor,
        };
        let results = search.run(&output, &mut progress, true)?;
        let approximation = select_dominant_mode(posterior, results, &mut output)?.approximation;

        progress.begin_phase(ProgressPhase {
            label: "draws",
            is_warmup: false,
            total: Some(self.draw_count),
        });
        // Stream 0 gave the initial points.
        let mut rng = stream(output.seed, 1);
        let whitened_draws: Vec<f64> = (0..self.draw_count * dimension)
            .map(|_| variates::normal(&mut rng))
            .collect();
        let mut chunks: Vec<&[f64]> = whitened_draws.chunks(DRAWS_PER_CHUNK * dimension).collect();
        let draw_cost = density.programs.value_function().cost()
            + (dimension * dimension / ENTRIES_PER_COST_UNIT) as f64;
        let chunks =
            executor.try_map(&mut chunks, self.draw_count as f64 * draw_cost, |chunk| {
                let draws =
                    evaluate_draws(&density, &approximation, chunk, executor.stop_condition())?;
                progress.add(0, draws.len());
                Ok(draws)
            })?;
        progress.report(0);
        let draws: Vec<Draw> = chunks.into_iter().flatten().collect();
        diagnose_draws(posterior, &approximation, &draws, &mut output)?;
        output.add_chain(
            draws
                .iter()
                .map(|draw| (&draw.position, [draw.log_density, draw.log_weight])),
        );
        Ok(output.into_trace(&["lp", "log_weight"]))
    }
}

/// The mode of greatest mass. It warns of any other that matters.
fn select_dominant_mode(
    posterior: &LoweredModel,
    results: Vec<SearchResult<SearchOutcome>>,
    output: &mut TraceAssembler,
) -> Result<Mode, Interrupt> {
    // The error of the first search, which has the greatest density, if it found no mode.
    let mut first_error = None;
    let mut is_first = true;
    let modes = collect_distinct_modes(results, SAME_VERIFIED_MODE_DISTANCE, |search, outcome| {
        let (laplace, mode_error) = match outcome.status {
            Ok(verified) if verified.is_smooth && !verified.is_on_bound => match verified.laplace {
                Some(laplace) => (Some(laplace), None),
                None => (search.estimate_laplace()?, None),
            },
            status => (None, status.err()),
        };
        if std::mem::take(&mut is_first) && laplace.is_none() {
            first_error = Some(match mode_error {
                Some(error) => describe_mode_error(posterior, error),
                None => Error::new(
                    ErrorKind::Convergence,
                    "the density is not twice differentiable at its mode, or the mode is on a \
                     bound, so it has no Laplace approximation; use `sample()`",
                ),
            });
        }
        Ok(laplace)
    })?;
    if let Some(error) = first_error {
        if modes.is_empty() {
            return Err(error.into());
        }
        let message = format!(
            "The approximation is at a local mode. A search that reached a greater density failed: \
             {error}."
        );
        let warning = Warning::new(WarningKind::Approximation, message).about(error.variable());
        output.parts.warnings.push(warning);
    }
    let masses = Weights::from_log_weights(modes.iter().map(Mode::log_mass)).normalized;
    let missed_mass = 1.0 - masses.into_iter().fold(0.0, f64::max);
    if missed_mass > WARNING_MASS_FRACTION {
        let message = format!(
            "The posterior has at least {} modes, and the approximation omits about {:.0}% of its \
             mass. Use `smc()` instead.",
            modes.len(),
            100.0 * missed_mass
        );
        output.add_warning(WarningKind::Approximation, message);
    }
    let dominant = Mode::select_dominant(&modes).expect("the first search gave a mode or an error");
    Ok(dominant.clone())
}

/// Maps the concatenated `whitened_draws` to positions, and evaluates the model at each.
fn evaluate_draws(
    density: &ModelDensity,
    approximation: &GaussianApprox,
    whitened_draws: &[f64],
    stop: &StopCondition,
) -> Result<Vec<Draw>, Stopped> {
    stop.check()?;
    let GaussianApprox { mean, scale, .. } = approximation;
    let dimension = mean.len();
    let mut programs = density.programs.clone();
    // One matrix product is many times faster than a product for each draw.
    let mut rows =
        DMatrix::from_row_slice(whitened_draws.len() / dimension, dimension, whitened_draws);
    if let Some(factor) = &approximation.cholesky_transpose {
        rows = multiply(&rows, factor);
    }
    let log_normalizer = approximation.log_determinant() + 0.5 * dimension as f64 * TAU.ln();
    let mut draws = Vec::with_capacity(rows.nrows());
    for (row, whitened) in whitened_draws.chunks(dimension).enumerate() {
        stop.check()?;
        let position: Vec<f64> = (0..dimension)
            .map(|index| mean[index] + scale[index] * rows[(row, index)])
            .collect();
        let log_density = finite_or_neg_infinity(programs.log_density(&position));
        draws.push(Draw {
            position,
            log_density,
            log_weight: log_density + 0.5 * dot(whitened, whitened) + log_normalizer,
        });
    }
    Ok(draws)
}

/// Records the Pareto k of the importance weights, and warns if the approximation is poor.
fn diagnose_draws(
    posterior: &LoweredModel,
    approximation: &GaussianApprox,
    draws: &[Draw],
    output: &mut TraceAssembler,
) -> Result<(), Error> {
    let count = draws.len() as f64;
    let log_weights: Vec<f64> = draws.iter().map(|draw| draw.log_weight).collect();
    let invalid_count = log_weights
        .iter()
        .filter(|weight| weight.is_infinite())
        .count();
    let invalid_fraction = invalid_count as f64 / count;
    if invalid_fraction > WARNING_MASS_FRACTION {
        let message = format!(
            "The model has zero density at {:.0}% of the approximation's draws. {REMEDY}",
            100.0 * invalid_fraction
        );
        output.add_warning(WarningKind::Approximation, message);
    }
    if invalid_count == draws.len() {
        return Ok(());
    }
    let weights = Weights::from_log_weights(log_weights.iter().copied());
    let is_uniform = draws.len() >= MIN_UNIFORM_DRAW_COUNT
        && weights
            .normalized
            .iter()
            .all(|weight| weight * count < MAX_UNIFORM_WEIGHT_RATIO);
    let pareto_k = if is_uniform {
        f64::NEG_INFINITY
    } else {
        pareto_smooth(&log_weights, 1.0)?.k
    };
    output.set_run_statistic("pareto_k", pareto_k);
    let limit = pareto_k_limit(draws.len());
    if pareto_k > limit || pareto_k.is_nan() {
        let message = format!(
            "The Laplace approximation is poor: the Pareto k of its importance weights is \
             {pareto_k:.2}, above {limit:.2}. {REMEDY}"
        );
        output.add_warning(WarningKind::Approximation, message);
    } else {
        // The weights are reliable, so they can measure the error of the unweighted draws.
        output
            .parts
            .warnings
            .extend(check_moments(posterior, approximation, draws, &weights));
    }
    Ok(())
}

/// The first two moments of one coordinate.
#[derive(Clone, Copy, Default)]
struct Moments {
    mean: f64,
    mean_square: f64,
}

impl Moments {
    fn add(&mut self, value: f64, weight: f64) {
        self.mean += weight * value;
        self.mean_square += weight * value * value;
    }

    fn standard_deviation(self) -> f64 {
        (self.mean_square - self.mean * self.mean).sqrt()
    }
}

/// A warning of the largest difference between a moment of `draws` and its importance-weighted
/// estimate, if that is large.
fn check_moments(
    posterior: &LoweredModel,
    approximation: &GaussianApprox,
    draws: &[Draw],
    weights: &Weights,
) -> Option<Warning> {
    let mut unweighted = vec![Moments::default(); approximation.dimension()];
    let mut weighted = unweighted.clone();
    let uniform_weight = (draws.len() as f64).recip();
    for (draw, &weight) in draws.iter().zip(&weights.normalized) {
        for (index, coordinate) in draw.position.iter().enumerate() {
            let value = (coordinate - approximation.mean[index]) / approximation.scale[index];
            unweighted[index].add(value, uniform_weight);
            weighted[index].add(value, weight);
        }
    }
    let mut max_error =
        WARNING_MOMENT_ERROR + MONTE_CARLO_MARGIN / weights.effective_sample_size().sqrt();
    let mut worst = None;
    for (index, (actual, expected)) in unweighted.into_iter().zip(weighted).enumerate() {
        let name = &find_latent(posterior, index).name;
        let mean_error = (expected.mean - actual.mean).abs() / actual.standard_deviation();
        if mean_error > max_error {
            max_error = mean_error;
            let finding =
                format!("misses the mean of `{name}` by about {mean_error:.1} standard deviations");
            worst = Some((name, finding));
        }
        let ratio = actual.standard_deviation() / expected.standard_deviation();
        if ratio.ln().abs() > max_error {
            max_error = ratio.ln().abs();
            let finding = format!(
                "makes the standard deviation of `{name}` about {ratio:.1} times the posterior's"
            );
            worst = Some((name, finding));
        }
    }
    let (name, finding) = worst?;
    let message = format!("The Laplace approximation {finding}. {REMEDY}");
    Some(Warning::new(WarningKind::Approximation, message).about([name]))
}
