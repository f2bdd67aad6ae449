//! Finds the rows of a vector expression that are equal for every value of the inputs.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::ir::{Graph, IndexList, NodeId, Op};

/// The maximum initial capacity of the table of unique rows, of which there are often few.
const MAX_INITIAL_CAPACITY: usize = 4096;

/// The nodes of `len` elements that are reachable from `root` through elementwise nodes alone.
pub(in crate::lower) fn find_row_nodes(graph: &Graph, root: NodeId, len: usize) -> Vec<NodeId> {
    let mut nodes = graph.reachable(&[root], |id| {
        graph.len(id) == len && graph.as_map(id).is_some()
    });
    nodes.retain(|&id| graph.len(id) == len);
    nodes
}

/// A constant row-major matrix.
#[derive(Clone)]
pub(in crate::lower) struct DesignMatrix {
    pub values: Arc<[f64]>,
    pub column_count: usize,
}

impl DesignMatrix {
    pub(super) fn from_column(values: Arc<[f64]>) -> Self {
        Self {
            values,
            column_count: 1,
        }
    }

    /// The matrix, if `id` is the product of a constant matrix and a vector.
    pub(in crate::lower) fn from_product(graph: &Graph, id: NodeId) -> Option<Self> {
        let Op::MatMul {
            inner, columns: 1, ..
        } = graph[id].op
        else {
            return None;
        };
        Some(Self {
            values: graph.shared_values(graph[id].args[0])?,
            column_count: inner,
        })
    }

    pub(in crate::lower) fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.column_count..][..self.column_count]
    }
}

/// The data and the gather indices that distinguish the rows of an expression.
#[derive(Default)]
pub(in crate::lower) struct RowKeys {
    matrices: Vec<DesignMatrix>,
    index_lists: Vec<IndexList>,
}

/// A partition of rows into classes of equal rows.
pub(in crate::lower) struct UniqueRows {
    /// The first row of each class. Classes are sorted by their gather indices.
    pub representatives: Vec<u32>,
    /// The class of each row.
    pub classes: Vec<u32>,
}

impl RowKeys {
    pub(in crate::lower) fn from_indices(index_lists: impl Iterator<Item = IndexList>) -> Self {
        Self {
            matrices: Vec::new(),
            index_lists: index_lists.collect(),
        }
    }

    /// The keys of the `len` rows of `root`, or `None` if the rows may differ in any other way.
    pub(in crate::lower) fn from_expression(
        graph: &Graph,
        root: NodeId,
        len: usize,
    ) -> Option<Self> {
        let mut keys = Self::default();
        for id in find_row_nodes(graph, root, len) {
            match &graph[id].op {
                Op::Map(_) => {}
                Op::Constant(values) => {
                    keys.matrices
                        .push(DesignMatrix::from_column(values.clone()));
                }
                Op::Gather(indices) => keys.index_lists.push(indices.clone()),
                _ => keys.matrices.push(DesignMatrix::from_product(graph, id)?),
            }
        }
        Some(keys)
    }

    /// Partitions `row_count` rows, or returns `None` if there are more than `max_count` classes.
    pub(in crate::lower) fn find_unique_rows(
        &self,
        row_count: usize,
        max_count: usize,
    ) -> Option<UniqueRows> {
        let capacity = max_count.min(MAX_INITIAL_CAPACITY);
        let mut first_rows = FxHashMap::with_capacity_and_hasher(capacity, FxBuildHasher);
        let mut row_representatives = Vec::with_capacity(row_count);
        for row in 0..row_count {
            let key = RowKey { keys: self, row };
            row_representatives.push(*first_rows.entry(key).or_insert(row as u32));
            if first_rows.len() > max_count {
                return None;
            }
        }
        let mut representatives: Vec<u32> = first_rows.into_values().collect();
        let sort_key = |row: u32| self.gather_indices(row as usize).chain([row]);
        representatives.sort_unstable_by(|&a, &b| sort_key(a).cmp(sort_key(b)));
        let mut representative_classes = vec![0; row_count];
        for (class, &row) in representatives.iter().enumerate() {
            representative_classes[row as usize] = class as u32;
        }
        let classes = row_representatives
            .iter()
            .map(|&row| representative_classes[row as usize])
            .collect();
        Some(UniqueRows {
            representatives,
            classes,
        })
    }

    fn gather_indices(&self, row: usize) -> impl Iterator<Item = u32> {
        self.index_lists.iter().map(move |indices| indices[row])
    }
}

/// One row, compared and hashed by its keys.
struct RowKey<'a> {
    keys: &'a RowKeys,
    row: usize,
}

impl RowKey<'_> {
    fn words(&self) -> impl Iterator<Item = u64> {
        let matrices = self.keys.matrices.iter();
        // The shift mixes the high bits, in which round numbers differ, into the low bits.
        matrices
            .flat_map(|matrix| matrix.row(self.row))
            .map(|value| value.to_bits() ^ (value.to_bits() >> 32))
            .chain(self.keys.gather_indices(self.row).map(u64::from))
    }
}

impl Hash for RowKey<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        for word in self.words() {
            state.write_u64(word);
        }
    }
}

impl PartialEq for RowKey<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.words().eq(other.words())
    }
}

impl Eq for RowKey<'_> {}
