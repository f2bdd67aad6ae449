//! Axis labels, and the group membership of data rows.

use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::FxHashMap;

/// Names for the indices along an axis: coordinates, in PyMC's and xarray's terms.
#[derive(Clone, Debug)]
pub struct Labels {
    labels: Arc<[String]>,
    axis_name: Option<Arc<str>>,
}

impl Labels {
    /// Labels in the order given.
    pub fn new(labels: impl IntoIterator<Item = impl ToString>) -> Self {
        Self {
            labels: labels.into_iter().map(|label| label.to_string()).collect(),
            axis_name: None,
        }
    }

    /// Names the axis itself, for graphs and saved traces. `model!` uses the Rust variable's name.
    pub fn named(mut self, axis_name: &str) -> Self {
        self.axis_name = Some(axis_name.into());
        self
    }

    /// The name of the axis itself, if it has one.
    pub fn axis_name(&self) -> Option<&str> {
        self.axis_name.as_deref()
    }

    /// The labels, in order.
    pub fn as_slice(&self) -> &[String] {
        &self.labels
    }

    /// The index of each label of `requested` among these labels.
    pub(crate) fn find_indices(&self, requested: &Labels) -> Vec<Option<usize>> {
        let indices: FxHashMap<&String, usize> = self.labels.iter().zip(0..).collect();
        requested
            .labels
            .iter()
            .map(|label| indices.get(label).copied())
            .collect()
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.labels, &other.labels) || self.labels == other.labels
    }
}

impl Eq for Labels {}

/// A categorical variable (a factor): the group of each row. As a plate it gives one element for
/// each level; as an index, one for each row.
///
/// ```
/// let county = priory::expr::Groups::new(["Cook", "Aitkin", "Cook"]);
/// assert_eq!(county.levels().as_slice(), ["Aitkin", "Cook"]);
/// assert_eq!(county.rows(), [1, 0, 1]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groups {
    levels: Labels,
    rows: Arc<[usize]>,
}

impl Groups {
    /// Groups from one string or integer for each row. The levels are sorted, integers by value.
    pub fn new<T: Ord + Hash + Display>(labels_per_row: impl IntoIterator<Item = T>) -> Self {
        // Each distinct label gets a code in order of first occurrence, so only the distinct labels
        // need sorting.
        let mut codes = FxHashMap::default();
        let mut row_codes = Vec::new();
        for label in labels_per_row {
            let next_code = codes.len();
            row_codes.push(*codes.entry(label).or_insert(next_code));
        }
        let mut levels: Vec<(T, usize)> = codes.into_iter().collect();
        levels.sort_unstable();
        let mut level_indices = vec![0; levels.len()];
        for (level_index, (_, code)) in levels.iter().enumerate() {
            level_indices[*code] = level_index;
        }
        Self {
            levels: Labels::new(levels.iter().map(|(label, _)| label)),
            rows: row_codes.iter().map(|&code| level_indices[code]).collect(),
        }
    }

    /// Names the axis of the levels, for graphs and saved traces. `model!` uses the Rust variable's
    /// name.
    pub fn named(self, axis_name: &str) -> Self {
        Self {
            levels: self.levels.named(axis_name),
            ..self
        }
    }

    /// The distinct labels, sorted.
    pub fn levels(&self) -> &Labels {
        &self.levels
    }

    /// For each row, the index of its level.
    pub fn rows(&self) -> &[usize] {
        &self.rows
    }
}
