//! The univariate discrete families.

mod categories;
mod counts;
mod trials;

pub use categories::*;
pub use counts::*;
pub use trials::*;
