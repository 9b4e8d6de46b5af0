//! `[[async_subagents]]`

use std::collections::BTreeMap;

use deep_harness::middleware::{AsyncSubAgent, UpdateStrategy};
use serde::{Deserialize, Serialize};

use super::Configure;
use super::number::Timeout;
use crate::env;
use crate::exit::{Failure, Result};
use crate::trust::{Item, shown_url, shown_variables};

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct RemoteAgent {
    name: String,
    description: String,
    url: String,
    graph_id: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    update_strategy: Option<UpdateStrategy>,
    timeout: Option<Timeout>,
}

impl RemoteAgent {
    /// In a replay it needs no variable, and gets an address that no server can have.
    pub(super) fn build(&self, is_replay: bool) -> Result<AsyncSubAgent> {
        if is_replay {
            return Ok(AsyncSubAgent::new(
                &self.name,
                &self.description,
                "http://replay.invalid",
                &self.graph_id,
            ));
        }
        env::read(|variable| self.as_written().with_variables(variable))?.map_err(Failure::usage)
    }

    /// Whatever the model has read can go to that server, with no approval.
    pub(super) fn request(&self) -> Item {
        let with = shown_variables(|variable| drop(self.as_written().with_variables(variable)));
        let (url, name) = (shown_url(&self.url), &self.name);
        Item::new(format!("send tasks{with} to {url:?}, for the async sub-agent {name:?}"), self)
    }

    fn as_written(&self) -> AsyncSubAgent {
        AsyncSubAgent::new(&self.name, &self.description, &self.url, &self.graph_id)
            .set(&self.headers, |agent, (name, value)| agent.with_header(name, value))
            .set(self.update_strategy, AsyncSubAgent::with_update_strategy)
            .set(self.timeout.map(Into::into), AsyncSubAgent::with_timeout)
    }
}
