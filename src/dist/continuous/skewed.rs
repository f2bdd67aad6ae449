//! The skew-normal, Wald and von Mises distributions, whose tails have no simple stable formula.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, PI, TAU};

use super::normal::{from_precision, normal_log_density};
use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::special::{
    log_tail_derivative, mills_ratio, mills_ratio_and_derivative, normal_tails, special,
};
use crate::dist::stable::HALF_LN_TAU;
use crate::dist::{Family, Parameter, Tails};
use crate::expr::{Expr, less, ln, log_add_exp, max, select, sin, sqrt, square};
use crate::math::quadrature::{integrate, log_sum_exp};
use crate::math::special::{
    bessel_i0_scaled, bessel_ratio_complement, erf, ln_1m_exp, ln_normal_cdf, owens_t,
};
use crate::math::variates;
use crate::transform::Support;

/// The skew-normal CDF by Owen's T function is used if it is at least this fraction of the normal
/// CDF that it is subtracted from. It is a heuristic that limits the loss to three decimal digits.
const MIN_OWENS_T_FRACTION: f64 = 1e-3;

/// The smallest CDF taken from Owen's T function. It is a heuristic margin above the subnormal
/// range, where precision is lost.
const MIN_OWENS_T_CDF: f64 = 1e-280;

/// Above this `|z * alpha|`, the integral over the skew is replaced by its asymptote, whose
/// relative error is of order `(z * alpha)^-2`.
const MIN_ASYMPTOTIC_SKEW_PRODUCT: f64 = 1e4;

/// Below this relative half-width, the difference of two Mills' ratios is computed by quadrature.
/// It is a heuristic that balances cancellation against the error of the three-point rule.
const MAX_QUADRATURE_HALF_WIDTH: f64 = 5e-3;

constructors! {
    /// The skew-normal distribution with skew `alpha`, location `mu` and scale `sigma`.
    SkewNormal(alpha, mu, sigma);
    with_alpha_mu_sigma(alpha, mu, sigma) => SkewNormal(alpha, mu, sigma);
    /// `tau` is `1 / sigma^2`.
    with_alpha_mu_tau(alpha, mu, tau) =>
        from_precision("tau", tau, |sigma| SkewNormal(alpha, mu, sigma));
}

/// `ln(-dF / d alpha)`, where `F` is the standard skew-normal CDF at `z`.
fn ln_skew_derivative(z: f64, alpha: f64) -> f64 {
    let norm = alpha.hypot(1.0);
    -0.5 * (z * norm).powi(2) - 2.0 * norm.ln() - PI.ln()
}

/// The log CDF of a standard skew-normal.
fn skew_normal_log_cdf(z: f64, alpha: f64) -> f64 {
    let normal_cdf = crate::math::special::normal_cdf(z);
    let direct = normal_cdf - 2.0 * owens_t(z, alpha);
    if direct.is_nan() || direct > (MIN_OWENS_T_FRACTION * normal_cdf).max(MIN_OWENS_T_CDF) {
        return direct.min(1.0).ln();
    }
    // Where that cancels or underflows, integrate the derivative in `alpha` from infinite skew,
    // which is the half-normal distribution.
    let ln_integral = match (z * alpha).abs() {
        // For a large product, the integrand decays approximately exponentially.
        product if product > MIN_ASYMPTOTIC_SKEW_PRODUCT => {
            ln_skew_derivative(z, alpha) - product.ln() - z.abs().ln()
        }
        _ => integrate(alpha.abs(), f64::INFINITY, &mut |skews| {
            skews.map(|skew| ln_skew_derivative(z, skew))
        })
        .ln(),
    };
    if alpha < 0.0 {
        let half_normal_log_cdf = LN_2 + ln_normal_cdf(z);
        return half_normal_log_cdf + ln_1m_exp((ln_integral - half_normal_log_cdf).min(-LN_2));
    }
    log_sum_exp([ln_integral, erf(z.max(0.0) * FRAC_1_SQRT_2).ln()].into_iter())
}

special!(
    SKEW_NORMAL_LOG_CDF,
    "the skew-normal log CDF",
    |[z, alpha]| skew_normal_log_cdf(z, alpha),
    [
        {
            let ln_density = LN_2 - HALF_LN_TAU - 0.5 * z * z + ln_normal_cdf(alpha * z);
            log_tail_derivative(
                ln_density,
                skew_normal_log_cdf(z, alpha),
                alpha / mills_ratio(-alpha * z) - z,
            )
        },
        {
            -log_tail_derivative(
                ln_skew_derivative(z, alpha),
                skew_normal_log_cdf(z, alpha),
                -z / mills_ratio(-alpha * z),
            )
        }
    ]
);

impl Family<3> for SkewNormal {
    const NAME: &str = "SkewNormal";
    const PARAMETERS: [Parameter; 3] = [
        Parameter::real("alpha"),
        Parameter::real("mu"),
        Parameter::positive("sigma"),
    ];

    fn log_density(&self, x: &Expr, [alpha, mu, sigma]: &[Expr; 3]) -> Expr {
        let residual = x - mu;
        normal_log_density(&residual, sigma)
            + normal_tails(&(alpha * (residual / sigma))).below
            + LN_2
    }

    fn tails(&self, x: &Expr, [alpha, mu, sigma]: &[Expr; 3]) -> Option<Tails> {
        let z = (x - mu) / sigma;
        Some(Tails {
            below: SKEW_NORMAL_LOG_CDF.of(&[&z, alpha]),
            above: SKEW_NORMAL_LOG_CDF.of(&[&-&z, &-alpha]),
        })
    }

    fn draw(&self, rng: &mut Rng, [alpha, mu, sigma]: [f64; 3]) -> Option<f64> {
        Some(
            mu + sigma
                * ((alpha * variates::normal(rng).abs() + variates::normal(rng))
                    / alpha.hypot(1.0)),
        )
    }

    fn moments(&self, [alpha, mu, sigma]: [f64; 3]) -> Option<(f64, f64)> {
        let mean = FRAC_2_PI.sqrt() * alpha / alpha.hypot(1.0);
        Some((mu + sigma * mean, sigma * (1.0 - mean * mean).sqrt()))
    }
}

constructors! {
    /// The Wald or inverse Gaussian distribution, with mean `mu` and variance `mu^3 / lam`.
    Wald(mu, lam);
    with_lam_mu(lam, mu) => Wald(mu, lam);
    /// `phi` is `lam / mu`.
    with_mu_phi(mu, phi) =>
        Wald(&mu, &mu * &phi)
            .with_checks([(Parameter::positive("mu"), mu), (Parameter::positive("phi"), phi)]);
    /// `phi` is `lam / mu`.
    with_lam_phi(lam, phi) =>
        Wald(&lam / &phi, &lam)
            .with_checks([(Parameter::positive("lam"), lam), (Parameter::positive("phi"), phi)]);
}

impl Family<2> for Wald {
    const NAME: &str = "Wald";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("mu"), Parameter::positive("lam")];
    const OPEN: bool = true;

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [mu, lam]: &[Expr; 2]) -> Expr {
        0.5 * ln(lam) - 1.5 * ln(x) - 0.5 * square((x - mu) / mu * sqrt(lam / x)) - HALF_LN_TAU
    }

    fn tails(&self, x: &Expr, [mu, lam]: &[Expr; 2]) -> Option<Tails> {
        // After factoring out the normal density at `z`, the tails are a sum and a difference of
        // Mills' ratios.
        let half_width = sqrt(lam / x);
        let z = (x - mu) / mu * &half_width;
        let midpoint = x / mu * &half_width;
        let ln_normal_density = -0.5 * square(&z) - HALF_LN_TAU;
        let upper_ratio = mills_ratio_and_derivative(&(&midpoint + &half_width)).0;
        let below = log_add_exp(
            normal_tails(&z).below,
            &ln_normal_density + ln(&upper_ratio),
        );
        // Where that difference would cancel, the three-point Gauss-Legendre rule integrates the
        // derivative instead.
        let negated_derivative = |offset: f64| {
            mills_ratio_and_derivative(&(&midpoint + offset * 0.6f64.sqrt() * &half_width)).1
        };
        let integrated = &half_width
            * (5.0 * (negated_derivative(-1.0) + negated_derivative(1.0))
                + 8.0 * negated_derivative(0.0))
            / 9.0;
        let difference = select(
            less(&half_width, MAX_QUADRATURE_HALF_WIDTH * max(&z, 1.0)),
            integrated,
            mills_ratio_and_derivative(&z).0 - upper_ratio,
        );
        let complement = Tails::from_log_cdf(below.clone()).above;
        Some(Tails {
            below,
            above: select(
                less(z, -1.0),
                complement,
                ln_normal_density + ln(difference),
            ),
        })
    }

    // The method of Michael, Schucany and Haas (1976), with the root rearranged to avoid
    // cancellation.
    fn draw(&self, rng: &mut Rng, [mu, lam]: [f64; 2]) -> Option<f64> {
        let y = 0.5 * variates::normal(rng).powi(2) * (mu / lam);
        let root = 1.0 + y + y.sqrt() * (y + 2.0).sqrt();
        Some(if variates::uniform(rng) * (1.0 + root) > 1.0 {
            mu / root
        } else {
            mu * root
        })
    }

    fn moments(&self, [mu, lam]: [f64; 2]) -> Option<(f64, f64)> {
        Some((mu, mu * (mu / lam).sqrt()))
    }
}

constructors! {
    /// The von Mises distribution of an angle from `-pi` to `pi`, with direction `mu` and
    /// concentration `kappa`.
    VonMises(mu, kappa);
    with_kappa_mu(kappa, mu) => VonMises(mu, kappa);
}

special!(
    LN_SCALED_BESSEL,
    "ln I0",
    |[x]| bessel_i0_scaled(x).ln(),
    [{ -bessel_ratio_complement(x) }]
);

impl Family<2> for VonMises {
    const NAME: &str = "VonMises";
    const PARAMETERS: [Parameter; 2] = [Parameter::real("mu"), Parameter::non_negative("kappa")];

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::between(-PI, PI)
    }

    fn log_density(&self, x: &Expr, [mu, kappa]: &[Expr; 2]) -> Expr {
        -2.0 * kappa * square(sin(0.5 * (x - mu))) - LN_SCALED_BESSEL.of(&[kappa]) - TAU.ln()
    }

    // Rejection sampling with a uniform envelope or, because `sin(t / 2) >= t / pi`, a normal one.
    // Each accepts more than 45% of its proposals.
    fn draw(&self, rng: &mut Rng, [mu, kappa]: [f64; 2]) -> Option<f64> {
        loop {
            let (deviation, ln_envelope) = if kappa < 1.0 {
                (TAU * (variates::uniform(rng) - 0.5), 0.0)
            } else {
                let z = variates::normal(rng);
                (z * FRAC_PI_2 / kappa.sqrt(), -0.5 * z * z)
            };
            if deviation.abs() <= PI
                && variates::exponential(rng)
                    > kappa * (0.5 * deviation).sin().powi(2) * 2.0 + ln_envelope
            {
                let angle = mu + deviation;
                return Some((angle - TAU * (angle / TAU).round()).clamp(-PI, PI));
            }
        }
    }
}
