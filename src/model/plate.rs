//! The full shape of a random variable, as declared by its statement.

use crate::Result;
use crate::expr::{Axis, Shape};

/// The shape in `w[n, k] ~ ..`: an integer, `Labels` or `Groups`, or a tuple of them.
#[derive(Clone, Debug)]
pub struct Plate(Result<Shape>);

impl Plate {
    /// The declared shape, or the first error among its axes.
    pub(super) fn into_shape(self) -> Result<Shape> {
        self.0
    }
}

impl FromIterator<Axis> for Plate {
    fn from_iter<I: IntoIterator<Item = Axis>>(axes: I) -> Self {
        Self(axes.into_iter().try_fold(Shape::default(), |shape, axis| {
            shape.append_axes(&axis.shape()?).check_size_limit()
        }))
    }
}

impl<T: Into<Axis>> From<T> for Plate {
    #[track_caller]
    fn from(axis: T) -> Self {
        Self::from_iter([axis.into()])
    }
}

macro_rules! impl_plate_from_tuples {
    ($(($($type:ident $field:tt),+))*) => {$(
        impl<$($type: Into<Axis>),+> From<($($type),+)> for Plate {
            #[track_caller]
            fn from(axes: ($($type),+)) -> Self {
                Self::from_iter([$(axes.$field.into()),+])
            }
        }
    )*};
}

impl_plate_from_tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));
