//! Finding, pruning, moving and checking threads, through [`Archive`](crate::Archive).
//!
//! None of it needs a graph's code, and all of it works on any [`Checkpointer`](crate::Checkpointer).

mod check;
mod claim;
mod export;
pub mod foreign;
mod import;
mod inbox;
mod lines;
mod pages;
mod prune;
mod reads;
mod rollback;
mod search;
mod threads;
mod validator;
mod values;
mod view;
mod walk;
mod words;

pub use self::check::Checked;
pub(crate) use self::claim::MaintenanceClaim;
pub use self::export::Export;
pub use self::import::ExportedThread;
pub use self::prune::{Keep, Prune, Pruned};
pub use self::search::ThreadSearch;
pub use self::threads::IfExists;
pub use self::words::{Excerpt, Found, MessageSearch};
