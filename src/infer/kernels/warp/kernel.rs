//! One chain's transitions: draw the region, jump between regions, then step within one.

use std::sync::Arc;

use rand::RngExt;

use super::density::WarpedDensity;
use crate::infer::density::BlockDensity;
use crate::infer::kernel::erased::{AnyFeedback, DynKernel, KernelDensity};
use crate::infer::kernel::{ChainState, Phase, ProposalCounts, Window, metropolis_accept};
use crate::infer::regions::{MixturePoint, RegionMixture};
use crate::math::Rng;
use crate::math::vector::dot;

/// This fraction of jumps picks a region uniformly, in case its estimated weight is too low.
const UNIFORM_PROPOSAL_FRACTION: f64 = 0.25;
/// The number of jumps proposed in each step. Each costs at most one evaluation.
const WHITENED_JUMP_COUNT: usize = 4;
const ORIGINAL_JUMP_COUNT: usize = 2;
/// The kernel records at most this many whitened coordinates in a window (16 MiB).
const MAX_WINDOW_VALUE_COUNT: usize = 1 << 21;

/// The coordinates in which the inner kernel moves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Frame {
    /// Those of the current region.
    Whitened,
    Original,
}

/// The inner kernel's window, in its own coordinates, and its feedback.
#[derive(Clone)]
pub(super) struct WarpFeedback {
    pub window: Window,
    pub inner: AnyFeedback,
}

pub(super) struct WarpKernel {
    inner: Box<dyn DynKernel>,
    mixture: Arc<RegionMixture>,
    /// The probability of proposing each region.
    proposal_probabilities: Vec<f64>,
    frame: Frame,
    /// A [`WarpedDensity`] if the frame is whitened, from the first call of `set_position`.
    warped: Option<BlockDensity>,
    position: Vec<f64>,
    log_density: f64,
    point: MixturePoint,
    whitened: Vec<f64>,
    proposed_position: Vec<f64>,
    proposed_point: MixturePoint,
    /// `None` after warm-up.
    window: Option<Window>,
    /// One for each region, then those of the inner kernel. For a region, `proposed` counts the
    /// jumps proposed into it, `accepted` those accepted, and `evaluated` the steps made in it.
    counts: Vec<ProposalCounts>,
}

impl WarpKernel {
    pub(super) fn new(
        inner: Box<dyn DynKernel>,
        mixture: Arc<RegionMixture>,
        frame: Frame,
        phase: Phase,
    ) -> Self {
        let region_count = mixture.weights().len();
        let blend = |weight: &f64| {
            (1.0 - UNIFORM_PROPOSAL_FRACTION) * weight
                + UNIFORM_PROPOSAL_FRACTION / region_count as f64
        };
        let zeros = vec![0.0; mixture.dimension()];
        Self {
            proposal_probabilities: mixture.weights().iter().map(blend).collect(),
            counts: vec![ProposalCounts::default(); region_count + inner.proposal_counts().len()],
            inner,
            mixture,
            frame,
            warped: None,
            position: zeros.clone(),
            log_density: f64::NAN,
            point: MixturePoint::default(),
            whitened: zeros.clone(),
            proposed_position: zeros,
            proposed_point: MixturePoint::default(),
            window: (phase == Phase::Warmup).then(Window::default),
        }
    }

    /// Proposes another region at the same whitened position, and returns the region afterwards.
    fn jump(&mut self, region_index: usize, density: &mut BlockDensity, rng: &mut Rng) -> usize {
        let proposed_index = draw_index(&self.proposal_probabilities, rng);
        if proposed_index == region_index {
            return region_index;
        }
        self.counts[proposed_index].proposed += 1;
        self.mixture.gaussians()[proposed_index]
            .unwhiten(&self.whitened, &mut self.proposed_position);
        self.mixture
            .evaluate(&self.proposed_position, &mut self.proposed_point);
        let log_density = density.log_density(&self.proposed_position);
        let odds =
            |index: usize| self.mixture.weights()[index] / self.proposal_probabilities[index];
        let log_ratio = (log_density - self.proposed_point.log_density)
            - (self.log_density - self.point.log_density)
            + (odds(proposed_index) / odds(region_index)).ln();
        if !metropolis_accept(rng, log_ratio) {
            return region_index;
        }
        self.counts[proposed_index].accepted += 1;
        std::mem::swap(&mut self.position, &mut self.proposed_position);
        std::mem::swap(&mut self.point, &mut self.proposed_point);
        self.log_density = log_density;
        proposed_index
    }

    fn record_inner_state(&mut self) {
        let Some(window) = &mut self.window else {
            return;
        };
        if window.positions.len() > MAX_WINDOW_VALUE_COUNT && window.draw_count() > 1 {
            *window = Window::default();
        }
        window.push(self.inner.state());
    }
}

/// Draws an index in proportion to `probabilities`, which sum to 1.
fn draw_index(probabilities: &[f64], rng: &mut Rng) -> usize {
    let mut remainder: f64 = rng.random();
    let selected = probabilities.iter().position(|probability| {
        remainder -= probability;
        remainder < 0.0
    });
    // Rounding can leave a remainder.
    selected
        .or_else(|| {
            probabilities
                .iter()
                .rposition(|&probability| probability > 0.0)
        })
        .unwrap_or(0)
}

impl DynKernel for WarpKernel {
    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        match self.frame {
            Frame::Whitened => {
                self.warped = Some(BlockDensity::new(WarpedDensity::new(
                    density.clone(),
                    self.mixture.clone(),
                )))
            }
            Frame::Original => self.inner.set_position(density, position),
        }
        self.position.copy_from_slice(position);
        self.log_density = density.log_density(position);
        self.mixture.evaluate(position, &mut self.point);
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng, statistics: &mut [f64]) {
        let mut region_index = draw_index(&self.point.responsibilities, rng);
        self.whitened
            .copy_from_slice(self.point.whitened(region_index));
        let jump_count = match self.frame {
            Frame::Whitened => WHITENED_JUMP_COUNT,
            Frame::Original => ORIGINAL_JUMP_COUNT,
        };
        for _ in 0..jump_count {
            region_index = self.jump(region_index, density, rng);
        }

        if let Some(warped) = &mut self.warped {
            WarpedDensity::from_block_mut(warped).region_index = region_index;
            self.inner.set_position(warped, &self.whitened);
            self.inner.step(warped, rng, statistics);
            let state = self.inner.state();
            if state.position != self.whitened {
                self.mixture.gaussians()[region_index].unwhiten(state.position, &mut self.position);
                self.mixture.evaluate(&self.position, &mut self.point);
                self.log_density = state.log_density
                    + self.point.log_density
                    + 0.5 * dot(state.position, state.position);
            }
        } else {
            if self.inner.state().position != self.position {
                self.inner.set_position(density, &self.position);
            }
            self.inner.step(density, rng, statistics);
            let state = self.inner.state();
            self.position.copy_from_slice(state.position);
            self.log_density = state.log_density;
            self.mixture.evaluate(&self.position, &mut self.point);
        }

        self.record_inner_state();
        self.counts[region_index].evaluated += 1;
        self.counts.truncate(self.proposal_probabilities.len());
        self.counts.extend(self.inner.proposal_counts());
    }

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &self.position,
            log_density: self.log_density,
            gradient: None,
        }
    }

    fn feedback(&self) -> AnyFeedback {
        AnyFeedback::new(WarpFeedback {
            window: self.window.clone().unwrap_or_default(),
            inner: self.inner.feedback(),
        })
    }

    fn proposal_counts(&self) -> &[ProposalCounts] {
        &self.counts
    }
}
