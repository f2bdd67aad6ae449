//! Named arguments, as in `Normal(mu = 0, sigma = 1)`.

use proc_macro2::Ident;
use syn::{Expr, ExprCall, Result};

use crate::tokens::{as_single_ident, syntax_error};

/// The name and value of each argument of `call`, or none if they are all positional.
pub fn collect_named_arguments(call: &ExprCall) -> Result<Vec<(&Ident, &Expr)>> {
    let first_positional = call.args.iter().find(|arg| !matches!(arg, Expr::Assign(_)));
    let mut named = Vec::new();
    for arg in &call.args {
        let Expr::Assign(assign) = arg else {
            continue;
        };
        let Some(name) = as_single_ident(&assign.left) else {
            return syntax_error(&assign.left, "expected an argument's name");
        };
        // `observed` and `shape` are arguments in PyMC.
        if name == "observed" {
            return syntax_error(
                name,
                "data go after the distribution: `y ~ Dist(..) observed(data)`",
            );
        }
        if name == "shape" && first_positional.is_some() {
            return syntax_error(
                name,
                "arguments are all positional or all named, and a plate is written `x[n] ~ ..`",
            );
        }
        if named.iter().any(|&(other, _)| other == name) {
            return syntax_error(name, &format!("the argument `{name}` is given twice"));
        }
        named.push((name, &*assign.right));
    }
    match first_positional {
        Some(positional) if !named.is_empty() => syntax_error(
            positional,
            "arguments are all positional or all named; name this one too",
        ),
        _ => Ok(named),
    }
}
