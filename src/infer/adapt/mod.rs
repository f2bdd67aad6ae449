//! Building blocks for adapting a kernel in warm-up.

mod covariance;
mod step_size;
mod student_t;

pub(crate) use covariance::{WindowMoments, for_each_whitened_draw};
pub use step_size::StepSizeAdapter;
pub(crate) use step_size::optimal_random_walk_scale;
pub(crate) use student_t::StudentTProposal;
