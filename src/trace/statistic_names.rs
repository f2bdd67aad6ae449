//! The names of the per-draw sampler statistics. They are ArviZ's, and part of the stored format.

/// The unnormalized log density at the draw.
pub(crate) const LOG_DENSITY: &str = "lp";
/// The acceptance probability of the transition, averaged over its proposals.
pub(crate) const ACCEPTANCE_RATE: &str = "acceptance_rate";
/// Positive if the trajectory diverged.
pub(crate) const DIVERGING: &str = "diverging";
/// The Hamiltonian at the draw.
pub(crate) const ENERGY: &str = "energy";
/// The number of integrator steps in the trajectory.
pub(crate) const STEP_COUNT: &str = "n_steps";
/// The step size of the integrator.
pub(crate) const STEP_SIZE: &str = "step_size";
/// The depth of the NUTS tree.
pub(crate) const TREE_DEPTH: &str = "tree_depth";
/// Positive if the NUTS tree reached `max_depth`.
pub(crate) const REACHED_MAX_TREE_DEPTH: &str = "reached_max_treedepth";
