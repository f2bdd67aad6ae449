//! The Dirichlet, multinomial and Dirichlet-multinomial distributions.

use super::JointFamily;
use crate::Rng;
use crate::dist::discrete::polya_log_mass;
use crate::dist::family::constructors;
use crate::dist::link::ln_of;
use crate::dist::stable::{
    is_small, ln_rising, poisson_saddle, select_by_magnitude, stirling_remainder,
};
use crate::dist::{Dist, Family, Gamma, Parameter};
use crate::expr::axis_ops::{broadcast_rows, row_sums, tile};
use crate::expr::{Expr, detach, ln, ln_gamma, weighted};
use crate::math::variates;
use crate::transform::Support;

/// Broadcasts the concentrations `a` to the shape of `x`. Returns them, and their sum for each row.
fn broadcast_concentrations(a: &Expr, x: &Expr) -> (Expr, Expr) {
    let concentrations = tile(a, x.shape());
    let total = row_sums(if a.shape().is_scalar() {
        &concentrations
    } else {
        a
    });
    (concentrations, total)
}

constructors! {
    /// The Dirichlet distribution on the simplex, with concentrations `a`. A scalar applies to
    /// every element of a plate.
    Dirichlet(a) => Dist::joint(Dirichlet {}, [a]);
    with_a(a) => Dirichlet(a);
}

impl JointFamily<1> for Dirichlet {
    const NAME: &str = "Dirichlet";
    const PARAMETERS: [Parameter; 1] = [Parameter::positive("a").vector()];

    fn support(&self, _: &[Expr; 1]) -> Support {
        Support::Simplex
    }

    fn takes_stacks(&self, _: &[Expr; 1]) -> bool {
        true
    }

    fn log_density(&self, x: &Expr, [a]: &[Expr; 1]) -> Expr {
        let (concentrations, total) = broadcast_concentrations(a, x);
        let direct = row_sums(&weighted(&concentrations - 1.0, ln(x)))
            - row_sums(&ln_gamma(&concentrations))
            + ln_gamma(&total);
        if is_small(a) {
            return direct;
        }
        // The stable form is that of independent gammas, conditioned on their sum.
        select_by_magnitude(&total, direct, || {
            let log_gammas =
                Gamma {}.log_density(x, &[concentrations, broadcast_rows(&total, x.shape())]);
            row_sums(&log_gammas)
                - Gamma {}.log_density(&1.0.into(), &[total.clone(), total.clone()])
        })
    }

    fn draw(&self, rng: &mut Rng, [a]: [&[f64]; 1], out: &mut [f64]) -> bool {
        variates::dirichlet(rng, a.iter().copied().cycle(), out);
        true
    }
}

constructors! {
    /// The multinomial distribution: the count of each category in `n` trials with category
    /// probabilities `p`.
    Multinomial(n, p) => Dist::joint(Multinomial {}, [n, p]);
    with_n_p(n, p) => Multinomial(n, p);
}

impl JointFamily<2> for Multinomial {
    const NAME: &str = "Multinomial";
    const PARAMETERS: [Parameter; 2] = [Parameter::count("n"), Parameter::simplex("p")];

    fn support(&self, [n, _]: &[Expr; 2]) -> Support {
        Support::Counts { total: n.clone() }
    }

    fn takes_stacks(&self, _: &[Expr; 2]) -> bool {
        true
    }

    fn log_density(&self, k: &Expr, [n, p]: &[Expr; 2]) -> Expr {
        let ln_p = tile(&ln_of(p), k.shape());
        let direct =
            ln_gamma(n + 1.0) - row_sums(&ln_gamma(k + 1.0)) + row_sums(&weighted(k, &ln_p));
        select_by_magnitude(n, direct, || {
            let trials = broadcast_rows(n, k.shape());
            stirling_remainder(n)
                + row_sums(&poisson_saddle(
                    k,
                    &(&trials * tile(p, k.shape())),
                    &(ln(&trials) + ln_p),
                ))
        })
    }

    fn draw(&self, rng: &mut Rng, [n, p]: [&[f64]; 2], out: &mut [f64]) -> bool {
        // `variates::multinomial` replaces the probabilities in `out` with counts.
        for (element, &probability) in out.iter_mut().zip(p.iter().cycle()) {
            *element = probability;
        }
        variates::multinomial(rng, n[0], out);
        true
    }
}

constructors! {
    /// A `Multinomial(n, p)` whose `p` is a `Dirichlet(a)`.
    DirichletMultinomial(n, a) => Dist::joint(DirichletMultinomial {}, [n, a]);
    with_a_n(a, n) => DirichletMultinomial(n, a);
}

impl JointFamily<2> for DirichletMultinomial {
    const NAME: &str = "DirichletMultinomial";
    const PARAMETERS: [Parameter; 2] = [Parameter::count("n"), Parameter::positive("a").vector()];

    fn support(&self, [n, _]: &[Expr; 2]) -> Support {
        Support::Counts { total: n.clone() }
    }

    fn takes_stacks(&self, _: &[Expr; 2]) -> bool {
        true
    }

    fn log_density(&self, k: &Expr, [n, a]: &[Expr; 2]) -> Expr {
        let (concentrations, total) = broadcast_concentrations(a, k);
        let direct = ln_gamma(n + 1.0) - ln_rising(&total, n)
            + row_sums(&(ln_rising(&concentrations, k) - ln_gamma(k + 1.0)));
        select_by_magnitude(n, direct, || {
            let ratio = detach(n / &total);
            row_sums(&polya_log_mass(
                k,
                &concentrations,
                &broadcast_rows(&ratio, k.shape()),
            )) - polya_log_mass(n, &total, &ratio)
        })
    }

    fn draw(&self, rng: &mut Rng, [n, a]: [&[f64]; 2], out: &mut [f64]) -> bool {
        variates::dirichlet(rng, a.iter().copied().cycle(), out);
        variates::multinomial(rng, n[0], out);
        true
    }
}
