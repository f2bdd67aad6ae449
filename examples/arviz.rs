//! Exchanges traces with ArviZ through a Zarr store. `scripts/arviz_round_trip.py` tests both
//! directions against ArviZ.
//!
//! ```sh
//! # Fit a model, and save its posterior, prior and predictive draws.
//! cargo run --example arviz --features zarr -- save DIRECTORY [DRAWS]
//! # Print the summary and the LOO estimates of any store as CSV.
//! cargo run --example arviz --features zarr -- load DIRECTORY
//! ```

use priory::prelude::*;

fn fit_and_save(directory: &str, draw_count: usize) -> priory::Result<()> {
    let site = Groups::new([
        "Ås", "Ås", "Ås", "B/2", "B/2", "B/2", "x, \"y\"", "x, \"y\"", "x, \"y\"",
    ]);
    let y = [1.2, 0.7, 1.9, 2.8, 3.1, 2.2, 0.1, -0.6, 0.4];
    let model = model! {
        sigma ~ HalfNormal(1);
        level[site] ~ Normal(1, 2);
        y ~ Normal(level[site], sigma) observed
    }?;
    let fit = model
        .sampler()
        .kernel(Nuts::default())
        .chains(2)
        .draws(draw_count)
        .seed(1)
        .run()?;
    let prior = model
        .prior_predictive()
        .chains(1)
        .draws(draw_count)
        .seed(1)
        .run()?;
    let replicated = model.posterior_predictive(&fit).seed(1).run()?;
    model
        .log_likelihood(&fit)?
        .with_predictive(&prior)?
        .with_predictive(&replicated)?
        .save(directory)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str)).as_slice() {
        ["save", directory] => fit_and_save(directory, 1000)?,
        ["save", directory, draw_count] => fit_and_save(directory, draw_count.parse()?)?,
        ["load", directory] => {
            let trace = Trace::load(directory)?;
            print!("{}\n{}", trace.summary().to_csv(), trace.loo()?.to_csv());
        }
        _ => return Err("usage: arviz save DIRECTORY [DRAWS], or arviz load DIRECTORY".into()),
    }
    Ok(())
}
