//! The logistic function and its relatives, accurate over the whole range of `f64`.

use std::f64::consts::LN_2;

/// `1 / (1 + exp(-x))`.
pub(crate) fn sigmoid(x: f64) -> f64 {
    // Below this the denominator overflows, while the result is still a subnormal number.
    const MIN_DIRECT: f64 = -700.0;
    if x < MIN_DIRECT {
        x.exp()
    } else {
        1.0 / (1.0 + (-x).exp())
    }
}

/// `ln(sigmoid(x))`.
pub(crate) fn ln_sigmoid(x: f64) -> f64 {
    x.min(0.0) - (-x.abs()).exp().ln_1p()
}

/// `ln(p / (1 - p))`, the inverse of `sigmoid`.
pub(crate) fn logit(p: f64) -> f64 {
    if p < 0.25 {
        (p / (1.0 - p)).ln()
    } else {
        // `2 p - 1` is exact here, so the result keeps its relative accuracy near 0.
        ((2.0 * p - 1.0) / (1.0 - p)).ln_1p()
    }
}

/// `ln(1 - exp(x))` for `x <= 0` (Mächler 2012).
pub(crate) fn ln_1m_exp(x: f64) -> f64 {
    if x < -LN_2 {
        (-x.exp()).ln_1p()
    } else {
        (-x.exp_m1()).ln()
    }
}
