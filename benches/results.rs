//! The priory side of `benches/arviz_compare.py`, which generates the draws and compares the times.
//!
//! The arguments are the directory of draws, the parameter count and the job names. Each job's
//! median time in seconds is printed, and its output is written to the directory.

use std::error::Error;
use std::path::Path;
use std::time::Instant;

use priory::Trace;
use priory::expr::Shape;
use priory::trace::{Group, Variable, VariableKind};

type BenchResult<T> = Result<T, Box<dyn Error>>;

fn read_f64_file(directory: &Path, name: &str) -> BenchResult<Vec<f64>> {
    Ok(std::fs::read(directory.join(name))?
        .as_chunks()
        .0
        .iter()
        .map(|bytes| f64::from_le_bytes(*bytes))
        .collect())
}

fn load_trace(
    directory: &Path,
    parameter_count: usize,
    posterior_file: &str,
) -> BenchResult<Trace> {
    let mut builder = Trace::builder().observed("y", &read_f64_file(directory, "observed")?);
    for (group, name, file) in [
        (Group::Posterior, "b", posterior_file),
        (Group::SampleStats, "energy", "energy"),
        (Group::SampleStats, "diverging", "diverging"),
        (Group::LogLikelihood, "y", "log_likelihood"),
        (Group::PosteriorPredictive, "y", "predicted"),
    ] {
        let values = read_f64_file(directory, file)?;
        let shape = if group == Group::SampleStats {
            Shape::default()
        } else {
            Shape::new(&[parameter_count.min(values.len() / 4000)])
        };
        let kind = if group == Group::PosteriorPredictive {
            VariableKind::Predicted
        } else {
            VariableKind::Latent
        };
        builder = builder.variable(
            group,
            Variable::new(name, shape, kind),
            &Vec::from_iter(values.chunks(values.len() / 4)),
        );
    }
    Ok(builder.build()?)
}

fn run_job(job: &str, trace: &Trace, x: &[f64], y: &[f64]) -> BenchResult<Vec<u8>> {
    let plot_first = |count: usize| {
        trace
            .plot()
            .variables((0..count).map(|index| format!("b[{index}]")))
    };
    let figure = match job {
        "summary" => return Ok(trace.summary().to_csv().into()),
        "loo" => return Ok(trace.loo()?.to_csv().into()),
        "trace" => plot_first(4).trace(),
        "rank" => plot_first(4).rank(),
        "autocorrelation" => plot_first(4).autocorrelation(),
        "posterior" => plot_first(4).posterior(),
        "densities" => priory::plot::densities(
            &[("one", trace), ("two", trace)],
            &["b[0]", "b[1]", "b[2]", "b[3]"],
        ),
        "forest" => plot_first(10).forest(),
        "pairs" => plot_first(3).pairs(),
        "energy" => trace.plot().energy(),
        "predictive_check" => trace.plot().predictive_check("y"),
        "band" => trace.plot().band(x, "y", Some((x, y))),
        _ => return Err(format!("there is no job called {job}").into()),
    };
    Ok(figure?.to_png())
}

fn main() -> BenchResult<()> {
    let arguments = Vec::from_iter(
        std::env::args()
            .skip(1)
            .filter(|argument| argument != "--bench"),
    );
    let [directory, parameter_count, jobs @ ..] = arguments.as_slice() else {
        println!("run this through benches/arviz_compare.py");
        return Ok(());
    };
    let directory = Path::new(directory);
    let parameter_count = parameter_count.parse()?;
    let wide = load_trace(directory, parameter_count, "posterior")?;
    let narrow = load_trace(directory, parameter_count, "few")?;
    let x = read_f64_file(directory, "x")?;
    let y = read_f64_file(directory, "observed")?;
    for job in jobs {
        let mut seconds = Vec::new();
        while seconds.len() < 3 || (seconds.len() < 101 && seconds.iter().sum::<f64>() < 0.2) {
            // A renumbered trace shares the draws, but has no cached diagnostics.
            let trace = if job == "loo" { &narrow } else { &wide }.renumbered(0);
            let start = Instant::now();
            let output = run_job(job, &trace, &x, &y)?;
            seconds.push(start.elapsed().as_secs_f64());
            let extension = if output.starts_with(b"name,") {
                "csv"
            } else {
                "png"
            };
            std::fs::write(directory.join(format!("{job}-priory.{extension}")), output)?;
        }
        seconds.sort_by(f64::total_cmp);
        println!("{job} {}", seconds[seconds.len() / 2]);
    }
    Ok(())
}
