//! Triangular and general linear solves, with their adjoints.
//!
//! For `x = A^-1 b`, the adjoints are `b_gradient = A^-T x_gradient` and
//! `A_gradient = -b_gradient x^T` (Giles 2008, "Collected matrix derivative results for forward and
//! reverse mode algorithmic differentiation").

use fearless_simd::Level;

use super::kernels::{inner_product, scale, subtract_rows, subtract_scaled};
use crate::ir::CustomOp;
use crate::math::simd::dispatch;

/// The dimensions of a linear system: a square matrix of the given `order`, and `column_count`
/// right-hand sides.
#[derive(Debug)]
struct LinearSystem {
    order: usize,
    column_count: usize,
    level: Level,
}

impl LinearSystem {
    fn new(order: usize, column_count: usize) -> Self {
        Self {
            order,
            column_count,
            level: Level::new(),
        }
    }

    /// One step of substitution: overwrites `row` with `(row - weights^T solved) / pivot`, where
    /// `solved` holds the rows of the solution that are already known.
    #[inline(always)]
    fn substitute_row(&self, row: &mut [f64], weights: &[f64], solved: &[f64], pivot: f64) {
        let reciprocal = pivot.recip();
        if let [element] = row {
            *element = (*element - inner_product(weights, solved)) * reciprocal;
        } else {
            subtract_rows(row, weights, solved, self.column_count);
            scale(row, reciprocal);
        }
    }

    /// Back substitution: overwrites the right-hand sides `x` with `upper^-1 x`.
    #[inline(always)]
    fn solve_upper(&self, upper: &[f64], x: &mut [f64]) {
        let n = self.order;
        let m = self.column_count;
        for i in (0..n).rev() {
            let (row, solved) = x[i * m..].split_at_mut(m);
            self.substitute_row(row, &upper[i * n..][i + 1..n], solved, upper[i * n + i]);
        }
    }

    /// Subtracts `b_gradient x^T` from the first `row_length(i)` elements of each row `i` of
    /// `matrix_gradient`.
    #[inline(always)]
    fn accumulate_matrix_gradient(
        &self,
        matrix_gradient: &mut [f64],
        b_gradient: &[f64],
        x: &[f64],
        row_length: impl Fn(usize) -> usize,
    ) {
        let n = self.order;
        let m = self.column_count;
        for (i, weights) in b_gradient.chunks_exact(m).enumerate() {
            let row = &mut matrix_gradient[i * n..][..row_length(i)];
            if let [weight] = *weights {
                subtract_scaled(row, weight, x);
            } else {
                for (element, x) in row.iter_mut().zip(x.chunks_exact(m)) {
                    *element -= inner_product(weights, x);
                }
            }
        }
    }
}

/// Solves `lower x = b`. The arguments are `lower` and `b`.
#[derive(Debug)]
pub(in crate::expr) struct SolveLower(LinearSystem);

impl SolveLower {
    pub fn new(order: usize, column_count: usize) -> Self {
        Self(LinearSystem::new(order, column_count))
    }

    /// Forward substitution: overwrites the right-hand sides `x` with `lower^-1 x`.
    #[inline(always)]
    fn solve(&self, lower: &[f64], x: &mut [f64]) {
        let n = self.0.order;
        let m = self.0.column_count;
        for i in 0..n {
            let (solved, rest) = x.split_at_mut(i * m);
            self.0.substitute_row(
                &mut rest[..m],
                &lower[i * n..][..i],
                solved,
                lower[i * n + i],
            );
        }
    }

    /// Overwrites `b_gradient`, which holds the gradient of the solution `x` on entry, and adds to
    /// the lower triangle of `matrix_gradient`.
    #[inline(always)]
    fn backpropagate(
        &self,
        lower: &[f64],
        x: &[f64],
        matrix_gradient: &mut [f64],
        b_gradient: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        let n = self.0.order;
        if self.0.column_count == 1 {
            for i in (0..n).rev() {
                let solved = b_gradient[i] * lower[i * n + i].recip();
                b_gradient[i] = solved;
                subtract_scaled(&mut b_gradient[..i], solved, &lower[i * n..]);
            }
        } else {
            self.0
                .solve_upper(transpose_into(lower, n, scratch), b_gradient);
        }
        self.0
            .accumulate_matrix_gradient(matrix_gradient, b_gradient, x, |i| i + 1);
    }
}

/// Writes the transpose of the square `matrix` to `scratch`, and returns it.
#[inline(always)]
fn transpose_into<'a>(matrix: &[f64], order: usize, scratch: &'a mut Vec<f64>) -> &'a mut [f64] {
    scratch.clear();
    for column in 0..order {
        scratch.extend(matrix[column..].iter().step_by(order));
    }
    scratch
}

impl CustomOp for SolveLower {
    fn apply(&self, args: &[&[f64]], out: &mut [f64], _: &mut Vec<f64>) {
        out.copy_from_slice(args[1]);
        dispatch!(self.0.level, _ => self.solve(args[0], out));
    }

    fn cost(&self) -> f64 {
        (self.0.order as f64).powi(2) * self.0.column_count as f64
    }

    fn has_adjoint(&self) -> bool {
        true
    }

    fn adjoint(
        &self,
        args: &[&[f64]],
        out: &[f64],
        out_gradient: &[f64],
        gradients: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        let (matrix_gradient, b_gradient) = gradients.split_at_mut(args[0].len());
        b_gradient.copy_from_slice(out_gradient);
        dispatch!(self.0.level, _ => {
            self.backpropagate(args[0], out, matrix_gradient, b_gradient, scratch);
        });
    }
}

/// Solves `matrix x = b`. The arguments are `matrix` and `b`.
#[derive(Debug)]
pub(in crate::expr) struct Solve(LinearSystem);

impl Solve {
    pub fn new(order: usize, column_count: usize) -> Self {
        Self(LinearSystem::new(order, column_count))
    }

    /// Gaussian elimination with partial pivoting, which overwrites `matrix`, and overwrites the
    /// right-hand sides `x` with the solution, or with NaN if `matrix` is singular.
    #[inline(always)]
    fn solve(&self, matrix: &mut [f64], x: &mut [f64]) {
        let n = self.0.order;
        let m = self.0.column_count;
        for j in 0..n {
            let (row, below) = matrix[j * n..].split_at_mut(n);
            let (x_row, x_below) = x[j * m..].split_at_mut(m);
            let magnitudes = below
                .chunks_exact(n)
                .map(|other_row| other_row[j].abs())
                .enumerate();
            if let Some((pivot_index, magnitude)) = magnitudes.max_by(|a, b| a.1.total_cmp(&b.1))
                && magnitude > row[j].abs()
            {
                row.swap_with_slice(&mut below[pivot_index * n..][..n]);
                x_row.swap_with_slice(&mut x_below[pivot_index * m..][..m]);
            }
            if row[j] == 0.0 {
                x.fill(f64::NAN);
                return;
            }
            for (other_row, other_x_row) in
                below.chunks_exact_mut(n).zip(x_below.chunks_exact_mut(m))
            {
                let multiplier = other_row[j] / row[j];
                subtract_scaled(&mut other_row[j + 1..], multiplier, &row[j + 1..]);
                subtract_scaled(other_x_row, multiplier, x_row);
            }
        }
        self.0.solve_upper(matrix, x);
    }
}

impl CustomOp for Solve {
    fn apply(&self, args: &[&[f64]], out: &mut [f64], scratch: &mut Vec<f64>) {
        args[0].clone_into(scratch);
        out.copy_from_slice(args[1]);
        dispatch!(self.0.level, _ => self.solve(scratch, out));
    }

    fn cost(&self) -> f64 {
        (self.0.order as f64).powi(2) * (self.0.order + 2 * self.0.column_count) as f64
    }

    fn has_adjoint(&self) -> bool {
        true
    }

    fn adjoint(
        &self,
        args: &[&[f64]],
        out: &[f64],
        out_gradient: &[f64],
        gradients: &mut [f64],
        scratch: &mut Vec<f64>,
    ) {
        let (matrix_gradient, b_gradient) = gradients.split_at_mut(args[0].len());
        b_gradient.copy_from_slice(out_gradient);
        dispatch!(self.0.level, _ => {
            self.solve(transpose_into(args[0], self.0.order, scratch), b_gradient);
            self.0.accumulate_matrix_gradient(matrix_gradient, b_gradient, out, |_| self.0.order);
        });
    }
}
