//! A database of format 5, and exports of format 4. Users have such files, so a fixture is never written again.
//!
//! Nothing in them expires or falls due before the year 2200.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use deep_models::test_server::TestServer;
use graph_checkpoint::{EncryptionKey, Sqlite};
use graph_core::{Archive, Checkpointer, Context, List, NodeResult, START, State, StateGraph, Thread};
use serde_json::{Value, json};

use crate::langgraph::{assert_fan_goes_on, fixture};
use crate::serve::{Client, Serving, asking};
use crate::support::*;

const OWNED: &str = "00000000-0000-4000-8000-000000000001";
const PAUSED: &str = "00000000-0000-4000-8000-000000000002";
const EDITED: &str = "00000000-0000-4000-8000-000000000003";
const WORDS: &str = "00000000-0000-4000-8000-000000000004";
const SCHEDULED: &str = "00000000-0000-4000-8000-000000000005";

const DB: &str = "../runs.db";
const ADA: &str = "the-long-key-of-ada";
const SETTINGS: &str = r#"
backend.type = "state"
routes."/memories/" = { type = "store" }
interrupt_on.delete = true
users.keys = [{ id = "ada", key_env = "ADA_API_KEY" }]
"#;

/// The program on one database. Its model makes the call that a prompt spells out, and otherwise says "Done."
pub(crate) struct Program {
    user: User,
    db: String,
    key: Option<String>,
}

impl Program {
    pub(crate) fn on(db: &str) -> Self {
        let model = TestServer::start(|request| {
            let last = texts(&request["messages"]).pop().unwrap();
            match serde_json::from_str::<(String, Value)>(&last) {
                Ok((tool, arguments)) => calls([(tool.as_str(), arguments)]),
                Err(_) => say("Done."),
            }
        });
        let user = User::with(model.unwrap());
        user.write("agent.toml", SETTINGS);
        user.exits(0, &["trust"]);
        Self { user, db: db.into(), key: None }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.user.command(args);
        command.env("DEEPGRAPH_DB", &self.db).envs(self.key.iter().map(|key| ("DEEPGRAPH_DB_KEY", key)));
        command.env("ADA_API_KEY", ADA).env("DEEPGRAPH_WEBHOOK_SECRET", "a-secret-of-the-tests");
        command
    }

    #[track_caller]
    fn exits(&self, code: i32, args: &[&str]) -> Printed {
        Printed::of(self.command(args).output().unwrap(), code)
    }

    fn files(&self, thread: &str) -> Value {
        self.exits(0, &["show", "--json", "--thread", thread]).json()["values"]["files"].clone()
    }

    fn approve(&self, thread: &str) {
        self.exits(0, &["resume", "--thread", thread, "--decisions", r#"[{"type": "approve"}]"#]);
    }

    fn serve(&self) -> (Serving, Client) {
        let serving =
            Serving::spawn(&mut self.command(&["serve", "--port", "0", "--allow-webhook-host", "127.0.0.1"]));
        let ada = Client { address: serving.address.clone(), key: ADA };
        (serving, ada)
    }

    /// Among its threads, `fan` has writes with `wire`, and `delegated` has a sub-agent with `held`.
    fn import_from_langgraph(&self) {
        self.user.write("more.db", fixture("fixtures/langgraph/more.db.gz"));
        self.exits(1, &["import", "--langgraph", "more.db", "--owner", "ada"]);
    }

    async fn assert_imported_threads_go_on(&self, database: &(impl Checkpointer + Clone)) {
        for thread in ["fan", "delegated"] {
            let record = Archive::new(database.clone()).thread(thread).await.unwrap().unwrap();
            assert!(record.metadata["deepgraph_owner"] == "ada" && record.imported.is_some(), "{record:?}");
        }
        assert_fan_goes_on(database).await;
        self.approve("delegated");
        assert_eq!(self.files("delegated"), json!({ "/inner.txt": "in", "/outer.txt": "out" }));
        self.exits(0, &["check"]);
    }
}

pub(crate) fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures").join(name)
}

fn order(call: (&str, Value)) -> String {
    json!(call).to_string()
}

/// A long text, after edits of every 500th line.
fn book(edits: usize) -> String {
    let what = |line: usize| if (0..edits).any(|edit| line == edit * 500) { "book" } else { "draft" };
    (0..1600).map(|line| format!("Line {line:04} of a {}.\n", what(line))).collect()
}

fn picture() -> Value {
    json!({ "type": "image", "mimeType": "image/png", "data": "AA==", "metadata": { "filename": "a.png" } })
}

#[derive(Clone, Default, State)]
struct Notes {
    #[reducer(append)]
    log: List<String>,
}

async fn ask(_: Arc<Notes>, context: Context) -> NodeResult<NotesUpdate> {
    Ok(Notes::update().log([context.interrupt::<String>("ok?")?]))
}

/// A thread to replay. An agent's would differ as soon as a built-in prompt is reworded.
fn notes(database: &(impl Checkpointer + Clone)) -> Thread<Notes> {
    let graph = StateGraph::new().node("ask", ask).edge(START, "ask").compile().unwrap();
    graph.with_checkpointer(database.clone()).thread("notes")
}

pub(crate) async fn write(program: &Program, database: &(impl Checkpointer + Clone)) {
    notes(database).run(Notes::update()).await.unwrap();
    notes(database).answer("yes").await.unwrap();
    program.import_from_langgraph();

    let (serving, ada) = program.serve();
    for thread in [OWNED, PAUSED, EDITED, WORDS] {
        ada.ok("POST /threads", json!({ "thread_id": thread }));
    }
    let ask_with = |thread: &str, prompt: &str, files: Value| {
        let mut body = asking(prompt);
        body["input"]["files"] = files;
        ada.ok(&format!("POST /threads/{thread}/runs/wait"), body);
    };
    ada.ask(OWNED, &order(write_file("/memories/tea.md", "Oolong")));
    ada.ask(OWNED, &order(read_file("/memories/tea.md")));
    let delete = order(("delete", json!({ "file_path": "/a.txt" })));
    ask_with(PAUSED, &order(task("general-purpose", &delete)), json!({ "/a.txt": "a", "/b.txt": "b" }));

    // Three edits make one that is two deep, and the later runs leave a `kept_key`.
    ask_with(EDITED, "Keep it", json!({ "/book.txt": book(0) }));
    for edit in 0..3 {
        let [old, new] = ["draft", "book"].map(|what| format!("{:04} of a {what}", edit * 500));
        let arguments = json!({ "file_path": "/book.txt", "old_string": old, "new_string": new });
        ada.ask(EDITED, &order(("edit_file", arguments)));
    }

    let mut params = asking("");
    params["input"]["messages"][0]["content"] =
        json!([{ "type": "text", "text": "Plan the Zürich budget" }, picture()]);
    let command = json!({ "id": 1, "method": "run.start", "params": params });
    let started = ada.ok(&format!("POST /threads/{WORDS}/commands"), command);
    ada.join(&format!("/threads/{WORDS}/runs/{}", started["result"]["run_id"].as_str().unwrap()));
    program.exits(0, &["threads", "--update-index"]);
    ada.ask(WORDS, "walrus");

    let assistant = ada.ok("POST /assistants", json!({ "graph_id": "agent", "name": "Support" }));
    let assistant = assistant["assistant_id"].as_str().unwrap();
    ada.ok(&format!("PATCH /assistants/{assistant}"), json!({ "name": "Sales" }));
    ada.ok("POST /threads", json!({ "thread_id": SCHEDULED, "ttl": { "ttl": 1e8, "strategy": "delete" } }));
    let input = json!({ "messages": ["Hi"] });
    let cron = json!({ "assistant_id": assistant, "input": input, "schedule": "0 0 0 1 1 * 2200" });
    ada.ok(&format!("POST /threads/{SCHEDULED}/runs/crons"), cron);
    let webhook = program.user.server.base_url();
    let run = json!({ "assistant_id": assistant, "input": input, "after_seconds": 6e9, "webhook": webhook });
    ada.ok(&format!("POST /threads/{SCHEDULED}/runs"), run);
    drop(serving);
    Archive::new(database.clone()).compact().await.unwrap();
}

pub(crate) async fn verify(program: &Program, database: &(impl Checkpointer + Clone)) {
    assert_eq!(program.exits(0, &["check", "--json"]).json()["threads"], 11);
    // The index has the first word, and lacks the second.
    for flags in [&[][..], &["--update-index"]] {
        let found = program.exits(0, &[&["threads", "--json", "--search", "zurich walrus"], flags].concat());
        assert_eq!(column(&found.json(), "/id"), json!([WORDS]));
    }
    assert_served(program);

    assert_eq!(notes(database).replay().assert_same().await.state.log, ["yes"]);
    program.exits(0, &["run", "--thread", OWNED, &order(read_file("/memories/tea.md"))]);
    assert_in_order(program.user.sent().last().unwrap(), &["Oolong"]);
    program.approve(PAUSED);
    assert_eq!(program.files(PAUSED), json!({ "/b.txt": "b" }));
    program.exits(0, &["fork", "--thread", EDITED, "--to", "fork"]);
    program.exits(0, &["run", "--thread", EDITED, "Go on"]);
    for thread in [EDITED, "fork"] {
        assert!(program.files(thread)["/book.txt"] == book(3), "{thread}");
    }
    program.assert_imported_threads_go_on(database).await;
}

fn assert_served(program: &Program) {
    let (_serving, ada) = program.serve();
    let get = |path: String| ada.ok(&format!("GET {path}"), Value::Null);
    assert_eq!(get(format!("/threads/{WORDS}/state"))["values"]["messages"][0]["content"][1], picture());
    let modes = column(&get(format!("/threads/{WORDS}/runs")), "/kwargs/stream_mode/0");
    assert_eq!(modes, json!(["values", "thread-events"]));
    assert_eq!(get(format!("/inspector/api/calls?thread={PAUSED}"))["starts"][0]["call"]["id"], "c0");
    assert_eq!(get(format!("/threads/{SCHEDULED}?include=ttl"))["ttl"]["ttl_minutes"], 1e8);

    let crons = ada.ok("POST /runs/crons/search", json!({}));
    assert_eq!(column(&crons, "/next_run_date"), json!(["2200-01-01T00:00:00.000+00:00"]));
    assert!(crons[0]["user_id"] == "ada" && crons[0]["thread_id"] == SCHEDULED, "{crons}");
    let assistant = crons[0]["assistant_id"].as_str().unwrap();
    assert_eq!(column(&ada.ok("POST /assistants/search", json!({})), "/name"), json!(["agent", "Sales"]));
    let versions = ada.ok(&format!("POST /assistants/{assistant}/versions"), json!({}));
    assert_eq!(column(&versions, "/name"), json!(["Sales", "Support"]));
    let run = &get(format!("/threads/{SCHEDULED}/runs"))[0];
    assert_eq!(
        json!([run["status"], run["owner"], run["assistant_id"], run["graph_id"]]),
        json!(["pending", "ada", assistant, "agent"])
    );
}

fn key() -> String {
    format!("{:064}", 5)
}

#[tokio::test]
#[ignore = "shows how the fixtures were made, and writes them only if they are missing"]
async fn write_the_fixtures() {
    if !fixture_path("format-5.db").exists() {
        let mut program = Program::on(DB);
        let path = program.user.path(DB);
        let sqlite = Sqlite::open(&path).await.unwrap();
        write(&program, &sqlite).await;
        sqlite.close().await.unwrap();
        fs::write(fixture_path("format-5.db"), fs::read(&path).unwrap()).unwrap();
        program.key = Some(key());
        program.exits(0, &["encrypt"]);
        fs::write(fixture_path("format-5-encrypted.db"), fs::read(&path).unwrap()).unwrap();
    }
    if !fixture_path("export-4.jsonl").exists() {
        let program = Program::on(DB);
        program.import_from_langgraph();
        for (thread, name) in EXPORTS {
            fs::write(fixture_path(name), program.exits(0, &["export", "--thread", thread]).stdout).unwrap();
        }
    }
}

#[tokio::test]
async fn a_database_is_searched_served_replayed_resumed_and_forked() {
    let program = Program::on(DB);
    program.user.write(DB, fixture("fixtures/format-5.db"));
    verify(&program, &Sqlite::open(program.user.path(DB)).await.unwrap()).await;
}

#[tokio::test]
async fn an_encrypted_database_does_the_same_with_its_key_alone() {
    let mut program = Program::on(DB);
    program.user.write(DB, fixture("fixtures/format-5-encrypted.db"));
    program.exits(2, &["threads"]).complains(&["no key"]);
    program.key = Some(key());
    let sqlite = Sqlite::builder(program.user.path(DB)).key(EncryptionKey::from_hex(&key()).unwrap());
    verify(&program, &sqlite.open().await.unwrap()).await;
}

const EXPORTS: [(&str, &str); 2] = [("delegated", "export-4.jsonl"), ("fan", "export-4-wire.jsonl")];

#[tokio::test]
async fn exports_of_format_4_bring_threads_from_langgraph_with_their_owner() {
    let program = Program::on(DB);
    for (_, name) in EXPORTS {
        program.exits(0, &["import", fixture_path(name).to_str().unwrap()]);
    }
    program.assert_imported_threads_go_on(&Sqlite::open(program.user.path(DB)).await.unwrap()).await;
}
