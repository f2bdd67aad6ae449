//! The state of a kernel.

/// The current state of a [`TransitionKernel`](super::TransitionKernel).
#[derive(Clone, Copy, Debug)]
pub struct ChainState<'a> {
    /// The block's coordinates.
    pub position: &'a [f64],
    /// The log density at `position`.
    pub log_density: f64,
    /// The gradient at `position`, if the kernel computes it anyway.
    pub gradient: Option<&'a [f64]>,
}
