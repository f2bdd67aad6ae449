//! Lowered log densities against the reference evaluator, on random models and graphs.

use std::iter::zip;

use nalgebra::DMatrix;

use super::random_model::RandomModel;
use super::{compile_joint_density, latent_variables, lower_model};
use crate::exec::tests::random_graph::RandomGraph;
use crate::exec::tests::support::{
    assert_close, check_property, declare_variables, draw_uniforms, evaluate_reference,
    finite_difference, import_expr, list_simd_levels,
};
use crate::expr::{Expr, sum};
use crate::lower::passes::BlockGraph;
use crate::lower::{CompiledDensity, LoweredModel, Parameterization};
use crate::math::stream;
use crate::model::{Model, Term};

fn sum_terms<'a>(terms: impl Iterator<Item = &'a Term>) -> Expr {
    terms.fold(Expr::scalar(0.0), |total, term| {
        total + sum(&term.log_density)
    })
}

/// The gradient of the joint log density by finite differences. For each latent, only the terms
/// that use it are evaluated, which saves most of the time.
fn estimate_reference_gradient(model: &Model, point: &[f64]) -> Vec<f64> {
    let inputs = latent_variables(model);
    let mut gradient = Vec::new();
    for input in &inputs {
        let conditional = sum_terms(model.terms().iter().filter(|term| {
            let nodes = Expr::post_order([&term.log_density], |_| true);
            nodes.iter().any(|node| node.key() == input.key())
        }));
        let reference = |point: &[f64]| evaluate_reference(&conditional, &inputs, point)[0];
        for _ in 0..input.size() {
            gradient.push(finite_difference(reference, point, gradient.len()));
        }
    }
    gradient
}

#[test]
fn passes_preserve_log_density_and_gradient() {
    check_property(200, RandomModel::strategy(), |description| {
        let model = description.build();
        let lowered = lower_model(&model, Parameterization::Constrained);
        let point: Vec<f64> = draw_uniforms(&mut stream(description.seed, 1), lowered.dimension())
            .iter()
            .map(|x| 0.5 + x.abs() / 2.0)
            .collect();
        let mut density = compile_joint_density(&lowered);
        let joint = sum_terms(model.terms().iter());
        let expected = evaluate_reference(&joint, &latent_variables(&model), &point)[0];
        assert_close(density.log_density(&point), expected, 1e-11, "value");
        let packs: Vec<_> = point.iter().map(|&x| [x; _]).collect();
        if let Some(batch_values) = density.log_density_batch(&packs) {
            assert_close(batch_values[5], expected, 1e-11, "batch");
        }

        let expected_gradient = estimate_reference_gradient(&model, &point);
        // The accuracy of a finite difference is limited by the rounding error of the value.
        let gradient_tolerance = 1e-9 * expected.abs().max(100.0);
        for level in list_simd_levels() {
            let mut evaluator = density
                .gradient_function()
                .unwrap()
                .create_evaluator_for(level);
            let outputs = evaluator.run(&point);
            assert_close(outputs[0], expected, 1e-11, level);
            for (index, (&actual, &expected)) in zip(&outputs[1..], &expected_gradient).enumerate()
            {
                assert_close(actual, expected, gradient_tolerance, (level, index));
            }
        }
    });
}

#[test]
fn splitting_a_sum_preserves_its_value() {
    check_property(200, RandomGraph::strategy(&[2, 3, 40]), |graph| {
        let inputs = declare_variables(&[3]);
        let scalar = graph.build(&inputs);
        let point = draw_uniforms(&mut stream(graph.seed, 0), 4);
        let imported = import_expr(&scalar, &inputs);
        let mut density = CompiledDensity::new(BlockGraph {
            graph: imported.graph,
            terms: vec![imported.output],
            active_inputs: imported.inputs,
            ..BlockGraph::default()
        });
        let expected = evaluate_reference(&scalar, &inputs, &point)[0];
        assert_close(density.log_density(&point), expected, 1e-11, "value");
    });
}

/// For any centering, the density of the coordinates is that of the values times the Jacobian
/// determinant of the map between them.
#[test]
fn change_of_centering_preserves_values_and_has_correct_jacobian() {
    check_property(40, RandomModel::strategy(), |description| {
        let model = description.build();
        let rng = &mut stream(description.seed, 1);
        // A likelihood can be so large that the Jacobian would be lost in its rounding error.
        let lower_priors = |parameterization| {
            let is_likelihood = |term: &Term| term.name.starts_with('y');
            LoweredModel::without_terms(&model, |_| parameterization, is_likelihood).unwrap()
        };
        let mut lowered = lower_priors(Parameterization::Adaptive);
        let dimension = lowered.dimension();
        let mut centering = lowered.compile_centering().unwrap().unwrap();
        let variables = latent_variables(&model);
        let variables: Vec<&Expr> = variables.iter().collect();
        let mut values = lowered
            .compile_values(&variables)
            .unwrap()
            .create_evaluator();

        let mut state = draw_uniforms(rng, dimension);
        state.resize(lowered.state_size(), 0.0);
        let expected_values = values.run(&state[..dimension]).to_vec();
        centering.convert_state(&mut state, &draw_uniforms(rng, lowered.state_size()));
        let (point, centering_parameters) = state.split_at(dimension);
        values.set_fixed_inputs(centering_parameters);
        for (index, (&actual, &expected)) in zip(values.run(point), &expected_values).enumerate() {
            assert_close(actual, expected, 1e-12, index);
        }

        let jacobian = DMatrix::from_fn(dimension, dimension, |row, column| {
            finite_difference(|point| values.run(point)[row], point, column)
        });
        let mut constrained_density =
            compile_joint_density(&lower_priors(Parameterization::Constrained));
        let mut density = compile_joint_density(&lowered);
        density.set_fixed_inputs(&state);
        let actual = density.log_density(point) - constrained_density.log_density(&expected_values);
        assert_close(
            actual,
            jacobian.determinant().abs().ln(),
            1e-7,
            "log Jacobian",
        );
    });
}
