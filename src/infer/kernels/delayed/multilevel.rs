//! A target and its surrogates as one density, which counts and times the calls of each level.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::expr::BlackBoxes;
use crate::infer::black_box_usage::{CALL_COUNT_KEY, SECONDS_KEY};
use crate::infer::density::{BlockDensity, ConditionalDensity, Density};
use crate::trace::RunInfo;

/// The cost model's units are roughly nanoseconds.
const COST_PER_SECOND: f64 = 1e9;
/// The assumed minimum cost of a target for which a user chooses this kernel: 10 ms.
const MIN_TARGET_COST: f64 = 1e7;
/// The assumed ratio of a level's cost to that of the next, if the cost model cannot tell.
const DEFAULT_COST_RATIO: f64 = 30.0;

/// The usage of one level, shared by all chains. It is only reported, and affects no draw.
#[derive(Default)]
struct CallCounter {
    evaluation_count: AtomicU64,
    nanoseconds: AtomicU64,
    black_boxes: BlackBoxes,
}

impl CallCounter {
    /// The calls and seconds of the level's black boxes, or of its evaluations if it has none.
    fn total_usage(&self) -> (f64, f64) {
        if self.black_boxes.0.is_empty() {
            let seconds = 1e-9 * self.nanoseconds.load(Relaxed) as f64;
            return (self.evaluation_count.load(Relaxed) as f64, seconds);
        }
        let mut call_count = 0.0;
        let mut seconds = 0.0;
        for black_box in &self.black_boxes.0 {
            let usage = black_box.cache.usage();
            call_count += usage.call_count as f64;
            seconds += usage.seconds;
        }
        (call_count, seconds)
    }
}

/// The target or one surrogate.
#[derive(Clone)]
pub(super) struct Level {
    density: BlockDensity,
    counter: Arc<CallCounter>,
    pub cost: f64,
}

impl Level {
    fn new(density: BlockDensity, black_boxes: BlackBoxes, cost: f64) -> Self {
        let counter = CallCounter {
            black_boxes,
            ..CallCounter::default()
        };
        Self {
            density,
            counter: Arc::new(counter),
            cost,
        }
    }

    fn count_call(&mut self, evaluate: impl FnOnce(&mut BlockDensity) -> f64) -> f64 {
        let start_time = Instant::now();
        let log_density = evaluate(&mut self.density);
        self.counter.evaluation_count.fetch_add(1, Relaxed);
        self.counter
            .nanoseconds
            .fetch_add(start_time.elapsed().as_nanos() as u64, Relaxed);
        log_density
    }

    pub(super) fn log_density(&mut self, position: &[f64]) -> f64 {
        self.count_call(|density| density.log_density(position))
    }
}

/// The levels, from the most expensive to the cheapest. As a density, it is the first level.
#[derive(Clone)]
pub(super) struct MultilevelDensity {
    pub levels: Vec<Level>,
}

impl MultilevelDensity {
    pub(super) fn new(target: BlockDensity, black_boxes: BlackBoxes) -> Self {
        let cost = target.value_cost().max(MIN_TARGET_COST);
        Self {
            levels: vec![Level::new(target, black_boxes, cost)],
        }
    }

    pub(super) fn push_surrogate(&mut self, surrogate: BlockDensity, black_boxes: BlackBoxes) {
        // The cost model covers only a compiled model with no black box, which has a gradient.
        let cost = if black_boxes.0.is_empty() && surrogate.has_gradient() {
            surrogate.value_cost()
        } else {
            self.levels[self.levels.len() - 1].cost / DEFAULT_COST_RATIO
        };
        self.levels.push(Level::new(surrogate, black_boxes, cost));
    }

    pub(super) fn set_seconds_per_call(&mut self, seconds: &[f64]) {
        for (level, seconds) in self.levels.iter_mut().zip(seconds) {
            level.cost = COST_PER_SECOND * seconds;
        }
    }

    /// The level index of the emulator, which has no entry in `levels`.
    pub(super) fn emulator_level(&self) -> usize {
        self.levels.len()
    }

    /// The surrogates alone, if there are any.
    pub(super) fn coarser_levels(&self) -> Option<Self> {
        (self.levels.len() > 1).then(|| Self {
            levels: self.levels[1..].to_vec(),
        })
    }

    /// Records the calls and seconds of each level over the whole run.
    pub(super) fn record_usage(&self, info: &mut RunInfo) {
        for (index, Level { counter, .. }) in self.levels.iter().enumerate() {
            let (call_count_key, seconds_key) = match index {
                // The runner records the target's black boxes itself.
                0 if !counter.black_boxes.0.is_empty() => continue,
                0 => (CALL_COUNT_KEY.to_owned(), SECONDS_KEY.to_owned()),
                _ => (
                    format!("surrogate {index} calls"),
                    format!("surrogate {index} seconds"),
                ),
            };
            let (call_count, seconds) = counter.total_usage();
            info.figures.insert(call_count_key, call_count);
            info.figures.insert(seconds_key, seconds);
        }
    }
}

impl Density for MultilevelDensity {
    fn log_density(&mut self, position: &[f64]) -> f64 {
        self.levels[0].log_density(position)
    }

    fn log_density_and_gradient(&mut self, position: &[f64], gradient: &mut [f64]) -> f64 {
        self.levels[0].count_call(|density| density.log_density_and_gradient(position, gradient))
    }

    fn has_gradient(&self) -> bool {
        self.levels[0].density.has_gradient()
    }
}

impl ConditionalDensity for MultilevelDensity {
    fn clone_box(&self) -> Box<dyn ConditionalDensity> {
        Box::new(self.clone())
    }

    fn condition_on(&mut self, state: &[f64]) {
        for level in &mut self.levels {
            level.density.condition_on(state);
        }
    }

    fn value_cost(&self) -> f64 {
        self.levels[0].cost
    }

    fn gradient_cost(&self) -> Option<f64> {
        let target = &self.levels[0];
        target
            .density
            .gradient_cost()
            .map(|cost| cost.max(target.cost))
    }
}
