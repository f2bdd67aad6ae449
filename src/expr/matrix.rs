//! Matrix products, diagonals, factorization and linear solves.

use std::sync::Arc;

use super::linear_algebra::{Cholesky, Solve, SolveLower};
use super::shape::shape_error;
use super::{Expr, sum};
use crate::Result;
use crate::ir::{CustomOp, Op};

/// The order of `matrix`, which must be square. `function_name` is for the error message.
fn square_order(function_name: &str, matrix: &Expr) -> Result<usize> {
    match *matrix.shape().dims() {
        [rows, columns] if rows == columns => Ok(rows),
        _ => Err(shape_error(format!(
            "`{function_name}` requires a square matrix, got shape {}",
            matrix.shape()
        ))),
    }
}

/// The matrix product, or the inner product of two vectors.
#[track_caller]
pub fn dot(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    let a = a.into();
    let b = b.into();
    Expr::try_build(&[&a, &b], || {
        let left = a.shape();
        let right = b.shape();
        let rank_a = left.dims().len();
        let rank_b = right.dims().len();
        if !(1..=2).contains(&rank_a) || !(1..=2).contains(&rank_b) {
            return Err(shape_error(format!(
                "`dot` requires vectors or matrices, got shapes {left} and {right}"
            )));
        }
        let rows = left.axes(0..rank_a - 1);
        let columns = right.axes(1..rank_b);
        let shape = rows.append_axes(&columns).check_size_limit()?;
        let inner = right.dims()[0];
        // An empty nested `Vec` has no row length, so it is compatible with any `b`.
        if left.dims() == [0, 0] {
            return Ok(Expr::constant([], shape));
        }
        if left.dims()[rank_a - 1] != inner {
            return Err(shape_error(format!(
                "`dot` cannot multiply shapes {left} and {right}: the inner sizes differ"
            )));
        }
        // The contracted axes must have the same labels.
        left.axes(rank_a - 1..rank_a)
            .broadcast_with(&right.axes(0..1))?;
        if shape.is_scalar() {
            return Ok(sum(&a * &b));
        }
        Ok(Expr::node(
            Op::MatMul {
                rows: rows.size(),
                inner,
                columns: columns.size(),
            },
            &[&a, &b],
            shape,
        ))
    })
}

/// The transpose of a matrix.
#[track_caller]
pub fn transpose(matrix: impl Into<Expr>) -> Expr {
    let matrix = matrix.into();
    Expr::try_build(&[&matrix], || {
        let shape = matrix.shape();
        let &[rows, columns] = shape.dims() else {
            return Err(shape_error(format!(
                "`transpose` requires a matrix, got shape {shape}"
            )));
        };
        let indices =
            (0..columns).flat_map(|column| (0..rows).map(move |row| row * columns + column));
        Ok(matrix.gather(indices, shape.axes(1..2).append_axes(&shape.axes(0..1))))
    })
}

/// The flat indices of the diagonal of a square matrix.
fn diagonal_indices(order: usize) -> impl Iterator<Item = usize> {
    (0..order).map(move |index| index * (order + 1))
}

/// The diagonal matrix of a vector, or the diagonal of a square matrix.
#[track_caller]
pub fn diag(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    Expr::try_build(&[&x], || match *x.shape().dims() {
        [order] => Ok(x.scatter(
            diagonal_indices(order),
            x.shape().append_axes(x.shape()).check_size_limit()?,
        )),
        _ => Ok(x.gather(
            diagonal_indices(square_order("diag", &x)?),
            x.shape().axes(0..1),
        )),
    })
}

/// A square matrix with a scalar or a vector added to its diagonal.
#[track_caller]
pub fn add_diag(matrix: impl Into<Expr>, addend: impl Into<Expr>) -> Expr {
    let matrix = matrix.into();
    let addend = addend.into();
    Expr::try_build(&[&matrix, &addend], || {
        let order = square_order("add_diag", &matrix)?;
        let diagonal_shape = matrix.shape().axes(0..1).broadcast_with(addend.shape())?;
        let addend = if addend.shape().is_scalar() {
            addend.gather(vec![0; order], diagonal_shape)
        } else {
            addend.clone()
        };
        Ok(&matrix + addend.scatter(diagonal_indices(order), matrix.shape().clone()))
    })
}

/// The lower triangular `L` with `dot(L, transpose(L))` equal to `matrix`.
///
/// It is NaN, which rejects a proposal, where the matrix is not symmetric and positive definite.
#[track_caller]
pub fn cholesky(matrix: impl Into<Expr>) -> Expr {
    let matrix = matrix.into();
    Expr::try_build(&[&matrix], || {
        let operation = Cholesky::new(square_order("cholesky", &matrix)?);
        Ok(Expr::node(
            Op::Call(Arc::new(operation)),
            &[&matrix],
            matrix.shape().clone(),
        ))
    })
}

/// The `x` with `dot(lower, x)` equal to `b`, a vector or a matrix. Only the lower triangle is
/// read.
#[track_caller]
pub fn solve_lower(lower: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    build_solve("solve_lower", &lower.into(), &b.into(), SolveLower::new)
}

/// The `x` with `dot(matrix, x)` equal to `b`, a vector or a matrix. It is NaN where the matrix is
/// singular.
#[track_caller]
pub fn solve(matrix: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    build_solve("solve", &matrix.into(), &b.into(), Solve::new)
}

/// Checks the shapes of `a x = b`, and builds its node from `new_solver(order, column_count)`.
#[track_caller]
fn build_solve<O: CustomOp + 'static>(
    function_name: &str,
    a: &Expr,
    b: &Expr,
    new_solver: fn(usize, usize) -> O,
) -> Expr {
    Expr::try_build(&[a, b], || {
        let order = square_order(function_name, a)?;
        let columns = match *b.shape().dims() {
            [rows] if rows == order => 1,
            [rows, columns] if rows == order => columns,
            _ => {
                return Err(shape_error(format!(
                    "`{function_name}` requires `b` to be a vector or matrix with {order} rows, \
                     got shape {} for a matrix of shape {}",
                    b.shape(),
                    a.shape()
                )));
            }
        };
        // The rows of `a` and `b` must have the same labels.
        a.shape().axes(0..1).broadcast_with(&b.shape().axes(0..1))?;
        if b.size() == 0 {
            return Ok(b.clone());
        }
        Ok(Expr::node(
            Op::Call(Arc::new(new_solver(order, columns))),
            &[a, b],
            b.shape().clone(),
        ))
    })
}
