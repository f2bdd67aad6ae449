//! Sorting with source indices (argsort), and rank normalization.

use std::f64::consts::SQRT_2;
use std::sync::OnceLock;

use crate::math::special::erfc_inv;

/// Values in ascending order, with the index of each in the input. The buffers are reused between
/// sorts.
#[derive(Default)]
pub(crate) struct SortedValues {
    pub values: Vec<f64>,
    pub source_indices: Vec<u64>,
}

impl SortedValues {
    /// Sorts `values` by packing each value's leading bits and its index into one integer key,
    /// which is about three times as fast as sorting pairs. Runs of keys with equal leading bits
    /// are then sorted by value.
    pub fn sort(&mut self, values: &[f64]) {
        let mask = (values.len() as u64).next_power_of_two() - 1;
        let keys = &mut self.source_indices;
        keys.clear();
        keys.extend(values.iter().zip(0..).map(|(value, index)| {
            let bits = value.to_bits();
            let ordered_bits = bits ^ ((bits as i64 >> 63) as u64 | 1 << 63);
            ordered_bits & !mask | index
        }));
        keys.sort_unstable();
        let value_of = |key: &u64| values[(key & mask) as usize];
        self.values.clear();
        self.values.extend(keys.iter().map(value_of));
        if !self.values.is_sorted() {
            for run in keys.chunk_by_mut(|a, b| a & !mask == b & !mask) {
                run.sort_unstable_by(|a, b| value_of(a).total_cmp(&value_of(b)));
            }
            self.values.clear();
            self.values.extend(keys.iter().map(value_of));
        }
        for key in keys.iter_mut() {
            *key &= mask;
        }
    }

    /// Removes the values whose source index is `end` or greater.
    pub fn retain_indices_below(&mut self, end: usize) {
        if end < self.values.len() {
            let mut source_indices = self.source_indices.iter();
            self.values.retain(|_| {
                source_indices
                    .next()
                    .is_some_and(|&source_index| source_index < end as u64)
            });
            self.source_indices
                .retain(|&source_index| source_index < end as u64);
        }
    }

    /// Sets `self` to the sorted absolute deviations of `source` from its median, by merging the
    /// two halves of `source`.
    pub fn set_to_folded(&mut self, source: &Self) {
        let count = source.values.len();
        let median = (source.values[(count - 1) / 2] + source.values[count / 2]) / 2.0;
        self.values.resize(count, 0.0);
        self.source_indices.resize(count, 0);
        let mut low = 0;
        let mut high = count - 1;
        for (value, source_index) in self.values.iter_mut().zip(&mut self.source_indices).rev() {
            let below = median - source.values[low];
            let above = source.values[high] - median;
            let take_low = below > above;
            *value = if take_low { below } else { above };
            *source_index =
                source.source_indices[std::hint::select_unpredictable(take_low, low, high)];
            low += usize::from(take_low);
            high = high.wrapping_sub(usize::from(!take_low));
        }
    }

    /// Calls `visit` with each value's source index and twice its zero-based mean rank among ties.
    pub fn for_each_rank(&self, mut visit: impl FnMut(usize, usize)) {
        let mut first = 0;
        for ties in self.values.chunk_by(|a, b| a == b) {
            for &source_index in &self.source_indices[first..first + ties.len()] {
                visit(source_index as usize, 2 * first + ties.len() - 1);
            }
            first += ties.len();
        }
    }
}

/// The normal score of every rank among `count` draws, shared by all the columns of a trace.
pub(crate) struct NormalScores {
    count: usize,
    /// The scores of integer ranks, and of the half-integer ranks that only ties need.
    tables: [OnceLock<Vec<f64>>; 2],
}

impl NormalScores {
    pub fn new(count: usize) -> Self {
        Self {
            count,
            tables: Default::default(),
        }
    }

    /// Writes each value's normal score to `out`, at its source index. Ties get their mean rank.
    pub fn assign(&self, sorted: &SortedValues, out: &mut Vec<f64>) {
        out.resize(self.count, 0.0);
        let integer_scores = self.table(0);
        sorted.for_each_rank(|source_index, doubled_rank| {
            out[source_index] = if doubled_rank % 2 == 0 {
                integer_scores[doubled_rank / 2]
            } else {
                self.table(1)[doubled_rank / 2]
            };
        });
    }

    fn table(&self, parity: usize) -> &[f64] {
        self.tables[parity].get_or_init(|| {
            let length = self.count - parity;
            let mut table = vec![0.0; length];
            for rank in 0..length / 2 {
                // The plotting position of Blom (1958), (r - 3/8) / (count + 1/4), for the
                // one-based rank r.
                let probability =
                    (rank as f64 + 0.5 * parity as f64 + 0.625) / (self.count as f64 + 0.25);
                let score = SQRT_2 * erfc_inv(2.0 * probability);
                table[rank] = -score;
                table[length - 1 - rank] = score;
            }
            table
        })
    }
}
