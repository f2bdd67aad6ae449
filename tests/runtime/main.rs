//! Run control: checkpoints, cancellation, streaming, concurrency and memory use.

mod cancellation;
mod checkpoints;
#[path = "../common/mod.rs"]
mod common;
mod concurrency;
mod extend;
mod jobs;
#[cfg(target_os = "linux")]
mod memory;
mod support;
mod thinning_streaming;
