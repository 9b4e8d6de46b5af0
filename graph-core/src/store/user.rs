//! One user's part of a store.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{Expect, Index, Item, Listing, Match, PutOptions, Search, Store};
use crate::{Error, ErrorKind, Result, ThreadId};

/// The first label of the namespaces that hold users' items. The second is the user's id, with `%` and `.`
/// percent-encoded.
pub const USERS: &str = "deepgraph_users";
/// The first label of the namespaces that every user may read, and none but an administrator may write.
pub const SHARED: &str = "deepgraph_shared";

/// A store as one user sees it: with that user's items, which lie below [`USERS`], and those below [`SHARED`].
///
/// Each run in a thread that has an [owner](crate::ThreadRecord::owner) gets its store in this form.
#[derive(Clone)]
pub struct UserStore {
    store: Arc<dyn Store>,
    label: String,
    is_admin: bool,
}

impl UserStore {
    /// The part of `store` that belongs to the user with this id.
    pub fn new(store: impl Store, user: &str) -> Self {
        Self { store: Arc::new(store), label: label_of(user), is_admin: false }
    }

    /// Also lets it write below [`SHARED`], and reach every user's items by naming [`USERS`].
    #[must_use]
    pub fn admin(self) -> Self {
        Self { is_admin: true, ..self }
    }

    /// The labels that go in front of a namespace.
    fn outer(&self, namespace: &[impl AsRef<str>]) -> Vec<&str> {
        match namespace.first().map(|label| label.as_ref()) {
            Some(SHARED) => Vec::new(),
            Some(USERS) if self.is_admin => Vec::new(),
            _ => vec![USERS, self.label.as_str()],
        }
    }

    fn place<'a>(&'a self, namespace: &[&'a str]) -> Vec<&'a str> {
        let mut place = self.outer(namespace);
        place.extend(namespace);
        place
    }

    fn place_to_write<'a>(&'a self, namespace: &[&'a str]) -> Result<Vec<&'a str>> {
        if namespace.first() == Some(&SHARED) && !self.is_admin {
            let why = format!("only an administrator may write below `{SHARED}`; choose another namespace");
            return Err(Error::new(ErrorKind::Refused, why));
        }
        Ok(self.place(namespace))
    }
}

/// A dot would split the label in a server's query string.
fn label_of(user: &str) -> String {
    user.replace('%', "%25").replace('.', "%2E")
}

fn without(labels: usize, mut item: Item) -> Item {
    item.namespace.drain(..labels.min(item.namespace.len()));
    item
}

fn seen_under(label: &str, item: Item) -> Option<Item> {
    match &item.namespace[..] {
        [first, second, ..] if first == USERS && second == label => Some(without(2, item)),
        [first, ..] if first == SHARED => Some(item),
        _ => None,
    }
}

/// An item of the whole store as `user` sees it, if at all.
pub(crate) fn seen_by(user: &str, item: Item) -> Option<Item> {
    seen_under(&label_of(user), item)
}

#[async_trait]
impl Store for UserStore {
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>> {
        let place = self.place(namespace);
        Ok(self.store.get(&place, key).await?.map(|item| without(place.len() - namespace.len(), item)))
    }

    async fn get_with(&self, namespace: &[&str], key: &str, refresh: bool) -> Result<Option<Item>> {
        let place = self.place(namespace);
        let item = self.store.get_with(&place, key, refresh).await?;
        Ok(item.map(|item| without(place.len() - namespace.len(), item)))
    }

    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool> {
        let place = self.place_to_write(namespace)?;
        self.store.write(&place, key, value, expect).await
    }

    async fn write_with(
        &self,
        namespace: &[&str],
        key: &str,
        value: Value,
        expect: Expect,
        options: &PutOptions,
    ) -> Result<bool> {
        let place = self.place_to_write(namespace)?;
        self.store.write_with(&place, key, value, expect, options).await
    }

    async fn search(&self, search: Search) -> Result<Vec<Item>> {
        let outer = self.outer(search.prefixes().0);
        let items = self.store.search(search.inside(&outer)).await?;
        Ok(items.into_iter().map(|item| without(outer.len(), item)).collect())
    }

    async fn search_by_meaning(&self, query: &str, search: Search) -> Result<Vec<Match>> {
        let outer = self.outer(search.prefixes().0);
        let found = self.store.search_by_meaning(query, search.inside(&outer)).await?;
        Ok(found.into_iter().map(|found| Match::new(without(outer.len(), found.item), found.score)).collect())
    }

    async fn list_namespaces(&self, listing: Listing) -> Result<Vec<Vec<String>>> {
        let outer = self.outer(listing.prefix());
        let found = self.store.list_namespaces(listing.candidates_inside(&outer)).await?;
        listing.select(found.into_iter().map(|labels| Ok(labels.into_iter().skip(outer.len()).collect())))
    }

    async fn keep(&self, thread: &ThreadId, items: &[Item]) -> Result<bool> {
        let mut items = items.to_vec();
        for item in &mut items {
            let outer = self.outer(&item.namespace);
            item.namespace.splice(..0, outer.into_iter().map(str::to_owned));
        }
        self.store.keep(thread, &items).await
    }

    async fn kept(&self, versions: &[u64]) -> Result<Vec<Item>> {
        let kept = self.store.kept(versions).await?;
        Ok(kept.into_iter().filter_map(|item| seen_under(&self.label, item)).collect())
    }

    fn index(&self) -> Option<&Index> {
        self.store.index()
    }

    async fn sweep(&self) -> Result<u64> {
        self.store.sweep().await
    }
}

impl fmt::Debug for UserStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UserStore").field(&self.label).finish()
    }
}
