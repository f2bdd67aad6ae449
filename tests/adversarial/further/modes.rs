//! Separated modes of unequal width and mass.

use std::f64::consts::TAU;

use nalgebra::{DMatrix, DVector};
use priory::Result;
use priory::prelude::*;

use super::regression::Regression;
use super::simulate_normal;
use crate::case::Posterior;
use crate::criterion::Check;
use crate::exact::{Quadrature, midpoints, normal_log_density, sum_over_pairs};

/// A robust consensus value. Three precise laboratories disagree with seven imprecise ones, which
/// gives a narrow mode with 6% of the mass.
pub fn build_discordant_laboratories() -> Result<Posterior> {
    let y = [10.02, 9.97, 10.05, 24.1, 26.0, 25.2, 27.3, 23.4, 25.6, 24.8];
    let se = [0.05, 0.05, 0.05, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
    let model = model! { mu ~ Normal(0, 50); y ~ Cauchy(mu, se) observed }?;
    let exact = Quadrature::new([midpoints(-20.0, 60.0, 40_000)], |[mu]| {
        normal_log_density(mu, 0.0, 50.0)
            - sum_over_pairs(&y, &se, |y, se| ((y - mu) / se).powi(2).ln_1p())
    });
    let checks = [
        Check::below("mu", 15.0, exact.probability(|[mu]| mu < 15.0)),
        Check::above("mu", 25.0, exact.probability(|[mu]| mu > 25.0)),
    ];
    Ok(Posterior::new(model, 1, checks)
        .with_data("y", &y)
        .with_data("se", &se))
}

/// A sinusoid observed at nearly regular times. Its frequency has two aliases with unequal masses.
pub fn build_aliased_frequency() -> Result<Posterior> {
    let t = simulate_normal(40, 0.018, 1, |index| index as f64);
    let y = simulate_normal(40, 0.5, 2, |index| {
        1.5 * (TAU * 0.23 * t[index] + 0.8).sin()
    });
    let model = model! {
        frequency ~ Uniform(0, 1.5);
        a ~ Normal(0, 2);
        b ~ Normal(0, 2);
        let phase = TAU * frequency * t;
        y ~ Normal(a * sin(phase) + b * cos(phase), 0.5) observed;
    }?;
    let condition_on = |frequency: f64| {
        Regression::fit([2.0, 2.0], &y, |index| {
            let phase = TAU * frequency * t[index];
            ([phase.sin(), phase.cos()], 0.5)
        })
    };
    let exact = Quadrature::new([midpoints(0.0, 1.5, 7500)], |[frequency]| {
        condition_on(frequency).log_evidence
    });
    let check_band = |lower: f64, upper: f64| {
        let probability = exact.probability(|[frequency]| lower < frequency && frequency < upper);
        Check::between("frequency", lower, upper, probability)
    };
    let checks = [
        check_band(0.0, 0.5),
        check_band(0.5, 1.0),
        check_band(1.0, 1.5),
        exact.build_marginal_check("b", |[frequency]| condition_on(frequency).moments(1)),
    ];
    Ok(Posterior::new(model, 3, checks)
        .with_data("t", &t)
        .with_data("y", &y))
}

/// Prior-data conflict. Either the slope is 9 prior sds from 0, or the trend is noise, and each
/// explanation has about half of the mass.
pub fn build_skeptical_slope_prior() -> Result<Posterior> {
    let x = midpoints(-1.0, 1.0, 16);
    let y = simulate_normal(16, 0.3, 10, |index| 1.0 + 9.0 * x[index]);
    let model = model! {
        intercept ~ Normal(0, 10);
        slope ~ Normal(0, 1);
        sigma ~ HalfCauchy(2.5);
        y ~ Normal(intercept + slope * x, sigma) observed;
    }?;
    let condition_on = |log_sigma: f64| {
        Regression::fit([10.0, 1.0], &y, |index| ([1.0, x[index]], log_sigma.exp()))
    };
    let exact = Quadrature::new([midpoints(-4.0, 6.0, 1000)], |[log_sigma]| {
        log_sigma - (log_sigma.exp() / 2.5).powi(2).ln_1p() + condition_on(log_sigma).log_evidence
    });
    let checks = [
        Check::below(
            "sigma",
            1.5,
            exact.probability(|[log_sigma]| log_sigma.exp() < 1.5),
        ),
        exact.build_marginal_check("slope", |[log_sigma]| condition_on(log_sigma).moments(1)),
    ];
    Ok(Posterior::new(model, 3, checks)
        .with_data("x", &x)
        .with_data("y", &y))
}

/// A Gaussian process that explains a fast oscillation either as signal or as noise.
pub fn build_gaussian_process_length() -> Result<Posterior> {
    let x = midpoints(0.0, 10.0, 20);
    let y = simulate_normal(20, 0.05, 11, |index| {
        0.8 * (0.5 * x[index]).sin() + 0.35 * (3.0 * x[index]).sin()
    });
    let model = model! {
        log_length ~ Normal(0, 1.5);
        log_noise ~ Normal(-1.5, 1);
        let signal = exp_quad_cov(x, 1, exp(log_length));
        y ~ MvNormal(0, add_diag(signal, exp(2 * log_noise))) observed;
    }?;
    let response = DVector::<f64>::from_column_slice(&y);
    let axes = [midpoints(-5.0, 8.0, 130), midpoints(-8.0, 2.0, 100)];
    let exact = Quadrature::new(axes, |[log_length, log_noise]| {
        let covariance = DMatrix::<f64>::from_fn(20, 20, |row, column| {
            let distance = (x[row] - x[column]) / log_length.exp();
            (-0.5 * distance * distance).exp() + f64::from(row == column) * (2.0 * log_noise).exp()
        });
        let factor = covariance
            .cholesky()
            .expect("the noise variance is above 1e-7");
        normal_log_density(log_length, 0.0, 1.5) + normal_log_density(log_noise, -1.5, 1.0)
            - 0.5 * (factor.ln_determinant() + factor.solve(&response).dot(&response))
    });
    let checks = [
        Check::above(
            "log_length",
            0.3,
            exact.probability(|[log_length, _]| log_length > 0.3),
        ),
        exact.build_check("log_noise", |[_, log_noise]| log_noise),
    ];
    Ok(Posterior::new(model, 2, checks)
        .with_data("x", &x)
        .with_data("y", &y))
}

/// A weak line at an unknown position in a spectrum. One narrow mode has 79% of the mass, and the
/// remainder is spread over the fluctuations of the noise.
pub fn build_spectral_line_search() -> Result<Posterior> {
    let compute_profile = |offset: f64| (-0.5 * offset * offset).exp();
    let x = midpoints(0.0, 200.0, 200);
    let y = simulate_normal(200, 1.0, 13, |index| {
        10.0 + 1.5 * compute_profile(x[index] - 143.3)
    });
    let model = model! {
        background ~ Normal(0, 20);
        amplitude ~ Normal(0, 5);
        position ~ Uniform(0, 200);
        y ~ Normal(background + amplitude * exp(-0.5 * square(x - position)), 1) observed;
    }?;
    let condition_on = |position: f64| {
        Regression::fit([20.0, 5.0], &y, |index| {
            ([1.0, compute_profile(x[index] - position)], 1.0)
        })
    };
    let exact = Quadrature::new([midpoints(0.0, 200.0, 4000)], |[position]| {
        condition_on(position).log_evidence
    });
    let line_mass = exact.probability(|[position]| 141.0 < position && position < 146.0);
    let checks = [
        Check::between("position", 141.0, 146.0, line_mass),
        Check::below(
            "position",
            100.0,
            exact.probability(|[position]| position < 100.0),
        ),
        exact.build_marginal_check("background", |[position]| condition_on(position).moments(0)),
    ];
    Ok(Posterior::new(model, 3, checks)
        .with_data("x", &x)
        .with_data("y", &y))
}
