//! A Gaussian approximation at a point that need not be a mode.

use nalgebra::DMatrix;

use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::Objective;
use crate::runtime::Stopped;

/// The finite-difference step as a fraction of the given scale, which may be far too large here.
/// It is longer if the gradient is itself a difference.
const EXACT_GRADIENT_STEP: f64 = 1e-5;
const APPROXIMATE_GRADIENT_STEP: f64 = 0.02;
/// Along a direction without curvature, the density decays over the reciprocal of its derivative.
/// This weight on the gradient's outer product makes the standard deviation twice that distance.
const GRADIENT_WEIGHT: f64 = 0.25;
/// Limits a standard deviation to 10,000 times the given scale.
const MIN_PRECISION: f64 = 1e-8;
/// Levenberg-Marquardt damping of the precision with unit diagonal starts at this value, and grows
/// by this factor until the matrix is positive definite, at most this many times.
const INITIAL_DAMPING: f64 = 1e-6;
const DAMPING_FACTOR: f64 = 8.0;
const MAX_DAMPING_STEPS: usize = 12;

/// The Gaussian with mean `position` whose precision is the regularized negative Hessian there.
/// `scale` is a guess at the conditional standard deviations.
pub(super) fn fit_local_gaussian(
    objective: &mut Objective,
    position: &[f64],
    scale: &[f64],
) -> Result<Option<GaussianApprox>, Stopped> {
    let dimension = position.len();
    let relative_step = if objective.has_exact_gradient() {
        EXACT_GRADIENT_STEP
    } else {
        APPROXIMATE_GRADIENT_STEP
    };
    let mut base_gradient = vec![0.0; dimension];
    if !objective
        .evaluate_with_gradient(position, scale, &mut base_gradient)?
        .is_finite()
    {
        return Ok(None);
    }
    let mut gradient = base_gradient.clone();
    let mut shifted = position.to_vec();
    // In units of `scale`.
    let mut precision = DMatrix::<f64>::zeros(dimension, dimension);
    for column in 0..dimension {
        // The step is reversed if it leaves the support.
        for sign in [1.0, -1.0] {
            shifted[column] = position[column]
                + sign * (relative_step * scale[column]).max(1e-13 * position[column].abs());
            if objective
                .evaluate_with_gradient(&shifted, scale, &mut gradient)?
                .is_finite()
            {
                break;
            }
        }
        let step = (shifted[column] - position[column]) / scale[column];
        for row in 0..dimension {
            let curvature = (base_gradient[row] - gradient[row]) / step;
            let outer_product = base_gradient[row] * base_gradient[column] * scale[column];
            precision[(row, column)] = (curvature + GRADIENT_WEIGHT * outer_product) * scale[row];
        }
        shifted[column] = position[column];
    }

    let unit_scale: Vec<f64> = (0..dimension)
        .map(|index| {
            (precision[(index, index)].abs() + MIN_PRECISION)
                .sqrt()
                .recip()
        })
        .collect();
    // A negative diagonal entry is reflected, as in saddle-free Newton methods.
    let normalized = DMatrix::from_fn(dimension, dimension, |row, column| {
        if row == column {
            return 1.0;
        }
        0.5 * (precision[(row, column)] + precision[(column, row)])
            * unit_scale[row]
            * unit_scale[column]
    });
    if !normalized
        .iter()
        .chain(&unit_scale)
        .all(|entry| entry.is_finite())
    {
        return Ok(None);
    }
    let factor_damped = |damping: f64| {
        (&normalized + DMatrix::from_diagonal_element(dimension, dimension, damping)).cholesky()
    };
    let mut factor = factor_damped(0.0);
    let mut damping = INITIAL_DAMPING;
    for _ in 0..MAX_DAMPING_STEPS {
        if factor.is_some() {
            break;
        }
        // The smallest damping that works may leave the matrix nearly singular, so it is doubled.
        factor = factor_damped(damping).and_then(|_| factor_damped(2.0 * damping));
        damping *= DAMPING_FACTOR;
    }
    let covariance_factor = factor.and_then(|factor| factor.inverse().cholesky());
    Ok(covariance_factor.map(|factor| GaussianApprox {
        mean: position.to_vec(),
        scale: scale
            .iter()
            .zip(unit_scale)
            .map(|(scale, unit)| scale * unit)
            .collect(),
        cholesky_transpose: Some(factor.unpack().transpose()),
    }))
}
