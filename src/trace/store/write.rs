//! Writes the arrays of a store.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use zarrs::array::builder::ArrayBuilderFillValue;
use zarrs::array::codec::Crc32cCodec;
use zarrs::array::{
    ArrayBuilder, ArrayMetadataOptions, CodecOptions, DataType, Element, data_type,
};
use zarrs::filesystem::FilesystemStore;
use zarrs::group::GroupBuilder;
use zarrs::metadata_ext::group::consolidated_metadata::{
    ConsolidatedMetadata, ConsolidatedMetadataKind,
};
use zarrs::node::NodeMetadata;

use super::manifest::{Manifest, VariableEntry};
use super::{
    FORMAT_VERSION, MANIFEST_FILE, OBSERVED_GROUP, PRIOR_PREDICTIVE_GROUP, SAMPLE_AXES, StoreResult,
};
use crate::trace::statistic_names::{DIVERGING, REACHED_MAX_TREE_DEPTH};
use crate::trace::{Group, Table, Trace, Variable, VariableKind};

/// The approximate maximum number of values in a chunk: 8 MiB of `f64`. A heuristic that trades the
/// number of files against the memory that a partial read needs.
const MAX_CHUNK_VALUES: u64 = 1 << 20;

/// The maximum length in characters of an array name, before a suffix. At 4 bytes per character it
/// stays under the usual file name limit of 255 bytes.
const MAX_NAME_LENGTH: usize = 60;

/// Writes `trace` as a store in the existing, empty `directory`.
pub(super) fn write_trace(trace: &Trace, directory: &Path) -> StoreResult<()> {
    let mut store = StoreWriter {
        storage: Arc::new(FilesystemStore::new(directory)?),
        nodes: BTreeMap::new(),
    };
    let run = trace.info.clone().into();
    let warnings = trace.sampler_warnings.clone();
    let mut manifest = Manifest {
        format: FORMAT_VERSION,
        run,
        warnings,
        ..Manifest::default()
    };
    for (&group, table) in &trace.groups {
        manifest
            .groups
            .insert(group, store.write_table(group, table)?);
    }
    if !trace.observed.is_empty() {
        let mut group_writer = GroupWriter::create(
            &mut store,
            OBSERVED_GROUP,
            None,
            trace.observed.iter().map(|data| &data.variable),
        )?;
        for data in &trace.observed {
            manifest
                .observed
                .push(group_writer.write_variable(&data.variable, data.values.to_vec())?);
        }
    }
    let arrays = store
        .nodes
        .iter()
        .filter(|(_, node)| matches!(node, NodeMetadata::Array(_)));
    manifest.arrays = arrays.map(|(path, _)| path.clone()).collect();

    // xarray warns if the root has no consolidated metadata.
    let mut root = GroupBuilder::new()
        .attributes(to_attributes(json!({ "priory_format": FORMAT_VERSION })))
        .build(store.storage, "/")?;
    let metadata = store.nodes.into_iter().collect();
    root.set_consolidated_metadata(Some(ConsolidatedMetadata {
        metadata,
        kind: ConsolidatedMetadataKind::Inline,
    }));
    root.store_metadata()?;
    let mut file = std::fs::File::create(directory.join(MANIFEST_FILE))?;
    file.write_all(&serde_json::to_vec(&manifest)?)?;
    Ok(file.sync_all()?)
}

fn to_attributes(object: Value) -> Map<String, Value> {
    object.as_object().cloned().unwrap_or_default()
}

struct StoreWriter {
    storage: Arc<FilesystemStore>,
    nodes: BTreeMap<String, NodeMetadata>,
}

impl StoreWriter {
    fn write_table(&mut self, group: Group, table: &Table) -> StoreResult<Vec<VariableEntry>> {
        // ArviZ stores prior predictive data and prior draws in separate groups.
        let zarr_group_name = |variable: &Variable| match (group, variable.kind) {
            (Group::Prior, VariableKind::Predicted) => PRIOR_PREDICTIVE_GROUP,
            _ => group.name(),
        };
        let mut entries = BTreeMap::new();
        for name in [group.name(), PRIOR_PREDICTIVE_GROUP] {
            let members = table
                .variables()
                .iter()
                .enumerate()
                .filter(|(_, variable)| zarr_group_name(variable) == name);
            if members.clone().next().is_some() {
                let mut group_writer = GroupWriter::create(
                    self,
                    name,
                    Some(table),
                    members.clone().map(|(_, variable)| variable),
                )?;
                for (index, variable) in members {
                    let values =
                        Vec::from_iter(table.all_rows().map(|row| &row[table.columns_of(index)]))
                            .concat();
                    entries.insert(index, group_writer.write_variable(variable, values)?);
                }
            }
        }
        Ok(entries.into_values().collect())
    }

    fn write_array<T: Element>(
        &mut self,
        path: String,
        axes: &[(String, u64)],
        (element_type, fill): (DataType, impl Into<ArrayBuilderFillValue>),
        values: Vec<T>,
    ) -> StoreResult<()> {
        let (names, shape): (Vec<&str>, Vec<u64>) = axes
            .iter()
            .map(|(name, size)| (name.as_str(), *size))
            .unzip();
        let chunk_shape = choose_chunk_shape(&shape);
        let array = ArrayBuilder::new(shape, chunk_shape, element_type, fill)
            .dimension_names(Some(names))
            .bytes_to_bytes_codecs(vec![Arc::new(Crc32cCodec::new())])
            .build(self.storage.clone(), &format!("/{path}"))?;
        let options = ArrayMetadataOptions::default().with_include_zarrs_metadata(false);
        array.store_metadata_opt(&options)?;
        if !values.is_empty() {
            // Every chunk is written, so that a missing one always indicates corruption.
            array.store_array_subset_opt(
                &array.subset_all(),
                values,
                &CodecOptions::default().with_store_empty_chunks(true),
            )?;
        }
        self.nodes
            .insert(path, NodeMetadata::Array(array.metadata_opt(&options)));
        Ok(())
    }
}

/// Splits the axes of `shape` evenly, last axis first, into chunks of about [`MAX_CHUNK_VALUES`].
fn choose_chunk_shape(shape: &[u64]) -> Vec<u64> {
    let mut chunk_shape = shape.to_vec();
    let mut capacity = MAX_CHUNK_VALUES;
    for length in chunk_shape.iter_mut().rev() {
        *length = length.div_ceil(length.div_ceil(capacity).max(1)).max(1);
        capacity = (capacity / *length).max(1);
    }
    chunk_shape
}

/// The size and labels of an axis.
type Coordinate = (usize, Option<Vec<String>>);

/// Writes one ArviZ group, in which variables and axes share a namespace.
struct GroupWriter<'a> {
    store: &'a mut StoreWriter,
    name: &'static str,
    /// The names and lengths of the chain and draw axes. Empty for observed data.
    sample_axes: Vec<(String, u64)>,
    /// The names in use, in lowercase, because some file systems ignore case.
    reserved_names: HashSet<String>,
    /// The array name of each variable.
    arrays: HashMap<String, String>,
    /// The stored name of each axis already written, by its requested name and its coordinate.
    written_axes: HashMap<(String, Coordinate), String>,
}

impl<'a> GroupWriter<'a> {
    fn create<'v>(
        store: &'a mut StoreWriter,
        name: &'static str,
        table: Option<&Table>,
        variables: impl Iterator<Item = &'v Variable>,
    ) -> StoreResult<Self> {
        let sample_dims: &[&str] = if table.is_some() { &SAMPLE_AXES } else { &[] };
        let version = env!("CARGO_PKG_VERSION");
        let group_attributes = json!({
            "inference_library": "priory",
            "inference_library_version": version,
            "sample_dims": sample_dims,
        });
        let group = GroupBuilder::new()
            .attributes(to_attributes(group_attributes))
            .build(store.storage.clone(), &format!("/{name}"))?;
        group.store_metadata()?;
        store
            .nodes
            .insert(name.into(), NodeMetadata::Group(group.metadata().clone()));

        let reserved_names = ["chain", "draw", "zarr.json"].map(String::from).into();
        let mut group_writer = Self {
            store,
            name,
            sample_axes: Vec::new(),
            reserved_names,
            arrays: HashMap::new(),
            written_axes: HashMap::new(),
        };
        if let Some(table) = table {
            let chains = group_writer
                .write_integer_coordinate("chain", table.chain_numbers().iter().copied())?;
            group_writer.sample_axes = vec![
                chains,
                group_writer.write_integer_coordinate("draw", 0..table.shape().1)?,
            ];
        }
        // Variables reserve their names before axes do.
        group_writer.arrays = variables
            .map(|variable| {
                (
                    variable.name.clone(),
                    group_writer.reserve_unique_name(&variable.name),
                )
            })
            .collect();
        Ok(group_writer)
    }

    /// Reserves an unused name that is as close to `requested_name` as Zarr and all file systems
    /// allow.
    fn reserve_unique_name(&mut self, requested_name: &str) -> String {
        let sanitize = |c: char| {
            if c.is_control() || "/\\:*?\"<>|.".contains(c) {
                '_'
            } else {
                c
            }
        };
        let mut name: String = requested_name
            .trim()
            .chars()
            .take(MAX_NAME_LENGTH)
            .map(sanitize)
            .collect();
        if name.is_empty() || name.starts_with("__") {
            name.insert(0, 'v');
        }
        let mut candidate = name.clone();
        let mut suffix = 1;
        while !self.reserved_names.insert(candidate.to_lowercase()) {
            suffix += 1;
            candidate = format!("{name}_{suffix}");
        }
        candidate
    }

    /// Writes an integer coordinate array, and returns the name and length of its axis.
    fn write_integer_coordinate(
        &mut self,
        name: &str,
        numbers: impl Iterator<Item = usize>,
    ) -> StoreResult<(String, u64)> {
        let numbers = numbers.map(i64::try_from).collect::<Result<Vec<_>, _>>()?;
        let axis = (name.to_owned(), numbers.len() as u64);
        self.store.write_array(
            format!("{}/{name}", self.name),
            std::slice::from_ref(&axis),
            (data_type::int64(), 0_i64),
            numbers,
        )?;
        Ok(axis)
    }

    /// Writes the coordinate array of an axis: its labels, or else `positions`, or else `0..size`.
    fn write_coordinate(
        &mut self,
        requested_name: &str,
        (size, labels): Coordinate,
        positions: Option<&[usize]>,
    ) -> StoreResult<(String, u64)> {
        let name = self.reserve_unique_name(requested_name);
        let Some(labels) = labels else {
            return self.write_integer_coordinate(
                &name,
                (0..size).map(|index| positions.map_or(index, |positions| positions[index])),
            );
        };
        let path = format!("{}/{name}", self.name);
        let axis = (name, size as u64);
        self.store.write_array(
            path,
            std::slice::from_ref(&axis),
            (data_type::string(), ""),
            labels,
        )?;
        Ok(axis)
    }

    /// Writes the coordinates that `variable` needs, and returns the name and length of every axis
    /// of its array.
    fn write_axes(
        &mut self,
        variable: &Variable,
        array_name: &str,
    ) -> StoreResult<Vec<(String, u64)>> {
        let mut axes = self.sample_axes.clone();
        let shape = &variable.shape;
        if let Some(positions) = &variable.positions {
            let is_unlabeled_vector = shape.dims().len() == 1 && shape.labels(0).is_none();
            let labels = (!is_unlabeled_vector).then(|| {
                (0..positions.len())
                    .map(|element| variable.subscript(element))
                    .collect()
            });
            axes.push(self.write_coordinate(
                &format!("{array_name}_dim_0"),
                (positions.len(), labels),
                Some(positions),
            )?);
            return Ok(axes);
        }
        for (index, &size) in shape.dims().iter().enumerate() {
            let requested_name = variable
                .axes
                .get(index)
                .cloned()
                .flatten()
                .unwrap_or_else(|| format!("{array_name}_dim_{index}"));
            let key = (
                requested_name,
                (
                    size,
                    shape.labels(index).map(|labels| labels.as_slice().to_vec()),
                ),
            );
            // xarray cannot have one axis twice in an array.
            let axis = match self
                .written_axes
                .get(&key)
                .filter(|name| axes.iter().all(|(used, _)| used != *name))
            {
                Some(name) => (name.clone(), size as u64),
                None => self.write_coordinate(&key.0, key.1.clone(), None)?,
            };
            self.written_axes
                .entry(key)
                .or_insert_with(|| axis.0.clone());
            axes.push(axis);
        }
        Ok(axes)
    }

    /// Writes the array of `variable`, as `bool` or `int64` if that loses nothing and suits the
    /// variable, and otherwise as `float64`.
    fn write_variable(
        &mut self,
        variable: &Variable,
        values: Vec<f64>,
    ) -> StoreResult<VariableEntry> {
        let array_name = self.arrays[&variable.name].clone();
        let path = format!("{}/{array_name}", self.name);
        let axes = self.write_axes(variable, &array_name)?;
        let is_flag = self.name.ends_with("sample_stats")
            && [DIVERGING, REACHED_MAX_TREE_DEPTH].contains(&array_name.as_str());
        if is_flag && values.iter().all(|&value| value == 0.0 || value == 1.0) {
            self.store.write_array(
                path,
                &axes,
                (data_type::bool(), zarrs::array::FillValue::from(false)),
                values.iter().map(|&value| value == 1.0).collect(),
            )
        } else if variable.discrete
            && values
                .iter()
                .all(|&value| (value as i64 as f64).to_bits() == value.to_bits())
        {
            self.store.write_array(
                path,
                &axes,
                (data_type::int64(), 0_i64),
                values.iter().map(|&value| value as i64).collect(),
            )
        } else {
            self.store
                .write_array(path, &axes, (data_type::float64(), f64::NAN), values)
        }?;
        Ok(VariableEntry::new(self.name, array_name, variable.clone()))
    }
}
