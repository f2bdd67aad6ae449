//! The graph operation that runs the forward algorithm of a hidden Markov model.

use crate::ir::CustomOp;
use crate::math::hmm::{HmmGradients, MarkovChain, StateMajor};

// The indices of the operands. The emissions are shifted, and are stored state by state.
const INITIAL: usize = 0;
const TRANSITION: usize = 1;
const LOG_EMISSIONS: usize = 2;
const EMISSIONS: usize = 3;

/// The forward algorithm over a batch of sequences.
///
/// The output is the log likelihood of each sequence, followed by the filtering distributions,
/// which the adjoint reuses. If `is_smoothing`, it is the posterior state probabilities instead.
#[derive(Debug)]
pub(super) struct ForwardAlgorithmOp {
    pub state_count: usize,
    pub sequence_count: usize,
    pub step_count: usize,
    pub is_smoothing: bool,
}

impl ForwardAlgorithmOp {
    /// The offset of the initial probabilities of `sequence`. Sequences may share them.
    fn initial_offset(&self, operands: &[&[f64]], sequence: usize) -> usize {
        sequence * self.state_count % operands[INITIAL].len()
    }

    /// The offset of the transition matrix of `sequence`. Sequences may share it.
    fn transition_offset(&self, operands: &[&[f64]], sequence: usize) -> usize {
        sequence * self.state_count * self.state_count % operands[TRANSITION].len()
    }

    /// The distance between the emissions of consecutive states.
    fn state_stride(&self) -> usize {
        self.sequence_count * self.step_count
    }

    /// The length of the filtering distributions of one sequence.
    fn filter_len(&self) -> usize {
        self.state_count * self.step_count
    }

    /// The length of the scratch buffer that one pass needs.
    fn scratch_len(&self) -> usize {
        self.state_count * (self.state_count + 2)
    }

    fn markov_chain<'a>(&self, operands: &[&'a [f64]], sequence: usize) -> MarkovChain<'a> {
        let k = self.state_count;
        MarkovChain {
            initial: &operands[INITIAL][self.initial_offset(operands, sequence)..][..k],
            transition: &operands[TRANSITION][self.transition_offset(operands, sequence)..]
                [..k * k],
        }
    }

    /// Writes the filtering distributions of `sequence` to `filter`, and returns its log
    /// likelihood.
    fn run_forward_pass(
        &self,
        operands: &[&[f64]],
        sequence: usize,
        filter: &mut [f64],
        scratch: &mut [f64],
    ) -> f64 {
        let view = |operand: usize| StateMajor {
            values: &operands[operand][sequence * self.step_count..],
            stride: self.state_stride(),
        };
        self.markov_chain(operands, sequence).forward(
            view(EMISSIONS),
            view(LOG_EMISSIONS),
            filter,
            scratch,
        )
    }

    fn compute_log_likelihoods(
        &self,
        operands: &[&[f64]],
        out: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        scratch.resize(self.scratch_len(), 0.0);
        let (log_likelihoods, filters) = out.split_at_mut(self.sequence_count);
        for (sequence, filter) in filters.chunks_exact_mut(self.filter_len()).enumerate() {
            log_likelihoods[sequence] = self.run_forward_pass(operands, sequence, filter, scratch);
        }
    }

    /// Computes the posterior state probabilities, which are the gradient of the log likelihood
    /// with respect to the log emissions.
    fn compute_state_probabilities(
        &self,
        operands: &[&[f64]],
        out: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        scratch.resize(2 * self.scratch_len() + self.filter_len(), 0.0);
        let (filter, scratch) = scratch.split_at_mut(self.filter_len());
        let (discarded_gradients, scratch) = scratch.split_at_mut(self.scratch_len());
        out.fill(0.0);
        for sequence in 0..self.sequence_count {
            self.run_forward_pass(operands, sequence, filter, scratch);
            let (initial, transition) = discarded_gradients.split_at_mut(self.state_count);
            let mut gradients = HmmGradients {
                states: &mut out[sequence * self.step_count..],
                stride: self.state_stride(),
                initial,
                transition,
            };
            self.markov_chain(operands, sequence)
                .backward(filter, 1.0, &mut gradients, scratch);
        }
    }
}

impl CustomOp for ForwardAlgorithmOp {
    fn apply(&self, operands: &[&[f64]], out: &mut [f64], scratch: &mut Vec<f64>) {
        if self.is_smoothing {
            self.compute_state_probabilities(operands, out, scratch);
        } else {
            self.compute_log_likelihoods(operands, out, scratch);
        }
    }

    // Each step takes a multiplication and an addition for each of about `k (k + 2)` terms.
    fn cost(&self) -> f64 {
        2.0 * self.state_stride() as f64 * self.scratch_len() as f64
    }

    fn has_adjoint(&self) -> bool {
        !self.is_smoothing
    }

    fn adjoint(
        &self,
        operands: &[&[f64]],
        out: &[f64],
        out_gradient: &[f64],
        gradients: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        scratch.resize(self.scratch_len(), 0.0);
        let (initial, rest) = gradients.split_at_mut(operands[INITIAL].len());
        let (transition, log_emissions) = rest.split_at_mut(operands[TRANSITION].len());
        let filters = out[self.sequence_count..].chunks_exact(self.filter_len());
        for (sequence, filter) in filters.enumerate() {
            if out_gradient[sequence] == 0.0 {
                continue;
            }
            let mut sums = HmmGradients {
                states: &mut log_emissions[sequence * self.step_count..],
                stride: self.state_stride(),
                initial: &mut initial[self.initial_offset(operands, sequence)..],
                transition: &mut transition[self.transition_offset(operands, sequence)..],
            };
            self.markov_chain(operands, sequence).backward(
                filter,
                out_gradient[sequence],
                &mut sums,
                scratch,
            );
        }
    }
}
