//! The hash-consed arena: interning, constant folding, traversal and rewriting.

use std::borrow::Cow;
use std::ops::Index;
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::interval::ValueInterval;
use super::{Args, Func, Node, NodeId, Op, evaluate_op};

/// A set of distinct nodes in topological order, each with bounds on its value.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    nodes: IndexMap<Node, ValueInterval, FxBuildHasher>,
}

impl Index<NodeId> for Graph {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        self.entry(id).0
    }
}

impl Graph {
    pub(crate) fn with_capacity(node_count: usize) -> Self {
        Self {
            nodes: IndexMap::with_capacity_and_hasher(node_count, FxBuildHasher),
        }
    }

    fn entry(&self, id: NodeId) -> (&Node, &ValueInterval) {
        self.nodes
            .get_index(id.index())
            .expect("a `NodeId` is used only with the graph that created it")
    }

    pub(super) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The operation of every node.
    pub(crate) fn ops(&self) -> impl Iterator<Item = &Op> {
        self.nodes.keys().map(|node| &node.op)
    }

    pub(super) fn interval(&self, id: NodeId) -> ValueInterval {
        *self.entry(id).1
    }

    /// The number of elements in the value of `id`.
    pub(crate) fn len(&self, id: NodeId) -> usize {
        self[id].len
    }

    /// Returns the existing node that equals the given one, or inserts it without simplification.
    pub(super) fn intern(&mut self, op: Op, args: &[NodeId], len: usize) -> NodeId {
        let serial = match op {
            Op::Variable => self.nodes.len() as u32,
            _ => 0,
        };
        let node = Node {
            op,
            args: Args::from(args),
            len,
            serial,
        };
        if let Some(index) = self.nodes.get_index_of(&node) {
            return NodeId::new(index);
        }
        let interval = self.infer_interval(&node);
        NodeId::new(self.nodes.insert_full(node, interval).0)
    }

    /// Creates a new input of `len` elements.
    pub(crate) fn variable(&mut self, len: usize) -> NodeId {
        self.intern(Op::Variable, &[], len)
    }

    pub(crate) fn scalar_constant(&mut self, value: f64) -> NodeId {
        self.intern(Op::Constant(Arc::new([value])), &[], 1)
    }

    /// A constant array. If all of `values` are equal, it is a broadcast scalar.
    pub(crate) fn constant(&mut self, values: impl Into<Arc<[f64]>>) -> NodeId {
        let values = values.into();
        let len = values.len();
        if len > 1 && values.iter().all(|&value| value == values[0]) {
            let value = self.scalar_constant(values[0]);
            return self.broadcast(value, len);
        }
        self.intern(Op::Constant(values), &[], len)
    }

    /// The argument of `id` if it is a broadcast, and otherwise `id`.
    pub(crate) fn strip_broadcast(&self, id: NodeId) -> NodeId {
        match self[id].op {
            Op::Broadcast => self[id].args[0],
            _ => id,
        }
    }

    /// The stored values of a constant, of which a broadcast scalar has only one.
    pub(crate) fn constant_values(&self, id: NodeId) -> Option<&Arc<[f64]>> {
        match &self[self.strip_broadcast(id)].op {
            Op::Constant(values) => Some(values),
            _ => None,
        }
    }

    pub(crate) fn is_constant(&self, id: NodeId) -> bool {
        self.constant_values(id).is_some()
    }

    /// The values of a constant, one for each element.
    pub(crate) fn values(&self, id: NodeId) -> Option<Cow<'_, [f64]>> {
        let values = self.constant_values(id)?;
        Some(if values.len() == self.len(id) {
            Cow::Borrowed(values)
        } else {
            vec![values[0]; self.len(id)].into()
        })
    }

    /// Like [`values`](Self::values), but the result does not borrow the graph.
    pub(crate) fn shared_values(&self, id: NodeId) -> Option<Arc<[f64]>> {
        match self.values(id)? {
            Cow::Borrowed(_) => self.constant_values(id).cloned(),
            Cow::Owned(values) => Some(values.into()),
        }
    }

    /// The value of a scalar constant, or of the broadcast of one.
    pub(crate) fn as_scalar_constant(&self, id: NodeId) -> Option<f64> {
        match **self.constant_values(id)? {
            [value] => Some(value),
            _ => None,
        }
    }

    /// The function and arguments of an elementwise node.
    pub(crate) fn as_map(&self, id: NodeId) -> Option<(Func, &[NodeId])> {
        match self[id].op {
            Op::Map(func) => Some((func, &self[id].args)),
            _ => None,
        }
    }

    /// Creates a simplified node of `len` elements for any operation.
    pub(crate) fn apply(&mut self, op: &Op, args: &[NodeId], len: usize) -> NodeId {
        match op {
            _ if len == 0 => self.constant([]),
            Op::Constant(values) => self.constant(values.clone()),
            Op::Variable => self.variable(len),
            Op::Reshape => args[0],
            Op::Map(func) => {
                let result = self.map(*func, args);
                self.broadcast(result, len)
            }
            Op::Broadcast => self.broadcast(args[0], len),
            Op::Sum => self.sum(args[0]),
            Op::Gather(indices) => self.gather(args[0], indices.clone()),
            Op::Scatter(indices) => self.scatter(args[0], indices.clone(), len),
            Op::Concat => self.concat(args),
            &Op::MatMul {
                rows,
                inner,
                columns,
            } => self.mat_mul(args[0], args[1], [rows, inner, columns]),
            Op::Scan(recurrence) => self.scan(recurrence, args, len),
            Op::DynamicGather if self.is_constant(args[1]) => {
                self.gather_by_constant(args[0], args[1])
            }
            _ => self.fold_or_intern(op.clone(), args, len),
        }
    }

    /// Evaluates `op` if all of `args` are constants, and otherwise interns it.
    pub(super) fn fold_or_intern(&mut self, op: Op, args: &[NodeId], len: usize) -> NodeId {
        if len == 0 {
            return self.constant([]);
        }
        if !args.iter().all(|&arg| self.is_constant(arg)) {
            return self.intern(op, args, len);
        }
        let result = self.fold_constants(&op, args, len);
        self.constant(result)
    }

    fn fold_constants(&self, op: &Op, args: &[NodeId], len: usize) -> Arc<[f64]> {
        let mut result: Arc<[f64]> = std::iter::repeat_n(0.0, len).collect();
        let values: SmallVec<_, 3> = args.iter().filter_map(|&arg| self.values(arg)).collect();
        let slices: SmallVec<&[f64], 3> = values.iter().map(|values| &**values).collect();
        evaluate_op(op, &slices, Arc::make_mut(&mut result), &mut Vec::new());
        result
    }

    /// The nodes that are reachable from `roots`, in topological order. The search does not visit
    /// the arguments of a node for which `should_descend` is false.
    pub(crate) fn reachable(
        &self,
        roots: &[NodeId],
        mut should_descend: impl FnMut(NodeId) -> bool,
    ) -> Vec<NodeId> {
        let mut visited = FxHashSet::with_capacity_and_hasher(32, FxBuildHasher);
        let mut nodes: Vec<NodeId> = roots
            .iter()
            .copied()
            .filter(|&root| visited.insert(root))
            .collect();
        let mut next_index = 0;
        while let Some(&id) = nodes.get(next_index) {
            if should_descend(id) {
                nodes.extend(self[id].args.iter().filter(|&&arg| visited.insert(arg)));
            }
            next_index += 1;
        }
        nodes.sort_unstable();
        nodes
    }

    /// Returns `sources`, and the nodes reachable from `roots` that depend on any of them.
    pub(crate) fn find_dependents(
        &self,
        roots: &[NodeId],
        sources: impl IntoIterator<Item = NodeId>,
    ) -> FxHashSet<NodeId> {
        self.find_dependents_among(&self.reachable(roots, |_| true), sources)
    }

    /// Like [`find_dependents`](Self::find_dependents), for `nodes` in topological order.
    pub(super) fn find_dependents_among(
        &self,
        nodes: &[NodeId],
        sources: impl IntoIterator<Item = NodeId>,
    ) -> FxHashSet<NodeId> {
        let mut dependents: FxHashSet<NodeId> = sources.into_iter().collect();
        for &id in nodes {
            if self[id].args.iter().any(|arg| dependents.contains(arg)) {
                dependents.insert(id);
            }
        }
        dependents
    }

    /// Rebuilds `roots` bottom-up, and returns the new roots. `rule` receives each original node
    /// with its rewritten arguments, and may return a replacement for it.
    pub(crate) fn rewrite(
        &mut self,
        roots: &[NodeId],
        mut rule: impl FnMut(&mut Self, NodeId, &[NodeId]) -> Option<NodeId>,
    ) -> Vec<NodeId> {
        let mut replacements = FxHashMap::default();
        for id in self.reachable(roots, |_| true) {
            let args: Args = self[id]
                .args
                .iter()
                .map(|arg| *replacements.get(arg).unwrap_or(arg))
                .collect();
            if let Some(replacement) = rule(self, id, &args) {
                replacements.insert(id, replacement);
            } else if args != self[id].args {
                let op = self[id].op.clone();
                let len = self.len(id);
                replacements.insert(id, self.apply(&op, &args, len));
            }
        }
        roots
            .iter()
            .map(|root| *replacements.get(root).unwrap_or(root))
            .collect()
    }

    /// Copies `roots` from the scalar graph `source` into this graph. `copies` maps the nodes of
    /// `source` to their copies, and must already hold its variables, which it may map to vectors.
    pub(super) fn inline(
        &mut self,
        source: &Graph,
        roots: &[NodeId],
        copies: &mut FxHashMap<NodeId, NodeId>,
    ) -> Vec<NodeId> {
        for id in source.reachable(roots, |id| !copies.contains_key(&id)) {
            if !copies.contains_key(&id) {
                let args: Args = source[id].args.iter().map(|arg| copies[arg]).collect();
                let copy = match &source[id].op {
                    Op::Map(func) => self.map(*func, &args),
                    op => self.apply(op, &args, 1),
                };
                copies.insert(id, copy);
            }
        }
        roots.iter().map(|id| copies[id]).collect()
    }
}
