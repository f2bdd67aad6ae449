//! Simulation-based calibration of every kernel, and random models that must never panic or hang.
//!
//! The long calibration is `cargo test --release --test calibration -- --ignored --nocapture`.

mod fault_injection;
mod kernels;
mod models;
mod random_models;
