//! What a thread keeps of a node's calls of the store.

use graph_checkpoint::Sqlite;
use graph_core::housekeeping::Keep;
use graph_core::store::{Expect, Item, Listing, Search};
use serde_json::Value;

use super::support::*;

fn thread_on<D: Checkpointer + Store + Clone>(database: &D, graph: StateGraph<Doc>) -> Thread<Doc> {
    graph.compile().unwrap().with_checkpointer(database.clone()).with_store(database.clone()).thread("t")
}

async fn value(store: &(impl Store + ?Sized), key: &str) -> Result<Value> {
    Ok(store.get(&["n"], key).await?.map(|item| item.value).unwrap_or_default())
}

async fn add_one(context: &Context) -> NodeResult<()> {
    let store = context.store()?;
    let count = value(&*store, "count").await?.as_u64().unwrap_or(0);
    Ok(store.put(&["n"], "count", json!(count + 1)).await?)
}

/// Logs the note as it read it before its question.
fn sends_note() -> StateGraph<Doc> {
    only(Node::new("n", |_, context: Context| async move {
        let note = value(&*context.store()?, "note").await?.to_string();
        context.interrupt::<bool>("Send it?")?;
        Ok(Doc::update().log([note]))
    }))
}

async fn export(sqlite: &Sqlite) -> Result<String> {
    let mut text = Vec::new();
    Archive::new(sqlite.clone()).export("t").await?.write_to(&mut text).await?;
    Ok(String::from_utf8(text).unwrap())
}

fn is_on_disk(folder: &tempfile::TempDir, text: &str) -> bool {
    let mut files =
        std::fs::read_dir(folder).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    files.any(|bytes| String::from_utf8_lossy(&bytes).contains(text))
}

#[tokio::test]
async fn a_resume_and_a_replay_see_what_the_node_saw() -> Result<()> {
    let memory = Memory::new();
    let thread = thread_on(&memory, around(sends_note()));
    memory.put(&["n"], "note", json!(1)).await?;
    thread.run(Doc::update()).await?;
    memory.put(&["n"], "note", json!(2)).await?;
    assert_eq!(thread.answer(true).await?.state.log, ["before", "1", "after"]);
    thread.replay().assert_same().await;
    Ok(())
}

#[tokio::test]
async fn an_item_that_is_deleted_during_the_pause_has_the_question_asked_again() -> Result<()> {
    let memory = Memory::new();
    let thread = thread_on(&memory, sends_note());
    memory.put(&["n"], "note", json!(1)).await?;
    thread.run(Doc::update()).await?;
    memory.delete(&["n"], "note").await?;
    memory.put(&["n"], "note", json!(2)).await?;
    let again = thread.answer(true).await?;
    assert!(again.is_paused() && format!("{:?}", again.interrupts).contains("deleted"), "{again:?}");
    assert_eq!(thread.answer(true).await?.state.log, ["2"]);
    thread.replay().assert_same().await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_counter_goes_up_once_however_its_task_is_cut_short() -> Result<()> {
    for how in ["pause", "retry", "failure", "crash"] {
        for place in ["node", "work", "compare"] {
            let counts = Node::new("n", move |_: Arc<Doc>, context: Context| async move {
                let work = async {
                    let store = context.store()?;
                    if place == "compare" {
                        let old = store.get(&["n"], "count").await?;
                        let count = old.as_ref().and_then(|old| old.value.as_u64()).unwrap_or(0);
                        let version = old.map(|old| old.version);
                        assert!(store.compare_and_put(&["n"], "count", version, json!(count + 1)).await?);
                    } else {
                        add_one(&context).await?;
                    }
                    match (how, mark("try")) {
                        ("pause", _) => context.interrupt::<()>("?"),
                        ("crash", 1) => std::future::pending().await,
                        (_, 1) => Err("not yet".into()),
                        _ => Ok(()),
                    }
                };
                if place == "work" { context.record("tool", |_| work).await } else { work.await }
            });
            let memory = Memory::new();
            memory.put(&["n"], "count", json!(10)).await?;
            let thread =
                thread_on(&memory, only(counts.retry(Retry::attempts(1 + u32::from(how == "retry")))));
            ran();
            drop(tokio::time::timeout(60 * SECOND, thread.run(Doc::update())).await);
            let end = if how == "pause" { thread.answer(()) } else { thread.resume() };
            assert_eq!(end.await?.status, Status::Done);
            assert_eq!(mark("try"), 3, "it has run twice");
            assert_eq!(value(&memory, "count").await?, 11, "{how} in {place}");
            thread.replay().assert_same().await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_write_is_not_repeated_over_a_later_one() -> Result<()> {
    let memory = Memory::new();
    let graph = only(Node::new("n", |_: Arc<Doc>, context: Context| async move {
        add_one(&context).await?;
        context.interrupt::<()>("?")
    }));
    let thread = thread_on(&memory, graph);
    thread.run(Doc::update()).await?;
    memory.put(&["n"], "count", json!(50)).await?;
    thread.answer(()).await?;
    assert_eq!(value(&memory, "count").await?, 50);
    Ok(())
}

#[tokio::test]
async fn after_a_failure_what_the_node_only_read_is_read_again() -> Result<()> {
    let memory = Memory::new();
    let graph = only(Node::new("n", |_: Arc<Doc>, context: Context| async move {
        let is_open = value(&*context.store()?, "open").await? == true;
        add_one(&context).await?;
        if is_open { Ok(()) } else { Err(NodeError::msg("closed")) }
    }));
    let thread = thread_on(&memory, graph);
    fails(thread.run(Doc::update()).await, ErrorKind::Node, &["closed"]);
    memory.put(&["n"], "open", json!(true)).await?;
    thread.resume().await?;
    assert_eq!(value(&memory, "count").await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_deleted_item_is_gone_and_a_replay_says_which_step_it_cannot_check() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = Sqlite::open(folder.path().join("x.db")).await?;
    let graph = |last: Node<Doc>| {
        let reads = Node::new("read", |_: Arc<Doc>, context: Context| async move {
            context.store()?.get(&["n"], "CANARY-key").await?;
            Ok(context.store()?.search(Search::all()).await.map(drop)?)
        });
        chain([("read", reads), ("z", last)])
    };
    let thread = thread_on(&sqlite, graph(node("z")));
    for value in ["CANARY-1", "CANARY-2"] {
        sqlite.put(&["n"], "CANARY-key", json!(value)).await?;
        thread.run(Doc::update()).await?;
    }
    assert!(!export(&sqlite).await?.contains("CANARY"));
    thread.replay().assert_same().await;

    sqlite.delete(&["n"], "CANARY-key").await?;
    Archive::new(sqlite.clone()).compact().await?;
    assert!(!is_on_disk(&folder, "CANARY"));
    let replayed = thread.replay().await?;
    let unchecked = replayed.difference.unwrap();
    assert_eq!((json!(unchecked.kind), unchecked.step), (json!("unchecked"), 1));
    assert!(unchecked.what.contains("cannot be checked") && replayed.is_done, "{unchecked}");

    let changed = thread_on(&sqlite, graph(Node::new("z", |_: Arc<Doc>, _| async { Ok(()) })));
    assert_eq!(changed.replay().await?.difference.unwrap().kind, replay::DifferenceKind::Write);
    Ok(())
}

#[tokio::test]
async fn a_replaced_value_goes_with_the_last_thread_that_read_it() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = Sqlite::open(folder.path().join("x.db")).await?;
    let graph = sends_note().compile()?.with_checkpointer(sqlite.clone()).with_store(sqlite.clone());
    sqlite.put(&["n"], "note", json!("CANARY")).await?;
    for id in ["a", "b"] {
        graph.thread(id).run(Doc::update()).await?;
    }
    sqlite.put(&["n"], "note", json!("new")).await?;
    let archive = Archive::new(sqlite.clone());
    archive.delete("a").await?;
    assert_eq!(graph.thread("b").answer(true).await?.state.log, ["\"CANARY\""]);
    archive.delete("b").await?;
    archive.compact().await?;
    assert!(!is_on_disk(&folder, "CANARY"));
    Ok(())
}

#[tokio::test]
async fn a_replaced_value_goes_with_the_steps_that_read_it() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let sqlite = Sqlite::open(folder.path().join("x.db")).await?;
    let thread = thread_on(&sqlite, sends_note());
    sqlite.put(&["n"], "note", json!("CANARY")).await?;
    let first = sqlite.get(&["n"], "note").await?.unwrap().version;
    thread.run(Doc::update()).await?;
    thread.answer(true).await?;
    thread.run(Doc::update()).await?;
    sqlite.put(&["n"], "note", json!("second")).await?;
    let archive = Archive::new(sqlite.clone());
    archive.prune(Keep::last(1)).await?;
    assert_eq!(sqlite.kept(&[first]).await?.len(), 1, "the paused step has read it");
    assert_eq!(thread.answer(true).await?.state.log, ["\"CANARY\"", "\"CANARY\""]);

    archive.prune(Keep::last(1)).await?;
    assert!(sqlite.kept(&[first]).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_fork_keeps_what_it_has_read_when_its_original_is_deleted() -> Result<()> {
    let inner = chain([("x", node("x")), ("y", node("y"))]).compile()?;
    let nested = inner.clone();
    let counts = Node::new("n", move |_: Arc<Doc>, context: Context| {
        let nested = nested.clone();
        async move {
            add_one(&context).await?;
            context.run(&nested, Doc::update()).await.map(drop)
        }
    });
    let memory = Memory::new();
    let graph = only(counts).compile()?.with_checkpointer(memory.clone()).with_store(memory.clone());
    memory.put(&["n"], "count", json!(10)).await?;
    let thread = graph.thread("t");
    thread.run(Doc::update()).await?;
    let inside = thread.inside(&inner, &thread.nested().await?[0]);
    let at = inside.history().await?.into_iter().find(|checkpoint| checkpoint.next == ["y"]).unwrap().id;
    inside.fork(&at, Doc::update()).to_thread("new").await?;
    Archive::new(memory.clone()).delete("t").await?;
    graph.thread("new").resume().await?;
    assert_eq!(value(&memory, "count").await?, 11);
    Ok(())
}

#[tokio::test]
async fn after_a_write_with_a_new_value_the_item_is_read_and_written_anew() -> Result<()> {
    let memory = Memory::new();
    let graph = only(Node::new("n", |_: Arc<Doc>, context: Context| async move {
        let (store, attempt) = (context.store()?, mark("try"));
        store.put(&["n"], "status", json!(attempt)).await?;
        assert_eq!(value(&*store, "status").await?, json!(attempt));
        store.put(&["n"], "status", json!("done")).await?;
        context.interrupt::<()>("?")
    }));
    let thread = thread_on(&memory, graph);
    thread.run(Doc::update()).await?;
    assert_eq!(thread.answer(()).await?.status, Status::Done);
    assert_eq!(value(&memory, "status").await?, "done");
    Ok(())
}

#[tokio::test]
async fn a_read_adds_under_a_hundred_bytes_for_each_item() -> Result<()> {
    read_vectors(64).await
}

#[tokio::test]
#[ignore = "slow without optimization"]
async fn so_does_a_read_of_embeddings() -> Result<()> {
    read_vectors(1536).await
}

async fn read_vectors(length: usize) -> Result<()> {
    let key = |n: usize| format!("a key that is as long as a sentence, and has the number {n}");
    let folder = tempfile::tempdir().unwrap();
    let sqlite = Sqlite::open(folder.path().join("x.db")).await?;
    for n in 0..500 {
        let vector: Vec<_> = (0..length).map(|at| (n * at % 9973) as f32 / 9973.0).collect();
        sqlite.put(&["n"], &key(n), json!({ "text": "likes tea", "vector": vector })).await?;
    }
    let graph = only(Node::new("n", move |doc: Arc<Doc>, context: Context| async move {
        let store = context.store()?;
        if doc.title == "search" {
            assert_eq!(store.search(Search::under(&["n"])).await?.len(), 500);
        }
        for n in (0..500).filter(|_| doc.title == "get") {
            assert!(store.get(&["n"], &key(n)).await?.is_some());
        }
        Ok(())
    }));
    let thread = thread_on(&sqlite, graph);
    thread.run(Doc::update()).await?;
    for how in ["search", "search", "get", "get"] {
        let before = export(&sqlite).await?.len();
        thread.run(Doc::update().title(how)).await?;
        let added = export(&sqlite).await?.len() - before;
        println!("{how} adds {added}");
        assert!(added < 500 * 100, "{how} adds {added}");
    }
    thread.replay().assert_same().await;
    Ok(())
}

/// A store with only the methods that every store must have.
struct Plain(Memory);

#[storage::async_trait]
impl Store for Plain {
    async fn get(&self, namespace: &[&str], key: &str) -> Result<Option<Item>> {
        self.0.get(namespace, key).await
    }

    async fn write(
        &self,
        namespace: &[&str],
        key: &str,
        value: Option<Value>,
        expect: Expect,
    ) -> Result<bool> {
        self.0.write(namespace, key, value, expect).await
    }

    async fn search(&self, search: Search) -> Result<Vec<Item>> {
        self.0.search(search).await
    }

    async fn list_namespaces(&self, listing: Listing) -> Result<Vec<Vec<String>>> {
        self.0.list_namespaces(listing).await
    }
}

#[tokio::test]
async fn a_store_that_keeps_no_versions_still_resumes_and_replays() -> Result<()> {
    let items = Memory::new();
    let graph = sends_note().compile()?.with_checkpointer(Memory::new()).with_store(Plain(items.clone()));
    items.put(&["n"], "note", json!(1)).await?;
    graph.thread("t").run(Doc::update()).await?;
    items.put(&["n"], "note", json!(2)).await?;
    assert_eq!(graph.thread("t").answer(true).await?.state.log, ["1"]);
    graph.thread("t").replay().assert_same().await;
    Ok(())
}
