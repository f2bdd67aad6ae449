//! Lowers a model to the IR, and from there to compiled programs.
//!
//! [`pipeline`] lists the passes in order. The result, [`Posterior`], is the interface through
//! which inference compiles log densities, finds initial points and adapts the parameterisation.

mod analysis;
mod angle;
mod density;
mod discrete;
mod failure;
mod failure_log;
mod init;
mod lowered_model;
mod model_graph;
mod passes;
mod pipeline;
mod pointwise;
mod reparam;
mod simulate;
mod site;
#[cfg(test)]
mod tests;

pub(crate) use angle::is_angle;
pub(crate) use density::CompiledDensity;
pub(crate) use discrete::{DiscreteBlock, Factors, UpdateGroup, UpdateKind, max_value_count};
pub(crate) use init::InitialPoints;
pub(crate) use lowered_model::LoweredModel;
pub(crate) use pointwise::{Observations, PointwiseLikelihood};
pub use reparam::Parameterization;
pub(crate) use reparam::{PartialCentering, SiteTransform};
pub(crate) use simulate::{Simulation, SimulationWorkspace, StatementPlan};
