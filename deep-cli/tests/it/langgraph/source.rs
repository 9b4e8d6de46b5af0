//! What is read, whom it goes to, and that the source stays as it is.

use std::collections::BTreeMap;
use std::fs;

use deepgraph::langgraph::Subject;
use graph_checkpoint::Memory;
use graph_core::store::UserStore;
use graph_core::{Archive, Store};
use serde_json::json;

use super::Source;

fn contents(source: &Source) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(source.folder.path()).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap())).collect()
}

#[tokio::test]
async fn an_unmerged_log_counts_and_no_file_changes() {
    let live = Source::new("paused.db");
    let writer = rusqlite::Connection::open(live.path()).unwrap();
    let rename = "UPDATE checkpoints SET thread_id = 'logged' WHERE thread_id = 'question'";
    writer.execute_batch(rename).unwrap();
    // As a kill leaves the files, as a copy without the log's index has them, and without the log.
    for suffixes in [&["-wal", "-shm"][..], &["-wal"], &[]] {
        let source = Source::new("paused.db");
        for suffix in suffixes {
            let name = format!("source.db{suffix}");
            fs::copy(live.folder.path().join(&name), source.folder.path().join(name)).unwrap();
        }
        let (before, memory) = (contents(&source), Memory::new());
        assert_eq!(source.import().await.run(memory.clone()).await.unwrap().threads, 4);
        assert_eq!(Archive::new(memory).thread("logged").await.unwrap().is_some(), !suffixes.is_empty());
        assert!(contents(&source) == before, "{suffixes:?}");
    }
}

#[tokio::test]
async fn a_thread_is_read_again_if_a_writer_turns_up() {
    let (source, memory) = (Source::new("plain.db"), Memory::new());
    let (path, mut writer) = (source.path(), None);
    let import = source.import().await.on_progress(move |_, _| {
        writer.get_or_insert_with(|| {
            let writer = rusqlite::Connection::open(&path).unwrap();
            writer
                .execute_batch(
                    "DELETE FROM checkpoints WHERE thread_id = 'chat' AND instr(metadata, 'update')",
                )
                .unwrap();
            writer
        });
    });
    assert!(import.run(memory.clone()).await.unwrap().problems.is_empty());
    assert_eq!(Archive::new(memory).state("chat").await.unwrap().checkpoint.step, 1);
}

#[tokio::test]
async fn what_cannot_be_read_is_named_and_the_rest_comes() {
    let source = Source::new("plain.db");
    let deep = format!("x'81ae6368616e6e656c5f76616c75657381a161{}c0'", "91".repeat(100_000));
    source.change(&format!(
        "UPDATE writes SET type = 'pickle' WHERE thread_id = 'chat';
         UPDATE checkpoints SET type = 'msgpack+aes' WHERE thread_id = 'forked';
         UPDATE checkpoints SET checkpoint = substr(checkpoint, 1, 70) WHERE thread_id = 'join';
         UPDATE checkpoints SET checkpoint = {deep} WHERE thread_id = 'sends';
         UPDATE checkpoints SET parent_checkpoint_id = checkpoint_id WHERE thread_id = 'types';"
    ));
    let (memory, report) = source.into_memory().await;
    let causes =
        [("chat", "pickled"), ("forked", "encrypted"), ("join", "cannot be read"), ("sends", "depth")];
    assert_eq!(report.problems.len(), causes.len(), "{report:?}");
    for (problem, (thread, cause)) in report.problems.iter().zip(causes) {
        assert_eq!(problem.subject, Subject::Thread(thread.into()));
        assert!(problem.is_left_out && problem.message.contains(cause), "{problem:?}");
    }
    let checked = Archive::new(memory).check().await.unwrap();
    assert_eq!((checked.threads, checked.is_sound()), (2, true));
}

#[tokio::test]
async fn threads_and_items_reach_their_owners() {
    let (source, memory) = (Source::new("more.db"), Memory::new());
    let archive = Archive::new(memory.clone());
    let owner = async |id: &str| archive.thread(id).await.unwrap().unwrap().owner().map(str::to_owned);
    source.import().await.owned_items("*.{owner}").run(memory.clone()).await.unwrap();
    // Its metadata names an owner under our own key.
    assert_eq!(owner("twins").await, None);

    let report = source
        .import()
        .await
        .owner_from("user_id")
        .owned_items("*.{owner}")
        .run(memory.clone())
        .await
        .unwrap();
    assert_eq!((report.owned_threads, report.items, report.unchanged_items), (2, 0, 3));
    assert_eq!(
        [owner("fan").await, owner("twins").await, owner("branches").await],
        [Some("ada".into()), Some("bob".into()), None]
    );
    assert_eq!(archive.thread("fan").await.unwrap().unwrap().metadata["team"], "red");
    let (ada, bob) = (UserStore::new(memory.clone(), "ada"), UserStore::new(memory.clone(), "bob"));
    assert_eq!(
        ada.get(&["memories", "ada"], "tea").await.unwrap().unwrap().value,
        json!({ "stars": 5, "name": "Zürich" })
    );
    assert!(bob.get(&["memories", "ada"], "tea").await.unwrap().is_none());
    assert!(bob.get(&["memories", "bob"], "expired").await.unwrap().is_none());
    assert!(memory.get(&["files"], "/plan.md").await.unwrap().is_some());
}
