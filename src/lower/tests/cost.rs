//! The passes reduce the estimated cost of a gradient as they are meant to.

use std::iter::zip;

use super::{compile_joint_density, latent_variables, lower_model};
use crate::exec::tests::support::{assert_close, draw_uniforms, evaluate_reference};
use crate::lower::Parameterization;
use crate::math::stream;
use crate::prelude::*;

fn estimate_gradient_cost(model: &Model, parameterization: Parameterization) -> f64 {
    let density = compile_joint_density(&lower_model(model, parameterization));
    density.gradient_function().unwrap().cost()
}

#[test]
fn linear_model_cost_is_independent_of_row_count() {
    let estimate_cost = |row_count: usize| {
        let rng = &mut stream(1, 0);
        let x = draw_uniforms(rng, row_count);
        let y = draw_uniforms(rng, row_count);
        let group: Vec<usize> = (0..row_count).map(|row| row % 7).collect();
        let model = crate::model! {
            a[7] ~ Normal(0, 1);
            b ~ Normal(0, 1);
            s ~ HalfNormal(1);
            y ~ Normal(a[group] + b * x, s) observed
        };
        estimate_gradient_cost(&model.unwrap(), Parameterization::Unconstrained)
    };
    assert_eq!(estimate_cost(100), estimate_cost(10_000));
}

#[test]
fn scalar_statements_cost_about_as_much_as_one_vector_statement() {
    let y = draw_uniforms(&mut stream(0, 3), 500);
    let vector_model = crate::model! {
        mu ~ Normal(0, 5);
        x[500] ~ Normal(mu, 1);
        y ~ StudentT(4, x, 0.5) observed
    };
    let mut builder = Model::builder();
    let mu = builder.latent("mu", Normal(0, 5));
    for (index, &y) in y.iter().enumerate() {
        let x = builder.latent(format!("x{index}"), Normal(&mu, 1));
        builder.observed(format!("y{index}"), StudentT(4, x, 0.5), y);
    }
    let vector_cost = estimate_gradient_cost(&vector_model.unwrap(), Parameterization::Adaptive);
    let scalar_cost = estimate_gradient_cost(&builder.build().unwrap(), Parameterization::Adaptive);
    assert!(
        scalar_cost < 2.0 * vector_cost,
        "{scalar_cost} against {vector_cost}"
    );
}

#[test]
fn fallback_is_evaluated_where_needed_and_costs_little_elsewhere() {
    let y: Vec<f64> = draw_uniforms(&mut stream(0, 5), 500)
        .iter()
        .map(|x| 1.0 + 1e-6 * x)
        .collect();
    let build_model = |shape: fn(Expr) -> Expr| {
        let model = crate::model! {
            a ~ HalfFlat();
            r ~ HalfFlat();
            y ~ Gamma(shape(a), r * y) observed
        };
        model.unwrap()
    };
    let model = build_model(|a| a);
    let log_likelihood = sum(&model.terms()[2].log_density);
    let lowered = lower_model(&model, Parameterization::Constrained);
    let mut joint = compile_joint_density(&lowered);
    let mut rate_conditional = lowered.compile_density(&[1], &lowered.log_density_terms(true));
    let magnitudes = [2.0, 1e12, 30.0, 9999.0, 10_001.0, 1e9, 0.1, 1e12];
    for (magnitude, batch_value) in zip(
        magnitudes,
        joint.log_density_batch(&[magnitudes; 2]).unwrap(),
    ) {
        let point = [magnitude; 2];
        let expected = evaluate_reference(&log_likelihood, &latent_variables(&model), &point)[0];
        rate_conditional.set_fixed_inputs(&point);
        for actual in [
            joint.log_density(&point),
            joint
                .log_density_and_gradient(&point, &mut [0.0; 2])
                .unwrap(),
            batch_value,
            rate_conditional.log_density(&[magnitude]),
        ] {
            assert_close(actual, expected, 1e-9, magnitude);
        }
    }
    // Interval analysis removes the branch for a large shape from this model altogether.
    let bounded_model = build_model(|a| min(a, 100));
    let cost = estimate_gradient_cost(&model, Parameterization::Constrained);
    let bounded_cost = estimate_gradient_cost(&bounded_model, Parameterization::Constrained);
    assert!(cost < 1.2 * bounded_cost, "{cost} against {bounded_cost}");
}

/// If it did, the cost of a sweep over the discrete latents would be quadratic.
#[test]
fn series_centering_does_not_depend_on_discrete_latents() {
    let y = draw_uniforms(&mut stream(0, 4), 30);
    let model = crate::model! {
        x[30] ~ GaussianRandomWalk(0, 1);
        k[30] ~ Bernoulli(0.1);
        y ~ Normal(x + 3 * k, 1) observed
    };
    let model = model.unwrap();
    let mut lowered = lower_model(&model, Parameterization::Adaptive);
    let mut series = lowered
        .compile_values(&[&model.latents()[0].variable])
        .unwrap()
        .create_evaluator();
    series.set_fixed_inputs(&[1.0; 60]);
    let mut evaluate_series = |k: f64| series.run(&[[0.5; 30], [k; 30]].concat()).to_vec();
    assert_eq!(evaluate_series(0.0), evaluate_series(1.0));
}
