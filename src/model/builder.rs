//! The builder that `model!` expands to.

use std::panic::Location;

use indexmap::IndexMap;

use super::assemble::assemble_model;
use super::predictors::DataNames;
use super::{Model, Plate, Statement, StatementKind, checks, observe};
use crate::dist::Dist;
use crate::expr::{Data, DataArray, Expr, Shape, sum};
use crate::{Error, ErrorKind, Result};

/// Builds a [`Model`] one statement at a time. Each method returns the value of the name that it
/// declares, for use in later statements.
///
/// No method fails: [`build`](Self::build) reports the first error, with its source location.
///
/// ```
/// use priory::prelude::*;
///
/// let batches = [vec![4.1, 3.8], vec![5.2, 4.9, 5.5]];
/// let mut builder = Model::builder();
/// let mu = builder.latent("mu", Normal(5, 2));
/// for (index, y) in batches.iter().enumerate() {
///     builder.part(format!("batch{index}"), |batch| {
///         let level = batch.latent("level", Normal(&mu, 1));
///         batch.observed("y", Normal(level, 0.3), y)
///     });
/// }
/// let model = builder.build()?;
/// assert!(model.names().any(|name| name == "batch1.level"));
/// # Ok::<(), priory::Error>(())
/// ```
#[derive(Default)]
pub struct ModelBuilder {
    statements: IndexMap<String, Statement>,
    data_names: DataNames,
    /// The source text of the statements, if `model!` declared them.
    pub(super) source: Option<&'static str>,
    /// The prefixes of the enclosing calls to `part`, each followed by a dot.
    prefix: String,
    first_error: Option<Error>,
}

impl Model {
    /// Creates a builder, for models that need loops, configuration or reusable sub-models.
    pub fn builder() -> ModelBuilder {
        ModelBuilder::default()
    }
}

impl ModelBuilder {
    /// `name ~ dist`: a latent variable in the shape of the distribution's arguments.
    #[track_caller]
    pub fn latent(&mut self, name: impl AsRef<str>, dist: impl Into<Dist>) -> Expr {
        self.declare(name.as_ref(), define_latent(None, dist.into()))
    }

    /// `name[plate] ~ dist`: a latent variable in the given shape, event axes last.
    #[track_caller]
    pub fn latent_over(
        &mut self,
        name: impl AsRef<str>,
        plate: impl Into<Plate>,
        dist: impl Into<Dist>,
    ) -> Expr {
        self.declare(
            name.as_ref(),
            define_latent(Some(plate.into()), dist.into()),
        )
    }

    /// `name ~ dist observed(data)`. `None` inside the data is imputed; `None` in place of the data
    /// is predicted.
    #[track_caller]
    pub fn observed(
        &mut self,
        name: impl AsRef<str>,
        dist: impl Into<Dist>,
        data: impl Data,
    ) -> Expr {
        self.declare(
            name.as_ref(),
            define_observed(None, dist.into(), DataArray::new(&data)),
        )
    }

    /// `name[plate] ~ dist observed(data)`. The plate gives labels, and the shape when the data are
    /// absent.
    #[track_caller]
    pub fn observed_over(
        &mut self,
        name: impl AsRef<str>,
        plate: impl Into<Plate>,
        dist: impl Into<Dist>,
        data: impl Data,
    ) -> Expr {
        self.declare(
            name.as_ref(),
            define_observed(Some(plate.into()), dist.into(), DataArray::new(&data)),
        )
    }

    /// `name := value`: a quantity that is stored in the trace and drawn in the graph.
    #[track_caller]
    pub fn derived(&mut self, name: impl AsRef<str>, value: impl Into<Expr>) -> Expr {
        let value = value.into();
        self.declare(
            name.as_ref(),
            Ok((value.reshape(value.shape().clone()), StatementKind::Derived)),
        )
    }

    /// `potential name = value`: adds the sum of the value's elements to the log likelihood.
    #[track_caller]
    pub fn potential(&mut self, name: impl AsRef<str>, value: impl Into<Expr>) -> Expr {
        let value = value.into();
        let total = if value.shape().is_scalar() {
            value.reshape(Shape::default())
        } else {
            sum(value)
        };
        self.declare(name.as_ref(), Ok((total, StatementKind::Potential)))
    }

    /// Lifts data as `Expr::from` does, under a name that errors about their values will use.
    #[track_caller]
    pub fn data(&mut self, name: impl AsRef<str>, data: impl Into<Expr>) -> Expr {
        let data = data.into().in_variable(name.as_ref());
        // Later validation rejects only non-finite values, so finite data need no name.
        if data
            .literal()
            .is_some_and(|values| !checks::are_all_finite(values))
        {
            self.data_names
                .insert(data.key(), (name.as_ref().to_owned(), data.clone()));
        }
        data
    }

    /// Declares a sub-model: every name that `declare` introduces becomes `prefix.name`. Sub-models
    /// may nest.
    pub fn part<T>(&mut self, prefix: impl AsRef<str>, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer_prefix_length = self.prefix.len();
        self.prefix.extend([prefix.as_ref(), "."]);
        let result = declare(self);
        self.prefix.truncate(outer_prefix_length);
        result
    }

    /// Validates the statements and builds the model.
    ///
    /// # Errors
    ///
    /// Returns the first error in a statement, such as mismatched shapes, a duplicate name, an
    /// argument outside its domain, data outside the support, or a non-finite predictor.
    pub fn build(self) -> Result<Model> {
        match self.first_error {
            Some(error) => Err(error),
            None => assemble_model(self.statements, &self.data_names, self.source),
        }
    }

    /// Adds a statement, and returns its value. On failure it returns an expression that carries
    /// the builder's first error.
    #[track_caller]
    fn declare(&mut self, name: &str, definition: Result<(Expr, StatementKind)>) -> Expr {
        let caller = Location::caller();
        let full_name = [&self.prefix, name].concat();
        let statement = definition.and_then(|(value, statement_kind)| {
            value.op()?;
            self.check_name(name, &full_name)?;
            Ok(Statement {
                location: caller,
                value,
                kind: statement_kind,
            })
        });
        match statement {
            Ok(statement) => {
                let value = statement.value.clone();
                self.statements.insert(full_name, statement);
                value
            }
            Err(error) => {
                let error = error.in_variable(&full_name).with_location(caller);
                Expr::failed(self.first_error.get_or_insert(error).clone())
            }
        }
    }

    /// Checks that `name` is not empty, and that `full_name`, which includes the prefix, is new.
    fn check_name(&self, name: &str, full_name: &str) -> Result<()> {
        if let Some(previous) = self.statements.get(full_name) {
            let message = format!("the name was already declared at {}", previous.location);
            return Err(Error::new(ErrorKind::Name, message));
        }
        if name.is_empty() {
            return Err(Error::new(ErrorKind::Name, "`name` cannot be empty"));
        }
        Ok(())
    }
}

/// Validates the arguments of `dist`, and creates a variable in the shape that it and `plate`
/// imply.
fn create_variable(plate: Option<Plate>, dist: &Dist) -> Result<Expr> {
    let plate_shape = plate.map(Plate::into_shape).transpose()?;
    let shape = dist.shape(plate_shape.as_ref())?;
    checks::check_arguments(dist)?;
    Ok(Expr::variable(shape))
}

fn define_latent(plate: Option<Plate>, dist: Dist) -> Result<(Expr, StatementKind)> {
    Ok((create_variable(plate, &dist)?, StatementKind::Latent(dist)))
}

fn define_observed(
    plate: Option<Plate>,
    dist: Dist,
    data: Result<Option<DataArray>>,
) -> Result<(Expr, StatementKind)> {
    let Some(data) = data? else {
        return Ok((
            create_variable(plate, &dist)?,
            StatementKind::Unobserved(dist),
        ));
    };
    let plate_shape = plate.map(Plate::into_shape).transpose()?;
    observe::define_statement(plate_shape, dist, data)
}
