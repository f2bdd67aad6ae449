//! The forward-backward algorithm for a hidden Markov model with `k` states.

use super::quadrature::log_sum_exp;

/// If every initial and transition probability is at least this, every state stays reachable and
/// underflow cannot change the result, so the passes can use scaled probabilities instead of
/// logarithms.
const MIN_SCALED_PROBABILITY: f64 = 1e-60;

/// The forward pass rescales when the sum of its probabilities falls below this.
const RESCALE_THRESHOLD: f64 = 1e-100;

/// A Markov chain with `initial.len()` states. Row `i` of `transition` is the distribution of the
/// state that follows state `i`.
pub(crate) struct MarkovChain<'a> {
    pub initial: &'a [f64],
    pub transition: &'a [f64],
}

/// One value for each state and step, at index `state * stride + step`.
#[derive(Clone, Copy)]
pub(crate) struct StateMajor<'a> {
    pub values: &'a [f64],
    pub stride: usize,
}

/// The accumulators of the backward pass.
pub(crate) struct HmmGradients<'a> {
    /// The posterior probability of each state at each step, laid out like the emissions.
    pub states: &'a mut [f64],
    pub stride: usize,
    /// The gradients of the log likelihood.
    pub initial: &'a mut [f64],
    pub transition: &'a mut [f64],
}

/// Evaluates `$body` with a constant number of states if there are at most 4, so that its loops
/// unroll.
macro_rules! with_state_count {
    ($k:expr, $scratch:expr, |$states:ident, $workspace:ident| $body:expr) => {
        match $k {
            2 => with_state_count!(@ 2, &mut [0.0; 4][..], $states, $workspace, $body),
            3 => with_state_count!(@ 3, &mut [0.0; 6][..], $states, $workspace, $body),
            4 => with_state_count!(@ 4, &mut [0.0; 8][..], $states, $workspace, $body),
            k => with_state_count!(@ k, &mut $scratch[..2 * k], $states, $workspace, $body),
        }
    };
    (@ $k:expr, $scratch:expr, $states:ident, $workspace:ident, $body:expr) => {{
        let $states = $k;
        let $workspace = $scratch;
        $body
    }};
}

impl MarkovChain<'_> {
    fn can_use_scaling(&self) -> bool {
        self.initial
            .iter()
            .chain(self.transition)
            .all(|&p| p >= MIN_SCALED_PROBABILITY)
    }

    /// Returns the log likelihood, and writes the forward variables that `backward` needs to
    /// `filter`, step by step.
    ///
    /// The largest of `emissions` at each step must be 1. `scratch` must hold `k (k + 2)` values.
    pub fn forward(
        &self,
        emissions: StateMajor,
        ln_emissions: StateMajor,
        filter: &mut [f64],
        scratch: &mut [f64],
    ) -> f64 {
        if self.can_use_scaling() {
            return with_state_count!(self.initial.len(), scratch, |k, workspace| self
                .forward_scaled(k, emissions, filter, workspace));
        }
        self.forward_log_space(ln_emissions, filter, scratch)
    }

    fn forward_log_space(
        &self,
        ln_emissions: StateMajor,
        filter: &mut [f64],
        scratch: &mut [f64],
    ) -> f64 {
        let k = self.initial.len();
        let (predicted, ln_transition) = self.compute_ln_transition(scratch);
        for (predicted, p) in predicted.iter_mut().zip(self.initial) {
            *predicted = p.ln();
        }
        let mut total = 0.0;
        for (step, filtered) in filter.chunks_exact_mut(k).enumerate() {
            for j in 0..k {
                filtered[j] = predicted[j] + ln_emissions.values[j * ln_emissions.stride + step];
            }
            let ln_normalizer = log_sum_exp(filtered.iter().copied());
            for value in filtered.iter_mut() {
                *value -= ln_normalizer.max(f64::MIN);
            }
            total += ln_normalizer;
            for j in 0..k {
                predicted[j] = log_sum_exp((0..k).map(|i| filtered[i] + ln_transition[i * k + j]));
            }
        }
        total
    }

    #[inline(always)]
    fn forward_scaled(
        &self,
        k: usize,
        emissions: StateMajor,
        filter: &mut [f64],
        workspace: &mut [f64],
    ) -> f64 {
        let predicted = &mut workspace[..k];
        let transition = &self.transition[..k * k];
        predicted.copy_from_slice(self.initial);
        let mut ln_scale = 0.0;
        let mut total = 1.0;
        for (step, filtered) in filter.chunks_exact_mut(k).enumerate() {
            for j in 0..k {
                filtered[j] = predicted[j] * emissions.values[j * emissions.stride + step];
            }
            total = filtered.iter().sum();
            if total < RESCALE_THRESHOLD {
                for value in filtered.iter_mut() {
                    *value /= total;
                }
                ln_scale += total.ln();
                total = 1.0;
            }
            for j in 0..k {
                predicted[j] = (0..k).map(|i| filtered[i] * transition[i * k + j]).sum();
            }
        }
        ln_scale + total.ln()
    }

    /// Adds `weight` times the posterior state probabilities and the gradients to `out`.
    pub fn backward(
        &self,
        filter: &[f64],
        weight: f64,
        out: &mut HmmGradients,
        scratch: &mut [f64],
    ) {
        let k = self.initial.len();
        if self.can_use_scaling() {
            with_state_count!(k, &mut *scratch, |k, workspace| self
                .backward_scaled(k, filter, weight, out, workspace));
        } else {
            self.backward_log_space(filter, weight, out, scratch);
        }
    }

    #[inline(always)]
    fn backward_scaled(
        &self,
        k: usize,
        filter: &[f64],
        weight: f64,
        out: &mut HmmGradients,
        workspace: &mut [f64],
    ) {
        let (posterior, ratio) = workspace.split_at_mut(k);
        let transition = &self.transition[..k * k];
        let gradient = &mut out.transition[..k * k];
        let step_count = filter.len() / k;
        for (step, filtered) in filter.chunks_exact(k).enumerate().rev() {
            if step + 1 == step_count {
                let scale = weight / filtered.iter().sum::<f64>();
                for i in 0..k {
                    posterior[i] = filtered[i] * scale;
                }
            } else {
                for j in 0..k {
                    // The reciprocal is independent of the previous iteration, so it is off the
                    // critical path.
                    ratio[j] = posterior[j]
                        * (1.0
                            / (0..k)
                                .map(|i| filtered[i] * transition[i * k + j])
                                .sum::<f64>());
                }
                for i in 0..k {
                    for j in 0..k {
                        gradient[i * k + j] += filtered[i] * ratio[j];
                    }
                    posterior[i] = filtered[i]
                        * (0..k)
                            .map(|j| transition[i * k + j] * ratio[j])
                            .sum::<f64>();
                }
            }
            for i in 0..k {
                out.states[i * out.stride + step] += posterior[i];
            }
        }
        for i in 0..k {
            out.initial[i] += posterior[i] / self.initial[i];
        }
    }

    /// A probability of exactly 0 is treated as a constant, and gets no gradient.
    fn backward_log_space(
        &self,
        filter: &[f64],
        weight: f64,
        out: &mut HmmGradients,
        scratch: &mut [f64],
    ) {
        let k = self.initial.len();
        let (ratio, scratch) = scratch.split_at_mut(k);
        let (posterior, ln_transition) = self.compute_ln_transition(scratch);
        let step_count = filter.len() / k;
        for (step, filtered) in filter.chunks_exact(k).enumerate().rev() {
            if step + 1 == step_count {
                posterior.copy_from_slice(filtered);
            } else {
                for j in 0..k {
                    let predicted =
                        log_sum_exp((0..k).map(|i| filtered[i] + ln_transition[i * k + j]));
                    ratio[j] = posterior[j] - predicted.max(f64::MIN);
                }
                for i in 0..k {
                    for j in (0..k).filter(|j| self.transition[i * k + j] > 0.0) {
                        out.transition[i * k + j] += weight * (filtered[i] + ratio[j]).exp();
                    }
                    posterior[i] = filtered[i]
                        + log_sum_exp((0..k).map(|j| ln_transition[i * k + j] + ratio[j]));
                }
            }
            for i in 0..k {
                out.states[i * out.stride + step] += weight * posterior[i].exp();
            }
        }
        for i in (0..k).filter(|&i| self.initial[i] > 0.0) {
            out.initial[i] += weight * posterior[i].exp() / self.initial[i];
        }
    }

    /// Splits `scratch` into `k` unused values and the log transition probabilities.
    fn compute_ln_transition<'a>(&self, scratch: &'a mut [f64]) -> (&'a mut [f64], &'a [f64]) {
        let (workspace, ln_transition) = scratch.split_at_mut(self.initial.len());
        for (log, p) in ln_transition.iter_mut().zip(self.transition) {
            *log = p.ln();
        }
        (workspace, ln_transition)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP_COUNT: usize = 3;
    const EMISSIONS: [f64; 2 * STEP_COUNT] = [1.0, 0.2, 1.0, 0.5, 1.0, 0.1];

    /// Returns the likelihood and the posterior state probabilities, by summing over every path.
    fn enumerate_paths(chain: &MarkovChain) -> (f64, [f64; 2 * STEP_COUNT]) {
        let mut likelihood = 0.0;
        let mut joint = [0.0; 2 * STEP_COUNT];
        for path in 0..1_usize << STEP_COUNT {
            let state = |step: usize| path >> step & 1;
            let mut probability = chain.initial[state(0)];
            for step in 0..STEP_COUNT {
                probability *= EMISSIONS[state(step) * STEP_COUNT + step];
                if step > 0 {
                    probability *= chain.transition[2 * state(step - 1) + state(step)];
                }
            }
            likelihood += probability;
            for step in 0..STEP_COUNT {
                joint[state(step) * STEP_COUNT + step] += probability;
            }
        }
        (
            likelihood,
            joint.map(|probability| probability / likelihood),
        )
    }

    #[test]
    fn scaled_and_log_space_passes_match_enumeration() {
        // The probability of 0 selects the passes in log space.
        for transition in [[0.7, 0.3, 0.4, 0.6], [0.7, 0.3, 0.0, 1.0]] {
            let chain = MarkovChain {
                initial: &[0.9, 0.1],
                transition: &transition,
            };
            let (likelihood, expected_states) = enumerate_paths(&chain);
            let ln_emissions = EMISSIONS.map(f64::ln);
            let [emissions, ln_emissions] = [&EMISSIONS, &ln_emissions].map(|values| StateMajor {
                values,
                stride: STEP_COUNT,
            });
            let mut filter = [0.0; 2 * STEP_COUNT];
            let mut scratch = [0.0; 8];
            let ln_likelihood = chain.forward(emissions, ln_emissions, &mut filter, &mut scratch);
            assert!((ln_likelihood - likelihood.ln()).abs() < 1e-14);

            let mut out = HmmGradients {
                states: &mut [0.0; 2 * STEP_COUNT],
                stride: STEP_COUNT,
                initial: &mut [0.0; 2],
                transition: &mut [0.0; 4],
            };
            chain.backward(&filter, 1.0, &mut out, &mut scratch);
            for (actual, expected) in out.states.iter().zip(expected_states) {
                assert!((actual - expected).abs() < 1e-14);
            }
        }
    }
}
