//! The body that asks for a run.

use std::time::Duration;

use graph_core::storage::now_ms;
use graph_core::wire::Start;
use graph_core::{Status, ThreadId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::refuse_any;
use crate::app::{App, Chosen};
use crate::extract::typed;
use crate::protocol::CheckpointRef;
use crate::reply::{Refusal, Reply};
use crate::runs::RunRequest;
use crate::types::{Afterwards, Mode, RunOptions, Strategy, StreamOptions};
use crate::{RunConfig, weight};

/// A name in `goto` is a few bytes, and the task that it starts is thousands.
const MAX_DESTINATIONS: usize = 10_000;

/// With neither `input` nor `command`, the thread goes on from its checkpoint.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["assistant_id"]))]
pub(super) struct NewRun {
    /// An assistant's id, or its graph's name.
    assistant_id: Option<String>,
    input: Option<Value>,
    command: Command,
    config: Config,
    context: Value,
    pub(super) metadata: Map<String, Value>,
    checkpoint: Option<CheckpointRef>,
    checkpoint_id: Option<CheckpointRef>,
    /// Nodes, or `*` for all.
    interrupt_before: OneOrMany<String>,
    interrupt_after: OneOrMany<String>,
    #[schemars(with = "OneOrMany<Mode>")]
    stream_mode: OneOrMany<Value>,
    stream_subgraphs: bool,
    stream_resumable: bool,
    multitask_strategy: Strategy,
    if_not_exists: OnMissing,
    on_disconnect: OnDisconnect,
    /// What becomes of the thread of a run that was given none.
    on_completion: OnCompletion,
    durability: Option<Durability>,
    /// `false` is the durability `exit`.
    checkpoint_during: Option<bool>,
    after_seconds: f64,
    /// Resuming is always strict.
    #[serde(rename = "strict_resume")]
    _strict_resume: bool,
    /// A URL to which the run is posted when it has ended.
    webhook: Option<String>,
    #[schemars(skip)]
    feedback_keys: Vec<Value>,
    #[schemars(skip)]
    langsmith_tracer: Option<Value>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Command {
    /// One answer, or answers by interrupt id.
    resume: Option<Value>,
    update: Option<Value>,
    goto: Option<Value>,
    #[schemars(skip)]
    graph: Option<Value>,
    /// What JavaScript's `Command` class marks itself with.
    #[serde(rename = "lg_name")]
    #[schemars(skip)]
    _class: Option<String>,
}

/// Other keys are the client's own, such as a name for its traces.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Config {
    configurable: Option<Map<String, Value>>,
    metadata: Option<Map<String, Value>>,
    tags: Option<Vec<String>>,
    #[serde(alias = "recursionLimit")]
    recursion_limit: Option<u64>,
    #[serde(alias = "maxConcurrency")]
    max_concurrency: Option<usize>,
}

impl Config {
    /// What it and `context` leave out comes from the assistant.
    pub(super) fn into_terms(self, assistant: Chosen<'_>, context: Value) -> Reply<RunOptions> {
        let (id, base, context) = match assistant.made {
            None => (None, Self::default(), context),
            Some(made) => {
                let context = match context {
                    Value::Object(own) => merge(Some(made.current.context), Some(own)).into(),
                    Value::Null if !made.current.context.is_empty() => made.current.context.into(),
                    other => other,
                };
                (Some(made.id), typed::<Self>(made.current.config.into())?, context)
            }
        };
        Ok(RunOptions {
            graph: assistant.served.name.clone(),
            assistant: id,
            config: RunConfig {
                configurable: merge(base.configurable, self.configurable),
                metadata: merge(base.metadata, self.metadata),
                tags: self.tags.or(base.tags).unwrap_or_default(),
                context,
            },
            recursion_limit: self.recursion_limit.or(base.recursion_limit),
            concurrency: self.max_concurrency.or(base.max_concurrency),
            ..RunOptions::default()
        })
    }
}

fn merge(base: Option<Map<String, Value>>, own: Option<Map<String, Value>>) -> Map<String, Value> {
    match base {
        Some(base) => base.into_iter().chain(own.unwrap_or_default()).collect(),
        None => own.unwrap_or_default(),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a name or a list of names")]
#[schemars(inline)]
enum OneOrMany<T> {
    Many(Vec<T>),
    One(T),
}

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<T> OneOrMany<T> {
    fn into_vec(self) -> Vec<T> {
        match self {
            Self::Many(items) => items,
            Self::One(item) => vec![item],
        }
    }
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnMissing {
    #[default]
    Reject,
    Create,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnDisconnect {
    #[default]
    Continue,
    Cancel,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OnCompletion {
    #[default]
    Delete,
    Keep,
}

/// When a step is saved: before the next starts, which is the default; while the next runs; or when the run ends.
#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Durability {
    Sync,
    Async,
    Exit,
}

impl NewRun {
    pub(super) fn cancels_on_disconnect(&self) -> bool {
        self.on_disconnect == OnDisconnect::Cancel
    }

    /// The engine would find out only when the run starts, since a run ahead could still write to the thread.
    async fn check_has_start(&self, app: &App, thread: Option<&ThreadId>) -> Reply<()> {
        let Command { update, goto, .. } = &self.command;
        if self.input.is_some() || update.is_some() || goto.is_some() {
            return Ok(());
        }
        let is_empty = match thread {
            None => true,
            Some(thread) if app.runs.is_busy(thread).await? => false,
            Some(thread) => match app.archive.thread(thread).await? {
                Some(record) => record.status == Status::Empty,
                None => self.if_not_exists == OnMissing::Create,
            },
        };
        if is_empty {
            Err(Refusal::invalid("the thread has nothing to go on from; give `input`"))
        } else {
            Ok(())
        }
    }

    /// `@langchain/react` queues a message as a plain run with the thread's id in its config, and then expects that run's
    /// events in the thread's stream.
    async fn is_queued_by_page(&self, app: &App, thread: Option<&ThreadId>) -> Reply<bool> {
        let is_bound = self.config.configurable.as_ref().is_some_and(|it| it.contains_key("thread_id"));
        let has_no_mode = matches!(&self.stream_mode, OneOrMany::Many(modes) if modes.is_empty());
        let Some(thread) = thread.filter(|_| is_bound && has_no_mode) else { return Ok(false) };
        let newest = app.runs.list(thread, None, 1).await?;
        Ok(newest.first().is_some_and(|run| run.kwargs.has(Mode::ThreadEvents)))
    }

    pub(super) async fn into_request(
        mut self,
        app: &App,
        thread: Option<ThreadId>,
        is_watched: bool,
    ) -> Reply<RunRequest> {
        refuse_any([
            ("`feedback_keys`", !self.feedback_keys.is_empty()),
            ("`langsmith_tracer`", self.langsmith_tracer.is_some()),
            ("`command.graph`", self.command.graph.is_some()),
        ])?;
        weight::check_metadata(&self.metadata)?;
        if matches!(&self.command.goto, Some(Value::Array(all)) if all.len() > MAX_DESTINATIONS) {
            let why = format!("`goto` takes at most {MAX_DESTINATIONS} destinations; fan out from a node");
            return Err(Refusal::invalid(why));
        }
        let assistant =
            self.assistant_id.take().ok_or_else(|| Refusal::invalid("a run needs `assistant_id`"))?;
        let assistant = app.assistant(&assistant).await?;
        if let Some(made) = &assistant.made {
            self.metadata.insert("assistant_version".into(), made.current.number.into());
        }
        let webhook =
            self.webhook.as_deref().map(|url| app.webhooks.check(url).map(String::from)).transpose()?;
        self.check_has_start(app, thread.as_ref()).await?;
        if !is_watched && self.is_queued_by_page(app, thread.as_ref()).await? {
            self.stream_mode = OneOrMany::One(serde_json::json!(Mode::ThreadEvents));
        }
        let delay = Duration::try_from_secs_f64(self.after_seconds)
            .map_err(|_| Refusal::invalid("`after_seconds` must be a number of seconds, and not negative"))?;
        let delay_ms = u64::try_from(delay.as_millis()).unwrap_or(u64::MAX);
        let (start, stream) = (self.start()?, self.stream()?);
        let terms = RunOptions {
            saves_in_background: self.durability == Some(Durability::Async),
            saves_only_at_exit: self
                .durability
                .map_or(self.checkpoint_during == Some(false), |it| it == Durability::Exit),
            is_temporary: thread.is_none() && self.on_completion == OnCompletion::Delete,
            not_before_ms: if delay_ms == 0 { 0 } else { now_ms().saturating_add(delay_ms) },
            afterwards: webhook.map(|url| Box::new(Afterwards { webhook: Some(url), firing: None })),
            ..self.config.into_terms(assistant, self.context)?
        };
        Ok(RunRequest {
            creates_thread: thread.is_none() || self.if_not_exists == OnMissing::Create,
            thread: thread.unwrap_or_else(ThreadId::generate),
            start,
            terms,
            strategy: self.multitask_strategy,
            metadata: self.metadata,
            stream,
            is_watched,
        })
    }

    fn start(&mut self) -> Reply<Start> {
        let mut start = Start::new()
            .interrupt_before(std::mem::take(&mut self.interrupt_before).into_vec())
            .interrupt_after(std::mem::take(&mut self.interrupt_after).into_vec());
        // Chat pages send an empty input beside their command.
        let Command { resume, update, goto, .. } = &self.command;
        if resume.is_some() || update.is_some() || goto.is_some() {
            self.input.take_if(|input| input.as_object().is_some_and(Map::is_empty));
        }
        start = self.input.take().into_iter().fold(start, Start::input);
        start = self.command.resume.take().into_iter().fold(start, Start::answer);
        start = self.command.update.take().into_iter().fold(start, Start::update);
        start = self.command.goto.take().into_iter().fold(start, Start::goto);
        let configured = self.config.configurable.as_ref().and_then(|it| it.get("checkpoint_id")?.as_str());
        let configured = configured.map(|id| CheckpointRef::Id(id.to_owned()));
        let graph = self.checkpoint.as_ref().map(CheckpointRef::graph).transpose()?.unwrap_or_default();
        Ok(match CheckpointRef::first_id([&self.checkpoint, &self.checkpoint_id, &configured])? {
            Some(checkpoint) => start.at(&checkpoint),
            None if !graph.is_root() => {
                let why =
                    "a run from a nested graph needs a `checkpoint_id`; take one from that graph's history";
                return Err(Refusal::invalid(why));
            }
            None => start,
        })
    }

    fn stream(&mut self) -> Reply<StreamOptions> {
        // Parsed apart, since an untagged enum would not say which mode is unknown.
        let mut modes: Vec<Mode> =
            serde_json::from_value(std::mem::take(&mut self.stream_mode).into_vec().into()).map_err(
                |error| Refusal::invalid(format!("`stream_mode` is not one that this server has: {error}")),
            )?;
        if modes.is_empty() {
            modes.push(Mode::Values);
        }
        modes.sort_unstable();
        modes.dedup();
        // Clients of a thread's events come after the run has started, and choose among namespaces themselves.
        let is_shared = modes.contains(&Mode::ThreadEvents);
        let (stream_subgraphs, stream_resumable) =
            (self.stream_subgraphs || is_shared, self.stream_resumable || is_shared);
        Ok(StreamOptions { stream_mode: modes, stream_subgraphs, stream_resumable })
    }
}
