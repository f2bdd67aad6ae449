//! Expands statements to calls on the builder.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Result};

use crate::expression::Translator;
use crate::parse::{Data, Kind, Statement};
use crate::scope::Scope;
use crate::tokens::{builder_ident, generated_span, to_model_name};

pub fn expand_model(
    crate_path: Option<TokenTree>,
    statements: &[Statement],
) -> Result<TokenStream> {
    let mut translator = Translator::new(Scope::new(statements)?);
    for statement in statements {
        translator.translate_statement(&statement.kind)?;
    }
    let source = statements
        .iter()
        .map(|statement| statement.source.as_str())
        .collect::<Vec<_>>()
        .join("\n");
    let builder = builder_ident();
    let body = translator.output;
    // The alias lets each call carry only the user's span, which is what `#[track_caller]` then
    // reports.
    Ok(quote! {{
        use #crate_path::__private as __priory;
        let mut #builder = #crate_path::Model::builder();
        #body
        __priory::build(#builder, #source)
    }})
}

impl Translator<'_> {
    fn translate_statement(&mut self, kind: &Kind) -> Result<()> {
        let builder = builder_ident();
        let (name, call) = match kind {
            Kind::Let { pattern, value } => {
                let binding = self.translate_binding(pattern, value)?;
                self.output.extend(binding);
                return Ok(());
            }
            Kind::Random {
                name,
                plate,
                dist,
                data,
            } => (
                name,
                self.translate_random(name, plate, dist, data.as_ref())?,
            ),
            Kind::Derived { name, value } => {
                let model_name = to_model_name(name);
                let value = self.translate_value(value)?;
                (
                    name,
                    quote_spanned!(name.span()=> #builder.derived(#model_name, #value)),
                )
            }
            Kind::Potential { name, value } => {
                let model_name = to_model_name(name);
                let value = self.translate_value(value)?;
                (
                    name,
                    quote_spanned!(name.span()=> #builder.potential(#model_name, #value)),
                )
            }
            Kind::Part { name, call } => {
                let model_name = to_model_name(name);
                let function = &call.func;
                let args = self.translate_values(&call.args)?;
                let call =
                    quote_spanned!(call.paren_token.span.join()=> #function(#builder, #(#args),*));
                let span = generated_span(name.span());
                (
                    name,
                    quote_spanned!(span=> #builder.part(#model_name, |#builder| #call)),
                )
            }
        };
        let variable = self.declare(name);
        self.output.extend(quote!(let #variable = #call;));
        Ok(())
    }

    fn translate_random(
        &mut self,
        name: &Ident,
        plate: &[Expr],
        dist: &Expr,
        data: Option<&Data>,
    ) -> Result<TokenStream> {
        let span = name.span();
        let axes = plate
            .iter()
            .map(|size| self.translate_axis(size))
            .collect::<Result<Vec<_>>>()?;
        let mut args = vec![to_model_name(name).into_token_stream()];
        if !axes.is_empty() {
            args.push(quote_spanned!(span=> __priory::plate([#(#axes),*])));
        }
        args.push(self.translate_value(dist)?);
        args.extend(data.map(|data| self.quote_data_reference(name, data)));
        let method = match (data, axes.is_empty()) {
            (None, true) => "latent",
            (None, false) => "latent_over",
            (Some(_), true) => "observed",
            (Some(_), false) => "observed_over",
        };
        let builder = builder_ident();
        let method = Ident::new(method, span);
        Ok(quote_spanned!(span=> #builder.#method(#(#args),*)))
    }

    fn translate_axis(&mut self, size: &Expr) -> Result<TokenStream> {
        let value = self.translate_size(size)?;
        Ok(quote_spanned!(size.span()=> __priory::axis(#value)))
    }
}
