//! Reductions of a vector to a scalar.

use fearless_simd::Simd;

use crate::exec::program::{Layout, Reduce, Reduction};
use crate::math::simd::{LANES, Pack, SimdFloat, SimdVector, vectorize};

/// The maximum number of factors that share one logarithm.
const MAX_FACTOR_COUNT: usize = 16;
/// A product of `MAX_FACTOR_COUNT` factors of this size is 1e-288, so it does not underflow.
const MIN_FACTOR: f64 = 1e-18;
/// The minimum `x` of a factor `1 + x`. The product then stays above 0.18, where storing it as
/// its excess over 1 loses little precision.
const MIN_EXCESS: f64 = -0.1;

#[inline(always)]
pub(in crate::exec) fn run_reduction<S: Simd>(
    zero: SimdVector<S>,
    reduction: &Reduce,
    memory: &mut [Pack],
) {
    let pack_count = reduction.value_count.div_ceil(LANES);
    // The lanes of the last pack that hold no element are masked.
    let last_lane_count = reduction.value_count - (pack_count - 1) * LANES;
    let a = &memory[reduction.args[0]..][..pack_count];
    let b = &memory[reduction.args[1]..][..pack_count];
    let last = zero.load(&a[pack_count - 1]);
    let rest = &a[..pack_count - 1];
    let mut sum = match reduction.kind {
        Reduction::Sum => {
            let mut sum = last.keep_first(last_lane_count, 0.0);
            for pack in rest {
                sum = sum + zero.load(pack);
            }
            sum
        }
        Reduction::Dot => {
            let mut sum = (last * zero.load(&b[pack_count - 1])).keep_first(last_lane_count, 0.0);
            for (a, b) in rest.iter().zip(b) {
                sum = zero.load(a).mul_add(zero.load(b), sum);
            }
            sum
        }
        Reduction::SumOfLn => vectorize!(
            zero,
            sum_logarithms::<S, false>(rest, last.keep_first(last_lane_count, 1.0))
        ),
        Reduction::SumOfLn1p => vectorize!(
            zero,
            sum_logarithms::<S, true>(rest, last.keep_first(last_lane_count, 0.0))
        ),
    };
    if reduction.layout == Layout::Single {
        sum = zero.splat(sum.reduce_sum());
    }
    if reduction.accumulate {
        sum = sum + zero.load(&memory[reduction.out]);
    }
    memory[reduction.out] = sum.to_pack();
}

/// Sums the logarithms of `first` and `packs`, as logarithms of products of groups of them. With
/// `PLUS_ONE` the terms are `ln(1 + x)`, and the product too is stored as its excess over 1, so
/// that tiny terms keep their precision.
#[inline(always)]
fn sum_logarithms<S: Simd, const PLUS_ONE: bool>(
    mut packs: &[Pack],
    mut first: SimdVector<S>,
) -> SimdVector<S> {
    let min_factor = first.splat(if PLUS_ONE { MIN_EXCESS } else { MIN_FACTOR });
    let mut sum = first.splat(0.0);
    // The remaining factors of a group whose product could underflow or overflow. Each of them gets
    // its own logarithm.
    let mut ungrouped_count = 0;
    loop {
        let mut grouped_count = if ungrouped_count > 0 {
            0
        } else {
            packs.len().min(MAX_FACTOR_COUNT - 1)
        };
        let mut product = first;
        let mut is_too_small = first.simd_lt(min_factor);
        for pack in &packs[..grouped_count] {
            let factor = first.load(pack);
            is_too_small |= factor.simd_lt(min_factor);
            product = if PLUS_ONE {
                product.mul_add(factor + 1.0, factor)
            } else {
                product * factor
            };
        }
        if grouped_count > 0
            && SimdVector::any(is_too_small | !product.simd_lt(first.splat(f64::MAX)))
        {
            product = first;
            ungrouped_count = grouped_count + 1;
            grouped_count = 0;
        }
        ungrouped_count = ungrouped_count.saturating_sub(1);
        sum = sum
            + if PLUS_ONE {
                product.ln_1p()
            } else {
                product.ln()
            };
        let Some((next, rest)) = packs[grouped_count..].split_first() else {
            return sum;
        };
        first = first.load(next);
        packs = rest;
    }
}
