//! Detects numerical failures that cut off posterior mass.
//!
//! A kernel rejects every point whose log density is not finite. That is correct where the density
//! is zero, and harmless far out in a tail. So a monitored density logs such points, and each is
//! then joined to a typical state by a segment, on which bisection finds where the failure begins.
//! If the density is still high there, the graph is evaluated on both sides to find the cause.

mod cause;

use std::iter::zip;
use std::sync::Arc;

use super::density::{CompiledDensity, MonitoredBlock};
use super::failure_log::FailureLog;
use super::lowered_model::LoweredModel;
use crate::ir::NodeId;

/// A failure matters if the log density next to it is within this of a typical state's. The mass
/// beyond such a drop is 0.03% in a normal tail, and 0.25% in an exponential one.
const MAX_LOG_DENSITY_DROP: f64 = 6.0;
/// Bisection ends when the bracket is shorter than this fraction of its distance from the state. It
/// is a heuristic: both ends must be alike, but not so close that rounding decides which one fails.
const RELATIVE_BRACKET_WIDTH: f64 = 1e-3;
/// This widens a bracket to 10% to 20% of its distance from the state. That covers the subnormal
/// numbers, whose logarithms span 5%.
const WIDENING_FACTOR: f64 = 200.0;
/// While no finite point is known, the distance to the failing point shrinks by this factor, since
/// that point may be many orders of magnitude away. It is a heuristic.
const BACKTRACKING_FACTOR: f64 = 0.125;
/// The maximum number of evaluations on one segment, which reaches a ratio of distances of 1e40.
const MAX_BISECTION_STEPS: usize = 64;

/// A numerical failure that is near the typical set.
pub(crate) struct NumericalFailure {
    pub term_name: String,
    /// A clause that gives the cause and its remedy.
    pub description: &'static str,
}

/// Two nearby states. The log density is finite only at `inside`.
struct Bracket {
    inside: Vec<f64>,
    outside: Vec<f64>,
}

impl Bracket {
    /// The bracket with `outside` moved away from `inside` by `WIDENING_FACTOR`.
    fn widen(&self) -> Self {
        let outside = zip(&self.inside, &self.outside)
            .map(|(inside, outside)| inside + WIDENING_FACTOR * (outside - inside));
        Self {
            inside: self.inside.clone(),
            outside: outside.collect(),
        }
    }
}

impl LoweredModel {
    /// Like [`compile_density`](Self::compile_density), but the density and its clones record
    /// points for [`find_numerical_failure`](Self::find_numerical_failure).
    pub(crate) fn compile_monitored_density(
        &mut self,
        latents: &[usize],
        terms: &[NodeId],
    ) -> CompiledDensity {
        let density = self.compile_density(latents, terms);
        // Black-box calls are expensive and counted, and their failures have their own warning.
        if !self.importer.black_boxes.0.is_empty() {
            return density;
        }
        let log = Arc::<FailureLog>::default();
        let ranges = latents
            .iter()
            .map(|&latent| self.sites[latent].range.clone());
        self.monitored_blocks.push(MonitoredBlock {
            density: density.clone(),
            coordinates: ranges.flatten().collect(),
            log: log.clone(),
        });
        density.with_failure_log(log)
    }

    /// Stops monitoring, and returns the first recorded failure that is numerical and that begins
    /// near one of the typical `states`.
    pub(crate) fn find_numerical_failure(&self, states: &[&[f64]]) -> Option<NumericalFailure> {
        let logged_points: Vec<_> = self
            .monitored_blocks
            .iter()
            .map(|block| block.log.close())
            .collect();
        for (block, points) in zip(&self.monitored_blocks, logged_points) {
            let mut block = block.clone();
            for (point, state) in zip(&points, states.iter().cycle()) {
                if let Some(bracket) = block.bracket_failure(state, point)
                    && let Some(failure) = cause::diagnose_failure(self, &bracket)
                {
                    return Some(failure);
                }
            }
        }
        None
    }
}

impl MonitoredBlock {
    /// Brackets the start of the failure on the segment from `state` to the block's position
    /// `failed_position`. Returns `None` if the density becomes negligible first.
    fn bracket_failure(&mut self, state: &[f64], failed_position: &[f64]) -> Option<Bracket> {
        self.density.set_fixed_inputs(state);
        let interpolate = |fraction: f64| -> Vec<f64> {
            zip(&self.coordinates, failed_position)
                .map(|(&index, end)| state[index] + fraction * (end - state[index]))
                .collect()
        };
        let build_state = |fraction: f64| {
            let mut result = state.to_vec();
            for (&index, value) in zip(&self.coordinates, interpolate(fraction)) {
                result[index] = value;
            }
            result
        };
        let min_log_density = self.density.log_density(&interpolate(0.0)) - MAX_LOG_DENSITY_DROP;
        // The point was recorded under other values of the fixed inputs, so it may not fail now.
        if !min_log_density.is_finite() || self.density.log_density(&interpolate(1.0)).is_finite() {
            return None;
        }
        let mut inside = 0.0;
        let mut outside = 1.0;
        for _ in 0..MAX_BISECTION_STEPS {
            let fraction = if inside == 0.0 {
                BACKTRACKING_FACTOR * outside
            } else {
                f64::midpoint(inside, outside)
            };
            let log_density = self.density.log_density(&interpolate(fraction));
            if !log_density.is_finite() {
                outside = fraction;
            } else if log_density >= min_log_density {
                inside = fraction;
            } else {
                return None;
            }
            if outside - inside < RELATIVE_BRACKET_WIDTH * inside {
                return Some(Bracket {
                    inside: build_state(inside),
                    outside: build_state(outside),
                });
            }
        }
        None
    }
}
