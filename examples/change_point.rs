//! A Poisson change-point model: infers the year in which an accident rate fell, from simulated
//! counts of which two are missing.

use priory::prelude::*;
use rand::{RngExt, SeedableRng};

const SWITCH_YEAR: u32 = 1961;
const EARLY_RATE: f64 = 6.0;
const LATE_RATE: f64 = 2.0;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut rng = priory::Rng::seed_from_u64(1);
    let years: Vec<u32> = (1920..2020).collect();
    let mut accidents = Vec::new();
    for &year in &years {
        let count = rng.sample(rand_distr::Poisson::new(if year < SWITCH_YEAR {
            EARLY_RATE
        } else {
            LATE_RATE
        })?);
        accidents.push((year != 1944 && year != 1990).then_some(count));
    }

    // `switch` is a discrete latent, and each `None` in `accidents` is imputed.
    let model = model! {
        switch ~ DiscreteUniform(1921, 2019);
        early ~ Exponential(0.2);
        late ~ Exponential(0.2);
        accidents ~ Poisson(select(less(years, switch), early, late)) observed
    }?;
    let trace = model.sampler().seed(1).run()?;
    let summary = trace.summary();
    println!("{summary}");

    for (name, truth) in [
        ("switch", f64::from(SWITCH_YEAR)),
        ("early", EARLY_RATE),
        ("late", LATE_RATE),
    ] {
        let row = summary.row(name)?;
        println!(
            "{name} was {truth}, and is estimated as {:.1} with sd {:.1}",
            row.mean, row.sd
        );
        assert!(
            (row.mean - truth).abs() < 3.0 * row.sd,
            "{name} was not recovered"
        );
    }
    Ok(())
}
