//! The kernels that execute instructions. A parameter `zero` is a zero of the scalar or SIMD type
//! to compute with, and carries the proof that the CPU has that type's instructions.

pub(super) mod elementwise;
pub(super) mod fallback;
pub(super) mod indexing;
pub(super) mod matrix;
pub(super) mod recurrence;
pub(super) mod reduce;
