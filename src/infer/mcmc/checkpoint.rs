//! The checkpoint of a run: its identity, its draws, and each chain's last snapshot.
//!
//! The first record of the journal is the identity, as text. Each later record is a sequence of
//! little-endian 64-bit words, of which the first is its tag.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::chain::ChainSnapshot;
use super::draws::DrawLayout;
use super::journal::Journal;
use super::problem::Problem;
use super::settings::McmcSettings;
use super::statistics::PendingDivergence;
use crate::infer::kernel::ProposalCounts;
use crate::trace::{self, Variable};
use crate::{Error, ErrorKind, Result};

const DRAWS_TAG: u64 = 1;
const STATE_TAG: u64 = 2;
const SEED_KEY: &str = "seed";

/// The named values in which a resumed run must agree with the run that wrote its checkpoint.
pub(super) struct RunIdentity(Vec<(&'static str, String)>);

impl RunIdentity {
    pub(super) fn new(
        problem: &Problem,
        settings: &McmcSettings,
        seed: u64,
        initial_states: &[Vec<f64>],
    ) -> Self {
        let format_checksum = |bytes: &[u8]| format!("checksum {:08x}", crc32fast::hash(bytes));
        let format_variable = |variable: &Variable| {
            format!(
                "{} {:?} {:?}",
                variable.name,
                variable.shape.dims(),
                variable.positions
            )
        };
        let variables: String = problem.variables.iter().map(format_variable).collect();
        let states: Vec<u8> = initial_states
            .iter()
            .flatten()
            .flat_map(|value| value.to_le_bytes())
            .collect();
        Self(vec![
            ("version of priory", env!("CARGO_PKG_VERSION").to_owned()),
            (
                "model or data",
                format!("fingerprint {:016x}", problem.fingerprint.unwrap_or(0)),
            ),
            (SEED_KEY, seed.to_string()),
            ("range of chains", format!("{:?}", settings.chain_numbers)),
            (
                "warm-up",
                settings
                    .warmup_draw_count
                    .map_or("automatic".into(), |count| count.to_string()),
            ),
            ("thinning", settings.thinning_interval.to_string()),
            ("choice of variables", format_checksum(variables.as_bytes())),
            ("initial point", format_checksum(&states)),
        ])
    }
}

/// The state of all chains after the same number of sweeps.
pub(super) struct CheckpointState {
    pub sweep_count: usize,
    pub chains: Vec<SavedChain>,
}

pub(super) struct SavedChain {
    /// The snapshot at the start of the chain's last segment.
    pub snapshot: Arc<ChainSnapshot>,
    /// The chain's digest after [`CheckpointState::sweep_count`] sweeps.
    pub digest: u32,
}

#[derive(Default)]
struct RecordWriter(Vec<u8>);

impl RecordWriter {
    fn write_word(&mut self, word: u64) {
        self.0.extend(word.to_le_bytes());
    }

    fn write_count(&mut self, count: usize) {
        self.write_word(count as u64);
    }

    fn write_list<T>(&mut self, items: &[T], mut write_item: impl FnMut(&mut Self, &T)) {
        self.write_count(items.len());
        for item in items {
            write_item(self, item);
        }
    }

    fn write_floats(&mut self, values: &[f64]) {
        self.0.reserve(size_of_val(values));
        self.write_list(values, |writer, value| writer.write_word(value.to_bits()));
    }

    fn write_chain(&mut self, SavedChain { snapshot, digest }: &SavedChain) {
        self.write_count(snapshot.sweep_count);
        self.0.extend(snapshot.seed);
        self.write_word(snapshot.pending_divergence.flag.to_bits());
        self.write_floats(&snapshot.state);
        self.write_list(&snapshot.proposal_counts, |writer, block_counts| {
            writer.write_list(block_counts, |writer, counts| {
                writer.write_word(counts.proposed);
                writer.write_word(counts.evaluated);
                writer.write_word(counts.accepted);
            });
        });
        self.write_word(u64::from(*digest));
    }
}

/// Each method returns `None` if the record is too short.
struct RecordReader<'a>(&'a [u8]);

impl RecordReader<'_> {
    fn read_bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn read_word(&mut self) -> Option<u64> {
        self.read_bytes().map(u64::from_le_bytes)
    }

    fn read_count(&mut self) -> Option<usize> {
        self.read_word()?.try_into().ok()
    }

    fn read_list<T>(
        &mut self,
        mut read_item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        (0..self.read_count()?).map(|_| read_item(self)).collect()
    }

    fn read_floats(&mut self) -> Option<Vec<f64>> {
        self.read_list(|reader| reader.read_word().map(f64::from_bits))
    }

    fn read_proposal_counts(&mut self) -> Option<ProposalCounts> {
        Some(ProposalCounts {
            proposed: self.read_word()?,
            evaluated: self.read_word()?,
            accepted: self.read_word()?,
        })
    }

    fn read_chain(&mut self) -> Option<SavedChain> {
        let snapshot = ChainSnapshot {
            sweep_count: self.read_count()?,
            seed: self.read_bytes()?,
            pending_divergence: PendingDivergence {
                flag: f64::from_bits(self.read_word()?),
            },
            state: self.read_floats()?,
            proposal_counts: self
                .read_list(|reader| reader.read_list(Self::read_proposal_counts))?,
        };
        Some(SavedChain {
            snapshot: Arc::new(snapshot),
            digest: self.read_word()?.try_into().ok()?,
        })
    }

    fn read_state(&mut self) -> Option<CheckpointState> {
        Some(CheckpointState {
            sweep_count: self.read_count()?,
            chains: self.read_list(Self::read_chain)?,
        })
    }

    /// Appends the record's draws to `outputs`, and returns the number of draws of each chain.
    fn read_draws<'o>(
        &mut self,
        outputs: impl Iterator<Item = &'o mut trace::ChainOutput>,
        layout: &DrawLayout,
    ) -> Option<usize> {
        let draw_count = self.read_count()?;
        let mut read_rows = |width| {
            self.read_floats()
                .filter(|values| Some(values.len()) == draw_count.checked_mul(width))
        };
        for output in outputs {
            output.draws.extend(read_rows(layout.column_count)?);
            output
                .statistics
                .extend(read_rows(layout.statistics.column_count())?);
        }
        Some(draw_count)
    }
}

pub(super) struct Checkpoint {
    journal: Journal,
    /// Lines of `name: value`, or `None` if the file is new.
    saved_identity: Option<String>,
    /// The last state record, after its tag. It is decoded only once the version has been verified.
    saved_state: Option<Vec<u8>>,
    /// The state that follows the draws appended since the last commit.
    uncommitted_state: Option<CheckpointState>,
    commit_interval: Duration,
    last_commit: Instant,
}

impl Checkpoint {
    /// Opens or creates the file, and verifies the checksum of every record.
    pub(super) fn open(path: &Path, commit_interval: Duration) -> Result<Self> {
        let mut journal = Journal::open(path)?;
        let saved_identity = journal
            .read()?
            .map(|text| String::from_utf8_lossy(&text).into_owned());
        let mut saved_state = None;
        while let Some(record) = journal.read()? {
            let mut reader = RecordReader(&record);
            if reader.read_word() == Some(STATE_TAG) {
                saved_state = Some(reader.0.to_vec());
            }
        }
        journal.rewind();
        journal.read()?;
        Ok(Self {
            journal,
            saved_identity,
            saved_state,
            uncommitted_state: None,
            commit_interval,
            last_commit: Instant::now(),
        })
    }

    fn find_saved_entry(&self, name: &str) -> Option<&str> {
        self.saved_identity
            .as_ref()?
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    /// The seed of the run that created the file.
    pub(super) fn seed(&self) -> Option<u64> {
        self.find_saved_entry(SEED_KEY)?.parse().ok()
    }

    pub(super) fn mismatch_error(&self, reason: &str) -> Error {
        let description = format!(
            "belongs to another run: {reason}; give another path, or remove it to start again"
        );
        self.journal.file_error(ErrorKind::Mismatch, &description)
    }

    /// Writes `identity` to a new file, or checks that an existing file has it.
    pub(super) fn verify_identity(&mut self, RunIdentity(entries): &RunIdentity) -> Result<()> {
        if self.saved_identity.is_none() {
            let lines = entries
                .iter()
                .map(|(name, value)| format!("{name}: {value}\n"));
            self.journal.append(lines.collect::<String>().as_bytes())?;
            return self.journal.commit();
        }
        for (name, value) in entries {
            let saved = self.find_saved_entry(name).unwrap_or("none");
            if saved != value {
                return Err(self.mismatch_error(&format!(
                    "its {name} differs ({saved}, against {value} here)"
                )));
            }
        }
        Ok(())
    }

    /// The chains' state at the last commit before the file was opened.
    pub(super) fn read_saved_state(&self) -> Result<Option<CheckpointState>> {
        let decode = |record: &[u8]| {
            RecordReader(record)
                .read_state()
                .ok_or_else(|| self.journal.corruption_error("a record is incomplete"))
        };
        self.saved_state.as_deref().map(decode).transpose()
    }

    /// Appends the next batch of saved draws to `outputs`, and returns the number of draws of each
    /// chain, or `None` if there are no more.
    pub(super) fn load_draws<'a>(
        &mut self,
        outputs: impl Iterator<Item = &'a mut trace::ChainOutput>,
        layout: &DrawLayout,
    ) -> Result<Option<usize>> {
        while let Some(record) = self.journal.read()? {
            let mut reader = RecordReader(&record);
            if reader.read_word() == Some(DRAWS_TAG) {
                let error = || {
                    self.journal
                        .corruption_error("a record has the wrong number of draws")
                };
                return reader
                    .read_draws(outputs, layout)
                    .map(Some)
                    .ok_or_else(error);
            }
        }
        Ok(None)
    }

    /// Appends `draw_count` draws of each chain, given as its values and its statistics, and
    /// commits them with `state` if the interval has elapsed.
    pub(super) fn append<'a>(
        &mut self,
        draw_count: usize,
        rows: impl Iterator<Item = (&'a [f64], &'a [f64])>,
        state: CheckpointState,
    ) -> Result<()> {
        // A failure discards the uncommitted draws, so their state must be discarded too.
        self.uncommitted_state = None;
        if draw_count > 0 {
            let mut writer = RecordWriter::default();
            writer.write_word(DRAWS_TAG);
            writer.write_count(draw_count);
            for (values, statistics) in rows {
                writer.write_floats(values);
                writer.write_floats(statistics);
            }
            self.journal.append(&writer.0)?;
        }
        self.uncommitted_state = Some(state);
        if self.last_commit.elapsed() >= self.commit_interval {
            self.commit()?;
        }
        Ok(())
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        if let Some(state) = self.uncommitted_state.take() {
            let mut writer = RecordWriter::default();
            writer.write_word(STATE_TAG);
            writer.write_count(state.sweep_count);
            writer.write_list(&state.chains, RecordWriter::write_chain);
            self.journal.append(&writer.0)?;
            self.journal.commit()?;
            self.last_commit = Instant::now();
        }
        Ok(())
    }
}
