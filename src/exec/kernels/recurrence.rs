//! Sequential kernels: scans and ODEs. `L` is `f64` for one point, or a SIMD vector for a batch.

use fearless_simd::Simd;

use super::elementwise::run_scalar_ops;
use crate::exec::program::{LinearScan, Ode, Operand, Scan};
use crate::math::ode::OdeSystem;
use crate::math::simd::{LANES, Pack, SimdFloat, vectorize};

#[inline(always)]
fn load_element<L: SimdFloat>(zero: L, memory: &[Pack], slot: usize, index: usize) -> L {
    zero.load(&memory.as_flattened()[slot * LANES + index * L::WIDTH..])
}

#[inline(always)]
fn store_element<L: SimdFloat>(value: L, memory: &mut [Pack], slot: usize, index: usize) {
    value.store(&mut memory.as_flattened_mut()[slot * LANES + index * L::WIDTH..]);
}

#[inline(never)]
pub(in crate::exec) fn run_scan<S: Simd, L: SimdFloat>(
    simd: S,
    zero: L,
    scan: &Scan,
    memory: &mut [Pack],
) {
    vectorize!(level simd, {
        for state in &scan.states {
            memory[state.current] = memory[state.initial];
        }
        for iteration in 0..scan.step_count {
            let step = if scan.is_reversed { scan.step_count - 1 - iteration } else { iteration };
            for sequence in &scan.sequences {
                let value = load_element(zero, memory, sequence.source, step);
                value.store(&mut memory[sequence.current]);
            }
            run_scalar_ops(simd, zero, &scan.body, memory);
            // Two passes are needed, because one state's result may be another's current value.
            for (index, state) in scan.states.iter().enumerate() {
                let value = zero.load(&memory[state.result]);
                store_element(value, memory, scan.out, index * scan.step_count + step);
            }
            for (index, state) in scan.states.iter().enumerate() {
                let value = load_element(zero, memory, scan.out, index * scan.step_count + step);
                value.store(&mut memory[state.current]);
            }
        }
    });
}

#[inline(never)]
pub(in crate::exec) fn run_linear_scan<S: Simd, L: SimdFloat>(
    simd: S,
    zero: L,
    scan: &LinearScan,
    memory: &mut [Pack],
) {
    vectorize!(level simd, {
        let stride = |operand: Operand| usize::from(operand.len > 1);
        let factor_stride = stride(scan.factor);
        let addend_stride = stride(scan.addend);
        let mut state = zero.load(&memory[scan.state.initial]);
        for iteration in 0..scan.step_count {
            let step = if scan.is_reversed { scan.step_count - 1 - iteration } else { iteration };
            let factor = load_element(zero, memory, scan.factor.slot, step * factor_stride);
            let addend = load_element(zero, memory, scan.addend.slot, step * addend_stride);
            state = factor.mul_add(state, addend);
            store_element(state, memory, scan.out, step);
        }
        state.store(&mut memory[scan.state.current]);
    });
}

#[inline(never)]
pub(in crate::exec) fn solve_ode<S: Simd, L: SimdFloat>(
    simd: S,
    zero: L,
    ode: &Ode,
    memory: &mut [Pack],
    scratch: &mut Vec<f64>,
) {
    vectorize!(level simd, {
        let initial_time = zero.load(&memory[ode.initial_time]);
        let mut system = CompiledOde { simd, zero, ode, memory };
        ode.solver.solve(initial_time, &mut system, scratch);
    });
}

struct CompiledOde<'a, S, L> {
    simd: S,
    zero: L,
    ode: &'a Ode,
    memory: &'a mut [Pack],
}

impl<S: Simd, L: SimdFloat> OdeSystem<L> for CompiledOde<'_, S, L> {
    #[inline(always)]
    fn write_initial_state(&self, state: &mut [f64]) {
        for (component, state) in self
            .ode
            .components
            .iter()
            .zip(state.chunks_exact_mut(L::WIDTH))
        {
            self.zero.load(&self.memory[component.initial]).store(state);
        }
    }

    #[inline(always)]
    fn output_time(&self, index: usize) -> L {
        load_element(self.zero, self.memory, self.ode.output_times, index)
    }

    #[inline(always)]
    fn evaluate_rhs(&mut self, time: L, state: &[f64], derivative: &mut [f64]) {
        time.store(&mut self.memory[self.ode.current_time]);
        for (component, state) in self.ode.components.iter().zip(state.chunks_exact(L::WIDTH)) {
            self.zero
                .load(state)
                .store(&mut self.memory[component.current]);
        }
        run_scalar_ops(self.simd, self.zero, &self.ode.body, self.memory);
        for (component, derivative) in self
            .ode
            .components
            .iter()
            .zip(derivative.chunks_exact_mut(L::WIDTH))
        {
            self.zero
                .load(&self.memory[component.result])
                .store(derivative);
        }
    }

    #[inline(always)]
    fn record_output(&mut self, index: usize, state: &[f64]) {
        for (component, state) in state.chunks_exact(L::WIDTH).enumerate() {
            store_element(
                self.zero.load(state),
                self.memory,
                self.ode.out,
                component * self.ode.solver.output_count + index,
            );
        }
    }
}
