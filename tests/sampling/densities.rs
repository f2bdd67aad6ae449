//! The log density of a model, as exposed to users and external samplers.

use std::f64::consts::PI;

use super::*;

fn normal_log_density(z: f64, sd: f64) -> f64 {
    -0.5 * z * z - sd.ln() - 0.5 * (2.0 * PI).ln()
}

#[test]
fn logp_is_normalized_and_excludes_jacobian() {
    let model = model! { s ~ Exponential(2); y ~ Normal(1, s) observed([0, 4]) }.unwrap();
    let actual = model.logp(&Point::new().with("s", 0.5)).unwrap();
    assert!(
        (actual - (2f64.ln() - 1.0 + normal_log_density(2.0, 0.5) + normal_log_density(6.0, 0.5)))
            .abs()
            < 1e-12
    );
    assert_eq!(
        model.logp(&Point::new().with("s", -0.5)).unwrap(),
        f64::NEG_INFINITY
    );
    assert_eq!(model.logp(&Point::new()).unwrap_err().variable(), Some("s"));
}

#[test]
fn unconstrained_density_has_jacobian_and_gradient() {
    let mut density = model! { s ~ Exponential(2) }
        .unwrap()
        .log_density()
        .unwrap();
    let point = density.unconstrain(&Point::new().with("s", 3)).unwrap();
    let mut gradient = [0.0];
    let value = density
        .log_density_and_gradient(&point, &mut gradient)
        .unwrap();
    assert!((value - (6f64.ln() - 6.0)).abs() < 1e-12 && (gradient[0] + 5.0).abs() < 1e-12);
    let values = density.constrain(&point).unwrap();
    assert!((density.unconstrain(&values).unwrap()[0] - 3f64.ln()).abs() < 1e-12);
    assert_posterior_moments(
        &Sampler::for_density(density).seed(1).run().unwrap(),
        "s",
        -std::f64::consts::EULER_GAMMA - 2f64.ln(),
        PI / 6f64.sqrt(),
    );
}

/// Every number here is a multiple of 2^-20, so the expected residuals are exact.
#[test]
fn ill_conditioned_designs_match_exact_sum() {
    let fraction =
        |index: i64| (index * index * 7919 % (1 << 21) - (1 << 20)) as f64 / f64::from(1 << 20);
    let offsets: Vec<f64> = (0..500).map(|row| fraction(row + 100)).collect();
    let y: Vec<f64> = (0..500)
        .map(|row| 2.0 * fraction(row + 100) + fraction(row + 9000))
        .collect();
    let expected: f64 = offsets
        .iter()
        .zip(&y)
        .map(|(offset, y)| normal_log_density((y - 0.125 - 1.9375 * offset) / 0.5, 0.5))
        .sum();

    let x: Vec<f64> = offsets.iter().map(|offset| 1e9 + offset).collect();
    let shifted_model =
        model! { a ~ Flat(); b ~ Flat(); y ~ Normal(a + b * x, 0.5) observed }.unwrap();
    let actual = shifted_model
        .logp(&Point::new().with("a", 0.125 - 1.9375e9).with("b", 1.9375))
        .unwrap();
    assert!(
        (actual / expected - 1.0).abs() < 1e-9,
        "{actual} against {expected}"
    );

    let duplicate_columns: Vec<[f64; 3]> = offsets
        .iter()
        .map(|&offset| [offset, 1.0, offset])
        .collect();
    let collinear_model =
        model! { beta[3] ~ Flat(); y ~ Normal(dot(duplicate_columns, beta), 0.5) observed }
            .unwrap();
    let actual = collinear_model
        .logp(&Point::new().with("beta", [101.9375, 0.125, -100.0]))
        .unwrap();
    assert!(
        (actual / expected - 1.0).abs() < 1e-12,
        "{actual} against {expected}"
    );
}

#[test]
fn logp_is_accurate_at_extreme_scales() {
    for scale in [1e-200, 1e200] {
        let y: Vec<f64> = (0..20).map(|row| f64::from(row) * scale).collect();
        let model = model! { m ~ Flat(); s ~ HalfFlat(); y ~ Normal(m, s) observed }.unwrap();
        let expected: f64 = (0..20)
            .map(|row| normal_log_density(f64::from(row - 3) / 2.0, 2.0 * scale))
            .sum();
        let actual = model
            .logp(&Point::new().with("m", 3.0 * scale).with("s", 2.0 * scale))
            .unwrap();
        assert!(
            (actual / expected - 1.0).abs() < 1e-12,
            "{actual} against {expected}"
        );
    }
}
