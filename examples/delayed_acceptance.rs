//! Shows how surrogate error and proposal covariance affect delayed acceptance, on a correlated
//! normal target.
//!
//! The non-adaptive (`textbook`) scheme saves target evaluations only when the surrogate matches
//! the target's mean and correlation. The default scheme fits a correction to the surrogate.

use priory::prelude::*;

type Matrix = [[f64; 2]; 2];

const TARGET: Matrix = [[9.0, 4.0], [4.0, 9.0]];
const PROPOSAL: Matrix = [[16.0, 1.8], [1.8, 16.0]];
const DRAW_COUNT: usize = 50_000;

fn normal_model(mean: f64, covariance: Matrix) -> priory::Result<Model> {
    model! { x ~ MvNormal([mean, mean], covariance) }
}

fn scale_matrix(factor: f64, matrix: Matrix) -> Matrix {
    matrix.map(|row| row.map(|entry| factor * entry))
}

fn run_and_report(
    surrogate: &str,
    proposal: &str,
    kernel: impl Into<Kernel>,
) -> priory::Result<()> {
    let trace = normal_model(15.0, TARGET)?
        .sampler()
        .kernel(kernel)
        .draws(DRAW_COUNT)
        .seed(1)
        .run()?;
    let info = trace.info();
    let summary = trace.summary();
    let run_statistic = |name: &str| info.figures.get(name).copied();
    let (chains, draws) = trace.shape();
    let ess = summary
        .rows()
        .iter()
        .map(|row| row.ess_bulk)
        .fold(f64::INFINITY, f64::min);
    // Metropolis has one stage, and evaluates the target at every transition.
    let first_stage_rate =
        run_statistic("first stage rate").unwrap_or(trace.statistic("acceptance_rate")?.mean());
    let second_stage_rate =
        run_statistic("second stage rate").map_or(String::new(), |rate| format!("{rate:.3}"));
    let calls = run_statistic("costly calls").unwrap_or((chains * (info.warmup + draws)) as f64);
    let autocorrelation_time = (chains * draws) as f64 / ess;
    let sd = summary.row("x[0]")?.sd;
    println!(
        "{surrogate:18}{proposal:18}{first_stage_rate:6.3}{second_stage_rate:>8}\
         {autocorrelation_time:8.1}{:10.3}{sd:7.2}",
        ess / calls
    );
    Ok(())
}

fn main() -> priory::Result<()> {
    println!(
        "{:18}{:18}{:>6}{:>8}{:>8}{:>10}{:>7}",
        "surrogate", "proposal", "first", "second", "tau", "ESS/call", "sd"
    );
    for scale in [3.5, 1.0, 0.4, 0.065, 0.02] {
        run_and_report(
            "none",
            &format!("c = {scale}"),
            Metropolis::with_covariance(scale_matrix(scale, PROPOSAL)),
        )?;
    }
    run_and_report("none", "default scheme", DelayedAcceptance::default())?;

    let anticorrelated = [[9.0, -4.0], [-4.0, 9.0]];
    let surrogates = [
        ("identical", 15.0, TARGET),
        ("moved", 18.0, TARGET),
        ("circular", 15.0, [[9.0, 0.0], [0.0, 9.0]]),
        ("twisted", 15.0, anticorrelated),
        ("covariance x 0.25", 15.0, scale_matrix(0.25, TARGET)),
        ("covariance x 4", 15.0, scale_matrix(4.0, TARGET)),
    ];
    let proposals = [
        ("c = 1", PROPOSAL),
        ("like the target", scale_matrix(16.0 / 9.0, TARGET)),
        ("across it", scale_matrix(16.0 / 9.0, anticorrelated)),
        ("needle", [[32.0, 0.0], [0.0, 2.0]]),
    ];
    for (name, mean, covariance) in surrogates {
        println!();
        let kernel = DelayedAcceptance::new(normal_model(mean, covariance)?);
        for (proposal_name, proposal) in proposals {
            run_and_report(
                name,
                proposal_name,
                kernel
                    .clone()
                    .textbook(Metropolis::with_covariance(proposal)),
            )?;
        }
        run_and_report(name, "default scheme", kernel)?;
    }
    Ok(())
}
