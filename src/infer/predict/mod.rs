//! Quantities computed from a model and its draws: predictive draws and pointwise log-likelihoods.

mod log_likelihood;
mod matching;
mod plan;
mod predictive;
mod rows;

pub use predictive::Predictive;
