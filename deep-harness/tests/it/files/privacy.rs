//! Evicted results and summarized history belong to the agent and the thread that made them.

use deep_harness::backend::{FILES, StateBackend};
use deep_harness::middleware::FileOperation::{Read, Write};
use deep_harness::middleware::{Filesystem, Permission, Size, SubAgentSpec, Summarization, ToolSelector};
use deep_harness::{Agent, DeepAgentBuilder, MESSAGES, Tool};
use deep_models::{Message, Role, ScriptedModel, ToolCall};
use graph_checkpoint::{Memory, Sqlite};
use graph_core::wire::JsonGraph;
use graph_core::{Archive, Channels, Thread, Update};
use serde_json::{Value, json};

use super::{DENIED, Workspace, delete, glob, grep, ls, read, write};
use crate::stage::{calling, one_turn, results, texts};

const RESULTS: &str = "/large_tool_results";
const HISTORY: &str = "/conversation_history";

fn log() -> String {
    (1..=9000).map(|n| format!("SECRET-{n:05}\n")).collect()
}

fn flood() -> Tool {
    Tool::new("flood", "Floods.", async |_: Value, _| Ok(log()))
}

/// Makes the call that the user's message gives as JSON, and then says `done`.
fn obedient() -> ScriptedModel {
    ScriptedModel::from_fn(|request| {
        let last = request.messages.iter().next_back().filter(|last| last.role() == Role::User);
        Ok(match last.and_then(|last| serde_json::from_str::<(String, Value)>(&last.text()).ok()) {
            Some((tool, arguments)) => calling([(&*tool, arguments)]),
            None => Message::assistant("done"),
        })
    })
}

/// The call's result, or its code if it failed.
async fn ask(thread: &Thread<Channels>, call: (&str, Value)) -> String {
    let state = thread.run(Agent::input(json!(call).to_string())).await.unwrap().state;
    let result = results(&state).pop().unwrap();
    result.error_code().map_or_else(|| result.text().into_owned(), str::to_owned)
}

fn summarizing_at(messages: usize) -> Summarization {
    let summarizer = ScriptedModel::from_fn(|_| Ok(Message::assistant("S")));
    Summarization::new()
        .with_model(summarizer)
        .with_trigger(Size::Messages(messages))
        .with_keep(Size::Messages(2))
}

fn deep(workspace: &Workspace) -> DeepAgentBuilder {
    Agent::deep(obedient()).backend(workspace.backend()).tool(flood()).checkpointer(Memory::new())
}

fn path_in(text: &str) -> &str {
    text.split_whitespace().find(|word| word.starts_with(RESULTS)).unwrap()
}

#[tokio::test]
async fn an_agent_reads_its_own_whatever_its_permissions() {
    for rule in [Permission::deny([Read, Write], ["/**"]), Permission::interrupt([Read], ["/**"])] {
        let workspace = Workspace::with(&[]);
        let agent = deep(&workspace).permissions([rule]).summarization(summarizing_at(8));
        let thread = agent.build().unwrap().thread("t");
        thread.run(Agent::input("My password is swordfish.")).await.unwrap();
        let notice = ask(&thread, ("flood", json!({}))).await;
        let path = path_in(&notice);

        assert!(ask(&thread, read(path)).await.starts_with("1\tSECRET-00001\n"));
        assert_eq!(ask(&thread, ls(RESULTS)).await, path);
        assert_eq!(ask(&thread, glob("*.txt", RESULTS)).await, path);
        assert_eq!(ask(&thread, glob("/large_tool_results/*", "/")).await, path);
        assert_eq!(ask(&thread, grep("T-04500", RESULTS)).await, format!("{path}\n  4500: SECRET-04500"));
        assert!(ask(&thread, grep("password", HISTORY)).await.contains("My password is swordfish."));
        assert_eq!(ask(&thread, write(path, "x")).await, DENIED);
        assert_eq!(ask(&thread, delete(path)).await, DENIED);
        assert_eq!(std::fs::read_dir(workspace.path("")).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn no_other_thread_or_agent_finds_them() {
    let (workspace, child) = (Workspace::with(&[]), obedient());
    let clerk = SubAgentSpec::new("clerk", "Files.").model(child.clone());
    let agent = deep(&workspace).summarization(summarizing_at(4)).subagent(clerk).build().unwrap();
    let (own, other) = (agent.thread("own"), agent.thread("other"));
    let notice = ask(&own, ("flood", json!({}))).await;

    for call in [grep("-0000", "/"), grep("-0000", RESULTS), grep("-0000", HISTORY), read(path_in(&notice))] {
        ask(&own, ("task", json!({ "subagent_type": "clerk", "description": json!(call).to_string() })))
            .await;
        assert!(!ask(&other, call).await.contains("SECRET"));
    }
    assert_eq!(child.requests().len(), 8);
    assert!(!format!("{:?}", child.requests()).contains("SECRET"));
}

#[tokio::test]
async fn a_deleted_threads_messages_and_results_are_gone() {
    let workspace = Workspace::with(&[]);
    let sqlite = Sqlite::open(workspace.path("threads.db")).await.unwrap();
    let agent = deep(&workspace).summarization(summarizing_at(4)).checkpointer(sqlite.clone());
    let thread = agent.build().unwrap().thread("t");
    thread.run(Agent::input("A SECRET.")).await.unwrap();
    ask(&thread, ("flood", json!({}))).await;
    assert!(ask(&thread, grep("A SEC", HISTORY)).await.contains("A SECRET."));

    Archive::new(sqlite.clone()).delete("t").await.unwrap();
    Archive::new(sqlite.clone()).compact().await.unwrap();
    sqlite.close().await.unwrap();
    let mut folders = vec![workspace.path("")];
    while let Some(path) = folders.pop() {
        match std::fs::read(&path) {
            Ok(bytes) => assert!(!String::from_utf8_lossy(&bytes).contains("SECRET"), "{path:?}"),
            Err(_) => folders.extend(std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path())),
        }
    }
}

#[tokio::test]
async fn they_are_neither_state_files_nor_in_what_a_client_sends_or_gets() {
    let agent = Agent::deep(obedient()).tool(flood()).summarization(summarizing_at(3));
    let agent = agent.checkpointer(Memory::new()).build().unwrap();
    let state = agent.thread("t").run(Agent::input(json!(["flood", {}]).to_string())).await.unwrap().state;
    assert!(state.get(&FILES).unwrap().is_empty());
    assert!(!format!("{:?}", JsonGraph::from(&agent).schemas()).contains("private_files"));
}

#[tokio::test]
async fn what_an_agent_could_not_read_back_is_neither_moved_nor_promised() {
    let model = || one_turn([("flood", json!({}))]);
    let only_ls = || Filesystem::new(StateBackend::new()).only_tools(["ls", "grep"]);
    let other_reader = Tool::new("read_file", "Reads elsewhere.", async |_: Value, _| Ok(""));
    for agent in [
        Agent::deep(model()).tool(flood()).without_tool("read_file").summarization(summarizing_at(3)).build(),
        Agent::deep(model())
            .tools([flood(), other_reader])
            .filesystem(only_ls())
            .summarization(summarizing_at(3))
            .build(),
    ] {
        let state = agent.unwrap().run(Agent::input("go")).await.unwrap().state;
        assert!(texts(&state) == [log()]);
        assert_eq!(Summarization::summary(&state).unwrap().archive(), None);
    }
}

#[tokio::test]
async fn a_result_that_is_not_moved_is_cut_to_fit_the_window() {
    let model = one_turn([("flood", json!({}))]);
    let agent = Agent::deep(model.clone()).tool(flood()).without_tool("read_file").context_window(8000);
    agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    let sent = model.requests().pop().unwrap().messages.iter().next_back().unwrap().clone();
    assert!(sent.token_estimate() < 8000 && sent.text().contains("is left out"));
    assert!(!sent.text().contains(HISTORY) && !sent.text().contains(RESULTS));
}

#[tokio::test]
async fn the_notice_names_only_tools_that_the_agent_has() {
    let workspace = Workspace::with(&[]);
    let agent = deep(&workspace).without_tool("grep").build().unwrap();
    let notice = ask(&agent.thread("t"), ("flood", json!({}))).await;
    assert!(notice.contains("read_file") && !notice.contains("grep"), "{notice}");
}

#[tokio::test]
async fn a_selection_of_tools_leaves_a_way_to_read_a_moved_result() {
    let (model, chooser) =
        (one_turn([("flood", json!({}))]), one_turn([("select_tools", json!({ "tools": ["flood"] }))]));
    let agent = Agent::deep(model.clone()).tool(flood()).middleware(ToolSelector::new().with_model(chooser));
    agent.build().unwrap().run(Agent::input("go")).await.unwrap();
    let offered = model
        .requests()
        .into_iter()
        .map(|request| Vec::from_iter(request.tools.iter().map(|tool| tool.name())).join(" "));
    assert_eq!(offered.collect::<Vec<_>>(), ["flood", "read_file flood"]);
}

#[tokio::test]
async fn a_result_that_is_the_answer_is_not_moved() {
    let agent = Agent::deep(one_turn([("flood", json!({}))])).tool(flood().return_directly());
    let state = agent.build().unwrap().run(Agent::input("go")).await.unwrap().state;
    assert!(Agent::answer(&state) == Some(log()));
}

#[tokio::test]
async fn the_projects_own_files_in_those_folders_stay_in_reach_under_its_rules() {
    let files = [("conversation_history/mine.md", "note"), ("conversation_history/no.md", "note")];
    let workspace = Workspace::with(&files);
    let agent = deep(&workspace).permissions([Permission::deny([Read], ["/*/no.md"])]);
    let thread = agent.build().unwrap().thread("t");
    for call in [ls(HISTORY), glob("*", HISTORY), glob("*", "/")] {
        assert_eq!(ask(&thread, call).await, "/conversation_history/mine.md");
    }
    assert_eq!(ask(&thread, read("/conversation_history/no.md")).await, DENIED);
}

#[tokio::test]
async fn those_in_the_backend_are_only_for_the_thread_that_they_were_written_for() {
    let evicted = "/large_tool_results/c_7-0123456789abcdef.txt";
    let (workspace, memory) = (Workspace::with(&[(&evicted[1..], "SECRET result")]), Memory::new());
    workspace.link("alias", "large_tool_results");
    // With no file tools, this leaves a thread as the first release did: its files are only in the backend.
    let earlier = Agent::builder(obedient()).middleware(summarizing_at(4).with_backend(workspace.backend()));
    let earlier = earlier.checkpointer(memory.clone()).build().unwrap().thread("own");
    let history = vec![
        Message::user("SECRET message"),
        Message::assistant("").with_tool_call(ToolCall::new("c-7", "flood", json!({}))),
        Message::tool_result("c-7", format!("Saved to {evicted}")).with_tool_name("flood"),
    ];
    earlier.run(Update::new().write(&MESSAGES, history)).await.unwrap();
    for _ in 0..3 {
        earlier.run(Agent::input("More.")).await.unwrap();
    }

    let agent = deep(&workspace).checkpointer(memory).build().unwrap();
    let (own, other) = (agent.thread("own"), agent.thread("other"));
    assert_eq!(ask(&own, read(evicted)).await, "1\tSECRET result");
    assert!(ask(&own, grep("SECRET", HISTORY)).await.contains("SECRET message"));
    assert_eq!(ask(&own, ls(HISTORY)).await.lines().count(), 3);

    let through_link = evicted.replace(RESULTS, "/alias");
    let searches = ["/", RESULTS, HISTORY, "/alias"].into_iter().flat_map(|at| [grep("SEC", at), ls(at)]);
    // Twice, since the first error names the path in a result of this thread.
    for call in [read(evicted), read(evicted), read(&through_link)].into_iter().chain(searches) {
        let result = ask(&other, call).await;
        assert!(!["SECRET", ".txt", ".md"].iter().any(|part| result.contains(part)), "{result}");
    }
}
