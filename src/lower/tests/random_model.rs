//! A `proptest` strategy for regression models that reach every pass and reparameterisation.
//!
//! Shrinking removes effects from the linear predictor, simplifies them and the likelihood, and
//! reduces the sizes. Each effect has its own seed, so the data of the others do not change.

use proptest::collection::vec;
use proptest::prelude::Strategy;
use rand::RngExt;

use crate::exec::tests::support::{arbitrary_enum, draw_uniforms, seeds};
use crate::expr::Shape;
use crate::math::{Rng, stream};
use crate::prelude::*;

/// The number of scalar latents that a model may declare in a loop, which is enough to vectorise.
const LOOP_LATENT_COUNT: usize = 40;

arbitrary_enum! {
    /// A change to the linear predictor.
    enum EffectKind {
        GroupIntercept,
        GroupSlope,
        NonCenteredIntercept,
        DesignMatrix,
        ScalarProduct,
        Rescaling,
        Nonlinear,
        GaussianProcess,
        ScanWithFirstInnovation,
        ScanWithOffset,
        CumulativeSum,
        ScaledSeries,
        LocalAndGlobalScale,
        ScaledGaussianProcess,
        CorrelatedRows,
        CorrelatedColumns,
        CenteredMultivariate,
    }
}

arbitrary_enum! {
    enum Likelihood {
        Normal,
        NormalWithGroupScale,
        NormalWithDataScale,
        Poisson,
        Binomial,
        NegativeBinomial,
        CensoredNormal,
    }
}

#[derive(Clone, Debug)]
struct Effect {
    kind: EffectKind,
    seed: u64,
}

#[derive(Clone, Debug)]
struct Sizes {
    row_count: usize,
    group_count: usize,
    column_count: usize,
}

#[derive(Clone, Debug)]
pub(super) struct RandomModel {
    effects: Vec<Effect>,
    likelihood: Likelihood,
    has_loop_latents: bool,
    sizes: Sizes,
    /// The seed of the groupings and the response, and of the points at which a test evaluates.
    pub seed: u64,
}

impl RandomModel {
    pub(super) fn strategy() -> impl Strategy<Value = Self> {
        let effect =
            (EffectKind::strategy(), seeds()).prop_map(|(kind, seed)| Effect { kind, seed });
        // The normal likelihood has extra weight, because it reaches sufficient statistics.
        let likelihood = proptest::prop_oneof![
            1 => proptest::strategy::Just(Likelihood::Normal),
            7 => Likelihood::strategy(),
        ];
        let has_loop_latents = proptest::bool::weighted(0.3);
        let row_counts = proptest::sample::select(&[3, 40, 700]);
        let sizes = (row_counts, 1..7usize, 1..5usize).prop_map(
            |(row_count, group_count, column_count)| Sizes {
                row_count,
                group_count,
                column_count,
            },
        );
        (
            vec(effect, 0..4),
            likelihood,
            has_loop_latents,
            sizes,
            seeds(),
        )
            .prop_map(
                |(effects, likelihood, has_loop_latents, sizes, seed)| Self {
                    effects,
                    likelihood,
                    has_loop_latents,
                    sizes,
                    seed,
                },
            )
    }

    /// The names of the observed statements, and no others, begin with `y`.
    pub(super) fn build(&self) -> Model {
        let rng = &mut stream(self.seed, 0);
        let row_count = self.sizes.row_count;
        let mut builder = Model::builder();
        let latents = Latents::declare(&mut builder, &self.sizes, rng);
        let ones = Expr::constant(vec![1.0; row_count], Shape::new(&[row_count]));
        let mut eta = &latents.mu * ones;
        for effect in &self.effects {
            eta = effect.apply(eta, &latents, &self.sizes);
        }

        let reals = draw_column(rng, row_count);
        let counts: Vec<u32> = (0..row_count).map(|_| rng.random_range(0..4)).collect();
        let tau = &latents.tau;
        match self.likelihood {
            Likelihood::Normal => builder.observed("y", Normal(eta, tau), &reals),
            Likelihood::NormalWithGroupScale => {
                let scale = latents.gather_by_group(&latents.scales, 0);
                builder.observed("y", Normal(eta, scale), &reals)
            }
            Likelihood::NormalWithDataScale => {
                builder.observed("y", Normal(eta, exp(draw_column(rng, row_count))), &reals)
            }
            Likelihood::Poisson => builder.observed("y", Poisson(exp(eta)), &counts),
            Likelihood::Binomial => builder.observed("y", Binomial(3, sigmoid(eta)), &counts),
            Likelihood::NegativeBinomial => {
                builder.observed("y", NegativeBinomial(exp(eta), tau), &counts)
            }
            Likelihood::CensoredNormal => {
                let censored: Vec<f64> = reals.iter().map(|x| x.clamp(-1.0, 1.0)).collect();
                builder.observed("y", Normal(eta, tau).censored(-1, 1), censored)
            }
        };
        if self.has_loop_latents {
            declare_loop_latents(&mut builder, &latents, rng);
        }
        builder.build().unwrap()
    }
}

/// Data that are either all distinct, or rounded so that rows repeat.
fn draw_column(rng: &mut Rng, len: usize) -> Vec<f64> {
    let is_rounded = rng.random_bool(0.5);
    draw_uniforms(rng, len)
        .into_iter()
        .map(|x| if is_rounded { x.round() } else { x })
        .collect()
}

fn build_covariance(len: usize, length_scale: &Expr) -> Expr {
    add_diag(
        exp_quad_cov((0..len).collect::<Vec<_>>(), 1, length_scale),
        0.1,
    )
}

/// The latents that every model has, and two assignments of its rows to groups.
struct Latents {
    mu: Expr,
    tau: Expr,
    intercepts: Expr,
    z: Expr,
    beta: Expr,
    scales: Expr,
    series: Expr,
    pairs: Expr,
    field: Expr,
    z_matrix: Expr,
    groupings: [Vec<usize>; 2],
}

impl Latents {
    fn declare(builder: &mut ModelBuilder, sizes: &Sizes, rng: &mut Rng) -> Self {
        let group_count = sizes.group_count;
        let mu = builder.latent("mu", Normal(0, 2));
        let tau = builder.latent("tau", HalfNormal(1));
        let series_prior = AR::with_constant_rho_sigma(true, concat(&mu, tanh(&mu)), &tau);
        let pair_prior = MvNormal(concat(&mu, 1), build_covariance(2, &tau));
        let field_prior = MvNormal(&mu, build_covariance(2 * group_count, &tau));
        let draw_grouping = |_| {
            (0..sizes.row_count)
                .map(|_| rng.random_range(0..group_count))
                .collect()
        };
        Self {
            intercepts: builder.latent_over("intercepts", group_count, Normal(&mu, &tau)),
            z: builder.latent_over("z", group_count, Normal(0, 1)),
            beta: builder.latent_over("beta", sizes.column_count, StudentT(4, 0, 1)),
            scales: builder.latent_over("scales", group_count, LogNormal(0, &tau)),
            series: builder.latent_over("series", group_count, series_prior),
            pairs: builder.latent_over("pairs", (group_count, 2), pair_prior),
            field: builder.latent("field", field_prior),
            z_matrix: builder.latent_over("z_matrix", (2, 2 * group_count), Normal(0, 1)),
            groupings: std::array::from_fn(draw_grouping),
            mu,
            tau,
        }
    }

    /// For each row, the element of `values` that belongs to its group.
    fn gather_by_group(&self, values: &Expr, grouping_index: usize) -> Expr {
        let groups = &self.groupings[grouping_index];
        values.gather(groups.iter().copied(), Shape::new(&[groups.len()]))
    }
}

impl Effect {
    fn apply(&self, eta: Expr, latents: &Latents, sizes: &Sizes) -> Expr {
        let Latents {
            mu,
            tau,
            intercepts,
            z,
            scales,
            series,
            z_matrix,
            ..
        } = latents;
        let &Sizes {
            row_count,
            group_count,
            column_count,
        } = sizes;
        let rng = &mut stream(self.seed, 0);
        let x = Expr::from(&draw_column(rng, row_count));
        let by_group = |values: &Expr, grouping| latents.gather_by_group(values, grouping);
        let factor = |len: usize| cholesky(build_covariance(len, tau));
        match self.kind {
            EffectKind::GroupIntercept => eta + by_group(intercepts, 0),
            EffectKind::GroupSlope => eta - by_group(intercepts, 0) * x,
            EffectKind::NonCenteredIntercept => eta + tau * by_group(z, rng.random_range(0..2)),
            EffectKind::DesignMatrix => {
                let entries = draw_column(rng, row_count * column_count);
                let design = Expr::constant(entries, Shape::new(&[row_count, column_count]));
                eta + dot(design, &latents.beta)
            }
            EffectKind::ScalarProduct => eta + mu * (x + 0.5) * tau,
            EffectKind::Rescaling => -eta / (x + 2.0),
            EffectKind::GaussianProcess => eta + by_group(&dot(factor(group_count), z), 1),
            EffectKind::ScanWithFirstInnovation if group_count > 1 => {
                let first = z.at(0) * 2.0;
                let innovations = tau * z.at(1..group_count);
                let rest = scan(&first, innovations, |x, innovation| 0.7 * x + innovation);
                eta + by_group(&concat(first, rest), 1)
            }
            EffectKind::ScanWithOffset => {
                let offsets: Vec<f64> = (0..group_count).map(|index| index as f64).collect();
                let values = scan(mu, (z, &offsets), |x, (z, offset)| {
                    x * tanh(tau) - z / tau + offset
                });
                eta + by_group(&values, 0)
            }
            EffectKind::CumulativeSum => eta + by_group(&(tau * cumsum(z) + series), 1),
            EffectKind::ScaledSeries => eta + by_group(&((series + intercepts) / tau), 0),
            EffectKind::LocalAndGlobalScale => eta + by_group(&(0.5 * z * scales / tau + mu), 0),
            EffectKind::ScaledGaussianProcess => {
                eta + by_group(&(intercepts + scales * dot(factor(group_count), z)), 1)
            }
            EffectKind::CorrelatedRows => eta + by_group(&dot(transpose(z_matrix), factor(2)), 0),
            EffectKind::CorrelatedColumns => eta + by_group(&dot(factor(2), z_matrix), 0),
            EffectKind::CenteredMultivariate => {
                eta + by_group(&latents.pairs, 0) * x + by_group(&latents.field, 1)
            }
            EffectKind::Nonlinear | EffectKind::ScanWithFirstInnovation => eta + tanh(mu * x),
        }
    }
}

/// Declares scalar latents and observations, of which a few differ in structure from the rest.
fn declare_loop_latents(builder: &mut ModelBuilder, latents: &Latents, rng: &mut Rng) {
    for index in 0..LOOP_LATENT_COUNT {
        let location = latents.intercepts.at(index % latents.intercepts.size());
        let slope = builder.latent(format!("slope{index}"), Normal(location, &latents.tau));
        let x = draw_column(rng, 1)[0];
        let y = draw_column(rng, 1)[0];
        let scale = match index % 20 {
            0 => latents.tau.clone(),
            _ => latents.scales.at(0),
        };
        builder.observed(
            format!("y{index}"),
            Normal(slope * x + &latents.mu, scale),
            y,
        );
    }
}
