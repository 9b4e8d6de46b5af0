//! An overwrite or a delete never loses what is newer than the agent knows.

use std::fs;
use std::sync::Arc;

use deep_harness::backend::*;
use deep_harness::middleware::{Filesystem, MemoryFiles, MemorySource};
use deep_harness::{Agent, ApprovalResponse, Decision, Tool, async_trait};
use deep_models::{Message, ScriptedModel};
use graph_checkpoint::{Memory, Sqlite};
use serde_json::{Value, json};

use super::{Workspace, delete, edit, read, write};
use crate::stage::{calling, codes, texts};

const CONFLICT: &str = deep_harness::ToolError::CONFLICT;

fn script(turns: impl IntoIterator<Item = Message>) -> ScriptedModel {
    ScriptedModel::new(turns.into_iter().chain([Message::assistant("done")]))
}

/// A turn in which someone else writes a file.
fn user_writes(path: &str, text: &str) -> Message {
    calling([("user", json!({ "write": [path, text] }))])
}

/// The codes of the turns, which have `/a` and `/d/b` to start with.
async fn play_turns(backend: Arc<dyn Backend>, turns: Vec<Message>) -> (Vec<String>, Files) {
    let (files, shared) = (Files::outside_run(backend.clone()), backend.clone());
    files.write("/a", "one\ntwo\n").await.unwrap();
    files.write("/d/b", "b\n").await.unwrap();
    let user = Tool::new("user", "Stands for someone else.", move |arguments: Value, _| {
        let files = Files::outside_run(shared.clone());
        async move {
            let [path, text] = [0, 1].map(|at| arguments["write"][at].as_str().unwrap());
            files.upload(path, text).await?;
            Ok("written")
        }
    });
    let memory = MemoryFiles::new().with_source(MemorySource::new(backend.clone(), "/AGENTS.md"));
    let agent = Agent::builder(script(turns)).middleware(Filesystem::new(backend)).middleware(memory);
    let agent = agent.tool(user).build().unwrap();
    (codes(&agent.run(Agent::input("go")).await.unwrap().state), files)
}

async fn on_each_backend(turns: Vec<Message>, wanted: &[&str], path: &str, text: Option<&str>) {
    let workspace = Workspace::with(&[]);
    #[cfg(all(target_os = "linux", feature = "shell"))]
    let far = Workspace::with(&[]);
    let backends: Vec<Arc<dyn Backend>> = vec![
        Arc::new(MemoryBackend::new()),
        Arc::new(workspace.backend()),
        Arc::new(StoreBackend::new(["files"]).with_store(Memory::new())),
        #[cfg(all(target_os = "linux", feature = "shell"))]
        Arc::new(far.sandbox().await),
    ];
    for (number, backend) in backends.into_iter().enumerate() {
        let (codes, files) = play_turns(backend, turns.clone()).await;
        assert_eq!(codes, wanted, "backend {number}");
        assert_eq!(files.read_text(path, 100).await.ok().as_deref(), text, "backend {number}");
    }
}

#[tokio::test]
async fn a_partly_read_file_is_not_replaced_until_it_is_read_or_deleted() {
    let line =
        |offset: u32| calling([("read_file", json!({ "file_path": "/a", "offset": offset, "limit": 1 }))]);
    let replace = || calling([write("/a", "one\n")]);
    on_each_backend(vec![line(0), replace()], &["ok", CONFLICT], "/a", Some("one\ntwo\n")).await;
    on_each_backend(vec![line(1), replace()], &["ok", CONFLICT], "/a", Some("one\ntwo\n")).await;
    on_each_backend(vec![line(0), line(1), line(0), replace()], &["ok"; 4], "/a", Some("one\n")).await;
    let discarded = vec![line(0), calling([delete("/a")]), replace(), replace()];
    on_each_backend(discarded, &["ok"; 4], "/a", Some("one\n")).await;
}

#[tokio::test]
async fn a_change_since_the_read_is_kept_until_the_file_is_read_again() {
    let middle = ("read_file", json!({ "file_path": "/a", "offset": 1 }));
    let turns = vec![
        calling([read("/a")]),
        user_writes("/a", "USER\ntwo\n"),
        calling([write("/a", "x")]),
        calling([delete("/a")]),
        calling([edit("/a", "two", "2"), write("/a", "x")]),
        calling([middle]),
        calling([read("/a"), write("/a", "x")]),
    ];
    let refused = ["ok", "ok", CONFLICT, CONFLICT, "ok", CONFLICT, "ok", "ok", CONFLICT];
    on_each_backend(turns.clone(), &refused, "/a", Some("USER\n2\n")).await;

    let turns = [turns, vec![calling([read("/a")]), calling([write("/a", "x")])]].concat();
    on_each_backend(turns, &[&refused[..], &["ok", "ok"]].concat(), "/a", Some("x")).await;
}

#[tokio::test]
async fn an_entry_that_is_newer_than_the_prompts_memory_is_kept_until_it_is_read() {
    let turns = vec![user_writes("/AGENTS.md", "theirs"), calling([write("/AGENTS.md", "ours")])];
    on_each_backend(turns.clone(), &["ok", CONFLICT], "/AGENTS.md", Some("theirs")).await;

    let again = vec![calling([read("/AGENTS.md")]), calling([write("/AGENTS.md", "both")])];
    on_each_backend([turns, again].concat(), &["ok", CONFLICT, "ok", "ok"], "/AGENTS.md", Some("both")).await;
}

#[tokio::test]
async fn a_folder_is_not_deleted_over_a_change_to_a_file_that_was_read() {
    let turns = vec![calling([read("/d/b")]), user_writes("/d/b", "USER"), calling([delete("/d")])];
    on_each_backend(turns, &["ok", "ok", CONFLICT], "/d/b", Some("USER")).await;
}

#[tokio::test]
async fn the_agents_own_changes_never_count() {
    let turns = vec![
        calling([write("/a", "1"), edit("/a", "1", "2"), write("/a", "3")]),
        calling([edit("/a", "3", "4")]),
        calling([delete("/a"), write("/a", "5")]),
        calling([write("/d/c", "c"), edit("/d/b", "b", "bb"), delete("/d"), write("/d/b", "new")]),
        calling([delete("/d")]),
    ];
    on_each_backend(turns, &["ok"; 11], "/a", Some("5")).await;
}

#[tokio::test]
async fn a_file_that_became_binary_can_be_deleted_after_a_look() {
    let turns = vec![
        calling([read("/a")]),
        user_writes("/a", "\0"),
        calling([delete("/a")]),
        calling([read("/a")]),
        calling([delete("/a")]),
    ];
    on_each_backend(turns, &["ok", "ok", CONFLICT, "TOOL_ERROR", "ok"], "/a", None).await;
}

#[tokio::test]
async fn what_changes_or_appears_during_a_pause_survives_the_approval_and_a_restart() {
    let workspace = Workspace::with(&[("unread", "old"), ("folder/old", "old"), ("untouched", "old")]);
    let calls = [write("/unread", "x"), write("/new", "x"), delete("/folder"), write("/untouched", "x")];
    let model = script([calling(calls)]);
    let open = async || Sqlite::open(workspace.path("../runs.db")).await.unwrap();
    let agent = |sqlite: &Sqlite| {
        let agent = Agent::builder(model.clone()).middleware(Filesystem::new(workspace.backend()));
        agent.interrupt_on("delete").checkpointer(sqlite.clone()).build().unwrap()
    };
    let first = open().await;
    agent(&first).thread("t").run(Agent::input("go")).await.unwrap();
    first.close().await.unwrap();
    let changed = ["unread", "new", "folder/added"];
    changed.iter().for_each(|path| fs::write(workspace.path(path), "USER").unwrap());

    let thread = agent(&open().await).thread("t");
    let state = thread.answer(ApprovalResponse::from(Decision::Approve)).await.unwrap().state;
    assert_eq!(codes(&state), [CONFLICT, CONFLICT, CONFLICT, "ok"]);
    assert!(texts(&state)[0].contains("Read it again"), "{:?}", texts(&state));
    assert_eq!(changed.map(|path| workspace.text(path).unwrap()), ["USER"; 3]);
    assert_eq!(workspace.text("untouched").unwrap(), "x");
    thread.replay().assert_same().await;
}

#[tokio::test]
async fn a_file_in_the_state_that_new_input_changed_is_kept() {
    let done = || Message::assistant("done");
    let model = script([calling([read("/a")]), done(), calling([write("/a", "x")])]);
    let agent =
        Agent::builder(model).middleware(Filesystem::new(StateBackend::new())).checkpointer(Memory::new());
    let thread = agent.build().unwrap().thread("t");
    let input = |text| Agent::input("go").write(&FILES, [("/a", FileData::from(text))]);
    thread.run(input("old")).await.unwrap();
    let state = thread.run(input("USER")).await.unwrap().state;
    assert_eq!(codes(&state), ["ok", CONFLICT]);
    assert_eq!(state.get(&FILES).unwrap().get("/a").unwrap().as_text(), Some("USER"));
}

#[tokio::test]
async fn a_sub_agent_is_held_to_it_too() {
    let workspace = Workspace::with(&[("a", "old")]);
    let task = ("task", json!({ "description": "write", "subagent_type": "general-purpose" }));
    let model = script([calling([task]), calling([write("/a", "x")]), Message::assistant("tried")]);
    let agent = Agent::deep(model).backend(workspace.backend()).interrupt_on("write_file");
    let thread = agent.checkpointer(Memory::new()).build().unwrap().thread("t");
    thread.run(Agent::input("go")).await.unwrap();
    fs::write(workspace.path("a"), "USER").unwrap();
    let state = thread.answer(ApprovalResponse::from(Decision::Approve)).await.unwrap().state;
    assert_eq!(
        (Agent::answer(&state).unwrap(), workspace.text("a").unwrap()),
        ("done".into(), "USER".into())
    );
}

/// A folder in which another process creates each file just after this one found it missing.
struct Raced(Workspace);

#[async_trait]
impl Backend for Raced {
    async fn ls(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<Found<Entry>> {
        self.0.backend().ls(scope, path).await
    }

    async fn download(&self, scope: &Scope, path: &VirtualPath, max_bytes: u64) -> BackendResult<Vec<u8>> {
        let found = self.0.backend().download(scope, path, max_bytes).await;
        // The first look is the one for the prompt.
        if found.is_err() && fs::create_dir(self.0.path("../prompted")).is_err() {
            fs::write(self.0.path(path.name()), "theirs\n").unwrap();
        }
        found
    }

    async fn upload(&self, scope: &Scope, path: &VirtualPath, bytes: Vec<u8>) -> BackendResult<()> {
        self.0.backend().upload(scope, path, bytes).await
    }

    async fn delete(&self, scope: &Scope, path: &VirtualPath) -> BackendResult<()> {
        self.0.backend().delete(scope, path).await
    }
}

#[tokio::test]
async fn a_memory_files_first_entry_does_not_replace_that_of_another_process() {
    let backend = Arc::new(Raced(Workspace::with(&[])));
    let memory =
        MemoryFiles::new().with_source(MemorySource::new(backend.clone(), "/own.md").with_edit_tool());
    let model = script([calling([("edit_memory", json!({ "file_path": "/own.md", "new_string": "ours" }))])]);
    Agent::builder(model).middleware(memory).build().unwrap().run(Agent::input("go")).await.unwrap();
    assert_eq!(backend.0.text("own.md").unwrap(), "theirs\nours\n");
}
