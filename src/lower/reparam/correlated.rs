//! The partial centering of a vector `x = location + dot(factor, z)`, as in a Gaussian process.
//!
//! This is the elementwise construction with a matrix for the scale. Given a pseudo-observation of
//! each element of `x`, the conditional posterior of `z` is multivariate normal, and the sampler
//! moves the whitened deviation from its mean.

use nalgebra::{DMatrix, DVector};

use super::state::{
    Curvature, ForwardOutputs, GroupKind, GroupRanges, ImportedGroup, PseudoObservation,
    draw_signed_step,
};
use crate::Result;
use crate::exec::{Evaluator, Function};
use crate::expr::{Expr, ExprLowering, Shape, add_diag, cholesky, dot, ln, solve_lower, transpose};
use crate::lower::analysis::flatten;
use crate::math::Rng;
use crate::math::vector::add_scaled;

/// The maximum length of the vector. It is a heuristic that trades better conditioning against a
/// second Cholesky factorisation in each evaluation.
pub(super) const MAX_CORRELATED_LEN: usize = 128;
/// The finite-difference step, as a fraction of each element's prior standard deviation. It is a
/// heuristic, and is small because `factor` may be nearly singular.
const FINITE_DIFFERENCE_STEP: f64 = 1e-7;

/// The conditional posterior of `z`, given the pseudo-observations.
struct ConditionalPosterior {
    /// The lower Cholesky factor of the precision matrix.
    precision_factor: Expr,
    /// The mean, multiplied by the transpose of `precision_factor`.
    whitened_mean: Expr,
}

impl ConditionalPosterior {
    fn new(location: &Expr, factor: &Expr, pseudo_observation: &PseudoObservation) -> Self {
        let PseudoObservation {
            sqrt_precision,
            scaled_mean,
        } = pseudo_observation;
        let len = sqrt_precision.size();
        let matrix_shape = Shape::new(&[len, len]);
        let row_indices = (0..len * len).map(|index| index / len);
        let design =
            factor.reshape(matrix_shape.clone()) * sqrt_precision.gather(row_indices, matrix_shape);
        let precision_factor = cholesky(add_diag(dot(transpose(&design), &design), 1.0));
        let information = dot(scaled_mean - sqrt_precision * location, design);
        Self {
            whitened_mean: solve_lower(&precision_factor, information),
            precision_factor,
        }
    }

    /// `z` for the given `coordinates`.
    fn unwhiten(&self, coordinates: &Expr) -> Expr {
        // Reversing the elements of an upper triangular matrix makes it lower triangular.
        let reverse = |x: &Expr| x.gather((0..x.size()).rev(), x.shape().clone());
        reverse(&solve_lower(
            reverse(&transpose(&self.precision_factor)),
            reverse(&(coordinates + &self.whitened_mean)),
        ))
    }

    /// The pointwise log Jacobian determinant of [`unwhiten`](Self::unwhiten).
    fn log_jacobian(&self) -> Expr {
        let len = self.whitened_mean.size();
        let diagonal_indices = (0..len).map(|index| index * (len + 1));
        -ln(self
            .precision_factor
            .gather(diagonal_indices, Shape::new(&[len])))
    }
}

/// Imports the change of variables. The forward outputs are `z`, `location`, `factor`, and the
/// Cholesky factor of the conditional precision.
pub(super) fn import_group(
    importer: &mut ExprLowering,
    coordinates: &Expr,
    location: &Expr,
    factor: &Expr,
    pseudo_observation: &PseudoObservation,
) -> Result<ImportedGroup> {
    let posterior =
        ConditionalPosterior::new(&flatten(location), factor, &pseudo_observation.map(flatten));
    let z = posterior.unwhiten(&flatten(coordinates));
    let location = importer.lower(location)?;
    let location = importer.graph.broadcast(location, coordinates.size());
    let nodes = vec![
        importer.lower(&z)?,
        location,
        importer.lower(factor)?,
        importer.lower(&posterior.precision_factor)?,
    ];
    let kind = GroupKind::Correlated;
    Ok(ImportedGroup {
        z: z.reshape(coordinates.shape().clone()),
        log_jacobian: importer.lower(&posterior.log_jacobian())?,
        outputs: ForwardOutputs { kind, nodes },
    })
}

/// Compiles the function from the forward outputs and the centering parameters to the coordinates.
pub(super) fn compile_inverse(len: usize) -> Result<Function> {
    let vector_shape = Shape::new(&[len]);
    let matrix_shape = Shape::new(&[len, len]);
    let z = Expr::variable(vector_shape.clone());
    let location = Expr::variable(vector_shape.clone());
    let factor = Expr::variable(matrix_shape.clone());
    let unused_precision_factor = Expr::variable(matrix_shape);
    let pseudo_observation = PseudoObservation::new(&vector_shape);
    let posterior = ConditionalPosterior::new(&location, &factor, &pseudo_observation);
    let coordinates = dot(&z, posterior.precision_factor) - posterior.whitened_mean;
    let inputs = [
        z,
        location,
        factor,
        unused_precision_factor,
        pseudo_observation.sqrt_precision,
        pseudo_observation.scaled_mean,
    ];
    Function::new(&inputs, &[coordinates])
}

/// Measures the curvature of each element of `x` at `state`, or returns `None` if `factor` is
/// singular. `gradient` maps a state to the gradient in the group's coordinates.
pub(super) fn measure_curvature(
    forward: &mut Evaluator,
    state: &[f64],
    ranges: &GroupRanges,
    mut gradient: impl FnMut(&[f64]) -> Vec<f64>,
    rng: &mut Rng,
) -> Option<Vec<Curvature>> {
    let len = ranges.coordinates.len();
    let mut outputs = forward.run(state);
    let z = DVector::from_column_slice(outputs.split_off(..len)?);
    let location = DVector::from_column_slice(outputs.split_off(..len)?);
    let factor = DMatrix::from_row_slice(len, len, outputs.split_off(..len * len)?);
    let precision_factor = DMatrix::from_row_slice(len, len, outputs);

    let inverse_factor = factor.clone().try_inverse()?;
    let variances: Vec<f64> = factor.row_iter().map(|row| row.norm_squared()).collect();
    let x_step = DVector::from_fn(len, |index, _| {
        variances[index].sqrt() * draw_signed_step(rng, FINITE_DIFFERENCE_STEP)
    });
    let z_step = &inverse_factor * &x_step;
    let mut perturbed_state = state.to_vec();
    add_scaled(
        &mut perturbed_state[ranges.coordinates.clone()],
        1.0,
        precision_factor.tr_mul(&z_step).as_slice(),
    );
    // Adding `z` removes the gradient of the standard normal prior.
    let mut gradient_in_x = |state: &[f64], z: &DVector<f64>| {
        let gradient_in_z = &precision_factor * DVector::from_vec(gradient(state));
        inverse_factor.tr_mul(&(gradient_in_z + z))
    };
    let base_gradient = gradient_in_x(state, &z);
    let perturbed_gradient = gradient_in_x(&perturbed_state, &(&z + z_step));
    let x = location + &factor * &z;
    let curvatures = (0..len).map(|index| {
        let precision = (base_gradient[index] - perturbed_gradient[index]) / x_step[index];
        Curvature::weighted(variances[index], precision, x[index], base_gradient[index])
    });
    Some(curvatures.collect())
}
