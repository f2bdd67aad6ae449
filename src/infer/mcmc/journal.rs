//! An append-only file of records, which a kill, a crash or a full disk leaves at its last commit.
//!
//! The file holds a magic string, a header with the committed length, and then the records, each
//! after a header with its length. Records are synchronized to disk before the committed length
//! includes them. Anything beyond the committed length is ignored.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result};

const MAGIC: &[u8] = b"priory checkpoint\n";
/// A header is a `u64` length and a CRC-32, both little-endian.
const HEADER_SIZE: usize = 12;
const FIRST_RECORD_OFFSET: u64 = (MAGIC.len() + HEADER_SIZE) as u64;

pub(super) struct Journal {
    path: PathBuf,
    file: File,
    committed_length: u64,
    write_offset: u64,
    read_offset: u64,
    /// The committed length when the file was opened.
    length_at_open: u64,
}

fn encode_header(length: u64, checked_bytes: &[u8]) -> Vec<u8> {
    [
        &length.to_le_bytes()[..],
        &crc32fast::hash(checked_bytes).to_le_bytes(),
    ]
    .concat()
}

fn encode_commit_header(length: u64) -> Vec<u8> {
    encode_header(length, &length.to_le_bytes())
}

fn decode_length(header: &[u8]) -> u64 {
    header
        .first_chunk()
        .map_or(0, |&bytes| u64::from_le_bytes(bytes))
}

fn file_error(kind: ErrorKind, path: &Path, description: &str) -> Error {
    Error::new(
        kind,
        format!("the checkpoint {} {description}", path.display()),
    )
}

impl Journal {
    /// Opens or creates the file, and locks it against other runs.
    pub(super) fn open(path: &Path) -> Result<Self> {
        let open_error = |error: io::Error| {
            file_error(
                ErrorKind::Io,
                path,
                &format!("could not be opened: {error}"),
            )
            .with_source(error)
        };
        let file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
            .map_err(open_error)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(file_error(
                    ErrorKind::Io,
                    path,
                    "is in use by another run; give each run a file of its own",
                ));
            }
            // Some clusters' file systems have no locks.
            Err(TryLockError::Error(error)) if error.kind() != io::ErrorKind::Unsupported => {
                return Err(open_error(error));
            }
            _ => {}
        }
        let size = file.metadata().map_err(open_error)?.len();
        let mut prefix = Vec::new();
        (&file)
            .take(FIRST_RECORD_OFFSET)
            .read_to_end(&mut prefix)
            .map_err(open_error)?;
        let mut journal = Self {
            path: path.into(),
            file,
            committed_length: 0,
            write_offset: 0,
            read_offset: FIRST_RECORD_OFFSET,
            length_at_open: 0,
        };
        if prefix.is_empty() {
            return Ok(journal);
        }
        let Some(header) = prefix.strip_prefix(MAGIC) else {
            return Err(journal.file_error(
                ErrorKind::Format,
                "is some other kind of file; give another path",
            ));
        };
        let length = decode_length(header);
        if header != encode_commit_header(length) {
            return Err(journal.corruption_error("its header fails its checksum"));
        }
        if size < length {
            return Err(
                journal.corruption_error(&format!("it is truncated from {length} bytes to {size}"))
            );
        }

        journal.committed_length = length;
        journal.write_offset = length;
        journal.length_at_open = length;
        Ok(journal)
    }

    pub(super) fn file_error(&self, kind: ErrorKind, description: &str) -> Error {
        file_error(kind, &self.path, description)
    }

    pub(super) fn corruption_error(&self, cause: &str) -> Error {
        self.file_error(
            ErrorKind::Format,
            &format!("is corrupt: {cause}; restore it, or remove it to start again"),
        )
    }

    pub(super) fn rewind(&mut self) {
        self.read_offset = FIRST_RECORD_OFFSET;
    }

    /// Reads the next of the records that the file had when it was opened.
    pub(super) fn read(&mut self) -> Result<Option<Vec<u8>>> {
        if self.read_offset >= self.length_at_open {
            return Ok(None);
        }
        let start = self.read_offset + HEADER_SIZE as u64;
        let remaining = self.length_at_open - self.read_offset;
        let header = self.read_at(self.read_offset, remaining.min(HEADER_SIZE as u64))?;
        let length = decode_length(&header);
        let record = if length <= remaining.saturating_sub(HEADER_SIZE as u64) {
            self.read_at(start, length)?
        } else {
            Vec::new()
        };
        if header != encode_header(record.len() as u64, &record) {
            return Err(self.corruption_error(&format!(
                "the record at byte {} fails its checksum",
                self.read_offset
            )));
        }
        self.read_offset = start + length;
        Ok(Some(record))
    }

    fn read_at(&mut self, start: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self
            .file
            .seek(SeekFrom::Start(start))
            .and_then(|_| (&self.file).take(length).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| {
            self.file_error(ErrorKind::Io, &format!("could not be read: {error}"))
                .with_source(error)
        })
    }

    pub(super) fn append(&mut self, record: &[u8]) -> Result<()> {
        let prefix = if self.write_offset == 0 {
            [MAGIC, &encode_commit_header(FIRST_RECORD_OFFSET)].concat()
        } else {
            Vec::new()
        };
        let bytes = [&prefix, &encode_header(record.len() as u64, record), record].concat();
        let write_result = self.write_at(self.write_offset, &bytes);
        self.write_offset += bytes.len() as u64;
        write_result.map_err(|error| self.roll_back(error))
    }

    /// Makes the records appended so far durable.
    pub(super) fn commit(&mut self) -> Result<()> {
        self.file
            .set_len(self.write_offset)
            .and_then(|()| self.file.sync_data())
            .map_err(|error| self.roll_back(error))?;
        // From here the file may hold either length, so it must not be truncated.
        self.committed_length = self.write_offset;
        let header_result =
            self.write_at(MAGIC.len() as u64, &encode_commit_header(self.write_offset));
        header_result
            .and_then(|()| self.file.sync_data())
            .map_err(|error| self.roll_back(error))
    }

    fn write_at(&mut self, start: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(start))?;
        self.file.write_all(bytes)
    }

    /// Truncates the uncommitted records. The file is valid even if that fails.
    fn roll_back(&mut self, error: io::Error) -> Error {
        self.write_offset = self.committed_length;
        drop(self.file.set_len(self.committed_length));
        self.file_error(
            ErrorKind::Io,
            &format!("could not be written: {error}; it keeps what was last saved"),
        )
        .with_source(error)
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being started shares the file.
        drop(self.file.unlock());
    }
}
