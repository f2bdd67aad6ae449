//! The passes of lowering, in order.
//!
//! [`lower_model`] runs once for a model, and produces the pointwise log density of each term.
//! [`lower_block`] runs for each block of latents that a kernel updates, and reduces those terms to
//! one scalar that is cheap to evaluate. Constant folding and algebraic simplification are not
//! passes: the constructors of `Graph` apply them to every new node.
//!
//! To add a pass, write a `fn(&mut BlockGraph)` in `passes`, insert it in one of the lists below,
//! and add a snapshot to `tests/passes.rs`. A pass must preserve the sum of the block's terms,
//! apart from terms that depend on no active input. `tests/properties.rs` checks this on random
//! models.

use super::model_graph::ModelGraph;
use super::passes::{self, BlockGraph};
use super::reparam::{self, Parameterization};
use crate::Result;
use crate::model::{Model, Point, Term};

type Pass = fn(&mut BlockGraph);

/// The passes that run once for a block.
const BLOCK_PASSES: &[Pass] = &[
    passes::drop_fixed_terms,
    passes::guard_black_box_calls,
    passes::merge_inputs,
    passes::build_fast_path,
];

/// The passes that then reduce the terms to one scalar. They run again for the fallback of a fast
/// path, when it is first needed.
const REDUCTION_PASSES: &[Pass] = &[
    passes::vectorize_scalar_terms,
    // This applies row deduplication and sufficient statistics to the sums that it cannot split.
    passes::split_sum,
    passes::add_fallback_signal,
];

/// Builds the graph of `model`. `parameterization` takes the index of a latent, and terms for which
/// `is_omitted` holds are replaced by zero. The transform of each angle that has a value in
/// `angle_centers` is centered on that value.
pub(super) fn lower_model(
    model: &Model,
    parameterization: impl Fn(usize) -> Parameterization,
    is_omitted: fn(&Term) -> bool,
    angle_centers: &Point,
) -> Result<ModelGraph> {
    let plans = reparam::choose_transforms(model, parameterization);
    let mut graph = ModelGraph::new();
    let latents = graph.declare_sites(model, plans, angle_centers);
    let transformed_priors = graph.bind_latents(latents)?;
    graph.import_terms(model, &transformed_priors, is_omitted)?;
    Ok(graph)
}

/// Reduces the terms of `block` to one scalar.
pub(super) fn lower_block(block: BlockGraph) -> BlockGraph {
    run_passes(run_passes(block, BLOCK_PASSES), REDUCTION_PASSES)
}

/// Lowers the fallback of the lowered `block`, if it has a fast path.
pub(super) fn lower_fallback(block: &BlockGraph) -> Option<BlockGraph> {
    let fallback = BlockGraph {
        terms: block.fallback.as_ref()?.terms.clone(),
        fallback: None,
        ..block.clone()
    };
    Some(run_passes(fallback, REDUCTION_PASSES))
}

fn run_passes(mut block: BlockGraph, passes: &[Pass]) -> BlockGraph {
    for pass in passes {
        pass(&mut block);
    }
    block
}
