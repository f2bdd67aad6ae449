//! Numerical edge cases of densities and draws.

use priory::ErrorKind;
use priory::prelude::*;

use crate::common::assert_close;
use crate::{assert_sample_moments, extract_column, log_density};

#[test]
fn normal_truncated_at_twelve_sd_is_exact() {
    for (sign, lower, upper) in [(1.0, 12.0, f64::INFINITY), (-1.0, f64::NEG_INFINITY, -12.0)] {
        let dist = Normal(0, 1).truncated(lower, upper);
        assert_close(log_density(&dist, sign * 12.05), 1.8904844684, 1e-10);
        assert_close(dist.mean().unwrap(), sign * 12.0822141753, 1e-10);
        // The variance is 1 + a m - m^2 for a bound a and a mean m.
        let sd = (1.0 - 12.0822141753f64 * 0.0822141753).sqrt();
        assert_sample_moments(dist.draws(2000, 1).unwrap(), sign * 12.0822141753, sd);
    }
}

#[test]
fn model_truncated_at_a_million_sd_is_exact() -> priory::Result<()> {
    let y: Vec<f64> = (0..200).map(|row| 5.0 + 1e-8 * f64::from(row)).collect();
    let z = 1e6f64;
    let ones = vec![1.0; y.len()];
    // The hazard at z is z + 1 / z, to one part in z^4.
    let excesses = || y.iter().map(|y| y - 5.0);
    let expected: f64 = excesses()
        .map(|excess| (z + 1.0 / z).ln() - z * excess - 0.5 * excess * excess)
        .sum();
    let expected_gradient: f64 = excesses().map(|excess| excess - 1.0 / z).sum();
    for model in [
        model! { mu ~ Flat(); y ~ Normal(mu, 1).truncated(5, f64::INFINITY) observed }?,
        model! { mu ~ Flat(); y ~ Normal(mu, 1).truncated(5, 6) observed }?,
        model! { mu ~ Flat(); y ~ Normal(mu * ones, 1).truncated(5, f64::INFINITY) observed }?,
    ] {
        assert_close(
            model.logp(&Point::new().with("mu", 5.0 - z))?,
            expected,
            1e-9,
        );
        let mut gradient = [0.0];
        assert_close(
            model
                .log_density()?
                .log_density_and_gradient(&[5.0 - z], &mut gradient)
                .unwrap(),
            expected,
            1e-9,
        );
        assert_close(z * gradient[0], z * expected_gradient, 1e-6);
    }
    Ok(())
}

#[test]
fn density_is_exact_on_support_boundary() {
    assert_eq!(log_density(&Binomial(3, 1), 3), 0.0);
    assert_eq!(log_density(&Binomial(0, 0.5), 0), 0.0);
    assert_close(log_density(&Beta(1, 5), 0), 5f64.ln(), 1e-14);
}

#[test]
fn mixture_ignores_zero_weight_component() {
    assert_close(
        log_density(&Mixture([0, 1], Normal([-1, 2], 1)), 1),
        -1.4189385332,
        1e-10,
    );
}

#[test]
fn tiny_concentrations_reach_each_vertex_equally_often() {
    let draws = Dirichlet([5e-4, 5e-4, 5e-4]).draws(6000, 1).unwrap();
    assert!(
        draws
            .chunks(3)
            .all(|draw| (draw.iter().sum::<f64>() - 1.0).abs() < 1e-12)
    );
    for vertex in 0..3 {
        let nearest = draws
            .chunks(3)
            .map(|draw| f64::from(draw.iter().all(|&other| other <= draw[vertex])));
        assert_sample_moments(nearest, 1.0 / 3.0, 2f64.sqrt() / 3.0);
    }
    let draws = Beta(1e-8, 1e-8).draws(6000, 1).unwrap();
    assert!(draws.iter().all(|draw| (0.0..=1.0).contains(draw)));
    assert_close(
        draws.iter().filter(|&&draw| draw > 0.5).count() as f64 / 6000.0,
        0.5,
        4.0 * 0.5 / 6000f64.sqrt(),
    );
}

#[test]
fn poisson_draw_gives_value_or_error_at_any_rate() {
    for z in Normal(0, 500).draws(300, 1).unwrap() {
        match Poisson(exp(z)).draws(1, 1) {
            Ok(draws) => assert!(
                (draws[0] - z.exp()).abs() <= 10.0 * (1.0 + z.exp().sqrt()) + 1e-14 * z.exp(),
                "{z}"
            ),
            Err(error) => assert!(z > 709.0 && error.kind() == ErrorKind::Parameter, "{error}"),
        }
    }
}

#[test]
fn ordered_normal_pair_has_order_statistic_moments() {
    let draws = Normal([0, 0], 1).ordered().draws(4000, 1).unwrap();
    assert_sample_moments(extract_column(&draws, 0, 2), -0.564190, 0.825645);
    assert_sample_moments(extract_column(&draws, 1, 2), 0.564190, 0.825645);
}

#[test]
fn link_functions_are_exact_at_extreme_predictor() -> priory::Result<()> {
    let hit = 1;
    let count = 2;
    let model = model! {
        eta ~ Flat();
        hit ~ Bernoulli(sigmoid(eta)) observed;
        count ~ Poisson(exp(eta)) observed;
        successes ~ Binomial(2, sigmoid(eta)) observed(2);
        category ~ Categorical(softmax([eta, 0])) observed(0);
    }?;
    assert_close(
        model.logp(&Point::new().with("eta", -800.0))?,
        -4800.0 - 2f64.ln(),
        1e-14,
    );
    Ok(())
}
