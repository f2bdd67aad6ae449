//! Measures the ESS per call of a fine solver, including warm-up. `peers.py` measures the peers.
//!
//! With `--serve NAME`, it is instead the solver for that script, so that both use the same code
//! and data. It prints the noise sd, the true parameters and the data. It then answers each request
//! line (a level and parameters) with a line of predictions.

mod solvers;

use priory::prelude::*;
use solvers::{PROBLEMS, Problem};

type BenchResult = Result<(), Box<dyn std::error::Error>>;

const SEED_COUNT: u64 = 5;

fn build_model(problem: Problem, level: usize) -> priory::Result<Model> {
    let y = problem.simulate_data();
    let solve = move |parameters: &[f64]| (problem.solve)(parameters, problem.grids[level]);
    model! {
        theta[problem.true_parameters.len()] ~ Normal(0, 1);
        y ~ Normal(black_box_vector({solve}, theta, {y.len()}), problem.noise_sd) observed
    }
}

fn measure_problem(problem: Problem) -> BenchResult {
    let fine = build_model(problem, 0)?;
    let coarse = build_model(problem, 1)?;
    let kernels: [(&str, Kernel); 3] = [
        ("delayed acceptance", DelayedAcceptance::new(&coarse).into()),
        ("with no surrogate", DelayedAcceptance::default().into()),
        ("Metropolis", Metropolis::default().into()),
    ];
    for (name, kernel) in kernels {
        let traces =
            (0..SEED_COUNT).map(|seed| fine.sampler().kernel(kernel.clone()).seed(seed).run());
        let mut traces = traces.collect::<priory::Result<Vec<Trace>>>()?;
        let run_statistic =
            |trace: &Trace, name: &str| trace.info().figures.get(name).copied().unwrap_or(0.0);
        traces.sort_by(|a, b| {
            run_statistic(a, "ESS per costly call")
                .total_cmp(&run_statistic(b, "ESS per costly call"))
        });
        let [min, median, max] = [0, traces.len() / 2, traces.len() - 1]
            .map(|index| run_statistic(&traces[index], "ESS per costly call"));
        let median_trace = &traces[traces.len() / 2];
        let [fine_calls, coarse_calls] =
            ["costly calls", "surrogate 1 calls"].map(|name| run_statistic(median_trace, name));
        let warned_count = traces
            .iter()
            .filter(|trace| !trace.warnings().is_empty())
            .count();
        let tail = median_trace
            .summary()
            .rows()
            .iter()
            .map(|row| row.ess_tail)
            .fold(f64::INFINITY, f64::min)
            / fine_calls;
        let first_row = median_trace.summary().row("theta[0]")?;
        println!(
            "{:5} {name:19} ESS per call {median:.3} ({min:.3} to {max:.3}), tail {tail:.3}, \
             {fine_calls} fine and {coarse_calls} coarse calls, theta[0] {:.3} sd {:.3}, \
             {warned_count} runs warn",
            problem.name, first_row.mean, first_row.sd
        );
    }
    let fine = fine.sampler().kernel(DelayedAcceptance::new(&coarse));
    let coarse = coarse.sampler().kernel(DelayedAcceptance::default());
    let fine = fine.seed(0).run()?.summary();
    let coarse = coarse.seed(0).run()?.summary();
    let shifts = fine
        .rows()
        .iter()
        .zip(coarse.rows())
        .map(|(fine, coarse)| (coarse.mean - fine.mean).abs() / fine.sd);
    println!(
        "{:5} the coarse grid alone moves a mean by {:.1} sd",
        problem.name,
        shifts.fold(0.0, f64::max)
    );
    Ok(())
}

fn serve_solver(problem: Problem) -> BenchResult {
    println!(
        "{:?}\n{:?}\n{:?}",
        problem.noise_sd,
        problem.true_parameters,
        problem.simulate_data()
    );
    for line in std::io::stdin().lines() {
        let request = line?
            .split_whitespace()
            .map(str::parse)
            .collect::<Result<Vec<f64>, _>>()?;
        let (level, parameters) = request.split_first().ok_or("an empty request")?;
        let predictions: Vec<String> = (problem.solve)(parameters, problem.grids[*level as usize])
            .iter()
            .map(f64::to_string)
            .collect();
        println!("{}", predictions.join(" "));
    }
    Ok(())
}

fn main() -> BenchResult {
    match std::env::args()
        .skip_while(|argument| argument != "--serve")
        .nth(1)
    {
        Some(name) => serve_solver(
            PROBLEMS
                .into_iter()
                .find(|problem| problem.name == name)
                .ok_or("no such problem")?,
        ),
        None => {
            for problem in PROBLEMS {
                measure_problem(problem)?;
            }
            Ok(())
        }
    }
}
