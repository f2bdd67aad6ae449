//! Helpers that `scan` and `ode` share. Both trace a closure once on placeholders, and scalarize
//! its result to a body.

use std::ops::Range;

use super::{Expr, Shape};
use crate::Result;

/// Returns the first error that one of `exprs` carries.
pub(super) fn check_errors<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<()> {
    for expr in exprs {
        expr.op()?;
    }
    Ok(())
}

/// The shape of a state's history: the first axis of `sequence_shape`, then `state_shape`.
pub(super) fn history_shape(sequence_shape: &Shape, state_shape: &Shape) -> Shape {
    sequence_shape.axes(0..1).append_axes(state_shape)
}

/// Selects `components` from `histories`, which has one row for each scalar component of the state,
/// and transposes them to one row for each step.
pub(super) fn gather_history(
    histories: &Expr,
    components: Range<usize>,
    step_count: usize,
    shape: Shape,
) -> Expr {
    let indices = (0..step_count).flat_map(|step| {
        components
            .clone()
            .map(move |component| component * step_count + step)
    });
    histories.gather(indices, shape)
}
