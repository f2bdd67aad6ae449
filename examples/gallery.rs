//! Draws the plots of docs/gallery.md that the `workflow` example does not. All data are synthetic.
//!
//! `cargo run --example gallery [DIRECTORY]` writes them to DIRECTORY, or to target/gallery.

use std::path::PathBuf;

use priory::plot::{self, Figure};
use priory::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let output_directory =
        PathBuf::from(std::env::args().nth(1).unwrap_or("target/gallery".into()));
    std::fs::create_dir_all(&output_directory)?;
    let save = |name: &str, figure: Figure| {
        figure.save(output_directory.join(format!("{name}.svg")))?;
        figure.save(output_directory.join(format!("{name}.png")))
    };

    // A sampled posterior against its closed form.
    let binomial_trace = model! { p ~ Beta(5, 2); k ~ Binomial(10, p) observed(8) }?
        .sampler()
        .seed(1)
        .run()?;
    save(
        "histogram",
        binomial_trace
            .plot()
            .histogram()
            .overlay("p", Beta(13, 4))
            .posterior()?,
    )?;
    save(
        "distributions",
        plot::distributions(&[
            ("Poisson(4)", Poisson(4)),
            ("Binomial(8, 0.5)", Binomial(8, 0.5)),
        ])?,
    )?;

    // A Poisson regression on dose.
    let dose = Vec::from_iter((0..24).map(|step| f64::from(step) / 8.0));
    let count = [
        1, 0, 2, 1, 1, 3, 2, 1, 4, 2, 3, 5, 2, 4, 6, 3, 7, 5, 8, 6, 11, 7, 9, 13,
    ];
    let regression = model! {
        a ~ Normal(0, 2);
        b ~ Normal(0, 1);
        rate := exp(a + b * dose);
        count ~ Poisson(rate) observed
    }?;
    let trace = regression.sampler().kernel(Nuts::default()).seed(1).run()?;
    save(
        "band",
        trace
            .plot()
            .band(&dose, "rate", Some((&dose, &count.map(f64::from))))?,
    )?;
    save(
        "count_check",
        regression
            .posterior_predictive(&trace)
            .seed(1)
            .run()?
            .plot()
            .predictive_check("count")?,
    )?;
    save("energy", trace.plot().energy()?)?;

    // A hierarchical model.
    let kiln = Labels::new(["north", "east", "south", "west", "old", "new"]);
    let shift = [2.9, 0.4, -1.1, 1.6, -2.8, 4.2];
    let kilns = model! {
        mu ~ Normal(0, 5);
        tau ~ HalfNormal(3);
        effect[kiln] ~ Normal(mu, tau);
        shift ~ Normal(effect, 1) observed
    }?;
    save(
        "forest",
        kilns
            .sampler()
            .seed(1)
            .run()?
            .plot()
            .variables(["effect"])
            .forest()?,
    )?;

    // A banana-shaped posterior, on which the chains mix slowly, so the report shows warnings.
    let banana = model! { x ~ Normal(0, 1); y ~ Normal(square(x), 0.3) }?;
    let trace = banana.sampler().kernel(Nuts::default()).seed(1).run()?;
    println!("{}", trace.summary());
    save("pairs", trace.plot().pairs()?)?;
    trace
        .report()
        .model(&banana)
        .save(output_directory.join("report.html"))?;
    Ok(())
}
