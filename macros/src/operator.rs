//! The binary operators of the model language.

use proc_macro2::Ident;
use syn::spanned::Spanned;
use syn::{BinOp, Result};

use crate::tokens::syntax_error;

/// The function of `priory::__private` that implements `op`, with the span of `op`.
pub fn select_operator_function(op: BinOp) -> Result<Ident> {
    let name = match op {
        BinOp::Add(_) => "add",
        BinOp::Sub(_) => "subtract",
        BinOp::Mul(_) => "multiply",
        BinOp::Div(_) => "divide",
        BinOp::Lt(_) => "less",
        BinOp::Le(_) => "less_equal",
        BinOp::Gt(_) => "greater",
        BinOp::Ge(_) => "greater_equal",
        BinOp::Eq(_) => "equal",
        BinOp::Ne(_) => "not_equal",
        BinOp::BitXor(_) => {
            return syntax_error(
                op,
                "`^` is not a power: write `pow(base, exponent)` or `square(x)`",
            );
        }
        BinOp::And(_) | BinOp::BitAnd(_) => {
            return syntax_error(op, "a model has no `&&`: write `select(a, b, 0)`");
        }
        BinOp::Or(_) | BinOp::BitOr(_) => {
            return syntax_error(op, "a model has no `||`: write `select(a, 1, b)`");
        }
        BinOp::Rem(_) => {
            return syntax_error(op, "a model has no `%`: write `a - b * floor(a / b)`");
        }
        _ => {
            return syntax_error(
                op,
                "a model has no such operator; it has `+ - * /` and comparisons",
            );
        }
    };
    Ok(Ident::new(name, op.span()))
}
