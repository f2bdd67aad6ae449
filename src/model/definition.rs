//! A validated model: its statements, and the latents and log density terms that lowering reads.

use std::fmt;
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;

use crate::dist::Dist;
use crate::error::SourceLocation;
use crate::expr::{DataArray, Expr, Shape};
use crate::transform::Support;

/// A validated model with its data, built by [`model!`](crate::model!) or [`Model::builder`].
/// Cloning is cheap.
#[derive(Clone)]
pub struct Model(pub(super) Arc<Definition>);

pub(super) struct Definition {
    pub statements: IndexMap<String, Statement>,
    pub latents: Vec<Latent>,
    pub terms: Vec<Term>,
    pub notes: Vec<String>,
    /// The statements as they were written in the macro.
    pub source: Option<&'static str>,
    /// Computed on first use.
    pub fingerprint: OnceLock<u64>,
}

/// One named statement of a model.
#[derive(Clone)]
pub(crate) struct Statement {
    pub location: SourceLocation,
    /// The value of the statement's name. No two statements share a node.
    pub value: Expr,
    pub kind: StatementKind,
}

#[derive(Clone)]
pub(crate) enum StatementKind {
    Latent(Dist),
    Observed {
        dist: Dist,
        data: DataArray,
        imputed: Option<Imputed>,
    },
    /// An `observed` statement whose data are absent. Its value is a variable.
    Unobserved(Dist),
    Derived,
    Potential,
}

/// The latent variable that imputes the missing values of an observed statement.
#[derive(Clone)]
pub(crate) struct Imputed {
    /// Under censoring it holds the uncensored values, because a continuous sampler cannot visit a
    /// point mass.
    pub variable: Expr,
    pub support: Support,
    /// The values as the data would have recorded them: `variable`, clamped to any censoring
    /// bounds.
    pub recorded: Expr,
}

impl Statement {
    pub fn dist(&self) -> Option<&Dist> {
        match &self.kind {
            StatementKind::Latent(dist)
            | StatementKind::Observed { dist, .. }
            | StatementKind::Unobserved(dist) => Some(dist),
            StatementKind::Derived | StatementKind::Potential => None,
        }
    }

    /// The expressions that the statement depends on: its distribution's arguments, or the operand
    /// of a derived quantity or a potential.
    pub fn inputs(&self) -> &[Expr] {
        self.dist().map_or(self.value.args(), Dist::args)
    }

    /// The free variable that the statement introduces, if any.
    pub fn variable(&self) -> Option<&Expr> {
        match &self.kind {
            StatementKind::Latent(_) | StatementKind::Unobserved(_) => Some(&self.value),
            StatementKind::Observed { imputed, .. } => {
                imputed.as_ref().map(|imputed| &imputed.variable)
            }
            StatementKind::Derived | StatementKind::Potential => None,
        }
    }
}

/// A variable that inference samples: a declared latent, or imputed data.
#[derive(Clone)]
pub(crate) struct Latent {
    pub name: String,
    pub location: SourceLocation,
    pub variable: Expr,
    /// `None` for imputed data, whose density is in the likelihood.
    pub dist: Option<Dist>,
    /// Narrower than the distribution's where observations bound it.
    pub support: Support,
    /// For imputed data, the flat indices in the observed variable of the same name.
    pub imputed_indices: Option<Vec<usize>>,
}

/// One statement's term of the joint log density.
#[derive(Clone)]
pub(crate) struct Term {
    pub name: String,
    pub location: SourceLocation,
    pub kind: TermKind,
    /// One element for each event. For a prior, it assumes that the value is inside the support.
    pub log_density: Expr,
    pub dist: Option<Dist>,
}

impl Term {
    /// Whether this is the likelihood of a `Simulator`. Its `log_density` carries an error, which
    /// only ABC ignores.
    pub fn is_simulated(&self) -> bool {
        self.kind == TermKind::Likelihood
            && self
                .dist
                .as_ref()
                .is_some_and(|dist| dist.simulator_callbacks().is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TermKind {
    /// The prior of the latent at index `latent` of `Model::latents`.
    Prior {
        latent: usize,
    },
    Likelihood,
    Potential,
}

impl Model {
    /// The names of its variables, derived quantities and potentials, in the order declared.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.statements.keys().map(String::as_str)
    }

    /// The shape of the statement called `name`, with its labels.
    pub fn shape(&self, name: &str) -> Option<&Shape> {
        self.0
            .statements
            .get(name)
            .map(|statement| statement.value.shape())
    }

    /// Non-fatal diagnostics from building the model, such as empty data. Traces repeat them as
    /// warnings.
    pub fn notes(&self) -> &[String] {
        &self.0.notes
    }

    pub(crate) fn statements(&self) -> &IndexMap<String, Statement> {
        &self.0.statements
    }

    pub(crate) fn latents(&self) -> &[Latent] {
        &self.0.latents
    }

    pub(crate) fn terms(&self) -> &[Term] {
        &self.0.terms
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Model ")?;
        f.debug_map()
            .entries(
                self.statements()
                    .iter()
                    .map(|(name, statement)| (name, statement.value.shape().dims())),
            )
            .finish()
    }
}
