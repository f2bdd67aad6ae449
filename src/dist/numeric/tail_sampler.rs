//! Inverse transform sampling from an interval in an extreme tail.

use super::extreme_tail::OffsetImpl;
use crate::Rng;
use crate::dist::types::DistributionSpec;
use crate::math::variates;

/// The log probability below which a tail is extreme. It is a heuristic: below it, one integral of
/// the relative density replaces the inversion of the truncated CDF.
const EXTREME_LOG_PROBABILITY: f64 = -100.0;

/// Draws from an interval in an extreme tail, where inverting the CDF would need an integral for
/// each evaluation.
pub(in crate::dist) struct ExtremeTailSampler {
    /// The distribution of the offset from the bound that is nearer the mode.
    offset_spec: DistributionSpec,
}

impl ExtremeTailSampler {
    pub fn new(base: &DistributionSpec) -> Self {
        Self {
            offset_spec: OffsetImpl::relative(base).into_spec(),
        }
    }

    /// Draws from `base` truncated to `[lower, upper]`. Returns `None` if that interval is not in
    /// an extreme tail, or if `base` has point masses.
    pub fn draw(
        &self,
        rng: &mut Rng,
        base: &DistributionSpec,
        [mut lower, mut upper]: [f64; 2],
        args: &[&[f64]],
    ) -> Option<f64> {
        if base.implementation.has_atoms() {
            return None;
        }
        let mut cdf = base.create_cdf(args).ok()?;
        if cdf.is_discrete {
            lower = lower.ceil();
            upper = upper.floor();
        }
        let lower = lower.max(cdf.support_bounds[0]);
        let upper = upper.min(cdf.support_bounds[1]);
        let [_, log_survival] = cdf.log_tails(lower - f64::from(cdf.is_discrete));
        let [log_cdf, _] = cdf.log_tails(upper);
        let reference = if log_survival < EXTREME_LOG_PROBABILITY {
            lower
        } else if log_cdf < EXTREME_LOG_PROBABILITY {
            upper
        } else {
            return None;
        };

        let reference_arg = [reference];
        let args = [&args[..base.arity()], &[&reference_arg]].concat();
        let limits = [lower - reference, upper - reference];
        let [min_offset, max_offset] =
            self.offset_spec
                .bracket_quantile(variates::uniform(rng), limits, &args)?;
        let x = (reference + min_offset.midpoint(max_offset))
            .max(lower)
            .min(upper);
        Some(if cdf.is_discrete { x.round() } else { x })
    }
}
