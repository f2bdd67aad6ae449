//! The back end: compiles an IR graph to a straight-line program, and interprets it with no
//! allocation.
//!
//! The compiler's stages are `fuse`, `schedule` and `codegen`, which uses `allocate` and `body`.
//! The `interpreter` runs the resulting `program` by calling the `kernels`.
//!
//! A program has one of two layouts. `Single` evaluates one point, with consecutive elements of a
//! vector in the SIMD lanes. `Batch` evaluates one point in each lane, which fills the lanes even
//! for scalars and recurrences.

mod allocate;
mod body;
mod codegen;
mod cost;
mod display;
mod fuse;
mod interpreter;
mod kernels;
mod program;
mod schedule;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;
use std::sync::Arc;

use fearless_simd::Level;

use crate::Result;
use crate::expr::{Expr, ExprLowering};
use crate::ir::{Graph, NodeId};
use crate::math::simd::{AlignedBuffer, Pack, dispatch};
pub(crate) use fuse::Inputs;
use kernels::fallback::Scratch;
pub(crate) use program::Layout;
use program::Program;

/// A compiled function. Cloning is cheap, and `Display` lists its instructions.
#[derive(Clone, Debug)]
pub(crate) struct Function {
    program: Arc<Program>,
    cost: f64,
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.program.fmt(f)
    }
}

impl Function {
    /// Compiles `outputs` as a function of the variables `inputs`, for one point at a time.
    pub(crate) fn new(inputs: &[Expr], outputs: &[Expr]) -> Result<Self> {
        let mut importer = ExprLowering::new();
        let active: Vec<NodeId> = inputs
            .iter()
            .map(|input| importer.bind_new_variable(input))
            .collect();
        let outputs = outputs
            .iter()
            .map(|output| importer.lower(output))
            .collect::<Result<Vec<NodeId>>>()?;
        Ok(Self::compile(
            &mut importer.graph,
            Inputs {
                active: &active,
                fixed: &[],
            },
            &outputs,
            Layout::Single,
        ))
    }

    /// Compiles a function whose outputs are `scalar`, then its gradient with respect to each of
    /// `inputs`.
    pub(crate) fn with_gradient(inputs: &[Expr], scalar: &Expr) -> Result<Self> {
        let mut importer = ExprLowering::new();
        let active: Vec<NodeId> = inputs
            .iter()
            .map(|input| importer.bind_new_variable(input))
            .collect();
        let scalar = importer.lower(scalar)?;
        let (value, mut outputs) = importer.graph.value_and_gradient(scalar, &active)?;
        outputs.insert(0, value);
        Ok(Self::compile(
            &mut importer.graph,
            Inputs {
                active: &active,
                fixed: &[],
            },
            &outputs,
            Layout::Single,
        ))
    }

    pub(crate) fn compile(
        graph: &mut Graph,
        inputs: Inputs,
        outputs: &[NodeId],
        layout: Layout,
    ) -> Self {
        let program = codegen::generate_program(&fuse::fuse_graph(graph, inputs, outputs), layout);
        Self {
            cost: cost::estimate_program(&program),
            program: Arc::new(program),
        }
    }

    /// The estimated cost of one run, in roughly nanoseconds. It is the same on every machine.
    pub(crate) fn cost(&self) -> f64 {
        self.cost
    }

    /// The part of the cost that a batch spends on one point at a time.
    pub(crate) fn fallback_cost(&self) -> f64 {
        cost::estimate_fallbacks(&self.program)
    }

    /// The size in bytes of the memory that each evaluator owns.
    pub(crate) fn memory_size(&self) -> usize {
        self.program.pack_count.saturating_mul(size_of::<Pack>())
    }

    /// Creates an evaluator that uses the best instruction set of this CPU.
    pub(crate) fn create_evaluator(&self) -> Evaluator {
        self.create_evaluator_for(Level::new())
    }

    /// Creates an evaluator that uses the instruction set `level`.
    pub(crate) fn create_evaluator_for(&self, level: Level) -> Evaluator {
        let mut memory = AlignedBuffer::zeros(self.program.pack_count);
        for constant in &self.program.constants {
            self.program
                .layout
                .store_uniform(&mut memory[constant.slot..], &constant.values);
        }
        Evaluator {
            program: self.program.clone(),
            level,
            memory,
            scratch: Scratch::default(),
            outputs: Vec::new(),
        }
    }
}

/// A compiled function, with the memory to run it.
#[derive(Clone, Debug)]
pub(crate) struct Evaluator {
    program: Arc<Program>,
    level: Level,
    memory: AlignedBuffer,
    scratch: Scratch,
    outputs: Vec<f64>,
}

impl Evaluator {
    /// Sets the fixed inputs from their concatenated `values`. In a batch, every lane gets the
    /// same.
    pub(crate) fn set_fixed_inputs(&mut self, mut values: &[f64]) {
        for input in &self.program.fixed_inputs {
            let (input_values, rest) = values.split_at(input.len);
            self.program
                .layout
                .store_uniform(&mut self.memory[input.slot..], input_values);
            values = rest;
        }
    }

    /// Returns the concatenated outputs for the concatenated active `inputs`. In a batch, each
    /// element is a whole `Pack`.
    pub(crate) fn run(&mut self, inputs: &[f64]) -> &[f64] {
        let mut outputs = std::mem::take(&mut self.outputs);
        outputs.resize(self.program.output_len * self.program.layout.width(), 0.0);
        self.run_into(inputs, &mut outputs);
        self.outputs = outputs;
        &self.outputs
    }

    /// Like `run`, but writes to `outputs`.
    pub(crate) fn run_into(&mut self, inputs: &[f64], outputs: &mut [f64]) {
        self.execute(inputs, 0, outputs);
    }

    /// Returns the first output, which must be a scalar, and writes the others to `rest`.
    #[inline]
    pub(crate) fn run_split(&mut self, inputs: &[f64], rest: &mut [f64]) -> f64 {
        self.execute(inputs, 1, rest);
        self.memory[self.program.outputs[0].slot][0]
    }

    fn execute(&mut self, inputs: &[f64], first_output: usize, outputs: &mut [f64]) {
        let program = &*self.program;
        let memory = &mut *self.memory;
        let scratch = &mut self.scratch;
        dispatch!(self.level, simd => {
            interpreter::read_inputs(program, inputs, memory);
            interpreter::run_instructions(simd, &program.instructions, memory, scratch);
            let operands = &program.outputs[first_output..];
            interpreter::write_outputs(operands, program.layout, memory, outputs);
        });
    }
}
