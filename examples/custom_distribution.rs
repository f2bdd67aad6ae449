//! A user-defined distribution: the log-logistic, fitted to simulated survival times that are
//! right-censored at 10.

use priory::prelude::*;

/// Only the name, the parameters, the support and the density are required.
struct LogLogistic;

impl Family<2> for LogLogistic {
    const NAME: &str = "LogLogistic";
    const PARAMETERS: [Parameter; 2] =
        [Parameter::positive("median"), Parameter::positive("shape")];
    const OPEN: bool = true;

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::positive()
    }

    fn log_density(&self, x: &Expr, [median, shape]: &[Expr; 2]) -> Expr {
        let log_odds = shape * (ln(x) - ln(median));
        ln(shape) - ln(x) + &log_odds - 2.0 * softplus(log_odds)
    }

    // The CDF and the survival function. Without them, censoring and random draws would integrate
    // the density numerically.
    fn tails(&self, x: &Expr, [median, shape]: &[Expr; 2]) -> Option<Tails> {
        Some(Tails::from_log_odds(&(shape * (ln(x) - ln(median)))))
    }
}

fn log_logistic(median: impl Into<Expr>, shape: impl Into<Expr>) -> Dist {
    Dist::new(LogLogistic, [median.into(), shape.into()])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let truth = [("median", 6.0), ("shape", 2.5)];
    let days = log_logistic(truth[0].1, truth[1].1)
        .censored(0, 10)
        .draws(500, 1)?;
    let model = model! {
        median ~ LogNormal(1, 2);
        shape ~ LogNormal(0, 1);
        days ~ log_logistic(median, shape).censored(0, 10) observed;
    }?;
    let summary = model.sampler().seed(1).run()?.summary();
    println!("{summary}");
    for (name, value) in truth {
        let row = summary.row(name)?;
        let z_score = (row.mean - value).abs() / row.sd;
        println!(
            "The true {name}, {value}, is {z_score:.1} posterior standard deviations \
             from the estimate."
        );
        assert!(z_score < 4.0);
    }
    Ok(())
}
