//! Primitives that rearrange and reduce elements. They only build nodes; callers check shapes.

use super::{Expr, Shape};
use crate::ir::Op;

/// The sum of all the elements.
pub fn sum(x: impl Into<Expr>) -> Expr {
    Expr::node(Op::Sum, &[&x.into()], Shape::default())
}

impl Expr {
    /// A new node with the same elements, in a `shape` of the same size.
    pub(crate) fn reshape(&self, shape: Shape) -> Expr {
        debug_assert!(self.error().is_some() || shape.size() == self.size());
        Expr::node(Op::Reshape, &[self], shape)
    }

    /// The elements at the flat `indices`, whose count must be the size of `shape`.
    pub(crate) fn gather(&self, indices: impl IntoIterator<Item = usize>, shape: Shape) -> Expr {
        Expr::node(
            Op::Gather(indices.into_iter().map(|index| index as u32).collect()),
            &[self],
            shape,
        )
    }

    /// The scalar at `flat_index`.
    pub(super) fn element(&self, flat_index: usize) -> Expr {
        self.gather([flat_index], Shape::default())
    }

    /// Adds each element into an array of zeros of `shape`, at its entry of the flat `indices`.
    pub(crate) fn scatter(&self, indices: impl IntoIterator<Item = usize>, shape: Shape) -> Expr {
        Expr::node(
            Op::Scatter(indices.into_iter().map(|index| index as u32).collect()),
            &[self],
            shape,
        )
    }

    /// The elements at flat `indices` that are computed at run time, in the shape of `indices`.
    pub(crate) fn dynamic_gather(&self, indices: &Expr) -> Expr {
        Expr::node(Op::DynamicGather, &[self, indices], indices.shape().clone())
    }

    /// Concatenates the elements of `parts`, whose total size must be that of `shape`.
    pub(crate) fn concatenate(parts: &[&Expr], shape: Shape) -> Expr {
        Expr::node(Op::Concat, parts, shape)
    }

    /// The maximum element, treated as a constant by differentiation.
    pub(crate) fn reduce_max(&self) -> Expr {
        Expr::node(Op::ReduceMax, &[self], Shape::default())
    }
}
