//! Memoizes and counts the calls of one black box, for all chains of a run.

use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::callback::Callback;
use crate::error::SourceLocation;

/// The size at which the current generation of entries replaces the previous one, so the cache
/// holds up to twice this. It is a heuristic that trades memory against repeated calls.
const GENERATION_BYTES: usize = 32 << 20;
/// An estimate of what the map and the allocator add to each entry.
const ENTRY_OVERHEAD_BYTES: usize = 128;

/// The bit patterns of an input.
type Key = Box<[u64]>;

/// The outputs of a call, or `None` if it failed. The cell is uninitialized while the call is in
/// progress, so another chain blocks on it instead of repeating the call.
type Entry = Arc<OnceLock<Option<Arc<[f64]>>>>;

/// Statistics of the calls that reached the callback. Cache hits are not counted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub call_count: u64,
    pub failure_count: u64,
    /// The total duration of the calls.
    pub seconds: f64,
    /// The lexicographically smallest input that failed, and the reason. That choice does not
    /// depend on thread scheduling.
    pub failure_example: Option<(Vec<f64>, String)>,
}

impl Usage {
    fn record_failure(&mut self, input: &[f64], reason: String) {
        self.failure_count += 1;
        let is_smallest = self
            .failure_example
            .as_ref()
            .is_none_or(|(smallest, _)| input < smallest.as_slice());
        if is_smallest {
            self.failure_example = Some((input.to_vec(), reason));
        }
    }
}

/// Two generations of entries, which approximate least-recently-used eviction.
#[derive(Default)]
struct CacheState {
    current: FxHashMap<Key, Entry>,
    previous: FxHashMap<Key, Entry>,
    /// The estimated size of `current`.
    current_bytes: usize,
    usage: Usage,
}

impl CacheState {
    /// The entry for `input`, which is created in, or promoted to, the current generation.
    fn get_or_insert_entry(&mut self, input: &[f64]) -> Entry {
        // Adding 0 turns -0 into 0, so that both have the same key.
        let key: Key = input.iter().map(|x| (x + 0.0).to_bits()).collect();
        if let Some(entry) = self.current.get(&key) {
            return entry.clone();
        }
        let entry = self.previous.remove(&key).unwrap_or_default();
        if self.current_bytes > GENERATION_BYTES {
            self.previous = std::mem::take(&mut self.current);
            self.current_bytes = 0;
        }
        let output_bytes = entry
            .get()
            .and_then(Option::as_deref)
            .map_or(0, size_of_val);
        self.current_bytes += ENTRY_OVERHEAD_BYTES + size_of_val(input) + output_bytes;
        self.current.insert(key, entry.clone());
        entry
    }
}

/// A thread-safe cache of the results of one [`Callback`].
pub(crate) struct CallCache {
    callback: Arc<Callback>,
    state: Mutex<CacheState>,
}

impl CallCache {
    pub(super) fn new(callback: Arc<Callback>) -> Self {
        Self {
            callback,
            state: Mutex::default(),
        }
    }

    pub(super) fn callback(&self) -> &Arc<Callback> {
        &self.callback
    }

    /// Where the user created the black box.
    pub(crate) fn location(&self) -> SourceLocation {
        self.callback.location
    }

    pub(crate) fn usage(&self) -> Usage {
        self.lock_state().usage.clone()
    }

    /// The callback's outputs for `input`, or `None` if it fails there.
    pub(super) fn get_or_evaluate(&self, input: &[f64]) -> Option<Arc<[f64]>> {
        // The lock is released before the call, so that other inputs are evaluated in parallel.
        let entry = self.lock_state().get_or_insert_entry(input);
        entry.get_or_init(|| self.call_and_record(input)).clone()
    }

    /// Calls the callback, and records its usage. A panic is counted, and then resumed.
    fn call_and_record(&self, input: &[f64]) -> Option<Arc<[f64]>> {
        let start_time = Instant::now();
        let result = self.callback.call(input);
        let seconds = start_time.elapsed().as_secs_f64();
        let mut state = self.lock_state();
        state.usage.call_count += 1;
        state.usage.seconds += seconds;
        match result {
            Ok(Ok(outputs)) => {
                state.current_bytes += size_of_val(outputs.as_slice());
                Some(outputs.into())
            }
            Ok(Err(reason)) => {
                state.usage.record_failure(input, reason);
                None
            }
            Err(panic_message) => {
                drop(state);
                resume_unwind(Box::new(panic_message))
            }
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, CacheState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
