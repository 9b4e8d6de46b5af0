//! What one client gets of a thread's events.

use std::borrow::Cow;

use axum::body::Bytes;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::outlet::END;
use super::sequence::{PER_MS, before_run, end_of_run};
use crate::reply::{Refusal, Reply};
use crate::stream::frame::{Address, Frame};
use crate::stream::parts::Parts;
use crate::types::{Ending, RunId, RunStatus};
use crate::{protocol, weight};

const CHANNELS: [&str; 9] =
    ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"];
/// Each event is compared with them all.
const MAX_FILTERS: usize = 1000;

/// Which of a thread's events a client wants.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Subscription {
    /// `values`, `updates`, `messages`, `tools`, `lifecycle`, `input`, `checkpoints`, `tasks`, `custom` or `custom:NAME`.
    channels: Vec<String>,
    /// An event's namespace must start with one of these, if there are any. A segment can leave out its id.
    #[serde(default)]
    namespaces: Vec<Vec<String>>,
    /// How many more segments it may have.
    depth: Option<usize>,
    /// Only the events with a greater `seq`.
    pub since: Option<u64>,
}

impl Subscription {
    pub(crate) fn check(&self) -> Reply<()> {
        if self.channels.is_empty() || self.channels.len().max(self.namespaces.len()) > MAX_FILTERS {
            let why = format!("name 1 to {MAX_FILTERS} `channels`, and at most as many `namespaces`");
            return Err(Refusal::invalid(why));
        }
        let texts = weight::of_texts(self.channels.iter().chain(self.namespaces.iter().flatten()));
        weight::check_small("the filter", texts, "ask for a namespace that is around the others")?;
        let is_known =
            |channel: &&String| CHANNELS.contains(&channel.as_str()) || channel.starts_with("custom:");
        self.channels.iter().find(|channel| !is_known(channel)).map_or(Ok(()), |channel| {
            let known = CHANNELS.join(", ");
            Err(Refusal::invalid(format!("there is no channel `{channel:.100}`; choose among {known}")))
        })
    }

    /// Whether it is only for how runs start and end.
    pub(crate) fn is_watcher(&self) -> bool {
        self.channels.iter().all(|channel| matches!(channel.as_str(), "lifecycle" | "input"))
    }

    /// Python's `subgraphs` asks like this, and takes only the calls in a graph's own namespace for that graph's. The
    /// React hook always gives a depth.
    fn follows_graphs(&self) -> bool {
        self.depth.is_none() && self.channels.iter().any(|channel| channel == "tasks")
    }

    fn wants(&self, address: &Address) -> bool {
        let own = address.method.split('.').next();
        let is_on = |channel: &String| match channel.strip_prefix("custom:") {
            Some(name) => address.name.as_deref() == Some(name),
            None => Some(channel.as_str()) == own,
        };
        let is_under = |prefix: &Vec<String>| {
            let fits = |(wanted, segment): (&String, &String)| {
                wanted == segment || segment.split(':').next() == Some(wanted.as_str())
            };
            let beyond = address.namespace.len().checked_sub(prefix.len());
            beyond.is_some_and(|beyond| self.depth.is_none_or(|depth| beyond <= depth))
                && prefix.iter().zip(&address.namespace).all(fits)
        };
        self.since.is_none_or(|since| address.seq > since)
            && self.channels.iter().any(is_on)
            && (self.namespaces.is_empty() || self.namespaces.iter().any(is_under))
    }
}

/// One client's stream, as text.
pub(crate) struct Subscriber {
    subscription: Subscription,
    last_seq: u64,
    /// The questions that the last run left.
    asked: Vec<String>,
    ready: Vec<Bytes>,
}

/// How much a client has had of one run.
pub(crate) struct Progress {
    run: RunId,
    graph: String,
    has_start: bool,
    has_state: bool,
    has_end: bool,
}

impl Subscriber {
    pub(crate) fn new(subscription: Subscription) -> Self {
        Self { subscription, last_seq: 0, asked: Vec::new(), ready: Vec::new() }
    }

    /// What is to be written next.
    pub(crate) fn take(&mut self) -> Vec<Bytes> {
        std::mem::take(&mut self.ready)
    }

    pub(crate) fn turn_to(&self, run: RunId, graph: &str) -> Progress {
        Progress { run, graph: graph.to_owned(), has_start: false, has_state: false, has_end: false }
    }

    /// Says that the run has started, unless that has been said.
    pub(crate) fn start(&mut self, progress: &mut Progress) {
        self.start_at(progress, before_run(progress.run) + 1);
    }

    pub(crate) fn frame(&mut self, progress: &mut Progress, frame: Frame) {
        let Some(address) = &frame.address else { return };
        self.start_at(progress, address.seq.saturating_sub(1));
        progress.has_state |= frame.is_state;
        progress.has_end |= address.method == END;
        let mut address = Cow::Borrowed(&**address);
        if address.is_lowered && self.subscription.follows_graphs() {
            address.to_mut().namespace.pop();
        }
        if self.subscription.wants(&address) {
            self.write(progress.run, &address.seq.to_string(), &address, frame.text);
        }
    }

    /// The protocol has no event for a loss. A block's finish and the next state make up for it.
    pub(crate) fn missed(&mut self, progress: &mut Progress, count: u64) {
        progress.has_state = false;
        self.ready.push(format!(": missed {count}\n\n").into());
    }

    /// Whether the client wants the run's last state, and may not have had it.
    pub(crate) fn needs_state(&self, progress: &Progress) -> bool {
        let state = Address { seq: u64::MAX, ..Address::new("values", &[]) };
        !(progress.has_state && progress.has_end) && self.subscription.wants(&state)
    }

    pub(crate) fn end(&mut self, mut progress: Progress, ending: &Ending) {
        self.start(&mut progress);
        let (run, last) = (progress.run, end_of_run(&ending.run));
        let first = last + 1 - PER_MS;
        let state = Address { seq: first, ..Address::new("values", &[]) };
        if self.needs_state(&progress)
            && self.subscription.wants(&state)
            && let Some(Ok(values)) = ending.state().map(|state| protocol::result(state, &[], &[]))
        {
            self.write(run, "values", &state, values.into());
        }
        if ending.run.status == RunStatus::Success {
            let pending = ending.interrupts.iter().map(|asked| asked.id.to_string()).collect();
            let mut answered = std::mem::replace(&mut self.asked, pending);
            answered.retain(|id| !self.asked.contains(id));
            if !answered.is_empty() {
                self.add(run, "answered", "input.answered", first + 1, &json!({ "interrupt_ids": answered }));
            }
        }
        for (index, question) in (0_u64..).zip(protocol::questions(&ending.interrupts)) {
            // JavaScript reads the question from `payload`, and Python from `value`.
            let mut data = json!(question);
            (data["interrupt_id"], data["payload"]) = (data["id"].clone(), data["value"].clone());
            let seq = (first + 2 + index).min(last - 1);
            self.add(run, &format!("question-{index}"), "input.requested", seq, &data);
        }
        let mut data = match &ending.run.error {
            Some(failure) => json!({ "event": "failed", "error": failure.message, "code": failure.error }),
            None if ending.run.status == RunStatus::Success && !ending.is_paused => {
                json!({ "event": "completed" })
            }
            None => json!({ "event": "interrupted" }),
        };
        data["graph_name"] = progress.graph.into();
        self.add(run, "ended", "lifecycle", last, &data);
    }

    fn start_at(&mut self, progress: &mut Progress, seq: u64) {
        if !std::mem::replace(&mut progress.has_start, true) {
            let data = json!({ "event": "running", "graph_name": progress.graph });
            self.add(progress.run, "running", "lifecycle", seq, &data);
        }
    }

    /// An event of the root graph that comes from the run's record.
    fn add(&mut self, run: RunId, key: &str, method: &str, seq: u64, data: &Value) {
        let address = Address { seq, ..Address::new(method, &[]) };
        if self.subscription.wants(&address) {
            self.write(run, key, &address, data.to_string().into());
        }
    }

    /// `key` tells the event from the run's others, for every client. JavaScript reads the run from an id of this form.
    fn write(&mut self, run: RunId, key: &str, address: &Address, data: Parts) {
        // A run can start in the millisecond in which the one before it ended.
        self.last_seq = address.seq.max(self.last_seq + 1);
        let (method, seq, time) = (&address.method, self.last_seq, address.seq / PER_MS);
        let node =
            address.node.as_ref().map(|node| format!(r#""node":{},"#, json!(node))).unwrap_or_default();
        let envelope =
            format!(r#""type":"event","event_id":"synth:{run}:{key}","seq":{seq},"method":"{method}""#);
        let params = format!(r#""namespace":{},"timestamp":{time},{node}"data":"#, json!(address.namespace));
        let head = format!("event: {method}\ndata: {{{envelope},\"params\":{{{params}");
        self.ready.extend(data.between(head, "}}\n\n".into()).iter().cloned());
    }
}
