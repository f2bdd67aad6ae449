//! The univariate continuous families.

mod bounded;
mod exponential;
mod gamma;
mod normal;
mod skewed;
mod student;

pub use bounded::*;
pub use exponential::*;
pub use gamma::*;
pub use normal::*;
pub use skewed::*;
pub use student::*;
