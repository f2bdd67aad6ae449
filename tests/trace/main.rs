//! Traces, diagnostics, comparison, plots and stores.

mod arviz_reference;
#[path = "../common/mod.rs"]
mod common;
mod fingerprints;
mod fits;
mod operations;
#[cfg(feature = "plot")]
mod plots;
mod reports;
#[cfg(feature = "zarr")]
mod store;
mod warnings;

use priory::Trace;
use rand::RngExt;

type Chains = Vec<Vec<f64>>;

/// Labels with characters that need escaping in XML, CSV, Markdown or file names.
const SPECIAL_LABELS: [&str; 8] = [
    "a:b",
    "say \"hi\"",
    "back\\slash",
    "<script>&",
    "a/b|c",
    "x, y",
    "two\nlines",
    "βήτα",
];

/// Returns `chain_count` chains of `draw_count` independent standard normal draws.
fn normal_draws(seed: u64, chain_count: usize, draw_count: usize) -> Chains {
    let mut rng = priory::math::stream(seed, 0);
    (0..chain_count)
        .map(|_| {
            (0..draw_count)
                .map(|_| rng.sample(rand_distr::StandardNormal))
                .collect()
        })
        .collect()
}

/// Applies `function(chain_index, draw)` to each draw.
fn map_draws(chains: &Chains, function: impl Fn(usize, f64) -> f64) -> Chains {
    chains
        .iter()
        .enumerate()
        .map(|(chain, draws)| draws.iter().map(|&draw| function(chain, draw)).collect())
        .collect()
}

/// Builds a trace whose only variable is the scalar `x`.
fn scalar_trace(chains: &Chains) -> Trace {
    Trace::builder().scalar("x", chains).build().unwrap()
}
