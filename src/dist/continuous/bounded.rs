//! The families on a bounded interval.

use std::f64::consts::LN_2;

use crate::Rng;
use crate::dist::family::constructors;
use crate::dist::flat::{uniform_quantile, uniform_tails};
use crate::dist::special::beta_tails;
use crate::dist::stable::{beta_saddle, is_small, ln_beta, select_by_magnitude};
use crate::dist::tails::NEGLIGIBLE_LOG_HAZARD;
use crate::dist::{Dist, Family, Parameter, Tails};
use crate::expr::{Expr, equal, less, less_equal, ln, ln_1p, logit, min, select, square, weighted};
use crate::math::special::{beta_quantile, ln_1m_exp};
use crate::math::variates;
use crate::transform::Support;

constructors! {
    /// The uniform distribution from `lower` to `upper`.
    Uniform(lower, upper);
    with_lower_upper(lower, upper) => Uniform(lower, upper);
}

impl Family<2> for Uniform {
    const NAME: &str = "Uniform";
    const PARAMETERS: [Parameter; 2] = [
        Parameter::real("lower"),
        Parameter::real("upper").above("lower"),
    ];

    fn support(&self, [lower, upper]: &[Expr; 2]) -> Support {
        Support::between(lower, upper)
    }

    fn log_density(&self, _: &Expr, [lower, upper]: &[Expr; 2]) -> Expr {
        -ln(upper - lower)
    }

    fn tails(&self, x: &Expr, [lower, upper]: &[Expr; 2]) -> Option<Tails> {
        Some(uniform_tails(x, lower, upper))
    }

    fn quantile(&self, p: f64, [lower, upper]: [f64; 2]) -> Option<f64> {
        Some(uniform_quantile(p, lower, upper))
    }

    fn moments(&self, [lower, upper]: [f64; 2]) -> Option<(f64, f64)> {
        Some((lower.midpoint(upper), (upper - lower) / 12f64.sqrt()))
    }
}

constructors! {
    /// The beta distribution, with mean `alpha / (alpha + beta)`.
    Beta(alpha, beta);
    with_alpha_beta(alpha, beta) => Beta(alpha, beta);
    /// `mu` is the mean, and `nu` is the concentration `alpha + beta`.
    with_mu_nu(mu, nu) => Beta(&mu * &nu, (1.0 - &mu) * &nu)
        .with_checks([(Parameter::probability("mu"), mu), (Parameter::positive("nu"), nu)]);
    /// `mu` is the mean. `sigma` is the standard deviation, and must be below `sqrt(mu (1 - mu))`.
    with_mu_sigma(mu, sigma) => {
        let nu = &mu * (1.0 - &mu) / square(&sigma) - 1.0;
        Beta(&mu * &nu, (1.0 - &mu) * &nu).with_checks([
            (Parameter::positive("mu (1 - mu) / sigma^2 - 1"), nu),
            (Parameter::probability("mu"), mu),
            (Parameter::positive("sigma"), sigma),
        ])
    };
}

impl Family<2> for Beta {
    const NAME: &str = "Beta";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("alpha"), Parameter::positive("beta")];

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::between(0.0, 1.0)
    }

    fn log_density(&self, x: &Expr, [a, b]: &[Expr; 2]) -> Expr {
        let ln_x = ln(x);
        let ln_complement_x = ln_1p(-x);
        let direct = weighted(a - 1.0, &ln_x) + weighted(b - 1.0, &ln_complement_x) - ln_beta(a, b);
        if is_small(a) || is_small(b) {
            return direct;
        }
        select_by_magnitude(&min(a, b), direct, || {
            let ln_product = &ln_x + &ln_complement_x;
            select(
                equal(&ln_product, f64::NEG_INFINITY),
                f64::NEG_INFINITY,
                beta_saddle(a, b, &ln_x, &ln_complement_x) - &ln_product,
            )
        })
    }

    fn tails(&self, x: &Expr, [a, b]: &[Expr; 2]) -> Option<Tails> {
        Some(beta_tails(a, b, &logit(x)))
    }

    fn quantile(&self, p: f64, [a, b]: [f64; 2]) -> Option<f64> {
        Some(beta_quantile(a, b, p))
    }

    fn draw(&self, rng: &mut Rng, [a, b]: [f64; 2]) -> Option<f64> {
        Some(variates::beta(rng, a, b))
    }

    fn moments(&self, [a, b]: [f64; 2]) -> Option<(f64, f64)> {
        let n = a + b;
        Some((a / n, (a / n * (b / n) / (n + 1.0)).sqrt()))
    }
}

constructors! {
    /// The Kumaraswamy distribution on 0 to 1, whose survival function is `(1 - x^a)^b`.
    Kumaraswamy(a, b);
    with_a_b(a, b) => Kumaraswamy(a, b);
}

impl Family<2> for Kumaraswamy {
    const NAME: &str = "Kumaraswamy";
    const PARAMETERS: [Parameter; 2] = [Parameter::positive("a"), Parameter::positive("b")];

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::between(0.0, 1.0)
    }

    fn log_density(&self, x: &Expr, [a, b]: &[Expr; 2]) -> Expr {
        ln(a)
            + ln(b)
            + weighted(a - 1.0, ln(x))
            + weighted(b - 1.0, Tails::from_log_cdf(a * ln(x)).above)
    }

    fn tails(&self, x: &Expr, [a, b]: &[Expr; 2]) -> Option<Tails> {
        let Tails {
            below: ln_power,
            above: ln_complement,
        } = Tails::from_log_cdf(a * ln(x));
        Some(Tails::from_log_hazard(
            ln(b)
                + select(
                    less(&ln_power, NEGLIGIBLE_LOG_HAZARD),
                    &ln_power,
                    ln(-ln_complement),
                ),
        ))
    }

    fn quantile(&self, p: f64, [a, b]: [f64; 2]) -> Option<f64> {
        Some((ln_1m_exp((-p).ln_1p() / b) / a).exp())
    }

    fn moments(&self, [a, b]: [f64; 2]) -> Option<(f64, f64)> {
        let [ln_first_moment, ln_second_moment] =
            [1.0, 2.0].map(|order| b.ln() + crate::math::special::ln_beta(1.0 + order / a, b));
        Some((
            ln_first_moment.exp(),
            ln_first_moment.exp() * (ln_second_moment - 2.0 * ln_first_moment).exp_m1().sqrt(),
        ))
    }
}

constructors! {
    /// The triangular distribution from `lower` to `upper`, with mode `c`.
    Triangular(lower, upper, c) => Dist::new(Triangular {}, [lower, upper.clone(), c.clone()])
        .with_checks([(Parameter::real("c").at_most("upper"), c)]);
    with_c_lower_upper(c, lower, upper) => Triangular(lower, upper, c);
}

impl Family<3> for Triangular {
    const NAME: &str = "Triangular";
    const PARAMETERS: [Parameter; 3] = [
        Parameter::real("lower"),
        Parameter::real("upper").above("lower"),
        Parameter::real("c").at_least("lower"),
    ];

    fn support(&self, [lower, upper, _]: &[Expr; 3]) -> Support {
        Support::between(lower, upper)
    }

    fn log_density(&self, x: &Expr, [lower, upper, c]: &[Expr; 3]) -> Expr {
        let relative_density = select(
            is_left_of_mode(x, upper, c),
            (x - lower) / (c - lower),
            (upper - x) / (upper - c),
        );
        LN_2 + ln(relative_density) - ln(upper - lower)
    }

    fn tails(&self, x: &Expr, [lower, upper, c]: &[Expr; 3]) -> Option<Tails> {
        // The tail that contains the mode is the sum of a triangle and a trapezoid, which avoids a
        // subtraction.
        let tails_from = |near_bound: &Expr, far_bound: &Expr| {
            let relative_density = (x - near_bound) / (c - near_bound);
            let length = far_bound - near_bound;
            let mode_tail_probability =
                ((far_bound - c) + (c - x) * (1.0 + &relative_density)) / &length;
            Tails {
                below: ln(relative_density) + ln((x - near_bound) / length),
                above: ln(mode_tail_probability),
            }
        };
        Some(Tails::select(
            &is_left_of_mode(x, upper, c),
            tails_from(lower, upper),
            tails_from(upper, lower).mirrored(),
        ))
    }

    fn quantile(&self, p: f64, [lower, upper, c]: [f64; 3]) -> Option<f64> {
        let length = upper - lower;
        let left_fraction = (c - lower) / length;
        let right_fraction = (upper - c) / length;
        if p < left_fraction {
            return Some(lower + length * (p * left_fraction).sqrt());
        }
        // The root is rationalized, which avoids cancellation when it is near `lower`.
        let denominator = 1.0 + ((1.0 - p) * right_fraction).sqrt();
        Some(lower + length * (left_fraction + p * right_fraction) / denominator)
    }

    fn moments(&self, [lower, upper, c]: [f64; 3]) -> Option<(f64, f64)> {
        let length = upper - lower;
        let left_fraction = (c - lower) / length;
        Some((
            lower + length * (1.0 + left_fraction) / 3.0,
            length * ((1.0 - left_fraction + left_fraction * left_fraction) / 18.0).sqrt(),
        ))
    }
}

/// 1 where `x` is on the increasing side of a triangular density with mode `c`.
fn is_left_of_mode(x: &Expr, upper: &Expr, c: &Expr) -> Expr {
    select(less_equal(upper, c), 1.0, less(x, c))
}
