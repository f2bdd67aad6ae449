//! Reverse-mode automatic differentiation. A gradient consists of further nodes of the same graph,
//! so it is simplified and shares subexpressions with the value.

mod elementwise;
mod ode;
mod reverse;
mod scan;
mod singular;

pub(crate) use singular::Singularities;

use super::{Body, NodeId};
use crate::Result;

/// The gradient of the output with respect to one node.
#[derive(Clone, Copy)]
struct Adjoint {
    id: NodeId,
    /// Whether some elements may be zero because a `select` or an index discarded them. They must
    /// remain zero even where a partial derivative is NaN or infinite.
    is_masked: bool,
}

/// The derivative of each output of `body` with respect to each of `inputs`, or `None` where it is
/// structurally zero.
fn build_jacobian(
    body: &mut Body,
    inputs: &[NodeId],
    singularities: Singularities,
) -> Result<Vec<Vec<Option<NodeId>>>> {
    let one = body.graph.scalar_constant(1.0);
    body.outputs
        .iter()
        .map(|&output| {
            body.graph
                .pull_back(&[(output, one)], inputs, singularities)
        })
        .collect()
}
