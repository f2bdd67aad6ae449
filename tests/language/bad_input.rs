//! Invalid input is an error at build time that names the variable, the index, the value and the
//! line.

use priory::ErrorKind::{Data, Limit, Name, Parameter, Shape, Unsupported};
use priory::prelude::*;
use priory::{Error, ErrorKind, Result};

const INFINITY: f64 = f64::INFINITY;

#[track_caller]
fn assert_build_error(
    model: Result<Model>,
    kind: ErrorKind,
    variable: &str,
    fragments: &[&str],
) -> Error {
    let error = model.unwrap_err();
    assert_eq!(
        (error.kind(), error.variable()),
        (kind, Some(variable)),
        "{error}"
    );
    assert!(
        fragments
            .iter()
            .all(|fragment| error.message().contains(fragment)),
        "{error}"
    );
    assert_eq!(error.location().unwrap().file(), file!(), "{error}");
    error
}

/// Builds the same observed statement with the macro and with the builder.
pub fn build_observed_models(dist: Dist, y: impl priory::expr::Data) -> [Result<Model>; 2] {
    let mut builder = Model::builder();
    builder.observed("y", &dist, &y);
    [model! { y ~ dist observed }, builder.build()]
}

/// Builds the same latent statement with the macro and with the builder.
pub fn build_latent_models(dist: Dist, shape: &priory::expr::Shape) -> [Result<Model>; 2] {
    let mut builder = Model::builder();
    if let &[length] = shape.dims() {
        builder.latent_over("y", length, &dist);
        return [model! { y[length] ~ dist }, builder.build()];
    }
    builder.latent("y", &dist);
    [model! { y ~ dist }, builder.build()]
}

#[test]
fn shapes_never_broadcast_silently() {
    for model in build_observed_models(Normal([1, 2, 3], 1), [1, 2, 3, 4]) {
        assert_build_error(model, Shape, "y", &["[3]", "[4]"]);
    }
    for model in build_observed_models(Normal([[1], [2], [3]], 1), [1, 2, 3]) {
        assert_build_error(model, Shape, "y", &["[3, 1]", "[3]"]);
    }
    let y = [1, 2, 3];
    assert_build_error(
        model! { y[4] ~ Normal(0, 1) observed },
        Shape,
        "y",
        &["[4]", "[3]"],
    );
    assert_build_error(
        model! { b[2] ~ Normal(0, 1); m := dot([y, y], b) },
        Shape,
        "m",
        &["[2, 3]", "[2]"],
    );
    assert_build_error(
        model! { a ~ Normal([y, [1, 2]], 1) },
        Shape,
        "a",
        &["ragged"],
    );
    let g = Groups::new(["a", "b"]);
    let h = Groups::new(["a", "c"]);
    assert_build_error(
        model! { a[g] ~ Flat(); b[h] ~ Normal(a, 1) },
        Shape,
        "b",
        &["\"b\"", "\"c\""],
    );
    assert_build_error(
        model! { a[3] ~ Flat(); b := a[g] },
        Shape,
        "b",
        &["2 levels", "size 3"],
    );
}

#[test]
fn data_errors_name_index_and_value() {
    let cases = [
        (Poisson(3), [4.0, 2.7, 1.0], 1),
        (Poisson(3), [4.0, 2.0, -1.0], 2),
        (Binomial(10, 0.5), [11.0, 2.0, 1.0], 0),
        (Binomial([5, 5, 2], 0.5), [3.0, 3.0, 3.0], 2),
        (Bernoulli(0.5), [0.0, 2.0, 1.0], 1),
        (Normal(0, 1), [0.0, 1.0, f64::NAN], 2),
        (Normal(0, 1), [0.0, -INFINITY, 1.0], 1),
        (LogNormal(0, 1), [1.0, 0.0, 1.0], 1),
        (Exponential(1).censored(0, [2, 2, 1]), [2.0, 1.5, 1.5], 2),
        (Categorical([0.5, 0.5]), [1.0, 2.0, 0.0], 1),
    ];
    for (dist, y, index) in cases {
        for model in build_observed_models(dist, y) {
            let error =
                assert_build_error(model, Data, "y", &[&format!("[{index}] is {}", y[index])]);
            assert_eq!(
                (error.index(), error.value().unwrap().to_bits()),
                (&[index][..], y[index].to_bits())
            );
        }
    }
    for model in build_observed_models(Dirichlet([1, 1]), [[0.5, 0.5], [0.5, 0.6]]) {
        assert_build_error(model, Data, "y", &["row [1]", "sum to 1"]);
    }
    for model in build_observed_models(Normal(0, 1), vec![vec![1, 2], vec![3, 4], vec![5]]) {
        assert_build_error(model, Shape, "y", &["ragged", "row [2]"]);
    }
    assert!(
        build_observed_models(Poisson(3), [4.0, 0.0])
            .iter()
            .all(Result::is_ok)
    );
}

#[test]
fn parameter_errors_name_parameter_and_value() {
    let cases = [
        (Normal(0, -1), ["sigma", "-1"]),
        (Uniform(2, 1), ["upper", "greater than `lower`"]),
        (Mixture([0.5, 0.6], Normal([0, 1], 1)), ["sum", "1.1"]),
        (Categorical([0.5, 0.6]), ["sum", "1.1"]),
    ];
    for (dist, fragments) in cases {
        for model in build_latent_models(dist, &Default::default()) {
            assert_build_error(model, Parameter, "y", &fragments);
        }
    }
    assert_build_error(
        model! { a ~ Flat(); b ~ Normal(a, sqrt([1, 0])) },
        Parameter,
        "b",
        &["sigma[1]", "got 0"],
    );
    assert_build_error(model! { a[-1] ~ Flat() }, Shape, "a", &["-1"]);
    assert_build_error(model! { a[2.5] ~ Flat() }, Shape, "a", &["2.5"]);
    assert_build_error(
        model! { n ~ Poisson(3); a[n] ~ Flat() },
        Unsupported,
        "a",
        &["latent"],
    );
    assert_build_error(
        model! { a[1 << 20, 1 << 20] ~ Flat() },
        Limit,
        "a",
        &["limit"],
    );
    assert_build_error(
        model! { a[Labels::new(["x", "x"])] ~ Flat() },
        Name,
        "a",
        &["twice"],
    );
}

#[test]
fn predictors_must_be_finite() {
    let y = [1, 2, 3];
    for non_finite in [f64::NAN, INFINITY, -INFINITY] {
        let x = [1.0, non_finite, 2.0];
        let design = [[1.0, 1.0], [1.0, 2.0], [non_finite, 3.0]];
        let error = assert_build_error(
            model! { b ~ Flat(); y ~ Normal(b * x, 1) observed },
            Data,
            "x",
            &["[1]"],
        );
        assert_eq!(error.value().unwrap().to_bits(), non_finite.to_bits());
        assert_build_error(
            model! { b ~ Flat(); y ~ Poisson(exp(b * (x - mean(x)))) observed },
            Data,
            "x",
            &["[1]"],
        );
        assert_build_error(
            model! { b[2] ~ Flat(); y ~ Normal(dot(design, b), 1) observed },
            Data,
            "design",
            &["[2, 0]"],
        );
        assert_build_error(
            model! { b ~ Flat(); potential p = -square(b - x) },
            Data,
            "x",
            &["[1]"],
        );
        let mut builder = Model::builder();
        let b = builder.latent("b", Flat());
        builder.observed("y", Normal(b * x, 1), y);
        assert_build_error(builder.build(), Data, "y", &["[1]"]);
    }
    let x = [1.0, 2.0, 0.0];
    let gaps = [Some(1), None, Some(2)];
    assert_build_error(
        model! { b ~ Flat(); y ~ Normal(b * ln(x), 1) observed },
        Data,
        "y",
        &["[2] is -inf", "logarithm"],
    );
    assert_build_error(
        model! { b ~ Flat(); y ~ Normal(b * gaps, 1) observed },
        Data,
        "gaps",
        &["[1] is missing"],
    );
}

#[test]
fn meaningful_infinities_are_accepted() -> Result<()> {
    let y = [1, 0];
    let exposure = [2.0, 0.0];
    let limit = [3.0, INFINITY];
    let log_weights = [0.0, -INFINITY];
    let models = [
        model! { b ~ Normal(0, 1).truncated(-INFINITY, 2) }?,
        model! { b ~ Flat(); y ~ Poisson(exp(b + ln(exposure))) observed }?,
        model! { b ~ Flat(); y ~ Exponential(exp(b)).censored(-INFINITY, limit) observed }?,
        model! { b ~ Flat(); y ~ Normal(select(exposure > 0, b * ln(exposure), 0), 1) observed }?,
        model! { b ~ Flat(); y ~ Normal(0, 1).truncated(-1, limit + b) observed }?,
        model! { b ~ Flat(); potential wall = select(b < -5, -INFINITY, 0) }?,
        model! { b ~ Flat(); potential mixed = log_sum_exp(log_weights + b) }?,
    ];
    let is_finite = |model: &&Model| {
        model
            .logp(&Point::new().with("b", 0.3))
            .unwrap()
            .is_finite()
    };
    assert_eq!(
        Vec::from_iter(
            models
                .iter()
                .filter(|model| !is_finite(model))
                .map(Model::to_string)
        ),
        [""; 0]
    );
    Ok(())
}

#[test]
fn out_of_bounds_indices_are_rejected() {
    let rows = [1, 3, 2];
    let mask = [true, false, true];
    let x = [1, 2, 3];
    assert_build_error(
        model! { a[3] ~ Flat(); b := a[3] },
        Shape,
        "b",
        &["index 3", "size 3"],
    );
    assert_eq!(
        assert_build_error(
            model! { a[3] ~ Flat(); b := a[rows] },
            Shape,
            "b",
            &["index 3", "start at 0"]
        )
        .index(),
        [1]
    );
    assert_build_error(
        model! { a[3] ~ Flat(); b := a[-1] },
        Shape,
        "b",
        &["index -1"],
    );
    assert_build_error(model! { b := x[1..4] }, Shape, "b", &["1..4"]);
    assert_build_error(model! { b := x[0, 0] }, Shape, "b", &["too many"]);
    assert_build_error(model! { b := x[mask] }, Data, "mask", &["mask"]);
    assert_build_error(
        model! { z ~ DiscreteUniform(1, 3); b := x[z] },
        Shape,
        "b",
        &["`z` can reach 3"],
    );
    assert_build_error(
        model! { z ~ Poisson(1); b := [x, x][0, z] },
        Shape,
        "b",
        &["`z` can reach inf"],
    );
    assert_build_error(
        model! { z ~ Uniform(0, 2); b := x[z] },
        Shape,
        "b",
        &["continuous"],
    );
    let mut builder = Model::builder();
    let a = builder.latent_over("a", 3, Flat());
    builder.derived("b", a.at(rows));
    assert_build_error(builder.build(), Shape, "b", &["index 3", "size 3"]);
    assert!(model! { z ~ DiscreteUniform(1, [3, 9]); b := x[z[0] - 1] }.is_ok());
}

#[test]
fn error_location_is_the_offending_line() {
    let error_line = |model: Result<Model>| model.unwrap_err().location().unwrap().line();
    let x = [1.0, 2.0];
    let y = [1.0, 2.5];
    let first_line = line!();
    let sum = model! {
        a[3] ~ Normal(0, 1);
        let m = a + x;
        y ~ Normal(m, 1) observed;
    };
    let count = model! {
        a ~ Exponential(1);
        y ~ Poisson(a) observed;
    };
    let element = model! {
        a[3] ~ Normal(0, 1);
        b ~ Normal(
            a[7], 1);
    };
    assert_eq!(
        [error_line(sum), error_line(count), error_line(element)],
        [first_line + 3, first_line + 8, first_line + 13]
    );
}

#[test]
fn builder_rejects_duplicate_names_and_foreign_latents() {
    let mut builder = Model::builder();
    let foreign_latent = builder.latent("a", Normal(0, 1));
    builder.latent("a", Normal(0, 1));
    assert_build_error(builder.build(), Name, "a", &["already declared"]);
    let mut builder = Model::builder();
    builder.latent("b", Normal(foreign_latent, 1));
    assert_build_error(builder.build(), Name, "b", &["another model"]);
}
