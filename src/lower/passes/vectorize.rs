//! Combines isomorphic scalar terms into one vector term, so that statements declared in a loop
//! run as fast as one vectorised statement. This is superword-level parallelism (SLP; Larsen and
//! Amarasinghe 2000).

use std::hash::BuildHasher;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::block_graph::BlockGraph;
use crate::ir::{Args, Func, Graph, NodeId, Op};

/// The minimum number of scalars that are combined. It is a heuristic: a shorter vector does not
/// repay the cost of gathering its elements.
pub(super) const MIN_GROUP_SIZE: usize = 16;
/// A node whose expression is deeper than this is treated as a leaf, which bounds the recursion.
const MAX_DEPTH: usize = 64;

pub(in crate::lower) fn vectorize_scalar_terms(block: &mut BlockGraph) {
    block.terms = vectorize_terms(&mut block.graph, &block.terms);
}

/// Returns terms that have the same sum as `terms`.
pub(super) fn vectorize_terms(graph: &mut Graph, terms: &[NodeId]) -> Vec<NodeId> {
    let (scalars, mut new_terms): (Vec<NodeId>, Vec<NodeId>) =
        terms.iter().partition(|&&term| graph.len(term) == 1);
    if scalars.len() < MIN_GROUP_SIZE {
        return terms.to_vec();
    }
    let signatures = compute_signatures(graph, &scalars);
    let mut groups: IndexMap<u64, Vec<NodeId>, FxBuildHasher> = IndexMap::default();
    for id in scalars {
        groups.entry(signatures[&id].hash).or_default().push(id);
    }
    let mut vectorizer = Vectorizer {
        graph,
        signatures,
        cache: FxHashMap::default(),
    };
    for group in groups.into_values() {
        let len = group.len();
        if len < MIN_GROUP_SIZE {
            new_terms.extend(group);
        } else {
            let vector = vectorizer.pack_scalars(group);
            new_terms.push(vectorizer.graph.broadcast(vector, len));
        }
    }
    new_terms
}

/// The structure of an expression, regardless of its constants and gather indices.
#[derive(Clone, Copy)]
struct Signature {
    hash: u64,
    /// Zero for a leaf.
    depth: usize,
}

impl Signature {
    fn leaf(hash: u64) -> Self {
        Self { hash, depth: 0 }
    }
}

fn compute_signatures(graph: &Graph, roots: &[NodeId]) -> FxHashMap<NodeId, Signature> {
    let mut signatures: FxHashMap<NodeId, Signature> = FxHashMap::default();
    for id in graph.reachable(roots, |id| graph.as_map(id).is_some()) {
        let args = &graph[id].args;
        let mut signature = match graph[id].op {
            Op::Map(func) => {
                let mut hash = FxBuildHasher.hash_one(func);
                let mut depth = 1;
                for arg in args {
                    hash = FxBuildHasher.hash_one((hash, signatures[arg].hash));
                    depth = depth.max(signatures[arg].depth + 1);
                }
                Signature { hash, depth }
            }
            Op::Gather(_) => Signature::leaf(FxBuildHasher.hash_one(args[0])),
            Op::Constant(_) => Signature::leaf(1),
            _ => Signature::leaf(0),
        };
        if signature.depth > MAX_DEPTH {
            signature = Signature::leaf(0);
        }
        signatures.insert(id, signature);
    }
    signatures
}

struct Vectorizer<'a> {
    graph: &'a mut Graph,
    signatures: FxHashMap<NodeId, Signature>,
    cache: FxHashMap<Vec<NodeId>, NodeId>,
}

impl Vectorizer<'_> {
    /// The vector whose elements are `scalars`, or the scalar itself if they are all the same node.
    /// It compares the nodes, so a collision between signatures does not affect correctness.
    fn pack_scalars(&mut self, scalars: Vec<NodeId>) -> NodeId {
        let first = scalars[0];
        if scalars.iter().all(|&id| id == first) {
            return first;
        }
        if let Some(&vector) = self.cache.get(&scalars) {
            return vector;
        }
        let vector = if let Some(func) = self.find_common_func(&scalars) {
            let mut args = Args::new();
            for arg_index in 0..self.graph[first].args.len() {
                let operands = scalars.iter().map(|&id| self.graph[id].args[arg_index]);
                args.push(self.pack_scalars(operands.collect()));
            }
            self.graph.map(func, &args)
        } else if let Some(indices) = self.find_gather_indices(&scalars) {
            self.graph.gather(self.graph[first].args[0], indices.into())
        } else {
            self.graph.concat(&scalars)
        };
        self.cache.insert(scalars, vector);
        vector
    }

    /// The function that all of `scalars` apply to the same number of arguments, if none is a leaf.
    fn find_common_func(&self, scalars: &[NodeId]) -> Option<Func> {
        let (func, args) = self.graph.as_map(scalars[0])?;
        let is_isomorphic = |&id: &NodeId| {
            self.graph.as_map(id).is_some_and(|(other, other_args)| {
                other == func && other_args.len() == args.len() && self.signatures[&id].depth > 0
            })
        };
        scalars.iter().all(is_isomorphic).then_some(func)
    }

    /// The index of each of `scalars`, if they are all elements of one vector.
    fn find_gather_indices(&self, scalars: &[NodeId]) -> Option<Vec<u32>> {
        let source = &self.graph[scalars[0]].args;
        scalars
            .iter()
            .map(|&id| match &self.graph[id].op {
                Op::Gather(indices) if self.graph[id].args == *source => Some(indices[0]),
                _ => None,
            })
            .collect()
    }
}
