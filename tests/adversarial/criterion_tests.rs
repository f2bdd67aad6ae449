//! The criterion accepts exact draws and rejects wrong ones.

use priory::prelude::*;
use priory::trace::Draws;

use crate::criterion::{Check, Estimate, MIN_ESS};
use crate::exact::normal_cdf;
use crate::known::CASES;

const DRAW_COUNT: usize = 4000;

fn split_into_chains(values: &[f64]) -> Draws {
    Draws::new(&values.chunks(DRAW_COUNT / 4).collect::<Vec<_>>()).unwrap()
}

fn draw_standard_normal(seed: u64) -> Draws {
    split_into_chains(&Normal(0, 1).draws(DRAW_COUNT, seed).unwrap())
}

fn is_accepted(check: Check, draws: &Draws) -> bool {
    check.accepts(check.compute_estimate(draws))
}

#[test]
fn accepts_exact_independent_draws() {
    let mut checks = vec![Check::moments("x", 0.0, 1.0)];
    for threshold in [-40.0, -4.0, 0.0, 1.8, 2.4, 3.0, 4.0, 40.0] {
        checks.push(Check::above("x", threshold, normal_cdf(-threshold)));
    }
    for seed in 1..=200 {
        let draws = draw_standard_normal(seed);
        for &check in &checks {
            assert!(is_accepted(check, &draws), "seed {seed}: {check:?}");
        }
    }
}

#[test]
fn rejects_shifted_truncated_and_nan_draws() {
    let mean_check = Check::moments("x", 0.0, 1.0);
    let tail_check = Check::above("x", 2.4, normal_cdf(-2.4));
    for seed in 1..=20 {
        let draws = draw_standard_normal(seed);
        assert!(!is_accepted(mean_check, &draws.map(|x| x + 0.2)));
        assert!(!is_accepted(tail_check, &draws.map(|x| x.min(2.3))));
        assert!(!is_accepted(tail_check, &draws.map(|x| 1.5 * x)));
        let with_nan = draws.map(|x| if x < -2.0 { f64::NAN } else { x });
        assert!(!is_accepted(tail_check, &with_nan));
    }
}

#[test]
fn rare_events_use_the_binomial_tail() {
    // One event is 16 standard errors above the mean. P(X >= 1) = 4e-3 and P(X >= 3) = 1e-8.
    for (event_count, expected) in [(0.0, true), (1.0, true), (2.0, true), (3.0, false)] {
        let ess = DRAW_COUNT as f64;
        let frequency = event_count / ess;
        for (probability, mean) in [(1e-6, frequency), (1.0 - 1e-6, 1.0 - frequency)] {
            let actual = Check::above("x", 0.0, probability).accepts(Estimate { mean, ess });
            assert_eq!(
                actual, expected,
                "probability {probability}, estimate {mean}"
            );
        }
    }
}

#[test]
fn ess_is_clamped() {
    let compute_ess = |value_at: fn(usize) -> f64| {
        let values: Vec<f64> = (0..DRAW_COUNT).map(value_at).collect();
        Check::moments("x", 0.0, 1.0)
            .compute_estimate(&split_into_chains(&values))
            .ess
    };
    assert_eq!(compute_ess(|index| index as f64), MIN_ESS);
    assert_eq!(compute_ess(|_| 1.0), DRAW_COUNT as f64);
    let antithetic_ess = compute_ess(|index| (2.0 * index as f64).sin());
    assert_eq!(antithetic_ess, DRAW_COUNT as f64);
}

/// Each row has a case, the exact value of its first check from a separate calculation, and the
/// wrong estimate that version 0.1.0 returned.
#[test]
fn known_cases_accept_reference_values_and_reject_wrong_values() {
    let rows = [
        ("massless_mode", 1.1e-6, 1.0),
        ("restart_hides_modes", 6.9998, 7.39),
        ("restart_discards_main_mode", 1e-4, 1.0),
        ("constant_indicator", 1.0, 0.0),
        ("prior_far_from_data", 98.417, 21.3),
        ("mode_lost_in_warmup", 0.094, 0.0),
        ("von_mises_boundary_mass", 0.207, 0.0),
        ("thin_tail", 0.036, 0.0),
        ("wide_component", 0.904, 1.0),
        ("curved_tail", 0.0082, 0.0),
        ("underflow_truncates", 0.446, 0.0),
        ("missing_mixture", 0.5, 0.0),
        ("bernoulli_zero_probability", 0.5349, 0.401),
        ("pow_zero_base", 0.5007, 1.0),
    ];
    for (name, reference_mean, wrong_mean) in rows {
        let case = CASES.iter().find(|case| case.name == name).unwrap();
        let check = (case.build)().unwrap().checks[0];
        assert!(
            (check.mean - reference_mean).abs() < 6e-4,
            "{name}: expected {reference_mean}, got {check:?}"
        );
        let reference = Estimate {
            mean: reference_mean,
            ess: MIN_ESS,
        };
        assert!(check.accepts(reference), "{name}: {check:?}");
        // An estimated probability of 0 or 1 comes from a constant series.
        let is_constant = check.region.is_some();
        let ess = if is_constant {
            DRAW_COUNT as f64
        } else {
            MIN_ESS
        };
        assert!(
            !check.accepts(Estimate {
                mean: wrong_mean,
                ess
            }),
            "{name}: {check:?}"
        );
    }
}
