//! Compiles scans and ODEs. Their bodies are scalar, and have persistent slots of their own.

use std::sync::Arc;

use super::allocate::Allocator;
use super::fuse::{Inputs, NodeKind, fuse_graph};
use super::program::{
    ElementwiseOp, Instruction, Layout, LinearScan, Ode, Operand, Scan, SequenceSlots, StateSlots,
};
use crate::ir::{Body, Func, Recurrence, System};

/// The compiled body of a scan, or the right-hand side of an ODE.
struct CompiledBody {
    ops: Vec<ElementwiseOp>,
    states: Vec<StateSlots>,
}

impl CompiledBody {
    /// Compiles `body`, which reads its inputs from `input_slots`. The first operands of `args` are
    /// the initial states.
    fn new(
        allocator: &mut Allocator,
        body: &Body,
        input_slots: &[usize],
        args: &[Operand],
    ) -> Self {
        let inputs = Inputs {
            active: &body.inputs,
            fixed: &[],
        };
        let fused = fuse_graph(&mut body.graph.clone(), inputs, &body.outputs);
        let mut slots = input_slots.to_vec();
        let mut ops = Vec::new();
        for node in &fused.nodes[input_slots.len()..] {
            let slot = match &node.kind {
                NodeKind::Map(func) => {
                    let out = allocator.allocate_persistent(1);
                    let mut operands = Vec::new();
                    for &arg in &node.args {
                        operands.push(Operand {
                            slot: slots[arg],
                            len: 1,
                        });
                    }
                    ops.push(ElementwiseOp::new(*func, out, &operands));
                    out
                }
                NodeKind::Constant(values) => allocator.allocate_constant(1, values.clone()),
                kind => unreachable!("a body must be elementwise, got {kind:?}"),
            };
            slots.push(slot);
        }
        let mut states = Vec::new();
        for (index, &output) in fused.outputs.iter().enumerate() {
            states.push(StateSlots {
                initial: args[index].slot,
                current: slots[index],
                result: slots[output],
            });
        }
        Self { ops, states }
    }

    /// Matches the body against `next = factor * state + addend`.
    fn match_linear(&self, allocator: &mut Allocator) -> Option<LinearSlots> {
        let ([op], [state]) = (&*self.ops, &*self.states) else {
            return None;
        };
        let one = allocator.allocate_constant(1, Arc::new([1.0]));
        let [a, b, c, ..] = op.args.map(|slot| slot as usize);
        let other = if a == state.current { b } else { a };
        let (factor, addend) = match op.func {
            Func::MulAdd => (other, c),
            Func::Add => (one, other),
            _ => return None,
        };
        let is_linear =
            [a, b].contains(&state.current) && ![factor, addend].contains(&state.current);
        is_linear.then_some(LinearSlots { factor, addend })
    }
}

/// The slots from which a linear body reads its coefficients.
#[derive(Clone, Copy)]
struct LinearSlots {
    factor: usize,
    addend: usize,
}

/// A compiled scan, from which an instruction is built for each tile.
pub(super) struct CompiledScan {
    body: CompiledBody,
    /// The slot from which the body reads each argument.
    input_slots: Vec<usize>,
    linear: Option<LinearSlots>,
    is_reversed: bool,
}

impl CompiledScan {
    pub(super) fn new(
        allocator: &mut Allocator,
        recurrence: &Recurrence,
        args: &[Operand],
    ) -> Self {
        let state_count = recurrence.body.outputs.len();
        let mut input_slots = Vec::new();
        for (index, arg) in args.iter().enumerate() {
            let changes_each_step = index < state_count || arg.len > 1;
            input_slots.push(if changes_each_step {
                allocator.allocate_persistent(1)
            } else {
                arg.slot
            });
        }
        let body = CompiledBody::new(allocator, &recurrence.body, &input_slots, args);
        Self {
            linear: body.match_linear(allocator),
            body,
            input_slots,
            is_reversed: recurrence.is_reversed,
        }
    }

    /// Builds the instruction for the next tile. Each tile leaves the last value of a state in its
    /// `current` slot, and the next tile starts from there.
    pub(super) fn build_next_tile(
        &mut self,
        layout: Layout,
        args: &[Operand],
        out: Operand,
    ) -> Instruction {
        let states = self.body.states.clone();
        for state in &mut self.body.states {
            state.initial = state.current;
        }
        let step_count = out.len / states.len();
        let mut sequences = Vec::new();
        for (arg, &current) in args.iter().zip(&self.input_slots) {
            if arg.len > 1 {
                sequences.push(SequenceSlots {
                    source: arg.slot,
                    current,
                });
            }
        }
        let Some(linear) = self.linear else {
            return Instruction::Scan(Box::new(Scan {
                layout,
                step_count,
                is_reversed: self.is_reversed,
                body: self.body.ops.clone(),
                states,
                sequences,
                out: out.slot,
            }));
        };
        let find_source = |slot| match sequences.iter().find(|sequence| sequence.current == slot) {
            Some(sequence) => Operand {
                slot: sequence.source,
                len: step_count,
            },
            None => Operand { slot, len: 1 },
        };
        Instruction::LinearScan(Box::new(LinearScan {
            layout,
            step_count,
            is_reversed: self.is_reversed,
            state: states[0],
            factor: find_source(linear.factor),
            addend: find_source(linear.addend),
            out: out.slot,
        }))
    }
}

/// Compiles an ODE solve. `args` are those of `Op::Ode`.
pub(super) fn compile_ode(
    allocator: &mut Allocator,
    layout: Layout,
    system: &System,
    args: &[Operand],
    out: Operand,
) -> Instruction {
    let component_count = system.body.outputs.len();
    let [parameters @ .., initial_time, output_times] = &args[component_count..] else {
        unreachable!("the last arguments of an ODE are its initial time and its output times");
    };
    let current_time = allocator.allocate_persistent(1);
    let mut input_slots = Vec::new();
    for _ in 0..component_count {
        input_slots.push(allocator.allocate_persistent(1));
    }
    for parameter in parameters {
        input_slots.push(parameter.slot);
    }
    input_slots.push(current_time);
    let body = CompiledBody::new(allocator, &system.body, &input_slots, args);
    Instruction::Ode(Box::new(Ode {
        layout,
        solver: system.build_solver(output_times.len),
        body: body.ops,
        components: body.states,
        initial_time: initial_time.slot,
        output_times: output_times.slot,
        current_time,
        out: out.slot,
    }))
}
