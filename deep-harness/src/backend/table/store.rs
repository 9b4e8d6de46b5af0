use std::sync::Arc;

use graph_core::reducer::MapEdit;
use graph_core::store::{self, Expect, Item, PutOptions, UserStore};
use graph_core::{Context, NodeResult, Store};
use serde::Deserialize;

use super::{FileData, Planned, Reach, Table, Tree, table_backend};
use crate::backend::BackendErrorKind::{Conflict, Other};
use crate::backend::{BackendError, BackendResult, Scope, VirtualPath};

/// Each lost attempt means that another writer got through, so this many can write to one file at once.
const ATTEMPTS: usize = 256;

type Namespace = dyn Fn(&Scope) -> BackendResult<Vec<String>> + Send + Sync;

/// Keeps files in a [`Store`], where every thread sees them: one item a file, keyed by its path. A thread that has an
/// [owner](Context::owner) sees that user's.
///
/// It uses the running graph's store unless it is [given one](Self::with_store). With neither, an agent's run
/// fails at its start. Concurrent edits all apply, from other processes too.
///
/// ```
/// use deep_harness::backend::StoreBackend;
///
/// struct User(String);
///
/// let shared = StoreBackend::new(["memories"]);
/// let personal = StoreBackend::per_run(|context| Ok(vec!["users".into(), context.get::<User>()?.0.clone()]));
/// ```
#[derive(Clone)]
#[must_use]
pub struct StoreBackend {
    store: Option<Arc<dyn Store>>,
    namespace: Arc<Namespace>,
}

impl StoreBackend {
    /// Under a fixed namespace.
    pub fn new(namespace: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let labels: Vec<String> = namespace.into_iter().map(Into::into).collect();
        Self { store: None, namespace: Arc::new(move |_| Ok(labels.clone())) }
    }

    /// Under a namespace that depends on the run, such as on its user.
    pub fn per_run(namespace: impl Fn(&Context) -> NodeResult<Vec<String>> + Send + Sync + 'static) -> Self {
        let namespace =
            move |scope: &Scope| Ok(namespace(scope.context()?).map_err(graph_core::Error::from)?);
        Self { store: None, namespace: Arc::new(namespace) }
    }

    /// Uses this store. With a fixed namespace, the backend then works outside a run too.
    pub fn with_store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    fn store(&self, scope: &Scope) -> BackendResult<Arc<dyn Store>> {
        let Some(own) = self.store.clone() else { return Ok(scope.context()?.store()?) };
        match scope.context().ok().and_then(Context::owner) {
            Some(user) => Ok(Arc::new(UserStore::new(own, user))),
            None => Ok(own),
        }
    }

    async fn fetch(&self, scope: &Scope, path: &VirtualPath, reach: Reach) -> BackendResult<Vec<Item>> {
        let (store, namespace) = (self.store(scope)?, (self.namespace)(scope)?);
        let labels: Vec<_> = namespace.iter().map(String::as_str).collect();
        if let Some(file) = store.get(&labels, path.as_str()).await? {
            return Ok(vec![file]);
        }
        let inside = store::Search::within(&labels).key_prefix(path.with_slash());
        let mut items = store.search(if reach == Reach::Path { inside.limit(1) } else { inside }).await?;
        if items.is_empty() {
            for ancestor in path.ancestors().collect::<Vec<_>>() {
                items.extend(store.get(&labels, ancestor).await?);
            }
        }
        Ok(items)
    }

    /// Whether every edit went in before its file changed from how it was `seen`.
    async fn commit(
        &self,
        scope: &Scope,
        seen: &[Item],
        edits: Vec<MapEdit<FileData>>,
    ) -> BackendResult<bool> {
        let (store, namespace) = (self.store(scope)?, (self.namespace)(scope)?);
        let labels: Vec<_> = namespace.iter().map(String::as_str).collect();
        for edit in edits {
            match edit {
                MapEdit::Remove(key) => store.delete(&labels, &key).await?,
                MapEdit::Put(key, data) => {
                    // Base64 means nothing to a model, which would refuse much of it, and so fail the write.
                    let skips_index = data.as_text().is_none() && store.index().is_some();
                    let value = serde_json::to_value(data)
                        .map_err(|error| BackendError::new(Other, error.to_string()))?;
                    let before = seen.iter().find(|item| key == item.key);
                    let expect = before.map_or(Expect::Absent, |item| Expect::Version(item.version));
                    let is_written = if skips_index {
                        store
                            .write_with(&labels, &key, value, expect, &PutOptions::new().without_index())
                            .await?
                    } else {
                        store.write(&labels, &key, Some(value), expect).await?
                    };
                    if !is_written {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }
}

/// A file of Python's deepagents reads as its content. Any other item that something else put in the namespace reads
/// as its JSON, so that it can be seen and deleted.
fn tree_of(items: &[Item]) -> Tree {
    let data = |item: &Item| {
        let imported =
            || item.value.get("modified_at").and_then(|_| FileData::from_deepagents(item.value.clone()));
        FileData::deserialize(&item.value).ok().or_else(imported).unwrap_or_else(|| {
            let mut json = item.value.clone();
            json.sort_all_objects();
            json.to_string().into()
        })
    };
    Tree(items.iter().map(|item| (&item.key, data(item))).collect())
}

impl Table for StoreBackend {
    async fn load(&self, scope: &Scope, path: &VirtualPath, reach: Reach) -> BackendResult<Tree> {
        Ok(tree_of(&self.fetch(scope, path, reach).await?))
    }

    async fn change<T: Send>(
        &self,
        scope: &Scope,
        path: &VirtualPath,
        reach: Reach,
        plan: impl Fn(&Tree) -> Planned<T> + Send + Sync,
    ) -> BackendResult<T> {
        for _ in 0..ATTEMPTS {
            let seen = self.fetch(scope, path, reach).await?;
            let (result, edits) = plan(&tree_of(&seen))?;
            if self.commit(scope, &seen, edits.0).await? {
                return Ok(result);
            }
        }
        Err(Conflict.at(path))
    }
}

table_backend!(StoreBackend {
    fn keeps_changes_in(&self, _: &VirtualPath, _: &std::path::Path) -> bool {
        self.store.is_none()
    }

    fn needs_store(&self) -> bool {
        self.store.is_none()
    }
});

debug_fields!(StoreBackend);
