//! The shapes of values.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use super::Labels;
use crate::{Error, ErrorKind, Result};

/// An error of kind [`ErrorKind::Shape`].
pub(super) fn shape_error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Shape, message)
}

/// The size of each axis of a value, with any labels. A scalar has no axes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    dims: SmallVec<usize, 2>,
    /// Empty, or one entry for each axis.
    labels: Vec<Option<Labels>>,
}

impl Shape {
    /// The maximum number of elements in one value.
    pub const MAX_ELEMENTS: usize = 1 << 30;

    /// An unlabelled shape.
    pub fn new(dims: &[usize]) -> Self {
        Self {
            dims: dims.into(),
            labels: Vec::new(),
        }
    }

    /// The size of each axis.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.dims
            .iter()
            .fold(1, |size, &dim| size.saturating_mul(dim))
    }

    /// Whether there are no axes.
    pub fn is_scalar(&self) -> bool {
        self.dims.is_empty()
    }

    /// The labels of one axis.
    pub fn labels(&self, axis: usize) -> Option<&Labels> {
        self.labels.get(axis)?.as_ref()
    }

    /// Sets or clears the labels of `axis`.
    pub(crate) fn with_labels(mut self, axis: usize, labels: Option<&Labels>) -> Self {
        if labels.is_some() || self.labels(axis).is_some() {
            self.labels.resize(self.dims.len(), None);
            self.labels[axis] = labels.cloned();
        }
        self
    }

    /// The axes in `range`, with their labels.
    pub(crate) fn axes(&self, range: Range<usize>) -> Self {
        let mut shape = Self::new(&self.dims[range.clone()]);
        for (new_axis, old_axis) in range.enumerate() {
            shape = shape.with_labels(new_axis, self.labels(old_axis));
        }
        shape
    }

    /// These axes followed by those of `inner`, with their labels.
    pub(crate) fn append_axes(&self, inner: &Self) -> Self {
        let mut shape = self.clone();
        shape.dims.extend(&inner.dims);
        if !shape.labels.is_empty() {
            shape.labels.resize(shape.dims.len(), None);
        }
        for axis in 0..inner.dims.len() {
            shape = shape.with_labels(self.dims.len() + axis, inner.labels(axis));
        }
        shape
    }

    /// Returns this shape if its size is at most [`Self::MAX_ELEMENTS`]. Call it before allocating
    /// a buffer of that size.
    pub(crate) fn check_size_limit(self) -> Result<Self> {
        if self.size() > Self::MAX_ELEMENTS {
            let message = format!(
                "shape {self} exceeds the limit of {} elements",
                Self::MAX_ELEMENTS
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(self)
    }

    /// Formats the subscript of the element at `flat_index`, such as `[2, Aitkin]`. It is empty for
    /// a scalar.
    pub(crate) fn format_subscript(&self, flat_index: usize) -> String {
        if self.is_scalar() {
            return String::new();
        }
        let format_index = |(axis, index): (usize, usize)| match self.labels(axis) {
            Some(labels) => labels.as_slice()[index].clone(),
            None => index.to_string(),
        };
        let indices = self.unravel(flat_index);
        let names: Vec<String> = indices.into_iter().enumerate().map(format_index).collect();
        format!("[{}]", names.join(", "))
    }

    /// Names the element at `flat_index` as the subject of an error message.
    pub(crate) fn describe_element(&self, flat_index: usize) -> String {
        if self.is_scalar() {
            "the value".to_owned()
        } else {
            format!("element {}", self.format_subscript(flat_index))
        }
    }

    /// Converts a row-major `flat_index` to one index for each axis.
    pub(crate) fn unravel(&self, mut flat_index: usize) -> Vec<usize> {
        let mut indices = vec![0; self.dims.len()];
        for (index, &dim) in indices.iter_mut().zip(&self.dims).rev() {
            *index = flat_index % dim.max(1);
            flat_index /= dim.max(1);
        }
        indices
    }

    /// The shape of an elementwise result. Only a scalar broadcasts; otherwise the sizes must be
    /// equal, and so must the labels of each axis that both shapes label.
    pub(crate) fn broadcast_with(&self, other: &Self) -> Result<Self> {
        if self.is_scalar() {
            return Ok(other.clone());
        }
        if !other.is_scalar() && self.dims != other.dims {
            return Err(shape_error(format!(
                "shapes {self} and {other} differ; only a scalar broadcasts to another shape"
            )));
        }
        let mut shape = self.clone();
        for axis in 0..other.labels.len() {
            match (self.labels(axis), other.labels(axis)) {
                (Some(left), Some(right)) if left != right => {
                    return Err(label_mismatch_error(axis, left, right));
                }
                (None, right) => shape = shape.with_labels(axis, right),
                _ => {}
            }
        }
        Ok(shape)
    }
}

/// An error that names the first label at which `left` and `right` differ.
fn label_mismatch_error(axis: usize, left: &Labels, right: &Labels) -> Error {
    let (left_label, right_label) = std::iter::zip(left.as_slice(), right.as_slice())
        .map(|(left, right)| (left.as_str(), right.as_str()))
        .find(|(left, right)| left != right)
        .unwrap_or_default();
    shape_error(format!(
        "the operands have different labels on axis {axis}: {left_label:?} and {right_label:?}"
    ))
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.dims())
    }
}
