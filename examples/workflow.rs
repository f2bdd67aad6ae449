//! A Bayesian workflow from priors to report, for ten strength measurements with an unknown mean
//! and standard deviation.
//!
//! `cargo run --example workflow [DIRECTORY]` writes the plots and report.html to DIRECTORY, or to
//! target/workflow.

use std::path::PathBuf;

use priory::plot::{self, Figure};
use priory::prelude::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let output_directory =
        PathBuf::from(std::env::args().nth(1).unwrap_or("target/workflow".into()));
    std::fs::create_dir_all(&output_directory)?;
    let save = |name: &str, figure: Figure| {
        figure.save(output_directory.join(format!("{name}.svg")))?;
        figure.save(output_directory.join(format!("{name}.png")))
    };

    let y = [1055, 1053, 1226, 967, 980, 1049, 1040, 1051, 1002, 1057];
    let model = model! {
        mu ~ Normal(1000, 100);
        sigma ~ Exponential(0.01);
        y ~ Normal(mu, sigma) observed
    }?;
    println!("{model}\n");
    match model.to_svg() {
        Ok(graph) => std::fs::write(output_directory.join("graph.svg"), graph)?,
        Err(error) => println!("The model graph was not rendered: {error}\n"),
    }

    // Prior predictive check: are the priors, and the data that they imply, plausible?
    save("prior_mu", Normal(1000, 100).plot()?)?;
    save("prior_sigma", Exponential(0.01).plot()?)?;
    let prior = model.prior_predictive().seed(1).run()?;
    save("prior_check", prior.plot().predictive_check("y")?)?;

    // Sample the posterior, and check that the chains mixed.
    let trace = model
        .sampler()
        .kernel(Metropolis::default())
        .seed(1)
        .run()?;
    println!("{}\n", trace.summary());
    save("trace", trace.plot().trace()?)?;
    save("rank", trace.plot().rank()?)?;
    save(
        "autocorrelation",
        trace.plot().max_lag(20).autocorrelation()?,
    )?;

    // A non-adaptive random walk, initialised far from the typical set, shows the transient that
    // warm-up discards.
    let random_walk = model
        .sampler()
        .kernel(Metropolis::with_sd(25).on_natural_scale())
        .warmup(80)
        .keep_warmup(true);
    let random_walk_trace = random_walk
        .initial(Point::new().with("mu", 800).with("sigma", 300))
        .seed(1)
        .run()?;
    let path = random_walk_trace.plot().path("mu", "sigma", 0, 160)?;
    save("path", path.clone())?;

    // Compare the posterior with the prior.
    save(
        "posterior",
        trace.plot().reference("mu", 1000.0).posterior()?,
    )?;
    save(
        "densities",
        plot::densities(
            &[("prior", &prior), ("posterior", &trace)],
            &["mu", "sigma"],
        )?,
    )?;
    println!(
        "P(mu > 1000) = {:.3}\n",
        trace.probability(["mu"], |[mu]| mu > 1000.0)?
    );

    // Posterior predictive check. The value 1226 is an outlier, so also fit a Student-t likelihood,
    // and compare the two models by LOO.
    let trace = trace.with_predictive(&model.posterior_predictive(&trace).seed(1).run()?)?;
    save("posterior_check", trace.plot().predictive_check("y")?)?;
    let robust = model! {
        mu ~ Normal(1000, 100);
        sigma ~ Exponential(0.01);
        y ~ StudentT(3, mu, sigma) observed
    }?;
    let robust_trace = robust.sampler().seed(1).run()?;
    println!(
        "{}\n",
        compare([
            ("normal", model.loo(&trace)?),
            ("student", robust.loo(&robust_trace)?)
        ])?
    );

    trace
        .report()
        .title("Foundry")
        .model(&model)
        .figure("Path of a chain", &path)
        .save(output_directory.join("report.html"))?;
    println!(
        "The plots and report.html are in {}",
        output_directory.display()
    );
    Ok(())
}
