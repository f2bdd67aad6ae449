//! Warm-up for discrete blocks: burn-in until the log density is stationary, and step sizes for the
//! random walk. The constants are heuristics.

use std::sync::Arc;

use super::gibbs::GibbsKernel;
use super::random_walk::{IntegerRandomWalk, RandomWalkFeedback};
use crate::Result;
use crate::infer::density::BlockDensity;
use crate::infer::kernel::erased::{DynAdapter, DynConfig, Erased};
use crate::infer::kernel::{
    AdaptationContext, Adapter, BURN_IN_DRAW_COUNT, Kernel, Phase, ProposalCounts, Requirements,
    Window, WindowRequest, is_log_density_rising, mean_over_chains,
};
use crate::lower::{DiscreteBlock, Factors, Parameterization, UpdateKind};
use crate::trace::RunInfo;

/// It is short, so that it does not lengthen the windows that other blocks request.
const WINDOW: usize = 8;
const MIN_WARMUP: usize = 100;
/// The consecutive stationary draws that end warm-up.
const MIN_STATIONARY_DRAW_COUNT: usize = 4 * WINDOW;
/// The factors also change with the other blocks, so the log density fluctuates as if the block had
/// `BASE_NOISE_DIMENSION` coordinates and more for each element.
const BASE_NOISE_DIMENSION: usize = 20;
const NOISE_DIMENSION_PER_ELEMENT: usize = 4;
/// The learning rate is `1 / sqrt(1 + n / LEARNING_RATE_DECAY_DRAWS)` after `n` stationary draws.
const LEARNING_RATE_DECAY_DRAWS: f64 = 4.0;

/// The kernel of one discrete block. The block's density must be its [`Factors`].
pub(crate) fn build_discrete_kernel(block: Arc<DiscreteBlock>) -> Kernel {
    Kernel::new(DiscreteConfig(block))
}

#[derive(Debug)]
struct DiscreteConfig(Arc<DiscreteBlock>);

impl DynConfig for DiscreteConfig {
    fn requirements(&self) -> Requirements {
        Requirements::default()
            .parameterization(Parameterization::Constrained)
            .mode_initialization(false)
    }

    fn validate(&self, _: &BlockDensity, _: usize) -> Result<()> {
        Ok(())
    }

    fn build_adapter(&self, context: AdaptationContext) -> Box<dyn DynAdapter> {
        let block = self.0.clone();
        let prior_scale = &context.approximation.scale;
        let burn_in = BurnIn {
            element_count: prior_scale.len(),
            draw_count: 0,
            stationary_draw_count: 0,
        };
        if block.update_kind == UpdateKind::Enumerate {
            return Box::new(Erased::<_, Factors>::new(GibbsAdapter { block, burn_in }));
        }
        let log_step_sizes = prior_scale
            .iter()
            .map(|scale| scale.max(1.0).ln())
            .collect();
        Box::new(Erased::<_, Factors>::new(RandomWalkAdapter {
            block,
            burn_in,
            log_step_sizes,
        }))
    }
}

/// Decides when a discrete block has had enough warm-up.
struct BurnIn {
    element_count: usize,
    draw_count: usize,
    /// The draws since any chain's log density was last rising.
    stationary_draw_count: usize,
}

impl BurnIn {
    fn next_window(&self) -> WindowRequest {
        let is_converged = self.draw_count >= MIN_WARMUP
            && self.stationary_draw_count >= MIN_STATIONARY_DRAW_COUNT;
        if is_converged || self.draw_count >= BURN_IN_DRAW_COUNT {
            WindowRequest::Terminal { draw_count: 0 }
        } else {
            WindowRequest::Adapt { draw_count: WINDOW }
        }
    }

    fn record_windows(&mut self, windows: &[Window]) {
        let draw_count = windows[0].draw_count();
        let noise_dimension =
            BASE_NOISE_DIMENSION + NOISE_DIMENSION_PER_ELEMENT * self.element_count;
        self.draw_count += draw_count;
        if is_log_density_rising(windows, noise_dimension) {
            self.stationary_draw_count = 0;
        } else {
            self.stationary_draw_count += draw_count;
        }
    }
}

fn record_color_count(block: &DiscreteBlock, info: &mut RunInfo) {
    info.figures
        .insert("colours".into(), block.colors.len() as f64);
}

struct GibbsAdapter {
    block: Arc<DiscreteBlock>,
    burn_in: BurnIn,
}

impl Adapter<Factors> for GibbsAdapter {
    type Kernel = GibbsKernel;

    fn name(&self) -> String {
        "enumeration".into()
    }

    fn next_window(&self) -> WindowRequest {
        self.burn_in.next_window()
    }

    fn build_kernel(&self, _: usize, _: Phase) -> GibbsKernel {
        GibbsKernel::new(self.block.clone())
    }

    fn update(&mut self, windows: &[Window], _: &[()], _: &Factors) {
        self.burn_in.record_windows(windows);
    }

    fn record_run_info(&self, _: &[ProposalCounts], info: &mut RunInfo) {
        record_color_count(&self.block, info);
    }
}

struct RandomWalkAdapter {
    block: Arc<DiscreteBlock>,
    burn_in: BurnIn,
    /// One for each element.
    log_step_sizes: Vec<f64>,
}

impl Adapter<Factors> for RandomWalkAdapter {
    type Kernel = IntegerRandomWalk;

    fn name(&self) -> String {
        "integer Metropolis".into()
    }

    fn next_window(&self) -> WindowRequest {
        self.burn_in.next_window()
    }

    fn build_kernel(&self, _: usize, phase: Phase) -> IntegerRandomWalk {
        let stationary_draw_count = self.burn_in.stationary_draw_count as f64;
        let learning_rate = match phase {
            Phase::Warmup => (1.0 + stationary_draw_count / LEARNING_RATE_DECAY_DRAWS)
                .sqrt()
                .recip(),
            Phase::Sampling => 0.0,
        };
        IntegerRandomWalk::new(self.block.clone(), &self.log_step_sizes, learning_rate)
    }

    fn update(&mut self, windows: &[Window], feedback: &[RandomWalkFeedback], _: &Factors) {
        self.burn_in.record_windows(windows);
        self.finalize(feedback);
    }

    fn finalize(&mut self, feedback: &[RandomWalkFeedback]) {
        for (index, log_step_size) in self.log_step_sizes.iter_mut().enumerate() {
            *log_step_size = mean_over_chains(feedback, |chain| chain.log_step_sizes[index]);
        }
    }

    fn record_run_info(&self, _: &[ProposalCounts], info: &mut RunInfo) {
        record_color_count(&self.block, info);
    }
}
