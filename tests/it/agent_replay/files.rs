//! A record that has been exported, copied or pruned, or is a regression test.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use graph_checkpoint::{Sqlite, assert_replays};
use graph_core::housekeeping::Keep;

use super::*;

fn agent(prompt: &str) -> DeepAgentBuilder {
    let turn = || {
        [
            calling([task("Look."), write_file("/a.txt", "a")]),
            Message::assistant("Seen."),
            Message::assistant("Done."),
        ]
    };
    Agent::deep(ScriptedModel::new([turn(), turn()].concat())).system_prompt(prompt)
}

#[tokio::test]
async fn a_database_or_an_export_is_a_regression_test() {
    let folder = tempfile::tempdir().unwrap();
    let [database, export] = ["runs.db", "t.jsonl"].map(|name| folder.path().join(name));
    let sqlite = Sqlite::open(&database).await.unwrap();
    let recorded = agent("Be brief.").checkpointer(sqlite.clone()).build().unwrap().thread("t");
    recorded.run(Agent::input("go")).await.unwrap();
    let lines = Archive::new(sqlite.clone()).export(recorded.id()).await.unwrap();
    lines.write_to(std::fs::File::create(&export).unwrap()).await.unwrap();
    sqlite.close().await.unwrap();

    for file in [database, export] {
        assert_replays(&agent("Be brief.").build().unwrap(), &file).await;
        for (changed, why) in [(agent("Be long."), "Be brief."), (agent("").name("other"), "no thread")] {
            assert!(panic_of(assert_replays(&changed.build().unwrap(), &file)).await.contains(why));
        }
    }
}

#[tokio::test]
async fn a_copy_replays_however_much_is_pruned() {
    let memory = Memory::new();
    let agent = agent("").checkpointer(memory.clone()).build().unwrap();
    let (original, archive) = (agent.thread("t"), Archive::new(memory));
    for input in ["first", "second"] {
        original.run(Agent::input(input)).await.unwrap();
    }
    let mut steps = Vec::new();
    for keep in 1..=original.history().await.unwrap().len() {
        let copy = agent.thread(keep.to_string());
        archive.copy(original.id(), copy.id()).await.unwrap();
        archive.prune(Keep::last(keep)).thread(copy.id()).await.unwrap();
        archive.compact().await.unwrap();
        let replayed = copy.replay().await.unwrap();
        assert_eq!((&replayed.difference, replayed.compared_nothing()), (&None, replayed.steps == 0));
        assert_eq!(Agent::answer(&replayed.state).unwrap(), "Done.");
        steps.push(replayed.steps);
    }
    assert!(steps.is_sorted() && steps[0] == 0, "{steps:?}");
    assert_eq!(steps.pop(), Some(original.replay().assert_same().await.steps));
}

async fn panic_of(check: impl Future) -> String {
    *AssertUnwindSafe(check).catch_unwind().await.err().expect("the check passed").downcast().unwrap()
}

#[tokio::test]
async fn a_record_with_no_step_left_is_no_regression_test() {
    let folder = tempfile::tempdir().unwrap();
    let [database, export] = ["runs.db", "fork.jsonl"].map(|name| folder.path().join(name));
    let sqlite = Sqlite::open(&database).await.unwrap();
    let (agent, archive) = (agent("").checkpointer(sqlite.clone()).build().unwrap(), Archive::new(sqlite));
    agent.thread("cut").run(Agent::input("go")).await.unwrap();
    let end = agent.thread("whole").run(Agent::input("go")).await.unwrap().checkpoint.unwrap();

    archive.fork("whole", &end, "fork", []).await.unwrap();
    assert_replays(&agent, &database).await;
    archive.export("fork").await.unwrap().write_to(std::fs::File::create(&export).unwrap()).await.unwrap();
    assert!(panic_of(assert_replays(&agent, &export)).await.contains("it has no step to replay"));

    archive.prune(Keep::last(1)).thread("cut").await.unwrap();
    let complaint = "thread `cut` has no step to replay";
    assert!(panic_of(agent.thread("cut").replay().assert_same()).await.contains(complaint));
    assert!(panic_of(assert_replays(&agent, &database)).await.contains(complaint));
}
