//! Root finding for a non-decreasing function, which may have any scale and discontinuities.

/// A continuous search stops at a function value smaller than this.
const VALUE_TOLERANCE: f64 = 1e-13;
/// One step in this many is a bisection, which bounds the worst case of the secant steps.
const BISECTION_PERIOD: u32 = 4;

/// A point, and the value of the function there.
#[derive(Clone, Copy)]
struct Sample {
    x: f64,
    value: f64,
}

/// Returns the smallest `x` in `lower..=upper` with `f(x) >= 0`, among integers if `is_integer`.
/// The result is NaN if `f` returns NaN.
///
/// The root is bracketed by steps that grow super-exponentially from the point nearest to 0.
pub(crate) fn find_root(
    lower: f64,
    upper: f64,
    is_integer: bool,
    f: &mut dyn FnMut(f64) -> f64,
) -> f64 {
    let start = 0f64.max(lower).min(upper);
    let mut near = Sample {
        x: start,
        value: f(start),
    };
    let (direction, end) = if near.value >= 0.0 {
        (-1.0, lower)
    } else {
        (1.0, upper)
    };
    let mut step = 1f64.max(1e-3 * start.abs()).ceil();
    let mut growth = 2.0;
    loop {
        if near.x == end || near.value.is_nan() {
            // The second term propagates NaN, but not infinity.
            return near.x + 0.0 * near.value.clamp(-1.0, 1.0);
        }
        if near.x.abs() == f64::MAX {
            return end;
        }
        let x = (start + direction * step)
            .max(lower)
            .min(upper)
            .clamp(f64::MIN, f64::MAX);
        let far = Sample { x, value: f(x) };
        if !far.value.is_nan() && (far.value >= 0.0) != (near.value >= 0.0) {
            let bracket = if direction > 0.0 {
                [near, far]
            } else {
                [far, near]
            };
            return refine_bracket(bracket, is_integer, f);
        }
        near = far;
        step *= growth;
        growth *= 2.0;
    }
}

/// Shrinks `bracket` by the Illinois variant of regula falsi, with periodic bisection.
fn refine_bracket(
    mut bracket: [Sample; 2],
    is_integer: bool,
    f: &mut dyn FnMut(f64) -> f64,
) -> f64 {
    let mut last_side = None;
    for iteration in 1u32.. {
        let [low, high] = bracket;
        let keep_interior = |x: f64| {
            let x = if is_integer { x.round() } else { x };
            (low.x < x && x < high.x).then_some(x)
        };
        let mut secant = None;
        if !iteration.is_multiple_of(BISECTION_PERIOD) && (high.value - low.value).is_finite() {
            let (first, last) = if is_integer {
                (low.x + 1.0, high.x - 1.0)
            } else {
                (low.x.next_up(), high.x.next_down())
            };
            let x = low.x + (high.x - low.x) * (low.value / (low.value - high.value));
            secant = keep_interior(x.max(first).min(last));
        }
        let Some(x) = secant
            .or_else(|| keep_interior(bit_midpoint(low.x, high.x)))
            .or_else(|| keep_interior(low.x.midpoint(high.x)))
        else {
            break;
        };
        let value = f(x);
        if value.is_nan() || (!is_integer && value.abs() < VALUE_TOLERANCE) {
            return x + 0.0 * value;
        }
        let side = usize::from(value >= 0.0);
        if last_side == Some(side) {
            bracket[1 - side].value *= 0.5;
        }
        bracket[side] = Sample { x, value };
        last_side = Some(side);
    }
    bracket[1].x
}

/// The value with equally many `f64`s between it and each of `a` and `b`, which have the same sign.
fn bit_midpoint(a: f64, b: f64) -> f64 {
    f64::from_bits(a.abs().to_bits().midpoint(b.abs().to_bits())).copysign(a + b)
}

#[cfg(test)]
mod tests {
    use super::*;

    const INFINITY: f64 = f64::INFINITY;

    #[test]
    fn continuous_root_is_found_at_any_scale() {
        for expected in [-1e300, -3.0, 1e-300, 0.25, 1e12_f64] {
            let actual = find_root(-INFINITY, INFINITY, false, &mut |x| {
                (x - expected) / expected.abs()
            });
            assert!(
                (actual / expected - 1.0).abs() < 1e-12,
                "{actual} != {expected}"
            );
        }
    }

    #[test]
    fn integer_root_is_first_non_negative_point() {
        assert_eq!(find_root(0.0, INFINITY, true, &mut |x| x - 1234.5), 1235.0);
        assert_eq!(find_root(0.0, INFINITY, true, &mut |x| x - 7.0), 7.0);
    }

    #[test]
    fn discontinuity_is_located_exactly() {
        let mut step = |x| if x < 0.3 { -1.0 } else { 1.0 };
        assert_eq!(find_root(0.0, 1.0, false, &mut step), 0.3);
    }

    #[test]
    fn bound_is_returned_without_sign_change() {
        assert_eq!(find_root(-2.0, 5.0, false, &mut |_| 1.0), -2.0);
        assert_eq!(find_root(-2.0, INFINITY, false, &mut |_| -1.0), INFINITY);
        assert!(find_root(-2.0, 5.0, false, &mut |_| f64::NAN).is_nan());
    }
}
