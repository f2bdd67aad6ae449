//! `Data` for `Option`, slices, arrays, and types that dereference to data.

use std::borrow::Cow;
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;

use super::{Data, Dims, Sink, lift};
use crate::Result;
use crate::expr::Expr;

impl<T: Data> Data for Option<T> {
    const BOOLEAN: bool = T::BOOLEAN;

    fn measure(sample: Option<&Self>, dims: &mut Dims) {
        T::measure(sample.and_then(Option::as_ref), dims);
    }

    fn write(&self, dims: &[usize], sink: &mut Sink<'_>) -> Result<()> {
        if let Some(present) = self {
            return present.write(dims, sink);
        }
        sink.push_missing(dims.iter().product());
        Ok(())
    }

    fn is_absent(&self) -> bool {
        self.as_ref().is_none_or(T::is_absent)
    }
}

/// Appends the shape of the first of `elements` that is not absent to `dims`.
pub(super) fn measure_elements<'a, T: Data + 'a>(
    elements: impl IntoIterator<Item = &'a T>,
    dims: &mut Dims,
) {
    T::measure(
        elements.into_iter().find(|element| !element.is_absent()),
        dims,
    );
}

impl<T: Data> Data for [T] {
    const BOOLEAN: bool = T::BOOLEAN;

    fn measure(sample: Option<&Self>, dims: &mut Dims) {
        let rows = sample.unwrap_or_default();
        dims.push(rows.len());
        measure_elements(rows, dims);
    }

    fn write(&self, dims: &[usize], sink: &mut Sink<'_>) -> Result<()> {
        let row_dims = sink.check_sizes(&[self.len()], dims)?;
        for row in self {
            row.write(row_dims, sink)?;
        }
        Ok(())
    }

    fn lift_rows(&self, start: usize, end: Option<Bound<usize>>) -> Option<Result<Expr>> {
        Some(match end {
            Some(end) => lift(self.get((Bound::Included(start), end))?),
            None => lift(self.get(start)?),
        })
    }
}

impl<T: Data, const N: usize> Data for [T; N] {
    const BOOLEAN: bool = T::BOOLEAN;

    fn measure(sample: Option<&Self>, dims: &mut Dims) {
        dims.push(N);
        measure_elements(sample.into_iter().flatten(), dims);
    }

    fn write(&self, dims: &[usize], sink: &mut Sink<'_>) -> Result<()> {
        self.as_slice().write(dims, sink)
    }

    fn lift_rows(&self, start: usize, end: Option<Bound<usize>>) -> Option<Result<Expr>> {
        self.as_slice().lift_rows(start, end)
    }
}

macro_rules! impl_data_by_deref {
    ($([$($generics:tt)*] $pointer:ty => $target:ty;)*) => {$(
        impl<$($generics)*> Data for $pointer {
            const BOOLEAN: bool = T::BOOLEAN;

            fn measure(sample: Option<&Self>, dims: &mut Dims) {
                <$target>::measure(sample.map(|pointer| &**pointer), dims);
            }

            #[inline]
            fn write(&self, dims: &[usize], sink: &mut Sink<'_>) -> Result<()> {
                <$target>::write(self, dims, sink)
            }

            fn is_absent(&self) -> bool {
                <$target>::is_absent(self)
            }

            fn lift_rows(&self, start: usize, end: Option<Bound<usize>>) -> Option<Result<Expr>> {
                <$target>::lift_rows(self, start, end)
            }
        }
    )*};
}

impl_data_by_deref! {
    [T: Data] Vec<T> => [T];
    [T: Data + ?Sized] &T => T;
    [T: Data + ?Sized] &mut T => T;
    [T: Data + ?Sized] Box<T> => T;
    [T: Data + ?Sized] Rc<T> => T;
    [T: Data + ?Sized] Arc<T> => T;
    [T: Data + ToOwned + ?Sized] Cow<'_, T> => T;
}

#[cfg(feature = "ndarray")]
impl_data_by_deref! {
    [T: Data, S: ndarray::Data<Elem = T>, D: ndarray::Dimension]
        ndarray::ArrayBase<S, D, T> => ndarray::ArrayRef<T, D>;
}
