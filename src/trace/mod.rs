//! The results of a run: draws by name, sampler statistics and warnings; saving and loading.

mod builder;
mod concat;
mod draws;
mod export;
mod format;
mod group;
mod operations;
mod record;
mod run_info;
pub(crate) mod statistic_names;
#[cfg(feature = "zarr")]
mod store;
mod summary_row;
mod table;
mod variable;
mod warning;

pub use builder::TraceBuilder;
pub use draws::Draws;
pub(crate) use format::{RoundTripFloat, append_csv_fields, format_csv_header, format_list};
pub use group::Group;
pub(crate) use record::{ChainOutput, DiagnosticsCache, TraceParts};
pub use record::{Observed, Trace};
pub use run_info::RunInfo;
pub use summary_row::{Row, Undefined};
pub use table::Table;
pub use variable::{Variable, VariableKind};
pub use warning::{Warning, WarningKind};
