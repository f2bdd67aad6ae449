//! Warm-up windows: the batches of draws from which an adapter estimates its parameters.

use super::state::ChainState;

/// One chain's draws of one block in one warm-up window. A very long window is thinned.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Window {
    /// The positions, in row-major order: one row for each draw.
    pub positions: Vec<f64>,
    /// The gradients, laid out as `positions`. Empty if the kernel's state has no gradient.
    pub gradients: Vec<f64>,
    /// The log density of each draw.
    pub log_densities: Vec<f64>,
}

impl Window {
    /// The number of draws.
    pub fn draw_count(&self) -> usize {
        self.log_densities.len()
    }

    pub(crate) fn push(&mut self, state: ChainState) {
        self.positions.extend_from_slice(state.position);
        self.gradients
            .extend_from_slice(state.gradient.unwrap_or_default());
        self.log_densities.push(state.log_density);
    }

    pub(crate) fn mean_log_density(&self) -> f64 {
        mean(&self.log_densities)
    }
}

/// The next warm-up window that an adapter requests.
///
/// Blocks share their windows, so a window may be longer than requested, and may follow a
/// `Terminal` request. Requests are ignored if the user sets
/// [`warmup`](crate::infer::Sampler::warmup).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WindowRequest {
    /// A window followed by [`Adapter::update`](super::Adapter::update): Stan's slow window.
    Adapt {
        /// The number of draws of each chain.
        draw_count: usize,
    },
    /// A last window, followed by [`Adapter::finalize`](super::Adapter::finalize): Stan's terminal
    /// buffer.
    Terminal {
        /// The number of draws of each chain, which may be 0.
        draw_count: usize,
    },
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The mean of one field of each chain's `feedback`.
pub(crate) fn mean_over_chains<F>(feedback: &[F], field: impl Fn(&F) -> f64) -> f64 {
    feedback.iter().map(field).sum::<f64>() / feedback.len() as f64
}

/// Whether any chain is still transient: its mean log density rises from the first half of its
/// window to the second by more than stationary fluctuation explains.
pub(crate) fn is_log_density_rising(windows: &[Window], dimension: usize) -> bool {
    // Under a normal target the log density has standard deviation sqrt(d / 2). The threshold is
    // two of those, plus 2 for skewness in few dimensions.
    let threshold = 2.0 + 2.0 * (dimension as f64 / 2.0).sqrt();
    windows.iter().any(|window| {
        let (first_half, second_half) = window.log_densities.split_at(window.draw_count() / 2);
        mean(second_half) - mean(first_half) > threshold
    })
}
