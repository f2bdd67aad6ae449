//! The layout of a chain's state: the coordinates of each latent in order of declaration, followed
//! by the centering parameters.

use std::ops::Range;

use super::angle::rotate_angle;
use super::reparam::SiteTransform;
use crate::expr::Expr;
use crate::ir::NodeId;

/// One latent's part of the state.
#[derive(Clone)]
pub(crate) struct Site {
    /// The indices of its coordinates in the state.
    pub range: Range<usize>,
    /// The variable of the graph that holds its coordinates.
    pub input: NodeId,
    pub transform: SiteTransform,
    /// For an angle, the rotation that follows the transform of its support.
    pub rotation: Option<Expr>,
}

impl Site {
    /// Applies the rotation, if there is one, to the result of the support's transform.
    pub(super) fn apply_rotation(&self, value: Expr) -> Expr {
        match &self.rotation {
            Some(rotation) => rotate_angle(&value, rotation),
            None => value,
        }
    }

    /// The inverse of [`apply_rotation`](Self::apply_rotation).
    pub(super) fn invert_rotation(&self, value: &Expr) -> Expr {
        match &self.rotation {
            Some(rotation) => rotate_angle(value, &-rotation),
            None => value.clone(),
        }
    }
}

/// A variable of the graph, and the part of the state that holds its value.
#[derive(Clone)]
pub(crate) struct StateInput {
    pub id: NodeId,
    pub range: Range<usize>,
}
