//! Populations of particles: what SMC and ABC share.

mod boundary;
mod cluster;
mod decorrelation;
mod mixture;
mod mutation;
mod particle;
mod target;
mod tempering;

pub(super) use mixture::{GaussianMixture, MAX_COMPONENT_COUNT};
pub(super) use mutation::{MutationContext, PROPOSAL_SCALE_FACTOR};
pub(super) use particle::{Particle, ParticleEvaluator};
pub(super) use target::{PopulationTarget, PriorSampler};
pub(super) use tempering::{FINAL_TARGET_CORRELATION, SmcRun, run_tempering};
