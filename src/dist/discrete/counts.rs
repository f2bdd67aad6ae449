//! The count distributions with unbounded support.

use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::link::{ln_complement_of, ln_of, logit_of};
use crate::dist::special::{beta_tails, gamma_tails};
use crate::dist::stable::{binomial_saddle, ln_rising, poisson_saddle, select_by_magnitude};
use crate::dist::tails::NEGLIGIBLE_LOG_HAZARD;
use crate::dist::{Dist, Family, Parameter, Tails};
use crate::expr::{Expr, exp, less, ln, ln_gamma, select, softplus, weighted};
use crate::math::variates;
use crate::transform::Support;

/// Whether `k` is the constant 0, as in a hurdle model. The tails at 0 need no special function.
pub(super) fn is_zero(k: &Expr) -> bool {
    k.shape().is_scalar() && k.clone().fold_constants().literal() == Some(&[0.0])
}

/// The tails at 0 of the number of successes in `trials` trials, each with log odds `log_odds`.
pub(super) fn zero_count_tails(trials: &Expr, log_odds: &Expr) -> Tails {
    Tails::from_log_hazard(
        ln(trials)
            + select(
                less(log_odds, NEGLIGIBLE_LOG_HAZARD),
                log_odds,
                ln(softplus(log_odds)),
            ),
    )
    .mirrored()
}

constructors! {
    /// The Poisson distribution with mean `rate`.
    Poisson(rate);
    with_rate(rate) => Poisson(rate);
    with_mu(mu) => Poisson(mu);
}

impl Family<1> for Poisson {
    const NAME: &str = "Poisson";
    const PARAMETERS: [Parameter; 1] = [Parameter::non_negative("rate")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::integers_from(0.0)
    }

    fn log_density(&self, k: &Expr, [rate]: &[Expr; 1]) -> Expr {
        let ln_rate = ln_of(rate);
        select_by_magnitude(k, weighted(k, &ln_rate) - rate - ln_gamma(k + 1.0), || {
            poisson_saddle(k, rate, &ln_rate)
        })
    }

    fn tails(&self, k: &Expr, [rate]: &[Expr; 1]) -> Option<Tails> {
        if is_zero(k) {
            return Some(Tails::from_log_hazard(ln_of(rate)).mirrored());
        }
        Some(gamma_tails(&(k + 1.0), rate, &ln_of(rate)).mirrored())
    }

    fn draw(&self, rng: &mut Rng, [rate]: [f64; 1]) -> Option<f64> {
        Some(variates::poisson(rng, rate))
    }

    fn moments(&self, [rate]: [f64; 1]) -> Option<(f64, f64)> {
        Some((rate, rate.sqrt()))
    }
}

constructors! {
    /// The negative binomial distribution with mean `mu` and variance `mu + mu^2 / alpha`.
    NegativeBinomial(mu, alpha);
    with_alpha_mu(alpha, mu) => NegativeBinomial(mu, alpha);
    /// The value is the number of failures before success number `n`, when each trial succeeds with
    /// probability `p`.
    with_n_p(n, p) => NegativeBinomial(exp(ln(&n) - logit_of(&p)), &n)
        .with_checks([(Parameter::positive("n"), n), (Parameter::probability("p"), p)]);
}

impl Family<2> for NegativeBinomial {
    const NAME: &str = "NegativeBinomial";
    const PARAMETERS: [Parameter; 2] =
        [Parameter::non_negative("mu"), Parameter::positive("alpha")];

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::integers_from(0.0)
    }

    fn log_density(&self, k: &Expr, [mu, alpha]: &[Expr; 2]) -> Expr {
        let log_odds = ln_of(mu) - ln(alpha);
        let ln_p = -softplus(&log_odds);
        let direct =
            ln_rising(alpha, k) - ln_gamma(k + 1.0) + (alpha + k) * &ln_p + weighted(k, &log_odds);
        select_by_magnitude(k, direct, || {
            binomial_saddle(alpha, k, &ln_p, &-softplus(-&log_odds)) + ln(alpha) - ln(alpha + k)
        })
    }

    fn tails(&self, k: &Expr, [mu, alpha]: &[Expr; 2]) -> Option<Tails> {
        if is_zero(k) {
            return Some(zero_count_tails(alpha, &(ln_of(mu) - ln(alpha))));
        }
        Some(beta_tails(alpha, &(k + 1.0), &(ln(alpha) - ln_of(mu))))
    }

    fn draw(&self, rng: &mut Rng, [mu, alpha]: [f64; 2]) -> Option<f64> {
        let rate = (variates::ln_gamma(rng, alpha) + mu.ln() - alpha.ln()).exp();
        Some(variates::poisson(rng, rate))
    }

    fn moments(&self, [mu, alpha]: [f64; 2]) -> Option<(f64, f64)> {
        Some((mu, mu.sqrt().hypot(mu / alpha.sqrt())))
    }
}

constructors! {
    /// The number of trials, from 1, up to the first success, when each succeeds with probability
    /// `p`.
    Geometric(p) => {
        let dist = Dist::new(Geometric {}, [p.clone()]);
        // A latent `p` may underflow to 0 and still be accurate on the link scale, so only a
        // constant `p` must be positive.
        if p.is_constant() { dist.with_checks([(Parameter::positive("p"), p)]) } else { dist }
    };
    with_p(p) => Geometric(p);
}

impl Family<1> for Geometric {
    const NAME: &str = "Geometric";
    const PARAMETERS: [Parameter; 1] = [Parameter::probability("p")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::integers_from(1.0)
    }

    fn log_density(&self, k: &Expr, [p]: &[Expr; 1]) -> Expr {
        ln_of(p) + weighted(k - 1.0, ln_complement_of(p))
    }

    fn tails(&self, k: &Expr, [p]: &[Expr; 1]) -> Option<Tails> {
        Some(Tails::from_log_survival(k * ln_complement_of(p)))
    }

    fn draw(&self, rng: &mut Rng, [p]: [f64; 1]) -> Option<f64> {
        Some((variates::exponential(rng) / -(-p).ln_1p()).floor() + 1.0)
    }

    fn moments(&self, [p]: [f64; 1]) -> Option<(f64, f64)> {
        Some((1.0 / p, (1.0 - p).sqrt() / p))
    }
}
