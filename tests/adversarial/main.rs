//! The default sampler, on adversarial posteriors with exact answers.
//!
//! Each case runs on a few seeds here. `cargo bench --bench adversarial` runs the full sweep.

mod case;
mod criterion;
mod criterion_tests;
mod exact;
mod further;
mod known;
mod reference_tests;
mod run;

use priory::prelude::Kernel;

use crate::case::Posterior;
use crate::run::{Outcome, Run};

/// Asserts that, of seeds 1 to 3, none fails or is silently wrong, and at least 2 are right.
fn assert_sampled_correctly(build: fn() -> priory::Result<Posterior>) {
    let posterior = build().unwrap();
    let runs = [1, 2, 3].map(|seed| Run::sample(&posterior, Kernel::default(), seed));
    let report = runs.each_ref().map(Run::to_string).join("\n");
    assert!(
        !runs
            .iter()
            .any(|run| matches!(run.outcome, Outcome::SilentlyWrong | Outcome::Error)),
        "expected no error and no silently wrong run, got:\n{report}"
    );
    let right_count = runs.iter().filter(|run| run.outcome.is_right()).count();
    assert!(
        right_count >= 2,
        "expected at least 2 right runs, got {right_count}:\n{report}"
    );
}

/// Asserts that the further case called `name` is right with each of `seeds`.
fn assert_right_with_seeds(name: &str, seeds: &[u64]) {
    let case = further::CASES.iter().find(|case| case.name == name);
    let posterior = (case.unwrap().build)().unwrap();
    for &seed in seeds {
        let run = Run::sample(&posterior, Kernel::default(), seed);
        assert!(run.outcome.is_right(), "{run}");
    }
}

/// With seed 114 every chain starts where the log density is too large to resolve differences. With
/// the others, the first chain's first 100 initial points are outside the support.
#[test]
fn narrow_support_is_sampled_from_poor_initial_points() {
    assert_right_with_seeds("uniform_tolerance", &[114, 124, 187]);
}

/// With these seeds no start from the priors reaches the mirror mode.
#[test]
fn mirror_mode_is_found_by_negation() {
    assert_right_with_seeds("factor_sign", &[45, 107]);
}
