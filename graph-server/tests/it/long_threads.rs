//! Long states on their way out, and what the inspector reads of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use graph_checkpoint::Memory;
use graph_core::reducer::{Identified, ListEdit, ListEdits};
use graph_core::{Archive, Context, END, Graph, List, NodeResult, START, State, StateGraph};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::support::{Served, TestServer, free, named};

const LINES: usize = 120;
const STEPS: usize = 6;
/// The step that rewrites the first line. The others add one.
const REWRITE: usize = 3;

/// How many lines with the text `counted` were made into JSON for a client.
static SHOWN: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Line {
    id: String,
    text: String,
}

impl Identified for Line {
    fn id(&self) -> Option<&str> {
        Some(&self.id)
    }

    fn set_id(&mut self, _: String) {}

    fn edit_to_json(edit: ListEdit<&Self>) -> NodeResult<Value> {
        let ListEdit::Put(line) = edit else { return Ok(Value::Null) };
        SHOWN.fetch_add(usize::from(line.text == "counted"), Ordering::Relaxed);
        Ok(json!(line))
    }
}

#[derive(Clone, Default, State)]
struct Book {
    #[reducer(by_id)]
    lines: List<Line>,
    step: usize,
}

fn line_of(step: usize) -> Line {
    let id = if step == REWRITE { 0 } else { LINES + step };
    Line { id: id.to_string(), text: format!("step {step}") }
}

fn book() -> Graph<Book> {
    async fn write(book: Arc<Book>, _: Context) -> NodeResult<BookUpdate> {
        Ok(Book::update().step(book.step + 1).lines(ListEdits::new().put(line_of(book.step + 1))))
    }
    StateGraph::<Book>::new()
        .node("write", write)
        .edge(START, "write")
        .branch("write", ["write", END], |book| if book.step < STEPS { "write" } else { END })
        .compile()
        .unwrap()
}

/// A state of over 32 KiB, whose second line has this text.
fn state_at(step: usize, second: &str) -> Value {
    let text = |id| if id == 1 { second.to_owned() } else { "[\"long\",\n".repeat(30) };
    let mut lines: Vec<_> = (0..LINES).map(|id| Line { id: id.to_string(), text: text(id) }).collect();
    for step in 1..=step {
        if step == REWRITE { lines[0] = line_of(step) } else { lines.push(line_of(step)) }
    }
    json!({ "lines": lines, "step": step })
}

async fn check_whole_states<const POOLED: bool>(second: &str) -> usize {
    let server = Served::<POOLED>::with(|server| server.graph("book", book())).await;
    let (thread, states) = (server.thread().await, (0..=STEPS).map(|step| state_at(step, second)));
    let run = json!({ "assistant_id": "book", "input": state_at(0, second) });
    let mut stream = server.post(&format!("{thread}/runs/stream"), run).await;
    assert!(named(&stream.events().await, "values") == states.clone().collect::<Value>());
    let shown = SHOWN.load(Ordering::Relaxed);

    let last = state_at(STEPS, second);
    assert!(server.join(&stream.header("content-location")).await == last);
    assert!(server.read(&thread).await["values"] == last);
    let history = server.call(&format!("{thread}/history"), json!({ "limit": STEPS + 1 })).await;
    assert!(history.as_array().unwrap().iter().map(|state| state["values"].clone()).eq(states.rev()));
    let chosen = server.read(&format!("{thread}/state?select=values.step&select=next")).await;
    assert_eq!(chosen, json!({ "values": { "step": STEPS }, "next": [] }));
    shown
}

async fn check_states_of_steps<const POOLED: bool>(second: &str) {
    let server = Served::<POOLED>::with(|server| server.graph("book", book())).await;
    let (thread, modes) = (server.thread().await, ["tasks", "checkpoints", "debug"]);
    let run = json!({ "assistant_id": "book", "input": state_at(0, second), "stream_mode": modes });
    let events = server.post(&format!("{thread}/runs/stream"), run).await.events().await;
    let [tasks, checkpoints, debug] = modes.map(|mode| named(&events, mode).as_array().unwrap().clone());
    let states: Vec<_> = (0..=STEPS).map(|step| state_at(step, second)).collect();
    assert!(tasks.iter().filter_map(|task| task.get("input")).eq(&states[..STEPS]));
    // The first checkpoint comes before the input.
    assert!(checkpoints.iter().skip(1).map(|saved| &saved["values"]).eq(&states));
    let payloads = |of_checkpoints: bool| {
        let chosen = debug.iter().filter(move |event| (event["type"] == "checkpoint") == of_checkpoints);
        chosen.map(|event| &event["payload"])
    };
    assert!(payloads(false).eq(&tasks) && payloads(true).eq(&checkpoints));
}

#[tokio::test]
async fn a_streamed_list_is_written_anew_only_when_it_has_changed_other_than_by_growing() {
    assert_eq!(check_whole_states::<false>("counted").await, 2);
    let before = SHOWN.load(Ordering::Relaxed);
    check_states_of_steps::<false>("counted").await;
    assert_eq!(SHOWN.load(Ordering::Relaxed) - before, 2);
}

#[tokio::test]
async fn a_pool_gives_the_same_long_states() {
    check_whole_states::<true>("other").await;
    check_states_of_steps::<true>("other").await;
}

#[tokio::test]
async fn the_inspector_adds_up_more_runs_than_it_lists() {
    let memory = Memory::new();
    let server = TestServer::on(memory.clone(), |server| server).await;
    let thread = server.thread().await;
    let id = thread.replace("/threads/", "");
    for more in [201, 2, 0] {
        for _ in 0..more {
            server.call(&format!("{thread}/runs/wait"), free("a", 1)).await;
        }
        let all = Archive::new(memory.clone()).runs(id.as_str()).await.unwrap();
        let shown = server.read(&format!("/inspector/api/runs?thread={id}")).await;
        assert_eq!(shown["total"], all.len());
        assert_eq!(shown["working_ms"], all.iter().map(|run| run.working_ms).sum::<u64>());
        assert!(shown["newest"] == json!(all.iter().rev().take(200).collect::<Vec<_>>()));
    }
}
