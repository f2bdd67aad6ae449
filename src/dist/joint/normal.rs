//! The multivariate normal, multivariate Student-t and zero-sum normal distributions.

use std::f64::consts::PI;

use super::JointFamily;
use crate::dist::family::constructors;
use crate::dist::stable::{HALF_LN_TAU, ln_rising};
use crate::dist::{Dist, Parameter};
use crate::expr::axis_ops::{
    broadcast_rows, constant_from_fn, diagonals, event_at, last_axis_len, leading_axes, row_sums,
    tile,
};
use crate::expr::{
    Expr, Shape, cholesky, diag, less, ln, ln_1p, select, solve_lower, square, sum, transpose,
};
use crate::math::variates;
use crate::transform::{Support, all_of};
use crate::{Error, ErrorKind, Rng};

const MU: Parameter = Parameter::real("mu").vector();
const FACTOR: Parameter = Parameter::real("the Cholesky factor").matrix();

/// Applies `factorize` to each matrix in `matrices`, the argument `parameter` of `family`. Constant
/// data that are not positive definite give an error immediately.
#[track_caller]
fn factorize_batch(
    family: &str,
    parameter: &str,
    matrices: &Expr,
    factorize: fn(Expr) -> Expr,
) -> Expr {
    let batch_shape = leading_axes(matrices.shape(), 2);
    let factors = if batch_shape.is_scalar() {
        factorize(matrices.clone())
    } else {
        let factors: Vec<Expr> = (0..batch_shape.size())
            .map(|index| factorize(event_at(matrices, 2, index)))
            .collect();
        Expr::concatenate(
            &factors.iter().collect::<Vec<_>>(),
            matrices.shape().clone(),
        )
    };
    let factors = factors.fold_constants();
    if factors
        .literal()
        .is_some_and(|values| values.iter().any(|value| !value.is_finite()))
    {
        return Expr::failed(Error::new(
            ErrorKind::Parameter,
            format!("{family}: `{parameter}` must be symmetric and positive definite"),
        ));
    }
    factors
}

/// The lower Cholesky factor of the inverse of `precision`. Factorizing with both axes reversed
/// gives it without forming that inverse.
fn cholesky_of_inverse(precision: Expr) -> Expr {
    let reverse_axes = |x: &Expr| x.gather((0..x.size()).rev(), x.shape().clone());
    let identity = diag(constant_from_fn(
        &Shape::new(&[last_axis_len(precision.shape())]),
        |_| 1.0,
    ));
    solve_lower(
        transpose(reverse_axes(&cholesky(reverse_axes(&precision)))),
        identity,
    )
}

/// Calls `build` with the user's factor `chol`, and adds checks that it is lower triangular with a
/// positive diagonal. Its upper triangle would otherwise be ignored silently.
#[track_caller]
fn from_cholesky(chol: Expr, build: impl FnOnce(Expr) -> Dist) -> Dist {
    let shape = chol.shape();
    let n = last_axis_len(chol.shape());
    if chol.error().is_none() && !shape.dims().ends_with(&[n, n]) {
        return Dist::failed(Error::new(
            ErrorKind::Shape,
            format!("`chol` must be a square matrix, got shape {shape}"),
        ));
    }
    let upper_triangle = select(
        constant_from_fn(shape, |index| f64::from(index % n > index / n % n)),
        &chol,
        0.0,
    );
    build(chol.clone()).with_checks([
        (
            Parameter::zero("the upper triangle of chol").matrix(),
            upper_triangle,
        ),
        (
            Parameter::positive("the diagonal of chol").vector(),
            diagonals(&chol),
        ),
    ])
}

/// The log density of an elliptical distribution. `log_generator` maps the squared Mahalanobis
/// distance of each row, and the dimension, to the log density for an identity `factor`.
fn elliptical_log_density(
    x: &Expr,
    mu: &Expr,
    factor: &Expr,
    log_generator: impl FnOnce(Expr, f64) -> Expr,
) -> Expr {
    let n = last_axis_len(x.shape());
    let residual = if mu.shape().is_scalar() {
        x - mu
    } else {
        x - tile(mu, x.shape())
    };
    let whitened = match x.shape().dims() {
        [_] => solve_lower(factor, residual),
        _ => {
            let rows = residual.reshape(Shape::new(&[x.size() / n, n]));
            transpose(solve_lower(factor, transpose(rows))).reshape(x.shape().clone())
        }
    };
    let diagonal = diagonals(factor);
    let value = log_generator(row_sums(&square(whitened)), n as f64) - sum(ln(&diagonal));
    select(all_of(&less(0.0, diagonal), 1), value, f64::NEG_INFINITY)
}

/// Fills `out` with `mu + scale * factor * z`, where `z` is standard normal.
fn draw_correlated(rng: &mut Rng, mu: &[f64], factor: &[f64], scale: f64, out: &mut [f64]) {
    out.fill_with(|| variates::normal(rng));
    let n = out.len();
    for i in (0..n).rev() {
        let correlated: f64 = factor[i * n..]
            .iter()
            .zip(&out[..=i])
            .map(|(l, z)| l * z)
            .sum();
        out[i] = mu[i % mu.len()] + scale * correlated;
    }
}

constructors! {
    /// The multivariate normal distribution, with mean vector `mu` and covariance matrix `cov`.
    MvNormal(mu, cov) =>
        Dist::joint(MvNormal {}, [mu, factorize_batch("MvNormal", "cov", &cov, cholesky)]);
    with_cov_mu(cov, mu) => MvNormal(mu, cov);
    /// `chol` is the lower Cholesky factor of the covariance.
    with_chol_mu(chol, mu) => from_cholesky(chol, |chol| Dist::joint(MvNormal {}, [mu, chol]));
    /// `tau` is the inverse of the covariance.
    with_mu_tau(mu, tau) =>
        Dist::joint(MvNormal {}, [
            mu, factorize_batch("MvNormal", "tau", &tau, cholesky_of_inverse),
        ]);
}

impl JointFamily<2> for MvNormal {
    const NAME: &str = "MvNormal";
    const PARAMETERS: [Parameter; 2] = [MU, FACTOR];

    fn takes_stacks(&self, [_, factor]: &[Expr; 2]) -> bool {
        factor.shape().dims().len() == 2
    }

    fn log_density(&self, x: &Expr, [mu, factor]: &[Expr; 2]) -> Expr {
        elliptical_log_density(x, mu, factor, |squared_distance, n| {
            -0.5 * squared_distance - n * HALF_LN_TAU
        })
    }

    fn as_normal(&self, parameters: &[Expr; 2]) -> Option<[Expr; 2]> {
        Some(parameters.clone())
    }

    fn draw(&self, rng: &mut Rng, [mu, factor]: [&[f64]; 2], out: &mut [f64]) -> bool {
        draw_correlated(rng, mu, factor, 1.0, out);
        true
    }
}

constructors! {
    /// The multivariate t with `nu` degrees of freedom, location vector `mu` and scale matrix
    /// `scale`.
    MvStudentT(nu, mu, scale) =>
        Dist::joint(MvStudentT {}, [
            nu, mu, factorize_batch("MvStudentT", "scale", &scale, cholesky),
        ]);
    with_mu_nu_scale(mu, nu, scale) => MvStudentT(nu, mu, scale);
    /// `chol` is the lower Cholesky factor of the scale matrix.
    with_chol_mu_nu(chol, mu, nu) =>
        from_cholesky(chol, |chol| Dist::joint(MvStudentT {}, [nu, mu, chol]));
    /// `tau` is the inverse of the scale matrix.
    with_mu_nu_tau(mu, nu, tau) =>
        Dist::joint(MvStudentT {}, [
            nu, mu, factorize_batch("MvStudentT", "tau", &tau, cholesky_of_inverse),
        ]);
}

impl JointFamily<3> for MvStudentT {
    const NAME: &str = "MvStudentT";
    const PARAMETERS: [Parameter; 3] = [Parameter::positive("nu"), MU, FACTOR];

    fn takes_stacks(&self, [_, _, factor]: &[Expr; 3]) -> bool {
        factor.shape().dims().len() == 2
    }

    fn log_density(&self, x: &Expr, [nu, mu, factor]: &[Expr; 3]) -> Expr {
        elliptical_log_density(x, mu, factor, |squared_distance, n| {
            ln_rising(&(0.5 * nu), &(0.5 * n).into())
                - 0.5 * n * ln(PI * nu)
                - 0.5 * (nu + n) * ln_1p(squared_distance / nu)
        })
    }

    fn draw(&self, rng: &mut Rng, [nu, mu, factor]: [&[f64]; 3], out: &mut [f64]) -> bool {
        let scale = variates::student_t_scale(rng, nu[0]);
        draw_correlated(rng, mu, factor, scale, out);
        true
    }
}

constructors! {
    /// Independent normals with standard deviation `sigma`, conditioned to sum to 0 along the last
    /// axis of the plate.
    ZeroSumNormal(sigma) => Dist::joint(ZeroSumNormal {}, [sigma]);
    with_sigma(sigma) => ZeroSumNormal(sigma);
}

impl JointFamily<1> for ZeroSumNormal {
    const NAME: &str = "ZeroSumNormal";
    const PARAMETERS: [Parameter; 1] = [Parameter::positive("sigma")];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::ZeroSum
    }

    fn as_zero_sum_normal(&self, [sigma]: &[Expr; 1]) -> Option<Expr> {
        Some(sigma.clone())
    }

    fn takes_stacks(&self, _: &[Expr; 1]) -> bool {
        true
    }

    fn log_density(&self, x: &Expr, [sigma]: &[Expr; 1]) -> Expr {
        let degrees_of_freedom = last_axis_len(x.shape()) as f64 - 1.0;
        -0.5 * row_sums(&square(x / broadcast_rows(sigma, x.shape())))
            - degrees_of_freedom * (ln(sigma) + HALF_LN_TAU)
    }

    fn draw(&self, rng: &mut Rng, [sigma]: [&[f64]; 1], out: &mut [f64]) -> bool {
        out.fill_with(|| sigma[0] * variates::normal(rng));
        let mean = out.iter().sum::<f64>() / out.len() as f64;
        for value in out.iter_mut() {
            *value -= mean;
        }
        true
    }
}
