//! A user-defined kernel: coordinate-wise slice sampling, with stepping out and shrinkage
//! (Neal 2003, "Slice sampling", figures 3 and 5).
//!
//! `cargo run --release --example slice_sampler` fits a model with it, alone and in a block, and
//! checks it by simulation-based calibration.

use priory::infer::kernel::{
    AdaptationContext, Adapter, BlockDensity, ChainState, KernelConfig, Phase, ProposalCounts,
    SampleStats, Statistic, TransitionKernel, Window, WindowRequest,
};
use priory::prelude::*;
use priory::trace::RunInfo;
use priory::{Error, ErrorKind, Rng};
use rand::RngExt;

/// The settings that a user passes to `Sampler::kernel` or `Sampler::block`.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    /// The maximum width of the interval after stepping out, as a multiple of its initial width.
    pub max_steps: u32,
}

impl Default for Slice {
    fn default() -> Self {
        Self { max_steps: 50 }
    }
}

impl KernelConfig for Slice {
    type Adapter = SliceAdapter;

    fn validate(&self, _: &BlockDensity, _: usize) -> priory::Result<()> {
        if self.max_steps == 0 {
            return Err(Error::new(
                ErrorKind::Settings,
                "`max_steps` must be at least 1, got 0",
            ));
        }
        Ok(())
    }

    fn build_adapter(&self, context: AdaptationContext) -> SliceAdapter {
        SliceAdapter {
            settings: *self,
            widths: context.approximation.standard_deviations(),
            window_count: 0,
        }
    }
}

/// Tunes the initial interval width of each coordinate.
pub struct SliceAdapter {
    settings: Slice,
    widths: Vec<f64>,
    window_count: usize,
}

impl Adapter for SliceAdapter {
    type Kernel = SliceKernel;

    fn name(&self) -> String {
        "slice".into()
    }

    fn next_window(&self) -> WindowRequest {
        match self.window_count {
            0..3 => WindowRequest::Adapt {
                draw_count: 25 << self.window_count,
            },
            _ => WindowRequest::Terminal { draw_count: 0 },
        }
    }

    fn build_kernel(&self, _chain_index: usize, _phase: Phase) -> SliceKernel {
        SliceKernel::new(self.widths.clone(), self.settings.max_steps)
    }

    fn update(&mut self, _: &[Window], feedback: &[SliceFeedback], _: &BlockDensity) {
        self.window_count += 1;
        for (index, width) in self.widths.iter_mut().enumerate() {
            // Two uniform points of a slice are a third of its width apart on average.
            let total: f64 = feedback.iter().map(|chain| chain.mean_jumps[index]).sum();
            let mean_slice_width = 3.0 * total / feedback.len() as f64;
            if mean_slice_width.is_normal() {
                *width = mean_slice_width;
            }
        }
    }

    fn record_run_info(&self, _: &[ProposalCounts], info: &mut RunInfo) {
        info.settings
            .push(("widths".into(), format!("{:.3?}", self.widths)));
    }
}

/// What a kernel reports to its adapter after a window.
#[derive(Clone)]
pub struct SliceFeedback {
    /// The mean absolute change of each coordinate in a step.
    mean_jumps: Vec<f64>,
}

/// What a step records in the trace.
pub struct SliceInfo {
    evaluation_count: u32,
}

impl SampleStats for SliceInfo {
    const STATISTICS: &'static [Statistic<Self>] =
        &[("n_evaluations", |info| info.evaluation_count.into())];
}

/// One chain's kernel. A step updates each coordinate in turn.
#[derive(Clone, Debug)]
pub struct SliceKernel {
    widths: Vec<f64>,
    max_steps: u32,
    position: Vec<f64>,
    log_density: f64,
    total_jumps: Vec<f64>,
    step_count: u32,
}

impl SliceKernel {
    /// A kernel with these initial interval widths, one for each coordinate.
    pub fn new(widths: Vec<f64>, max_steps: u32) -> Self {
        Self {
            total_jumps: vec![0.0; widths.len()],
            widths,
            max_steps,
            position: Vec::new(),
            log_density: f64::NAN,
            step_count: 0,
        }
    }

    /// Updates coordinate `index`, and returns the number of density evaluations.
    fn update_coordinate(
        &mut self,
        index: usize,
        density: &mut BlockDensity,
        rng: &mut Rng,
    ) -> u32 {
        let origin = self.position[index];
        let width = self.widths[index];
        let log_height = self.log_density + (1.0 - rng.random::<f64>()).ln();
        let mut evaluation_count = 0;
        // Moves the coordinate to `value`, and returns the log density if that is in the slice.
        let mut evaluate_in_slice = |value: f64| {
            evaluation_count += 1;
            self.position[index] = value;
            let log_density = density.log_density(&self.position);
            (log_density.is_finite() && log_density >= log_height).then_some(log_density)
        };

        // Stepping out. The random offset and the random split of the steps make it reversible.
        let mut left = origin - width * rng.random::<f64>();
        let mut right = left + width;
        let left_step_count = rng.random_range(0..self.max_steps);
        for _ in 0..left_step_count {
            if evaluate_in_slice(left).is_none() {
                break;
            }
            left -= width;
        }
        for _ in left_step_count + 1..self.max_steps {
            if evaluate_in_slice(right).is_none() {
                break;
            }
            right += width;
        }

        // Shrinkage. The interval always contains `origin`, which is in the slice.
        self.log_density = loop {
            let candidate = left + (right - left) * rng.random::<f64>();
            match evaluate_in_slice(candidate) {
                Some(log_density) => break log_density,
                None if candidate == origin => break self.log_density,
                None if candidate < origin => left = candidate,
                None => right = candidate,
            }
        };
        self.total_jumps[index] += (self.position[index] - origin).abs();
        evaluation_count
    }
}

impl TransitionKernel for SliceKernel {
    type Info = SliceInfo;
    type Feedback = SliceFeedback;

    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        position.clone_into(&mut self.position);
        self.log_density = density.log_density(position);
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng) -> SliceInfo {
        self.step_count += 1;
        let mut evaluation_count = 0;
        for index in 0..self.position.len() {
            evaluation_count += self.update_coordinate(index, density, rng);
        }
        SliceInfo { evaluation_count }
    }

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &self.position,
            log_density: self.log_density,
            gradient: None,
        }
    }

    fn feedback(&self) -> SliceFeedback {
        let step_count = f64::from(self.step_count);
        SliceFeedback {
            mean_jumps: self
                .total_jumps
                .iter()
                .map(|total| total / step_count)
                .collect(),
        }
    }
}

/// A normal model of 8 observations, which are simulated if `y` is `None`.
pub fn build_model(y: Option<&[f64]>) -> priory::Result<Model> {
    model! {
        mu ~ Normal(0, 5);
        sigma ~ Gamma(3, 2);
        y[8] ~ Normal(mu, sigma) observed
    }
}

/// Runs simulation-based calibration of the sampler that `configure` sets up.
pub fn run_calibration(
    configure: impl Fn(Sampler) -> Sampler + Sync,
) -> priory::Result<Calibration> {
    build_model(None)?
        .calibration()
        .simulations(500)
        .seed(1)
        .run(|simulated| {
            let model = build_model(Some(simulated.values("y")?))?;
            configure(model.sampler().draws(100).seed(simulated.seed())).run()
        })
}

fn main() -> priory::Result<()> {
    let model = build_model(Some(&[2.1, 1.7, 3.0, 2.4, 0.9, 2.8, 1.5, 2.2]))?;
    let alone = model.sampler().kernel(Slice::default()).seed(1).run()?;
    println!("{}\n{}\n", alone.info().kernel, alone.summary());

    let blocked = model
        .sampler()
        .kernel(Nuts::default())
        .block(["sigma"], Slice::default())
        .seed(1)
        .run()?;
    println!("{}\n{}\n", blocked.info().kernel, blocked.summary());

    println!(
        "{}",
        run_calibration(|sampler| sampler.kernel(Slice::default()))?
    );
    Ok(())
}
