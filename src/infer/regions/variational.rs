//! Finds a wide region, such as a plateau, that has no mode of its own.
//!
//! It maximizes the evidence lower bound of a diagonal Gaussian over fixed draws: deterministic
//! ADVI (Giordano, Ingram and Broderick 2024). Unlike the density, that objective rewards volume,
//! so a narrow spike without mass does not attract it.

use rand::RngExt;

use crate::infer::density::{BlockDensity, Density};
use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::{LbfgsOptions, Objective, maximize_lbfgs};
use crate::math::Rng;
use crate::runtime::{StopCondition, Stopped};

/// The number of antithetic pairs of Rademacher draws, which are exact for a separable quadratic.
const PAIR_COUNT: usize = 2;
const MAX_ITERATIONS: usize = 50;
/// The result only initializes a region, so the bound need not be maximized more precisely.
const TOLERANCE: f64 = 0.3;
/// If the bound is not finite at the start, the scales shrink by this factor, at most this often.
const SHRINK_FACTOR: f64 = 4.0;
const MAX_SHRINK_COUNT: usize = 4;

/// The bound, as a function of the means followed by the log standard deviations.
struct LowerBound<'a> {
    density: &'a mut BlockDensity,
    signs: Vec<Vec<f64>>,
    offsets: Vec<f64>,
    position: Vec<f64>,
    gradient: Vec<f64>,
}

impl Density for LowerBound<'_> {
    fn log_density(&mut self, parameters: &[f64]) -> f64 {
        self.log_density_and_gradient(parameters, &mut vec![0.0; parameters.len()])
    }

    fn log_density_and_gradient(&mut self, parameters: &[f64], gradient: &mut [f64]) -> f64 {
        let dimension = self.position.len();
        let (mean, log_scale) = parameters.split_at(dimension);
        let (mean_gradient, log_scale_gradient) = gradient.split_at_mut(dimension);
        mean_gradient.fill(0.0);
        log_scale_gradient.fill(1.0);
        let weight = 0.5 / PAIR_COUNT as f64;
        let mut bound = log_scale.iter().sum::<f64>() + 0.5 * dimension as f64;
        for (offset, log_scale) in self.offsets.iter_mut().zip(log_scale) {
            *offset = log_scale.exp();
        }
        for signs in &self.signs {
            for direction in [1.0, -1.0] {
                let offset = |index: usize| direction * signs[index] * self.offsets[index];
                for (index, coordinate) in self.position.iter_mut().enumerate() {
                    *coordinate = mean[index] + offset(index);
                }
                bound += weight
                    * self
                        .density
                        .log_density_and_gradient(&self.position, &mut self.gradient);
                if !bound.is_finite() {
                    return f64::NAN;
                }
                for (index, derivative) in self.gradient.iter().enumerate() {
                    mean_gradient[index] += weight * derivative;
                    log_scale_gradient[index] += weight * derivative * offset(index);
                }
            }
        }
        bound
    }

    fn has_gradient(&self) -> bool {
        true
    }
}

/// The result of [`fit_variational`].
pub(super) struct VariationalFit {
    pub gaussian: GaussianApprox,
    /// An estimate of a lower bound on the region's log mass.
    pub log_mass: f64,
    /// One of the fixed draws. The mean itself may lie in a spike.
    pub typical_position: Vec<f64>,
}

/// Maximizes the bound from the diagonal Gaussian `initial`. `density` must have a gradient.
pub(super) fn fit_variational(
    density: &mut BlockDensity,
    initial: &GaussianApprox,
    stop: &StopCondition,
    rng: &mut Rng,
) -> Result<Option<VariationalFit>, Stopped> {
    let dimension = initial.dimension();
    let mut draw_signs = || {
        (0..dimension)
            .map(|_| if rng.random() { 1.0 } else { -1.0 })
            .collect()
    };
    let zeros = vec![0.0; dimension];
    let signs: Vec<Vec<f64>> = (0..PAIR_COUNT).map(|_| draw_signs()).collect();
    let mut bound = LowerBound {
        density,
        signs: signs.clone(),
        offsets: zeros.clone(),
        position: zeros.clone(),
        gradient: zeros,
    };
    let mut objective = Objective::new(&mut bound, stop);
    let options = LbfgsOptions {
        max_iterations: MAX_ITERATIONS,
        tolerance: TOLERANCE,
    };
    let mut scale = initial.scale.clone();
    for _ in 0..MAX_SHRINK_COUNT {
        let parameters: Vec<f64> = initial
            .mean
            .iter()
            .copied()
            .chain(scale.iter().map(|scale| scale.ln()))
            .collect();
        let parameter_scale = [scale.clone(), vec![1.0; dimension]].concat();
        let optimum = maximize_lbfgs(&mut objective, &parameters, &parameter_scale, options)?;
        if optimum.log_density.is_finite() {
            let (mean, log_scale) = optimum.position.split_at(dimension);
            let gaussian = GaussianApprox::diagonal(
                mean.to_vec(),
                log_scale.iter().map(|log| log.exp()).collect(),
            );
            let mut typical_position = vec![0.0; dimension];
            gaussian.unwhiten(&signs[0], &mut typical_position);
            return Ok(Some(VariationalFit {
                gaussian,
                log_mass: optimum.log_density,
                typical_position,
            }));
        }
        for scale in &mut scale {
            *scale /= SHRINK_FACTOR;
        }
    }
    Ok(None)
}
