//! Follows the profile of the density outwards from a region, along each coordinate.
//!
//! At each distance one coordinate is fixed and the others are optimized, so a probe follows a
//! thin or curved ridge that a straight line, or a random draw, would miss.

use crate::infer::density::{BlockDensity, Density};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::{LbfgsOptions, Objective, maximize_lbfgs};
use crate::math::vector::{add_scaled, dot};
use crate::runtime::{StopCondition, Stopped};

/// The first distance, in marginal standard deviations. Each later one is twice the last.
const FIRST_DISTANCE: f64 = 2.5;
const MAX_DISTANCE_COUNT: usize = 12;
/// A probe ends once its log density, plus the log of its distance as a proxy for the width there,
/// is this far below the center's: a factor of 160,000.
const MAX_LOG_DENSITY_DROP: f64 = 12.0;
/// The other coordinates are optimized only if a Newton step predicts this increase in log density.
const MIN_PREDICTED_INCREASE: f64 = 1.0;
/// One call of [`probe_tails`] optimizes only until it has used this many gradients. In a large
/// model, later coordinates are then probed along straight lines.
const MAX_GRADIENT_COUNT: usize = 800;
const PROFILE_OPTIONS: LbfgsOptions = LbfgsOptions {
    max_iterations: 12,
    tolerance: 0.2,
};

/// A point on a profile.
pub(super) struct ProbePoint {
    pub position: Vec<f64>,
    pub log_density: f64,
    /// A rough log mass near the point, relative to that of the region that was probed.
    pub relative_log_mass: f64,
}

/// The density in whitened coordinates, restricted to a hyperplane with normal `direction`.
///
/// A linear term cancels the gradient at the center. Otherwise every probe of a skewed posterior
/// would drift towards its mode, which may lie far from its mass.
struct Profile<'a> {
    density: &'a mut BlockDensity,
    gaussian: &'a GaussianApprox,
    center_gradient: Vec<f64>,
    /// A unit vector.
    direction: Vec<f64>,
    position: Vec<f64>,
    gradient: Vec<f64>,
    gradient_count: usize,
}

impl Density for Profile<'_> {
    fn log_density(&mut self, whitened: &[f64]) -> f64 {
        self.gaussian.unwhiten(whitened, &mut self.position);
        self.density.log_density(&self.position) - dot(&self.center_gradient, whitened)
    }

    fn log_density_and_gradient(&mut self, whitened: &[f64], gradient: &mut [f64]) -> f64 {
        self.gaussian.unwhiten(whitened, &mut self.position);
        self.gradient_count += 1;
        let log_density = self
            .density
            .log_density_and_gradient(&self.position, &mut self.gradient);
        self.gaussian
            .write_whitened_gradient(&self.gradient, gradient);
        add_scaled(gradient, -1.0, &self.center_gradient);
        let normal_component = dot(gradient, &self.direction);
        add_scaled(gradient, -normal_component, &self.direction);
        log_density - dot(&self.center_gradient, whitened)
    }

    fn has_gradient(&self) -> bool {
        self.density.has_gradient()
    }
}

impl Profile<'_> {
    /// Moves `whitened` to the maximum within its hyperplane, and returns the true log density.
    /// Without a gradient it stays where it is.
    fn maximize(&mut self, whitened: &mut Vec<f64>, stop: &StopCondition) -> Result<f64, Stopped> {
        stop.check()?;
        if !self.has_gradient() {
            return Ok(self.log_density(whitened));
        }
        let mut gradient = vec![0.0; whitened.len()];
        let mut tilted = self.log_density_and_gradient(whitened, &mut gradient);
        if 0.5 * dot(&gradient, &gradient) > MIN_PREDICTED_INCREASE
            && self.gradient_count < MAX_GRADIENT_COUNT
        {
            let unit_scale = vec![1.0; whitened.len()];
            let optimum = maximize_lbfgs(
                &mut Objective::new(self, stop),
                whitened,
                &unit_scale,
                PROFILE_OPTIONS,
            )?;
            *whitened = optimum.position;
            tilted = optimum.log_density;
            // The optimizer's diagonal scaling lets it leave the hyperplane, which is harmless:
            // any point may be proposed.
        }
        Ok(tilted + dot(&self.center_gradient, whitened))
    }
}

/// Probes both directions of each of `coordinates` from the region `gaussian`.
pub(super) fn probe_tails(
    density: &mut BlockDensity,
    gaussian: &GaussianApprox,
    coordinates: impl Iterator<Item = usize>,
    stop: &StopCondition,
) -> Result<Vec<ProbePoint>, Stopped> {
    let zeros = vec![0.0; gaussian.dimension()];
    let mut profile = Profile {
        density,
        gaussian,
        center_gradient: zeros.clone(),
        direction: zeros.clone(),
        position: zeros.clone(),
        gradient: zeros.clone(),
        gradient_count: 0,
    };
    let mut center_gradient = zeros.clone();
    stop.check()?;
    let center_log_density = if profile.has_gradient() {
        profile.log_density_and_gradient(&zeros, &mut center_gradient)
    } else {
        profile.log_density(&zeros)
    };
    // A large gradient means that the mean lies off a curved ridge, not that the region is skewed.
    if dot(&center_gradient, &center_gradient) < zeros.len() as f64 {
        profile.center_gradient = center_gradient;
    }

    let mut points = Vec::new();
    for coordinate in coordinates {
        let mut axis = zeros.clone();
        axis[coordinate] = 1.0;
        let mut direction = gaussian.whiten_gradient(&axis);
        let norm = dot(&direction, &direction).sqrt();
        for component in &mut direction {
            *component /= norm;
        }
        profile.direction.clone_from(&direction);
        for sign in [-1.0, 1.0] {
            let mut whitened = zeros.clone();
            add_scaled(&mut whitened, sign * FIRST_DISTANCE, &direction);
            let mut distance = FIRST_DISTANCE;
            for _ in 0..MAX_DISTANCE_COUNT {
                let log_density = profile.maximize(&mut whitened, stop)?;
                let relative_log_mass = log_density - center_log_density + distance.ln();
                if !log_density.is_finite() || relative_log_mass < -MAX_LOG_DENSITY_DROP {
                    break;
                }
                let mut position = zeros.clone();
                gaussian.unwhiten(&whitened, &mut position);
                points.push(ProbePoint {
                    position,
                    log_density,
                    relative_log_mass,
                });
                // Linear extrapolation from the center follows a straight ridge exactly.
                distance *= 2.0;
                for component in &mut whitened {
                    *component *= 2.0;
                }
            }
        }
    }
    Ok(points)
}
