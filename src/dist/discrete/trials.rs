//! The counts of successes in a fixed number of trials.

use super::counts::{is_zero, zero_count_tails};
use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::link::{ln_complement_of, ln_of, logit_of};
use crate::dist::special::beta_tails;
use crate::dist::stable::{binomial_log_mass, ln_choose, ln_rising, select_by_magnitude};
use crate::dist::{Family, NegativeBinomial, Parameter, Tails};
use crate::expr::{Expr, detach, ln, ln_1p, max, min, sigmoid, softplus};
use crate::math::variates;
use crate::transform::Support;

constructors! {
    /// 1 with probability `p`, and otherwise 0.
    Bernoulli(p);
    with_p(p) => Bernoulli(p);
    /// `logit_p` is the log odds.
    with_logit_p(logit_p) => Bernoulli(sigmoid(logit_p));
}

impl Family<1> for Bernoulli {
    const NAME: &str = "Bernoulli";
    const PARAMETERS: [Parameter; 1] = [Parameter::probability("p")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::integers_between(0.0, 1.0)
    }

    fn log_density(&self, k: &Expr, [p]: &[Expr; 1]) -> Expr {
        -softplus((1.0 - 2.0 * k) * logit_of(p))
    }

    fn tails(&self, _: &Expr, [p]: &[Expr; 1]) -> Option<Tails> {
        Some(Tails {
            below: ln_complement_of(p),
            above: ln_of(p),
        })
    }

    fn quantile(&self, probability: f64, [p]: [f64; 1]) -> Option<f64> {
        Some(f64::from(probability > 1.0 - p))
    }

    fn moments(&self, [p]: [f64; 1]) -> Option<(f64, f64)> {
        Binomial {}.moments([1.0, p])
    }
}

constructors! {
    /// The number of successes in `n` trials that each succeed with probability `p`.
    Binomial(n, p);
    with_n_p(n, p) => Binomial(n, p);
    /// `logit_p` is the log odds.
    with_logit_p_n(logit_p, n) => Binomial(n, sigmoid(logit_p));
}

impl Family<2> for Binomial {
    const NAME: &str = "Binomial";
    const PARAMETERS: [Parameter; 2] = [Parameter::count("n"), Parameter::probability("p")];

    fn support(&self, [n, _]: &[Expr; 2]) -> Support {
        Support::integers_between(0.0, n)
    }

    fn log_density(&self, k: &Expr, [n, p]: &[Expr; 2]) -> Expr {
        binomial_log_mass(k, n, &ln_of(p), &ln_complement_of(p))
    }

    fn tails(&self, k: &Expr, [n, p]: &[Expr; 2]) -> Option<Tails> {
        if is_zero(k) {
            return Some(zero_count_tails(n, &logit_of(p)));
        }
        Some(beta_tails(&(k + 1.0), &(n - k), &logit_of(p)).mirrored())
    }

    fn draw(&self, rng: &mut Rng, [n, p]: [f64; 2]) -> Option<f64> {
        Some(variates::binomial(rng, n, p))
    }

    fn moments(&self, [n, p]: [f64; 2]) -> Option<(f64, f64)> {
        Some((n * p, (n * p * (1.0 - p)).sqrt()))
    }
}

constructors! {
    /// A `Binomial(n, p)` whose `p` is a `Beta(alpha, beta)`.
    BetaBinomial(alpha, beta, n);
    with_alpha_beta_n(alpha, beta, n) => BetaBinomial(alpha, beta, n);
}

/// The log mass of one of the independent negative binomials that, conditioned on their sum, form a
/// beta-binomial or a Dirichlet-multinomial. `ratio`, their mean divided by their shape, cancels
/// algebraically. A value near `n / sum(shapes)` keeps every term small.
pub(in crate::dist) fn polya_log_mass(k: &Expr, shape: &Expr, ratio: &Expr) -> Expr {
    NegativeBinomial {}.log_density(k, &[shape * ratio, shape.clone()])
}

impl Family<3> for BetaBinomial {
    const NAME: &str = "BetaBinomial";
    const PARAMETERS: [Parameter; 3] = [
        Parameter::positive("alpha"),
        Parameter::positive("beta"),
        Parameter::count("n"),
    ];

    fn support(&self, [_, _, n]: &[Expr; 3]) -> Support {
        Support::integers_between(0.0, n)
    }

    fn log_density(&self, k: &Expr, [a, b, n]: &[Expr; 3]) -> Expr {
        let failures = n - k;
        let total = a + b;
        let direct =
            ln_choose(n, k) + ln_rising(a, k) + ln_rising(b, &failures) - ln_rising(&total, n);
        select_by_magnitude(n, direct, || {
            let ratio = detach(n / &total);
            polya_log_mass(k, a, &ratio) + polya_log_mass(&failures, b, &ratio)
                - polya_log_mass(n, &total, &ratio)
        })
    }

    fn draw(&self, rng: &mut Rng, [a, b, n]: [f64; 3]) -> Option<f64> {
        let p = variates::beta(rng, a, b);
        Some(variates::binomial(rng, n, p))
    }

    fn moments(&self, [a, b, n]: [f64; 3]) -> Option<(f64, f64)> {
        let total = a + b;
        Some((
            n * (a / total),
            (n * (a / total) * (b / total) * (total + n) / (total + 1.0)).sqrt(),
        ))
    }
}

constructors! {
    /// The number of successes among `n` items drawn without replacement from `N`, of which `k` are
    /// successes.
    HyperGeometric(N, k, n);
    with_N_k_n(N, k, n) => HyperGeometric(N, k, n);
}

impl Family<3> for HyperGeometric {
    const NAME: &str = "HyperGeometric";
    const PARAMETERS: [Parameter; 3] = [
        Parameter::count("N"),
        Parameter::count("k").at_most("N"),
        Parameter::count("n").at_most("N"),
    ];

    fn support(&self, [population, successes, n]: &[Expr; 3]) -> Support {
        Support::integers_between(max(0.0, n - (population - successes)), min(successes, n))
    }

    fn log_density(&self, x: &Expr, [population, successes, n]: &[Expr; 3]) -> Expr {
        // This is two binomials conditioned on their sum. Their success probability cancels
        // algebraically, and this value of `p` keeps every term small.
        let p = detach(n / max(population, 1.0));
        let log_mass = |k: &Expr, n: &Expr| binomial_log_mass(k, n, &ln(&p), &ln_1p(-&p));
        log_mass(x, successes) + log_mass(&(n - x), &(population - successes))
            - log_mass(n, population)
    }

    fn draw(&self, rng: &mut Rng, [population, successes, n]: [f64; 3]) -> Option<f64> {
        Some(variates::hypergeometric(
            rng,
            successes,
            population - successes,
            n,
        ))
    }

    fn moments(&self, [population, successes, n]: [f64; 3]) -> Option<(f64, f64)> {
        let [p, q] = [successes, population - successes].map(|count| count / population.max(1.0));
        Some((
            n * p,
            (n * p * q * (population - n) / (population - 1.0).max(1.0)).sqrt(),
        ))
    }
}
