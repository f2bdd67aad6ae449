//! A hierarchical model with labelled groups: simulated yields by farm, and a prediction for a farm
//! with no data.

use priory::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;

const FARMS: [&str; 10] = [
    "Alder", "Birch", "Cedar", "Elm", "Fir", "Hazel", "Larch", "Maple", "Oak", "Rowan",
];
const TRUTH: [(&str, f64); 4] = [("mu", 6.0), ("tau", 0.8), ("response", 1.5), ("sigma", 0.6)];

/// Builds the model in its centred parameterisation. During warm-up, the sampler chooses how far to
/// non-centre each group.
fn yield_model(
    farms: &[&str],
    fertiliser: &[f64],
    tonnes: Option<&[f64]>,
) -> priory::Result<Model> {
    let farm = Groups::new(farms);
    model! {
        mu ~ Normal(5, 3);
        tau ~ HalfNormal(1);
        level[farm] ~ Normal(mu, tau);
        response ~ Normal(0, 2);
        sigma ~ HalfNormal(1);
        tonnes ~ Normal(level[farm] + response * fertiliser, sigma) observed;
    }
}

fn main() -> priory::Result<()> {
    let [mu, tau, response, sigma] = TRUTH.map(|(_, value)| value);
    let mut rng = priory::math::stream(1, 0);
    let mut standard_normal = || rng.sample::<f64, _>(StandardNormal);
    let mut farms = Vec::new();
    let mut fertiliser = Vec::new();
    let mut tonnes = Vec::new();
    for (farm_index, farm) in FARMS.into_iter().enumerate() {
        let level = mu + tau * standard_normal();
        // Farms with few fields are shrunk most towards the population mean.
        for _field in 0..1 + 2 * farm_index {
            let dose = 0.5 * standard_normal();
            farms.push(farm);
            fertiliser.push(dose);
            tonnes.push(level + response * dose + sigma * standard_normal());
        }
    }

    let trace = yield_model(&farms, &fertiliser, Some(&tonnes))?
        .sampler()
        .seed(1)
        .run()?;
    let summary = trace.summary();
    println!("{summary}");
    for (name, truth) in TRUTH {
        let row = summary.row(name)?;
        println!(
            "{name} is {truth}, and was estimated as {:.2} +- {:.2}",
            row.mean, row.sd
        );
        assert!((row.mean - truth).abs() < 3.0 * row.sd);
    }

    let forecast = yield_model(&["Rowan", "Willow"], &[0.0, 0.0], None)?
        .predict(&trace)
        .seed(1)
        .run()?;
    println!(
        "\nA field at Rowan, and one at Willow, which is new:\n{}",
        forecast.summary()
    );
    Ok(())
}
