//! The Student-t distribution of independence proposals.

use rand::RngExt;
use rand_distr::ChiSquared;

use crate::math::Rng;
use crate::math::simd::SimdFloat;

/// A spherical multivariate Student-t in whitened coordinates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StudentTProposal {
    pub degrees_of_freedom: f64,
    /// The squared scale times the degrees of freedom.
    scale_parameter: f64,
    chi_squared: ChiSquared<f64>,
}

impl StudentTProposal {
    pub(crate) fn new(degrees_of_freedom: f64, squared_scale: f64) -> Self {
        Self {
            degrees_of_freedom,
            scale_parameter: degrees_of_freedom * squared_scale,
            chi_squared: ChiSquared::new(degrees_of_freedom)
                .expect("the degrees of freedom are positive"),
        }
    }

    /// Draws the factor that turns a standard normal vector into a draw from this distribution.
    #[inline(always)]
    pub(crate) fn draw_scale(&self, rng: &mut Rng) -> f64 {
        (self.scale_parameter / rng.sample(self.chi_squared)).sqrt()
    }

    /// The unnormalized log density at a point with this squared norm.
    #[inline(always)]
    pub(crate) fn log_kernel<L: SimdFloat>(&self, squared_norm: L, dimension: usize) -> L {
        (squared_norm * self.scale_parameter.recip() + 1.0).ln()
            * (-0.5 * (self.degrees_of_freedom + dimension as f64))
    }

    /// The log normalizing constant, without its term `-dimension / 2 * ln(pi)`.
    pub(crate) fn log_normalizer(&self, dimension: usize) -> f64 {
        let half_dimension = 0.5 * dimension as f64;
        libm::lgamma(0.5 * self.degrees_of_freedom + half_dimension)
            - libm::lgamma(0.5 * self.degrees_of_freedom)
            - half_dimension * self.scale_parameter.ln()
    }
}
