//! Models and helpers for the other modules.

use std::process::{Command, Stdio};
use std::sync::Arc;

use priory::prelude::*;
use priory::trace::Group;

pub const Y: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];

pub fn normal_model(y: &[f64]) -> Model {
    model! { mu ~ Normal(0, 20); sigma ~ HalfNormal(20); y ~ Normal(mu, sigma) observed }.unwrap()
}

/// The eight schools of Rubin (1981).
pub fn hierarchical_model() -> Model {
    let y = Y;
    let standard_error = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];
    model! {
        mu ~ Normal(0, 5);
        tau ~ HalfNormal(5);
        theta[8] ~ Normal(mu, tau);
        gap := theta[0] - theta[1];
        y ~ Normal(theta, standard_error) observed
    }
    .unwrap()
}

/// Returns a seeded sampler for each kind of transition kernel.
pub fn all_samplers() -> Vec<Sampler> {
    let normal = normal_model(&Y).sampler().chains(3).seed(5);
    let hierarchical = hierarchical_model().sampler().chains(2).seed(6);
    vec![
        normal.clone().kernel(Metropolis::default()),
        normal.kernel(Metropolis::with_sd([4.0, 0.3])),
        hierarchical.clone().kernel(Nuts::default()),
        hierarchical.block(["tau"], Metropolis::default()),
        Sampler::for_density(CallbackDensity::new(3, || ()))
            .chains(2)
            .seed(7),
        black_box_model(1.0)
            .sampler()
            .kernel(DelayedAcceptance::new(black_box_model(1.2)))
            .chains(2)
            .seed(8),
        mixed_discrete_model().sampler().chains(2).seed(9),
    ]
}

fn black_box_model(scale: f64) -> Model {
    let fit = move |x: &[f64]| -0.5 * x.iter().map(|x| (x / scale - 1.0).powi(2)).sum::<f64>();
    model! { x[2] ~ Normal(0, 3); potential fit = black_box({ fit }, x) }.unwrap()
}

fn mixed_discrete_model() -> Model {
    let y = Y;
    let found = 4;
    model! {
        mu ~ Normal(0, 20);
        z[8] ~ Bernoulli(0.3);
        y ~ Normal(mu + 15 * z, 6) observed;
        n ~ Poisson(10);
        found ~ Binomial(n, 0.5) observed
    }
    .unwrap()
}

/// A unit-variance normal density with mean `center` that calls `callback` at every evaluation.
#[derive(Clone)]
pub struct CallbackDensity {
    pub dimension: usize,
    pub center: f64,
    pub callback: Arc<dyn Fn() + Send + Sync>,
}

impl CallbackDensity {
    pub fn new(dimension: usize, callback: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            dimension,
            center: 0.0,
            callback: Arc::new(callback),
        }
    }
}

impl LogDensity for CallbackDensity {
    fn dimension(&self) -> usize {
        self.dimension
    }

    fn log_density(&mut self, point: &[f64]) -> f64 {
        (self.callback)();
        point.iter().map(|x| -0.5 * (x - self.center).powi(2)).sum()
    }
}

/// Asserts that the draws and the sampler statistics are equal.
#[track_caller]
pub fn assert_same_draws(actual: &Trace, expected: &Trace) {
    for group in [Group::Posterior, Group::SampleStats] {
        assert_eq!(
            actual.group(group).unwrap(),
            expected.group(group).unwrap(),
            "{}",
            expected.info().kernel
        );
    }
}

const CHILD_ARGUMENT_VARIABLE: &str = "PRIORY_TEST_CHILD";

/// Returns the argument given to [`child_command`], if this process is such a child.
pub fn child_argument() -> Option<String> {
    std::env::var(CHILD_ARGUMENT_VARIABLE).ok()
}

/// Builds a command that runs `shell_prefix`, then the current test in a child process. The test
/// harness names each thread after its test.
pub fn child_command(shell_prefix: &str, argument: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("sh");
    command
        .arg("-c")
        .arg(format!("{shell_prefix} exec \"$0\" \"$@\""))
        .arg(std::env::current_exe().unwrap());
    command.args([
        std::thread::current().name().unwrap(),
        "--exact",
        "--include-ignored",
        "--nocapture",
    ]);
    command
        .env(CHILD_ARGUMENT_VARIABLE, argument)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// Runs a [`child_command`], asserts that its test passes, and returns its stdout and stderr.
pub fn run_child_expecting_success(mut command: Command) -> (String, String) {
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{}\n{stdout}\n{stderr}",
        output.status
    );
    (stdout, stderr)
}
