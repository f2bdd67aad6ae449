//! Modified Bessel functions of the first kind, for the von Mises distribution.

use std::f64::consts::TAU;

/// From here, the smallest term of the asymptotic series, about `exp(-2x)`, is negligible.
const MIN_ASYMPTOTIC: f64 = 21.0;
/// A series is truncated at a term that is this fraction of its sum.
const TOLERANCE: f64 = 0.25 * f64::EPSILON;

/// `exp(-|x|) I0(x)`.
pub(crate) fn bessel_i0_scaled(x: f64) -> f64 {
    let x = x.abs();
    let mut term = 1.0;
    let mut sum = 1.0;
    let mut k = 0.0;
    while term > TOLERANCE * sum {
        k += 1.0;
        term *= if x < MIN_ASYMPTOTIC {
            0.25 * x * x / (k * k)
        } else {
            (k - 0.5) * (k - 0.5) / (2.0 * k * x)
        };
        sum += term;
    }
    if x < MIN_ASYMPTOTIC {
        sum * (-x).exp()
    } else {
        sum / (TAU.sqrt() * x.sqrt())
    }
}

/// `1 - I1(x) / I0(x)`, without cancellation.
///
/// `I0(x) = exp(-x) M(1/2, 1, 2x)` and `I0(x) - I1(x) = exp(-x) M(1/2, 2, 2x)`, where `M` is
/// Kummer's function. Its power series and its asymptotic series have only positive terms.
pub(crate) fn bessel_ratio_complement(x: f64) -> f64 {
    if x < 0.0 {
        return 2.0 - bessel_ratio_complement(-x);
    }
    let mut term = 1.0;
    let mut numerator = 1.0;
    let mut denominator = 1.0;
    let mut k = 0.0;
    if x < MIN_ASYMPTOTIC {
        while term > TOLERANCE * denominator {
            k += 1.0;
            term *= (2.0 * k - 1.0) * x / (k * k);
            numerator += term / (k + 1.0);
            denominator += term;
        }
        return numerator / denominator;
    }
    while term > 0.1 * TOLERANCE {
        k += 1.0;
        term *= (k - 0.5) * (k - 0.5) / (2.0 * k * x);
        numerator += (2.0 * k + 1.0) * term;
        denominator += term;
    }
    0.5 / x * (numerator / denominator)
}
