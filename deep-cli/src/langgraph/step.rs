//! One of LangGraph's checkpoints, with the step after it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use graph_checkpoint::langgraph::{CheckpointRow, WriteRow};
use graph_core::housekeeping::foreign::{self, Edit, Write};
use graph_core::{CheckpointSource, Result, START, Text, WaitingJoin};
use serde_json::Value;
use serde_json::value::RawValue;
use sha1::{Digest, Sha1};
use xxhash_rust::xxh3::xxh3_128;

use super::convert::Converter;
use super::packed::{Encoded, Packed, entries, field, items, object, snapshot, text, to_json};
use super::report::{Remarks, damaged};
use super::values::{Values, raw};

const SENDS: &str = "__pregel_tasks";
const PULL: &str = "__pregel_pull";
const PUSH: &str = "__pregel_push";
/// The task of what a caller adds when it resumes.
const NO_TASK: &str = "00000000-0000-0000-0000-000000000000";

const OLD: &str = "an old LangGraph saved it, which did not store where plain edges lead; if it had failed or \
                   stopped at a breakpoint, send it new input";

pub(super) struct Step {
    pub id: String,
    /// LangGraph's number for the checkpoint's form.
    format: u64,
    pub metadata: Value,
    pub source: CheckpointSource,
    pub number: i64,
    pub time_ms: u64,
    pub values: Values,
    pub ran: Vec<Text>,
    pub joins: Vec<WaitingJoin>,
    pub held: Vec<Text>,
    pub tasks: Vec<Task>,
    /// The writes to the state, in order, each with its task if that is among `tasks`.
    writes: Vec<(Option<u32>, String, Encoded)>,
    /// Before format 4 of its checkpoints, LangGraph reads a step's sends from the writes of the step before.
    sends: Vec<Encoded>,
    /// Why a resume from here may not do what LangGraph's would.
    pub doubts: BTreeSet<&'static str>,
}

#[derive(Clone, Default)]
pub(super) struct Task {
    pub node: Text,
    pub id: String,
    pub payload: Option<Box<RawValue>>,
    /// In an agent, the tool calls that it runs.
    pub calls: Vec<Value>,
    pub is_finished: bool,
    pub routes: Vec<foreign::Task>,
    /// The nodes that it leads to, by any kind of edge.
    pub targets: Vec<Text>,
    /// What it asked last, as `{"id", "value"}`. That stays once it is answered.
    pub questions: Vec<Value>,
    pub answers: Vec<Value>,
    pub error: Option<String>,
}

/// A checkpoint's row, with all that is encoded known to be readable.
pub(super) struct Row {
    pub id: String,
    pub parent: String,
    pub metadata: Value,
    body: Encoded,
    apart: Vec<(String, Encoded)>,
    writes: Vec<WriteRow>,
}

impl Row {
    pub(super) fn new(row: CheckpointRow) -> Result<Self> {
        let CheckpointRow { id, parent, metadata, body, channels, writes, .. } = row;
        let apart = channels.into_iter().map(|(channel, blob)| Ok((channel, Encoded::new(blob)?)));
        let apart = apart.collect::<Result<_>>()?;
        let metadata = serde_json::from_slice(&metadata).unwrap_or_default();
        Ok(Self { id, parent, metadata, body: Encoded::new(body)?, apart, writes })
    }

    /// The nodes that have run so far.
    pub(super) fn nodes(&self) -> Result<Vec<String>> {
        let body = self.body.read()?;
        let seen = field(&body, "versions_seen").into_iter().flat_map(entries);
        Ok(seen.map(|(node, _)| node.to_owned()).filter(|node| !node.starts_with("__")).collect())
    }

    /// The channels that have been written, and those of them whose values it holds.
    pub(super) fn channels(&self) -> Result<[BTreeSet<String>; 2]> {
        let body = self.body.read()?;
        let [written, mut held] = ["channel_versions", "channel_values"].map(|part| {
            field(&body, part)
                .into_iter()
                .flat_map(entries)
                .map(|(name, _)| name.to_owned())
                .collect::<BTreeSet<_>>()
        });
        held.extend(self.apart.iter().map(|(name, _)| name.clone()));
        Ok([written, held])
    }
}

impl Step {
    /// `namespace` is LangGraph's for the row's graph.
    pub(super) fn read(
        row: Row,
        namespace: &str,
        parent: Option<&Self>,
        converter: &mut Converter<'_>,
    ) -> Result<Self> {
        let body = row.body.read()?;
        let inline = field(&body, "channel_values").ok_or_else(|| damaged("a checkpoint has no values"))?;
        let apart: Vec<_> = row.apart.iter().map(|(_, value)| value.read()).collect::<Result<_>>()?;
        let mut channels: HashMap<&str, &Packed<'_>> = entries(inline).collect();
        channels.extend(row.apart.iter().map(|(name, _)| name.as_str()).zip(&apart));
        let format = field(&body, "v").and_then(Packed::as_u64).unwrap_or(1);
        let source = match row.metadata["source"].as_str() {
            Some("input") => CheckpointSource::Input,
            Some("update") => CheckpointSource::Update,
            Some("fork") => CheckpointSource::Fork,
            _ => CheckpointSource::Loop,
        };
        if format < 3 {
            // Each node had a channel, to which it wrote its name. So did an edit in a node's name.
            let (nodes, is_edit) =
                (row.nodes()?, matches!(source, CheckpointSource::Update | CheckpointSource::Fork));
            let is_node = |name: &str| is_edit || nodes.iter().any(|node| node == name);
            channels.retain(|name, value| text(value) != Some(*name) || !is_node(name));
        }
        let ran = parent.map_or_else(Vec::new, |parent| match source {
            CheckpointSource::Loop => {
                let finished = parent.tasks.iter().filter(|task| task.is_finished);
                finished.map(|task| task.node.clone()).collect::<BTreeSet<_>>().into_iter().collect()
            }
            _ => parent.ran.clone(),
        });
        let mut step = Self {
            id: row.id.clone(),
            format,
            source,
            number: row.metadata["step"].as_i64().filter(|step| step.unsigned_abs() < 1 << 40).unwrap_or(0),
            time_ms: field(&body, "ts").and_then(text).and_then(time_ms).unwrap_or(0),
            values: values(&channels, &row.metadata, parent, converter)?,
            metadata: row.metadata.clone(),
            ran,
            joins: Vec::new(),
            held: Vec::new(),
            tasks: Vec::new(),
            writes: Vec::new(),
            sends: Vec::new(),
            doubts: (format < 3).then_some(OLD).into_iter().collect(),
        };

        let all_joins = field(&body, "channel_versions").into_iter().flat_map(entries).map(|(name, _)| name);
        let all_joins: Vec<&str> = all_joins.filter(|name| name.starts_with("join:")).collect();
        for node in step.triggered(&channels)? {
            let own = format!("branch:to:{node}");
            let mut triggers = vec![if node == START { START } else { own.as_str() }];
            triggers.extend(all_joins.iter().filter(|join| join.rsplit(':').next() == Some(node.as_str())));
            triggers.sort_unstable();
            let id = step.task_id(namespace, &node, PULL, &triggers.concat());
            step.tasks.push(Task { node, id, ..Task::default() });
        }
        let mut pulled = step.tasks.len();
        let earlier = parent.filter(|_| format < 4 && source == CheckpointSource::Loop);
        let earlier: Vec<_> =
            earlier.iter().flat_map(|parent| &parent.sends).map(Encoded::read).collect::<Result<_>>()?;
        // Where the checkpoint lists them, that is their order. Writes without paths do not tell it.
        let listed = field(&body, "pending_sends")
            .filter(|sends| matches!(sends, Packed::Array(all) if !all.is_empty()));
        let sends = channels.get(SENDS).copied().or(listed).map_or(&earlier[..], |sends| items(sends));
        for (place, send) in sends.iter().enumerate() {
            let mut task = sent(send, converter)?;
            task.id = step.task_id(namespace, &task.node, PUSH, &place.to_string());
            step.tasks.push(task);
        }
        if format < 3 && step.tasks.iter().all(|task| task.node != START) {
            pulled = step.find_old_tasks(&row.writes, pulled)?;
        }
        step.add_writes(&row.writes, pulled, converter)?;

        if let Some(place) = step.tasks.iter().position(|task| task.node == START) {
            for (_, channel, write) in &step.writes {
                converter.open_conversation(channel, &write.read()?, &mut step.values);
            }
            let mut writes = step.writes_of(place as u32, converter)?;
            if let Some(&input) = channels.get(START).filter(|_| !step.tasks[place].is_finished) {
                let model = object(input)?;
                for (channel, value) in entries(model.as_ref().map_or(input, |model| &model.data)) {
                    writes.push(converter.write(channel, value, &step.values)?);
                }
            }
            step.tasks[place].payload = Some(raw(&writes)?);
        }
        Ok(step)
    }

    /// The same checkpoint again, with other tasks in the places of its own.
    pub(super) fn forked(&self, tasks: Vec<Task>, values: Values) -> Self {
        Self {
            id: self.id.clone(),
            metadata: Value::Null,
            source: CheckpointSource::Fork,
            number: self.number + 1,
            ran: Vec::new(),
            joins: Vec::new(),
            held: Vec::new(),
            writes: self.writes.clone(),
            sends: Vec::new(),
            doubts: BTreeSet::new(),
            tasks,
            values,
            ..*self
        }
    }

    /// An agent's values once the writes of the finished tasks are applied.
    pub(super) fn settled(&self, converter: &mut Converter<'_>) -> Result<Values> {
        let mut values = self.values.clone();
        for (_, channel, write) in self.writes.iter().filter(|(task, ..)| task.is_some()) {
            if ["messages", "files"].contains(&channel.as_str()) || values.deltas.contains(channel) {
                converter.apply(channel, &write.read()?, &mut values)?;
            } else {
                let held = converter.value(channel, &write.read()?, &values)?;
                values.held.insert(channel.clone(), Arc::new(held));
            }
        }
        Ok(values)
    }

    /// A task's writes to the state.
    pub(super) fn writes_of(&self, task: u32, converter: &mut Converter<'_>) -> Result<Vec<Write>> {
        let own = self.writes.iter().filter(|(by, ..)| *by == Some(task));
        own.map(|(_, channel, value)| converter.write(channel, &value.read()?, &self.values)).collect()
    }

    /// How it differs from its parent, and which task made each edit.
    pub(super) fn edits(&self, parent: Option<&Self>) -> Result<Vec<(Option<u32>, Text, Edit)>> {
        let mut all = Vec::new();
        for (channel, held, edits) in self.values.edits_since(parent.map(|parent| &parent.values))? {
            let mut writers = Vec::new();
            for (task, _, value) in
                self.cause(parent).iter().flat_map(|parent| &parent.writes).filter(|write| write.1 == channel)
            {
                writers.push((*task, value.read()?));
            }
            let alone = writers
                .first()
                .and_then(|(first, _)| first.filter(|_| writers.iter().all(|(task, _)| task == first)));
            let count: usize = writers.iter().map(|(_, write)| items(write).len()).sum();
            for edit in edits {
                match edit {
                    Edit::Append(added) if alone.is_none() && added.len() == count => {
                        let mut added = added.into_iter();
                        for (task, write) in writers.iter().filter(|(_, write)| !items(write).is_empty()) {
                            let own = added.by_ref().take(items(write).len()).collect();
                            all.push((*task, held.name.clone(), Edit::Append(own)));
                        }
                    }
                    Edit::Put(ref key, _) | Edit::Remove(ref key) if alone.is_none() => {
                        let writer = writers.iter().rfind(|(_, write)| field(write, key).is_some());
                        all.push((writer.and_then(|(task, _)| *task), held.name.clone(), edit));
                    }
                    _ => all.push((alone, held.name.clone(), edit)),
                }
            }
        }
        Ok(all)
    }

    /// What a subgraph's step to this checkpoint adds to the writes for its parent.
    pub(super) fn outbox(&self, parent: Option<&Self>, converter: &mut Converter<'_>) -> Result<Vec<Write>> {
        let mut writes = Vec::new();
        if let Some(parent) = self.cause(parent) {
            for (task, channel, value) in &parent.writes {
                if task.is_some_and(|task| parent.tasks[task as usize].node != START) {
                    writes.push(converter.write(channel, &value.read()?, &parent.values)?);
                }
            }
        } else if self.source != CheckpointSource::Input {
            for (_, held, _) in self.values.edits_since(parent.map(|parent| &parent.values))? {
                writes.push(Write::stored(held.name.clone(), held.content.to_json()?, true));
            }
        }
        Ok(writes)
    }

    /// The parent, if the step after that led here. A run that saves only at exit leaves several steps between them.
    fn cause<'a>(&self, parent: Option<&'a Self>) -> Option<&'a Self> {
        parent.filter(|parent| self.source == CheckpointSource::Loop && parent.number + 1 == self.number)
    }

    /// The nodes that edges have led to. It also notes the joins and deferred nodes that wait.
    fn triggered(&mut self, channels: &HashMap<&str, &Packed<'_>>) -> Result<BTreeSet<Text>> {
        let (mut due, mut held) = (BTreeSet::new(), BTreeSet::new());
        for (&channel, &value) in channels {
            let Some(node) = (if channel == START { Some(START) } else { target(channel) }) else { continue };
            // The channel of a deferred node also says whether all else has finished.
            let (value, is_due) = match items(value) {
                [value, Packed::Boolean(is_due)] if channel != START => (value, *is_due),
                _ => (value, true),
            };
            if let Some((sources, _)) = channel.strip_prefix("join:").and_then(|rest| rest.rsplit_once(':')) {
                let set = object(value)?;
                let seen = items(set.as_ref().map_or(value, |set| &set.data));
                let has_arrived = |source: &Text| seen.iter().any(|seen| text(seen) == Some(source.as_str()));
                let (arrived, missing): (Vec<_>, Vec<_>) =
                    sources.split('+').map(Text::from).partition(has_arrived);
                let is_whole = missing.is_empty();
                if !(arrived.is_empty() || (is_whole && is_due)) {
                    self.joins.push(WaitingJoin::new(node.into(), arrived, missing));
                }
                if !is_whole {
                    continue;
                }
            }
            (if is_due { &mut due } else { &mut held }).insert(Text::from(node));
        }
        self.joins.sort_by(|a, b| (&a.target, &a.arrived).cmp(&(&b.target, &b.arrived)));
        self.held = held.into_iter().collect();
        Ok(due)
    }

    /// As LangGraph derives it. Without it, a task that has no path or no write could not be told from another.
    fn task_id(&self, namespace: &str, node: &str, kind: &str, detail: &str) -> String {
        let checkpoint = u128::from_str_radix(&self.id.replace('-', ""), 16).unwrap_or(0).to_be_bytes();
        let bar = if namespace.is_empty() { "" } else { "|" };
        let rest = format!("{namespace}{bar}{node}{}{node}{kind}{detail}", self.number + 1);
        let name = [&checkpoint[..], rest.as_bytes()].concat();
        let hash = match self.format {
            ..2 => {
                Sha1::digest(name).iter().take(16).fold(0_u128, |sum, byte| (sum << 8) | u128::from(*byte))
            }
            _ => xxh3_128(&name),
        };
        let hex = format!("{hash:032x}");
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    }

    /// Before format 3, a checkpoint does not name the nodes that plain edges lead to. But such a task's own writes
    /// do, if it has finished or asked. This adds them to the `pulled` tasks, and gives the new number of those.
    fn find_old_tasks(&mut self, rows: &[WriteRow], mut pulled: usize) -> Result<usize> {
        let known: HashSet<String> = self.tasks.iter().map(|task| task.id.clone()).collect();
        for row in rows.iter().filter(|row| row.task != NO_TASK && !known.contains(&row.task)) {
            let encoded = Encoded::new(row.value.clone())?;
            let value = encoded.read()?;
            let node = match items(&value) {
                [question, ..] if row.channel == "__interrupt__" => {
                    let (question, end) =
                        (to_json(question, &mut Remarks::default())?, format!(":{}", row.task));
                    let mut levels = question["ns"].as_array().into_iter().flatten();
                    levels.find_map(|level| level.as_str()?.strip_suffix(end.as_str()).map(Text::from))
                }
                _ => text(&value)
                    .filter(|name| *name == row.channel && !self.values.held.contains_key(*name))
                    .map(Text::from),
            };
            let Some(node) = node else { continue };
            match self.tasks.iter().position(|task| task.node == node) {
                Some(place) if place < pulled => self.tasks[place].id.clone_from(&row.task),
                // It is one of the sends, but which is not known.
                Some(_) => {}
                None => {
                    let place = self.tasks[..pulled].partition_point(|task| task.node < node);
                    self.tasks.insert(place, Task { node, id: row.task.clone(), ..Task::default() });
                    pulled += 1;
                }
            }
        }
        Ok(pulled)
    }

    /// The first `pulled` tasks were reached by edges, and the rest were sent.
    fn add_writes(&mut self, rows: &[WriteRow], pulled: usize, converter: &mut Converter<'_>) -> Result<()> {
        let by_id: HashMap<String, usize> = self.tasks.iter().map(|task| task.id.clone()).zip(0..).collect();
        let mut stray_questions = Vec::new();
        for WriteRow { task: id, path, channel, value, .. } in rows {
            let by_path = || match path.strip_prefix('~')?.split(", ").collect::<Vec<_>>()[..] {
                [PULL, node] => self.tasks[..pulled].iter().position(|task| task.node == node),
                [PUSH, place] | [PUSH, place, _] => place.parse::<usize>().ok()?.checked_add(pulled),
                _ => None,
            };
            let place = by_id.get(id).copied().or_else(by_path).filter(|place| *place < self.tasks.len());
            let encoded = Encoded::new(value.clone())?;
            let is_own_name =
                self.format < 3 && place.is_some_and(|place| self.tasks[place].node == channel.as_str());
            let is_state = converter.is_state(channel) && !is_own_name;
            if is_state {
                self.writes.push((place.map(|place| place as u32), channel.clone(), encoded.clone()));
            } else if channel == SENDS {
                self.sends.push(encoded.clone());
            }
            let Some(task) = place.and_then(|place| self.tasks.get_mut(place)) else {
                if channel == "__interrupt__" {
                    for question in items(&encoded.read()?) {
                        stray_questions.push(to_json(question, converter.remarks)?);
                    }
                } else if id == NO_TASK && channel != "__resume__" {
                    self.doubts.insert("an update or a `goto` that came with the last resume was left out");
                } else if id != NO_TASK && ["__return__", "__resume__"].contains(&channel.as_str()) {
                    self.doubts.insert(
                        "the result or the answers of a `@task` in its unfinished step were left out, so a resume \
                         does that work again",
                    );
                }
                continue;
            };
            task.id.clone_from(id);
            let mut list = || -> Result<Vec<Value>> {
                items(&encoded.read()?).iter().map(|item| to_json(item, converter.remarks)).collect()
            };
            match channel.as_str() {
                "__interrupt__" => task.questions = list()?,
                "__resume__" => task.answers = list()?,
                "__error__" => task.error = list()?.pop().map(super::packed::key_text),
                _ if channel.starts_with("__error") || channel == "__scheduled__" => {}
                SENDS => {
                    let Task { node, payload, .. } = sent(&encoded.read()?, converter)?;
                    task.is_finished = true;
                    task.targets.push(node.clone());
                    task.routes.push((node, payload));
                }
                _ => {
                    task.is_finished = true;
                    task.targets.extend(target(channel).map(Text::from));
                    let routed = target(channel).filter(|_| channel.starts_with("branch:"));
                    task.routes.extend(routed.map(|node| (Text::from(node), None)));
                }
            }
        }
        // A node repeats the question of a `@task` that it has called.
        if !stray_questions.iter().all(|asked| self.tasks.iter().any(|task| task.questions.contains(asked))) {
            self.doubts.insert("a question that no node of the graph has asked was left out");
        }
        Ok(())
    }
}

/// The node that a channel triggers, if it is one that does.
fn target(channel: &str) -> Option<&str> {
    // An old branch's `then` does not name its node.
    let (kind, rest) = channel.split_once(':').filter(|_| !channel.ends_with("::then"))?;
    ["branch", "join", "start"].contains(&kind).then(|| rest.rsplit(':').next())?
}

fn values(
    channels: &HashMap<&str, &Packed<'_>>,
    metadata: &Value,
    parent: Option<&Step>,
    converter: &mut Converter<'_>,
) -> Result<Values> {
    let mut values = parent.map(|parent| parent.values.clone()).unwrap_or_default();
    let counted = metadata["counters_since_delta_snapshot"].as_object();
    values.deltas.extend(counted.into_iter().flat_map(|counters| counters.keys().cloned()));
    for (&channel, &value) in channels {
        if converter.is_state(channel) {
            let whole = snapshot(value)?;
            values.deltas.extend(whole.is_some().then(|| channel.to_owned()));
            let held = converter.value(channel, whole.as_ref().unwrap_or(value), &values)?;
            values.held.insert(channel.to_owned(), Arc::new(held));
        }
    }
    let Values { held, deltas } = &mut values;
    held.retain(|channel, _| channels.contains_key(channel.as_str()) || deltas.contains(channel));
    for (_, channel, write) in parent.iter().flat_map(|parent| &parent.writes) {
        if values.deltas.contains(channel) && !channels.contains_key(channel.as_str()) {
            converter.apply(channel, &write.read()?, &mut values)?;
        }
    }
    Ok(values)
}

/// The task for a `Send`.
fn sent(send: &Packed<'_>, converter: &mut Converter<'_>) -> Result<Task> {
    let arguments = object(send)?;
    let send = arguments.as_ref().map_or(send, |send| &send.data);
    let (node, input) = match items(send) {
        [node, input, ..] => (Some(node), Some(input)),
        _ => (field(send, "node"), field(send, "args").or(field(send, "arg"))),
    };
    let (node, input) =
        node.and_then(text).zip(input).ok_or_else(|| damaged("a send lacks its node or its input"))?;
    // Some versions of LangChain send the whole state along with each call.
    let call = field(input, "tool_call").filter(|_| converter.is_agent);
    let json = to_json(call.unwrap_or(input), converter.remarks)?;
    let payload = Some(raw(&json)?);
    let calls = match json {
        _ if !converter.is_agent => Vec::new(),
        Value::Array(calls) => calls,
        call => vec![call],
    };
    Ok(Task { node: node.into(), payload, calls, ..Task::default() })
}

fn time_ms(text: &str) -> Option<u64> {
    let time = humantime::parse_rfc3339_weak(text.trim_end_matches("+00:00")).ok()?;
    u64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()
}
