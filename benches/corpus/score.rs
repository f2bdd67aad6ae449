//! One timed run, checked against its reference.

use std::time::Instant;

use priory::prelude::*;
use serde_json::Value;

/// A run whose R-hat exceeds this has not converged. `stan_and_nutpie.py` uses the same threshold.
const MAX_R_HAT: f64 = 1.05;

/// The largest accepted difference from the reference, in combined Monte Carlo standard errors. It
/// is a heuristic that keeps false alarms rare over all parameters, cases and seeds.
const MAX_Z_SCORE: f64 = 5.0;

pub struct Score {
    pub seconds: f64,
    /// The time including the formatting of the summary.
    pub seconds_with_summary: f64,
    pub ess: f64,
    /// Why the run does not match its reference.
    pub mismatch: Option<String>,
    pub trace: Trace,
}

impl Score {
    pub fn ess_per_second(&self) -> f64 {
        if self.mismatch.is_some() {
            0.0
        } else {
            self.ess / self.seconds
        }
    }
}

pub fn score_run(
    build: &dyn Fn() -> priory::Result<Model>,
    kernel: &Kernel,
    seed: u64,
    reference: &Value,
) -> priory::Result<Score> {
    let start = Instant::now();
    let trace = build()?.sampler().kernel(kernel.clone()).seed(seed).run()?;
    let seconds = start.elapsed().as_secs_f64();

    let summary = trace.summary();
    std::hint::black_box(summary.to_string());
    let seconds_with_summary = start.elapsed().as_secs_f64();
    let rows = summary.rows().iter().filter(|row| row.sd > 0.0);
    let ess = rows
        .clone()
        .map(|row| row.ess_bulk.min(row.ess_tail))
        .fold(f64::INFINITY, f64::min);
    let mut mismatch = rows
        .clone()
        .find(|row| row.r_hat > MAX_R_HAT)
        .map(|row| format!("{} has R-hat {:.3}", row.name, row.r_hat));
    for (name, expected) in reference["parameters"].as_object().into_iter().flatten() {
        let row = summary.row(name)?;
        for (statistic, actual, mcse) in [
            ("mean", row.mean, row.mcse_mean),
            ("sd", row.sd, row.mcse_sd),
        ] {
            let reference_value = |key: &str| expected[key].as_f64().unwrap_or(f64::NAN);
            let z_score = (actual - reference_value(statistic)).abs()
                / mcse.hypot(reference_value(&format!("mcse_{statistic}")));
            if z_score > MAX_Z_SCORE || z_score.is_nan() {
                mismatch = Some(format!(
                    "{name} has {statistic} {actual:.5}, {z_score:.1} standard errors from {:.5}",
                    reference_value(statistic)
                ));
            }
        }
    }
    Ok(Score {
        seconds,
        seconds_with_summary,
        ess,
        mismatch,
        trace,
    })
}

/// Returns the peer samplers to time on `case`. Expensive cases omit some, to keep the run short.
pub fn select_peers(case: &str) -> &'static str {
    match case {
        "diamonds" => "stan-dense,nutpie-low_rank",
        "radon" | "irt" | "state_space" => "stan-diag,nutpie-diag",
        "lotka_volterra" => "stan-diag,stan-dense",
        "marginal_gp" => "nutpie-low_rank",
        "ordinal" | "multinomial" | "crossed" | "slopes" => {
            "stan-dense,nutpie-diag,nutpie-low_rank"
        }
        _ => "stan-diag,stan-dense,nutpie-diag,nutpie-low_rank",
    }
}
