//! Runs an operation that has no SIMD kernel through the IR's interpreter.

use smallvec::SmallVec;

use crate::exec::program::{Fallback, Layout, Operand};
use crate::ir::evaluate_op;
use crate::math::simd::LANES;

/// Buffers that grow in the first run and are reused after it.
#[derive(Clone, Debug, Default)]
pub(in crate::exec) struct Scratch {
    /// The workspace of a custom operation or of the ODE solver.
    pub operation: Vec<f64>,
    /// The arguments and the result of one lane of a batch.
    lane: Vec<f64>,
}

/// The arguments of an operation. More than eight spill to the heap.
type Arguments<'a> = SmallVec<&'a [f64], 8>;

#[inline(never)]
pub(in crate::exec) fn run_fallback(
    fallback: &Fallback,
    memory: &mut [f64],
    scratch: &mut Scratch,
) {
    match fallback.layout {
        Layout::Single => evaluate_in_place(fallback, memory, scratch),
        Layout::Batch => {
            for lane in 0..LANES {
                evaluate_lane(fallback, &mut memory[lane..], scratch);
            }
        }
    }
}

fn evaluate_in_place(fallback: &Fallback, memory: &mut [f64], scratch: &mut Scratch) {
    let out_start = fallback.out.slot * LANES;
    let out_end = out_start + fallback.out.len;
    let (before, rest) = memory.split_at_mut(out_start);
    let (out, after) = rest.split_at_mut(fallback.out.len);
    let find_values = |arg: &Operand| match (arg.slot * LANES).checked_sub(out_end) {
        Some(start) => &after[start..][..arg.len],
        None => &before[arg.slot * LANES..][..arg.len],
    };
    let args: Arguments = fallback.args.iter().map(find_values).collect();
    evaluate_op(&fallback.op, &args, out, &mut scratch.operation);
}

/// Evaluates the lane whose values are at every `LANES`th offset of `memory`.
fn evaluate_lane(fallback: &Fallback, memory: &mut [f64], scratch: &mut Scratch) {
    scratch.lane.clear();
    for arg in &fallback.args {
        let values = memory[arg.slot * LANES..].iter().step_by(LANES);
        scratch.lane.extend(values.take(arg.len));
    }
    let input_len = scratch.lane.len();
    scratch.lane.resize(input_len + fallback.out.len, 0.0);
    let (inputs, out) = scratch.lane.split_at_mut(input_len);
    let mut rest = &*inputs;
    let args: Arguments = fallback
        .args
        .iter()
        .filter_map(|arg| rest.split_off(..arg.len))
        .collect();
    evaluate_op(&fallback.op, &args, out, &mut scratch.operation);
    for (index, value) in out.iter().enumerate() {
        memory[(fallback.out.slot + index) * LANES] = *value;
    }
}
