//! The reference semantics of each operation. It folds constants, evaluates operations that have
//! no SIMD kernel, and is the oracle of the differential tests.

use std::iter::zip;

use fearless_simd::Level;
use smallvec::SmallVec;

use super::{Body, FuncVisitor, Op, Recurrence, Special, System};
use crate::math::ode::OdeSystem;
use crate::math::simd::dispatch;
use crate::math::vector::{add_scaled, dot};

/// The length at which pairwise summation switches to a loop. It is a heuristic that trades the
/// cost of recursion against rounding error.
const PAIRWISE_BLOCK_LEN: usize = 64;

/// Element `index` of `values`, which is broadcast if it is a scalar.
fn broadcast_element(values: &[f64], index: usize) -> f64 {
    values[index.min(values.len() - 1)]
}

/// `value` as an index, if it is an integer in `0..len`.
pub(super) fn to_index(value: f64, len: usize) -> Option<usize> {
    let index = value as usize;
    (index < len && index as f64 == value).then_some(index)
}

/// Writes `op(args)` to `out`, which has the length of the result. A `Variable` evaluates to NaN.
pub(crate) fn evaluate_op(op: &Op, args: &[&[f64]], out: &mut [f64], scratch: &mut Vec<f64>) {
    match op {
        Op::Constant(values) => out.copy_from_slice(values),
        Op::Variable => out.fill(f64::NAN),
        Op::Reshape => out.copy_from_slice(args[0]),
        Op::Map(func) => func.visit(ElementwiseLoop { args, out }),
        Op::Broadcast => out.fill(args[0][0]),
        Op::Sum => out[0] = pairwise_sum(args[0]),
        Op::ReduceMax => out[0] = args[0].iter().copied().fold(f64::NEG_INFINITY, f64::max),
        Op::Gather(indices) => {
            for (out, &index) in zip(out, indices.iter()) {
                *out = args[0][index as usize];
            }
        }
        Op::Scatter(indices) => {
            out.fill(0.0);
            for (value, &index) in zip(args[0], indices.iter()) {
                out[index as usize] += value;
            }
        }
        Op::DynamicGather => {
            for (out, &index) in zip(out, args[1]) {
                *out = to_index(index, args[0].len()).map_or(f64::NAN, |index| args[0][index]);
            }
        }
        Op::DynamicScatterAdd => {
            out.fill(0.0);
            for (value, &index) in zip(args[0], args[1]) {
                if let Some(index) = to_index(index, out.len()) {
                    out[index] += value;
                }
            }
        }
        Op::Concat => {
            for (out, value) in zip(out, args.iter().copied().flatten()) {
                *out = *value;
            }
        }
        &Op::MatMul { inner, columns, .. } => {
            dispatch!(Level::new(), _ => mat_mul(args[0], args[1], inner, columns, out))
        }
        Op::Scan(recurrence) => evaluate_scan(recurrence, args, out),
        Op::Ode(system) => solve_ode(system, args, out, scratch),
        Op::Call(operation) => operation.apply(args, out, scratch),
        Op::CallAdjoint(operation) => {
            let [call_args @ .., result, result_adjoint] = args else {
                unreachable!("`CallAdjoint` takes the call's result and its adjoint")
            };
            out.fill(0.0);
            operation.adjoint(call_args, result, result_adjoint, out, scratch);
        }
    }
}

fn pairwise_sum(values: &[f64]) -> f64 {
    if values.len() <= PAIRWISE_BLOCK_LEN {
        return values.iter().fold(0.0, |sum, value| sum + value);
    }
    let (left, right) = values.split_at(values.len() / 2);
    pairwise_sum(left) + pairwise_sum(right)
}

#[inline(always)]
fn mat_mul(a: &[f64], b: &[f64], inner: usize, columns: usize, out: &mut [f64]) {
    out.fill(0.0);
    for (out_row, a_row) in zip(out.chunks_exact_mut(columns), a.chunks_exact(inner.max(1))) {
        if columns == 1 {
            out_row[0] = dot(a_row, b);
            continue;
        }
        for (&factor, b_row) in zip(a_row, b.chunks_exact(columns)) {
            add_scaled(out_row, factor, b_row);
        }
    }
}

/// Applies a function to each element of `args`.
struct ElementwiseLoop<'a> {
    args: &'a [&'a [f64]],
    out: &'a mut [f64],
}

impl FuncVisitor<f64> for ElementwiseLoop<'_> {
    type Output = ();

    fn unary(self, formula: impl Fn(f64) -> f64) {
        // The last result is reused, because data such as counts often repeat and a comparison
        // costs less than a gamma function.
        let mut last_input = self.args[0][0];
        let mut last_result = formula(last_input);
        for (index, out) in self.out.iter_mut().enumerate() {
            let input = broadcast_element(self.args[0], index);
            if input.to_bits() != last_input.to_bits() {
                last_input = input;
                last_result = formula(input);
            }
            *out = last_result;
        }
    }

    fn binary(self, formula: impl Fn(f64, f64) -> f64) {
        let a = self.args[0];
        let b = self.args[1];
        for (index, out) in self.out.iter_mut().enumerate() {
            *out = formula(broadcast_element(a, index), broadcast_element(b, index));
        }
    }

    fn ternary(self, formula: impl Fn(f64, f64, f64) -> f64) {
        for (index, out) in self.out.iter_mut().enumerate() {
            *out = formula(
                broadcast_element(self.args[0], index),
                broadcast_element(self.args[1], index),
                broadcast_element(self.args[2], index),
            );
        }
    }

    fn special(self, special: &'static Special) {
        for (index, out) in self.out.iter_mut().enumerate() {
            let args: SmallVec<f64, { Special::MAX_ARGUMENTS }> = self
                .args
                .iter()
                .map(|arg| broadcast_element(arg, index))
                .collect();
            *out = (special.value)(&args);
        }
    }
}

/// Returns a closure that evaluates `body`, from its inputs to its outputs.
fn build_body_evaluator(body: &Body) -> impl FnMut(&[f64], &mut [f64]) {
    let order = body.graph.reachable(&body.outputs, |_| true);
    let mut values = vec![0.0; body.graph.node_count()];
    let mut arg_values = Vec::new();
    move |inputs, outputs| {
        for (id, &value) in zip(&body.inputs, inputs) {
            values[id.index()] = value;
        }
        for &id in &order {
            if let Some((func, args)) = body.graph.as_map(id) {
                arg_values.clear();
                arg_values.extend(args.iter().map(|arg| values[arg.index()]));
                values[id.index()] = func.apply(&arg_values);
            } else if let Some(constant) = body.graph.as_scalar_constant(id) {
                values[id.index()] = constant;
            }
        }
        for (id, output) in zip(&body.outputs, outputs) {
            *output = values[id.index()];
        }
    }
}

fn evaluate_scan(recurrence: &Recurrence, args: &[&[f64]], out: &mut [f64]) {
    let state_count = recurrence.body.outputs.len();
    let step_count = out.len() / state_count;
    let mut inputs: Vec<f64> = args.iter().map(|arg| arg[0]).collect();
    let mut next_states = vec![0.0; state_count];
    let mut evaluate_body = build_body_evaluator(&recurrence.body);
    for iteration in 0..step_count {
        let step = if recurrence.is_reversed {
            step_count - 1 - iteration
        } else {
            iteration
        };
        for (input, arg) in zip(&mut inputs, args).skip(state_count) {
            *input = broadcast_element(arg, step);
        }
        evaluate_body(&inputs, &mut next_states);
        for (state_index, &value) in next_states.iter().enumerate() {
            inputs[state_index] = value;
            out[state_index * step_count + step] = value;
        }
    }
}

fn solve_ode(system: &System, args: &[&[f64]], out: &mut [f64], scratch: &mut Vec<f64>) {
    let [scalars @ .., initial_time, times] = args else {
        unreachable!("`Ode` takes the initial time and the output times")
    };
    let (initial_state, parameters) = scalars.split_at(system.body.outputs.len());
    let mut problem = InterpretedOde {
        body: &system.body,
        initial_state,
        parameters,
        times,
        out,
    };
    system
        .build_solver(times.len())
        .solve(initial_time[0], &mut problem, scratch);
}

struct InterpretedOde<'a> {
    body: &'a Body,
    initial_state: &'a [&'a [f64]],
    parameters: &'a [&'a [f64]],
    times: &'a [f64],
    out: &'a mut [f64],
}

impl OdeSystem<f64> for InterpretedOde<'_> {
    fn write_initial_state(&self, state: &mut [f64]) {
        for (component, value) in zip(state, self.initial_state) {
            *component = value[0];
        }
    }

    fn output_time(&self, index: usize) -> f64 {
        self.times[index]
    }

    fn evaluate_rhs(&mut self, time: f64, state: &[f64], derivative: &mut [f64]) {
        let mut inputs = state.to_vec();
        inputs.extend(self.parameters.iter().map(|parameter| parameter[0]));
        inputs.push(time);
        build_body_evaluator(self.body)(&inputs, derivative);
    }

    fn record_output(&mut self, index: usize, state: &[f64]) {
        for (component, &value) in state.iter().enumerate() {
            self.out[component * self.times.len() + index] = value;
        }
    }
}
