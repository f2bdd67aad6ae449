//! Runs a corpus of posteriors, checks each run against its reference, and prints scores beside the
//! peers'.
//!
//! ```sh
//! cargo bench --bench corpus -- CORPUS [--peers PYTHON] [--kernels default,nuts,metropolis]
//!                                      [--cases a,b] [--seeds N] [--check] [--verbose]
//! ```
//!
//! `--check` runs one seed of the default kernel. Any run that does not match its reference fails
//! the command.

mod cases;
mod data;
mod peers;
mod score;

use std::error::Error;
use std::path::PathBuf;

use data::{Data, read_json};
use peers::run_best_peer;
use priory::prelude::*;
use score::{Score, score_run, select_peers};

struct Options {
    corpus: PathBuf,
    peers: Option<String>,
    kernels: Vec<(String, Kernel)>,
    cases: Option<String>,
    seeds: u64,
    verbose: bool,
}

/// The statistics of one run, kept after its trace is dropped.
struct RunSummary {
    ess_per_second: f64,
    seconds: f64,
    seconds_with_summary: f64,
    ess: f64,
    selected_kernel: String,
}

fn parse_options() -> Result<Options, Box<dyn Error>> {
    let args: Vec<String> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    let has_flag = |flag: &str| args.iter().any(|arg| arg == flag);
    let flag_value = |flag: &str| args.iter().skip_while(|arg| *arg != flag).nth(1).cloned();
    let kernel = |name: &str| match name {
        "default" => Ok((name.to_owned(), Kernel::default())),
        "nuts" => Ok((name.to_owned(), Nuts::default().into())),
        "metropolis" => Ok((name.to_owned(), Metropolis::default().into())),
        _ => Err(format!(
            "unknown kernel {name:?}; use default, nuts or metropolis"
        )),
    };
    Ok(Options {
        corpus: args
            .first()
            .ok_or("missing the corpus directory: cargo bench --bench corpus -- CORPUS")?
            .into(),
        peers: flag_value("--peers"),
        kernels: flag_value("--kernels")
            .as_deref()
            .unwrap_or("default")
            .split(',')
            .map(kernel)
            .collect::<Result<_, _>>()?,
        cases: flag_value("--cases"),
        seeds: flag_value("--seeds")
            .map_or(Ok(if has_flag("--check") { 1 } else { 9 }), |seeds| {
                seeds.parse()
            })?
            .max(1),
        verbose: has_flag("--verbose"),
    })
}

fn describe_run(score: &Score) -> String {
    let trace = &score.trace;
    let info = score.trace.info();
    let steps = trace
        .statistic("n_steps")
        .map(|steps| format!(", {:.1} steps a draw", steps.mean()))
        .unwrap_or_default();
    let divergences = trace.divergences();
    let warnings = trace.warnings().len();
    format!(
        "warm-up {}{steps}, {divergences} divergences, {warnings} warnings, {:.3?} {:?} {:?}",
        info.warmup,
        info.figures,
        info.settings.first(),
        info.notes
    )
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = parse_options()?;
    let mut failure_count = 0;
    let mut log_ratios = vec![Vec::new(); options.kernels.len()];
    println!(
        "| Case | Kernel | Chose | ms | With summary | Least ESS | Score | Matched \
         | Best peer | Its ms | Its score | Ratio |"
    );
    println!("| --- | --- | --- | ---: | ---: | ---: | ---: | ---: | --- | ---: | ---: | ---: |");
    for case in cases::CASES {
        let directory = options.corpus.join(case.name);
        if !options
            .cases
            .as_ref()
            .map_or(directory.is_dir(), |requested| {
                requested.split(',').any(|name| name == case.name)
            })
        {
            continue;
        }
        if std::fs::read_to_string(directory.join("model.rs"))? != case.source {
            return Err(format!(
                "benches/corpus/models/{}.rs differs from the corpus's model.rs",
                case.name
            )
            .into());
        }
        let build = (case.prepare)(&Data(read_json(&directory.join("data.json"))?));
        let reference = read_json(&directory.join("reference.json"))?;
        let peer = options
            .peers
            .as_ref()
            .map(|python| run_best_peer(python, &directory, select_peers(case.name), 3))
            .transpose()?;
        for ((name, kernel), log_ratios) in options.kernels.iter().zip(&mut log_ratios) {
            let mut scores = Vec::new();
            for seed in 1..=options.seeds {
                let run = score_run(&*build, kernel, seed, &reference)?;
                if let Some(reason) = &run.mismatch {
                    eprintln!("{}, {name}, seed {seed}: {reason}", case.name);
                }
                if options.verbose {
                    eprintln!(
                        "  seed {seed}: {:.2} ms, ESS {:.0}, {}",
                        run.seconds * 1e3,
                        run.ess,
                        describe_run(&run)
                    );
                }
                scores.push(RunSummary {
                    ess_per_second: run.ess_per_second(),
                    seconds: run.seconds,
                    seconds_with_summary: run.seconds_with_summary,
                    ess: run.ess,
                    selected_kernel: run.trace.info().kernel.clone(),
                });
            }
            scores.sort_by(|a, b| a.ess_per_second.total_cmp(&b.ess_per_second));
            let matched_count = scores
                .iter()
                .filter(|score| score.ess_per_second > 0.0)
                .count();
            failure_count += scores.len() - matched_count;
            let median = &scores[(scores.len() - 1) / 2];
            let score = median.ess_per_second;
            let ess = median.ess;
            let selected_kernel = &median.selected_kernel;
            let peer_cells = peer.as_ref().map_or(" | | |".into(), |(peer, peer_score)| {
                let name = peer["sampler"].as_str().unwrap_or_default();
                let seconds = peer["seconds"].as_f64().unwrap_or(f64::NAN);
                format!(
                    "{name} | {:.0} | {peer_score:.0} | {:.1}x",
                    seconds * 1e3,
                    score / peer_score
                )
            });
            let fit_ms = median.seconds * 1e3;
            let total_ms = median.seconds_with_summary * 1e3;
            let run_count = scores.len();
            println!(
                "| {} | {name} | {selected_kernel} | {fit_ms:.2} | {total_ms:.2} | {ess:.0} \
                 | {score:.0} | {matched_count}/{run_count} | {peer_cells} |",
                case.name
            );
            if let Some((_, peer_score)) = &peer {
                log_ratios.push((score / peer_score).ln());
            }
        }
    }
    for ((name, _), logs) in options
        .kernels
        .iter()
        .zip(log_ratios)
        .filter(|(_, logs)| !logs.is_empty())
    {
        println!(
            "\n{name}: {:.1}x the best peer in geometric mean",
            (logs.iter().sum::<f64>() / logs.len() as f64).exp()
        );
    }
    if failure_count > 0 {
        Err(format!("{failure_count} runs did not match their references").into())
    } else {
        Ok(())
    }
}
