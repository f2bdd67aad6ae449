//! Kernels that users write against the public traits.

#[path = "../../examples/slice_sampler.rs"]
#[expect(dead_code, reason = "the example's `main` is not called")]
mod slice_sampler;

use priory::infer::kernel::{
    AdaptationContext, BlockDensity, ChainState, KernelConfig, NoAdaptation, Requirements,
    TransitionKernel,
};
use priory::prelude::*;
use priory::trace::WarningKind;
use priory::{ErrorKind, Rng};
use slice_sampler::{Slice, SliceKernel, build_model, run_calibration};

const Y: [f64; 8] = [2.1, 1.7, 3.0, 2.4, 0.9, 2.8, 1.5, 2.2];

/// The settings of a kernel that does not adapt.
#[derive(Debug)]
struct Fixed<K> {
    build_kernel: fn(usize) -> K,
    requirements: Requirements,
}

fn build_fixed<K>(build_kernel: fn(usize) -> K) -> Fixed<K> {
    Fixed {
        build_kernel,
        requirements: Requirements::default(),
    }
}

impl<K: TransitionKernel + Clone + Sync + std::fmt::Debug> KernelConfig for Fixed<K> {
    type Adapter = NoAdaptation<K>;

    fn requirements(&self) -> Requirements {
        self.requirements
    }

    fn build_adapter(&self, context: AdaptationContext) -> NoAdaptation<K> {
        NoAdaptation::new(
            "fixed",
            (self.build_kernel)(context.approximation.dimension()),
        )
    }
}

fn build_unit_slice_kernel(dimension: usize) -> SliceKernel {
    SliceKernel::new(vec![1.0; dimension], 50)
}

/// An incorrect kernel: it makes two slice steps, and keeps the one with the higher density.
#[derive(Clone, Debug)]
struct GreedyKernel(SliceKernel);

impl TransitionKernel for GreedyKernel {
    type Info = ();
    type Feedback = ();

    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        self.0.set_position(density, position);
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng) {
        let mut other = self.0.clone();
        self.0.step(density, rng);
        other.step(density, rng);
        if other.state().log_density > self.0.state().log_density {
            self.0 = other;
        }
    }

    fn state(&self) -> ChainState<'_> {
        self.0.state()
    }

    fn feedback(&self) {}
}

/// An invalid kernel, which never stores its position.
#[derive(Clone, Debug)]
struct StatelessKernel;

impl TransitionKernel for StatelessKernel {
    type Info = ();
    type Feedback = ();

    fn set_position(&mut self, _: &mut BlockDensity, _: &[f64]) {}

    fn step(&mut self, _: &mut BlockDensity, _: &mut Rng) {}

    fn state(&self) -> ChainState<'_> {
        ChainState {
            position: &[],
            log_density: 0.0,
            gradient: None,
        }
    }

    fn feedback(&self) {}
}

#[test]
fn slice_sampler_is_calibrated_alone_in_a_block_and_without_adaptation() {
    let configurations: [fn(Sampler) -> Sampler; 3] = [
        |sampler| sampler.kernel(Slice::default()),
        |sampler| {
            sampler
                .kernel(Nuts::default())
                .block(["sigma"], Slice::default())
        },
        |sampler| {
            sampler
                .kernel(build_fixed(build_unit_slice_kernel))
                .warmup(50)
        },
    ];
    for configure in configurations {
        let calibration = run_calibration(configure).unwrap();
        assert!(calibration.warnings().is_empty(), "{calibration}");
    }
}

#[test]
fn calibration_rejects_an_incorrect_user_kernel() {
    let greedy = || build_fixed(|dimension| GreedyKernel(build_unit_slice_kernel(dimension)));
    let calibration = run_calibration(|sampler| sampler.kernel(greedy()).warmup(50)).unwrap();
    let mut kinds = calibration.warnings().iter().map(Warning::kind);
    assert!(
        kinds.any(|kind| kind == WarningKind::Miscalibrated),
        "{calibration}"
    );
}

#[test]
fn user_kernel_records_its_name_settings_and_statistics() {
    let sampler = build_model(Some(&Y)).unwrap().sampler().seed(1);
    let trace = sampler.kernel(Slice::default()).run().unwrap();
    assert_eq!(trace.info().kernel, "slice");
    assert_eq!(trace.info().warmup, 25 + 50 + 100);
    assert_eq!(trace.info().settings[0].0, "widths");
    // Each of the two coordinates needs at least one evaluation.
    let evaluation_counts = trace.statistic("n_evaluations").unwrap();
    assert!(
        evaluation_counts
            .as_slice()
            .iter()
            .all(|&count| count >= 2.0)
    );
}

#[test]
fn user_kernel_resumes_from_a_checkpoint_with_the_same_draws() {
    let directory = tempfile::tempdir().unwrap();
    let sampler = build_model(Some(&Y))
        .unwrap()
        .sampler()
        .kernel(Slice::default())
        .seed(1);
    let saved = sampler
        .clone()
        .checkpoint(directory.path().join("fit.checkpoint"));
    saved.clone().draws(1500).threads(1).run().unwrap();
    let resumed = saved.draws(2500).run().unwrap();
    let expected = sampler.draws(2500).run().unwrap();
    assert_eq!(
        resumed.draws("sigma").unwrap().as_slice(),
        expected.draws("sigma").unwrap().as_slice()
    );
}

#[test]
fn invalid_user_kernels_give_typed_errors() {
    let sampler = build_model(Some(&Y)).unwrap().sampler();
    let error = sampler
        .clone()
        .kernel(Slice { max_steps: 0 })
        .run()
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Settings && error.message().contains("max_steps"),
        "{error}"
    );

    let error = sampler
        .kernel(build_fixed(|_| StatelessKernel))
        .run()
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Panic && error.message().contains("`set_position`"),
        "{error}"
    );

    let without_gradient = model! {
        x ~ Normal(0, 1);
        potential fit = black_box({ |x: &[f64]| -x[0].abs() }, x)
    };
    let config = Fixed {
        requirements: Requirements::default().gradient(true),
        ..build_fixed(build_unit_slice_kernel)
    };
    let error = without_gradient
        .unwrap()
        .sampler()
        .kernel(config)
        .run()
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.message().contains("gradient"),
        "{error}"
    );
}
