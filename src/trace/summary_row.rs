//! The summary statistics of one scalar. They are defined here so that a trace can cache them.

use std::fmt;

/// One row of a summary. An undefined statistic is NaN, and `undefined` gives the reason.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Row {
    /// The element's name, such as `beta[0]`.
    pub name: String,
    /// The mean.
    pub mean: f64,
    /// The standard deviation.
    pub sd: f64,
    /// The median.
    pub median: f64,
    /// The lower end of the interval: by default the 94% highest-density interval.
    pub lower: f64,
    /// The upper end of the interval.
    pub upper: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse_mean: f64,
    /// The Monte Carlo standard error of the standard deviation.
    pub mcse_sd: f64,
    /// The effective sample size of the rank-normalised draws.
    pub ess_bulk: f64,
    /// The minimum of the effective sample sizes of the 5% and 95% quantiles.
    pub ess_tail: f64,
    /// The effective sample size of the mean.
    pub ess_mean: f64,
    /// The rank-normalised, folded, split R-hat.
    pub r_hat: f64,
    /// The reason that some statistics are NaN.
    pub undefined: Option<Undefined>,
}

/// The reason that draws have no R-hat or effective sample size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Undefined {
    /// Every draw is the same.
    Constant,
    /// Each chain has fewer than 4 draws.
    TooFewDraws,
    /// A draw is NaN or infinite.
    NotFinite,
    /// Only the tail ESS is undefined, because nearly every draw equals the maximum.
    NoTails,
}

impl fmt::Display for Undefined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Constant => "every draw is the same",
            Self::TooFewDraws => "each chain has fewer than 4 draws",
            Self::NotFinite => "some draws are NaN or infinite",
            Self::NoTails => "nearly every draw is the same",
        })
    }
}
