//! Operations along the last axis of an array with any number of leading axes. A row is a slice
//! along that axis.

use super::{Expr, Shape, sum};

/// The length of the last axis, or 1 for a scalar.
pub(crate) fn last_axis_len(shape: &Shape) -> usize {
    shape.dims().last().copied().unwrap_or(1)
}

/// The shape without its last `rank` axes.
pub(crate) fn leading_axes(shape: &Shape, rank: usize) -> Shape {
    shape.axes(0..shape.dims().len().saturating_sub(rank))
}

/// The last `rank` axes.
pub(crate) fn trailing_axes(shape: &Shape, rank: usize) -> Shape {
    shape.axes(shape.dims().len().saturating_sub(rank)..shape.dims().len())
}

/// `shape` with a last axis of length `row_len`.
pub(crate) fn with_last_axis_len(shape: &Shape, row_len: usize) -> Shape {
    leading_axes(shape, 1).append_axes(&Shape::new(&[row_len]))
}

/// Broadcasts `x`, whose axes are the trailing axes of `shape`, along the leading axes.
pub(crate) fn tile(x: &Expr, shape: &Shape) -> Expr {
    if x.shape().dims() == shape.dims() {
        return x.clone();
    }
    x.gather(
        (0..shape.size()).map(|index| index % x.size()),
        shape.clone(),
    )
}

/// Broadcasts `x`, which has one element for each row of `shape`, along the rows. A scalar is
/// returned unchanged.
pub(crate) fn broadcast_rows(x: &Expr, shape: &Shape) -> Expr {
    if x.shape().is_scalar() {
        return x.clone();
    }
    let repeat_count = shape.size() / x.size().max(1);
    x.gather(
        (0..shape.size()).map(|index| index / repeat_count),
        shape.clone(),
    )
}

/// Element `k` of each row. A scalar is broadcast to every column.
pub(crate) fn column(x: &Expr, k: usize) -> Expr {
    if x.shape().is_scalar() {
        return x.clone();
    }
    let batch_shape = leading_axes(x.shape(), 1);
    let row_len = last_axis_len(x.shape());
    x.gather(
        (0..batch_shape.size()).map(|row| row * row_len + k),
        batch_shape,
    )
}

/// `count` consecutive elements of each row, starting at column `first`.
pub(crate) fn columns(x: &Expr, first: usize, count: usize) -> Expr {
    let shape = with_last_axis_len(x.shape(), count);
    let row_len = last_axis_len(x.shape());
    x.gather(
        (0..shape.size()).map(|index| index / count * row_len + first + index % count),
        shape,
    )
}

/// The value of `shape` whose columns are `parts`.
pub(crate) fn from_columns(parts: &[Expr], shape: &Shape) -> Expr {
    let batch_shape = leading_axes(shape, 1);
    let parts: Vec<Expr> = parts.iter().map(|part| tile(part, &batch_shape)).collect();
    let joined = Expr::concatenate(&parts.iter().collect::<Vec<_>>(), shape.clone());
    if batch_shape.size() == 1 {
        return joined;
    }
    joined.gather(
        (0..shape.size())
            .map(|index| index % parts.len() * batch_shape.size() + index / parts.len()),
        shape.clone(),
    )
}

/// Pads each row of `x` with zeros to fill `shape`, so that it starts at column `first`.
pub(crate) fn pad(x: &Expr, first: usize, shape: &Shape) -> Expr {
    let source_len = last_axis_len(x.shape());
    let padded_len = last_axis_len(shape);
    x.scatter(
        (0..x.size()).map(|index| index / source_len * padded_len + first + index % source_len),
        shape.clone(),
    )
}

/// The sum over the last `rank` axes.
pub(crate) fn sum_axes(x: &Expr, rank: usize) -> Expr {
    let batch_shape = leading_axes(x.shape(), rank);
    if batch_shape.is_scalar() {
        return sum(x);
    }
    let group_size = x.size() / batch_shape.size().max(1);
    x.scatter((0..x.size()).map(|index| index / group_size), batch_shape)
}

/// The sum of each row.
pub(crate) fn row_sums(x: &Expr) -> Expr {
    sum_axes(x, 1)
}

/// Reverses each row.
pub(crate) fn reverse_rows(x: &Expr) -> Expr {
    let n = last_axis_len(x.shape());
    x.gather(
        (0..x.size()).map(|index| index - index % n + (n - 1 - index % n)),
        with_last_axis_len(x.shape(), n),
    )
}

/// The cumulative sum along each row.
pub(crate) fn cumulative_sums(x: &Expr) -> Expr {
    // The Hillis-Steele scan doubles `stride` at each pass, so the number of nodes is logarithmic
    // in `row_len`.
    let mut sums = x.clone();
    let mut stride = 1;
    let row_len = last_axis_len(x.shape());
    while stride < row_len {
        sums = &sums + pad(&columns(&sums, 0, row_len - stride), stride, x.shape());
        stride *= 2;
    }
    sums
}

/// The diagonal of each square matrix.
pub(crate) fn diagonals(x: &Expr) -> Expr {
    let shape = leading_axes(x.shape(), 1);
    let n = last_axis_len(x.shape());
    x.gather((0..shape.size()).map(|index| index * n + index % n), shape)
}

/// A constant of `shape` whose element at each flat index is `value(index)`.
pub(crate) fn constant_from_fn(shape: &Shape, value: impl FnMut(usize) -> f64) -> Expr {
    Expr::constant(
        (0..shape.size()).map(value).collect::<Vec<_>>(),
        shape.clone(),
    )
}

/// The event at `index` of `x`, whose last `rank` axes form one event. A single event is broadcast.
pub(crate) fn event_at(x: &Expr, rank: usize, index: usize) -> Expr {
    if x.shape().dims().len() <= rank {
        return x.clone();
    }
    let event = trailing_axes(x.shape(), rank);
    x.gather(index * event.size()..(index + 1) * event.size(), event)
}

/// Takes from each row of `x` the element at that row's index in `k`, as NumPy's `take_along_axis`
/// does. A single row is indexed by every element of `k`.
pub(crate) fn take_along_last_axis(x: &Expr, k: &Expr) -> Expr {
    let batch_shape = leading_axes(x.shape(), 1);
    let n = last_axis_len(x.shape());
    let k = if batch_shape.is_scalar() {
        k.clone()
    } else {
        tile(k, &batch_shape)
    };
    let row_offset = |index: usize| {
        if batch_shape.is_scalar() {
            0
        } else {
            index * n
        }
    };
    match k.literal() {
        // An out-of-range index is clamped. The caller discards that result.
        Some(values) => x.gather(
            values
                .iter()
                .enumerate()
                .map(|(index, &k)| row_offset(index) + (k as usize).min(n - 1)),
            k.shape().clone(),
        ),
        None if batch_shape.is_scalar() => x.dynamic_gather(&k),
        None => {
            x.dynamic_gather(&(constant_from_fn(k.shape(), |index| row_offset(index) as f64) + k))
        }
    }
}
