//! One chain's joint moves.

use super::plan::JumpPlan;
use super::space::MixedDensity;
use super::standardizer::{StandardizedDensity, Standardizer};
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::math::Rng;
use rand::RngExt;
use std::sync::Arc;

/// A heuristic. Each jump costs one evaluation, far less than the rest of a sweep.
const TABLE_JUMPS_PER_SWEEP: usize = 3;

/// One chain's workspace for a [`JumpPlan`]. It holds nothing that the state does not determine.
pub(crate) struct ChainJumps {
    plan: Arc<JumpPlan>,
    density: MixedDensity,
    standardizer: Standardizer,
    /// The target of the continuous kernel, in standardized coordinates.
    pub kernel_density: BlockDensity,
}

impl ChainJumps {
    pub(crate) fn new(plan: Arc<JumpPlan>, density: MixedDensity) -> Self {
        let standardizer = Standardizer::new(plan.clone());
        let standardized =
            StandardizedDensity::new(density.continuous.clone(), standardizer.clone());
        Self {
            plan,
            density,
            standardizer,
            kernel_density: BlockDensity::new(standardized),
        }
    }

    /// Whether a block is the continuous one, which is the first if there is one.
    pub(crate) fn is_standardized(&self, block_index: usize) -> bool {
        block_index == 0 && !self.plan.space.continuous.is_empty()
    }

    /// Writes the continuous coordinates of `state` to `position`, standardized.
    pub(crate) fn standardize(&mut self, state: &[f64], position: &mut [f64]) {
        self.standardizer.select_gaussian(state);
        let gaussian = self.standardizer.gaussian();
        gaussian.whiten(&self.plan.space.gather(state), position);
    }

    /// The inverse of the last call of [`standardize`](Self::standardize).
    pub(crate) fn unstandardize(&self, position: &[f64], state: &mut [f64]) {
        let mut values = vec![0.0; position.len()];
        self.standardizer.gaussian().unwhiten(position, &mut values);
        self.plan.space.scatter(&values, state);
    }

    /// A guess at the distribution of the standardized coordinates, given a typical `state` and the
    /// `scale` of the original coordinates.
    pub(crate) fn build_approximation(&self, state: &[f64], scale: &[f64]) -> GaussianApprox {
        let mut approximation =
            GaussianApprox::diagonal(self.plan.space.gather(state), scale.to_vec());
        for index in (0..scale.len()).filter(|&i| self.plan.standardization.is_standardized(i)) {
            approximation.mean[index] = 0.0;
            approximation.scale[index] = 1.0;
        }
        approximation
    }

    /// Attempts the plan's moves. Each leaves the posterior invariant.
    pub(crate) fn step(&mut self, state: &mut Vec<f64>, rng: &mut Rng) {
        let Self { plan, density, .. } = self;
        let mut log_density = density.log_density(state);
        if plan.table.configurations.len() > 1 {
            for _ in 0..TABLE_JUMPS_PER_SWEEP {
                plan.table.jump(density, state, &mut log_density, rng);
            }
        }
        for local_move in &plan.moves {
            if rng.random::<f64>() < local_move.attempt_probability {
                local_move.jump(density, state, &mut log_density, rng);
            }
        }
    }
}
