//! `[[remote_subagents]]`

use std::collections::BTreeMap;

use deep_harness::middleware::{RemoteGraph, SubAgent};
use serde::{Deserialize, Serialize};

use super::Configure;
use super::number::Timeout;
use crate::env;
use crate::exit::{Failure, Result};
use crate::trust::{Item, shown_url, shown_variables};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct RemoteSubAgent {
    name: String,
    description: String,
    url: String,
    graph_id: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    timeout: Option<Timeout>,
    #[serde(default)]
    remember: bool,
    #[serde(default)]
    parent_history: bool,
}

impl RemoteSubAgent {
    /// In a replay it needs no variable, and gets an address that no server can have.
    pub(super) fn build(&self, is_replay: bool) -> Result<SubAgent> {
        let graph = if is_replay {
            RemoteGraph::new("http://replay.invalid", &self.graph_id)
        } else {
            env::read(|variable| self.as_written().with_variables(variable))?.map_err(Failure::usage)?
        };
        Ok(SubAgent::remote(&self.name, &self.description, &graph)
            .set(self.remember.then_some(()), |agent, ()| agent.remembering())
            .set(self.parent_history.then_some(()), |agent, ()| agent.with_parent_history()))
    }

    /// Whatever the model has read can go to that server, with no approval.
    pub(super) fn request(&self) -> Item {
        let with = shown_variables(|variable| drop(self.as_written().with_variables(variable)));
        let what = if self.parent_history { "the whole conversation" } else { "tasks" };
        let (url, name) = (shown_url(&self.url), &self.name);
        Item::new(format!("send {what}{with} to {url:?}, for the remote sub-agent {name:?}"), self)
    }

    fn as_written(&self) -> RemoteGraph {
        RemoteGraph::new(&self.url, &self.graph_id)
            .set(&self.headers, |graph, (name, value)| graph.with_header(name, value))
            .set(self.timeout.map(Into::into), RemoteGraph::with_timeout)
    }
}
