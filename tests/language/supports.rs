//! Missing and empty data, and observations that bound a latent.

use priory::prelude::*;
use priory::{ErrorKind, Result};

use crate::common::{assert_moments, has_warning_containing};

#[test]
fn missing_values_are_imputed() -> Result<()> {
    let y = [Some(1.5), None, Some(2.5)];
    let trace = model! { m ~ Normal(0, 10); y ~ Normal(m, 1) observed; total := sum(y) }?
        .sampler()
        .seed(1)
        .run()?;
    assert_eq!(trace.names(), ["m", "y[1]", "total"]);
    assert_moments(&trace, "m", 1.990050, 0.705346);
    assert_moments(&trace, "total", 5.990050, 0.705346f64.hypot(1.0));
    Ok(())
}

#[test]
fn imputed_values_stay_in_their_support() -> Result<()> {
    let y = [Some(0.5), None];
    let shares = [None, Some([0.2, 0.8])];
    let model = model! { y ~ Uniform(0, [1, 6]) observed; shares ~ Dirichlet([1, 1]) observed }?;
    let trace = model.sampler().seed(1).run()?;
    assert_moments(&trace, "y[1]", 3.0, 3f64.sqrt());
    assert_moments(&trace, "shares[0, 1]", 0.5, 12f64.sqrt().recip());
    let partially_missing = model! { s ~ Dirichlet([1, 1]) observed([Some(0.2), None]) };
    assert_eq!(
        partially_missing.unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    Ok(())
}

#[test]
fn empty_data_give_the_prior_and_a_warning() -> Result<()> {
    let design: Vec<Vec<f64>> = Vec::new();
    let y: Vec<f64> = Vec::new();
    let trace = model! { b[2] ~ Normal(3, 2); y ~ Normal(dot(design, b), 1) observed }?
        .sampler()
        .seed(1)
        .run()?;
    assert_moments(&trace, "b[1]", 3.0, 2.0);
    assert!(has_warning_containing(&trace, "`y` has no data"));
    Ok(())
}

#[test]
fn absent_data_are_sampled_only_when_used() -> Result<()> {
    let model = model! {
        x ~ Normal(0, 1) observed(None);
        unused[5] ~ Poisson(2) observed(None);
        y ~ Normal(x, 1) observed(2);
    }?;
    let trace = model.sampler().seed(1).run()?;
    assert_eq!(trace.names(), ["x"]);
    assert_moments(&trace, "x", 1.0, 0.5f64.sqrt());
    Ok(())
}

#[test]
fn maximum_observation_bounds_uniform_parameter() -> Result<()> {
    // A flat prior gives a Pareto posterior, with minimum 4 and shape 19.
    let y = Vec::from_iter((1..=20).map(|i| f64::from(i) / 5.0));
    let trace = model! { theta ~ HalfFlat(); y ~ Uniform(0, theta) observed }?
        .sampler()
        .seed(1)
        .run()?;
    assert_moments(
        &trace,
        "theta",
        4.0 * 19.0 / 18.0,
        4.0 / 18.0 * (19.0f64 / 17.0).sqrt(),
    );
    assert_eq!(trace.divergences(), 0);
    Ok(())
}

/// Returns the lower and upper bounds that the transform gives the first variable.
fn inferred_bounds(model: Result<Model>) -> [f64; 2] {
    let trace = model
        .unwrap()
        .sampler()
        .chains(1)
        .warmup(20)
        .draws(5)
        .seed(1)
        .run()
        .unwrap();
    trace.variables()[0].bounds.into()
}

#[test]
fn bounds_propagate_through_monotone_functions() {
    let y = [2.0, 5.0, 3.0];
    let group = Groups::new(["a", "b", "a"]);
    assert_eq!(
        inferred_bounds(model! { m ~ Exponential(1); y ~ Pareto(3, m) observed }),
        [0.0, 2.0]
    );
    assert_eq!(
        inferred_bounds(model! { m ~ Normal(0, 9); y ~ Uniform(m - 2, 2 + m) observed }),
        [3.0, 4.0]
    );
    assert_eq!(
        inferred_bounds(model! { m ~ Normal(0, 9); y ~ Uniform(0, exp(-2 * m)) observed })[1],
        -5f64.ln() / 2.0
    );
    assert_eq!(
        inferred_bounds(model! { m ~ Normal(0, 9); y ~ Exponential(1).truncated(m, 9) observed })
            [1],
        2.0
    );
    assert_eq!(
        inferred_bounds(model! { m[group] ~ Uniform(0, 9); y ~ Uniform(0, m[group]) observed }),
        [3.0, 9.0]
    );
    assert_eq!(
        inferred_bounds(
            model! { a ~ Uniform(0, 9); b ~ Uniform(0, a); y ~ Uniform(0, b) observed }
        ),
        [5.0, 9.0]
    );
}

#[test]
fn data_outside_every_feasible_bound_are_rejected() {
    let y = [2.0, 5.0, 3.0];
    let error = model! { theta ~ Uniform(0, 4); y ~ Uniform(0, theta) observed }.unwrap_err();
    assert_eq!(
        (error.variable(), error.index(), error.value()),
        (Some("y"), &[1][..], Some(5.0))
    );
    assert!(error.message().contains("`theta`"), "{error}");
    let build_binomial = |max_trials: u8| {
        model! {
            n ~ DiscreteUniform(0, max_trials);
            y ~ Binomial(n, 0.5) observed
        }
    };
    assert!(build_binomial(5).is_ok() && build_binomial(4).is_err());
}
