//! One of LangGraph's checkpoints, with the step after it.

mod tasks;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use graph_core::housekeeping::foreign::{self, Edit, Write};
use graph_core::{CheckpointSource, Result, START, Text, WaitingJoin};
use serde_json::Value;
use serde_json::value::RawValue;

use self::tasks::sent;
use super::convert::Converter;
use super::packed::{Encoded, Packed, entries, field, items, object, snapshot, text};
use super::report::damaged;
use super::row::Row;
use super::values::{Values, raw};

const SENDS: &str = "__pregel_tasks";
const PULL: &str = "__pregel_pull";
const PUSH: &str = "__pregel_push";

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

fn time_ms(text: &str) -> Option<u64> {
    let time = humantime::parse_rfc3339_weak(text.trim_end_matches("+00:00")).ok()?;
    u64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()
}
