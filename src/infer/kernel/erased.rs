//! Type erasure of the kernel traits, so that blocks with different kernels can share a sweep.
//!
//! Every downcast is in this file. Each succeeds because the runner gives an adapter only the
//! density that its own configuration built, and the feedback of its own kernels.

use std::any::Any;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::Arc;

use super::requirements::Requirements;
use super::state::ChainState;
use super::stats::{ProposalCounts, SampleStats};
use super::traits::{AdaptationContext, Adapter, KernelConfig, Phase, TransitionKernel};
use super::window::{Window, WindowRequest};
use crate::Result;
use crate::infer::density::{BlockDensity, ConditionalDensity};
use crate::infer::optimize::ChainModes;
use crate::lower::LoweredModel;
use crate::math::Rng;
use crate::runtime::{StopCondition, Stopped};
use crate::trace::{RunInfo, Warning};

/// A Markov kernel's settings, with their type erased.
///
/// [`Nuts`](crate::infer::Nuts), [`Metropolis`](crate::infer::Metropolis),
/// [`DelayedAcceptance`](crate::infer::DelayedAcceptance) and every [`KernelConfig`] convert into
/// it. The default chooses a kernel for the model in warm-up.
#[derive(Clone, Debug)]
pub struct Kernel(Arc<dyn DynConfig>);

impl Kernel {
    pub(crate) fn new(config: impl DynConfig) -> Self {
        Self(Arc::new(config))
    }

    pub(crate) fn config(&self) -> &dyn DynConfig {
        &*self.0
    }

    /// Whether the settings have type `C`.
    pub(crate) fn is<C: DynConfig>(&self) -> bool {
        (self.config() as &dyn Any).is::<C>()
    }
}

impl<C: KernelConfig> From<C> for Kernel {
    fn from(config: C) -> Self {
        Self::new(config)
    }
}

/// What a block's density was compiled from.
#[derive(Clone, Copy)]
pub(crate) enum DensitySource<'a> {
    /// The latents of `lowered` with these indices.
    Model {
        lowered: &'a LoweredModel,
        latents: &'a [usize],
    },
    /// These coordinates of a user's density, of which `state` is a valid point.
    UserDensity {
        coordinates: &'a [usize],
        state: &'a [f64],
    },
}

/// The object-safe form of [`KernelConfig`]. A built-in kernel implements it directly if it has its
/// own density type, or chooses among several adapters.
pub(crate) trait DynConfig: Any + Debug + Send + Sync {
    fn requirements(&self) -> Requirements;

    /// The density that the block's kernels receive, which may hold more than `target`.
    fn build_density(&self, target: BlockDensity, _source: DensitySource) -> Result<BlockDensity> {
        Ok(target)
    }

    fn validate(&self, density: &BlockDensity, dimension: usize) -> Result<()>;

    /// Finds a mode from each chain's state, or returns `None` to use the default search.
    /// `prior_scale` has one entry for each coordinate.
    fn find_modes(
        &self,
        _density: &BlockDensity,
        _states: &[Vec<f64>],
        _prior_scale: &[f64],
        _stop: &StopCondition,
    ) -> std::result::Result<Option<ChainModes>, Stopped> {
        Ok(None)
    }

    fn build_adapter(&self, context: AdaptationContext) -> Box<dyn DynAdapter>;
}

impl<C: KernelConfig> DynConfig for C {
    fn requirements(&self) -> Requirements {
        KernelConfig::requirements(self)
    }

    fn validate(&self, density: &BlockDensity, dimension: usize) -> Result<()> {
        KernelConfig::validate(self, density, dimension)
    }

    fn build_adapter(&self, context: AdaptationContext) -> Box<dyn DynAdapter> {
        Box::new(Erased::new(KernelConfig::build_adapter(self, context)))
    }
}

/// A [`TransitionKernel::Feedback`] of any type.
#[derive(Clone)]
pub(crate) struct AnyFeedback(Arc<dyn Any + Send + Sync>);

impl AnyFeedback {
    pub(crate) fn new(feedback: impl Any + Send + Sync) -> Self {
        Self(Arc::new(feedback))
    }

    pub(crate) fn downcast_all<F: Clone + 'static>(feedback: &[Self]) -> Vec<F> {
        let downcast = |feedback: &Self| feedback.0.downcast_ref::<F>().cloned();
        feedback
            .iter()
            .map(downcast)
            .collect::<Option<_>>()
            .expect("the adapter's own kernels gave the feedback")
    }
}

/// The object-safe form of [`Adapter`].
pub(crate) trait DynAdapter: Send + Sync {
    fn name(&self) -> String;

    /// The names of the columns that [`DynKernel::step`] writes. They may change in `update` and
    /// `end_adaptation`.
    fn statistic_names(&self) -> Vec<&'static str>;

    fn next_window(&self) -> WindowRequest;

    fn build_kernel(&self, chain_index: usize, phase: Phase) -> Box<dyn DynKernel>;

    fn update(&mut self, windows: &[Window], feedback: &[AnyFeedback], density: &BlockDensity);

    /// Called once before the terminal window, whether or not the adapter has requested it.
    /// `windows` are those of the last `update`, or empty if there was none.
    fn end_adaptation(&mut self, _windows: &[Window], _density: &BlockDensity) {}

    fn finalize(&mut self, feedback: &[AnyFeedback]);

    fn record_run_info(&self, counts: &[ProposalCounts], info: &mut RunInfo);

    /// A warning that `counts`, summed over all chains since warm-up, call for.
    fn check_sampling(&self, _counts: &[ProposalCounts]) -> Option<Warning> {
        None
    }
}

/// The object-safe form of [`TransitionKernel`].
pub(crate) trait DynKernel: Send {
    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]);

    /// Makes one transition, and writes its statistics to `statistics`.
    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng, statistics: &mut [f64]);

    fn state(&self) -> ChainState<'_>;

    fn feedback(&self) -> AnyFeedback;

    fn proposal_counts(&self) -> &[ProposalCounts];
}

/// A density type that a kernel can name: [`BlockDensity`] itself, or the implementation in it.
pub(crate) trait KernelDensity: 'static {
    fn from_block(density: &BlockDensity) -> &Self;

    fn from_block_mut(density: &mut BlockDensity) -> &mut Self;
}

impl KernelDensity for BlockDensity {
    fn from_block(density: &BlockDensity) -> &Self {
        density
    }

    fn from_block_mut(density: &mut BlockDensity) -> &mut Self {
        density
    }
}

impl<D: ConditionalDensity> KernelDensity for D {
    fn from_block(density: &BlockDensity) -> &Self {
        density
            .as_any()
            .downcast_ref()
            .expect("the kernel's own configuration built the density")
    }

    fn from_block_mut(density: &mut BlockDensity) -> &mut Self {
        density
            .as_any_mut()
            .downcast_mut()
            .expect("the kernel's own configuration built the density")
    }
}

/// Implements [`DynAdapter`] for an [`Adapter<D>`], and [`DynKernel`] for a
/// [`TransitionKernel<D>`].
pub(crate) struct Erased<T, D = BlockDensity> {
    pub inner: T,
    density_type: PhantomData<fn(&mut D)>,
}

impl<T, D> Erased<T, D> {
    pub(crate) fn new(inner: T) -> Self {
        Self {
            inner,
            density_type: PhantomData,
        }
    }
}

impl<A: Adapter<D>, D: KernelDensity> DynAdapter for Erased<A, D> {
    fn name(&self) -> String {
        self.inner.name()
    }

    fn statistic_names(&self) -> Vec<&'static str> {
        let statistics = <A::Kernel as TransitionKernel<D>>::Info::STATISTICS;
        statistics.iter().map(|&(name, _)| name).collect()
    }

    fn next_window(&self) -> WindowRequest {
        self.inner.next_window()
    }

    fn build_kernel(&self, chain_index: usize, phase: Phase) -> Box<dyn DynKernel> {
        Box::new(Erased::<_, D>::new(
            self.inner.build_kernel(chain_index, phase),
        ))
    }

    fn update(&mut self, windows: &[Window], feedback: &[AnyFeedback], density: &BlockDensity) {
        self.inner.update(
            windows,
            &AnyFeedback::downcast_all(feedback),
            D::from_block(density),
        );
    }

    fn finalize(&mut self, feedback: &[AnyFeedback]) {
        self.inner.finalize(&AnyFeedback::downcast_all(feedback));
    }

    fn record_run_info(&self, counts: &[ProposalCounts], info: &mut RunInfo) {
        self.inner.record_run_info(counts, info);
    }
}

impl<K: TransitionKernel<D>, D: KernelDensity> DynKernel for Erased<K, D> {
    fn set_position(&mut self, density: &mut BlockDensity, position: &[f64]) {
        self.inner
            .set_position(D::from_block_mut(density), position);
    }

    fn step(&mut self, density: &mut BlockDensity, rng: &mut Rng, statistics: &mut [f64]) {
        let info = self.inner.step(D::from_block_mut(density), rng);
        for (value, (_, read_statistic)) in statistics.iter_mut().zip(K::Info::STATISTICS) {
            *value = read_statistic(&info);
        }
    }

    fn state(&self) -> ChainState<'_> {
        self.inner.state()
    }

    fn feedback(&self) -> AnyFeedback {
        AnyFeedback::new(self.inner.feedback())
    }

    fn proposal_counts(&self) -> &[ProposalCounts] {
        self.inner.proposal_counts()
    }
}
