//! A store backend that relies on the graph's store.

use deep_harness::backend::{CompositeBackend, StateBackend, StoreBackend};
use deep_harness::middleware::{Filesystem, MemoryFiles, Skills, SubAgent, SubAgentSpec, Summarization};
use deep_harness::{Agent, DeepAgentBuilder};
use deep_models::ScriptedModel;
use graph_checkpoint::Memory;
use graph_core::ErrorKind;
use serde_json::json;

use super::write;
use crate::stage::{codes, one_turn};

fn stored() -> StoreBackend {
    StoreBackend::new(["files"])
}

fn writer() -> ScriptedModel {
    one_turn([write("/memories/a", "x")])
}

#[tokio::test]
async fn without_a_store_a_run_fails_before_any_model_call_and_goes_on_with_one() {
    let setups: [fn(DeepAgentBuilder) -> DeepAgentBuilder; 8] = [
        |agent| agent.backend(stored()),
        |agent| agent.backend(CompositeBackend::new(stored())),
        |agent| {
            agent.backend(CompositeBackend::new(StateBackend::new()).route("/memories/", stored()).unwrap())
        },
        |agent| agent.middleware(MemoryFiles::new().with_files(stored(), ["/AGENTS.md"])),
        |agent| agent.middleware(Skills::new().with_folders(stored(), ["/skills"])),
        |agent| agent.summarization(Summarization::new().with_backend(stored())),
        |agent| agent.subagent(SubAgentSpec::new("a", "Notes.").middleware(Filesystem::new(stored()))),
        |agent| {
            agent.subagent(SubAgent::agent(
                "a",
                "Notes.",
                &Agent::deep(writer()).backend(stored()).build().unwrap(),
            ))
        },
    ];
    for (case, setup) in setups.into_iter().enumerate() {
        let model = writer();
        let agent = setup(Agent::deep(model.clone())).checkpointer(Memory::new()).build().unwrap();
        let error = agent.thread("t").run(Agent::input("go")).await.expect_err(&format!("case {case}"));
        assert!(
            error.kind() == ErrorKind::NoStore && error.to_string().contains("`store`"),
            "{case}: {error}"
        );
        assert!(model.requests().is_empty(), "{case}");

        let thread = agent.into_graph().with_store(Memory::new()).thread("t");
        assert_eq!(codes(&thread.resume().await.unwrap().state), ["ok"], "{case}");
    }
}

#[tokio::test]
async fn the_store_may_be_the_backends_the_agents_or_a_parents() {
    let child = || Agent::deep(writer()).backend(stored());
    let parent = |child: DeepAgentBuilder| {
        let model = one_turn([("task", json!({ "subagent_type": "a", "description": "go" }))]);
        Agent::deep(model).subagent(SubAgent::agent("a", "Notes.", &child.build().unwrap()))
    };
    for agent in [
        child().backend(stored().with_store(Memory::new())),
        child().store(Memory::new()),
        parent(child()).store(Memory::new()),
        parent(child().store(Memory::new())),
    ] {
        assert_eq!(codes(&agent.build().unwrap().run(Agent::input("go")).await.unwrap().state), ["ok"]);
    }
}

#[tokio::test]
async fn a_replay_needs_no_store() {
    let saver = Memory::new();
    let agent = Agent::deep(writer()).backend(stored()).checkpointer(saver);
    agent.clone().store(Memory::new()).build().unwrap().thread("t").run(Agent::input("go")).await.unwrap();
    assert!(agent.build().unwrap().thread("t").replay().await.unwrap().difference.is_none());
}
