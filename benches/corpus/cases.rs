//! The model of each corpus case, with the data fields that it uses.

#![expect(non_snake_case, reason = "the names are those of the data files")]

use priory::prelude::*;

use crate::data::Data;

/// Reads the data, which is not timed, and returns a function that builds the model, which is.
type Prepare = fn(&Data) -> Box<dyn Fn() -> priory::Result<Model>>;

pub struct Case {
    pub name: &'static str,
    pub source: &'static str,
    pub prepare: Prepare,
}

macro_rules! cases {
    ($($name:literal: $($field:ident $kind:ident),+ => $model:expr;)*) => {
        pub const CASES: &[Case] = &[$(Case {
            name: $name,
            source: include_str!(concat!("models/", $name, ".rs")),
            prepare: |data| {
                $(let $field = data.$kind(stringify!($field));)+
                Box::new(move || $model)
            },
        }),*];
    };
}

cases! {
    "foundry": y vector => include!("models/foundry.rs");
    "beta_binomial": n size, k size => include!("models/beta_binomial.rs");
    "kidiq": K size, X matrix, y vector => include!("models/kidiq.rs");
    "ar5": K size, X matrix, y vector => include!("models/ar5.rs");
    "diamonds": K size, X matrix, y vector => include!("models/diamonds.rs");
    "wells": K size, X matrix, y vector => include!("models/wells.rs");
    "dugongs": x vector, y vector => include!("models/dugongs.rs");
    "eight_schools": J size, y vector, sigma vector => include!("models/eight_schools.rs");
    "radon": J size, county indices, x vector, y vector => include!("models/radon.rs");
    "rats": J size, rat indices, x vector, y vector => include!("models/rats.rs");
    "seeds": N size, K size, X matrix, y vector, trials vector => include!("models/seeds.rs");
    "irt": I size, J size, item indices, person indices, y vector => include!("models/irt.rs");
    "garch": T size, y vector, sigma1 scalar => include!("models/garch.rs");
    "gauss_mix": y vector => include!("models/gauss_mix.rs");
    "hmm": y vector => include!("models/hmm.rs");
    "gp_poisson": N size, x vector, k vector => include!("models/gp_poisson.rs");
    "lotka_volterra": N size, ts vector, y_init vector, y matrix => include!("models/lotka_volterra.rs");

    // The data of these come from further.py.
    "robust": K size, X matrix, y vector => include!("models/robust.rs");
    "overdispersed": K size, X matrix, y vector => include!("models/overdispersed.rs");
    "ordinal": K size, C size, X matrix, y indices => include!("models/ordinal.rs");
    "multinomial": K size, C size, X matrix, y indices => include!("models/multinomial.rs");
    "crossed": I size, J size, row indices, column indices, y vector => include!("models/crossed.rs");
    "slopes": J size, group indices, x vector, y vector => include!("models/slopes.rs");
    "state_space": N size, y vector => include!("models/state_space.rs");
    "marginal_gp": x vector, y vector => include!("models/marginal_gp.rs");
}
