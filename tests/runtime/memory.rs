//! Memory use is bounded, and limits give errors under `ulimit -v`. Each test measures a child
//! process.

use priory::ErrorKind;
use priory::prelude::*;

use crate::support::*;

/// Returns the peak resident set size of this process, in KiB.
fn read_peak_rss() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

fn assert_memory_is_bounded(fit_count: u64) {
    if child_argument().is_none() {
        return print!(
            "{}",
            run_child_expecting_success(child_command("", "soak")).0
        );
    }
    let fit = |seed: u64| {
        let trace = normal_model(&Y.map(|y| y + seed as f64 * 1e-3))
            .sampler()
            .seed(seed)
            .draws(250)
            .run()
            .unwrap();
        assert_eq!(trace.summary().rows().len(), 2);
    };
    for seed in 0..100 {
        fit(seed);
    }
    let baseline = read_peak_rss();
    for seed in 0..fit_count {
        fit(seed);
    }
    println!(
        "peak after 100 fits: {baseline} KiB; after {fit_count} more: {} KiB",
        read_peak_rss()
    );
    assert!(read_peak_rss() < baseline + 1024);
}

#[test]
fn memory_is_bounded_over_300_fits() {
    assert_memory_is_bounded(300);
}

#[test]
#[ignore = "long"]
fn memory_is_bounded_over_10_000_fits() {
    assert_memory_is_bounded(10_000);
}

#[test]
fn streamed_run_has_bounded_memory() {
    if child_argument().is_none() {
        return print!(
            "{}",
            run_child_expecting_success(child_command("", "stream")).0
        );
    }
    let sampler = normal_model(&Y)
        .sampler()
        .kernel(Metropolis::with_sd([4.0, 0.3]));
    sampler.run().unwrap();
    let baseline = read_peak_rss();
    let mut draw_count = 0;
    let sink = |_: priory::infer::StreamedDraw| {
        draw_count += 1;
        Ok(())
    };
    sampler.draws(500_000).stream(sink).unwrap();
    // Stored, these draws would take 62,500 KiB.
    assert!(
        draw_count == 2_000_000 && read_peak_rss() < baseline + 16_000,
        "from {baseline} KiB to {}",
        read_peak_rss()
    );
}

#[test]
fn limits_give_errors_under_address_space_limit() {
    if child_argument().is_none() {
        return drop(run_child_expecting_success(child_command(
            "ulimit -v 1000000; RAYON_NUM_THREADS=2",
            "capped",
        )));
    }
    let sampler = || normal_model(&Y).sampler();
    let model_of_size = |size: usize| model! { x[size] ~ Normal(0, 1) }.unwrap();
    let oversized = [
        sampler().draws(usize::MAX),
        sampler().draws(1 << 40),
        // This is within the documented limit, but exceeds the address space limit.
        sampler().draws(50_000_000),
        sampler().warmup(50_000_000).keep_warmup(true),
        sampler().warmup(usize::MAX),
        sampler().chains(10_001),
        sampler().chains(usize::MAX),
        sampler().chain_numbers(usize::MAX - 1..usize::MAX),
        sampler().threads(1025),
        sampler().thin(usize::MAX),
        Sampler::for_density(CallbackDensity::new(100_000, || ())),
        model_of_size(201)
            .sampler()
            .kernel(DelayedAcceptance::new(model_of_size(201))),
        model_of_size(1).sampler().kernel(
            (0..8).fold(DelayedAcceptance::new(model_of_size(1)), |kernel, _| {
                kernel.then(model_of_size(1))
            }),
        ),
    ];
    for (index, sampler) in oversized.iter().enumerate() {
        assert_eq!(
            sampler.run().unwrap_err().kind(),
            ErrorKind::Limit,
            "case {index}"
        );
    }
    let zero_sized = [
        sampler().chains(0),
        sampler().chain_numbers(3..3),
        sampler().draws(0),
        sampler().thin(0),
        sampler().threads(0),
    ];
    for sampler in zero_sized {
        assert_eq!(sampler.run().unwrap_err().kind(), ErrorKind::Settings);
    }
    let errors = [
        model! { x[1 << 20, 1 << 20] ~ Normal(0, 1) }.map(drop),
        model! { x[1usize << 50, 1usize << 50] ~ Normal(0, 1) }.map(drop),
        Normal(0, 1).draws(usize::MAX, 1).map(drop),
        model_of_size(1)
            .prior_predictive()
            .draws(1 << 29)
            .run()
            .map(drop),
    ];
    for (index, error) in errors.into_iter().enumerate() {
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Limit, "case {index}");
    }

    // Nesting has no limit, since nothing recurses over an expression.
    let mut builder = Model::builder();
    let start = builder.latent("start", Normal(0, 1));
    builder.observed(
        "y",
        Normal((0..20_000).fold(start, |level, _| sin(level)), 1),
        0,
    );
    let deep = builder
        .build()
        .unwrap()
        .sampler()
        .kernel(Metropolis::with_sd(1))
        .warmup(0)
        .chains(1)
        .draws(5);
    assert_eq!(deep.run().unwrap().shape(), (1, 5));
}
