//! Speculatively removes the numerically stable branches that a density rarely takes, such as
//! those for very large shape parameters and extreme tails.
//!
//! A program evaluates both branches of every `select`, and these would be most of its cost. The
//! fast path assumes that every condition marked `Unlikely` is false, and returns NaN where one is
//! true. `CompiledDensity` then evaluates the fallback, which has all the branches.

use rustc_hash::{FxHashMap, FxHashSet};

use super::block_graph::{BlockGraph, Fallback};
use super::guard_calls::find_black_box_calls;
use super::split_sum::build_sum;
use super::vectorize::vectorize_terms;
use crate::ir::{Func, Graph, NodeId};

/// Replaces the terms of `block` by their fast path, and records the fallback.
pub(in crate::lower) fn build_fast_path(block: &mut BlockGraph) {
    let graph = &mut block.graph;
    // Black-box calls are expensive and counted, so a point must not be evaluated twice.
    if block.has_black_boxes && !find_black_box_calls(graph, &block.terms).is_empty() {
        return;
    }
    let speculation = Speculation::new(graph, &block.terms);
    if speculation.conditions.is_empty() {
        return;
    }
    let conditions = speculation.find_live_conditions(graph, &block.terms);
    let conditions = vectorize_terms(graph, &conditions);
    block.fallback = Some(Fallback {
        trigger: build_sum(graph, &conditions),
        terms: std::mem::replace(&mut block.terms, speculation.terms),
    });
}

/// Adds NaN to the scalar log density where the fast path does not apply.
pub(in crate::lower) fn add_fallback_signal(block: &mut BlockGraph) {
    if let Some(fallback) = &block.fallback {
        let graph = &mut block.graph;
        let nan = graph.scalar_constant(f64::NAN);
        let zero = graph.scalar_constant(0.0);
        let signal = graph.map(Func::Select, &[fallback.trigger, nan, zero]);
        block.terms.push(signal);
        block.terms = vec![graph.add_all(&block.terms)];
    }
}

/// The result of replacing each `Unlikely` node by false.
struct Speculation {
    terms: Vec<NodeId>,
    /// Maps each original `Unlikely` node to its rewritten argument.
    conditions: FxHashMap<NodeId, NodeId>,
    /// The original `Select` nodes whose condition became false.
    resolved_selects: FxHashSet<NodeId>,
}

impl Speculation {
    fn new(graph: &mut Graph, terms: &[NodeId]) -> Self {
        let mut conditions = FxHashMap::default();
        let mut resolved_selects = FxHashSet::default();
        let terms = graph.rewrite(terms, |graph, id, args| match graph.as_map(id)? {
            (Func::Unlikely, _) => {
                conditions.insert(id, args[0]);
                let zero = graph.scalar_constant(0.0);
                Some(graph.broadcast(zero, graph.len(id)))
            }
            (Func::Select, _) if graph.as_scalar_constant(args[0]) == Some(0.0) => {
                resolved_selects.insert(id);
                None
            }
            _ => None,
        });
        Self {
            terms,
            conditions,
            resolved_selects,
        }
    }

    /// The conditions that must be checked: those that are not only inside a removed branch.
    fn find_live_conditions(&self, graph: &Graph, original_terms: &[NodeId]) -> Vec<NodeId> {
        let mut pending = original_terms.to_vec();
        let mut visited = FxHashSet::default();
        let mut live_conditions = Vec::new();
        while let Some(id) = pending.pop() {
            if !visited.insert(id) {
                continue;
            }
            live_conditions.extend(self.conditions.get(&id));
            match *graph[id].args {
                [condition, _, if_false] if self.resolved_selects.contains(&id) => {
                    pending.extend([condition, if_false]);
                }
                _ => pending.extend(&graph[id].args),
            }
        }
        live_conditions
    }
}
