//! Local optimization and mode search, shared by warm-up, MAP, Laplace and SMC.

mod brent;
mod hessian;
mod lbfgs;
mod local_search;
mod mode;
mod multistart;
mod nelder_mead;
mod objective;
mod probe;
mod verify;
mod whitened;

pub(crate) use hessian::{estimate_laplace, factor_inverse};
pub(crate) use lbfgs::{LbfgsOptions, LbfgsResult, maximize_lbfgs};
pub(crate) use local_search::LocalSearch;
pub(crate) use mode::{ChainModes, Covariance, Mode, find_mode};
pub(crate) use multistart::{SearchResult, collect_distinct_modes, run_searches};
pub(crate) use objective::Objective;
pub(crate) use probe::CoordinateInfo;
pub(crate) use verify::{
    MAX_NELDER_MEAD_DIMENSION, ModeError, NEAR_BOUND_COORDINATE, VerifiedMode, verify_mode,
};
