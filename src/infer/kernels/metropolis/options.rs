//! The user's settings for Metropolis-Hastings.

use std::sync::Arc;

use super::fixed::{FixedMetropolisKernel, Proposal, ProposalSpec};
use crate::expr::Expr;
use crate::lower::Parameterization;
use crate::{Error, ErrorKind, Result};

/// The limit of the adaptive kernel, each of whose proposals costs the square of the dimension.
const MAX_ADAPTIVE_DIMENSION: usize = 1000;

/// The Metropolis-Hastings sampler, which needs no gradient.
///
/// By default, warm-up estimates the posterior's mean and covariance, with a pilot run of NUTS if
/// there is a gradient but no Hessian at a mode. The kernel then cycles through random-walk and
/// Student-t independence proposals, and makes as many for each draw as warm-up found necessary.
///
/// The other constructors give the non-adaptive sampler: a fixed proposal, made once for each draw.
#[derive(Clone, Debug, Default)]
pub struct Metropolis {
    fixed_proposal: Option<ProposalSpec>,
    is_constrained: bool,
}

impl Metropolis {
    fn with_fixed_proposal(proposal: ProposalSpec) -> Self {
        Self {
            fixed_proposal: Some(proposal),
            is_constrained: false,
        }
    }

    /// A normal random walk with this standard deviation: a scalar, or one for each coordinate.
    #[track_caller]
    pub fn with_sd(sd: impl Into<Expr>) -> Self {
        Self::with_fixed_proposal(ProposalSpec::Sd(sd.into()))
    }

    /// A normal random walk with this covariance matrix.
    #[track_caller]
    pub fn with_covariance(covariance: impl Into<Expr>) -> Self {
        Self::with_fixed_proposal(ProposalSpec::Covariance(covariance.into()))
    }

    /// Your own proposal, which need not be symmetric.
    pub fn with_proposal(proposal: impl Proposal) -> Self {
        Self::with_fixed_proposal(ProposalSpec::Custom(Arc::new(proposal)))
    }

    /// Proposes in the constrained space, not the unconstrained one. A proposal outside the support
    /// is rejected.
    pub fn on_natural_scale(self) -> Self {
        Self {
            is_constrained: true,
            ..self
        }
    }

    pub(crate) fn is_adaptive(&self) -> bool {
        self.fixed_proposal.is_none()
    }

    pub(crate) fn parameterization(&self) -> Parameterization {
        if self.is_constrained {
            Parameterization::Constrained
        } else if self.is_adaptive() {
            Parameterization::Adaptive
        } else {
            Parameterization::Unconstrained
        }
    }

    /// Checks the settings for a block of `dimension` coordinates.
    pub(crate) fn validate_dimension(&self, dimension: usize) -> Result<()> {
        match &self.fixed_proposal {
            Some(spec) => spec.build_proposal(dimension).map(drop),
            None if dimension > MAX_ADAPTIVE_DIMENSION => {
                let message = format!(
                    "adaptive Metropolis is limited to {MAX_ADAPTIVE_DIMENSION} coordinates, got \
                     {dimension}; use NUTS, or smaller blocks"
                );
                Err(Error::new(ErrorKind::Limit, message))
            }
            None => Ok(()),
        }
    }

    /// The fixed proposal, or `None` if the kernel is adaptive. `dimension` must be validated.
    pub(crate) fn build_fixed_proposal(&self, dimension: usize) -> Option<Arc<dyn Proposal>> {
        self.fixed_proposal.as_ref()?.build_proposal(dimension).ok()
    }

    pub(crate) fn build_fixed_kernel(&self, dimension: usize) -> Option<FixedMetropolisKernel> {
        self.build_fixed_proposal(dimension)
            .map(FixedMetropolisKernel::new)
    }
}
