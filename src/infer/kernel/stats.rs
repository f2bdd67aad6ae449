//! What a kernel records about its transitions.

use std::ops::AddAssign;

/// The name of a per-draw statistic, and the function that reads it from a `T`.
pub type Statistic<T> = (&'static str, fn(&T) -> f64);

/// The record of one transition, which is stored in the trace's `sample_stats` group.
///
/// Use ArviZ's names where they apply: the diagnostics read `acceptance_rate`, `diverging` and
/// `energy`. The runner adds `lp` itself.
pub trait SampleStats: Sized + 'static {
    /// The statistics, in the order of their columns.
    const STATISTICS: &'static [Statistic<Self>];
}

/// No statistics.
impl SampleStats for () {
    const STATISTICS: &'static [Statistic<Self>] = &[];
}

/// Counts of one kind of proposal. The runner sums them over chains and saves them in checkpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProposalCounts {
    /// The number of proposals.
    pub proposed: u64,
    /// The number of proposals at which the density was evaluated.
    pub evaluated: u64,
    /// The number of accepted proposals.
    pub accepted: u64,
}

impl AddAssign for ProposalCounts {
    fn add_assign(&mut self, other: Self) {
        self.proposed += other.proposed;
        self.evaluated += other.evaluated;
        self.accepted += other.accepted;
    }
}
