//! Adaptive quadrature and long sums, in log space, of a positive function.

mod quantile;

use std::f64::consts::PI;
use std::sync::LazyLock;

use super::special::ln_1m_exp;
pub(crate) use quantile::bracket_quantile;

/// The number of points in one call of the integrand, and in one panel.
pub(crate) const NODE_COUNT: usize = 33;

pub(crate) type Nodes = [f64; NODE_COUNT];

/// Returns the logarithm of the function at each point.
pub(crate) type Integrand<'a> = &'a mut dyn FnMut(&Nodes) -> Nodes;

/// The number of terms at each end of a long series that are summed directly.
const DIRECT_TERM_COUNT: f64 = 4096.0;

/// The logarithms of the smallest and the largest distance that an `f64` can represent.
const MIN_LN_DISTANCE: f64 = -744.0;
const MAX_LN_DISTANCE: f64 = 709.0;

/// The smallest value with full precision.
const MIN_NORMAL: f64 = f64::MIN_POSITIVE;

/// The relative error at which the subdivision of panels stops.
const TOLERANCE: f64 = 1e-11;

// The limits on panel splits on a linear scale, which is tried first, and on a logarithmic scale.
// They are heuristics that trade the time spent on a hard integrand against failing on it.
const MAX_LINEAR_SPLITS: usize = 30;
const MAX_LOGARITHMIC_SPLITS: usize = 200;

/// A part that is smaller than the sum by this log ratio is below its rounding error.
const LN_NEGLIGIBLE_ERROR: f64 = 40.0;

/// An infinite series is truncated once `NODES` consecutive terms are smaller than the largest by
/// this log ratio.
const LN_NEGLIGIBLE_TAIL: f64 = 100.0;

/// An integral diverges if its term at the largest distance is within this log ratio of the sum,
/// which is about `TOLERANCE`.
const LN_DIVERGENCE_MARGIN: f64 = 25.0;

/// A smaller normalized weight is set to 0, so that its point cannot contribute NaN to a mean.
const MIN_WEIGHT: f64 = 1e-20;

/// A weighted sum of function values, kept as the logarithms of its terms.
#[derive(Default)]
pub(crate) struct LogSum {
    /// The points, with the logarithms of their terms.
    pub terms: Vec<(Nodes, Nodes)>,
    /// Whether the integrand is still significant at the largest finite `f64`.
    pub diverges: bool,
    /// The logarithm of the largest part that did not converge.
    ln_failed_part: Option<f64>,
    /// The corrections that `weights` appends.
    corrections: Vec<MeanCorrection>,
}

/// A correction to a mean, for a term that stands for points too small to represent.
struct MeanCorrection {
    ln_term: f64,
    points: Nodes,
    /// The multiple of the term to add at each point.
    factors: Nodes,
}

impl LogSum {
    /// The logarithm of the sum, or NaN if a significant part did not converge.
    pub fn ln(&self) -> f64 {
        let ln = log_sum_exp(self.terms.iter().flat_map(|(_, terms)| terms).copied());
        if self
            .ln_failed_part
            .is_some_and(|part| part >= ln - LN_NEGLIGIBLE_ERROR)
        {
            f64::NAN
        } else {
            ln
        }
    }

    /// The points and normalized weights of a rule for the mean of another function. `ln` is the
    /// logarithm of the sum.
    pub fn weights(&self, ln: f64) -> impl Iterator<Item = (Nodes, Nodes)> {
        let normalize = move |term: f64| {
            let weight = (term - ln).exp();
            if weight > MIN_WEIGHT { weight } else { 0.0 }
        };
        let corrections = self.corrections.iter().map(move |correction| {
            let weight = normalize(correction.ln_term);
            (
                correction.points,
                correction.factors.map(|factor| factor * weight),
            )
        });
        self.terms
            .iter()
            .map(move |(points, terms)| (*points, terms.map(normalize)))
            .chain(corrections)
    }

    fn failure() -> Self {
        Self {
            ln_failed_part: Some(f64::INFINITY),
            ..Self::default()
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.terms.extend(other.terms);
        self.corrections.extend(other.corrections);
        let ln_failed_part = self
            .ln_failed_part
            .into_iter()
            .chain(other.ln_failed_part)
            .reduce(f64::max);
        Self {
            diverges: self.diverges || other.diverges,
            ln_failed_part,
            ..self
        }
    }
}

pub(crate) fn log_sum_exp(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let max = terms.clone().fold(f64::NEG_INFINITY, f64::max);
    let shift = if max.is_finite() { max } else { 0.0 };
    shift + terms.map(|term| (term - shift).exp()).sum::<f64>().ln()
}

/// Integrates from `lower` to `upper`, either of which may be infinite, to a relative error of
/// about 1e-11.
///
/// It finds one mode, however narrow, by following the largest value seen. It can miss a second
/// narrow mode.
pub(crate) fn integrate(lower: f64, upper: f64, f: Integrand) -> LogSum {
    if lower.is_nan() || upper.is_nan() {
        return LogSum::failure();
    }
    if lower >= upper {
        return LogSum::default();
    }
    if (0.0..MIN_NORMAL).contains(&lower) {
        return integrate_endpoint_power_law([lower, upper.min(MIN_NORMAL)], 1.0, f)
            .merge(integrate(MIN_NORMAL, upper, f));
    }
    if (0.0..MIN_NORMAL).contains(&-upper) {
        return integrate_endpoint_power_law([-upper, MIN_NORMAL.min(-lower)], -1.0, f)
            .merge(integrate(lower, -MIN_NORMAL, f));
    }
    let width = upper - lower;
    if width.is_finite() {
        let total = integrate_adaptively(
            (0.0, 1.0),
            &|t| ((lower + t * width).min(upper), width.ln()),
            MAX_LINEAR_SPLITS,
            f,
        );
        if total.ln_failed_part.is_none() {
            return total;
        }
    }
    // Substituting the log distance from an endpoint covers every scale, and removes a singularity
    // at the endpoint.
    let mut integrate_from = |end: f64, direction: f64, ln_max_distance: f64| {
        integrate_adaptively(
            (MIN_LN_DISTANCE, ln_max_distance),
            &|u| (end + direction * u.exp(), u),
            MAX_LOGARITHMIC_SPLITS,
            f,
        )
    };
    match (lower.is_finite(), upper.is_finite()) {
        (true, true) => {
            let half = (0.5 * upper - 0.5 * lower).ln();
            integrate_from(lower, 1.0, half).merge(integrate_from(upper, -1.0, half))
        }
        (true, false) => integrate_from(lower, 1.0, MAX_LN_DISTANCE),
        (false, true) => integrate_from(upper, -1.0, MAX_LN_DISTANCE),
        (false, false) => integrate_from(0.0, 1.0, MAX_LN_DISTANCE).merge(integrate_from(
            0.0,
            -1.0,
            MAX_LN_DISTANCE,
        )),
    }
}

/// Integrates between the distances `near` and `far` from 0, both subnormal, on the side of `sign`.
///
/// Subnormal values are too sparse for a quadrature rule, and a singularity may have much of its
/// mass below all of them. The integrand is therefore extrapolated as the power law that it follows
/// just outside the interval.
fn integrate_endpoint_power_law([near, far]: [f64; 2], sign: f64, f: Integrand) -> LogSum {
    const SPACING: f64 = 16.0;
    let probe_points =
        std::array::from_fn(|index| sign * MIN_NORMAL * if index == 0 { 1.0 } else { SPACING });
    let values = f(&probe_points);
    let power = 1.0 + (values[1] - values[0]) / SPACING.ln();
    let ln_ratio = (far / near).ln();
    let term = values[0] + MIN_NORMAL.ln() + power * (far / MIN_NORMAL).ln() - power.ln()
        + ln_1m_exp(-power * ln_ratio);
    if !term.is_finite() {
        return LogSum::default();
    }
    let mut points = [sign * far; NODE_COUNT];
    let mut terms = [f64::NEG_INFINITY; NODE_COUNT];
    let mut factors = [0.0; NODE_COUNT];
    points[0] = sign * near;
    terms[1] = term;
    // The derivatives of a power law's logarithm are linear in the logarithm of the point, whose
    // mean is this far below the end.
    let mean_ln_distance = 1.0 / power
        - if near > 0.0 {
            ln_ratio / (power * ln_ratio).exp_m1()
        } else {
            0.0
        };
    factors[0] = mean_ln_distance / SPACING.ln();
    factors[1] = -mean_ln_distance / SPACING.ln();
    LogSum {
        terms: vec![(points, terms)],
        corrections: vec![MeanCorrection {
            ln_term: term,
            points: probe_points,
            factors,
        }],
        ..LogSum::default()
    }
}

/// Sums over the integers from `first` to `last`, one of which may be infinite.
///
/// The middle of a long series is integrated, so `f` must be smooth between the integers there.
pub(crate) fn sum_series(first: f64, last: f64, f: Integrand) -> LogSum {
    if (last - first).is_nan() {
        return LogSum::failure();
    }
    if last - first <= 2.0 * DIRECT_TERM_COUNT + 2.0 {
        return sum_directly(
            first,
            (last - first + 1.0).max(0.0) as usize,
            1.0,
            &|_| 0.0,
            f,
        );
    }
    if let Some(total) = [(first, last, 1.0), (last, first, -1.0)]
        .into_iter()
        .find(|(_, end, _)| end.is_infinite())
        .and_then(|(start, _, step)| sum_decaying_series(start, step, f))
    {
        return total;
    }
    let mut total = integrate(
        first + DIRECT_TERM_COUNT - 0.5,
        last - DIRECT_TERM_COUNT + 0.5,
        f,
    );
    // The Euler-Maclaurin correction to the midpoint rule, with the derivative estimated from the
    // two nearest terms.
    let count = DIRECT_TERM_COUNT as usize + 1;
    let ln_weight = |index: usize| match count - index {
        1 => (1f64 / 24.0).ln(),
        2 => (23f64 / 24.0).ln(),
        _ => 0.0,
    };
    for (end, step) in [(first, 1.0), (last, -1.0)] {
        if end.is_finite() {
            total = total.merge(sum_directly(end, count, step, &ln_weight, f));
        }
    }
    total
}

/// Sums an infinite series directly, if its terms soon become negligible.
fn sum_decaying_series(start: f64, step: f64, f: Integrand) -> Option<LogSum> {
    let mut total = LogSum::default();
    let mut max = f64::MIN;
    for first in (0..DIRECT_TERM_COUNT as usize - NODE_COUNT).step_by(NODE_COUNT) {
        total = total.merge(sum_directly(
            start + step * first as f64,
            NODE_COUNT,
            step,
            &|_| 0.0,
            f,
        ));
        let terms = total.terms.last()?.1;
        if max > f64::MIN && terms.iter().all(|&term| term < max - LN_NEGLIGIBLE_TAIL) {
            return Some(total);
        }
        max = terms.into_iter().fold(max, f64::max);
    }
    None
}

fn sum_directly(
    start: f64,
    count: usize,
    step: f64,
    ln_weight: &dyn Fn(usize) -> f64,
    f: Integrand,
) -> LogSum {
    let chunk = |first: usize| {
        let points =
            std::array::from_fn(|index| start + step * (first + index).min(count - 1) as f64);
        let values = f(&points);
        let term = |index: usize| {
            if first + index < count {
                values[index] + ln_weight(first + index)
            } else {
                f64::NEG_INFINITY
            }
        };
        (points, std::array::from_fn(term))
    };
    LogSum {
        terms: (0..count).step_by(NODE_COUNT).map(chunk).collect(),
        ..LogSum::default()
    }
}

/// The Clenshaw-Curtis rule on [0, 1]. The nested rule on every second node estimates its error.
///
/// Adjacent panels share an endpoint, so a mode on their boundary causes both to be split.
struct Rule {
    nodes: Nodes,
    ln_weights: Nodes,
    /// The fraction of each term by which the nested rule differs.
    error_factors: Nodes,
}

static RULE: LazyLock<Rule> = LazyLock::new(|| {
    let weight = |index: usize, n: usize| {
        let cosine_term =
            |j: usize| (2.0 * PI * (j * index) as f64 / n as f64).cos() / (4 * j * j - 1) as f64;
        let cosine_sum: f64 = (1..=n / 2)
            .map(|j| {
                if 2 * j == n {
                    cosine_term(j)
                } else {
                    2.0 * cosine_term(j)
                }
            })
            .sum();
        (1.0 - cosine_sum) / if index.is_multiple_of(n) { 2 * n } else { n } as f64
    };
    let n = NODE_COUNT - 1;
    Rule {
        nodes: std::array::from_fn(|index| (0.5 * PI * index as f64 / n as f64).sin().powi(2)),
        ln_weights: std::array::from_fn(|index| weight(index, n).ln()),
        error_factors: std::array::from_fn(|index| {
            if index.is_multiple_of(2) {
                1.0 - weight(index / 2, n / 2) / weight(index, n)
            } else {
                1.0
            }
        }),
    }
});

struct Panel {
    bounds: (f64, f64),
    points: Nodes,
    terms: Nodes,
    ln_sum: f64,
    ln_error: f64,
}

/// A change of variable, which returns the point and the logarithm of its derivative.
type Substitution<'a> = &'a dyn Fn(f64) -> (f64, f64);

impl Panel {
    fn new(bounds: (f64, f64), substitute: Substitution, f: Integrand) -> Self {
        let rule = &*RULE;
        let width = bounds.1 - bounds.0;
        let mapped = rule.nodes.map(|node| substitute(bounds.0 + width * node));
        let points = mapped.map(|(point, _)| point);
        let values = f(&points);
        // A singularity at an endpoint, or an overflow, gets a weight of zero.
        let terms: Nodes = std::array::from_fn(|index| {
            match values[index] + mapped[index].1 + rule.ln_weights[index] {
                term if term < f64::INFINITY => term + width.ln(),
                _ => f64::NEG_INFINITY,
            }
        });
        let max = terms.iter().fold(f64::MIN, |max, &term| max.max(term));
        let scaled = terms.map(|term| (term - max).exp());
        let error: f64 = scaled
            .iter()
            .zip(&rule.error_factors)
            .map(|(term, factor)| term * factor)
            .sum();
        Self {
            bounds,
            points,
            terms,
            ln_sum: max + scaled.iter().sum::<f64>().ln(),
            ln_error: max + error.abs().ln(),
        }
    }
}

/// Bisects the panel with the largest error until convergence, at most `max_splits` times.
fn integrate_adaptively(
    bounds: (f64, f64),
    substitute: Substitution,
    max_splits: usize,
    f: Integrand,
) -> LogSum {
    let mut panels = vec![Panel::new(bounds, substitute, f)];
    let mut split_count = 0;
    let (ln_sum, has_failed) = loop {
        let ln_sum = log_sum_exp(panels.iter().map(|panel| panel.ln_sum));
        let error: f64 = panels
            .iter()
            .map(|panel| (panel.ln_error - ln_sum.max(f64::MIN)).exp())
            .sum();
        // The error cannot fall below the integrand's own rounding error, which grows with its
        // logarithm, or else shows as splits that do not reduce the error. The allowance for it is
        // capped, so that the search for a mode continues.
        let rounding = (1.0 + 1e-4 * ln_sum.abs())
            .max(10f64.powf((split_count as f64 - 60.0) / 20.0).min(1e3));
        if error < TOLERANCE * rounding.min(1e6) {
            break (ln_sum, false);
        }
        if split_count == max_splits {
            break (
                ln_sum,
                bounds.0 != MIN_LN_DISTANCE || error > TOLERANCE * rounding,
            );
        }
        let worst =
            (0..panels.len()).max_by(|&a, &b| panels[a].ln_error.total_cmp(&panels[b].ln_error));
        let (low, high) = panels.swap_remove(worst.unwrap_or(0)).bounds;
        let middle = low.midpoint(high);
        panels.push(Panel::new((low, middle), substitute, f));
        panels.push(Panel::new((middle, high), substitute, f));
        split_count += 1;
    };
    let last = |panel: &&Panel| panel.bounds.1 == MAX_LN_DISTANCE;
    let diverges = panels
        .iter()
        .find(last)
        .is_some_and(|panel| panel.terms[NODE_COUNT - 1] > ln_sum - LN_DIVERGENCE_MARGIN);

    let terms = panels
        .iter()
        .map(|panel| (panel.points, panel.terms))
        .collect();
    LogSum {
        terms,
        diverges,
        ln_failed_part: has_failed.then_some(ln_sum),
        corrections: Vec::new(),
    }
}

#[cfg(test)]
mod tests;
