//! Verified multi-start search for the modes of a model, which MAP and Laplace share.

mod angles;
mod simplex;

use std::ops::Range;

pub(super) use angles::center_angles;
use simplex::{RebasedDensity, SearchBasis};

use super::density::Density;
use super::optimize::{
    CoordinateInfo, LocalSearch, ModeError, SearchResult, VerifiedMode, run_searches, verify_mode,
};
use super::output::TraceAssembler;
use super::progress::ProgressPhase;
use super::progress_counter::ProgressCounter;
use super::unconstrained::ModelDensity;
use crate::lower::LoweredModel;
use crate::math::stream;
use crate::model::{Latent, Point};
use crate::runtime::{Executor, Interrupt, Stopped};
use crate::transform::Support;
use crate::{Error, ErrorKind};

/// The default number of searches. It is a heuristic, which trades time against missed modes.
pub(super) const DEFAULT_START_COUNT: usize = 8;
/// Verified, smooth optima that are within this many standard deviations are the same mode. Each is
/// within 0.003 of a stationary point.
pub(super) const SAME_VERIFIED_MODE_DISTANCE: f64 = 0.1;

/// The classification of one search.
pub(super) struct SearchOutcome {
    pub status: Result<VerifiedMode, ModeError>,
    /// The basis of the search's position and of its approximations.
    pub basis: SearchBasis,
}

/// The options of a multi-start search.
pub(super) struct ModeSearch<'a> {
    pub density: &'a ModelDensity,
    pub start_count: usize,
    pub initial_values: &'a Point,
    /// Whether to search for a mode on a face of a simplex too. If not, every basis is the
    /// identity.
    pub includes_simplex_faces: bool,
    pub executor: &'a Executor,
}

impl ModeSearch<'_> {
    /// The number of searches, which is 1 if every latent has an initial value.
    fn search_count(&self) -> usize {
        let is_fully_initialized =
            self.initial_values.names().count() == self.density.posterior().sites.len();
        if is_fully_initialized {
            1
        } else {
            self.start_count
        }
    }

    /// Runs the searches, and returns them by decreasing log density. `progress` counts them, in a
    /// phase that is marked as warm-up if `is_warmup`.
    pub(super) fn run(
        &self,
        output: &TraceAssembler,
        progress: &mut ProgressCounter,
        is_warmup: bool,
    ) -> Result<Vec<SearchResult<SearchOutcome>>, Interrupt> {
        let posterior = self.density.posterior();
        let stop = self.executor.stop_condition();
        let search_count = self.search_count();
        progress.begin_phase(ProgressPhase {
            label: "searches",
            is_warmup,
            total: Some(search_count),
        });
        let mut density = self.density.programs.clone();
        // Accepting a point once the run is stopped ends the initialization with no evaluation.
        let mut is_usable = |position: &mut [f64]| {
            stop.is_triggered() || density.evaluate_if_finite(position).is_some()
        };
        let mut initial_points = posterior
            .find_initial_points(
                search_count,
                self.initial_values,
                &mut stream(output.seed, 0),
                &mut is_usable,
            )
            .map_err(|error| output.black_boxes.append_failures(error))?;
        let coordinates = describe_coordinates(posterior, &initial_points.prior_scales);
        let simplex_rows = if self.includes_simplex_faces {
            list_simplex_rows(posterior)
        } else {
            Vec::new()
        };
        let evaluation_cost = self.density.programs.value_function().cost();
        run_searches(
            self.executor,
            &mut initial_points.states,
            evaluation_cost,
            |position| {
                let (mut search, basis) =
                    self.start_search(position, &initial_points.prior_scales, &simplex_rows)?;
                let mut evaluator = output.output_function.create_evaluator();
                let mut compute_output = |position: &[f64]| {
                    evaluator
                        .run(&basis.to_model_coordinates(position))
                        .to_vec()
                };
                let status = verify_mode(&mut search, &coordinates, &mut compute_output)?;
                progress.add(0, 1);
                progress.report(0);
                Ok(SearchResult {
                    search,
                    outcome: SearchOutcome { status, basis },
                })
            },
        )
    }

    fn start_search(
        &self,
        position: &[f64],
        prior_scales: &[f64],
        simplex_rows: &[Range<usize>],
    ) -> Result<(LocalSearch, SearchBasis), Stopped> {
        let stop = self.executor.stop_condition();
        let programs = &self.density.programs;
        let mut search = LocalSearch::new(
            Box::new(programs.clone()),
            position.to_vec(),
            prior_scales.to_vec(),
            stop,
        )?;
        if simplex_rows.is_empty() {
            return Ok((search, SearchBasis::default()));
        }
        // The coarse optimum shows which weight of each row is safely above 0.
        search.run_coarse_lbfgs()?;
        let basis = SearchBasis::new(simplex_rows, &search.position);
        for row in simplex_rows {
            search.scale[row.clone()].copy_from_slice(&prior_scales[row.clone()]);
        }
        let density = Box::new(RebasedDensity {
            density: programs.clone(),
            basis: basis.clone(),
        });
        let position = basis.to_search_coordinates(&search.position);
        Ok((
            LocalSearch::new(density, position, search.scale, stop)?,
            basis,
        ))
    }
}

/// The length of a latent's last axis.
fn get_row_length(latent: &Latent) -> usize {
    latent.variable.shape().dims().last().copied().unwrap_or(1)
}

fn describe_coordinates(posterior: &LoweredModel, prior_scales: &[f64]) -> Vec<CoordinateInfo> {
    let mut coordinates = Vec::with_capacity(posterior.dimension());
    for (latent, site) in posterior.model.latents().iter().zip(&posterior.sites) {
        for (offset, index) in site.range.clone().enumerate() {
            let is_transformed = match latent.support {
                Support::Interval {
                    lower: None,
                    upper: None,
                }
                | Support::ZeroSum => false,
                // The first coordinate of a row is its first value; the others are log increments.
                Support::Ordered {
                    lower: None,
                    upper: None,
                } => !offset.is_multiple_of(get_row_length(latent)),
                _ => true,
            };
            coordinates.push(CoordinateInfo {
                is_transformed,
                has_improper_prior: latent.dist.as_ref().is_some_and(|dist| !dist.is_proper()),
                prior_scale: prior_scales[index],
            });
        }
    }
    coordinates
}

/// The coordinates of each simplex row of more than two weights. A pair has its logit already.
fn list_simplex_rows(posterior: &LoweredModel) -> Vec<Range<usize>> {
    let mut rows = Vec::new();
    for (latent, site) in posterior.model.latents().iter().zip(&posterior.sites) {
        if matches!(latent.support, Support::Simplex) && get_row_length(latent) > 2 {
            let length = get_row_length(latent) - 1;
            rows.extend(
                site.range
                    .clone()
                    .step_by(length)
                    .map(|start| start..start + length),
            );
        }
    }
    rows
}

/// The latent that has the coordinate at `index`.
pub(super) fn find_latent(posterior: &LoweredModel, index: usize) -> &Latent {
    let site_index = posterior
        .sites
        .partition_point(|site| site.range.end <= index);
    &posterior.model.latents()[site_index]
}

/// The error for a search that found no mode.
pub(super) fn describe_mode_error(posterior: &LoweredModel, error: ModeError) -> Error {
    let (index, message) = match error {
        ModeError::Unbounded(index) => (
            index,
            "the density increases without limit as this approaches a bound, so it has no \
             maximum; give it a prior that vanishes there, write the hierarchy non-centred, or \
             sample instead",
        ),
        ModeError::Flat(index) => (
            index,
            "the density has no unique maximum: it is constant, or keeps increasing, as this \
             changes; give it a prior with a mode, or remove what the data do not identify",
        ),
        ModeError::NotConverged(index) => (
            index,
            "the density was still increasing when the search ended, and this was the most \
             extreme latent, so there may be no maximum; tighten the priors, set `initial`, or \
             sample instead",
        ),
    };
    let latent = find_latent(posterior, index);
    Error::new(ErrorKind::Convergence, message)
        .in_variable(&latent.name)
        .with_location(latent.location)
}
