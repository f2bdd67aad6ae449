//! Warnings that a result may be unreliable.

use std::fmt;

/// The category of a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(
    feature = "zarr",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum WarningKind {
    /// The chains have not converged to one distribution: R-hat is above 1.01.
    Unmixed,
    /// The effective sample size is under 100 per chain, or there are too few draws to estimate it.
    LowEss,
    /// A continuous latent is constant in at least one chain.
    Stuck,
    /// Some draws are NaN or infinite.
    NotFinite,
    /// Some trajectories diverged.
    Divergences,
    /// Trajectories were truncated at the maximum tree depth.
    TreeDepth,
    /// The energy changes too slowly for the tails to be explored: E-BFMI is under 0.3.
    LowBfmi,
    /// The run stopped early.
    Partial,
    /// Importance weights or an approximation are unreliable.
    Approximation,
    /// The ranks from simulation-based calibration are not uniform.
    Miscalibrated,
    /// A problem with the model or its data, such as empty data.
    Model,
    /// Any other problem that the sampler detected.
    Sampler,
}

/// A reason that a result may be unreliable. It displays the problem and a remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "zarr",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub struct Warning {
    kind: WarningKind,
    variables: Vec<String>,
    message: String,
}

impl Warning {
    /// Creates a warning. `message` should state the problem and a remedy.
    pub fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            variables: Vec::new(),
            message: message.into(),
        }
    }

    /// Sets the variables concerned, without duplicates. The message should already name them.
    pub fn about(mut self, variables: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let distinct: indexmap::IndexSet<String> = variables.into_iter().map(Into::into).collect();
        self.variables = distinct.into_iter().collect();
        self
    }

    /// The category of the warning.
    pub fn kind(&self) -> WarningKind {
        self.kind
    }

    /// The variables concerned, worst first, by their names in the model.
    pub fn variables(&self) -> &[String] {
        &self.variables
    }

    /// The problem and a remedy.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
