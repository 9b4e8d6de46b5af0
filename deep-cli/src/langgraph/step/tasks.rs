//! Finding a step's tasks, which LangGraph does not store, and giving each its writes.

use std::collections::{BTreeSet, HashMap, HashSet};

use graph_checkpoint::langgraph::WriteRow;
use graph_core::{Result, START, Text, WaitingJoin};
use serde_json::Value;
use sha1::{Digest, Sha1};
use xxhash_rust::xxh3::xxh3_128;

use super::{PULL, PUSH, SENDS, Step, Task};
use crate::langgraph::convert::Converter;
use crate::langgraph::packed::{Encoded, Packed, field, items, key_text, object, text, to_json};
use crate::langgraph::report::{Remarks, damaged};
use crate::langgraph::values::raw;

/// The task of what a caller adds when it resumes.
const NO_TASK: &str = "00000000-0000-0000-0000-000000000000";

impl Step {
    /// The nodes that edges have led to. It also notes the joins and deferred nodes that wait.
    pub(super) fn triggered(&mut self, channels: &HashMap<&str, &Packed<'_>>) -> Result<BTreeSet<Text>> {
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
    pub(super) fn task_id(&self, namespace: &str, node: &str, kind: &str, detail: &str) -> String {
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
    pub(super) fn find_old_tasks(&mut self, rows: &[WriteRow], mut pulled: usize) -> Result<usize> {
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
    pub(super) fn add_writes(
        &mut self,
        rows: &[WriteRow],
        pulled: usize,
        converter: &mut Converter<'_>,
    ) -> Result<()> {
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
                "__error__" => task.error = list()?.pop().map(key_text),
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

/// The task for a `Send`.
pub(super) fn sent(send: &Packed<'_>, converter: &mut Converter<'_>) -> Result<Task> {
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
