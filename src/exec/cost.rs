//! The cost model: a static estimate of the time of one evaluation, in roughly nanoseconds.
//!
//! The weights are heuristics, with no recorded calibration. They are constants rather than timings
//! so that the choices made from them (kernel, batching, threading, segment length) are the same on
//! every machine. Changing a weight can therefore change the draws for a seed.

use super::program::{
    ElementwiseOp, Fallback, Instruction, LanePattern, Layout, Matrix, Ode, Product, Program,
};
use crate::ir::{Func, Op};
use crate::math::simd::LANES;

// Fixed overheads.
const PROGRAM_OVERHEAD: f64 = 10.0;
const INSTRUCTION_OVERHEAD: f64 = 3.0;
const SCALAR_OP_OVERHEAD: f64 = 1.0;
const REDUCE_OVERHEAD: f64 = 2.0;
const SCAN_STEP_OVERHEAD: f64 = 6.0;

// Elementwise functions, for each pack.
const ARITHMETIC_COST: f64 = 0.8;
const DIVISION_COST: f64 = 3.0;
const EXPONENTIAL_COST: f64 = 7.0;
const GAMMA_FUNCTION_COST: f64 = 25.0;
/// A function that calls a scalar routine for each lane.
const PER_LANE_FUNCTION_COST: f64 = 150.0;
/// The cap for a scalar in `Layout::Single`, where only one lane is computed.
const MAX_SCALAR_COST: f64 = 20.0;

// Data movement and reductions.
const REDUCE_COST_PER_VALUE: f64 = 0.12;
const COPY_COST_PER_VALUE: f64 = 0.1;
/// For each slot that is cleared, or element that is fetched.
const FILL_COST: f64 = 0.5;
const INDEXED_PATTERN_COST: f64 = 5.0;
const REGULAR_PATTERN_COST: f64 = 1.5;
const PACK_MOVE_COST: f64 = 1.0;

// Matrix products, for each multiply-add of packs.
const SINGLE_PRODUCT_COST: f64 = 0.7;
const BATCH_PRODUCT_COST: f64 = 0.4;

// Recurrences. The step count of an ODE is not known until it is solved, so it is assumed.
const LINEAR_SCAN_STEP_COST: f64 = 1.3;
const ODE_BASE_STEP_COUNT: usize = 20;
const ODE_STEPS_PER_OUTPUT_TIME: usize = 2;
/// The Dormand-Prince method evaluates the right-hand side six times in each step.
const ODE_STAGE_COUNT: f64 = 6.0;
const ODE_COMPONENT_COST: f64 = 4.0;

// Operations with no SIMD kernel, for each arithmetic operation that they report.
const CALL_COST: f64 = 0.3;
const CALL_ADJOINT_COST: f64 = 0.6;
const MAT_MUL_COST: f64 = 0.2;
/// The overhead for each element of a general matrix product, in multiply-adds.
const MAT_MUL_ELEMENT_OVERHEAD: usize = 8;

/// Estimates the cost of one run of `program`.
pub(super) fn estimate_program(program: &Program) -> f64 {
    let costs = program.instructions.iter().map(estimate_instruction);
    PROGRAM_OVERHEAD + costs.sum::<f64>()
}

/// Estimates the part of the cost of `program` that is spent one point at a time.
pub(super) fn estimate_fallbacks(program: &Program) -> f64 {
    program
        .instructions
        .iter()
        .filter(|instruction| matches!(instruction, Instruction::Fallback(_)))
        .map(estimate_instruction)
        .sum()
}

fn estimate_instruction(instruction: &Instruction) -> f64 {
    let cost = match instruction {
        Instruction::Scalars(layout, ops) => estimate_scalar_ops(*layout, ops),
        Instruction::Map { op, value_count } => {
            estimate_function(op.func) * value_count.div_ceil(LANES) as f64
        }
        Instruction::Reduce(reduce) => {
            REDUCE_OVERHEAD + reduce.value_count as f64 * REDUCE_COST_PER_VALUE
        }
        Instruction::Copy { len, .. } => *len as f64 * COPY_COST_PER_VALUE,
        Instruction::Zero(range) | Instruction::Fetch { range, .. } => {
            range.len() as f64 * FILL_COST
        }
        Instruction::Splat(_) => 0.0,
        Instruction::Gather { patterns, .. } | Instruction::Scatter { patterns, .. } => {
            patterns.iter().map(estimate_pattern).sum()
        }
        Instruction::GatherPacks { range, .. } | Instruction::ScatterPacks { range, .. } => {
            range.len() as f64 * PACK_MOVE_COST
        }
        Instruction::MatrixVector(product) | Instruction::VectorMatrix(product) => {
            estimate_product(product)
        }
        Instruction::Scan(scan) => {
            let step_cost = SCAN_STEP_OVERHEAD + estimate_scalar_ops(scan.layout, &scan.body);
            scan.step_count as f64 * step_cost
        }
        Instruction::LinearScan(scan) => scan.step_count as f64 * LINEAR_SCAN_STEP_COST,
        Instruction::Ode(ode) => estimate_ode(ode),
        Instruction::Fallback(fallback) => estimate_fallback(fallback),
    };
    INSTRUCTION_OVERHEAD + cost
}

fn estimate_function(func: Func) -> f64 {
    match func {
        Func::Special(_) | Func::Pow | Func::Sin | Func::Cos => PER_LANE_FUNCTION_COST,
        Func::LnGamma | Func::Digamma => GAMMA_FUNCTION_COST,
        func if func.is_expensive() => EXPONENTIAL_COST,
        Func::Div | Func::Recip | Func::Sqrt | Func::SigmoidFromExp => DIVISION_COST,
        _ => ARITHMETIC_COST,
    }
}

fn estimate_scalar_ops(layout: Layout, ops: &[ElementwiseOp]) -> f64 {
    let max_cost = match layout {
        Layout::Single => MAX_SCALAR_COST,
        Layout::Batch => f64::INFINITY,
    };
    ops.iter()
        .map(|op| SCALAR_OP_OVERHEAD + estimate_function(op.func).min(max_cost))
        .sum()
}

fn estimate_pattern(pattern: &LanePattern) -> f64 {
    match pattern {
        LanePattern::Indexed(_) => INDEXED_PATTERN_COST,
        LanePattern::Splat(_) | LanePattern::Contiguous(_) => REGULAR_PATTERN_COST,
    }
}

fn estimate_product(product: &Product) -> f64 {
    let row_count = product.rows.len();
    match product.matrix {
        Matrix::Packed(_) | Matrix::Unpacked(_) => {
            (row_count.div_ceil(LANES) * product.column_count) as f64 * SINGLE_PRODUCT_COST
        }
        Matrix::Broadcast(_) => (row_count * product.column_count) as f64 * BATCH_PRODUCT_COST,
    }
}

fn estimate_ode(ode: &Ode) -> f64 {
    let stage_cost = estimate_scalar_ops(ode.layout, &ode.body)
        + ODE_COMPONENT_COST * ode.components.len() as f64;
    let step_count = ODE_BASE_STEP_COUNT + ODE_STEPS_PER_OUTPUT_TIME * ode.solver.output_count;
    step_count as f64 * ODE_STAGE_COUNT * stage_cost
}

fn estimate_fallback(fallback: &Fallback) -> f64 {
    let point_cost = match &fallback.op {
        Op::Call(operation) => operation.cost() * CALL_COST,
        Op::CallAdjoint(operation) => operation.cost() * CALL_ADJOINT_COST,
        Op::MatMul { inner, .. } => {
            fallback.out.len as f64 * (inner + MAT_MUL_ELEMENT_OVERHEAD) as f64 * MAT_MUL_COST
        }
        _ => fallback.args.iter().map(|arg| arg.len as f64).sum(),
    };
    fallback.layout.width() as f64 * point_cost
}
