//! The Student-t and Cauchy distributions, and their half (folded) forms.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, PI};

use super::normal::{build_location_scale, from_precision};
use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::special::{atan, beta_tails, one_sided_abs};
use crate::dist::stable::{ln_1p_square, ln_rising};
use crate::dist::{Family, LocationScale, Parameter, Tails};
use crate::expr::{Expr, abs, exp, less, ln, select, sqrt};
use crate::math::special::{pochhammer, student_t_quantile};
use crate::math::variates;
use crate::transform::Support;

/// Below this `|z|`, the Student-t log tails are linearized at 0. The neglected term is of order
/// `z^2`, far below the rounding error.
const MAX_LINEAR_TAIL_ARGUMENT: f64 = 1e-15;

/// The smallest `p` for the half-t quantile formula, whose `1 - p` loses the precision of a small
/// `p`. It is a heuristic that limits the loss to three decimal digits.
const MIN_HALF_T_PROBABILITY: f64 = 1e-3;

/// Above this `z`, `atan(1 / z)` rounds to `1 / z`: the relative error is `1 / (3 z^2)`.
const MIN_ASYMPTOTIC_CAUCHY_ARGUMENT: f64 = 1e9;

/// The tails at `z` of a symmetric distribution, from `log_two_sided`, which is `ln P(|Z| > |z|)`.
pub(super) fn symmetric_tails(z: &Expr, log_two_sided: Expr) -> Tails {
    let left_tails = Tails::from_log_cdf(log_two_sided - LN_2);
    Tails::select(&less(z, 0.0), left_tails.clone(), left_tails.mirrored())
}

/// Whether `scale` may be below 1, so that dividing by it may overflow.
fn may_be_small(scale: &Expr) -> bool {
    !matches!(scale.literal(), Some(&[scale]) if scale >= 1.0)
}

fn t_log_density(residual: &Expr, nu: &Expr, sigma: &Expr) -> Expr {
    let half_nu = match nu.literal() {
        Some(&[nu]) => Expr::scalar(0.5 * nu),
        _ => 0.5 * nu,
    };
    let constant = ln_rising(&half_nu, &0.5.into()) - 0.5 * ln(PI * nu);
    constant
        - ln(sigma)
        - (half_nu + 0.5)
            * ln_1p_square(
                residual,
                &(sigma * sqrt(nu)),
                may_be_small(sigma) || may_be_small(nu),
            )
}

fn half_t_tails(magnitude: &Expr, nu: &Expr, sigma: &Expr) -> Tails {
    beta_tails(
        &0.5.into(),
        &(0.5 * nu),
        &(2.0 * (ln(magnitude) - ln(sigma)) - ln(nu)),
    )
}

fn draw_standard_t(rng: &mut Rng, nu: f64) -> f64 {
    variates::normal(rng) * variates::student_t_scale(rng, nu)
}

constructors! {
    /// Student's t with `nu` degrees of freedom, location `mu` and scale `sigma`.
    StudentT(nu, mu, sigma);
    with_mu_nu_sigma(mu, nu, sigma) => StudentT(nu, mu, sigma);
    /// `lam` is `1 / sigma^2`.
    with_lam_mu_nu(lam, mu, nu) => from_precision("lam", lam, |sigma| StudentT(nu, mu, sigma));
}

impl Family<3> for StudentT {
    const NAME: &str = "StudentT";
    const PARAMETERS: [Parameter; 3] = [
        Parameter::positive("nu"),
        Parameter::real("mu"),
        Parameter::positive("sigma"),
    ];

    fn log_density(&self, x: &Expr, [nu, mu, sigma]: &[Expr; 3]) -> Expr {
        t_log_density(&(x - mu), nu, sigma)
    }

    fn tails(&self, x: &Expr, [nu, mu, sigma]: &[Expr; 3]) -> Option<Tails> {
        let z = (x - mu) / sigma;
        // `ln |z|` is not differentiable at 0, so the log tails are linearized there.
        let linear_term = 2.0 * &z * exp(t_log_density(&0.0.into(), nu, &1.0.into()));
        let linearized = Tails {
            below: &linear_term - LN_2,
            above: -linear_term - LN_2,
        };
        Some(Tails::select(
            &less(abs(&z), MAX_LINEAR_TAIL_ARGUMENT),
            linearized,
            symmetric_tails(&z, half_t_tails(&abs(x - mu), nu, sigma).above),
        ))
    }

    fn quantile(&self, p: f64, [nu, mu, sigma]: [f64; 3]) -> Option<f64> {
        Some(mu + sigma * student_t_quantile(nu, p))
    }

    fn draw(&self, rng: &mut Rng, [nu, mu, sigma]: [f64; 3]) -> Option<f64> {
        Some(mu + sigma * draw_standard_t(rng, nu))
    }

    fn moments(&self, [nu, mu, sigma]: [f64; 3]) -> Option<(f64, f64)> {
        Some(if nu > 1.0 {
            (mu, sigma * (nu / (nu - 2.0).max(0.0)).sqrt())
        } else {
            (f64::NAN, f64::NAN)
        })
    }

    fn location_scale(&self, [nu, mu, sigma]: &[Expr; 3]) -> Option<LocationScale> {
        build_location_scale(&[mu.clone(), sigma.clone()], StudentT(nu, 0.0, 1.0))
    }
}

constructors! {
    /// The absolute value of `StudentT(nu, 0, sigma)`.
    HalfStudentT(nu, sigma);
    with_nu_sigma(nu, sigma) => HalfStudentT(nu, sigma);
    /// `lam` is `1 / sigma^2`.
    with_lam_nu(lam, nu) => from_precision("lam", lam, |sigma| HalfStudentT(nu, sigma));
}

impl Family<2> for HalfStudentT {
    const NAME: &str = "HalfStudentT";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("nu"), Parameter::positive("sigma")];

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [nu, sigma]: &[Expr; 2]) -> Expr {
        t_log_density(x, nu, sigma) + LN_2
    }

    fn tails(&self, x: &Expr, [nu, sigma]: &[Expr; 2]) -> Option<Tails> {
        Some(half_t_tails(x, nu, sigma))
    }

    fn quantile(&self, p: f64, [nu, sigma]: [f64; 2]) -> Option<f64> {
        (p > MIN_HALF_T_PROBABILITY).then(|| -sigma * student_t_quantile(nu, 0.5 * (1.0 - p)))
    }

    fn draw(&self, rng: &mut Rng, [nu, sigma]: [f64; 2]) -> Option<f64> {
        Some(sigma * draw_standard_t(rng, nu).abs())
    }

    fn moments(&self, [nu, sigma]: [f64; 2]) -> Option<(f64, f64)> {
        if nu <= 1.0 {
            return Some((f64::INFINITY, f64::INFINITY));
        }
        let mean = 2.0 * (nu / PI).sqrt() * pochhammer(0.5 * nu, 0.5) / (nu - 1.0);
        Some((
            sigma * mean,
            sigma * (nu / (nu - 2.0).max(0.0) - mean * mean).sqrt(),
        ))
    }
}

fn cauchy_log_density(residual: &Expr, scale: &Expr) -> Expr {
    -ln_1p_square(residual, scale, may_be_small(scale)) - ln(scale) - PI.ln()
}

/// `ln P(|Z| > a / b)` for a standard Cauchy, also where that ratio overflows.
fn cauchy_log_two_sided_tail(a: &Expr, b: &Expr) -> Expr {
    let magnitude = a / b;
    let inverse = b / a;
    let probability = select(
        less(&magnitude, 1.0),
        1.0 - FRAC_2_PI * atan(&magnitude),
        FRAC_2_PI * atan(&inverse),
    );
    select(
        less(magnitude, MIN_ASYMPTOTIC_CAUCHY_ARGUMENT),
        ln(probability),
        FRAC_2_PI.ln() + ln(b) - ln(a),
    )
}

constructors! {
    /// The Cauchy distribution with median `loc` and half-width `scale`.
    Cauchy(loc, scale);
    with_loc_scale(loc, scale) => Cauchy(loc, scale);
    /// `alpha` is the location, and `beta` is the scale.
    with_alpha_beta(alpha, beta) => Cauchy(alpha, beta);
}

impl Family<2> for Cauchy {
    const NAME: &str = "Cauchy";
    const PARAMETERS: [Parameter; 2] = [Parameter::real("loc"), Parameter::positive("scale")];

    fn log_density(&self, x: &Expr, [loc, scale]: &[Expr; 2]) -> Expr {
        cauchy_log_density(&(x - loc), scale)
    }

    fn tails(&self, x: &Expr, [loc, scale]: &[Expr; 2]) -> Option<Tails> {
        let residual = x - loc;
        Some(symmetric_tails(
            &residual,
            cauchy_log_two_sided_tail(&one_sided_abs(&residual), scale),
        ))
    }

    fn quantile(&self, p: f64, [loc, scale]: [f64; 2]) -> Option<f64> {
        let z = match p {
            ..0.25 => -1.0 / (PI * p).tan(),
            0.75.. => 1.0 / (PI * (1.0 - p)).tan(),
            _ => (PI * (p - 0.5)).tan(),
        };
        Some(loc + scale * z)
    }

    fn moments(&self, _: [f64; 2]) -> Option<(f64, f64)> {
        Some((f64::NAN, f64::NAN))
    }

    fn location_scale(&self, parameters: &[Expr; 2]) -> Option<LocationScale> {
        build_location_scale(parameters, Cauchy(0.0, 1.0))
    }
}

constructors! {
    /// The absolute value of `Cauchy(0, scale)`.
    HalfCauchy(scale);
    with_scale(scale) => HalfCauchy(scale);
    /// `beta` is the scale.
    with_beta(beta) => HalfCauchy(beta);
}

impl Family<1> for HalfCauchy {
    const NAME: &str = "HalfCauchy";
    const PARAMETERS: [Parameter; 1] = [Parameter::positive("scale")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [scale]: &[Expr; 1]) -> Expr {
        cauchy_log_density(x, scale) + LN_2
    }

    fn tails(&self, x: &Expr, [scale]: &[Expr; 1]) -> Option<Tails> {
        Some(Tails {
            below: cauchy_log_two_sided_tail(scale, x),
            above: cauchy_log_two_sided_tail(x, scale),
        })
    }

    fn quantile(&self, p: f64, [scale]: [f64; 1]) -> Option<f64> {
        Some(if p < 0.5 {
            scale * (FRAC_PI_2 * p).tan()
        } else {
            scale / (FRAC_PI_2 * (1.0 - p)).tan()
        })
    }

    fn moments(&self, _: [f64; 1]) -> Option<(f64, f64)> {
        Some((f64::INFINITY, f64::INFINITY))
    }
}
