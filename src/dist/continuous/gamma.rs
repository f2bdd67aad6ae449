//! The gamma, inverse gamma and chi-squared distributions.

use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::special::gamma_tails;
use crate::dist::stable::{poisson_saddle, select_by_magnitude};
use crate::dist::{Dist, Family, Parameter, Tails};
use crate::expr::{Expr, less, ln, ln_gamma, select, square, weighted};
use crate::math::special::{gamma_quantile, gamma_upper_quantile};
use crate::math::variates;
use crate::transform::Support;

/// `exp(x)`, clamped to be positive and finite so that a draw is valid as a scale or a rate.
pub(super) fn positive_exp(x: f64) -> f64 {
    x.exp().clamp(f64::MIN_POSITIVE, f64::MAX)
}

#[track_caller]
fn with_moment_checks(dist: Dist, mu: Expr, sigma: Expr) -> Dist {
    dist.with_checks([
        (Parameter::positive("mu"), mu),
        (Parameter::positive("sigma"), sigma),
    ])
}

/// The saddle-point log density at `x`, for a large `shape`. `standardized` is the function of `x`
/// that follows `Gamma(shape, 1)`.
fn gamma_saddle(x: &Expr, shape: &Expr, standardized: &Expr, ln_standardized: &Expr) -> Expr {
    select(
        less(0.0, x),
        poisson_saddle(shape, standardized, ln_standardized) + ln(shape) - ln(x),
        f64::NEG_INFINITY,
    )
}

constructors! {
    /// The gamma distribution, with mean `shape / rate`.
    Gamma(shape, rate);
    with_rate_shape(rate, shape) => Gamma(shape, rate);
    /// `alpha` is the shape, and `beta` is the rate.
    with_alpha_beta(alpha, beta) => Gamma(alpha, beta);
    /// `scale` is `1 / rate`.
    with_scale_shape(scale, shape) =>
        Gamma(shape, 1.0 / &scale).with_checks([(Parameter::positive("scale"), scale)]);
    /// `mu` is the mean, and `sigma` is the standard deviation.
    with_mu_sigma(mu, sigma) =>
        with_moment_checks(Gamma(square(&mu / &sigma), &mu / &sigma / &sigma), mu, sigma);
}

impl Family<2> for Gamma {
    const NAME: &str = "Gamma";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("shape"), Parameter::positive("rate")];

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [shape, rate]: &[Expr; 2]) -> Expr {
        let direct = shape * ln(rate) - ln_gamma(shape) + weighted(shape - 1.0, ln(x)) - rate * x;
        select_by_magnitude(shape, direct, || {
            gamma_saddle(x, shape, &(rate * x), &(ln(rate) + ln(x)))
        })
    }

    fn tails(&self, x: &Expr, [shape, rate]: &[Expr; 2]) -> Option<Tails> {
        Some(gamma_tails(shape, &(rate * x), &(ln(rate) + ln(x))))
    }

    fn quantile(&self, p: f64, [shape, rate]: [f64; 2]) -> Option<f64> {
        Some(gamma_quantile(shape, p) / rate)
    }

    fn draw(&self, rng: &mut Rng, [shape, rate]: [f64; 2]) -> Option<f64> {
        Some(positive_exp(variates::ln_gamma(rng, shape) - rate.ln()))
    }

    fn moments(&self, [shape, rate]: [f64; 2]) -> Option<(f64, f64)> {
        Some((shape / rate, shape.sqrt() / rate))
    }
}

constructors! {
    /// The distribution whose reciprocal is `Gamma(shape, scale)`.
    InverseGamma(shape, scale);
    with_scale_shape(scale, shape) => InverseGamma(shape, scale);
    /// `alpha` is the shape, and `beta` is the scale.
    with_alpha_beta(alpha, beta) => InverseGamma(alpha, beta);
    /// `mu` is the mean, and `sigma` is the standard deviation.
    with_mu_sigma(mu, sigma) => {
        let ratio = square(&mu / &sigma);
        with_moment_checks(InverseGamma(&ratio + 2.0, &mu * (ratio + 1.0)), mu, sigma)
    };
}

impl Family<2> for InverseGamma {
    const NAME: &str = "InverseGamma";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("shape"), Parameter::positive("scale")];
    const OPEN: bool = true;

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [shape, scale]: &[Expr; 2]) -> Expr {
        let direct = shape * ln(scale) - ln_gamma(shape) - (shape + 1.0) * ln(x) - scale / x;
        select_by_magnitude(shape, direct, || {
            gamma_saddle(x, shape, &(scale / x), &(ln(scale) - ln(x)))
        })
    }

    fn tails(&self, x: &Expr, [shape, scale]: &[Expr; 2]) -> Option<Tails> {
        Some(gamma_tails(shape, &(scale / x), &(ln(scale) - ln(x))).mirrored())
    }

    fn quantile(&self, p: f64, [shape, scale]: [f64; 2]) -> Option<f64> {
        Some(scale / gamma_upper_quantile(shape, p))
    }

    fn draw(&self, rng: &mut Rng, [shape, scale]: [f64; 2]) -> Option<f64> {
        Some(positive_exp(scale.ln() - variates::ln_gamma(rng, shape)))
    }

    fn moments(&self, [shape, scale]: [f64; 2]) -> Option<(f64, f64)> {
        let mean = scale / (shape - 1.0).max(0.0);
        Some((mean, mean / (shape - 2.0).max(0.0).sqrt()))
    }
}

constructors! {
    /// The chi-squared distribution with `nu` degrees of freedom.
    ChiSquared(nu);
    with_nu(nu) => ChiSquared(nu);
}

impl Family<1> for ChiSquared {
    const NAME: &str = "ChiSquared";
    const PARAMETERS: [Parameter; 1] = [Parameter::positive("nu")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [nu]: &[Expr; 1]) -> Expr {
        Gamma {}.log_density(x, &[0.5 * nu, 0.5.into()])
    }

    fn tails(&self, x: &Expr, [nu]: &[Expr; 1]) -> Option<Tails> {
        Gamma {}.tails(x, &[0.5 * nu, 0.5.into()])
    }

    fn quantile(&self, p: f64, [nu]: [f64; 1]) -> Option<f64> {
        Gamma {}.quantile(p, [0.5 * nu, 0.5])
    }

    fn draw(&self, rng: &mut Rng, [nu]: [f64; 1]) -> Option<f64> {
        Gamma {}.draw(rng, [0.5 * nu, 0.5])
    }

    fn moments(&self, [nu]: [f64; 1]) -> Option<(f64, f64)> {
        Gamma {}.moments([0.5 * nu, 0.5])
    }
}
