//! Validation of one statement's constant arguments and data.

use crate::dist::Dist;
use crate::expr::{DataArray, Expr, Shape, evaluate};
use crate::transform::Support;
use crate::{Error, ErrorKind, Result};

/// The maximum number of an event's elements that an error message lists.
const MAX_LISTED_ELEMENTS: usize = 12;

/// Whether every one of `values` is finite. The loop has no early exit, so that it vectorizes.
pub(super) fn are_all_finite(values: &[f64]) -> bool {
    values
        .iter()
        .fold(true, |is_finite, value| is_finite & value.is_finite())
}

/// A data error about the element at `flat_index`. `reason` continues a sentence that names the
/// element and its `value`.
pub(super) fn element_error(shape: &Shape, flat_index: usize, value: f64, reason: &str) -> Error {
    let subject = shape.describe_element(flat_index);
    Error::new(ErrorKind::Data, format!("{subject} is {value}, {reason}"))
        .with_element(shape.unravel(flat_index), value)
}

/// Checks each requirement on the arguments of `dist` that depends only on data.
pub(super) fn check_arguments(dist: &Dist) -> Result<()> {
    for requirement in dist.requirements().iter() {
        if !requirement.is_satisfied.is_constant() {
            continue;
        }
        let results = evaluate(&requirement.is_satisfied)?;
        if let Some(index) = results.iter().position(|&result| result != 1.0) {
            let shape = requirement.value.shape();
            let value = evaluate(&requirement.value)?[index];
            let message = format!(
                "{}: {}{} must be {}, got {value}",
                dist.name(),
                requirement.parameter,
                shape.format_subscript(index),
                requirement.expected
            );
            let error = Error::new(ErrorKind::Parameter, message);
            return Err(error.with_element(shape.unravel(index), value));
        }
    }
    Ok(())
}

/// Checks `data` against the parts of the support of `dist` that are constant.
pub(super) fn check_data(dist: &Dist, data: &DataArray) -> Result<()> {
    let shape = data.values.shape();
    let values = evaluate(&data.values)?;
    let support = dist.support();
    if let Some(index) = values.iter().position(|value| !value.is_finite()) {
        return Err(element_error(
            shape,
            index,
            values[index],
            "but data must be finite",
        ));
    }
    if support.is_discrete()
        && let Some(index) = values.iter().position(|&value| !is_integer(value))
    {
        let reason = format!("but {} requires integers", dist.name());
        return Err(element_error(shape, index, values[index], &reason));
    }
    check_bounds(dist, &support, data, &values)?;
    if matches!(support, Support::Interval { .. } | Support::Integers { .. }) {
        return Ok(());
    }
    let is_in_support = support.with_bounds(None, None).contains(&data.values);
    check_events(dist, &is_in_support, data, &values)
}

/// Whether `value` is an integer. The cast is a fast path: `fract` is a library call on baseline
/// x86-64, which has no rounding instruction.
fn is_integer(value: f64) -> bool {
    (value as i64) as f64 == value || value.fract() == 0.0
}

/// Checks the `values` of `data` that are present against the constant bounds of `support`.
fn check_bounds(dist: &Dist, support: &Support, data: &DataArray, values: &[f64]) -> Result<()> {
    let (lower, upper) = support.bounds();
    let is_open = dist.excludes_bounds();
    for (bound, sign, side) in [(lower, 1.0, "below"), (upper, -1.0, "above")] {
        let Some(bound) = bound.filter(|bound| bound.is_constant()) else {
            continue;
        };
        let bounds = evaluate(bound)?;
        for (index, (&value, &bound)) in values.iter().zip(bounds.iter().cycle()).enumerate() {
            let is_outside = sign * value < sign * bound || (is_open && value == bound);
            if is_outside && !data.is_missing(index) {
                let qualifier = if is_open { "at or " } else { "" };
                let reason = format!(
                    "but the support of {} excludes values {qualifier}{side} {bound}",
                    dist.name()
                );
                return Err(element_error(data.values.shape(), index, value, &reason));
            }
        }
    }
    Ok(())
}

/// Checks a support that constrains the elements of an event jointly, such as a simplex.
/// `is_in_support` has one element for each event.
fn check_events(dist: &Dist, is_in_support: &Expr, data: &DataArray, values: &[f64]) -> Result<()> {
    if !is_in_support.is_constant() {
        return Ok(());
    }
    let event_size = data.values.size() / is_in_support.size().max(1);
    let results = evaluate(is_in_support)?;
    let Some(event_index) = (0..results.len())
        .find(|&index| results[index] != 1.0 && !data.is_missing(index * event_size))
    else {
        return Ok(());
    };
    let event = &values[event_index * event_size..][..event_size];
    let event_text = if event_size <= MAX_LISTED_ELEMENTS {
        format!("{event:?}")
    } else {
        let omitted_count = event_size - MAX_LISTED_ELEMENTS;
        format!(
            "{:?} and {omitted_count} more",
            &event[..MAX_LISTED_ELEMENTS]
        )
    };
    let batch_shape = is_in_support.shape();
    let subject = if batch_shape.is_scalar() {
        "the value".to_owned()
    } else {
        format!("row {}", batch_shape.format_subscript(event_index))
    };
    let message = format!(
        "{subject} is {event_text}, but {} requires {}",
        dist.name(),
        dist.support().describe()
    );
    let error = Error::new(ErrorKind::Data, message);
    Err(error.with_element(batch_shape.unravel(event_index), event[0]))
}
