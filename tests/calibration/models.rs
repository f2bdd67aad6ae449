//! Models that together cover every transform and every kind of latent.
//!
//! Each defines `fit`, the log likelihood, whose ranks are not uniform for a sampler that ignores
//! the data.

use priory::Result;
use priory::prelude::*;

pub struct Case {
    pub name: &'static str,
    pub model: fn(Option<&[f64]>) -> Result<Model>,
    /// The continuous latents that the blocked sampler updates in a separate block.
    pub block: &'static [&'static str],
}

pub const CASES: [Case; 10] = [
    Case {
        name: "bounds",
        model: bounds,
        block: &["inner", "below"],
    },
    Case {
        name: "vectors",
        model: vectors,
        block: &["shares"],
    },
    Case {
        name: "correlation",
        model: correlation,
        block: &["scale"],
    },
    Case {
        name: "hierarchy",
        model: hierarchy,
        block: &["tau"],
    },
    Case {
        name: "mixture",
        model: mixture,
        block: &["weights"],
    },
    Case {
        name: "indicators",
        model: indicators,
        block: &["share"],
    },
    Case {
        name: "counts",
        model: counts,
        block: &["rate"],
    },
    Case {
        name: "censoring",
        model: censoring,
        block: &["shape"],
    },
    Case {
        name: "series",
        model: series,
        block: &["tau"],
    },
    Case {
        name: "rows",
        model: rows,
        block: &["scale"],
    },
];

fn bounds(y: Option<&[f64]>) -> Result<Model> {
    model! {
        free ~ Normal(0, 1);
        above ~ Gamma(3, 3);
        below ~ Normal(0, 1).truncated(f64::NEG_INFINITY, 0.5);
        outer ~ Uniform(1, 3);
        inner ~ Uniform(0, outer);
        let location = [free, below, outer, inner, free + inner];
        y ~ Normal(location, above) observed;
        fit := sum(logp(Normal(location, above), y))
    }
}

fn vectors(y: Option<&[f64]>) -> Result<Model> {
    model! {
        shares ~ Dirichlet([1, 2, 3]);
        steps[2] ~ Normal(0, 1).ordered();
        effects[3] ~ ZeroSumNormal(1);
        let location = concat(3 * shares, concat(steps, effects));
        y ~ Normal(location, 0.8) observed;
        fit := sum(logp(Normal(location, 0.8), y))
    }
}

fn correlation(y: Option<&[f64]>) -> Result<Model> {
    let y = y.map(|y| y.chunks(3).collect::<Vec<_>>());
    model! {
        factor ~ LKJCholesky(3, 2);
        scale ~ LogNormal(0, 0.5);
        y[4, 3] ~ MvNormal(mu = [0, 0, 0], chol = scale * factor) observed;
        fit := sum(logp(MvNormal(mu = [0, 0, 0], chol = scale * factor), y))
    }
}

fn hierarchy(y: Option<&[f64]>) -> Result<Model> {
    model! {
        mu ~ Normal(0, 1);
        tau ~ LogNormal(0, 0.6);
        theta[4] ~ Normal(mu, tau);
        y ~ Normal(theta, [0.5, 0.7, 1, 3]) observed;
        fit := sum(logp(Normal(theta, [0.5, 0.7, 1, 3]), y))
    }
}

fn mixture(y: Option<&[f64]>) -> Result<Model> {
    model! {
        weights ~ Dirichlet([3, 3]);
        centres[2] ~ Normal(0, 2).ordered();
        y[8] ~ Mixture(weights, Normal(centres, 1)) observed;
        fit := sum(logp(Mixture(weights, Normal(centres, 1)), y))
    }
}

fn indicators(y: Option<&[f64]>) -> Result<Model> {
    model! {
        share ~ Beta(2, 2);
        z[3] ~ Bernoulli(share);
        level ~ Categorical([0.5, 0.3, 0.2]);
        x ~ Normal(level, 0.7);
        y ~ Normal(x + 1.5 * z, 1) observed;
        fit := sum(logp(Normal(x + 1.5 * z, 1), y))
    }
}

fn counts(y: Option<&[f64]>) -> Result<Model> {
    model! {
        rate ~ Gamma(6, 1);
        noise ~ LogNormal(0.5, 0.3);
        born ~ Poisson(rate);
        grown ~ Binomial(born, 0.5);
        sorted ~ Multinomial(8, [0.2, 0.3, 0.5]);
        y ~ Normal(sorted + [born, grown, 0], noise) observed;
        fit := sum(logp(Normal(sorted + [born, grown, 0], noise), y))
    }
}

fn censoring(y: Option<&[f64]>) -> Result<Model> {
    model! {
        shape ~ LogNormal(0.3, 0.3);
        scale ~ LogNormal(0, 0.5);
        y[6] ~ Weibull(shape, scale).censored(0.3, 1.2) observed;
        fit := sum(logp(Weibull(shape, scale).censored(0.3, 1.2), y))
    }
}

fn series(y: Option<&[f64]>) -> Result<Model> {
    model! {
        tau ~ LogNormal(-1, 0.4);
        x[5] ~ AR(rho = 0.7, sigma = tau, init_dist = Normal(0, 0.7));
        y ~ Poisson(exp(1 + x)) observed;
        fit := sum(logp(Poisson(exp(1 + x)), y))
    }
}

fn rows(y: Option<&[f64]>) -> Result<Model> {
    model! {
        scale[2] ~ LogNormal(0, 0.5);
        l ~ LKJCholesky(2, 3);
        b[2, 2] ~ MvNormal(mu = [1, 0], chol = dot(diag(scale), l));
        y ~ Normal(reshape(b, [4]), 0.7) observed;
        fit := sum(logp(Normal(reshape(b, [4]), 0.7), y))
    }
}
