//! Orders fused nodes, and groups those on long vectors into tiled loops.
//!
//! A loop passes each tile through all of its nodes while the tile is in the L1 cache.

use super::fuse::{FusedNode, NodeKind};
use crate::math::sort::SortIndirect;

/// Nodes that run together over `len` elements, one tile at a time. If `len` is at most one tile,
/// there is only one node.
pub(super) struct FusedLoop {
    pub nodes: Vec<usize>,
    pub len: usize,
}

/// Returns the loops in execution order. Inputs and constants are in none of them.
pub(super) fn schedule_loops(nodes: &[FusedNode], tile_len: usize) -> Vec<FusedLoop> {
    // The length of the tiled loop that a node needs, if it needs one.
    let loop_len = |index: usize| {
        let len = nodes[index].iteration_count(nodes);
        (len > tile_len).then_some(len)
    };
    // A node is in a later phase than every loop that must finish before it can start.
    let mut phases = vec![0usize; nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        for &arg in &node.args {
            let is_streamed = nodes[arg].produces_tiles() && node.consumes_tiles();
            let phase = phases[arg] + usize::from(loop_len(arg).is_some() && !is_streamed);
            phases[index] = phases[index].max(phase);
        }
    }
    let ranks = rank_nodes(nodes);
    let mut order: Vec<usize> = (0..nodes.len())
        .filter(|&index| !nodes[index].is_leaf())
        .collect();
    order.sort_indirect_by_key(|&index| (phases[index], loop_len(index), ranks[index]));
    let is_same_loop = |&a: &usize, &b: &usize| {
        phases[a] == phases[b] && loop_len(a).is_some() && loop_len(a) == loop_len(b)
    };
    order
        .chunk_by(is_same_loop)
        .map(|chunk| FusedLoop {
            nodes: chunk.to_vec(),
            len: nodes[chunk[0]].iteration_count(nodes),
        })
        .collect()
}

/// Ranks vector nodes in their given order, and each scalar operation with the last vector node
/// that it depends on. Scalars then run as early as they can, and so form long sequences that are
/// dispatched as one instruction.
fn rank_nodes(nodes: &[FusedNode]) -> Vec<usize> {
    let mut ranks = vec![0; nodes.len()];
    let mut vector_count = 0;
    for (index, node) in nodes.iter().enumerate() {
        ranks[index] = match node.kind {
            NodeKind::Input | NodeKind::Constant(_) => 0,
            NodeKind::Map(_) if node.len == 1 => {
                node.args.iter().map(|&arg| ranks[arg]).max().unwrap_or(0)
            }
            _ => {
                vector_count += 1;
                vector_count
            }
        };
    }
    ranks
}
