//! The store as a task sees it.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::journal::Saved;
use super::{Context, Effect};
use crate::store::{Expect, Item, Listing, Search};
use crate::{Error, ErrorKind, Result, Store};

impl Context {
    /// The store of the outermost graph around this node that [has one](crate::Graph::with_store).
    ///
    /// What it returns is recorded, so that a [replay](crate::replay) neither reads nor writes the store.
    pub fn store(&self) -> Result<Arc<dyn Store>> {
        if !self.is_replaying() {
            let store = self.live_store()?;
            if self.task.lane.session.recorder.is_none() {
                return Ok(store.clone());
            }
        }
        Ok(Arc::new(Recorded(self.clone())))
    }

    fn live_store(&self) -> Result<&Arc<dyn Store>> {
        let missing =
            || Error::new(ErrorKind::NoStore, "the graph has no store; give it one with `with_store`");
        self.task.lane.store.as_ref().ok_or_else(missing)
    }
}

struct Recorded(Context);

impl Recorded {
    async fn call<'a, T, Fut>(
        &'a self,
        effect: Effect<'a>,
        call: impl FnOnce(&'a dyn Store) -> Fut,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
        Fut: Future<Output = Result<T>>,
    {
        let live = async { call(&**self.0.live_store()?).await };
        // Work that is journalled as a whole, such as a tool, needs no second copy of what it read.
        let is_covered = self.0.task.log().is_inside_work();
        if is_covered {
            return live.await;
        }
        Ok(self.0.journalled(effect, Saved::ForReplay, |_| async { Ok(live.await?) }).await?)
    }
}

#[async_trait]
impl Store for Recorded {
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>> {
        let effect = Effect::new(format!("store get {namespace:?} {key:?}"));
        self.call(effect, |store| store.get(namespace, key)).await
    }

    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool> {
        // As text, so that the store is the one to refuse a value that is too deep.
        let sorted = value.clone().map(|mut value| {
            value.sort_all_objects();
            value.to_string()
        });
        let effect = Effect::new(format!("store write {namespace:?} {key:?}")).request(&(sorted, expect));
        self.call(effect, |store| store.write(namespace, key, value, expect)).await
    }

    async fn search(&self, search: Search) -> Result<Vec<Item>> {
        self.call(Effect::new("store search").request(&search), |store| store.search(search)).await
    }

    async fn list_namespaces(&self, listing: Listing) -> Result<Vec<Vec<String>>> {
        self.call(Effect::new("store list").request(&listing), |store| store.list_namespaces(listing)).await
    }
}
