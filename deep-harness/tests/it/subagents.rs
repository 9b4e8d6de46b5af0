//! Declared sub-agents.

use std::time::Duration;

use deep_harness::backend::{FILES, FileData, Files, MemoryBackend};
use deep_harness::middleware::{
    FileOperation, Filesystem, Middleware, Permission, Size, SubAgent, SubAgentSpec, SubAgents,
    Summarization, TODOS,
};
use deep_harness::{Agent, ApprovalRequest, ApprovalRule, MESSAGES, Tool, ToolError, ToolOutput};
use deep_models::{ChatRequest, Message, Role, ScriptedModel, TokenUsage};
use graph_checkpoint::{Memory, Sqlite};
use graph_core::reducer::Append;
use graph_core::storage::Scan;
use graph_core::{Channel, Channels, Checkpointer, Update};
use serde_json::{Value, json};

use crate::stage::{Log, calling, codes, texts};

/// Plays every agent. Its first user message is a JSON list of the calls to make; then it repeats their results.
fn obedient() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let calls: Vec<(String, Value)> =
            serde_json::from_str(&request.messages.get(0).unwrap().text()).unwrap_or_default();
        let results = request.messages.iter().filter(|message| message.role() == Role::Tool);
        let reply = if request.messages.len() == 1 && !calls.is_empty() {
            let calls = calls.into_iter().enumerate();
            Message::assistant("").with_tool_calls(
                calls.map(|(n, (name, args))| deep_models::ToolCall::new(format!("c{n}"), name, args)),
            )
        } else if request.messages.len() == 1 {
            Message::assistant("idle")
        } else {
            Message::assistant(
                results.map(|result| result.error_code().unwrap_or("ok")).collect::<Vec<_>>().join(" "),
            )
        };
        Ok(reply.with_usage(TokenUsage::new(1, 1)))
    })
}

fn task_for(agent: &str, calls: Value) -> Value {
    json!(["task", { "subagent_type": agent, "description": calls.to_string() }])
}

fn task(calls: Value) -> Value {
    task_for("general-purpose", calls)
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!(["edit_file", { "file_path": path, "old_string": old, "new_string": new }])
}

fn write(path: &str, content: &str) -> Value {
    json!(["write_file", { "file_path": path, "content": content }])
}

fn input(calls: Value, files: &[(&str, &str)]) -> Update<Channels> {
    let files: Vec<_> = files.iter().map(|(path, text)| (*path, FileData::from(*text))).collect();
    Agent::input(calls.to_string()).write(&FILES, files)
}

fn files(state: &Channels) -> Vec<String> {
    state
        .get(&FILES)
        .unwrap()
        .iter()
        .map(|(path, data)| format!("{path}={}", data.as_text().unwrap()))
        .collect()
}

async fn run(calls: Value, files: &[(&str, &str)]) -> Channels {
    Agent::deep(obedient()).build().unwrap().run(input(calls, files)).await.unwrap().state
}

fn tool_names(request: &ChatRequest) -> Vec<&str> {
    request.tools.iter().map(|tool| tool.name()).collect()
}

#[tokio::test(start_paused = true)]
async fn they_run_together_see_only_their_task_and_add_to_the_usage() {
    let model = obedient().with_latency(Duration::from_secs(1));
    let agent = Agent::deep(model.clone())
        .system_prompt("PARENT")
        .subagent(SubAgentSpec::new("poet", "Rhymes.").system_prompt("CHILD"));
    let start = tokio::time::Instant::now();
    let outcome = agent
        .build()
        .unwrap()
        .run(input(json!([task_for("poet", json!([])), task(json!([]))]), &[]))
        .await
        .unwrap();
    assert_eq!((start.elapsed().as_secs(), outcome.usage.get("total_tokens")), (3, 8));

    let requests = model.requests();
    let system = |index: usize| requests[index].system.clone().unwrap();
    assert!(system(0).contains("PARENT") && system(1).contains("CHILD") && !system(1).contains("PARENT"));
    assert!(tool_names(&requests[0]).contains(&"task") && !tool_names(&requests[1]).contains(&"task"));
    assert_eq!(requests[1].messages.len(), 1);
}

#[tokio::test]
async fn only_real_changes_come_back_deletions_included() {
    let todos = json!(["write_todos", { "todos": [{ "content": "inner", "status": "pending" }] }]);
    let child = json!([todos, write("/new", "n"), ["delete", { "file_path": "/gone" }], write("/same", "s")]);
    let start = [("/gone", "g"), ("/same", "s"), ("/other", "o")];

    let alone = run(json!([task(child.clone())]), &start).await;
    assert_eq!(files(&alone), ["/new=n", "/other=o", "/same=s"]);
    assert!(alone.get(&TODOS).unwrap().is_empty());
    assert_eq!(alone.get(&MESSAGES).unwrap().len(), 4);

    // Writing back an untouched copy would undo what the parent did meanwhile.
    let beside =
        run(json!([task(child), write("/other", "changed"), write("/same", "changed")]), &start).await;
    assert_eq!(files(&beside), ["/new=n", "/other=changed", "/same=changed"]);
    assert_eq!(codes(&beside), ["ok"; 3]);
}

#[tokio::test]
async fn edits_to_different_parts_of_one_file_are_merged() {
    let calls = json!([
        task(json!([edit("/f", "one", "1")])),
        task(json!([edit("/f", "five", "5")])),
        edit("/f", "three", "3")
    ]);
    let state = run(calls, &[("/f", "one\r\ntwo\r\nthree\r\nfour\r\nfive")]).await;
    assert_eq!(files(&state), ["/f=1\r\ntwo\r\n3\r\nfour\r\n5"]);
    assert_eq!(codes(&state), ["ok"; 3]);
}

#[tokio::test]
async fn a_conflict_is_an_error_in_the_later_result_and_its_other_changes_apply() {
    let delete = json!(["delete", { "file_path": "/f" }]);
    for loser in [edit("/f", "one", "B"), delete, write("/dir/inner", "B")] {
        let winner = json!([edit("/f", "one", "A"), write("/dir", "A")]);
        let state =
            run(json!([task(winner), task(json!([loser, write("/mine", "B")]))]), &[("/f", "one\n")]).await;
        assert_eq!(files(&state), ["/dir=A", "/f=A\n", "/mine=B"]);
        assert_eq!(codes(&state), ["ok", ToolError::CONFLICT]);
        assert!(
            texts(&state)[1].contains("not applied") && texts(&state)[1].ends_with("ok ok"),
            "{:?}",
            texts(&state)
        );
    }
}

#[tokio::test]
async fn the_merge_limit_and_the_conflict_note_are_settable() {
    let agent = Agent::deep(obedient()).max_merged_lines(2).conflict_note("Redo {paths}.").build().unwrap();
    let calls = json!([task(json!([edit("/f", "one", "1")])), task(json!([edit("/f", "three", "3")]))]);
    let state = agent.run(input(calls, &[("/f", "one\ntwo\nthree\n")])).await.unwrap().state;
    assert_eq!(files(&state), ["/f=1\ntwo\nthree\n"]);
    assert_eq!(texts(&state)[1], "Error: Redo `/f`.\n\nIts reply:\nok");
}

#[tokio::test]
async fn on_a_shared_backend_both_edits_apply() {
    let backend = std::sync::Arc::new(MemoryBackend::new());
    let outside = Files::outside_run(backend.clone());
    outside.write("/f", "one two").await.unwrap();
    let calls = json!([task(json!([edit("/f", "one", "1")])), task(json!([edit("/f", "two", "2")]))]);
    Agent::deep(obedient())
        .backend(backend)
        .build()
        .unwrap()
        .run(Agent::input(calls.to_string()))
        .await
        .unwrap();
    assert_eq!(outside.read_text("/f", 99).await.unwrap(), "1 2");
}

#[tokio::test]
async fn the_parents_files_are_not_stored_again_for_a_sub_agent() {
    let (memory, big) = (Memory::new(), "x".repeat(50_000));
    let thread = Agent::deep(obedient()).checkpointer(memory.clone()).build().unwrap().thread("t");
    thread.run(input(json!([task(json!([write("/small", "s")]))]), &[("/big", &big)])).await.unwrap();
    let entries = memory.entries(thread.id(), Scan::new(&thread.nested().await.unwrap()[0])).await.unwrap();
    assert!((1..10_000).contains(&entries.iter().map(|entry| entry.body.len()).sum::<usize>()));
}

#[tokio::test]
async fn approval_rules_reach_them_and_they_go_on_in_place_with_their_files() {
    let (log, model) = (Log::default(), obedient());
    let free = SubAgentSpec::new("free", "Needs no approval.").approval_rules(Vec::<ApprovalRule>::new());
    let builder = Agent::deep(model.clone()).tool(log.tool("send")).interrupt_on("send").subagent(free);
    let thread = builder.checkpointer(Memory::new()).build().unwrap().thread("t");
    let calls = json!([
        task(json!([["send", { "n": 1 }], edit("/f", "a", "b")])),
        task_for("free", json!([["send", { "n": 2 }]]))
    ]);

    let paused = thread.run(input(calls, &[("/f", "a")])).await.unwrap();
    assert_eq!((paused.interrupts.len(), log.lines()), (1, vec![r#"send {"n":2}"#.to_owned()]));
    let done =
        thread.answer(ApprovalRequest::of(&paused.interrupts[0]).unwrap().approve_all()).await.unwrap();
    assert_eq!(
        (files(&done.state), log.lines().len(), model.requests().len()),
        (vec!["/f=b".to_owned()], 2, 6)
    );
}

#[tokio::test]
async fn permissions_bind_them_besides_their_own() {
    let deny = |path| [Permission::deny([FileOperation::Write], [path])];
    let own = SubAgentSpec::new("own", "Has its own rules.").permissions(deny("/b"));
    let agent = Agent::deep(obedient()).permissions(deny("/a")).subagent(own).build().unwrap();
    let both = |content| json!([write("/a", content), write("/b", content)]);
    let state = agent
        .run(input(json!([task(both("general")), task_for("own", both("own"))]), &[]))
        .await
        .unwrap()
        .state;
    assert_eq!(texts(&state), ["PERMISSION_DENIED ok", "PERMISSION_DENIED PERMISSION_DENIED"]);
    assert_eq!(files(&state), ["/b=general"]);
}

#[tokio::test]
async fn one_that_fails_or_hits_the_step_limit_leaves_its_siblings_and_parent_running() {
    let broken = SubAgentSpec::new("broken", "Fails.").model(ScriptedModel::new([]));
    let endless = SubAgentSpec::new("endless", "Loops.")
        .model(ScriptedModel::from_fn(|_| Ok(calling([("ls", json!({ "path": "/" }))]))));
    let agent = Agent::deep(obedient()).subagent(broken).subagent(endless).build().unwrap();
    let calls = json!([
        task_for("broken", json!([])),
        task_for("endless", json!([])),
        task(json!([write("/a", "a")]))
    ]);
    let state = agent.run(input(calls, &[])).recursion_limit(20).await.unwrap().state;
    assert_eq!(codes(&state), [ToolError::TOOL_ERROR, ToolError::TOOL_ERROR, "ok"]);
    assert!(texts(&state)[1].contains("limit of 20 steps"));
    assert_eq!(files(&state), ["/a=a"]);
}

#[tokio::test]
async fn their_own_writes_to_the_users_channels_go_through_the_parents_reducers() {
    const SEEN: Channel<Append<usize>> = Channel::new("seen");
    let count = Tool::new("count", "Counts.", |_: Value, context| async move {
        Ok(ToolOutput::new("counted")
            .with_update(Update::new().write(&SEEN, [context.state().get(&SEEN)?.len()])))
    });
    let agent = Agent::deep(obedient()).channel(&SEEN).tool(count).build().unwrap();
    let calls = json!([task(json!([["count", {}]])), task(json!([["count", {}]]))]);
    let state = agent.run(input(calls, &[]).write(&SEEN, [7, 7])).await.unwrap().state;
    assert_eq!(*state.get(&SEEN).unwrap(), [7, 7, 2, 2]);
}

#[tokio::test]
async fn alone_the_middleware_gives_them_its_default_model_and_tools() {
    let (log, inner) = (Log::default(), obedient());
    let subagents = SubAgents::new([SubAgentSpec::new("helper", "Helps.")]);
    let error = Agent::builder(obedient()).middleware(subagents.clone()).build().unwrap_err();
    assert!(error.to_string().starts_with("sub-agent `helper`: it has no model"), "{error}");

    let subagents = subagents.with_default_model(inner.clone()).with_default_tools([log.tool("send")]);
    let agent = Agent::builder(obedient()).middleware(subagents).build().unwrap();
    agent.run(Agent::input(json!([task_for("helper", json!([["send", {}]]))]).to_string())).await.unwrap();
    assert_eq!((log.lines(), tool_names(&inner.requests()[0])), (vec!["send {}".to_owned()], vec!["send"]));
}

#[tokio::test]
async fn a_mounted_deep_agent_shares_the_files() {
    let mounted = SubAgent::agent("mounted", "Edits.", &Agent::deep(obedient()).build().unwrap());
    let agent = Agent::deep(obedient()).subagent(mounted).build().unwrap();
    let state = agent
        .run(input(json!([task_for("mounted", json!([edit("/f", "a", "b")]))]), &[("/f", "a")]))
        .await
        .unwrap()
        .state;
    assert_eq!(files(&state), ["/f=b"]);
}

#[test]
fn their_mistakes_are_the_parents() {
    let build = |spec: SubAgentSpec| Agent::deep(obedient()).subagent(spec).build().unwrap_err().to_string();
    let spec = || SubAgentSpec::new("clerk", "Files.");
    assert!(
        build(spec().approval_rules(["wirte_file"]))
            .starts_with("sub-agent `clerk`: `interrupt_on` names the unknown tool")
    );
    assert!(build(spec().only_tools(["red_file"])).contains("no tool `red_file`"));
    assert!(build(spec().approval_rules(["write_file"])).contains("needs a checkpointer"));
}

#[tokio::test]
async fn delegating_is_no_way_round_a_middlewares_approval_rule() {
    struct Guard;
    impl Middleware for Guard {
        fn name(&self) -> &str {
            "guard"
        }

        fn approval_rules(&self) -> Vec<ApprovalRule> {
            vec!["send".into()]
        }
    }
    let log = Log::default();
    let agent = Agent::deep(obedient()).tool(log.tool("send")).middleware(Guard).checkpointer(Memory::new());
    let run = agent.build().unwrap().thread("t").run(input(json!([task(json!([["send", {}]]))]), &[]));
    assert!(run.await.unwrap().is_paused() && log.lines().is_empty());
}

#[test]
fn permissions_are_never_dropped_by_a_replaced_filesystem() {
    let deep = || Agent::deep(obedient()).permissions([Permission::deny([FileOperation::Write], ["/**"])]);
    let other = || Filesystem::new(MemoryBackend::new());
    let spec = || SubAgentSpec::new("clerk", "Files.").middleware(other());
    for agent in [deep().without_general_purpose().middleware(other()), deep().subagent(spec())] {
        assert!(agent.build().unwrap_err().to_string().contains("permissions cannot apply"));
    }
    deep().subagent(spec().permissions([])).build().unwrap();
}

#[tokio::test]
async fn listing_the_built_in_channels_does_not_bypass_the_merge_or_the_isolation() {
    let agent = Agent::deep(obedient()).channel(&FILES).channel(&MESSAGES).build().unwrap();
    let calls = json!([task(json!([edit("/f", "one", "A")])), task(json!([edit("/f", "one", "B")]))]);
    let state = agent.run(input(calls, &[("/f", "one")])).recursion_limit(20).await.unwrap().state;
    assert_eq!(codes(&state), ["ok", ToolError::CONFLICT]);
    assert_eq!(files(&state), ["/f=A"]);
}

#[tokio::test]
async fn after_a_crash_one_goes_on_in_place_and_a_finished_one_does_not_run_again() {
    let (folder, log, model) = (tempfile::tempdir().unwrap(), Log::default(), obedient());
    let open = async || Sqlite::open(folder.path().join("runs.db")).await.unwrap();
    let thread = |sqlite, hangs: bool| {
        let wait = Tool::new("wait", "Waits.", move |_: Value, _| async move {
            if hangs {
                std::future::pending::<()>().await;
            }
            Ok("waited")
        });
        Agent::deep(model.clone())
            .tools([log.tool("send"), wait])
            .checkpointer(sqlite)
            .build()
            .unwrap()
            .thread("t")
    };
    let slow = task(json!([["send", { "n": 1 }], write("/slow", "s"), ["wait", {}]]));
    let calls = json!([slow, task(json!([["send", { "n": 2 }], write("/quick", "q")]))]);

    let first = open().await;
    let doomed = thread(first.clone(), true);
    let quick_one_is_saved = async {
        while !doomed.state().await.is_ok_and(|now| now.next == ["tool"]) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        ended = doomed.run(input(calls, &[])).into_future() => panic!("{:?}", ended.map(drop)),
        saved = tokio::time::timeout(Duration::from_secs(30), quick_one_is_saved) => saved.unwrap(),
    }
    first.close().await.unwrap();

    let state = thread(open().await, false).resume().await.unwrap().state;
    assert_eq!(texts(&state), ["ok ok ok", "ok ok"]);
    assert_eq!(files(&state), ["/quick=q", "/slow=s"]);
    assert_eq!((log.lines().len(), model.requests().len()), (2, 6));
}

#[tokio::test]
async fn an_update_while_one_waits_is_not_undone_by_its_merge() {
    let agent = Agent::deep(obedient()).tool(Log::default().tool("send")).interrupt_on("send");
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    let calls = json!([task(json!([["send", {}], write("/a", "a")])), task(json!([write("/b", "b")]))]);
    thread.run(input(calls, &[("/f", "old")])).await.unwrap();
    thread.update(Update::new().write(&FILES, [("/f", FileData::from("new"))])).await.unwrap();
    let request = ApprovalRequest::of(&thread.resume().await.unwrap().interrupts[0]).unwrap();
    let state = thread.answer(request.approve_all()).await.unwrap().state;
    assert_eq!(files(&state), ["/a=a", "/b=b", "/f=new"]);
}

#[tokio::test]
async fn their_archives_and_moved_results_stay_with_them() {
    let flood =
        Tool::new("flood", "Floods.", |args: Value, _| async move { Ok(format!("{args}\n").repeat(20_000)) });
    let summarizer = ScriptedModel::from_fn(|_| Ok(Message::assistant("S")));
    let summarization = Summarization::new()
        .with_model(summarizer)
        .with_trigger(Size::Messages(3))
        .with_keep(Size::Messages(1));
    let agent = Agent::deep(obedient()).tool(flood).summarization(summarization).build().unwrap();
    let calls = json!([1, 1, 2].map(|n| task(json!([["flood", { "n": n }]]))));
    let state = agent.run(input(calls, &[])).await.unwrap().state;
    assert_eq!(codes(&state), ["ok"; 3]);
    assert_eq!(files(&state), [""; 0]);
}

const TEA: &str = "---\nname: tea\ndescription: Brews tea.\n---\nBoil water.";

#[tokio::test]
async fn a_declared_one_has_its_own_skills_and_the_general_one_the_parents() {
    let model = obedient();
    let own = SubAgentSpec::new("own", "Has skills.").skills(["/own"]);
    let agent = Agent::deep(model.clone()).skills(["/main"]).subagent(own).build().unwrap();
    let both = || json!([["use_skill", { "name": "tea" }], ["use_skill", { "name": "coffee" }]]);
    let skills = [("/own/tea/SKILL.md", TEA), ("/main/coffee/SKILL.md", &TEA.replace("tea", "coffee"))];
    let state =
        agent.run(input(json!([task_for("own", both()), task(both())]), &skills)).await.unwrap().state;
    assert_eq!(texts(&state), ["ok INVALID_ARGUMENTS", "INVALID_ARGUMENTS ok"]);
    let last = model.requests().pop().unwrap().system.unwrap();
    assert!(last.contains("- coffee:") && !last.contains("- tea:"), "its list stays with it");
}

#[tokio::test]
async fn permissions_bind_use_skill_in_the_agent_and_in_them() {
    let deny = Permission::deny([FileOperation::Read], ["/s/secret", "/**/.env"]);
    let agent = Agent::deep(obedient()).skills(["/s"]).permissions([deny]).build().unwrap();
    let uses =
        [json!({ "name": "tea" }), json!({ "name": "tea", "file": ".env" }), json!({ "name": "secret" })];
    let mut calls = uses.map(|arguments| json!(["use_skill", arguments])).to_vec();
    calls.push(task(json!(calls)));
    let skills = [
        ("/s/tea/SKILL.md", TEA),
        ("/s/tea/.env", "KEY"),
        ("/s/secret/SKILL.md", &TEA.replace("tea", "secret")),
    ];
    let state = agent.run(input(json!(calls), &skills)).await.unwrap().state;
    assert_eq!(codes(&state), ["ok", "PERMISSION_DENIED", "INVALID_ARGUMENTS", "ok"]);
    assert_eq!(texts(&state)[3], "ok PERMISSION_DENIED INVALID_ARGUMENTS");
}
