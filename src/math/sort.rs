//! A stable sort that is compiled once for all element types and comparators.
//!
//! Every call site of `slice::sort_by` instantiates about 2,000 lines of LLVM IR. This sort orders
//! indices through a `dyn` comparator instead. It gives the same order but is slower, so it is for
//! short slices and for code that runs once per fit.

use std::cmp::Ordering;

pub(crate) trait SortIndirect<T> {
    /// Equivalent to `slice::sort_by`.
    fn sort_indirect_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    /// Equivalent to `slice::sort_by_key`.
    fn sort_indirect_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.sort_indirect_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> SortIndirect<T> for [T] {
    fn sort_indirect_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let swaps = plan_swaps(self.len(), &mut |a, b| compare(&self[a], &self[b]));
        for (index, &other) in swaps.iter().enumerate() {
            self.swap(index, other);
        }
    }
}

/// Returns `swaps` such that swapping element `i` with element `swaps[i]`, for each `i` in turn,
/// sorts a slice of length `len`. `compare` takes two indices into the unsorted slice.
fn plan_swaps(len: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut swaps: Vec<usize> = (0..len).collect();
    swaps.sort_by(|&a, &b| compare(a, b));
    for index in 0..len {
        // An element that started before `index` has been moved by the earlier swaps.
        let mut source = swaps[index];
        while source < index {
            source = swaps[source];
        }
        swaps[index] = source;
    }
    swaps
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn order_matches_standard_stable_sort() {
        let mut rng = crate::math::stream(1, 0);
        for len in [0, 1, 2, 3, 20, 1000] {
            let mut actual: Vec<(u8, usize)> = (0..len)
                .map(|index| (rng.random_range(0..10), index))
                .collect();
            let mut expected = actual.clone();
            actual.sort_indirect_by_key(|pair| pair.0);
            expected.sort_by_key(|pair| pair.0);
            assert_eq!(actual, expected);
        }
    }
}
