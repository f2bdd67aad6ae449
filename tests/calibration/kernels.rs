//! Simulation-based calibration of every kernel on every model.

use priory::Result;
use priory::prelude::*;

use crate::models::{CASES, Case};

/// Configures a sampler for a case and its data, to give about 200 effective draws.
type SamplerFactory = fn(&Case, &[f64]) -> Result<Sampler>;

fn build_sampler(case: &Case, y: &[f64]) -> Result<Sampler> {
    Ok((case.model)(Some(y))?.sampler().chains(2).draws(200))
}

/// Builds the model on perturbed data, with the last value in place of the first.
fn build_surrogate(case: &Case, y: &[f64]) -> Result<Model> {
    (case.model)(Some(&[&y[y.len() - 1..], &y[1..]].concat()))
}

const KERNELS: [(&str, SamplerFactory); 6] = [
    ("default", build_sampler),
    ("NUTS", |case, y| {
        Ok(build_sampler(case, y)?.kernel(Nuts::default()))
    }),
    ("Metropolis", |case, y| {
        Ok(build_sampler(case, y)?.kernel(Metropolis::default()))
    }),
    ("textbook", |case, y| {
        Ok(build_sampler(case, y)?
            .kernel(Metropolis::with_sd(0.4))
            .warmup(500)
            .draws(8000))
    }),
    ("blocks", |case, y| {
        Ok(build_sampler(case, y)?.block(case.block.iter().copied(), Metropolis::default()))
    }),
    ("delayed", |case, y| {
        Ok(build_sampler(case, y)?.kernel(DelayedAcceptance::new(build_surrogate(case, y)?)))
    }),
];

/// Calibrates each pair for which `is_selected(kernel_index, case_index)` holds. The threshold has
/// a Bonferroni correction, so correct kernels fail with probability 0.01 over all pairs.
fn calibrate(
    simulation_count: usize,
    draw_count: usize,
    is_selected: impl Fn(usize, usize) -> bool,
) {
    let pair_count = KERNELS.len() * CASES.len();
    let mut failures = Vec::new();
    for pair_index in (0..pair_count)
        .filter(|pair_index| is_selected(pair_index / CASES.len(), pair_index % CASES.len()))
    {
        let (kernel, configure) = KERNELS[pair_index / CASES.len()];
        let case = &CASES[pair_index % CASES.len()];
        let calibrator = (case.model)(None)
            .unwrap()
            .calibration()
            .simulations(simulation_count)
            .draws(draw_count);
        let fit = |simulated: &Simulated| {
            configure(case, simulated.values("y")?)?
                .seed(simulated.seed())
                .progress(false)
                .run()
        };
        let calibration = calibrator.seed(pair_index as u64).run(fit).unwrap();
        println!(
            "{kernel:>10} on {:<11}  p = {:.4}",
            case.name,
            calibration.p_value()
        );
        let has_other_warning = calibration
            .warnings()
            .iter()
            .any(|warning| warning.kind() != priory::trace::WarningKind::Miscalibrated);
        if has_other_warning || calibration.p_value() < 0.01 / pair_count as f64 {
            failures.push(format!("{kernel} on {}:\n{calibration}", case.name));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn each_kernel_is_calibrated_on_some_models() {
    calibrate(50, 7, |kernel, case| (kernel + case) % 4 == 0);
}

/// Defines an ignored test for each `name: kernel_index by simulation_count`.
macro_rules! long_calibration_tests {
    ($($name:ident: $kernel:literal by $simulation_count:literal),*) => {$(
        #[test]
        #[ignore = "takes minutes"]
        fn $name() {
            calibrate($simulation_count, 15, |kernel, _| kernel == $kernel);
        }
    )*};
}

long_calibration_tests! {
    default_kernel_is_calibrated_in_long_run: 0 by 500,
    nuts_is_calibrated_in_long_run: 1 by 500,
    metropolis_is_calibrated_in_long_run: 2 by 500,
    fixed_metropolis_is_calibrated_in_long_run: 3 by 500,
    blocks_are_calibrated_in_long_run: 4 by 500,
    // Each fit by delayed acceptance takes about a second.
    delayed_acceptance_is_calibrated_in_long_run: 5 by 100
}
