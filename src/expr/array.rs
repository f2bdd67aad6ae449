//! Functions that concatenate, repeat, reshape and reduce arrays.

use super::shape::shape_error;
use super::{Axis, Expr, Shape, detach, exp, ln, max, sum};
use crate::ir::Func;

/// Stacks scalars into a vector, or rows into a matrix, like `[a, b]` in a model. All `parts` must
/// have the same shape.
#[track_caller]
pub fn stack(parts: impl IntoIterator<Item = impl Into<Expr>>) -> Expr {
    // A closure passed to `map` would lose the caller's location for conversion errors.
    let mut rows: Vec<Expr> = Vec::new();
    for part in parts {
        rows.push(part.into());
    }
    let rows: Vec<&Expr> = rows.iter().collect();
    Expr::try_build(&rows, || {
        let mut row_shape = rows
            .first()
            .map_or_else(Shape::default, |first| first.shape().clone());
        for (index, row) in rows.iter().enumerate() {
            if row.shape().dims() != row_shape.dims() {
                return Err(shape_error(format!(
                    "the rows are ragged: row {index} has shape {}, but the first has {row_shape}",
                    row.shape()
                )));
            }
            row_shape = row_shape.broadcast_with(row.shape())?;
        }
        let shape = Shape::new(&[rows.len()]).append_axes(&row_shape);
        Ok(concatenate_and_fold(&rows, shape.check_size_limit()?))
    })
}

/// Concatenates `parts`. If all are literals, so is the result, which validation can then read
/// without evaluating it.
fn concatenate_and_fold(parts: &[&Expr], shape: Shape) -> Expr {
    let literals: Option<Vec<&[f64]>> = parts.iter().map(|part| part.literal()).collect();
    match literals {
        Some(values) => Expr::constant(values.concat(), shape),
        None => Expr::concatenate(parts, shape),
    }
}

macro_rules! impl_from_lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<$($generics)*> From<$list> for Expr {
            #[track_caller]
            fn from(parts: $list) -> Self {
                stack(parts)
            }
        }
    )*};
}

impl_from_lists! {
    [const N: usize] [Expr; N];
    [const N: usize] [&Expr; N];
    [const N: usize] &[Expr; N];
    [] &[Expr];
    [] Vec<Expr>;
    [] &Vec<Expr>;
}

/// `a` followed by `b` along the first axis. A scalar counts as one element, and a row as one row.
#[track_caller]
pub fn concat(a: impl Into<Expr>, b: impl Into<Expr>) -> Expr {
    let a = a.into();
    let b = b.into();
    Expr::try_build(&[&a, &b], || {
        let rank = a.shape().dims().len().max(b.shape().dims().len()).max(1);
        let split_rows = |shape: &Shape| match shape.dims() {
            dims if dims.len() == rank => (dims[0], shape.axes(1..rank)),
            _ => (1, shape.clone()),
        };
        let (row_count_a, row_shape_a) = split_rows(a.shape());
        let (row_count_b, row_shape_b) = split_rows(b.shape());
        if row_shape_a.dims() != row_shape_b.dims() {
            return Err(shape_error(format!(
                "`concat` requires rows of the same shape, got shapes {} and {}",
                a.shape(),
                b.shape()
            )));
        }
        let row_shape = row_shape_a.broadcast_with(&row_shape_b)?;
        let shape = Shape::new(&[row_count_a + row_count_b]).append_axes(&row_shape);
        Ok(concatenate_and_fold(&[&a, &b], shape.check_size_limit()?))
    })
}

/// `rows` copies of `row` along a new first axis. `rows` is an integer, `Labels` or `Groups`, as in
/// a plate.
#[track_caller]
pub fn repeat_rows(row: impl Into<Expr>, rows: impl Into<Axis>) -> Expr {
    let row = row.into();
    let rows = rows.into();
    Expr::try_build(&[&row], || {
        let shape = rows.shape()?.append_axes(row.shape()).check_size_limit()?;
        Ok(row.gather((0..row.size()).cycle().take(shape.size()), shape))
    })
}

/// The same elements, in row-major order, in another shape of the same size: `reshape(x, [2, 3])`.
#[track_caller]
pub fn reshape(x: impl Into<Expr>, dims: impl Into<Expr>) -> Expr {
    let x = x.into();
    let dims = dims.into();
    Expr::try_build(&[&x, &dims], || {
        let sizes = dims.evaluate_constant("`dims` of `reshape`")?;
        let sizes = sizes
            .iter()
            .map(|&size| Expr::scalar(size).evaluate_usize("an axis size"));
        let shape = Shape::new(&sizes.collect::<Result<Vec<_>, _>>()?);
        if shape.size() != x.size() {
            let message = format!("shape {} cannot be reshaped to {shape}", x.shape());
            return Err(shape_error(message));
        }
        Ok(x.reshape(shape))
    })
}

/// The mean of all the elements.
#[track_caller]
pub fn mean(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    Expr::try_build(&[&x], || match x.size() {
        0 => Err(shape_error("`mean` requires at least one element, got 0")),
        size => Ok(sum(&x) / size),
    })
}

/// `ln(sum(exp(x)))` over all the elements, without overflow.
#[track_caller]
pub fn log_sum_exp(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    if x.size() == 0 {
        return Expr::scalar(f64::NEG_INFINITY);
    }
    let shift = x.reduce_max();
    ln(sum(exp(Expr::map(Func::SubOrZero, &[&x, &shift])))) + shift
}

/// `exp(x) / sum(exp(x))` along the last axis, so each row of a matrix sums to 1.
#[track_caller]
pub fn softmax(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    Expr::try_build(&[&x], || {
        let Some((&row_length, outer_dims)) = x.shape().dims().split_last() else {
            return Err(shape_error(
                "`softmax` requires a vector or a matrix, got a scalar",
            ));
        };
        if x.size() == 0 {
            return Ok(x.clone());
        }
        // The result is an `exp` node, so a later `ln` cancels it and small probabilities do not
        // underflow.
        if outer_dims.is_empty() {
            let shifted = Expr::map(Func::SubOrZero, &[&x, &x.reduce_max()]);
            return Ok(exp(&shifted - ln(sum(exp(&shifted)))));
        }
        let row_count = x.size() / row_length;
        let row_indices = || (0..x.size()).map(|index| index / row_length);
        let broadcast = |per_row: Expr| per_row.gather(row_indices(), x.shape().clone());
        let maxima = reduce_max_per_row(detach(&x), row_count, row_length);
        let shifted = Expr::map(Func::SubOrZero, &[&x, &broadcast(maxima)]);
        let row_sums = exp(&shifted).scatter(row_indices(), Shape::new(&[row_count]));
        Ok(exp(&shifted - broadcast(ln(row_sums))))
    })
}

/// The maximum of each row of `x`, by a tree reduction, so the node count is logarithmic in
/// `row_length`.
fn reduce_max_per_row(mut x: Expr, row_count: usize, mut row_length: usize) -> Expr {
    while row_length > 1 {
        let half_length = row_length.div_ceil(2);
        let gather_columns = |start: usize| {
            let indices = (0..row_count).flat_map(|row| {
                (0..half_length).map(move |column| row * row_length + start + column)
            });
            x.gather(indices, Shape::new(&[row_count, half_length]))
        };
        x = max(gather_columns(0), gather_columns(row_length - half_length));
        row_length = half_length;
    }
    x
}
