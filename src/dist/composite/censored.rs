//! Censoring: a value beyond a bound is recorded as that bound.

use super::bounds::BoundedBase;
use crate::dist::numeric::BoundaryInclusion;
use crate::dist::types::{DistributionImpl, DistributionKind};
use crate::dist::{Dist, Parameter, Tails};
use crate::expr::axis_ops::tile;
use crate::expr::{Expr, Shape, abs, equal, select};
use crate::transform::Support;
use crate::{Result, Rng};

impl Dist {
    /// The distribution of a value that is recorded as `lower` or `upper` when it lies on or beyond
    /// them.
    ///
    /// An infinite bound leaves that side uncensored. The bounds may vary by row, and may depend on
    /// latents.
    #[track_caller]
    pub fn censored(&self, lower: impl Into<Expr>, upper: impl Into<Expr>) -> Dist {
        if let Err(error) = self.require_cdf() {
            return Dist::failed(error);
        }
        if self.spec.is_flat() {
            return Dist::unsupported(
                &self.name(),
                "a flat prior cannot be censored; use a Uniform",
            );
        }
        let lower = lower.into().fold_constants();
        let upper = upper.into().fold_constants();
        if !self.support().is_discrete() {
            return BoundedBase::build_dist(self, [lower, upper], |bounded| CensoredImpl {
                bounded,
                is_continuous: true,
            });
        }
        // The finite bounds of a discrete distribution must be integers.
        let integer_check = |name, bound: &Expr| {
            (
                Parameter::integer(name),
                select(equal(abs(bound), f64::INFINITY), 0.0, bound),
            )
        };
        let checks = [
            integer_check("lower", &lower),
            integer_check("upper", &upper),
        ];
        BoundedBase::build_dist(self, [lower, upper], |bounded| CensoredImpl {
            bounded,
            is_continuous: false,
        })
        .with_checks(checks)
    }

    /// The underlying distribution with no point masses, if this is a censored continuous one.
    pub(crate) fn uncensored(&self) -> Option<Dist> {
        if !self.has_atoms() {
            return None;
        }
        let mut base = self.spec.censored_base()?;
        while let Some(inner) = base.censored_base() {
            base = inner;
        }
        let args = self.args[..base.arity()].to_vec();
        (!base.implementation.has_atoms()).then(|| {
            Dist::from_shared_impl(base.implementation.clone(), base.parameters.clone(), args)
        })
    }
}

struct CensoredImpl {
    bounded: BoundedBase,
    is_continuous: bool,
}

impl CensoredImpl {
    /// Selects `log_tail` at `bound` where `x` equals `bound`, and `log_density` elsewhere.
    fn select_tail_at_bound(
        &self,
        x: &Expr,
        bound: &Expr,
        args: &[Expr],
        log_density: Expr,
        log_tail: impl Fn(&Expr, &[Expr]) -> Expr,
    ) -> Expr {
        let is_censored = equal(x, bound).fold_constants();
        let base = &self.bounded.base;
        let base_args = || args.iter().zip(&base.event_shapes);
        let varies_by_row = !bound.shape().is_scalar()
            || base_args().any(|(arg, event_shape)| arg.shape().dims() != event_shape.dims());
        // Tails are expensive, so they are computed only for the censored rows. Discrete
        // distributions are excluded, because gathering their arguments would hide the link scale.
        let should_gather = varies_by_row && self.is_continuous && !is_censored.shape().is_scalar();
        let flags = match is_censored.literal() {
            Some(flags) if should_gather => flags,
            _ => return select(&is_censored, log_tail(bound, args), log_density),
        };
        let rows: Vec<usize> = (0..flags.len()).filter(|&row| flags[row] != 0.0).collect();
        let rows_shape = Shape::new(&[rows.len()]);
        let gather_rows = |(arg, event_shape): (&Expr, &Shape)| {
            if arg.shape().dims() == event_shape.dims() {
                return arg.clone();
            }
            let size = event_shape.size();
            let indices = rows.iter().flat_map(|row| row * size..(row + 1) * size);
            arg.gather(indices, rows_shape.append_axes(event_shape))
        };
        let tails = log_tail(
            &gather_rows((bound, &Shape::default())),
            &base_args().map(gather_rows).collect::<Vec<_>>(),
        );
        select(&is_censored, 0.0, log_density)
            + tile(&tails, &rows_shape).scatter(rows, is_censored.shape().clone())
    }
}

impl DistributionImpl for CensoredImpl {
    fn name(&self) -> String {
        format!("Censored{}", self.bounded.base.implementation.name())
    }

    fn support(&self, args: &[Expr]) -> Support {
        self.bounded.support(args)
    }

    fn has_atoms(&self) -> bool {
        self.is_continuous
    }

    fn kind(&self) -> DistributionKind<'_> {
        DistributionKind::Censored {
            base: &self.bounded.base,
        }
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        let [lower, upper] = self.bounded.bounds(args);
        let base = &self.bounded.base;
        let mut log_density = base.log_density_in_closure(x, args);
        if let Some(lower) = lower {
            log_density = self.select_tail_at_bound(x, lower, args, log_density, |bound, args| {
                base.tails(bound, BoundaryInclusion::LowerTail, args).below
            });
        }
        if let Some(upper) = upper {
            log_density = self.select_tail_at_bound(x, upper, args, log_density, |bound, args| {
                base.tails(bound, BoundaryInclusion::UpperTail, args).above
            });
        }
        match (lower, upper) {
            // A discrete distribution may have equal bounds, and that value then has probability 1.
            (Some(lower), Some(upper)) if !self.is_continuous => {
                select(equal(lower, upper), 0.0, log_density)
            }
            _ => log_density,
        }
    }

    fn tails(&self, x: &Expr, args: &[Expr]) -> Option<Tails> {
        Some(
            self.bounded
                .base
                .tails(x, BoundaryInclusion::LowerTail, args),
        )
    }

    fn quantile(&self, p: f64, args: &[&[f64]]) -> Option<f64> {
        let [lower, upper] = self.bounded.bound_values(args);
        let quantile = self.bounded.base.quantile(p, args).ok()?;
        Some(quantile.max(lower).min(upper))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let [lower, upper] = self.bounded.bound_values(args);
        self.bounded.base.draw(rng, args, out)?;
        out[0] = out[0].max(lower).min(upper);
        Ok(true)
    }
}
