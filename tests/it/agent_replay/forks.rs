//! A fork goes on with another model, prompt or decision.

use deep_harness::backend::FILES;
use deep_harness::{ApprovalResponse, Decision};
use deep_models::{ChatRequest, Role};
use graph_core::Update;

use super::*;

/// Writes a file, by itself or through a sub-agent, and then reports its name, its prompt and the result.
fn writer(name: &'static str, prompt: &str) -> DeepAgentBuilder {
    let reply = move |request: &ChatRequest| {
        let last = request.messages.last().unwrap();
        let is_formal = request.system.as_deref().unwrap().contains("Be formal.");
        Ok(match (last.role(), &*last.text()) {
            (Role::User, "delegate") => calling([task("write")]),
            (Role::User, _) => calling([write_file("/a.txt", name)]),
            _ => Message::assistant(format!("{name}, formal: {is_formal}")),
        })
    };
    Agent::deep(ScriptedModel::from_fn(reply)).system_prompt(prompt).interrupt_on("write_file")
}

async fn decide(thread: &Thread<Channels>, decision: Decision) -> (String, Option<String>) {
    let state = thread.answer(ApprovalResponse::from(decision)).await.unwrap().state;
    let file = state.get(&FILES).unwrap().get("/a.txt").map(|file| file.as_text().unwrap().to_owned());
    thread.replay().assert_same().await;
    (Agent::answer(&state).unwrap(), file)
}

#[tokio::test]
async fn with_another_model_or_prompt() {
    let memory = Memory::new();
    let original = thread(&memory, writer("small", ""));
    original.run(Agent::input("write")).await.unwrap();
    decide(&original, Decision::Approve).await;
    let history = original.history().await.unwrap();
    let first_call = &history.iter().rfind(|checkpoint| checkpoint.next == ["model"]).unwrap().id;

    for (name, prompt, answer) in
        [("large", "", "large, formal: false"), ("small", "Be formal.", "small, formal: true")]
    {
        let agent = writer(name, prompt).checkpointer(memory.clone()).build().unwrap();
        agent.thread("t").fork(first_call, Update::new()).to_thread(answer).await.unwrap();
        let fork = agent.thread(answer);
        fork.resume().await.unwrap();
        assert_eq!(decide(&fork, Decision::Approve).await, (answer.to_owned(), Some(name.to_owned())));
    }
    assert_eq!(Agent::answer(&original.replay().assert_same().await.state).unwrap(), "small, formal: false");
}

#[tokio::test]
async fn with_another_decision_at_any_depth() {
    for prompt in ["write", "delegate"] {
        let memory = Memory::new();
        let agent = writer("small", "").checkpointer(memory.clone()).build().unwrap();
        let (original, archive) = (agent.thread("t"), Archive::new(memory));
        let asked = original.run(Agent::input(prompt)).await.unwrap().interrupts.remove(0);
        assert_eq!(decide(&original, Decision::Approve).await.1.unwrap(), "small");
        let history = archive.history(original.id(), &asked.source).await.unwrap();
        let review = &history.iter().rfind(|checkpoint| checkpoint.next == ["review"]).unwrap().id;

        let fork = agent.thread("rejected");
        archive.fork(original.id(), review, fork.id(), []).await.unwrap();
        assert!(fork.resume().await.unwrap().is_paused());
        assert_eq!(decide(&fork, Decision::reject("No.")).await.1, None);

        assert!(original.rerun(review).await.unwrap().is_paused());
        let edit = Decision::edit("write_file", write_file("/a.txt", "edited").1);
        assert_eq!(decide(&original, edit).await.1.unwrap(), "edited");
    }
}
