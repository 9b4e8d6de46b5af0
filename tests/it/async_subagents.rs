//! The harness's async sub-agents against the server.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use deep_harness::middleware::{AsyncSubAgent, AsyncSubAgents, UpdateStrategy, wrap_tool_call};
use deep_harness::{Agent, Tool, ToolContext};
use deep_models::{ChatRequest, Message, ModelError, Role, ScriptedModel, ToolCall};
use graph_checkpoint::Sqlite;
use graph_core::{Archive, NodeResult};
use graph_server::Server;
use serde_json::{Value, json};
use tokio::sync::mpsc;

const KEY: &str = "key-0123456789";

/// Makes the call that the user's message spells out, and then answers with its result.
fn puppet(request: &ChatRequest) -> Result<Message, ModelError> {
    let last = request.messages.last().unwrap();
    Ok(match serde_json::from_str::<(String, Value)>(&last.text()) {
        Ok((tool, arguments)) if last.role() == Role::User => {
            Message::assistant("").with_tool_call(ToolCall::new("c", tool, arguments))
        }
        _ => Message::assistant(last.text()),
    })
}

struct Scene {
    parent: Agent,
    archive: Archive,
    /// Has a message each time that an agent begins to hang.
    hanging: mpsc::UnboundedReceiver<()>,
    /// Has the parent hang once, after a call and before its result is saved.
    loses_a_result: Arc<AtomicBool>,
    _folder: tempfile::TempDir,
}

impl Scene {
    async fn new(key: &str, strategy: UpdateStrategy) -> Self {
        let (began, hanging) = mpsc::unbounded_channel();
        let (loses_a_result, lost) = (Arc::new(AtomicBool::new(false)), began.clone());
        let loses = loses_a_result.clone();
        let losing = wrap_tool_call("losing", move |request, _, next| {
            let lost = loses.swap(false, Ordering::Relaxed).then(|| lost.clone());
            async move {
                let output = next.run(request).await;
                if let Some(lost) = lost {
                    lost.send(()).unwrap();
                    std::future::pending::<()>().await;
                }
                output
            }
        });
        let hang = Tool::new("hang", "Never ends.", move |_: Value, _| {
            began.send(()).unwrap();
            std::future::pending::<NodeResult<String>>()
        });
        let ask = Tool::new("ask", "Asks.", |_: Value, context: ToolContext| async move {
            context.interrupt::<String>("May I?")
        });
        let worker = Agent::builder(ScriptedModel::from_fn(puppet)).tools([hang, ask]).build().unwrap();

        let folder = tempfile::tempdir().unwrap();
        let database = Sqlite::open(folder.path().join("server.db")).await.unwrap();
        let server = Server::new(database.clone()).graph("work", worker.into_graph()).api_key(KEY);
        let listening = server.bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let remote =
            AsyncSubAgent::new("worker", "Works.", format!("http://{}", listening.address()), "work");
        tokio::spawn(listening.serve_until(std::future::pending()));

        let remote =
            AsyncSubAgents::new([remote.with_header("x-api-key", key).with_update_strategy(strategy)]);
        let parent = Agent::builder(ScriptedModel::from_fn(puppet)).middleware(remote).middleware(losing);
        let parent = parent.checkpointer(graph_checkpoint::Memory::new()).build().unwrap();
        Self { parent, archive: Archive::new(database), hanging, loses_a_result, _folder: folder }
    }

    async fn call(&self, tool: &str, arguments: Value) -> String {
        let input = Agent::input(json!([format!("{tool}_async_task"), arguments]).to_string());
        Agent::answer(&self.parent.thread("t").run(input).await.unwrap().state).unwrap()
    }

    async fn start(&self, description: &str) -> String {
        let said = self.call("start", json!({ "subagent_type": "worker", "description": description })).await;
        said.split_once("task_id: ").unwrap_or_else(|| panic!("{said}")).1.to_owned()
    }

    async fn start_hanging(&mut self) -> String {
        let task = self.start(r#"["hang", {}]"#).await;
        tokio::time::timeout(Duration::from_secs(60), self.hanging.recv()).await.unwrap();
        task
    }

    async fn until(&self, task: &str, status: &str) -> Value {
        for _ in 0..1200 {
            let report: Value = self.call("check", json!({ "task_id": task })).await.parse().unwrap();
            if report["status"] == status {
                return report;
            }
            assert!(report["status"] == "pending" || report["status"] == "running", "{report}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("the task never became {status}");
    }
}

#[tokio::test]
async fn a_task_is_started_steered_and_read() {
    let mut scene = Scene::new(KEY, UpdateStrategy::Interrupt).await;
    let task = scene.start_hanging().await;
    scene.until(&task, "running").await;
    scene.call("update", json!({ "task_id": task, "message": r#"["ask", {}]"# })).await;
    assert_eq!(scene.until(&task, "waiting").await["interrupts"][0]["value"], "May I?");
    scene.call("update", json!({ "task_id": task, "message": "Never mind" })).await;
    assert_eq!(scene.until(&task, "success").await["result"], "Never mind");

    let record = scene.archive.thread(task.as_str()).await.unwrap().unwrap();
    assert_eq!((record.runs, &record.metadata["parent_thread_id"]), (3, &json!("t")));
    assert!(scene.parent.thread("t").replay().await.unwrap().difference.is_none());
}

#[tokio::test]
async fn a_cancel_stops_the_running_and_the_queued() {
    let mut scene = Scene::new(KEY, UpdateStrategy::Enqueue).await;
    let task = scene.start_hanging().await;
    scene.call("update", json!({ "task_id": task, "message": "Queued" })).await;
    scene.until(&task, "pending").await;
    assert!(scene.call("cancel", json!({ "task_id": task })).await.starts_with("Cancelled"));
    scene.until(&task, "cancelled").await;

    // This would wait for ever behind a run that still hung.
    scene.call("update", json!({ "task_id": task, "message": "Again" })).await;
    assert_eq!(scene.until(&task, "success").await["result"], "Again");
    assert_eq!(scene.archive.runs(task.as_str()).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_start_that_is_made_again_finds_its_run() {
    let mut scene = Scene::new(KEY, UpdateStrategy::Interrupt).await;
    scene.loses_a_result.store(true, Ordering::Relaxed);
    let call = json!(["start_async_task", { "subagent_type": "worker", "description": "Once" }]);
    let thread = scene.parent.thread("t");
    tokio::select! {
        ended = thread.run(Agent::input(call.to_string())) => panic!("{ended:?}"),
        _ = scene.hanging.recv() => {}
    }
    let said = Agent::answer(&thread.resume().await.unwrap().state).unwrap();
    let task = said.split_once("task_id: ").unwrap().1;
    assert_eq!(scene.until(task, "success").await["result"], "Once");
    let threads = scene.archive.threads(None, 10).await.unwrap();
    assert_eq!(
        threads.iter().map(|thread| (thread.id.as_str(), thread.runs)).collect::<Vec<_>>(),
        [(task, 1)]
    );
}

#[tokio::test]
async fn a_wrong_key_is_an_error_for_the_model() {
    let scene = Scene::new("another-key", UpdateStrategy::Interrupt).await;
    let said = scene.call("start", json!({ "subagent_type": "worker", "description": "Work" })).await;
    assert!(said.contains("401"), "{said}");
}
