//! The passes that rewrite the log density of one block. `pipeline` lists them in order.

mod block_graph;
mod dedup_rows;
mod fast_path;
mod guard_calls;
mod inputs;
mod split_sum;
mod sufficient_stats;
mod vectorize;

pub(super) use block_graph::BlockGraph;
pub(super) use dedup_rows::select_rows;
pub(super) use fast_path::{add_fallback_signal, build_fast_path};
pub(super) use guard_calls::{find_black_box_calls, guard_black_box_calls, insert_call_guards};
pub(super) use inputs::{drop_fixed_terms, merge_inputs};
pub(super) use split_sum::split_sum;
pub(super) use vectorize::vectorize_scalar_terms;
