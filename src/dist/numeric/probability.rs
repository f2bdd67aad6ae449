//! Tail and interval probabilities, as expressions that stay accurate in extreme tails and narrow
//! intervals.

use super::extreme_tail::has_cancellation;
use crate::dist::stable::{ceil, mark_unlikely, sub_or_zero};
use crate::dist::tails::{Tails, ln_1m_exp};
use crate::dist::types::DistributionSpec;
use crate::expr::{Expr, floor, greater, less, less_equal, max, min, select};
use crate::transform::Support;

const LOG_ZERO: f64 = f64::NEG_INFINITY;

/// If the relative difference of two log tails is below this, the density is integrated instead of
/// subtracting them. It is a heuristic that limits the loss to three decimal digits.
const MIN_RELATIVE_TAIL_DIFFERENCE: f64 = 1e-3;

/// The lower and upper bound of `support`, with an infinity where it is unbounded.
pub(in crate::dist) fn bounds_or_infinity(support: &Support) -> [Expr; 2] {
    let (lower, upper) = support.bounds();
    [
        lower.cloned().unwrap_or_else(|| f64::NEG_INFINITY.into()),
        upper.cloned().unwrap_or_else(|| f64::INFINITY.into()),
    ]
}

/// The tail that includes the probability of the boundary point `x` itself.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::dist) enum BoundaryInclusion {
    /// The tails are `X < x` and `X >= x`.
    UpperTail,
    /// The tails are `X <= x` and `X > x`.
    LowerTail,
}

impl DistributionSpec {
    pub(super) fn support_bounds(&self, args: &[Expr]) -> [Expr; 2] {
        bounds_or_infinity(&self.implementation.support(args))
    }

    /// The log tail probabilities at any `x`, which may be outside the support.
    pub fn tails(&self, x: &Expr, inclusion: BoundaryInclusion, args: &[Expr]) -> Tails {
        let is_discrete = self.implementation.support(args).is_discrete();
        let has_atoms = self.implementation.has_atoms();
        let [lower, upper] = self.support_bounds(args);
        let x = match inclusion {
            _ if !is_discrete => x.clone(),
            BoundaryInclusion::UpperTail => ceil(x) - 1.0,
            BoundaryInclusion::LowerTail => floor(x),
        };
        let is_cdf_zero = if is_discrete || (has_atoms && inclusion == BoundaryInclusion::LowerTail)
        {
            less(&x, max(&lower, f64::MIN))
        } else {
            less_equal(&x, &lower)
        };
        let is_cdf_one = if !is_discrete && has_atoms && inclusion == BoundaryInclusion::UpperTail {
            less(min(&upper, f64::MAX), &x)
        } else {
            less_equal(&upper, &x)
        };
        let interior = self.implementation.tails(&x, args).unwrap_or_else(|| {
            let mask = (1.0 - &is_cdf_zero) * (1.0 - &is_cdf_one);
            let next = if is_discrete { &x + 1.0 } else { x.clone() };
            self.integrate_tails(&mask, &x, [[&lower, &x], [&next, &upper]], args)
        });
        let zero_cdf = Tails {
            below: LOG_ZERO.into(),
            above: 0.0.into(),
        };
        Tails::select(
            &is_cdf_zero,
            zero_cdf.clone(),
            Tails::select(&is_cdf_one, zero_cdf.mirrored(), interior),
        )
    }

    /// Computes the tails at `x` by quadrature, where `mask` is nonzero. `tail_limits` holds the
    /// integration limits of the lower tail and of the upper tail.
    fn integrate_tails(
        &self,
        mask: &Expr,
        x: &Expr,
        tail_limits: [[&Expr; 2]; 2],
        args: &[Expr],
    ) -> Tails {
        let log_density = self.implementation.log_density(x, args);
        let [below, above] = tail_limits.map(|limits| {
            let direct = self.log_integral(mask, limits[0], limits[1], args);
            // The derivative in `x` is the density divided by the tail, so it too can cancel.
            let is_extreme = has_cancellation(&log_density, &direct);
            select(
                &is_extreme,
                &log_density + self.relative_log_probability(&is_extreme, x, limits, args),
                direct,
            )
        });
        // The quadrature error of a tail near 1 would dominate its derivative, so that tail is
        // computed as the complement of the other.
        let prefer_complement =
            |tail: &Expr, other: &Expr| select(less(other, -1.0), ln_1m_exp(other), tail);
        Tails {
            below: prefer_complement(&below, &above),
            above: prefer_complement(&above, &below),
        }
    }

    /// The log probability of the interval from `lower` to `upper`, where `None` is unbounded. The
    /// interval includes `upper`, and includes `lower` if that is paired with `UpperTail`.
    pub fn log_probability(
        &self,
        lower: Option<(&Expr, BoundaryInclusion)>,
        upper: Option<&Expr>,
        args: &[Expr],
    ) -> Expr {
        let ((lower, inclusion), upper) = match (lower, upper) {
            (None, None) => return 0.0.into(),
            (None, Some(upper)) => {
                return self.tails(upper, BoundaryInclusion::LowerTail, args).below;
            }
            (Some((lower, inclusion)), None) => return self.tails(lower, inclusion, args).above,
            (Some(lower), Some(upper)) => (lower, upper),
        };
        // Subtract within the smaller of the two tails that contain the interval.
        let at_lower = self.tails(lower, inclusion, args);
        let at_upper = self.tails(upper, BoundaryInclusion::LowerTail, args);
        let uses_survival = less(&at_lower.above, &at_upper.below);
        let log_enclosing = select(&uses_survival, at_lower.above, at_upper.below);
        let log_excluded = select(uses_survival, at_upper.above, at_lower.below);
        let log_ratio = sub_or_zero(&log_excluded, &log_enclosing);
        let difference = &log_enclosing + ln_1m_exp(&log_ratio);
        if self.implementation.has_atoms() {
            return difference;
        }

        // Where that subtraction cancels, integrate the density instead.
        let threshold = max(MIN_RELATIVE_TAIL_DIFFERENCE * (&log_enclosing - 1.0), -1.0);
        let is_narrow = mark_unlikely(greater(log_ratio, threshold));
        let [support_min, support_max] = self.support_bounds(args);
        let (first, last) = match inclusion {
            _ if !self.implementation.support(args).is_discrete() => (lower.clone(), upper.clone()),
            BoundaryInclusion::UpperTail => (ceil(lower), floor(upper)),
            BoundaryInclusion::LowerTail => (floor(lower) + 1.0, floor(upper)),
        };
        let first = select(less(&first, &support_min), support_min, &first);
        let last = select(less(&support_max, &last), support_max, &last);
        select(
            &is_narrow,
            self.log_narrow_integral(&is_narrow, [&first, &last], args),
            difference,
        )
    }
}
