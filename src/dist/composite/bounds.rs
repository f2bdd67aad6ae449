//! The bounds that truncation and censoring apply to a distribution.

use std::sync::Arc;

use crate::dist::stable::ceil;
use crate::dist::types::{DistributionImpl, DistributionSpec};
use crate::dist::{Dist, Parameter};
use crate::expr::{Expr, equal, floor, max, min};
use crate::transform::Support;

// The names of the derived checks that the bounds intersect the support.
const SUPPORT_MIN: &str = "the minimum that the family and the bounds allow";
const SUPPORT_MAX: &str = "the maximum that the family and the bounds allow";

/// A distribution whose arguments are followed by a lower and an upper bound.
pub(super) struct BoundedBase {
    pub base: Arc<DistributionSpec>,
    /// Whether the lower and the upper bound may be finite.
    has_bound: [bool; 2],
}

/// The larger of two bounds, constant-folded where possible.
pub(super) fn max_bound(a: &Expr, b: &Expr) -> Expr {
    select_bound(a, b, true)
}

/// The smaller of two bounds, constant-folded where possible.
pub(super) fn min_bound(a: &Expr, b: &Expr) -> Expr {
    select_bound(a, b, false)
}

fn select_bound(a: &Expr, b: &Expr, is_max: bool) -> Expr {
    match (a.literal(), b.literal()) {
        _ if a.key() == b.key() => a.clone(),
        (Some(&[x]), Some(&[y])) if a.shape() == b.shape() => {
            let selected = if (x < y) == is_max { b } else { a };
            selected.clone()
        }
        _ if is_max => max(a, b).fold_constants(),
        _ => min(a, b).fold_constants(),
    }
}

/// Whether `a` and `b` are constants that are equal in some element.
fn has_equal_element(a: &Expr, b: &Expr) -> bool {
    equal(a, b)
        .fold_constants()
        .literal()
        .is_some_and(|flags| flags.contains(&1.0))
}

/// Combines the optional bound `inherited` with `added` by `tighten`.
fn intersect_bound(
    inherited: Option<&Expr>,
    added: Option<Expr>,
    tighten: fn(&Expr, &Expr) -> Expr,
) -> Option<Expr> {
    match (inherited, added) {
        (Some(inherited), Some(added)) => Some(tighten(inherited, &added)),
        (inherited, added) => added.or_else(|| inherited.cloned()),
    }
}

impl BoundedBase {
    pub fn new(base: &Dist, [lower, upper]: &[Expr; 2]) -> Self {
        let is_always = |bound: &Expr, infinity: f64| {
            bound
                .literal()
                .is_some_and(|values| values.iter().all(|&value| value == infinity))
        };
        Self {
            base: base.spec.clone(),
            has_bound: [
                !is_always(lower, f64::NEG_INFINITY),
                !is_always(upper, f64::INFINITY),
            ],
        }
    }

    /// Wraps `base` in the implementation that `build_impl` returns, with `bounds` as further
    /// arguments. Adds a check that the resulting support is not empty.
    #[track_caller]
    pub fn build_dist<I: DistributionImpl>(
        base: &Dist,
        bounds: [Expr; 2],
        build_impl: impl FnOnce(Self) -> I,
    ) -> Dist {
        let base_support = base.support();
        // The bounds of a discrete distribution may be equal.
        let require_order = if base_support.is_discrete() {
            Parameter::at_least
        } else {
            Parameter::above
        };
        let parameters = [
            Parameter::bound("lower"),
            require_order(Parameter::bound("upper"), "lower"),
        ];
        let implementation = build_impl(Self::new(base, &bounds));
        let dist = base.wrap_with(implementation, parameters.into_iter().zip(bounds));
        let support = dist.support();
        match (base_support.bounds(), support.bounds()) {
            ((None, None), _) if !base_support.is_discrete() => dist,
            (_, (Some(lower), Some(upper))) => {
                // A value that is censored at the end of the support has probability 1.
                let require_order =
                    if dist.spec.censored_base().is_some() && has_equal_element(lower, upper) {
                        Parameter::at_least
                    } else {
                        require_order
                    };
                dist.with_checks([
                    (Parameter::bound(SUPPORT_MIN), lower.clone()),
                    (
                        require_order(Parameter::bound(SUPPORT_MAX), SUPPORT_MIN),
                        upper.clone(),
                    ),
                ])
            }
            _ => dist,
        }
    }

    /// The lower and the upper bound among `args`, or `None` for one that is always infinite.
    pub fn bounds<'a>(&self, args: &'a [Expr]) -> [Option<&'a Expr>; 2] {
        [0, 1].map(|side| self.has_bound[side].then(|| &args[self.base.arity() + side]))
    }

    /// The values of the lower and the upper bound among the `args` of one event.
    pub fn bound_values(&self, args: &[&[f64]]) -> [f64; 2] {
        [0, 1].map(|side| args[self.base.arity() + side][0])
    }

    /// The intersection of the support of `base` with the bounds.
    pub fn support(&self, args: &[Expr]) -> Support {
        let base = self.base.implementation.support(args);
        let [lower, upper] = self.bounds(args);
        let (lower, upper) = if base.is_discrete() {
            (
                lower.map(|lower| ceil(lower).fold_constants()),
                upper.map(|upper| floor(upper).fold_constants()),
            )
        } else {
            (lower.cloned(), upper.cloned())
        };
        let (base_lower, base_upper) = base.bounds();
        base.with_bounds(
            intersect_bound(base_lower, lower, max_bound),
            intersect_bound(base_upper, upper, min_bound),
        )
    }
}
