//! Graph nodes, and the structural equality and hash by which they are interned.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Op;

/// The maximum number of elements of a constant or an index list that are hashed. It is a
/// heuristic that trades the time to hash large data against collisions.
const MAX_HASHED_ELEMENTS: usize = 32;

/// The index of a node in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(u32);

impl NodeId {
    pub(super) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) type Args = SmallVec<NodeId, 4>;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub op: Op,
    pub args: Args,
    /// The number of elements in the node's value.
    pub len: usize,
    /// Distinguishes variables, which would otherwise be equal. It is zero for other nodes.
    pub(super) serial: u32,
}

/// At most `MAX_HASHED_ELEMENTS` evenly spaced elements of `items`.
fn subsample<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len() / MAX_HASHED_ELEMENTS + 1)
}

impl Hash for Node {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (discriminant(&self.op), self.len, self.serial).hash(state);
        for arg in &self.args {
            arg.hash(state);
        }
        match &self.op {
            Op::Constant(values) => {
                // Round numbers differ only in their high bits, which a multiplicative hash mixes
                // poorly, so those bits are rotated to the low end.
                for value in subsample(values) {
                    value.to_bits().rotate_left(24).hash(state);
                }
            }
            Op::Gather(indices) | Op::Scatter(indices) => {
                for index in subsample(indices) {
                    index.hash(state);
                }
            }
            Op::Map(func) => func.hash(state),
            _ => {}
        }
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len
            && self.serial == other.serial
            && self.args == other.args
            && is_same_op(&self.op, &other.op)
    }
}

impl Eq for Node {}

/// Compares the operations of two nodes of equal length. Constants are compared by their bits, and
/// bodies and custom operations by address.
fn is_same_op(left: &Op, right: &Op) -> bool {
    match (left, right) {
        (Op::Constant(a), Op::Constant(b)) => {
            Arc::ptr_eq(a, b) || std::iter::zip(&**a, &**b).all(|(a, b)| a.to_bits() == b.to_bits())
        }
        (Op::Gather(a), Op::Gather(b)) | (Op::Scatter(a), Op::Scatter(b)) => a == b,
        (Op::Map(a), Op::Map(b)) => a == b,
        (
            Op::MatMul { rows, inner, .. },
            Op::MatMul {
                rows: other_rows,
                inner: other_inner,
                ..
            },
        ) => rows == other_rows && inner == other_inner,
        (Op::Scan(a), Op::Scan(b)) => Arc::ptr_eq(a, b),
        (Op::Ode(a), Op::Ode(b)) => Arc::ptr_eq(a, b),
        (Op::Call(a), Op::Call(b)) | (Op::CallAdjoint(a), Op::CallAdjoint(b)) => Arc::ptr_eq(a, b),
        _ => discriminant(left) == discriminant(right),
    }
}
