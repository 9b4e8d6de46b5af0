//! Carrying out a case's actions, and describing what they gave.

use std::path::PathBuf;

#[cfg(feature = "services")]
use graph_checkpoint::Postgres;
use graph_checkpoint::{Memory, Sqlite};
use graph_core::event::{EventKind, Modes};
use graph_core::{
    Channels, CheckpointInfo, Error, ErrorKind, Graph, Interrupt, Result, Run, START, Snapshot, Text, Thread,
    ThreadId,
};
use serde_json::{Value, json};

use super::build::{SharedCounters, compile, ours};
use super::case::{Action, Case, Verb};
use super::channels::Keys;
use crate::Fallible;

/// Where a case's thread is saved.
#[derive(Clone)]
pub enum Storage {
    /// In a new SQLite file.
    Sqlite,
    /// In memory.
    Memory,
    /// In a database that all cases share, through two clients of it. To reopen it is to change to the other.
    #[cfg(feature = "services")]
    Postgres([Postgres; 2]),
}

/// One observation for each of the case's actions.
pub async fn observe(case: &Case, storage: Storage) -> Fallible<Vec<Value>> {
    let counters = SharedCounters::default();
    let graph = match compile(&case.graph, &counters) {
        Ok(graph) => graph,
        Err(error) => return Ok(vec![describe_error(&error); case.script.len()]),
    };
    let folder = tempfile::tempdir()?;
    let saver = match storage {
        _ if case.saver == Some(false) => Saver::None,
        Storage::Sqlite => Saver::Sqlite(folder.path().join("case.db"), None),
        Storage::Memory => Saver::Memory(Memory::new()),
        #[cfg(feature = "services")]
        Storage::Postgres(clients) => Saver::Postgres(clients),
    };
    let (keys, thread) = (Keys::new(&case.graph.channels), ThreadId::generate());
    let mut player = Player { keys, case, graph, thread, saver, counters };
    player.reopen().await?;
    let mut observed = Vec::new();
    for action in &case.script {
        observed.push(player.perform(action).await?);
    }
    player.close().await?;
    Ok(observed)
}

enum Saver {
    None,
    Sqlite(PathBuf, Option<Sqlite>),
    Memory(Memory),
    #[cfg(feature = "services")]
    Postgres([Postgres; 2]),
}

struct Player<'a> {
    case: &'a Case,
    keys: Keys,
    graph: Graph<Channels>,
    thread: ThreadId,
    saver: Saver,
    counters: SharedCounters,
}

impl Player<'_> {
    async fn close(&mut self) -> Result<()> {
        if let Saver::Sqlite(_, open) = &mut self.saver
            && let Some(sqlite) = open.take()
        {
            sqlite.close().await?;
        }
        Ok(())
    }

    async fn reopen(&mut self) -> Result<()> {
        self.close().await?;
        let graph = compile(&self.case.graph, &self.counters)?;
        self.graph = match &mut self.saver {
            Saver::None => graph,
            Saver::Sqlite(path, open) => {
                graph.with_checkpointer(open.insert(Sqlite::open(&*path).await?).clone())
            }
            Saver::Memory(memory) => graph.with_checkpointer(memory.clone()),
            #[cfg(feature = "services")]
            Saver::Postgres(clients) => {
                clients.reverse();
                graph.with_checkpointer(clients[0].clone())
            }
        };
        Ok(())
    }

    fn thread(&self) -> Thread<Channels> {
        self.graph.thread(&self.thread)
    }

    async fn perform(&mut self, action: &Action) -> Fallible<Value> {
        let thread = self.thread();
        let at = match action.at {
            Some(index) => {
                Some(self.checkpoints().await?.get(index).ok_or("`at` is past the history")?.id.clone())
            }
            None => None,
        };
        let input = self.keys.update(&action.input)?;
        let run = match (action.verb, &at) {
            (Verb::Invoke, _) if matches!(self.saver, Saver::None) => self.graph.run(input),
            (Verb::Invoke, Some(at)) => thread.run_from(at, input),
            (Verb::Invoke, None) => thread.run(input),
            (Verb::Continue, Some(at)) => thread.rerun(at),
            (Verb::Continue, None) => thread.resume(),
            (Verb::Resume, _) => self.answer(action).await?,
            (Verb::Update, _) => {
                let edit = at.iter().fold(thread.update(input), |edit, at| edit.at(at));
                let edited = action.as_node.iter().fold(edit, |edit, node| edit.as_node(ours(node))).await;
                return edited
                    .map_or_else(|error| Ok(describe_error(&error)), |state| self.describe_state(&state));
            }
            (Verb::State, _) => {
                return or_none(thread.state().await)?
                    .map_or(Ok(Value::Null), |state| self.describe_state(&state));
            }
            (Verb::History, _) => return self.history().await,
            (Verb::Reopen, _) => return Ok(self.reopen().await.map(|()| Value::Null)?),
        };
        let mut observed =
            self.play(run.recursion_limit(action.limit.unwrap_or(1000)), action.stream).await?;
        observed["runs"] = json!(std::mem::take(&mut self.counters.lock().runs));
        Ok(observed)
    }

    async fn answer(&self, action: &Action) -> Fallible<Run<Channels>> {
        let Some(answers) = &action.answers else { return Ok(self.thread().answer(&action.value)) };
        let mut pending = self.thread().state().await?.interrupts;
        let mut by_id = Vec::new();
        for (question, answer) in answers {
            let found = pending
                .iter()
                .position(|asked| asked.question::<Value>().is_ok_and(|asked| asked == *question));
            by_id.push((pending.remove(found.ok_or("an answer has no pending question")?).id, answer));
        }
        Ok(self.thread().answer_each(by_id))
    }

    async fn play(&self, run: Run<Channels>, streamed: bool) -> Fallible<Value> {
        let mut chunks = Vec::new();
        let outcome = if streamed {
            let mut stream = run.stream(Modes::UPDATES | Modes::VALUES);
            while let Some(event) = stream.next().await {
                chunks.extend(match event.kind {
                    _ if !event.source.is_root() => None,
                    EventKind::Update(task, written) => {
                        Some(json!({ "node": task.node, "update": self.keys.written(&written) }))
                    }
                    EventKind::Values(values) => {
                        values.get().map(|state| json!({ "values": self.keys.values(state) }))
                    }
                    _ => None,
                });
            }
            stream.outcome().await
        } else {
            run.await
        };
        let is_update = |chunk: &Value| chunk.get("node").is_some();
        chunks
            .chunk_by_mut(|a, b| is_update(a) && is_update(b))
            .for_each(|updates| updates.sort_by_key(Value::to_string));
        Ok(match outcome {
            Err(error) => describe_error(&error),
            Ok(outcome) if streamed => {
                json!({ "chunks": chunks, "interrupts": questions(&outcome.interrupts)? })
            }
            Ok(outcome) => {
                json!({ "values": self.keys.values(&outcome.state), "interrupts": questions(&outcome.interrupts)? })
            }
        })
    }

    /// Oldest first.
    async fn checkpoints(&self) -> Result<Vec<CheckpointInfo>> {
        Ok(or_none(self.thread().history().await)?.into_iter().flatten().rev().collect())
    }

    async fn history(&self) -> Fallible<Value> {
        let (checkpoints, mut history) = (self.checkpoints().await?, Vec::new());
        for checkpoint in &checkpoints {
            history.push(json!({
                "step": checkpoint.step,
                "source": checkpoint.source,
                "parent": checkpoints.iter().position(|other| Some(&other.id) == checkpoint.parent.as_ref()),
                "next": names(&checkpoint.next),
                "values": self.keys.values(&self.thread().state_at(&checkpoint.id).await?.state),
            }));
        }
        Ok(history.into())
    }

    fn describe_state(&self, snapshot: &Snapshot<Channels>) -> Fallible<Value> {
        let (values, interrupts) = (self.keys.values(&snapshot.state), questions(&snapshot.interrupts)?);
        Ok(json!({ "values": values, "next": names(&snapshot.next), "interrupts": interrupts }))
    }
}

fn or_none<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if error.kind() == ErrorKind::UnknownThread => Ok(None),
        found => found.map(Some),
    }
}

fn names(nodes: &[Text]) -> Vec<&str> {
    let mut names: Vec<_> = nodes.iter().map(|node| if *node == START { "START" } else { node }).collect();
    names.sort_unstable();
    names
}

fn questions(interrupts: &[Interrupt]) -> Result<Vec<Value>> {
    let mut questions = interrupts.iter().map(Interrupt::question).collect::<Result<Vec<Value>>>()?;
    questions.sort_by_key(Value::to_string);
    Ok(questions)
}

fn describe_error(error: &Error) -> Value {
    let code = match error.kind() {
        ErrorKind::Compile => "compile_error",
        ErrorKind::InvalidUpdate => "invalid_update",
        ErrorKind::RecursionLimit => "recursion_limit",
        ErrorKind::Node => "node_error",
        ErrorKind::AmbiguousAnswer => "ambiguous_resume",
        ErrorKind::UnknownThread => "empty_thread",
        _ => return json!({ "error": error.to_string() }),
    };
    json!({ "error": code })
}
