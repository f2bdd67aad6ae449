//! The user's settings for delayed acceptance.

use super::adapter::DelayedAcceptanceAdapter;
use super::fixed::FixedProposalAdapter;
use super::init::find_chain_modes;
use super::multilevel::MultilevelDensity;
use super::surrogate::Surrogate;
use crate::expr::BlackBoxes;
use crate::infer::density::BlockDensity;
use crate::infer::kernel::erased::{DensitySource, DynAdapter, DynConfig, Erased, KernelDensity};
use crate::infer::kernel::{AdaptationContext, Kernel, Requirements};
use crate::infer::kernels::metropolis::Metropolis;
use crate::infer::optimize::ChainModes;
use crate::lower::Parameterization;
use crate::runtime::{StopCondition, Stopped};
use crate::{Error, ErrorKind, Result};

/// The calls that the emulator needs grow with the square of the dimension.
const MAX_ADAPTIVE_DIMENSION: usize = 200;
/// The cost of a draw is a product over the levels' subchain lengths.
const MAX_SURROGATE_COUNT: usize = 8;

/// Multilevel delayed acceptance: a sampler for expensive models, which aims at one call of the
/// model for each effective draw.
///
/// Proposals come from subchains on a cheap surrogate, and only then is the model evaluated. The
/// draws follow the model's posterior however inaccurate the surrogate is. Warm-up fits a model of
/// the surrogate's error, and then fixes it. With [`default`](Self::default), the only surrogate is
/// the emulator that warm-up fits.
#[derive(Clone, Debug, Default)]
pub struct DelayedAcceptance {
    surrogates: Vec<Surrogate>,
    seconds_per_call: Option<Vec<f64>>,
    /// The proposal of the non-adaptive kernel.
    fixed_proposal: Option<Metropolis>,
}

impl DelayedAcceptance {
    /// Uses a cheap surrogate for the model: another model over the same latents, or a closure.
    pub fn new(surrogate: impl Into<Surrogate>) -> Self {
        Self::default().then(surrogate)
    }

    /// Adds a level, with a surrogate that is cheaper than all the earlier ones.
    pub fn then(mut self, surrogate: impl Into<Surrogate>) -> Self {
        self.surrogates.push(surrogate.into());
        self
    }

    /// The approximate seconds for one call of the model, and then of each surrogate. They set the
    /// subchain lengths.
    ///
    /// The sampler makes no choice by a clock, so that a seed determines the draws. By default it
    /// assumes 10 ms for the model, and for a surrogate in Rust code 1/30 of the level above.
    pub fn seconds_per_call(self, seconds: impl IntoIterator<Item = f64>) -> Self {
        Self {
            seconds_per_call: Some(seconds.into_iter().collect()),
            ..self
        }
    }

    /// Selects the non-adaptive method of Christen and Fox (2005), with the fixed proposal of
    /// `metropolis`. It has no subchains, error model or lower bound.
    ///
    /// Its chains never reach a point at which a surrogate's density is zero.
    pub fn textbook(self, metropolis: Metropolis) -> Self {
        Self {
            fixed_proposal: Some(metropolis),
            ..self
        }
    }

    fn validate_settings(&self) -> Result<()> {
        let surrogate_count = self.surrogates.len();
        if surrogate_count > MAX_SURROGATE_COUNT {
            let message = format!(
                "delayed acceptance is limited to {MAX_SURROGATE_COUNT} surrogates, got \
                 {surrogate_count}"
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let level_count = 1 + surrogate_count;
        if let Some(seconds) = &self.seconds_per_call
            && (seconds.len() != level_count
                || !seconds
                    .iter()
                    .all(|value| value.is_finite() && *value > 0.0))
        {
            let message = format!(
                "`seconds_per_call` needs {level_count} positive numbers, one for each level, got \
                 {seconds:?}"
            );
            return Err(Error::new(ErrorKind::Settings, message));
        }
        let message = match &self.fixed_proposal {
            Some(_) if surrogate_count == 0 => "`textbook` needs a surrogate, got none",
            Some(metropolis) if metropolis.is_adaptive() => {
                "`textbook` needs a fixed proposal, such as `Metropolis::with_sd(0.1)`"
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Settings, message))
    }
}

impl From<DelayedAcceptance> for Kernel {
    fn from(kernel: DelayedAcceptance) -> Self {
        Self::new(kernel)
    }
}

impl DynConfig for DelayedAcceptance {
    fn requirements(&self) -> Requirements {
        // An adaptive parameterization would invalidate the training set.
        let parameterization = self.fixed_proposal.as_ref().map_or(
            Parameterization::Unconstrained,
            Metropolis::parameterization,
        );
        Requirements {
            allows_survey: false,
            ..Requirements::default()
        }
        .parameterization(parameterization)
        .mode_initialization(self.fixed_proposal.is_none())
    }

    fn build_density(&self, target: BlockDensity, source: DensitySource) -> Result<BlockDensity> {
        self.validate_settings()?;
        let black_boxes = match source {
            DensitySource::Model { lowered, .. } => lowered.importer.black_boxes.clone(),
            DensitySource::UserDensity { .. } => BlackBoxes::default(),
        };
        let mut density = MultilevelDensity::new(target, black_boxes);
        for surrogate in &self.surrogates {
            let (surrogate_density, black_boxes) = surrogate.lower(source)?;
            density.push_surrogate(surrogate_density, black_boxes);
        }
        if let Some(seconds) = &self.seconds_per_call {
            density.set_seconds_per_call(seconds);
        }
        Ok(BlockDensity::new(density))
    }

    fn validate(&self, _: &BlockDensity, dimension: usize) -> Result<()> {
        match &self.fixed_proposal {
            Some(metropolis) => metropolis.validate_dimension(dimension),
            None if dimension > MAX_ADAPTIVE_DIMENSION => {
                let message = format!(
                    "adaptive delayed acceptance is limited to {MAX_ADAPTIVE_DIMENSION} \
                     coordinates, got {dimension}"
                );
                Err(Error::new(ErrorKind::Limit, message))
            }
            None => Ok(()),
        }
    }

    fn find_modes(
        &self,
        density: &BlockDensity,
        states: &[Vec<f64>],
        prior_scale: &[f64],
        stop: &StopCondition,
    ) -> std::result::Result<Option<ChainModes>, Stopped> {
        let density = MultilevelDensity::from_block(density).clone();
        find_chain_modes(density, states, prior_scale, stop).map(Some)
    }

    fn build_adapter(&self, context: AdaptationContext) -> Box<dyn DynAdapter> {
        let density = MultilevelDensity::from_block(context.density).clone();
        if let Some(metropolis) = &self.fixed_proposal
            && let Some(proposal) =
                metropolis.build_fixed_proposal(context.approximation.dimension())
        {
            let adapter = FixedProposalAdapter::new(density, proposal);
            return Box::new(Erased::<_, MultilevelDensity>::new(adapter));
        }
        let adapter =
            DelayedAcceptanceAdapter::new(density, context.approximation, context.is_only_block);
        Box::new(Erased::<_, MultilevelDensity>::new(adapter))
    }
}
