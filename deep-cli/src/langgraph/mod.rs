//! Imports the threads and the store of a LangGraph database.
//!
//! ```no_run
//! use deepgraph::langgraph::{Database, Import};
//! use deepgraph::prelude::*;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let import = Import::new(Database::open("checkpoints.db").await?).owner_from("user_id");
//! let report = import.run(Sqlite::open("runs.db").await?).await?;
//! for problem in &report.problems {
//!     eprintln!("{:?}: {}", problem.subject, problem.message);
//! }
//! # Ok(()) }
//! ```

mod agent;
mod asked;
mod calls;
mod convert;
mod items;
mod messages;
mod options;
mod packed;
mod report;
mod row;
mod step;
mod thread;
mod values;

use std::fmt;
use std::sync::Arc;

pub use graph_checkpoint::langgraph::Database;
use graph_checkpoint::langgraph::ItemRow;
use graph_core::housekeeping::foreign::Beginning;
use graph_core::{Archive, Checkpointer, Error, ErrorKind, Result, Store, ThreadId};
use xxhash_rust::xxh3::xxh3_64;

pub use self::options::IMPORTED_FROM;
use self::options::Options;
pub use self::report::{Problem, Report, Subject};
use self::thread::ThreadImport;

/// How often a thread is read, if its file keeps changing under a reader that has no lock on it.
const ATTEMPTS: usize = 5;

/// An import of a LangGraph [`Database`], which it never changes.
///
/// It can be run again, after a kill or after LangGraph has gone on. It then writes only the threads that are missing
/// or have changed, and never replaces one that has been used here.
#[must_use = "an import does nothing until it is run"]
pub struct Import {
    source: Database,
    options: Options,
    progress: Box<dyn FnMut(u64, u64) + Send>,
    done: u64,
    total: u64,
    report: Report,
}

impl Import {
    /// An import of all that the database holds.
    pub fn new(source: Database) -> Self {
        let (options, report) = Default::default();
        Self { source, options, progress: Box::new(|_, _| ()), done: 0, total: 0, report }
    }

    /// The graph that the threads belong to here. A server then finds it by this name.
    pub fn graph(mut self, name: impl Into<String>) -> Self {
        self.options.graph = Some(name.into());
        self
    }

    /// Gives each thread to the user whose id its checkpoints have under this key of their metadata.
    pub fn owner_from(mut self, key: impl Into<String>) -> Self {
        self.options.owner_key = Some(key.into());
        self
    }

    /// Gives this user the threads and items that would have no owner otherwise.
    pub fn owner(mut self, user: impl Into<String>) -> Self {
        self.options.owner = Some(user.into());
        self
    }

    /// Gives the items whose namespace starts like `pattern` to the user that the label in the place of `{owner}` names,
    /// as in `memories.{owner}`. A `*` stands for any label. The first pattern that fits counts.
    pub fn owned_items(mut self, pattern: impl Into<String>) -> Self {
        self.options.owned_items.push(pattern.into());
        self
    }

    /// Has this channel of an agent's thread keep its name, since the agent here declares it too. Any other but
    /// `messages`, `files` and `todos` gets `langgraph.` before its name, and agents pass over it.
    pub fn keep_channel(mut self, name: impl Into<String>) -> Self {
        self.options.kept_channels.insert(name.into());
        self
    }

    /// Calls `progress` with the number of checkpoints and items that are done, and the number of all.
    pub fn on_progress(mut self, progress: impl FnMut(u64, u64) + Send + 'static) -> Self {
        self.progress = Box::new(progress);
        self
    }

    /// Writes the threads and the items to `target`.
    ///
    /// A thread or item that cannot be imported is named in the report, and the rest go on. It fails only if one of
    /// the databases does.
    pub async fn run(self, target: impl Checkpointer + Store) -> Result<Report> {
        let target = Arc::new(target);
        self.run_apart(Archive::new(target.clone()), target).await
    }

    /// As [`run`](Self::run), for a checkpointer and a store that are not one.
    pub async fn run_apart(mut self, threads: Archive, items: Arc<dyn Store>) -> Result<Report> {
        let names_owner =
            |pattern: &&String| pattern.split('.').filter(|label| *label == "{owner}").count() == 1;
        if let Some(pattern) = self.options.owned_items.iter().find(|pattern| !names_owner(pattern)) {
            let why = format!(
                "the pattern `{pattern}` must have `{{owner}}` as one label, as in `memories.{{owner}}`"
            );
            return Err(Error::new(ErrorKind::InvalidFilter, why));
        }
        self.source.begin().await?;
        self.total = self.source.size().await?;
        let others = self.source.other_tables().await?;
        if !others.is_empty() {
            self.report.notes.insert(format!("these tables are not read: {}", others.join(", ")));
        }
        self.threads(&threads).await?;
        self.items(&items).await?;
        if self.report.items + self.report.unchanged_items > 0 {
            let note = "items have the time of the import as their creation and last change, and their lifetimes \
                        start again";
            self.report.notes.insert(note.to_owned());
        }
        Ok(self.report)
    }

    async fn threads(&mut self, archive: &Archive) -> Result<()> {
        let mut last = None::<String>;
        loop {
            self.source.begin().await?;
            let page = self.source.threads(last.as_deref()).await;
            if !self.source.is_steady().await? {
                continue;
            }
            let mut page = page?;
            for id in &page {
                let id = ThreadId::from(id);
                match self.thread(archive, &id).await {
                    Err(error) if error.kind() == ErrorKind::Storage => return Err(error),
                    Err(error) => self.report.left_out(Subject::Thread(id), error.message()),
                    Ok(()) => {}
                }
                (self.progress)(self.done.min(self.total), self.total);
            }
            last = page.pop();
            if last.is_none() {
                return Ok(());
            }
        }
    }

    async fn thread(&mut self, archive: &Archive, id: &ThreadId) -> Result<()> {
        let before = self.done;
        for _ in 0..ATTEMPTS {
            self.source.begin().await?;
            let summary = self.source.summary(id.as_str()).await;
            if !self.source.is_steady().await? {
                continue;
            }
            let summary = summary?;
            self.done = before + summary.checkpoints;
            let version = format!("{:016x}", summary.digest ^ xxh3_64(self.options.of_threads().as_bytes()));
            let mut writer = match archive.begin_import(id, &summary.first, &version).await? {
                Beginning::Write(writer) => writer,
                Beginning::Unchanged => {
                    self.report.unchanged_threads += 1;
                    if let Some(record) = archive.thread(id).await? {
                        self.report.describe(&record);
                    }
                    return Ok(());
                }
                Beginning::InUse => {
                    let why =
                        "a thread with its id has been used here, and was kept; delete that one to import it";
                    return Err(Error::new(ErrorKind::ThreadExists, why));
                }
            };
            let (progress, total, mut done) = (&mut self.progress, self.total, before);
            let mut on_checkpoint = move || {
                done += 1;
                progress(done.min(total), total);
            };
            let read =
                ThreadImport::run(&mut self.source, &mut writer, &self.options, &mut on_checkpoint).await;
            match (self.source.is_steady().await?, read) {
                (true, Ok(())) => {
                    let record = writer.finish().await?;
                    self.report.threads += 1;
                    self.report.checkpoints += summary.checkpoints;
                    self.report.owned_threads += u64::from(record.owner().is_some());
                    self.report.describe(&record);
                    return Ok(());
                }
                (true, Err(error)) if error.kind() == ErrorKind::Storage => return Err(error),
                (true, Err(error)) => return writer.discard().await.and(Err(error)),
                (false, _) => writer.discard().await?,
            }
        }
        Err(Error::new(ErrorKind::Busy, "its file kept changing; run the import again"))
    }

    async fn items(&mut self, store: &Arc<dyn Store>) -> Result<()> {
        let mut last = None::<ItemRow>;
        loop {
            self.source.begin().await?;
            let page = self.source.items(last.as_ref()).await;
            if !self.source.is_steady().await? {
                continue;
            }
            let mut page = page?;
            for row in &page {
                items::import(row, store, &self.options, &mut self.report).await?;
                self.done += 1;
                (self.progress)(self.done.min(self.total), self.total);
            }
            last = page.pop();
            if last.is_none() {
                return Ok(());
            }
        }
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import")
            .field("source", &self.source)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
