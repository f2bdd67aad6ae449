//! Services that every inference method shares: threads, cancellation and resource limits.

mod cancel;
mod executor;
mod limits;
mod pool;

pub use cancel::Cancel;
pub(crate) use cancel::{Interrupt, Outcome, StopCondition, Stopped};
pub(crate) use executor::{Executor, catch_panic};
pub(crate) use limits::{GIB, check_count, check_draw_memory};
pub(crate) use pool::map_in_pool;
