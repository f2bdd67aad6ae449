//! `find_map` and the Laplace approximation for an angle whose mode is at or near pi.

use std::f64::consts::PI;

use priory::prelude::*;

use crate::assert_close;

fn build_model(y: &[f64]) -> Model {
    model! { mu ~ VonMises(0, 0); y ~ VonMises(mu, 20) observed }.unwrap()
}

fn compute_circular_mean(y: &[f64]) -> f64 {
    f64::atan2(
        y.iter().map(|y| y.sin()).sum(),
        y.iter().map(|y| y.cos()).sum(),
    )
}

const NEAR_PI: [f64; 8] = [2.95, 3.133185, 2.85, -3.0, 3.05, -3.05, 3.0, 3.113185];

#[test]
fn find_map_finds_one_mode_near_pi() {
    for y in [&NEAR_PI[..], &[3.0, -3.0], &[-3.1, -2.9], &[0.2, 0.4]] {
        let estimate = build_model(y).find_map().unwrap();
        let mode = estimate.value("mu").unwrap();
        assert!(mode.abs() <= PI, "{estimate}");
        assert_close((0.5 * (mode - compute_circular_mean(y))).sin(), 0.0, 1e-3);
        assert!(estimate.warnings().is_empty(), "{estimate}");
    }
}

#[test]
fn find_map_wraps_each_element_from_its_initial_value() {
    let y = [3.1, -3.12, 0.5];
    let model = model! { mu[3] ~ VonMises(0, 0); y ~ VonMises(mu, 20) observed }.unwrap();
    let initial_values = Point::new().with("mu", [-3.0, 3.0, 0.0]);
    let estimate = model.optimiser().initial(initial_values).run().unwrap();
    for (&mode, expected) in estimate.values("mu").unwrap().iter().zip(y) {
        assert_close(mode, expected, 1e-3);
    }
}

#[test]
fn laplace_keeps_the_mass_on_both_sides_of_pi() {
    // The first probability is by quadrature, and the second by symmetry.
    for (y, expected) in [(&NEAR_PI[..], 0.2069), (&[3.0, -3.0], 0.5)] {
        let trace = build_model(y).laplace().seed(1).run().unwrap();
        let draws = trace.draws("mu").unwrap();
        assert_close(draws.probability(|mu| mu < 0.0), expected, 0.03);
        assert!(trace.warnings().is_empty(), "{:?}", trace.warnings());
    }
}
