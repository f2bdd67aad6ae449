//! The table of distributions: the constructor of each, and an invalid value for each of its
//! parameters.

use crate::dist::*;
use crate::expr::{Expr, Shape, exp, sigmoid};

pub(super) struct TableRow {
    pub name: &'static str,
    build: fn(&[Expr]) -> Dist,
    /// For each parameter, a value that makes it invalid when it replaces the first element.
    pub invalid_values: &'static [f64],
}

const INF: f64 = f64::INFINITY;

macro_rules! table {
    ($($name:literal ($($arg:ident = $invalid:expr),*) => $build:expr;)*) => {
        pub(super) static TABLE: &[TableRow] = &[$(TableRow {
            name: $name,
            build: |args| match args {
                [$($arg),*] => $build,
                _ => panic!("{} has the wrong number of parameters", $name),
            },
            invalid_values: &[$($invalid as f64),*],
        }),*];
    };
}

table! {
    "Normal" (mu = INF, sigma = -1) => Normal(mu, sigma);
    "HalfNormal" (sigma = 0) => HalfNormal(sigma);
    "LogNormal" (mu = -INF, sigma = 0) => LogNormal(mu, sigma);
    "LogitNormal" (mu = INF, sigma = -1) => LogitNormal(mu, sigma);
    "SkewNormal" (alpha = INF, mu = INF, sigma = 0) => SkewNormal(alpha, mu, sigma);
    "TruncatedNormal" (mu = INF, sigma = 0, lower = 1, upper = -1) =>
        TruncatedNormal(mu, sigma, lower, upper);
    "Exponential" (rate = 0) => Exponential(rate);
    "Gamma" (shape = -0.5, rate = 0) => Gamma(shape, rate);
    "InverseGamma" (shape = 0, scale = -1) => InverseGamma(shape, scale);
    "ChiSquared" (nu = 0) => ChiSquared(nu);
    "StudentT" (nu = 0, mu = INF, sigma = -1) => StudentT(nu, mu, sigma);
    "HalfStudentT" (nu = -1, sigma = 0) => HalfStudentT(nu, sigma);
    "Cauchy" (loc = INF, scale = 0) => Cauchy(loc, scale);
    "HalfCauchy" (scale = -1) => HalfCauchy(scale);
    "Laplace" (mu = INF, b = -1) => Laplace(mu, b);
    "Logistic" (mu = INF, s = 0) => Logistic(mu, s);
    "Gumbel" (mu = INF, beta = -1) => Gumbel(mu, beta);
    "Weibull" (shape = 0, scale = -1) => Weibull(shape, scale);
    "Pareto" (alpha = 0, m = 0) => Pareto(alpha, m);
    "Wald" (mu = 0, lam = -1) => Wald(mu, lam);
    "Uniform" (lower = 3, upper = INF) => Uniform(lower, upper);
    "Beta" (alpha = 0, beta = -1) => Beta(alpha, beta);
    "Kumaraswamy" (a = 0, b = -1) => Kumaraswamy(a, b);
    "Triangular" (lower = 2, upper = -1, c = 5) => Triangular(lower, upper, c);
    "VonMises" (mu = INF, kappa = -1) => VonMises(mu, kappa);
    "Bernoulli" (p = 1.1) => Bernoulli(p);
    "Bernoulli(logit)" (eta = f64::NAN) => Bernoulli(sigmoid(eta));
    "Binomial" (n = 2.5, p = -0.1) => Binomial(n, p);
    "Binomial(logit)" (n = -1, eta = f64::NAN) => Binomial(n, sigmoid(eta));
    "Poisson" (rate = -1) => Poisson(rate);
    "Poisson(log)" (eta = INF) => Poisson(exp(eta));
    "NegativeBinomial" (mu = -1, alpha = 0) => NegativeBinomial(mu, alpha);
    "NegativeBinomial(log)" (eta = INF, alpha = -1) => NegativeBinomial(exp(eta), alpha);
    "Geometric" (p = 0) => Geometric(p);
    "BetaBinomial" (alpha = 0, beta = -1, n = 0.5) => BetaBinomial(alpha, beta, n);
    "HyperGeometric" (all = 30.5, k = 31, n = 31) => HyperGeometric(all, k, n);
    "DiscreteUniform" (lower = 0.5, upper = -3) => DiscreteUniform(lower, upper);
    "Categorical" (p = 0.3) => Categorical(p);
    "Categorical(logit)" (eta = f64::NAN) => Categorical::with_logit_p(eta);
    "OrderedLogistic" (eta = INF, cutpoints = 1) => OrderedLogistic(eta, cutpoints);
    "OrderedProbit" (eta = INF, cutpoints = 1) => OrderedProbit(eta, cutpoints);
    "ZeroInflatedPoisson" (psi = 2, mu = -1) => ZeroInflatedPoisson(psi, mu);
    "ZeroInflatedBinomial" (psi = -1, n = -1, p = 2) => ZeroInflatedBinomial(psi, n, p);
    "ZeroInflatedNegativeBinomial" (psi = 2, mu = -1, alpha = 0) =>
        ZeroInflatedNegativeBinomial(psi, mu, alpha);
    "HurdlePoisson" (psi = 2, mu = -1) => HurdlePoisson(psi, mu);
    "HurdleBinomial" (psi = 2, n = 0, p = 2) => HurdleBinomial(psi, n, p);
    "HurdleNegativeBinomial" (psi = 2, mu = -1, alpha = 0) =>
        HurdleNegativeBinomial(psi, mu, alpha);
    "Mixture(Normal, Normal)" (w = 0.4, a = INF, s = 0, b = INF, t = -1) =>
        Mixture(w, Normal(join_pair(a, b), join_pair(s, t)));
    "Mixture(Normal, Gamma, Cauchy)" (w = -0.5, mu = INF, sigma = 0, shape = 0, rate = 0,
        loc = INF, scale = 0) =>
        Mixture(w, [Normal(mu, sigma), Gamma(shape, rate), Cauchy(loc, scale)]);
    "Mixture(Poisson, Geometric)" (w = 0, rate = -1, p = 2) =>
        Mixture(w, [Poisson(rate), Geometric(p)]);
    "Bare(Gamma)" (shape = 0, rate = 0) =>
        Dist::new(DensityOnly(Gamma {}), [shape.clone(), rate.clone()]);
    "Bare(Normal)" (mu = INF, sigma = 0) =>
        Dist::new(DensityOnly(Normal {}), [mu.clone(), sigma.clone()]);
    "Bare(Poisson)" (rate = -1) => Dist::new(DensityOnly(Poisson {}), [rate.clone()]);
    "Dirichlet" (a = 0) => Dirichlet(a);
    "Multinomial" (n = 0.5, p = 0.5) => Multinomial(n, p);
    "DirichletMultinomial" (n = -1, a = 0) => DirichletMultinomial(n, a);
    "MvNormal" (mu = INF, cov = 0.1) => MvNormal(mu, cov);
    "MvStudentT" (nu = 0, mu = INF, scale = -1) => MvStudentT(nu, mu, scale);
    "LKJCholesky" (n = 0, eta = 0) => LKJCholesky(n, eta);
    "ZeroSumNormal" (sigma = 0) => ZeroSumNormal(sigma);
    "GaussianRandomWalk" (mu = INF, sigma = 0) => GaussianRandomWalk(mu, sigma);
    "AR" (rho = INF, sigma = 0) => AR(rho, sigma);
    "Normal.ordered" (mu = INF, sigma = 0) => Normal(mu, sigma).ordered();
    "HiddenMarkov" (initial = 0.5, transition = 0.5, mu = INF, sigma = 0) =>
        HiddenMarkov(initial, transition, Normal(mu, sigma));
}

fn join_pair(a: &Expr, b: &Expr) -> Expr {
    Expr::concatenate(&[a, b], Shape::new(&[2]))
}

/// Builds the distribution called `name`, which may end in `.truncated` or `.censored`.
pub(super) fn build(name: &str, args: &[Expr]) -> Dist {
    match (
        TABLE.iter().find(|row| row.name == name),
        name.rsplit_once('.'),
        args,
    ) {
        (Some(row), ..) => (row.build)(args),
        (_, Some((base, "truncated")), [base_args @ .., lower, upper]) => {
            build(base, base_args).truncated(lower, upper)
        }
        (_, Some((base, "censored")), [base_args @ .., lower, upper]) => {
            build(base, base_args).censored(lower, upper)
        }
        _ => panic!("{name} has no row in the table"),
    }
}

/// A family that defines only its density, as a user might write it.
struct DensityOnly<F>(F);

impl<const N: usize, F: Family<N>> Family<N> for DensityOnly<F> {
    const NAME: &str = "Bare";
    const PARAMETERS: [Parameter; N] = F::PARAMETERS;

    fn support(&self, parameters: &[Expr; N]) -> Support {
        self.0.support(parameters)
    }

    fn log_density(&self, x: &Expr, parameters: &[Expr; N]) -> Expr {
        self.0.log_density(x, parameters)
    }
}
