//! The groups of draws in a trace.

/// A set of draws that a trace may hold. The names are those of ArviZ's groups.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[cfg_attr(
    feature = "zarr",
    derive(serde::Serialize, serde::Deserialize),
    serde(rename_all = "snake_case")
)]
pub enum Group {
    /// Draws from the posterior.
    #[default]
    Posterior,
    /// The sampler statistics of each draw.
    SampleStats,
    /// The draws made during warm-up.
    WarmupPosterior,
    /// The sampler statistics of each warm-up draw.
    WarmupSampleStats,
    /// The log-likelihood of each observation at each draw.
    LogLikelihood,
    /// Data simulated from the posterior, on the rows that were fitted.
    PosteriorPredictive,
    /// Data simulated from the posterior, on new rows.
    Predictions,
    /// Draws from the prior, with the data simulated from them.
    Prior,
}

impl Group {
    /// The group's name in ArviZ.
    pub fn name(self) -> &'static str {
        match self {
            Self::Posterior => "posterior",
            Self::SampleStats => "sample_stats",
            Self::WarmupPosterior => "warmup_posterior",
            Self::WarmupSampleStats => "warmup_sample_stats",
            Self::LogLikelihood => "log_likelihood",
            Self::PosteriorPredictive => "posterior_predictive",
            Self::Predictions => "predictions",
            Self::Prior => "prior",
        }
    }

    /// Whether the group has one row per warm-up iteration.
    pub(super) fn is_warmup(self) -> bool {
        matches!(self, Self::WarmupPosterior | Self::WarmupSampleStats)
    }
}
