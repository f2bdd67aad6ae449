//! Discrete structure, as explicit latents or summed out.

use std::array;

use libm::lgamma;
use priory::Result;
use priory::prelude::*;

use super::regression::Regression;
use super::{generate_noise, simulate_normal};
use crate::case::Posterior;
use crate::criterion::Check;
use crate::exact::{NormalMean, Quadrature, midpoints, normal_cdf, normal_log_density, sum_over};

/// The integers from `first` to `last`, as a quadrature axis or as data.
fn list_integers(first: u32, last: u32) -> Vec<f64> {
    (first..=last).map(f64::from).collect()
}

/// Variable selection with two nearly collinear predictors, either of which explains the data.
pub fn build_collinear_selection() -> Result<Posterior> {
    let noise = generate_noise(160, 14);
    let x: Vec<[f64; 4]> = (0..40)
        .map(|row: usize| {
            [
                noise[row],
                noise[row] + 0.08 * noise[40 + row],
                noise[80 + row],
                noise[120 + row],
            ]
        })
        .collect();
    let y = simulate_normal(40, 0.5, 15, |row| 3.0 * x[row][0] + 0.3 * x[row][2]);
    let model = model! {
        z[4] ~ Bernoulli(0.3);
        beta[4] ~ Normal(0, 10);
        sigma ~ HalfNormal(2);
        y ~ Normal(dot(x, z * beta), sigma) observed;
    }?;
    // The bits of `subset` are the indicators.
    let is_included = |subset: f64, column: usize| ((subset as u32) >> column) & 1 == 1;
    let axes = [list_integers(0, 15), midpoints(-2.0, 2.0, 200)];
    let exact = Quadrature::new(axes, |[subset, log_sigma]| {
        let prior_sds: [f64; 4] =
            array::from_fn(|column| 10.0 * f64::from(is_included(subset, column)));
        f64::from((subset as u32).count_ones()) * (0.3_f64 / 0.7).ln()
            + log_sigma
            + normal_log_density(log_sigma.exp(), 0.0, 2.0)
            + Regression::fit(prior_sds, &y, |row| (x[row], log_sigma.exp())).log_evidence
    });
    let compute_inclusion =
        |column: usize| exact.probability(|[subset, _]| is_included(subset, column));
    let checks = [
        Check::above("z[0]", 0.5, compute_inclusion(0)),
        Check::above("z[1]", 0.5, compute_inclusion(1)),
        Check::above("z[2]", 0.5, compute_inclusion(2)),
        exact.build_check("sigma", |[_, log_sigma]| log_sigma.exp()),
    ];
    Ok(Posterior::new(model, 9, checks)
        .with_data("x", x.as_flattened())
        .with_data("y", &y))
}

/// One change point fitted to counts that rise and then fall. Moving between the two candidates
/// requires both rates to change.
pub fn build_competing_change_points() -> Result<Posterior> {
    let y = [
        3, 5, 4, 2, 4, 6, 3, 4, 5, 3, 14, 11, 15, 12, 16, 13, 12, 14, 15, 11, 13, 16, 12, 14, 13,
        15, 11, 14, 12, 13, 4, 3, 5, 4, 6, 3, 4, 2, 5, 5_u8,
    ]
    .map(f64::from);
    let day = list_integers(0, 39);
    let model = model! {
        change ~ DiscreteUniform(1, 39);
        early ~ Exponential(0.1);
        late ~ Exponential(0.1);
        y ~ Poisson(select(day < change, early, late)) observed;
    }?;
    // Returns the shape and rate of the gamma posterior of a segment's mean.
    let condition_on =
        |counts: &[f64]| (1.0 + counts.iter().sum::<f64>(), 0.1 + counts.len() as f64);
    let compute_log_evidence = |counts: &[f64]| {
        let (shape, rate) = condition_on(counts);
        lgamma(shape) - shape * rate.ln()
    };
    let exact = Quadrature::new([list_integers(1, 39)], |[change]| {
        let (before, after) = y.split_at(change as usize);
        compute_log_evidence(before) + compute_log_evidence(after)
    });
    let checks = [
        Check::above("change", 20.5, exact.probability(|[change]| change > 20.5)),
        exact.build_marginal_check("early", |[change]| {
            let (shape, rate) = condition_on(&y[..change as usize]);
            (shape / rate, shape / (rate * rate))
        }),
    ];
    Ok(Posterior::new(model, 3, checks).with_data("y", &y))
}

/// Binomial counts with an unknown size and probability: the waterbuck data of Raftery (1988). The
/// data fix only their product, so the discrete size must move jointly with the probability.
pub fn build_unknown_population_size() -> Result<Posterior> {
    let y = [53.0, 57.0, 66.0, 67.0, 72.0];
    let model = model! {
        size ~ DiscreteUniform(1, 600);
        p ~ Beta(1, 1);
        y ~ Binomial(size, p) observed;
    }?;
    let total = sum_over(&y, |count| count);
    let exact = Quadrature::new([list_integers(72, 600)], |[size]| {
        sum_over(&y, |count| lgamma(size + 1.0) - lgamma(size - count + 1.0))
            + lgamma(5.0 * size - total + 1.0)
            - lgamma(5.0 * size + 2.0)
    });
    let checks = [
        Check::above("size", 400.5, exact.probability(|[size]| size > 400.5)),
        Check::below("size", 120.5, exact.probability(|[size]| size < 120.5)),
        exact.build_check("size", |[size]| size),
    ];
    Ok(Posterior::new(model, 2, checks).with_data("y", &y))
}

/// An indicator that selects log-normal or exponential lifetimes. The parameters of the unselected
/// family follow their vague priors, far from the values that the data allow.
pub fn build_lifetime_family_choice() -> Result<Posterior> {
    let y = [
        310, 1250, 620, 95, 2100, 480, 870, 150, 1500, 390, 720, 260, 3300, 560, 1010, 205, 640,
        1800, 430, 55_u16,
    ]
    .map(f64::from);
    let model = model! {
        z ~ Bernoulli(0.5);
        log_rate ~ Normal(0, 10);
        mu ~ Normal(0, 10);
        log_sigma ~ Normal(0, 1);
        let log_normal = sum(logp(LogNormal(mu, exp(log_sigma)), y));
        let exponential = sum(logp(Exponential(exp(log_rate)), y));
        potential likelihood = select(z, log_normal, exponential);
    }?;
    let log_y = y.map(f64::ln);
    // `parameter` is `log_sigma` where `z` is 1, and `log_rate` where it is 0.
    let axes = [list_integers(0, 1), midpoints(-15.0, 5.0, 2000)];
    let exact = Quadrature::new(axes, |[z, parameter]| {
        if z > 0.5 {
            normal_log_density(parameter, 0.0, 1.0)
                + NormalMean::new(&log_y, parameter.exp(), 10.0).log_evidence
                - log_y.iter().sum::<f64>()
        } else {
            normal_log_density(parameter, 0.0, 10.0)
                + sum_over(&y, |y| parameter - parameter.exp() * y)
        }
    });
    let log_normal_mass = exact.probability(|[z, _]| z > 0.5);
    let checks = [
        Check::above("z", 0.5, log_normal_mass),
        Check::above("log_rate", 0.0, 0.5 * log_normal_mass),
    ];
    Ok(Posterior::new(model, 4, checks).with_data("y", &y))
}

/// A continuous spike-and-slab prior on 99 means. The slab is 250 times as wide as the spike.
pub fn build_sparse_means() -> Result<Posterior> {
    let signals = [3.0, -2.5, 4.0, 6.0, -5.0, 3.5, -7.0, 8.0];
    let y = simulate_normal(99, 1.0, 16, |index| {
        signals.get(index).copied().unwrap_or(0.0)
    });
    let model = model! {
        share ~ Beta(1, 4);
        theta[99] ~ Mixture([1 - share, share], [Normal(0, 0.02), Normal(0, 5)]);
        y ~ Normal(theta, 1) observed;
    }?;
    let compute_evidence =
        |y: f64, prior_sd: f64| normal_log_density(y, 0.0, prior_sd.hypot(1.0)).exp();
    let compute_marginal = |y: f64, share: f64| {
        (1.0 - share) * compute_evidence(y, 0.02) + share * compute_evidence(y, 5.0)
    };
    let exact = Quadrature::new([midpoints(0.0, 1.0, 1000)], |[share]| {
        3.0 * (1.0 - share).ln() + sum_over(&y, |y| compute_marginal(y, share).ln())
    });
    // The threshold 0.5 is 25 sds of the spike, so only the slab exceeds it.
    let compute_exceedance = |y: f64| {
        let slab = NormalMean::new(&[y], 1.0, 5.0);
        let slab_mass = exact
            .expectation(|[share]| share * compute_evidence(y, 5.0) / compute_marginal(y, share));
        slab_mass * normal_cdf((slab.mean - 0.5) / slab.variance.sqrt())
    };
    let checks = [
        exact.build_check("share", |[share]| share),
        Check::above("theta[0]", 0.5, compute_exceedance(y[0])),
        Check::above("theta[2]", 0.5, compute_exceedance(y[2])),
    ];
    Ok(Posterior::new(model, 100, checks).with_data("y", &y))
}
