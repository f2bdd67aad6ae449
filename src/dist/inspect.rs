//! The properties of a distribution that model validation and lowering query.

use super::parameter::Requirement;
use super::types::{Dist, LocationScale};
use crate::expr::{Expr, Shape, sum};

impl LocationScale {
    pub(crate) fn is_normal(&self) -> bool {
        !self.exponentiated && self.standard.name() == "Normal"
    }
}

impl Dist {
    /// Whether the support excludes its finite bounds, as a log-normal's excludes 0.
    pub(crate) fn excludes_bounds(&self) -> bool {
        self.spec.implementation.is_open()
    }

    /// Every expression that the distribution depends on.
    pub(crate) fn args(&self) -> &[Expr] {
        &self.args
    }

    /// The arguments with their names. Derived checks, whose names contain a space, are omitted.
    pub(crate) fn named_args(&self) -> impl Iterator<Item = (&str, &Expr)> {
        self.spec
            .parameters
            .iter()
            .map(|parameter| parameter.name)
            .zip(&self.args)
            .filter(|(name, _)| !name.contains(' '))
    }

    /// The arguments that must be finite, which are all except bounds.
    pub(crate) fn finite_args(&self) -> impl Iterator<Item = &Expr> {
        self.args
            .iter()
            .zip(&self.spec.parameters)
            .filter(|(_, parameter)| !parameter.is_bound())
            .map(|(arg, _)| arg)
    }

    /// The constraints on the arguments, except those that literal data already satisfy.
    pub(crate) fn requirements(&self) -> Vec<Requirement> {
        self.spec.requirements(&self.args)
    }

    /// 0 if all the arguments are valid, and otherwise `-inf`.
    pub(crate) fn invalid_args_penalty(&self) -> Expr {
        sum(self.spec.guard_invalid_args(&self.args, |_| 0.into()))
    }

    pub(crate) fn location_scale(&self) -> Option<LocationScale> {
        self.spec.implementation.location_scale(&self.args)
    }

    /// The mean and the lower Cholesky factor, if the distribution is multivariate normal.
    pub(crate) fn multivariate_normal(&self) -> Option<[Expr; 2]> {
        self.spec.implementation.multivariate_normal(&self.args)
    }

    /// The `sigma` of a zero-sum normal.
    pub(crate) fn zero_sum_scale(&self) -> Option<Expr> {
        self.spec.implementation.zero_sum_scale(&self.args)
    }

    /// `[coefficient, intercept, sd]`, if a value of `shape` is a first-order Gaussian Markov
    /// chain.
    pub(crate) fn gaussian_markov_parameters(&self, shape: &Shape) -> Option<[Expr; 3]> {
        self.spec
            .implementation
            .gaussian_markov_parameters(&self.args, shape)
    }
}
