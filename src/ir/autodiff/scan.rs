//! The adjoint of a scan: backpropagation through time.
//!
//! The adjoints of the states follow a linear recurrence in the opposite direction. Only that
//! recurrence is sequential. Its coefficients, and the gradients of the per-step inputs, are
//! computed for all steps at once from the stored histories.

use std::iter::zip;

use rustc_hash::FxHashMap;

use super::{Singularities, build_jacobian};
use crate::Result;
use crate::ir::{Body, Graph, NodeId, Recurrence};

/// A scan's body, evaluated for all steps at once in the enclosing graph.
struct VectorizedBody {
    body: Body,
    /// Maps nodes of `body` to the vectors of their values at each step.
    copies: FxHashMap<NodeId, NodeId>,
    step_count: usize,
    is_reversed: bool,
}

impl VectorizedBody {
    fn new(graph: &mut Graph, scan: NodeId, recurrence: &Recurrence) -> Self {
        let body = recurrence.body.clone();
        let step_count = graph.len(scan) / body.outputs.len();
        let mut inputs = graph[scan].args.to_vec();
        let mut copies = FxHashMap::default();
        for (state_index, &output) in body.outputs.iter().enumerate() {
            // The state that a step reads is the result of the previous step.
            let history = graph.chunk(scan, state_index, step_count);
            let initial_state = inputs[state_index];
            inputs[state_index] =
                shift_sequence(graph, history, initial_state, !recurrence.is_reversed);
            if body.graph.as_map(output).is_some() {
                copies.insert(output, history);
            }
        }
        copies.extend(zip(body.inputs.iter().copied(), inputs));
        Self {
            body,
            copies,
            step_count,
            is_reversed: recurrence.is_reversed,
        }
    }

    /// The values of the body's node `id` at each step, or a scalar if they are all equal.
    fn inline_node(&mut self, graph: &mut Graph, id: NodeId) -> NodeId {
        graph.inline(&self.body.graph, &[id], &mut self.copies)[0]
    }

    /// The total adjoint of each state at each step, given the adjoint `gradient` of the result.
    fn build_adjoint_scan(
        &mut self,
        graph: &mut Graph,
        gradient: NodeId,
        singularities: Singularities,
    ) -> Result<NodeId> {
        let state_count = self.body.outputs.len();
        let zero = graph.scalar_constant(0.0);
        // The inputs are the adjoint states, the direct adjoints, and then the Jacobian's entries.
        let mut adjoint_body = Body::with_inputs(2 * state_count);
        adjoint_body.outputs = adjoint_body.inputs[state_count..].to_vec();
        let mut args = vec![zero; state_count];
        for state_index in 0..state_count {
            args.push(graph.chunk(gradient, state_index, self.step_count));
        }
        let states = self.body.inputs[..state_count].to_vec();
        let jacobian = build_jacobian(&mut self.body, &states, singularities)?;
        for (output_index, row) in jacobian.iter().enumerate() {
            for (state_index, entry) in row.iter().enumerate() {
                let Some(entry) = *entry else { continue };
                let entry = self.inline_node(graph, entry);
                args.push(if graph.len(entry) == 1 {
                    entry
                } else {
                    shift_sequence(graph, entry, zero, self.is_reversed)
                });
                let coefficient = adjoint_body.add_input();
                let Body {
                    graph,
                    inputs,
                    outputs,
                } = &mut adjoint_body;
                let product = graph.mul(coefficient, inputs[output_index]);
                outputs[state_index] = graph.add(product, outputs[state_index]);
            }
        }
        let recurrence = Recurrence {
            body: adjoint_body,
            is_reversed: !self.is_reversed,
        };
        Ok(graph.scan(&recurrence, &args, state_count * self.step_count))
    }
}

/// Shifts `sequence` by one step towards its end or its start, and fills the gap with `fill`.
fn shift_sequence(graph: &mut Graph, sequence: NodeId, fill: NodeId, towards_end: bool) -> NodeId {
    let len = graph.len(sequence);
    if towards_end {
        let head = graph.slice(sequence, 0..len - 1);
        graph.concat(&[fill, head])
    } else {
        let tail = graph.slice(sequence, 1..len);
        graph.concat(&[tail, fill])
    }
}

impl Graph {
    /// The gradient for each argument of the scan `id`, whose own adjoint is `gradient`.
    pub(super) fn differentiate_scan(
        &mut self,
        id: NodeId,
        recurrence: &Recurrence,
        gradient: NodeId,
        singularities: Singularities,
    ) -> Result<Vec<Option<NodeId>>> {
        let mut vectorized = VectorizedBody::new(self, id, recurrence);
        let step_count = vectorized.step_count;
        let state_adjoints = vectorized.build_adjoint_scan(self, gradient, singularities)?;

        let body = &mut vectorized.body;
        let mut seeds = Vec::new();
        for (state_index, &output) in body.outputs.iter().enumerate() {
            let seed = body.graph.variable(1);
            seeds.push((output, seed));
            let state_adjoint = self.chunk(state_adjoints, state_index, step_count);
            vectorized.copies.insert(seed, state_adjoint);
        }
        let mut gradients = body.graph.pull_back(&seeds, &body.inputs, singularities)?;
        let first_step = if recurrence.is_reversed {
            step_count - 1
        } else {
            0
        };
        for (input_index, gradient) in gradients.iter_mut().enumerate() {
            let Some(gradient) = gradient else { continue };
            let per_step = vectorized.inline_node(self, *gradient);
            *gradient = self.broadcast(per_step, step_count);
            // An initial state is read only by the first step.
            if input_index < seeds.len() {
                *gradient = self.element(*gradient, first_step);
            }
        }
        Ok(gradients)
    }
}
