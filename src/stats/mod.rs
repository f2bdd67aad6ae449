//! Convergence diagnostics, intervals, the summary and model comparison.
//!
//! The functions here take one slice per chain, and follow Vehtari, Gelman, Simpson, Carpenter and
//! Bürkner (2021), "Rank-normalization, folding, and localization: an improved R-hat". Where a
//! statistic is undefined, as for constant draws, they return an error that says why.

mod analysis;
mod autocovariance;
mod calibration;
mod checks;
mod compare;
mod diagnostics;
mod digits;
mod divergence;
mod elpd;
mod interval;
mod moments;
mod pareto;
mod ranks;
mod selection;
mod stacking;
mod summary;
mod text_table;

pub(crate) use calibration::SMOOTH_TEST_DEGREE;
pub use calibration::{Calibration, Ranks};
pub use compare::{Comparison, Ranked, compare};
pub use diagnostics::{
    autocorrelation, autocorrelation_combined, bfmi, equal_tailed, ess_bulk, ess_mean,
    ess_quantile, ess_tail, hdi, mcse_mean, mcse_sd, quantile, r_hat, r_hat_classic,
};
pub(crate) use digits::format_significant;
pub(crate) use elpd::ElpdAccumulator;
pub use elpd::{Criterion, Elpd};
pub use interval::Interval;
pub use pareto::{Smoothed, pareto_k_limit, pareto_smooth};
pub use summary::Summary;

pub use crate::trace::{Row, Undefined};

pub(crate) use checks::R_HAT_LIMIT;
#[cfg(feature = "plot")]
pub(crate) use {
    checks::BFMI_LIMIT,
    digits::{Precision, format_fixed},
    interval::quantile_of_sorted,
    moments::{mean, min_max, variance},
    ranks::SortedValues,
    text_table::{
        TextTable, escape_control_characters, escape_xml, format_footnote_html, show_in_notebook,
    },
};
