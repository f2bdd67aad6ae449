//! Zero-inflated and hurdle count distributions.

use std::sync::Arc;

use super::components::component_log_density;
use super::mixture::{ComponentMoments, pool_moments};
use crate::dist::family::constructors;
use crate::dist::link::{ln_complement_of, ln_of};
use crate::dist::numeric::BoundaryInclusion;
use crate::dist::types::{DistributionImpl, DistributionSpec};
use crate::dist::{Binomial, Dist, NegativeBinomial, Parameter, Poisson, Tails};
use crate::expr::{Expr, equal, log_add_exp, select};
use crate::math::variates;
use crate::transform::Support;
use crate::{Result, Rng};

/// Declares the Poisson, binomial and negative binomial variants that `$wrap` builds.
/// `$description` completes the doc comment of each.
macro_rules! count_families {
    (
        $wrap:ident, $description:literal,
        $poisson:ident, $binomial:ident, $negative_binomial:ident
    ) => {
        constructors! {
            #[doc = concat!("A `Poisson(mu)` ", $description)]
            $poisson(psi, mu) => $wrap(psi, Poisson(mu));
            with_mu_psi(mu, psi) => $poisson(psi, mu);
        }

        constructors! {
            #[doc = concat!("A `Binomial(n, p)` ", $description)]
            $binomial(psi, n, p) => $wrap(psi, Binomial(n, p));
            with_n_p_psi(n, p, psi) => $binomial(psi, n, p);
        }

        constructors! {
            #[doc = concat!("A `NegativeBinomial(mu, alpha)` ", $description)]
            $negative_binomial(psi, mu, alpha) => $wrap(psi, NegativeBinomial(mu, alpha));
            with_alpha_mu_psi(alpha, mu, psi) => $negative_binomial(psi, mu, alpha);
            with_n_p_psi(n, p, psi) => $wrap(psi, NegativeBinomial::with_n_p(n, p));
        }
    };
}

count_families!(
    build_zero_inflated,
    "with probability `psi`, and otherwise 0.",
    ZeroInflatedPoisson,
    ZeroInflatedBinomial,
    ZeroInflatedNegativeBinomial
);
count_families!(
    build_hurdle,
    "truncated to 1 or more with probability `psi`, and otherwise 0.",
    HurdlePoisson,
    HurdleBinomial,
    HurdleNegativeBinomial
);

#[track_caller]
fn build_zero_inflated(psi: Expr, counts: Dist) -> Dist {
    mix_with_zero(format!("ZeroInflated{}", counts.name()), psi, counts)
}

#[track_caller]
fn build_hurdle(psi: Expr, counts: Dist) -> Dist {
    mix_with_zero(
        format!("Hurdle{}", counts.name()),
        psi,
        counts.truncated(1.0, f64::INFINITY),
    )
}

#[track_caller]
fn mix_with_zero(name: String, psi: Expr, counts: Dist) -> Dist {
    counts.wrap_with(
        ZeroInflatedImpl {
            name,
            counts: counts.spec.clone(),
        },
        [(Parameter::probability("psi"), psi)],
    )
}

/// A mixture of `counts`, with weight `psi`, and a point mass at 0. `psi` is the last argument.
struct ZeroInflatedImpl {
    name: String,
    counts: Arc<DistributionSpec>,
}

impl DistributionImpl for ZeroInflatedImpl {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn support(&self, args: &[Expr]) -> Support {
        Support::Integers {
            lower: Some(0.0.into()),
            upper: self.counts.implementation.support(args).bounds().1.cloned(),
        }
    }

    fn log_density(&self, k: &Expr, args: &[Expr]) -> Expr {
        let psi = &args[self.counts.arity()];
        let log_count_mass = ln_of(psi) + component_log_density(&self.counts, k, args);
        select(
            equal(k, 0.0),
            log_add_exp(ln_complement_of(psi), &log_count_mass),
            &log_count_mass,
        )
    }

    fn tails(&self, k: &Expr, args: &[Expr]) -> Option<Tails> {
        let psi = &args[self.counts.arity()];
        let counts = self.counts.tails(k, BoundaryInclusion::LowerTail, args);
        Some(Tails {
            below: log_add_exp(ln_complement_of(psi), ln_of(psi) + counts.below),
            above: ln_of(psi) + counts.above,
        })
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        out[0] = 0.0;
        if variates::uniform(rng) < args[self.counts.arity()][0] {
            self.counts.draw(rng, args, out)?;
        }
        Ok(true)
    }

    fn moments(&self, args: &[&[f64]]) -> Option<(f64, f64)> {
        let psi = args[self.counts.arity()][0];
        let (mean, sd) = self.counts.moments(args).ok()?;
        Some(pool_moments(&[
            ComponentMoments {
                weight: 1.0 - psi,
                mean: 0.0,
                sd: 0.0,
            },
            ComponentMoments {
                weight: psi,
                mean,
                sd,
            },
        ]))
    }
}
