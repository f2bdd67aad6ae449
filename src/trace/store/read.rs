//! Reads a store. If it has no manifest, as when ArviZ wrote it, one is inferred from its arrays.

use std::path::Path;
use std::sync::Arc;

use zarrs::array::{ElementOwned, data_type};
use zarrs::filesystem::FilesystemStore;
use zarrs::storage::ReadableStorageTraits;

use super::manifest::{Manifest, VariableEntry};
use super::{
    MANIFEST_FILE, OBSERVED_GROUP, PRIOR_PREDICTIVE_GROUP, SAMPLE_AXES, StoreResult, wrap_error,
};
use crate::ErrorKind;
use crate::expr::{Labels, Shape};
use crate::math::sort::SortIndirect;
use crate::trace::{
    Group, Observed, RoundTripFloat, Table, Trace, TraceParts, Variable, VariableKind, format_list,
};

type Array = zarrs::array::Array<FilesystemStore>;
type ZarrGroup = zarrs::group::Group<FilesystemStore>;

/// The groups that are loaded, with the kind of their variables in a store that has no manifest.
const GROUPS: [(Group, VariableKind); 8] = [
    (Group::Posterior, VariableKind::Latent),
    (Group::SampleStats, VariableKind::Derived),
    (Group::WarmupPosterior, VariableKind::Latent),
    (Group::WarmupSampleStats, VariableKind::Derived),
    (Group::LogLikelihood, VariableKind::Derived),
    (Group::PosteriorPredictive, VariableKind::Predicted),
    (Group::Predictions, VariableKind::Predicted),
    (Group::Prior, VariableKind::Latent),
];

pub(super) fn read_trace(directory: &Path) -> StoreResult<Trace> {
    if !directory.join("zarr.json").is_file() {
        let message = "it is not a Zarr directory of version 3, as `save` and ArviZ 1's `to_zarr` \
                       write: it has no zarr.json";
        return Err(message.into());
    }
    let store = StoreReader {
        storage: Arc::new(FilesystemStore::new(directory)?),
        has_manifest: directory.join(MANIFEST_FILE).exists(),
    };
    let manifest = if store.has_manifest {
        Manifest::read(directory)?
    } else {
        store.infer_manifest()?
    };
    let mut trace = Trace::new(TraceParts {
        info: manifest.run.into(),
        warnings: manifest.warnings,
        ..TraceParts::default()
    });
    trace.groups.clear();
    for (&group, entries) in &manifest.groups {
        trace.groups.insert(group, store.read_table(entries)?);
    }
    for entry in &manifest.observed {
        let (variable, values) =
            with_array_context(&entry.path(), || store.read_variable(entry, 0))?;
        trace.observed.push(Observed {
            variable,
            values: values.into(),
        });
    }
    Ok(trace.validate_groups()?)
}

/// Calls `read`, and adds the array's `path` to any error.
fn with_array_context<T>(path: &str, read: impl FnOnce() -> StoreResult<T>) -> StoreResult<T> {
    read().map_err(|cause| {
        let context = format!("{path} is damaged or unreadable");
        wrap_error(ErrorKind::Format, &context, cause).into()
    })
}

/// The product of `lengths`, saturating at `u64::MAX`.
fn count_elements(lengths: impl Iterator<Item = u64>) -> u64 {
    lengths.fold(1, u64::saturating_mul)
}

fn array_name(array: &Array) -> &str {
    array.path().as_str().rsplit('/').next().unwrap_or_default()
}

fn axis_names(array: &Array) -> Vec<Option<String>> {
    array.dimension_names().clone().unwrap_or_default()
}

struct StoreReader {
    storage: Arc<FilesystemStore>,
    has_manifest: bool,
}

impl StoreReader {
    fn open(&self, path: &str) -> StoreResult<Array> {
        Ok(Array::open(self.storage.clone(), path)?)
    }

    /// Reads the arrays of one group into a table.
    fn read_table(&self, entries: &[VariableEntry]) -> StoreResult<Table> {
        let Some(first) = entries.first() else {
            return Ok(Table::new(Vec::new(), []));
        };
        let path = format!("/{}/chain", first.group_name);
        let coordinate = with_array_context(&path, || {
            self.read_floats(&self.open(&path)?, self.has_manifest)
        })?;
        let chain_numbers = Vec::from_iter(coordinate.iter().map(|&number| number as usize));
        let chain_count = chain_numbers.len();
        let distinct_count = std::collections::BTreeSet::from_iter(&chain_numbers).len();
        if chain_count == 0 || distinct_count < chain_count {
            return Err(format!("{path} must hold distinct chain numbers").into());
        }
        let read_entry = |entry: &VariableEntry| {
            with_array_context(&entry.path(), || {
                let first_axis_length = self.open(&entry.path())?.shape().first().copied();
                if first_axis_length != Some(chain_count as u64) {
                    return Err(
                        format!("its first axis is not that of {chain_count} chains").into(),
                    );
                }
                self.read_variable(entry, SAMPLE_AXES.len())
            })
        };
        let arrays = entries
            .iter()
            .map(read_entry)
            .collect::<StoreResult<Vec<_>>>()?;
        let mut members = Vec::new();
        for (variable, values) in &arrays {
            let length = values.len() / chain_count;
            let chains = (0..chain_count).map(|index| &values[index * length..][..length]);
            members.push((variable.clone(), Vec::from_iter(chains)));
        }
        Ok(Table::interleave(&members, chain_numbers.into_iter())?)
    }

    /// Reads a variable and its values from an array that has `sample_axis_count` axes before the
    /// variable's own.
    fn read_variable(
        &self,
        entry: &VariableEntry,
        sample_axis_count: usize,
    ) -> StoreResult<(Variable, Vec<f64>)> {
        let variable = entry.to_variable()?;
        let array = self.open(&entry.path())?;
        let expected_dims: Vec<u64> = match &variable.positions {
            Some(positions) => vec![positions.len() as u64],
            None => variable
                .shape
                .dims()
                .iter()
                .map(|&length| length as u64)
                .collect(),
        };
        let shape = array.shape();
        if shape.get(sample_axis_count..) != Some(expected_dims.as_slice()) {
            return Err(format!("its shape {shape:?} does not end in {expected_dims:?}").into());
        }
        // Other writers omit a chunk that holds only the fill value. That is plausible for zeros,
        // but not for continuous draws that would all be NaN.
        let has_continuous_draws = sample_axis_count > 0
            && !entry.group_name.ends_with("sample_stats")
            && !variable.discrete;
        let has_nonzero_fill = array
            .fill_value()
            .as_ne_bytes()
            .iter()
            .any(|&byte| byte != 0);
        let require_all_chunks = self.has_manifest || (has_continuous_draws && has_nonzero_fill);
        Ok((variable, self.read_floats(&array, require_all_chunks)?))
    }

    /// Reads every element of `array`. A missing chunk is an error if `require_all_chunks` is set,
    /// and otherwise reads as the fill value.
    fn read_elements<T: ElementOwned>(
        &self,
        array: &Array,
        require_all_chunks: bool,
    ) -> StoreResult<Vec<T>> {
        let element_count = count_elements(array.shape().iter().copied());
        if element_count == 0 {
            return Ok(Vec::new());
        }
        let chunk_shape = array.chunk_shape(&vec![0; array.dimensionality()])?;
        let chunk_element_count = count_elements(chunk_shape.iter().map(|length| length.get()));
        if element_count.max(chunk_element_count) > Shape::MAX_ELEMENTS as u64 {
            let limit = Shape::MAX_ELEMENTS;
            return Err(
                format!("it or a chunk of it has more than the limit of {limit} values").into(),
            );
        }
        if require_all_chunks {
            for chunk_indices in array.chunk_grid().iter_chunk_indices() {
                let key = array.chunk_key(&chunk_indices);
                if self.storage.size_key(&key)?.is_none() {
                    return Err(format!("the chunk {key} is missing").into());
                }
            }
        }
        Ok(array.retrieve_array_subset(&array.subset_all())?)
    }

    /// Reads a numeric or boolean array as `f64`.
    fn read_floats(&self, array: &Array, require_all_chunks: bool) -> StoreResult<Vec<f64>> {
        macro_rules! read_as {
            ($($kind:ident: $element:ty),*) => {$(
                if *array.data_type() == data_type::$kind() {
                    let elements = self.read_elements::<$element>(array, require_all_chunks)?;
                    return Ok(elements.into_iter().map(|x| x as f64).collect());
                }
            )*};
        }
        read_as!(float32: f32, int64: i64, int32: i32, int16: i16, int8: i8);
        read_as!(uint64: u64, uint32: u32, uint16: u16, uint8: u8);
        if *array.data_type() == data_type::bool() {
            return Ok(self
                .read_elements::<bool>(array, require_all_chunks)?
                .into_iter()
                .map(f64::from)
                .collect());
        }
        self.read_elements(array, require_all_chunks)
    }

    /// Reads the labels in a coordinate array, or returns `None` if it is the default range `0..n`.
    fn read_labels(&self, array: &Array) -> StoreResult<Option<Labels>> {
        if *array.data_type() == data_type::string() {
            return Ok(Some(Labels::new(
                self.read_elements::<String>(array, false)?,
            )));
        }
        if array
            .data_type()
            .is::<data_type::FixedLengthUTF32DataType>()
        {
            return Ok(Some(Labels::new(
                self.read_elements::<Vec<char>>(array, false)?
                    .into_iter()
                    .map(String::from_iter),
            )));
        }
        let values = self.read_floats(array, false)?;
        let is_default_range = values
            .iter()
            .enumerate()
            .all(|(index, &value)| value == index as f64);
        Ok((!is_default_range).then(|| Labels::new(values.into_iter().map(RoundTripFloat))))
    }

    /// Infers the manifest of a store that has none.
    fn infer_manifest(&self) -> StoreResult<Manifest> {
        let root = ZarrGroup::open(self.storage.clone(), "/")?;
        self.check_nodes_exist(&root)?;
        let mut manifest = Manifest::default();
        let mut skipped = Vec::new();
        let mut paths = root.child_group_paths()?;
        paths.sort_indirect_by(|a, b| a.as_str().cmp(b.as_str()));
        for path in paths {
            self.infer_group_entries(path.as_str(), &mut manifest, &mut skipped)?;
        }
        if !skipped.is_empty() {
            let names = format_list(skipped.into_iter(), 8);
            manifest
                .run
                .notes
                .push(format!("Not loaded from the store: {names}."));
        }
        if root.attributes().contains_key("priory_format") {
            manifest.run.notes.push(format!(
                "The store has lost its {MANIFEST_FILE}, and so the run's settings and sampler \
                 warnings."
            ));
        }
        Ok(manifest)
    }

    /// Checks that every node in the consolidated metadata exists. A directory listing alone would
    /// not reveal a deleted node.
    fn check_nodes_exist(&self, root: &ZarrGroup) -> StoreResult<()> {
        let consolidated = root.consolidated_metadata();
        for path in consolidated.iter().flat_map(|nodes| nodes.metadata.keys()) {
            let key = format!("{path}/zarr.json");
            if self.storage.size_key(&key.as_str().try_into()?)?.is_none() {
                return Err(format!("/{path} is missing").into());
            }
        }
        Ok(())
    }

    /// Adds the arrays of the Zarr group at `path` to `manifest`, and the names of those that a
    /// trace cannot hold to `skipped`.
    fn infer_group_entries(
        &self,
        path: &str,
        manifest: &mut Manifest,
        skipped: &mut Vec<String>,
    ) -> StoreResult<()> {
        // The group is reopened because zarr-python lists no children for it in the consolidated
        // metadata.
        let zarr_group = ZarrGroup::open(self.storage.clone(), path)?;
        let name = zarr_group.path().as_str().trim_start_matches('/');
        let (group, kind) = match GROUPS.iter().find(|(group, _)| group.name() == name) {
            Some(&(group, kind)) => (Some(group), kind),
            None if name == PRIOR_PREDICTIVE_GROUP => (Some(Group::Prior), VariableKind::Predicted),
            None if name == OBSERVED_GROUP => (None, VariableKind::Observed),
            None => {
                skipped.push(name.to_owned());
                return Ok(());
            }
        };
        let mut arrays = with_array_context(name, || Ok(zarr_group.child_arrays()?))?;
        arrays.sort_indirect_by(|a, b| array_name(a).cmp(array_name(b)));
        let is_coordinate =
            |array: &&Array| axis_names(array) == [Some(array_name(array).to_owned())];
        let (coordinates, variables): (Vec<&Array>, Vec<&Array>) =
            arrays.iter().partition(is_coordinate);
        for array in variables {
            let variable = with_array_context(array.path().as_str(), || {
                self.infer_variable(array, kind, &coordinates)
            })?;
            let Some(variable) = variable else {
                skipped.push(format!("{name}/{}", array_name(array)));
                continue;
            };
            let entry = VariableEntry::new(name, variable.name.clone(), variable);
            match group {
                Some(group) => manifest.groups.entry(group).or_default().push(entry),
                None => manifest.observed.push(entry),
            }
        }
        Ok(())
    }

    /// Infers the variable that `array` holds. Returns `None` for an array of strings, and for
    /// draws whose leading axes are not [`SAMPLE_AXES`].
    fn infer_variable(
        &self,
        array: &Array,
        kind: VariableKind,
        coordinates: &[&Array],
    ) -> StoreResult<Option<Variable>> {
        let sample_axes = if kind == VariableKind::Observed {
            &[][..]
        } else {
            &SAMPLE_AXES[..]
        };
        let names = axis_names(array);
        let element_type = array.data_type();
        let is_text = *element_type == data_type::string()
            || element_type.is::<data_type::FixedLengthUTF32DataType>();
        if is_text
            || !names
                .iter()
                .take(sample_axes.len())
                .map(Option::as_deref)
                .eq(sample_axes.iter().copied().map(Some))
        {
            return Ok(None);
        }
        let dims = Vec::from_iter(
            array.shape()[sample_axes.len()..]
                .iter()
                .map(|&length| length as usize),
        );
        let mut variable = Variable::new(array_name(array), Shape::new(&dims), kind);
        variable.axes = names[sample_axes.len()..].to_vec();
        variable.discrete =
            *element_type != data_type::float64() && *element_type != data_type::float32();
        for (axis, name) in variable.axes.iter().enumerate() {
            if let Some(coordinate) = coordinates
                .iter()
                .find(|array| Some(array_name(array)) == name.as_deref())
            {
                variable.shape = variable
                    .shape
                    .with_labels(axis, self.read_labels(coordinate)?.as_ref());
            }
        }
        Ok(Some(variable))
    }
}
