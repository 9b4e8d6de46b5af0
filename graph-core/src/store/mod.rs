//! Items that outlive a thread: JSON values by namespace and key, shared by all threads.
//!
//! A namespace is a list of labels, such as `["users", "ada"]`. Any text is a label or a key, and always
//! matches literally. Items are not part of any checkpoint, so a fork or a rerun does not rewind them.
//!
//! ```
//! use graph_core::store::{Comparison, Search};
//! use graph_core::{Context, NodeResult};
//! use serde_json::json;
//!
//! async fn remember(context: Context) -> NodeResult<usize> {
//!     let store = context.store()?;
//!     store.put(&["users", "ada"], "tea", json!({ "stars": 5 })).await?;
//!     let liked = Search::under(&["users"]).filter(&["stars"], Comparison::AtLeast, 4);
//!     Ok(store.search(liked).await?.len())
//! }
//! ```

mod fields;
mod filter;
mod index;
mod item;
mod options;
mod query;
mod user;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

pub use self::filter::Comparison;
pub(crate) use self::filter::Filter;
pub use self::index::{Embedder, Index, Match, Vectors};
pub use self::item::{Expect, Item};
pub use self::options::{Expiry, PutOptions, no_index};
pub use self::query::{Listing, Search};
pub(crate) use self::user::seen_by;
pub use self::user::{SHARED, USERS, UserStore};
use crate::{Result, ThreadId};

/// The first label of the namespaces in which a server keeps its runs. It sorts after all ordinary text, and a
/// search or listing that names no label stops short of it, and of any other label that starts with it.
/// A store's [`Index`] and default [`Expiry`] do not apply there.
pub const RESERVED: &str = "\u{10ffff}";

/// Storage for [items](self). The crate `graph-checkpoint` has implementations, and a test suite for yours.
///
/// No method may block the async runtime, and a read sees every write that has returned. `put`, `put_with`,
/// `compare_and_put` and `delete` are shorthands, so leave them as they are. A wrapper forwards all the other methods.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The item, if there is one.
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>>;

    /// Sets the item, or deletes it if `value` is `None`, provided that `expect` holds; and says whether it
    /// did hold. The test and the write are one atomic step.
    ///
    /// A value that would not load again fails with [`Encode`](crate::ErrorKind::Encode).
    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool>;

    /// The items that `search` selects, ordered by namespace (label by label) and then by key, bytewise.
    async fn search(&self, search: Search) -> Result<Vec<Item>>;

    /// The namespaces that hold an item and that `listing` selects, in the same order.
    async fn list_namespaces(&self, listing: Listing) -> Result<Vec<Vec<String>>>;

    /// Keeps these items, which `thread` has just read, as they are: [`kept`](Store::kept) gives them even after
    /// they are replaced. Deleting an item removes all that is kept of it, and a store that is also the thread's
    /// checkpointer lets go when the thread is erased. No two items of such a store may share a version.
    ///
    /// The default keeps nothing and says `false`. Threads then hold copies of what their nodes read, which a
    /// delete does not reach. So implement both methods, and forward both in a wrapper.
    async fn keep(&self, _thread: &ThreadId, _items: &[Item]) -> Result<bool> {
        Ok(false)
    }

    /// Those of these versions that are still [kept](Store::keep), in any order.
    async fn kept(&self, _versions: &[u64]) -> Result<Vec<Item>> {
        Ok(Vec::new())
    }

    /// Stops keeping for `thread` the replaced values whose versions are not in `needed`, which is sorted. A prune
    /// calls it if the store is [also the checkpointer](crate::Checkpointer::as_store).
    async fn release(&self, _thread: &ThreadId, _needed: &[u64]) -> Result<()> {
        Ok(())
    }

    /// As [`write`](Store::write) of a value, with the item's own lifetime or fields to embed.
    ///
    /// The default is for a store that has neither: it fails with [`Unsupported`](crate::ErrorKind::Unsupported)
    /// if the options need one.
    async fn write_with(
        &self,
        namespace: &[&str],
        key: &str,
        value: Value,
        expect: Expect,
        options: &PutOptions,
    ) -> Result<bool> {
        options.ensure_plain()?;
        self.write(namespace, key, Some(value), expect).await
    }

    /// As [`get`](Store::get), but says whether the item starts its time again, whatever the store's [`Expiry`] is.
    async fn get_with(&self, namespace: &[&str], key: &str, _refresh: bool) -> Result<Option<Item>> {
        self.get(namespace, key).await
    }

    /// The items that `search` selects among those with an embedded text, the closest in meaning to `query` first.
    /// Equal scores are in the order of [`search`](Store::search).
    ///
    /// It fails with [`Unsupported`](crate::ErrorKind::Unsupported) if the store has no [`Index`].
    async fn search_by_meaning(&self, _query: &str, _search: Search) -> Result<Vec<Match>> {
        Err(no_index())
    }

    /// How it embeds its items, if it does.
    fn index(&self) -> Option<&Index> {
        None
    }

    /// Deletes the items that have expired, and counts them. No read gives such an item, swept or not.
    async fn sweep(&self) -> Result<u64> {
        Ok(0)
    }

    /// Creates or replaces the item, with its own lifetime or fields to embed.
    async fn put_with(&self, namespace: &[&str], key: &str, value: Value, options: PutOptions) -> Result<()> {
        self.write_with(namespace, key, value, Expect::Anything, &options).await.map(drop)
    }

    /// Creates or replaces the item.
    async fn put(&self, namespace: &[&str], key: &str, value: Value) -> Result<()> {
        self.write(namespace, key, Some(value), Expect::Anything).await.map(drop)
    }

    /// Puts the item only if it still has the [`version`](Item::version) that was read or, for `None`, is still
    /// absent. `false` means that another writer came first and nothing changed: read it again and retry.
    async fn compare_and_put(
        &self,
        namespace: &[&str],
        key: &str,
        version: Option<u64>,
        value: Value,
    ) -> Result<bool> {
        self.write(namespace, key, Some(value), version.map_or(Expect::Absent, Expect::Version)).await
    }

    /// Deletes the item, if there is one.
    async fn delete(&self, namespace: &[&str], key: &str) -> Result<()> {
        self.write(namespace, key, None, Expect::Anything).await.map(drop)
    }
}

#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>> {
        (**self).get(namespace, key).await
    }

    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool> {
        (**self).write(namespace, key, value, expect).await
    }

    async fn search(&self, search: Search) -> Result<Vec<Item>> {
        (**self).search(search).await
    }

    async fn list_namespaces(&self, listing: Listing) -> Result<Vec<Vec<String>>> {
        (**self).list_namespaces(listing).await
    }

    async fn keep(&self, thread: &ThreadId, items: &[Item]) -> Result<bool> {
        (**self).keep(thread, items).await
    }

    async fn kept(&self, versions: &[u64]) -> Result<Vec<Item>> {
        (**self).kept(versions).await
    }

    async fn release(&self, thread: &ThreadId, needed: &[u64]) -> Result<()> {
        (**self).release(thread, needed).await
    }

    async fn write_with(
        &self,
        namespace: &[&str],
        key: &str,
        value: Value,
        expect: Expect,
        options: &PutOptions,
    ) -> Result<bool> {
        (**self).write_with(namespace, key, value, expect, options).await
    }

    async fn get_with(&self, namespace: &[&str], key: &str, refresh: bool) -> Result<Option<Item>> {
        (**self).get_with(namespace, key, refresh).await
    }

    async fn search_by_meaning(&self, query: &str, search: Search) -> Result<Vec<Match>> {
        (**self).search_by_meaning(query, search).await
    }

    fn index(&self) -> Option<&Index> {
        (**self).index()
    }

    async fn sweep(&self) -> Result<u64> {
        (**self).sweep().await
    }
}

fn owned(labels: &[impl AsRef<str>]) -> Vec<String> {
    labels.iter().map(|label| label.as_ref().to_owned()).collect()
}
