//! The instruction dispatch loop, and the transfer of inputs and outputs.

use fearless_simd::Simd;

use super::kernels::fallback::{Scratch, run_fallback};
use super::kernels::{elementwise, indexing, matrix, recurrence, reduce};
use super::program::{Instruction, Layout, Operand, Program};
use crate::math::simd::{LANES, Pack, SimdVector, vectorize};

/// Fills `to` from the start of `from`, with no call to `memcpy` for one value or one pack.
#[inline(always)]
fn copy_values(from: &[f64], to: &mut [f64]) {
    match (from.first_chunk::<LANES>(), to.len()) {
        (_, 1) => to[0] = from[0],
        (Some(pack), LANES) => to.copy_from_slice(pack),
        (_, len) => to.copy_from_slice(&from[..len]),
    }
}

#[inline(always)]
pub(super) fn read_inputs(program: &Program, mut inputs: &[f64], memory: &mut [Pack]) {
    for input in &program.active_inputs {
        let len = input.len * program.layout.width();
        if len == 1 {
            memory[input.slot] = [inputs[0]; LANES];
        } else {
            copy_values(inputs, &mut memory[input.slot..].as_flattened_mut()[..len]);
        }
        inputs = &inputs[len..];
    }
}

#[inline(always)]
pub(super) fn write_outputs(
    operands: &[Operand],
    layout: Layout,
    memory: &[Pack],
    mut outputs: &mut [f64],
) {
    for operand in operands {
        let (output, rest) = outputs.split_at_mut(operand.len * layout.width());
        copy_values(memory[operand.slot..].as_flattened(), output);
        outputs = rest;
    }
}

#[inline(always)]
pub(super) fn run_instructions<S: Simd>(
    simd: S,
    instructions: &[Instruction],
    memory: &mut [Pack],
    scratch: &mut Scratch,
) {
    let zero = SimdVector::from_scalar(simd, 0.0);
    // A kernel on scalars computes with `f64` for one point, and with a SIMD vector for a batch.
    macro_rules! by_layout {
        ($layout:expr, $kernel:path, $($arg:expr),*) => {
            match $layout {
                Layout::Batch => $kernel(simd, zero, $($arg),*),
                Layout::Single => $kernel(simd, 0.0, $($arg),*),
            }
        };
    }
    for instruction in instructions {
        match instruction {
            Instruction::Scalars(layout, ops) => {
                by_layout!(*layout, elementwise::run_scalar_ops, ops, memory)
            }
            Instruction::Map { op, value_count } => {
                elementwise::run_vector_op(zero, op, *value_count, memory)
            }
            Instruction::Reduce(reduction) => {
                vectorize!(zero, reduce::run_reduction(zero, reduction, memory))
            }
            &Instruction::Copy { from, to, len: 1 } => {
                memory[to / LANES][to % LANES] = memory[from / LANES][0]
            }
            &Instruction::Copy { from, to, len } => {
                memory.as_flattened_mut().copy_within(from..from + len, to)
            }
            Instruction::Zero(slots) if slots.len() == 1 => memory[slots.start] = [0.0; LANES],
            Instruction::Zero(slots) => memory[slots.clone()].fill([0.0; LANES]),
            &Instruction::Splat(slot) => memory[slot] = [memory[slot][0]; LANES],
            Instruction::Fetch {
                layout,
                values,
                range,
                out,
            } => layout.store_uniform(&mut memory[*out..], &values[range.clone()]),
            Instruction::Gather { patterns, out } => {
                indexing::gather_lanes(zero, patterns, *out, memory)
            }
            Instruction::Scatter { patterns, from } => {
                indexing::scatter_lanes(zero, patterns, *from, memory)
            }
            Instruction::GatherPacks {
                indices,
                range,
                from,
                out,
            } => indexing::gather_packs(&indices[range.clone()], *from, *out, memory),
            Instruction::ScatterPacks {
                indices,
                range,
                from,
                out,
            } => indexing::scatter_packs(zero, &indices[range.clone()], *from, *out, memory),
            Instruction::MatrixVector(product) => {
                matrix::multiply_matrix_vector(zero, product, memory)
            }
            Instruction::VectorMatrix(product) => {
                matrix::multiply_vector_matrix(zero, product, memory)
            }
            Instruction::Scan(scan) => by_layout!(scan.layout, recurrence::run_scan, scan, memory),
            Instruction::LinearScan(scan) => {
                by_layout!(scan.layout, recurrence::run_linear_scan, scan, memory)
            }
            Instruction::Ode(ode) => {
                let scratch = &mut scratch.operation;
                by_layout!(ode.layout, recurrence::solve_ode, ode, memory, scratch)
            }
            Instruction::Fallback(fallback) => {
                run_fallback(fallback, memory.as_flattened_mut(), scratch)
            }
        }
    }
}
