//! Runs the adversarial posteriors of `tests/adversarial` on many seeds, and counts the outcomes.
//!
//! ```sh
//! cargo bench --bench adversarial -- [--seeds N] [--cases a,b] [--set known|further]
//!                                    [--kernel default|nuts|metropolis] [--verbose]
//!                                    [--export DIRECTORY]
//! ```
//!
//! The default is 200 seeds. The command fails if any run is silently wrong, or if fewer than 90%
//! of the runs of any case are right. `--verbose` describes each wrong or warned run on stderr.
//! `--export` writes the cases as JSON for the comparison with Stan, and samples nothing.

#[path = "../../tests/adversarial/case.rs"]
mod case;
#[path = "../../tests/adversarial/criterion.rs"]
mod criterion;
#[path = "../../tests/adversarial/exact.rs"]
mod exact;
mod export;
#[path = "../../tests/adversarial/further/mod.rs"]
mod further;
#[path = "../../tests/adversarial/known.rs"]
mod known;
mod options;
#[path = "../../tests/adversarial/run.rs"]
mod run;

use std::error::Error;
use std::num::NonZero;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;

use crate::case::Posterior;
use crate::options::Options;
use crate::run::{Outcome, Run};

const MIN_RIGHT_PERCENTAGE: usize = 90;

const TABLE_HEADER: &str = "\
| Case | Dimension | Right | Right, warned | Wrong, warned | Silently wrong | Error | Median ms \
| Median min ESS |
| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | ---: |";

/// Samples every seed, in parallel. It uses plain threads, because a work-stealing pool could start
/// one run inside another and inflate its duration.
fn sample_seeds(posterior: &Posterior, options: &Options) -> Vec<Run> {
    let next_seed = &AtomicU64::new(1);
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            let sender = sender.clone();
            scope.spawn(move || {
                loop {
                    let seed = next_seed.fetch_add(1, Ordering::Relaxed);
                    if seed > options.seed_count {
                        break;
                    }
                    let run = Run::sample(posterior, (options.create_kernel)(), seed);
                    sender.send(run).expect("the receiver outlives the threads");
                }
            });
        }
    });
    let mut runs: Vec<Run> = receiver.try_iter().collect();
    runs.sort_by_key(|run| run.seed);
    runs
}

/// Returns the upper median of the `values` that are not NaN, or NaN if there is none.
fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.filter(|value| !value.is_nan()).collect();
    sorted.sort_by(f64::total_cmp);
    sorted.get(sorted.len() / 2).copied().unwrap_or(f64::NAN)
}

fn print_row(name: &str, dimension: &str, runs: &[Run]) {
    let counts = [
        Outcome::Right,
        Outcome::RightWithWarning,
        Outcome::WrongWithWarning,
        Outcome::SilentlyWrong,
        Outcome::Error,
    ]
    .map(|outcome| {
        runs.iter()
            .filter(|run| run.outcome == outcome)
            .count()
            .to_string()
    });
    println!(
        "| {name} | {dimension} | {} | {:.1} | {:.0} |",
        counts.join(" | "),
        compute_median(runs.iter().map(|run| run.milliseconds)),
        compute_median(runs.iter().map(|run| run.min_ess)),
    );
}

fn meets_requirement(runs: &[Run]) -> bool {
    let right_count = runs.iter().filter(|run| run.outcome.is_right()).count();
    100 * right_count >= MIN_RIGHT_PERCENTAGE * runs.len()
        && runs.iter().all(|run| run.outcome != Outcome::SilentlyWrong)
}

fn run_sweep() -> Result<(), Box<dyn Error>> {
    let options = Options::parse(std::env::args().skip(1))?;
    if let Some(directory) = &options.export_directory {
        return export::export_cases(&options.cases, directory);
    }
    println!("{TABLE_HEADER}");
    let mut all_runs = Vec::new();
    let mut failed_names = Vec::new();
    for case in &options.cases {
        let posterior = (case.build)()?;
        let runs = sample_seeds(&posterior, &options);
        print_row(case.name, &posterior.dimension.to_string(), &runs);
        if options.is_verbose {
            for run in runs.iter().filter(|run| run.outcome != Outcome::Right) {
                eprintln!("{}, {run}", case.name);
            }
        }
        if !meets_requirement(&runs) {
            failed_names.push(case.name);
        }
        all_runs.extend(runs);
    }
    print_row("Total", "", &all_runs);
    if failed_names.is_empty() {
        return Ok(());
    }
    Err(format!(
        "cases with a silently wrong run, or with under {MIN_RIGHT_PERCENTAGE}% of runs right: {}",
        failed_names.join(", ")
    )
    .into())
}

fn main() -> ExitCode {
    match run_sweep() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
