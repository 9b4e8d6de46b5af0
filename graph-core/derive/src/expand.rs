//! The code that the derive writes.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Ident};

use crate::field::Field;

pub(crate) fn state(input: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(syn::Error::new_spanned(
            &input.ident,
            "a state is a struct, with a field for each channel",
        ));
    };
    if !input.generics.params.is_empty() {
        let why = "a derived state cannot be generic; use `Channels` for channels whose types vary";
        return Err(syn::Error::new_spanned(&input.generics, why));
    }
    let is_ours =
        |attribute: &&Attribute| ["reducer", "channel"].iter().any(|name| attribute.path().is_ident(name));
    if let Some(misplaced) = input.attrs.iter().find(is_ours) {
        return Err(syn::Error::new_spanned(misplaced, "this attribute goes on a field, not on the struct"));
    }
    let fields = data.fields.iter().map(Field::parse).collect::<syn::Result<Vec<_>>>()?;
    let update = format_ident!("{}Update", input.ident);
    Ok([state_impl(input, &update, &fields), update_type(input, &update, &fields)].into_iter().collect())
}

fn state_impl(input: &DeriveInput, update: &Ident, fields: &[Field<'_>]) -> TokenStream {
    let (state, visibility) = (&input.ident, &input.vis);
    let keys = fields.iter().map(|field| {
        let Field { visibility, options, .. } = field;
        let (key, name, reducer) = (field.key(), field.name(), field.reducer());
        let doc = format!("The key of the channel `{name}`.");
        quote! {
            #[doc = #doc]
            #visibility const #key: ::graph_core::Channel<#reducer> = ::graph_core::Channel::new(#name) #(#options)*;
        }
    });
    let specs = fields.iter().map(|field| {
        let (key, ty, parts) = (field.key(), field.ty, &field.parts);
        let spec = quote_spanned!(ty.span()=> ::graph_core::derive_support::field::<#ty, _>(&Self::#key));
        let types = std::iter::once(quote!(#ty)).chain(parts.iter().cloned());
        quote! {
            ::graph_core::derive_support::compared(#spec, |__a, __b| {
                #(::graph_core::derive_support::Compare::<#types>::equal(__a, __b))&&*
            })
        }
    });
    let idents: Vec<_> = fields.iter().map(|field| field.ident).collect();
    let indices: Vec<_> = (0..fields.len()).collect();
    quote! {
        #[allow(dead_code)]
        impl #state {
            #(#keys)*

            /// An update that writes nothing yet.
            #visibility fn update() -> #update {
                ::core::default::Default::default()
            }
        }

        impl ::graph_core::State for #state {
            type Update = #update;

            fn fields() -> ::std::vec::Vec<::graph_core::ChannelSpec> {
                #[allow(unused_imports)]
                use ::graph_core::derive_support::Uncompared as _;
                ::std::vec![#(#specs),*]
            }

            fn initial(_: &::std::sync::Arc<::graph_core::derive_support::Schema>) -> Self {
                <Self as ::core::default::Default>::default()
            }

            fn slot(&self, index: usize) -> ::core::option::Option<&dyn ::core::any::Any> {
                match index {
                    #(#indices => ::core::option::Option::Some(&self.#idents),)*
                    _ => ::core::option::Option::None,
                }
            }

            fn slot_mut(&mut self, index: usize) -> ::core::option::Option<&mut dyn ::core::any::Any> {
                match index {
                    #(#indices => ::core::option::Option::Some(&mut self.#idents),)*
                    _ => ::core::option::Option::None,
                }
            }
        }
    }
}

fn update_type(input: &DeriveInput, update: &Ident, fields: &[Field<'_>]) -> TokenStream {
    let (state, visibility) = (&input.ident, &input.vis);
    let doc = format!("Writes to the channels of [`{state}`].");
    let setters = fields.iter().map(|field| setters(state, field));
    quote! {
        #[doc = #doc]
        #[derive(Clone, Debug, Default)]
        #[must_use]
        #visibility struct #update(::graph_core::Update<#state>);

        #[allow(dead_code, clippy::wrong_self_convention, clippy::should_implement_trait)]
        impl #update {
            #(#setters)*
        }

        impl ::core::iter::FromIterator<#update> for #update {
            fn from_iter<__I: ::core::iter::IntoIterator<Item = Self>>(updates: __I) -> Self {
                Self(updates.into_iter().fold(::graph_core::Update::new(), ::graph_core::Update::and))
            }
        }

        impl ::core::convert::From<#update> for ::graph_core::Update<#state> {
            fn from(update: #update) -> Self {
                update.0
            }
        }

        impl ::core::convert::From<::graph_core::Update<#state>> for #update {
            fn from(update: ::graph_core::Update<#state>) -> Self {
                Self(update)
            }
        }

        impl ::core::ops::Deref for #update {
            type Target = ::graph_core::Update<#state>;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl ::graph_core::NodeOutput<#state> for #update {
            fn into_command(self) -> ::graph_core::Command<#state> {
                ::graph_core::Command::new(self)
            }
        }
    }
}

fn setters(state: &Ident, field: &Field<'_>) -> TokenStream {
    let Field { ident, visibility, ty, .. } = field;
    let (key, name, reducer) = (field.key(), field.name(), field.reducer());
    let doc = format!("Writes to `{name}`.");
    // A reducer that does not fit is reported once, at its field; this bound keeps the setters from repeating it.
    let fits = quote!(for<'checked_later> #reducer: ::graph_core::Reducer<Value = #ty>);
    let write = quote! {
        #[doc = #doc]
        #[inline]
        #visibility fn #ident(
            self,
            write: impl ::graph_core::IntoWrite<<#reducer as ::graph_core::Reducer>::Write>,
        ) -> Self where #fits {
            Self(self.0.write(&#state::#key, write))
        }
    };
    if !field.names_a_reducer() {
        return write;
    }
    let overwrite = format_ident!("overwrite_{name}");
    let doc =
        format!("Sets `{name}` past its reducer, discarding what other tasks write to it in this step.");
    quote! {
        #write

        #[doc = #doc]
        #visibility fn #overwrite(self, value: impl ::graph_core::IntoWrite<#ty>) -> Self where #fits {
            Self(self.0.overwrite(&#state::#key, value))
        }
    }
}
