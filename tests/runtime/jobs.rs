//! Splitting the chains of one run among several jobs.

use priory::ErrorKind;
use priory::prelude::*;
use priory::trace::WarningKind;

use crate::common::has_warning;
use crate::support::*;

#[test]
fn jobs_with_one_seed_concatenate_into_one_trace() {
    let run_job = |chain_numbers| {
        hierarchical_model()
            .sampler()
            .kernel(Nuts::default())
            .seed(1)
            .chain_numbers(chain_numbers)
            .run()
            .unwrap()
    };
    let jobs = [run_job(0..2), run_job(2..3), run_job(3..5)];
    let joined = Trace::concat(&jobs).unwrap();
    assert_eq!(joined.table().chain_numbers(), [0, 1, 2, 3, 4]);
    assert!(joined.summary().row("mu").unwrap().r_hat < 1.01);
    assert_same_draws(&joined.select_chains([2]).unwrap(), &run_job(2..3));
    assert_eq!(
        Trace::concat([&jobs[0], &jobs[0]]).unwrap_err().kind(),
        ErrorKind::Mismatch
    );
}

#[test]
fn jobs_in_different_modes_warn_only_when_concatenated() {
    let y = 25.0;
    let model = model! { x ~ Normal(0, 5); y ~ Normal(square(x), 0.5) observed }.unwrap();
    // With a fixed proposal, warm-up does not search for the other mode.
    let job = |(chain_number, initial_value): (usize, f64)| {
        let sampler = model
            .sampler()
            .kernel(Metropolis::with_sd(0.2))
            .initial(Point::new().with("x", initial_value));
        sampler
            .seed(1)
            .draws(40_000)
            .chain_numbers(chain_number..chain_number + 1)
            .run()
            .unwrap()
    };
    let jobs: Vec<Trace> = [(0, -5.0), (1, 5.0)].map(job).into();
    assert!(
        jobs.iter()
            .all(|job| !has_warning(job, WarningKind::Unmixed))
    );
    assert!(has_warning(
        &Trace::concat(&jobs).unwrap(),
        WarningKind::Unmixed
    ));
}

#[test]
fn jobs_with_different_kernels_and_warmups_concatenate() {
    let job = |chain_number| {
        normal_model(&Y)
            .sampler()
            .seed(1)
            .keep_warmup(true)
            .chain_numbers(chain_number..chain_number + 1)
    };
    let jobs = [
        job(0).kernel(Metropolis::default()).warmup(100),
        job(1).kernel(Nuts::default()).warmup(150),
    ];
    let jobs = jobs.map(|job| job.run().unwrap());
    let joined = Trace::concat(&jobs).unwrap();
    assert_eq!(joined.shape(), (2, 1000));
    assert_eq!(
        joined.statistic("diverging").unwrap().chains()[1],
        jobs[1].statistic("diverging").unwrap().as_slice()
    );
    assert_eq!(
        joined.log_densities().unwrap().chains()[0],
        jobs[0].log_densities().unwrap().as_slice()
    );
}
