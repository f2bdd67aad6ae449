//! Partial application of a compiled function.

use crate::exec::{Evaluator, Function};
use crate::math::quadrature::Nodes;

/// A compiled function whose trailing inputs are fixed at the arguments of one event.
pub(super) struct PartialApplication {
    evaluator: Evaluator,
    /// The free inputs, followed by the fixed ones.
    inputs: Vec<f64>,
    free_count: usize,
}

impl PartialApplication {
    pub fn new(function: &Function, free_count: usize) -> Self {
        Self {
            evaluator: function.create_evaluator(),
            inputs: vec![0.0; free_count],
            free_count,
        }
    }

    /// Fixes the trailing inputs at the concatenation of `args`.
    pub fn bind_args(&mut self, args: &[&[f64]]) {
        self.inputs.truncate(self.free_count);
        for values in args {
            self.inputs.extend_from_slice(values);
        }
    }

    pub fn evaluate(&mut self, free_inputs: &[f64]) -> &[f64] {
        self.inputs[..self.free_count].copy_from_slice(free_inputs);
        self.evaluator.run(&self.inputs)
    }

    /// Evaluates a function that has one free input and one output for each quadrature node.
    pub fn evaluate_nodes(&mut self, points: &Nodes) -> Nodes {
        let values = self.evaluate(points);
        std::array::from_fn(|index| values[index])
    }
}
