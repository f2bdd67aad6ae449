//! The Laplace approximation, from a finite-difference Hessian.
//!
//! [`estimate_laplace`] takes one pass of forward differences, which is enough to initialize a
//! sampler. [`refine_laplace`] repeats central differences until the result can be reported.

use std::ops::Range;

use nalgebra::DMatrix;

use super::objective::{MIN_RELATIVE_STEP, Objective};
use crate::infer::gaussian::GaussianApprox;
use crate::math::matrix::multiply;
use crate::runtime::Stopped;

/// The difference step as a fraction of the coordinate's scale. It is longer if the gradient is
/// itself a finite difference, whose error the second difference amplifies.
const EXACT_GRADIENT_STEP: f64 = 1e-3;
const APPROXIMATE_GRADIENT_STEP: f64 = 0.05;
/// A column is recomputed if the scale that it implies, over the scale that set its step, is
/// outside this range. The range and the next two constants are heuristics.
const ACCEPTED_SCALE_RATIO: Range<f64> = 0.1..100.0;
const MAX_STEP_REFINEMENTS: usize = 4;
/// The factor on the step after one that gave no positive curvature.
const FAILED_STEP_FACTOR: f64 = 0.01;

// The constants of `refine_laplace` are heuristics too.

/// The central-difference step, in standard deviations of the current approximation.
const CENTRAL_STEP: f64 = 0.01;
const MAX_PASS_COUNT: usize = 8;
/// A pass is final if each standard deviation in its whitened coordinates is in the first range.
/// Later passes accept the second, since the estimate at a mode that is flatter than a normal
/// depends on the step.
const CONVERGED_SCALE: Range<f64> = 0.1..10.0;
const RELAXED_CONVERGED_SCALE: Range<f64> = 0.01..100.0;
const STRICT_PASS_COUNT: usize = 5;
/// The first of these that makes the whitened precision positive definite is added to its diagonal.
const DIAGONAL_SHIFTS: [f64; 4] = [0.0, 1e-8, 1e-5, 1e-2];
/// An axis that is this many times longer than the initial scales is a flat direction.
const MAX_AXIS_LENGTH: f64 = 1e11;

/// The normal with mean `position` whose precision is the negative Hessian there, or `None` if that
/// is not positive definite. `initial_scale` is a guess at the standard deviations.
pub(crate) fn estimate_laplace(
    objective: &mut Objective,
    position: &[f64],
    initial_scale: &[f64],
) -> Result<Option<GaussianApprox>, Stopped> {
    let dimension = position.len();
    let relative_step = if objective.has_exact_gradient() {
        EXACT_GRADIENT_STEP
    } else {
        APPROXIMATE_GRADIENT_STEP
    };
    // Approximate gradients are comparable only if they use the same steps.
    let mut base_gradient = vec![0.0; dimension];
    objective.evaluate_with_gradient(position, initial_scale, &mut base_gradient)?;
    let mut gradient = base_gradient.clone();
    let mut shifted = position.to_vec();
    // The conditional standard deviations.
    let mut scale = initial_scale.to_vec();
    // The negative Hessian in units of `initial_scale`, which keeps its entries in range.
    let mut precision = DMatrix::<f64>::zeros(dimension, dimension);
    for column in 0..dimension {
        for _ in 0..MAX_STEP_REFINEMENTS {
            let assumed_scale = scale[column];
            shifted[column] = position[column]
                + (relative_step * assumed_scale).max(MIN_RELATIVE_STEP * position[column].abs());
            objective.evaluate_with_gradient(&shifted, initial_scale, &mut gradient)?;
            let step = (shifted[column] - position[column]) / initial_scale[column];
            let gradients = [&*base_gradient, &gradient];
            write_difference(&mut precision, column, gradients, initial_scale, step);
            let implied_scale = initial_scale[column] / precision[(column, column)].sqrt();
            scale[column] = if implied_scale.is_normal() {
                implied_scale
            } else {
                assumed_scale * FAILED_STEP_FACTOR
            };
            if ACCEPTED_SCALE_RATIO.contains(&(implied_scale / assumed_scale)) {
                break;
            }
        }
        shifted[column] = position[column];
    }
    Ok(factor_inverse(&precision).map(|factor| GaussianApprox {
        mean: position.to_vec(),
        scale,
        cholesky_transpose: Some(factor),
    }))
}

/// Improves `approximation` until its precision is the negative Hessian at its mean. Returns `None`
/// if that is not positive definite.
///
/// Differences along the coordinates lose a long, oblique axis to rounding. So each pass takes them
/// along the axes of the previous one, until the density is nearly isotropic in those.
pub(super) fn refine_laplace(
    objective: &mut Objective,
    mut approximation: GaussianApprox,
) -> Result<Option<GaussianApprox>, Stopped> {
    for pass in 0..MAX_PASS_COUNT {
        let precision = estimate_whitened_precision(objective, &approximation)?;
        let Some((shift, correction)) = DIAGONAL_SHIFTS
            .into_iter()
            .find_map(|shift| Some((shift, factor_shifted_inverse(&precision, shift)?)))
        else {
            break;
        };
        let accepted_scale = if pass < STRICT_PASS_COUNT {
            CONVERGED_SCALE
        } else {
            RELAXED_CONVERGED_SCALE
        };
        let is_converged = shift == 0.0
            && correction
                .column_iter()
                .all(|column| accepted_scale.contains(&column.norm()));
        let factor = match &approximation.cholesky_transpose {
            Some(previous) => multiply(&correction, previous),
            None => correction,
        };
        if !factor.iter().all(|entry| entry.abs() < MAX_AXIS_LENGTH) {
            break;
        }
        approximation.cholesky_transpose = Some(factor);
        if is_converged {
            return Ok(Some(approximation));
        }
    }
    Ok(None)
}

/// The negative Hessian at the mean of `approximation`, in its whitened coordinates, by central
/// differences. It has NaN if the density is not finite at a shifted position.
fn estimate_whitened_precision(
    objective: &mut Objective,
    approximation: &GaussianApprox,
) -> Result<DMatrix<f64>, Stopped> {
    let GaussianApprox {
        mean,
        scale,
        cholesky_transpose,
    } = approximation;
    let dimension = mean.len();
    let mut precision = DMatrix::zeros(dimension, dimension);
    for axis in 0..dimension {
        let mut evaluate_gradient = |step: f64| {
            let shift_coordinate = |index: usize| {
                let component = match cholesky_transpose {
                    Some(factor) => factor[(axis, index)],
                    None => f64::from(index == axis),
                };
                mean[index] + scale[index] * (step * component)
            };
            let position: Vec<f64> = (0..dimension).map(shift_coordinate).collect();
            let mut gradient = vec![0.0; dimension];
            if !objective
                .evaluate_with_gradient(&position, scale, &mut gradient)?
                .is_finite()
            {
                gradient.fill(f64::NAN);
            }
            Ok(gradient)
        };
        let gradients = [
            &*evaluate_gradient(-CENTRAL_STEP)?,
            &evaluate_gradient(CENTRAL_STEP)?,
        ];
        write_difference(&mut precision, axis, gradients, scale, 2.0 * CENTRAL_STEP);
    }
    // One matrix product is many times faster than whitening each gradient.
    if let Some(factor) = cholesky_transpose {
        precision = multiply(factor, &precision);
    }
    Ok((&precision + precision.transpose()) / 2.0)
}

/// Sets `column` of `precision` to the decrease in the scaled gradient for each unit of `step`.
fn write_difference(
    precision: &mut DMatrix<f64>,
    column: usize,
    [before, after]: [&[f64]; 2],
    scale: &[f64],
    step: f64,
) {
    for (row, scale) in scale.iter().enumerate() {
        precision[(row, column)] = (before[row] - after[row]) * scale / step;
    }
}

/// The transposed Cholesky factor of the inverse of the symmetric `precision`, with `shift` added
/// to its diagonal. With the axes reversed, that is the inverse of the matrix's own factor, which
/// takes a quarter of the operations of factoring the inverse.
fn factor_shifted_inverse(precision: &DMatrix<f64>, shift: f64) -> Option<DMatrix<f64>> {
    let size = precision.nrows();
    let reverse_axes = |mut matrix: DMatrix<f64>| {
        matrix.as_mut_slice().reverse();
        matrix
    };
    let mut shifted = precision.clone();
    for index in 0..size {
        shifted[(index, index)] += shift;
    }
    let lower = reverse_axes(shifted).cholesky()?.unpack();
    let mut inverse = DMatrix::identity(size, size);
    for index in 0..size {
        lower
            .view_range(index.., index..)
            .solve_lower_triangular_unchecked_mut(&mut inverse.view_range_mut(index.., index));
    }
    Some(reverse_axes(inverse))
}

/// Symmetrizes `precision`, scales it to a unit diagonal, and returns the transposed Cholesky
/// factor of its inverse.
pub(crate) fn factor_inverse(precision: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    let scale = precision.diagonal().map(|entry| entry.sqrt().recip());
    let normalized = precision.map_with_location(|row, column, entry| {
        0.5 * (entry + precision[(column, row)]) * scale[row] * scale[column]
    });
    if !normalized.iter().all(|entry| entry.is_finite()) {
        return None;
    }
    Some(
        normalized
            .cholesky()?
            .inverse()
            .cholesky()?
            .unpack()
            .transpose(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::infer::density::fixtures::{CorrelatedNormal, build_block_density};
    use crate::runtime::StopCondition;

    #[test]
    fn refinement_recovers_a_normal_from_scales_that_are_far_off() {
        let mut density = build_block_density(CorrelatedNormal { has_gradient: true });
        let stop = StopCondition::default();
        let initial = GaussianApprox::diagonal(CorrelatedNormal::MEAN.to_vec(), vec![1e3, 1e-3]);
        let laplace = refine_laplace(&mut Objective::new(&mut density, &stop), initial)
            .unwrap()
            .unwrap();
        for (actual, expected) in laplace
            .standard_deviations()
            .iter()
            .zip(CorrelatedNormal::SD)
        {
            assert!((actual / expected - 1.0).abs() < 1e-9, "{laplace:?}");
        }
        // The determinant of the covariance factor is 0.1 * 5 * sqrt(1 - 0.8^2).
        assert!((laplace.log_determinant() - 0.3f64.ln()).abs() < 1e-9);
    }
}
