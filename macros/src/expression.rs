//! Translates model expressions to Rust expressions.

use std::collections::{HashMap, HashSet};

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprCall, ExprIndex, Pat, Result, Stmt, UnOp};

use crate::arguments::collect_named_arguments;
use crate::literal::translate_number;
use crate::operator::select_operator_function;
use crate::parse::Data;
use crate::scope::{Resolution, Scope};
use crate::source::format_syntax;
use crate::tokens::{
    as_single_ident, builder_ident, generated_span, is_string_literal, quote_borrow, syntax_error,
    to_model_name,
};

/// The state of one expansion. To lift a Rust value is to convert it to a constant of the model.
pub struct Translator<'a> {
    pub scope: Scope<'a>,
    /// The Rust statements so far. Data are lifted here, ahead of their statement and outside any
    /// closure.
    pub output: TokenStream,
    /// References to the data of observed names that were used before their statements.
    early_data: HashMap<String, Ident>,
    /// The Rust names and fields lifted so far, so that each is copied once.
    lifted: HashMap<String, Ident>,
    /// The variables that hold closures, the only model names that can be called.
    closures: HashSet<Ident>,
    variable_count: usize,
}

impl<'a> Translator<'a> {
    pub fn new(scope: Scope<'a>) -> Self {
        Self {
            scope,
            output: TokenStream::new(),
            early_data: HashMap::new(),
            lifted: HashMap::new(),
            closures: HashSet::new(),
            variable_count: 0,
        }
    }

    fn create_variable(&mut self, span: Span) -> Ident {
        self.variable_count += 1;
        format_ident!("_value{}", self.variable_count, span = generated_span(span))
    }

    /// Binds the model name `name` to a new Rust variable, and returns that.
    pub fn declare(&mut self, name: &Ident) -> Ident {
        let variable = self.create_variable(name.span());
        self.scope.bind(name, variable.clone());
        variable
    }

    /// Evaluates `value` ahead of the current statement.
    fn hoist(&mut self, span: Span, value: TokenStream) -> Ident {
        let variable = self.create_variable(span);
        self.output.extend(quote!(let #variable = #value;));
        variable
    }

    /// Lifts the value of the Rust expression `expr`.
    pub fn lift(&mut self, expr: &Expr) -> TokenStream {
        let span = expr.span();
        let source = format_syntax(expr);
        // Any other expression may have side effects, so each occurrence is evaluated.
        let cached = if is_place(expr) {
            self.lifted.get(&source).cloned()
        } else {
            None
        };
        let variable = cached.unwrap_or_else(|| {
            let builder = builder_ident();
            let value = quote_borrow(expr);
            self.hoist(
                span,
                quote_spanned!(span=> __priory::lift(&mut #builder, #source, #value)),
            )
        });
        self.lifted.insert(source, variable.clone());
        quote_reuse(&variable, span)
    }

    pub fn translate_values<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<TokenStream>> {
        exprs
            .into_iter()
            .map(|expr| self.translate_value(expr))
            .collect()
    }

    pub fn translate_value(&mut self, expr: &Expr) -> Result<TokenStream> {
        if self.scope.is_rust_expression(expr) {
            return Ok(self.lift(expr));
        }
        let span = expr.span();
        let macro_span = generated_span(span);
        Ok(match expr {
            Expr::Path(path) => self.translate_name(&path.path.segments[0].ident)?,
            Expr::Lit(_) if is_string_literal(expr) => expr.to_token_stream(),
            Expr::Lit(literal) => {
                translate_number(&literal.lit, 1.0)?.unwrap_or_else(|| self.lift(expr))
            }
            Expr::Paren(inner) => self.translate_value(&inner.expr)?,
            Expr::Group(inner) => self.translate_value(&inner.expr)?,
            Expr::Block(block) => {
                let statements = &block.block.stmts;
                quote_spanned!(macro_span=> ({ #(#statements)* }))
            }
            Expr::Binary(binary) => self.translate_binary(binary)?,
            Expr::Unary(unary) => self.translate_unary(unary)?,
            Expr::Call(call) => self.translate_call(call)?,
            Expr::Index(index) => self.translate_index(index)?,
            Expr::Closure(closure) => self.translate_closure(closure)?,
            Expr::MethodCall(call) => {
                if let Some(named) = call.args.iter().find(|arg| matches!(arg, Expr::Assign(_))) {
                    return syntax_error(
                        named,
                        "a method takes its arguments by position: `.truncated(0, f64::INFINITY)`",
                    );
                }
                let receiver = self.translate_value(&call.receiver)?;
                let args = self.translate_values(&call.args)?;
                let method = &call.method;
                let generics = &call.turbofish;
                quote_spanned!(method.span()=> #receiver.#method #generics(#(#args),*))
            }
            Expr::Field(field) => {
                let base = self.translate_value(&field.base)?;
                let member = &field.member;
                quote_spanned!(macro_span=> #base.#member)
            }
            Expr::Try(try_expr) => {
                let value = self.translate_value(&try_expr.expr)?;
                quote_spanned!(macro_span=> #value?)
            }
            Expr::Reference(reference) => {
                let value = self.translate_value(&reference.expr)?;
                quote_spanned!(macro_span=> (&#value))
            }
            Expr::Tuple(tuple) => {
                let parts = self.translate_values(&tuple.elems)?;
                quote_spanned!(macro_span=> (#(#parts,)*))
            }
            Expr::Array(array) if array.elems.is_empty() => {
                quote_spanned!(span=> __priory::empty())
            }
            Expr::Array(array) => {
                let parts = self.translate_values(&array.elems)?;
                quote_spanned!(span=> __priory::list([#(__priory::element(#parts)),*]))
            }
            Expr::Repeat(repeat) => {
                let row = self.translate_value(&repeat.expr)?;
                let rows = self.translate_size(&repeat.len)?;
                quote_spanned!(span=> __priory::repeat_rows(#row, #rows))
            }
            _ => return reject_unsupported(expr),
        })
    }

    fn translate_name(&mut self, name: &Ident) -> Result<TokenStream> {
        let span = name.span();
        match self.scope.resolve(name) {
            Resolution::Bound(variable) => Ok(quote_reuse(&variable, span)),
            Resolution::Data(Data::Absent) => syntax_error(
                name,
                &format!("`{name}` has no data, so it can be used only after its statement"),
            ),
            Resolution::Data(data) => {
                let reference = self.quote_data_reference(name, data);
                let reference = self.hoist(span, reference);
                self.early_data
                    .insert(to_model_name(name), reference.clone());
                let builder = builder_ident();
                let model_name = to_model_name(name);
                let variable = self.hoist(
                    span,
                    quote_spanned!(span=> __priory::lift(&mut #builder, #model_name, #reference)),
                );
                Ok(quote_reuse(&variable, span))
            }
            Resolution::ForwardReference | Resolution::Rust => syntax_error(
                name,
                &format!(
                    "`{name}` is used before its statement; move that statement up, \
                     or write `{{{name}}}` for a Rust value of the same name"
                ),
            ),
        }
    }

    /// A reference to the data of an observed name.
    pub fn quote_data_reference(&self, name: &Ident, data: &Data) -> TokenStream {
        match data {
            Data::SameName => quote_borrow(name),
            Data::Absent => quote_spanned!(Span::mixed_site()=> __priory::ABSENT),
            Data::Explicit(value) => self
                .early_data
                .get(&to_model_name(name))
                .map_or_else(|| quote_borrow(value), Ident::to_token_stream),
        }
    }

    fn translate_unary(&mut self, unary: &syn::ExprUnary) -> Result<TokenStream> {
        if let (UnOp::Neg(_), Expr::Lit(literal)) = (&unary.op, &*unary.expr)
            && let Some(negative) = translate_number(&literal.lit, -1.0)?
        {
            return Ok(negative);
        }
        let value = self.translate_value(&unary.expr)?;
        match unary.op {
            UnOp::Neg(sign) => Ok(quote_spanned!(sign.span=> __priory::negate(#value))),
            UnOp::Not(bang) => Ok(quote_spanned!(bang.span=> __priory::equal(#value, 0f64))),
            _ => syntax_error(unary.op, "a model's values need no `*`; remove it"),
        }
    }

    fn translate_binary(&mut self, binary: &ExprBinary) -> Result<TokenStream> {
        let op = binary.op;
        // `x ** 2` parses as `x * (*2)`, which differs from a product with a Rust dereference.
        if let (BinOp::Mul(_), Expr::Unary(unary)) = (op, &*binary.right)
            && matches!(unary.op, UnOp::Deref(_))
            && (matches!(*unary.expr, Expr::Lit(_))
                || !self.scope.is_rust_expression(&binary.right))
        {
            return syntax_error(
                op,
                "`**` is not a power: write `pow(base, exponent)` or `square(x)`",
            );
        }
        let function = select_operator_function(op)?;
        let left = self.translate_value(&binary.left)?;
        let right = self.translate_value(&binary.right)?;
        Ok(quote_spanned!(op.span()=> __priory::#function(#left, #right)))
    }

    fn translate_call(&mut self, call: &ExprCall) -> Result<TokenStream> {
        let span = call.paren_token.span.join();
        let function = match as_single_ident(&call.func).map(|name| self.scope.resolve(name)) {
            Some(Resolution::Bound(variable)) if self.closures.contains(&variable) => {
                variable.into_token_stream()
            }
            _ => call.func.to_token_stream(),
        };
        let mut named = collect_named_arguments(call)?;
        let Some(&(first, _)) = named.first() else {
            let args = self.translate_values(&call.args)?;
            return Ok(quote_spanned!(span=> #function(#(#args),*)));
        };
        // Each set of names has a constructor, which takes them in alphabetical order.
        named.sort_by_key(|(name, _)| to_model_name(name));
        let names: Vec<String> = named.iter().map(|(name, _)| to_model_name(name)).collect();
        let constructor = format_ident!("with_{}", names.join("_"), span = first.span());
        let args = self.translate_values(named.iter().map(|&(_, value)| value))?;
        Ok(quote_spanned!(span=> #function::#constructor(#(#args),*)))
    }

    /// Sizes and indices are plain Rust, with its integer arithmetic, unless they mention a model
    /// name.
    pub fn translate_size(&mut self, expr: &Expr) -> Result<TokenStream> {
        if self.scope.mentions_model(expr) {
            self.translate_value(expr)
        } else {
            Ok(self.lift(expr))
        }
    }

    fn translate_index(&mut self, index: &ExprIndex) -> Result<TokenStream> {
        let span = index.bracket_token.span.join();
        let parts: Vec<&Expr> = match &*index.index {
            Expr::Tuple(tuple) => tuple.elems.iter().collect(),
            single => vec![single],
        };
        let indices = parts
            .iter()
            .map(|part| self.translate_subscript(part))
            .collect::<Result<Vec<_>>>()?;
        if let [subscript] = &indices[..]
            && self.scope.is_rust_expression(&index.expr)
            && !self.scope.mentions_model(&index.index)
        {
            // Only the part is copied, so the rest may be ragged or hold NaN.
            let builder = builder_ident();
            let source = format_syntax(index);
            let base = quote_borrow(&index.expr);
            let arguments = quote_spanned!(span=> &mut #builder, #source, #base, #subscript);
            let part = self.hoist(span, quote_spanned!(span=> __priory::lift_part(#arguments)));
            return Ok(quote_reuse(&part, span));
        }
        let base = self.translate_value(&index.expr)?;
        Ok(quote_spanned!(span=> __priory::at(#base, [#(#indices),*])))
    }

    fn translate_subscript(&mut self, part: &Expr) -> Result<TokenStream> {
        let span = part.span();
        let value = if let Expr::Range(range) = part {
            let mut translate_bound = |bound: &Option<Box<Expr>>| -> Result<Option<TokenStream>> {
                let size = bound
                    .as_ref()
                    .map(|bound| self.translate_size(bound))
                    .transpose()?;
                Ok(size.map(|size| quote_spanned!(span=> __priory::real(#size))))
            };
            let start = translate_bound(&range.start)?;
            let end = translate_bound(&range.end)?;
            let limits = range.limits;
            quote_spanned!(span=> #start #limits #end)
        } else if self.scope.mentions_model(part) {
            self.translate_value(part)?
        } else {
            let source = format_syntax(part);
            let value = quote_borrow(part);
            let index = self.hoist(
                span,
                quote_spanned!(span=> __priory::lift_index(#source, #value)),
            );
            return Ok(quote_reuse(&index, span));
        };
        Ok(quote_spanned!(span=> __priory::index(#value)))
    }

    /// The closure always borrows: a `move` would take the model's names from later statements.
    fn translate_closure(&mut self, closure: &syn::ExprClosure) -> Result<TokenStream> {
        self.scope.push_frame();
        let parameters = closure
            .inputs
            .iter()
            .map(|input| self.translate_pattern(input))
            .collect::<Result<Vec<_>>>()?;
        let body = match &*closure.body {
            Expr::Block(block) => self.translate_closure_body(&block.block)?,
            value => self.translate_value(value)?,
        };
        self.scope.pop_frame();
        let output = &closure.output;
        Ok(quote_spanned!(generated_span(closure.span())=> |#(#parameters),*| #output { #body }))
    }

    fn translate_closure_body(&mut self, block: &syn::Block) -> Result<TokenStream> {
        const CLOSURE_FORM: &str =
            "a closure in a model is some `let`s, then a value with no `;` after it";
        let mut body = TokenStream::new();
        let (value, bindings) = match block.stmts.split_last() {
            Some((Stmt::Expr(value, None), bindings)) => (value, bindings),
            Some((last, _)) => return syntax_error(last, CLOSURE_FORM),
            None => return syntax_error(block, CLOSURE_FORM),
        };
        for statement in bindings {
            let Stmt::Local(syn::Local {
                pat,
                init: Some(init),
                ..
            }) = statement
            else {
                return syntax_error(statement, CLOSURE_FORM);
            };
            body.extend(self.translate_binding(pat, &init.expr)?);
        }
        body.extend(self.translate_value(value)?);
        Ok(body)
    }

    pub fn translate_binding(&mut self, pattern: &Pat, expr: &Expr) -> Result<TokenStream> {
        let value = self.translate_value(expr)?;
        let variables = self.translate_pattern(pattern)?;
        if let (Expr::Closure(_), Ok(variable)) = (expr, syn::parse2(variables.clone())) {
            self.closures.insert(variable);
        }
        Ok(quote!(let #variables = #value;))
    }

    fn translate_pattern(&mut self, pattern: &Pat) -> Result<TokenStream> {
        Ok(match pattern {
            Pat::Ident(name) if name.subpat.is_none() => {
                self.declare(&name.ident).into_token_stream()
            }
            Pat::Wild(_) | Pat::Rest(_) => pattern.to_token_stream(),
            Pat::Paren(inner) => self.translate_pattern(&inner.pat)?,
            Pat::Type(typed) => {
                let name = self.translate_pattern(&typed.pat)?;
                let ty = &typed.ty;
                quote!(#name: #ty)
            }
            Pat::Tuple(tuple) => {
                let parts = tuple
                    .elems
                    .iter()
                    .map(|part| self.translate_pattern(part))
                    .collect::<Result<Vec<_>>>()?;
                quote_spanned!(generated_span(tuple.span())=> (#(#parts,)*))
            }
            _ => {
                return syntax_error(
                    pattern,
                    "expected a name or a tuple of names; take a vector's elements with `x[0]`",
                );
            }
        })
    }
}

/// A use of `variable` that leaves it available to later statements.
fn quote_reuse(variable: &Ident, span: Span) -> TokenStream {
    quote_spanned!(span=> __priory::reuse(&#variable))
}

/// Whether `expr` is a place expression of paths and fields, whose evaluation has no effect.
fn is_place(expr: &Expr) -> bool {
    match expr {
        Expr::Path(_) => true,
        Expr::Field(field) => is_place(&field.base),
        _ => false,
    }
}

/// The error for a kind of Rust expression that a model cannot have.
fn reject_unsupported(expr: &Expr) -> Result<TokenStream> {
    match expr {
        Expr::If(branch) => syntax_error(
            branch.if_token,
            "a model has no `if`: write `select(test, a, b)`",
        ),
        Expr::Match(branch) => syntax_error(
            branch.match_token,
            "a model has no `match`: index, or use `select`",
        ),
        Expr::Cast(cast) => syntax_error(
            cast.as_token,
            "a model's values are real numbers already; remove the cast",
        ),
        Expr::Assign(assign) => syntax_error(
            assign.eq_token,
            "only a call can name arguments; to compare, use `==`",
        ),
        Expr::Range(_) => syntax_error(expr, "a range can only be an index, as in `x[1..4]`"),
        _ => syntax_error(
            expr,
            "this is not model syntax; to have Rust evaluate it, put it in braces",
        ),
    }
}
