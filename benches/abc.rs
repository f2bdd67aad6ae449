//! Times ABC-SMC on the three problems of `abc_pyabc.py`: 1000 draws on one thread, with medians
//! over five seeds.

use priory::Rng;
use priory::prelude::*;
use rand::RngExt;
use rand_distr::{Binomial as BinomialSampler, StandardNormal};

fn draw_normals(rng: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

/// Simulates 50 normal values, and returns their mean and standard deviation.
fn simulate_normal(rng: &mut Rng, parameters: &[f64]) -> Vec<f64> {
    let noise = draw_normals(rng, 50);
    let mean = noise.iter().sum::<f64>() / 50.0;
    vec![
        parameters[0] + parameters[1] * mean,
        parameters[1] * (noise.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 50.0).sqrt(),
    ]
}

/// Simulates 100 values of an MA(2) process, and returns the autocovariances at lags 0 to 2.
fn simulate_moving_average(rng: &mut Rng, parameters: &[f64]) -> Vec<f64> {
    let series: Vec<f64> = draw_normals(rng, 102)
        .windows(3)
        .map(|e| e[2] + parameters[0] * e[1] + parameters[1] * e[0])
        .collect();
    (0..3)
        .map(|lag| {
            series
                .iter()
                .zip(&series[lag..])
                .map(|(a, b)| a * b)
                .sum::<f64>()
                / 100.0
        })
        .collect()
}

/// Simulates 30 days of a chain-binomial epidemic among 1000 people, and returns its peak
/// prevalence and final size.
fn simulate_epidemic(rng: &mut Rng, parameters: &[f64]) -> Vec<f64> {
    let mut draw_binomial = |count: u64, rate: f64| {
        rng.sample(BinomialSampler::new(count, -(-rate).exp_m1()).expect("a probability"))
    };
    let mut susceptible = 990;
    let mut infected = 10;
    let mut peak = 10;
    for _ in 0..30 {
        let new_infections = draw_binomial(susceptible, parameters[0] * infected as f64 / 1000.0);
        let recoveries = draw_binomial(infected, parameters[1]);
        susceptible -= new_infections;
        infected = infected + new_infections - recoveries;
        peak = peak.max(infected);
    }
    vec![peak as f64, (1000 - susceptible) as f64]
}

fn main() -> priory::Result<()> {
    let problems = [
        (
            "normal",
            model! {
                a ~ Uniform(-10, 10);
                b ~ Uniform(0, 10);
                y ~ Simulator({simulate_normal}, [a, b], [0.1, 0.1]) observed([2.0, 1.5])
            }?,
        ),
        (
            "moving_average",
            model! {
                a ~ Uniform(-2, 2);
                b ~ Uniform(-1, 1);
                y ~ Simulator({simulate_moving_average}, [a, b], [0.15, 0.15, 0.15])
                    observed([1.4, 0.72, 0.2])
            }?,
        ),
        (
            "epidemic",
            model! {
                a ~ Uniform(0, 3);
                b ~ Uniform(0, 1);
                y ~ Simulator({simulate_epidemic}, [a, b], [10, 10]) observed([300, 930])
            }?,
        ),
    ];
    println!("problem,simulations,ess,seconds,mean_a,mean_b");
    for (name, model) in problems {
        let mut runs = Vec::new();
        for seed in 0..5 {
            let trace = model
                .abc()
                .chains(1)
                .draws(1000)
                .threads(1)
                .seed(seed)
                .run()?;
            let info = trace.info();
            let summary = trace.summary();
            assert_eq!(
                info.figures["tolerance"], 1.0,
                "the budget should reach the tolerance"
            );
            runs.push([
                info.figures["simulations"],
                info.figures["weights_ess"],
                info.seconds,
                summary.row("a")?.mean,
                summary.row("b")?.mean,
            ]);
        }
        let [calls, ess, seconds, a, b] = std::array::from_fn(|column| {
            runs.sort_by(|x, y| x[column].total_cmp(&y[column]));
            runs[runs.len() / 2][column]
        });
        println!("{name},{calls},{ess:.0},{seconds:.4},{a:.3},{b:.3}");
    }
    Ok(())
}
