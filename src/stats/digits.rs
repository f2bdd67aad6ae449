//! Formats numbers with a precision that matches their uncertainty.

use crate::trace::RoundTripFloat;

/// Scientific notation is used if the exponent of the last digit exceeds this in magnitude (on the
/// small side, only for values under [`MIN_FIXED_VALUE`]). Both limits are for legibility.
const MAX_FIXED_EXPONENT: i32 = 6;
const MIN_FIXED_VALUE: f64 = 1e-3;
/// From this magnitude, fixed notation would print more digits than an `f64` holds.
const MAX_FIXED_VALUE: f64 = 1e15;

/// The decimal exponent of the leading digit of `value`.
fn decimal_exponent(value: f64) -> i32 {
    value.abs().log10().floor() as i32
}

/// The decimal exponent of the last digit to print, or `None` to print values exactly.
#[derive(Clone, Copy)]
pub(crate) struct Precision(Option<i32>);

impl Precision {
    /// The coarsest precision at which each `(uncertainty, digit_count)` shows that many
    /// significant digits. Uncertainties that are zero or not finite are ignored.
    pub fn from_uncertainties(uncertainties: &[(f64, i32)]) -> Self {
        let usable = uncertainties
            .iter()
            .filter(|(uncertainty, _)| *uncertainty > 0.0 && uncertainty.is_finite());
        Self(
            usable
                .map(|&(uncertainty, digit_count)| decimal_exponent(uncertainty) + 1 - digit_count)
                .min(),
        )
    }

    pub fn format(self, value: f64) -> String {
        if value.is_nan() {
            return "undefined".into();
        }
        let exponent = match self.0 {
            Some(exponent) if value.is_finite() => exponent,
            _ => return RoundTripFloat(value).to_string(),
        };
        let is_tiny = exponent < -MAX_FIXED_EXPONENT && value.abs() < MIN_FIXED_VALUE;
        let text = if !is_tiny && exponent <= MAX_FIXED_EXPONENT && value.abs() < MAX_FIXED_VALUE {
            format!("{value:.*}", (-exponent).clamp(0, 19) as usize)
        } else if value == 0.0 {
            "0".into()
        } else {
            format!(
                "{value:.*e}",
                (decimal_exponent(value) - exponent).clamp(0, 16) as usize
            )
        };
        // A small negative number would round to "-0.00".
        if text.bytes().all(|byte| b"-0.".contains(&byte)) {
            text.replace('-', "")
        } else {
            text
        }
    }
}

/// Formats `value` with at least `digit_count` significant digits.
pub(crate) fn format_significant(value: f64, digit_count: i32) -> String {
    Precision::from_uncertainties(&[(value.abs(), digit_count)]).format(value)
}

/// Formats `value` with `decimal_count` decimals.
pub(crate) fn format_fixed(value: f64, decimal_count: i32) -> String {
    Precision(Some(-decimal_count)).format(value)
}
