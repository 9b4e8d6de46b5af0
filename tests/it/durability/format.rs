//! A database in each format. Users have such files, so these are never written again.

use std::fs;

use deep_harness::{Agent, ApprovalRequest, MESSAGES};
use deep_models::Message;
use deepgraph_tests::workloads::agent;
use deepgraph_tests::workloads::graphs::{Work, looping};

use super::support::*;

const FORMATS: [u8; 2] = [1, 2];

fn fixture(format: u8) -> String {
    format!("{}/fixtures/format-{format}.db", std::env::var("CARGO_MANIFEST_DIR").unwrap())
}

fn agent_on(sqlite: &Sqlite) -> Graph<Channels> {
    agent::build().unwrap().into_graph().with_checkpointer(sqlite.clone())
}

/// Where the main agent's call of `publish` waits for its review.
async fn last_review(thread: &Thread<Channels>) -> Result<CheckpointId> {
    let mut reviews = thread.history().await?.into_iter().filter(|saved| saved.next == ["review"]);
    Ok(reviews.nth(1).unwrap().id)
}

#[tokio::test]
#[ignore = "shows how the fixtures were made, and writes the newest only if it is missing"]
async fn write_the_fixture() -> Result<()> {
    if fs::exists(fixture(2)).unwrap() {
        return Ok(());
    }
    let (_folder, path) = scratch();
    let sqlite = Sqlite::open(&path).await?;
    Workload::Loop.finish(sqlite.clone(), "loop").await.unwrap();
    Workload::Agent.finish(sqlite.clone(), "finished").await.unwrap();
    let (agent, finished) = (agent_on(&sqlite), agent_on(&sqlite).thread("finished"));
    finished.fork(&last_review(&finished).await?, Update::new()).to_thread("fork").await?;
    agent.thread("paused").run(agent::input()).thread_metadata("owner", "ada").await?;
    sqlite.put(&["users", "ada"], "tea", json!({ "stars": 5 })).await?;
    Archive::new(sqlite.clone()).compact().await?;
    sqlite.close().await?;
    fs::copy(path, fixture(2)).unwrap();
    Ok(())
}

async fn copy(format: u8) -> (impl Sized, Sqlite) {
    let (folder, path) = scratch();
    fs::write(&path, fs::read(fixture(format)).unwrap()).unwrap();
    let sqlite = Sqlite::open(path).await.unwrap();
    assert_sound(&sqlite).await;
    (folder, sqlite)
}

const CONVERSATION: [&str; 13] = [
    "report",
    "done:model-report-0;",
    "done:measure-report-0-width;",
    "done:measure-report-0-depth;",
    "done:model-report-1;",
    "done:model-north-4;",
    "done:model-south-4;",
    "done:model-report-2;",
    "done:measure-report-2-width;",
    "done:measure-report-2-depth;",
    "done:model-report-3;",
    "done:publish-report;",
    "done:model-report-4;",
];

async fn said(thread: &Thread<Channels>) -> Vec<String> {
    let state = thread.state().await.unwrap().state;
    state.get(&MESSAGES).unwrap().iter().map(|message| message.text().to_string()).collect()
}

async fn assert_finished(sqlite: &Sqlite, thread: &str) {
    assert_eq!(said(&agent_on(sqlite).thread(thread)).await, CONVERSATION);
    let files = &ending_in(&Archive::new(sqlite.clone()), thread).await.unwrap().values["files"];
    assert_eq!(files, &json!({ "/north.md": "north", "/south.md": "south" }));
    assert_sound(sqlite).await;
}

#[tokio::test]
async fn its_threads_and_items_are_read() -> Result<()> {
    for format in FORMATS {
        let (_folder, sqlite) = copy(format).await;
        let threads = Archive::new(sqlite.clone()).threads(None, 10).await?;
        let listed: Vec<_> =
            threads.iter().map(|thread| (thread.id.as_str(), thread.status, thread.runs)).collect();
        let (done, paused) = (Status::Done, Status::Paused);
        assert_eq!(
            listed,
            [("finished", done, 4), ("fork", paused, 0), ("loop", done, 1), ("paused", paused, 1)]
        );
        assert_eq!(threads[1].forked_from.as_ref().unwrap().0.as_str(), "finished");
        assert_eq!(threads[3].metadata["owner"], "ada");
        assert_eq!(sqlite.get(&["users", "ada"], "tea").await?.unwrap().value, json!({ "stars": 5 }));
        assert_finished(&sqlite, "finished").await;

        let thread = looping()?.with_checkpointer(sqlite).thread("loop");
        let history = thread.history().await?;
        assert_eq!(history.len(), 152);
        for saved in history.iter().filter(|saved| saved.step >= 0) {
            let log = (0..saved.step).map(|step| format!("done:step-{step};")).collect();
            assert_eq!(
                thread.state_at(&saved.id).await?.state,
                Work { name: String::new(), count: saved.step as u32, log }
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn its_pause_inside_sub_agents_and_its_fork_are_resumed() -> Result<()> {
    for format in FORMATS {
        let (_folder, sqlite) = copy(format).await;
        let (paused, mut asked) = (agent_on(&sqlite).thread("paused"), Vec::new());
        for question in paused.state().await?.interrupts {
            assert!(question.source.as_str().contains("surveyor"), "{question:?}");
            question.question::<ApprovalRequest>()?;
            asked.push(question.question::<Value>()?["action_requests"][0]["args"].clone());
        }
        assert_eq!(asked, [json!({ "what": "north" }), json!({ "what": "south" })]);
        assert_eq!(said(&paused).await, CONVERSATION[..5]);
        assert_eq!(said(&agent_on(&sqlite).thread("fork")).await, CONVERSATION[..11]);
        for thread in ["paused", "fork"] {
            Workload::Agent.finish(sqlite.clone(), thread).await.unwrap();
            assert_finished(&sqlite, thread).await;
        }
        assert_eq!(paused.nested().await?.len(), 2, "the sub-agents started again");
    }
    Ok(())
}

#[tokio::test]
async fn it_is_forked_at_the_root_and_inside_a_sub_agent() -> Result<()> {
    for format in FORMATS {
        let (_folder, sqlite) = copy(format).await;
        let (archive, finished) = (Archive::new(sqlite.clone()), agent_on(&sqlite).thread("finished"));
        let inside = archive.history(finished.id(), &finished.nested().await?[0]).await?;
        archive.fork(finished.id(), &inside[inside.len() / 2].id, "inside", []).await?;
        Workload::Agent.finish(sqlite.clone(), "inside").await.unwrap();
        assert_finished(&sqlite, "inside").await;

        let at = last_review(&finished).await?;
        let reply = finished.state_at(&at).await?.state.get(&MESSAGES)?.iter().last().unwrap().clone();
        let instead = Message::assistant("Nothing to publish.").with_id(reply.id().unwrap());
        finished.fork(&at, Update::new().write(&MESSAGES, instead)).await?;
        assert_eq!(Agent::answer(&finished.resume().await?.state).unwrap(), "Nothing to publish.");
        assert_eq!(said(&finished).await[..10], CONVERSATION[..10]);
        assert_sound(&sqlite).await;
    }
    Ok(())
}
