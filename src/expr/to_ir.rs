//! Lowering of `Expr` graphs to the IR.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{BlackBoxes, Expr, NodeKey};
use crate::ir::{Args, Graph, NodeId, Op};
use crate::{Error, ErrorKind, Result};

/// The initial capacities are a heuristic: they spare a small model from reallocating.
const INITIAL_GRAPH_CAPACITY: usize = 128;
const INITIAL_CACHE_CAPACITY: usize = 100;

/// An IR graph, and the IR node of each expression that has been lowered into it.
#[derive(Clone)]
pub(crate) struct ExprLowering {
    pub graph: Graph,
    pub black_boxes: BlackBoxes,
    /// Each entry keeps its expression alive, so that its key cannot be reused.
    node_cache: FxHashMap<NodeKey, (NodeId, Expr)>,
}

impl ExprLowering {
    pub(crate) fn new() -> Self {
        Self {
            black_boxes: BlackBoxes::default(),
            graph: Graph::with_capacity(INITIAL_GRAPH_CAPACITY),
            node_cache: FxHashMap::with_capacity_and_hasher(
                INITIAL_CACHE_CAPACITY,
                Default::default(),
            ),
        }
    }

    /// A lowering into an empty graph that shares this one's black boxes and their call caches.
    pub(crate) fn with_empty_graph(&self) -> Self {
        Self {
            black_boxes: self.black_boxes.clone(),
            ..Self::new()
        }
    }

    /// Lowers every later occurrence of `expr` to `id`.
    pub(crate) fn bind(&mut self, expr: &Expr, id: NodeId) {
        self.node_cache.insert(expr.key(), (id, expr.clone()));
    }

    /// Binds `expr` to a new variable of the graph.
    pub(crate) fn bind_new_variable(&mut self, expr: &Expr) -> NodeId {
        let id = self.graph.apply(&Op::Variable, &[], expr.size());
        self.bind(expr, id);
        id
    }

    /// The values of node `id`, which must depend on no variable, and so has been constant-folded.
    pub(crate) fn constant_values(&self, id: NodeId) -> Arc<[f64]> {
        self.graph
            .shared_values(id)
            .expect("a node without variables is a constant")
    }

    /// Lowers `root` and its transitive arguments. Every variable among them must be bound.
    ///
    /// The traversal uses an explicit stack, because a long chain of nodes would overflow the call
    /// stack. Its order fixes the order of the IR nodes, and so the order of summation.
    pub(crate) fn lower(&mut self, root: &Expr) -> Result<NodeId> {
        let mut stack = vec![root];
        while let Some(&expr) = stack.last() {
            if !self.node_cache.contains_key(&expr.key()) {
                let stack_depth = stack.len();
                let mut args = Args::new();
                for arg in expr.args() {
                    match self.node_cache.get(&arg.key()) {
                        Some(&(id, _)) => args.push(id),
                        None => stack.push(arg),
                    }
                }
                if stack.len() > stack_depth {
                    continue;
                }
                self.lower_node(expr, &args)?;
            }
            stack.pop();
        }
        Ok(self.node_cache[&root.key()].0)
    }

    /// Lowers `expr` alone, given the IR nodes of its arguments.
    fn lower_node(&mut self, expr: &Expr, args: &Args) -> Result<()> {
        let op = expr.op()?;
        if matches!(op, Op::Variable) {
            let message = "an expression uses an unbound variable: it belongs to another model, \
                           or to the closure of a `scan` or an `ode`";
            return Err(Error::new(ErrorKind::Name, message));
        }
        let black_box_call = self.black_boxes.instantiate(op);
        let op = black_box_call.as_ref().unwrap_or(op);
        let id = self.graph.apply(op, args, expr.size());
        self.bind(expr, id);
        Ok(())
    }
}
