//! Slot allocation. The slots of dead values are reused, which keeps the working set small.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::program::Constant;

/// The slot to which the unused lanes of a scatter are added.
pub(super) const DISCARD_SLOT: usize = 0;

#[derive(Default)]
pub(super) struct Allocator {
    allocated_count: usize,
    /// The first slot of each released range, by its size in packs.
    free_lists: FxHashMap<usize, Vec<usize>>,
    pub constants: Vec<Constant>,
}

impl Allocator {
    /// Allocates slots that no instruction has written, for a value that must outlive a run.
    pub(super) fn allocate_persistent(&mut self, pack_count: usize) -> usize {
        let slot = DISCARD_SLOT + 1 + self.allocated_count;
        self.allocated_count += pack_count;
        slot
    }

    /// Allocates persistent slots that every evaluator initializes with `values`.
    pub(super) fn allocate_constant(&mut self, pack_count: usize, values: Arc<[f64]>) -> usize {
        let slot = self.allocate_persistent(pack_count);
        self.constants.push(Constant { slot, values });
        slot
    }

    /// Allocates slots for a temporary, reusing the last released range of the same size.
    pub(super) fn allocate(&mut self, pack_count: usize) -> usize {
        self.free_lists
            .get_mut(&pack_count)
            .and_then(Vec::pop)
            .unwrap_or_else(|| self.allocate_persistent(pack_count))
    }

    pub(super) fn release(&mut self, slot: usize, pack_count: usize) {
        self.free_lists.entry(pack_count).or_default().push(slot);
    }

    /// The size of the memory. It includes one slot of padding, because the last pack of a gather
    /// may read past the end of its vector.
    pub(super) fn pack_count(&self) -> usize {
        DISCARD_SLOT + 1 + self.allocated_count + 1
    }
}
