//! An ordered parallel map on the current rayon pool.
//!
//! It takes the place of rayon's parallel iterators, which are slow to compile.

use std::sync::{Mutex, PoisonError};

/// Returns `job` of each index in `0..job_count`, in order. Each thread has one state, which
/// `new_state` creates. A panic in a job is propagated.
pub(crate) fn map_in_pool<S, T: Send>(
    job_count: usize,
    new_state: impl Fn() -> S + Sync,
    job: impl Fn(&mut S, usize) -> T + Sync,
) -> Vec<T> {
    let mut results = Vec::new();
    results.resize_with(job_count, || None);
    let queue = Mutex::new(results.iter_mut().enumerate());
    let pop_job = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    run_in_pool(job_count, &|| {
        let mut state = new_state();
        while let Some((index, result)) = pop_job() {
            *result = Some(job(&mut state, index));
        }
    });
    results.into_iter().flatten().collect()
}

/// Calls `worker` once for each thread of the pool, but no more than `max_count` times.
fn run_in_pool(max_count: usize, worker: &(dyn Fn() + Sync)) {
    rayon_core::scope(|scope| {
        for _ in 0..rayon_core::current_num_threads().min(max_count) {
            scope.spawn(|_| worker());
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_in_index_order() {
        for job_count in [0, 1, 1000] {
            let results = map_in_pool(job_count, || (), |(), index| index);
            assert_eq!(results, Vec::from_iter(0..job_count));
        }
    }
}
