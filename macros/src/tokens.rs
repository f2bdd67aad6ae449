//! Spans, identifiers and token predicates that every stage uses.

use proc_macro2::{Delimiter, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Expr, Lit, Result};

/// The keywords after which an expression or a pattern starts.
const PREFIX_KEYWORDS: [&str; 9] = [
    "let", "mut", "in", "return", "break", "if", "match", "while", "for",
];

/// A span that errors show at `span`, but that lints and name resolution treat as the macro's own.
pub fn generated_span(span: Span) -> Span {
    Span::mixed_site().located_at(span)
}

/// The variable that holds the `ModelBuilder`. Hygiene hides it from the user's code.
pub fn builder_ident() -> Ident {
    Ident::new("builder", Span::mixed_site())
}

pub fn quote_borrow(value: &impl ToTokens) -> TokenStream {
    quote_spanned!(generated_span(value.span())=> &(#value))
}

/// An error whose span covers `tokens`.
pub fn syntax_error<T>(tokens: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(tokens, message))
}

/// The name of `ident` in the model, which has no `r#` prefix.
pub fn to_model_name(ident: &Ident) -> String {
    ident.unraw().to_string()
}

pub fn as_single_ident(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

pub fn is_string_literal(expr: &Expr) -> bool {
    matches!(expr, Expr::Lit(literal) if matches!(literal.lit, Lit::Str(_)))
}

pub fn is_punct(token: &TokenTree, expected: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == expected)
}

/// Whether `token` can end an operand, so that a bracket after it is an index and a minus sign is a
/// subtraction.
pub fn ends_operand(token: &TokenTree) -> bool {
    match token {
        TokenTree::Ident(ident) => !PREFIX_KEYWORDS.iter().any(|keyword| ident == keyword),
        TokenTree::Group(group) => group.delimiter() != Delimiter::Brace,
        TokenTree::Literal(_) => true,
        TokenTree::Punct(punct) => punct.as_char() == '?',
    }
}
