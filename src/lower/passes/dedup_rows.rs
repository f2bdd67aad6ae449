//! Restricts a vector expression to some of its rows, and merges duplicate rows of a sum.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::ir::{Args, Func, Graph, IndexList, NodeId};
use crate::lower::analysis::{DesignMatrix, RowKeys, UniqueRows, find_row_nodes};

/// Rows are merged only if at most this fraction of them is unique. It is a heuristic that trades
/// the rows saved against the multiplication by their counts.
const MAX_UNIQUE_FRACTION: f64 = 0.7;

/// A constant vector that multiplies the rows of a sum.
#[derive(Clone, Copy)]
pub(super) struct RowWeights {
    /// `Mul` or `MulNoNan`.
    pub multiply: Func,
    pub id: NodeId,
}

/// The elements `rows` of `root`, which has `len` elements or is a scalar. The selection is pushed
/// down through elementwise nodes and design matrices, so that the other rows are not computed.
pub(in crate::lower) fn select_rows(
    graph: &mut Graph,
    root: NodeId,
    len: usize,
    rows: &IndexList,
) -> NodeId {
    if graph.len(root) == 1 || rows.is_empty() {
        return graph.broadcast(root, rows.len());
    }
    let mut selections = FxHashMap::default();
    for id in find_row_nodes(graph, root, len) {
        let selection = if let Some((func, args)) = graph.as_map(id) {
            let args: Args = args
                .iter()
                .map(|arg| *selections.get(arg).unwrap_or(arg))
                .collect();
            graph.map(func, &args)
        } else if let Some(matrix) = DesignMatrix::from_product(graph, id) {
            let entries: Arc<[f64]> = rows
                .iter()
                .flat_map(|&row| matrix.row(row as usize))
                .copied()
                .collect();
            let submatrix = graph.constant(entries);
            let dims = [rows.len(), matrix.column_count, 1];
            graph.mat_mul(submatrix, graph[id].args[1], dims)
        } else {
            graph.gather(id, rows.clone())
        };
        selections.insert(id, selection);
    }
    graph.broadcast(selections[&root], rows.len())
}

/// The sum of `x`, multiplied by `weights` if there are any. If enough rows of `x` are duplicates,
/// each unique row is computed once, and multiplied by its total weight.
pub(super) fn sum_unique_rows(graph: &mut Graph, x: NodeId, weights: Option<RowWeights>) -> NodeId {
    let product = match (merge_duplicate_rows(graph, x, weights), weights) {
        (Some(product), _) => product,
        (None, Some(weights)) => graph.map(weights.multiply, &[weights.id, x]),
        (None, None) => x,
    };
    graph.sum(product)
}

/// The unique rows of `x` times their total weights, or `None` if merging is not worth its cost.
fn merge_duplicate_rows(
    graph: &mut Graph,
    x: NodeId,
    weights: Option<RowWeights>,
) -> Option<NodeId> {
    let len = graph.len(weights.map_or(x, |weights| weights.id));
    let multiply = weights.map_or(Func::Mul, |weights| weights.multiply);
    let weights = weights.and_then(|weights| graph.shared_values(weights.id));
    // Weights of both signs could sum to zero, and `MulNoNan` would then hide a NaN or an infinity.
    if multiply == Func::MulNoNan
        && let Some(weights) = &weights
        && weights.iter().any(|&weight| weight < 0.0)
    {
        return None;
    }
    let max_unique_count = (MAX_UNIQUE_FRACTION * len as f64) as usize;
    let UniqueRows {
        representatives,
        classes,
    } = RowKeys::from_expression(graph, x, len)?.find_unique_rows(len, max_unique_count)?;
    let mut total_weights = vec![0.0; representatives.len()];
    for (row, &class) in classes.iter().enumerate() {
        total_weights[class as usize] += weights.as_ref().map_or(1.0, |weights| weights[row]);
    }
    let total_weights = graph.constant(total_weights);
    let unique_rows = select_rows(graph, x, len, &representatives.into());
    Some(graph.map(multiply, &[total_weights, unique_rows]))
}
