//! Writes the data and exact answers of each case, for `scripts/adversarial/stan_sweep.py`.

use std::error::Error;
use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::case::Case;

/// Writes `NAME.json` for each case. An infinite bound of a region becomes `null`.
pub fn export_cases(cases: &[&Case], directory: &Path) -> Result<(), Box<dyn Error>> {
    fs::create_dir_all(directory)?;
    for case in cases {
        let posterior = (case.build)()?;
        let data: Map<String, Value> = posterior
            .data
            .iter()
            .map(|(name, values)| (name.to_string(), json!(values)))
            .collect();
        let checks: Vec<Value> = posterior
            .checks
            .iter()
            .map(|check| {
                json!({
                    "variable": check.variable,
                    "region": check.region,
                    "mean": check.mean,
                    "sd": check.sd,
                })
            })
            .collect();
        let document = json!({
            "dimension": posterior.dimension,
            "data": data,
            "checks": checks,
            "ess_variable": posterior.ess_variable,
        });
        fs::write(
            directory.join(format!("{}.json", case.name)),
            document.to_string(),
        )?;
    }
    Ok(())
}
