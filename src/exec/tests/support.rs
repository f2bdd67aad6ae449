//! The reference evaluator and the assertions that the differential tests share.

use std::fmt::Debug;

use fearless_simd::Level;
use proptest::prelude::*;
use proptest::strategy::NoShrink;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rand::RngExt;
use rustc_hash::FxHashMap;

use crate::expr::{Expr, ExprLowering, NodeKey, Shape};
use crate::ir::{Graph, NodeId, evaluate_op};
use crate::math::Rng;

const FINITE_DIFFERENCE_STEP: f64 = 1e-5;

/// Runs `check`, which panics on failure, on `case_count` values of `strategy`, and reports the
/// smallest failing value. The values are the same in every run.
#[track_caller]
pub(crate) fn check_property<S: Strategy>(case_count: u32, strategy: S, check: impl Fn(S::Value)) {
    let mut runner = TestRunner::new(Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        max_shrink_iters: 2000,
        ..Config::default()
    });
    let result = runner.run(&strategy, |value| {
        check(value);
        Ok(())
    });
    if let Err(error) = result {
        panic!("{error}");
    }
}

/// Seeds for data. They do not shrink, because a smaller seed does not give simpler data.
pub(crate) fn seeds() -> NoShrink<impl Strategy<Value = u64>> {
    any::<u64>().no_shrink()
}

/// Defines a fieldless enum whose `strategy` picks any variant, and shrinks towards the first.
macro_rules! arbitrary_enum {
    ($(#[$attribute:meta])* enum $name:ident { $($variant:ident,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug)]
        enum $name { $($variant,)* }

        impl $name {
            fn strategy() -> impl proptest::strategy::Strategy<Value = Self> {
                proptest::sample::select(&[$(Self::$variant,)*])
            }
        }
    };
}
pub(crate) use arbitrary_enum;

/// Evaluates `expr` node by node, with no rewrite. `point` is the concatenated values of `inputs`.
pub(crate) fn evaluate_reference(expr: &Expr, inputs: &[Expr], mut point: &[f64]) -> Vec<f64> {
    let mut values: FxHashMap<NodeKey, Vec<f64>> = FxHashMap::default();
    for input in inputs {
        values.insert(
            input.key(),
            point.split_off(..input.size()).unwrap().to_vec(),
        );
    }
    for node in Expr::post_order([expr], |node| !values.contains_key(&node.key())) {
        let args: Vec<&[f64]> = node.args().iter().map(|arg| &*values[&arg.key()]).collect();
        let mut out = vec![0.0; node.size()];
        if !out.is_empty() {
            evaluate_op(node.op().unwrap(), &args, &mut out, &mut Vec::new());
        }
        values.insert(node.key(), out);
    }
    values.remove(&expr.key()).unwrap()
}

/// An expression in a graph of its own.
pub(crate) struct ImportedExpr {
    pub graph: Graph,
    pub inputs: Vec<NodeId>,
    pub output: NodeId,
}

pub(crate) fn import_expr(expr: &Expr, inputs: &[Expr]) -> ImportedExpr {
    let mut importer = ExprLowering::new();
    let inputs = inputs
        .iter()
        .map(|input| importer.bind_new_variable(input))
        .collect();
    let output = importer.lower(expr).unwrap();
    ImportedExpr {
        graph: importer.graph,
        inputs,
        output,
    }
}

/// The SIMD levels that this CPU supports.
pub(crate) fn list_simd_levels() -> Vec<Level> {
    let best = Level::new();
    let mut levels = vec![best, Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    {
        levels.extend(best.as_sse4_2().map(Level::Sse4_2));
        levels.extend(best.as_avx2().map(Level::Avx2));
    }
    levels
}

/// `tolerance` is relative to `expected`, or absolute if that is less than 1 in magnitude.
#[track_caller]
pub(crate) fn assert_close(actual: f64, expected: f64, tolerance: f64, context: impl Debug) {
    let is_close = (actual - expected).abs() <= tolerance * expected.abs().max(1.0);
    assert!(
        is_close || actual == expected || (actual.is_nan() && expected.is_nan()),
        "expected {expected}, got {actual}: {context:?}"
    );
}

/// The partial derivative of `function` in `coordinate`, by a fourth-order central difference.
pub(crate) fn finite_difference(
    mut function: impl FnMut(&[f64]) -> f64,
    point: &[f64],
    coordinate: usize,
) -> f64 {
    let mut evaluate = |step_count: f64| {
        let mut perturbed = point.to_vec();
        perturbed[coordinate] += step_count * FINITE_DIFFERENCE_STEP;
        function(&perturbed)
    };
    let near_difference = evaluate(1.0) - evaluate(-1.0);
    let far_difference = evaluate(2.0) - evaluate(-2.0);
    (8.0 * near_difference - far_difference) / (12.0 * FINITE_DIFFERENCE_STEP)
}

/// `count` values from -1.5 to 1.5.
pub(crate) fn draw_uniforms(rng: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| rng.random_range(-1.5..1.5)).collect()
}

pub(crate) fn draw_constant(rng: &mut Rng, dims: &[usize]) -> Expr {
    let shape = Shape::new(dims);
    Expr::constant(draw_uniforms(rng, shape.size()), shape)
}

/// A scalar variable, followed by a vector variable of each of `lengths`.
pub(crate) fn declare_variables(lengths: &[usize]) -> Vec<Expr> {
    let mut variables = vec![Expr::variable(Shape::default())];
    variables.extend(
        lengths
            .iter()
            .map(|&len| Expr::variable(Shape::new(&[len]))),
    );
    variables
}
