//! Extending a run, and sampling until a convergence target is met.

use priory::ErrorKind;
use priory::prelude::*;

use crate::support::*;

#[test]
fn extended_run_matches_longer_run() {
    for sampler in all_samplers() {
        let run = sampler.clone().draws(100).run_open().unwrap();
        let first = run.trace();
        let longer = run
            .extend(924)
            .unwrap()
            .extend(0)
            .unwrap()
            .extend(76)
            .unwrap()
            .trace();
        let uninterrupted = sampler.draws(1100).run().unwrap();
        assert_same_draws(&first, &uninterrupted.select_draws(..100).unwrap());
        assert_same_draws(&longer, &uninterrupted);
        assert!(!longer.info().partial);
    }
}

#[test]
fn failed_extension_keeps_existing_draws() {
    let error = normal_model(&Y)
        .sampler()
        .run_open()
        .unwrap()
        .extend(usize::MAX)
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.partial_trace().unwrap().shape()),
        (ErrorKind::Limit, (4, 1000))
    );
}

#[test]
fn run_continues_until_target_is_met() {
    let sampler = normal_model(&Y)
        .sampler()
        .kernel(Metropolis::with_sd([4.0, 0.3]))
        .seed(1);
    let trace = sampler
        .clone()
        .draws(2)
        .until(Target::ess(2000).r_hat(1.003))
        .run()
        .unwrap();
    for row in trace.summary().rows() {
        assert!(
            row.ess_bulk.min(row.ess_tail) >= 2000.0 && row.r_hat <= 1.003,
            "{row:?}"
        );
    }
    assert!(
        trace.warnings().is_empty() && trace.shape().1 < 50_000,
        "{trace:?}"
    );
    assert_same_draws(&trace, &sampler.draws(trace.shape().1).run().unwrap());
}

#[test]
fn satisfied_target_adds_no_draws() {
    let model = model! { x ~ Normal(0, 1); constant := 0 * x }.unwrap();
    assert_eq!(
        model
            .sampler()
            .seed(1)
            .until(Target::ess(100))
            .run()
            .unwrap()
            .shape(),
        (4, 1000)
    );
}

#[test]
fn reaching_draw_limit_before_target_warns() {
    let sampler = normal_model(&Y)
        .sampler()
        .seed(1)
        .until(Target::ess(1_000_000).at_most(1500));
    let stuck = sampler
        .clone()
        .kernel(Metropolis::with_sd(1e9))
        .initial(Point::new().with("mu", 1).with("sigma", 1));
    for sampler in [sampler.clone(), sampler.draws(5000), stuck] {
        let trace = sampler.run().unwrap();
        assert_eq!(trace.shape(), (4, 1500));
        assert!(
            trace.summary().to_string().contains("target"),
            "{}",
            trace.summary()
        );
    }
}

#[test]
fn invalid_targets_are_rejected() {
    for target in [
        Target::ess(1).at_most(0),
        Target::ess(1).r_hat(1.0),
        Target::ess(1).r_hat(f64::NAN),
    ] {
        assert_eq!(
            normal_model(&Y)
                .sampler()
                .until(target)
                .run()
                .unwrap_err()
                .kind(),
            ErrorKind::Settings
        );
    }
}
