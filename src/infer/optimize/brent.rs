//! Maximization on an interval without derivatives (Brent 1973, chapter 5).

use crate::runtime::Stopped;

/// `(3 - sqrt(5)) / 2`.
const GOLDEN_SECTION: f64 = 0.381_966_011_250_105_1;
/// The tolerance is the sum of these fractions of the best point and of the initial interval. It is
/// far below the square root of machine epsilon, since at a non-differentiable maximum the error
/// in the value is proportional to the error in the point.
const RELATIVE_TOLERANCE: f64 = 1e-10;
const INTERVAL_TOLERANCE: f64 = 1e-12;
/// Golden-section steps alone reach the tolerance in 58 iterations.
const MAX_ITERATIONS: usize = 100;

#[derive(Clone, Copy)]
struct Sample {
    point: f64,
    value: f64,
}

/// The offset from `best` to the vertex of the parabola through the three samples. It is not finite
/// if they are collinear, or if a value is not finite.
fn find_vertex_offset(best: Sample, second: Sample, third: Sample) -> f64 {
    let r = (best.point - second.point) * (best.value - third.value);
    let q = (best.point - third.point) * (best.value - second.value);
    ((best.point - second.point) * r - (best.point - third.point) * q) / (2.0 * (q - r))
}

/// Returns a local maximizer of `function` between `lower` and `upper`. `function` may return minus
/// infinity, but not NaN.
pub(super) fn maximize_brent(
    function: &mut dyn FnMut(f64) -> Result<f64, Stopped>,
    mut lower: f64,
    mut upper: f64,
) -> Result<f64, Stopped> {
    let absolute_tolerance = INTERVAL_TOLERANCE * (upper - lower);
    let point = lower + GOLDEN_SECTION * (upper - lower);
    let mut best = Sample {
        point,
        value: function(point)?,
    };
    let mut second = best;
    let mut third = best;
    let mut step = 0f64;
    let mut previous_step = 0f64;
    for _ in 0..MAX_ITERATIONS {
        let middle = lower.midpoint(upper);
        let tolerance = RELATIVE_TOLERANCE * best.point.abs() + absolute_tolerance;
        if (best.point - middle).abs() <= 2.0 * tolerance - 0.5 * (upper - lower) {
            break;
        }
        // A parabolic step must stay in the bracket, and be under half of the step before last.
        let offset = find_vertex_offset(best, second, third);
        let vertex = best.point + offset;
        if previous_step.abs() > tolerance
            && offset.abs() < 0.5 * previous_step.abs()
            && lower < vertex
            && vertex < upper
        {
            previous_step = step;
            let is_near_end = (vertex - lower).min(upper - vertex) < 2.0 * tolerance;
            step = if is_near_end {
                tolerance.copysign(middle - best.point)
            } else {
                offset
            };
        } else {
            let far_end = if best.point < middle { upper } else { lower };
            previous_step = far_end - best.point;
            step = GOLDEN_SECTION * previous_step;
        }
        let point = best.point + step.abs().max(tolerance).copysign(step);
        let trial = Sample {
            point,
            value: function(point)?,
        };

        // The worse of `trial` and `best` becomes an end of the bracket.
        let is_improvement = trial.value >= best.value;
        let (inner, outer) = if is_improvement {
            (trial, best)
        } else {
            (best, trial)
        };
        if outer.point < inner.point {
            lower = outer.point;
        } else {
            upper = outer.point;
        }
        if is_improvement {
            third = second;
            second = best;
            best = trial;
        } else if trial.value >= second.value || second.point == best.point {
            third = second;
            second = trial;
        } else if trial.value >= third.value
            || third.point == best.point
            || third.point == second.point
        {
            third = trial;
        }
    }
    Ok(best.point)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The maximizer on -1..2, and the number of evaluations.
    fn maximize(function: fn(f64) -> f64) -> (f64, usize) {
        let mut count = 0;
        let mut counted = |point| {
            count += 1;
            Ok(function(point))
        };
        (maximize_brent(&mut counted, -1.0, 2.0).unwrap(), count)
    }

    #[test]
    fn parabola_takes_few_evaluations() {
        let (point, count) = maximize(|x| -(x - 0.7).powi(2));
        assert!((point - 0.7).abs() < 1e-9 && count < 10, "{point}, {count}");
    }

    #[test]
    fn finds_a_non_differentiable_maximum() {
        let (point, _) = maximize(|x| -(x - 0.7).abs());
        assert!((point - 0.7).abs() < 1e-9, "{point}");
    }

    #[test]
    fn finds_a_maximum_at_a_discontinuity() {
        let (point, _) = maximize(|x| if x < 0.7 { x } else { f64::NEG_INFINITY });
        assert!(point < 0.7 && point > 0.7 - 1e-9, "{point}");
    }
}
