//! Each kind of invalid or edge-case input, applied to every family through the macro and the
//! builder.

use priory::ErrorKind::{Data, Parameter, Shape};
use priory::prelude::*;
use priory::{ErrorKind, Result};

use crate::bad_input::{build_latent_models, build_observed_models};
use crate::common::has_warning_containing;

const NON_FINITE_VALUES: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

struct Case {
    name: &'static str,
    construct: fn(&[Expr]) -> Dist,
    /// A valid and an invalid value for each argument.
    args: Vec<(Expr, Expr)>,
    /// A value in the support.
    valid_value: Expr,
    invalid_values: Vec<Expr>,
}

macro_rules! cases {
    ($($family:ident($($arg:ident: $valid:expr, not $invalid:expr),*) takes $valid_value:expr, not [$($invalid_values:expr),*];)*) => {
        vec![$(Case {
            name: stringify!($family),
            construct: |args| if let [$($arg),*] = args { $family($($arg),*) } else { unreachable!() },
            args: vec![$(($valid.into(), $invalid.into())),*],
            valid_value: $valid_value.into(),
            invalid_values: vec![$($invalid_values.into()),*],
        }),*]
    };
}

const NAN: f64 = f64::NAN;

fn continuous_cases() -> Vec<Case> {
    cases! {
        Normal(mu: 0, not NAN, sigma: 1, not -1) takes 0.5, not [];
        StudentT(nu: 4, not 0, mu: 0, not NAN, sigma: 1, not 0) takes 0.5, not [];
        Cauchy(loc: 0, not NAN, scale: 1, not 0) takes 0.5, not [];
        Laplace(mu: 0, not NAN, b: 1, not -1) takes 0.5, not [];
        Logistic(mu: 0, not NAN, s: 1, not 0) takes 0.5, not [];
        Gumbel(mu: 0, not NAN, beta: 1, not 0) takes 0.5, not [];
        SkewNormal(alpha: 2, not NAN, mu: 0, not NAN, sigma: 1, not 0) takes 0.5, not [];
        HalfNormal(sigma: 1, not 0) takes 0.5, not [-1];
        HalfStudentT(nu: 4, not -1, sigma: 1, not 0) takes 0.5, not [-1];
        HalfCauchy(scale: 1, not 0) takes 0.5, not [-1];
        Exponential(rate: 1, not 0) takes 0.5, not [-1];
        Gamma(shape: 2, not 0, rate: 3, not -1) takes 0.5, not [-1];
        ChiSquared(nu: 3, not 0) takes 2.5, not [-1];
        Weibull(shape: 2, not 0, scale: 1, not -1) takes 0.5, not [-1];
        InverseGamma(shape: 3, not 0, scale: 1, not 0) takes 0.5, not [0];
        LogNormal(mu: 0, not NAN, sigma: 1, not 0) takes 0.5, not [0];
        Wald(mu: 1, not 0, lam: 2, not 0) takes 0.5, not [0];
        Pareto(alpha: 3, not 0, m: 2, not 0) takes 2.5, not [1.5];
        Beta(alpha: 2, not 0, beta: 3, not 0) takes 0.5, not [-0.5, 1.5];
        Kumaraswamy(a: 2, not 0, b: 3, not 0) takes 0.5, not [-0.5, 1.5];
        LogitNormal(mu: 0, not NAN, sigma: 1, not 0) takes 0.5, not [0, 1];
        Uniform(lower: 0, not 3, upper: 2, not -1) takes 0.5, not [-1, 3];
        Triangular(lower: 0, not 3, upper: 2, not -1, c: 1, not 5) takes 0.5, not [-1, 3];
        TruncatedNormal(mu: 0, not NAN, sigma: 1, not 0, lower: 0, not 3, upper: 2, not -1) takes 0.5, not [-1, 3];
        VonMises(mu: 0, not NAN, kappa: 2, not -1) takes 0.5, not [-4, 4];
    }
}

fn discrete_cases() -> Vec<Case> {
    cases! {
        Bernoulli(p: 0.3, not 1.5) takes 0, not [2, -1, 0.5];
        Binomial(n: 10, not 2.5, p: 0.3, not -1) takes 2, not [11, -1, 2.7];
        BetaBinomial(alpha: 2, not 0, beta: 3, not 0, n: 10, not -1) takes 2, not [11, -1, 2.7];
        HyperGeometric(all: 20, not 20.5, k: 7, not 21, n: 10, not 21) takes 3, not [8, -1, 2.7];
        Poisson(rate: 3, not -1) takes 2, not [-1, 2.7];
        NegativeBinomial(mu: 3, not -1, alpha: 2, not 0) takes 2, not [-1, 2.7];
        Geometric(p: 0.3, not 0) takes 2, not [0, 2.7];
        DiscreteUniform(lower: 1, not 0.5, upper: 5, not 0) takes 2, not [0, 6, 2.7];
        ZeroInflatedPoisson(psi: 0.7, not 2, mu: 3, not -1) takes 2, not [-1, 2.7];
        ZeroInflatedBinomial(psi: 0.7, not 2, n: 10, not -1, p: 0.3, not 2) takes 2, not [11, -1, 2.7];
        ZeroInflatedNegativeBinomial(psi: 0.7, not 2, mu: 3, not -1, alpha: 2, not 0) takes 2, not [-1, 2.7];
        HurdlePoisson(psi: 0.7, not 2, mu: 3, not -1) takes 2, not [-1, 2.7];
        HurdleBinomial(psi: 0.7, not 2, n: 10, not -1, p: 0.3, not 2) takes 2, not [11, -1, 2.7];
        HurdleNegativeBinomial(psi: 0.7, not 2, mu: 3, not -1, alpha: 2, not 0) takes 2, not [-1, 2.7];
    }
}

/// Returns the families whose arguments and values are all scalars.
fn scalar_cases() -> Vec<Case> {
    continuous_cases()
        .into_iter()
        .chain(discrete_cases())
        .collect()
}

fn all_cases() -> Vec<Case> {
    const IDENTITY: [[f64; 2]; 2] = [[1.0, 0.0], [0.0, 1.0]];
    const INDEFINITE: [[f64; 2]; 2] = [[1.0, 2.0], [2.0, 1.0]];
    let others = cases! {
        Categorical(p: [0.5, 0.5], not [0.5, 0.6]) takes 1, not [2, -1, 0.5];
        OrderedLogistic(eta: 0, not NAN, cuts: [-1, 1], not [1, -1]) takes 1, not [3, -1, 0.5];
        OrderedProbit(eta: 0, not NAN, cuts: [-1, 1], not [1, -1]) takes 1, not [3, -1, 0.5];
        Dirichlet(a: [2, 3], not [2, 0]) takes [0.5, 0.5], not [[0.5, 0.6], [1.5, -0.5]];
        Multinomial(n: 3, not 2.5, p: [0.5, 0.5], not [0.5, 0.6]) takes [1, 2], not [[1, 1], [4, -1], [1.5, 1.5]];
        DirichletMultinomial(n: 3, not -1, a: [2, 3], not [2, 0]) takes [1, 2], not [[1, 1], [4, -1], [1.5, 1.5]];
        MvNormal(mu: [0, 0], not [0.0, NAN], cov: IDENTITY, not INDEFINITE) takes [1, 2], not [];
        MvStudentT(nu: 4, not 0, mu: [0, 0], not [0.0, NAN], scale: IDENTITY, not INDEFINITE) takes [1, 2], not [];
        LKJCholesky(n: 2, not 0, eta: 2, not 0) takes IDENTITY, not [INDEFINITE];
        ZeroSumNormal(sigma: 1, not 0) takes [1, -1], not [[1, 1]];
        GaussianRandomWalk(mu: 0, not NAN, sigma: 1, not 0) takes [1, 2], not [];
        AR(rho: [0.5], not [NAN], sigma: 1, not 0) takes [1, 2], not [];
    };
    scalar_cases().into_iter().chain(others).collect()
}

impl Case {
    fn dist(&self) -> Dist {
        (self.construct)(&Vec::from_iter(self.args.iter().map(|arg| arg.0.clone())))
    }

    fn with_argument(&self, index: usize, value: Expr) -> Dist {
        let mut args = Vec::from_iter(self.args.iter().map(|arg| arg.0.clone()));
        args[index] = value;
        (self.construct)(&args)
    }

    fn scalar_value(&self) -> f64 {
        self.valid_value.values().unwrap()[0]
    }

    /// Builds models with three observations: `middle`, between two valid ones.
    fn build_with_observation(&self, dist: Dist, middle: &[f64]) -> [Result<Model>; 2] {
        let valid_value = self.valid_value.values().unwrap();
        let rows = [&valid_value[..], middle, &valid_value[..]];
        match self.valid_value.shape().dims() {
            [] => build_observed_models(dist, rows.concat()),
            [_] => build_observed_models(dist, rows),
            dims => build_observed_models(
                dist,
                rows.map(|matrix| Vec::from_iter(matrix.chunks(dims[1]))),
            ),
        }
    }
}

/// Runs `check` on each case, and fails with the list of all reported failures.
fn check_cases(cases: Vec<Case>, check: impl Fn(&Case, &mut Vec<String>) -> Result<()>) {
    let collect_failures = |case: &Case| {
        let mut failures = Vec::new();
        let result = check(case, &mut failures);
        if let Err(error) = result {
            failures.push(error.to_string());
        }
        Vec::from_iter(
            failures
                .into_iter()
                .map(|failure| format!("{}: {failure}", case.name)),
        )
    };
    let failures = Vec::from_iter(cases.iter().flat_map(collect_failures));
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Returns a failure message unless `model` is an error that has one of `kinds`, names `y`, is
/// located in the tests, and contains every one of `fragments`.
fn check_build_error(
    model: Result<Model>,
    kinds: &[ErrorKind],
    fragments: &[&str],
) -> Option<String> {
    let error = match model {
        Ok(model) => {
            return Some(format!(
                "`{model}` is accepted, not rejected with {fragments:?}"
            ));
        }
        Err(error) => error,
    };
    let has_location = error.variable() == Some("y")
        && error
            .location()
            .is_some_and(|location| location.file().contains("tests"));
    let has_kind_and_message = kinds.contains(&error.kind())
        && fragments
            .iter()
            .all(|fragment| error.message().contains(fragment));
    (!has_location || !has_kind_and_message).then(|| {
        format!(
            "{:?} `{error}` is not {kinds:?} with {fragments:?}",
            error.kind()
        )
    })
}

/// Returns a failure message unless the fraction of draws of `name` that are at most `limit` is
/// within 4 MCSE of `probability`.
fn check_cdf(trace: &Trace, name: &str, limit: f64, probability: f64) -> Result<Option<String>> {
    let row = trace
        .derive("below", [name], |[x]| f64::from(x <= limit))?
        .summary()
        .row("below")?;
    let is_correct = row.mcse_mean < 0.03 && (row.mean - probability).abs() < 4.0 * row.mcse_mean;
    Ok((!is_correct).then(|| {
        format!(
            "by {}, {row:?} should have mean {probability}",
            trace.info().kernel
        )
    }))
}

#[test]
fn invalid_data_are_rejected_at_their_index() {
    check_cases(all_cases(), |case, failures| {
        let valid_value = case.valid_value.values()?;
        for model in case.build_with_observation(case.dist(), &valid_value) {
            model?;
        }
        let non_finite_values =
            NON_FINITE_VALUES.map(|invalid| [&[invalid], &valid_value[1..]].concat());
        for invalid in case
            .invalid_values
            .iter()
            .map(|invalid| invalid.values().unwrap())
            .chain(non_finite_values)
        {
            let fragment = if let [invalid] = invalid[..] {
                format!("[1] is {invalid}")
            } else {
                "[1".into()
            };
            failures.extend(
                case.build_with_observation(case.dist(), &invalid)
                    .into_iter()
                    .filter_map(|model| check_build_error(model, &[Data], &[&fragment])),
            );
        }
        Ok(())
    });
}

#[test]
fn invalid_arguments_are_rejected() {
    check_cases(all_cases(), |case, failures| {
        for (index, (_, invalid)) in case.args.iter().enumerate() {
            let dist = case.with_argument(index, invalid.clone());
            let models = [
                case.build_with_observation(dist.clone(), &case.valid_value.values()?),
                build_latent_models(dist, case.valid_value.shape()),
            ];
            let kinds = if invalid.error().is_some() {
                [Data]
            } else {
                [Parameter]
            };
            failures.extend(
                models
                    .into_iter()
                    .flatten()
                    .filter_map(|model| check_build_error(model, &kinds, &[])),
            );
        }
        Ok(())
    });
}

#[test]
fn no_argument_is_broadcast_silently() {
    check_cases(scalar_cases(), |case, failures| {
        for (index, (valid, _)) in case.args.iter().enumerate() {
            let valid = valid.values()?[0];
            let y = case.scalar_value();
            let short = build_observed_models(case.with_argument(index, [valid; 3].into()), [y; 4]);
            failures.extend(
                short
                    .into_iter()
                    .filter_map(|model| check_build_error(model, &[Shape], &["[3]", "[4]"])),
            );
            let column =
                build_observed_models(case.with_argument(index, [[valid]; 3].into()), [y; 3]);
            failures.extend(
                column
                    .into_iter()
                    .filter_map(|model| check_build_error(model, &[Shape], &["[3, 1]", "[3]"])),
            );
        }
        Ok(())
    });
}

#[test]
fn non_finite_predictor_is_rejected_in_any_argument() {
    check_cases(scalar_cases(), |case, failures| {
        for (index, invalid) in
            (0..case.args.len()).flat_map(|index| NON_FINITE_VALUES.map(|invalid| (index, invalid)))
        {
            // An infinite truncation bound is valid.
            if case.name != "TruncatedNormal" || index < 2 || invalid.is_nan() {
                let mut builder = Model::builder();
                let b = builder.latent("b", Normal(0, 1));
                builder.observed(
                    "y",
                    case.with_argument(index, b * [1.0, invalid, 1.0]),
                    [case.scalar_value(); 3],
                );
                failures.extend(check_build_error(
                    builder.build(),
                    &[Data, Parameter],
                    &["[1]"],
                ));
            }
        }
        Ok(())
    });
}

#[test]
fn empty_data_give_the_prior_and_a_warning() {
    check_cases(scalar_cases(), |case, failures| {
        let dist = case.dist();
        let y = [0.0; 0];
        let model = model! { m ~ Laplace(0, 0.5); y ~ dist observed }?;
        let trace = model.sampler().chains(1).draws(10).seed(1).run()?;
        let warned = has_warning_containing(&trace, "`y` has no data");
        let log_density = model.logp(&Point::new().with("m", 1))?;
        if !warned || (log_density + 2.0).abs() > 1e-12 {
            failures.push(format!("log density {log_density}, warned: {warned}"));
        }
        Ok(())
    });
}

// From here on, the expected values come from each family's own density and CDF, which are tested
// against mpmath.

#[test]
fn missing_value_follows_its_family() {
    check_cases(scalar_cases(), |case, failures| {
        let dist = case.dist();
        let y = [Some(case.scalar_value()), None];
        let model = model! { y ~ dist observed }?;
        for trace in [
            model.sampler().seed(1).run()?,
            model.smc().particles(300).seed(1).run()?,
        ] {
            failures.extend(check_cdf(
                &trace,
                "y[1]",
                case.scalar_value(),
                dist.cdf(case.scalar_value())?,
            )?);
        }
        Ok(())
    });
}

#[test]
fn maximum_of_ordered_pair_has_squared_cdf() {
    check_cases(continuous_cases(), |case, failures| {
        let dist = case.dist();
        let limit = case.dist().quantile(0.7)?;
        let model = model! { m[2] ~ dist.ordered() }?;
        for trace in [
            model.prior_predictive().seed(1).run()?,
            model.sampler().seed(1).run()?,
        ] {
            failures.extend(check_cdf(&trace, "m[1]", limit, 0.49)?);
        }
        Ok(())
    });
}

#[test]
fn unselected_component_or_branch_produces_no_nan() {
    check_cases(continuous_cases(), |case, failures| {
        // The value -5 is outside the support of most families.
        let unselected = |m: &Expr| case.with_argument(0, &case.args[0].0 + 0.1 * tanh(m));
        let models = [
            model! {
                m ~ Flat();
                y ~ Mixture([0, 1], [unselected(&m), Laplace(m, 0.5)]) observed(-5)
            }?,
            model! {
                m ~ Flat();
                potential p = select(m > 9, logp(unselected(&m), -5), logp(Laplace(m, 0.5), -5))
            }?,
        ];
        for model in models {
            let mut gradient = [0.0];
            let value = model
                .log_density()?
                .log_density_and_gradient(&[-4.0], &mut gradient)
                .unwrap();
            let is_correct = (value + 2.0).abs() < 1e-12 && (gradient[0] + 2.0).abs() < 1e-12;
            if !is_correct {
                failures.push(format!("`{model}` gives {value} and {gradient:?}"));
            }
        }
        Ok(())
    });
}

#[test]
fn extreme_argument_gives_draw_or_error() {
    check_cases(scalar_cases(), |case, failures| {
        for (index, z) in (0..case.args.len())
            .flat_map(|index| [-800, -700, -200, -30, 30, 200, 700, 800].map(|z| (index, z)))
        {
            let dist = case.with_argument(index, f64::from(z).exp().into());
            let model = model! { y ~ dist };
            let start_time = std::time::Instant::now();
            match model.and_then(|model| model.prior_predictive().draws(20).seed(1).run()) {
                Ok(trace) if trace.draws("y")?.as_slice().iter().any(|y| y.is_nan()) => {
                    failures.push(format!("argument {index} of exp({z}) gives NaN"));
                }
                Err(error) if error.variable() != Some("y") => failures.push(error.to_string()),
                _ => {}
            }
            if start_time.elapsed().as_secs() > 10 {
                failures.push(format!("argument {index} of exp({z}) takes over 10 s"));
            }
        }
        Ok(())
    });
}
