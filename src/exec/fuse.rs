//! Instruction selection: converts IR nodes to fused nodes, merging those that one kernel computes
//! faster together, such as a multiplication and an addition.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::program::Reduction;
use crate::ir::{Args, Func, Graph, IndexList, NodeId, Op, Recurrence};

/// The variables of a function.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inputs<'a> {
    /// The variables that are passed to every run.
    pub active: &'a [NodeId],
    /// The variables that keep their values from one run to the next.
    pub fixed: &'a [NodeId],
}

#[derive(Clone, Debug)]
pub(super) enum NodeKind {
    Input,
    Constant(Arc<[f64]>),
    Map(Func),
    Reduce(Reduction),
    Gather(IndexList),
    Scatter(IndexList),
    MatrixVector(Arc<[f64]>),
    VectorMatrix(Arc<[f64]>),
    /// A forward scan of one state, which can stop after a tile and resume in the next.
    TiledScan(Arc<Recurrence>),
    /// An operation that needs the whole of every argument.
    Untiled(Op),
}

#[derive(Debug)]
pub(super) struct FusedNode {
    pub kind: NodeKind,
    /// Indices into `FusedGraph::nodes`.
    pub args: SmallVec<usize, 4>,
    pub len: usize,
}

impl FusedNode {
    pub(super) fn is_leaf(&self) -> bool {
        matches!(self.kind, NodeKind::Input | NodeKind::Constant(_))
    }

    /// The number of elements over which the node can be tiled, or 0 if it cannot be.
    pub(super) fn iteration_count(&self, nodes: &[Self]) -> usize {
        if self.produces_tiles() {
            self.len
        } else if self.consumes_tiles() {
            nodes[self.args[0]].len
        } else {
            0
        }
    }

    /// Whether each tile of iterations completes that tile of the result.
    pub(super) fn produces_tiles(&self) -> bool {
        use NodeKind::*;
        matches!(
            self.kind,
            Map(_) | Gather(_) | MatrixVector(_) | TiledScan(_)
        )
    }

    /// Whether each tile of iterations reads only that tile of each vector argument.
    pub(super) fn consumes_tiles(&self) -> bool {
        use NodeKind::*;
        matches!(
            self.kind,
            Map(_) | Reduce(_) | Scatter(_) | VectorMatrix(_) | TiledScan(_)
        )
    }
}

/// Fused nodes in topological order: the active inputs, the fixed inputs, then the rest.
pub(super) struct FusedGraph {
    pub nodes: Vec<FusedNode>,
    pub active_count: usize,
    pub fixed_count: usize,
    pub outputs: Vec<usize>,
}

/// A vector times a matrix of at most this many rows is computed with the transposed matrix, which
/// avoids a horizontal sum for each column. A heuristic.
const MAX_TRANSPOSED_ROW_COUNT: usize = 64;

pub(super) fn fuse_graph(graph: &mut Graph, inputs: Inputs, outputs: &[NodeId]) -> FusedGraph {
    let outputs = graph.rewrite(outputs, share_exponentials);
    let order = graph.reachable(&outputs, |_| true);
    let mut use_counts: FxHashMap<NodeId, u32> =
        FxHashMap::with_capacity_and_hasher(order.len(), Default::default());
    for id in order.iter().flat_map(|&id| &graph[id].args).chain(&outputs) {
        *use_counts.entry(*id).or_default() += 1;
    }

    // Visit users first, so that a node that was merged into its only user is never reached.
    let mut indices: FxHashMap<NodeId, usize> = outputs.iter().map(|&id| (id, 0)).collect();
    indices.reserve(order.len());
    let mut fused = Vec::with_capacity(order.len());
    for &id in order.iter().rev() {
        if indices.contains_key(&id) && !matches!(graph[id].op, Op::Variable) {
            let (kind, args) = fuse_node(graph, id, |id| use_counts[&id] == 1);
            indices.extend(args.iter().map(|&arg| (arg, 0)));
            fused.push((id, kind, args));
        }
    }
    let variables = inputs
        .active
        .iter()
        .chain(inputs.fixed)
        .map(|&id| (id, NodeKind::Input, Args::new()));
    indices.clear();
    let mut nodes = Vec::with_capacity(order.len());
    for (id, kind, args) in variables.chain(fused.into_iter().rev()) {
        indices.insert(id, nodes.len());
        nodes.push(FusedNode {
            kind,
            args: args.iter().map(|arg| indices[arg]).collect(),
            len: graph.len(id),
        });
    }
    FusedGraph {
        nodes,
        active_count: inputs.active.len(),
        fixed_count: inputs.fixed.len(),
        outputs: outputs.iter().map(|id| indices[id]).collect(),
    }
}

/// Rewrites the logistic functions in terms of `exp(-|x|)`, so that a value and its derivatives
/// share one exponential.
fn share_exponentials(graph: &mut Graph, id: NodeId, args: &[NodeId]) -> Option<NodeId> {
    let add_correction = |graph: &mut Graph, operands: [NodeId; 2], difference: NodeId| {
        let maximum = graph.map(Func::Max, &operands);
        let exponential = graph.unary(Func::ExpNegAbs, difference);
        let correction = graph.unary(Func::Ln1p, exponential);
        graph.add(maximum, correction)
    };
    match graph[id].op {
        Op::Map(Func::Softplus) => {
            let zero = graph.scalar_constant(0.0);
            Some(add_correction(graph, [args[0], zero], args[0]))
        }
        Op::Map(Func::LogAddExp) => {
            let difference = graph.map(Func::SubOrZero, args);
            Some(add_correction(graph, [args[0], args[1]], difference))
        }
        Op::Map(Func::Sigmoid) => {
            let exponential = graph.unary(Func::ExpNegAbs, args[0]);
            Some(graph.map(Func::SigmoidFromExp, &[args[0], exponential]))
        }
        // Sum the `ln_1p` correction separately, so that it becomes `Reduction::SumOfLn1p`.
        Op::Sum
            if matches!(
                graph.as_map(graph[id].args[0]),
                Some((Func::Softplus | Func::LogAddExp, _))
            ) =>
        {
            let Some((Func::Add, &[a, b])) = graph.as_map(args[0]) else {
                return None;
            };
            let sums = [a, b].map(|term| {
                let term = graph.broadcast(term, graph.len(args[0]));
                graph.sum(term)
            });
            Some(graph.add(sums[0], sums[1]))
        }
        _ => None,
    }
}

fn fuse_node(graph: &Graph, id: NodeId, is_used_once: impl Fn(NodeId) -> bool) -> (NodeKind, Args) {
    let node = &graph[id];
    let args = &node.args;
    let match_unshared = |id: NodeId| {
        if is_used_once(id) {
            graph.as_map(id)
        } else {
            None
        }
    };
    // Returns the factors of `id`, if it is a product with no other user.
    let match_product = |id: NodeId| match match_unshared(id) {
        Some((Func::Mul, &[a, b])) => Some([a, b]),
        Some((Func::Square, &[a])) => Some([a, a]),
        _ => None,
    };
    let single_arg = |arg: usize| Args::from(&args[arg..=arg]);
    let kind = match &node.op {
        Op::Constant(values) => NodeKind::Constant(values.clone()),
        Op::Broadcast => NodeKind::Map(Func::Detach),
        &Op::Map(func @ (Func::Add | Func::Sub)) => {
            for product in if func == Func::Add { 0..2 } else { 1..2 } {
                if let Some([a, b]) = match_product(args[product])
                    && graph.len(args[product]) == node.len
                {
                    let func = if func == Func::Add {
                        Func::MulAdd
                    } else {
                        Func::NegMulAdd
                    };
                    return (
                        NodeKind::Map(func),
                        Args::from([a, b, args[1 - product]].as_slice()),
                    );
                }
            }
            NodeKind::Map(func)
        }
        Op::Map(func) => NodeKind::Map(*func),
        Op::Sum => match (match_product(args[0]), match_unshared(args[0])) {
            (Some([a, b]), _) if graph.len(a) == graph.len(b) => {
                return (
                    NodeKind::Reduce(Reduction::Dot),
                    Args::from([a, b].as_slice()),
                );
            }
            (_, Some((Func::Ln, x))) => {
                return (NodeKind::Reduce(Reduction::SumOfLn), Args::from(x));
            }
            (_, Some((Func::Ln1p, x))) => {
                return (NodeKind::Reduce(Reduction::SumOfLn1p), Args::from(x));
            }
            _ => NodeKind::Reduce(Reduction::Sum),
        },
        Op::Gather(indices) => NodeKind::Gather(indices.clone()),
        Op::Scatter(indices) => NodeKind::Scatter(indices.clone()),
        &Op::MatMul {
            rows,
            inner,
            columns,
        } => {
            if columns == 1
                && let Some(matrix) = graph.shared_values(args[0])
            {
                return (NodeKind::MatrixVector(matrix), single_arg(1));
            }
            match (rows == 1).then(|| graph.shared_values(args[1])).flatten() {
                Some(matrix) if inner <= MAX_TRANSPOSED_ROW_COUNT => {
                    let transposed = (0..matrix.len())
                        .map(|index| matrix[index % inner * columns + index / inner])
                        .collect();
                    return (NodeKind::MatrixVector(transposed), single_arg(0));
                }
                Some(matrix) => return (NodeKind::VectorMatrix(matrix), single_arg(0)),
                None => NodeKind::Untiled(node.op.clone()),
            }
        }
        Op::Scan(recurrence)
            if recurrence.body.outputs.len() == 1 && !recurrence.is_reversed && node.len > 1 =>
        {
            NodeKind::TiledScan(recurrence.clone())
        }
        op => NodeKind::Untiled(op.clone()),
    };
    (kind, args.clone())
}
