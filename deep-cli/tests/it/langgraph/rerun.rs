//! An import that is run again.

use deepgraph::prelude::{Agent, Message, ScriptedModel};
use graph_checkpoint::Memory;
use graph_core::{Archive, ErrorKind, Namespace, Status};

use super::{Source, assert_states, expected};

#[tokio::test]
async fn a_thread_that_was_cut_off_does_not_run_and_is_written_anew() {
    let (source, memory) = (Source::new("more.db"), Memory::new());
    let archive = Archive::new(memory.clone());
    let import = source.import().await.on_progress(|done, _| {
        // By then `branches` has had a branch, for which all before it is saved.
        if done == 45 {
            std::panic::resume_unwind(Box::new("killed"));
        }
    });
    assert!(tokio::spawn(import.run(memory.clone())).await.is_err());
    assert_eq!(archive.thread("branches").await.unwrap().unwrap().status, Status::Abandoned);
    let agent = Agent::builder(ScriptedModel::new([Message::assistant("no")])).checkpointer(memory.clone());
    let refusal = agent.build().unwrap().thread("branches").run(Agent::input("hi")).await.unwrap_err();
    assert!(
        refusal.kind() == ErrorKind::Incompatible && refusal.message().contains("import again"),
        "{refusal}"
    );

    assert_eq!(source.import().await.run(memory).await.unwrap().unchanged_threads, 1);
    assert_states(&archive, &expected("fixtures/langgraph/expected.json.gz")["more.db"]).await;
}

#[tokio::test]
async fn a_newer_thread_replaces_only_an_import_that_nobody_has_used() {
    let (early, memory) = (Source::new("deepagents.db"), Memory::new());
    early.change("DELETE FROM checkpoints WHERE thread_id = 'long' OR json_extract(CAST(metadata AS TEXT), '$.step') > 5");
    let archive = Archive::new(memory.clone());
    archive.create("saved-at-exit", [], Default::default()).await.unwrap();
    assert_eq!(early.import().await.run(memory.clone()).await.unwrap().threads, 4);
    let agent = Agent::builder(ScriptedModel::new([Message::assistant("mine")])).checkpointer(memory.clone());
    agent.build().unwrap().thread("edited").run(Agent::input("hi")).await.unwrap();
    let used = archive.history("edited", &Namespace::root()).await.unwrap();

    let late = Source::new("deepagents.db");
    late.change("DELETE FROM checkpoints WHERE thread_id = 'long'");
    let report = late.import().await.run(memory).await.unwrap();
    assert_eq!((report.threads, report.problems.len(), report.is_complete()), (3, 2, false), "{report:?}");
    assert_eq!(archive.history("edited", &Namespace::root()).await.unwrap(), used);
    let mut threads = expected("conformance/import/expected.json.gz")["deepagents.db"].take();
    threads
        .as_object_mut()
        .unwrap()
        .retain(|thread, _| !["long", "edited", "saved-at-exit"].contains(&thread.as_str()));
    assert_states(&archive, &threads).await;
}
