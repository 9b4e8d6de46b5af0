//! What only the SQLite checkpointer promises.

mod bad_files;
mod decay;
mod encryption;
mod items;
mod lifecycle;
mod log;
mod processes;
mod sharing;
mod upgrades;
mod words;

use std::fs;
use std::path::{Path, PathBuf};

use graph_checkpoint::Sqlite;
use graph_core::storage::{Batch, Claim, Entry, EntryKind, Scan};
use graph_core::{Checkpointer, Error, ErrorKind, Namespace, Result, ThreadId, ThreadRecord};
use tempfile::TempDir;

/// A new folder, and the path of a database in it.
fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    (folder, path)
}

fn files(folder: &TempDir) -> Vec<String> {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = files.collect();
    names.sort();
    names
}

/// Of the database and its log. Another process reads them, since closing a file would drop this one's locks on it.
fn bytes(folder: &TempDir) -> Vec<u8> {
    let files = files(folder).into_iter().filter(|name| name == "runs.db" || name == "runs.db-wal");
    std::process::Command::new("cat").args(files).current_dir(folder).output().unwrap().stdout
}

fn thread() -> ThreadId {
    "t".into()
}

fn step(seq: u64) -> Batch {
    let mut batch = Batch::default();
    let body = format!(r#"{{"text":"{}"}}"#, "x".repeat(1239));
    batch.entries.push((Namespace::root(), Entry::new(seq, EntryKind::Note, body)));
    batch
}

/// Makes a thread with entries `0..steps`, and keeps the claim.
async fn write(sqlite: &Sqlite, thread: &ThreadId, steps: u64) -> Box<dyn Claim> {
    let claim = sqlite.claim(thread, false).await.unwrap();
    for seq in 0..steps {
        let mut batch = step(seq);
        batch.thread = (seq == 0).then(|| ThreadRecord::new(thread, "graph"));
        claim.commit(batch).await.unwrap();
    }
    claim
}

/// Leaves a closed database with one thread at `path`.
async fn saved(path: &Path, steps: u64) {
    let sqlite = Sqlite::open(path).await.unwrap();
    write(&sqlite, &thread(), steps).await;
    sqlite.close().await.unwrap();
}

async fn count(sqlite: &Sqlite, thread: &ThreadId) -> Result<usize> {
    let entries = sqlite.entries(thread, Scan::new(&Namespace::root())).await?;
    Ok(entries.iter().filter(|entry| entry.is_intact()).count())
}

fn run_sql(path: &Path, sql: &str) {
    rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
}

#[track_caller]
fn expect_error<T>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = result.err().expect("an error");
    assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
    error
}
