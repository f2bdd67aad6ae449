//! An axis: its range and its ticks.

use super::font;
use crate::stats::Precision;

/// The font size of tick labels, in pixels.
pub(super) const TICK_FONT_SIZE: f64 = 11.0;
/// The maximum number of intervals between ticks. It and the next two limits are for legibility.
const MAX_TICK_INTERVALS: u8 = 12;
/// The width in pixels beyond which a category label is elided.
const MAX_LABEL_WIDTH: f64 = 220.0;
/// The padding on each side of the data, as a fraction of their range.
const PADDING_FRACTION: f64 = 0.04;

#[derive(Clone, Default)]
pub(super) enum Ticks {
    #[default]
    Real,
    Integer,
    Named(Vec<(f64, String)>),
    Hidden,
}

#[derive(Clone, Default)]
pub(super) struct Axis {
    pub label: String,
    pub ticks: Ticks,
    /// If `None`, the padded range of the marks.
    pub range: Option<(f64, f64)>,
}

/// Pads a range on both sides. The result has a positive width even if the range is empty or a
/// single value.
pub(super) fn pad_range((low, high): (f64, f64)) -> (f64, f64) {
    let magnitude = low.abs().max(high.abs());
    match high - low {
        _ if low > high => (0.0, 1.0),
        0.0 if magnitude == 0.0 || (1.0..1e6).contains(&magnitude) => (low - 1.0, high + 1.0),
        0.0 => (low - 0.1 * magnitude, high + 0.1 * magnitude),
        span => {
            let margin = (PADDING_FRACTION * span).max(1e-14 * magnitude);
            (low - margin, high + margin)
        }
    }
}

impl Axis {
    /// Computes the values and labels of the ticks for an axis that is `pixel_length` long. Numeric
    /// ticks use the smallest step of the form {1, 2, 5} x 10^n at which the labels do not crowd.
    pub fn compute_ticks(
        &self,
        (low, high): (f64, f64),
        pixel_length: f64,
        is_horizontal: bool,
    ) -> Vec<(f64, String)> {
        let min_step = match &self.ticks {
            Ticks::Hidden => return Vec::new(),
            Ticks::Named(names) => {
                return names
                    .iter()
                    .map(|(value, name)| {
                        (
                            *value,
                            font::elide_middle(name, TICK_FONT_SIZE, MAX_LABEL_WIDTH),
                        )
                    })
                    .collect();
            }
            Ticks::Integer => 1.0,
            Ticks::Real => 0.0,
        };
        let span = high - low;
        if !(span.is_finite() && span > 1e-300) {
            return Vec::new();
        }
        let exponent = (span / 20.0).log10().floor() as i32;
        let steps = (exponent..exponent + 4)
            .flat_map(|exponent| [1.0, 2.0, 5.0].map(|mantissa| (mantissa, 10f64.powi(exponent))));
        let mut ticks = Vec::new();
        for (mantissa, power_of_ten) in steps.filter(|(mantissa, power_of_ten)| {
            mantissa * power_of_ten >= min_step
                && span / (mantissa * power_of_ten) <= f64::from(MAX_TICK_INTERVALS)
        }) {
            let step = mantissa * power_of_ten;
            let precision = Precision::from_uncertainties(&[(1.5 * power_of_ten, 1)]);
            let values = (0..=MAX_TICK_INTERVALS)
                .map(|count| ((low / step).ceil() + f64::from(count)) * step);
            let candidates: Vec<_> = values
                .filter(|&value| value <= high)
                .map(|value| (value, precision.format(value).replace('-', "−")))
                .collect();
            if candidates.is_empty() {
                break;
            }
            let max_width = candidates
                .iter()
                .map(|(_, label)| font::measure_width(label, TICK_FONT_SIZE))
                .fold(0.0, f64::max);
            let min_spacing = if is_horizontal {
                (max_width + 14.0).max(36.0)
            } else {
                22.0
            };
            ticks = candidates;
            if step / span * pixel_length >= min_spacing {
                break;
            }
        }
        ticks
    }
}
