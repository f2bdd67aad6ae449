//! Moves the branch cut of each angle away from its mode.
//!
//! The transform of an angle's support cuts the circle at pi. A mode near the cut would be found
//! twice, once on a bound, and a normal approximation would omit the mass on the other side.

use super::{DEFAULT_START_COUNT, ModeSearch};
use crate::infer::options::RunOptions;
use crate::infer::output::TraceAssembler;
use crate::infer::progress_counter::ProgressCounter;
use crate::infer::unconstrained::ModelDensity;
use crate::lower::{LoweredModel, is_angle};
use crate::model::Point;
use crate::runtime::{Executor, Interrupt};

/// `density`, with the transform of each angle centered on the best point of a first search.
/// `density` must have been built with the same `with_jacobians`.
pub(in crate::infer) fn center_angles(
    mut density: ModelDensity,
    with_jacobians: bool,
    initial_values: &Point,
    run_options: &RunOptions,
    executor: &Executor,
) -> Result<ModelDensity, Interrupt> {
    let posterior = density.posterior();
    if !posterior.model.latents().iter().any(is_angle) {
        return Ok(density);
    }
    let seed = run_options.seed.or(Some(0));
    let output = TraceAssembler::new(&mut posterior.clone(), "optimisation", 1.0, seed)?;
    let search = ModeSearch {
        density: &density,
        start_count: DEFAULT_START_COUNT,
        initial_values,
        includes_simplex_faces: false,
        executor,
    };
    let mut progress = ProgressCounter::new(run_options, 1, "");
    let results = search.run(&output, &mut progress, true)?;
    let centers = density.constrain(&results[0].search.position)?;
    let centered = LoweredModel::with_angle_centers(&density.posterior().model, &centers)?;
    Ok(ModelDensity::from_lowered(centered, with_jacobians)?)
}
