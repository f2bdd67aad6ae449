//! The metadata of a variable in a trace, and the names of its elements.

use std::fmt::Write;

use crate::expr::Shape;

/// Where a variable's values come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(
    feature = "zarr",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum VariableKind {
    /// Sampled from its distribution or posterior.
    Latent,
    /// Computed from other variables.
    Derived,
    /// The missing values of an observed variable.
    Imputed,
    /// Simulated data.
    Predicted,
    /// Real data.
    Observed,
}

/// A named scalar or array in a trace.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Variable {
    /// The name in the model.
    pub name: String,
    /// The shape of the full value, with its labels.
    pub shape: Shape,
    /// The names of the axes, where they have one. May be shorter than the shape.
    pub axes: Vec<Option<String>>,
    /// Where the values come from.
    pub kind: VariableKind,
    /// Whether every value is an integer.
    pub discrete: bool,
    /// The constant lower and upper bounds of the support, infinite where there is none.
    pub bounds: (f64, f64),
    /// The flat indices in `shape` of the stored elements, if only some are stored, as for imputed
    /// values.
    pub positions: Option<Vec<usize>>,
}

impl Variable {
    /// A continuous, unbounded variable with every element stored.
    pub fn new(name: impl Into<String>, shape: Shape, kind: VariableKind) -> Self {
        let bounds = (f64::NEG_INFINITY, f64::INFINITY);
        let mut axes = Vec::from_iter(
            (0..shape.dims().len()).map(|axis| Some(shape.labels(axis)?.axis_name()?.into())),
        );
        axes.truncate(
            axes.iter()
                .rposition(Option::is_some)
                .map_or(0, |last| last + 1),
        );
        Self {
            name: name.into(),
            shape,
            axes,
            kind,
            discrete: false,
            bounds,
            positions: None,
        }
    }

    /// The number of stored elements.
    pub fn size(&self) -> usize {
        self.positions
            .as_ref()
            .map_or_else(|| self.shape.size(), Vec::len)
    }

    /// The name of a stored element: `mu`, `beta[2]`, `a[Aitkin]` or `w[0, 1]`.
    pub(crate) fn element_name(&self, element: usize) -> String {
        if self.shape.is_scalar() {
            self.name.clone()
        } else {
            format!("{}[{}]", self.name, self.subscript(element))
        }
    }

    /// The text between the brackets of an element's name.
    pub(crate) fn subscript(&self, element: usize) -> String {
        let mut text = String::new();
        for (axis, index) in self
            .shape
            .unravel(self.position(element))
            .into_iter()
            .enumerate()
        {
            text.push_str(if axis == 0 { "" } else { ", " });
            match self.shape.labels(axis) {
                Some(labels) => text.push_str(&labels.as_slice()[index]),
                None => write!(text, "{index}").expect("writing to a String cannot fail"),
            }
        }
        text
    }

    /// The flat index in `shape` of the stored element with index `element`.
    pub(crate) fn position(&self, element: usize) -> usize {
        self.positions
            .as_ref()
            .map_or(element, |positions| positions[element])
    }

    /// Whether a kernel updates this variable directly.
    pub(crate) fn is_sampled(&self) -> bool {
        matches!(self.kind, VariableKind::Latent | VariableKind::Imputed)
    }

    /// Checks that every entry of `positions` is within `shape`. The error is a message.
    pub(super) fn validate_positions(&self) -> Result<(), String> {
        let size = self.shape.size();
        match self
            .positions
            .iter()
            .flatten()
            .find(|&&index| index >= size)
        {
            Some(index) => Err(format!(
                "position {index} lies outside the shape {}",
                self.shape
            )),
            None => Ok(()),
        }
    }
}

/// The magnitude from which integer values are treated as continuous. Some limit is needed, because
/// every float above 2^53 is an integer; this value is a heuristic.
const MAX_DISCRETE_MAGNITUDE: f64 = 1e9;

/// Whether all `values` are integers that are small enough to be treated as discrete.
pub(super) fn are_all_integers<'a>(values: impl IntoIterator<Item = &'a f64>) -> bool {
    values
        .into_iter()
        .all(|value| value.fract() == 0.0 && value.abs() < MAX_DISCRETE_MAGNITUDE)
}
