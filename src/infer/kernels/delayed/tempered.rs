//! Tempered exploration chains.
//!
//! The training set must cover the tails that a whole run will reach, with far fewer calls. So in
//! warm-up each chain has a companion on a tempered posterior, which makes most of the calls.

use super::kernel::{DelayedAcceptanceFeedback, DelayedAcceptanceInfo, DelayedAcceptanceKernel};
use super::multilevel::MultilevelDensity;
use crate::infer::kernel::{ChainState, ProposalCounts, TransitionKernel};
use crate::math::Rng;

/// The steps of the tempered chain for each step of the main one. It is a heuristic.
pub(super) const TEMPERED_STEPS_PER_DRAW: usize = 2;

/// A chain with an optional tempered companion, which contributes only its calls of the target.
pub(super) struct ExplorationKernel {
    pub main_chain: DelayedAcceptanceKernel,
    pub tempered_chain: Option<DelayedAcceptanceKernel>,
}

impl TransitionKernel<MultilevelDensity> for ExplorationKernel {
    type Info = DelayedAcceptanceInfo;
    type Feedback = DelayedAcceptanceFeedback;

    fn set_position(&mut self, density: &mut MultilevelDensity, position: &[f64]) {
        self.main_chain.set_position(density, position);
        if let Some(chain) = &mut self.tempered_chain {
            chain.set_position(density, position);
        }
    }

    fn step(&mut self, density: &mut MultilevelDensity, rng: &mut Rng) -> DelayedAcceptanceInfo {
        if let Some(chain) = &mut self.tempered_chain {
            for _ in 0..TEMPERED_STEPS_PER_DRAW {
                chain.step(density, rng);
            }
        }
        self.main_chain.step(density, rng)
    }

    fn state(&self) -> ChainState<'_> {
        self.main_chain.state()
    }

    fn feedback(&self) -> DelayedAcceptanceFeedback {
        let mut feedback = self.main_chain.feedback();
        if let Some(chain) = &self.tempered_chain {
            feedback
                .target_calls
                .extend_from_slice(chain.target_calls());
        }
        feedback
    }

    fn proposal_counts(&self) -> &[ProposalCounts] {
        self.main_chain.proposal_counts()
    }
}
