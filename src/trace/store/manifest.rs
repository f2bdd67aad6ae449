//! The manifest of a store: the metadata that the arrays do not hold, and the list of arrays.
//!
//! The serialized field names are part of the stored format.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, MANIFEST_FILE, StoreResult, wrap_error};
use crate::ErrorKind;
use crate::expr::{Labels, Shape};
use crate::trace::{Group, RoundTripFloat, RunInfo, Variable, VariableKind, Warning};

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Manifest {
    pub format: u32,
    pub run: StoredRunInfo,
    pub warnings: Vec<Warning>,
    pub groups: BTreeMap<Group, Vec<VariableEntry>>,
    pub observed: Vec<VariableEntry>,
    /// The path of every array, coordinates included.
    pub arrays: Vec<String>,
}

impl Manifest {
    /// Reads the manifest of the store in `directory`. The version is checked first, because
    /// another version may have other fields.
    pub fn read(directory: &Path) -> StoreResult<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let json = std::fs::read(directory.join(MANIFEST_FILE))?;
        let parse_error = |cause: serde_json::Error| {
            wrap_error(
                ErrorKind::Format,
                &format!("{MANIFEST_FILE} is damaged"),
                cause.into(),
            )
        };
        let version = serde_json::from_slice::<Version>(&json)
            .map_err(parse_error)?
            .format;
        if version != FORMAT_VERSION {
            let message = format!(
                "it is in format {version}, and this version of priory reads format \
                 {FORMAT_VERSION}"
            );
            return Err(message.into());
        }
        Ok(serde_json::from_slice(&json).map_err(parse_error)?)
    }
}

/// A float that is serialized as a string, because JSON has no infinity or NaN.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct JsonFloat(f64);

impl From<JsonFloat> for String {
    fn from(value: JsonFloat) -> Self {
        RoundTripFloat(value.0).to_string()
    }
}

impl TryFrom<String> for JsonFloat {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

/// The serialized form of [`RunInfo`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredRunInfo {
    kernel: String,
    seed: Option<u64>,
    warmup: usize,
    seconds: f64,
    settings: Vec<(String, String)>,
    figures: Vec<(String, JsonFloat)>,
    pub notes: Vec<String>,
    partial: bool,
    fingerprint: Option<u64>,
}

impl From<RunInfo> for StoredRunInfo {
    fn from(info: RunInfo) -> Self {
        let RunInfo {
            kernel,
            seed,
            warmup,
            seconds,
            settings,
            figures,
            notes,
            partial,
            fingerprint,
        } = info;
        let figures = figures
            .into_iter()
            .map(|(name, value)| (name, JsonFloat(value)))
            .collect();
        Self {
            kernel,
            seed,
            warmup,
            seconds,
            settings,
            figures,
            notes,
            partial,
            fingerprint,
        }
    }
}

impl From<StoredRunInfo> for RunInfo {
    fn from(run: StoredRunInfo) -> Self {
        let StoredRunInfo {
            kernel,
            seed,
            warmup,
            seconds,
            settings,
            figures,
            notes,
            partial,
            fingerprint,
        } = run;
        let figures = figures
            .into_iter()
            .map(|(name, value)| (name, value.0))
            .collect();
        Self {
            kernel,
            seed,
            warmup,
            seconds,
            settings,
            figures,
            notes,
            partial,
            fingerprint,
        }
    }
}

/// The metadata of a variable, and the location of its array.
#[derive(Serialize, Deserialize)]
pub(super) struct VariableEntry {
    /// The Zarr group that contains the array.
    #[serde(rename = "folder")]
    pub group_name: String,
    #[serde(rename = "array")]
    pub array_name: String,
    name: String,
    kind: VariableKind,
    shape: Vec<usize>,
    axes: Vec<Option<String>>,
    labels: Vec<Option<Vec<String>>>,
    positions: Option<Vec<usize>>,
    discrete: bool,
    bounds: [JsonFloat; 2],
}

impl VariableEntry {
    pub fn new(group_name: &str, array_name: String, variable: Variable) -> Self {
        let Variable {
            name,
            shape,
            axes,
            kind,
            discrete,
            bounds,
            positions,
        } = variable;
        let labels = (0..shape.dims().len())
            .map(|axis| Some(shape.labels(axis)?.as_slice().to_vec()))
            .collect();
        let group_name = group_name.into();
        let shape = shape.dims().into();
        let bounds = [JsonFloat(bounds.0), JsonFloat(bounds.1)];
        Self {
            group_name,
            array_name,
            name,
            kind,
            shape,
            axes,
            labels,
            positions,
            discrete,
            bounds,
        }
    }

    pub fn path(&self) -> String {
        format!("/{}/{}", self.group_name, self.array_name)
    }

    /// Reconstructs the variable, and validates its labels and positions against its shape.
    pub fn to_variable(&self) -> StoreResult<Variable> {
        let mut shape = Shape::new(&self.shape);
        for (axis, labels) in self.labels.iter().enumerate() {
            let Some(labels) = labels else { continue };
            if self.shape.get(axis) != Some(&labels.len()) {
                let count = labels.len();
                return Err(
                    format!("{count} labels do not fit axis {axis} of the shape {shape}").into(),
                );
            }
            shape = shape.with_labels(axis, Some(&Labels::new(labels)));
        }
        let variable = Variable {
            name: self.name.clone(),
            shape,
            axes: self.axes.clone(),
            kind: self.kind,
            discrete: self.discrete,
            bounds: (self.bounds[0].0, self.bounds[1].0),
            positions: self.positions.clone(),
        };
        variable.validate_positions()?;
        Ok(variable)
    }
}
