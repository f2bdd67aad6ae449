//! Fuzzing: a random model, valid or not, gives a result or a typed error, and never panics or
//! hangs.

use std::sync::mpsc;
use std::time::Duration;

use priory::prelude::*;
use priory::{ErrorKind, Result, Rng};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const EDGE_CASE_VALUES: [f64; 12] = [
    0.0,
    -1.0,
    1.0,
    2.5,
    1e-300,
    1e300,
    -1e300,
    1e9,
    1e17,
    f64::INFINITY,
    f64::NEG_INFINITY,
    f64::NAN,
];

struct ModelGenerator {
    rng: Rng,
    /// The probability that a choice ignores the constraints that make it valid.
    invalid_probability: f64,
    size: usize,
    variables: Vec<Expr>,
}

impl ModelGenerator {
    fn should_ignore_constraints(&mut self) -> bool {
        self.rng.random_bool(self.invalid_probability)
    }

    fn generate_scalar(&mut self) -> f64 {
        if self.should_ignore_constraints() {
            *EDGE_CASE_VALUES.choose(&mut self.rng).unwrap()
        } else {
            self.rng.random_range(0.1..3.0)
        }
    }

    fn generate_length(&mut self) -> usize {
        if self.should_ignore_constraints() {
            self.rng.random_range(0..5)
        } else {
            self.size
        }
    }

    fn generate_real(&mut self, depth: usize) -> Expr {
        if depth == 0 || !self.rng.random_bool(0.6) {
            return match (
                self.rng.random_range(0..6),
                self.variables.choose(&mut self.rng).cloned(),
            ) {
                (0, _) => (0..self.generate_length())
                    .map(|_| self.generate_scalar())
                    .collect::<Vec<_>>()
                    .into(),
                (1, _) | (_, None) => self.generate_scalar().into(),
                (_, Some(variable)) => variable,
            };
        }
        let depth = depth - 1;
        let a = self.generate_real(depth);
        let b = self.generate_real(depth);
        match (if self.should_ignore_constraints() {
            12
        } else {
            0
        }) + self.rng.random_range(0..12)
        {
            0 | 1 => a + b,
            2 => a - b,
            3 => a * b,
            4 => sum(a),
            5 => tanh(a),
            6 => max(a, b),
            7 => select(less(&a, 1), b, a),
            8 => log_sum_exp(a),
            9 => softplus(a) / (1.0 + square(b)),
            10 => cumsum(self.broadcast_to_vector(a)),
            11 => self.broadcast_to_vector(a).at(greater(b, 1)),
            12 => a / b,
            13 => pow(a, b),
            14 => ln(a) + sqrt(b),
            15 => a.at(b),
            16 => dot(a, b),
            17 => concat(a, b),
            18 => cholesky(exp_quad_cov(a, b, 1)),
            19 => solve(diag(a), b),
            20 => scan(b, a, |previous: Expr, x: Expr| previous * x),
            21 => ln_gamma(floor(a)) * exp(b),
            22 => reshape(a, b),
            _ => a.at(1..b.size()),
        }
    }

    fn broadcast_to_vector(&mut self, x: Expr) -> Expr {
        x + (0..self.size).map(|index| index as f64).collect::<Vec<_>>()
    }

    fn generate_constrained(&mut self, constrain: impl FnOnce(&mut Self, Expr) -> Expr) -> Expr {
        let x = self.generate_real(2);
        if self.should_ignore_constraints() {
            x
        } else {
            constrain(self, x)
        }
    }

    fn generate_positive(&mut self) -> Expr {
        self.generate_constrained(|_, x| 0.2 + softplus(x))
    }

    fn generate_probability(&mut self) -> Expr {
        self.generate_constrained(|_, x| sigmoid(x))
    }

    fn generate_count(&mut self) -> Expr {
        self.generate_constrained(|_, x| floor(2.0 + abs(x)))
    }

    fn generate_simplex(&mut self) -> Expr {
        self.generate_constrained(|generator, x| softmax(generator.broadcast_to_vector(x)))
    }

    fn generate_dist(&mut self, depth: usize) -> Dist {
        let x = self.generate_real(2);
        let dist = match self.rng.random_range(0..if depth == 0 { 24 } else { 32 }) {
            0..=2 => Normal(x, self.generate_positive()),
            3 => HalfNormal(self.generate_positive()),
            4 => LogNormal(x, self.generate_positive()),
            5 => Gamma(self.generate_positive(), self.generate_positive()),
            6 => StudentT(self.generate_positive(), x, self.generate_positive()),
            7 => Cauchy(x, self.generate_positive()),
            8 => Beta(self.generate_positive(), self.generate_positive()),
            9 => Uniform(&x - self.generate_positive(), x + self.generate_positive()),
            10 => Weibull(self.generate_positive(), self.generate_positive()),
            11 => Pareto(self.generate_positive(), self.generate_positive()),
            12 => SkewNormal(x, 0, self.generate_positive()),
            13 => VonMises(x, self.generate_positive()),
            14 => Wald(self.generate_positive(), self.generate_positive()),
            15 | 16 => Bernoulli(self.generate_probability()),
            17 => Poisson(self.generate_positive()),
            18 => Binomial(self.generate_count(), self.generate_probability()),
            19 => NegativeBinomial(self.generate_positive(), self.generate_positive()),
            20 => DiscreteUniform(0, self.generate_count()),
            21 => Categorical(self.generate_simplex()),
            22 => ZeroInflatedPoisson(self.generate_probability(), self.generate_positive()),
            23 => BetaBinomial(
                self.generate_positive(),
                self.generate_positive(),
                self.generate_count(),
            ),
            24 => Flat(),
            25 => Dirichlet(self.generate_simplex() + 0.5),
            26 => Multinomial(self.generate_count(), self.generate_simplex()),
            27 => MvNormal(self.broadcast_to_vector(x), diag(self.generate_simplex())),
            28 => LKJCholesky(self.generate_length(), self.generate_scalar()),
            29 => GaussianRandomWalk(x, self.generate_positive()),
            30 => OrderedLogistic(x, cumsum(self.generate_simplex())),
            _ => Mixture([0.3, 0.7], [self.generate_dist(0), self.generate_dist(0)]),
        };
        match self.rng.random_range(0..20) {
            0 => dist.truncated(self.generate_scalar() - 3.0, self.generate_positive() + 3.0),
            1 => dist.censored(self.generate_scalar() - 3.0, self.generate_scalar() + 3.0),
            2 => dist.ordered(),
            _ => dist,
        }
    }

    fn generate_observation(&mut self) -> Option<f64> {
        let value = if self.should_ignore_constraints() {
            self.generate_scalar()
        } else {
            f64::from(self.rng.random_range(0..2))
        };
        self.rng.random_bool(0.85).then_some(value)
    }

    fn generate_model(&mut self) -> Result<Model> {
        let mut builder = Model::builder();
        for statement_index in 0..self.rng.random_range(1..6) {
            let name = if self.should_ignore_constraints() && self.should_ignore_constraints() {
                "v0".into()
            } else {
                format!("v{statement_index}")
            };
            let value = match self
                .rng
                .random_range(0..if statement_index == 0 { 5 } else { 10 })
            {
                0..=2 => builder.latent(name, self.generate_dist(1)),
                3 | 4 => builder.latent_over(name, self.generate_length(), self.generate_dist(1)),
                5 => builder.derived(name, self.generate_real(3)),
                6 => builder.potential(name, -square(self.generate_real(3))),
                _ => {
                    let data: Vec<Option<f64>> = (0..self.generate_length())
                        .map(|_| self.generate_observation())
                        .collect();
                    builder.observed(
                        name,
                        self.generate_dist(1),
                        self.rng.random_bool(0.9).then_some(data),
                    )
                }
            };
            self.variables.push(value);
        }
        builder.build()
    }
}

/// Generates the model for `seed` and runs each inference method on it. Returns whether MCMC
/// sampling succeeded.
fn fuzz_model(seed: u64) -> bool {
    let mut rng = Rng::seed_from_u64(seed);
    let invalid_probability = *[0.0, 0.02, 0.1].choose(&mut rng).unwrap();
    let size = rng.random_range(2..4);
    let Ok(model) = ModelGenerator {
        rng,
        invalid_probability,
        size,
        variables: Vec::new(),
    }
    .generate_model() else {
        return false;
    };
    let kernels = [
        Kernel::default(),
        Nuts::default().max_depth(5).into(),
        Metropolis::with_sd(0.5).into(),
    ];
    let sampler = model
        .sampler()
        .kernel(kernels[seed as usize % 3].clone())
        .chains(2)
        .threads(1)
        .progress(false);
    let trace = sampler.warmup(30).draws(10).seed(seed).run();
    let mut results = vec![
        trace.clone(),
        model.prior_predictive().chains(1).draws(5).seed(seed).run(),
    ];
    if let Ok(trace) = &trace {
        results.extend([
            model.posterior_predictive(trace).seed(seed).run(),
            model.log_likelihood(trace),
        ]);
    }
    if seed.is_multiple_of(4) {
        results.push(
            model
                .smc()
                .chains(1)
                .particles(50)
                .threads(1)
                .seed(seed)
                .run(),
        );
    }
    if seed % 4 == 1 {
        results.extend(
            model
                .optimiser()
                .starts(2)
                .threads(1)
                .seed(seed)
                .run()
                .err()
                .map(Err),
        );
    }
    for result in results {
        match result {
            Ok(trace) => assert!(!trace.summary().to_string().is_empty()),
            Err(error) => assert_ne!(error.kind(), ErrorKind::Panic, "{error}\n{model}"),
        }
    }
    assert!(model.to_dot().starts_with("digraph"));
    trace.is_ok()
}

fn fuzz_models(seeds: std::ops::Range<u64>) {
    let mut sampled_count = 0;
    let mut panicking_seeds = Vec::new();
    for seed in seeds.clone() {
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || sender.send(fuzz_model(seed)));
        // The timeout is far longer than any model needs, even on a loaded machine.
        match receiver.recv_timeout(Duration::from_secs(60)) {
            Ok(was_sampled) => sampled_count += u64::from(was_sampled),
            Err(mpsc::RecvTimeoutError::Disconnected) => panicking_seeds.push(seed),
            Err(mpsc::RecvTimeoutError::Timeout) => {
                panic!("seed {seed} timed out; seeds {panicking_seeds:?} panicked")
            }
        }
    }
    assert!(
        panicking_seeds.is_empty(),
        "the models of seeds {panicking_seeds:?} panic"
    );
    let sampled_fraction = sampled_count as f64 / (seeds.end - seeds.start) as f64;
    println!("{sampled_count} models were sampled");
    assert!(
        (0.15..0.85).contains(&sampled_fraction),
        "the sampled fraction must be in 0.15..0.85, got {sampled_fraction}"
    );
}

#[test]
fn random_models_never_panic_or_hang() {
    fuzz_models(0..600);
}

#[test]
#[ignore = "takes minutes"]
fn random_models_never_panic_or_hang_in_long_run() {
    fuzz_models(600..10_000);
}
