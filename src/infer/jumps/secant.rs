//! A Gaussian fitted over about one standard deviation, for a density whose Hessian at the optimum
//! is misleading, as at the cusp of a Laplace prior. The constants are heuristics.

use nalgebra::DMatrix;

use crate::infer::gaussian::GaussianApprox;
use crate::infer::optimize::{Objective, factor_inverse};
use crate::runtime::Stopped;

/// A width is accepted if the mean decrease in log density at that distance is in this range. For a
/// normal density the decrease is 0.5 at one standard deviation.
const ACCEPTED_DECREASE: std::ops::Range<f64> = 0.15..2.0;
const MAX_WIDTH_TRIALS: usize = 24;
/// One trial changes a width by at most this factor.
const MAX_WIDTH_FACTOR: f64 = 10.0;
const MAX_NEWTON_ITERATIONS: usize = 6;
/// The predicted increase in log density below which the center is final.
const NEWTON_TOLERANCE: f64 = 0.5;

/// The mean decrease from `peak`, the log density at `center`, at `width` on each side along `axis`.
fn measure_decrease(
    objective: &mut Objective,
    center: &[f64],
    peak: f64,
    axis: usize,
    width: f64,
) -> Result<f64, Stopped> {
    let mut position = center.to_vec();
    let mut decrease = 0.0;
    for offset in [width, -width] {
        position[axis] = center[axis] + offset;
        decrease += 0.5 * (peak - objective.evaluate(&position)?);
    }
    Ok(if decrease.is_nan() {
        f64::INFINITY
    } else {
        decrease
    })
}

/// Whether the density is far wider than `gaussian` along some axis.
pub(super) fn is_too_narrow(
    objective: &mut Objective,
    gaussian: &GaussianApprox,
) -> Result<bool, Stopped> {
    let peak = objective.evaluate(&gaussian.mean)?;
    for (axis, &width) in gaussian.scale.iter().enumerate() {
        if measure_decrease(objective, &gaussian.mean, peak, axis, width)? < ACCEPTED_DECREASE.start
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Adjusts each of `widths` to about a conditional standard deviation. Returns false if that fails.
fn adjust_widths(
    objective: &mut Objective,
    center: &[f64],
    widths: &mut [f64],
) -> Result<bool, Stopped> {
    let peak = objective.evaluate(center)?;
    'axes: for (axis, width) in widths.iter_mut().enumerate() {
        for _ in 0..MAX_WIDTH_TRIALS {
            let decrease = measure_decrease(objective, center, peak, axis, *width)?;
            if ACCEPTED_DECREASE.contains(&decrease) {
                continue 'axes;
            }
            let factor = (0.5 / decrease.max(f64::MIN_POSITIVE)).sqrt();
            *width *= factor.clamp(MAX_WIDTH_FACTOR.recip(), MAX_WIDTH_FACTOR);
        }
        return Ok(false);
    }
    Ok(true)
}

/// Runs Newton's method from `initial`, with derivatives that are central differences over each
/// coordinate's width. Returns `None` if that does not converge to a maximum.
pub(super) fn fit_by_secants(
    objective: &mut Objective,
    initial: &GaussianApprox,
) -> Result<Option<GaussianApprox>, Stopped> {
    let dimension = initial.dimension();
    let mut center = initial.mean.clone();
    let mut widths = initial.scale.clone();
    let mut gradient = vec![0.0; dimension];
    for _ in 0..MAX_NEWTON_ITERATIONS {
        if !adjust_widths(objective, &center, &mut widths)? {
            break;
        }
        // In units of `widths`.
        let mut precision = DMatrix::<f64>::zeros(dimension, dimension);
        let mut slopes = vec![0.0; dimension];
        for column in 0..dimension {
            let mut position = center.clone();
            for sign in [1.0, -1.0] {
                position[column] = center[column] + sign * widths[column];
                let value = objective.evaluate_with_gradient(&position, &widths, &mut gradient)?;
                slopes[column] += 0.5 * sign * value / widths[column];
                for row in 0..dimension {
                    precision[(row, column)] -= 0.5 * sign * gradient[row] * widths[row];
                }
            }
        }
        let Some(factor) = factor_inverse(&precision) else {
            break;
        };
        let gaussian = GaussianApprox {
            mean: center.clone(),
            scale: (0..dimension)
                .map(|index| widths[index] / precision[(index, index)].sqrt())
                .collect(),
            cholesky_transpose: Some(factor),
        };
        let step = gaussian.whiten_gradient(&slopes);
        if 0.5 * step.iter().map(|x| x * x).sum::<f64>() < NEWTON_TOLERANCE {
            return Ok(Some(gaussian));
        }
        gaussian.unwhiten(&step, &mut center);
    }
    Ok(None)
}
