//! Conversion ("lifting") of Rust data to constant expressions.

mod arrays;
mod containers;
mod scalars;
mod sink;

use std::ops::Bound;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Expr, Shape};
use crate::{Error, ErrorKind, Result};
use sink::Sink;

/// Rust data that a model accepts: a primitive number or `bool`; a slice, array or `Vec` of data,
/// in row-major order; a nalgebra vector or matrix; an ndarray array, with the `ndarray` feature;
/// or a reference to any of these.
///
/// In observed data, a `None` inside a collection is a missing value, and a `None` in place of the
/// collection means that the data are absent. NaN, ragged rows and integers that `f64` cannot
/// represent exactly are errors.
///
/// This trait is sealed: it cannot be implemented outside priory. Convert any other container to
/// one of these types.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as data in a model",
    note = "data are numbers, `bool`s, or slices, arrays, `Vec`s and matrices of them",
    note = "to pass any other Rust value to a function untouched, put it in braces: `f({{value}})`"
)]
pub trait Data {
    /// Whether the elements are `bool`s.
    #[doc(hidden)]
    const BOOLEAN: bool = false;

    /// Appends the size of each axis to `dims`. Sizes that the type does not fix come from
    /// `sample`.
    #[doc(hidden)]
    fn measure(sample: Option<&Self>, dims: &mut Dims);

    /// Writes the elements to `sink` in row-major order. `dims` is the expected shape. Other crates
    /// cannot name `Sink`, which seals the trait.
    #[doc(hidden)]
    fn write(&self, dims: &[usize], sink: &mut Sink<'_>) -> Result<()>;

    /// Whether the whole value is `None`.
    #[doc(hidden)]
    fn is_absent(&self) -> bool {
        false
    }

    /// Lifts only rows `start..end`, or the single row `start` if `end` is `None`. Returns `None`
    /// if the rows are out of bounds, or if the type does not support slicing.
    #[doc(hidden)]
    fn lift_rows(&self, _start: usize, _end: Option<Bound<usize>>) -> Option<Result<Expr>> {
        None
    }
}

type Dims = SmallVec<usize, 4>;

/// Data copied out of a Rust container, possibly with missing values.
#[derive(Clone, Debug)]
pub(crate) struct DataArray {
    /// The values, with 0 for each missing one.
    pub values: Expr,
    /// The flat indices of the missing values, in ascending order.
    pub missing: Vec<usize>,
}

impl DataArray {
    /// Copies and validates `data`. Returns `None` if they are absent.
    pub fn new<T: Data + ?Sized>(data: &T) -> Result<Option<Self>> {
        if data.is_absent() {
            return Ok(None);
        }
        let mut dims = Dims::new();
        T::measure(Some(data), &mut dims);
        let shape = Shape::new(&dims).check_size_limit()?;
        let mut values: Arc<[f64]> = std::iter::repeat_n(0.0, shape.size()).collect();
        let mut sink = Sink::new(&shape, Arc::make_mut(&mut values));
        data.write(&dims, &mut sink)?;
        let missing = sink.into_missing_indices();
        Ok(Some(Self {
            values: Expr::constant(values, shape),
            missing,
        }))
    }

    /// Whether the element at `flat_index` is missing.
    pub fn is_missing(&self, flat_index: usize) -> bool {
        self.missing.binary_search(&flat_index).is_ok()
    }
}

/// Converts `data` to a constant. Absent data and missing values are errors.
fn lift<T: Data + ?Sized>(data: &T) -> Result<Expr> {
    let Some(DataArray { values, missing }) = DataArray::new(data)? else {
        let message = "the data are absent (`None`), but their values are required here";
        return Err(Error::new(ErrorKind::Data, message));
    };
    let Some(&missing_index) = missing.first() else {
        return Ok(values);
    };
    let shape = values.shape();
    let message = format!(
        "element {} is missing; only an `observed` statement imputes values, and only later \
         statements can use them",
        shape.format_subscript(missing_index)
    );
    Err(Error::new(ErrorKind::Data, message).with_element(shape.unravel(missing_index), f64::NAN))
}

/// NaN converts to an expression that carries an error; [`Expr::scalar`] accepts any `f64`.
impl<T: Data> From<T> for Expr {
    #[track_caller]
    fn from(data: T) -> Self {
        Expr::try_build(&[], || lift(&data))
    }
}
