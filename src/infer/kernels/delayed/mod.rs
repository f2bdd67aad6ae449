//! Multilevel delayed acceptance: cheap surrogates screen each proposal before the target sees it.
//!
//! The levels are the target, the user's surrogates, and last an emulator that is fitted in
//! warm-up. Each level's proposal is a subchain on the next (Lykkegaard et al. 2023). The method of
//! Christen and Fox (2005) is the case of two levels and subchains of one step. A *stage* is a
//! level that the kernel uses, since warm-up may drop surrogates.

mod adapter;
mod config;
mod error_model;
mod fixed;
mod init;
mod kernel;
mod multilevel;
mod options;
mod overrelaxation;
mod pilot;
mod subchain;
mod surrogate;
mod tempered;
mod training_set;

pub use options::DelayedAcceptance;
pub use surrogate::Surrogate;
