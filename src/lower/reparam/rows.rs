//! The partial centering of short correlated vectors, such as each group's intercept and slopes.
//!
//! Given the preceding elements of its row, each element is `location + scale * z`, where `scale`
//! is a diagonal entry of the Cholesky factor. The elementwise centering therefore applies to one
//! column after another.

use super::elementwise::ElementState;
use super::state::PseudoObservation;
use crate::expr::axis_ops::{column, from_columns, last_axis_len, leading_axes, tile};
use crate::expr::{Expr, Shape, dot, solve_lower, transpose};
use crate::lower::analysis::flatten;

/// The maximum length of a row. It is a heuristic: the number of instructions is quadratic in the
/// length, and they are vectorised only across rows.
const MAX_ROW_LEN: usize = 16;
/// The maximum length if there is only one row, so that nothing is vectorised.
const MAX_SINGLE_ROW_LEN: usize = 8;

/// Whether the rows of `shape` are short enough to be centred column by column.
pub(super) fn has_short_rows(shape: &Shape) -> bool {
    let max_len = match leading_axes(shape, 1).size() {
        1 => MAX_SINGLE_ROW_LEN,
        _ => MAX_ROW_LEN,
    };
    last_axis_len(shape) <= max_len
}

/// Rows of the form `location + dot(factor, z)`, which share one lower triangular `factor`.
#[derive(Clone)]
pub(crate) struct CorrelatedRows {
    /// A scalar, or an array with the shape of the value.
    pub location: Expr,
    pub factor: Expr,
}

impl CorrelatedRows {
    /// Broadcasts `location` to `shape` unless it is a scalar, and removes all labels.
    pub(super) fn new(location: &Expr, factor: &Expr, shape: &Shape) -> Self {
        let remove_labels = |x: &Expr| x.reshape(Shape::new(x.shape().dims()));
        let location = if location.shape().is_scalar() {
            location.clone()
        } else {
            remove_labels(&tile(location, shape))
        };
        Self {
            location,
            factor: remove_labels(factor),
        }
    }

    fn factor_entry(&self, row_index: usize, column_index: usize) -> Expr {
        let index = row_index * last_axis_len(self.factor.shape()) + column_index;
        self.factor.gather([index], Shape::default())
    }

    /// The mean of the next column of the value, given the preceding columns of `z`.
    fn conditional_mean<'a>(&self, z_columns: impl ExactSizeIterator<Item = &'a Expr>) -> Expr {
        let index = z_columns.len();
        let mut mean = column(&self.location, index);
        for (z_index, z) in z_columns.enumerate() {
            mean = mean + self.factor_entry(index, z_index) * z;
        }
        mean
    }

    pub(super) fn to_values(&self, z: &Expr) -> Expr {
        let shape = z.shape();
        if !has_short_rows(shape) {
            return &self.location + dot(&self.factor, flatten(z)).reshape(shape.clone());
        }
        let z_columns: Vec<Expr> = (0..last_axis_len(shape))
            .map(|index| column(z, index))
            .collect();
        let value_columns: Vec<Expr> = (0..z_columns.len())
            .map(|index| {
                self.conditional_mean(z_columns[..index].iter())
                    + self.factor_entry(index, index) * &z_columns[index]
            })
            .collect();
        from_columns(&value_columns, shape)
    }

    /// The inverse of [`to_values`](Self::to_values).
    pub(super) fn standardize(&self, x: &Expr) -> Expr {
        let row_len = last_axis_len(x.shape());
        let residuals = (x - &self.location).reshape(Shape::new(&[x.size() / row_len, row_len]));
        transpose(solve_lower(&self.factor, transpose(residuals))).reshape(x.shape().clone())
    }

    /// Applies the change of variables to `coordinates`, whose columns hold the correlated vectors
    /// if `is_transposed`.
    pub(super) fn build_element_state(
        &self,
        coordinates: &Expr,
        is_transposed: bool,
        noise: &Expr,
        pseudo_observation: &PseudoObservation,
    ) -> ElementState<Expr> {
        let orient = |x: &Expr| {
            if is_transposed {
                transpose(x)
            } else {
                x.clone()
            }
        };
        let coordinates = orient(coordinates);
        let pseudo_observation = pseudo_observation.map(orient);
        let mut states: Vec<ElementState<Expr>> = Vec::new();
        for index in 0..last_axis_len(coordinates.shape()) {
            states.push(ElementState::new(
                &column(&coordinates, index),
                &self.conditional_mean(states.iter().map(|state| &state.z)),
                &self.factor_entry(index, index),
                noise,
                &pseudo_observation.map(|x| column(x, index)),
            ));
        }
        let join_columns = |field: fn(&ElementState<Expr>) -> &Expr| {
            let columns: Vec<Expr> = states.iter().map(field).cloned().collect();
            orient(&from_columns(&columns, coordinates.shape()))
        };
        ElementState {
            z: join_columns(|state| &state.z),
            conditional_sd: join_columns(|state| &state.conditional_sd),
            location: join_columns(|state| &state.location),
            scale: join_columns(|state| &state.scale),
            noise: noise.clone(),
        }
    }
}
