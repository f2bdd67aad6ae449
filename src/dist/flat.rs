//! The unnormalized constant density on an interval.

use super::tails::Tails;
use super::types::{DistributionImpl, DistributionKind};
use crate::expr::{Expr, ln};
use crate::math::variates;
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// The tails at `x` of the uniform distribution from `lower` to `upper`.
pub(super) fn uniform_tails(x: &Expr, lower: &Expr, upper: &Expr) -> Tails {
    let ln_length = ln(upper - lower);
    Tails {
        below: ln(x - lower) - &ln_length,
        above: ln(upper - x) - ln_length,
    }
}

/// The quantile at probability `p` of the uniform distribution from `lower` to `upper`.
pub(super) fn uniform_quantile(p: f64, lower: f64, upper: f64) -> f64 {
    (lower + p * (upper - lower)).min(upper)
}

/// The density that is 1 between its two arguments, the lower and the upper bound.
pub(super) struct FlatImpl {
    pub name: &'static str,
    pub has_lower: bool,
    pub has_upper: bool,
}

impl DistributionImpl for FlatImpl {
    fn name(&self) -> String {
        self.name.into()
    }

    fn kind(&self) -> DistributionKind<'_> {
        DistributionKind::Flat
    }

    fn support(&self, args: &[Expr]) -> Support {
        Support::Interval {
            lower: self.has_lower.then(|| args[0].clone()),
            upper: self.has_upper.then(|| args[1].clone()),
        }
    }

    fn log_density(&self, _: &Expr, _: &[Expr]) -> Expr {
        0.0.into()
    }

    // Between constant bounds the density is uniform up to a constant. With latent bounds the
    // missing normalizer would change their distribution.
    fn is_proper(&self, args: &[Expr]) -> bool {
        args[..2].iter().all(|bound| {
            bound
                .literal()
                .is_some_and(|values| values.iter().all(|value| value.is_finite()))
        })
    }

    fn tails(&self, x: &Expr, args: &[Expr]) -> Option<Tails> {
        Some(uniform_tails(x, &args[0], &args[1]))
    }

    fn quantile(&self, p: f64, args: &[&[f64]]) -> Option<f64> {
        Some(uniform_quantile(p, args[0][0], args[1][0]))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let lower = args[0][0];
        let upper = args[1][0];
        // The draw precedes the check, so `rng` advances by the same amount on success and on
        // failure.
        let p = variates::uniform(rng);
        if !(upper - lower).is_finite() {
            return Err(Error::new(
                ErrorKind::Improper,
                "an improper prior has no draws; give the variable a proper one",
            ));
        }
        out[0] = uniform_quantile(p, lower, upper);
        Ok(true)
    }
}
