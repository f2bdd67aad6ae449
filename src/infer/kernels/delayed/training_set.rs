//! The calls of the target in warm-up, to which the error models are fitted. The constants are
//! heuristics.

use std::sync::Arc;

use super::error_model::{GpErrorModel, TrainingPoint};
use crate::infer::gaussian::GaussianApprox;
use crate::math::vector::dot;

/// The bounds on the points in one fit, whose time is cubic in their number.
const MIN_CAPACITY: usize = 500;
const MAX_CAPACITY: usize = 1000;
/// A call is ignored if its whitened norm exceeds twice the typical `sqrt(d)` by this margin.
const NORM_MARGIN: f64 = 16.0;
/// A call is ignored if its log density is below the typical set by more than the first value plus
/// the second times `sqrt(d)`.
const MAX_DEFICIT: f64 = 40.0;
const MAX_DEFICIT_PER_ROOT_DIMENSION: f64 = 4.0;

/// One evaluation of every level at a position where the target is finite.
#[derive(Clone)]
pub(super) struct TargetCall {
    pub position: Vec<f64>,
    /// One for each level, starting with the target.
    pub log_densities: Vec<f64>,
}

pub(super) struct TrainingSet {
    dimension: usize,
    level_count: usize,
    pub calls: Vec<TargetCall>,
}

impl TrainingSet {
    pub(super) fn new(dimension: usize, level_count: usize) -> Self {
        Self {
            dimension,
            level_count,
            calls: Vec::new(),
        }
    }

    /// The number of coefficients of a quadratic.
    pub(super) fn coefficient_count(&self) -> usize {
        (self.dimension + 1) * (self.dimension + 2) / 2
    }

    /// The maximum number of points in a fit.
    pub(super) fn capacity(&self) -> usize {
        (2 * self.coefficient_count()).clamp(MIN_CAPACITY, MAX_CAPACITY)
    }

    pub(super) fn max_log_density(&self) -> Option<f64> {
        self.calls
            .iter()
            .map(|call| call.log_densities[0])
            .reduce(f64::max)
    }

    /// Fits an error model for each surrogate, and then the emulator, to the latest calls near the
    /// typical set.
    pub(super) fn fit_error_models(
        &self,
        approximation: &GaussianApprox,
        is_only_block: bool,
    ) -> Vec<Option<Arc<GpErrorModel>>> {
        let root_dimension = (self.dimension as f64).sqrt();
        let mut calls: Vec<(Vec<f64>, &[f64])> = Vec::new();
        for call in &self.calls {
            let mut whitened = vec![0.0; self.dimension];
            approximation.whiten(&call.position, &mut whitened);
            if dot(&whitened, &whitened).sqrt() < 2.0 * root_dimension + NORM_MARGIN {
                calls.push((whitened, call.log_densities.as_slice()));
            }
        }
        let max_log_density = calls
            .iter()
            .map(|(_, log_densities)| log_densities[0])
            .fold(f64::NEG_INFINITY, f64::max);
        // The typical set is d / 2 below the maximum, to within about sqrt(d).
        let deficit = |log_density: f64| {
            (max_log_density - log_density - 0.5 * self.dimension as f64 - root_dimension).max(0.0)
        };
        let max_deficit = MAX_DEFICIT + MAX_DEFICIT_PER_ROOT_DIMENSION * root_dimension;
        calls.retain(|(_, log_densities)| deficit(log_densities[0]) < max_deficit);
        let calls = &calls[calls.len().saturating_sub(self.capacity())..];

        let fit_level = |level: usize| {
            let points: Vec<TrainingPoint> = calls
                .iter()
                .map(|(whitened, log_densities)| {
                    let target = log_densities[0];
                    // The emulator is the error model of a standard normal.
                    let surrogate = log_densities
                        .get(level)
                        .copied()
                        .unwrap_or_else(|| -0.5 * dot(whitened, whitened));
                    TrainingPoint {
                        whitened: whitened.clone(),
                        log_density: if is_only_block { target } else { f64::NAN },
                        error: target - surrogate,
                        noise_scale: (1.0 + deficit(target)).powi(3),
                    }
                })
                .filter(|point| point.error.is_finite())
                .collect();
            GpErrorModel::fit(approximation, &points).map(Arc::new)
        };
        (1..=self.level_count).map(fit_level).collect()
    }
}
