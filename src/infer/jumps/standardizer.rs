//! Applies a plan's standardization to a block's density.

use super::plan::JumpPlan;
use super::standardize::{ScaledCoordinate, Standardization};
use crate::infer::density::{BlockDensity, ConditionalDensity, Density};
use crate::infer::gaussian::GaussianApprox;
use std::sync::Arc;

/// The Gaussian of one configuration at a time.
#[derive(Clone)]
pub(super) struct Standardizer {
    plan: Arc<JumpPlan>,
    table_index: usize,
    diagonal: GaussianApprox,
}

impl Standardizer {
    pub(super) fn new(plan: Arc<JumpPlan>) -> Self {
        let dimension = plan.space.continuous.len();
        Self {
            plan,
            table_index: 0,
            diagonal: GaussianApprox::diagonal(vec![0.0; dimension], vec![1.0; dimension]),
        }
    }

    /// Selects the Gaussian of the configuration of `state`.
    pub(super) fn select_gaussian(&mut self, state: &[f64]) {
        let plan = &*self.plan;
        let Standardization::Diagonal(sources) = &plan.standardization else {
            self.table_index = plan
                .table
                .find_nearest(&plan.space.get_configuration(state));
            return;
        };
        for (index, source) in sources.iter().enumerate() {
            if let &Some(ScaledCoordinate { move_index, row }) = source {
                let local_move = &plan.moves[move_index];
                let variant = &local_move.variants[local_move.find_variant(state).unwrap_or(0)];
                self.diagonal.mean[index] = variant.fit.gaussian.mean[row];
                self.diagonal.scale[index] = variant.fit.gaussian.scale[row];
            }
        }
    }

    pub(super) fn gaussian(&self) -> &GaussianApprox {
        match self.plan.standardization {
            Standardization::Table => self.plan.table.gaussian(self.table_index),
            Standardization::Diagonal(_) => &self.diagonal,
        }
    }
}

/// The continuous block's density in standardized coordinates.
#[derive(Clone)]
pub(super) struct StandardizedDensity {
    density: BlockDensity,
    standardizer: Standardizer,
    /// The log determinant of the map. With it, the log densities of two configurations differ by
    /// about their log odds, so an adapter does not mistake a jump for a transient.
    log_jacobian: f64,
    position: Vec<f64>,
}

impl StandardizedDensity {
    pub(super) fn new(density: BlockDensity, standardizer: Standardizer) -> Self {
        Self {
            density,
            position: standardizer.diagonal.mean.clone(),
            standardizer,
            log_jacobian: 0.0,
        }
    }
}

impl Density for StandardizedDensity {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        let gaussian = self.standardizer.gaussian();
        gaussian.unwhiten(position, &mut self.position);
        self.density.log_density(&self.position) + self.log_jacobian
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        let gaussian = self.standardizer.gaussian();
        gaussian.unwhiten(position, &mut self.position);
        let log_density = self
            .density
            .log_density_and_gradient(&self.position, gradient);
        gradient.copy_from_slice(&gaussian.whiten_gradient(gradient));
        log_density + self.log_jacobian
    }

    fn has_gradient(&self) -> bool {
        self.density.has_gradient()
    }
}

impl ConditionalDensity for StandardizedDensity {
    fn clone_box(&self) -> Box<dyn ConditionalDensity> {
        Box::new(self.clone())
    }

    fn condition_on(&mut self, state: &[f64]) {
        self.density.condition_on(state);
        self.standardizer.select_gaussian(state);
        self.log_jacobian = self.standardizer.gaussian().log_determinant();
    }

    fn value_cost(&self) -> f64 {
        self.density.value_cost()
    }

    fn gradient_cost(&self) -> Option<f64> {
        self.density.gradient_cost()
    }
}
