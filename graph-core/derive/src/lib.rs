//! The `State` derive. Use it through `graph_core`, which documents it.

mod expand;
mod field;

use proc_macro::TokenStream;

/// Makes a struct a graph's state, with a channel for each field. See the trait of the same name.
#[proc_macro_derive(State, attributes(reducer, channel))]
pub fn derive_state(input: TokenStream) -> TokenStream {
    let input = syn::parse_macro_input!(input as syn::DeriveInput);
    expand::state(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}
