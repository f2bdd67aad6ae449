//! Values for a model's variables, by name.

use indexmap::IndexMap;

use crate::expr::Expr;
use crate::{Error, ErrorKind, Result};

/// Values by variable name, in the constrained space: a point at which to evaluate a model, an
/// initial point for a sampler, or a result such as
/// [`MapEstimate::point`](crate::infer::MapEstimate::point).
///
/// ```
/// use priory::Point;
///
/// let point = Point::new().with("mu", 1.5).with("w", [[1, 2], [3, 4]]);
/// assert_eq!(point.value("mu")?, 1.5);
/// assert_eq!(point.values("w")?, [1.0, 2.0, 3.0, 4.0]);
/// assert_eq!(point.get("w").unwrap().shape().dims(), [2, 2]);
/// assert!(point.iter().map(|(name, value)| (name, value.size())).eq([("mu", 1), ("w", 4)]));
///
/// assert!(point.get("sigma").is_none());
/// assert_eq!(point.value("w").unwrap_err().kind(), priory::ErrorKind::Shape);
/// assert_eq!(point.values("sigma").unwrap_err().kind(), priory::ErrorKind::Name);
/// # Ok::<(), priory::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Point(IndexMap<String, Expr>);

impl Point {
    /// A point with no values.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the variable `name` to a scalar or to any data. An invalid value is reported when the
    /// point is used or read.
    #[must_use]
    #[track_caller]
    pub fn with(mut self, name: impl Into<String>, value: impl Into<Expr>) -> Self {
        let name = name.into();
        let value = value.into().in_variable(&name);
        self.0.insert(name, value);
        self
    }

    /// The names that have values, in insertion order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Each name and its value, in insertion order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Expr)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The value of the variable `name` as an expression, which has its shape and any labels. It
    /// can be passed to [`with`](Self::with), or used as data in a model.
    pub fn get(&self, name: &str) -> Option<&Expr> {
        self.0.get(name)
    }

    /// The elements of the variable `name`, in row-major order.
    ///
    /// # Errors
    ///
    /// Fails if the point has no value for `name`, or if that value is invalid, such as NaN or
    /// ragged data.
    pub fn values(&self, name: &str) -> Result<Vec<f64>> {
        let Some(value) = self.get(name) else {
            let names = Vec::from_iter(self.names());
            let message = format!("the point has no value for this name; it has {names:?}");
            return Err(Error::new(ErrorKind::Name, message).in_variable(name));
        };
        value.values().map_err(|error| error.in_variable(name))
    }

    /// The value of the variable `name`, which must have exactly one element.
    ///
    /// # Errors
    ///
    /// Fails where [`values`](Self::values) does, or if the variable has any other number of
    /// elements.
    pub fn value(&self, name: &str) -> Result<f64> {
        let values = self.values(name)?;
        if let [value] = values[..] {
            return Ok(value);
        }
        let message = format!(
            "`value` requires one element, got {}; use `values`",
            values.len()
        );
        Err(Error::new(ErrorKind::Shape, message).in_variable(name))
    }
}
