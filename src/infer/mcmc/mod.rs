//! The MCMC runner: blocks, chains, warm-up, and the storage of draws.

mod chain;
mod checkpoint;
mod density_problem;
mod draws;
mod imputation;
mod journal;
mod model_problem;
mod problem;
mod run;
mod run_info;
mod sampler;
mod settings;
mod sink;
mod statistics;
mod target;
mod warmup;

pub use sampler::{OpenRun, Sampler};
pub(crate) use settings::McmcSettings;
pub use sink::StreamedDraw;
pub use target::Target;
