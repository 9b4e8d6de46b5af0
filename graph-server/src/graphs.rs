//! The graphs that a server has, each of which has an assistant of its own.

use std::sync::Arc;

use graph_core::wire::{JsonGraph, JsonSnapshot};
use graph_core::{Checkpointer, ThreadRecord};
use serde_json::{Map, Value};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_128;

use crate::reply::Refusal;
use crate::types::{StateJson, now};
use crate::{Error, Result};

#[derive(Clone)]
pub(crate) struct Served {
    pub name: String,
    pub id: String,
    pub graph: JsonGraph,
    pub description: Option<Arc<str>>,
}

impl Served {
    /// What its runs add to a thread's metadata.
    pub(crate) fn labels(&self) -> Map<String, Value> {
        Map::from_iter([
            ("graph_id".into(), self.name.clone().into()),
            ("assistant_id".into(), self.id.clone().into()),
        ])
    }

    /// Takes a snapshot's output channels.
    pub(crate) fn output(&self, snapshot: &mut JsonSnapshot) -> StateJson {
        let mut values = match StateJson::take(snapshot) {
            StateJson::Lazy(state) => return StateJson::Lazy(state.output()),
            StateJson::Built(values) => values,
        };
        let channels = &self.graph.outline().channels;
        if let Some(values) = values.as_object_mut() {
            values.retain(|name, _| channels.iter().any(|channel| channel.output && *channel.name == **name));
        }
        StateJson::Built(values)
    }
}

#[derive(Clone)]
pub(crate) struct Graphs {
    pub all: Vec<Served>,
    pub created_at: String,
}

impl Graphs {
    pub(crate) fn new(named: Vec<(String, JsonGraph)>) -> Result<Self> {
        let mut graphs = Self { all: Vec::new(), created_at: now() };
        for (name, graph) in named {
            if name.is_empty() || graphs.by_name(&name).is_some() {
                return Err(Error::settings(format!(
                    "each graph needs a name of its own, and `{name}` is not one"
                )));
            }
            // From the name, so that it outlasts a restart.
            let id = Uuid::new_v8(xxh3_128(name.as_bytes()).to_be_bytes()).to_string();
            graphs.all.push(Served { name, id, graph, description: None });
        }
        Ok(graphs)
    }

    /// The same graphs, with descriptions by name.
    pub(crate) fn described(&self, descriptions: &[(String, String)]) -> Result<Self> {
        let mut graphs = self.clone();
        for (name, text) in descriptions {
            let unknown =
                || Error::settings(format!("there is no graph `{name}` to describe; add it with `graph`"));
            let served = graphs.all.iter_mut().find(|served| served.name == *name).ok_or_else(unknown)?;
            served.description = Some(text.as_str().into());
        }
        Ok(graphs)
    }

    /// The same graphs, with only these threads.
    pub(crate) fn on(&self, threads: &Arc<dyn Checkpointer>) -> Self {
        let mut graphs = self.clone();
        for served in &mut graphs.all {
            served.graph = served.graph.clone().with_checkpointer(threads.clone());
        }
        graphs
    }

    pub(crate) fn by_name(&self, name: &str) -> Option<&Served> {
        self.all.iter().find(|served| served.name == name)
    }

    pub(crate) fn by_name_or_id(&self, assistant: &str) -> Option<&Served> {
        self.by_name(assistant).or_else(|| self.all.iter().find(|served| served.id == assistant))
    }

    /// A thread that was made elsewhere, as by the command line, has only the graph's own name.
    pub(crate) fn of_thread(&self, thread: &ThreadRecord) -> Option<&Served> {
        let labelled = thread.metadata.get("graph_id").and_then(Value::as_str);
        match labelled {
            Some(name) => self.by_name_or_id(name),
            None => self.all.iter().find(|served| served.graph.name() == thread.graph),
        }
    }

    pub(crate) fn unknown(&self, assistant: &str) -> Refusal {
        let names: Vec<_> = self.all.iter().map(|served| format!("`{}`", served.name)).collect();
        let why =
            format!("there is no assistant or graph `{assistant}`; this server has {}", names.join(", "));
        if assistant.parse::<Uuid>().is_ok() { Refusal::not_found(why) } else { Refusal::invalid(why) }
    }
}
