//! Censored survival times: a Weibull regression on simulated patients, a third of whom outlive
//! their follow-up.

use priory::prelude::*;
use rand::RngExt;

const TRUTH: [(&str, f64); 3] = [("shape", 1.5), ("baseline", 2.0), ("benefit", 0.5)];

fn main() -> priory::Result<()> {
    let [shape, baseline, benefit] = TRUTH.map(|(_, value)| value);
    let mut rng = priory::math::stream(1, 0);
    let mut treated = Vec::new();
    let mut follow_up = Vec::new();
    let mut months = Vec::new();
    for patient in 0..400 {
        let is_treated = patient % 2 == 0;
        let follow_up_time = rng.random_range(4.0..18.0);
        let scale = (baseline + benefit * f64::from(is_treated)).exp();
        let lifetime = scale * (-rng.random::<f64>().ln()).powf(1.0 / shape);
        treated.push(is_treated);
        follow_up.push(follow_up_time);
        months.push(lifetime.min(follow_up_time));
    }

    // A time equal to its upper bound is right-censored: the patient is known only to have survived
    // beyond it.
    let model = model! {
        shape ~ Gamma(2, 1);
        baseline ~ Normal(0, 3);
        benefit ~ Normal(0, 1);
        hazard_ratio := exp(-shape * benefit);
        months ~ Weibull(shape, exp(baseline + benefit * treated)).censored(0, follow_up) observed;
    }?;
    let summary = model.sampler().seed(1).run()?.summary();
    let censored_count = months
        .iter()
        .zip(&follow_up)
        .filter(|(time, follow_up_time)| time == follow_up_time)
        .count();
    println!(
        "{censored_count} of {} times are censored\n\n{summary}",
        months.len()
    );
    for (name, truth) in TRUTH {
        let row = summary.row(name)?;
        println!(
            "{name} is {truth}, and was estimated as {:.2} +- {:.2}",
            row.mean, row.sd
        );
        assert!((row.mean - truth).abs() < 3.0 * row.sd);
    }
    Ok(())
}
