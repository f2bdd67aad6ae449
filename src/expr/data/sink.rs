//! The buffer that `Data::write` fills.

use crate::expr::Shape;
use crate::expr::shape::shape_error;
use crate::{Error, ErrorKind, Result};

/// Receives elements in row-major order, and records which are missing.
pub struct Sink<'a> {
    shape: &'a Shape,
    values: &'a mut [f64],
    next_index: usize,
    missing_indices: Vec<usize>,
}

impl<'a> Sink<'a> {
    /// A sink that fills `values`, whose length must be the size of `shape`.
    pub(super) fn new(shape: &'a Shape, values: &'a mut [f64]) -> Self {
        Self {
            shape,
            values,
            next_index: 0,
            missing_indices: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, value: f64) {
        self.values[self.next_index] = value;
        self.next_index += 1;
    }

    /// Skips the next `count` elements, and records them as missing.
    pub(super) fn push_missing(&mut self, count: usize) {
        let end = self.next_index + count;
        self.missing_indices.extend(self.next_index..end);
        self.next_index = end;
    }

    pub(super) fn into_missing_indices(self) -> Vec<usize> {
        self.missing_indices
    }

    /// An error about the next element. `description` completes the sentence "the element is".
    #[cold]
    pub(super) fn invalid_value_error(&self, value: f64, description: &str) -> Error {
        let subject = self.shape.describe_element(self.next_index);
        Error::new(ErrorKind::Data, format!("{subject} is {description}"))
            .with_element(self.shape.unravel(self.next_index), value)
    }

    /// Checks that a collection's `sizes` are the leading entries of the expected `dims`, which
    /// were measured on the first row. Returns the remaining entries: the shape of its elements.
    pub(super) fn check_sizes<'d>(
        &self,
        sizes: &[usize],
        dims: &'d [usize],
    ) -> Result<&'d [usize]> {
        if dims.len() >= sizes.len() && sizes.iter().zip(dims).all(|(a, b)| a == b) {
            return Ok(&dims[sizes.len()..]);
        }
        let mut row = self.shape.unravel(self.next_index);
        row.truncate(row.len().saturating_sub(dims.len()));
        let message = if self.values.is_empty() {
            format!("the rows are ragged: the first is empty, but another has size {sizes:?}")
        } else {
            let expected = &dims[..sizes.len().min(dims.len())];
            format!(
                "the rows are ragged: row {row:?} has size {sizes:?}, but the first has size \
                 {expected:?}"
            )
        };
        let length = sizes.first().map_or(0.0, |&size| size as f64);
        Err(shape_error(message).with_element(row, length))
    }
}
