//! A start that has been checked and admitted, and can wait on disk.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::start::{Given, Start};
use crate::codec;
use crate::codec::{Json, StoredWrite};
use crate::record::{Reader, StoredTask};
use crate::run::{self, Answers, Breakpoints, ResumeCommand};
use crate::state::Writes;
use crate::task::{Plan, START_NODE};
use crate::{CheckpointId, END, Error, ErrorKind, InterruptId, Namespace, Result};

/// A [`Start`] that the graph has checked and its `admit` hooks have rewritten. They do not see it again, so
/// load one only from where you stored it.
///
/// Its serde form leaves out the writes to [unsaved](crate::Channel::unsaved) channels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prepared {
    /// Whether the writes are input, and not an update.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    input: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    writes: Vec<StoredWrite>,
    #[serde(skip)]
    unsaved: Writes,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    answers: BTreeMap<InterruptId, Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    goto: Vec<StoredTask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at: Option<CheckpointId>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    wake: bool,
    #[serde(skip_serializing_if = "Breakpoints::is_empty")]
    pub(super) breakpoints: Breakpoints,
}

impl Prepared {
    pub(super) async fn new(start: Start, plan: &Plan, reader: Reader<'_>) -> Result<Self> {
        let Start { input, answers, update, goto, at, wake, breakpoints } = start;
        breakpoints.resolve(plan)?;
        let goto = goto.map_or(Ok(Vec::new()), |goto| destinations(goto, plan))?;
        let mut prepared = Self { input: input.is_some(), goto, at, wake, breakpoints, ..Self::default() };

        let mut writes = plan.schema.writes_from_json(update.unwrap_or_default())?;
        let is_command = answers.is_some() || !writes.0.is_empty() || !prepared.goto.is_empty();
        if wake && (is_command || prepared.input || prepared.at.is_some()) {
            let why = "waking a thread goes with no input, answer, update, destination or checkpoint";
            return Err(Error::new(ErrorKind::InvalidUpdate, why));
        }
        match input {
            Some(_) if is_command => {
                let why = "input starts the graph anew, so it goes with no answer, update or destination";
                return Err(Error::new(ErrorKind::InvalidUpdate, why));
            }
            Some(input) => {
                writes = plan.schema.writes_from_json(input)?;
                plan.admit_input(&mut writes)?;
            }
            None if writes.0.is_empty() => {}
            None => plan.admit_edit(&mut writes)?,
        }
        prepared.writes = writes.to_stored(&plan.schema)?;
        writes.0.retain(|write| !plan.schema.channels[write.channel as usize].options.saved);
        prepared.unsaved = writes;

        if let Some(at) = &prepared.at {
            reader.checkpoint(at).await?;
            if prepared.input || is_command {
                run::require_root(at)?;
            }
        }
        if let Some(answers) = answers {
            let (head, _) = reader.without_values().require_head(&Namespace::root()).await?;
            if let Some(at) = prepared.at.take().filter(|at| *at != head.id) {
                let why =
                    format!("only the newest checkpoint has pending questions; rerun `{at}` to ask its own");
                return Err(Error::new(ErrorKind::UnknownInterrupt, why));
            }
            prepared.answers = run::address(answers.encode()?, &head.progress, Some(plan))?;
        }
        Ok(prepared)
    }

    /// The nodes that its run pauses [before](Start::interrupt_before), and those that it pauses after.
    pub fn breakpoints(&self) -> [&[String]; 2] {
        [&self.breakpoints.before, &self.breakpoints.after]
    }

    /// Whether it writes to an [unsaved](crate::Channel::unsaved) channel, so that its serde form is not all of it.
    pub fn has_unsaved_writes(&self) -> bool {
        !self.unsaved.0.is_empty()
    }

    /// Whether it [wakes](Start::wake) the thread.
    pub fn is_wake(&self) -> bool {
        self.wake
    }

    pub(super) fn into_start(self, plan: &Plan) -> Result<run::Start> {
        let Self { input, writes, unsaved, answers, goto, at, wake, .. } = self;
        let mut writes = Writes::from_stored(&writes, &plan.schema)?;
        writes.append(unsaved);
        let answers = Answers::ById(answers.into_iter().collect());
        Ok(if wake {
            run::Start::Wake
        } else if input {
            run::Start::Input { writes, at }
        } else if !writes.0.is_empty() || !goto.is_empty() {
            run::Start::Command(Box::new(ResumeCommand { writes, goto, answers, at }))
        } else {
            at.map_or(run::Start::Resume(answers), run::Start::Rerun)
        })
    }
}

impl Given {
    fn encode(self) -> Result<Answers> {
        let by_id = match self {
            Self::ById(answers) => answers,
            Self::OneOrById(Value::Object(map))
                if !map.is_empty() && map.keys().all(|key| InterruptId::is_well_formed(key)) =>
            {
                map.into_iter().map(|(id, answer)| (id.into(), answer)).collect()
            }
            Self::OneOrById(answer) => return codec::encode(&answer).map(Answers::Bare),
        };
        let encoded = by_id.into_iter().map(|(id, answer)| Ok((id, codec::encode(&answer)?)));
        encoded.collect::<Result<_>>().map(Answers::ById)
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Destination {
    Node(String),
    Send {
        node: String,
        #[serde(default, alias = "args", alias = "arg")]
        input: Value,
    },
}

fn destinations(goto: Value, plan: &Plan) -> Result<Vec<StoredTask>> {
    let invalid = |why: String| Error::new(ErrorKind::InvalidRoute, why);
    let all = match goto {
        Value::Null => Vec::new(),
        Value::Array(all) => all,
        one => vec![one],
    };
    let mut tasks = Vec::new();
    for destination in all {
        let (name, input) = match serde_json::from_value(destination) {
            Ok(Destination::Node(name)) => (name, Value::Null),
            Ok(Destination::Send { node, input }) => (node, input),
            Err(_) => {
                return Err(invalid(r#"a destination is a name, or {"node": name, "input": ..}"#.into()));
            }
        };
        if name == END {
            continue;
        }
        let node = plan.find(&name).filter(|&node| node != START_NODE);
        let node = plan.node(node.ok_or_else(|| plan.no_such_node(&name, ErrorKind::InvalidRoute))?);
        let payload = match &node.payload {
            _ if input.is_null() && !node.needs_payload => None,
            None => return Err(invalid(format!("`{name}` takes no payload; go to it by name"))),
            Some(_) if !plan.admit.is_empty() => {
                let why = format!("`{name}` takes a payload, which the graph's `admit` hooks would not see");
                return Err(Error::new(ErrorKind::Refused, why));
            }
            Some(payload) => {
                let stored = payload.read(input).and_then(|given| payload.encode(&given));
                Some(stored.map_err(|why| invalid(format!("the payload for `{name}`: {why}")))?)
            }
        };
        let version = if payload.is_some() { plan.schema.migrations.version() } else { 0 };
        tasks.push(StoredTask { node: node.name.clone(), payload, version });
    }
    Ok(tasks)
}
