//! Quantiles of an unnormalized density, from one integral or series over its whole support.

use super::{DIRECT_TERM_COUNT, Integrand, LogSum, integrate, sum_series};
use crate::math::root::find_root;
use crate::math::sort::SortIndirect;

/// Returns bounds on the `p` quantile: the smallest point in `lower..=upper` with a fraction `p` of
/// the total at or below it. The bounds differ only in the integrated part of a long series.
pub(crate) fn bracket_quantile(
    p: f64,
    [lower, upper]: [f64; 2],
    is_integer: bool,
    f: Integrand,
) -> Option<[f64; 2]> {
    let total = if is_integer {
        sum_series(lower, upper, f)
    } else {
        integrate(lower, upper, f)
    };
    let ln_total = Some(total.ln()).filter(|ln| ln.is_finite())?;
    let mut segments = split_into_segments(&total, ln_total, [lower, upper], is_integer);
    // Accumulate from the nearer end, for accuracy in the tail.
    let (sign, mut remaining) = if p < 0.5 { (1.0, p) } else { (-1.0, 1.0 - p) };
    let position = |segment: &Segment| sign * segment.low.midpoint(segment.high);
    segments.sort_indirect_by(|a, b| position(a).total_cmp(&position(b)));
    if is_integer {
        // A step of the CDF that reaches `p` exactly must count, whichever way it was rounded.
        remaining *= 1.0 - sign * 1e-13;
    }
    let mut containing = None;
    for segment in segments {
        if segment.probability >= remaining {
            containing = Some(segment);
            break;
        }
        remaining -= segment.probability;
    }
    let Segment { low, high, .. } = containing?;
    let x = if low == high {
        low
    } else {
        find_root(low, high, false, &mut |x| {
            let covered = if sign > 0.0 {
                integrate(low, x, f)
            } else {
                integrate(x, high, f)
            };
            sign * ((covered.ln() - ln_total).exp() / remaining - 1.0)
        })
    };
    if is_integer && (x - lower).min(upper - x) >= DIRECT_TERM_COUNT - 1.0 {
        Some([(x.round() - 1.0).max(lower), (x.round() + 1.0).min(upper)])
    } else {
        (!x.is_nan()).then_some([x; 2])
    }
}

/// A panel of an integral, or one term of a series, with its fraction of the total.
struct Segment {
    low: f64,
    high: f64,
    probability: f64,
}

fn split_into_segments(
    total: &LogSum,
    ln_total: f64,
    [lower, upper]: [f64; 2],
    is_integer: bool,
) -> Vec<Segment> {
    let mut segments = Vec::new();
    for (points, terms) in &total.terms {
        let probabilities = terms.map(|term| (term - ln_total).exp());
        let [first, second, .., last] = *points;
        let is_summed_directly = is_integer
            && (first - lower).min(upper - first) <= DIRECT_TERM_COUNT
            && first.fract() == 0.0
            && second.fract() == 0.0;
        if is_summed_directly {
            for (&point, &probability) in points.iter().zip(&probabilities) {
                if probability > 0.0 {
                    segments.push(Segment {
                        low: point,
                        high: point,
                        probability,
                    });
                }
            }
        } else {
            segments.push(Segment {
                low: first.min(last),
                high: first.max(last),
                probability: probabilities.iter().sum(),
            });
        }
    }
    segments
}
