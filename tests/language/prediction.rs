//! Prior and posterior predictive draws, and predictions on new rows, against closed forms.

use priory::prelude::*;
use priory::trace::Group;
use priory::{ErrorKind, Result};

use crate::common::assert_moments;

fn linear_model(x: &[f64], y: Option<&[f64]>) -> Result<Model> {
    model! { b ~ Normal(0, 1); y ~ Normal(b * x, 1) observed }
}

/// The slope's posterior has precision 1 + 15 and mean 32 / 16.
fn fit_linear_model() -> Result<(Model, Trace)> {
    let model = linear_model(&[1.0, 1.0, 2.0, 3.0, 0.0], Some(&[2.0, 4.0, 4.0, 6.0, 1.0]))?;
    Ok((model.clone(), model.sampler().seed(1).run()?))
}

#[test]
fn prior_predictive_uses_ancestral_sampling() -> Result<()> {
    let model = model! {
        a ~ Uniform(0, 2);
        b ~ Uniform(0, a);
        gap := a - b;
        m[2] ~ Normal(0, 1).ordered();
        y ~ Poisson(4 * b) observed([100, 100]);
    }?;
    let prior = model.prior_predictive().seed(1).run()?;
    assert_moments(&prior, "b", 0.5, 0.440959);
    assert_moments(&prior, "m[0]", -0.564190, 0.825645);
    assert_moments(
        &prior,
        "y[1]",
        2.0,
        (2.0 + 16.0 * 0.440959f64.powi(2)).sqrt(),
    );
    assert_eq!(
        prior.probability(["a", "b", "gap"], |[a, b, gap]| gap == a - b && gap >= 0.0)?,
        1.0
    );
    assert!(prior.warnings().is_empty(), "{:?}", prior.warnings());
    Ok(())
}

#[test]
fn prior_predictive_reports_what_it_cannot_simulate() -> Result<()> {
    let flat = model! { a ~ Flat(); y ~ Normal(a, 1) observed(1) }?
        .prior_predictive()
        .run()
        .unwrap_err();
    assert_eq!(
        (flat.kind(), flat.variable()),
        (ErrorKind::Improper, Some("a"))
    );
    let tilted = model! { a ~ Normal(0, 1); potential tilt = a }?
        .prior_predictive()
        .seed(1)
        .run()?;
    assert!(
        tilted
            .warnings()
            .iter()
            .any(|warning| warning.variables() == ["tilt"])
    );
    let overflowing_model = model! { z ~ Normal(0, 500); k ~ Poisson(exp(z)) }?;
    assert_eq!(
        overflowing_model
            .prior_predictive()
            .seed(1)
            .run()
            .unwrap_err()
            .variable(),
        Some("k")
    );
    assert_eq!(
        overflowing_model
            .prior_predictive()
            .draws(0)
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Settings
    );
    assert_eq!(
        overflowing_model
            .prior_predictive()
            .draws(usize::MAX)
            .run()
            .unwrap_err()
            .kind(),
        ErrorKind::Limit
    );
    Ok(())
}

#[test]
fn prediction_supports_new_rows_from_every_method() -> Result<()> {
    let (model, trace) = fit_linear_model()?;
    let forecast = linear_model(&[4.0, -8.0], None)?
        .predict(&trace)
        .seed(1)
        .run()?;
    assert_eq!(
        (forecast.names(), forecast.shape()),
        (vec!["y[0]".into(), "y[1]".into()], trace.shape())
    );
    assert_moments(&forecast, "y[0]", 8.0, 2f64.sqrt());
    assert_moments(&forecast, "y[1]", -16.0, 5f64.sqrt());
    let mut builder = Model::builder();
    let b = builder.latent("b", Normal(0, 1));
    builder.observed("y", Normal(b * [4, -8], 1), None::<&[f64]>);
    let built = builder.build()?;
    let fit_with = |kernel: Kernel| model.sampler().kernel(kernel).seed(1).run();
    let kernels = [
        Nuts::default().into(),
        Metropolis::default().into(),
        DelayedAcceptance::default().into(),
    ];
    for fit in kernels
        .map(fit_with)
        .into_iter()
        .chain([model.smc().seed(1).run(), model.laplace().seed(1).run()])
    {
        let forecast = built.predict(&fit?).seed(1).run()?;
        assert_eq!(forecast.names(), ["y[0]", "y[1]"]);
        assert_moments(&forecast, "y[1]", -16.0, 5f64.sqrt());
    }
    let replicates = model.posterior_predictive(&trace).seed(1).run()?;
    assert_moments(&replicates, "y[3]", 6.0, 1.25);
    assert_eq!(
        trace
            .with_predictive(&replicates)?
            .group(Group::PosteriorPredictive)?
            .names()
            .len(),
        5
    );
    let other = linear_model(&[1.0], Some(&[1.0]))?
        .posterior_predictive(&trace)
        .run();
    assert_eq!(other.unwrap_err().kind(), ErrorKind::Mismatch);
    Ok(())
}

#[test]
fn predictions_are_independent_of_thread_count() -> Result<()> {
    let (_, trace) = fit_linear_model()?;
    let prediction = linear_model(&[1.0; 9], None)?.predict(&trace);
    let predict_with = |threads, seed| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| prediction.clone().seed(seed).run().unwrap().table().clone())
    };
    assert!(predict_with(1, 1) == predict_with(7, 1) && predict_with(1, 1) != predict_with(1, 2));
    Ok(())
}

fn grouped_model(county: &[&str], y: Option<&[f64]>) -> Result<Model> {
    let county = Groups::new(county);
    model! {
        mu ~ Normal(0, 1);
        a[county] ~ Normal(mu, 1);
        level := a[county];
        y ~ Normal(level, 1) observed
    }
}

#[test]
fn groups_match_by_label_and_new_groups_are_drawn_from_population() -> Result<()> {
    // Each y is mu with noise of variance 2, so mu has precision 2 and mean 1.5.
    let trace = grouped_model(&["b", "d"], Some(&[1.0, 5.0]))?
        .sampler()
        .seed(1)
        .run()?;
    let forecast = grouped_model(&["d", "a", "a"], None)?
        .predict(&trace)
        .seed(1)
        .run()?;
    assert_eq!(
        forecast.draws("level[0]")?.as_slice(),
        trace.draws("a[d]")?.as_slice()
    );
    assert_eq!(
        forecast.draws("level[1]")?.as_slice(),
        forecast.draws("level[2]")?.as_slice()
    );
    assert_moments(&forecast, "a[a]", 1.5, 1.5f64.sqrt());
    assert_moments(&forecast, "y[2]", 1.5, 2.5f64.sqrt());
    let resampled = grouped_model(&["d"], None)?
        .predict(&trace)
        .resample(["mu"])
        .seed(1)
        .run()?;
    assert_moments(&resampled, "y[0]", 0.0, 3f64.sqrt());
    Ok(())
}

#[test]
fn unlabeled_plates_keep_their_size_or_are_resampled() -> Result<()> {
    let build_model =
        |n: usize, y: Option<&[f64]>| model! { z[n] ~ Normal(0, 2); y ~ Normal(z, 1) observed };
    let trace = build_model(2, Some(&[5.0, 5.0]))?.sampler().seed(1).run()?;
    assert_moments(
        &build_model(2, None)?.predict(&trace).seed(1).run()?,
        "y[1]",
        4.0,
        1.8f64.sqrt(),
    );
    let longer = build_model(3, None)?.predict(&trace).seed(1);
    let error = longer.run().unwrap_err();
    assert!(
        error.variable() == Some("z") && error.message().contains("resample"),
        "{error}"
    );
    assert_moments(
        &longer.clone().resample(["z"]).run()?,
        "y[2]",
        0.0,
        5f64.sqrt(),
    );
    assert_eq!(
        longer.resample(["w"]).run().unwrap_err().kind(),
        ErrorKind::Name
    );
    Ok(())
}

#[test]
fn latents_missing_from_trace_are_reported() -> Result<()> {
    let (_, trace) = fit_linear_model()?;
    let extended = model! { b ~ Flat(); c ~ Normal(0, 1); y ~ Normal(b + c, 1) observed(None) }?
        .predict(&trace)
        .seed(1);
    assert_eq!(extended.run().unwrap_err().variable(), Some("c"));
    assert!(extended.resample(["c"]).run()?.warnings().is_empty());
    let unrelated = model! { c ~ Normal(0, 1); y ~ Normal(c, 1) observed(None) }?
        .predict(&trace)
        .run();
    assert_eq!(unrelated.unwrap_err().kind(), ErrorKind::Mismatch);
    Ok(())
}

#[test]
fn imputed_values_apply_only_to_fitted_rows() -> Result<()> {
    let build_model = |x: [Option<f64>; 2], y: Option<[f64; 2]>| {
        model! { x ~ Normal(0, 1) observed; y ~ Normal(x, 1) observed }
    };
    let model = build_model([Some(1.0), None], Some([0.0, 6.0]))?;
    let trace = model.sampler().seed(1).run()?;
    assert_moments(
        &model.posterior_predictive(&trace).seed(1).run()?,
        "y[1]",
        3.0,
        1.5f64.sqrt(),
    );
    assert_moments(
        &build_model([Some(2.0), None], None)?
            .predict(&trace)
            .seed(1)
            .run()?,
        "y[1]",
        0.0,
        2f64.sqrt(),
    );
    Ok(())
}
