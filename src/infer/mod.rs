//! Samplers and optimizers.

// Tier 0: what every method shares. Each tier imports only from lower tiers.
mod black_box_usage;
mod density;
mod gaussian;
mod options;
mod output;
mod progress;
mod progress_counter;
mod trace_variables;
mod unconstrained;
mod weights;

// Tier 1: optimization, and the kernel interface.
pub mod kernel;
mod optimize;

// Tier 2: estimators for adapters, the mode search of a model, and particle populations.
pub mod adapt;
mod mode_search;
mod population;

mod regions;

// Tier 3: the built-in kernels.
mod kernels;

// Tier 4: the inference methods.
mod abc;
mod jumps;
mod laplace;
mod map;
mod mcmc;
mod predict;
mod smc;

// Tier 5: entry points that use several methods.
mod api;
mod calibration;

pub use crate::runtime::Cancel;
pub use abc::Abc;
pub use calibration::{Calibrator, Simulated};
pub use density::LogDensity;
pub use kernel::Kernel;
pub use kernels::{DelayedAcceptance, Metropolis, Nuts, Proposal, Surrogate};
pub use laplace::LaplaceApproximation;
pub use map::{MapEstimate, Optimiser};
pub use mcmc::{OpenRun, Sampler, StreamedDraw, Target};
pub use predict::Predictive;
pub use progress::ChainProgress;
pub use smc::{LogEvidence, Smc};
pub use unconstrained::ModelDensity;
