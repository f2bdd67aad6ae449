//! Shows why a random-walk proposal needs tuning. With too small a scale, nearly every proposal is
//! accepted but the chain barely moves. With too large a scale, nearly every proposal is rejected.
//! The classic R-hat can miss the second failure, which the warnings detect.

use priory::prelude::*;
use priory::stats::r_hat_classic;

fn main() -> priory::Result<()> {
    let model = model! { p ~ Beta(5, 2); k ~ Binomial(10, p) observed(8) }?;
    let fixed_kernels = [0.002, 0.2, 0.5, 20.0].map(|sd| {
        (
            format!("sd {sd}"),
            Metropolis::with_sd(sd).on_natural_scale(),
        )
    });

    println!(
        "{:10} {:>8} {:>8} {:>8} {:>13} {:>6}  warnings",
        "proposal", "accepted", "mean", "ess_bulk", "classic r_hat", "r_hat"
    );
    for (label, kernel) in fixed_kernels
        .into_iter()
        .chain([("tuned".to_owned(), Metropolis::default())])
    {
        let trace = model.sampler().kernel(kernel).draws(4000).seed(1).run()?;
        let summary = trace.summary();
        let acceptance_rate = trace.statistic("acceptance_rate")?.mean();
        let row = summary.row("p")?;
        let classic_r_hat = r_hat_classic(&trace.draws("p")?.chains())?;
        let warnings: Vec<_> = trace.warnings().iter().map(Warning::kind).collect();
        println!(
            "{label:10} {acceptance_rate:8.3} {:8.3} {:8.0} {classic_r_hat:13.3} \
             {:6.3}  {warnings:?}",
            row.mean, row.ess_bulk, row.r_hat
        );
    }
    println!("The exact mean is 13/17 = 0.765.");
    Ok(())
}
