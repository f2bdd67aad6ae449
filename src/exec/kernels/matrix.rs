//! Products of a data matrix and a vector.

use fearless_simd::Simd;

use crate::exec::program::{Matrix, Operand, Product};
use crate::math::simd::{LANES, Pack, SimdFloat, SimdVector, vectorize};
use crate::math::vector::{add_scaled, dot};

/// Independent sums in progress: enough to hide the latency of a multiply-add, and few enough to
/// stay in registers.
const ACCUMULATOR_COUNT: usize = 4;

/// Calls `$kernel` on each full group of `ACCUMULATOR_COUNT` indices in `0..$count`, then on each
/// remaining index.
macro_rules! for_each_group {
    ($count:expr, $kernel:ident($($arg:expr),*)) => {{
        let mut first = 0;
        while first + ACCUMULATOR_COUNT <= $count {
            $kernel::<_, ACCUMULATOR_COUNT>(first, $($arg),*);
            first += ACCUMULATOR_COUNT;
        }
        while first < $count {
            $kernel::<_, 1>(first, $($arg),*);
            first += 1;
        }
    }};
}

/// Borrows the values of `argument` and `result`, in `Layout::Single`.
#[inline(always)]
fn borrow_operands(
    memory: &mut [Pack],
    argument: Operand,
    result: Operand,
) -> (&[f64], &mut [f64]) {
    let ranges = [argument, result].map(|Operand { slot, len }| slot * LANES..slot * LANES + len);
    let [argument, result] = memory
        .as_flattened_mut()
        .get_disjoint_mut(ranges)
        .expect("a result does not overlap its argument");
    (argument, result)
}

#[inline(never)]
pub(in crate::exec) fn multiply_matrix_vector<S: Simd>(
    zero: SimdVector<S>,
    product: &Product,
    memory: &mut [Pack],
) {
    let Product {
        rows, column_count, ..
    } = product;
    vectorize!(
        zero,
        match &product.matrix {
            Matrix::Packed(packs) => {
                let packs = &packs[rows.start / LANES * column_count..];
                for_each_group!(
                    rows.len().div_ceil(LANES),
                    multiply_packed_rows(zero.splat(0.0), packs, product, memory)
                );
            }
            Matrix::Unpacked(values) => {
                let (vector, out) = borrow_operands(
                    memory,
                    Operand {
                        slot: product.vector,
                        len: *column_count,
                    },
                    Operand {
                        slot: product.out,
                        len: rows.len(),
                    },
                );
                for (out, row) in out
                    .iter_mut()
                    .zip(values[rows.start * column_count..].chunks_exact(*column_count))
                {
                    *out = dot(row, vector);
                }
            }
            Matrix::Broadcast(values) => for_each_group!(
                rows.len(),
                multiply_batch_rows(
                    zero.splat(0.0),
                    &values[rows.start * column_count..],
                    product,
                    memory
                )
            ),
        }
    );
}

/// Computes `N` packs of the result, from pack `first`.
#[inline(always)]
fn multiply_packed_rows<S: Simd, const N: usize>(
    first: usize,
    zero: SimdVector<S>,
    packs: &[Pack],
    product: &Product,
    memory: &mut [Pack],
) {
    let column_count = product.column_count;
    let vector = &memory[product.vector..].as_flattened()[..column_count];
    let rows = split_rows::<_, N>(&packs[first * column_count..], column_count);
    let mut sums = [zero; N];
    for column in 0..column_count {
        for row in 0..N {
            sums[row] = zero
                .load(&rows[row][column])
                .mul_add(zero.splat(vector[column]), sums[row]);
        }
    }
    for row in 0..N {
        memory[product.out + first + row] = sums[row].to_pack();
    }
}

/// Computes `N` elements of the result, from element `first`.
#[inline(always)]
fn multiply_batch_rows<S: Simd, const N: usize>(
    first: usize,
    zero: SimdVector<S>,
    values: &[f64],
    product: &Product,
    memory: &mut [Pack],
) {
    let column_count = product.column_count;
    let vector = &memory[product.vector..][..column_count];
    let rows = split_rows::<_, N>(&values[first * column_count..], column_count);
    let mut sums = [zero; N];
    for column in 0..column_count {
        for row in 0..N {
            sums[row] = zero
                .splat(rows[row][column])
                .mul_add(zero.load(&vector[column]), sums[row]);
        }
    }
    for row in 0..N {
        memory[product.out + first + row] = sums[row].to_pack();
    }
}

/// Returns the first `N` chunks of `len` items.
#[inline(always)]
fn split_rows<T, const N: usize>(items: &[T], len: usize) -> [&[T]; N] {
    let mut slices = [&items[..len]; N];
    for (index, slice) in slices.iter_mut().enumerate() {
        *slice = &items[index * len..][..len];
    }
    slices
}

#[inline(never)]
pub(in crate::exec) fn multiply_vector_matrix<S: Simd>(
    zero: SimdVector<S>,
    product: &Product,
    memory: &mut [Pack],
) {
    let Product {
        rows, column_count, ..
    } = product;
    vectorize!(
        zero,
        match &product.matrix {
            Matrix::Packed(packs) => {
                // Lanes past the last row may hold NaN, which the zero padding of the matrix would
                // not cancel.
                let full_pack_count = (rows.len() - 1) / LANES;
                let last = product.vector + full_pack_count;
                memory[last] = zero
                    .load(&memory[last])
                    .keep_first(rows.len() - full_pack_count * LANES, 0.0)
                    .to_pack();
                let packs = &packs[rows.start / LANES * column_count..]
                    [..(full_pack_count + 1) * column_count];
                for_each_group!(
                    *column_count,
                    multiply_packed_columns(zero.splat(0.0), packs, product, memory)
                );
            }
            Matrix::Unpacked(values) => {
                let (weights, out) = borrow_operands(
                    memory,
                    Operand {
                        slot: product.vector,
                        len: rows.len(),
                    },
                    Operand {
                        slot: product.out,
                        len: *column_count,
                    },
                );
                for (&weight, row) in weights
                    .iter()
                    .zip(values[rows.start * column_count..].chunks_exact(*column_count))
                {
                    add_scaled(out, weight, row);
                }
            }
            Matrix::Broadcast(values) => {
                for_each_group!(
                    *column_count,
                    multiply_batch_columns(
                        zero.splat(0.0),
                        &values[rows.start * column_count..rows.end * column_count],
                        product,
                        memory
                    )
                );
            }
        }
    );
}

/// Adds to `N` elements of the result, from element `first`.
#[inline(always)]
fn multiply_packed_columns<S: Simd, const N: usize>(
    first: usize,
    zero: SimdVector<S>,
    packs: &[Pack],
    product: &Product,
    memory: &mut [Pack],
) {
    let mut sums = [zero; N];
    for (row, weight) in packs
        .chunks_exact(product.column_count)
        .zip(&memory[product.vector..])
    {
        let row = &row[first..first + N];
        for column in 0..N {
            sums[column] = zero
                .load(&row[column])
                .mul_add(zero.load(weight), sums[column]);
        }
    }
    for (out, sum) in memory[product.out..].as_flattened_mut()[first..]
        .iter_mut()
        .zip(sums)
    {
        *out += sum.reduce_sum();
    }
}

/// Adds to `N` elements of the result, from element `first`.
#[inline(always)]
fn multiply_batch_columns<S: Simd, const N: usize>(
    first: usize,
    zero: SimdVector<S>,
    values: &[f64],
    product: &Product,
    memory: &mut [Pack],
) {
    let mut sums = [zero; N];
    for (row, weight) in values
        .chunks_exact(product.column_count)
        .zip(&memory[product.vector..])
    {
        let row = &row[first..first + N];
        for column in 0..N {
            sums[column] = zero
                .splat(row[column])
                .mul_add(zero.load(weight), sums[column]);
        }
    }
    for (out, sum) in memory[product.out + first..].iter_mut().zip(sums) {
        *out = (zero.load(out) + sum).to_pack();
    }
}
