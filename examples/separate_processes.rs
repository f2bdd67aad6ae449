//! Splits one run among several processes. Each samples a range of chain numbers and saves a Zarr
//! store, and the stores are concatenated.
//!
//! `cargo run --features zarr --example separate_processes` starts the jobs on this machine and
//! joins them. On a cluster, the scheduler runs `separate_processes job DIRECTORY INDEX`, then
//! `separate_processes join DIRECTORY`.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use priory::prelude::*;

const JOB_COUNT: usize = 4;
const CHAINS_PER_JOB: usize = 2;

fn store_path(directory: &Path, index: usize) -> PathBuf {
    directory.join(format!("job-{index}.zarr"))
}

fn run_job(directory: &Path, index: usize) -> priory::Result<()> {
    // The eight schools of Rubin (1981).
    let effect = [28, 8, -3, 7, -1, 1, 18, 12];
    let standard_error = [15, 10, 16, 11, 9, 11, 10, 18];
    let model = model! {
        mu ~ Normal(0, 5);
        tau ~ HalfNormal(5);
        theta[8] ~ Normal(mu, tau);
        effect ~ Normal(theta, standard_error) observed
    }?;
    std::fs::create_dir_all(directory)?;
    let chains = index * CHAINS_PER_JOB..(index + 1) * CHAINS_PER_JOB;
    // A job that the scheduler kills and restarts resumes from its checkpoint.
    let checkpoint = directory.join(format!("job-{index}.checkpoint"));
    model
        .sampler()
        .seed(1)
        .chain_numbers(chains)
        .checkpoint(checkpoint)
        .run()?
        .save(store_path(directory, index))
}

fn join_traces(directory: &Path) -> priory::Result<()> {
    let traces = (0..JOB_COUNT)
        .map(|index| Trace::load(store_path(directory, index)))
        .collect::<priory::Result<Vec<_>>>()?;
    let trace = Trace::concat(&traces)?;
    println!("{} chains\n{}", trace.shape().0, trace.summary());
    Ok(())
}

fn run_jobs_locally() -> Result<(), Box<dyn Error>> {
    let program = std::env::current_exe()?;
    let directory = tempfile::tempdir()?;
    let spawn_job = |index: usize| {
        Command::new(&program)
            .arg("job")
            .arg(directory.path())
            .arg(index.to_string())
            .spawn()
    };
    for mut process in (0..JOB_COUNT)
        .map(spawn_job)
        .collect::<Result<Vec<_>, _>>()?
    {
        if !process.wait()?.success() {
            return Err("a job failed".into());
        }
    }
    Ok(join_traces(directory.path())?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [] => run_jobs_locally(),
        [subcommand, directory, index] if subcommand == "job" => {
            Ok(run_job(directory.as_ref(), index.parse()?)?)
        }
        [subcommand, directory] if subcommand == "join" => Ok(join_traces(directory.as_ref())?),
        _ => Err("usage: separate_processes [job DIRECTORY INDEX | join DIRECTORY]".into()),
    }
}
