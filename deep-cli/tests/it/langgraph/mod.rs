//! Imports of databases that LangGraph has written.

mod agents;
mod graphs;
mod rerun;
mod source;
mod states;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use deepgraph::langgraph::{Database, Import, Report};
use graph_checkpoint::Memory;
use tempfile::TempDir;

pub(crate) use self::graphs::assert_fan_goes_on;
pub(crate) use self::states::{assert_states, expected};

/// A file under `tests/`, unpacked if it is compressed.
pub(crate) fn fixture(path: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests").join(path);
    if path.extension().is_none_or(|ending| ending != "gz") {
        return fs::read(path).unwrap();
    }
    let output = Command::new("gzip").arg("-dc").arg(path).output().unwrap();
    assert!(output.status.success());
    output.stdout
}

fn sample(name: &str) -> Vec<u8> {
    match name {
        "more.db" | "old.db" | "stops.db" => fixture(&format!("fixtures/langgraph/{name}.gz")),
        _ => fixture(&format!("conformance/import/{name}")),
    }
}

/// A copy of a sample, alone in a folder.
struct Source {
    folder: TempDir,
}

impl Source {
    fn new(name: &str) -> Self {
        let source = Self { folder: tempfile::tempdir().unwrap() };
        fs::write(source.path(), sample(name)).unwrap();
        source
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("source.db")
    }

    fn change(&self, sql: &str) {
        rusqlite::Connection::open(self.path()).unwrap().execute_batch(sql).unwrap();
    }

    async fn import(&self) -> Import {
        Import::new(Database::open(self.path()).await.unwrap())
    }

    async fn into_memory(self) -> (Memory, Report) {
        let memory = Memory::new();
        let report = self.import().await.run(memory.clone()).await.unwrap();
        (memory, report)
    }
}
