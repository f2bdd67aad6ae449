//! Covariance matrices of Gaussian processes, as in Rasmussen and Williams (2006), chapter 4.
//!
//! The inputs `x` are a vector, or a matrix with one row for each point. A length scale or a period
//! is a scalar,
//! or a vector with one element for each column.

use std::f64::consts::PI;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::shape::shape_error;
use super::{Expr, Shape, abs, exp, greater, select, sin, sqrt, square};
use crate::{Error, ErrorKind, Result};

/// The exponentiated quadratic covariance, `amplitude^2 exp(-r^2 / 2)`, where `r` is the distance
/// divided by the length scale `length`.
///
/// `x` is a vector, or a matrix with one row for each point; `length` may have one element for each
/// column.
#[track_caller]
pub fn exp_quad_cov(
    x: impl Into<Expr>,
    amplitude: impl Into<Expr>,
    length: impl Into<Expr>,
) -> Expr {
    let length = length.into();
    build_covariance(
        &x.into(),
        &amplitude.into(),
        &[("length", &length)],
        |differences| {
            exp(differences.weighted_sum(square(&differences.values), -0.5 / square(&length)))
        },
    )
}

/// The Matern 3/2 covariance, `amplitude^2 (1 + s) exp(-s)` with `s = sqrt(3) r`. See
/// [`exp_quad_cov`].
#[track_caller]
pub fn matern32_cov(
    x: impl Into<Expr>,
    amplitude: impl Into<Expr>,
    length: impl Into<Expr>,
) -> Expr {
    let length = length.into();
    build_covariance(
        &x.into(),
        &amplitude.into(),
        &[("length", &length)],
        |differences| {
            let s = differences.distance(3f64.sqrt() / &length);
            (1.0 + &s) * exp(-s)
        },
    )
}

/// The Matern 5/2 covariance, `amplitude^2 (1 + s + s^2 / 3) exp(-s)` with `s = sqrt(5) r`. See
/// [`exp_quad_cov`].
#[track_caller]
pub fn matern52_cov(
    x: impl Into<Expr>,
    amplitude: impl Into<Expr>,
    length: impl Into<Expr>,
) -> Expr {
    let length = length.into();
    build_covariance(
        &x.into(),
        &amplitude.into(),
        &[("length", &length)],
        |differences| {
            let s = differences.distance(5f64.sqrt() / &length);
            (1.0 + &s + square(&s) / 3.0) * exp(-s)
        },
    )
}

/// The periodic covariance, `amplitude^2 exp(-2 sin^2(pi d / period) / length^2)` at distance `d`,
/// as in Stan.
///
/// For a matrix `x` it is the product over the columns. See [`exp_quad_cov`].
#[track_caller]
pub fn periodic_cov(
    x: impl Into<Expr>,
    amplitude: impl Into<Expr>,
    length: impl Into<Expr>,
    period: impl Into<Expr>,
) -> Expr {
    let length = length.into();
    let period = period.into();
    build_covariance(
        &x.into(),
        &amplitude.into(),
        &[("length", &length), ("period", &period)],
        |differences| {
            let squared_sines = square(sin(
                &differences.values * differences.broadcast_columns(PI / &period)
            ));
            exp(differences.weighted_sum(squared_sines, -2.0 / square(&length)))
        },
    )
}

/// Builds the stationary covariance matrix `amplitude^2 * correlation(differences)` of the points
/// `x`. `scales` holds the names and values of the parameters that may vary by column.
#[track_caller]
fn build_covariance(
    x: &Expr,
    amplitude: &Expr,
    scales: &[(&str, &Expr)],
    correlation: impl FnOnce(&PairwiseDifferences) -> Expr,
) -> Expr {
    let mut args = vec![x, amplitude];
    args.extend(scales.iter().map(|&(_, scale)| scale));
    Expr::try_build(&args, || {
        let (point_count, column_count) = check_shapes(x, amplitude, scales)?;
        let axis = x.shape().axes(0..1);
        let shape = axis.append_axes(&axis).check_size_limit()?;
        let differences = if x.is_constant() && column_count == 1 {
            PairwiseDifferences::deduplicated(x)?
        } else {
            PairwiseDifferences::new(x, point_count, column_count)?
        };
        let indices = (0..point_count * point_count)
            .map(|index| differences.row_index(index / point_count, index % point_count));
        Ok((square(amplitude) * correlation(&differences)).gather(indices, shape))
    })
}

/// Checks the arguments of a covariance. Returns the number of points and of columns in `x`.
fn check_shapes(x: &Expr, amplitude: &Expr, scales: &[(&str, &Expr)]) -> Result<(usize, usize)> {
    let x_shape = x.shape();
    let (point_count, column_count) = match *x_shape.dims() {
        [point_count] => (point_count, 1),
        [point_count, column_count] if column_count > 0 => (point_count, column_count),
        _ => {
            return Err(shape_error(format!(
                "`x` of a covariance must be a vector or a matrix of points, got shape {x_shape}"
            )));
        }
    };
    if !amplitude.shape().is_scalar() {
        return Err(shape_error(format!(
            "`amplitude` must be a scalar, got shape {}",
            amplitude.shape()
        )));
    }
    for (name, scale) in scales {
        let shape = scale.shape();
        if !shape.is_scalar() && shape.dims() != [column_count] {
            return Err(shape_error(format!(
                "`{name}` must be a scalar or have one element for each column of `x`, \
                 got shape {shape} for `x` of shape {x_shape}"
            )));
        }
    }
    Ok((point_count, column_count))
}

/// The index pairs `(i, j)` with `j <= i < point_count`, in row-major order.
fn lower_triangle_pairs(point_count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..point_count).flat_map(|i| (0..=i).map(move |j| (i, j)))
}

/// The differences between pairs of points. Pairs at the same distance may share a row.
struct PairwiseDifferences {
    /// A flattened `row_count` by `column_count` matrix.
    values: Expr,
    row_count: usize,
    column_count: usize,
    /// The row of `values` for each of [`lower_triangle_pairs`].
    pair_rows: Vec<usize>,
}

impl PairwiseDifferences {
    /// One row for each pair of rows of `x`.
    fn new(x: &Expr, point_count: usize, column_count: usize) -> Result<Self> {
        let row_count = point_count * (point_count + 1) / 2;
        let shape = Shape::new(&[row_count.saturating_mul(column_count)]).check_size_limit()?;
        let point_indices = |point: usize| point * column_count..(point + 1) * column_count;
        let left = lower_triangle_pairs(point_count).flat_map(|(i, _)| point_indices(i));
        let right = lower_triangle_pairs(point_count).flat_map(|(_, j)| point_indices(j));
        Ok(Self {
            values: x.gather(left, shape.clone()) - x.gather(right, shape),
            row_count,
            column_count,
            pair_rows: (0..row_count).collect(),
        })
    }

    /// One row for each distinct distance between the constant one-dimensional points `x`. A
    /// regular grid of `n` points has only about `n` distinct distances.
    fn deduplicated(x: &Expr) -> Result<Self> {
        let points = x.evaluate_constant("`x`")?;
        if let Some(index) = points.iter().position(|value| !value.is_finite()) {
            let value = points[index];
            let message = format!("point {index} of a covariance must be finite, got {value}");
            return Err(Error::new(ErrorKind::Data, message).with_element(vec![index], value));
        }
        let mut distances = IndexSet::with_hasher(FxBuildHasher);
        let pair_rows = lower_triangle_pairs(points.len())
            .map(|(i, j)| {
                distances
                    .insert_full((points[i] - points[j]).abs().to_bits())
                    .0
            })
            .collect();
        let values: Vec<f64> = distances.iter().map(|&bits| f64::from_bits(bits)).collect();
        Ok(Self {
            values: Expr::constant(values, Shape::new(&[distances.len()])),
            row_count: distances.len(),
            column_count: 1,
            pair_rows,
        })
    }

    /// The row of `values` for points `i` and `j`, in either order.
    fn row_index(&self, i: usize, j: usize) -> usize {
        let row = i.max(j);
        self.pair_rows[row * (row + 1) / 2 + i.min(j)]
    }

    /// Repeats a per-column `factor` for every row. A scalar is unchanged.
    fn broadcast_columns(&self, factor: Expr) -> Expr {
        if factor.shape().is_scalar() {
            return factor;
        }
        factor.gather(
            (0..self.column_count).cycle().take(self.values.size()),
            self.values.shape().clone(),
        )
    }

    /// The sum of each row of `terms * weight`. A scalar `weight` is applied after the sum, so that
    /// a sum of data is constant-folded.
    fn weighted_sum(&self, terms: Expr, weight: Expr) -> Expr {
        let sum_rows = |terms: Expr| match self.column_count {
            1 => terms,
            column_count => terms.scatter(
                (0..terms.size()).map(|index| index / column_count),
                Shape::new(&[self.row_count]),
            ),
        };
        if weight.shape().is_scalar() {
            sum_rows(terms) * weight
        } else {
            sum_rows(terms * self.broadcast_columns(weight))
        }
    }

    /// The Euclidean norm of each row, after multiplying it by `factor`.
    fn distance(&self, factor: Expr) -> Expr {
        // The derivative of `sqrt` is infinite at 0, where that of the covariance is 0.
        let guarded_sqrt = |squared: Expr| select(greater(&squared, 0), sqrt(&squared), 0);
        if factor.shape().is_scalar() {
            guarded_sqrt(self.weighted_sum(square(&self.values), 1.into())) * abs(factor)
        } else {
            guarded_sqrt(self.weighted_sum(square(&self.values), square(factor)))
        }
    }
}
