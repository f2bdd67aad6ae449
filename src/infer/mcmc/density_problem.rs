//! The sampling problem of a user's [`LogDensity`].

use rand::RngExt;
use rustc_hash::FxHashSet;

use super::problem::{
    Block, Problem, ProblemSource, empty_problem_error, format_block_label, partition_into_blocks,
};
use super::settings::McmcSettings;
use crate::expr::{Shape, evaluate};
use crate::infer::density::{BlockDensity, LogDensity, UserDensityAdapter};
use crate::infer::kernel::erased::DensitySource;
use crate::lower::InitialPoints;
use crate::math::Rng;
use crate::model::Point;
use crate::trace::{Variable, VariableKind};
use crate::{Error, ErrorKind, Result};

/// Initial points are uniform within this distance of the origin, in at most this many attempts.
/// Both are Stan's defaults.
const INITIAL_RADIUS: f64 = 2.0;
const MAX_ATTEMPT_COUNT: usize = 100;
/// In the first attempts, each chain has its own stratum of each coordinate's range.
const STRATIFIED_ATTEMPT_COUNT: usize = 5;

pub(super) struct UserDensitySource<D>(pub D);

impl<D: LogDensity> ProblemSource for UserDensitySource<D> {
    fn build_problem(
        &self,
        settings: &McmcSettings,
        rng: &mut Rng,
    ) -> Result<(Problem, InitialPoints)> {
        let Self(density) = self;
        let dimension = density.dimension();
        if dimension == 0 {
            return Err(empty_problem_error());
        }
        let names = density.names();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let distinct_count = names.iter().collect::<FxHashSet<_>>().len();
        if distinct_count != dimension || names.len() != dimension {
            let message = format!(
                "`names` must return {dimension} different names, one for each coordinate, got {} \
                 of which {distinct_count} differ",
                names.len()
            );
            return Err(Error::new(ErrorKind::Name, message));
        }

        let fixed_values = resolve_initial_values(&names, &settings.initial_values)?;
        let states =
            draw_initial_states(density.clone(), &fixed_values, settings.chain_count(), rng)?;
        let build_density = |coordinates: Vec<usize>| {
            BlockDensity::new(UserDensityAdapter::new(
                density.clone(),
                coordinates,
                &states[0],
            ))
        };
        let mut blocks = Vec::new();
        for (coordinates, kernel) in partition_into_blocks(&names, settings)? {
            let label = format_block_label(&names, &coordinates);
            let target = build_density(coordinates.clone());
            let source = DensitySource::UserDensity {
                coordinates: &coordinates,
                state: &states[0],
            };
            blocks.push(Block::continuous(
                label,
                coordinates.clone(),
                kernel,
                target,
                source,
            )?);
        }
        let problem = Problem {
            joint_density: (blocks.len() > 1).then(|| build_density((0..dimension).collect())),
            blocks,
            dimension,
            variables: names
                .iter()
                .map(|&name| Variable::new(name, Shape::default(), VariableKind::Latent))
                .collect(),
            ..Problem::default()
        };
        Ok((
            problem,
            InitialPoints {
                states,
                prior_scales: vec![1.0; dimension],
            },
        ))
    }
}

/// The value that `initial_values` gives each of the coordinates `names`, if any.
fn resolve_initial_values(names: &[&str], initial_values: &Point) -> Result<Vec<Option<f64>>> {
    let mut fixed_values = vec![None; names.len()];
    for name in initial_values.names() {
        let Some(index) = names.iter().position(|candidate| *candidate == name) else {
            let message = "`initial` names this, but the density has no coordinate of this name";
            return Err(Error::new(ErrorKind::Name, message).in_variable(name));
        };
        let values = initial_values
            .get(name)
            .map(evaluate)
            .transpose()?
            .unwrap_or_default();
        let [value] = *values else {
            let message = format!(
                "`initial` must give a coordinate 1 value, got {}",
                values.len()
            );
            return Err(Error::new(ErrorKind::Shape, message).in_variable(name));
        };
        fixed_values[index] = Some(value);
    }
    Ok(fixed_values)
}

fn draw_initial_states(
    mut density: impl LogDensity,
    fixed_values: &[Option<f64>],
    chain_count: usize,
    rng: &mut Rng,
) -> Result<Vec<Vec<f64>>> {
    let stratum_offsets: Vec<usize> = fixed_values
        .iter()
        .map(|_| rng.random_range(0..chain_count))
        .collect();
    let mut draw_state = |chain_index: usize, attempt: usize| -> Vec<f64> {
        let draw_coordinate = |(fixed_value, offset): (&Option<f64>, &usize)| {
            let mut quantile: f64 = rng.random();
            if attempt < STRATIFIED_ATTEMPT_COUNT {
                let stratum = (chain_index + offset) % chain_count;
                quantile = (stratum as f64 + quantile) / chain_count as f64;
            }
            fixed_value.unwrap_or(2.0 * INITIAL_RADIUS * quantile - INITIAL_RADIUS)
        };
        fixed_values
            .iter()
            .zip(&stratum_offsets)
            .map(draw_coordinate)
            .collect()
    };
    let mut states = Vec::new();
    for chain_index in 0..chain_count {
        let mut candidates = (0..MAX_ATTEMPT_COUNT).map(|attempt| draw_state(chain_index, attempt));
        let Some(state) = candidates.find(|state| density.log_density(state).is_finite()) else {
            let message = format!(
                "the log density is not finite at any of {MAX_ATTEMPT_COUNT} initial points; give \
                 one with `initial`"
            );
            return Err(Error::new(ErrorKind::Start, message));
        };
        states.push(state);
    }
    Ok(states)
}
