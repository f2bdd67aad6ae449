//! Recovery of a mode that some runs lost and others kept.
//!
//! R-hat is insensitive to a mode of low mass, so the runs are compared directly: by their particle
//! counts in the components of a mixture fitted to all of them.

use crate::infer::output::TraceAssembler;
use crate::infer::population::{
    GaussianMixture, MAX_COMPONENT_COUNT, MutationContext, PROPOSAL_SCALE_FACTOR, SmcRun,
};
use crate::math::Rng;
use crate::runtime::Interrupt;
use crate::trace::WarningKind;

// These constants are heuristics.

/// The number of particles that a mode must have in one run for its absence from another to be
/// significant.
pub(super) const MIN_SIGNIFICANT_COUNT: usize = 25;
/// Two runs disagree if one has this many times the other's count, plus `MIN_SIGNIFICANT_COUNT`.
const MAX_COUNT_RATIO: usize = 2;
/// The mixture is fitted to at least about this many particles, which bounds the time to fit it.
const BASE_FIT_SIZE: usize = 2000;
const FIT_SIZE_PER_DIMENSION: usize = 40;

/// The number of one run's particles in each component.
type ComponentCounts = [usize; MAX_COMPONENT_COUNT];

/// If the runs disagree, mutates each with independence proposals fitted to them all, and corrects
/// its evidence.
pub(super) fn reconcile_runs(
    context: MutationContext,
    runs: &mut [SmcRun],
    rng: &mut Rng,
    output: &mut TraceAssembler,
) -> Result<(), Interrupt> {
    let particle_count = runs[0].particles.len();
    let total_count = runs.len() * particle_count;
    let fit_size = BASE_FIT_SIZE + FIT_SIZE_PER_DIMENSION * context.target.dimension;
    let positions: Vec<Vec<f64>> = runs
        .iter()
        .flat_map(|run| &run.particles)
        .step_by((total_count / fit_size).max(1))
        .map(|particle| particle.position.clone())
        .collect();
    let mixture = GaussianMixture::fit(
        positions.iter().map(Vec::as_slice).collect(),
        PROPOSAL_SCALE_FACTOR,
    );
    if !mixture.has_multiple_components() {
        return Ok(());
    }
    let initial_counts = count_by_component(runs, &mixture);
    if are_consistent(&initial_counts) {
        return Ok(());
    }
    for (index, run) in runs.iter_mut().enumerate() {
        let mut kernel = context.build_kernel(index, particle_count, rng)?;
        kernel.mutate_independent(&mut run.particles, &mixture)?;
        run.evaluation_count += kernel.evaluation_count();
    }

    // A run estimated the evidence of the components that it kept, whose mass is now known.
    let final_counts = count_by_component(runs, &mixture);
    let pooled_count = |component: usize| final_counts.iter().map(|counts| counts[component]).sum();
    let min_pooled_count = MIN_SIGNIFICANT_COUNT * runs.len();
    for (run, counts) in runs.iter_mut().zip(&initial_counts) {
        let lost_count: usize = (0..MAX_COMPONENT_COUNT)
            .filter(|&component| counts[component] == 0)
            .map(pooled_count)
            .filter(|&count: &usize| count >= min_pooled_count)
            .sum();
        let kept_mass = 1.0 - lost_count as f64 / total_count as f64;
        run.log_evidence -= kept_mass.max((particle_count as f64).recip()).ln();
    }
    if are_consistent(&final_counts) {
        output.add_note(
            "Some runs had lost a mode, and recovered it from the others. More particles would \
             show whether all have lost another.",
        );
    } else {
        output.add_warning(
            WarningKind::Sampler,
            "The runs disagree on the mass of some region, so the weights of separate modes are \
             unreliable. Use more particles.",
        );
    }
    Ok(())
}

fn count_by_component(runs: &[SmcRun], mixture: &GaussianMixture) -> Vec<ComponentCounts> {
    let mut run_counts = vec![[0; MAX_COMPONENT_COUNT]; runs.len()];
    for (run, counts) in runs.iter().zip(&mut run_counts) {
        for particle in &run.particles {
            counts[mixture.find_component(&particle.position)] += 1;
        }
    }
    run_counts
}

fn are_consistent(run_counts: &[ComponentCounts]) -> bool {
    (0..MAX_COMPONENT_COUNT).all(|component| {
        let counts = || run_counts.iter().map(|counts| counts[component]);
        let min = counts().min().unwrap_or(0);
        let max = counts().max().unwrap_or(0);
        max < MAX_COUNT_RATIO * min + MIN_SIGNIFICANT_COUNT
    })
}
