//! The sampling problem of a model.

use std::sync::Arc;

use rand::RngExt;
use rustc_hash::FxHashSet;

use super::imputation::Imputer;
use super::problem::{
    Block, ImproperCoordinate, Problem, ProblemSource, empty_problem_error, format_block_label,
    partition_into_blocks,
};
use super::settings::McmcSettings;
use crate::infer::density::{BlockDensity, Density};
use crate::infer::jumps::{DiscreteElement, MixedSpace};
use crate::infer::kernel::erased::DensitySource;
use crate::infer::kernels::{BlockConstraints, build_discrete_kernel, resolve_conflicts};
use crate::infer::trace_variables;
use crate::lower::{InitialPoints, LoweredModel, Parameterization, SiteTransform, UpdateKind};
use crate::math::{Rng, stream};
use crate::model::{Model, TermKind, UnusedMissing};
use crate::trace::{Variable, Warning, WarningKind};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result};

/// After this many consecutive initial states that no discrete values make valid, the rest are not
/// repaired. It is a heuristic that bounds the time to report a model of zero density.
const MAX_FAILED_REPAIR_COUNT: usize = 20;

impl ProblemSource for Model {
    fn build_problem(
        &self,
        settings: &McmcSettings,
        rng: &mut Rng,
    ) -> Result<(Problem, InitialPoints)> {
        let is_named = |name: &str| {
            let mut block_names = settings.blocks.iter().flat_map(|block| &block.names);
            settings.initial_values.get(name).is_some() || block_names.any(|other| other == name)
        };
        // The reduced model fails if it has no latent left, or cannot draw its missing values. The
        // full model then imputes them by MCMC, or reports the error with the user's indices.
        if let Some((reduced, missing)) = self.remove_unused_missing(is_named)
            && let Ok(built) = build_model_problem(self, &reduced, &missing, settings, rng)
        {
            return Ok(built);
        }
        build_model_problem(self, self, &[], settings, rng)
    }
}

/// The problem of sampling `target`, which is `model` without the values in `missing`.
fn build_model_problem(
    model: &Model,
    target: &Model,
    missing: &[UnusedMissing],
    settings: &McmcSettings,
    rng: &mut Rng,
) -> Result<(Problem, InitialPoints)> {
    let (mut lowered, mut blocks, mut constraints) = build_blocks(target, settings)?;
    let is_single_block = matches!(&*blocks, [block] if !block.is_discrete);
    let mut joint_density = (!is_single_block).then(|| {
        let all_latents: Vec<usize> = (0..target.latents().len()).collect();
        BlockDensity::new(lowered.compile_density(&all_latents, &lowered.log_density_terms(true)))
    });

    let dimension = lowered.dimension();
    let mut is_finite_at = |state: &[f64]| {
        let are_blocks_finite = blocks.iter_mut().all(|block| {
            let position = block.gather(state);
            block.density.condition_on(state);
            block.density.evaluate_if_finite(&position).is_some()
        });
        are_blocks_finite
            && joint_density
                .as_mut()
                .is_none_or(|joint| joint.log_density(&state[..dimension]).is_finite())
    };
    let mut repair_rng = stream(rng.clone().random(), 0);
    let mut failed_repair_count = 0;
    let mut repair_and_validate = |state: &mut [f64]| {
        let mut is_valid = is_finite_at(state);
        if !is_valid && !constraints.is_empty() && failed_repair_count < MAX_FAILED_REPAIR_COUNT {
            resolve_conflicts(&mut constraints, state, &mut repair_rng);
            is_valid = is_finite_at(state);
            failed_repair_count = if is_valid { 0 } else { failed_repair_count + 1 };
        }
        is_valid
    };
    let initial_points = lowered
        .find_initial_points(
            settings.chain_count(),
            &settings.initial_values,
            rng,
            &mut repair_and_validate,
        )
        .map_err(|error| lowered.importer.black_boxes.append_failures(error))?;

    let (variables, outputs): (Vec<Variable>, Vec<_>) =
        trace_variables::list_stored_variables(model).unzip();
    let missing_variables: Vec<_> = missing.iter().map(|missing| &missing.variable).collect();
    let problem = Problem {
        mixed_space: build_mixed_space(&lowered, &blocks, &constraints).map(Arc::new),
        blocks,
        dimension,
        joint_density,
        prior_density: is_single_block
            .then(|| build_prior_density(&lowered))
            .flatten(),
        improper_coordinates: find_improper_coordinates(&lowered),
        centering: lowered.compile_centering()?,
        imputer: build_imputer(&mut lowered, missing, &initial_points.states[0], rng)?,
        output_function: Some(lowered.compile_values_with(&outputs, &missing_variables)?),
        variables,
        observed: trace_variables::collect_observed_data(model)?,
        warnings: model
            .notes()
            .iter()
            .map(|note| Warning::new(WarningKind::Model, note))
            .collect(),
        has_ode: lowered.has_ode(),
        fingerprint: Some(model.fingerprint()),
        black_boxes: lowered.importer.black_boxes.clone(),
        lowered: Some(lowered),
    };
    Ok((problem, initial_points))
}

/// Compiles the imputer of `missing`, if that is not empty, and checks that it can draw at `state`.
fn build_imputer(
    lowered: &mut LoweredModel,
    missing: &[UnusedMissing],
    state: &[f64],
    rng: &mut Rng,
) -> Result<Option<Imputer>> {
    if missing.is_empty() {
        return Ok(None);
    }
    let mut imputer = Imputer::compile(lowered, missing)?;
    let (position, centering) = state.split_at(lowered.dimension());
    imputer.set_centering(centering);
    if imputer
        .append_draw(position, rng)
        .iter()
        .any(|x| x.is_nan())
    {
        let message = "the distribution of a missing value cannot be drawn from";
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(Some(imputer))
}

/// The layout for joint moves, if `blocks` is at most one continuous block that allows them, followed by
/// the discrete blocks of `constraints`.
fn build_mixed_space(
    lowered: &LoweredModel,
    blocks: &[Block],
    constraints: &[BlockConstraints],
) -> Option<MixedSpace> {
    let continuous_blocks = &blocks[..blocks.len() - constraints.len()];
    let allows_jumps = |block: &Block| {
        block.requirements().initializes_at_mode && block.requirements().allows_survey
    };
    let continuous = match continuous_blocks {
        [] => Vec::new(),
        [block] if allows_jumps(block) => block.coordinates.clone(),
        _ => return None,
    };
    let mut elements = Vec::new();
    for (block_index, BlockConstraints { block, .. }) in
        (continuous_blocks.len()..).zip(constraints)
    {
        if block.update_kind == UpdateKind::Transfer {
            continue;
        }
        let mut bounds = block.bounds.iter();
        for &latent in &block.latents {
            let latent_name: Arc<str> = lowered.model.latents()[latent].name.as_str().into();
            for (coordinate, &bounds) in lowered.sites[latent].range.clone().zip(&mut bounds) {
                elements.push(DiscreteElement {
                    coordinate,
                    block_index,
                    latent_name: latent_name.clone(),
                    bounds,
                });
            }
        }
    }
    (!elements.is_empty()).then(|| MixedSpace {
        dimension: lowered.dimension(),
        continuous,
        elements,
    })
}

/// Lowers `model` in the parameterization that each latent's kernel requires, and builds the
/// continuous blocks, then the discrete ones.
fn build_blocks(
    model: &Model,
    settings: &McmcSettings,
) -> Result<(LoweredModel, Vec<Block>, Vec<BlockConstraints>)> {
    let latents = model.latents();
    let names: Vec<&str> = latents.iter().map(|latent| &*latent.name).collect();
    let mut partition = partition_into_blocks(&names, settings)?;
    validate_no_discrete_blocks(model, settings)?;
    let mut kernels = vec![&settings.kernel; latents.len()];
    for (members, kernel) in &mut partition {
        members.retain(|&latent| !latents[latent].support.is_discrete());
        for &latent in &*members {
            kernels[latent] = kernel;
        }
    }
    let mut lowered = LoweredModel::new(model, |latent| {
        match kernels[latent].config().requirements().parameterization {
            Parameterization::Adaptive if !settings.allows_reparameterization => {
                Parameterization::Unconstrained
            }
            parameterization => parameterization,
        }
    })?;
    let terms = lowered.log_density_terms(true);

    let mut blocks = Vec::new();
    for (members, kernel) in partition {
        let coordinates = list_coordinates(&lowered, &members);
        if !coordinates.is_empty() {
            let label = format_block_label(&names, &members);
            let target = BlockDensity::new(lowered.compile_monitored_density(&members, &terms));
            let source = DensitySource::Model {
                lowered: &lowered,
                latents: &members,
            };
            blocks.push(Block::continuous(
                label,
                coordinates,
                kernel,
                target,
                source,
            )?);
        }
    }
    let mut constraints = Vec::new();
    for (discrete_block, factors) in lowered.compile_discrete_blocks(&terms)? {
        let discrete_block = Arc::new(discrete_block);
        let is_fixed = discrete_block.latents.iter().flat_map(|&latent| {
            let has_value = settings.initial_values.get(names[latent]).is_some();
            std::iter::repeat_n(has_value, lowered.sites[latent].range.len())
        });
        constraints.push(BlockConstraints {
            block: discrete_block.clone(),
            factors: factors.clone(),
            coordinates: list_coordinates(&lowered, &discrete_block.latents),
            is_fixed: is_fixed.collect(),
        });
        blocks.push(Block {
            label: format_block_label(&names, &discrete_block.latents),
            coordinates: list_coordinates(&lowered, &discrete_block.latents),
            kernel: build_discrete_kernel(discrete_block),
            density: BlockDensity::new(factors),
            is_discrete: true,
        });
    }
    if blocks.is_empty() {
        return Err(empty_problem_error());
    }
    Ok((lowered, blocks, constraints))
}

/// The priors' terms and the Jacobians, if the model also has data and calls no black box.
fn build_prior_density(lowered: &LoweredModel) -> Option<BlockDensity> {
    let model_terms = lowered.model.terms().iter().zip(&lowered.terms);
    let prior_terms = model_terms.filter(|(term, _)| matches!(term.kind, TermKind::Prior { .. }));
    let mut terms: Vec<_> = prior_terms.map(|(_, &id)| id).collect();
    if terms.len() == lowered.terms.len() || !lowered.importer.black_boxes.0.is_empty() {
        return None;
    }
    terms.extend(&lowered.jacobians);
    let all_latents: Vec<usize> = (0..lowered.sites.len()).collect();
    Some(BlockDensity::new(
        lowered.compile_density(&all_latents, &terms),
    ))
}

fn list_coordinates(lowered: &LoweredModel, latents: &[usize]) -> Vec<usize> {
    latents
        .iter()
        .flat_map(|&latent| lowered.sites[latent].range.clone())
        .collect()
}

/// A continuous kernel never proposes an integer, so it would leave a discrete latent constant.
fn validate_no_discrete_blocks(model: &Model, settings: &McmcSettings) -> Result<()> {
    let block_names: FxHashSet<&String> = settings
        .blocks
        .iter()
        .flat_map(|block| &block.names)
        .collect();
    for latent in model.latents() {
        if latent.support.is_discrete() && block_names.contains(&latent.name) {
            let message =
                "`block` names this discrete latent, which has a kernel of its own; leave it out";
            return Err(Error::new(ErrorKind::Settings, message).in_variable(&latent.name));
        }
    }
    Ok(())
}

fn find_improper_coordinates(lowered: &LoweredModel) -> Vec<ImproperCoordinate> {
    let mut coordinates = Vec::new();
    for (latent, site) in lowered.model.latents().iter().zip(&lowered.sites) {
        if latent.dist.as_ref().is_none_or(|dist| dist.is_proper()) {
            continue;
        }
        let is_unbounded = matches!(
            latent.support,
            Support::Interval {
                lower: None,
                upper: None
            }
        );
        coordinates.extend(site.range.clone().map(|index| ImproperCoordinate {
            index,
            latent_name: latent.name.clone(),
            is_logarithmic: matches!(site.transform, SiteTransform::Support) && !is_unbounded,
        }));
    }
    coordinates
}
