//! The `model!` macro of priory. Use it through that crate, which passes its own path as the first
//! token.

mod arguments;
mod expand;
mod expression;
mod literal;
mod operator;
mod parse;
mod preprocess;
mod scope;
mod source;
mod tokens;

use proc_macro2::TokenStream;

/// Expands the statements of a model to calls on its builder.
#[proc_macro]
pub fn model(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    translate_model(input.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

fn translate_model(input: TokenStream) -> syn::Result<TokenStream> {
    let mut tokens = input.into_iter();
    let crate_path = tokens.next();
    expand::expand_model(crate_path, &parse::parse_statements(tokens.collect())?)
}
