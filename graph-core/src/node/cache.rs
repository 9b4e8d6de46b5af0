use std::marker::PhantomData;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use xxhash_rust::xxh3::Xxh3;

use super::cache_hits::{record_hit, recorded_hit};
use super::stored_cache::StoredResults;
use crate::codec::{self, Json};
use crate::command::RawCommand;
use crate::reducer::Remember;
use crate::state::typed;
use crate::task::{Call, NodeFn, PayloadCodec};
use crate::{Context, Result, State, Store, Text};

/// Which inputs of a node count as the same, and for how long.
///
/// Results are kept in memory by the compiled graph, for all its threads: by default the 1,024 most recently
/// used, for ever. Each [user](Context::caller) has results of their own. Errors are not kept, nor are results that rest on an answer, a signal or what a nested graph
/// remembers.
///
/// Keep a clone to [`clear`](Cache::clear) it.
#[derive(Clone)]
#[must_use]
pub struct Cache<S> {
    pub(super) policy: Policy,
    state: PhantomData<fn(S)>,
}

type KeyFn = Arc<dyn Fn(&Call) -> Result<Json> + Send + Sync>;

#[derive(Clone)]
pub(super) struct Policy {
    key: KeyFn,
    capacity: usize,
    lifetime: Option<Duration>,
    stored: Option<StoredResults>,
    /// The results of each compiled node that has this cache.
    users: Arc<Mutex<Vec<Weak<Results>>>>,
}

impl<S: State> Cache<S> {
    /// Two inputs are the same if `key` gives equal values and, for a worker, their payloads are equal.
    pub fn by<K: Serialize>(key: impl Fn(&S) -> K + Send + Sync + 'static) -> Self {
        let key: KeyFn = Arc::new(move |call| codec::encode_one_way(&key(&*typed(call.state.clone())?)));
        let policy = Policy { key, capacity: 1024, lifetime: None, stored: None, users: Arc::default() };
        Self { policy, state: PhantomData }
    }

    /// Forgets a result once it is this old.
    pub fn lifetime(mut self, lifetime: Duration) -> Self {
        self.policy.lifetime = Some(lifetime);
        self
    }

    /// Keeps at most this many results in memory.
    pub fn capacity(mut self, results: usize) -> Self {
        self.policy.capacity = results;
        self
    }

    /// Keeps the results in `store` and not in memory, so that they outlast the process and other processes share them.
    ///
    /// A result is found by `name`, the names of the graph and the node, and the key. Choose a new `name` when the node
    /// comes to give other results. If the store fails, the node runs as if it had no cache.
    pub fn stored_in(mut self, store: impl Store, name: impl Into<Text>) -> Self {
        self.policy.stored =
            Some(StoredResults { store: Arc::new(store), name: name.into(), salt: Arc::default() });
        self
    }

    /// Forgets the results of every node that has this cache or a clone of it. In a store, it deletes all the results
    /// under its name.
    pub async fn clear(&self) -> Result<()> {
        self.policy.users.lock().iter().filter_map(Weak::upgrade).for_each(|user| user.kept.lock().clear());
        match &self.policy.stored {
            Some(stored) => stored.clear().await,
            None => Ok(()),
        }
    }
}

struct Key {
    /// Leaves out the user, whom a replay does not know.
    recorded: u128,
    quick: u128,
    /// Empty unless the results are stored. A quick hash could be made to collide, or be turned back into a short key.
    stored: String,
}

struct Results {
    policy: Policy,
    payload: Option<PayloadCodec>,
    kept: Mutex<LruCache<u128, (Instant, RawCommand)>>,
}

impl Policy {
    pub(super) fn wrap(&self, run: NodeFn, payload: Option<PayloadCodec>) -> NodeFn {
        let capacity = if self.stored.is_some() { 1 } else { self.capacity };
        let Some(capacity) = NonZeroUsize::new(capacity) else { return run };
        // `LruCache::new` would allocate the whole capacity up front.
        let mut kept = LruCache::unbounded();
        kept.resize(capacity);
        let results = Arc::new(Results { policy: self.clone(), payload, kept: Mutex::new(kept) });
        let mut users = self.users.lock();
        users.retain(|user| user.strong_count() > 0);
        users.push(Arc::downgrade(&results));
        Arc::new(move |call| {
            let (results, run) = (results.clone(), run.clone());
            Box::pin(async move {
                let key = results.key(&call)?;
                if call.context.is_replaying() {
                    return match Box::pin(recorded_hit(&call.context, key.recorded)).await? {
                        Some(result) => Ok(result),
                        None => run(call).await,
                    };
                }
                // A task that has asked must come to its answer.
                let hit = results.get(&call.context, &key).await.filter(|_| !call.context.task.is_awaiting());
                if call.context.thread_id().is_some() {
                    Box::pin(record_hit(&call.context, key.recorded, hit.as_ref())).await?;
                }
                if let Some(result) = hit {
                    return Ok(result);
                }
                let context = call.context.clone();
                // A retry is given the signals of the attempts before it.
                let is_retry = context.task.has_log() && context.task.log().attempts_failed > 0;
                let signals = if is_retry { 0 } else { signals_taken(&context) };
                let result = run(call).await?;
                if signals_taken(&context) == signals && suits_any_thread(&result, &context) {
                    results.put(&context, &key, &result).await;
                }
                Ok(result)
            })
        })
    }
}

/// By the whole run, since a task does not learn of those that the graphs inside it take.
fn signals_taken(context: &Context) -> usize {
    context.task.instance.session.taken_signals.lock().len()
}

/// False if it rests on an answer or on a nested graph's memory, or if the node made it after swallowing a pause.
fn suits_any_thread(result: &RawCommand, context: &Context) -> bool {
    let remembers = result.writes.0.iter().any(|write| write.ops.traits().name == Remember::NAME);
    !remembers && !context.task.has_asked() && context.task.ensure_running().is_ok()
}

impl Results {
    fn key(&self, call: &Call) -> Result<Key> {
        let graph = call.context.task.instance.plan.name.as_bytes();
        let mut quick = Xxh3::new();
        let mut strong =
            self.policy.stored.as_ref().map(|_| Sha256::new().chain_update(graph).chain_update(b"\0"));
        let mut add = |part: &[u8]| {
            quick.update(part);
            if let Some(strong) = &mut strong {
                strong.update(part);
            }
        };
        add(codec::canonical(&(self.policy.key)(call)?).as_bytes());
        if let Some((encoder, payload)) = self.payload.as_ref().zip(call.payload.as_ref()) {
            add(b"\0");
            add(codec::canonical(&encoder.encode(payload)?).as_bytes());
        }
        let recorded = quick.digest128();
        let users = (call.context.owner(), call.context.caller());
        if users != (None, None) {
            let encoded = codec::encode_one_way(&users)?;
            let users = codec::canonical(&encoded);
            // Canonical JSON has no such byte, so no key or payload can pass for a user.
            for part in [&b"\x01"[..], users.as_bytes()] {
                quick.update(part);
                if let Some(strong) = &mut strong {
                    strong.update(part);
                }
            }
        }
        let hex = |strong: Sha256| {
            strong.finalize().iter().fold(String::new(), |text, byte| text + &format!("{byte:02x}"))
        };
        Ok(Key { recorded, quick: quick.digest128(), stored: strong.map(hex).unwrap_or_default() })
    }

    async fn put(&self, context: &Context, key: &Key, result: &RawCommand) {
        match &self.policy.stored {
            Some(stored) => Box::pin(stored.put(context, &key.stored, result, self.policy.lifetime)).await,
            None => drop(self.kept.lock().put(key.quick, (Instant::now(), result.clone()))),
        }
    }

    async fn get(&self, context: &Context, key: &Key) -> Option<RawCommand> {
        if let Some(stored) = &self.policy.stored {
            return Box::pin(stored.get(context, &key.stored, self.policy.lifetime)).await;
        }
        let mut kept = self.kept.lock();
        let (made, result) = kept.get(&key.quick)?;
        self.policy.lifetime.is_none_or(|lifetime| made.elapsed() < lifetime).then(|| result.clone())
    }
}
