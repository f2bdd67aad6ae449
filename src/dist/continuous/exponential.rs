//! The families that are simple functions of an exponential variable.

use std::f64::consts::{EULER_GAMMA, LN_2, PI, SQRT_2};

use super::normal::build_location_scale;
use super::student::symmetric_tails;
use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::special::one_sided_abs;
use crate::dist::stable::MAX_LN_1P_ARGUMENT;
use crate::dist::{Family, LocationScale, Parameter, Tails};
use crate::expr::{Expr, abs, exp, less, ln, ln_1p, select, softplus, weighted};
use crate::math::special::{ln_gamma, logit};
use crate::math::variates;
use crate::transform::Support;

/// `ln(a / b)`, accurate where `a` is close to `b` and where the ratio would overflow.
fn ln_ratio(a: &Expr, b: &Expr) -> Expr {
    let relative_difference = (a - b) / b;
    select(
        less(abs(&relative_difference), MAX_LN_1P_ARGUMENT),
        ln_1p(&relative_difference),
        ln(a) - ln(b),
    )
}

constructors! {
    /// The exponential distribution, with mean `1 / rate`.
    Exponential(rate);
    with_rate(rate) => Exponential(rate);
    /// `lam` is the rate.
    with_lam(lam) => Exponential(lam);
    /// `scale` is the mean, `1 / rate`.
    with_scale(scale) =>
        Exponential(1.0 / &scale).with_checks([(Parameter::positive("scale"), scale)]);
}

impl Family<1> for Exponential {
    const NAME: &str = "Exponential";
    const PARAMETERS: [Parameter; 1] = [Parameter::positive("rate")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [rate]: &[Expr; 1]) -> Expr {
        ln(rate) - rate * x
    }

    fn tails(&self, x: &Expr, [rate]: &[Expr; 1]) -> Option<Tails> {
        Some(Tails {
            above: -(rate * x),
            ..Tails::from_log_hazard(ln(rate) + ln(x))
        })
    }

    fn quantile(&self, p: f64, [rate]: [f64; 1]) -> Option<f64> {
        Some(-(-p).ln_1p() / rate)
    }

    fn draw(&self, rng: &mut Rng, [rate]: [f64; 1]) -> Option<f64> {
        Some(variates::exponential(rng) / rate)
    }

    fn moments(&self, [rate]: [f64; 1]) -> Option<(f64, f64)> {
        Some((1.0 / rate, 1.0 / rate))
    }
}

constructors! {
    /// The Laplace or double exponential distribution, with location `mu` and scale `b`.
    Laplace(mu, b);
    with_b_mu(b, mu) => Laplace(mu, b);
}

impl Family<2> for Laplace {
    const NAME: &str = "Laplace";
    const PARAMETERS: [Parameter; 2] = [Parameter::real("mu"), Parameter::positive("b")];

    fn log_density(&self, x: &Expr, [mu, b]: &[Expr; 2]) -> Expr {
        -abs(x - mu) / b - ln(b) - LN_2
    }

    fn tails(&self, x: &Expr, [mu, b]: &[Expr; 2]) -> Option<Tails> {
        let z = (x - mu) / b;
        Some(symmetric_tails(&z, -one_sided_abs(&z)))
    }

    fn quantile(&self, p: f64, [mu, b]: [f64; 2]) -> Option<f64> {
        Some(if p < 0.5 {
            mu + b * (2.0 * p).ln()
        } else {
            mu - b * (2.0 * (1.0 - p)).ln()
        })
    }

    fn moments(&self, [mu, b]: [f64; 2]) -> Option<(f64, f64)> {
        Some((mu, SQRT_2 * b))
    }

    fn location_scale(&self, parameters: &[Expr; 2]) -> Option<LocationScale> {
        build_location_scale(parameters, Laplace(0.0, 1.0))
    }
}

constructors! {
    /// The logistic distribution, with location `mu` and scale `s`.
    Logistic(mu, s);
    with_mu_s(mu, s) => Logistic(mu, s);
}

impl Family<2> for Logistic {
    const NAME: &str = "Logistic";
    const PARAMETERS: [Parameter; 2] = [Parameter::real("mu"), Parameter::positive("s")];

    fn log_density(&self, x: &Expr, [mu, s]: &[Expr; 2]) -> Expr {
        let z = (x - mu) / s;
        &z - 2.0 * softplus(&z) - ln(s)
    }

    fn tails(&self, x: &Expr, [mu, s]: &[Expr; 2]) -> Option<Tails> {
        Some(Tails::from_log_odds(&((x - mu) / s)))
    }

    fn quantile(&self, p: f64, [mu, s]: [f64; 2]) -> Option<f64> {
        Some(mu + s * logit(p))
    }

    fn moments(&self, [mu, s]: [f64; 2]) -> Option<(f64, f64)> {
        Some((mu, s * PI / 3f64.sqrt()))
    }

    fn location_scale(&self, parameters: &[Expr; 2]) -> Option<LocationScale> {
        build_location_scale(parameters, Logistic(0.0, 1.0))
    }
}

constructors! {
    /// The Gumbel distribution of maxima, with mode `mu` and scale `beta`.
    Gumbel(mu, beta);
    with_beta_mu(beta, mu) => Gumbel(mu, beta);
}

impl Family<2> for Gumbel {
    const NAME: &str = "Gumbel";
    const PARAMETERS: [Parameter; 2] = [Parameter::real("mu"), Parameter::positive("beta")];

    fn log_density(&self, x: &Expr, [mu, beta]: &[Expr; 2]) -> Expr {
        let z = (mu - x) / beta;
        &z - exp(&z) - ln(beta)
    }

    fn tails(&self, x: &Expr, [mu, beta]: &[Expr; 2]) -> Option<Tails> {
        Some(Tails::from_log_hazard((mu - x) / beta).mirrored())
    }

    fn quantile(&self, p: f64, [mu, beta]: [f64; 2]) -> Option<f64> {
        Some(mu - beta * (-p.ln()).ln())
    }

    fn moments(&self, [mu, beta]: [f64; 2]) -> Option<(f64, f64)> {
        Some((mu + EULER_GAMMA * beta, beta * PI / 6f64.sqrt()))
    }
}

constructors! {
    /// The Weibull distribution, whose survival function is `exp(-(x / scale)^shape)`.
    Weibull(shape, scale);
    with_scale_shape(scale, shape) => Weibull(shape, scale);
    /// `alpha` is the shape, and `beta` is the scale.
    with_alpha_beta(alpha, beta) => Weibull(alpha, beta);
}

impl Family<2> for Weibull {
    const NAME: &str = "Weibull";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("shape"), Parameter::positive("scale")];

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [shape, scale]: &[Expr; 2]) -> Expr {
        let ln_z = ln(x) - ln(scale);
        ln(shape) - ln(scale) + weighted(shape - 1.0, &ln_z) - exp(shape * ln_z)
    }

    fn tails(&self, x: &Expr, [shape, scale]: &[Expr; 2]) -> Option<Tails> {
        Some(Tails::from_log_hazard(shape * (ln(x) - ln(scale))))
    }

    fn quantile(&self, p: f64, [shape, scale]: [f64; 2]) -> Option<f64> {
        Some(scale * (-(-p).ln_1p()).powf(1.0 / shape))
    }

    fn moments(&self, [shape, scale]: [f64; 2]) -> Option<(f64, f64)> {
        let [ln_first_moment, ln_second_moment] =
            [1.0, 2.0].map(|order| ln_gamma(1.0 + order / shape));
        let mean = scale * ln_first_moment.exp();
        Some((
            mean,
            mean * (ln_second_moment - 2.0 * ln_first_moment).exp_m1().sqrt(),
        ))
    }
}

constructors! {
    /// The Pareto distribution, with tail index `alpha` and minimum `m`.
    Pareto(alpha, m);
    with_alpha_m(alpha, m) => Pareto(alpha, m);
}

impl Family<2> for Pareto {
    const NAME: &str = "Pareto";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("alpha"), Parameter::positive("m")];

    fn support(&self, [_, m]: &[Expr; 2]) -> Support {
        Support::at_least(m)
    }

    fn log_density(&self, x: &Expr, [alpha, m]: &[Expr; 2]) -> Expr {
        ln(alpha) - ln(x) - alpha * ln_ratio(x, m)
    }

    fn tails(&self, x: &Expr, [alpha, m]: &[Expr; 2]) -> Option<Tails> {
        Some(Tails::from_log_survival(-alpha * ln_ratio(x, m)))
    }

    fn quantile(&self, p: f64, [alpha, m]: [f64; 2]) -> Option<f64> {
        Some(m * (-(-p).ln_1p() / alpha).exp())
    }

    fn moments(&self, [alpha, m]: [f64; 2]) -> Option<(f64, f64)> {
        let mean_excess = m / (alpha - 1.0).max(0.0);
        Some((
            alpha * mean_excess,
            mean_excess * (alpha / (alpha - 2.0).max(0.0)).sqrt(),
        ))
    }
}
