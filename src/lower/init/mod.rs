//! Initial points on the scale of the priors, with the chains stratified over each prior.

mod assignment;
mod diagnose;

use std::iter::zip;

use assignment::{InitStrategy, PartialAssignment, ValueSource};
use rand::RngExt;
use rand::seq::SliceRandom;
use rustc_hash::FxHashSet;

use super::reparam::CenteringGroups;
use super::site::Site;
use crate::expr::ExprLowering;
use crate::math::Rng;
use crate::model::{Model, Point};
use crate::{Error, ErrorKind, Result};

/// The maximum number of attempts for each chain, as in Stan.
const MAX_ATTEMPTS: usize = 100;
/// The first chain repeats its attempts this many times, because only its failure is an error.
const FIRST_CHAIN_ROUND_COUNT: usize = 4;
/// In this many attempts, each chain keeps to its own stratum of each prior. It is a heuristic that
/// trades overdispersed chains against strata that have no valid point.
const STRATIFIED_ATTEMPTS: usize = 5;
/// In the stratified attempts, the elements of a hierarchy are drawn from this central fraction of
/// their prior. More, times a scale from the tail of its own prior, can put a chain so far out that
/// it never reaches the typical set: that happened in 2 of 120 runs on an item-response model.
const HIERARCHY_PRIOR_MASS: f64 = 0.1;
/// The maximum number of latents that an error message lists.
const MAX_LISTED_NAMES: usize = 20;

pub(crate) struct InitialPoints {
    /// The initial state of each chain.
    pub states: Vec<Vec<f64>>,
    /// The scale of the prior in each coordinate.
    pub prior_scales: Vec<f64>,
}

/// The parts of a lowered model that initialisation needs.
pub(super) struct Initializer<'a> {
    pub model: &'a Model,
    pub importer: &'a ExprLowering,
    pub sites: &'a [Site],
    pub centering_groups: &'a CenteringGroups,
    pub state_size: usize,
}

/// A Latin hypercube design: each coordinate assigns the chains to strata by a random permutation.
struct Strata {
    chain_count: usize,
    /// The permutations, concatenated.
    permutations: Vec<usize>,
}

impl Strata {
    fn new(dimension: usize, chain_count: usize, rng: &mut Rng) -> Self {
        let mut permutations: Vec<usize> = (0..dimension).flat_map(|_| 0..chain_count).collect();
        for permutation in permutations.chunks_exact_mut(chain_count) {
            permutation.shuffle(rng);
        }
        Self {
            chain_count,
            permutations,
        }
    }

    /// A uniform variate in the stratum of `chain_index` for `coordinate`.
    fn draw_uniform(&self, chain_index: usize, coordinate: usize, rng: &mut Rng) -> f64 {
        let stratum = self.permutations[coordinate * self.chain_count + chain_index];
        (stratum as f64 + rng.random::<f64>()) / self.chain_count as f64
    }
}

/// The state of the search for all the chains' initial points.
struct Search<'a> {
    initial_values: &'a Point,
    strata: Strata,
    /// The first coordinate of each hierarchical latent that has several elements.
    hierarchy_offsets: FxHashSet<usize>,
    prior_scales: Vec<f64>,
}

impl Initializer<'_> {
    /// Finds a state for each chain at which `is_valid` holds.
    pub(super) fn find_initial_points(
        &self,
        chain_count: usize,
        initial_values: &Point,
        rng: &mut Rng,
        is_valid: &mut dyn FnMut(&mut [f64]) -> bool,
    ) -> Result<InitialPoints> {
        self.check_names(initial_values)?;
        if self
            .importer
            .graph
            .ops()
            .any(|op| op.describe_failure().is_some())
        {
            diagnose::check_singular_matrices(
                &self.new_assignment(),
                self.sites,
                initial_values,
                &mut rng.clone(),
            )?;
        }
        let dimension = self.sites.last().map_or(0, |site| site.range.end);
        let hierarchies = self.centering_groups.coordinate_ranges();
        let mut search = Search {
            initial_values,
            strata: Strata::new(dimension, chain_count, rng),
            hierarchy_offsets: hierarchies
                .filter(|range| range.len() > 1)
                .map(|range| range.start)
                .collect(),
            prior_scales: Vec::new(),
        };
        let mut states: Vec<Vec<f64>> = Vec::new();
        for chain_index in 0..chain_count {
            let state = self.find_valid_state(&mut search, chain_index, rng, is_valid)?;
            // If an earlier chain has a valid state, the model is feasible, so that one is reused.
            let Some(state) = state.or_else(|| states.last().cloned()) else {
                let assignment = self.new_assignment();
                return Err(diagnose::diagnose_initialization(
                    assignment,
                    self.sites,
                    initial_values,
                    rng,
                ));
            };
            states.push(state);
        }
        for scale in &mut search.prior_scales {
            if !scale.is_normal() {
                *scale = 1.0;
            }
        }
        Ok(InitialPoints {
            states,
            prior_scales: search.prior_scales,
        })
    }

    fn find_valid_state(
        &self,
        search: &mut Search,
        chain_index: usize,
        rng: &mut Rng,
        is_valid: &mut dyn FnMut(&mut [f64]) -> bool,
    ) -> Result<Option<Vec<f64>>> {
        let is_fully_specified = search.initial_values.names().count() == self.sites.len();
        let attempt_count = if is_fully_specified { 1 } else { MAX_ATTEMPTS };
        let round_count = if chain_index == 0 && !is_fully_specified {
            FIRST_CHAIN_ROUND_COUNT
        } else {
            1
        };
        for attempt in (0..round_count).flat_map(|_| 0..attempt_count) {
            let mut state = self.draw_state(search, chain_index, attempt, rng)?;
            if is_valid(&mut state) {
                return Ok(Some(state));
            }
        }
        Ok(None)
    }

    /// Draws each latent in turn, given the values of those before it.
    fn draw_state(
        &self,
        search: &mut Search,
        chain_index: usize,
        attempt: usize,
        rng: &mut Rng,
    ) -> Result<Vec<f64>> {
        let default_strategy = InitStrategy::for_attempt(attempt, rng);
        let is_stratified = attempt < STRATIFIED_ATTEMPTS;
        let mut assignment = self.new_assignment();
        for (latent, site) in zip(self.model.latents(), self.sites) {
            let is_hierarchical =
                !site.range.is_empty() && search.hierarchy_offsets.contains(&site.range.start);
            let strategy = if is_stratified && is_hierarchical {
                InitStrategy::Prior {
                    mass: HIERARCHY_PRIOR_MASS,
                }
            } else {
                default_strategy
            };
            let mut uniforms = Vec::with_capacity(site.range.len());
            for coordinate in site.range.clone() {
                uniforms.push(if is_stratified {
                    search.strata.draw_uniform(chain_index, coordinate, rng)
                } else {
                    rng.random()
                });
            }
            let source = ValueSource {
                initial_value: search.initial_values.get(&latent.name),
                strategy,
                uniforms: &uniforms,
            };
            assignment
                .assign_latent(latent, site, source, &mut search.prior_scales, rng)
                .map_err(|error| {
                    error
                        .in_variable(&latent.name)
                        .with_location(latent.location)
                })?;
        }
        Ok(assignment.into_state(self.state_size))
    }

    /// The state at which each latent has its value in `point`.
    pub(super) fn point_to_state(&self, point: &Point) -> Result<Vec<f64>> {
        self.check_names(point)?;
        let mut assignment = self.new_assignment();
        for (latent, site) in zip(self.model.latents(), self.sites) {
            let result = match point.get(&latent.name) {
                Some(value) => assignment.assign_value(latent, site, value),
                None => Err(Error::new(
                    ErrorKind::Name,
                    "the point has no value for this latent",
                )),
            };
            result.map_err(|error| {
                error
                    .in_variable(&latent.name)
                    .with_location(latent.location)
            })?;
        }
        Ok(assignment.into_state(self.state_size))
    }

    fn new_assignment(&self) -> PartialAssignment<'_> {
        PartialAssignment::new(self.model, self.importer)
    }

    /// Checks that every name in `point` is that of a latent.
    fn check_names(&self, point: &Point) -> Result<()> {
        let latent_names = || self.model.latents().iter().map(|latent| &*latent.name);
        for name in point.names() {
            if !latent_names().any(|latent_name| latent_name == name) {
                let names: Vec<&str> = latent_names().take(MAX_LISTED_NAMES).collect();
                let message = format!(
                    "the model has no latent of this name; it has {}",
                    names.join(", ")
                );
                return Err(Error::new(ErrorKind::Name, message).in_variable(name));
            }
        }
        Ok(())
    }
}
