//! `ode`: the solution of an initial value problem.

use std::sync::Arc;

use super::recurrence::{check_errors, gather_history, history_shape};
use super::scalarize::{MAX_OPERATION_COUNT, Scalarizer};
use super::shape::shape_error;
use super::{Expr, OdeOptions, Shape};
use crate::ir::{Op, System};
use crate::{Error, ErrorKind, Result};

/// The solution of `dy/dt = rhs(t, y)` with `y(t0) = y0`, with one row for each of `times`.
///
/// The step size adapts to the default [`OdeOptions`]. The method is an explicit Runge-Kutta pair,
/// so it suits non-stiff systems.
#[track_caller]
pub fn ode<Derivative: Into<Expr>>(
    y0: impl Into<Expr>,
    t0: impl Into<Expr>,
    times: impl Into<Expr>,
    rhs: impl Fn(Expr, Expr) -> Derivative,
) -> Expr {
    ode_with(OdeOptions::default(), y0, t0, times, rhs)
}

/// [`ode`] with the tolerances and the step limit of `options`.
#[track_caller]
pub fn ode_with<Derivative: Into<Expr>>(
    options: OdeOptions,
    y0: impl Into<Expr>,
    t0: impl Into<Expr>,
    times: impl Into<Expr>,
    rhs: impl Fn(Expr, Expr) -> Derivative,
) -> Expr {
    let y0 = y0.into();
    let t0 = t0.into();
    let times = times.into();
    Expr::try_build(&[&y0, &t0, &times], || {
        build_ode(options, &y0, &t0, &times, &|time, state| {
            rhs(time, state).into()
        })
    })
}

fn build_ode(
    options: OdeOptions,
    y0: &Expr,
    t0: &Expr,
    times: &Expr,
    rhs: &dyn Fn(Expr, Expr) -> Expr,
) -> Result<Expr> {
    check_times(t0, times)?;
    check_tolerances(&options)?;
    let time = Expr::variable(Shape::default());
    let state = Expr::variable(y0.shape().clone());
    let derivative = rhs(time.clone(), state.clone());
    check_errors([&derivative])?;
    if derivative.shape().dims() != y0.shape().dims() {
        return Err(shape_error(format!(
            "the right-hand side of `ode` must have the shape of `y0`, {}, got {}",
            y0.shape(),
            derivative.shape()
        )));
    }

    let mut scalarizer = Scalarizer::default();
    scalarizer.add_placeholder(&state, |index| y0.element(index));
    scalarizer.add_placeholder(&time, |_| t0.clone());
    let Some((mut body, mut args)) = scalarizer.build_body(&[derivative]) else {
        let message = format!(
            "the right-hand side of `ode` may use only arithmetic, elementwise functions, sums, \
             `dot` and constant indices, and at most {MAX_OPERATION_COUNT} scalar operations"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    };
    // `Op::Ode` takes the time after the captured parameters.
    let state_size = y0.size();
    body.inputs[state_size..].rotate_left(1);
    args[state_size..].rotate_left(1);

    let op = Op::Ode(Arc::new(System {
        body,
        options,
        sensitivity_args: Vec::new(),
    }));
    let args: Vec<&Expr> = args.iter().chain([times]).collect();
    let output = Expr::node(op, &args, Shape::new(&[state_size, times.size()]));
    let shape = history_shape(times.shape(), y0.shape());
    Ok(gather_history(&output, 0..state_size, times.size(), shape))
}

fn check_tolerances(options: &OdeOptions) -> Result<()> {
    for (name, value) in [
        ("relative_tolerance", options.relative_tolerance),
        ("absolute_tolerance", options.absolute_tolerance),
    ] {
        if !(value > 0.0 && value.is_finite()) {
            let message = format!("`{name}` of `ode` must be positive and finite, got {value}");
            return Err(Error::new(ErrorKind::Settings, message));
        }
    }
    Ok(())
}

/// Checks the shapes of `t0` and `times`, and the order of those that are literals.
fn check_times(t0: &Expr, times: &Expr) -> Result<()> {
    if !t0.shape().is_scalar() || times.shape().dims().len() != 1 {
        return Err(shape_error(format!(
            "`ode` requires a scalar `t0` and a vector of `times`, got shapes {} and {}",
            t0.shape(),
            times.shape()
        )));
    }
    let mut previous_time = t0.literal().map_or(f64::MIN, |t0| t0[0]);
    for (index, &time) in times.literal().unwrap_or_default().iter().enumerate() {
        if !(previous_time <= time && time.is_finite()) {
            let message = format!(
                "`times` of `ode` must be finite and non-decreasing from `t0`, \
                 but time {index} is {time}, after {previous_time}"
            );
            return Err(Error::new(ErrorKind::Data, message).with_element(vec![index], time));
        }
        previous_time = time;
    }
    Ok(())
}
