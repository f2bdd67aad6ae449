//! Finds the regions that hold a posterior's mass, and weighs them.
//!
//! Searches only propose regions. A region is kept or discarded by an importance-sampling estimate
//! of its mass, never by its density alone. docs/algorithms.md describes the whole procedure.
//!
//! Log masses omit the constant `dimension / 2 * ln(2 pi)`, as `Mode::log_mass` does.

mod base;
mod catalog;
mod context;
mod coverage;
mod importance;
mod local_fit;
mod mixture;
mod mode_search;
mod survey;
mod tail_probe;
mod tasks;
mod variational;

pub(crate) use context::SurveyContext;
pub(crate) use coverage::RegionKind;
pub(crate) use mixture::{MixturePoint, RegionMixture};
pub(crate) use survey::{Survey, SurveyLimit, survey_regions};
