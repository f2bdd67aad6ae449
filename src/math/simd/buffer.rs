//! Aligned storage for packs.

use super::float::{LANES, Pack};

/// A `[Pack]` that is aligned to a 64-byte cache line, so that no SIMD load straddles two lines.
#[derive(Debug)]
pub(crate) struct AlignedBuffer {
    values: Vec<f64>,
    /// The index in `values` of the first aligned value.
    start: usize,
    /// The number of packs.
    len: usize,
}

impl AlignedBuffer {
    pub(crate) fn zeros(len: usize) -> Self {
        let values = vec![0.0; (len + 1) * LANES];
        let start = values.as_ptr().align_offset(size_of::<Pack>()).min(LANES);
        Self { values, start, len }
    }
}

impl Clone for AlignedBuffer {
    fn clone(&self) -> Self {
        let mut copy = Self::zeros(self.len);
        copy.copy_from_slice(self);
        copy
    }
}

impl std::ops::Deref for AlignedBuffer {
    type Target = [Pack];

    #[inline(always)]
    fn deref(&self) -> &[Pack] {
        self.values[self.start..][..self.len * LANES].as_chunks().0
    }
}

impl std::ops::DerefMut for AlignedBuffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Pack] {
        self.values[self.start..][..self.len * LANES]
            .as_chunks_mut()
            .0
    }
}
