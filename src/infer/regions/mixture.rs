//! A weighted mixture of Gaussian regions.

use crate::infer::gaussian::GaussianApprox;
use crate::math::quadrature::log_sum_exp;
use crate::math::vector::dot;

/// The cost of evaluating one component: a fixed part, and one for each entry of its covariance.
const COMPONENT_COST: f64 = 30.0;
const COST_PER_COVARIANCE_ENTRY: f64 = 0.3;

/// Gaussian approximations to the regions of a posterior, with weights that sum to 1.
#[derive(Clone, Debug)]
pub(crate) struct RegionMixture {
    gaussians: Vec<GaussianApprox>,
    weights: Vec<f64>,
    /// The log of each weighted component's density at its own mean.
    log_peaks: Vec<f64>,
}

/// A position, as every component of a mixture sees it.
#[derive(Clone, Debug, Default)]
pub(crate) struct MixturePoint {
    /// The whitened position under each component, in row-major order.
    whitened: Vec<f64>,
    /// The posterior probability of each component, given the position.
    pub responsibilities: Vec<f64>,
    /// The mixture's log density.
    pub log_density: f64,
}

impl MixturePoint {
    /// The position in the whitened coordinates of component `index`.
    pub(crate) fn whitened(&self, index: usize) -> &[f64] {
        let dimension = self.whitened.len() / self.responsibilities.len();
        &self.whitened[index * dimension..][..dimension]
    }
}

impl RegionMixture {
    /// The mixture of `components`, each with its log mass. There must be at least one.
    pub(crate) fn new(components: impl IntoIterator<Item = (GaussianApprox, f64)>) -> Self {
        let (gaussians, log_masses): (Vec<GaussianApprox>, Vec<f64>) =
            components.into_iter().unzip();
        let log_total = log_sum_exp(log_masses.iter().copied());
        let log_peaks = gaussians
            .iter()
            .zip(&log_masses)
            .map(|(gaussian, log_mass)| log_mass - log_total - gaussian.log_determinant());
        Self {
            log_peaks: log_peaks.collect(),
            weights: log_masses
                .iter()
                .map(|log_mass| (log_mass - log_total).exp())
                .collect(),
            gaussians,
        }
    }

    pub(crate) fn gaussians(&self) -> &[GaussianApprox] {
        &self.gaussians
    }

    pub(crate) fn weights(&self) -> &[f64] {
        &self.weights
    }

    pub(crate) fn dimension(&self) -> usize {
        self.gaussians[0].dimension()
    }

    /// The estimated cost of [`evaluate`](Self::evaluate).
    pub(crate) fn cost(&self) -> f64 {
        Self::estimate_cost(self.weights.len(), self.dimension())
    }

    pub(crate) fn estimate_cost(component_count: usize, dimension: usize) -> f64 {
        component_count as f64
            * (COMPONENT_COST + COST_PER_COVARIANCE_ENTRY * (dimension as f64).powi(2))
    }

    /// Evaluates every component at `position`, and overwrites `point`.
    pub(crate) fn evaluate(&self, position: &[f64], point: &mut MixturePoint) {
        let MixturePoint {
            whitened,
            responsibilities,
            log_density,
        } = point;
        whitened.resize(self.gaussians.len() * position.len(), 0.0);
        responsibilities.clear();
        let rows = whitened.chunks_exact_mut(position.len());
        for ((gaussian, log_peak), row) in self.gaussians.iter().zip(&self.log_peaks).zip(rows) {
            gaussian.whiten(position, row);
            responsibilities.push(log_peak - 0.5 * dot(row, row));
        }
        let max = responsibilities
            .iter()
            .copied()
            .fold(f64::NEG_INFINITY, f64::max);
        for term in &mut *responsibilities {
            *term = (*term - max).exp();
        }
        let total: f64 = responsibilities.iter().sum();
        for term in responsibilities {
            *term /= total;
        }
        *log_density = max + total.ln();
    }
}
