//! The axes of plates.

use rustc_hash::FxHashSet;

use super::{Data, Expr, Groups, Labels, Shape};
use crate::{Error, ErrorKind, Result};

/// One axis of a plate, made from an integer, [`Labels`] or [`Groups`].
#[derive(Clone, Debug)]
pub struct Axis(Result<Shape>);

impl Axis {
    /// The one-dimensional shape of this axis.
    pub(crate) fn shape(self) -> Result<Shape> {
        self.0
    }
}

impl From<&Expr> for Axis {
    fn from(size: &Expr) -> Self {
        Self(
            size.evaluate_usize("an axis size")
                .and_then(|size| Shape::new(&[size]).check_size_limit()),
        )
    }
}

impl From<Expr> for Axis {
    fn from(size: Expr) -> Self {
        Self::from(&size)
    }
}

impl<T: Data> From<T> for Axis {
    #[track_caller]
    fn from(size: T) -> Self {
        Self::from(Expr::from(size))
    }
}

impl From<&Labels> for Axis {
    fn from(labels: &Labels) -> Self {
        let mut seen = FxHashSet::default();
        if let Some(label) = labels.as_slice().iter().find(|label| !seen.insert(*label)) {
            let message =
                format!("the label {label:?} occurs twice; for one label per row, use `Groups`");
            return Self(Err(Error::new(ErrorKind::Name, message)));
        }
        let shape = Shape::new(&[labels.as_slice().len()]);
        Self(Ok(shape.with_labels(0, Some(labels))))
    }
}

impl From<Labels> for Axis {
    fn from(labels: Labels) -> Self {
        Self::from(&labels)
    }
}

impl From<&Groups> for Axis {
    fn from(groups: &Groups) -> Self {
        Self::from(groups.levels())
    }
}

impl From<Groups> for Axis {
    fn from(groups: Groups) -> Self {
        Self::from(&groups)
    }
}
