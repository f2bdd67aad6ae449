//! Atomic replacement of a store, which never overwrites anything but a trace.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::manifest::Manifest;
use super::{MANIFEST_FILE, StoreResult};
use crate::{Error, ErrorKind};

/// Calls `write` on a temporary directory next to `path`, and then renames that directory to
/// `path`.
pub(super) fn replace_atomically(
    path: &Path,
    write: impl FnOnce(&Path) -> StoreResult<()>,
) -> StoreResult<()> {
    // Resolve a symbolic link, so that it still points to the store afterwards.
    let path = if path.exists() {
        path.canonicalize()?
    } else {
        std::path::absolute(path)?
    };
    let parent = path.parent().ok_or("it has no parent directory")?;
    check_replaceable(&path)?;
    let staging = tempfile::Builder::new()
        .prefix(".priory-saving-")
        .tempdir_in(parent)?;
    let new_path = staging.path().join("new");
    fs::create_dir(&new_path)?;
    write(&new_path)?;
    // Another process may have created `path` during the write.
    check_replaceable(&path)?;
    if !path.exists() {
        fs::rename(&new_path, &path)?;
    } else if !exchange_directories(&new_path, &path) {
        let old_path = staging.path().join("old");
        fs::rename(&path, &old_path)?;
        if let Err(cause) = fs::rename(&new_path, &path) {
            if fs::rename(&old_path, &path).is_err() {
                let message = format!(
                    "{cause}; the old and new traces are in {}",
                    staging.keep().display()
                );
                return Err(Error::new(ErrorKind::Io, message).with_source(cause).into());
            }
            return Err(cause.into());
        }
    }
    #[cfg(unix)]
    fs::File::open(parent)?.sync_all()?;
    Ok(())
}

/// Swaps two directories atomically. Returns `false` if the file system does not support that.
#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange_directories(a: &Path, b: &Path) -> bool {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE).is_ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange_directories(_: &Path, _: &Path) -> bool {
    false
}

/// Checks that `path` is absent, an empty directory, or a store with only the files that priory
/// wrote.
fn check_replaceable(path: &Path) -> StoreResult<()> {
    const REMEDY: &str = "choose another name, or remove it yourself";
    if !path.exists() || (path.is_dir() && fs::read_dir(path)?.next().is_none()) {
        return Ok(());
    }
    if !path.join(MANIFEST_FILE).is_file() {
        return Err(format!("it exists, and is not a trace that priory saved; {REMEDY}").into());
    }
    let manifest = Manifest::read(path).map_err(|cause| {
        Error::new(ErrorKind::Io, format!("it exists, and {cause}; {REMEDY}")).with_source(cause)
    })?;
    let expected_paths: HashSet<_> = manifest
        .arrays
        .iter()
        .flat_map(|array| {
            path.join(array)
                .ancestors()
                .map(Path::to_owned)
                .take(2)
                .collect::<Vec<_>>()
        })
        .collect();
    let mut pending_directories = vec![path.to_owned()];
    while let Some(directory) = pending_directories.pop() {
        for entry in fs::read_dir(&directory)? {
            let entry = entry?.path();
            // The macOS Finder creates `.DS_Store`.
            let is_metadata = ["zarr.json", MANIFEST_FILE, ".DS_Store"]
                .iter()
                .any(|name| entry.ends_with(name));
            if !is_metadata && !expected_paths.contains(&entry) {
                return Err(format!(
                    "it holds {}, which priory did not save; {REMEDY}",
                    entry.display()
                )
                .into());
            }
            if directory == path && !is_metadata {
                pending_directories.push(entry);
            }
        }
    }
    Ok(())
}
