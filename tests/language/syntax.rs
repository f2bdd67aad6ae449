//! Each form of statement and expression has the semantics in the language reference.

use priory::Result;
use priory::prelude::*;

use crate::{assert_nearly_equal, normal_log_density};

/// Evaluates the log density at `point`. With only flat priors, it is the sum of the potentials.
#[track_caller]
fn evaluate_logp(model: Result<Model>, point: Point) -> f64 {
    model.unwrap().logp(&point).unwrap()
}

#[track_caller]
fn sum_potentials(model: Result<Model>) -> f64 {
    evaluate_logp(model, Point::new())
}

#[test]
fn macro_and_builder_give_the_same_density() {
    let x = [1.0, 2.0];
    let y = vec![2, 5];
    let from_macro = model! {
        /// A doc comment.
        a ~ Normal(0,10); // A comment.
        b ~ Normal(sigma = 2, mu = -1);
        m := a + b * x;
        let scale = exp(a / 2);
        potential pull = -square(b);
        y ~ Normal(m, /** Here too. */ scale) observed
        /// And at the end.
    };
    let mut builder = Model::builder();
    let a = builder.latent("a", Normal(0, 10));
    let b = builder.latent("b", Normal::with_mu_sigma(-1, 2));
    let m = builder.derived("m", &a + &b * x);
    builder.potential("pull", -square(b));
    builder.observed("y", Normal(m, exp(a / 2)), &y);
    let scale = 0.25f64.exp();
    let expected = normal_log_density(0.5, 0.0, 10.0) + normal_log_density(2.0, -1.0, 2.0) - 4.0
        + normal_log_density(2.0, 2.5, scale)
        + normal_log_density(5.0, 4.5, scale);
    for model in [from_macro, builder.build()] {
        assert!(
            model
                .as_ref()
                .unwrap()
                .names()
                .eq(["a", "b", "m", "pull", "y"])
        );
        assert_nearly_equal(
            evaluate_logp(model, Point::new().with("a", 0.5).with("b", 2)),
            expected,
        );
    }
}

#[test]
fn arithmetic_is_real_but_sizes_and_indices_are_integers() {
    let k = 1;
    let n = 4;
    let x = [10, 20, 30, 40, 50];
    assert_nearly_equal(sum_potentials(model! { potential p = 1/100 + k / n }), 0.26);
    assert_nearly_equal(
        sum_potentials(model! { potential p = x[x.len() / 2] + sum(x[k..n]) + sum(x[..=k]) }),
        30.0 + 90.0 + 30.0,
    );
    assert_nearly_equal(
        sum_potentials(model! { let half = n / 2; potential p = sum(x[half..]) + x[half - 1] }),
        140.0,
    );
    assert_nearly_equal(
        sum_potentials(
            model! { potential p = (n as f64).sqrt() + f64::from(k) + (k / n) as f64 + {k / n} },
        ),
        3.0,
    );
    assert_nearly_equal(
        sum_potentials(
            model! { potential p = sum((x > 20) + (x == 10) + !(x <= 40) + (x != 30)) + true },
        ),
        10.0,
    );
    assert_nearly_equal(
        sum_potentials(model! { potential p = sum([0.5; n]) - -2 * 3 }),
        8.0,
    );
}

#[test]
fn model_names_never_shadow_rust_names() {
    const K: usize = 3;
    let r#type = 2.0;
    let model = model! {
        mean[{K}] ~ Flat();
        K ~ Flat();
        r#type ~ Flat();
        X ~ Flat();
        potential ~ Flat();
        potential part = mean(mean) * K + {K} + 4 + {r#type} * r#type;
    };
    let point = Point::new()
        .with("mean", [1, 2, 6])
        .with("K", 10)
        .with("type", 0.5)
        .with("X", 0)
        .with("potential", 0);
    assert_nearly_equal(evaluate_logp(model, point), 38.0);
}

#[test]
fn observed_name_refers_to_its_data_in_every_statement() {
    struct Table {
        price: Vec<f64>,
    }
    let y = vec![1.0, 3.0];
    let table = Table {
        price: vec![2.0, 6.0],
    };
    let model = model! {
        let center = mean(y) + mean(price);
        z[y.len()] ~ Flat();
        y ~ Normal(center, 1) observed;
        price ~ Normal(y, y[y.len() - 1]) observed(&table.price);
        potential p = sum(price[1..price.len()]);
    };
    let expected = normal_log_density(1.0, 6.0, 1.0)
        + normal_log_density(3.0, 6.0, 1.0)
        + normal_log_density(2.0, 1.0, 3.0)
        + normal_log_density(6.0, 3.0, 3.0)
        + 6.0;
    assert_nearly_equal(evaluate_logp(model, Point::new().with("z", &y)), expected);
}

#[test]
fn functions_accept_expressions_blocks_and_strings() {
    fn curve(t: Expr, k: Expr) -> Expr {
        &t / (&t + k)
    }
    fn power(x: &Expr, degree: usize, note: &str) -> Expr {
        pow(x, degree + note.len())
    }
    let k = 2;
    let model = model! {
        a ~ Flat();
        let twice = |x| 2 * x;
        potential p = curve(a, k) + curve(1, a) + power(&a, {k}, "x") + twice(a);
    };
    assert_nearly_equal(
        evaluate_logp(model, Point::new().with("a", 2)),
        0.5 + 1.0 / 3.0 + 8.0 + 4.0,
    );
}

#[test]
fn closure_bodies_use_model_syntax() {
    let x = [1.0, 2.0, 3.0];
    let w = [2, 2, 4];
    let times = [0.5, 1.0];
    let model = model! {
        rate ~ Flat();
        let (sums, products) = scan((0, 1), (x, w), |(total, product), (x, weight)| {
            let scaled = rate * x / 2;
            (total + scaled, product * weight)
        });
        let path = ode([1, 0], 0, times, |_, y| [-rate * y[0], rate * y[0]]);
        potential p = sums[2] + products[2] + path[1, 0];
    };
    let actual = evaluate_logp(model, Point::new().with("rate", 2));
    assert!(
        (actual - (6.0 + 16.0 + (-2f64).exp())).abs() < 1e-5,
        "{actual}"
    );
}

#[test]
fn distributions_are_first_class_values() {
    let prior = Normal(1, 2);
    let components = vec![Normal(0, 1), Normal(3, 1)];
    let model = model! {
        a ~ prior;
        b ~ prior.truncated(1, f64::INFINITY);
        c ~ Mixture([0.25, 0.75], components);
        let wide = Normal(a, 5);
        d ~ Mixture([0.5, 0.5], [wide, wide]);
        potential p = logp(prior, 0);
    };
    let mixed = (0.25 * normal_log_density(2.0, 0.0, 1.0).exp()
        + 0.75 * normal_log_density(2.0, 3.0, 1.0).exp())
    .ln();
    let expected = 2.0 * normal_log_density(2.0, 1.0, 2.0)
        + 2f64.ln()
        + mixed
        + normal_log_density(2.0, 2.0, 5.0)
        + normal_log_density(0.0, 1.0, 2.0);
    assert_nearly_equal(
        evaluate_logp(
            model,
            Point::new()
                .with("a", 2)
                .with("b", 2)
                .with("c", 2)
                .with("d", 2),
        ),
        expected,
    );
}

#[test]
fn groups_label_plates_and_gather_rows() -> Result<()> {
    let county = Groups::new(["Cook", "Aitkin", "Cook"]);
    let term = Labels::new(["level", "slope"]);
    let model = model! {
        w[county, term] ~ Flat();
        level := 2 * w[.., "level"];
        potential p = sum(level[county] * [1, 10, 100]) + w[1, 1];
    }?;
    assert_eq!(
        model.shape("level").unwrap().labels(0),
        Some(county.levels())
    );
    assert_nearly_equal(
        model.logp(&Point::new().with("w", [[1, 2], [3, 4]]))?,
        6.0 + 20.0 + 600.0 + 4.0,
    );
    Ok(())
}

#[test]
fn discrete_latent_may_be_an_index() -> Result<()> {
    let w = [[1, 2, 3], [40, 50, 60]];
    let model = model! {
        i ~ Bernoulli(0.5);
        j[2] ~ DiscreteUniform(0, 2);
        potential p = sum(w[i]) + sum(w[.., j] * [[1, 0], [0, 100]]) + w[i, j[0]] + [7, 8][i];
    }?;
    let actual = model.logp(&Point::new().with("i", 1).with("j", [2, 0]))?;
    assert_nearly_equal(actual, -18f64.ln() + 150.0 + 3.0 + 4000.0 + 60.0 + 8.0);
    Ok(())
}

#[test]
fn submodels_are_reused_under_prefixes() -> Result<()> {
    fn effect(builder: &mut ModelBuilder, groups: Groups, scale: Expr) -> Expr {
        let sd = builder.latent("sd", HalfNormal(scale));
        (sd * builder.latent_over("z", &groups, Normal(0, 1))).at(&groups)
    }
    let school = Groups::new(["b", "a", "b"]);
    let year = Groups::new([10, 9, 9]);
    let y = [1, 2, 3];
    let model = model! {
        part by_school = effect(school, 1);
        part by_year = effect(year, 1/2);
        y ~ Normal(by_school + by_year, 1) observed;
    }?;
    assert!(model.names().eq([
        "by_school.sd",
        "by_school.z",
        "by_year.sd",
        "by_year.z",
        "y"
    ]));
    assert_eq!(
        model
            .shape("by_year.z")
            .unwrap()
            .labels(0)
            .unwrap()
            .as_slice(),
        ["9", "10"]
    );
    Ok(())
}

#[test]
fn macro_expands_to_a_hygienic_expression() -> std::result::Result<(), Box<dyn std::error::Error>> {
    macro_rules! shifted {
        ($name:ident, $center:expr, $data:expr) => {
            priory::model! { $name ~ Normal($center * 2, 1); y ~ Normal($name, 1) observed($data) }
        };
    }
    fn require_thread_safe(model: Model) -> impl Send + Sync + Clone + 'static {
        model
    }
    let builder = vec![6.0];
    assert_nearly_equal(
        evaluate_logp(shifted!(m, 1 + 2, &builder), Point::new().with("m", 6)),
        2.0 * normal_log_density(0.0, 0.0, 1.0),
    );
    require_thread_safe(model! { a ~ Normal("1.5".parse::<f64>()?, builder) }?);
    assert_eq!(builder, [6.0]);
    Ok(())
}

#[test]
fn deep_expression_does_not_overflow_the_stack() -> Result<()> {
    let mut builder = Model::builder();
    let mut level = builder.latent("start", Normal(0, 1));
    for _ in 0..50_000 {
        level = level + 1;
    }
    builder.observed("y", Normal(level, 1), 50_000);
    assert!(builder.build()?.to_dot().contains("\"start\" -> \"y\""));
    Ok(())
}
