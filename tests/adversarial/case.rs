//! The definition of a test case: a model, and exact properties of its posterior.

use priory::{Model, Result};

use crate::criterion::Check;

/// A named posterior. It is built on demand, because its quadrature may take a second.
pub struct Case {
    pub name: &'static str,
    pub build: fn() -> Result<Posterior>,
}

/// A model, and the checks that its draws must pass.
#[allow(dead_code, reason = "only the benchmark reads `dimension` and `data`")]
pub struct Posterior {
    pub model: Model,
    /// The number of latent scalars, discrete ones included.
    pub dimension: usize,
    pub checks: Vec<Check>,
    /// A scalar whose bulk ESS must be at least [`MIN_ESS`](crate::criterion::MIN_ESS).
    pub ess_variable: Option<&'static str>,
    /// The data vectors by name, which the benchmark exports for the equivalent Stan model.
    pub data: Vec<(&'static str, Vec<f64>)>,
}

impl Posterior {
    pub fn new(model: Model, dimension: usize, checks: impl Into<Vec<Check>>) -> Self {
        Self {
            model,
            dimension,
            checks: checks.into(),
            ess_variable: None,
            data: Vec::new(),
        }
    }

    pub fn with_data(mut self, name: &'static str, values: &[f64]) -> Self {
        self.data.push((name, values.to_vec()));
        self
    }

    pub fn with_ess_check(mut self, variable: &'static str) -> Self {
        self.ess_variable = Some(variable);
        self
    }
}

/// Defines `CASES`, and one test for each case, from entries of the form `name => build_function`.
/// The benchmark has no test harness, so the compiler omits the tests there.
macro_rules! register_cases {
    ($($(#[$attribute:meta])* $name:ident => $build:expr),+ $(,)?) => {
        pub const CASES: &[$crate::case::Case] = &[
            $($crate::case::Case { name: stringify!($name), build: $build }),+
        ];

        $(
            #[test]
            $(#[$attribute])*
            fn $name() {
                $crate::assert_sampled_correctly($build);
            }
        )+
    };
}

pub(crate) use register_cases;
