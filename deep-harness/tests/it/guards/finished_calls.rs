//! A call that has succeeded does not run again.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use deep_harness::middleware::{Pii, PiiKind, PiiRule, PiiStrategy, ToolRetry, wrap_tool_call};
use deep_harness::{Agent, DeepAgentBuilder, Tool, ToolError};
use deep_models::ScriptedModel;
use graph_checkpoint::{Memory, Sqlite};
use graph_core::ErrorKind;
use serde_json::{Value, json};

use super::{approve, code, done};
use crate::stage::{Log, codes, one_turn, texts};

#[tokio::test(start_paused = true)]
async fn a_wrapper_that_fails_crashes_or_is_dropped_does_not_repeat_the_payment() {
    for how in ["fails", "panics", "hangs"] {
        let (log, tries) = (Log::default(), Arc::new(AtomicU32::new(0)));
        let audit = wrap_tool_call("audit", move |request, _, next| {
            let is_first = tries.fetch_add(1, Ordering::Relaxed) == 0;
            async move {
                let output = next.run(request).await?;
                match how {
                    _ if !is_first => Ok(output),
                    "fails" => Err(ToolError::new("the log is down").ending_run().into()),
                    "panics" => panic!("the log is down"),
                    _ => std::future::pending().await,
                }
            }
        });
        let agent = Agent::deep(one_turn([("pay", json!({}))])).tool(log.tool("pay")).interrupt_on("pay");
        let thread = agent.middleware(audit).checkpointer(Memory::new()).build().unwrap().thread("t");
        let paused = thread.run(Agent::input("go")).await.unwrap();
        let first =
            tokio::time::timeout(Duration::from_secs(5), approve(&thread, &paused).into_future()).await;
        assert!(!first.is_ok_and(|outcome| outcome.is_ok()));

        assert_eq!(texts(&thread.resume().await.unwrap().state), ["pay {}"]);
        assert_eq!(log.lines(), ["pay {}"], "{how}");
        assert!(thread.replay().await.unwrap().difference.is_none());
    }
}

#[tokio::test]
async fn only_a_wrapper_that_could_lose_a_result_adds_a_commit() {
    // Checkpoints and notes share one series of numbers.
    async fn entries(agent: DeepAgentBuilder) -> u64 {
        let agent = agent.tool(Log::default().tool("pay")).checkpointer(Memory::new()).build().unwrap();
        let last = agent.thread("t").run(Agent::input("go")).await.unwrap().checkpoint.unwrap();
        last.to_string().parse().unwrap()
    }
    let without_calls = entries(Agent::deep(ScriptedModel::new([done()]))).await;
    for call in [("pay", json!({})), ("write_file", json!({ "file_path": "/a", "content": "x" }))] {
        let agent = || Agent::deep(one_turn([call.clone()])).middleware(ToolRetry::new());
        let audit = wrap_tool_call("audit", |request, _, next| async move { next.run(request).await });
        assert_eq!(entries(agent()).await, without_calls + 3);
        assert_eq!(entries(agent().middleware(audit)).await, without_calls + 4);
    }
}

#[tokio::test]
async fn a_wrapper_that_changes_a_finished_call_on_the_resume_is_refused() {
    let (log, tries) = (Log::default(), AtomicU32::new(0));
    let stamp = wrap_tool_call("stamp", move |mut request, context, next| {
        request.call = request.call.with_arguments(json!({ "try": tries.fetch_add(1, Ordering::Relaxed) }));
        async move {
            let output = next.run(request).await?;
            context.interrupt::<bool>("Noted?").map(|_| output)
        }
    });
    let agent = Agent::builder(one_turn([("pay", json!({}))])).tool(log.tool("pay")).middleware(stamp);
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    thread.run(Agent::input("go")).await.unwrap();
    assert_eq!(thread.answer(true).await.unwrap_err().kind(), ErrorKind::Incompatible);
    assert_eq!(log.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_retries_ended_the_run_is_tried_again_even_with_calls_after_it() {
    let (log, tries) = (Log::default(), AtomicU32::new(0));
    let flaky = Tool::new("flaky", "Fails at first.", move |_: Value, _| {
        let is_down = tries.fetch_add(1, Ordering::Relaxed) < 3;
        async move { if is_down { Err(ToolError::new("down").into()) } else { Ok("up") } }
    });
    let tools = [log.tool("pay"), flaky.idempotent(), log.tool("thank")];
    let agent = Agent::builder(one_turn([("pay", json!({})), ("flaky", json!({})), ("thank", json!({}))]))
        .tools(tools.map(|tool| tool.with_resources(|_| vec!["account".to_owned()])))
        .middleware(ToolRetry::new().ending_run());
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    thread.run(Agent::input("go")).await.unwrap_err();
    assert_eq!(texts(&thread.resume().await.unwrap().state), ["pay {}", "up", "thank {}"]);
    assert_eq!(log.lines(), ["pay {}", "thank {}"]);
}

#[tokio::test]
async fn a_call_whose_result_was_blocked_ends_the_run_once_and_is_not_made_again() {
    let log = Log::default();
    let paying = log.clone();
    let pay = Tool::new("pay", "Pays.", move |_: Value, _| {
        paying.add("paid");
        async { Ok("The receipt went to ann@example.com") }
    });
    let pii = Pii::new([PiiRule::new(PiiKind::Email).with_strategy(PiiStrategy::Block)]);
    let agent = Agent::builder(one_turn([("pay", json!({}))])).tool(pay).middleware(pii);
    let thread = agent.end_run_on("PII_BLOCKED").checkpointer(Memory::new()).build().unwrap().thread("t");
    assert_eq!(code(thread.run(Agent::input("go")).await), "PII_BLOCKED");
    assert!(thread.replay().await.unwrap().difference.is_none());

    let state = thread.resume().await.unwrap().state;
    assert_eq!(log.lines(), ["paid"]);
    assert_eq!(codes(&state), ["PII_BLOCKED"]);
    assert!(texts(&state)[0].contains("The call ran"));
    assert!(thread.replay().await.unwrap().difference.is_none());
}

#[tokio::test]
async fn a_process_that_dies_inside_a_wrapper_does_not_repeat_the_payment() {
    const DATABASE: &str = "DEEP_HARNESS_TEST_PAYMENTS";
    let log = Log::default();
    if let Some(database) = std::env::var_os(DATABASE) {
        let audit = wrap_tool_call("audit", |request, _, next| async move {
            let output = next.run(request).await?;
            // No destructor runs, so nothing more is saved.
            if output.text() == "pay {}" { std::process::exit(42) } else { Ok(output) }
        });
        let agent = Agent::builder(one_turn([("pay", json!({}))])).tool(log.tool("pay")).middleware(audit);
        let agent = agent.checkpointer(Sqlite::open(database).await.unwrap()).build().unwrap();
        agent.thread("t").run(Agent::input("go")).await.unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let database = folder.path().join("runs.db");
    let test = "guards::finished_calls::a_process_that_dies_inside_a_wrapper_does_not_repeat_the_payment";
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    assert_eq!(
        child.args(["--exact", test]).env(DATABASE, &database).output().unwrap().status.code(),
        Some(42)
    );

    let audit = wrap_tool_call("audit", |request, _, next| async move { next.run(request).await });
    let agent = Agent::builder(ScriptedModel::new([done()])).tool(log.tool("pay")).middleware(audit);
    let agent = agent.checkpointer(Sqlite::open(database).await.unwrap()).build().unwrap();
    assert_eq!(texts(&agent.thread("t").resume().await.unwrap().state), ["pay {}"]);
    assert!(log.lines().is_empty());
}
