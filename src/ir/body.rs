//! The scalar functions that a `scan` iterates and an `ode` integrates.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Graph, NodeId, Op};
use crate::math::ode::{Dopri5, OdeOptions};

/// A function from scalars to scalars that has only elementwise nodes.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub graph: Graph,
    pub inputs: Vec<NodeId>,
    pub outputs: Vec<NodeId>,
}

/// The step of a scan.
#[derive(Debug)]
pub(crate) struct Recurrence {
    /// Maps the states, followed by the per-step inputs, to the next states.
    pub body: Body,
    /// Whether the steps run from the last to the first.
    pub is_reversed: bool,
}

/// A system of ordinary differential equations.
#[derive(Debug)]
pub(crate) struct System {
    /// The right-hand side, as a function of the components, the parameters and the time.
    pub body: Body,
    pub options: OdeOptions,
    /// The indices of the arguments whose forward sensitivities are appended to the components.
    /// Each adds as many components as the original system has.
    pub sensitivity_args: Vec<usize>,
}

impl System {
    /// A solver for `time_count` output times. Sensitivities are excluded from its error control.
    pub(crate) fn build_solver(&self, time_count: usize) -> Dopri5 {
        let component_count = self.body.outputs.len();
        Dopri5 {
            component_count,
            controlled_count: component_count / (1 + self.sensitivity_args.len()),
            output_count: time_count,
            options: self.options,
        }
    }
}

impl Body {
    /// A body with `input_count` inputs and no outputs.
    pub(super) fn with_inputs(input_count: usize) -> Self {
        let mut graph = Graph::default();
        let inputs = (0..input_count).map(|_| graph.variable(1)).collect();
        Self {
            graph,
            inputs,
            outputs: Vec::new(),
        }
    }

    pub(super) fn add_input(&mut self) -> NodeId {
        let input = self.graph.variable(1);
        self.inputs.push(input);
        input
    }

    /// The maximal subexpressions of the outputs that depend on none of the first `state_count`
    /// inputs, in topological order.
    fn find_state_independent_nodes(&self, state_count: usize) -> Vec<NodeId> {
        let graph = &self.graph;
        let mut depends_on_state = vec![false; graph.node_count()];
        for state in &self.inputs[..state_count] {
            depends_on_state[state.index()] = true;
        }
        let mut nodes = self.outputs.clone();
        for id in graph.reachable(&self.outputs, |_| true) {
            let args = &graph[id].args;
            if args.iter().any(|arg| depends_on_state[arg.index()]) {
                depends_on_state[id.index()] = true;
                nodes.extend(args);
            }
        }
        nodes.retain(|id| !depends_on_state[id.index()]);
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }
}

impl Graph {
    /// Creates a scan. Subexpressions that depend on no state are hoisted out of the body, and
    /// computed for all steps at once as vectors.
    pub(super) fn scan(&mut self, recurrence: &Recurrence, args: &[NodeId], len: usize) -> NodeId {
        let source = &recurrence.body;
        let state_count = source.outputs.len();
        let mut outer_copies: FxHashMap<NodeId, NodeId> = std::iter::zip(&source.inputs, args)
            .skip(state_count)
            .map(|(&input, &arg)| (input, arg))
            .collect();
        let hoisted_nodes = source.find_state_independent_nodes(state_count);
        let hoisted_values = self.inline(&source.graph, &hoisted_nodes, &mut outer_copies);

        let mut body = Body::with_inputs(state_count);
        let mut body_copies: FxHashMap<NodeId, NodeId> =
            std::iter::zip(source.inputs.iter().copied(), body.inputs.clone()).collect();
        let mut scan_args = args[..state_count].to_vec();
        for (id, value) in std::iter::zip(hoisted_nodes, hoisted_values) {
            let copy = match self.as_scalar_constant(value) {
                Some(constant) => body.graph.scalar_constant(constant),
                None => {
                    scan_args.push(self.strip_broadcast(value));
                    body.add_input()
                }
            };
            body_copies.insert(id, copy);
        }
        body.outputs = body
            .graph
            .inline(&source.graph, &source.outputs, &mut body_copies);
        let recurrence = Recurrence {
            body,
            is_reversed: recurrence.is_reversed,
        };
        self.fold_or_intern(Op::Scan(Arc::new(recurrence)), &scan_args, len)
    }
}
