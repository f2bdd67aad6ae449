//! A normal model: estimates the mean and the standard deviation of ten strength measurements.
//!
//! Prints the summary and writes the model's graph to `foundry.dot`.

use priory::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let y = [1055, 1053, 1226, 967, 980, 1049, 1040, 1051, 1002, 1057];
    let model = model! {
        mu ~ Normal(1000,100);
        sigma ~ Exponential(0.01);
        y ~ Normal(mu, sigma) observed
    }?;
    let trace = model
        .sampler()
        .kernel(Metropolis::default())
        .seed(1)
        .run()?;
    println!("{}", trace.summary());
    std::fs::write("foundry.dot", model.to_dot())?;
    Ok(())
}
