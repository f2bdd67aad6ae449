//! A bounded sample of the points at which a log density was not finite.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHasher;

/// The maximum number of points that a log keeps. It is a heuristic that trades the cost of
/// examining them against missing a cause that is rare among the failures.
const MAX_POINT_COUNT: usize = 32;

/// Keeps the points that have the smallest hashes (bottom-k sampling), so that the sample does not
/// depend on the order in which threads record them.
#[derive(Default)]
pub(super) struct FailureLog {
    is_closed: AtomicBool,
    points: Mutex<BTreeMap<u64, Vec<f64>>>,
}

impl FailureLog {
    /// Records the point that has `coordinates`, unless one of them is not finite.
    #[cold]
    pub(super) fn record(&self, coordinates: impl Iterator<Item = f64> + Clone) {
        if self.is_closed.load(Ordering::Relaxed) || !coordinates.clone().all(f64::is_finite) {
            return;
        }
        let mut hasher = FxHasher::default();
        for coordinate in coordinates.clone() {
            hasher.write_u64(coordinate.to_bits());
        }
        let hash = hasher.finish();
        let mut points = self.points.lock().unwrap_or_else(PoisonError::into_inner);
        if points.len() < MAX_POINT_COUNT || points.keys().next_back() > Some(&hash) {
            points.insert(hash, coordinates.collect());
            if points.len() > MAX_POINT_COUNT {
                points.pop_last();
            }
        }
    }

    /// Stops recording, and removes and returns the points.
    pub(super) fn close(&self) -> Vec<Vec<f64>> {
        self.is_closed.store(true, Ordering::Relaxed);
        let mut points = self.points.lock().unwrap_or_else(PoisonError::into_inner);
        std::mem::take(&mut *points).into_values().collect()
    }
}
