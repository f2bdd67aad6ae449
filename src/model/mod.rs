//! Models: named random variables, their data, and the validation of both.

mod assemble;
mod bounds;
mod builder;
mod checks;
mod definition;
mod diagram;
mod display;
#[doc(hidden)]
pub mod expansion;
mod fingerprint;
mod latent_indices;
mod observe;
mod parents;
mod plate;
mod point;
mod predictors;
mod syntax;
mod unused_missing;

pub use builder::ModelBuilder;
pub use definition::Model;
pub(crate) use definition::{Imputed, Latent, Statement, StatementKind, Term, TermKind};
pub use plate::Plate;
pub use point::Point;
pub(crate) use unused_missing::UnusedMissing;
