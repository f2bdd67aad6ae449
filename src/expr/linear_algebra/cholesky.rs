//! The Cholesky factorization and its adjoint.

use fearless_simd::Level;

use super::kernels::{LANES, allocate_aligned_zeros, inner_product, scale, subtract_rows};
use crate::ir::CustomOp;
use crate::math::simd::dispatch;

/// The maximum of `|a[i][j] - a[j][i]| / sqrt(a[i][i] a[j][j])` in a matrix that counts as
/// symmetric. It is a heuristic that accepts rounded data and rejects a wrong matrix.
const SYMMETRY_TOLERANCE: f64 = 1e-4;

/// The lower triangular Cholesky factor of `matrix`. Both are row-major, and `order` by `order`.
///
/// Returns `None` unless `matrix` is symmetric and positive definite.
pub(crate) fn cholesky_factor(matrix: &[f64], order: usize) -> Option<Vec<f64>> {
    let mut lower = vec![0.0; order * order];
    Cholesky::new(order)
        .try_factorize(matrix, &mut lower, &mut Vec::new())
        .then_some(lower)
}

/// The Cholesky factorization of a square matrix of the given `order`.
#[derive(Debug)]
pub(in crate::expr) struct Cholesky {
    order: usize,
    level: Level,
}

impl Cholesky {
    pub fn new(order: usize) -> Self {
        Self {
            order,
            level: Level::new(),
        }
    }

    /// Writes the factor of `matrix` to `lower`. Returns whether `matrix` is symmetric and positive
    /// definite; `lower` is unspecified otherwise.
    fn try_factorize(&self, matrix: &[f64], lower: &mut [f64], scratch: &mut Vec<f64>) -> bool {
        dispatch!(self.level, _ => self.factorize_left_looking(matrix, lower, scratch))
    }

    /// The left-looking algorithm, on rows of the transposed factor that are padded to a multiple
    /// of `LANES`. Lanes left of the diagonal never affect the result.
    #[inline(always)]
    fn factorize_left_looking(
        &self,
        matrix: &[f64],
        lower: &mut [f64],
        scratch: &mut Vec<f64>,
    ) -> bool {
        let n = self.order;
        let stride = self.order.next_multiple_of(LANES);
        let upper = allocate_aligned_zeros(scratch, n * stride);
        let mut is_symmetric = true;
        for j in 0..n {
            let row = &mut upper[j * stride..][..n];
            let tolerance = SYMMETRY_TOLERANCE.powi(2) * matrix[j * n + j];
            for i in j..n {
                row[i] = matrix[i * n + j];
                is_symmetric &=
                    (row[i] - matrix[j * n + i]).powi(2) <= tolerance * matrix[i * n + i];
            }
        }
        lower.fill(0.0);
        for j in 0..n {
            let start = j - j % LANES;
            let (above, row) = upper[start..].split_at_mut(j * stride);
            let row = &mut row[..stride - start];
            subtract_rows(row, &lower[j * n..][..j], above, stride);
            let pivot = row[j - start];
            if !(pivot > 0.0 && pivot.is_finite()) {
                return false;
            }
            // `sqrt(pivot) / pivot` has lower latency than `1 / sqrt(pivot)`, because the square
            // root and the reciprocal execute in parallel.
            let pivot_sqrt = pivot.sqrt();
            scale(row, pivot_sqrt * pivot.recip());
            lower[j * n + j] = pivot_sqrt;
            for i in j + 1..n {
                lower[i * n + j] = row[i - start];
            }
        }
        is_symmetric
    }

    /// Adds the gradient of the matrix to the lower triangle of `gradient`.
    ///
    /// Let `G` be twice the symmetric gradient. Then `lower_gradient` is the lower triangle of
    /// `G lower`, which is solved for `G` by back substitution, one row at a time.
    #[inline(always)]
    fn backpropagate(
        &self,
        lower: &[f64],
        lower_gradient: &[f64],
        gradient: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        let n = self.order;
        let stride = self.order.next_multiple_of(LANES);
        let (doubled_gradient, upper) =
            allocate_aligned_zeros(scratch, 2 * n * stride).split_at_mut(n * stride);
        for j in 0..n {
            for i in j..n {
                doubled_gradient[j * stride + i] = lower_gradient[i * n + j];
                upper[j * stride + i] = lower[i * n + j];
            }
        }
        for j in (0..n).rev() {
            let start = j - j % LANES;
            let (row, below) = doubled_gradient[j * stride..].split_at_mut(stride);
            let diagonal = row[j];
            let column = &upper[j * stride..][j + 1..n];
            let reciprocal = lower[j * n + j].recip();
            subtract_rows(
                &mut row[start..],
                column,
                below.get(start..).unwrap_or_default(),
                stride,
            );
            scale(&mut row[start..], reciprocal);
            row[j] = (diagonal - inner_product(column, &row[j + 1..])) * reciprocal;
            gradient[j * n + j] += 0.5 * row[j];
            for i in j + 1..n {
                below[(i - j - 1) * stride + j] = row[i];
                gradient[i * n + j] += row[i];
            }
        }
    }
}

impl CustomOp for Cholesky {
    fn apply(&self, args: &[&[f64]], out: &mut [f64], scratch: &mut Vec<f64>) {
        if !self.try_factorize(args[0], out, scratch) {
            out.fill(f64::NAN);
        }
    }

    fn cost(&self) -> f64 {
        (self.order as f64).powi(3) / 3.0
    }

    fn describe_failure(&self) -> Option<&'static str> {
        Some(
            "the Cholesky factorisation fails, because its matrix is not numerically positive \
             definite; add jitter to the diagonal, as in `add_diag(covariance, 1e-8)`",
        )
    }

    fn has_adjoint(&self) -> bool {
        true
    }

    fn adjoint(
        &self,
        _: &[&[f64]],
        out: &[f64],
        out_gradient: &[f64],
        gradients: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        dispatch!(self.level, _ => self.backpropagate(out, out_gradient, gradients, scratch));
    }
}
