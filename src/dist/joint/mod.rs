//! The multivariate families, whose event is a vector or a matrix.

mod correlation;
mod family;
mod normal;
mod proportions;
mod series;

pub use correlation::LKJCholesky;
pub use family::JointFamily;
pub use normal::{MvNormal, MvStudentT, ZeroSumNormal};
pub use proportions::{Dirichlet, DirichletMultinomial, Multinomial};
pub use series::{AR, GaussianRandomWalk};
