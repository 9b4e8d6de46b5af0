use deep_harness::middleware::{
    self, AtLimit, Flow, Jump, LIMIT_REACHED, ModelCallLimit, SubAgentSpec, ToolCallLimit,
};
use deep_harness::{Agent, LimitError};
use deep_models::ScriptedModel;
use graph_checkpoint::Memory;
use graph_core::Status;
use serde_json::json;

use super::{approve, busy, code, done, lines, task, watch};
use crate::stage::{Log, calling, codes, one_turn};

#[tokio::test]
async fn the_run_count_survives_approvals_and_the_thread_count_new_input() {
    let (model, log) = (busy(), Log::default());
    let agent =
        Agent::builder(model.clone()).tool(log.tool("work")).interrupt_on("work").checkpointer(Memory::new());
    let thread =
        agent.middleware(ModelCallLimit::new().per_run(2).per_thread(3)).build().unwrap().thread("t");
    for (calls, limit) in [(2, "2 per run"), (3, "3 per thread"), (3, "3 per thread")] {
        let mut outcome = thread.run(Agent::input("go")).await.unwrap();
        while outcome.status == Status::Paused && model.requests().len() < 9 {
            outcome = approve(&thread, &outcome).await.unwrap();
        }
        assert_eq!((model.requests().len(), log.lines().len()), (calls, calls));
        assert!(Agent::answer(&outcome.state).unwrap().contains(limit));
        assert_eq!(outcome.state.get(&LIMIT_REACHED).unwrap().as_deref(), Some("MODEL_CALL_LIMIT"));
    }
}

#[tokio::test]
async fn a_failed_run_goes_on_under_a_larger_limit() {
    let (model, saver) = (busy(), std::sync::Arc::new(Memory::new()));
    let thread = |calls| {
        let strict = ModelCallLimit::new().per_run(calls).at_limit(AtLimit::Error).named("strict");
        let agent =
            Agent::builder(model.clone()).middleware(strict).middleware(ModelCallLimit::new().per_run(4));
        agent.checkpointer(saver.clone()).build().unwrap().thread("t")
    };
    let error = thread(1).run(Agent::input("go")).await.unwrap_err();
    assert_eq!(error.find::<LimitError>().unwrap().code(), "MODEL_CALL_LIMIT");
    assert_eq!(code(thread(1).resume().await), "MODEL_CALL_LIMIT");
    assert_eq!(model.requests().len(), 1);
    thread(9).resume().await.unwrap();
    assert_eq!(model.requests().len(), 4);
}

#[tokio::test]
async fn a_hook_that_jumps_back_to_the_model_does_not_escape_the_limit() {
    let model = ScriptedModel::from_fn(|_| Ok(done()));
    let again =
        middleware::after_model("again", |_, _| async { Ok(Flow::jump(Jump::Model)) }).can_jump(Jump::Model);
    let agent = Agent::builder(model.clone()).middleware(ModelCallLimit::new().per_run(3)).middleware(again);
    agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn a_hook_that_jumps_to_the_tools_does_not_escape_the_limit() {
    for is_limit_first in [true, false] {
        let (log, limit) = (Log::default(), ToolCallLimit::of_all().per_run(2));
        let hurry = middleware::after_model("hurry", |_, _| async { Ok(Flow::jump(Jump::Tools)) })
            .can_jump(Jump::Tools);
        let agent = Agent::builder(one_turn([(); 3].map(|()| ("work", json!({}))))).tool(log.tool("work"));
        let agent = match is_limit_first {
            true => agent.middleware(limit).middleware(hurry),
            false => agent.middleware(hurry).middleware(limit),
        };
        agent.build().unwrap().run(Agent::input("go")).await.unwrap();
        assert_eq!(log.lines().len(), 2);
    }
}

#[tokio::test]
async fn a_tool_call_too_many_is_refused_ends_the_run_or_fails_it() {
    let over = "TOOL_CALL_LIMIT";
    for (at_limit, ran, results) in [
        (AtLimit::Continue, 2, Some(["ok", over, "ok"])),
        (AtLimit::End, 0, Some([over; 3])),
        (AtLimit::Error, 0, None),
    ] {
        let (log, model) = (Log::default(), one_turn([("a", json!({})), ("a", json!({})), ("b", json!({}))]));
        let agent = Agent::builder(model).tools([log.tool("a"), log.tool("b")]);
        let agent = agent.middleware(ToolCallLimit::of("a").per_run(1).at_limit(at_limit)).build().unwrap();
        let (events, outcome) = watch(agent.run(Agent::input("go"))).await;
        assert_eq!(log.lines().len(), ran);
        let Some(results) = results else {
            assert_eq!(code(outcome), over);
            continue;
        };
        let state = outcome.unwrap().state;
        assert_eq!(codes(&state), results);
        assert_eq!(Agent::answer(&state).unwrap() == "done", at_limit == AtLimit::Continue);
        assert!(lines(&events, &["/type", "/call/id", "/code"]).contains(&format!("tool_failed c1 {over}")));
    }
}

#[tokio::test]
async fn tool_limits_coexist_and_count_an_approved_turn_once() {
    let log = Log::default();
    let turn = || calling([("a", json!({})), ("b", json!({}))]);
    let agent = Agent::builder(ScriptedModel::new([turn(), turn(), turn(), done(), turn(), done()]))
        .tools([log.tool("a"), log.tool("b")])
        .middleware(ToolCallLimit::of_all().per_thread(5))
        .middleware(ToolCallLimit::of("a").per_run(1))
        .interrupt_on("a");
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    for _ in 0..2 {
        let paused = thread.run(Agent::input("go")).await.unwrap();
        approve(&thread, &paused).await.unwrap();
    }
    assert_eq!(log.lines(), ["a {}", "b {}", "b {}", "b {}", "a {}"]);
}

#[tokio::test]
async fn a_subagent_has_its_parents_limit_or_its_own_and_its_siblings_go_on() {
    let (heir, own, strict) = (busy(), busy(), busy());
    let spec = |name, model: &ScriptedModel| SubAgentSpec::new(name, "Helps.").model(model.clone());
    let agent = Agent::deep(one_turn([task("heir"), task("own"), task("strict"), task("quick")]))
        .middleware(ModelCallLimit::new().per_run(2))
        // No sub-agent has this tool.
        .middleware(ToolCallLimit::of("task").per_run(4))
        .subagent(spec("heir", &heir))
        .subagent(spec("own", &own).middleware(ModelCallLimit::new().per_run(5)))
        .subagent(
            spec("strict", &strict).middleware(ToolCallLimit::of_all().per_run(0).at_limit(AtLimit::Error)),
        )
        .subagent(spec("quick", &ScriptedModel::new([done()])));
    let state = agent.build().unwrap().run(Agent::input("go")).await.unwrap().state;
    assert_eq!([heir, own, strict].map(|model| model.requests().len()), [2, 5, 1]);
    assert_eq!(codes(&state), ["MODEL_CALL_LIMIT", "MODEL_CALL_LIMIT", "TOOL_CALL_LIMIT", "ok"]);
    assert_eq!(Agent::answer(&state).unwrap(), "done");
}

#[test]
fn a_limit_on_an_unknown_tool_is_a_mistake_in_a_subagent_too() {
    let helper = SubAgentSpec::new("helper", "Helps.").middleware(ToolCallLimit::of("grap").per_run(1));
    let mistake = Agent::deep(busy()).subagent(helper).build().unwrap_err().to_string();
    assert!(mistake.contains("sub-agent `helper`") && mistake.contains("unknown tool `grap`"), "{mistake}");
}
