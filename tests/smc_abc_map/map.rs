//! Maximum a posteriori (MAP) estimation.

use priory::prelude::*;
use priory::{ErrorKind, Result};

use crate::common::assert_within;

#[test]
fn map_excludes_the_jacobian() -> Result<()> {
    let counts = [3, 5, 4];
    let model = model! {
        rate ~ Gamma(2, 1);
        counts ~ Poisson(rate) observed;
        p ~ Beta(3, 5);
        w ~ Dirichlet([2, 3, 5]);
        odds := p / (1 - p)
    }?;
    let map = model.find_map()?;
    assert_within(map.value("rate")?, 13.0 / 4.0, 1e-6);
    assert_within(map.value("odds")?, 0.5, 1e-6);
    for (&actual, expected) in map.values("w")?.iter().zip([1.0, 2.0, 4.0]) {
        assert_within(actual, expected / 7.0, 1e-6);
    }
    assert_within(map.log_density(), model.logp(map.point())?, 1e-9);
    assert!(
        map.warnings().is_empty() && map.to_string().contains("3.25"),
        "{map}"
    );
    Ok(())
}

#[test]
fn map_is_accurate_under_bad_scaling_and_correlation() -> Result<()> {
    let map = model! { a ~ Normal(3e-8, 1e-8); b ~ Normal(5e8, 1e8); c ~ LogNormal(-200, 1) }?
        .find_map()?;
    assert_within(map.value("a")?, 3e-8, 1e-14);
    assert_within(map.value("b")?, 5e8, 1e2);
    assert_within(map.value("c")?.ln(), -201.0, 1e-5);

    // The residuals are orthogonal to both columns, so least squares recovers the true
    // coefficients.
    let x = [1e6, 1e6 + 1.0, 1e6 + 2.0, 1e6 + 3.0];
    let y: Vec<f64> = x
        .iter()
        .zip([0.5, -0.5, -0.5, 0.5])
        .map(|(x, residual)| 7.0 + 2.0 * x + residual)
        .collect();
    let map = model! { a ~ Flat(); b ~ Flat(); s ~ HalfFlat(); y ~ Normal(a + b * x, s) observed }?
        .find_map()?;
    assert_within(map.value("b")?, 2.0, 1e-4);
    assert_within(map.value("s")?, 0.5, 1e-4);
    assert!(map.warnings().is_empty(), "{map}");

    let rosenbrock =
        model! { x ~ Flat(); y ~ Flat(); potential f = -square(1 - x) - 100 * square(y - x * x) }?;
    assert_within(rosenbrock.find_map()?.value("y")?, 1.0, 1e-5);
    Ok(())
}

#[test]
fn mode_may_be_on_boundary_or_non_differentiable() -> Result<()> {
    let y = [0.5, 2.5, 1.0];
    let map = model! {
        s ~ HalfNormal(2);
        p ~ Beta(4, 1);
        top ~ Exponential(1);
        y ~ Uniform(0, top) observed
    }?
    .find_map()?;
    assert_within(map.value("s")?, 0.0, 1e-9);
    assert_within(map.value("p")?, 1.0, 1e-9);
    assert_within(map.value("top")?, 2.5, 1e-9);
    assert!(map.warnings().is_empty(), "{map}");

    // The lasso shrinks each observation towards zero by one.
    let y = [3.0, 0.4, -2.0];
    let map = model! { b[3] ~ Laplace(0, 1); y ~ Normal(b, 1) observed }?.find_map()?;
    for (&actual, expected) in map.values("b")?.iter().zip([2.0, 0.0, -1.0]) {
        assert_within(actual, expected, 1e-4);
    }

    // The least-absolute-deviations fit passes through the four collinear points.
    let x = [1, 2, 3, 4, 5];
    let y = [3, 5, 20, 9, 11];
    let map = model! { a ~ Flat(); b ~ Flat(); y ~ Laplace(a + b * x, 1) observed }?.find_map()?;
    assert_within(map.value("a")?, 1.0, 1e-6);
    assert_within(map.value("b")?, 2.0, 1e-6);
    Ok(())
}

#[test]
fn global_mode_is_returned_unless_initial_point_is_given() -> Result<()> {
    let model = model! { x ~ Normal(1, 5); y ~ Normal(square(x), 0.5) observed(25) }?;
    let map = model.find_map()?;
    assert_within(map.value("x")?, 5.0, 1e-3);
    assert_eq!(map.warnings()[0].variables(), ["x"]);
    assert_within(
        model
            .optimiser()
            .initial(Point::new().with("x", -4))
            .run()?
            .value("x")?,
        -5.0,
        1e-3,
    );
    assert_eq!(
        model.optimiser().threads(1).run()?.values("x")?,
        model.optimiser().threads(4).run()?.values("x")?
    );
    Ok(())
}

#[test]
fn density_without_unique_finite_mode_is_an_error() -> Result<()> {
    let x = [-2, -1, 1, 2];
    let separated = [0, 0, 1, 1];
    let effect = [28, 8, -3, 7, -1, 1, 18, 12];
    let se = [15, 10, 16, 11, 9, 11, 10, 18];
    let models = [
        model! { a ~ Flat() },
        model! { a ~ Uniform(0, 1) },
        model! { a ~ Flat(); potential rise = a },
        model! { a ~ HalfFlat(); potential rise = -1 / a },
        model! { m ~ Normal(0, 1); a ~ Gamma(0.5, 1) },
        model! { a ~ Gamma(0.99, 1) },
        model! { a ~ Beta(2, 0.5) },
        model! { a[2] ~ Flat(); y ~ Normal(sum(a), 1) observed(3) },
        model! { a[2] ~ Flat(); separated ~ Bernoulli(sigmoid(a[0] + a[1] * x)) observed },
        model! { m ~ Normal(0, 10); a ~ HalfNormal(1); y ~ Normal(m, a) observed([2, 2, 2]) },
        model! {
            m ~ Normal(0, 5);
            a ~ HalfCauchy(5);
            t[8] ~ Normal(m, a);
            effect ~ Normal(t, se) observed
        },
    ];
    let mut failures = Vec::new();
    for (model_index, model) in models.into_iter().enumerate() {
        let model = model?;
        for result in (0..3).map(|seed| model.optimiser().seed(seed).run()) {
            if !result.as_ref().is_err_and(|error| {
                (error.kind(), error.variable()) == (ErrorKind::Convergence, Some("a"))
            }) {
                failures.push((model_index, result.map(|map| map.to_string())));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
    Ok(())
}

#[test]
fn unsupported_models_and_settings_are_rejected() -> Result<()> {
    assert_eq!(
        model! { k ~ Poisson(3) }?.find_map().unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    assert_eq!(
        model! { y ~ Normal(0, 1) observed(1) }?
            .find_map()
            .unwrap_err()
            .kind(),
        ErrorKind::Unsupported
    );
    let model = model! { s ~ Exponential(1) }?;
    assert_eq!(
        model.optimiser().starts(0).run().unwrap_err().kind(),
        ErrorKind::Settings
    );
    assert_eq!(
        model
            .optimiser()
            .initial(Point::new().with("s", -1))
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Start
    );
    Ok(())
}
