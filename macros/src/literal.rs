//! Numeric literals, which are real numbers in a model.

use proc_macro2::{Literal, TokenStream};
use quote::quote_spanned;
use syn::{Lit, Result};

use crate::tokens::{generated_span, syntax_error};

/// `sign` times `literal`, as a real number. It is `None` if `literal` is not numeric.
pub fn translate_number(literal: &Lit, sign: f64) -> Result<Option<TokenStream>> {
    let value: f64 = match literal {
        Lit::Float(float) => float.base10_parse()?,
        Lit::Int(integer) => {
            let value: f64 = integer.base10_parse()?;
            if !integer.suffix().starts_with('f')
                && format!("{value:.0}") != integer.base10_digits()
            {
                return syntax_error(
                    literal,
                    "a 64-bit float cannot hold this integer exactly; write it as a float \
                     to round it",
                );
            }
            value
        }
        _ => return Ok(None),
    };
    if !value.is_finite() {
        return syntax_error(
            literal,
            "this is too large for a 64-bit float; for an open bound, write `f64::INFINITY`",
        );
    }
    let mut number = Literal::f64_suffixed(sign * value);
    number.set_span(generated_span(literal.span()));
    Ok(Some(
        quote_spanned!(literal.span()=> __priory::real(#number)),
    ))
}
