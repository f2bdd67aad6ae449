//! Formats tokens as one line of text, spaced as rustfmt would.

use proc_macro2::{Delimiter, Spacing, TokenTree};
use quote::ToTokens;

use crate::tokens::ends_operand;

/// The operators of more than one character that a model can contain.
const COMPOUND_OPERATORS: [&str; 12] = [
    ":=", "::", "..", "..=", "<=", ">=", "==", "!=", "->", "=>", "&&", "||",
];

pub fn format_syntax(syntax: &impl ToTokens) -> String {
    format_tokens(&Vec::from_iter(syntax.to_token_stream()))
}

pub fn format_tokens(tokens: &[TokenTree]) -> String {
    let mut line = String::new();
    let mut follows_operand = false;
    let mut is_in_closure_parameters = false;
    let mut rest = tokens;
    while let Some((token, tail)) = rest.split_first() {
        rest = tail;
        match token {
            TokenTree::Punct(_) => {
                let operator = take_operator(token, &mut rest);
                match operator.as_str() {
                    "," | ";" if rest.is_empty() => {}
                    "," | ";" | ":" => line += &format!("{operator} "),
                    "|" => {
                        line += if is_in_closure_parameters { "| " } else { "|" };
                        is_in_closure_parameters = !is_in_closure_parameters;
                    }
                    "." | ".." | "..=" | "::" | "!" | "?" => line += &operator,
                    "<" if line.ends_with("::") => line += "<",
                    ">" if line.rfind("::<") > line.rfind('>') => line += ">",
                    "-" | "&" | "*" if !follows_operand => line += &operator,
                    _ => line += &format!(" {operator} "),
                }
            }
            TokenTree::Group(group) => {
                let contents = format_syntax(&group.stream());
                line += &match group.delimiter() {
                    Delimiter::Parenthesis if line.ends_with("let") => format!(" ({contents})"),
                    Delimiter::Parenthesis => format!("({contents})"),
                    Delimiter::Bracket => format!("[{contents}]"),
                    Delimiter::Brace => format!("{{{contents}}}"),
                    Delimiter::None => contents,
                };
            }
            ident_or_literal => {
                if line.ends_with(|last: char| last.is_alphanumeric() || "_)]}".contains(last)) {
                    line.push(' ');
                }
                line += &ident_or_literal.to_string();
            }
        }
        follows_operand = ends_operand(token) || line.ends_with('}');
    }
    line
}

/// The longest operator that starts at `first`, taking its other characters from `rest`.
fn take_operator(first: &TokenTree, rest: &mut &[TokenTree]) -> String {
    let mut operator = first.to_string();
    let mut last = first;
    while let (TokenTree::Punct(punct), Some(next @ TokenTree::Punct(_))) = (last, rest.first()) {
        let extended = format!("{operator}{next}");
        // `:=` is not a Rust token, so its characters may not be marked as joint.
        let is_joint = punct.spacing() == Spacing::Joint || extended == ":=";
        if !is_joint || !COMPOUND_OPERATORS.contains(&extended.as_str()) {
            break;
        }
        operator = extended;
        last = next;
        *rest = &rest[1..];
    }
    operator
}
