//! Runs Stan and nutpie on a directory that holds `model.stan` and `data.json`.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

/// Runs `stan_and_nutpie.py`, and returns the JSON record and the ESS per second of the best of
/// `samplers`.
pub fn run_best_peer(
    python: &str,
    directory: &Path,
    samplers: &str,
    seed_count: usize,
) -> Result<(Value, f64), String> {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/corpus/stan_and_nutpie.py");
    let options = ["--only", samplers, "--seeds", &seed_count.to_string()];
    let output = Command::new(python)
        .arg(script)
        .arg(directory)
        .args(options)
        .output();
    let output = output.map_err(|error| format!("{python}: {error}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let results = stdout
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let scores =
        results.filter_map(|result| result["ess_per_s"].as_f64().map(|score| (result, score)));
    match scores.max_by(|a, b| a.1.total_cmp(&b.1)) {
        Some(best) if output.status.success() => Ok(best),
        _ => Err(format!(
            "the peers failed on {}: {}",
            directory.display(),
            String::from_utf8_lossy(&output.stderr)
        )),
    }
}
