//! Approximate Bayesian computation (ABC-SMC) for a stochastic epidemic, which is easy to simulate
//! but has no closed-form likelihood.

use priory::Rng;
use priory::prelude::*;
use rand::RngExt;
use rand_distr::Exp1;

const POPULATION_SIZE: u32 = 300;
const DAY_COUNT: usize = 30;

/// Simulates an SIR outbreak from 5 initial cases by Gillespie's algorithm. `rates` holds the
/// infection rate and the recovery rate. Returns the number infected on each day.
fn simulate_outbreak(rng: &mut Rng, rates: &[f64]) -> Vec<f64> {
    let mut susceptible = POPULATION_SIZE - 5;
    let mut infected = 5;
    let mut time = 0.0;
    let mut prevalence = Vec::with_capacity(DAY_COUNT);
    while prevalence.len() < DAY_COUNT {
        let infection_rate =
            rates[0] * f64::from(susceptible * infected) / f64::from(POPULATION_SIZE);
        let total_rate = infection_rate + rates[1] * f64::from(infected);
        time += rng.sample::<f64, _>(Exp1) / total_rate;
        prevalence.resize((time as usize).min(DAY_COUNT), f64::from(infected));
        if rng.random::<f64>() * total_rate < infection_rate {
            susceptible -= 1;
            infected += 1;
        } else {
            infected = infected.saturating_sub(1);
        }
    }
    prevalence
}

/// Returns the summary statistics: the logs of the peak prevalence and of the total person-days of
/// infection.
fn summarize_outbreak(prevalence: &[f64]) -> Vec<f64> {
    vec![
        prevalence.iter().copied().fold(0.0, f64::max).ln_1p(),
        prevalence.iter().sum::<f64>().ln_1p(),
    ]
}

fn main() -> priory::Result<()> {
    let truth = [0.9, 0.3];
    let ill = simulate_outbreak(&mut priory::math::stream(1, 0), &truth);

    let model = model! {
        infection ~ LogNormal(0, 0.7);
        recovery ~ LogNormal(-1, 0.7);
        r0 := infection / recovery;
        ill ~ Simulator({simulate_outbreak}, [infection, recovery], 0.05)
            .summary({summarize_outbreak}) observed
    }?;
    let trace = model.abc().draws(500).seed(1).run()?;
    println!(
        "The data were simulated with infection = {} and recovery = {}.\n",
        truth[0], truth[1]
    );
    println!("{}", trace.summary());
    Ok(())
}
