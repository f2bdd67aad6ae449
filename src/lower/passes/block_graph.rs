//! The unit on which the passes operate.

use std::fmt;
use std::ops::Range;

use crate::ir::{Graph, Listing, NodeId};

/// The log density of one block of latents, conditional on the rest of the state.
#[derive(Clone, Default)]
pub(in crate::lower) struct BlockGraph {
    pub graph: Graph,
    /// The log density is the sum of all the elements of these nodes.
    pub terms: Vec<NodeId>,
    /// The terms of the whole model, including those that the block does not use.
    pub model_terms: Vec<NodeId>,
    /// The variables that the block's kernel updates.
    pub active_inputs: Vec<NodeId>,
    /// The variables on which the block is conditioned.
    pub fixed_inputs: Vec<NodeId>,
    /// The parts of the state whose concatenation is the value of `fixed_inputs`.
    pub fixed_ranges: Vec<Range<usize>>,
    /// Whether some latent of the model is outside the block.
    pub has_fixed_latents: bool,
    /// Whether the model calls a black box.
    pub has_black_boxes: bool,
    /// Set if `terms` are a fast path.
    pub fallback: Option<Fallback>,
}

#[derive(Clone)]
pub(in crate::lower) struct Fallback {
    /// The terms with all of their branches.
    pub terms: Vec<NodeId>,
    /// A scalar that is nonzero where the fast path does not apply.
    pub trigger: NodeId,
}

impl fmt::Debug for BlockGraph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut listing = Listing::new(&self.graph, &self.terms);
        for (prefix, inputs) in [
            ("active", &self.active_inputs),
            ("fixed", &self.fixed_inputs),
        ] {
            let names = (0..).map(|index| format!("{prefix}{index}"));
            listing = listing.with_inputs(inputs.iter().copied().zip(names));
        }
        write!(f, "{listing}")
    }
}
