//! Gradients at the boundaries of the domains of functions and families.
//!
//! Each argument is `boundary + (interior - boundary) * mask * s`, for a latent `s` and a `mask`
//! from the data. It stays on the boundary in the rows where `mask` is 0, so the density is smooth
//! in the latents, and its gradient must match finite differences.

use priory::expr::{self, Expr};
use priory::infer::LogDensity;
use priory::prelude::*;
use rand::{RngExt, SeedableRng};

const INFINITY: f64 = f64::INFINITY;
const POINT_COUNT: usize = 3;
const FINITE_DIFFERENCE_STEP: f64 = 1e-5;
const TOLERANCE: f64 = 1e-5;

/// Builds a log density from a latent near 1, and from a vector that is 0 in its first element and
/// a latent in (0, 1) in its second.
type BuildTerm<'a> = &'a dyn Fn(&Expr, &Expr) -> Expr;

/// Compares the gradient of `build_term` with finite differences at random points. Returns the
/// number of points at which the density is finite, and appends any mismatch to `failures`.
fn check_gradient(name: &str, build_term: BuildTerm, failures: &mut Vec<String>) -> usize {
    let mask = [0.0, 1.0];
    let apply_term = |a: Expr, x: Expr| build_term(&a, &x);
    let model = model! {
        a ~ LogNormal(0, 1);
        s ~ Beta(2, 2);
        potential term = apply_term(a, mask * s);
    };
    let mut density = model.unwrap().log_density().unwrap();
    let mut rng = priory::Rng::seed_from_u64(1);
    let mut finite_count = 0;
    for _ in 0..POINT_COUNT {
        let point = [rng.random_range(-0.7..0.7), rng.random_range(-2.0..2.0)];
        let mut gradient = [0.0; 2];
        let value = density.log_density_and_gradient(&point, &mut gradient);
        if !value.unwrap().is_finite() {
            continue;
        }
        finite_count += 1;
        let expected = [0, 1].map(|index| {
            let [above, below] = [1.0, -1.0].map(|sign| {
                let mut shifted = point;
                shifted[index] += sign * FINITE_DIFFERENCE_STEP;
                density.log_density(&shifted)
            });
            (above - below) / (2.0 * FINITE_DIFFERENCE_STEP)
        });
        let is_close = |index: usize| {
            (gradient[index] - expected[index]).abs() <= TOLERANCE * expected[index].abs().max(1.0)
        };
        if !(is_close(0) && is_close(1)) {
            failures.push(format!(
                "{name} at {point:?}: {gradient:?}, expected {expected:?}"
            ));
            break;
        }
    }
    finite_count
}

/// Checks each term, all of which must be finite at every point.
macro_rules! check_terms {
    (|$a:ident, $x:ident| $($term:expr;)*) => {
        let mut failures = Vec::new();
        $(
            #[allow(unused_variables)]
            let build_term = |$a: &Expr, $x: &Expr| $term;
            if check_gradient(stringify!($term), &build_term, &mut failures) == 0 {
                failures.push(format!("{} is not finite", stringify!($term)));
            }
        )*
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    };
}

#[test]
fn functions_have_finite_gradients_at_domain_boundaries() {
    use expr::*;
    let data = Expr::from([0.0, 2.0]);
    let matrix = Expr::from([[0.0, 0.0], [1.0, 2.0]]);
    check_terms! { |a, x|
        sqrt(x);
        sqrt(sqrt(a * x));
        sqrt(square(x) + square(a * x));
        sqrt(1.0 - (1.0 - x) * (1.0 - x));
        sqrt(max(x - 2.0, 0.0));
        sqrt(dot(&matrix, x + a));
        sqrt(cumsum(x));
        pow(x, a);
        pow(x, 0.3);
        pow(&data, a);
        pow(x, x);
        exp(a * ln(x));
        exp(a * ln_1p(x - 1.0));
        exp(-a / x);
        exp(-ln_gamma(x) * a);
        sigmoid(a * logit(x));
        sigmoid(a + logit(1.0 - x));
        softplus(a * ln(x));
        tanh(a / x);
        min(a / x, 100.0);
        log_add_exp(a * ln(x), a);
        log_sum_exp(a * ln(x));
        softmax(a * ln(x)) * a;
        weighted(&data, a * ln(x));
        1.0 / (1.0 + pow(a / &data, a));
        1.0 / (1.0 + square(a / x));
        pow(x, a) / (pow(x, a) + a);
    }
}

#[test]
fn recurrences_have_finite_gradients_at_domain_boundaries() {
    let spend = [0.0, 0.0, 1.0, 3.0];
    let times = [1.0, 2.0];
    let model = model! {
        a ~ Beta(2, 2);
        b ~ Beta(2, 2);
        let stock = scan(0.0, spend, |previous, x| x + a * previous);
        let root = scan(0.0, spend, |previous, x| sqrt(b * x + a * previous));
        let path = ode([0.0, 1.0], 0, times, |t, y| [sqrt(a * y[0]), -b * y[1]]);
        potential term = sum(pow(stock, b)) + sum(root) + sum(path);
    };
    let mut density = model.unwrap().log_density().unwrap();
    let point = [0.3, -0.4];
    let mut gradient = [0.0; 2];
    density.log_density_and_gradient(&point, &mut gradient);
    for index in 0..2 {
        let mut shifted = point;
        shifted[index] += 1e-6;
        let expected = (density.log_density(&shifted) - density.log_density(&point)) / 1e-6;
        assert!(
            (gradient[index] - expected).abs() < 1e-4,
            "{gradient:?}, expected {expected}"
        );
    }
}

#[test]
fn families_have_finite_gradients_at_parameter_boundaries() {
    let pair = |first: &Expr, second: &Expr| expr::stack([first.clone(), second.clone()]);
    check_terms! { |a, x|
        logp(Bernoulli(x), 0);
        logp(Bernoulli(1.0 - x), 1);
        logp(Binomial(5, x), 0);
        logp(Binomial(5, 1.0 - x), 5);
        logp(Binomial(100_000, x * 1e-5), 0);
        logp(Binomial(0, x), 0);
        logp(Binomial(5, x).censored(1, 4), 1);
        logp(Poisson(a * x), 0);
        logp(Poisson(a * x).censored(1, 4), 1);
        logp(Poisson(a * x).truncated(0, 4), 0);
        logp(NegativeBinomial(x, a), 0);
        logp(NegativeBinomial(x, a).censored(1, 4), 1);
        logp(Geometric(1.0 - x), 1);
        logp(Geometric(1.0 - x).censored(2, 4), 2);
        logp(BetaBinomial(a, x + 1.0, 0), 0);
        logp(ZeroInflatedPoisson(x, a), 0);
        logp(ZeroInflatedPoisson(1.0 - x, a * x), 0);
        logp(ZeroInflatedPoisson(1.0 - x, a), 2);
        logp(ZeroInflatedBinomial(x, 3, 1.0 - x), 0);
        logp(ZeroInflatedNegativeBinomial(x, x, a), 0);
        logp(HurdlePoisson(x, a), 0);
        logp(HurdlePoisson(1.0 - x, a), 2);
        logp(HurdleBinomial(1.0 - x, 3, 1.0 - x), 3);
        logp(HurdleNegativeBinomial(x, a, a), 0);
        logp(Categorical(x / expr::sum(x)), 1);
        logp(Multinomial(3, x / expr::sum(x)), [0, 3]);
        logp(Mixture(x / expr::sum(x), Normal(pair(a, &-a), 1)), 0.5);
        logp(Mixture([0.5, 0.5], Poisson(a * x)), 2);
        logp(Mixture([0.5, 0.5], [Gamma(a, a), Normal(a, 1)]), -1);
        logp(Mixture([0.5, 0.5], [LogNormal(a, a), Normal(a, 1)]), 0);
        logp(VonMises(a, x), 1);
        logp(Triangular(0, a + 1.0, x), 0.9999);
        logp(Triangular(-a, 1, 1.0 - x), -0.0001);
    }
}

/// The value, or a truncation or censoring bound, is at the boundary of the support.
#[test]
fn families_have_finite_gradients_at_support_boundaries() {
    type BuildDist = fn(&Expr) -> Dist;
    let families: [BuildDist; 16] = [
        |a| HalfNormal(a),
        |a| LogNormal(a, a),
        |a| LogitNormal(a, a),
        |a| Exponential(a),
        |a| Gamma(a, a),
        |a| Gamma(1, a),
        |a| InverseGamma(a, a),
        |a| ChiSquared(a),
        |a| HalfStudentT(a, a),
        |a| HalfCauchy(a),
        |a| Weibull(a, a),
        |a| Weibull(1, a),
        |a| Wald(a, a),
        |a| Beta(a, a),
        |a| Beta(1, a),
        |a| Kumaraswamy(a, a),
    ];
    let mut failures = Vec::new();
    for build in families {
        let name = build(&1.into()).name();
        let terms: [(&str, BuildTerm); 5] = [
            ("value", &|a, x| logp(build(a), x)),
            ("mixed value", &|a, x| {
                expr::log_add_exp(logp(build(a), x), 0.0)
            }),
            ("lower bound", &|a, x| {
                logp(build(a).truncated(x, INFINITY), 0.95)
            }),
            ("upper bound", &|a, x| {
                logp(build(a).truncated(0, 0.5 / x), 0.25)
            }),
            ("censoring", &|a, x| {
                logp(build(a).censored(x, INFINITY), 0.95)
            }),
        ];
        let mut finite_count = 0;
        for (case, build_term) in terms {
            finite_count += check_gradient(&format!("{name}, {case}"), build_term, &mut failures);
        }
        assert!(
            finite_count >= 2 * POINT_COUNT,
            "{name} is finite at {finite_count} points"
        );
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
