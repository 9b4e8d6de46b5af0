//! Worker processes, and what a finished thread must look like.

use std::collections::BTreeMap;
use std::io::{BufRead as _, BufReader, Lines};
pub(super) use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

pub(super) use deepgraph_tests::workloads::Workload;
pub(super) use graph_checkpoint::{Memory, Sqlite};
pub(super) use graph_core::*;
pub(super) use serde_json::{Value, json};
use tempfile::TempDir;

pub(super) use crate::engine::support::{fails, stored, thread_in};

pub(super) const WORKER: &str = env!("CARGO_BIN_EXE_graph-worker");

pub(super) fn scratch() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.db");
    (folder, path)
}

/// A `graph-worker`, which is killed if it is dropped.
pub(super) struct Worker {
    pub child: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// What it has printed so far.
    pub lines: Vec<String>,
}

impl Worker {
    pub(super) fn start(job: impl serde::Serialize, path: &Path, thread: &str) -> Self {
        Self::start_by(Command::new(WORKER), job, path, thread)
    }

    pub(super) fn start_by(
        mut command: Command,
        job: impl serde::Serialize,
        path: &Path,
        thread: &str,
    ) -> Self {
        command.arg(json!(job).as_str().unwrap()).arg(path).arg(thread);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output, lines: Vec::new() }
    }

    /// Reads on to the next line that starts so. False if the output ends first.
    pub(super) fn reaches(&mut self, start: &str) -> bool {
        self.output.by_ref().map(Result::unwrap).any(|line| {
            self.lines.push(line);
            self.lines.last().unwrap().starts_with(start)
        })
    }

    /// Ends its input, and reads all the rest of its output.
    pub(super) fn wait(&mut self) -> ExitStatus {
        self.child.stdin.take();
        self.lines.extend(self.output.by_ref().map(Result::unwrap));
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub(super) fn succeeds(&mut self) -> &Self {
        assert!(self.wait().success(), "{:?}", self.lines.last());
        self
    }

    /// Asserts that it ends with an error that has all these parts, and not by a panic or a signal.
    #[track_caller]
    pub(super) fn fails(&mut self, parts: &[&str]) {
        assert_eq!(self.wait().code(), Some(1), "{:?}", self.lines.last());
        let last = self.lines.last().unwrap();
        assert!(parts.iter().all(|part| last.contains(part)), "{parts:?} are not all in: {last}");
    }

    /// The key of each piece of work that it started.
    pub(super) fn tasks(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().filter_map(|line| line.strip_prefix("task "))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// What must not depend on where a run was stopped.
#[derive(Debug, PartialEq)]
pub(crate) struct Ending {
    pub values: BTreeMap<Text, Value>,
    steps: Vec<(i64, Vec<Text>, Vec<Text>)>,
    nested_graphs: usize,
    status: Status,
}

pub(crate) async fn ending_in(archive: &Archive, thread: &str) -> Result<Ending> {
    let history = archive.history(thread, &Namespace::root()).await?;
    Ok(Ending {
        values: archive.state(thread).await?.state.values,
        steps: history.into_iter().map(|saved| (saved.step, saved.ran, saved.next)).collect(),
        nested_graphs: archive.nested(thread).await?.len(),
        status: archive.thread(thread).await?.map_or(Status::Abandoned, |record| record.status),
    })
}

/// How the thread ended, in a file that must pass `check`.
pub(super) async fn ending(path: &Path, thread: &str) -> Ending {
    let sqlite = Sqlite::builder(path).read_only(true).open().await.unwrap();
    assert_sound(&sqlite).await;
    let ending = ending_in(&Archive::new(sqlite.clone()), thread).await.unwrap();
    sqlite.close().await.unwrap();
    ending
}

/// How the thread `t` ends if nothing disturbs it.
pub(super) async fn unbroken(workload: Workload) -> Ending {
    let memory = Memory::new();
    workload.finish(memory.clone(), "t").await.unwrap();
    ending_in(&Archive::new(memory), "t").await.unwrap()
}

pub(super) async fn assert_sound(sqlite: &Sqlite) {
    let checked = Archive::new(sqlite.clone()).check().await.unwrap();
    assert!(checked.is_sound(), "{:?}", checked.damage);
}
