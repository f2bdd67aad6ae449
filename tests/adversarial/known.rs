//! Regression cases: posteriors on which the default sampler of version 0.1.0 failed.
//!
//! A model without data has a second case, with the suffix `_observed`. It adds an observation `w`
//! whose log likelihood varies by less than 1e-4, so the exact answers still hold but ancestral
//! sampling cannot replace MCMC. The parameter `w` of such a build function is empty or `[0.0]`.

use std::f64::consts::{PI, TAU};

use priory::Result;
use priory::prelude::*;

use crate::case::{Posterior, register_cases};
use crate::criterion::Check;
use crate::exact::{
    NormalMean, Quadrature, logistic, midpoints, normal_cdf, normal_log_density,
    normal_log_likelihood, sum_over, sum_over_pairs,
};

register_cases! {
    massless_mode => build_massless_mode,
    restart_hides_modes => build_restart_hides_modes,
    restart_discards_main_mode => build_restart_discards_main_mode,
    constant_indicator => build_constant_indicator,
    prior_far_from_data => build_prior_far_from_data,
    mode_lost_in_warmup => build_mode_lost_in_warmup,
    von_mises_boundary_mass => build_von_mises_boundary_mass,
    thin_tail => || build_thin_tail(&[]),
    thin_tail_observed => || build_thin_tail(&[0.0]),
    wide_component => || build_wide_component(&[]),
    wide_component_observed => || build_wide_component(&[0.0]),
    curved_tail => || build_curved_tail(&[]),
    curved_tail_observed => || build_curved_tail(&[0.0]),
    underflow_truncates => || build_underflow_truncates(&[]),
    underflow_truncates_observed => || build_underflow_truncates(&[0.0]),
    missing_mixture => build_missing_mixture,
    bernoulli_zero_probability => build_bernoulli_zero_probability,
    pow_zero_base => build_pow_zero_base,
    sqrt_zero_argument => build_sqrt_zero_argument,
    signed_slope => build_signed_slope,
    zero_sum_funnel => build_zero_sum_funnel,
    kernel_choice => build_kernel_choice,
}

/// Model choice with the indicator summed out. The global mode holds a mass of 1.1e-6.
fn build_massless_mode() -> Result<Posterior> {
    let y = [0.28, -0.28].repeat(10);
    let model = model! {
        b[20] ~ Normal(0, 10);
        let none = sum(logp(Normal(0, 0.1), y));
        let some = sum(logp(Normal(b, 0.1), y));
        potential either = log_add_exp(none, some);
        effect := sigmoid(some - none);
    }?;
    let log_odds =
        normal_log_likelihood(&y, 0.0, 0.1_f64.hypot(10.0)) - normal_log_likelihood(&y, 0.0, 0.1);
    // The region `effect > 0.5` has all but 1e-20 of the mode's mass, and 1e-28 of the prior's.
    let checks = [
        Check::above("effect", 0.5, logistic(log_odds)),
        Check::above("b[0]", 10.0, normal_cdf(-1.0)),
    ];
    Ok(Posterior::new(model, 20, checks).with_data("y", &y))
}

/// The period of a sinusoid. The main mode is one of more than 100, and has a narrow basin.
fn build_restart_hides_modes() -> Result<Posterior> {
    let t: Vec<f64> = (0..300).map(f64::from).collect();
    let y: Vec<f64> = t
        .iter()
        .map(|t| 2.0 * (TAU * t / 7.0).sin() + 0.7 * (t * t * 0.618).sin())
        .collect();
    let model = model! {
        period ~ Uniform(2, 30);
        y ~ Normal(2 * sin(TAU * t / period), 0.5) observed;
    }?;
    let exact = Quadrature::new([midpoints(2.0, 30.0, 56_000)], |[period]| {
        sum_over_pairs(&t, &y, |t, y| {
            -2.0 * (y - 2.0 * (TAU * t / period).sin()).powi(2)
        })
    });
    let checks = [exact.build_check("period", |[period]| period)];
    Ok(Posterior::new(model, 1, checks)
        .with_data("t", &t)
        .with_data("y", &y))
}

/// An indicator of collinear coefficients, whose volume an axis-aligned estimate gets wrong.
fn build_restart_discards_main_mode() -> Result<Posterior> {
    let y = [0.3; 20];
    let model = model! {
        z ~ Bernoulli(0.5);
        a[20] ~ Normal(0, 10);
        b[20] ~ Normal(0, 10);
        y ~ Normal(z * (a + b), 0.1) observed;
    }?;
    let log_odds =
        normal_log_likelihood(&y, 0.0, 200.01_f64.sqrt()) - normal_log_likelihood(&y, 0.0, 0.1);
    let checks = [Check::above("z", 0.5, logistic(log_odds))];
    Ok(Posterior::new(model, 41, checks).with_data("y", &y))
}

/// An indicator with posterior log odds of 212, which cannot leave 0 unless `b` changes with it.
fn build_constant_indicator() -> Result<Posterior> {
    let y = [1.0; 5];
    let model = model! {
        z ~ Bernoulli(0.04);
        b[5] ~ Normal(0, 100);
        y ~ Normal(z * b, 0.1) observed;
    }?;
    let coefficient = NormalMean::new(&y[..1], 0.1, 100.0);
    let log_odds = (0.04_f64 / 0.96).ln() + 5.0 * coefficient.log_evidence
        - normal_log_likelihood(&y, 0.0, 0.1);
    let checks = [
        Check::above("z", 0.5, logistic(log_odds)),
        Check::moments("b[0]", coefficient.mean, coefficient.variance.sqrt()),
    ];
    Ok(Posterior::new(model, 6, checks).with_data("y", &y))
}

/// A normal sample far from the prior, which creates a local mode with a large `sigma` and no mass.
fn build_prior_far_from_data() -> Result<Posterior> {
    let y = [
        98.6, 97.9, 99.1, 98.2, 98.8, 97.5, 98.4, 99.3, 98.0, 98.7, 97.8, 98.9, 98.3, 99.0, 98.1,
    ];
    let model = model! {
        mu ~ Normal(0, 10);
        sigma ~ HalfCauchy(5);
        y ~ Normal(mu, sigma) observed;
    }?;
    let condition_on = |log_sigma: f64| NormalMean::new(&y, log_sigma.exp(), 10.0);
    let exact = Quadrature::new([midpoints(-4.0, 8.0, 2400)], |[log_sigma]| {
        log_sigma - (25.0 + (2.0 * log_sigma).exp()).ln() + condition_on(log_sigma).log_evidence
    });
    let checks = [
        exact.build_marginal_check("mu", |[log_sigma]| condition_on(log_sigma).moments()),
        exact.build_check("sigma", |[log_sigma]| log_sigma.exp()),
    ];
    Ok(Posterior::new(model, 2, checks).with_data("y", &y))
}

/// Builds the checks of a uniform direction `mu`, given von Mises data of concentration `kappa`.
fn build_direction_checks(y: &[f64], kappa: f64) -> [Check; 2] {
    let exact = Quadrature::new([midpoints(-PI, PI, 20_000)], |[mu]| {
        sum_over(y, |y| kappa * (y - mu).cos())
    });
    [
        Check::below("mu", 0.0, exact.probability(|[mu]| mu < 0.0)),
        Check::between(
            "mu",
            0.0,
            3.0,
            exact.probability(|[mu]| 0.0 < mu && mu < 3.0),
        ),
    ]
}

/// A direction with a uniform prior, whose posterior has a mode at each bound.
#[allow(clippy::approx_constant, reason = "3.14 is an observation")]
fn build_mode_lost_in_warmup() -> Result<Posterior> {
    let y = [
        2.3, 2.5, 2.6, 2.7, 2.8, 2.85, 2.9, 2.95, 3.0, 3.0, 3.05, 3.1, 3.1, 3.14, -3.1, -3.0,
        -2.95, -2.9, -2.8, -2.6,
    ];
    let model = model! { mu ~ Uniform(-PI, PI); y ~ VonMises(mu, 6) observed }?;
    Ok(Posterior::new(model, 1, build_direction_checks(&y, 6.0)).with_data("y", &y))
}

/// A von Mises latent whose posterior wraps around at pi.
fn build_von_mises_boundary_mass() -> Result<Posterior> {
    let y = [2.95, 3.133_185, 2.85, -3.0, 3.05, -3.05, 3.0, 3.113_185];
    let model = model! { mu ~ VonMises(0, 0); y ~ VonMises(mu, 20) observed }?;
    Ok(Posterior::new(model, 1, build_direction_checks(&y, 20.0)).with_data("y", &y))
}

/// A narrow ridge at `x > 1.5`, which holds 7% of the mass.
fn build_thin_tail(w: &[f64]) -> Result<Posterior> {
    let model = if w.is_empty() {
        model! { x ~ Normal(0, 1); y ~ Normal(20 * max(x - 1.5, 0), 1) }?
    } else {
        model! {
            x ~ Normal(0, 1);
            y ~ Normal(20 * max(x - 1.5, 0), 1);
            w ~ StudentT(4, y, 1e5) observed(0);
        }?
    };
    let checks = [
        Check::above("x", 1.8, normal_cdf(-1.8)),
        Check::moments("x", 0.0, 1.0),
    ];
    Ok(Posterior::new(model, 2, checks).with_data("w", w))
}

/// A mixture component with 10% of the mass, and 100 times the scale of the other.
fn build_wide_component(w: &[f64]) -> Result<Posterior> {
    let model = if w.is_empty() {
        model! {
            x ~ Mixture([0.9, 0.1], [Normal(0, 1), Normal(0, 100)]);
            other[5] ~ Normal(0, 1);
        }?
    } else {
        model! {
            x ~ Mixture([0.9, 0.1], [Normal(0, 1), Normal(0, 100)]);
            other[5] ~ Normal(0, 1);
            w ~ StudentT(4, x + sum(other), 1e5) observed(0);
        }?
    };
    let survival = |x: f64| 0.9 * normal_cdf(-x) + 0.1 * normal_cdf(-x / 100.0);
    let checks = [
        Check::between("x", -5.0, 5.0, 1.0 - 2.0 * survival(5.0)),
        Check::above("x", 50.0, survival(50.0)),
        Check::below("x", -50.0, survival(50.0)),
    ];
    Ok(Posterior::new(model, 6, checks).with_data("w", w))
}

/// An exponential ridge. Truncating it at `x = 2.3` lowers the sd of `y` from 2.2 to 1.6.
fn build_curved_tail(w: &[f64]) -> Result<Posterior> {
    let model = if w.is_empty() {
        model! { x ~ Normal(0, 1); y ~ Normal(exp(x), 0.5) }?
    } else {
        model! {
            x ~ Normal(0, 1);
            y ~ Normal(exp(x), 0.5);
            w ~ StudentT(4, y, 1e5) observed(0);
        }?
    };
    let checks = [
        Check::above("x", 2.4, normal_cdf(-2.4)),
        Check::above("x", 2.0, normal_cdf(-2.0)),
        Check::moments("x", 0.0, 1.0),
    ];
    Ok(Posterior::new(model, 2, checks).with_data("w", w))
}

/// A vague prior on a precision, half of whose mass is below the smallest positive `f64`.
fn build_underflow_truncates(w: &[f64]) -> Result<Posterior> {
    let model = if w.is_empty() {
        model! { t ~ Gamma(0.001, 0.001); x ~ Normal(mu = 0, tau = t); log_t := ln(t) }?
    } else {
        // `|x|` is typically above 1e100, so `w` must depend on a bounded function of `x`.
        model! {
            t ~ Gamma(0.001, 0.001);
            x ~ Normal(mu = 0, tau = t);
            log_t := ln(t);
            w ~ StudentT(4, x > 0, 1e5) observed(0);
        }?
    };
    // For small t, the gamma CDF is (rate t)^shape / Gamma(1 + shape).
    let cdf = |log_t: f64| (0.001 * (log_t + 0.001_f64.ln()) - libm::lgamma(1.001)).exp();
    let checks = [-800.0, -2000.0, -100.0].map(|log_t| Check::below("log_t", log_t, cdf(log_t)));
    Ok(Posterior::new(model, 2, checks).with_data("w", w))
}

/// A missing value of a mixture. The data have 50 values in each of two clusters, 20 sds apart.
fn build_missing_mixture() -> Result<Posterior> {
    let present: Vec<f64> = (1..=100)
        .map(|index: usize| [200.0, 400.0][index % 2] + 14.0 * (index as f64 * 1.3).sin())
        .collect();
    let mut y = vec![None];
    y.extend(present.iter().copied().map(Some));
    let model = model! {
        mu[2] ~ Normal([200, 400], 50);
        w[2] ~ Dirichlet(1);
        s ~ HalfNormal(20);
        y ~ Mixture(w, Normal(mu, s)) observed;
    }?;
    let checks = [Check::above("y[0]", 300.0, 0.5)];
    Ok(Posterior::new(model, 5, checks).with_data("present", &present))
}

/// A Bernoulli probability that is exactly 0 wherever an indicator is 0.
fn build_bernoulli_zero_probability() -> Result<Posterior> {
    let y = [1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0];
    let model = model! { p ~ Beta(2, 2); z[8] ~ Bernoulli(0.7); y ~ Bernoulli(z * p) observed }?;
    let exact = Quadrature::new([midpoints(0.0, 1.0, 2000)], |[p]| {
        (p * (1.0 - p)).ln() + 3.0 * p.ln() + 5.0 * (1.0 - 0.7 * p).ln()
    });
    let presence = exact.expectation(|[p]| 0.7 * (1.0 - p) / (1.0 - 0.7 * p));
    let checks = [
        exact.build_check("p", |[p]| p),
        Check::above("z[1]", 0.5, presence),
    ];
    Ok(Posterior::new(model, 9, checks).with_data("y", &y))
}

const SPEND: [f64; 8] = [0.0, 0.0, 1.0, 3.0, 0.0, 2.0, 5.0, 0.0];
const SALES: [f64; 8] = [0.1, -0.1, 1.1, 1.9, 1.2, 1.7, 2.5, 1.6];

/// A power whose base depends on a latent, and is 0 in the first two rows.
fn build_pow_zero_base() -> Result<Posterior> {
    let model = model! {
        decay ~ Beta(2, 2);
        exponent ~ Beta(2, 2);
        let stock = scan(0.0, SPEND, |previous, x| x + decay * previous);
        y ~ Normal(pow(stock, exponent), 0.2) observed(SALES);
    }?;
    let axis = midpoints(0.0, 1.0, 300);
    let exact = Quadrature::new([axis.clone(), axis], |[decay, exponent]| {
        let mut log_density = (decay * (1.0 - decay) * exponent * (1.0 - exponent)).ln();
        let mut stock = 0.0_f64;
        for (spend, sales) in SPEND.into_iter().zip(SALES) {
            stock = spend + decay * stock;
            log_density += normal_log_density(sales, stock.powf(exponent), 0.2);
        }
        log_density
    });
    let checks = [
        exact.build_check("exponent", |[_, exponent]| exponent),
        exact.build_check("decay", |[decay, _]| decay),
    ];
    Ok(Posterior::new(model, 2, checks)
        .with_data("spend", &SPEND)
        .with_data("y", &SALES))
}

/// The square root of a latent times data that contain 0.
fn build_sqrt_zero_argument() -> Result<Posterior> {
    let model = model! {
        scale ~ LogNormal(0, 1);
        y ~ Normal(sqrt(scale * SPEND), 0.5) observed(SALES);
    }?;
    let exact = Quadrature::new([midpoints(-6.0, 4.0, 2000)], |[log_scale]| {
        normal_log_density(log_scale, 0.0, 1.0)
            + sum_over_pairs(&SPEND, &SALES, |spend, sales| {
                normal_log_density(sales, (spend * log_scale.exp()).sqrt(), 0.5)
            })
    });
    let checks = [exact.build_check("scale", |[log_scale]| log_scale.exp())];
    Ok(Posterior::new(model, 1, checks)
        .with_data("spend", &SPEND)
        .with_data("y", &SALES))
}

/// A measurement-error model, in which a slope of either sign resembles a hierarchical scale.
fn build_signed_slope() -> Result<Posterior> {
    let x = Normal(0, 1).draws(50, 1)?;
    let noise = Normal(0, 1).draws(50, 2)?;
    let y: Vec<f64> = x
        .iter()
        .zip(&noise)
        .map(|(x, noise)| 0.1 * x + noise)
        .collect();
    let model = model! {
        b ~ Normal(0, 1);
        x_true[50] ~ Normal(0, 1);
        x ~ Normal(x_true, 0.3) observed;
        y ~ Normal(b * x_true, 1) observed;
    }?;
    let exact = Quadrature::new([midpoints(-3.0, 3.0, 1200)], |[b]| {
        normal_log_density(b, 0.0, 1.0)
            + sum_over_pairs(&x, &y, |x, y| {
                let (x_mean, x_variance) = NormalMean::new(&[x], 0.3, 1.0).moments();
                normal_log_density(y, b * x_mean, (1.0 + b * b * x_variance).sqrt())
            })
    });
    let checks = [
        exact.build_check("b", |[b]| b),
        Check::below("b", 0.0, exact.probability(|[b]| b < 0.0)),
    ];
    Ok(Posterior::new(model, 51, checks)
        .with_ess_check("b")
        .with_data("x", &x)
        .with_data("y", &y))
}

/// A funnel between zero-sum effects and their scale.
fn build_zero_sum_funnel() -> Result<Posterior> {
    let y = [0.3, -0.5, 0.1, 0.8, -0.2, 0.0, -0.9, 0.4];
    let model = model! {
        scale ~ HalfNormal(1);
        effect[8] ~ ZeroSumNormal(scale);
        y ~ Normal(effect, 1) observed;
    }?;
    // `y` sums to 0, and its 7 orthonormal contrasts are independent with variance 1 + scale^2.
    let sum_of_squares = sum_over(&y, |y| y * y);
    let exact = Quadrature::new([midpoints(0.0, 8.0, 8000)], |[scale]| {
        let variance = 1.0 + scale * scale;
        -0.5 * (scale * scale + 7.0 * variance.ln() + sum_of_squares / variance)
    });
    let checks = [
        exact.build_check("scale", |[scale]| scale),
        Check::below("scale", 0.05, exact.probability(|[scale]| scale < 0.05)),
    ];
    Ok(Posterior::new(model, 8, checks)
        .with_ess_check("scale")
        .with_data("y", &y))
}

/// A weakly identified truncated skew-normal, on which Metropolis mixes far better than NUTS.
fn build_kernel_choice() -> Result<Posterior> {
    let y = midpoints(0.0, 1.0, 100)
        .into_iter()
        .map(|probability| HalfNormal(1).quantile(probability))
        .collect::<Result<Vec<f64>>>()?;
    let model = model! {
        alpha ~ Normal(0, 4);
        mu ~ StudentT(3, 0.7, 2.5);
        sigma ~ HalfStudentT(3, 2.5);
        y ~ SkewNormal(alpha, mu, sigma).truncated(0, f64::INFINITY) observed;
    }?;
    Ok(Posterior::new(model, 3, Vec::<Check>::new())
        .with_ess_check("alpha")
        .with_data("y", &y))
}
