//! The adapter of a kernel with no tuning parameters.

use super::traits::{Adapter, Phase, TransitionKernel};
use super::window::{Window, WindowRequest};

/// The burn-in of a kernel that does not adapt, unless the user sets `warmup`. It is the length of
/// warm-up in Stan and PyMC.
pub(crate) const BURN_IN_DRAW_COUNT: usize = 1000;

/// An [`Adapter`] that clones one kernel for every chain, after a burn-in of 1000 draws.
#[derive(Clone, Debug)]
pub struct NoAdaptation<K> {
    name: String,
    kernel: K,
}

impl<K> NoAdaptation<K> {
    /// The adapter for `kernel`, which the trace calls `name`.
    pub fn new(name: impl Into<String>, kernel: K) -> Self {
        Self {
            name: name.into(),
            kernel,
        }
    }
}

impl<D, K: TransitionKernel<D> + Clone + Sync> Adapter<D> for NoAdaptation<K> {
    type Kernel = K;

    fn name(&self) -> String {
        self.name.clone()
    }

    fn next_window(&self) -> WindowRequest {
        WindowRequest::Terminal {
            draw_count: BURN_IN_DRAW_COUNT,
        }
    }

    fn build_kernel(&self, _: usize, _: Phase) -> K {
        self.kernel.clone()
    }

    fn update(&mut self, _: &[Window], _: &[K::Feedback], _: &D) {}
}
