//! A log density in the whitened coordinates of a Gaussian approximation.

use crate::infer::density::Density;
use crate::infer::gaussian::GaussianApprox;

/// If the approximation is good, this density is close to a standard normal, and so is well
/// conditioned for an optimizer.
pub(crate) struct WhitenedDensity<'a> {
    density: &'a mut dyn Density,
    approximation: &'a GaussianApprox,
    position: Vec<f64>,
}

impl<'a> WhitenedDensity<'a> {
    pub(crate) fn new(density: &'a mut dyn Density, approximation: &'a GaussianApprox) -> Self {
        Self {
            density,
            approximation,
            position: vec![0.0; approximation.dimension()],
        }
    }
}

impl Density for WhitenedDensity<'_> {
    fn log_density(&mut self, whitened: &[f64]) -> f64 {
        self.approximation.unwhiten(whitened, &mut self.position);
        self.density.log_density(&self.position)
    }

    fn log_density_and_gradient(&mut self, whitened: &[f64], gradient: &mut [f64]) -> f64 {
        self.approximation.unwhiten(whitened, &mut self.position);
        let log_density = self
            .density
            .log_density_and_gradient(&self.position, gradient);
        let whitened_gradient = self.approximation.whiten_gradient(gradient);
        gradient.copy_from_slice(&whitened_gradient);
        log_density
    }

    fn has_gradient(&self) -> bool {
        self.density.has_gradient()
    }
}
