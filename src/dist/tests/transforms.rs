//! Checks each transform: its result is in the support, it round-trips, and its log Jacobian
//! matches finite differences.

use nalgebra::DMatrix;

use super::{for_each_case, is_close, values, vector};
use crate::dist::{Flat, HalfFlat, Normal, Uniform};
use crate::exec::Function;
use crate::expr::axis_ops::last_axis_len;
use crate::expr::{Expr, Shape};
use crate::math::{stream, variates};
use crate::transform::Support;

fn check_transform(support: &Support, shape: &Shape, report: &mut dyn FnMut(String)) {
    let n = support.free_size(shape);
    let unconstrained = Expr::variable(if shape.is_scalar() {
        Shape::default()
    } else {
        Shape::new(&[n])
    });
    let (value, log_jacobian) = support.constrain(&unconstrained, shape);
    let mut map = Function::new(&[unconstrained], &[log_jacobian, value])
        .unwrap()
        .create_evaluator();
    let mut rng = stream(4, 0);
    let point: Vec<f64> = (0..n).map(|_| variates::normal(&mut rng)).collect();
    let mapped = map.run(&point).to_vec();
    let value = Expr::constant(&mapped[1..], shape.clone());
    if values(&support.contains(&value)).contains(&0.0) {
        report(format!(
            "{:?} is not in {}",
            &mapped[1..],
            support.describe()
        ));
    }
    let round_trip = values(&support.unconstrain(&value));
    if round_trip.len() != n
        || !round_trip
            .iter()
            .zip(&point)
            .all(|(&actual, &expected)| is_close(actual, expected, 1e-9))
    {
        report(format!("{point:?} round-trips to {round_trip:?}"));
    }
    // The elements with respect to which the density is defined. A zero-sum density is defined on
    // the hyperplane itself.
    let row_len = last_axis_len(shape);
    let is_independent = |index: &usize| match support {
        Support::Simplex => index % row_len + 1 < row_len,
        Support::CorrelationCholesky => index % row_len < index / row_len % row_len,
        _ => true,
    };
    let rows: Vec<usize> = (0..shape.size()).filter(is_independent).collect();
    let jacobian = DMatrix::from_fn(rows.len(), n, |row, column| {
        let mut evaluate_shifted = |step: f64| {
            let mut shifted = point.clone();
            shifted[column] += step;
            map.run(&shifted)[1 + rows[row]]
        };
        (evaluate_shifted(1e-5) - evaluate_shifted(-1e-5)) / 2e-5
    });
    let log_determinant = if n == 0 {
        0.0
    } else {
        jacobian
            .singular_values()
            .iter()
            .map(|value| value.ln())
            .sum()
    };
    if !is_close(mapped[0], log_determinant, 1e-7) {
        report(format!(
            "the log Jacobian of shape {shape} is {}, expected {log_determinant}",
            mapped[0]
        ));
    }
}

#[test]
fn transform_is_correct_for_every_distribution() {
    for_each_case(|case, report| {
        let support = case.dist().support();
        let shape = case.points[0].x.shape();
        if case.is_typical && !support.is_discrete() {
            check_transform(&support, shape, report);
            check_transform(&support, &Shape::new(&[2]).append_axes(shape), report);
        }
    });
}

#[test]
fn transform_is_correct_for_every_bound_and_length() {
    let inf = f64::INFINITY;
    let mixed = Normal(0.0, 1.0).truncated(
        vector(&[-inf, 0.0, -inf, 1.0]),
        vector(&[inf, inf, 3.0, 2.0]),
    );
    let mut supports = vec![
        (mixed.support(), vec![4]),
        (mixed.ordered().support(), vec![4]),
        (mixed.ordered().support(), vec![2, 4]),
    ];
    for n in [1, 2, 3, 7] {
        let ordered = [
            Flat(),
            HalfFlat(),
            Flat().truncated(-inf, 2.0),
            Uniform(-1.0, 3.0),
        ]
        .map(|dist| dist.ordered().support());
        for support in ordered
            .into_iter()
            .chain([Support::Simplex, Support::ZeroSum])
        {
            supports.extend([(support.clone(), vec![n]), (support, vec![2, n])]);
        }
        supports.push((Support::CorrelationCholesky, vec![n.min(5); 2]));
    }
    for (support, dims) in supports {
        check_transform(&support, &Shape::new(&dims), &mut |failure| {
            panic!("{support:?} of {dims:?}: {failure}")
        });
    }
}
