//! Turns the engine's events into the protocol's.

use std::sync::Arc;

use graph_core::event::{Event, EventKind, Modes, TaskInfo, Values};
use graph_core::{Namespace, Result, ThreadId};
use serde_json::{Value, json};

use super::calls::Call;
use super::feed::Feed;
use super::frame::SseEvent;
use super::messages::Messages;
use super::names::Names;
use super::parts::{Parts, StateWriter};
use super::steps::Steps;
use super::thread_events::ThreadEncoder;
use crate::protocol::{self, INTERRUPT};
use crate::types::{Ending, Failure, Mode, RunId, RunInfo, StreamOptions};

pub(crate) struct EventEncoder {
    feed: Arc<Feed>,
    script: Script,
    messages: Option<Messages>,
    steps: Option<Steps>,
    thread_events: Option<Box<ThreadEncoder>>,
}

/// What the run is, and the events that are ready to go.
pub(super) struct Script {
    pub options: StreamOptions,
    pub run: RunId,
    pub thread: ThreadId,
    pub assistant: String,
    pub graph: String,
    /// Whether anyone would get an event now. If not, none is built.
    pub is_heard: bool,
    pub names: Names,
    /// For the root graph.
    states: StateWriter,
    lines: Vec<SseEvent>,
}

impl Script {
    pub(super) fn wants(&self, mode: Mode) -> bool {
        self.is_heard && self.options.has(mode)
    }

    /// Whether the custom events of this task are sent, or can name a graph that it runs.
    fn reads_custom(&self, task: &TaskInfo) -> bool {
        [Mode::Custom, Mode::Tools, Mode::ThreadEvents].into_iter().any(|mode| self.wants(mode))
            || (self.is_heard && self.options.stream_subgraphs && task.wire_name.is_some())
    }

    pub(super) fn add(&mut self, mode: Mode, name: &str, source: &Namespace, data: Value) {
        self.add_text(mode, name, source, data.to_string().into());
    }

    /// Send what it gives, since a later text may count on sharing it.
    pub(super) fn state_text(&mut self, source: &Namespace, values: &Values) -> Result<Parts> {
        let writer = if source.is_root() { &mut self.states } else { &mut StateWriter::default() };
        writer.write(&values.clone().into())
    }

    pub(super) fn add_text(&mut self, mode: Mode, name: &str, source: &Namespace, data: Parts) {
        let name =
            if source.is_root() { name.to_owned() } else { format!("{name}|{}", self.names.path(source)) };
        self.lines.push(SseEvent::of_text(Some(mode), name, data));
    }
}

impl EventEncoder {
    pub(crate) fn new(feed: Arc<Feed>, run: &RunInfo, graph: &str) -> Self {
        let has_any = |modes: &[Mode]| modes.iter().any(|&mode| run.kwargs.has(mode));
        Self {
            thread_events: has_any(&[Mode::ThreadEvents])
                .then(|| ThreadEncoder::new(feed.clone(), run.run_id)),
            feed,
            messages: has_any(&[Mode::Messages, Mode::MessagesTuple]).then(Messages::default),
            steps: has_any(&[Mode::Tasks, Mode::Checkpoints, Mode::Debug]).then(Steps::default),
            script: Script {
                options: run.kwargs.clone(),
                run: run.run_id,
                thread: run.thread_id.clone(),
                assistant: run.assistant_id.clone(),
                graph: graph.to_owned(),
                is_heard: false,
                names: Names::default(),
                states: StateWriter::default(),
                lines: Vec::new(),
            },
        }
    }

    /// What it needs beyond the events that every run reports.
    pub(crate) fn modes(&self) -> Modes {
        let needs_state =
            self.script.options.has(Mode::Values) || self.steps.is_some() || self.thread_events.is_some();
        if needs_state { Modes::VALUES } else { Modes::default() }
    }

    pub(crate) fn begin(&mut self, attempt: usize) {
        self.feed.send(&SseEvent::metadata(self.script.run, attempt));
        if let Some(thread_events) = self.thread_events.as_mut().filter(|_| attempt > 1) {
            thread_events.begin_again(&self.script.graph);
        }
    }

    pub(crate) fn tell(&mut self, event: &Event) {
        if !event.source.is_root() && !self.script.options.stream_subgraphs {
            return;
        }
        self.script.is_heard = self.feed.is_heard();
        if let Err(error) = self.translate(event) {
            self.skip(&error);
        }
        self.script.lines.drain(..).for_each(|line| self.feed.send(&line));
    }

    fn translate(&mut self, event: &Event) -> Result<()> {
        let (script, source) = (&mut self.script, &event.source);
        let custom = match &event.kind {
            EventKind::Custom(task, custom) if script.reads_custom(task) => Some(custom.to_json()?),
            _ => None,
        };
        let call = custom.as_ref().and_then(Call::of);
        if script.options.stream_subgraphs {
            script.names.note(event, call.as_ref());
        }
        let state = match &event.kind {
            EventKind::Values(values) if script.wants(Mode::Values) || self.thread_events.is_some() => {
                Some(script.state_text(source, values))
            }
            _ => None,
        };
        if let Some(thread_events) = &mut self.thread_events {
            let state = state.as_ref().and_then(|state| state.as_ref().ok());
            thread_events.tell(&script.names, event, custom.as_ref(), state)?;
        }
        if let Some(messages) = &mut self.messages {
            messages.tell(script, event)?;
        }
        if let Some(steps) = &mut self.steps {
            steps.tell(script, event)?;
        }
        if let Some(call) = call.filter(|_| script.wants(Mode::Tools)) {
            script.add(Mode::Tools, "tools", source, call.as_run_event());
        }
        if let Some(state) = state.transpose()?.filter(|_| script.wants(Mode::Values)) {
            script.add_text(Mode::Values, "values", source, state);
        }
        match &event.kind {
            EventKind::Update(task, written) if script.wants(Mode::Updates) => {
                let update = Some(written.to_json()?).filter(|update| *update != json!({}));
                let update = Value::from_iter([(task.node.to_string(), update)]);
                script.add(Mode::Updates, "updates", source, update);
            }
            EventKind::Custom(..) if script.wants(Mode::Custom) => {
                script.add(Mode::Custom, "custom", source, custom.unwrap_or_default());
            }
            _ => {}
        }
        Ok(())
    }

    /// The run goes on, so this is not the `error` that ends a stream.
    fn skip(&mut self, error: &graph_core::Error) {
        self.script.lines.push(SseEvent::notice("skipped", &json!(Failure::from(error))));
    }

    /// The events that end the stream of a run which this process did not see.
    pub(crate) fn retell(ending: &Ending) -> Vec<SseEvent> {
        Self::new(Arc::new(Feed::new(true, 0)), &ending.run, "").finish(ending)
    }

    /// The events that end the stream.
    pub(crate) fn finish(mut self, ending: &Ending) -> Vec<SseEvent> {
        self.script.is_heard = self.feed.is_heard();
        if let Some(thread_events) = &mut self.thread_events {
            thread_events.finish(&self.script.names, ending);
        }
        if let Some(Err(error)) = self.steps.take().map(|steps| steps.finish(&mut self.script, ending)) {
            self.skip(&error);
        }
        let (script, root) = (&mut self.script, Namespace::root());
        if ending.is_paused && script.wants(Mode::Updates) {
            let asked = json!({ INTERRUPT: protocol::questions(&ending.interrupts) });
            script.add(Mode::Updates, "updates", &root, asked);
        }
        // A run that had ended just before a crash has reported nothing to this process's readers.
        if (!ending.interrupts.is_empty() || !ending.waits.is_empty() || ending.is_loaded())
            && script.wants(Mode::Values)
            && let Some(result) = protocol::result_of(ending)
        {
            script.add_text(Mode::Values, "values", &root, result.into());
        }
        script.lines.extend(ending.run.error.as_ref().map(SseEvent::error));
        self.script.lines
    }
}
