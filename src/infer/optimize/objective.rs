//! A log density as the objective function of an optimizer.

use crate::infer::density::Density;
use crate::runtime::{StopCondition, Stopped};

/// The forward-difference step, as a fraction of the coordinate's scale. It is well above the
/// square root of machine epsilon, since a density without a gradient may be a noisy solver.
const DIFFERENCE_STEP: f64 = 1e-5;
/// The minimum step as a fraction of the coordinate's value: about 500 units in the last place.
pub(super) const MIN_RELATIVE_STEP: f64 = 1e-13;

/// A log density that checks a stop condition before each evaluation, and always has a gradient.
pub(crate) struct Objective<'a> {
    density: &'a mut dyn Density,
    stop: &'a StopCondition,
}

impl<'a> Objective<'a> {
    pub(crate) fn new(density: &'a mut dyn Density, stop: &'a StopCondition) -> Self {
        Self { density, stop }
    }

    /// Whether the gradient is exact, not a finite difference.
    pub(crate) fn has_exact_gradient(&self) -> bool {
        self.density.has_gradient()
    }

    pub(crate) fn evaluate(&mut self, position: &[f64]) -> Result<f64, Stopped> {
        self.stop.check()?;
        Ok(self.density.log_density(position))
    }

    /// Writes the gradient and returns the log density. If there is no exact gradient, it takes
    /// forward differences with steps proportional to `scale`.
    pub(crate) fn evaluate_with_gradient(
        &mut self,
        position: &[f64],
        scale: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, Stopped> {
        if self.has_exact_gradient() {
            self.stop.check()?;
            return Ok(self.density.log_density_and_gradient(position, gradient));
        }
        let log_density = self.evaluate(position)?;
        if log_density.is_finite() {
            let mut shifted = position.to_vec();
            for (index, &coordinate) in position.iter().enumerate() {
                shifted[index] +=
                    (DIFFERENCE_STEP * scale[index]).max(MIN_RELATIVE_STEP * coordinate.abs());
                gradient[index] =
                    (self.evaluate(&shifted)? - log_density) / (shifted[index] - coordinate);
                shifted[index] = coordinate;
            }
        }
        Ok(log_density)
    }
}
