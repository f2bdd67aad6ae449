//! Fills a table of draws in parallel, one row at a time.

use crate::Result;
use crate::runtime::{Executor, GIB, Interrupt, StopCondition, check_draw_memory};

/// The documented limit on the memory of predictive draws and log-likelihoods.
const MAX_DRAW_BYTES: f64 = 32.0 * GIB;
/// The assumed cost of one value, in cost-model units. It is a heuristic, with which the executor
/// runs a table of fewer than 20,000 values on one thread.
const COST_PER_VALUE: f64 = 2.0;

/// Consecutive rows of one chain.
struct Chunk<'a> {
    chain_index: usize,
    first_draw: usize,
    rows: &'a mut [f64],
}

/// Returns the row-major table of each chain. `fill_row` is given a workspace, the chain index,
/// the draw index and the row.
///
/// Neither the result nor the error depends on the number of threads.
pub(super) fn fill_rows<W>(
    (chain_count, draw_count): (usize, usize),
    column_count: usize,
    build_workspace: impl Fn() -> W + Sync,
    fill_row: impl Fn(&mut W, usize, usize, &mut [f64]) -> Result<()> + Sync,
) -> Result<Vec<Vec<f64>>> {
    let value_count = chain_count as f64 * draw_count as f64 * column_count as f64;
    check_draw_memory(value_count, MAX_DRAW_BYTES, "use fewer draws or rows")?;
    let mut tables: Vec<Vec<f64>> = (0..chain_count)
        .map(|_| vec![0.0; draw_count * column_count])
        .collect();
    let rows_per_chunk = chain_count
        .saturating_mul(draw_count)
        .div_ceil(rayon_core::current_num_threads())
        .clamp(1, draw_count.max(1));
    let mut chunks = Vec::new();
    for (chain_index, table) in tables.iter_mut().enumerate() {
        let row_chunks = table.chunks_mut((rows_per_chunk * column_count).max(1));
        for (index, rows) in row_chunks.enumerate() {
            chunks.push(Chunk {
                chain_index,
                first_draw: index * rows_per_chunk,
                rows,
            });
        }
    }
    let executor = Executor::new(None, chunks.len(), StopCondition::default())?;
    let result = executor.try_map(&mut chunks, COST_PER_VALUE * value_count, |chunk| {
        let mut workspace = build_workspace();
        let rows = chunk.rows.chunks_exact_mut(column_count);
        for (draw_index, row) in (chunk.first_draw..).zip(rows) {
            fill_row(&mut workspace, chunk.chain_index, draw_index, row)?;
        }
        Ok(())
    });
    match result {
        Ok(_) => Ok(tables),
        Err(Interrupt::Failed(error)) => Err(error),
        Err(Interrupt::Stopped) => unreachable!("the executor has no stop condition"),
    }
}
