//! `Expr`, a shared node of the expression graph.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Shape;
use crate::ir::Op;
use crate::{Error, Result};

/// A scalar or an array that may depend on a model's variables. Cloning is cheap.
///
/// Operators cannot return a `Result`, so an invalid operation returns an expression that carries
/// its error and source location. The error propagates to every dependent expression, and building
/// the model reports it.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    op: Result<Op>,
    args: SmallVec<Expr, 2>,
    shape: Shape,
    /// Whether this node or any of its transitive arguments is an `Op::Variable`.
    has_variable: bool,
}

/// The address of a node. It is unique only while the node is alive, so a map that outlives its
/// keys' owners must also store the `Expr`.
pub(crate) type NodeKey = usize;

impl Expr {
    /// Creates a node, or propagates the first error among `args`.
    #[track_caller]
    pub(crate) fn node(op: Op, args: &[&Expr], shape: Shape) -> Self {
        if let Some(failed) = args.iter().find(|arg| arg.error().is_some()) {
            return (*failed).clone();
        }
        let shape = match shape.check_size_limit() {
            Ok(shape) => shape,
            Err(error) => return Self::failed(error),
        };
        let has_variable = matches!(op, Op::Variable) || args.iter().any(|arg| arg.0.has_variable);
        let args = args.iter().map(|&arg| arg.clone()).collect();
        Self(Arc::new(Node {
            op: Ok(op),
            args,
            shape,
            has_variable,
        }))
    }

    /// An expression that carries `error`. The caller's source location is used if `error` has
    /// none.
    #[track_caller]
    pub fn failed(error: Error) -> Self {
        let op = Err(error.with_location(Location::caller()));
        Self(Arc::new(Node {
            op,
            args: SmallVec::new(),
            shape: Shape::default(),
            has_variable: false,
        }))
    }

    /// Calls `build`, and converts its error to a failed expression. An error in `args` is the root
    /// cause, so it is propagated without calling `build`.
    #[track_caller]
    pub(crate) fn try_build(args: &[&Expr], build: impl FnOnce() -> Result<Expr>) -> Self {
        if let Some(failed) = args.iter().find(|arg| arg.error().is_some()) {
            return (*failed).clone();
        }
        match build() {
            Ok(expr) => expr,
            Err(error) => Self::failed(error),
        }
    }

    /// A scalar constant. Unlike `Expr::from`, it accepts NaN.
    pub fn scalar(value: f64) -> Self {
        Self::constant([value], Shape::default())
    }

    /// A constant with row-major `values`, whose length must be the size of `shape`.
    pub(crate) fn constant(values: impl Into<Arc<[f64]>>, shape: Shape) -> Self {
        let values = values.into();
        debug_assert_eq!(values.len(), shape.size());
        Self::node(Op::Constant(values), &[], shape)
    }

    /// A free variable, distinct from every other, whose value is bound during lowering.
    #[track_caller]
    pub(crate) fn variable(shape: Shape) -> Self {
        Self::node(Op::Variable, &[], shape)
    }

    /// The shape of the value.
    pub fn shape(&self) -> &Shape {
        &self.0.shape
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.0.shape.size()
    }

    /// The size of the first axis, like `len` of the Rust data; 1 for a scalar.
    pub fn len(&self) -> usize {
        self.shape().dims().first().copied().unwrap_or(1)
    }

    /// Whether the first axis is empty.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Attributes the error that this expression carries, if any, to the variable `name`.
    pub(crate) fn in_variable(self, name: &str) -> Self {
        match self.error() {
            Some(error) => Self::failed(error.clone().in_variable(name)),
            None => self,
        }
    }

    /// The error that this expression carries, if any.
    pub fn error(&self) -> Option<&Error> {
        self.0.op.as_ref().err()
    }

    /// Whether the value depends only on data.
    pub fn is_constant(&self) -> bool {
        !self.0.has_variable
    }

    /// The values of an `Op::Constant` node. `None` for a computed node, even a constant one.
    pub(crate) fn literal(&self) -> Option<&[f64]> {
        match &self.0.op {
            Ok(Op::Constant(values)) => Some(values),
            _ => None,
        }
    }

    pub(crate) fn op(&self) -> Result<&Op> {
        self.0.op.as_ref().map_err(Error::clone)
    }

    pub(crate) fn args(&self) -> &[Expr] {
        &self.0.args
    }

    pub(crate) fn key(&self) -> NodeKey {
        Arc::as_ptr(&self.0).addr()
    }

    /// The nodes reachable from `roots`, each once and after its arguments. The traversal skips a
    /// node for which `should_visit` is false, and does not descend into its arguments.
    pub(crate) fn post_order<'a>(
        roots: impl IntoIterator<Item = &'a Expr>,
        mut should_visit: impl FnMut(&'a Expr) -> bool,
    ) -> Vec<&'a Expr> {
        Self::traverse_post_order(&mut roots.into_iter(), &mut should_visit)
    }

    /// The body of `post_order`. It is not generic, so that it is compiled once.
    fn traverse_post_order<'a>(
        roots: &mut dyn Iterator<Item = &'a Expr>,
        should_visit: &mut dyn FnMut(&'a Expr) -> bool,
    ) -> Vec<&'a Expr> {
        let mut order = Vec::new();
        let mut visited = FxHashSet::default();
        let mut stack = Vec::new();
        for root in roots {
            stack.push((root, false));
            while let Some((expr, is_expanded)) = stack.pop() {
                if is_expanded {
                    order.push(expr);
                } else if visited.insert(expr.key()) && should_visit(expr) {
                    stack.push((expr, true));
                    stack.extend(expr.args().iter().rev().map(|arg| (arg, false)));
                }
            }
        }
        order
    }
}

// The derived drop would recurse, and overflow the stack on a long chain of nodes.
impl Drop for Node {
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.args);
        while let Some(expr) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(expr.0) {
                pending.extend(node.args.drain(..));
            }
        }
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.error(), self.literal()) {
            (Some(error), _) => write!(f, "Expr({error:?})"),
            (_, Some([value])) => write!(f, "Expr({value})"),
            _ => write!(f, "Expr(shape {})", self.shape()),
        }
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}
