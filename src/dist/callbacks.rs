//! The user-supplied functions of a `Simulator`.

use std::sync::Arc;

use crate::Rng;

type SimulateFn = dyn Fn(&mut Rng, &[f64]) -> Vec<f64> + Send + Sync;
type SummarizeFn = dyn Fn(&[f64]) -> Vec<f64> + Send + Sync;
type DistanceFn = dyn Fn(&[f64], &[f64]) -> f64 + Send + Sync;

/// The callbacks of a `Simulator`, whose two arguments are `parameters` and `epsilon`.
#[derive(Clone)]
pub(crate) struct SimulatorCallbacks {
    /// Generates one data set from the values of `parameters`.
    pub simulate: Arc<SimulateFn>,
    /// Computes the summary statistics of a data set. `None` compares the data themselves.
    pub summarize: Option<Arc<SummarizeFn>>,
    /// Computes the distance between two summaries. `None` selects the scaled Euclidean distance.
    pub distance: Option<Arc<DistanceFn>>,
}
