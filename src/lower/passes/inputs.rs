//! Passes that depend on which inputs of a block are active.

use std::iter::zip;

use rustc_hash::FxHashMap;

use super::block_graph::BlockGraph;
use super::vectorize::MIN_GROUP_SIZE;
use crate::ir::{Graph, NodeId};

/// Drops the terms of a conditional density that depend on no active input. The joint density
/// keeps its constant terms, because its value is reported.
pub(in crate::lower) fn drop_fixed_terms(block: &mut BlockGraph) {
    if block.has_fixed_latents {
        let active_inputs = block.active_inputs.iter().copied();
        let active_nodes = block.graph.find_dependents(&block.terms, active_inputs);
        block.terms.retain(|term| active_nodes.contains(term));
    }
}

/// Replaces a long list of inputs by slices of one input, so that vectorisation can turn uses of
/// many scalar latents into one gather.
pub(in crate::lower) fn merge_inputs(block: &mut BlockGraph) {
    for inputs in [&mut block.active_inputs, &mut block.fixed_inputs] {
        if inputs.len() >= MIN_GROUP_SIZE {
            *inputs = vec![merge_variables(&mut block.graph, inputs, &mut block.terms)];
        }
    }
}

/// Rewrites `roots` to use consecutive slices of one new variable for `variables`, and returns it.
fn merge_variables(graph: &mut Graph, variables: &[NodeId], roots: &mut Vec<NodeId>) -> NodeId {
    let merged = graph.variable(variables.iter().map(|&id| graph.len(id)).sum());
    let slices = graph.split_like(merged, variables);
    let replacements: FxHashMap<NodeId, NodeId> = zip(variables.iter().copied(), slices).collect();
    *roots = graph.rewrite(roots, |_, id, _| replacements.get(&id).copied());
    merged
}
