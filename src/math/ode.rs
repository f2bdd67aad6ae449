//! The adaptive Runge-Kutta 5(4) method of Dormand and Prince (1980). Each SIMD lane has its own
//! time and step size.

use super::simd::SimdFloat;

/// The tolerances and the step limit of the ODE solver.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OdeOptions {
    /// The local error allowed in one step, relative to each component. The default is 1e-6.
    pub relative_tolerance: f64,
    /// The local error allowed in one step, however small the component is. The default is 1e-12.
    pub absolute_tolerance: f64,
    /// The number of steps allowed, in addition to one for each output time. If it is exceeded, the
    /// solution is NaN and the proposal is rejected. The default is 10,000.
    pub max_steps: usize,
}

impl Default for OdeOptions {
    fn default() -> Self {
        Self {
            relative_tolerance: 1e-6,
            absolute_tolerance: 1e-12,
            max_steps: 10_000,
        }
    }
}

/// The Butcher tableau, without the first stage: the nodes `c`.
const NODES: [f64; 6] = [0.2, 0.3, 0.8, 8.0 / 9.0, 1.0, 1.0];
/// The rows of the Runge-Kutta matrix. The last row is also the fifth-order solution.
const STAGE_WEIGHTS: [&[f64]; 6] = [
    &[0.2],
    &[3.0 / 40.0, 9.0 / 40.0],
    &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
    &[
        19372.0 / 6561.0,
        -25360.0 / 2187.0,
        64448.0 / 6561.0,
        -212.0 / 729.0,
    ],
    &[
        9017.0 / 3168.0,
        -355.0 / 33.0,
        46732.0 / 5247.0,
        49.0 / 176.0,
        -5103.0 / 18656.0,
    ],
    &[
        35.0 / 384.0,
        0.0,
        500.0 / 1113.0,
        125.0 / 192.0,
        -2187.0 / 6784.0,
        11.0 / 84.0,
    ],
];
/// The weights of the fifth-order solution, minus those of the fourth-order solution.
const ERROR_WEIGHTS: [f64; 7] = [
    71.0 / 57600.0,
    0.0,
    -71.0 / 16695.0,
    71.0 / 1920.0,
    -17253.0 / 339_200.0,
    22.0 / 525.0,
    -1.0 / 40.0,
];

// The step size controller multiplies the step by `SAFETY_FACTOR * error^(-1/5)`, clamped to
// `MIN_GROWTH..=MAX_GROWTH`. These are conventional values for an embedded pair.
const SAFETY_FACTOR: f64 = 0.9;
const MIN_GROWTH: f64 = 0.2;
const MAX_GROWTH: f64 = 5.0;
/// Keeps the logarithm of an error of zero finite.
const ERROR_FLOOR: f64 = 1e-10;
/// A step is lengthened by up to this factor to reach an output time, which avoids a tiny step.
const MAX_STRETCH: f64 = 1.1;
/// The first step size, as a fraction of the mean interval between output times. A heuristic.
const INITIAL_STEP_FRACTION: f64 = 0.25;

/// An initial value problem. Every slice holds `L::WIDTH` values for each component.
pub(crate) trait OdeSystem<L: SimdFloat> {
    fn write_initial_state(&self, state: &mut [f64]);
    fn output_time(&self, index: usize) -> L;
    /// Writes the right-hand side at `time` and `state` to `derivative`.
    fn evaluate_rhs(&mut self, time: L, state: &[f64], derivative: &mut [f64]);
    /// Receives the solution at output time `index`.
    fn record_output(&mut self, index: usize, state: &[f64]);
}

/// The dimensions and the options of a solve.
#[derive(Debug)]
pub(crate) struct Dopri5 {
    pub component_count: usize,
    /// The number of leading components whose error controls the step size. The remaining
    /// components are sensitivities.
    pub controlled_count: usize,
    pub output_count: usize,
    pub options: OdeOptions,
}

impl Dopri5 {
    /// Solves `system` from `initial_time`. A lane whose times decrease, whose step size underflows
    /// or that runs out of steps records NaN from then on.
    #[inline(always)]
    pub(crate) fn solve<L: SimdFloat>(
        &self,
        initial_time: L,
        system: &mut impl OdeSystem<L>,
        scratch: &mut Vec<f64>,
    ) {
        let zero = initial_time.splat(0.0);
        let mut workspace = Workspace::new(scratch, self.component_count * L::WIDTH);
        let size = workspace.state.len();
        let mut time = initial_time;
        let mut step_size = (system.output_time(self.output_count - 1) - time)
            * (INITIAL_STEP_FRACTION / self.output_count as f64);
        let mut remaining_steps =
            zero.splat(self.options.max_steps as f64 + self.output_count as f64);
        let mut has_failed = !time.simd_eq(time);
        system.write_initial_state(workspace.state);
        system.evaluate_rhs(time, workspace.state, &mut workspace.derivatives[..size]);

        for index in 0..self.output_count {
            let end = system.output_time(index);
            has_failed = has_failed | !time.simd_le(end);
            loop {
                let is_stalled = remaining_steps.simd_le(zero) | !time.simd_lt(time + step_size);
                has_failed = has_failed | (time.simd_lt(end) & is_stalled);
                let is_active = time.simd_lt(end) & !has_failed;
                if !L::any(is_active) {
                    break;
                }
                let reaches_end = (end - time).simd_le(step_size * MAX_STRETCH);
                let step = L::select(reaches_end, end - time, step_size);
                workspace.compute_stages(system, time, step);
                let error = self.estimate_error(&workspace, step);
                let is_accepted = is_active & error.simd_le(zero.splat(1.0));
                workspace.accept_trial(zero, is_accepted);

                let next = step * compute_growth(error);
                // A step that was truncated at an output time says little about the next one.
                let was_truncated = is_accepted & step.simd_lt(step_size * 0.5);
                let next = L::select(was_truncated, next.maximum(step_size), next);
                step_size = L::select(is_active, next, step_size);
                time = L::select(is_accepted, L::select(reaches_end, end, time + step), time);
                remaining_steps = L::select(is_active, remaining_steps - 1.0, remaining_steps);
            }
            for component in workspace.state.chunks_exact_mut(L::WIDTH) {
                L::select(has_failed, zero.splat(f64::NAN), zero.load(component)).store(component);
            }
            system.record_output(index, workspace.state);
        }
    }

    /// Returns the maximum norm of the local error of the trial step, in units of the tolerance.
    #[inline(always)]
    fn estimate_error<L: SimdFloat>(&self, workspace: &Workspace, step: L) -> L {
        let zero = step.splat(0.0);
        let mut max_error = zero;
        for offset in (0..self.controlled_count * L::WIDTH).step_by(L::WIDTH) {
            let before = zero.load(&workspace.state[offset..]).abs();
            let after = zero.load(&workspace.trial[offset..]).abs();
            let tolerance = before.maximum(after) * self.options.relative_tolerance
                + self.options.absolute_tolerance;
            let error = workspace.combine_stages(zero, &ERROR_WEIGHTS, offset) * step;
            max_error = max_error.maximum(error.abs() / tolerance);
        }
        max_error
    }
}

/// Returns the factor by which to multiply the step size. An `error` of NaN gives `MIN_GROWTH`.
#[inline(always)]
fn compute_growth<L: SimdFloat>(error: L) -> L {
    let growth = ((error + ERROR_FLOOR).ln() * -0.2).exp() * SAFETY_FACTOR;
    let growth = growth.minimum(error.splat(MAX_GROWTH));
    let min_growth = error.splat(MIN_GROWTH);
    L::select(min_growth.simd_lt(growth), growth, min_growth)
}

struct Workspace<'a> {
    state: &'a mut [f64],
    /// The state at the end of the step that is being attempted.
    trial: &'a mut [f64],
    /// The derivatives at each of the seven stages, concatenated.
    derivatives: &'a mut [f64],
}

impl<'a> Workspace<'a> {
    #[inline(always)]
    fn new(scratch: &'a mut Vec<f64>, size: usize) -> Self {
        let len = (2 + ERROR_WEIGHTS.len()) * size;
        if scratch.len() < len {
            scratch.resize(len, 0.0);
        }
        let (state, rest) = scratch.split_at_mut(size);
        let (trial, derivatives) = rest.split_at_mut(size);
        Self {
            state,
            trial,
            derivatives,
        }
    }

    #[inline(always)]
    fn compute_stages<L: SimdFloat>(&mut self, system: &mut impl OdeSystem<L>, time: L, step: L) {
        let zero = step.splat(0.0);
        let size = self.state.len();
        for stage in 0..NODES.len() {
            for offset in (0..size).step_by(L::WIDTH) {
                self.combine_stages(zero, STAGE_WEIGHTS[stage], offset)
                    .mul_add(step, zero.load(&self.state[offset..]))
                    .store(&mut self.trial[offset..]);
            }
            let derivative = &mut self.derivatives[(stage + 1) * size..][..size];
            system.evaluate_rhs(time + step * NODES[stage], self.trial, derivative);
        }
    }

    /// Returns the weighted sum over stages of the derivatives of the component at `offset`.
    #[inline(always)]
    fn combine_stages<L: SimdFloat>(&self, zero: L, weights: &[f64], offset: usize) -> L {
        let mut sum = zero;
        for (stage, &weight) in weights.iter().enumerate() {
            let derivative = zero.load(&self.derivatives[stage * self.state.len() + offset..]);
            sum = derivative.mul_add(zero.splat(weight), sum);
        }
        sum
    }

    /// Moves the lanes in `mask` to the trial state. The derivative at the last stage of one step
    /// is that at the first stage of the next (first same as last).
    #[inline(always)]
    fn accept_trial<L: SimdFloat>(&mut self, zero: L, mask: L::Mask) {
        let size = self.state.len();
        for offset in (0..size).step_by(L::WIDTH) {
            let state = &mut self.state[offset..];
            L::select(mask, zero.load(&self.trial[offset..]), zero.load(state)).store(state);
            let last = zero.load(&self.derivatives[NODES.len() * size + offset..]);
            let first = &mut self.derivatives[offset..];
            L::select(mask, last, zero.load(first)).store(first);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `x'' = -x` from `x = 1` and `x' = 0`, whose solution is `cos t`.
    struct Oscillator {
        positions: Vec<f64>,
    }

    impl OdeSystem<f64> for Oscillator {
        fn write_initial_state(&self, state: &mut [f64]) {
            state.copy_from_slice(&[1.0, 0.0]);
        }

        fn output_time(&self, index: usize) -> f64 {
            index as f64
        }

        fn evaluate_rhs(&mut self, _time: f64, state: &[f64], derivative: &mut [f64]) {
            derivative.copy_from_slice(&[state[1], -state[0]]);
        }

        fn record_output(&mut self, _index: usize, state: &[f64]) {
            self.positions.push(state[0]);
        }
    }

    fn solve_oscillator(options: OdeOptions) -> Vec<f64> {
        let solver = Dopri5 {
            component_count: 2,
            controlled_count: 2,
            output_count: 10,
            options,
        };
        let mut system = Oscillator {
            positions: Vec::new(),
        };
        solver.solve(0.0, &mut system, &mut Vec::new());
        system.positions
    }

    #[test]
    fn global_error_is_proportional_to_tolerance() {
        for relative_tolerance in [1e-4, 1e-7, 1e-10] {
            let positions = solve_oscillator(OdeOptions {
                relative_tolerance,
                ..OdeOptions::default()
            });
            assert_eq!(positions.len(), 10);
            for (time, position) in positions.iter().enumerate() {
                assert!((position - (time as f64).cos()).abs() < 10.0 * relative_tolerance);
            }
        }
    }

    #[test]
    fn solution_is_nan_after_step_limit() {
        let positions = solve_oscillator(OdeOptions {
            max_steps: 0,
            ..OdeOptions::default()
        });
        assert_eq!(positions[0], 1.0);
        assert!(positions[9].is_nan());
    }
}
