//! Evaluation of constant expressions while a model is built.

use std::sync::Arc;

use super::shape::shape_error;
use super::{Expr, ExprLowering};
use crate::ir::Op;
use crate::{Error, ErrorKind, Result};

/// Evaluates an expression that depends on no variable.
pub(crate) fn evaluate(expr: &Expr) -> Result<Arc<[f64]>> {
    if let Op::Constant(values) = expr.op()? {
        return Ok(values.clone());
    }
    let mut lowering = ExprLowering::new();
    let id = lowering.lower(expr)?;
    Ok(lowering.constant_values(id))
}

impl Expr {
    /// The row-major values of an expression that depends only on data.
    ///
    /// # Errors
    ///
    /// Fails if the expression depends on a latent variable, or carries an error.
    pub fn values(&self) -> Result<Vec<f64>> {
        let values = self.evaluate_constant("the receiver of `values`")?;
        Ok(values.to_vec())
    }

    /// Replaces an expression that depends only on data by a literal. Any other is unchanged.
    pub(crate) fn fold_constants(self) -> Self {
        if self.literal().is_some() || !self.is_constant() {
            return self;
        }
        Self::try_build(&[], || {
            Ok(Self::constant(evaluate(&self)?, self.shape().clone()))
        })
    }

    /// Evaluates an expression that must depend only on data. `subject` names it in the error.
    pub(crate) fn evaluate_constant(&self, subject: &str) -> Result<Arc<[f64]>> {
        if !self.is_constant() {
            let message = format!("{subject} cannot depend on a latent variable");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        evaluate(self)
    }

    /// Evaluates an expression that must be a constant non-negative integer. `subject` names it in
    /// the error.
    pub(crate) fn evaluate_usize(&self, subject: &str) -> Result<usize> {
        let values = self.evaluate_constant(subject)?;
        if !self.shape().is_scalar() {
            let message = format!("{subject} must be a scalar, got shape {}", self.shape());
            return Err(shape_error(message));
        }
        let value = values[0];
        if value >= 0.0 && value.fract() == 0.0 {
            return Ok(value as usize);
        }
        let message = format!("{subject} must be a non-negative integer, got {value}");
        Err(shape_error(message).with_element(Vec::new(), value))
    }
}
