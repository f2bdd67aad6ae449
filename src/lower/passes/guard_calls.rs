//! Prevents black-box calls at points to which the cheap terms already give zero density.
//!
//! A black-box call is skipped, and returns NaN, unless all of its arguments are finite. This pass
//! gives each call a second argument, its guard: the sum of the terms that call no black box.

use super::block_graph::BlockGraph;
use super::split_sum::build_sum;
use crate::ir::{Graph, NodeId, Op};

pub(in crate::lower) fn guard_black_box_calls(block: &mut BlockGraph) {
    if block.has_black_boxes {
        block.terms = insert_call_guards(
            &mut block.graph,
            &block.terms,
            &block.model_terms,
            &block.active_inputs,
        );
    }
}

/// The black-box calls that are reachable from `roots`.
pub(in crate::lower) fn find_black_box_calls(graph: &Graph, roots: &[NodeId]) -> Vec<NodeId> {
    let mut nodes = graph.reachable(roots, |_| true);
    nodes.retain(|&id| graph[id].op.is_black_box());
    nodes
}

/// Rewrites `terms` so that each black-box call is guarded by the cheap ones among `terms` and
/// `other_terms`.
pub(in crate::lower) fn insert_call_guards(
    graph: &mut Graph,
    terms: &[NodeId],
    other_terms: &[NodeId],
    active_inputs: &[NodeId],
) -> Vec<NodeId> {
    let mut cheap_terms = terms.to_vec();
    cheap_terms.extend(other_terms.iter().filter(|term| !terms.contains(term)));
    let calls = find_black_box_calls(graph, &cheap_terms);
    let expensive_nodes = graph.find_dependents(&cheap_terms, calls);
    let active_nodes = graph.find_dependents(&cheap_terms, active_inputs.iter().copied());
    cheap_terms.retain(|term| !expensive_nodes.contains(term));

    // A call whose input is fixed is guarded only by fixed terms. Otherwise it would depend on the
    // active inputs, and the block would have no gradient.
    let mut fixed_terms = cheap_terms.clone();
    fixed_terms.retain(|term| !active_nodes.contains(term));
    let fixed_guard = build_guard(graph, &fixed_terms);
    let active_guard = build_guard(graph, &cheap_terms);
    graph.rewrite(terms, |graph, id, args| {
        if !graph[id].op.is_black_box() {
            return None;
        }
        let guard = if active_nodes.contains(&id) {
            active_guard
        } else {
            fixed_guard
        };
        let call = graph[id].op.clone();
        Some(graph.apply(&call, &[args[0], guard], graph.len(id)))
    })
}

fn build_guard(graph: &mut Graph, terms: &[NodeId]) -> NodeId {
    let sum = build_sum(graph, terms);
    // The maximum of a scalar is the identity, with a zero derivative.
    graph.apply(&Op::ReduceMax, &[sum], 1)
}
