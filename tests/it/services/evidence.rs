//! What the runs of `errand` left in the trace and in the database.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use deepgraph_tests::workloads::errand::{self, Errand, LAST, hold_file};
use graph_checkpoint::{Memory, Postgres};
use graph_core::storage::{Entry, Scan};
use graph_core::{Archive, Checkpointer, Namespace, RunRecord, ThreadId, ThreadRecord};
use serde_json::{Value, json};

use super::pool::{Pool, Process};
use crate::durability::support::{Ending, ending_in};

/// The body of a request for a run.
pub(super) fn errand(name: &str, rounds: i32) -> Value {
    json!({ "assistant_id": "errand", "input": { "name": name, "rounds": rounds } })
}

/// From its path, or a run's.
pub(super) fn thread_of(run: &str) -> &str {
    run.split('/').nth(2).unwrap()
}

/// A line of the trace.
#[derive(Debug)]
pub(super) struct Line {
    pub is_start: bool,
    pub thread: String,
    pub key: String,
    pub mark: String,
}

impl Line {
    pub(super) fn process(&self) -> u32 {
        process_of(&self.mark)
    }
}

pub(super) fn process_of(mark: &str) -> u32 {
    mark.split_once('.').unwrap().0.parse().unwrap()
}

fn read_trace(file: &Path) -> Vec<Line> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    let whole_lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let parse = |line: &str| {
        let [event, thread, key, mark] =
            line.split(' ').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap();
        Line { is_start: event == "start", thread, key, mark }
    };
    whole_lines.map(parse).collect()
}

/// Keeps a worker from finishing any run, until it is dropped.
pub(super) struct Hold(PathBuf);

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Pool {
    pub(super) fn trace(&self) -> Vec<Line> {
        read_trace(&self.trace_file())
    }

    /// How many pieces of work have ended.
    pub(super) fn progress(&self) -> usize {
        std::fs::read_to_string(self.trace_file()).unwrap_or_default().matches("end ").count()
    }

    pub(super) fn hold(&self, worker: &Process) -> Hold {
        let file = hold_file(&self.trace_file(), worker.id());
        std::fs::write(&file, "").unwrap();
        Hold(file)
    }

    /// The threads in which a worker has begun any work whose key ends so.
    pub(super) fn reached(&self, worker: &Process, ending: &str) -> BTreeSet<String> {
        let lines = self.trace().into_iter();
        lines
            .filter(|line| line.process() == worker.id() && line.key.ends_with(ending))
            .map(|line| line.thread)
            .collect()
    }

    pub(super) fn held(&self, worker: &Process) -> usize {
        self.reached(worker, LAST).len()
    }

    pub(super) async fn database(&self) -> Postgres {
        Postgres::builder(self.url()).read_only(true).connect().await.unwrap()
    }
}

/// All that is stored of a thread.
#[derive(Debug, PartialEq)]
pub(super) struct Stored {
    record: Option<ThreadRecord>,
    runs: Vec<RunRecord>,
    entries: Vec<(Namespace, Entry)>,
}

impl Stored {
    pub(super) async fn read(database: &Postgres, thread: &str) -> Self {
        let (thread, mut entries) = (ThreadId::from(thread), Vec::new());
        for namespace in database.namespaces(&thread).await.unwrap() {
            let log = database.entries(&thread, Scan::new(&namespace)).await.unwrap();
            entries.extend(log.into_iter().map(|entry| (namespace.clone(), entry)));
        }
        Self {
            record: database.thread(&thread).await.unwrap(),
            runs: database.runs(&thread).await.unwrap(),
            entries,
        }
    }

    /// The key and mark of each result that any entry has.
    pub(super) fn results(&self) -> BTreeSet<(String, String)> {
        let results = self.entries.iter().flat_map(|(_, entry)| entry.body.split("done:").skip(1));
        let results = results.filter_map(|rest| rest.split_once(';')?.0.split_once('@'));
        results.map(|(key, mark)| (key.to_owned(), mark.to_owned())).collect()
    }
}

/// How a thread ends if nothing disturbs it.
pub(super) struct Unbroken {
    ending: Ending,
    /// How many pieces of work that takes.
    pub work: usize,
}

impl Unbroken {
    /// After a run for each of these names.
    pub(super) async fn new(names: &[&str], rounds: i32) -> Self {
        let (folder, memory) = (tempfile::tempdir().unwrap(), Memory::new());
        let file = folder.path().join("trace");
        let thread = errand::build(file.clone()).unwrap().with_checkpointer(memory.clone()).thread("t");
        for name in names {
            thread.run(Errand::update().name(*name).rounds(rounds)).await.unwrap();
        }
        Self { ending: unmarked(&Archive::new(memory), "t").await, work: read_trace(&file).len() / 2 }
    }

    /// Asserts that the threads of these paths ended so too, and that no work began again once it was saved.
    ///
    /// Entries are never removed. So work that ran after it was saved shows as a second saved try, or as a try
    /// that began after the saved one.
    pub(super) async fn assert_matches(&self, pool: &Pool, trace: Vec<Line>, paths: &[String]) {
        let database = pool.database().await;
        let (archive, mut last_tries) =
            (Archive::new(database.clone()), BTreeMap::<_, BTreeMap<_, _>>::new());
        for line in trace.into_iter().filter(|line| line.is_start) {
            last_tries.entry(line.thread).or_default().insert(line.key, line.mark);
        }
        for thread in paths.iter().map(|path| thread_of(path)) {
            assert_eq!(unmarked(&archive, thread).await, self.ending, "{thread}");
            let saved = Stored::read(&database, thread).await.results();
            assert_eq!(saved, last_tries[thread].clone().into_iter().collect(), "{thread}");
            assert_eq!(saved.len(), self.work);
        }
        let checked = archive.check().await.unwrap();
        assert!(checked.is_sound(), "{:?}", checked.damage);
        database.close().await.unwrap();
    }
}

async fn unmarked(archive: &Archive, thread: &str) -> Ending {
    let mut ending = ending_in(archive, thread).await.unwrap();
    for result in ending.values.get_mut("log").unwrap().as_array_mut().unwrap() {
        *result = result.as_str().unwrap().split_once('@').unwrap().0.into();
    }
    ending
}
