//! Models with only discrete latents, whose posteriors are computed by enumeration.

use priory::ErrorKind;
use priory::prelude::*;

use crate::{assert_mean, assert_mean_and_variance, color_counts, sample_model};

/// Checks the mean of every element of `z`, and of every pairwise product, against enumeration of
/// all states. `z` has `element_count` elements, each in `0..value_count`.
#[track_caller]
fn assert_matches_enumeration(model: &Model, element_count: usize, value_count: usize) -> Trace {
    let decode_state = |state_index: usize| {
        (0..element_count)
            .map(|index| (state_index / value_count.pow(index as u32) % value_count) as f64)
            .collect::<Vec<_>>()
    };
    let with_weight = |z: Vec<f64>| (model.logp(&Point::new().with("z", &z)).unwrap().exp(), z);
    let states: Vec<(f64, Vec<f64>)> = (0..value_count.pow(element_count as u32))
        .map(decode_state)
        .map(with_weight)
        .collect();
    let expectation = |f: &dyn Fn(&[f64]) -> f64| {
        states.iter().map(|(weight, z)| weight * f(z)).sum::<f64>()
            / states.iter().map(|state| state.0).sum::<f64>()
    };
    let trace = model.sampler().seed(1).draws(2000).run().unwrap();
    for i in 0..element_count {
        assert_mean(&trace, &format!("z[{i}]"), expectation(&|z| z[i]));
        for j in 0..i {
            let products = trace.reduce("product", "z", |z| z[i] * z[j]).unwrap();
            assert_mean(&products, "product", expectation(&|z| z[i] * z[j]));
        }
    }
    trace
}

#[test]
fn bernoulli_latents_are_independent_within_each_chain() {
    let trace =
        sample_model(&model! { a ~ Bernoulli(0.5); b ~ Bernoulli(0.5); total := a + b }.unwrap());
    for chain in trace.draws("total").unwrap().chains() {
        for (total, expected) in [(0.0, 0.25), (1.0, 0.5), (2.0, 0.25_f64)] {
            let actual = chain.iter().filter(|&&draw| draw == total).count() as f64 / 1000.0;
            assert!(
                (actual - expected).abs() < 4.0 * (expected * (1.0 - expected) / 1000.0).sqrt(),
                "{total}: {actual}"
            );
        }
    }
    assert!(trace.warnings().is_empty());
}

#[test]
fn independent_indicators_share_one_color() {
    let y = [0.2, 1.4, 2.2, -0.3];
    let centers = [0.0, 1.0, 2.0];
    let model =
        model! { z[4] ~ Categorical([0.2, 0.3, 0.5]); y ~ Normal(centers[z], 1) observed }.unwrap();
    assert_eq!(
        color_counts(&assert_matches_enumeration(&model, 4, 3)),
        [1.0]
    );
}

#[test]
fn nearest_neighbor_chain_needs_two_colors() {
    let y = [0.9, 0.1, 0.4, 1.2, -0.2];
    let model = model! {
        z[5] ~ Bernoulli(0.4);
        potential bonds = 1.5 * sum(equal(z[1..], z[..4]));
        y ~ Normal(z, 1) observed
    };
    assert_eq!(
        color_counts(&assert_matches_enumeration(&model.unwrap(), 5, 2)),
        [2.0]
    );
}

#[test]
fn state_dependent_transition_matrix_needs_two_colors() {
    let transition = Expr::from([[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.3, 0.1, 0.6]]);
    let model = model! {
        z[4] ~ DiscreteUniform(0, 2);
        potential steps = logp(Categorical(transition[z[..3]]), z[1..]);
    };
    assert_eq!(
        color_counts(&assert_matches_enumeration(&model.unwrap(), 4, 3)),
        [2.0]
    );
}

#[test]
fn elements_that_share_a_term_get_different_colors() {
    let x = [
        [1.0, 0.9, 0.2, 0.0],
        [0.8, 1.0, 0.1, 0.5],
        [0.3, 0.2, 1.0, 0.9],
    ];
    let y = [1.1, 1.2, 0.9];
    let models = [
        model! { z[4] ~ Bernoulli(0.5); y ~ Normal(dot(x, z), 0.7) observed },
        model! { z[4] ~ Bernoulli(0.5); y ~ Normal(sum(z), 1.2) observed },
        model! { z[4] ~ Bernoulli(0.5); y ~ Normal(cumsum(z)[1..], 1) observed },
        model! {
            z[4] ~ Bernoulli(0.5);
            y ~ Normal(z[z[1..] + [0, 1, 2]] + z[3] + z[0], 1) observed
        },
        model! {
            z[4] ~ Bernoulli(0.5);
            potential crowding = -square(sum(z * [1, 2, 1, 1]) - 2) / 3
        },
    ];
    for model in models {
        assert!(color_counts(&assert_matches_enumeration(&model.unwrap(), 4, 2))[0] >= 3.0);
    }
}

#[test]
fn elements_may_have_different_bounds() {
    let y = [1.0, 0.0, 2.5];
    let model = model! { z ~ Binomial([1, 3, 4], 0.4); y ~ Normal(z, 1) observed }.unwrap();
    assert_matches_enumeration(&model, 3, 5);
}

#[test]
fn scalar_statements_share_colors() {
    let mut builder = Model::builder();
    let mut state = builder.latent("z0", Bernoulli(0.9));
    for step in 1..200 {
        state = builder.latent(format!("z{step}"), Bernoulli(select(&state, 0.7, 0.2)));
    }
    let trace = sample_model(&builder.build().unwrap());
    assert_eq!(color_counts(&trace), [2.0]);
    // The distance of P(z = 1) from 0.4 halves at each step.
    for step in [0, 1, 2, 199] {
        assert_mean(&trace, &format!("z{step}"), 0.4 + 0.5 * 0.5_f64.powi(step));
    }
}

#[test]
fn step_size_adapts_per_element() {
    let rates = [0.3, 40.0, 1e9];
    let trace = sample_model(
        &model! { k ~ Poisson(rates); wide ~ DiscreteUniform(-1000000, 1000000) }.unwrap(),
    );
    for (index, rate) in rates.into_iter().enumerate() {
        assert_mean_and_variance(&trace, &format!("k[{index}]"), rate, rate.sqrt());
    }
    assert_mean_and_variance(&trace, "wide", 0.0, 1e6 / 3f64.sqrt());
}

#[test]
fn integer_latent_reaches_narrow_mode_in_wide_prior() {
    let model = model! { k ~ DiscreteUniform(0, 1e12); y ~ Normal(k, 20) observed(3e11) }.unwrap();
    assert_mean_and_variance(&sample_model(&model), "k", 3e11, 20.0);
}

#[test]
fn discrete_bound_may_depend_on_another_latent() {
    // A binomially thinned Poisson count is Poisson.
    let trace = sample_model(&model! { n ~ Poisson(6); k ~ Binomial(n, 0.3) }.unwrap());
    assert_mean_and_variance(&trace, "n", 6.0, 6f64.sqrt());
    assert_mean_and_variance(&trace, "k", 1.8, 1.8f64.sqrt());
    assert_eq!(trace.probability(["k", "n"], |[k, n]| k <= n).unwrap(), 1.0);
}

#[test]
fn observations_may_bound_an_integer_latent() {
    let seen = [0, 30, 3];
    let trace =
        sample_model(&model! { n[3] ~ Poisson(10); seen ~ Binomial(n, 0.5) observed }.unwrap());
    for (index, seen) in seen.into_iter().enumerate() {
        assert_mean_and_variance(
            &trace,
            &format!("n[{index}]"),
            f64::from(seen) + 5.0,
            5f64.sqrt(),
        );
    }
}

#[test]
fn multinomial_rows_preserve_their_totals() {
    let totals = [5.0, 100_000.0];
    let p = [0.1, 0.6, 0.3];
    let trace = sample_model(&model! { k[2, 3] ~ Multinomial(totals, p) }.unwrap());
    for (row, n) in totals.into_iter().enumerate() {
        let names = [0, 1, 2].map(|column| format!("k[{row}, {column}]"));
        for (name, p) in names.iter().zip(p) {
            assert_mean_and_variance(&trace, name, n * p, (n * p * (1.0 - p)).sqrt());
        }
        assert_eq!(
            trace
                .probability(names.each_ref().map(String::as_str), |[a, b, c]| a + b + c
                    == n)
                .unwrap(),
            1.0
        );
    }
}

#[test]
fn unsupported_discrete_updates_are_rejected() {
    let error = model! { n ~ Poisson(5); k ~ Multinomial(n, [0.5, 0.5]) }
        .unwrap()
        .sample()
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.variable()),
        (ErrorKind::Unsupported, Some("k"))
    );
    let model = model! { k ~ Poisson(5); x ~ Normal(k, 1) }.unwrap();
    let error = model
        .sampler()
        .block(["k"], Nuts::default())
        .run()
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.variable()),
        (ErrorKind::Settings, Some("k"))
    );
}

#[test]
fn black_box_is_called_only_within_support() {
    let log_penalty = |counts: &[f64]| {
        assert!(counts[1] <= counts[0], "{counts:?}");
        (counts[1] - counts[0]) * 2f64.ln()
    };
    let model = model! {
        n ~ Poisson(6);
        k ~ Binomial(n, 0.5);
        potential halving = black_box({ log_penalty }, [n, k])
    };
    // `k` and `n - k` are independent Poisson counts, and the potential halves the rate of the
    // second.
    let trace = sample_model(&model.unwrap());
    assert_mean(&trace, "k", 3.0);
    assert_mean(&trace, "n", 4.5);
}
