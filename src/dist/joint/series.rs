//! Gaussian time series.

use std::sync::Arc;

use crate::dist::continuous::normal_log_density;
use crate::dist::family::constructors;
use crate::dist::types::{DistributionImpl, DistributionSpec, first_args};
use crate::dist::{Dist, Normal, Parameter};
use crate::expr::axis_ops::{
    broadcast_rows, column, columns, constant_from_fn, last_axis_len, row_sums, tile,
};
use crate::expr::{Expr, Shape, select};
use crate::math::variates;
use crate::transform::Support;
use crate::{Error, ErrorKind, Result, Rng};

/// The default `init_dist`, which is the same as PyMC's.
fn default_init_dist() -> Dist {
    Normal(0.0, 100.0)
}

constructors! {
    /// A random walk whose increments are `Normal(mu, sigma)`, and whose first value is
    /// `Normal(0, 100)`.
    GaussianRandomWalk(mu, sigma) =>
        GaussianRandomWalk::with_init_dist_mu_sigma(default_init_dist(), mu, sigma);
    with_mu_sigma(mu, sigma) => GaussianRandomWalk(mu, sigma);
    with_sigma(sigma) => GaussianRandomWalk(0.0, sigma);
}

impl GaussianRandomWalk {
    /// `GaussianRandomWalk` whose first value follows `init_dist`.
    #[track_caller]
    pub fn with_init_dist_mu_sigma(
        init_dist: impl Into<Dist>,
        mu: impl Into<Expr>,
        sigma: impl Into<Expr>,
    ) -> Dist {
        build_autoregression(
            "GaussianRandomWalk",
            init_dist.into(),
            mu.into(),
            1.0.into(),
            sigma.into(),
        )
    }

    /// `GaussianRandomWalk` with no drift, whose first value follows `init_dist`.
    #[track_caller]
    pub fn with_init_dist_sigma(init_dist: impl Into<Dist>, sigma: impl Into<Expr>) -> Dist {
        Self::with_init_dist_mu_sigma(init_dist, 0.0, sigma)
    }
}

constructors! {
    /// The autoregression `x[t] ~ Normal(rho[0] x[t - 1] + rho[1] x[t - 2] + .., sigma)`.
    /// The initial values, one for each lag, are `Normal(0, 100)`.
    AR(rho, sigma) => AR::with_init_dist_rho_sigma(default_init_dist(), rho, sigma);
    with_rho_sigma(rho, sigma) => AR(rho, sigma);
    /// If `constant` is true, `rho[0]` is an intercept.
    with_constant_rho_sigma(constant, rho, sigma) =>
        AR::with_constant_init_dist_rho_sigma(constant, default_init_dist(), rho, sigma);
}

impl AR {
    /// `AR` whose first values each follow `init_dist`.
    #[track_caller]
    pub fn with_init_dist_rho_sigma(
        init_dist: impl Into<Dist>,
        rho: impl Into<Expr>,
        sigma: impl Into<Expr>,
    ) -> Dist {
        build_autoregression("AR", init_dist.into(), 0.0.into(), rho.into(), sigma.into())
    }

    /// `AR` whose first values each follow `init_dist`. If `constant` is true, `rho[0]` is an
    /// intercept.
    #[track_caller]
    pub fn with_constant_init_dist_rho_sigma(
        constant: impl Into<Expr>,
        init_dist: impl Into<Dist>,
        rho: impl Into<Expr>,
        sigma: impl Into<Expr>,
    ) -> Dist {
        let rho = rho.into();
        let constant = constant.into().fold_constants();
        match (
            constant.literal(),
            last_axis_len(rho.shape()).checked_sub(1),
        ) {
            (Some([0.0]), _) => Self::with_init_dist_rho_sigma(init_dist, rho, sigma),
            (Some([1.0]), Some(lag_count)) => build_autoregression(
                "AR",
                init_dist.into(),
                column(&rho, 0),
                columns(&rho, 1, lag_count),
                sigma.into(),
            ),
            _ => Dist::failed(Error::new(
                ErrorKind::Parameter,
                "AR: `constant` must be false, or true with an intercept in `rho`",
            )),
        }
    }
}

#[track_caller]
fn build_autoregression(
    name: &'static str,
    init_dist: Dist,
    drift: Expr,
    rho: Expr,
    sigma: Expr,
) -> Dist {
    let implementation = &init_dist.spec.implementation;
    if implementation.event_rank() > 0
        || implementation.has_atoms()
        || init_dist.support().is_discrete()
    {
        return Dist::unsupported(
            name,
            "`init_dist` must be a univariate continuous distribution",
        );
    }
    let extra_args = [
        (Parameter::real("mu"), drift),
        (Parameter::real("rho").vector(), rho),
        (Parameter::positive("sigma"), sigma),
    ];
    init_dist.wrap_with(
        AutoregressionImpl {
            name,
            init_dist: init_dist.spec.clone(),
        },
        extra_args,
    )
}

/// An autoregression whose arguments are those of `init_dist`, then the drift, `rho` and `sigma`.
struct AutoregressionImpl {
    name: &'static str,
    init_dist: Arc<DistributionSpec>,
}

impl DistributionImpl for AutoregressionImpl {
    fn name(&self) -> String {
        self.name.into()
    }

    fn event_rank(&self) -> usize {
        1
    }

    fn event_shape(&self, _: &[Expr]) -> Result<Option<Shape>> {
        Ok(None)
    }

    fn support(&self, _: &[Expr]) -> Support {
        Support::real()
    }

    fn is_proper(&self, args: &[Expr]) -> bool {
        self.init_dist.implementation.is_proper(args)
    }

    fn log_density(&self, x: &Expr, args: &[Expr]) -> Expr {
        let [drift, rho, sigma] = first_args(&args[self.init_dist.arity()..]);
        let lag_count = last_axis_len(rho.shape()).min(last_axis_len(x.shape()));
        let transition_count = last_axis_len(x.shape()) - lag_count;
        let mut residual = columns(x, lag_count, transition_count);
        let shape = residual.shape().clone();
        for lag in 1..=lag_count {
            residual = residual
                - broadcast_rows(&column(rho, lag - 1), &shape)
                    * columns(x, lag_count - lag, transition_count);
        }
        let transition_log_densities = normal_log_density(
            &(residual - broadcast_rows(drift, &shape)),
            &broadcast_rows(sigma, &shape),
        );
        let mut log_density = row_sums(&tile(&transition_log_densities, &shape));
        for index in 0..lag_count {
            log_density = log_density + self.init_dist.log_density(&column(x, index), args);
        }
        log_density
    }

    fn gaussian_markov_parameters(&self, args: &[Expr], shape: &Shape) -> Option<[Expr; 3]> {
        let [drift, rho, sigma] = first_args(&args[self.init_dist.arity()..]);
        let initial = self.init_dist.implementation.location_scale(args)?;
        if !initial.is_normal() || last_axis_len(rho.shape()) != 1 {
            return None;
        }
        let is_first =
            constant_from_fn(shape, |index| f64::from(index % last_axis_len(shape) == 0));
        let select_by_step = |at_first: &Expr, at_later: &Expr| {
            select(
                &is_first,
                broadcast_rows(at_first, shape),
                broadcast_rows(at_later, shape),
            )
        };
        Some([
            select_by_step(&0.into(), &column(rho, 0)),
            select_by_step(&initial.location, drift),
            select_by_step(&initial.scale, sigma),
        ])
    }

    fn draw(&self, rng: &mut Rng, args: &[&[f64]], out: &mut [f64]) -> Result<bool> {
        let [drift, rho, sigma] = *first_args(&args[self.init_dist.arity()..]);
        for index in 0..out.len() {
            if index < rho.len() {
                self.init_dist.draw(rng, args, &mut out[index..=index])?;
            } else {
                let lagged_sum: f64 = rho
                    .iter()
                    .zip(out[..index].iter().rev())
                    .map(|(rho, past)| rho * past)
                    .sum();
                out[index] = drift[0] + lagged_sum + sigma[0] * variates::normal(rng);
            }
        }
        Ok(true)
    }
}
