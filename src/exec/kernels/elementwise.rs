//! Elementwise kernels: a sequence of operations on scalars, or one operation along a vector.

use fearless_simd::Simd;

use crate::exec::program::ElementwiseOp;
use crate::ir::{FuncVisitor, Special};
use crate::math::simd::{LANES, Pack, SimdFloat, SimdVector, vectorize};

#[inline(never)]
pub(in crate::exec) fn run_scalar_ops<S: Simd, L: SimdFloat>(
    simd: S,
    zero: L,
    ops: &[ElementwiseOp],
    memory: &mut [Pack],
) {
    vectorize!(level simd, {
        for op in ops {
            op.func.visit(Kernel::<L, false> {
                zero: zero.splat(0.0),
                op,
                value_count: L::WIDTH,
                memory,
            });
        }
    });
}

#[inline(always)]
pub(in crate::exec) fn run_vector_op<S: Simd>(
    zero: SimdVector<S>,
    op: &ElementwiseOp,
    value_count: usize,
    memory: &mut [Pack],
) {
    op.func.visit(Kernel::<_, true> {
        zero,
        op,
        value_count,
        memory,
    });
}

/// Applies the formula of `op`. The function is matched once, outside the loop over packs.
struct Kernel<'a, L, const IS_VECTOR: bool> {
    zero: L,
    op: &'a ElementwiseOp,
    value_count: usize,
    memory: &'a mut [Pack],
}

impl<L: SimdFloat, const IS_VECTOR: bool> Kernel<'_, L, IS_VECTOR> {
    #[inline(always)]
    fn apply_per_pack<const ARITY: usize>(self, formula: impl Fn([L; ARITY]) -> L) {
        let Self {
            zero,
            op,
            value_count,
            memory,
        } = self;
        vectorize!(zero, {
            let mut slots = [0; ARITY];
            let mut strides = [0; ARITY];
            for index in 0..ARITY {
                slots[index] = op.args[index] as usize;
                strides[index] = op.stride(index);
            }
            let mut out = op.out as usize;
            let end = out
                + if IS_VECTOR {
                    value_count.div_ceil(LANES)
                } else {
                    1
                };
            loop {
                let mut args = [zero; ARITY];
                for index in 0..ARITY {
                    args[index] = zero.load(&memory[slots[index]]);
                    slots[index] += strides[index];
                }
                memory[out] = formula(args).to_pack();
                out += 1;
                if out == end {
                    break;
                }
            }
        });
    }
}

impl<L: SimdFloat, const IS_VECTOR: bool> FuncVisitor<L> for Kernel<'_, L, IS_VECTOR> {
    type Output = ();

    #[inline(always)]
    fn unary(self, formula: impl Fn(L) -> L) {
        self.apply_per_pack(
            #[inline(always)]
            |[x]| formula(x),
        );
    }

    #[inline(always)]
    fn binary(self, formula: impl Fn(L, L) -> L) {
        self.apply_per_pack(
            #[inline(always)]
            |[a, b]| formula(a, b),
        );
    }

    #[inline(always)]
    fn ternary(self, formula: impl Fn(L, L, L) -> L) {
        self.apply_per_pack(
            #[inline(always)]
            |[a, b, c]| formula(a, b, c),
        );
    }

    #[inline(always)]
    fn special(self, special: &'static Special) {
        apply_per_element(special, self.op, self.value_count, self.memory);
        if L::WIDTH == 1 {
            let out = &mut self.memory[self.op.out as usize];
            *out = [out[0]; LANES];
        }
    }
}

/// Calls a scalar special function for each of `value_count` values.
#[inline(never)]
fn apply_per_element(
    special: &Special,
    op: &ElementwiseOp,
    value_count: usize,
    memory: &mut [Pack],
) {
    let mut args = [0.0; Special::MAX_ARGUMENTS];
    let args = &mut args[..usize::from(op.arity)];
    for offset in 0..value_count {
        let pack = offset / LANES;
        let lane = offset % LANES;
        for (index, value) in args.iter_mut().enumerate() {
            *value = memory[op.args[index] as usize + pack * op.stride(index)][lane];
        }
        memory[op.out as usize + pack][lane] = (special.value)(args);
    }
}
