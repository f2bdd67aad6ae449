//! The normal distribution and its transformations.

use std::f64::consts::{FRAC_2_PI, LN_2, SQRT_2};

use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::special::{half_normal_tails, normal_tails};
use crate::dist::stable::HALF_LN_TAU;
use crate::dist::{Dist, Family, LocationScale, Parameter, Tails};
use crate::expr::{Expr, ln, ln_1p, logit, sqrt, square};
use crate::math::special::{erf_inv, erfc_inv, normal_quantile, sigmoid};
use crate::math::variates;
use crate::transform::Support;

const MU_SIGMA: [Parameter; 2] = [Parameter::real("mu"), Parameter::positive("sigma")];

/// Calls `from_sigma` with the scale for the precision `tau = 1 / sigma^2`, and validates `tau` as
/// the parameter `name`.
#[track_caller]
pub(super) fn from_precision(
    name: &'static str,
    tau: Expr,
    from_sigma: impl FnOnce(Expr) -> Dist,
) -> Dist {
    from_sigma(1.0 / sqrt(&tau)).with_checks([(Parameter::positive(name), tau)])
}

/// The normal log density of `residual`. Lowering matches this exact form to reduce it to
/// sufficient statistics.
pub(in crate::dist) fn normal_log_density(residual: &Expr, sigma: &Expr) -> Expr {
    -0.5 * square(residual / sigma) - ln(sigma) - HALF_LN_TAU
}

pub(super) fn build_location_scale(
    [location, scale]: &[Expr; 2],
    standard: Dist,
) -> Option<LocationScale> {
    Some(LocationScale {
        location: location.clone(),
        scale: scale.clone(),
        standard,
        exponentiated: false,
    })
}

constructors! {
    /// The normal distribution with mean `mu` and standard deviation `sigma`.
    Normal(mu, sigma);
    with_mu_sigma(mu, sigma) => Normal(mu, sigma);
    /// `tau` is the precision, `1 / sigma^2`.
    with_mu_tau(mu, tau) => from_precision("tau", tau, |sigma| Normal(mu, sigma));
}

impl Family<2> for Normal {
    const NAME: &str = "Normal";
    const PARAMETERS: [Parameter; 2] = MU_SIGMA;

    fn log_density(&self, x: &Expr, [mu, sigma]: &[Expr; 2]) -> Expr {
        normal_log_density(&(x - mu), sigma)
    }

    fn tails(&self, x: &Expr, [mu, sigma]: &[Expr; 2]) -> Option<Tails> {
        Some(normal_tails(&((x - mu) / sigma)))
    }

    fn quantile(&self, p: f64, [mu, sigma]: [f64; 2]) -> Option<f64> {
        Some(mu + sigma * normal_quantile(p))
    }

    fn draw(&self, rng: &mut Rng, [mu, sigma]: [f64; 2]) -> Option<f64> {
        Some(mu + sigma * variates::normal(rng))
    }

    fn moments(&self, [mu, sigma]: [f64; 2]) -> Option<(f64, f64)> {
        Some((mu, sigma))
    }

    fn location_scale(&self, parameters: &[Expr; 2]) -> Option<LocationScale> {
        build_location_scale(parameters, Normal(0.0, 1.0))
    }
}

constructors! {
    /// The absolute value of a normal with mean 0 and standard deviation `sigma`.
    HalfNormal(sigma);
    with_sigma(sigma) => HalfNormal(sigma);
    /// `tau` is `1 / sigma^2`.
    with_tau(tau) => from_precision("tau", tau, HalfNormal);
}

impl Family<1> for HalfNormal {
    const NAME: &str = "HalfNormal";
    const PARAMETERS: [Parameter; 1] = [Parameter::positive("sigma")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [sigma]: &[Expr; 1]) -> Expr {
        normal_log_density(x, sigma) + LN_2
    }

    fn tails(&self, x: &Expr, [sigma]: &[Expr; 1]) -> Option<Tails> {
        Some(half_normal_tails(&(x / sigma)))
    }

    fn quantile(&self, p: f64, [sigma]: [f64; 1]) -> Option<f64> {
        let inverse_erf = if p < 0.5 {
            erf_inv(p)
        } else {
            erfc_inv(1.0 - p)
        };
        Some(sigma * SQRT_2 * inverse_erf)
    }

    fn draw(&self, rng: &mut Rng, [sigma]: [f64; 1]) -> Option<f64> {
        Some(sigma * variates::normal(rng).abs())
    }

    fn moments(&self, [sigma]: [f64; 1]) -> Option<(f64, f64)> {
        Some((sigma * FRAC_2_PI.sqrt(), sigma * (1.0 - FRAC_2_PI).sqrt()))
    }
}

constructors! {
    /// The distribution whose logarithm is `Normal(mu, sigma)`.
    LogNormal(mu, sigma);
    with_mu_sigma(mu, sigma) => LogNormal(mu, sigma);
    /// `tau` is `1 / sigma^2`.
    with_mu_tau(mu, tau) => from_precision("tau", tau, |sigma| LogNormal(mu, sigma));
}

impl Family<2> for LogNormal {
    const NAME: &str = "LogNormal";
    const PARAMETERS: [Parameter; 2] = MU_SIGMA;
    const OPEN: bool = true;

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, parameters: &[Expr; 2]) -> Expr {
        let ln_x = ln(x);
        Normal {}.log_density(&ln_x, parameters) - ln_x
    }

    fn tails(&self, x: &Expr, parameters: &[Expr; 2]) -> Option<Tails> {
        Normal {}.tails(&ln(x), parameters)
    }

    fn quantile(&self, p: f64, parameters: [f64; 2]) -> Option<f64> {
        Normal {}.quantile(p, parameters).map(f64::exp)
    }

    fn draw(&self, rng: &mut Rng, parameters: [f64; 2]) -> Option<f64> {
        Normal {}
            .draw(rng, parameters)
            .map(super::gamma::positive_exp)
    }

    fn moments(&self, [mu, sigma]: [f64; 2]) -> Option<(f64, f64)> {
        let mean = (mu + 0.5 * sigma * sigma).exp();
        Some((mean, mean * (sigma * sigma).exp_m1().sqrt()))
    }

    fn location_scale(&self, parameters: &[Expr; 2]) -> Option<LocationScale> {
        Normal {}
            .location_scale(parameters)
            .map(|normal| LocationScale {
                exponentiated: true,
                ..normal
            })
    }
}

constructors! {
    /// The distribution whose log odds are `Normal(mu, sigma)`.
    LogitNormal(mu, sigma);
    with_mu_sigma(mu, sigma) => LogitNormal(mu, sigma);
    /// `tau` is `1 / sigma^2`.
    with_mu_tau(mu, tau) => from_precision("tau", tau, |sigma| LogitNormal(mu, sigma));
}

impl Family<2> for LogitNormal {
    const NAME: &str = "LogitNormal";
    const PARAMETERS: [Parameter; 2] = MU_SIGMA;
    const OPEN: bool = true;

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::between(0.0, 1.0)
    }

    fn log_density(&self, x: &Expr, parameters: &[Expr; 2]) -> Expr {
        Normal {}.log_density(&logit(x), parameters) - ln(x) - ln_1p(-x)
    }

    fn tails(&self, x: &Expr, parameters: &[Expr; 2]) -> Option<Tails> {
        Normal {}.tails(&logit(x), parameters)
    }

    fn quantile(&self, p: f64, parameters: [f64; 2]) -> Option<f64> {
        Normal {}.quantile(p, parameters).map(sigmoid)
    }

    fn draw(&self, rng: &mut Rng, parameters: [f64; 2]) -> Option<f64> {
        Normal {}.draw(rng, parameters).map(sigmoid)
    }
}
