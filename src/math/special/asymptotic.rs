//! The uniform asymptotic expansion of gamma and beta tails for large shapes (Temme 1979), with
//! coefficients that are computed by recurrence.
//!
//! Let `u` be the signed root of twice the deviance, and `z` the standardized variable. Then
//! `z dz/du = u (1 + α z) (1 - β z)`, and the density of `u` is proportional to
//! `exp(-u^2 / 2) u / z`. The power series of `u / z` is integrated term by term.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2};

use super::normal::erfcx;

/// The expansion is used if every shape is at least `MIN_SHAPE` and the deviance is at most
/// `MAX_DEVIANCE`. Its terms then shrink by a factor of about 7 or more each. Outside this region
/// the continued fractions are short; inside it their length grows with the shape.
pub(super) const MIN_SHAPE: f64 = 100.0;
pub(super) const MAX_DEVIANCE: f64 = 12.5;
const MAX_TERM_COUNT: usize = 28;

/// Returns the integral over `u > sqrt(2 deviance)` of `exp(deviance - u^2 / 2) u / z`.
///
/// For the upper tail of a beta variable, `alpha = sqrt(b / (a (a + b)))` and
/// `beta = sqrt(a / (b (a + b)))`; for a gamma variable, `alpha = 1 / sqrt(a)` and `beta = 0`. For
/// the lower tail they are swapped.
pub(super) fn integrate_tail(deviance: f64, alpha: f64, beta: f64) -> f64 {
    let start = (2.0 * deviance).sqrt();
    // The coefficients of `z / u`, of its square, and of its reciprocal.
    let mut ratio = [1.0; MAX_TERM_COUNT];
    let mut square = [1.0; MAX_TERM_COUNT];
    let mut reciprocal = [1.0; MAX_TERM_COUNT];
    // The integrals with `u^(k - 1)` and with `u^k` in place of `u / z`.
    let mut previous_moment = FRAC_PI_2.sqrt() * erfcx(start * FRAC_1_SQRT_2);
    let mut moment = 1.0;
    let mut power = 1.0;
    let mut sum = previous_moment;
    let mut previous_term = f64::INFINITY;
    for k in 1..MAX_TERM_COUNT {
        let quadratic = if k >= 2 {
            alpha * beta * square[k - 2]
        } else {
            0.0
        };
        square[k] = ((alpha - beta) * ratio[k - 1] - quadratic) * (2.0 / (k + 2) as f64);
        let mut cross_terms = 0.0;
        let mut convolution = 0.0;
        for j in 1..k {
            cross_terms += ratio[j] * ratio[k - j];
            convolution += ratio[j] * reciprocal[k - j];
        }
        ratio[k] = 0.5 * (square[k] - cross_terms);
        reciprocal[k] = -(convolution + ratio[k]);

        let term = reciprocal[k] * moment;
        sum += term;
        // Two terms are tested, because the odd ones vanish for a symmetric distribution.
        if term.abs() + previous_term.abs() < f64::EPSILON * sum {
            break;
        }
        previous_term = term;
        power *= start;
        let next_moment = power + k as f64 * previous_moment;
        previous_moment = moment;
        moment = next_moment;
    }
    sum
}
