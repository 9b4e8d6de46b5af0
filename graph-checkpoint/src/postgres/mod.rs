//! The checkpointer that keeps everything in a Postgres schema.
//!
//! Every write is a list of operations ([`writes`]) that a [`write_queue`] hands to one stored procedure,
//! and every read is one statement ([`rows`]). So no transaction ever waits for this process.

mod builder;
mod connect;
mod expiry;
mod fault;
mod fence;
#[cfg(feature = "sqlite")]
mod foreign;
mod kept;
mod keys;
mod listeners;
mod presence;
mod relay;
mod retrying_pool;
mod rows;
mod schema;
mod service;
mod store;
mod tls;
mod upkeep;
mod url;
mod vectors;
mod waits;
mod words;
mod write_queue;
mod writes;

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use graph_core::storage::{
    Batch, Claim, Damage, Entry, Listed, Metadata, Scan, Shape, WaitStore, WordIndex, async_trait,
};
use graph_core::store::{Expiry, Index};
use graph_core::{Checkpointer, Namespace, Result, RunRecord, ThreadId, ThreadRecord};

pub use self::builder::PostgresBuilder;
use self::fault::Fault;
#[cfg(feature = "sqlite")]
pub(crate) use self::foreign::ForeignServer;
use self::rows::{bigint, bytes, params};
use self::service::{Params, Service};
use self::url::Url;
use self::writes::Write;
use crate::cipher::{Cipher, EncryptionKey};
use crate::item_rules::ItemRules;
use crate::{rules, stored};

/// Keeps threads, a store's items and a relay's messages in Postgres. Clones share its connections.
///
/// Any number of processes, on any number of machines, can use the same schema. A run holds no connection, and
/// calls ride out a short absence of the server. `Display` gives the URL without its password.
///
/// ```no_run
/// use graph_checkpoint::Postgres;
/// use graph_core::Checkpointer;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let postgres = Postgres::connect("postgres://app@db.example.com/app?sslmode=verify-full").await?;
/// println!("{:?}", postgres.threads(None, 10).await?);
/// postgres.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Postgres(Arc<Service>, ItemRules);

impl Postgres {
    /// Connects to the database at `url`, and sets up the schema if it is missing.
    ///
    /// Fails as [`PostgresBuilder::connect`] does.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// Options for connecting to the database at `url`.
    pub fn builder(url: impl AsRef<str>) -> PostgresBuilder {
        PostgresBuilder::new(url.as_ref())
    }

    /// The user, host, database and schema of a URL, for a message. Of one that cannot be read it shows nothing.
    ///
    /// ```
    /// use graph_checkpoint::Postgres;
    ///
    /// assert_eq!(Postgres::redact("postgres://app:secret@db:6000/runs"), "postgres://app@db:6000/runs");
    /// assert_eq!(Postgres::redact("postgres://app:sec/ret@db/runs"), "postgres://…");
    /// ```
    pub fn redact(url: &str) -> String {
        Url::parse(url).map_or_else(|_| url::HIDDEN.to_owned(), |url| url.describe(url.parameter("schema")))
    }

    /// Embeds the items that this handle and its later clones put, so that they can
    /// [search by meaning](graph_core::Store::search_by_meaning).
    #[must_use]
    pub fn with_index(self, index: Index) -> Self {
        Self(self.0, ItemRules { index: Some(index), ..self.1 })
    }

    /// How long the items last that this handle and its later clones put, and whether their reads refresh items.
    #[must_use]
    pub fn with_expiry(self, expiry: Expiry) -> Self {
        Self(self.0, ItemRules { expiry, ..self.1 })
    }

    /// Encrypts the database at `url` with the key `new` in place of `old`. `None` stands for no encryption.
    ///
    /// It rewrites all content in one transaction. If it is cut off, the database opens with one of the two keys, and
    /// calling it again finishes the work. Stop the other users first: they fail until they open it with `new`.
    pub async fn change_key(
        url: impl AsRef<str>,
        old: Option<EncryptionKey>,
        new: Option<EncryptionKey>,
    ) -> Result<()> {
        let options = PostgresBuilder { cipher: Cipher(old), checks_key: false, ..Self::builder(url) };
        let postgres = options.must_exist(true).connect().await?;
        let changed = postgres.0.change_key(Cipher(new)).await;
        changed.and(postgres.close().await)
    }

    /// Finishes the writes already started, gives up all claims and disconnects, for every clone.
    ///
    /// Later calls fail with [`Storage`](graph_core::ErrorKind::Storage), except `close` itself. Dropping the last
    /// clone and the last claim closes it too, in the background.
    pub async fn close(&self) -> Result<()> {
        self.0.close().await;
        Ok(())
    }

    /// `write` gets the claim's epoch.
    async fn claim_by(&self, thread: &ThreadId, write: impl FnOnce(i64) -> Write) -> Result<Box<dyn Claim>> {
        self.0.check_writable()?;
        // Made first, so that the thread is given up again if this future is dropped halfway.
        let (service, epoch) = (self.0.clone(), self.0.next_epoch());
        let claim = PostgresClaim { service, thread: thread.clone(), epoch, is_over: AtomicBool::new(false) };
        if self.0.write(write(epoch)).await? {
            return Ok(Box::new(claim));
        }
        claim.is_over.store(true, Ordering::Relaxed);
        Err(rules::busy(thread))
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.database)
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Postgres").field(&self.0.database).finish()
    }
}

#[async_trait]
impl Checkpointer for Postgres {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        self.claim_by(thread, |epoch| Write::claim(thread, epoch, take_over)).await
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        // A claim that has just been dropped is released by then.
        self.0.write(Write::barrier(thread)).await?;
        let params: Params = params![bytes(thread.as_str()), self.0.owner];
        Ok(self.0.read(rows::IS_CLAIMED, params, |row| Ok(row.try_get(0)?)).await?.pop().unwrap_or(false))
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        let asked_for = |row: &tokio_postgres::Row| {
            let record = Some(rows::thread(&self.0.cipher, row)?).filter(|record| record.id == *thread);
            record.ok_or_else(|| Fault::damaged("a thread is filed under another's id"))
        };
        Ok(self.0.read(rows::THREAD, params![bytes(thread.as_str())], asked_for).await?.pop())
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        let from = after.map(|id| rows::successor(id.as_str().as_bytes())).unwrap_or_default();
        self.0
            .read(rows::THREADS, params![from, bigint(limit)], |row| rows::thread(&self.0.cipher, row))
            .await
    }

    async fn sound_threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Listed> {
        let mut from = after.map(|id| rows::successor(id.as_str().as_bytes())).unwrap_or_default();
        let mut listed = Listed::default();
        loop {
            let wanted = limit - listed.threads.len();
            let page = self.0.query(rows::THREADS, params![from, bigint(wanted)]).await?;
            for row in &page {
                match rows::thread(&self.0.cipher, row) {
                    Ok(record) => listed.threads.push(record),
                    Err(fault) if fault.is_of_key() => return Err(self.0.error(fault)),
                    Err(fault) => {
                        let thread = rows::text(row, 0).ok().map(ThreadId::from);
                        listed.damaged.push(Damage::new(thread.as_ref(), fault.cause()));
                    }
                }
            }
            let Some(last) = page.last().filter(|_| page.len() == wanted && listed.threads.len() < limit)
            else {
                return Ok(listed);
            };
            from = rows::successor(last.try_get(0).map_err(|error| self.0.error(error))?);
        }
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        self.0
            .read(rows::RUNS, params![bytes(thread.as_str())], |row| {
                rows::run(&self.0.cipher, row, thread.as_str())
            })
            .await
    }

    async fn runs_from(&self, thread: &ThreadId, first: u64) -> Result<Vec<RunRecord>> {
        let first = crate::stored::bigint(first);
        self.0
            .read(rows::RUNS_FROM, params![bytes(thread.as_str()), first], |row| {
                rows::run(&self.0.cipher, row, thread.as_str())
            })
            .await
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        self.0
            .read(rows::NAMESPACES, params![bytes(thread.as_str())], |row| Ok(rows::text(row, 0)?.into()))
            .await
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>> {
        let (id, namespace) = (thread.as_str(), scan.namespace.as_str());
        let (first, last) = (bigint(*scan.range.start()), bigint(*scan.range.end()));
        let sees_end = scan.namespace.is_root() && scan.range.contains(&Entry::MAX_SEQ);
        let params: Params = params![
            bytes(id),
            bytes(namespace),
            first,
            last,
            scan.checkpoints_only,
            bigint(scan.limit),
            sees_end
        ];
        let place = stored::place(id, namespace);
        let mut entries =
            self.0.read(rows::ENTRIES, params, |row| rows::entry(&self.0.cipher, row, id, place)).await?;
        // They come in this order, but a union does not promise it.
        entries.sort_by_key(|entry| Reverse(entry.seq));
        Ok(entries)
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        Ok(self
            .0
            .read(rows::SHAPE, params![bytes(digest)], |row| rows::shape(&self.0.cipher, row))
            .await?
            .pop())
    }

    async fn merge_metadata(&self, thread: &ThreadId, metadata: Metadata) -> Result<Option<ThreadRecord>> {
        let exists = self.0.write(Write::labels(thread, metadata)?).await?;
        if exists { self.thread(thread).await } else { Ok(None) }
    }

    fn as_store(&self) -> Option<&dyn graph_core::Store> {
        Some(self)
    }

    fn as_wait_store(&self) -> Option<&dyn WaitStore> {
        Some(self)
    }

    /// An encrypted database has none: even hashes of words would give a text away, by how often each occurs.
    fn as_word_index(&self) -> Option<&dyn WordIndex> {
        if self.0.cipher.0.is_some() { None } else { Some(self) }
    }

    async fn compact(&self) -> Result<u64> {
        self.sweep_items().await?;
        upkeep::compact(&self.0).await
    }

    async fn verify(&self) -> Result<Vec<Damage>> {
        upkeep::verify(&self.0).await
    }
}

struct PostgresClaim {
    service: Arc<Service>,
    thread: ThreadId,
    epoch: i64,
    /// Whether the server is known not to have it, which saves a release.
    is_over: AtomicBool,
}

#[async_trait]
impl Claim for PostgresClaim {
    async fn commit(&self, batch: Batch) -> Result<()> {
        let releases = batch.release;
        let accepted = self.service.write(Write::commit(&self.thread, self.epoch, batch)?).await?;
        self.is_over.fetch_or(releases || !accepted, Ordering::Relaxed);
        if accepted { Ok(()) } else { Err(rules::superseded(&self.thread)) }
    }
}

impl Drop for PostgresClaim {
    fn drop(&mut self) {
        if !*self.is_over.get_mut() {
            self.service.release(&self.thread, self.epoch);
        }
    }
}
