//! Parses the tokens of a model into statements.

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, ExprCall, Pat, Result, Token, parenthesized, token};

use crate::preprocess::{strip_doc_comments, wrap_tuple_indices};
use crate::source::format_tokens;
use crate::tokens::is_punct;

mod keyword {
    syn::custom_keyword!(observed);
    syn::custom_keyword!(potential);
    syn::custom_keyword!(part);
}

pub struct Statement {
    pub kind: Kind,
    /// The statement as text, on one line.
    pub source: String,
}

pub enum Kind {
    Random {
        name: Ident,
        plate: Vec<Expr>,
        dist: Expr,
        data: Option<Data>,
    },
    Derived {
        name: Ident,
        value: Expr,
    },
    Potential {
        name: Ident,
        value: Expr,
    },
    Let {
        pattern: Pat,
        value: Expr,
    },
    Part {
        name: Ident,
        call: ExprCall,
    },
}

/// The data of an `observed` statement.
pub enum Data {
    /// `observed`: the Rust variable with the name of the statement.
    SameName,
    /// `observed(None)`.
    Absent,
    /// `observed(expression)`.
    Explicit(Box<Expr>),
}

const STATEMENT_FORMS: &str = "a statement is `x ~ Dist(..)`, `x := ..`, `let x = ..`, \
                               `potential x = ..` or `part x = f(..)`";

pub fn parse_statements(tokens: TokenStream) -> Result<Vec<Statement>> {
    strip_doc_comments(tokens)
        .split(|token| is_punct(token, ';'))
        .filter(|tokens| !tokens.is_empty())
        .map(parse_statement)
        .collect()
}

/// `tokens` are not empty, and do not include the semicolon.
fn parse_statement(tokens: &[TokenTree]) -> Result<Statement> {
    let parse_to_end = |input: ParseStream| match parse_kind(input)? {
        kind if input.is_empty() => Ok(kind),
        Kind::Random { data: None, .. } => {
            Err(input.error("expected `;` or `observed` before this"))
        }
        _ => Err(input.error("expected `;` before this, to end the statement")),
    };
    // syn reports "unexpected end of input" at the whole macro, so it is moved to the last token.
    let relocate_error = |error: Error| match error.to_string() {
        message if message.starts_with("unexpected end") => {
            Error::new(tokens[tokens.len() - 1].span(), message)
        }
        _ => error,
    };
    let kind = parse_to_end
        .parse2(wrap_tuple_indices(tokens.iter().cloned()))
        .map_err(relocate_error)?;
    Ok(Statement {
        kind,
        source: format_tokens(tokens),
    })
}

fn parse_kind(input: ParseStream) -> Result<Kind> {
    if input.parse::<Option<Token![let]>>()?.is_some() {
        let pattern = Pat::parse_single(input)?;
        return Ok(Kind::Let {
            pattern,
            value: parse_assigned_value(input)?,
        });
    }
    if input.peek(keyword::potential) && input.peek2(syn::Ident) {
        input.parse::<keyword::potential>()?;
        return Ok(Kind::Potential {
            name: input.parse()?,
            value: parse_assigned_value(input)?,
        });
    }
    if input.peek(keyword::part) && input.peek2(syn::Ident) {
        input.parse::<keyword::part>()?;
        return match (input.parse()?, parse_assigned_value(input)?) {
            (name, Expr::Call(call)) => Ok(Kind::Part { name, call }),
            (_, other) => Err(Error::new_spanned(
                other,
                "a `part` calls a function that takes a `&mut ModelBuilder` first",
            )),
        };
    }
    if input.peek(Token![for]) || input.peek(Token![while]) || input.peek(Token![if]) {
        return Err(input.error(
            "a model has no loops or branches: use a plate, `x[n] ~ ..`, `scan` or `select`; \
             or write the loop in Rust, around `Model::builder()`",
        ));
    }
    let name: Ident = input
        .parse()
        .map_err(|error| Error::new(error.span(), format!("expected a name; {STATEMENT_FORMS}")))?;
    let plate = parse_plate(input)?;
    if input.peek(Token![:]) && input.peek2(Token![=]) {
        input.parse::<Token![:]>()?;
        return match plate.first() {
            Some(size) => Err(Error::new_spanned(
                size,
                "`:=` takes no plate: it has the shape of its expression",
            )),
            None => Ok(Kind::Derived {
                name,
                value: parse_assigned_value(input)?,
            }),
        };
    }
    if input.peek(Token![=]) {
        return Err(input.error(format!(
            "write `{name} := ..` to store it in the trace, `let {name} = ..` only to name it, \
             or `{name} ~ ..` to draw it"
        )));
    }
    if input.parse::<Option<Token![~]>>()?.is_none() {
        return Err(Error::new(
            name.span(),
            format!("expected `~` or `:=` after this; {STATEMENT_FORMS}"),
        ));
    }
    Ok(Kind::Random {
        name,
        plate,
        dist: input.parse()?,
        data: parse_observed_data(input)?,
    })
}

fn parse_assigned_value(input: ParseStream) -> Result<Expr> {
    input.parse::<Token![=]>()?;
    input.parse()
}

fn parse_plate(input: ParseStream) -> Result<Vec<Expr>> {
    if !input.peek(token::Bracket) {
        return Ok(Vec::new());
    }
    let content;
    syn::bracketed!(content in input);
    Ok(match content.parse()? {
        Expr::Tuple(sizes) => sizes.elems.into_iter().collect(),
        size => vec![size],
    })
}

fn parse_observed_data(input: ParseStream) -> Result<Option<Data>> {
    if input.parse::<Option<keyword::observed>>()?.is_none() {
        return Ok(None);
    } else if input.peek(Token![=]) {
        return Err(input.error("write the data in parentheses: `observed(data)`"));
    } else if !input.peek(token::Paren) {
        return Ok(Some(Data::SameName));
    }
    let content;
    let parentheses = parenthesized!(content in input);
    let mut values = Punctuated::<Expr, Token![,]>::parse_terminated(&content)?.into_iter();
    match (values.next(), values.next()) {
        (Some(Expr::Path(path)), None) if path.path.is_ident("None") => Ok(Some(Data::Absent)),
        (Some(value), None) => Ok(Some(Data::Explicit(Box::new(value)))),
        _ => Err(Error::new(
            parentheses.span.join(),
            "`observed` takes one Rust expression, or `None`",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_statements;

    #[test]
    fn source_text_has_conventional_spacing() {
        for line in [
            "w[n, k] ~ Normal(-1, 2.5).truncated(0, f64::INFINITY)",
            "y ~ Binomial(n = d.trials, p = sigmoid(a[county] - b * x)) observed(&d.y)",
            "let (a, b) = scan((0, 1), y[1..n - 1], |(u, v), x| (u + x, -v))",
            "m := select(x <= 3, z[.., 0], basis(x, {k})) / (n as f64)",
            "potential p = x.iter().sum::<f64>() * a",
        ] {
            let statements = parse_statements(line.parse().unwrap()).unwrap();
            assert_eq!(statements[0].source, line);
        }
    }
}
