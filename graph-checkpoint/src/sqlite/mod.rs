//! The checkpointer that keeps everything in one SQLite file.
//!
//! Callers only pass messages. One thread writes ([`writer`]) and up to four read ([`reader`]), each on its
//! own connection, so SQLite never runs on the async runtime and a long read delays no commit. One more waits
//! for the disk ([`log`]).

mod builder;
mod connect;
mod expiry;
mod fault;
mod handoff;
mod kept;
mod keys;
mod log;
mod owner;
mod page;
mod reader;
mod rows;
mod schema;
mod serve;
mod sketch;
mod statements;
mod store;
mod upkeep;
mod vectors;
mod waits;
mod words;
mod workers;
mod writer;

use std::cell::Cell;
use std::fmt;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;

use graph_core::storage::{
    Batch, Claim, Damage, Entry, Listed, Metadata, Scan, Shape, WaitStore, WordIndex, async_trait,
};
use graph_core::store::{Expiry, Index};
use graph_core::{Checkpointer, Namespace, Result, RunRecord, ThreadId, ThreadRecord};

pub use self::builder::SqliteBuilder;
use self::page::Page;
use self::workers::Workers;
use self::writer::{Change, Ticket};
use crate::cipher::{Cipher, EncryptionKey};
use crate::item_rules::ItemRules;

/// Keeps threads and a store's items in a SQLite file. Clones share its connections.
///
/// Any number of checkpointers, in any number of processes on one machine, can use the same file. It must be
/// on a local disk. A commit that has returned survives the death of the process, and with
/// [`survive_power_loss`](SqliteBuilder::survive_power_loss) that of the machine.
///
/// While it is open, `FILE-wal`, `FILE-shm` and a lock file `FILE-owner-…` lie beside the database. Leave them
/// there: the first holds the newest commits, even after a crash.
///
/// ```
/// use graph_checkpoint::Sqlite;
/// use graph_core::Checkpointer;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("runs.db");
/// let sqlite = Sqlite::open(&path).await?;
/// assert!(sqlite.threads(None, 10).await?.is_empty());
/// sqlite.close().await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Sqlite(Arc<Workers>, ItemRules);

impl Sqlite {
    /// Opens the database at `path`, creating it if the file is missing or empty.
    ///
    /// Fails as [`SqliteBuilder::open`] does.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder(path).open().await
    }

    /// Options for opening the database at `path`.
    pub fn builder(path: impl AsRef<Path>) -> SqliteBuilder {
        SqliteBuilder::new(path.as_ref())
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

    /// Encrypts the database at `path` with the key `new` in place of `old`. `None` stands for no encryption.
    ///
    /// It rewrites all content in one transaction. If it is cut off, the database opens with one of the two keys, and
    /// calling it again finishes the work. Stop the other users first: they fail until they open it with `new`.
    pub async fn change_key(
        path: impl AsRef<Path>,
        old: Option<EncryptionKey>,
        new: Option<EncryptionKey>,
    ) -> Result<()> {
        let options = SqliteBuilder { cipher: Cipher(old), checks_key: false, ..Self::builder(path) };
        let sqlite = options.must_exist(true).open().await?;
        let changed = sqlite.0.on_writer(move |writer| keys::change(writer, &Cipher(new))).await;
        changed.and(sqlite.close().await)
    }

    /// Finishes the calls already started, gives up all claims and closes the database, for every clone.
    ///
    /// If nobody else has the database open, it is one file afterwards. Later calls fail with
    /// [`Storage`](graph_core::ErrorKind::Storage), except `close` itself. Dropping the last clone and the last
    /// claim closes it too, in the background.
    pub async fn close(&self) -> Result<()> {
        self.0.close().await
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sqlite").field(&self.0.path()).finish()
    }
}

#[async_trait]
impl Checkpointer for Sqlite {
    async fn claim(&self, thread: &ThreadId, take_over: bool) -> Result<Box<dyn Claim>> {
        // Made first, so that the thread is given up again if this future is dropped halfway.
        let claim = SqliteClaim { ticket: self.0.ticket(thread)?, workers: self.0.clone() };
        self.0.write(&claim.ticket, Change::Claim { take_over }).await?;
        Ok(Box::new(claim))
    }

    async fn is_claimed(&self, thread: &ThreadId) -> Result<bool> {
        self.0.is_claimed(thread).await
    }

    async fn thread(&self, thread: &ThreadId) -> Result<Option<ThreadRecord>> {
        let thread = thread.clone();
        self.0.read(move |reader| reader.thread(&thread)).await
    }

    async fn threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Vec<ThreadRecord>> {
        let after = after.cloned();
        self.0.read(move |reader| reader.threads(after.as_ref(), limit)).await
    }

    async fn sound_threads(&self, after: Option<&ThreadId>, limit: usize) -> Result<Listed> {
        let after = after.cloned();
        self.0.read(move |reader| reader.sound_threads(after.as_ref(), limit)).await
    }

    async fn runs(&self, thread: &ThreadId) -> Result<Vec<RunRecord>> {
        let thread = thread.clone();
        self.0.read(move |reader| reader.runs(&thread)).await
    }

    async fn runs_from(&self, thread: &ThreadId, first: u64) -> Result<Vec<RunRecord>> {
        let thread = thread.clone();
        self.0.read(move |reader| reader.runs_from(&thread, first)).await
    }

    async fn namespaces(&self, thread: &ThreadId) -> Result<Vec<Namespace>> {
        let thread = thread.clone();
        self.0.read(move |reader| reader.namespaces(&thread)).await
    }

    async fn entries(&self, thread: &ThreadId, scan: Scan) -> Result<Vec<Entry>> {
        let (thread, page) = (thread.clone(), Page::for_scan(&scan));
        self.0.scan(move |reader| reader.entries(&thread, &scan, page)).await.map(Page::into_entries)
    }

    async fn shape(&self, digest: &str) -> Result<Option<Shape>> {
        let digest = digest.to_owned();
        self.0.read(move |reader| reader.shape(&digest)).await
    }

    async fn create(&self, record: &ThreadRecord) -> Result<bool> {
        let create = Change::Create { record: Box::new(record.clone()), is_new: Cell::default() };
        let created = self.0.write(&self.0.ticket(&record.id)?, create).await?;
        Ok(matches!(created, Change::Create { is_new, .. } if is_new.get()))
    }

    async fn merge_metadata(&self, thread: &ThreadId, metadata: Metadata) -> Result<Option<ThreadRecord>> {
        let thread = thread.clone();
        let merged = self.0.transaction(move |database| {
            let Some(mut record) = rows::stored_thread(database, &thread)? else { return Ok(None) };
            record.label(metadata);
            rows::put_thread(database, &record).map(|()| Some(record))
        });
        merged.await
    }

    fn as_store(&self) -> Option<&dyn graph_core::Store> {
        Some(self)
    }

    fn as_wait_store(&self) -> Option<&dyn WaitStore> {
        Some(self)
    }

    /// An encrypted database has none: even hashes of words would give a text away, by how often each occurs.
    fn as_word_index(&self) -> Option<&dyn WordIndex> {
        if self.0.is_encrypted { None } else { Some(self) }
    }

    async fn compact(&self) -> Result<u64> {
        self.sweep_items().await?;
        self.0.on_writer(upkeep::compact).await
    }

    async fn verify(&self) -> Result<Vec<Damage>> {
        self.0.read(upkeep::verify).await
    }
}

struct SqliteClaim {
    workers: Arc<Workers>,
    ticket: Ticket,
}

impl Claim for SqliteClaim {
    // Without `async_trait`, whose future would keep room for the batch as well.
    fn commit<'a: 'f, 'f>(&'a self, batch: Batch) -> Pin<Box<dyn Future<Output = Result<()>> + Send + 'f>>
    where
        Self: 'f,
    {
        let change = Change::Commit(Box::new(batch));
        Box::pin(async move { self.workers.write(&self.ticket, change).await.map(drop) })
    }
}

impl Drop for SqliteClaim {
    fn drop(&mut self) {
        self.workers.release(&self.ticket);
    }
}
