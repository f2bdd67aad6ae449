//! The user's settings for NUTS.

use super::tree::MAX_TREE_DEPTH;
use crate::infer::density::BlockDensity;
use crate::{Error, ErrorKind, Result};

/// The default of Stan and PyMC.
const DEFAULT_MAX_DEPTH: u32 = 10;

/// The No-U-Turn sampler, for continuous latents with a gradient.
#[derive(Clone, Copy, Debug)]
pub struct Nuts {
    pub(super) target_acceptance: Option<f64>,
    pub(super) max_depth: u32,
    /// Whether most transitions may be static HMC if the posterior is close to normal.
    pub(super) allow_static_hmc: bool,
}

impl Default for Nuts {
    fn default() -> Self {
        Self {
            target_acceptance: None,
            max_depth: DEFAULT_MAX_DEPTH,
            allow_static_hmc: false,
        }
    }
}

impl Nuts {
    /// The settings with which the default kernel runs NUTS.
    pub(crate) fn with_static_hmc() -> Self {
        Self {
            allow_static_hmc: true,
            ..Self::default()
        }
    }

    /// The acceptance rate to which the step size is adapted: Stan's `adapt_delta`. A higher rate
    /// gives smaller steps and fewer divergences.
    ///
    /// By default it starts at 0.8, and warm-up raises it while there are divergences.
    pub fn target_acceptance(self, rate: f64) -> Self {
        Self {
            target_acceptance: Some(rate),
            ..self
        }
    }

    /// The maximum number of trajectory doublings, from 1 to 25. The default is 10.
    pub fn max_depth(self, max_depth: u32) -> Self {
        Self { max_depth, ..self }
    }

    pub(super) fn validate_for(&self, density: &BlockDensity) -> Result<()> {
        if let Some(rate) = self.target_acceptance
            && !(0.0 < rate && rate < 1.0)
        {
            let message = format!("`target_acceptance` must be in (0, 1), got {rate}");
            return Err(Error::new(ErrorKind::Settings, message));
        }
        let max_depth = self.max_depth;
        if !(1..=MAX_TREE_DEPTH).contains(&max_depth) {
            let message = format!("`max_depth` must be in 1..={MAX_TREE_DEPTH}, got {max_depth}");
            return Err(Error::new(ErrorKind::Settings, message));
        }
        if !density.has_gradient() {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "NUTS needs a gradient, and this density has none (a black box, or an `ode` whose \
                 times depend on latents); use Metropolis, or leave the choice to `sample()`",
            ));
        }
        Ok(())
    }
}
