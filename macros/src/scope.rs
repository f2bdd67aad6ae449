//! Name resolution: which names belong to the model, and which expressions Rust evaluates.

use std::collections::HashMap;

use proc_macro2::Ident;
use syn::visit::{self, Visit};
use syn::{Error, Expr, Pat, Result, UnOp};

use crate::parse::{Data, Kind, Statement};
use crate::tokens::{as_single_ident, is_string_literal, to_model_name};

/// The methods that make a distribution from another. Their arguments are model syntax, whatever
/// they are called on.
const DISTRIBUTION_METHODS: [&str; 3] = ["truncated", "censored", "ordered"];
const PRIMITIVE_TYPES: [&str; 7] = ["f64", "f32", "usize", "u64", "u32", "i64", "i32"];

#[derive(Default)]
pub struct Scope<'a> {
    /// Every name that a statement declares, with its data if it is observed.
    declared: HashMap<String, Option<&'a Data>>,
    /// The Rust variable for each name in scope: a frame for the model, and one for each enclosing
    /// closure.
    frames: Vec<HashMap<String, Ident>>,
}

/// What a single identifier refers to.
pub enum Resolution<'a> {
    /// A model name in scope, with its Rust variable.
    Bound(Ident),
    /// An observed name before its statement.
    Data(&'a Data),
    /// Any other model name before its statement.
    ForwardReference,
    Rust,
}

impl<'a> Scope<'a> {
    pub fn new(statements: &'a [Statement]) -> Result<Self> {
        let mut declared = HashMap::new();
        for statement in statements {
            let (names, data) = match &statement.kind {
                Kind::Random { name, data, .. } => (vec![name], data.as_ref()),
                Kind::Derived { name, .. }
                | Kind::Potential { name, .. }
                | Kind::Part { name, .. } => (vec![name], None),
                Kind::Let { pattern, .. } => (collect_bound_names(pattern)?, None),
            };
            for name in names {
                if declared.insert(to_model_name(name), data).is_some() {
                    return Err(Error::new(
                        name.span(),
                        format!("`{name}` is declared twice; give this one another name"),
                    ));
                }
            }
        }
        Ok(Self {
            declared,
            frames: vec![HashMap::new()],
        })
    }

    pub fn bind(&mut self, name: &Ident, variable: Ident) {
        if let Some(frame) = self.frames.last_mut() {
            frame.insert(to_model_name(name), variable);
        }
    }

    pub fn push_frame(&mut self) {
        self.frames.push(HashMap::new());
    }

    pub fn pop_frame(&mut self) {
        self.frames.pop();
    }

    pub fn resolve(&self, name: &Ident) -> Resolution<'a> {
        let name = to_model_name(name);
        if let Some(variable) = self.frames.iter().rev().find_map(|frame| frame.get(&name)) {
            return Resolution::Bound(variable.clone());
        }
        match self.declared.get(&name) {
            Some(Some(Data::SameName)) | None => Resolution::Rust,
            Some(Some(data)) => Resolution::Data(data),
            Some(None) => Resolution::ForwardReference,
        }
    }

    /// Whether Rust evaluates `expr`: a Rust name, or a chain of fields, methods and casts rooted
    /// in a Rust value.
    pub fn is_rust_expression(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Path(_) => as_single_ident(expr)
                .is_none_or(|name| matches!(self.resolve(name), Resolution::Rust)),
            Expr::Macro(_) | Expr::Struct(_) => true,
            Expr::Group(group) => self.is_rust_expression(&group.expr),
            Expr::Field(field) => self.is_rust_receiver(&field.base),
            Expr::MethodCall(call) => {
                !DISTRIBUTION_METHODS.iter().any(|name| call.method == name)
                    && self.is_rust_receiver(&call.receiver)
            }
            Expr::Try(try_expr) => self.is_rust_receiver(&try_expr.expr),
            Expr::Cast(cast) => {
                self.is_rust_receiver(&cast.expr) || !self.mentions_model(&cast.expr)
            }
            Expr::Unary(unary) => {
                matches!(unary.op, UnOp::Deref(_)) && self.is_rust_receiver(&unary.expr)
            }
            Expr::Index(index) => {
                is_string_literal(&index.index) && self.is_rust_receiver(&index.expr)
            }
            Expr::Call(call) => {
                matches!(&*call.func, Expr::Path(path) if is_primitive_function(&path.path))
            }
            _ => false,
        }
    }

    /// Whether Rust evaluates a chain of fields and methods that starts with `expr`.
    fn is_rust_receiver(&self, expr: &Expr) -> bool {
        match expr {
            // `y.len()` refers to the data, even after `y`'s statement.
            Expr::Path(_)
                if as_single_ident(expr).is_some_and(|name| self.is_same_name_data(name)) =>
            {
                true
            }
            Expr::Lit(_) | Expr::Block(_) => true,
            Expr::Paren(_) | Expr::Array(_) | Expr::Group(_) => !self.mentions_model(expr),
            Expr::Index(index) => {
                self.is_rust_receiver(&index.expr) && !self.mentions_model(&index.index)
            }
            _ => self.is_rust_expression(expr),
        }
    }

    /// Whether `name` is observed with the Rust variable of that name, and no closure shadows it.
    fn is_same_name_data(&self, name: &Ident) -> bool {
        let name = to_model_name(name);
        matches!(self.declared.get(&name), Some(Some(Data::SameName)))
            && !self.frames[1..]
                .iter()
                .any(|frame| frame.contains_key(&name))
    }

    pub fn mentions_model(&self, expr: &Expr) -> bool {
        let mut finder = NameFinder {
            scope: self,
            has_found_name: false,
        };
        finder.visit_expr(expr);
        finder.has_found_name
    }
}

/// Searches an expression for a model name, outside the parts that Rust evaluates.
struct NameFinder<'s, 'a> {
    scope: &'s Scope<'a>,
    has_found_name: bool,
}

impl Visit<'_> for NameFinder<'_, '_> {
    fn visit_expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Block(_) => {}
            _ if self.scope.is_rust_expression(expr) => {}
            Expr::Path(_) => self.has_found_name = true,
            Expr::Call(call) => {
                for arg in &call.args {
                    self.visit_expr(arg);
                }
            }
            _ => visit::visit_expr(self, expr),
        }
    }
}

/// Whether `path` is a function such as `f64::from`, which cannot take an `Expr`.
fn is_primitive_function(path: &syn::Path) -> bool {
    path.segments.len() == 2
        && PRIMITIVE_TYPES
            .iter()
            .any(|name| path.segments[0].ident == name)
}

fn collect_bound_names(pattern: &Pat) -> Result<Vec<&Ident>> {
    match pattern {
        Pat::Ident(name) => Ok(vec![&name.ident]),
        Pat::Tuple(tuple) => Ok(tuple
            .elems
            .iter()
            .map(collect_bound_names)
            .collect::<Result<Vec<_>>>()?
            .concat()),
        Pat::Paren(inner) => collect_bound_names(&inner.pat),
        _ => Ok(Vec::new()),
    }
}
