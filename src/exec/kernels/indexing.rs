//! Gathers and scatter-adds with constant indices.

use fearless_simd::Simd;

use crate::exec::program::LanePattern;
use crate::math::simd::{LANES, Pack, SimdFloat, SimdVector};

#[inline(always)]
pub(in crate::exec) fn gather_lanes<S: Simd>(
    zero: SimdVector<S>,
    patterns: &[LanePattern],
    out: usize,
    memory: &mut [Pack],
) {
    for (index, pattern) in patterns.iter().enumerate() {
        let values = memory.as_flattened();
        memory[out + index] = match *pattern {
            LanePattern::Splat(offset) => [values[offset as usize]; LANES],
            LanePattern::Contiguous(offset) => zero.load(&values[offset as usize..]).to_pack(),
            LanePattern::Indexed(offsets) => {
                let mut pack = [0.0; LANES];
                for lane in 0..LANES {
                    pack[lane] = values[offsets[lane] as usize];
                }
                pack
            }
        };
    }
}

#[inline(always)]
pub(in crate::exec) fn scatter_lanes<S: Simd>(
    zero: SimdVector<S>,
    patterns: &[LanePattern],
    from: usize,
    memory: &mut [Pack],
) {
    for (index, pattern) in patterns.iter().enumerate() {
        let pack = memory[from + index];
        let values = memory.as_flattened_mut();
        match pattern {
            &LanePattern::Splat(offset) => values[offset as usize] += zero.load(&pack).reduce_sum(),
            &LanePattern::Contiguous(offset) => {
                let target = &mut values[offset as usize..];
                (zero.load(target) + zero.load(&pack)).store(target);
            }
            LanePattern::Indexed(offsets) => {
                for lane in 0..LANES {
                    values[offsets[lane] as usize] += pack[lane];
                }
            }
        }
    }
}

#[inline(always)]
pub(in crate::exec) fn gather_packs(indices: &[u32], from: usize, out: usize, memory: &mut [Pack]) {
    for (out_index, &index) in indices.iter().enumerate() {
        memory[out + out_index] = memory[from + index as usize];
    }
}

#[inline(always)]
pub(in crate::exec) fn scatter_packs<S: Simd>(
    zero: SimdVector<S>,
    indices: &[u32],
    from: usize,
    out: usize,
    memory: &mut [Pack],
) {
    for (from_index, &index) in indices.iter().enumerate() {
        let target = out + index as usize;
        memory[target] =
            (zero.load(&memory[target]) + zero.load(&memory[from + from_index])).to_pack();
    }
}
