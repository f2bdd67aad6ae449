//! The density of the whitened position, given its region.

use std::sync::Arc;

use crate::infer::density::{BlockDensity, ConditionalDensity, Density};
use crate::infer::regions::{MixturePoint, RegionMixture};
use crate::math::vector::{add_scaled, dot};

/// A component with a lower responsibility changes the gradient by less than rounding does.
const MIN_RESPONSIBILITY: f64 = 1e-16;
/// `p(u | k)`, up to a constant that is the same for every region `k`.
#[derive(Clone)]
pub(super) struct WarpedDensity {
    pub region_index: usize,
    target: BlockDensity,
    mixture: Arc<RegionMixture>,
    position: Vec<f64>,
    gradient: Vec<f64>,
    scratch: Vec<f64>,
    point: MixturePoint,
}

impl WarpedDensity {
    pub(super) fn new(target: BlockDensity, mixture: Arc<RegionMixture>) -> Self {
        let zeros = vec![0.0; mixture.dimension()];
        Self {
            region_index: 0,
            target,
            mixture,
            position: zeros.clone(),
            gradient: zeros.clone(),
            scratch: zeros,
            point: MixturePoint::default(),
        }
    }

    /// Sets the position from `whitened`, and returns the log of `N(u | 0, I) / q(x)`.
    fn set_whitened(&mut self, whitened: &[f64]) -> f64 {
        self.mixture.gaussians()[self.region_index].unwhiten(whitened, &mut self.position);
        self.mixture.evaluate(&self.position, &mut self.point);
        -0.5 * dot(whitened, whitened) - self.point.log_density
    }
}

impl Density for WarpedDensity {
    fn log_density(&mut self, whitened: &[f64]) -> f64 {
        self.set_whitened(whitened) + self.target.log_density(&self.position)
    }

    fn log_density_and_gradient(&mut self, whitened: &[f64], gradient: &mut [f64]) -> f64 {
        let log_ratio = self.set_whitened(whitened);
        let log_density = self
            .target
            .log_density_and_gradient(&self.position, &mut self.gradient);
        // The gradient of `-ln q` is the responsibility-weighted sum of precision times deviation.
        // The region's own term is its responsibility times `u`, and is added in whitened form.
        let gaussians = self.mixture.gaussians();
        for (index, &responsibility) in self.point.responsibilities.iter().enumerate() {
            if index != self.region_index && responsibility > MIN_RESPONSIBILITY {
                self.scratch.copy_from_slice(self.point.whitened(index));
                gaussians[index].unwhiten_gradient(&mut self.scratch);
                add_scaled(&mut self.gradient, responsibility, &self.scratch);
            }
        }
        gaussians[self.region_index].write_whitened_gradient(&self.gradient, gradient);
        add_scaled(
            gradient,
            self.point.responsibilities[self.region_index] - 1.0,
            whitened,
        );
        log_ratio + log_density
    }

    fn has_gradient(&self) -> bool {
        self.target.has_gradient()
    }
}

impl ConditionalDensity for WarpedDensity {
    fn clone_box(&self) -> Box<dyn ConditionalDensity> {
        Box::new(self.clone())
    }

    fn condition_on(&mut self, state: &[f64]) {
        self.target.condition_on(state);
    }

    fn value_cost(&self) -> f64 {
        self.target.value_cost() + self.mixture.cost()
    }

    fn gradient_cost(&self) -> Option<f64> {
        Some(self.target.gradient_cost()? + 2.0 * self.mixture.cost())
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;
    use crate::infer::density::fixtures::{CorrelatedNormal, build_block_density};
    use crate::infer::gaussian::GaussianApprox;

    #[test]
    fn gradient_matches_finite_differences_where_regions_overlap() {
        let dense = GaussianApprox {
            mean: vec![3.0, -19.0],
            scale: vec![0.1, 3.0],
            cholesky_transpose: Some(DMatrix::from_row_slice(2, 2, &[1.0, 0.7, 0.0, 0.9])),
        };
        let diagonal = GaussianApprox::diagonal(vec![3.1, -22.0], vec![0.2, 4.0]);
        let mixture = Arc::new(RegionMixture::new([(dense, 0.0), (diagonal, -0.5)]));
        let mut density = WarpedDensity::new(
            build_block_density(CorrelatedNormal { has_gradient: true }),
            mixture,
        );
        for region_index in 0..2 {
            density.region_index = region_index;
            let mut gradient = [0.0; 2];
            density.log_density_and_gradient(&[0.3, -0.4], &mut gradient);
            for index in 0..2 {
                let [lower, upper] = [-1e-5, 1e-5].map(|step| {
                    let mut whitened = [0.3, -0.4];
                    whitened[index] += step;
                    density.log_density(&whitened)
                });
                assert!(
                    ((upper - lower) / 2e-5 - gradient[index]).abs() < 1e-6,
                    "{gradient:?}"
                );
            }
        }
    }
}
