//! Metropolis-Hastings moves that change discrete latents together with continuous ones, and the
//! search that decides whether a model needs them. docs/discrete-latents.md gives the formulas.
//!
//! A configuration is one value for each discrete element. Every move maps the continuous
//! coordinates affinely between Gaussian approximations of their conditional distributions, as in
//! automatic reversible jump (Green 2003). A poor approximation lowers the acceptance rate, and
//! never changes the target.
//!
//! Log masses omit the constant `dimension / 2 * ln(2 pi)`, as `Mode::log_mass` does.

mod chain_jumps;
mod coupling;
mod fit;
mod local_move;
mod local_search;
mod mixing;
mod plan;
mod secant;
mod space;
mod standardize;
mod standardizer;
mod survey;
mod table;

pub(crate) use chain_jumps::ChainJumps;
pub(crate) use fit::Fitter;
pub(crate) use mixing::ElementMixing;
pub(crate) use plan::JumpPlan;
pub(crate) use space::{DiscreteElement, ElementValue, MixedDensity, MixedSpace};
pub(crate) use survey::{SurveyInputs, survey_configurations};
