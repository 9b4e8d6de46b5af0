//! The store that keeps its items in the process.

use std::collections::BTreeMap;
use std::convert::Infallible;

use graph_core::storage::async_trait;
use graph_core::store::{Expect, Item, Listing, Search};
use graph_core::{Result, Store};
use parking_lot::RwLockReadGuard;
use serde_json::Value;

use super::Memory;
use crate::rules;

#[derive(Default)]
pub(super) struct Items {
    by_place: BTreeMap<(Vec<String>, String), Item>,
    last_version: u64,
}

impl Items {
    fn under<'a>(&'a self, prefix: &'a [String]) -> impl Iterator<Item = &'a Item> {
        let from_prefix = self.by_place.range((prefix.to_vec(), String::new())..).map(|(_, item)| item);
        from_prefix.take_while(|item| item.namespace.starts_with(prefix))
    }
}

fn place(namespace: &[&str], key: &str) -> (Vec<String>, String) {
    (namespace.iter().map(|&label| label.to_owned()).collect(), key.to_owned())
}

impl Memory {
    fn items(&self) -> RwLockReadGuard<'_, Items> {
        self.0.items.read()
    }
}

#[async_trait]
impl Store for Memory {
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>> {
        Ok(self.items().by_place.get(&place(namespace, key)).cloned())
    }

    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool> {
        value.as_ref().map(rules::encode_item).transpose()?;
        let (place, items) = (place(namespace, key), &mut *self.0.items.write());
        if !expect.holds(items.by_place.get(&place).map(|old| old.version)) {
            return Ok(false);
        }
        let old = items.by_place.remove(&place);
        if let Some(value) = value {
            items.last_version += 1;
            let mut item = Item::new(namespace, key, value, items.last_version);
            item.created_ms = old.map_or(item.created_ms, |old| old.created_ms);
            items.by_place.insert(place, item);
        }
        Ok(true)
    }

    async fn search(&self, search: Search) -> Result<Vec<Item>> {
        let items = self.items();
        let Ok(found) = search.select(items.under(search.prefixes().0).map(Ok::<_, Infallible>));
        Ok(found.into_iter().cloned().collect())
    }

    async fn list_namespaces(&self, listing: Listing) -> Result<Vec<Vec<String>>> {
        listing.select(self.items().under(listing.prefix()).map(|item| Ok(item.namespace.clone())))
    }
}
