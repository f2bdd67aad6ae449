//! `Data` for nalgebra matrices and ndarray arrays.

use nalgebra::{Dim, Matrix, RawStorage};

use super::containers::measure_elements;
use super::{Data, Dims, Sink};
use crate::Result;

/// The shape of a matrix. It is a vector only if its type fixes one column or one row, so the rank
/// does not depend on the run-time size.
fn matrix_dims<R: Dim, C: Dim>((rows, columns): (usize, usize)) -> Dims {
    match (R::try_to_usize(), C::try_to_usize()) {
        (_, Some(1)) => Dims::from([rows].as_slice()),
        (Some(1), _) => Dims::from([columns].as_slice()),
        _ => Dims::from([rows, columns].as_slice()),
    }
}

impl<T: Data, R: Dim, C: Dim, S: RawStorage<T, R, C>> Data for Matrix<T, R, C, S> {
    const BOOLEAN: bool = T::BOOLEAN;

    fn measure(sample: Option<&Self>, dims: &mut Dims) {
        let static_shape = (
            R::try_to_usize().unwrap_or(0),
            C::try_to_usize().unwrap_or(0),
        );
        dims.extend(matrix_dims::<R, C>(
            sample.map_or(static_shape, Matrix::shape),
        ));
        measure_elements(sample.into_iter().flat_map(Matrix::iter), dims);
    }

    fn write(&self, dims: &[usize], sink: &mut Sink<'_>) -> Result<()> {
        let element_dims = sink.check_sizes(&matrix_dims::<R, C>(self.shape()), dims)?;
        for row in 0..self.nrows() {
            for column in 0..self.ncols() {
                self[(row, column)].write(element_dims, sink)?;
            }
        }
        Ok(())
    }
}

#[cfg(feature = "ndarray")]
impl<T: Data, D: ndarray::Dimension> Data for ndarray::ArrayRef<T, D> {
    const BOOLEAN: bool = T::BOOLEAN;

    fn measure(sample: Option<&Self>, dims: &mut Dims) {
        match sample {
            Some(array) => dims.extend(array.shape()),
            None => dims.extend(std::iter::repeat_n(0, D::NDIM.unwrap_or(1))),
        }
        measure_elements(sample.into_iter().flat_map(|array| array.iter()), dims);
    }

    fn write(&self, dims: &[usize], sink: &mut Sink<'_>) -> Result<()> {
        let element_dims = sink.check_sizes(self.shape(), dims)?;
        let mut actual_dims = Dims::new();
        measure_elements(self.iter(), &mut actual_dims);
        if actual_dims.len() != element_dims.len() {
            let message = "the rows are ragged: they differ in their number of axes";
            return Err(crate::expr::shape::shape_error(message));
        }
        for element in self.iter() {
            element.write(element_dims, sink)?;
        }
        Ok(())
    }
}
