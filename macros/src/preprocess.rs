//! Token rewrites that make a model's expressions parse as Rust.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use crate::tokens::{ends_operand, generated_span, is_punct};

/// A group with the delimiter and the span of `group`, around `tokens`.
fn replace_contents(group: &Group, tokens: impl IntoIterator<Item = TokenTree>) -> TokenTree {
    let mut replacement = Group::new(group.delimiter(), tokens.into_iter().collect());
    replacement.set_span(group.span());
    replacement.into()
}

/// Doc comments arrive as attributes, which syn rejects wherever nothing follows them.
pub fn strip_doc_comments(tokens: TokenStream) -> Vec<TokenTree> {
    let mut output: Vec<TokenTree> = Vec::new();
    for token in tokens {
        match &token {
            TokenTree::Group(group) if group.delimiter() != Delimiter::None => {
                let first_token = group.stream().into_iter().next();
                let is_doc = matches!(first_token, Some(TokenTree::Ident(ident)) if ident == "doc");
                match &output[..] {
                    [before @ .., hash] if is_doc && is_punct(hash, '#') => {
                        output.truncate(before.len())
                    }
                    [before @ .., hash, bang]
                        if is_doc && is_punct(hash, '#') && is_punct(bang, '!') =>
                    {
                        output.truncate(before.len())
                    }
                    _ => output.push(replace_contents(group, strip_doc_comments(group.stream()))),
                }
            }
            _ => output.push(token),
        }
    }
    output
}

/// Rewrites `w[i, j]`, which is not Rust, as `w[(i, j)]`. It leaves the arguments of macros alone.
pub fn wrap_tuple_indices(tokens: impl IntoIterator<Item = TokenTree>) -> TokenStream {
    let mut output: Vec<TokenTree> = Vec::new();
    for token in tokens {
        let is_macro_body =
            matches!(&output[..], [.., TokenTree::Ident(_), bang] if is_punct(bang, '!'));
        let group = match &token {
            TokenTree::Group(group) if !is_macro_body && group.delimiter() != Delimiter::None => {
                group
            }
            _ => {
                output.push(token);
                continue;
            }
        };
        let contents = wrap_tuple_indices(group.stream());
        let is_index =
            group.delimiter() == Delimiter::Bracket && output.last().is_some_and(ends_operand);
        let has_comma = contents
            .clone()
            .into_iter()
            .any(|token| is_punct(&token, ','));
        if is_index && has_comma {
            let mut tuple = Group::new(Delimiter::Parenthesis, contents);
            tuple.set_span(generated_span(group.span()));
            output.push(replace_contents(group, [tuple.into()]));
        } else {
            output.push(replace_contents(group, contents));
        }
    }
    output.into_iter().collect()
}
