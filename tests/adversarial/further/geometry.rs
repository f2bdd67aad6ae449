//! Plateaus, ridges, funnels, underflow and boundaries.

use libm::lgamma;
use priory::Result;
use priory::prelude::*;

use super::regression::Regression;
use super::{generate_noise, simulate_normal};
use crate::case::Posterior;
use crate::criterion::Check;
use crate::exact::{Quadrature, logistic, midpoints, normal_log_density};

/// A dose-response curve with a weak effect. A midpoint beyond the doses on either side gives a
/// flat curve, and hence a plateau on which `effect` is not identified.
pub fn build_dose_response_plateau() -> Result<Posterior> {
    let x = midpoints(-3.0, 3.0, 24);
    let y = simulate_normal(24, 0.4, 12, |index| {
        2.0 + 0.6 * logistic(3.0 * (x[index] - 1.0))
    });
    let model = model! {
        baseline ~ Normal(0, 10);
        effect ~ Normal(0, 10);
        midpoint ~ Normal(0, 10);
        y ~ Normal(baseline + effect * sigmoid(3 * (x - midpoint)), 0.4) observed;
    }?;
    let exact = Quadrature::new([midpoints(-60.0, 60.0, 6000)], |[midpoint]| {
        let regression = Regression::fit([10.0, 10.0], &y, |index| {
            ([1.0, logistic(3.0 * (x[index] - midpoint))], 0.4)
        });
        normal_log_density(midpoint, 0.0, 10.0) + regression.log_evidence
    });
    let checks = [
        Check::above(
            "midpoint",
            6.0,
            exact.probability(|[midpoint]| midpoint > 6.0),
        ),
        Check::below(
            "midpoint",
            -6.0,
            exact.probability(|[midpoint]| midpoint < -6.0),
        ),
        Check::between(
            "midpoint",
            -3.0,
            3.0,
            exact.probability(|[midpoint]| midpoint.abs() < 3.0),
        ),
    ];
    Ok(Posterior::new(model, 3, checks)
        .with_data("x", &x)
        .with_data("y", &y))
}

/// A saturation curve observed only in its nearly linear phase. The data fix the product of the
/// rate and the asymptote, which gives a long, thin, curved tail.
pub fn build_saturation_ridge() -> Result<Posterior> {
    let t: [f64; 6] = [1.0, 2.0, 3.0, 4.0, 5.0, 7.0];
    let y = [2.4, 3.6, 6.3, 7.0, 8.9, 10.9];
    let model = model! {
        asymptote ~ Normal(0, 200);
        log_rate ~ Normal(-1, 2);
        y ~ Normal(asymptote * (1 - exp(-exp(log_rate) * t)), 0.7) observed;
    }?;
    let exact = Quadrature::new([midpoints(-14.0, 10.0, 4800)], |[log_rate]| {
        let regression = Regression::fit([200.0], &y, |index| {
            ([-(-log_rate.exp() * t[index]).exp_m1()], 0.7)
        });
        normal_log_density(log_rate, -1.0, 2.0) + regression.log_evidence
    });
    let checks = [
        Check::below(
            "log_rate",
            -3.5,
            exact.probability(|[log_rate]| log_rate < -3.5),
        ),
        Check::below(
            "log_rate",
            -4.5,
            exact.probability(|[log_rate]| log_rate < -4.5),
        ),
        exact.build_check("log_rate", |[log_rate]| log_rate),
    ];
    Ok(Posterior::new(model, 2, checks)
        .with_data("t", &t)
        .with_data("y", &y))
}

/// A meta-analysis whose standard errors span a factor of 50, with a long left tail in `log_tau`.
pub fn build_unbalanced_funnel() -> Result<Posterior> {
    let se: Vec<f64> = midpoints(-3.0, 1.0, 60).into_iter().map(f64::exp).collect();
    let noise = generate_noise(60, 18);
    let y = simulate_normal(60, 0.06, 17, |index| 1.0 + se[index] * noise[index]);
    let model = model! {
        mu ~ Normal(0, 5);
        log_tau ~ Normal(-2, 2);
        theta[60] ~ Normal(mu, exp(log_tau));
        y ~ Normal(theta, se) observed;
    }?;
    let condition_on =
        |log_tau: f64| Regression::fit([5.0], &y, |index| ([1.0], se[index].hypot(log_tau.exp())));
    let exact = Quadrature::new([midpoints(-16.0, 4.0, 2000)], |[log_tau]| {
        normal_log_density(log_tau, -2.0, 2.0) + condition_on(log_tau).log_evidence
    });
    let checks = [
        Check::below(
            "log_tau",
            -5.0,
            exact.probability(|[log_tau]| log_tau < -5.0),
        ),
        exact.build_check("log_tau", |[log_tau]| log_tau),
        exact.build_marginal_check("mu", |[log_tau]| condition_on(log_tau).moments(0)),
    ];
    Ok(Posterior::new(model, 62, checks)
        .with_data("y", &y)
        .with_data("se", &se))
}

/// A sparse Dirichlet prior with empty categories, whose probabilities span hundreds of decades.
pub fn build_sparse_dirichlet() -> Result<Posterior> {
    let y = [40.0, 0.0, 25.0, 0.0, 0.0, 10.0];
    let model = model! { p[6] ~ Dirichlet(0.005); y ~ Multinomial(75, p) observed }?;
    // An empty category is Beta(a, b), whose CDF for small x is x^a / (a B(a, b)).
    let total = 75.03_f64;
    let cdf =
        |x: f64| (0.005 * x.ln() + lgamma(total) - lgamma(1.005) - lgamma(total - 0.005)).exp();
    let first_mean = 40.005 / total;
    let first_variance = first_mean * (1.0 - first_mean) / (total + 1.0);
    let checks = [
        Check::below("p[1]", 1e-100, cdf(1e-100)),
        Check::above("p[4]", 1e-10, 1.0 - cdf(1e-10)),
        Check::moments("p[0]", first_mean, first_variance.sqrt()),
    ];
    Ok(Posterior::new(model, 5, checks).with_data("y", &y))
}

/// Uniform errors of unknown center and width. The support is a wedge with the mode at its vertex.
pub fn build_uniform_tolerance() -> Result<Posterior> {
    let y = [61.2, 63.9, 62.4, 60.7, 64.3, 61.8, 63.1, 62.9];
    let model = model! {
        center ~ Uniform(0, 100);
        half_width ~ Exponential(0.5);
        y ~ Uniform(center - half_width, center + half_width) observed;
    }?;
    // The data have midrange 62.5 and range 3.6. Given `half_width`, `center` is uniform.
    let compute_length = |half_width: f64| 2.0 * half_width - 3.6;
    let exact = Quadrature::new([midpoints(1.8, 21.8, 10_000)], |[half_width]| {
        compute_length(half_width).ln() - 8.0 * half_width.ln() - 0.5 * half_width
    });
    let checks = [
        Check::above(
            "half_width",
            3.0,
            exact.probability(|[half_width]| half_width > 3.0),
        ),
        Check::below(
            "half_width",
            2.0,
            exact.probability(|[half_width]| half_width < 2.0),
        ),
        exact.build_marginal_check("center", |[half_width]| {
            (62.5, compute_length(half_width).powi(2) / 12.0)
        }),
    ];
    Ok(Posterior::new(model, 2, checks).with_data("y", &y))
}
