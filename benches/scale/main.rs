//! Measures how time and memory scale with model size. Each case runs in its own process, to
//! isolate its peak memory.
//!
//! ```sh
//! cargo bench --bench scale [-- [--peers PYTHON] [--cases a,b]]
//! ```

#[path = "../corpus/peers.rs"]
mod peers;

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::Instant;

use priory::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde_json::{Value, json};

struct Case {
    /// The size of the data.
    bytes: usize,
    build: Box<dyn Fn() -> priory::Result<Model>>,
    /// Serializes the data for the equivalent Stan model.
    json: Box<dyn Fn() -> Value>,
}

impl Case {
    fn new<D: 'static>(
        data: D,
        bytes: usize,
        build: fn(&D) -> priory::Result<Model>,
        json: fn(&D) -> Value,
    ) -> Self {
        let data = Rc::new(data);
        let shared_data = data.clone();
        Self {
            bytes,
            build: Box::new(move || build(&data)),
            json: Box::new(move || json(&shared_data)),
        }
    }
}

/// Simulates data of the given size.
type Prepare = fn(usize) -> Case;

const CASES: [(&str, &[usize], Prepare); 4] = [
    ("logistic", &[10_000, 100_000, 1_000_000], logistic_case),
    ("hierarchy", &[100, 1000, 10_000], hierarchy_case),
    ("scan", &[1000, 10_000, 100_000], recurrence_case),
    ("statements", &[100, 1000, 10_000], statements_case),
];

fn draw_normals(stream: u64, count: usize) -> Vec<f64> {
    let mut rng = priory::math::stream(1, stream);
    (0..count).map(|_| rng.sample(StandardNormal)).collect()
}

/// A logistic regression with `rows` rows and 20 predictors.
fn logistic_case(rows: usize) -> Case {
    let x = draw_normals(0, rows * 20);
    let truth = draw_normals(1, 20);
    let eta = x.chunks(20).map(|row| {
        row.iter()
            .zip(&truth)
            .map(|(x, beta)| 0.3 * x * beta)
            .sum::<f64>()
    });
    let y: Vec<bool> = eta
        .zip(draw_normals(2, rows))
        .map(|(eta, noise)| eta + 1.7 * noise > 0.0)
        .collect();
    type Data = (Vec<f64>, Vec<bool>);
    let build = |(x, y): &Data| {
        let x = x.as_chunks::<20>().0;
        model! { beta[20] ~ Normal(0, 1); y ~ Bernoulli(sigmoid(dot(x, beta))) observed }
    };
    let json = |(x, y): &Data| {
        let y: Vec<u8> = y.iter().map(|&y| u8::from(y)).collect();
        json!({ "N": y.len(), "x": x.as_chunks::<20>().0, "y": y })
    };
    Case::new((x, y), rows * 161, build, json)
}

/// A hierarchical model with ten rows in each group.
fn hierarchy_case(groups: usize) -> Case {
    let group: Vec<usize> = (0..groups * 10).map(|row| row / 10).collect();
    let truth = draw_normals(0, groups);
    let y: Vec<f64> = group
        .iter()
        .zip(draw_normals(1, groups * 10))
        .map(|(&group, noise)| truth[group] + 2.0 * noise)
        .collect();
    type Data = (Vec<usize>, Vec<f64>);
    let build = |(group, y): &Data| {
        let groups = y.len() / 10;
        model! {
            mu ~ Normal(0, 5); tau ~ HalfNormal(2); sigma ~ HalfNormal(2);
            a[groups] ~ Normal(mu, tau);
            y ~ Normal(a[group], sigma) observed
        }
    };
    let json = |(group, y): &Data| {
        // Stan's indices start at 1.
        let group: Vec<usize> = group.iter().map(|index| index + 1).collect();
        json!({ "N": y.len(), "J": y.len() / 10, "group": group, "y": y })
    };
    Case::new((group, y), groups * 160, build, json)
}

/// An MA(1) model, whose innovations are computed by a recurrence.
fn recurrence_case(steps: usize) -> Case {
    let y: Vec<f64> = draw_normals(0, steps + 1)
        .windows(2)
        .map(|shocks| 1.0 + shocks[1] + 0.5 * shocks[0])
        .collect();
    let build = |y: &Vec<f64>| {
        model! {
            mu ~ Normal(0, 5); theta ~ Uniform(-1, 1); sigma ~ HalfNormal(2);
            let shocks = scan(0, y, |shock, value| value - mu - theta * shock);
            potential fit = logp(Normal(0, sigma), shocks)
        }
    };
    Case::new(y, steps * 8, build, |y| json!({ "N": y.len(), "y": y }))
}

/// A model of `count` scalar builder statements: half latents and half observations.
fn statements_case(count: usize) -> Case {
    let y = draw_normals(0, count / 2);
    let build = |y: &Vec<f64>| {
        let mut builder = Model::builder();
        let mu = builder.latent("mu", Normal(0, 5));
        for (index, &y) in y.iter().enumerate() {
            let x = builder.latent(format!("x{index}"), Normal(&mu, 1));
            builder.observed(format!("y{index}"), Normal(x, 0.5), y);
        }
        builder.build()
    };
    Case::new(y, count * 4, build, |y| json!({ "N": y.len(), "y": y }))
}

/// Returns the peak resident set size of this process in MB, if the system reports it.
fn read_peak_rss() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes: f64 = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?
        .trim()
        .strip_suffix(" kB")?
        .parse()
        .ok()?;
    Some(kilobytes / 1e3)
}

fn measure_case(name: &str, size: usize, prepare: Prepare) -> priory::Result<()> {
    let Case { bytes, build, .. } = prepare(size);
    let start = Instant::now();
    let model = build()?;
    let trace = model.sampler().seed(1).progress(false).run()?;
    let seconds = start.elapsed().as_secs_f64();
    let peak_mb = read_peak_rss().unwrap_or(f64::NAN);
    let ess = trace
        .summary()
        .rows()
        .iter()
        .map(|row| row.ess_bulk.min(row.ess_tail))
        .fold(f64::INFINITY, f64::min);

    let mut density = model.log_density()?;
    let point = vec![0.1; density.dimension()];
    let mut gradient = vec![0.0; density.dimension()];
    let times = (0..20).map(|_| {
        let start = Instant::now();
        density.log_density_and_gradient(&point, &mut gradient);
        start.elapsed().as_secs_f64() * 1e6
    });
    let microseconds = times.fold(f64::INFINITY, f64::min);
    let data_mb = bytes as f64 / 1e6;
    // Each variable has 4 chains of 1000 draws, of 8 bytes each.
    let draws_mb = trace.names().len() as f64 * 0.032;
    let kernel = &trace.info().kernel;
    println!(
        "| {name} | {size} | {kernel} | {seconds:.3} | {ess:.0} | {microseconds:.1} \
         | {data_mb:.1} | {draws_mb:.1} | {peak_mb:.0} |"
    );
    Ok(())
}

/// Runs the peers, and returns the table cells of the best one. Narrows `samplers` to that peer, so
/// that larger sizes time no other.
fn compare_with_peers(
    python: &str,
    name: &str,
    case: &Case,
    samplers: &mut String,
    priory_row: &str,
) -> Result<String, Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let stan_model =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/scale/{name}.stan"));
    std::fs::copy(stan_model, directory.path().join("model.stan"))?;
    std::fs::write(
        directory.path().join("data.json"),
        (case.json)().to_string(),
    )?;
    let (peer, score) = peers::run_best_peer(python, directory.path(), samplers, 1)?;
    *samplers = peer["sampler"].as_str().unwrap_or_default().into();
    let [seconds, ess, peak] =
        ["seconds", "ess", "peak"].map(|key| peer[key].as_f64().unwrap_or(f64::NAN));
    let parse_cell = |index: usize| {
        priory_row
            .split('|')
            .nth(index)
            .unwrap_or_default()
            .trim()
            .parse::<f64>()
    };
    Ok(format!(
        " {samplers} | {seconds:.2} | {ess:.0} | {peak:.0} | {:.1}x |",
        parse_cell(5)? / parse_cell(4)? / score
    ))
}

fn main() -> Result<(), Box<dyn Error>> {
    let flag_value = |flag: &str| std::env::args().skip_while(|arg| arg != flag).nth(1);
    let python = flag_value("--peers");
    let requested = flag_value("--cases");
    let mut cases = CASES.into_iter().filter(|case| {
        requested
            .as_ref()
            .is_none_or(|requested| requested.contains(case.0))
    });
    if let Some(size) = flag_value("--size") {
        let (name, _, prepare) = cases.next().ok_or("there is no such case")?;
        return Ok(measure_case(name, size.parse()?, prepare)?);
    }
    println!(
        "| Case | Size | Kernel | Seconds | Least ESS | Gradient, µs | Data, MB | Draws, MB \
         | Peak, MB | Best peer | Its seconds | Its ESS | Its peak, MB | Ratio |"
    );
    for (name, sizes, prepare) in cases {
        let mut samplers = "stan-diag,nutpie-diag".to_owned();
        for &size in sizes {
            let output = Command::new(std::env::current_exe()?)
                .args(["--cases", name, "--size", &size.to_string()])
                .output()?;
            if !output.status.success() {
                return Err(format!(
                    "{name} failed at size {size}: {}",
                    String::from_utf8_lossy(&output.stderr)
                )
                .into());
            }
            let priory_row = String::from_utf8(output.stdout)?;
            let peer_cells = python.as_ref().map(|python| {
                compare_with_peers(python, name, &prepare(size), &mut samplers, &priory_row)
            });
            println!(
                "{}{}",
                priory_row.trim_end(),
                peer_cells.transpose()?.unwrap_or_default()
            );
        }
    }
    Ok(())
}
