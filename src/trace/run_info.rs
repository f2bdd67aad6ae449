//! The metadata of a run.

use indexmap::IndexMap;

/// The settings and run-level statistics of the run that produced a trace.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct RunInfo {
    /// The name of the kernel or method.
    pub kernel: String,
    /// The seed that reproduces the run, or `None` for imported draws.
    pub seed: Option<u64>,
    /// The number of warm-up iterations in each chain.
    pub warmup: usize,
    /// The wall-clock duration of the run, in seconds.
    pub seconds: f64,
    /// Other settings, as names and printed values.
    pub settings: Vec<(String, String)>,
    /// Run-level statistics by name, such as the log evidence or an evaluation count.
    pub figures: IndexMap<String, f64>,
    /// Informational messages, which are printed under the summary.
    pub notes: Vec<String>,
    /// Whether the run stopped before it had all the requested draws. This raises a warning.
    pub partial: bool,
    /// A hash of the model's structure and data, or `None` for imported draws.
    pub fingerprint: Option<u64>,
}

impl RunInfo {
    /// Merges the metadata of `other` into `self`. Only the `figures` that are equal in both are
    /// kept, and a different kernel, seed or warm-up length becomes a note.
    pub(super) fn merge(&mut self, other: &Self) {
        self.seconds += other.seconds;
        self.partial |= other.partial;
        self.figures
            .retain(|name, value| other.figures.get(name) == Some(value));
        for note in &other.notes {
            self.add_distinct_note(note.clone());
        }
        if let Some(seed) = other.seed
            && (&self.kernel, self.seed, self.warmup) != (&other.kernel, other.seed, other.warmup)
        {
            self.add_distinct_note(format!(
                "Some chains come from a run of {} with seed {seed} and warm-up {}.",
                other.kernel, other.warmup
            ));
        }
    }

    fn add_distinct_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}
