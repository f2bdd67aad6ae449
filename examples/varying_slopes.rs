//! Varying intercepts and slopes, correlated through an LKJ prior: simulated waiting times at forty
//! cafes.

use priory::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;

const TRUTH: [(&str, f64); 6] = [
    ("mu[level]", 3.5),
    ("mu[slope]", -1.0),
    ("sd[level]", 1.0),
    ("sd[slope]", 0.5),
    ("rho", -0.7),
    ("sigma", 0.5),
];

fn main() -> priory::Result<()> {
    let [mu_level, mu_slope, sd_level, sd_slope, rho, sigma] = TRUTH.map(|(_, value)| value);
    let mut rng = priory::math::stream(1, 0);
    let mut standard_normal = || rng.sample::<f64, _>(StandardNormal);
    let mut cafe = Vec::new();
    let mut afternoon = Vec::new();
    let mut wait = Vec::new();
    for cafe_index in 0..40 {
        let level_z_score = standard_normal();
        let level = mu_level + sd_level * level_z_score;
        let slope = mu_slope
            + sd_slope * (rho * level_z_score + (1.0 - rho * rho).sqrt() * standard_normal());
        for is_afternoon in [false, true].repeat(6) {
            cafe.push(cafe_index);
            afternoon.push(is_afternoon);
            wait.push(level + slope * f64::from(is_afternoon) + sigma * standard_normal());
        }
    }

    let cafe = Groups::new(cafe);
    let term = Labels::new(["level", "slope"]);
    let model = model! {
        mu[term] ~ Normal(0, 5);
        sd[term] ~ HalfNormal(2);
        factor ~ LKJCholesky(2, 2);
        rho := factor[1, 0];
        effect[cafe, term] ~ MvNormal(mu = mu, chol = dot(diag(sd), factor));
        sigma ~ HalfNormal(1);
        wait ~ Normal(effect[cafe, "level"] + effect[cafe, "slope"] * afternoon, sigma) observed;
    }?;
    let summary = model
        .sampler()
        .seed(1)
        .run()?
        .select(["mu", "sd", "rho", "sigma"])?
        .summary();
    println!("{summary}");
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
