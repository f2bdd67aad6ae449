//! The cost of a sweep over discrete latents as their number grows: `cargo bench --bench discrete`.

use std::time::Instant;

use priory::Result;
use priory::prelude::*;

type ModelFactory = fn(&[f64]) -> Result<Model>;

const MODELS: [(&str, ModelFactory); 4] = [
    ("mixture indicators", |y| {
        model! {
            w ~ Beta(2, 2);
            mu ~ Normal(3, 1);
            z[y.len()] ~ Bernoulli(w);
            y ~ Normal(mu * z, 1) observed
        }
    }),
    ("chain of neighbours", |y| {
        let n = y.len();
        model! {
            z[n] ~ Bernoulli(0.5);
            potential bonds = sum(equal(z[1..], z[..n - 1]));
            y ~ Normal(3 * z, 1) observed
        }
    }),
    (
        "unbounded counts",
        |y| model! { k[y.len()] ~ Poisson(3); y ~ Normal(k, 1) observed },
    ),
    ("scalar statements", |y| {
        let mut builder = Model::builder();
        for (row, y) in y.iter().enumerate() {
            let z = builder.latent(format!("z{row}"), Bernoulli(0.5));
            builder.observed(format!("y{row}"), Normal(3.0 * z, 1), y);
        }
        builder.build()
    }),
];

fn main() -> Result<()> {
    println!(
        "{:<20} {:>7} {:>11} {:>11} {:>19}",
        "", "n", "set-up, ms", "sweep, ms", "for each latent, ns"
    );
    for (name, build_model) in MODELS {
        for n in [1000, 10_000, 100_000] {
            let y = Mixture([0.5, 0.5], Normal([0, 3], 1)).draws(n, 1)?;
            let sampler = build_model(&y)?
                .sampler()
                .chains(1)
                .seed(1)
                .progress(false)
                .warmup(60);
            let time_run = |sampler: Sampler| {
                let start = Instant::now();
                sampler.run().map(|_| start.elapsed().as_secs_f64())
            };
            let setup_seconds = time_run(sampler.clone().warmup(0).draws(1))?;
            let draw_count = 10_000_000 / n;
            let sweep_seconds = (time_run(sampler.draws(draw_count))? - setup_seconds)
                / (60 + draw_count - 1) as f64;
            println!(
                "{name:<20} {n:>7} {:>11.1} {:>11.3} {:>19.0}",
                1e3 * setup_seconds,
                1e3 * sweep_seconds,
                1e9 * sweep_seconds / n as f64
            );
        }
    }
    Ok(())
}
