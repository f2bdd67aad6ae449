//! Probability distributions. Each defines its parameters, its support, its log density as an
//! expression, its tail probabilities and a sampler.

mod callbacks;
mod composite;
mod continuous;
mod discrete;
mod distribution;
mod family;
mod flat;
mod improper;
mod inspect;
mod joint;
mod link;
mod numeric;
mod parameter;
mod query;
mod simulator;
mod spec;
mod special;
mod stable;
mod tails;
mod types;

// The prelude exports everything that is public here, so each item is listed explicitly.
pub use crate::transform::Support;
pub(crate) use callbacks::SimulatorCallbacks;
pub use composite::{
    Components, HiddenMarkov, HurdleBinomial, HurdleNegativeBinomial, HurdlePoisson, Mixture,
    TruncatedNormal, ZeroInflatedBinomial, ZeroInflatedNegativeBinomial, ZeroInflatedPoisson,
};
pub use continuous::{
    Beta, Cauchy, ChiSquared, Exponential, Gamma, Gumbel, HalfCauchy, HalfNormal, HalfStudentT,
    InverseGamma, Kumaraswamy, Laplace, LogNormal, Logistic, LogitNormal, Normal, Pareto,
    SkewNormal, StudentT, Triangular, Uniform, VonMises, Wald, Weibull,
};
pub use discrete::{
    Bernoulli, BetaBinomial, Binomial, Categorical, DiscreteUniform, Geometric, HyperGeometric,
    NegativeBinomial, OrderedLogistic, OrderedProbit, Poisson,
};
pub use distribution::logp;
pub use family::Family;
pub use improper::{Flat, HalfFlat};
pub use joint::{
    AR, Dirichlet, DirichletMultinomial, GaussianRandomWalk, JointFamily, LKJCholesky, Multinomial,
    MvNormal, MvStudentT, ZeroSumNormal,
};
pub use parameter::Parameter;
pub use simulator::Simulator;
pub use tails::Tails;
pub use types::{Dist, LocationScale};

#[cfg(test)]
mod tests;
