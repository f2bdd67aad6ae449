//! Truncation: conditioning a distribution on an interval.

use super::bounds::BoundedBase;
use crate::dist::family::constructors;
use crate::dist::numeric::{
    BoundaryInclusion, ExtremeTailSampler, bounds_or_infinity, has_cancellation,
};
use crate::dist::types::DistributionImpl;
use crate::dist::{Dist, Normal, Tails};
use crate::expr::{Expr, less, select, weighted};
use crate::transform::Support;
use crate::{Result, Rng};

/// The number of rejection sampling attempts before the CDF is inverted. It is a heuristic that
/// balances cheap draws from the base distribution against one expensive inversion.
const MAX_REJECTION_ATTEMPTS: usize = 24;

impl Dist {
    /// The distribution truncated to the values from `lower` to `upper`, inclusive, and
    /// renormalized.
    ///
    /// An infinite bound leaves that side unbounded. The bounds may vary by row, and may depend on
    /// latents. A flat prior is restricted but not normalized.
    #[track_caller]
    pub fn truncated(&self, lower: impl Into<Expr>, upper: impl Into<Expr>) -> Dist {
        let bounds = [lower.into().fold_constants(), upper.into().fold_constants()];
        if let Some(elements) = self.unordered_elements() {
            let [lower, upper] = bounds;
            return elements.truncated(lower, upper).ordered();
        }
        if self.error().is_none() && self.spec.is_flat() {
            let support =
                BoundedBase::new(self, &bounds).support(&[&self.args[..], &bounds].concat());
            return Dist::flat(
                "TruncatedFlat",
                support.bounds().0.cloned(),
                support.bounds().1.cloned(),
            );
        }
        match self.require_cdf() {
            Ok(()) => BoundedBase::build_dist(self, bounds, |bounded| TruncatedImpl {
                bounded,
                tail_sampler: ExtremeTailSampler::new(&self.spec),
            }),
            Err(error) => Dist::failed(error),
        }
    }
}

constructors! {
    /// `Normal(mu, sigma)` truncated to the values from `lower` to `upper`. Either bound may be
    /// infinite.
    TruncatedNormal(mu, sigma, lower, upper) => Normal(mu, sigma).truncated(lower, upper);
    with_lower_mu_sigma_upper(lower, mu, sigma, upper) => TruncatedNormal(mu, sigma, lower, upper);
    with_lower_mu_sigma(lower, mu, sigma) => TruncatedNormal(mu, sigma, lower, f64::INFINITY);
    with_mu_sigma_upper(mu, sigma, upper) => TruncatedNormal(mu, sigma, f64::NEG_INFINITY, upper);
}

struct TruncatedImpl {
    bounded: BoundedBase,
    tail_sampler: ExtremeTailSampler,
}

impl TruncatedImpl {
    /// The log probability of the truncation interval under the base distribution.
    fn log_normalizer(&self, args: &[Expr]) -> Expr {
        let [lower, upper] = self.bounded.bounds(args);
        self.bounded.base.log_probability(
            lower.map(|lower| (lower, BoundaryInclusion::UpperTail)),
            upper,
            args,
        )
    }
}

impl DistributionImpl for TruncatedImpl {
    fn name(&self) -> String {
        format!("Truncated{}", self.bounded.base.implementation.name())
    }

    fn support(&self, args: &[Expr]) -> Support {
        self.bounded.support(args)
    }

    fn has_atoms(&self) -> bool {
        self.bounded.base.implementation.has_atoms()
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        let base = &self.bounded.base;
        let log_normalizer = self.log_normalizer(args);
        let log_density = base.log_density_in_closure(x, args);
        let direct = &log_density - &log_normalizer;
        if self.has_atoms() {
            return direct;
        }
        let limits = bounds_or_infinity(&self.support(args));
        if x.shape().is_scalar() || !log_normalizer.shape().is_scalar() {
            let is_extreme = has_cancellation(&log_density, &log_normalizer);
            return select(
                &is_extreme,
                -base.relative_log_probability(&is_extreme, x, limits.each_ref(), args),
                direct,
            );
        }
        // Rows with the same interval share one integral. Unlike `select`, `weighted` lets the sum
        // over rows be split into sums of data.
        let references = limits
            .iter()
            .zip(self.bounded.bounds(args))
            .filter_map(|(limit, bound)| bound.and(Some(limit)));
        let mut value = direct;
        let mut best_log_density = Expr::from(f64::NEG_INFINITY);
        for reference in references {
            // If both bounds qualify as the reference point, use the one with the higher density,
            // where the probability is concentrated.
            let reference_log_density = base.log_density_in_closure(reference, args);
            let is_extreme = select(
                less(&best_log_density, &reference_log_density),
                has_cancellation(&reference_log_density, &log_normalizer),
                0.0,
            );
            let log_probability =
                base.relative_log_probability(&is_extreme, reference, limits.each_ref(), args);
            value = weighted(
                &is_extreme,
                base.relative_log_density(reference, x, args) - log_probability,
            ) + weighted(1.0 - &is_extreme, value);
            best_log_density = select(is_extreme, reference_log_density, best_log_density);
        }
        value
    }

    fn tails(&self, x: &Expr, args: &[Expr]) -> Option<Tails> {
        let [lower, upper] = self.bounded.bounds(args);
        let base = &self.bounded.base;
        let log_normalizer = self.log_normalizer(args);
        let direct = Tails {
            below: base.log_probability(
                lower.map(|lower| (lower, BoundaryInclusion::UpperTail)),
                Some(x),
                args,
            ) - &log_normalizer,
            above: base.log_probability(Some((x, BoundaryInclusion::LowerTail)), upper, args)
                - &log_normalizer,
        };
        if self.has_atoms() {
            return Some(direct);
        }
        let support = self.support(args);
        let is_extreme = has_cancellation(&base.log_density_in_closure(x, args), &log_normalizer);
        let [first, last] = bounds_or_infinity(&support);
        let next = x + f64::from(support.is_discrete());
        let [below, above] = [[&first, x], [&next, &last]]
            .map(|limits| base.relative_log_probability(&is_extreme, x, limits, args));
        Some(Tails::select(
            &is_extreme,
            Tails::from_log_odds(&(below - above)),
            direct,
        ))
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let [lower, upper] = self.bounded.bound_values(args);
        for _ in 0..MAX_REJECTION_ATTEMPTS {
            self.bounded.base.draw(rng, args, out)?;
            if (lower..=upper).contains(&out[0]) {
                return Ok(true);
            }
        }
        let Some(value) = self
            .tail_sampler
            .draw(rng, &self.bounded.base, [lower, upper], args)
        else {
            return Ok(false);
        };
        out[0] = value;
        Ok(true)
    }
}
