//! Entries with valid checksums and senseless numbers, as an edited export can bring. None may cause a panic.

use std::sync::Arc;

use deepgraph_tests::workloads::graphs::Work;
use graph_core::storage::{Batch, Entry, EntryKind};

use super::support::*;
use crate::engine::support::entries;

/// It has a journal, a parallel step, a subgraph and a question.
fn graph() -> StateGraph<Work> {
    let child = StateGraph::<Work>::new()
        .edge(START, "ask")
        .node("ask", |_, context| async move { Ok(Work::update().log([context.interrupt::<String>("?")?])) });
    let journalled = |_: Arc<Work>, context: Context| async move {
        let text = context.once("work", |_| async { Ok("a long result, ".repeat(20)) }).await?;
        Ok(Work::update().log([text]))
    };
    StateGraph::new()
        .node("first", journalled)
        .node("beside", journalled)
        .subgraph("sub", &child.compile().unwrap())
        .edge(START, "first")
        .edge("first", "beside")
        .edge("first", "sub")
}

/// The text with each of its numbers in turn replaced by each extreme.
fn with_extremes(body: &str) -> Vec<String> {
    let starts = (1..body.len())
        .filter(|&at| body.as_bytes()[at].is_ascii_digit() && b":,[-".contains(&body.as_bytes()[at - 1]));
    let extremes = [0, 7, u32::MAX.into(), i64::MAX.cast_unsigned(), u64::MAX];
    let replaced = |at: usize| {
        let rest = body[at..].trim_start_matches(|c: char| c.is_ascii_digit());
        extremes.map(|extreme| format!("{}{extreme}{rest}", &body[..at]))
    };
    starts.flat_map(replaced).collect()
}

/// The kinds of the errors that all sorts of use give.
async fn use_fully(memory: &Memory) -> Vec<ErrorKind> {
    let (archive, thread) = (Archive::new(memory.clone()), thread_in(memory, graph()));
    let mut results = vec![
        thread.state().await.map(drop),
        thread.replay().await.map(drop),
        archive.check().await.map(drop),
    ];
    for namespace in memory.namespaces(thread.id()).await.unwrap() {
        for saved in archive.history(thread.id(), &namespace).limit(2).await.unwrap_or_default() {
            let set = [("name".to_owned(), json!("forked"))];
            results.push(archive.fork(thread.id(), &saved.id, saved.id.to_string(), set).await.map(drop));
            results.push(thread.diff(&"0".parse().unwrap(), &saved.id).await.map(drop));
        }
    }
    results.push(thread.answer("yes").await.map(drop));
    results.push(thread.update(Work::update()).as_node("sub").await.map(drop));
    results.push(thread.rerun(&"1".parse().unwrap()).await.map(drop));
    results.into_iter().filter_map(|result| Some(result.err()?.kind())).collect()
}

#[tokio::test]
async fn no_number_in_an_entry_causes_a_panic() {
    let mut damaged = 0;
    for is_answered in [false, true] {
        let (original, id) = (Memory::new(), ThreadId::from("t"));
        thread_in(&original, graph()).run(Work::update()).await.unwrap();
        if is_answered {
            thread_in(&original, graph()).answer("yes").await.unwrap();
        }
        let mut export = Vec::new();
        Archive::new(original.clone()).export(&id).await.unwrap().write_to(&mut export).await.unwrap();
        let export = housekeeping::ExportedThread::read(&export[..]).unwrap();
        for (namespace, entry) in entries(&original, "t").await {
            for body in with_extremes(&entry.body) {
                let (memory, mut batch) = (Memory::new(), Batch::default());
                Archive::new(memory.clone()).import(export.clone()).await.unwrap();
                batch.removed.push((namespace.clone(), entry.seq..=entry.seq));
                batch.entries.push((namespace.clone(), Entry::new(entry.seq, entry.kind, body.clone())));
                memory.claim(&id, false).await.unwrap().commit(batch).await.unwrap();
                let errors = use_fully(&memory).await;
                assert!(!errors.contains(&ErrorKind::Panic), "{body}");
                damaged += usize::from(errors.contains(&ErrorKind::Damaged));
            }
        }
    }
    assert!(damaged > 50, "only {damaged} were noticed");
}

#[tokio::test]
async fn a_checkpoint_that_is_its_own_parent_is_damage() {
    let (memory, mut batch) = (Memory::new(), Batch::default());
    let thread = thread_in(&memory, graph());
    thread.run(Work::update()).await.unwrap();
    // Followed for as long as its depth says, it would never load.
    let body = json!({ "step": 9, "source": "loop", "time": 0, "depth": 1_u64 << 50 }).to_string();
    let entry = Entry::new(99, EntryKind::Checkpoint { parent: Some(99) }, body);
    batch.entries.push((Namespace::root(), entry));
    memory.claim(thread.id(), false).await.unwrap().commit(batch).await.unwrap();
    assert_eq!(thread.state().await.map(drop).unwrap_err().kind(), ErrorKind::Damaged);
}
