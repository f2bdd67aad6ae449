//! Exact or approximate symmetries of the likelihood, whose modes have unequal masses.

use std::array;
use std::f64::consts::{FRAC_PI_2, PI, TAU};

use priory::Result;
use priory::prelude::*;

use super::{generate_noise, simulate_normal};
use crate::case::Posterior;
use crate::criterion::Check;
use crate::exact::{
    NormalMean, Quadrature, midpoints, normal_log_density, sum_over, sum_over_pairs,
};

/// A tuning curve with period pi. The smaller of its two modes wraps around at pi.
pub fn build_orientation_tuning() -> Result<Posterior> {
    let angle = midpoints(0.0, TAU, 24);
    let y = simulate_normal(24, 0.5, 3, |index| {
        5.0 + 2.0 * (2.0 * (angle[index] - 3.16)).cos()
    });
    let model = model! {
        preferred ~ VonMises(0.5, 1);
        amplitude ~ HalfNormal(3);
        baseline ~ Normal(0, 10);
        y ~ Normal(baseline + amplitude * cos(2 * (angle - preferred)), 0.5) observed;
    }?;
    let axes = [midpoints(-PI, PI, 2000), midpoints(0.0, 5.0, 50)];
    let exact = Quadrature::new(axes, |[preferred, amplitude]| {
        let residuals: [f64; 24] =
            array::from_fn(|index| y[index] - amplitude * (2.0 * (angle[index] - preferred)).cos());
        (preferred - 0.5).cos()
            + normal_log_density(amplitude, 0.0, 3.0)
            + NormalMean::new(&residuals, 0.5, 10.0).log_evidence
    });
    let checks = [
        Check::below(
            "preferred",
            -FRAC_PI_2,
            exact.probability(|[preferred, _]| preferred < -FRAC_PI_2),
        ),
        Check::above(
            "preferred",
            FRAC_PI_2,
            exact.probability(|[preferred, _]| preferred > FRAC_PI_2),
        ),
        exact.build_check("amplitude", |[_, amplitude]| amplitude),
    ];
    Ok(Posterior::new(model, 3, checks)
        .with_data("angle", &angle)
        .with_data("y", &y))
}

/// A one-factor model. Negating all 62 latents gives a mode with 10% of the mass.
pub fn build_factor_sign() -> Result<Posterior> {
    let true_score = generate_noise(60, 4);
    let x = simulate_normal(60, 0.5, 5, |index| 1.2 * true_score[index]);
    let y = simulate_normal(60, 0.5, 6, |index| 0.8 * true_score[index]);
    let model = model! {
        loading[2] ~ Normal(0.5, 1);
        score[60] ~ Normal(0, 1);
        x ~ Normal(loading[0] * score, 0.5) observed;
        y ~ Normal(loading[1] * score, 0.5) observed;
    }?;
    let axis = midpoints(-3.0, 3.0, 300);
    let exact = Quadrature::new([axis.clone(), axis], |[first, second]| {
        // With the scores integrated out, the likelihood factorizes as p(x) p(y | x).
        let x_variance = first * first + 0.25;
        let slope = first * second / x_variance;
        let y_variance = 0.25 + 0.25 * second * second / x_variance;
        normal_log_density(first, 0.5, 1.0) + normal_log_density(second, 0.5, 1.0)
            - 30.0 * (x_variance * y_variance).ln()
            - 0.5
                * sum_over_pairs(&x, &y, |x, y| {
                    x * x / x_variance + (y - slope * x).powi(2) / y_variance
                })
    });
    let checks = [
        Check::below(
            "loading[0]",
            0.0,
            exact.probability(|[first, _]| first < 0.0),
        ),
        Check::above(
            "loading[1]",
            0.8,
            exact.probability(|[_, second]| second > 0.8),
        ),
    ];
    Ok(Posterior::new(model, 62, checks)
        .with_data("x", &x)
        .with_data("y", &y))
}

/// A position from its distances to nearly collinear anchors. The reflection has 10% of the mass.
pub fn build_mirror_position() -> Result<Posterior> {
    let anchor_east = [0.0, 10.0, 20.0, 30.0, 40.0];
    let anchor_north = [0.0, 0.1, -0.05, 0.125, 0.0];
    let compute_distance = |index: usize, east: f64, north: f64| {
        f64::hypot(east - anchor_east[index], north - anchor_north[index])
    };
    let y = simulate_normal(5, 0.2, 7, |index| compute_distance(index, 17.0, 12.0));
    let model = model! {
        east ~ Normal(0, 30);
        north ~ Normal(0, 30);
        y ~ Normal(sqrt(square(east - anchor_east) + square(north - anchor_north)), 0.2) observed;
    }?;
    let axes = [midpoints(14.0, 20.0, 120), midpoints(-15.0, 15.0, 600)];
    let exact = Quadrature::new(axes, |[east, north]| {
        let log_likelihood: f64 = (0..y.len())
            .map(|index| normal_log_density(y[index], compute_distance(index, east, north), 0.2))
            .sum();
        normal_log_density(east, 0.0, 30.0) + normal_log_density(north, 0.0, 30.0) + log_likelihood
    });
    let checks = [
        Check::below("north", 0.0, exact.probability(|[_, north]| north < 0.0)),
        exact.build_check("east", |[east, _]| east),
    ];
    Ok(Posterior::new(model, 2, checks)
        .with_data("anchor_east", &anchor_east)
        .with_data("anchor_north", &anchor_north)
        .with_data("y", &y))
}

/// A one-compartment model of an oral dose. Exchanging the absorption and elimination rates, with a
/// change of volume, leaves the concentrations unchanged.
pub fn build_flip_flop_kinetics() -> Result<Posterior> {
    let t = [0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0];
    let compute_log_amount = |absorption: f64, elimination: f64, t: f64| {
        let difference = (-elimination * t).exp() - (-absorption * t).exp();
        (absorption / (absorption - elimination) * difference).ln()
    };
    let y = simulate_normal(10, 0.1, 8, |index| {
        compute_log_amount(1.2, 0.2, t[index]) - 0.5
    });
    let model = model! {
        log_absorption ~ Normal(0, 1.5);
        log_elimination ~ Normal(-1, 1.5);
        log_volume ~ Normal(0, 2);
        let absorption = exp(log_absorption);
        let elimination = exp(log_elimination);
        let difference = exp(-elimination * t) - exp(-absorption * t);
        let amount = absorption / (absorption - elimination) * difference;
        y ~ Normal(ln(amount) - log_volume, 0.1) observed;
    }?;
    // The axes are offset, because equal rates give 0 / 0.
    let axes = [midpoints(-3.0, 2.0, 500), midpoints(-3.005, 1.995, 500)];
    let exact = Quadrature::new(axes, |[log_absorption, log_elimination]| {
        let residuals: [f64; 10] = array::from_fn(|index| {
            compute_log_amount(log_absorption.exp(), log_elimination.exp(), t[index]) - y[index]
        });
        normal_log_density(log_absorption, 0.0, 1.5)
            + normal_log_density(log_elimination, -1.0, 1.5)
            + NormalMean::new(&residuals, 0.1, 2.0).log_evidence
    });
    let checks = [
        Check::below(
            "log_absorption",
            -0.7,
            exact.probability(|[log_rate, _]| log_rate < -0.7),
        ),
        Check::above(
            "log_absorption",
            0.2,
            exact.probability(|[log_rate, _]| log_rate > 0.2),
        ),
    ];
    Ok(Posterior::new(model, 3, checks)
        .with_data("t", &t)
        .with_data("y", &y))
}

/// A mixture with known, unequal weights. The mode with exchanged labels has 8% of the mass.
pub fn build_swapped_components() -> Result<Posterior> {
    let y = simulate_normal(40, 1.0, 9, |index| if index < 17 { 12.0 } else { 20.0 });
    let model = model! {
        mu[2] ~ Normal(0, 20);
        y ~ Mixture([0.4, 0.6], Normal(mu, 1)) observed;
    }?;
    let axis = midpoints(8.0, 24.0, 200);
    let exact = Quadrature::new([axis.clone(), axis], |[first, second]| {
        let log_likelihood = sum_over(&y, |y| {
            let compute_density = |mu: f64| (-0.5 * (y - mu).powi(2)).exp();
            (0.4 * compute_density(first) + 0.6 * compute_density(second)).ln()
        });
        normal_log_density(first, 0.0, 20.0)
            + normal_log_density(second, 0.0, 20.0)
            + log_likelihood
    });
    let checks = [
        Check::above("mu[0]", 16.0, exact.probability(|[first, _]| first > 16.0)),
        Check::below("mu[0]", 12.0, exact.probability(|[first, _]| first < 12.0)),
    ];
    Ok(Posterior::new(model, 2, checks).with_data("y", &y))
}
