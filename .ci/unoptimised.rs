//! Run by `.ci/packaging` with no optimisation, where stack frames are at their largest.

use priory::prelude::*;

fn assert_moments(trace: &Trace, name: &str, mean: f64, sd: f64) {
    let row = trace.summary().row(name).unwrap();
    println!(
        "{}: {name} has mean {:.4} and sd {:.4}",
        trace.info().kernel,
        row.mean,
        row.sd
    );
    assert!(
        (row.mean - mean).abs() < 4.0 * row.mcse_mean && (row.sd - sd).abs() < 4.0 * row.mcse_sd
    );
}

fn fit_conjugate_models() {
    let y = [1.5, 2.5];
    let counts = [2, 5, 3];
    let model = model! {
        m ~ Normal(0, 10);
        y ~ Normal(m, 1) observed;
        rate ~ Gamma(2, 1);
        counts ~ Poisson(rate) observed
    };
    let model = model.unwrap();
    for kernel in [
        Kernel::default(),
        Metropolis::default().into(),
        Nuts::default().into(),
    ] {
        let trace = model.sampler().kernel(kernel).seed(1).run().unwrap();
        // Both are conjugate: a normal of precision 2.01, and Gamma(12, 4).
        assert_moments(&trace, "m", 4.0 / 2.01, 2.01_f64.powf(-0.5));
        assert_moments(&trace, "rate", 3.0, 12_f64.sqrt() / 4.0);
    }
}

fn main() {
    // The smallest stack in common use is that of Windows' main thread.
    std::thread::Builder::new()
        .stack_size(1 << 20)
        .spawn(fit_conjugate_models)
        .unwrap()
        .join()
        .unwrap();
}
