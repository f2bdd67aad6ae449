//! Points in phase space, stored in a pool so that a step neither allocates nor copies.

use std::ops::{Index, IndexMut};

use crate::math::simd::{AlignedBuffer, Pack};

/// The first states of the pool are reserved for the substeps of a refined step.
pub(super) const SCRATCH_STATE_COUNT: usize = 2;
/// The current state, and the two between which a static trajectory alternates.
const INITIAL_STATE_COUNT: usize = SCRATCH_STATE_COUNT + 3;
/// The number of fields of [`Vectors`].
const VECTOR_COUNT: usize = 5;

/// The vectors of one state, each padded with zeros to whole SIMD packs.
pub(super) struct Vectors<V> {
    /// The position in whitened coordinates.
    pub whitened: V,
    /// The momentum in whitened coordinates.
    pub momentum: V,
    /// The whitened gradient, minus that of a standard normal in the Gaussian coordinates.
    pub force: V,
    pub position: V,
    pub gradient: V,
}

/// A point in phase space.
pub(super) struct State {
    buffer: AlignedBuffer,
    pub log_density: f64,
    /// The Hamiltonian: the kinetic energy minus the log density.
    pub energy: f64,
}

// The caller passes `pack_count`, so that the compiler sees that the vectors of different states
// have one length, and removes the bounds checks.
impl State {
    #[inline(always)]
    pub(super) fn vectors(&self, pack_count: usize) -> Vectors<&[Pack]> {
        let (whitened, rest) = self.buffer.split_at(pack_count);
        let (momentum, rest) = rest.split_at(pack_count);
        let (force, rest) = rest.split_at(pack_count);
        let (position, rest) = rest.split_at(pack_count);
        Vectors {
            whitened,
            momentum,
            force,
            position,
            gradient: &rest[..pack_count],
        }
    }

    #[inline(always)]
    pub(super) fn vectors_mut(&mut self, pack_count: usize) -> Vectors<&mut [Pack]> {
        let (whitened, rest) = self.buffer.split_at_mut(pack_count);
        let (momentum, rest) = rest.split_at_mut(pack_count);
        let (force, rest) = rest.split_at_mut(pack_count);
        let (position, rest) = rest.split_at_mut(pack_count);
        Vectors {
            whitened,
            momentum,
            force,
            position,
            gradient: &mut rest[..pack_count],
        }
    }
}

/// A set of indices into a [`StatePool`], as a bit mask.
#[derive(Clone, Copy)]
pub(super) struct StateSet(u64);

impl StateSet {
    /// The scratch states, which are never free.
    pub(super) const RESERVED: Self = Self((1 << SCRATCH_STATE_COUNT) - 1);

    #[inline(always)]
    pub(super) fn with(self, index: usize) -> Self {
        Self(self.0 | (1 << index))
    }
}

/// The states of one kernel. A step writes to a state that nothing refers to.
pub(super) struct StatePool {
    states: Vec<State>,
    /// The length of each vector.
    pub pack_count: usize,
}

impl StatePool {
    pub(super) fn new(pack_count: usize) -> Self {
        let mut pool = Self {
            states: Vec::new(),
            pack_count,
        };
        for _ in 0..INITIAL_STATE_COUNT {
            pool.push_state();
        }
        pool
    }

    #[cold]
    fn push_state(&mut self) {
        self.states.push(State {
            buffer: AlignedBuffer::zeros(VECTOR_COUNT * self.pack_count),
            log_density: f64::NAN,
            energy: f64::NAN,
        });
    }

    /// Returns the lowest index that is not in `live_states`, and grows the pool if necessary.
    #[inline(always)]
    pub(super) fn find_free_state(&mut self, live_states: StateSet) -> usize {
        let index = live_states.0.trailing_ones() as usize;
        if index == self.states.len() {
            self.push_state();
        }
        index
    }

    #[inline(always)]
    pub(super) fn pair_mut(&mut self, first: usize, second: usize) -> [&mut State; 2] {
        self.states
            .get_disjoint_mut([first, second])
            .expect("a step writes to a free state")
    }

    #[inline(always)]
    pub(super) fn vectors(&self, index: usize) -> Vectors<&[Pack]> {
        self.states[index].vectors(self.pack_count)
    }

    #[inline(always)]
    pub(super) fn vectors_mut(&mut self, index: usize) -> Vectors<&mut [Pack]> {
        self.states[index].vectors_mut(self.pack_count)
    }
}

impl Index<usize> for StatePool {
    type Output = State;

    #[inline(always)]
    fn index(&self, index: usize) -> &State {
        &self.states[index]
    }
}

impl IndexMut<usize> for StatePool {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut State {
        &mut self.states[index]
    }
}
