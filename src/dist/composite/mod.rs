//! Distributions composed from other distributions.

mod bounds;
mod censored;
mod components;
mod forward_algorithm;
mod hidden_markov;
mod inflated;
mod mixture;
mod ordered;
mod ordered_sampler;
mod truncated;

pub use components::Components;
pub use hidden_markov::HiddenMarkov;
pub use inflated::*;
pub use mixture::Mixture;
pub use truncated::TruncatedNormal;
