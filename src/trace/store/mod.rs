//! A trace as a Zarr store in ArviZ's layout. docs/stored-format.md describes it.

mod manifest;
mod read;
mod replace;
mod write;

use std::path::Path;

use super::Trace;
use crate::{Error, ErrorKind, Result};

/// The version of the format that this code writes and reads.
const FORMAT_VERSION: u32 = 1;
const MANIFEST_FILE: &str = "priory.json";
/// The ArviZ group of observed data.
const OBSERVED_GROUP: &str = "observed_data";
/// The ArviZ group of data simulated from the prior.
const PRIOR_PREDICTIVE_GROUP: &str = "prior_predictive";
/// The leading axes of every array of draws.
const SAMPLE_AXES: [&str; 2] = ["chain", "draw"];

/// An error from the file system, zarrs or serde, before it is wrapped in an [`Error`] that names
/// the store.
type StoreError = Box<dyn std::error::Error + Send + Sync>;
type StoreResult<T> = std::result::Result<T, StoreError>;

/// Returns an error with the message `"{context}: {cause}"` and with `cause` as its source.
fn wrap_error(kind: ErrorKind, context: &str, cause: StoreError) -> Error {
    Error::new(kind, format!("{context}: {cause}")).with_source(cause)
}

impl Trace {
    /// Saves the trace as a Zarr directory that ArviZ opens with `arviz.from_zarr`.
    ///
    /// The directory appears atomically. It can replace an empty directory or a trace that priory
    /// saved.
    ///
    /// # Errors
    ///
    /// Returns an error if `path` holds anything else, or if writing fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace::replace_atomically(path, |directory| write::write_trace(self, directory)).map_err(
            |cause| {
                let context = format!("cannot save the trace as {}", path.display());
                wrap_error(ErrorKind::Io, &context, cause)
            },
        )
    }

    /// Loads a Zarr directory that priory or ArviZ saved.
    ///
    /// # Errors
    ///
    /// Returns an [`ErrorKind::Io`] error if `path` is inaccessible, and an [`ErrorKind::Format`]
    /// error if it is not a trace, is corrupt, or has an unknown format version.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let context = format!("cannot load a trace from {}", path.display());
        path.metadata()
            .map_err(|cause| wrap_error(ErrorKind::Io, &context, cause.into()))?;
        read::read_trace(path).map_err(|cause| wrap_error(ErrorKind::Format, &context, cause))
    }
}
