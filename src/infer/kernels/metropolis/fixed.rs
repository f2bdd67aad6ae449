//! Metropolis-Hastings with a fixed proposal (Hastings 1970).

use std::fmt;
use std::sync::Arc;

use nalgebra::DMatrix;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::kernel::MetropolisInfo;
use crate::expr::{Expr, evaluate};
use crate::infer::density::BlockDensity;
use crate::infer::gaussian::GaussianApprox;
use crate::infer::kernel::{ChainState, TransitionKernel, metropolis_accept};
use crate::math::Rng;
use crate::math::vector::dot;
use crate::{Error, ErrorKind, Result};

/// The asymmetry that a covariance may have from rounding, relative to its largest entry.
const SYMMETRY_TOLERANCE: f64 = 1e-10;

/// A proposal distribution of your own.
///
/// A position holds the block's latents in the order of the model, each in row-major order.
pub trait Proposal: Send + Sync + 'static {
    /// Draws `to`, given `from`.
    fn propose(&self, rng: &mut Rng, from: &[f64], to: &mut [f64]);

    /// The log density of proposing `to` from `from`. Terms that are symmetric in the two may be
    /// omitted.
    fn log_density(&self, from: &[f64], to: &[f64]) -> f64;
}

/// A fixed proposal as the user gave it, before the block's dimension is known.
#[derive(Clone)]
pub(super) enum ProposalSpec {
    Sd(Expr),
    Covariance(Expr),
    Custom(Arc<dyn Proposal>),
}

impl fmt::Debug for ProposalSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sd(sd) => write!(f, "Sd({:?})", evaluate(sd)),
            Self::Covariance(covariance) => write!(f, "Covariance({:?})", evaluate(covariance)),
            Self::Custom(_) => f.write_str("Custom"),
        }
    }
}

impl ProposalSpec {
    pub(super) fn build_proposal(&self, dimension: usize) -> Result<Arc<dyn Proposal>> {
        let mean = vec![0.0; dimension];
        let increment = match self {
            Self::Custom(proposal) => return Ok(proposal.clone()),
            Self::Sd(sd) => GaussianApprox::diagonal(mean, broadcast_sd(sd, dimension)?),
            Self::Covariance(covariance) => GaussianApprox {
                mean,
                scale: vec![1.0; dimension],
                cholesky_transpose: Some(factor_covariance(covariance, dimension)?),
            },
        };
        Ok(Arc::new(GaussianRandomWalk { increment }))
    }
}

fn broadcast_sd(sd: &Expr, dimension: usize) -> Result<Vec<f64>> {
    let values = evaluate(sd)?;
    if ![1, dimension].contains(&values.len()) {
        let message = format!(
            "the proposal's `sd` must have 1 element or one for each of the block's {dimension} \
             coordinates, got {}",
            values.len()
        );
        return Err(Error::new(ErrorKind::Settings, message));
    }
    if let Some(value) = values
        .iter()
        .find(|value| !(value.is_finite() && **value > 0.0))
    {
        let message = format!("the proposal's `sd` must be positive and finite, got {value}");
        return Err(Error::new(ErrorKind::Settings, message));
    }
    Ok(values.iter().copied().cycle().take(dimension).collect())
}

/// Returns the transposed Cholesky factor.
fn factor_covariance(covariance: &Expr, dimension: usize) -> Result<DMatrix<f64>> {
    let entries = evaluate(covariance)?;
    let shape = covariance.shape();
    if shape.dims() != [dimension; 2] {
        let message = format!(
            "the proposal's `covariance` has shape {shape}, but the block has {dimension} \
             coordinates"
        );
        return Err(Error::new(ErrorKind::Settings, message));
    }
    let matrix = DMatrix::from_row_slice(dimension, dimension, &entries);
    let is_symmetric = (&matrix - matrix.transpose()).amax() <= SYMMETRY_TOLERANCE * matrix.amax();
    if is_symmetric
        && entries.iter().all(|entry| entry.is_finite())
        && let Some(cholesky) = matrix.cholesky()
    {
        return Ok(cholesky.unpack().transpose());
    }
    Err(Error::new(
        ErrorKind::Settings,
        "the proposal's `covariance` must be symmetric and positive definite",
    ))
}

struct GaussianRandomWalk {
    /// The distribution of a step. Its mean is zero.
    increment: GaussianApprox,
}

impl Proposal for GaussianRandomWalk {
    fn propose(&self, rng: &mut Rng, from: &[f64], to: &mut [f64]) {
        to.fill_with(|| rng.sample(StandardNormal));
        // Each row reads only the draws up to its own index, so the reverse order works in place.
        for index in (0..to.len()).rev() {
            let correlated = self
                .increment
                .factor_row(index)
                .map_or(to[index], |row| dot(row, to));
            to[index] = from[index] + self.increment.scale[index] * correlated;
        }
    }

    fn log_density(&self, _: &[f64], _: &[f64]) -> f64 {
        0.0
    }
}

/// Makes one proposal for each step.
#[derive(Clone)]
pub(crate) struct FixedMetropolisKernel {
    proposal: Arc<dyn Proposal>,
    position: Vec<f64>,
    proposed: Vec<f64>,
    log_density: f64,
}

impl FixedMetropolisKernel {
    pub(super) fn new(proposal: Arc<dyn Proposal>) -> Self {
        Self {
            proposal,
            position: Vec::new(),
            proposed: Vec::new(),
            log_density: f64::NAN,
        }
    }
}

impl TransitionKernel for FixedMetropolisKernel {
    type Info = MetropolisInfo;
    type Feedback = ();

    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        position.clone_into(&mut self.position);
        self.log_density = density.log_density(position);
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng) -> MetropolisInfo {
        self.proposed.clone_from(&self.position);
        self.proposal
            .propose(rng, &self.position, &mut self.proposed);
        let from = &self.position;
        let to = &self.proposed;
        let log_density = if to.iter().all(|value| value.is_finite()) {
            density.log_density(to)
        } else {
            f64::NAN
        };
        let is_accepted = log_density.is_finite() && {
            let log_ratio = log_density - self.log_density + self.proposal.log_density(to, from)
                - self.proposal.log_density(from, to);
            metropolis_accept(rng, log_ratio)
        };
        if is_accepted {
            std::mem::swap(&mut self.position, &mut self.proposed);
            self.log_density = log_density;
        }
        MetropolisInfo {
            acceptance_rate: is_accepted.into(),
        }
    }

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &self.position,
            log_density: self.log_density,
            gradient: None,
        }
    }

    fn feedback(&self) {}
}
