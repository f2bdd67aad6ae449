//! Scalarization: converts the expressions that a closure built from placeholders to a `Body` of
//! scalar operations.

use rustc_hash::FxHashMap;

use super::{Expr, NodeKey};
use crate::ir::{Args, Body, Func, Graph, NodeId, Op};

/// The maximum number of scalar operations in a body. It is a heuristic that bounds compile time
/// and memory.
pub(super) const MAX_OPERATION_COUNT: usize = 1_000_000;

#[derive(Default)]
pub(super) struct Scalarizer {
    graph: Graph,
    inputs: Vec<NodeId>,
    /// The expression outside the body that is passed to each of `inputs`.
    args: Vec<Expr>,
    /// The scalar nodes of each expression that depends on a placeholder.
    scalarized: FxHashMap<NodeKey, Vec<NodeId>>,
    /// The input for each element that the closure captured, by expression and flat index.
    captured: FxHashMap<(NodeKey, usize), NodeId>,
}

impl Scalarizer {
    fn add_input(&mut self, arg: Expr) -> NodeId {
        let id = self.graph.variable(1);
        self.inputs.push(id);
        self.args.push(arg);
        id
    }

    /// Adds an input to the body for each element of `placeholder`. `build_arg` maps the element's
    /// flat index to the argument that is passed to that input.
    pub(super) fn add_placeholder(
        &mut self,
        placeholder: &Expr,
        build_arg: impl Fn(usize) -> Expr,
    ) {
        let elements = (0..placeholder.size())
            .map(|index| self.add_input(build_arg(index)))
            .collect();
        self.scalarized.insert(placeholder.key(), elements);
    }

    /// Builds the body that computes `results`, and returns it with its arguments. Returns `None`
    /// if an operation has no scalar form, or if the body exceeds [`MAX_OPERATION_COUNT`].
    pub(super) fn build_body(mut self, results: &[Expr]) -> Option<(Body, Vec<Expr>)> {
        let mut operation_count = 0usize;
        for expr in Expr::post_order(results, |expr| !expr.is_constant()) {
            let is_scalarized = |arg: &Expr| self.scalarized.contains_key(&arg.key());
            if !expr.args().iter().any(is_scalarized) {
                continue;
            }
            let operations_per_element = match expr.op() {
                Ok(Op::MatMul { inner, .. }) => *inner,
                _ => 1,
            };
            operation_count =
                operation_count.saturating_add(expr.size().saturating_mul(operations_per_element));
            if operation_count > MAX_OPERATION_COUNT {
                return None;
            }
            let elements = self.scalarize_node(expr)?;
            self.scalarized.insert(expr.key(), elements);
        }
        let outputs = results
            .iter()
            .flat_map(|result| self.resolve_elements(result))
            .collect();
        let body = Body {
            graph: self.graph,
            inputs: self.inputs,
            outputs,
        };
        Some((body, self.args))
    }

    /// The scalar node for element `index` of `expr`. A scalar `expr` is broadcast. An element that
    /// is computed outside the closure becomes a new input.
    fn resolve_element(&mut self, expr: &Expr, index: usize) -> NodeId {
        let index = index.min(expr.size() - 1);
        if let Some(elements) = self.scalarized.get(&expr.key()) {
            return elements[index];
        }
        if let Some(values) = expr.literal() {
            return self.graph.scalar_constant(values[index]);
        }
        if let Some(&id) = self.captured.get(&(expr.key(), index)) {
            return id;
        }
        let id = self.add_input(expr.element(index));
        self.captured.insert((expr.key(), index), id);
        id
    }

    fn resolve_elements(&mut self, expr: &Expr) -> Vec<NodeId> {
        (0..expr.size())
            .map(|index| self.resolve_element(expr, index))
            .collect()
    }

    /// Expands the operation of `expr` to scalar nodes. Returns `None` if it has no scalar form.
    fn scalarize_node(&mut self, expr: &Expr) -> Option<Vec<NodeId>> {
        let args = expr.args();
        let element_indices = 0..expr.size();
        Some(match expr.op().ok()? {
            Op::Reshape | Op::Concat => args
                .iter()
                .flat_map(|arg| self.resolve_elements(arg))
                .collect(),
            Op::Map(func) => {
                let map_element = |index| {
                    let args: Args = args
                        .iter()
                        .map(|arg| self.resolve_element(arg, index))
                        .collect();
                    self.graph.map(*func, &args)
                };
                element_indices.map(map_element).collect()
            }
            Op::Gather(indices) => indices
                .iter()
                .map(|&index| self.resolve_element(&args[0], index as usize))
                .collect(),
            Op::Sum => {
                let terms = self.resolve_elements(&args[0]);
                vec![self.graph.add_all(&terms)]
            }
            Op::ReduceMax => {
                let maximum = self
                    .resolve_elements(&args[0])
                    .into_iter()
                    .reduce(|a, b| self.graph.map(Func::Max, &[a, b]))?;
                vec![self.graph.unary(Func::Detach, maximum)]
            }
            Op::Scatter(indices) => {
                let mut sums = vec![self.graph.scalar_constant(0.0); expr.size()];
                for (&index, term) in indices.iter().zip(self.resolve_elements(&args[0])) {
                    sums[index as usize] = self.graph.add(sums[index as usize], term);
                }
                sums
            }
            &Op::MatMul { inner, columns, .. } => {
                let zero = self.graph.scalar_constant(0.0);
                let product_element = |index| {
                    (0..inner).fold(zero, |sum, term| {
                        let a = self.resolve_element(&args[0], index / columns * inner + term);
                        let b = self.resolve_element(&args[1], term * columns + index % columns);
                        let product = self.graph.mul(a, b);
                        self.graph.add(product, sum)
                    })
                };
                element_indices.map(product_element).collect()
            }
            _ => return None,
        })
    }
}
