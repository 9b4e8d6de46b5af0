//! Threads with what format 2 added: answers bound to their questions, and store reads by reference. Users have such
//! databases and exports, so the fixtures are never written again.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use graph_checkpoint::Memory;
use graph_core::housekeeping::ExportedThread;
use graph_core::*;
use serde_json::json;

const EXPORT: &str = "export-2.jsonl";
/// When the fixtures were written. Work logs its time, so the log shows what was done again.
const THEN: &str = "then";
const NOW: &str = "now";

pub(crate) trait Database: Checkpointer + Store + Clone {}

impl<D: Checkpointer + Store + Clone> Database for D {}

pub(crate) fn fixture(name: &str) -> PathBuf {
    [&env::var("CARGO_MANIFEST_DIR").unwrap(), "tests", "fixtures", name].iter().collect()
}

#[derive(Clone, Default, State)]
struct Letter {
    counter: Text,
    tone: Text,
    #[reducer(append)]
    log: List<Text>,
}

async fn count(store: &(impl Store + ?Sized), counter: &str) -> Result<u64> {
    Ok(store.get(&["counters"], counter).await?.and_then(|item| item.value.as_u64()).unwrap_or(0))
}

async fn send(letter: Arc<Letter>, context: Context, time: &str) -> NodeResult<LetterUpdate> {
    let store = context.store()?;
    let read = count(&*store, &letter.counter).await?;
    store.put(&["counters"], &letter.counter, json!(read + 1)).await?;
    let paid = context.once("pay", |_| async { Ok(format!("paid {time}")) }).await?;
    let answer: String = context.interrupt(format!("send it {}?", letter.tone))?;
    if answer == "flaky" && time == THEN {
        return Err(NodeError::msg("no line"));
    }
    Ok(Letter::update().log([format!("read {read}"), paid, answer]))
}

fn graph(time: &'static str, database: &impl Database) -> Result<Graph<Letter>> {
    let draft = StateGraph::<Letter>::new()
        .node("write", move |_, _| async move { Ok(Letter::update().log([format!("wrote {time}")])) })
        .edge(START, "write")
        .compile()?;
    let graph = StateGraph::<Letter>::new()
        .subgraph("draft", &draft)
        .node("send", move |letter, context| send(letter, context, time))
        .edge(START, "draft")
        .edge("draft", "send");
    Ok(graph.compile()?.with_checkpointer(database.clone()).with_store(database.clone()))
}

/// `done` has had two inputs, `changed` was asked again after an edit, and `failed` failed after its answer.
pub(crate) async fn write(database: &impl Database) -> Result<()> {
    let graph = graph(THEN, database)?;
    for id in ["done", "changed", "failed"] {
        database.put(&["counters"], id, json!(10)).await?;
        graph.thread(id).run(Letter::update().counter(id).tone("politely")).await?;
    }
    graph.thread("done").answer("yes").await?;
    graph.thread("done").run(Letter::update()).await?;
    graph.thread("done").answer("again").await?;
    let changed = wire::JsonGraph::from(graph.clone()).thread("changed");
    let start = wire::Start::new().answer(json!("yes")).update(json!({ "tone": "rudely" }));
    changed.run(changed.prepare(start).await?).await?;
    assert!(graph.thread("failed").answer("flaky").await.is_err());
    Ok(())
}

/// Checks, replays, resumes and forks what [`write`] left.
pub(crate) async fn verify(database: &impl Database) -> Result<()> {
    let checked = Archive::new(database.clone()).check().await?;
    assert_eq!((checked.threads, checked.damage), (3, vec![]));
    for id in ["done", "changed", "failed"] {
        assert!(!graph(THEN, database)?.thread(id).replay().assert_same().await.compared_nothing(), "{id}");
    }

    let graph = graph(NOW, database)?;
    let (changed, failed, done) = (graph.thread("changed"), graph.thread("failed"), graph.thread("done"));
    assert_eq!(changed.state().await?.interrupts[0].question::<String>()?, "send it rudely?");
    assert_eq!(changed.answer("no").await?.state.log, ["wrote then", "read 10", "paid then", "no"]);
    assert_eq!(failed.resume().await?.state.log, ["wrote then", "read 10", "paid then", "flaky"]);
    for (counter, expected) in [("done", 12), ("changed", 11), ("failed", 11)] {
        assert_eq!(count(database, counter).await?, expected, "{counter}");
    }

    let history = done.history().await?;
    let at = &history.iter().rfind(|checkpoint| checkpoint.next == ["send"]).unwrap().id;
    done.fork(at, Letter::update()).to_thread("fork").await?;
    graph.thread("fork").resume().await?;
    assert_eq!(
        graph.thread("fork").answer("ok").await?.state.log,
        ["wrote then", "read 12", "paid now", "ok"]
    );
    Ok(())
}

async fn exported(archive: &Archive, thread: &str) -> Result<String> {
    let mut bytes = Vec::new();
    archive.export(thread).await?.write_to(&mut bytes).await?;
    Ok(String::from_utf8(bytes).unwrap())
}

#[tokio::test]
#[ignore = "shows how the fixture was made, and writes it only if it is missing"]
async fn write_the_export() -> Result<()> {
    let memory = Memory::new();
    write(&memory).await?;
    if !fixture(EXPORT).exists() {
        fs::write(fixture(EXPORT), exported(&Archive::new(memory), "changed").await?).unwrap();
    }
    Ok(())
}

#[tokio::test]
async fn the_export_is_read_whole_and_resumed_without_the_store_that_it_read() -> Result<()> {
    let (text, memory) = (fs::read_to_string(fixture(EXPORT)).unwrap(), Memory::new());
    for form in ["keys", "graphs_ended", "carried", "changed", "lost_answers"] {
        assert!(text.contains(&format!(r#"\"{form}\""#)), "{form}");
    }
    let archive = Archive::new(memory.clone());
    archive.import(ExportedThread::read(text.as_bytes())?).await?;
    let again = exported(&archive, "changed").await?;
    let (old, new) = (Vec::from_iter(text.lines()), Vec::from_iter(again.lines()));
    // The last line's checksum covers the first, which names the format.
    assert_eq!(new[1..new.len() - 1], old[1..old.len() - 1]);

    let thread = graph(NOW, &memory)?.thread("changed");
    assert!(
        thread.answer("no").await?.is_paused(),
        "the item that it had read is not here, so it asks again"
    );
    assert_eq!(thread.answer("no").await?.state.log, ["wrote then", "read 0", "paid then", "no"]);
    Ok(())
}

#[cfg(feature = "sqlite")]
mod sqlite {
    use graph_checkpoint::Sqlite;

    use super::*;

    const FILE: &str = "sqlite-2.db";

    #[tokio::test]
    #[ignore = "shows how the fixture was made, and writes it only if it is missing"]
    async fn write_the_file() -> Result<()> {
        if fixture(FILE).exists() {
            return Ok(());
        }
        let sqlite = Sqlite::open(fixture(FILE)).await?;
        write(&sqlite).await?;
        sqlite.compact().await?;
        sqlite.close().await
    }

    #[tokio::test]
    async fn the_file_is_replayed_resumed_and_forked() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE);
        fs::write(&path, fs::read(fixture(FILE)).unwrap()).unwrap();
        verify(&Sqlite::open(path).await?).await
    }
}
