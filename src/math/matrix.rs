//! The product of two nalgebra matrices.
//!
//! nalgebra is built without its `std` feature, which would add two large crates to every build.
//! Its own product is then unblocked and slow, and would round differently if another crate turned
//! that feature on. Products of two matrices therefore use `multiply`, not `*`. Products of a
//! matrix and a vector, and `tr_mul`, do not depend on the feature.

use fearless_simd::{Level, Simd};
use nalgebra::DMatrix;

use super::simd::{LANES, Pack, SimdFloat, SimdVector, dispatch};

/// If any dimension is at most this, nalgebra uses its unblocked product with or without `std`.
const MAX_UNBLOCKED_DIMENSION: usize = 5;
/// The number of columns of the left factor in one panel, which then takes 16 KiB of the L1 cache.
const PANEL_DEPTH: usize = 256;
/// The number of columns of the result that are accumulated in registers at once.
const TILE_WIDTH: usize = 4;

/// Returns `a * b`.
pub(crate) fn multiply(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DMatrix<f64> {
    let (row_count, depth) = a.shape();
    assert_eq!(depth, b.nrows(), "the inner dimensions must be equal");
    if row_count.min(depth).min(b.ncols()) <= MAX_UNBLOCKED_DIMENSION {
        return a * b;
    }
    let level = Level::new();
    let mut product = DMatrix::zeros(row_count, b.ncols());
    let mut panel = [[0.0; LANES]; PANEL_DEPTH];
    for first_inner in (0..depth).step_by(PANEL_DEPTH) {
        let panel = &mut panel[..PANEL_DEPTH.min(depth - first_inner)];
        for first_row in (0..row_count).step_by(LANES) {
            let lane_count = LANES.min(row_count - first_row);
            for (index, pack) in panel.iter_mut().enumerate() {
                let start = (first_inner + index) * row_count + first_row;
                pack[..lane_count].copy_from_slice(&a.as_slice()[start..][..lane_count]);
            }
            for first_column in (0..b.ncols()).step_by(TILE_WIDTH) {
                // A tile that passes the last column repeats it.
                let columns = std::array::from_fn(|index| {
                    let column = (first_column + index).min(b.ncols() - 1);
                    &b.as_slice()[column * depth + first_inner..]
                });
                let tile = dispatch!(level, simd => multiply_tile(simd, panel, columns));
                for (column, sums) in (first_column..b.ncols()).zip(tile) {
                    let out = &mut product.as_mut_slice()[column * row_count + first_row..];
                    for lane in 0..lane_count {
                        out[lane] += sums[lane];
                    }
                }
            }
        }
    }
    product
}

/// Multiplies a panel of `LANES` rows by the start of each of `columns`.
#[inline(always)]
fn multiply_tile<S: Simd>(
    simd: S,
    panel: &[Pack],
    mut columns: [&[f64]; TILE_WIDTH],
) -> [Pack; TILE_WIDTH] {
    let zero = SimdVector::from_scalar(simd, 0.0);
    for column in &mut columns {
        *column = &column[..panel.len()];
    }
    let mut sums = [zero; TILE_WIDTH];
    for (inner, pack) in panel.iter().enumerate() {
        let left = zero.load(pack);
        for index in 0..TILE_WIDTH {
            sums[index] = left.mul_add(zero.splat(columns[index][inner]), sums[index]);
        }
    }
    let mut tile = [[0.0; LANES]; TILE_WIDTH];
    for index in 0..TILE_WIDTH {
        tile[index] = sums[index].to_pack();
    }
    tile
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn product_of_integer_matrices_is_exact() {
        for (row_count, depth, column_count) in [(3, 9, 7), (6, 6, 6), (16, 256, 8), (19, 530, 11)]
        {
            let entry = |row: usize, column: usize| ((7 * row + 3 * column) % 11) as f64 - 5.0;
            let a = DMatrix::from_fn(row_count, depth, entry);
            let b = DMatrix::from_fn(depth, column_count, entry);
            assert_eq!(multiply(&a, &b), &a * &b);
        }
    }
}
