//! The `internet_search` tool (feature `web`).
//!
//! ```
//! use deep_harness::Agent;
//! use deep_harness::web::{Provider, WebSearch};
//!
//! # let (model, key) = (deep_models::ScriptedModel::new([deep_models::Message::assistant("")]), "key");
//! let search = WebSearch::new(Provider::Bocha, key).fetch_pages(true).build()?;
//! let agent = Agent::deep(model).tool(search).build()?;
//! # Ok::<(), deep_harness::BuildError>(())
//! ```

mod address;
mod page;
mod provider;
mod results;
mod search;
mod text;

pub use self::provider::Provider;
pub use self::search::WebSearch;

/// The code of a search that may work later: the provider is down, slow, or limits the rate.
pub const UNAVAILABLE: &str = "SEARCH_UNAVAILABLE";
/// The code of a search whose key is wrong or out of credit.
pub const REFUSED: &str = "SEARCH_REFUSED";
