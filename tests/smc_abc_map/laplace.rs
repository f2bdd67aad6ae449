//! The Laplace approximation.

use priory::prelude::*;
use priory::{ErrorKind, Result};

use crate::common::{assert_moments, has_warning_containing, moments_match};

#[test]
fn laplace_is_exact_for_normal_posterior() -> Result<()> {
    // With standard normal priors, observing a + b = 3 with unit noise gives means 1, variances 2/3
    // and covariance -1/3.
    let model = model! {
        a ~ Normal(0, 1);
        b ~ Normal(0, 1e6);
        gap := a - b / 1e6;
        y ~ Normal(a + b / 1e6, 1) observed(3)
    }?;
    let trace = model.laplace().seed(1).run()?;
    assert_moments(&trace, "a", 1.0, (2.0f64 / 3.0).sqrt());
    assert_moments(&trace, "gap", 0.0, 2f64.sqrt());
    assert!(
        !moments_match(&trace, "gap", 0.0, (4.0f64 / 3.0).sqrt()),
        "that is the sd without the correlation"
    );
    assert!(trace.warnings().is_empty(), "{}", trace.summary());
    let sample_with = |threads| model.laplace().seed(1).threads(threads).run()?.draws("b");
    assert_eq!(sample_with(1)?.as_slice(), sample_with(4)?.as_slice());
    Ok(())
}

#[test]
fn laplace_uses_unconstrained_space_with_jacobian() -> Result<()> {
    // The log of a Gamma(a, b) variable has its mode at ln(a / b), with second derivative -a.
    let trace = model! { rate ~ Gamma(50, 2); log_rate := ln(rate) }?
        .laplace()
        .seed(1)
        .run()?;
    assert_moments(&trace, "log_rate", 25f64.ln(), 50f64.sqrt().recip());
    assert!(
        !moments_match(&trace, "log_rate", 24.5f64.ln(), 49f64.sqrt().recip()),
        "that is the mode without the Jacobian"
    );
    assert!(
        trace.info().figures["pareto_k"] < 0.7 && trace.warnings().is_empty(),
        "{}",
        trace.summary()
    );
    Ok(())
}

#[test]
fn poor_approximation_warns() -> Result<()> {
    let run = |model: Result<Model>| model?.laplace().seed(1).run();
    assert!(has_warning_containing(
        &run(model! { x[5] ~ Cauchy(0, 1) })?,
        "Pareto k"
    ));
    assert!(has_warning_containing(
        &run(model! { v ~ Normal(0, 3); x[9] ~ Normal(0, exp(v / 2)) })?,
        "Laplace approximation"
    ));
    assert!(has_warning_containing(
        &run(model! { x ~ Gamma(0.5, 1) })?,
        "Laplace approximation"
    ));
    // The density is flat at the mode, so the approximation is several times too wide, with the
    // correct mean and bounded importance weights.
    assert!(has_warning_containing(
        &run(model! { x ~ Normal(0, 1); potential box_like = -30 * pow(x, 4) })?,
        "standard deviation of `x`"
    ));
    assert!(has_warning_containing(
        &run(model! { x ~ Normal(0, 5); y ~ Normal(square(x), 0.5) observed(25) })?,
        "2 modes"
    ));
    Ok(())
}

#[test]
fn missing_smooth_mode_or_invalid_draw_count_is_an_error() -> Result<()> {
    assert_eq!(
        model! { x ~ Flat() }?
            .laplace()
            .seed(1)
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Convergence
    );
    assert_eq!(
        model! { x ~ Laplace(1, 1) }?
            .laplace()
            .seed(1)
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Convergence
    );
    let model = model! { x ~ Normal(0, 1) }?;
    assert_eq!(
        model.laplace().draws(0).run().unwrap_err().kind(),
        ErrorKind::Settings
    );
    assert_eq!(
        model.laplace().draws(usize::MAX).run().unwrap_err().kind(),
        ErrorKind::Limit
    );
    Ok(())
}
