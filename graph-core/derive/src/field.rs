//! Reading one field and its attributes.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::spanned::Spanned;
use syn::{Ident, LitStr, Type, Visibility};

pub(crate) struct Field<'a> {
    pub ident: &'a Ident,
    pub visibility: &'a Visibility,
    pub ty: &'a Type,
    /// The reducer's type, if the field names one.
    reducer: Option<TokenStream>,
    /// The types besides its own in which it is saved: its items and its writes.
    pub parts: Vec<TokenStream>,
    /// Calls to the builder methods of `Channel`.
    pub options: Vec<TokenStream>,
}

impl<'a> Field<'a> {
    pub(crate) fn parse(field: &'a syn::Field) -> syn::Result<Self> {
        let unnamed =
            || syn::Error::new_spanned(field, "a state's fields need names, which name its channels");
        let ident = field.ident.as_ref().ok_or_else(unnamed)?;
        let mut parsed = Self {
            ident,
            visibility: &field.vis,
            ty: &field.ty,
            reducer: None,
            parts: Vec::new(),
            options: Vec::new(),
        };
        for attribute in &field.attrs {
            if attribute.path().is_ident("reducer") {
                attribute.parse_nested_meta(|meta| parsed.read_reducer(&meta))?;
            } else if attribute.path().is_ident("channel") {
                attribute.parse_nested_meta(|meta| parsed.read_option(&meta))?;
            }
        }
        Ok(parsed)
    }

    pub(crate) fn name(&self) -> String {
        self.ident.unraw().to_string()
    }

    pub(crate) fn key(&self) -> Ident {
        format_ident!("{}", self.name().to_uppercase(), span = self.ident.span())
    }

    pub(crate) fn names_a_reducer(&self) -> bool {
        self.reducer.is_some()
    }

    pub(crate) fn reducer(&self) -> TokenStream {
        let ty = self.ty;
        self.reducer.clone().unwrap_or_else(|| quote_spanned!(ty.span()=> ::graph_core::reducer::Last<#ty>))
    }

    fn read_reducer(&mut self, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let (ty, span) = (self.ty, self.ty.span());
        let item = quote_spanned!(span=> <#ty as ::graph_core::derive_support::ListField>::Item);
        let value = quote_spanned!(span=> <#ty as ::graph_core::derive_support::MapField>::Value);
        let word = word(meta);
        refuse_std_collection(&word, ty)?;
        let reducer = match word.as_str() {
            "last" => quote_spanned!(span=> ::graph_core::reducer::Last<#ty>),
            "keep_last" => quote_spanned!(span=> ::graph_core::reducer::KeepLast<#ty>),
            "ephemeral" => quote_spanned!(span=> ::graph_core::reducer::Ephemeral<#ty>),
            "sum" => quote_spanned!(span=> ::graph_core::reducer::Sum<#ty>),
            "append" => quote_spanned!(span=> ::graph_core::reducer::Append<#item>),
            "by_id" => quote_spanned!(span=> ::graph_core::reducer::ById<#item>),
            "merge" => quote_spanned!(span=> ::graph_core::reducer::Merge<#value>),
            "with" => {
                let custom: Type = meta.value()?.parse()?;
                quote!(#custom)
            }
            _ => {
                return Err(meta.error(
                    "unknown reducer; use last, keep_last, ephemeral, append, sum, merge, by_id or `with = Type`",
                ));
            }
        };
        let write = quote!(<#reducer as ::graph_core::Reducer>::Write);
        self.parts = match word.as_str() {
            "append" => vec![quote!(::std::vec::Vec<#item>), item],
            "by_id" => vec![quote!(::graph_core::reducer::ListEdits<#item>), item],
            "merge" => vec![quote!(::graph_core::reducer::MapEdits<#value>), value],
            "with" => vec![write],
            _ => Vec::new(),
        };
        match self.reducer.replace(reducer) {
            Some(_) => Err(meta.error("a field has one reducer")),
            None => Ok(()),
        }
    }

    fn read_option(&mut self, meta: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let method = &meta.path;
        self.options.push(match word(meta).as_str() {
            "no_input" | "no_output" | "private" | "unsaved" => quote!(.#method()),
            "kind" => {
                let tag: LitStr = meta.value()?.parse()?;
                quote!(.kind(#tag))
            }
            "wire" => {
                let form: Type = meta.value()?.parse()?;
                quote!(.wire::<#form>())
            }
            "schema" => {
                let function: syn::ExprPath = meta.value()?.parse()?;
                quote!(.schema(#function))
            }
            _ => {
                return Err(meta.error(
                    "unknown option; use no_input, no_output, private, unsaved, kind, wire or schema",
                ));
            }
        });
        Ok(())
    }
}

/// The trait bounds would refuse these too, but with an error at each use of the field's type.
fn refuse_std_collection(reducer: &str, ty: &Type) -> syn::Result<()> {
    let wanted = match reducer {
        "append" | "by_id" => "List",
        "merge" => "Map",
        _ => return Ok(()),
    };
    let Type::Path(given) = ty else { return Ok(()) };
    let given = given.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default();
    if !["Vec", "VecDeque", "HashMap", "BTreeMap"].contains(&given.as_str()) {
        return Ok(());
    }
    let why = format!(
        "`{reducer}` needs a `graph_core::{wanted}`, not a `{given}`, so that a step never copies it"
    );
    Err(syn::Error::new_spanned(ty, why))
}

fn word(meta: &ParseNestedMeta<'_>) -> String {
    meta.path.get_ident().map(Ident::to_string).unwrap_or_default()
}
