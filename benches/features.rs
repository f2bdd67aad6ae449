//! Times each public feature on a small and a large input.
//!
//! ```sh
//! cargo bench --all-features --bench features [-- FILTER]
//! ```

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

use priory::prelude::*;
use priory::{Result, Trace};

/// Prints the minimum time of `run` over as many repetitions as fit in 0.25 s. Skips `job` unless
/// it contains every command-line filter.
fn time_job<T>(job: &str, size: usize, mut run: impl FnMut() -> Result<T>) -> Result<()> {
    if std::env::args()
        .skip(1)
        .any(|filter| filter != "--bench" && !job.contains(&filter))
    {
        return Ok(());
    }
    let job_start = Instant::now();
    let mut min_seconds = f64::INFINITY;
    while min_seconds.is_infinite() || job_start.elapsed().as_secs_f64() < 0.25 {
        let run_start = Instant::now();
        black_box(run()?);
        min_seconds = min_seconds.min(run_start.elapsed().as_secs_f64());
    }
    println!("{job:<40}{size:>9}{:>12.4} ms", min_seconds * 1e3);
    Ok(())
}

fn regression_data(count: usize) -> (Vec<f64>, Vec<f64>) {
    (0..count)
        .map(|i| (i as f64).sin())
        .enumerate()
        .map(|(i, x)| (x, 1.0 + 2.0 * x + ((i * i) as f64).cos()))
        .unzip()
}

fn linear_model(x: &[f64], y: Option<&[f64]>) -> Result<Model> {
    model! {
        a ~ Normal(0, 10);
        b ~ Normal(0, 10);
        sigma ~ HalfNormal(1);
        y ~ Normal(a + b * x, sigma) observed
    }
}

fn hierarchical_model(group_count: usize) -> Result<Model> {
    let y = regression_data(5 * group_count).1;
    let group: Vec<usize> = (0..5 * group_count).map(|row| row / 5).collect();
    let y: Vec<f64> = y
        .iter()
        .zip(&group)
        .map(|(y, &group)| y + 3.0 * ((group * group) as f64).sin())
        .collect();
    model! {
        mu ~ Normal(0, 5);
        sigma ~ HalfNormal(2);
        a[group_count] ~ Normal(mu, 2);
        y ~ Normal(a[group], sigma) observed
    }
}

fn markov_chain_model(statement_count: usize) -> Result<Model> {
    let mut builder = Model::builder();
    let mut previous = Expr::from(0);
    for index in 0..statement_count {
        previous = builder.latent(format!("x{index}"), Normal(previous, 1));
    }
    builder.build()
}

fn time_gradient(job: &str, size: usize, model: &Model, dimension: usize) -> Result<()> {
    let mut density = model.log_density()?;
    let point = vec![0.1; dimension];
    let mut gradient = vec![0.0; dimension];
    time_job(job, size, || {
        Ok(density.log_density_and_gradient(&point, &mut gradient))
    })
}

/// Builds a distribution from a linear predictor and a positive parameter.
type Likelihood = fn(Expr, Expr) -> Dist;

const LIKELIHOODS: [(&str, Likelihood); 12] = [
    ("normal, truncated", |eta, s| {
        Normal(eta, s).truncated(0, f64::INFINITY)
    }),
    ("normal, truncated twice", |eta, s| {
        Normal(eta, s).truncated(0, 3)
    }),
    ("normal, censored", |eta, s| {
        Normal(eta, s).censored(0, f64::INFINITY)
    }),
    ("Weibull, truncated", |eta, s| {
        Weibull(s, exp(eta)).truncated(0.5, f64::INFINITY)
    }),
    ("gamma, truncated", |eta, s| {
        Gamma(s, exp(eta)).truncated(0.5, f64::INFINITY)
    }),
    ("Student, censored", |eta, s| {
        StudentT(4, eta, s).censored(0, f64::INFINITY)
    }),
    ("ordered logistic", |eta, s| {
        OrderedLogistic(eta, s * Expr::from([-1, 0, 1]))
    }),
    ("ordered probit", |eta, s| {
        OrderedProbit(eta, s * Expr::from([-1, 0, 1]))
    }),
    ("negative binomial", |eta, s| NegativeBinomial(exp(eta), s)),
    ("negative binomial, hurdle", |eta, s| {
        HurdleNegativeBinomial(0.7, exp(eta), s)
    }),
    ("Poisson, hurdle", |eta, s| {
        HurdlePoisson(sigmoid(s), exp(eta))
    }),
    ("Poisson, censored", |eta, s| {
        Poisson(s * exp(eta)).censored(f64::NEG_INFINITY, 2)
    }),
];

fn time_gradients() -> Result<()> {
    for (name, likelihood) in LIKELIHOODS {
        let x = regression_data(10_000).0;
        let y = likelihood(0.into(), 1.into()).draws(10_000, 1)?;
        let with_predictor =
            model! { b ~ Normal(0, 1); s ~ HalfNormal(1); y ~ likelihood(b * x, s) observed }?;
        time_gradient(name, y.len(), &with_predictor, 2)?;
        let without_predictor =
            model! { b ~ Normal(0, 1); s ~ HalfNormal(1); y ~ likelihood(b, s) observed }?;
        time_gradient(
            &format!("{name}, no predictor"),
            y.len(),
            &without_predictor,
            2,
        )?;
    }
    for size in [11, 200] {
        let (x, y) = regression_data(size);
        let model = model! {
            length ~ Gamma(2, 2);
            z[size] ~ Normal(0, 1);
            y ~ Normal(dot(cholesky(add_diag(exp_quad_cov(x, 1, length), 0.01)), z), 1) observed;
        }?;
        time_gradient("Gaussian process gradient", size, &model, size + 1)?;
    }
    Ok(())
}

fn time_model_building() -> Result<()> {
    for size in [10, 1_000_000] {
        let (x, y) = regression_data(size);
        time_job("build, rows", size, || linear_model(&x, Some(&y)))?;
        let model = linear_model(&x, Some(&y))?;
        let point = Point::new().with("a", 1).with("b", 2).with("sigma", 1);
        time_job("logp, rows", size, || model.logp(&point))?;
    }
    for size in [100, 10_000] {
        time_job("build, statements", size, || markov_chain_model(size))?;
        let model = markov_chain_model(size)?;
        time_job("DOT, statements", size, || Ok(model.to_dot()))?;
        time_job("100 prior draws, statements", size, || {
            model.prior_predictive().chains(1).draws(100).seed(1).run()
        })?;
    }
    Ok(())
}

fn time_inference() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    for size in [10, 200, 2000] {
        let model = hierarchical_model(size)?;
        let sampler = model.sampler().seed(1);
        time_job("sample, groups", size, || sampler.run())?;
        time_job("Nuts, groups", size, || {
            sampler.clone().kernel(Nuts::default()).run()
        })?;
        time_job("sample with a deadline, groups", size, || {
            sampler.clone().time_limit(Duration::from_secs(600)).run()
        })?;
        let mut paths =
            (0..).map(|file_index| directory.path().join(format!("{size}-{file_index}")));
        time_job("sample with checkpoints, groups", size, || {
            sampler
                .clone()
                .checkpoint(paths.next().unwrap_or_default())
                .run()
        })?;
        time_job("find_map, groups", size, || model.find_map())?;
        time_job("Laplace, groups", size, || model.laplace().seed(1).run())?;
        if size <= 300 {
            time_job("Metropolis, groups", size, || {
                sampler.clone().kernel(Metropolis::default()).run()
            })?;
        }
    }
    for size in [3, 30] {
        let model = hierarchical_model(size)?;
        time_job("SMC, groups", size, || model.smc().seed(1).run())?;
        time_job("delayed acceptance, groups", size, || {
            model
                .sampler()
                .kernel(DelayedAcceptance::default())
                .seed(1)
                .run()
        })?;
    }
    Ok(())
}

fn time_trace_operations() -> Result<()> {
    let directory = tempfile::tempdir().expect("a temporary directory");
    for size in [10, 1000] {
        let model = hierarchical_model(size)?;
        let store = directory.path().join(size.to_string());
        let trace = model.sampler().seed(1).run()?;
        time_job("predictive draws, groups", size, || {
            model.posterior_predictive(&trace).seed(1).run()
        })?;
        time_job("LOO, groups", size, || model.loo(&trace))?;
        time_job("WAIC, groups", size, || model.waic(&trace))?;
        // A renumbered trace shares the draws, but has no cached diagnostics.
        time_job("summary, groups", size, || {
            Ok(trace.renumbered(0).summary().to_string())
        })?;
        time_job("HTML report, groups", size, || {
            Ok(trace.renumbered(0).report().to_html())
        })?;
        let more_chains = model.sampler().seed(1).chain_numbers(4..8).run()?;
        time_job("concat, groups", size, || {
            Trace::concat([&trace, &more_chains])
        })?;
        time_job("CSV, groups", size, || trace.write_csv(std::io::sink()))?;
        time_job("save, groups", size, || trace.save(&store))?;
        trace.save(&store)?;
        time_job("load, groups", size, || Trace::load(&store))?;
    }
    Ok(())
}

fn main() -> std::result::Result<(), Box<dyn Error>> {
    time_gradients()?;
    time_model_building()?;
    time_inference()?;
    time_trace_operations()?;
    Ok(())
}
