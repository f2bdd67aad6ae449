//! `scan`: a recurrence along the first axis of its inputs.

use std::sync::Arc;

use super::recurrence::{check_errors, gather_history, history_shape};
use super::scalarize::Scalarizer;
use super::shape::shape_error;
use super::{Expr, Shape};
use crate::Result;
use crate::ir::{Op, Recurrence};

/// An expression, or a tuple of them: the state or the inputs of a [`scan`].
pub trait Bundle: Sized {
    /// The same tuple structure, with an `Expr` for each member.
    type Exprs: Bundle<Exprs = Self::Exprs>;

    /// Appends the members to `parts`, depth first.
    #[doc(hidden)]
    fn flatten(self, parts: &mut Vec<Expr>);

    /// The inverse of `flatten`: calls `parts` once for each member.
    #[doc(hidden)]
    fn rebuild(parts: &mut dyn FnMut() -> Expr) -> Self::Exprs;
}

impl<T: Into<Expr>> Bundle for T {
    type Exprs = Expr;

    #[track_caller]
    fn flatten(self, parts: &mut Vec<Expr>) {
        parts.push(self.into());
    }

    fn rebuild(parts: &mut dyn FnMut() -> Expr) -> Expr {
        parts()
    }
}

macro_rules! impl_bundle_for_tuples {
    ($(($($part:ident $index:tt),+))*) => {$(
        impl<$($part: Bundle),+> Bundle for ($($part,)+) {
            type Exprs = ($($part::Exprs,)+);

            #[track_caller]
            fn flatten(self, parts: &mut Vec<Expr>) {
                $(self.$index.flatten(parts);)+
            }

            fn rebuild(parts: &mut dyn FnMut() -> Expr) -> Self::Exprs {
                ($($part::rebuild(parts),)+)
            }
        }
    )*};
}

impl_bundle_for_tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}

#[track_caller]
fn flatten(bundle: impl Bundle) -> Vec<Expr> {
    let mut parts = Vec::new();
    bundle.flatten(&mut parts);
    parts
}

fn unflatten<B: Bundle>(parts: &[Expr]) -> B::Exprs {
    let mut consumed_count = 0;
    B::rebuild(&mut || {
        consumed_count += 1;
        parts[consumed_count - 1].clone()
    })
}

/// A recurrence along the first axis of `inputs`: `next = step(previous, input)`.
///
/// It returns every `next`, without `init`. The state and the inputs may be tuples, whose members
/// may have any shape.
#[track_caller]
pub fn scan<State: Bundle, Inputs: Bundle, Next: Bundle<Exprs = State::Exprs>>(
    init: State,
    inputs: Inputs,
    step: impl Fn(State::Exprs, Inputs::Exprs) -> Next,
) -> State::Exprs {
    scan_bundles(Direction::Forward, init, inputs, step)
}

/// A [`scan`] from the last input to the first. `step` must be elementwise, because the unrolled
/// fallback runs only forward.
pub(crate) fn scan_backwards<Inputs: Bundle>(
    init: f64,
    inputs: Inputs,
    step: impl Fn(Expr, Inputs::Exprs) -> Expr,
) -> Expr {
    scan_bundles(Direction::Backward, init, inputs, step)
}

/// The cumulative sum along the first axis.
#[track_caller]
pub fn cumsum(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    if x.shape().is_scalar() {
        return x;
    }
    let shape = row_shape(x.shape());
    let zeros = Expr::constant(vec![0.0; shape.size()], shape);
    scan(zeros, x, |total, row| total + row)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Forward,
    Backward,
}

/// Maps the previous state and one row of each input to the next state, all as flattened bundles.
type StepFunction<'a> = &'a dyn Fn(&[Expr], &[Expr]) -> Vec<Expr>;

#[track_caller]
fn scan_bundles<State: Bundle, Inputs: Bundle, Next: Bundle<Exprs = State::Exprs>>(
    direction: Direction,
    init: State,
    inputs: Inputs,
    step: impl Fn(State::Exprs, Inputs::Exprs) -> Next,
) -> State::Exprs {
    let init = flatten(init);
    let step = |state: &[Expr], inputs: &[Expr]| {
        flatten(step(unflatten::<State>(state), unflatten::<Inputs>(inputs)))
    };
    match build_scan(&init, &flatten(inputs), &step, direction) {
        Ok(histories) => unflatten::<State>(&histories),
        Err(error) => unflatten::<State>(&vec![Expr::failed(error); init.len()]),
    }
}

/// Builds the history of each member of the state: as one `Op::Scan` if `step` can be scalarized,
/// and otherwise by unrolling it.
fn build_scan(
    init: &[Expr],
    inputs: &[Expr],
    step: StepFunction,
    direction: Direction,
) -> Result<Vec<Expr>> {
    check_errors(init.iter().chain(inputs))?;
    let step_count = count_steps(inputs)?;
    let previous: Vec<Expr> = init
        .iter()
        .map(|state| Expr::variable(state.shape().clone()))
        .collect();
    let rows: Vec<Expr> = inputs
        .iter()
        .map(|input| Expr::variable(row_shape(input.shape())))
        .collect();
    let next = step(&previous, &rows);
    check_errors(&next)?;
    check_state_shapes(init, &next)?;
    let history_shapes: Vec<Shape> = next
        .iter()
        .map(|state| history_shape(inputs[0].shape(), state.shape()))
        .collect();

    let mut scalarizer = Scalarizer::default();
    for (placeholder, state) in previous.iter().zip(init) {
        scalarizer.add_placeholder(placeholder, |index| state.element(index));
    }
    for (row, input) in rows.iter().zip(inputs) {
        scalarizer.add_placeholder(row, |column| {
            let indices = (0..step_count).map(|step_index| step_index * row.size() + column);
            input.gather(indices, Shape::new(&[step_count]))
        });
    }
    let Some((body, args)) = scalarizer.build_body(&next) else {
        return Ok(unroll_scan(init, inputs, step, step_count, history_shapes));
    };

    let output_shape = Shape::new(&[body.outputs.len(), step_count]);
    let op = Op::Scan(Arc::new(Recurrence {
        body,
        is_reversed: direction == Direction::Backward,
    }));
    let output = Expr::node(op, &Vec::from_iter(&args), output_shape);
    let mut histories = Vec::new();
    let mut start = 0;
    for (state, shape) in init.iter().zip(history_shapes) {
        let end = start + state.size();
        histories.push(gather_history(&output, start..end, step_count, shape));
        start = end;
    }
    Ok(histories)
}

/// Builds the histories by calling `step` once for each row of `inputs`.
fn unroll_scan(
    init: &[Expr],
    inputs: &[Expr],
    step: StepFunction,
    step_count: usize,
    history_shapes: Vec<Shape>,
) -> Vec<Expr> {
    let mut states = vec![init.to_vec()];
    for step_index in 0..step_count {
        let gather_row = |input: &Expr| {
            let shape = row_shape(input.shape());
            let start = step_index * shape.size();
            input.gather(start..start + shape.size(), shape)
        };
        let rows: Vec<Expr> = inputs.iter().map(gather_row).collect();
        let next = step(&states[step_index], &rows);
        states.push(next);
    }
    let build_history = |(member_index, shape): (usize, Shape)| {
        let history: Vec<&Expr> = states[1..]
            .iter()
            .map(|state| &state[member_index])
            .collect();
        Expr::concatenate(&history, shape)
    };
    history_shapes
        .into_iter()
        .enumerate()
        .map(build_history)
        .collect()
}

/// The size of the first axis, which all `inputs` must share.
fn count_steps(inputs: &[Expr]) -> Result<usize> {
    let first_shape = inputs[0].shape();
    let Some(&step_count) = first_shape.dims().first() else {
        return Err(shape_error(
            "`inputs` of `scan` must have at least one axis, got a scalar",
        ));
    };
    for input in inputs {
        if input.shape().dims().first() != Some(&step_count) {
            return Err(shape_error(format!(
                "`inputs` of `scan` differ in length: got shapes {first_shape} and {}",
                input.shape()
            )));
        }
    }
    Ok(step_count)
}

fn check_state_shapes(init: &[Expr], next: &[Expr]) -> Result<()> {
    for (initial_state, next_state) in init.iter().zip(next) {
        if initial_state.shape().dims() != next_state.shape().dims() {
            return Err(shape_error(format!(
                "`step` of `scan` must return the shape of `init`, {}, got {}",
                initial_state.shape(),
                next_state.shape()
            )));
        }
    }
    Ok(())
}

/// `shape` without its first axis.
fn row_shape(shape: &Shape) -> Shape {
    shape.axes(1..shape.dims().len())
}
