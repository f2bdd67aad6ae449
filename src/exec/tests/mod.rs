//! Differential tests of compiled programs against the reference evaluator.

pub(crate) mod random_graph;
pub(crate) mod support;

use std::iter::zip;
use std::slice;

use proptest::prelude::{Strategy, prop_oneof};
use rand::RngExt;
use random_graph::{RandomGraph, mat_mul};
use support::{
    ImportedExpr, assert_close, check_property, declare_variables, draw_constant, draw_uniforms,
    evaluate_reference, finite_difference, import_expr, list_simd_levels,
};

use super::{Function, Inputs, Layout};
use crate::expr::*;
use crate::ir::{Func, NodeId};
use crate::math::simd::LANES;
use crate::math::{Rng, stream};

/// The lane of a batch whose outputs are compared with those for a single point.
const CHECKED_LANE: usize = 3;

fn compile_outputs(imported: &mut ImportedExpr, outputs: &[NodeId], layout: Layout) -> Function {
    let inputs = Inputs {
        active: &imported.inputs,
        fixed: &[],
    };
    Function::compile(&mut imported.graph, inputs, outputs, layout)
}

fn compile_batch(expr: &Expr, inputs: &[Expr]) -> Function {
    let mut imported = import_expr(expr, inputs);
    let outputs = [imported.output];
    compile_outputs(&mut imported, &outputs, Layout::Batch)
}

fn evaluate_once(function: &Function, point: &[f64]) -> Vec<f64> {
    function.create_evaluator().run(point).to_vec()
}

/// Checks the value and the gradient of `scalar` in both layouts and at every SIMD level.
fn check_value_and_gradient(
    scalar: &Expr,
    inputs: &[Expr],
    rng: &mut Rng,
    gradient_tolerance: f64,
) {
    let mut imported = import_expr(scalar, inputs);
    let (value, gradient) = imported
        .graph
        .value_and_gradient(imported.output, &imported.inputs)
        .unwrap();
    let outputs = [&[imported.output, value], &*gradient].concat();
    let single = compile_outputs(&mut imported, &outputs, Layout::Single);
    let batch = compile_outputs(&mut imported, &outputs, Layout::Batch);

    let dimension: usize = inputs.iter().map(Expr::size).sum();
    let points: Vec<Vec<f64>> = (0..LANES).map(|_| draw_uniforms(rng, dimension)).collect();
    let interleaved_points: Vec<f64> = (0..dimension * LANES)
        .map(|index| points[index % LANES][index / LANES])
        .collect();
    let point = &points[CHECKED_LANE];
    let reference = |point: &[f64]| evaluate_reference(scalar, inputs, point)[0];
    let expected_value = reference(point);
    let coordinates = [0, 1, dimension / 2, dimension - 1];
    let expected_partials = coordinates.map(|index| finite_difference(reference, point, index));
    for level in list_simd_levels() {
        let mut evaluator = single.create_evaluator_for(level);
        // An earlier run must leave nothing behind in the scratch memory.
        evaluator.run(&points[0]);
        let actual = evaluator.run(point);
        assert_close(actual[0], expected_value, 1e-11, level);
        assert_close(actual[1], expected_value, 1e-11, level);
        for (index, expected) in zip(coordinates, expected_partials) {
            assert_close(
                actual[2 + index],
                expected,
                gradient_tolerance,
                (level, index),
            );
        }
        let mut batch_evaluator = batch.create_evaluator_for(level);
        for (index, pack) in batch_evaluator
            .run(&interleaved_points)
            .chunks(LANES)
            .enumerate()
        {
            assert_close(pack[CHECKED_LANE], actual[index], 1e-10, (level, index));
        }
    }
}

#[test]
fn random_graphs_match_reference_value_and_gradient() {
    // Each graph comes with the lengths of its vector inputs: the first two of `lengths`, or all.
    let graphs_with_lengths = |lengths: &'static [usize]| {
        let input_lengths = proptest::sample::select(vec![&lengths[..2], lengths]);
        (input_lengths, RandomGraph::strategy(lengths)).boxed()
    };
    let strategy = prop_oneof![
        15 => graphs_with_lengths(&[1, 2, 8, 19]),
        4 => graphs_with_lengths(&[3, 70, 1100]),
        1 => graphs_with_lengths(&[5, 9000]),
    ];
    check_property(400, strategy, |(input_lengths, graph)| {
        let inputs = declare_variables(input_lengths);
        let rng = &mut stream(graph.seed, 0);
        check_value_and_gradient(&graph.build(&inputs), &inputs, rng, 1e-7);
    });
}

#[test]
fn simd_functions_match_scalar_functions() {
    use Func::*;
    let rng = &mut stream(1, 0);
    let mut points = vec![
        0.0, 1.0, -1.0, 2.0, 1e-320, 1e-300, 1e300, 709.0, -708.0, 800.0, -800.0,
    ];
    points.extend([f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    for index in 0..4000 {
        let sign = if index < 1000 { -1.0 } else { 1.0 };
        points.push(sign * 10f64.powf(rng.random_range(-12.0..2.8)));
    }
    let x = Expr::variable(Shape::new(&[points.len()]));
    for func in [
        Exp, ExpM1, Ln, Ln1p, Sigmoid, Softplus, Tanh, Logit, LnGamma, Digamma,
    ] {
        // The gamma functions have zeros, near which only the absolute error is small.
        let min_magnitude = match func {
            LnGamma | Digamma => 10.0,
            _ => 1e-300,
        };
        let function = Function::new(slice::from_ref(&x), &[Expr::map(func, &[&x])]).unwrap();
        for level in list_simd_levels() {
            for (&actual, &point) in zip(function.create_evaluator_for(level).run(&points), &points)
            {
                let expected = match func {
                    Tanh => point.tanh(),
                    _ => func.apply(&[point]),
                };
                let magnitude = if expected.is_finite() {
                    expected.abs().max(min_magnitude)
                } else {
                    1.0
                };
                assert_close(
                    actual / magnitude,
                    expected / magnitude,
                    2e-15,
                    (func, point, level),
                );
            }
        }
    }
}

#[test]
fn sums_of_logarithms_are_accurate_for_extreme_factors() {
    let x = Expr::variable(Shape::new(&[300]));
    let function = Function::new(slice::from_ref(&x), &[sum(ln(&x)), sum(ln_1p(&x))]).unwrap();
    let mut evaluator = function.create_evaluator();
    // Consecutive packs alternate between the two values.
    for values in [
        [1e-200, 1e-200],
        [1e200, 1e200],
        [1e-17, 1e-17],
        [1e-250, 1e250],
        [-0.5, -0.9],
        [0.0, 1.0],
    ] {
        let point: Vec<f64> = (0..300).map(|index| values[index / LANES % 2]).collect();
        let actual = evaluator.run(&point);
        assert_close(actual[0], point.iter().map(|x| x.ln()).sum(), 1e-12, values);
        let expected: f64 = point.iter().map(|x| x.ln_1p()).sum();
        assert_close(actual[1] / expected, 1.0, 1e-12, values);
    }
}

#[test]
fn discarded_nan_does_not_reach_gradient() {
    let x = Expr::variable(Shape::new(&[2]));
    for scalar in [
        sum(select(greater(&x, 0.0), sqrt(&x), 0.0)),
        sqrt(&x).gather([1], Shape::default()),
    ] {
        let function = Function::with_gradient(slice::from_ref(&x), &scalar).unwrap();
        assert_eq!(evaluate_once(&function, &[-1.0, 4.0]), [2.0, 0.0, 0.25]);
    }
}

#[test]
fn ode_matches_closed_form_and_finite_differences() {
    let inputs = declare_variables(&[2]);
    let times = [0.0, 0.5, 0.5, 4.0_f64];
    let options = OdeOptions {
        relative_tolerance: 1e-11,
        ..OdeOptions::default()
    };
    let signs = Expr::constant([1.0, -1.0], Shape::new(&[2]));
    let rhs = |t: Expr, y: Expr| y.gather([1, 0], Shape::new(&[2])) * &signs * &inputs[0] * t;
    let output_times = Expr::constant(times, Shape::new(&[4]));
    let solution = ode_with(options, &inputs[1], 0.0, output_times, rhs);
    let function = Function::new(&inputs, slice::from_ref(&solution)).unwrap();
    for (row, time) in zip(evaluate_once(&function, &[0.7, 0.0, 1.0]).chunks(2), times) {
        assert_close(row[0], (0.35 * time * time).sin(), 1e-9, time);
        assert_close(row[1], (0.35 * time * time).cos(), 1e-9, time);
    }
    let rng = &mut stream(2, 0);
    let scalar = sum(solution * draw_constant(rng, &[4, 2]));
    check_value_and_gradient(&scalar, &inputs, rng, 1e-6);
}

#[test]
fn diverging_ode_is_nan_only_in_its_own_lane() {
    let inputs = declare_variables(&[]);
    let times = Expr::constant([1.0], Shape::new(&[1]));
    let batch = compile_batch(&ode(&inputs[0], 0.0, times, |_, y| square(y)), &inputs);
    let initial_values = [0.5, 2.0, -1.0, f64::NAN, 0.0, 1e300, 0.25, 0.1];
    for (actual, initial) in zip(evaluate_once(&batch, &initial_values), initial_values) {
        let expected = if initial < 1.0 {
            initial / (1.0 - initial)
        } else {
            f64::NAN
        };
        assert_close(actual, expected, 1e-5, initial);
    }
}

#[test]
fn nested_scan_is_unrolled() {
    let rows = Expr::variable(Shape::new(&[2, 3]));
    let totals = scan(0.0, &rows, |total, row| sum(cumsum(row + total)));
    let function = Function::new(&[rows], &[totals]).unwrap();
    let actual = evaluate_once(&function, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    assert_eq!(actual, [10.0, 14.0 + 29.0 + 45.0]);
}

#[test]
fn deep_graph_does_not_overflow_stack() {
    let x = Expr::variable(Shape::default());
    let series = (0..50_000).fold(x.clone(), |partial_sum, _| partial_sum * 0.99999 + &x);
    let function = Function::with_gradient(&[x], &series).unwrap();
    let expected = (1.0 - 0.99999f64.powi(50_001)) / 1e-5;
    for actual in evaluate_once(&function, &[1.0]) {
        assert_close(actual, expected, 1e-9, "value and derivative");
    }
}

#[test]
fn matrix_too_large_to_pack_matches_reference() {
    let rng = &mut stream(2, 0);
    let inputs = declare_variables(&[19]);
    let product = mat_mul(
        &draw_constant(rng, &[56_001, 19]),
        &inputs[1],
        [56_001, 19, 1],
    );
    let scalar = sum(tanh(product + &inputs[0])) / 5e4;
    check_value_and_gradient(&scalar, &inputs, rng, 1e-7);
}

#[test]
fn long_scan_is_tiled() {
    let rng = &mut stream(3, 0);
    let inputs = declare_variables(&[2]);
    // The last tile has one element, in both layouts.
    let y = draw_constant(rng, &[40 * 512 + 1]);
    let linear = scan(&inputs[0], &y, |state, y| tanh(inputs[1].at(0)) * state + y);
    let nonlinear = scan(0.5, linear, |state, x| {
        sin(0.5 * state + x * inputs[1].at(1))
    });
    let scalar = sum(nonlinear) / 2e4;
    check_value_and_gradient(&scalar, &inputs, rng, 1e-7);
    let scratch_bytes = compile_batch(&scalar, &inputs).memory_size();
    assert!(
        scratch_bytes < 8 * y.size(),
        "{scratch_bytes} bytes of scratch"
    );
}
