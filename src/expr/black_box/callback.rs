//! The user's function behind a black box, and the validation of its results.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::SourceLocation;

/// The maximum number of an input's elements that a message lists.
const MAX_LISTED_ELEMENTS: usize = 20;

/// The return type of a black box: a `T`, or an `Option` or a `Result` of one. `None` and `Err`
/// reject the point.
pub trait Outcome<T> {
    /// Converts to the value.
    ///
    /// # Errors
    ///
    /// Returns a description of the failure if the black box produced no value.
    fn into_result(self) -> Result<T, String>;
}

impl Outcome<f64> for f64 {
    fn into_result(self) -> Result<f64, String> {
        Ok(self)
    }
}

impl Outcome<Vec<f64>> for Vec<f64> {
    fn into_result(self) -> Result<Vec<f64>, String> {
        Ok(self)
    }
}

impl<T> Outcome<T> for Option<T> {
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "it returned None".into())
    }
}

impl<T, E: fmt::Display> Outcome<T> for Result<T, E> {
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| error.to_string())
    }
}

/// The outputs of a call (its values, then any gradient), or a description of its failure.
pub(super) type CallResult = Result<Vec<f64>, String>;

type CallbackFn = dyn Fn(&[f64]) -> CallResult + Send + Sync;

/// The type-erased function of one black box, shared by every run of its model.
pub(super) struct Callback {
    pub function: Box<CallbackFn>,
    pub has_gradient: bool,
    /// Where the user created the black box.
    pub location: SourceLocation,
}

impl Callback {
    /// Calls the function, and validates its outputs. If the function panics, the outer error is
    /// the panic's message, followed by the location and `input`.
    pub fn call(&self, input: &[f64]) -> Result<CallResult, String> {
        match catch_unwind(AssertUnwindSafe(|| (self.function)(input))) {
            Ok(result) => Ok(result.and_then(validate_outputs)),
            Err(panic) => Err(format!(
                "{} (in the black box at {}, given {})",
                crate::error::panic_message(&*panic),
                self.location,
                format_input(input)
            )),
        }
    }
}

/// Rejects NaN and positive infinity.
fn validate_outputs(outputs: Vec<f64>) -> CallResult {
    // Negative infinity is a valid log density, and its gradient is irrelevant.
    if outputs.first() == Some(&f64::NEG_INFINITY) {
        return Ok(outputs);
    }
    match outputs
        .iter()
        .copied()
        .find(|&x| x.is_nan() || x == f64::INFINITY)
    {
        Some(invalid) => Err(format!("it returned {invalid}")),
        None => Ok(outputs),
    }
}

/// Formats `input` for a message, and truncates it if it is long.
pub(crate) fn format_input(input: &[f64]) -> String {
    if input.len() <= MAX_LISTED_ELEMENTS {
        return format!("{input:?}");
    }
    let (listed, omitted) = input.split_at(MAX_LISTED_ELEMENTS);
    format!("{listed:?} and {} more", omitted.len())
}
