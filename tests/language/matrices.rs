//! Factorizations, linear solves and covariance functions, against nalgebra, closed forms and
//! finite differences.

use nalgebra::DMatrix;
use priory::prelude::*;

use crate::assert_values;

/// Matrix sizes below and above each block width.
const SIZES: [usize; 7] = [1, 2, 7, 8, 11, 33, 59];

fn test_matrix(rows: usize, columns: usize) -> DMatrix<f64> {
    DMatrix::from_fn(rows, columns, |i, j| {
        ((i * i + 7 * j + 3 * i * j * j + 1) as f64).sin()
    })
}

fn positive_definite_matrix(size: usize) -> DMatrix<f64> {
    test_matrix(size, size) * test_matrix(size, size).transpose() + DMatrix::identity(size, size)
}

#[track_caller]
fn assert_matrix(actual: Expr, expected: DMatrix<f64>) {
    assert_values(
        actual,
        &[expected.nrows(), expected.ncols()],
        expected.transpose().as_slice(),
    );
}

/// Compares the gradient of a weighted sum of `function` with central differences, along several
/// directions.
#[track_caller]
fn assert_gradient(input: &DMatrix<f64>, function: impl Fn(Expr) -> Expr) {
    let mut builder = Model::builder();
    let value = function(builder.latent_over("x", input.shape(), Flat()));
    let weights = test_matrix(value.size(), 1);
    builder.potential("p", dot(reshape(value, weights.len()), weights.as_slice()));
    let mut density = builder.build().unwrap().log_density().unwrap();
    let point = input.transpose();
    let mut gradient = vec![0.0; input.len()];
    density
        .log_density_and_gradient(point.as_slice(), &mut gradient)
        .unwrap();
    for direction in test_matrix(input.len(), 3).column_iter() {
        let mut evaluate_at_offset = |step: f64| {
            density.log_density(&Vec::from_iter(
                point.iter().zip(&direction).map(|(x, d)| x + step * d),
            ))
        };
        let expected = (evaluate_at_offset(1e-6) - evaluate_at_offset(-1e-6)) / 2e-6;
        let actual: f64 = gradient.iter().zip(&direction).map(|(g, d)| g * d).sum();
        assert!(
            (actual - expected).abs() < 1e-6 * expected.abs().max(1.0),
            "{actual} is not {expected}"
        );
    }
}

#[test]
fn factorizations_and_solves_match_nalgebra() {
    for size in SIZES {
        let lower = positive_definite_matrix(size).cholesky().unwrap().unpack();
        assert_matrix(cholesky(positive_definite_matrix(size)), lower.clone());
        // Reversing the rows forces pivoting.
        let general = DMatrix::from_fn(size, size, |i, j| lower[(size - 1 - i, j)]);
        for b in [1, 3, 43].map(|columns| test_matrix(size, columns)) {
            assert_matrix(dot(&general, &b), &general * &b);
            assert_matrix(
                solve_lower(&lower, &b),
                lower.solve_lower_triangular(&b).unwrap(),
            );
            assert_matrix(solve(&general, &b), general.clone().lu().solve(&b).unwrap());
        }
    }
}

#[test]
fn factorization_and_solve_gradients_match_finite_differences() {
    for size in SIZES {
        assert_gradient(&positive_definite_matrix(size), |a| {
            cholesky((&a + transpose(&a)) / 2)
        });
        let lower = positive_definite_matrix(size).cholesky().unwrap().unpack();
        for b in [1, 11].map(|columns| test_matrix(size, columns)) {
            assert_gradient(&lower, |a| solve_lower(a, &b));
            assert_gradient(&b, |b| solve_lower(&lower, b));
            assert_gradient(&lower.transpose(), |a| solve(a, &b));
            assert_gradient(&b, |b| solve(&lower, b));
        }
    }
}

#[test]
fn indefinite_asymmetric_or_singular_matrix_gives_nan() {
    for failed in [
        cholesky([[1, 2], [2, 1]]),
        cholesky([[2, 0], [1, 2]]),
        solve([[1, 2], [2, 4]], [1, 1]),
    ] {
        assert!(failed.values().unwrap().iter().all(|value| value.is_nan()));
    }
}

#[test]
fn covariance_functions_match_closed_forms() {
    type Covariance = fn(Expr, f64, Expr) -> Expr;
    type Correlation = fn(f64) -> f64;
    let cases: [(Covariance, Correlation); 3] = [
        (exp_quad_cov, |r| (-0.5 * r * r).exp()),
        (matern32_cov, |r| {
            (1.0 + 3f64.sqrt() * r) * (-3f64.sqrt() * r).exp()
        }),
        (matern52_cov, |r| {
            (1.0 + 5f64.sqrt() * r + 5.0 * r * r / 3.0) * (-5f64.sqrt() * r).exp()
        }),
    ];
    // The repeated point puts a distance of 0 off the diagonal.
    let x: [[f64; 2]; 4] = [[0.0, 1.0], [2.0, -1.0], [0.0, 1.0], [3.0, 0.5]];
    let distance = |i: usize, j: usize, column: usize| (x[i][column] - x[j][column]).abs();
    let first_column = x.map(|row| row[0]);
    for (covariance, correlation) in cases {
        let expected = |r: &dyn Fn(usize, usize) -> f64| {
            DMatrix::from_fn(4, 4, |i, j| 9.0 * correlation(r(i, j)))
        };
        assert_matrix(
            covariance(first_column.into(), 3.0, 2.into()),
            expected(&|i, j| distance(i, j, 0) / 2.0),
        );
        assert_matrix(
            covariance(x.into(), 3.0, 2.into()),
            expected(&|i, j| distance(i, j, 0).hypot(distance(i, j, 1)) / 2.0),
        );
        assert_matrix(
            covariance(x.into(), 3.0, [2, 4].into()),
            expected(&|i, j| (distance(i, j, 0) / 2.0).hypot(distance(i, j, 1) / 4.0)),
        );
        assert_gradient(&DMatrix::from_row_slice(1, 2, &[1.5, 0.7]), |length| {
            covariance(x.into(), 3.0, length.at(0))
        });
        assert_gradient(&test_matrix(4, 2), |x| covariance(x, 3.0, 2.into()));
    }
    let sine_term = |i, j| (std::f64::consts::PI * distance(i, j, 0) / 5.0).sin();
    assert_matrix(
        periodic_cov(first_column, 3, 2, 5),
        DMatrix::from_fn(4, 4, |i, j| 9.0 * (-0.5 * sine_term(i, j).powi(2)).exp()),
    );
}
