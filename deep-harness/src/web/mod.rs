//! The `internet_search` tool (feature `web`).
//!
//! ```
//! use deep_harness::Agent;
//! use deep_harness::web::{SearchProvider, WebSearch};
//!
//! # let (model, key) = (deep_models::ScriptedModel::new([deep_models::Message::assistant("")]), "key");
//! let search = WebSearch::new(SearchProvider::Bocha, key).fetch_pages(true).build()?;
//! let agent = Agent::deep(model).tool(search).build()?;
//! # Ok::<(), deep_harness::BuildError>(())
//! ```

mod address;
mod page;
mod provider;
mod results;
mod search;
mod text;

pub use self::provider::SearchProvider;
pub use self::search::WebSearch;
