//! Turns the engine's events into a thread's.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use graph_core::event::{Event, EventKind, TaskEnd, TaskInfo};
use graph_core::{Namespace, Result, TaskId};
use serde_json::{Value, json};

use super::messages::Messages;
use super::outlet::{END, Outlet};
use crate::protocol;
use crate::stream::calls::{Call, Stage};
use crate::stream::feed::Feed;
use crate::stream::frame::Address;
use crate::stream::messages::KIND;
use crate::stream::names::{Names, wire_name};
use crate::stream::parts::Parts;
use crate::stream::steps::asked_in;
use crate::types::{Ending, RunId};

pub(in crate::stream) struct ThreadEncoder {
    run: RunId,
    out: Outlet,
    has_events: bool,
    messages: Messages,
    /// The nested graphs that have started and not ended, by the task that runs them.
    graphs: HashMap<TaskId, BTreeSet<Namespace>>,
    /// The tool calls that have started and not ended.
    calls: HashSet<(TaskId, String)>,
    results: HashMap<TaskId, Value>,
    /// A paused task waits for the end of the run, which brings its questions.
    paused: Vec<(Vec<String>, TaskInfo)>,
}

/// How a task or a nested graph ended.
#[derive(Clone, Copy)]
enum Outcome<'a> {
    Completed,
    Failed(&'a str),
    /// With its questions.
    Interrupted(&'a Value),
}

impl ThreadEncoder {
    pub(in crate::stream) fn new(feed: Arc<Feed>, run: RunId) -> Box<Self> {
        let (has_events, messages, graphs, calls, results, paused) = Default::default();
        Box::new(Self {
            run,
            out: Outlet::new(feed, run),
            has_events,
            messages,
            graphs,
            calls,
            results,
            paused,
        })
    }

    /// Makes clients drop the half of a message that an earlier attempt left them.
    pub(in crate::stream) fn begin_again(&mut self, graph: &str) {
        self.messages.begin_again();
        self.out.send("lifecycle", &[], &json!({ "event": "running", "graph_name": graph }));
    }

    /// `custom` is the value of a custom event, and `state` the text of a state.
    pub(in crate::stream) fn tell(
        &mut self,
        names: &Names,
        event: &Event,
        custom: Option<&Value>,
        state: Option<&Parts>,
    ) -> Result<()> {
        self.has_events = true;
        let place = names.segments(&event.source);
        self.enter(names, &event.source, &place);
        match (&event.kind, custom) {
            (EventKind::Values(_), _) => {
                if let Some(state) = state {
                    self.out.send_text(Address::new("values", &place), state.clone());
                }
            }
            (EventKind::Checkpoint(saved), _) => {
                let mut data = json!({ "id": saved.id, "step": saved.step, "source": saved.source });
                if let Some(parent) = &saved.parent {
                    data["parent_id"] = json!(parent);
                }
                self.out.send("checkpoints", &place, &data);
            }
            (EventKind::TaskStarted(task), _) => {
                self.out.send(
                    "tasks",
                    &place,
                    &json!({ "id": task.id, "name": wire_name(task), "triggers": [] }),
                );
            }
            (EventKind::Token(task, token), _) => {
                let id = event
                    .item
                    .as_ref()
                    .map_or_else(|| format!("{}-{}", self.run, task.id), |id| id.to_string());
                self.messages.piece(&mut self.out, &place, task, &id, token);
            }
            (EventKind::Update(task, written), _) => {
                for message in written.items(KIND)? {
                    self.messages.written(&mut self.out, &place, task, &message);
                }
                let mut update = json!({ "node": task.node });
                update["values"] = written.to_json()?;
                self.out.send("updates", &place, &update);
                self.results.insert(task.id.clone(), update["values"].take());
            }
            (EventKind::TaskEnded(task, TaskEnd::Paused), _) => {
                self.messages.task_ended(&mut self.out, &task.id, None);
                self.paused.push((place, task.clone()));
            }
            (EventKind::TaskEnded(task, end), _) => {
                let error = if let TaskEnd::Failed(why) = end { Some(why.as_str()) } else { None };
                self.messages.task_ended(&mut self.out, &task.id, error);
                self.end_task(names, &place, task, error.map_or(Outcome::Completed, Outcome::Failed));
            }
            (EventKind::Custom(task, _), Some(value)) => match Call::of(value) {
                Some(call) => self.call(names, &event.source, &place, task, &call),
                None => self.custom(&place, task, value),
            },
            _ => {}
        }
        Ok(())
    }

    /// Ends what is still open. The run's own ending comes from its record.
    pub(in crate::stream) fn finish(&mut self, names: &Names, ending: &Ending) {
        self.out.is_clock_stopped = true;
        self.messages.run_ended(&mut self.out);
        for (place, task) in std::mem::take(&mut self.paused) {
            let asked = json!(protocol::questions(&asked_in(&task.id, &ending.interrupts)));
            self.end_task(names, &place, &task, Outcome::Interrupted(&asked));
        }
        // Those of a run that was cancelled. Inner ones sort after those around them, and end first.
        let (cut_off, none): (BTreeSet<_>, _) = (self.graphs.keys().cloned().collect(), json!([]));
        let outcome =
            ending.run.error.as_ref().map_or(Outcome::Interrupted(&none), |it| Outcome::Failed(&it.message));
        cut_off.iter().rev().for_each(|task| self.end_graphs(names, task, outcome));
        if self.has_events {
            self.out.send(END, &[], &Value::Null);
        }
    }

    /// Says that a nested graph has started, before its first event.
    fn enter(&mut self, names: &Names, graph: &Namespace, place: &[String]) {
        if graph.task().is_some_and(|task| self.graphs.entry(task).or_default().insert(graph.clone())) {
            let mut data = json!({ "event": "started", "graph_name": graph.path().pop() });
            if let Some(call) = names.call_of(graph) {
                data["cause"] = json!({ "type": "toolCall", "tool_call_id": call });
            }
            self.out.send("lifecycle", place, &data);
        }
    }

    fn end_task(&mut self, names: &Names, place: &[String], task: &TaskInfo, outcome: Outcome<'_>) {
        self.end_graphs(names, &task.id, outcome);
        let mut data = outcome.as_task(task.id.as_str(), wire_name(task));
        if let Some(result) = self.results.remove(&task.id) {
            data["result"] = result;
        }
        self.out.send("tasks", place, &data);
    }

    fn end_graphs(&mut self, names: &Names, task: &TaskId, outcome: Outcome<'_>) {
        for graph in self.graphs.remove(task).into_iter().flatten() {
            let mut data = match outcome {
                Outcome::Completed => json!({ "event": "completed" }),
                Outcome::Failed(why) => json!({ "event": "failed", "error": why }),
                Outcome::Interrupted(_) => json!({ "event": "interrupted" }),
            };
            data["graph_name"] = json!(graph.path().pop());
            let mut place = names.segments(&graph);
            self.out.send("lifecycle", &place, &data);
            // Python ends a graph when a task ends that has the graph's id.
            if let Some(segment) = place.pop().filter(|_| names.call_of(&graph).is_some())
                && let Some((name, id)) = segment.split_once(':')
            {
                self.out.send("tasks", &place, &outcome.as_task(id, name));
            }
        }
    }

    fn call(&mut self, names: &Names, graph: &Namespace, place: &[String], task: &TaskInfo, call: &Call<'_>) {
        // JavaScript counts a call among the thread's own unless it is two levels down.
        let is_lowered = place.len() == 1 && names.call_of(graph).is_some();
        let mut address = Address { is_lowered, ..Address::new("tools", place) };
        if is_lowered {
            address.namespace.push(format!("{}:{}", wire_name(task), call.id));
        }
        let key = (task.id.clone(), call.id.to_owned());
        match call.stage {
            Stage::Started => drop(self.calls.insert(key)),
            Stage::Progress => {}
            Stage::Finished | Stage::Failed => {
                // A call that is refused has no start, without which clients would not show it.
                if !self.calls.remove(&key) {
                    self.out
                        .send_text(address.clone(), call.at(Stage::Started).as_thread_event().to_string());
                }
                let error = (call.stage == Stage::Failed).then(|| call.error());
                if task.wire_name.is_some() {
                    self.end_graphs(
                        names,
                        &task.id,
                        error.as_deref().map_or(Outcome::Completed, Outcome::Failed),
                    );
                }
            }
        }
        self.out.send_text(address, call.as_thread_event().to_string());
    }

    fn custom(&mut self, place: &[String], task: &TaskInfo, value: &Value) {
        match value["type"].as_str() {
            Some("model_started") => self.messages.model_started(&task.id),
            Some("model_failed") => {
                let why = value["error"].as_str().unwrap_or_default();
                self.messages.model_failed(&mut self.out, &task.id, why);
            }
            _ => {}
        }
        let name = value["name"].as_str().filter(|_| value.get("payload").is_some()).map(str::to_owned);
        let data = if name.is_some() { value.to_string() } else { format!(r#"{{"payload":{value}}}"#) };
        self.out.send_text(Address { name, ..Address::new("custom", place) }, data);
    }
}

impl Outcome<'_> {
    fn as_task(self, id: &str, name: &str) -> Value {
        let mut data = json!({ "id": id, "name": name, "result": {}, "error": null, "interrupts": [] });
        match self {
            Self::Completed => {}
            Self::Failed(why) => data["error"] = why.into(),
            Self::Interrupted(asked) => data["interrupts"] = asked.clone(),
        }
        data
    }
}
