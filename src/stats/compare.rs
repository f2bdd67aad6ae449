//! Comparison of models by their expected log predictive density.

use std::borrow::Borrow;

use super::digits::format_fixed;
use super::moments::variance;
use super::stacking::compute_stacking_weights;
use super::text_table::{TextTable, impl_table_formats, to_csv};
use super::{Criterion, Elpd};
use crate::math::sort::SortIndirect;
use crate::trace::Warning;
use crate::{Error, ErrorKind, Result};

/// An ELPD difference below this is too small to rank two models, and with fewer observations than
/// the next constant its standard error is underestimated (Sivula, Magnusson, Matamoros and Vehtari
/// 2020).
const MIN_ELPD_DIFFERENCE: f64 = 4.0;
const MIN_OBSERVATION_COUNT: usize = 100;

/// One model's row in a comparison.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ranked {
    /// The name of the model, as passed to [`compare`].
    pub name: String,
    /// The expected log predictive density.
    pub elpd: f64,
    /// Its standard error.
    pub se: f64,
    /// The effective number of parameters.
    pub p: f64,
    /// The difference from the best model, never positive.
    pub elpd_diff: f64,
    /// The standard error of that difference, from the paired observations.
    pub dse: f64,
    /// The stacking weight: the model's weight in the mixture that predicts best.
    pub weight: f64,
}

/// Models ranked by predictive accuracy. It prints as a table, with every model's warnings.
#[derive(Clone, Debug)]
pub struct Comparison {
    criterion: Criterion,
    observation_count: usize,
    rows: Vec<Ranked>,
    warnings: Vec<Warning>,
}

/// Ranks `models` by their LOO or WAIC estimates.
///
/// # Errors
///
/// Returns an error if `models` is empty, has a duplicate name or a non-finite estimate, or mixes
/// criteria, or if the estimates are not for the same observations in the same order.
pub fn compare(
    models: impl IntoIterator<Item = (impl Into<String>, impl Borrow<Elpd>)>,
) -> Result<Comparison> {
    let named_models: Vec<(String, _)> = models
        .into_iter()
        .map(|(name, elpd)| (name.into(), elpd))
        .collect();
    let mut models: Vec<(&str, &Elpd)> = named_models
        .iter()
        .map(|(name, elpd)| (name.as_str(), elpd.borrow()))
        .collect();
    validate_models(&models)?;
    models.sort_indirect_by(|a, b| b.1.elpd.total_cmp(&a.1.elpd));
    let best = models[0].1;
    let weights = compute_stacking_weights(&Vec::from_iter(
        models.iter().map(|(_, elpd)| elpd.pointwise.as_slice()),
    ));
    let rows = models.iter().zip(weights).map(|(&(name, model), weight)| {
        let differences: Vec<f64> = model
            .pointwise
            .iter()
            .zip(&best.pointwise)
            .map(|(value, best_value)| value - best_value)
            .collect();
        let elpd_diff = differences.iter().sum();
        let dse = ((differences.len() - 1) as f64 * variance(&differences)).sqrt();
        Ranked {
            name: name.into(),
            elpd: model.elpd,
            se: model.se,
            p: model.p,
            elpd_diff,
            dse,
            weight,
        }
    });
    let warnings = models.iter().flat_map(|(name, model)| {
        let add_model_name = move |old: &Warning| {
            Warning::new(old.kind(), format!("Model `{name}`: {old}")).about(old.variables())
        };
        model.warnings.iter().map(add_model_name)
    });
    let criterion = best.criterion;
    let observation_count = best.pointwise.len();
    Ok(Comparison {
        criterion,
        observation_count,
        rows: rows.collect(),
        warnings: warnings.collect(),
    })
}

fn validate_models(models: &[(&str, &Elpd)]) -> Result<()> {
    if models.is_empty() {
        return Err(Error::new(
            ErrorKind::Settings,
            "`models` is empty: there are no models to compare",
        ));
    }
    for (index, (name, model)) in models.iter().enumerate() {
        let count = model.pointwise.len();
        if count == 0 || model.pointwise.iter().any(|value| !value.is_finite()) {
            return Err(Error::new(
                ErrorKind::Data,
                format!("model `{name}` lacks a finite estimate for each observation"),
            ));
        }
        for (other_name, other) in &models[..index] {
            let reason = if name == other_name {
                "they have the same name".into()
            } else if model.criterion != other.criterion {
                "one is scored by LOO and the other by WAIC".into()
            } else if count != other.pointwise.len() {
                format!(
                    "they have {} and {count} observations",
                    other.pointwise.len()
                )
            } else if model
                .data_hash
                .zip(other.data_hash)
                .is_some_and(|(a, b)| a != b)
            {
                String::from(
                    "their observed values differ, or differ in order; densities of y and of \
                     ln(y) are on different scales, so model y itself, as with `LogNormal`",
                )
            } else {
                continue;
            };
            let message =
                format!("models `{other_name}` and `{name}` cannot be compared: {reason}");
            return Err(Error::new(ErrorKind::Mismatch, message));
        }
    }
    Ok(())
}

impl Ranked {
    fn values(&self) -> [f64; 6] {
        [
            self.elpd,
            self.se,
            self.p,
            self.elpd_diff,
            self.dse,
            self.weight,
        ]
    }
}

impl Comparison {
    /// The models, best first.
    pub fn rows(&self) -> &[Ranked] {
        &self.rows
    }

    /// The warnings of all the models' estimates.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The table as CSV, unrounded.
    pub fn to_csv(&self) -> String {
        to_csv(
            &self.headings("name"),
            self.rows
                .iter()
                .map(|row| (row.name.as_str(), row.values())),
        )
    }

    fn headings(&self, name_heading: &str) -> Vec<String> {
        let elpd = format!("elpd_{}", self.criterion.name());
        let p = format!("p_{}", self.criterion.name());
        [name_heading, &elpd, "se", &p, "elpd_diff", "dse", "weight"]
            .map(String::from)
            .into()
    }

    fn text_table(&self) -> TextTable {
        let format_row = |row: &Ranked| {
            let values = row.values().map(|value| format_fixed(value, 2));
            std::iter::once(row.name.clone()).chain(values).collect()
        };
        let mut notes = Vec::new();
        if let [best, second, ..] = self.rows.as_slice()
            && -second.elpd_diff < (2.0 * second.dse).max(MIN_ELPD_DIFFERENCE)
        {
            notes.push(format!(
                "The data do not separate `{}` from `{}`: the difference is under \
                 {MIN_ELPD_DIFFERENCE}, or under twice its standard error.",
                best.name, second.name
            ));
        }
        if self.observation_count < MIN_OBSERVATION_COUNT {
            notes.push(format!(
                "With under {MIN_OBSERVATION_COUNT} observations, the standard errors are \
                 underestimated."
            ));
        }
        TextTable {
            headings: self.headings(""),
            lines: self.rows.iter().map(format_row).collect(),
            warnings: self.warnings.clone(),
            notes,
        }
    }
}

impl_table_formats!(Comparison);
