//! The improper flat priors, whose density is 1 everywhere in their support.

use super::family::constructors;
use super::types::Dist;

constructors! {
    /// The improper prior that is constant on the real numbers.
    Flat() => Dist::flat("Flat", None, None);
}

constructors! {
    /// The improper prior that is constant on the positive numbers.
    HalfFlat() => Dist::flat("HalfFlat", Some(0.0.into()), None);
}
