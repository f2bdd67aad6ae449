//! Probabilities in an extreme tail, relative to the density at a reference point in that tail.
//!
//! There the log density and the log probability are both huge and nearly equal, so their
//! difference suffers catastrophic cancellation. Relative to the reference point, neither is large.

use std::sync::Arc;

use super::difference::stable_difference;
use crate::dist::parameter::Parameter;
use crate::dist::stable::mark_unlikely;
use crate::dist::types::{DistributionImpl, DistributionSpec};
use crate::expr::{Expr, Shape, abs, detach, less, select};
use crate::transform::Support;
use crate::{Result, Rng};

/// The largest accepted ratio of a term to the difference that it enters, which is a loss of three
/// decimal digits. It is a heuristic: a smaller value is more accurate, and integrates more often.
const MAX_CANCELLATION_RATIO: f64 = 1e3;

/// An interval narrower than this fraction of `|lower|` is integrated in offsets from `lower`. It
/// is a heuristic that matches the three digits of `MAX_CANCELLATION_RATIO`.
const NARROW_RELATIVE_WIDTH: f64 = 1e-3;

/// 1 where `log_density - log_probability` suffers catastrophic cancellation. It is constant-folded
/// to 0 if `log_probability` is a constant of moderate size.
pub(in crate::dist) fn has_cancellation(log_density: &Expr, log_probability: &Expr) -> Expr {
    let is_close = less(
        abs(log_density - log_probability),
        log_probability * (-1.0 / MAX_CANCELLATION_RATIO),
    );
    let is_extreme = mark_unlikely(less(log_probability, -MAX_CANCELLATION_RATIO));
    select(is_extreme, is_close, 0.0)
}

impl DistributionSpec {
    /// The log density at `x` minus the log density at `reference`.
    pub fn relative_log_density(&self, reference: &Expr, x: &Expr, args: &[Expr]) -> Expr {
        stable_difference(
            |x| self.log_density_in_closure(x, args),
            [reference, x],
            &(x - reference),
        )
    }

    /// The log probability between `limits` minus the log density at `reference`, where `mask` is
    /// nonzero. Both limits must be in the support.
    pub fn relative_log_probability(
        &self,
        mask: &Expr,
        reference: &Expr,
        limits: [&Expr; 2],
        args: &[Expr],
    ) -> Expr {
        OffsetImpl::relative(self).log_integral(mask, reference, limits, args)
    }

    /// Like `log_integral`, but also accurate for an interval that contains too few floating-point
    /// numbers for the quadrature nodes.
    pub(super) fn log_narrow_integral(
        &self,
        mask: &Expr,
        [lower, upper]: [&Expr; 2],
        args: &[Expr],
    ) -> Expr {
        let is_narrow = less(upper - lower, NARROW_RELATIVE_WIDTH * abs(lower));
        let reference = detach(select(is_narrow, lower, 0.0));
        OffsetImpl::absolute(self).log_integral(mask, &reference, [lower, upper], args)
    }
}

/// The distribution of the offset from a reference point, which is the last argument. It is only
/// used as an integrand.
///
/// A tail may be narrower than the floating-point spacing at the reference point, but not than the
/// spacing near 0.
pub(super) struct OffsetImpl {
    base: DistributionSpec,
    /// Whether the density is divided by the density at the reference point.
    is_relative: bool,
}

impl OffsetImpl {
    pub fn relative(base: &DistributionSpec) -> Self {
        Self {
            base: base.clone_uncompiled(),
            is_relative: true,
        }
    }

    fn absolute(base: &DistributionSpec) -> Self {
        Self {
            base: base.clone_uncompiled(),
            is_relative: false,
        }
    }

    fn log_integral(
        self,
        mask: &Expr,
        reference: &Expr,
        [lower, upper]: [&Expr; 2],
        args: &[Expr],
    ) -> Expr {
        let args = [&args[..self.base.arity()], std::slice::from_ref(reference)].concat();
        self.into_spec()
            .log_integral(mask, &(lower - reference), &(upper - reference), &args)
    }

    pub fn into_spec(self) -> DistributionSpec {
        let parameters = [&self.base.parameters[..], &[Parameter::real("reference")]].concat();
        let event_shapes = [&self.base.event_shapes[..], &[Shape::default()]].concat();
        DistributionSpec::new(Arc::new(self), parameters, event_shapes)
    }
}

impl DistributionImpl for OffsetImpl {
    fn name(&self) -> String {
        self.base.implementation.name()
    }

    fn support(&self, args: &[Expr]) -> Support {
        self.base
            .implementation
            .support(args)
            .with_bounds(None, None)
    }

    fn log_density(&self, offset: &Expr, args: &[Expr]) -> Expr {
        let reference = &args[self.base.arity()];
        let base_log_density = |x: &Expr| self.base.implementation.log_density(x, args);
        let x = reference + offset;
        let log_ratio = stable_difference(base_log_density, [reference, &x], offset);
        if self.is_relative {
            return log_ratio;
        }
        // A reference point of 0 causes no rounding error in `x`, and may be outside the support.
        select(
            select(reference, less(abs(&log_ratio), 1.0), 0.0),
            base_log_density(reference) + log_ratio,
            base_log_density(&x),
        )
    }

    fn draw(&self, _: &mut Rng, _: &[&[f64]], _: &mut [f64]) -> Result<bool> {
        Ok(false)
    }
}
