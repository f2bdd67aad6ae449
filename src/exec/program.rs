//! The instruction set of the interpreter.
//!
//! The interpreter's memory is an array of packs of `LANES` values. A *slot* is an index into it
//! in packs, and an *offset* is an index in `f64` values.

use std::ops::Range;
use std::sync::Arc;

use crate::ir::{Func, IndexList, Op, Special};
use crate::math::ode::Dopri5;
use crate::math::simd::{AlignedBuffer, LANES, Pack};

/// How the elements of a value map to SIMD lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// One point. A pack holds consecutive elements, or one scalar broadcast to every lane.
    Single,
    /// `LANES` points. A pack holds one element, for a different point in each lane.
    Batch,
}

impl Layout {
    /// The number of `f64` values in one element.
    #[inline(always)]
    pub(super) fn width(self) -> usize {
        if self == Self::Batch { LANES } else { 1 }
    }

    /// The number of packs that `len` elements occupy.
    pub(super) fn pack_count(self, len: usize) -> usize {
        (len * self.width()).div_ceil(LANES)
    }

    /// Stores `values`, which are the same for every point, at the start of `memory`.
    #[inline(always)]
    pub(super) fn store_uniform(self, memory: &mut [Pack], values: &[f64]) {
        if self == Self::Batch || values.len() == 1 {
            for (pack, &value) in memory.iter_mut().zip(values) {
                *pack = [value; LANES];
            }
        } else {
            memory.as_flattened_mut()[..values.len()].copy_from_slice(values);
        }
    }
}

/// A straight-line program, with the description of its memory.
#[derive(Debug)]
pub(super) struct Program {
    pub layout: Layout,
    pub instructions: Vec<Instruction>,
    /// The size of the memory.
    pub pack_count: usize,
    pub constants: Vec<Constant>,
    pub active_inputs: Vec<Operand>,
    pub fixed_inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    /// The total number of elements in `outputs`.
    pub output_len: usize,
}

/// Data that are stored in memory once, when an evaluator is created.
#[derive(Debug)]
pub(super) struct Constant {
    pub slot: usize,
    pub values: Arc<[f64]>,
}

/// A value of `len` elements that starts at `slot`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub slot: usize,
    pub len: usize,
}

/// One elementwise function, applied to whole packs. `out` and `args` are slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct ElementwiseOp {
    pub func: Func,
    pub out: u32,
    pub args: [u32; Special::MAX_ARGUMENTS],
    pub arity: u8,
    /// Bit `i` is set if argument `i` is a vector, and clear if it is a broadcast scalar.
    pub vector_mask: u8,
}

impl ElementwiseOp {
    pub(super) fn new(func: Func, out: usize, args: &[Operand]) -> Self {
        let mut op = Self {
            func,
            out: out as u32,
            args: [0; Special::MAX_ARGUMENTS],
            arity: args.len() as u8,
            vector_mask: 0,
        };
        for (index, arg) in args.iter().enumerate() {
            op.args[index] = arg.slot as u32;
            op.vector_mask |= u8::from(arg.len > 1) << index;
        }
        op
    }

    /// The number of slots by which argument `index` advances for each pack of the result.
    #[inline(always)]
    pub(super) fn stride(&self, index: usize) -> usize {
        usize::from(self.vector_mask >> index & 1)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reduction {
    Sum,
    Dot,
    SumOfLn,
    SumOfLn1p,
}

/// A reduction of one tile to a scalar. `out` and `args` are slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct Reduce {
    pub kind: Reduction,
    pub layout: Layout,
    pub out: usize,
    /// The two are equal unless `kind` is `Dot`.
    pub args: [usize; 2],
    pub value_count: usize,
    /// Whether to add to `out`, as every tile but the first does.
    pub accumulate: bool,
}

/// The offsets from which the lanes of one pack are gathered, or to which they are scattered.
#[derive(Clone, Copy, Debug)]
pub(super) enum LanePattern {
    /// The same offset for every lane.
    Splat(u32),
    /// Consecutive offsets, from this one.
    Contiguous(u32),
    Indexed([u32; LANES]),
}

/// The product of `rows` of a data matrix and the vector at slot `vector`, on either side.
#[derive(Debug)]
pub(super) struct Product {
    pub matrix: Matrix,
    pub rows: Range<usize>,
    pub column_count: usize,
    pub vector: usize,
    pub out: usize,
}

/// A data matrix, in the storage order of the kernel that multiplies by it.
#[derive(Clone, Debug)]
pub(super) enum Matrix {
    /// For `Layout::Single`: each pack holds one column of `LANES` consecutive rows.
    Packed(Arc<AlignedBuffer>),
    /// For `Layout::Single`: row-major, for a matrix too large to be worth a second copy.
    Unpacked(Arc<[f64]>),
    /// For `Layout::Batch`: row-major, with each entry broadcast to every lane when it is used.
    Broadcast(Arc<[f64]>),
}

/// A recurrence, which writes the history of each state in turn, starting at slot `out`.
#[derive(Debug)]
pub(super) struct Scan {
    pub layout: Layout,
    pub step_count: usize,
    pub is_reversed: bool,
    pub body: Vec<ElementwiseOp>,
    pub states: Vec<StateSlots>,
    pub sequences: Vec<SequenceSlots>,
    pub out: usize,
}

/// The slots of one state of a scan, or of one component of an ODE.
#[derive(Clone, Copy, Debug)]
pub(super) struct StateSlots {
    pub initial: usize,
    /// Where the body reads the state.
    pub current: usize,
    /// Where the body writes the next state, or the derivative.
    pub result: usize,
}

/// The slots of an input of a scan that has one element for each step.
#[derive(Clone, Copy, Debug)]
pub(super) struct SequenceSlots {
    pub source: usize,
    /// Where the body reads the element of the current step.
    pub current: usize,
}

/// The scan `next = factor * previous + addend`, whose state stays in a register.
#[derive(Debug)]
pub(super) struct LinearScan {
    pub layout: Layout,
    pub step_count: usize,
    pub is_reversed: bool,
    pub state: StateSlots,
    pub factor: Operand,
    pub addend: Operand,
    pub out: usize,
}

/// An ODE solve, which writes the history of each component in turn, starting at slot `out`.
#[derive(Debug)]
pub(super) struct Ode {
    pub layout: Layout,
    pub solver: Dopri5,
    /// The right-hand side.
    pub body: Vec<ElementwiseOp>,
    pub components: Vec<StateSlots>,
    /// The slot of the initial time.
    pub initial_time: usize,
    /// The slot of the output times.
    pub output_times: usize,
    /// The slot from which `body` reads the time.
    pub current_time: usize,
    pub out: usize,
}

/// An operation with no SIMD kernel, which the IR's interpreter evaluates one point at a time.
#[derive(Debug)]
pub(super) struct Fallback {
    pub layout: Layout,
    pub op: Op,
    pub args: Vec<Operand>,
    pub out: Operand,
}

/// Fields named `out` and `from` are slots, except in `Copy`.
#[derive(Debug)]
pub(super) enum Instruction {
    /// A sequence of operations on scalars.
    Scalars(Layout, Vec<ElementwiseOp>),
    /// One operation along a vector.
    Map {
        op: ElementwiseOp,
        value_count: usize,
    },
    Reduce(Reduce),
    /// Copies `len` values between two offsets.
    Copy {
        from: usize,
        to: usize,
        len: usize,
    },
    /// Clears a range of slots.
    Zero(Range<usize>),
    /// Broadcasts the first lane of a slot to the others.
    Splat(usize),
    /// Loads one tile of data that are too long for each evaluator to have its own copy.
    Fetch {
        layout: Layout,
        values: Arc<[f64]>,
        range: Range<usize>,
        out: usize,
    },
    /// A gather in `Layout::Single`, with one pattern for each pack of the result.
    Gather {
        patterns: Vec<LanePattern>,
        out: usize,
    },
    /// A scatter-add in `Layout::Single`, with one pattern for each pack of the argument.
    Scatter {
        patterns: Vec<LanePattern>,
        from: usize,
    },
    /// A gather by `indices[range]` in `Layout::Batch`.
    GatherPacks {
        indices: IndexList,
        range: Range<usize>,
        from: usize,
        out: usize,
    },
    /// A scatter-add by `indices[range]` in `Layout::Batch`.
    ScatterPacks {
        indices: IndexList,
        range: Range<usize>,
        from: usize,
        out: usize,
    },
    MatrixVector(Product),
    /// Adds the product to its result.
    VectorMatrix(Product),
    Scan(Box<Scan>),
    LinearScan(Box<LinearScan>),
    Ode(Box<Ode>),
    Fallback(Box<Fallback>),
}
