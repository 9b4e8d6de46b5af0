//! Writing a thread that another engine has run, one checkpoint at a time.
//!
//! An importer reads the other engine's records, and this module gives them the stored form. It saves as it goes,
//! so a thread of any length takes little memory. Until the thread is finished, no run or edit can start on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::clock::now_ms;
use crate::codec::{self, Change, Op, StoredWrite};
use crate::ids::{Nesting, escape};
use crate::limits::MAX_GRAPH_DEPTH;
use crate::outline::{EdgeKind, Outline, OutlineChannel, OutlineEdge, OutlineNode};
use crate::record::{Checkpoint, Delta, Header, Note, NoteEvent, StoredTask};
use crate::storage::{Batch, Claim, Entry, Imported, Shape};
use crate::{
    Archive, CheckpointId, CheckpointSource, END, Error, ErrorKind, Interrupt, InterruptId, Namespace,
    ParentCall, Result, RunRecord, RunStart, START, Status, TaskId, Text, ThreadId, ThreadRecord,
    WaitingJoin,
};

/// Entries are saved once this many bytes of them wait.
const BATCH_BYTES: usize = 2 << 20;
/// As in a run, a snapshot is due once the checkpoints since the last one are this large, and outweigh the state
/// this many times.
const LIGHT: usize = 16 * 1024;
const OUTWEIGH: usize = 3;

/// What [`Archive::begin_import`] found.
#[derive(Debug)]
pub enum Beginning {
    /// The thread is to be written. An earlier import of it is replaced with the first save.
    Write(Box<ThreadWriter>),
    /// This version of the thread has been imported already.
    Unchanged,
    /// The id belongs to another thread, or to an earlier import that has been used since.
    InUse,
}

/// The values of a checkpoint, in their stored form.
pub trait Values: Sync {
    /// Each channel's name and [kind tag](crate::Channel::kind), in the order of the names.
    fn channels(&self) -> Vec<(Text, Option<&'static str>)>;

    /// About how many bytes their JSON takes.
    fn size(&self) -> usize;

    /// Each channel's JSON.
    fn to_json(&self) -> Result<BTreeMap<Text, Box<RawValue>>>;
}

/// One difference between a channel's value and its value in the parent checkpoint.
#[derive(Debug)]
pub enum Edit {
    /// It has this value.
    Set(Box<RawValue>),
    /// A list gains these items.
    Append(Vec<Box<RawValue>>),
    /// A list has another item in this place.
    Replace(usize, Box<RawValue>),
    /// A list loses the item in this place.
    Delete(usize),
    /// A map has this value under this key.
    Put(Text, Box<RawValue>),
    /// A map loses this key.
    Remove(Text),
}

/// A write that has not met its reducer yet.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Write(StoredWrite);

impl Write {
    /// A write in its reducer's stored form or, with `overwrite`, a whole value.
    pub fn stored(channel: Text, value: Box<RawValue>, overwrite: bool) -> Self {
        Self(StoredWrite { channel, value, overwrite, version: 0, wire: false })
    }

    /// A write as a [client](crate::wire) gives it, for a channel whose reducer is not known.
    pub fn from_client(channel: Text, value: Box<RawValue>) -> Self {
        Self(StoredWrite { channel, value, overwrite: false, version: 0, wire: true })
    }
}

/// A node to run, with its payload if it was sent one. The payload of [`START`] is a list of [`Write`]s.
pub type Task = (Text, Option<Box<RawValue>>);

/// A checkpoint, apart from its values.
#[derive(Debug)]
pub struct NewCheckpoint {
    /// The checkpoint of the same graph that it follows.
    pub parent: Option<CheckpointId>,
    /// Its step.
    pub step: i64,
    /// What made it.
    pub source: CheckpointSource,
    /// When it was saved, in milliseconds since 1970.
    pub time_ms: u64,
    /// The nodes of the last step.
    pub ran: Vec<Text>,
    /// The tasks of the next step.
    pub next: Vec<Task>,
    /// The joins that only some of their sources have reached.
    pub joins: Vec<WaitingJoin>,
    /// The deferred nodes that wait.
    pub held: Vec<Text>,
    /// How it differs from its parent: the task that made each edit if that is known, the channel, and the edit.
    pub edits: Vec<(Option<u32>, Text, Edit)>,
    /// In a subgraph, the last step's writes for the enclosing graph.
    pub outbox: Vec<Write>,
}

/// One graph instance of a thread that is being written.
#[derive(Debug, Default)]
pub struct GraphLog {
    namespace: Namespace,
    name: Text,
    /// The first unused entry number.
    end: u64,
    /// These two are for a nested graph's first checkpoint.
    call: Option<Box<ParentCall>>,
    graphs_ended: Option<u32>,
    tip: Tip,
    /// The shape is made of what the thread has been seen to do.
    nodes: BTreeSet<Text>,
    edges: BTreeSet<(Text, Text)>,
    /// The channels and the numbers of nodes and edges that `shape` was made of.
    drawn: (Vec<(Text, Option<&'static str>)>, usize, usize),
    shape: Option<Text>,
}

/// What a checkpoint's child needs to know of it.
#[derive(Debug, Default)]
struct Tip {
    seq: Option<u64>,
    depth: usize,
    /// The bytes of the checkpoints since a snapshot.
    weight: usize,
    channels: Vec<Text>,
    shape: Option<Text>,
    outbox: Vec<StoredWrite>,
}

impl GraphLog {
    /// The thread's own graph.
    pub fn root(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// A graph that a task of the step after `at` ran. `earlier` counts that task's earlier graphs of this name.
    pub fn nested(
        at: &CheckpointId,
        task: u32,
        (name, earlier): (&str, u32),
        call: Option<ParentCall>,
    ) -> Result<Self> {
        let label =
            if earlier == 0 { escape(name).into_owned() } else { format!("{}:{earlier}", escape(name)) };
        let namespace = at.namespace.child(Nesting { round: at.seq, task, label: &label });
        if namespace.levels().count() > MAX_GRAPH_DEPTH {
            let why = format!("its graphs are nested more than {MAX_GRAPH_DEPTH} deep");
            return Err(Error::new(ErrorKind::Incompatible, why));
        }
        Ok(Self { namespace, call: call.map(Box::new), graphs_ended: Some(earlier), ..Self::root(name) })
    }

    /// Notes, for drawings of the graph, that one node has led to another or to [`END`].
    pub fn add_edge(&mut self, from: &Text, to: &Text) {
        self.edges.insert((from.clone(), to.clone()));
    }

    /// A question of a task of the step after `at`. Its `key` counts the task's earlier questions, behind the names
    /// of any [scopes](crate::Context::scoped), as in `0` or `review:2`.
    pub fn question(
        at: &CheckpointId,
        (task, node): (u32, &str),
        key: &str,
        question: &Value,
        schema: Option<&Value>,
    ) -> Result<Interrupt> {
        let id = InterruptId::new(&TaskId::new(&at.namespace, at.seq, task), key);
        let mut asked = Interrupt::new(id, &at.namespace, node, codec::encode_one_way(question)?);
        asked.schema = schema.map(codec::encode_one_way).transpose()?;
        Ok(asked)
    }

    /// The graph's shape, if it has changed.
    fn redraw(&mut self, channels: Vec<(Text, Option<&'static str>)>) -> Result<Option<Shape>> {
        let drawn = (channels, self.nodes.len(), self.edges.len());
        if self.shape.is_some() && drawn == self.drawn {
            return Ok(None);
        }
        self.drawn = drawn;
        let channels = self.drawn.0.iter().map(|(name, kind)| OutlineChannel {
            name: name.clone(),
            reducer: "custom".into(),
            kind: kind.map(Text::from),
            input: true,
            output: true,
            saved: true,
        });
        let ends = self.edges.iter().flat_map(|(from, to)| [from, to]);
        let nodes: BTreeSet<&Text> = self.nodes.iter().chain(ends).collect();
        let nodes = nodes.into_iter().filter(|name| ![START, END].contains(&name.as_str()));
        let edges = self.edges.iter().map(|(from, to)| OutlineEdge {
            from: from.clone(),
            to: to.clone(),
            kind: EdgeKind::Conditional,
        });
        let outline = Outline {
            name: self.name.clone(),
            channels: channels.collect(),
            nodes: nodes.map(|name| OutlineNode { name: name.clone(), defer: false, graph: None }).collect(),
            edges: edges.collect(),
        };
        let json =
            to_raw_value(&outline).map_err(|error| Error::new(ErrorKind::Encode, error.to_string()))?;
        let shape = Shape::new(json.get());
        self.shape = Some(shape.digest.clone());
        Ok(Some(shape))
    }
}

/// Holds the claim on a thread, and writes it. A step's notes and nested graphs follow its checkpoint at once.
pub struct ThreadWriter {
    /// The thread's record. Set its `graph` and `metadata`.
    pub record: ThreadRecord,
    archive: Archive,
    claim: Box<dyn Claim>,
    run: Option<RunRecord>,
    /// Whether the root graph's newest checkpoint belongs to `run`, and is no edit.
    is_in_run: bool,
    batch: Batch,
    unsaved_bytes: usize,
    has_saved: bool,
}

impl fmt::Debug for ThreadWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadWriter").field("record", &self.record).finish_non_exhaustive()
    }
}

impl Archive {
    /// Starts to import a thread from another engine. `origin` tells it from other threads with its id, and `version`
    /// changes whenever it does.
    ///
    /// An earlier import is replaced only if it was cut off, or if nothing has been done with it since.
    pub async fn begin_import(&self, thread: &ThreadId, origin: &str, version: &str) -> Result<Beginning> {
        // Asked first too, so that a thread which is running is neither disturbed nor reported as busy.
        if let Some(found) = self.stands_in_the_way(self.0.thread(thread).await?, origin, version).await? {
            return Ok(found);
        }
        let claim = self.0.claim(thread, false).await?;
        let earlier = self.0.thread(thread).await?;
        let batch = Batch { erase: earlier.is_some(), ..Batch::default() };
        if let Some(found) = self.stands_in_the_way(earlier, origin, version).await? {
            return Ok(found);
        }
        let imported = Imported { origin: origin.to_owned(), version: version.to_owned(), updated_ms: None };
        let record = ThreadRecord {
            imported: Some(Box::new(imported)),
            updated_ms: 0,
            ..ThreadRecord::new(thread, "")
        };
        Ok(Beginning::Write(Box::new(ThreadWriter {
            record,
            archive: self.clone(),
            claim,
            run: None,
            is_in_run: false,
            batch,
            unsaved_bytes: 0,
            has_saved: false,
        })))
    }

    async fn stands_in_the_way(
        &self,
        earlier: Option<ThreadRecord>,
        origin: &str,
        version: &str,
    ) -> Result<Option<Beginning>> {
        let Some(record) = earlier.filter(|record| !record.is_half_imported()) else { return Ok(None) };
        let Some(imported) = record.imported.as_ref().filter(|imported| imported.origin == origin) else {
            return Ok(Some(Beginning::InUse));
        };
        if imported.version == version {
            return Ok(Some(Beginning::Unchanged));
        }
        let is_untouched = imported.updated_ms == Some(record.updated_ms)
            && record.revision == 0
            && record.bookmarks.is_empty()
            && self.inbox(&record.id).await?.is_empty();
        Ok((!is_untouched).then_some(Beginning::InUse))
    }
}

impl ThreadWriter {
    /// Adds a checkpoint, which becomes the graph's newest.
    pub async fn checkpoint(
        &mut self,
        graph: &mut GraphLog,
        new: NewCheckpoint,
        values: &dyn Values,
    ) -> Result<CheckpointId> {
        let (id, parent) =
            (CheckpointId::new(&graph.namespace, graph.end), new.parent.as_ref().map(|id| id.seq));
        if parent != graph.tip.seq {
            graph.tip = self.tip_at(new.parent.as_ref()).await?;
        }
        let run = self.run_of(&id, &new, parent.is_none());
        graph.nodes.extend(new.next.iter().map(|(node, _)| node.clone()));
        let channels = values.channels();
        let names: Vec<Text> = channels.iter().map(|(name, _)| name.clone()).collect();
        self.batch.shapes.extend(graph.redraw(channels)?);

        let tip = &mut graph.tip;
        let mut delta = Delta {
            changes: new.edits.into_iter().map(change).collect(),
            outbox: new.outbox.into_iter().map(|write| write.0).collect(),
            ..Delta::default()
        };
        tip.outbox.extend(delta.outbox.iter().cloned());
        let size = || values.size() + tip.outbox.iter().map(|write| write.value.get().len()).sum::<usize>();
        let is_due = tip.weight > LIGHT && tip.weight > OUTWEIGH * size();
        let is_snapshot = parent.is_none() || names != tip.channels || is_due;
        if is_snapshot {
            (delta.values, delta.outbox) = (Some(values.to_json()?), tip.outbox.clone());
        }
        delta.shape = graph.shape.clone().filter(|_| is_snapshot || graph.shape != tip.shape);
        let header = Header {
            step: new.step,
            source: new.source,
            run,
            time: new.time_ms,
            depth: if is_snapshot { 0 } else { tip.depth + 1 },
            version: 0,
            ran: new.ran,
            recovered: false,
            next: new.next.into_iter().map(stored_task).collect(),
            joins: new.joins,
            held: new.held,
            preceded_by: Vec::new(),
            graphs_ended: graph.graphs_ended.take(),
            call: graph.call.take(),
            keys: if new.source == CheckpointSource::Loop { 0 } else { id.seq },
        };
        let entry = Checkpoint { header: &header, delta: &delta, journal: &[] }.to_entry(id.seq, parent)?;
        drop(delta);
        tip.weight = if is_snapshot { 0 } else { tip.weight + entry.body.len() };
        (tip.seq, tip.depth, tip.channels, tip.shape) =
            (Some(id.seq), header.depth, names, graph.shape.clone());
        self.add(graph, entry);
        if self.unsaved_bytes >= BATCH_BYTES {
            self.save().await?;
        }
        Ok(id)
    }

    /// Notes the result of a task of the graph's newest step, so that a resume does not run it again.
    pub fn finished(
        &mut self,
        graph: &mut GraphLog,
        task: u32,
        writes: Vec<Write>,
        routes: Vec<Task>,
    ) -> Result<()> {
        let writes = writes.into_iter().map(|write| write.0).collect();
        let routes = routes.into_iter().map(stored_task).collect();
        self.note(graph, NoteEvent::Finished { task, writes, routes, journal: Vec::new(), copied: false })
    }

    /// Notes that a task of the graph's newest step has failed, or has stopped for these questions at any depth.
    pub fn stopped(
        &mut self,
        graph: &mut GraphLog,
        task: u32,
        asked: Vec<Interrupt>,
        error: Option<String>,
    ) -> Result<()> {
        if error.is_some() && graph.namespace.is_root() {
            self.record.status = Status::Failed;
            if let Some(run) = self.run.as_mut().filter(|_| self.is_in_run) {
                (run.status, run.error) = (Status::Failed, error.clone());
            }
        }
        self.note(
            graph,
            NoteEvent::Stopped { task, asked, journal: Vec::new(), error, attempt: None, time: None },
        )
    }

    /// Notes the answers that were given, at any depth, in the newest step of the `root` graph.
    pub fn answered(&mut self, root: &mut GraphLog, answers: &[(InterruptId, Value)]) -> Result<()> {
        let mut encoded = BTreeMap::new();
        for (id, answer) in answers {
            encoded.insert(id.clone(), codec::encode_one_way(answer)?);
        }
        self.note(root, NoteEvent::Answers(encoded))
    }

    /// Saves the rest, and lets runs start on the thread.
    pub async fn finish(mut self) -> Result<ThreadRecord> {
        // Whatever is done with the thread later sets this to the present, so it must lie before that.
        let updated_ms = self.record.updated_ms.min(now_ms().saturating_sub(1));
        self.record.updated_ms = updated_ms;
        self.record.imported.iter_mut().for_each(|imported| imported.updated_ms = Some(updated_ms));
        codec::encode(&self.record.metadata).map_err(|error| error.during("the thread's metadata"))?;
        self.batch.runs.extend(self.run.take());
        self.claim.commit(Batch { thread: Some(self.record.clone()), release: true, ..self.batch }).await?;
        Ok(self.record)
    }

    /// Removes what has been saved of the thread.
    pub async fn discard(self) -> Result<()> {
        self.claim.commit(Batch { erase: self.has_saved, release: true, ..Batch::default() }).await
    }

    async fn tip_at(&mut self, parent: Option<&CheckpointId>) -> Result<Tip> {
        let Some(parent) = parent else { return Ok(Tip::default()) };
        self.save().await?;
        let loaded = self.archive.reader(&self.record.id).at(parent).await?;
        Ok(Tip {
            seq: Some(parent.seq),
            depth: loaded.header.depth,
            weight: loaded.rebuilt.weight,
            channels: loaded.rebuilt.values.into_keys().collect(),
            shape: loaded.rebuilt.shape,
            outbox: loaded.rebuilt.outbox,
        })
    }

    /// Keeps the records of the thread and its runs in step with a new checkpoint, and gives that one's run.
    fn run_of(&mut self, id: &CheckpointId, new: &NewCheckpoint, is_first: bool) -> Option<u64> {
        let (record, time) = (&mut self.record, new.time_ms);
        let is_step = matches!(new.source, CheckpointSource::Input | CheckpointSource::Loop);
        (record.created_ms, record.updated_ms) = (record.created_ms.min(time), record.updated_ms.max(time));
        if id.namespace.is_root() {
            record.status = if new.next.is_empty() { Status::Done } else { Status::Paused };
            let start = match new.source {
                CheckpointSource::Input => Some(RunStart::Input(id.clone())),
                CheckpointSource::Loop if is_first || !self.is_in_run => Some(RunStart::Resume(Vec::new())),
                _ => None,
            };
            if let Some(start) = start {
                record.runs += 1;
                let run = RunRecord { started_ms: time, ..RunRecord::new(record.runs, start) };
                self.batch.runs.extend(self.run.replace(run));
            }
            self.is_in_run = is_step;
        }
        let run = self.run.as_mut().filter(|_| is_step)?;
        (run.status, run.error, run.ended_ms) = (record.status, None, Some(time.max(run.started_ms)));
        Some(run.number)
    }

    fn note(&mut self, graph: &mut GraphLog, event: NoteEvent) -> Result<()> {
        let run = self.run.as_ref().map(|run| run.number);
        let entry = Note { round: graph.tip.seq.unwrap_or_default(), run, event }.to_entry(graph.end)?;
        self.add(graph, entry);
        Ok(())
    }

    fn add(&mut self, graph: &mut GraphLog, entry: Entry) {
        graph.end += 1;
        self.unsaved_bytes += entry.body.len();
        self.batch.entries.push((graph.namespace.clone(), entry));
    }

    async fn save(&mut self) -> Result<()> {
        let record = ThreadRecord { status: Status::Running, ..self.record.clone() };
        let batch = Batch { thread: Some(record), ..std::mem::take(&mut self.batch) };
        (self.unsaved_bytes, self.has_saved) = (0, true);
        self.claim.commit(batch).await
    }
}

fn stored_task((node, payload): Task) -> StoredTask {
    StoredTask { node, payload, version: 0 }
}

fn change((task, channel, edit): (Option<u32>, Text, Edit)) -> Change {
    let op = match edit {
        Edit::Set(value) => Op::Set(value),
        Edit::Append(items) => Op::Append(items),
        Edit::Replace(place, item) => Op::Replace(place, item),
        Edit::Delete(place) => Op::Delete(place),
        Edit::Put(key, value) => Op::Put(key, value),
        Edit::Remove(key) => Op::Remove(key),
    };
    Change { task, channel, op }
}
