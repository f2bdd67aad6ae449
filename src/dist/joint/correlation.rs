//! The LKJ distribution of correlation matrices (Lewandowski, Kurowicka and Joe 2009).

use super::JointFamily;
use crate::dist::family::constructors;
use crate::dist::parameter::domain_error;
use crate::dist::stable::ln_beta;
use crate::dist::{Dist, Parameter};
use crate::expr::axis_ops::{
    broadcast_rows, constant_from_fn, diagonals, last_axis_len, leading_axes, row_sums,
    with_last_axis_len,
};
use crate::expr::{Expr, Shape, evaluate, ln, weighted};
use crate::math::variates;
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// The largest `n`. It is a heuristic limit on memory: each node of the density has `n^2` elements.
const MAX_DIMENSION: f64 = 2000.0;

constructors! {
    /// The lower Cholesky factor of an `n` by `n` correlation matrix whose density is proportional
    /// to its determinant to the power `eta - 1`.
    LKJCholesky(n, eta) => Dist::joint(LKJCholesky {}, [n, eta]);
    with_eta_n(eta, n) => LKJCholesky(n, eta);
}

impl JointFamily<2> for LKJCholesky {
    const NAME: &str = "LKJCholesky";
    const PARAMETERS: [Parameter; 2] = [Parameter::count("n"), Parameter::positive("eta")];
    const RANK: usize = 2;

    fn shape(&self, [n, _]: &[Expr; 2]) -> Result<Option<Shape>> {
        if !(n.is_constant() && n.shape().is_scalar()) {
            return Err(Error::new(
                ErrorKind::Parameter,
                "`n` must be a constant scalar",
            ));
        }
        match evaluate(n)?[0] {
            n @ 1.0..=MAX_DIMENSION if n.fract() == 0.0 => Ok(Some(Shape::new(&[n as usize; 2]))),
            n => Err(domain_error(
                "n",
                &format!("an integer in 1..={MAX_DIMENSION}"),
                n,
            )),
        }
    }

    fn support(&self, _: &[Expr; 2]) -> Support {
        Support::CorrelationCholesky
    }

    fn takes_stacks(&self, _: &[Expr; 2]) -> bool {
        true
    }

    fn log_density(&self, x: &Expr, [_, eta]: &[Expr; 2]) -> Expr {
        let diagonal_shape = leading_axes(x.shape(), 1);
        let n = last_axis_len(x.shape());
        let exponents = 2.0 * broadcast_rows(eta, &diagonal_shape)
            + constant_from_fn(&diagonal_shape, |index| (n - index % n) as f64 - 3.0);
        // Each of the `m` partial correlations at one level of the C-vine has a symmetric beta
        // distribution.
        let levels_shape = with_last_axis_len(&diagonal_shape, n - 1);
        let m = constant_from_fn(&levels_shape, |index| (index % (n - 1) + 1) as f64);
        let log_normalizer = row_sums(
            &(&m * ln_beta(
                &(broadcast_rows(eta, &levels_shape) + 0.5 * (&m - 1.0)),
                &0.5.into(),
            )),
        );
        row_sums(&weighted(exponents, ln(diagonals(x)))) - log_normalizer
    }

    fn draw(&self, rng: &mut Rng, [n, eta]: [&[f64]; 2], out: &mut [f64]) -> bool {
        let n = n[0] as usize;
        out.fill(0.0);
        for (i, row) in out.chunks_mut(n).enumerate() {
            let mut remaining_norm: f64 = 1.0;
            for (j, value) in row[..i].iter_mut().enumerate() {
                let shape = eta[0] + 0.5 * (n - 2 - j) as f64;
                let unconstrained =
                    0.5 * (variates::ln_gamma(rng, shape) - variates::ln_gamma(rng, shape));
                *value = remaining_norm * unconstrained.tanh();
                remaining_norm /= unconstrained.cosh();
            }
            row[i] = remaining_norm.max(f64::MIN_POSITIVE);
        }
        true
    }
}
