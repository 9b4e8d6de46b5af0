//! Consent to what a workspace's own settings would do unasked. They are loaded without being named.

use super::Settings;
use super::async_subagent::RemoteAgent;
use super::remote_subagent::RemoteSubAgent;
use super::search::Search;
use crate::env;
use crate::exit::{Failure, Result};
use crate::trust::{Item, Record, listed};

impl Settings {
    /// Consent holds while the settings ask for nothing new and keep each guard that they had.
    pub(super) fn check_consent(&self) -> Result<()> {
        let (record, requests) = (Record::of(&self.host.workspace), self.requests());
        let mut problems = String::new();
        if !requests.iter().all(|request| record.allows(request)) {
            problems += &format!(" has new or changed settings that would:{}\n", listed(&requests));
        }
        let variables: Vec<_> = env::requests().filter(|request| !record.allows(request)).collect();
        let lost: String =
            record.lost_guards(&self.guards()).iter().map(|guard| format!("\n  - {guard}")).collect();
        if !lost.is_empty() {
            let also = if problems.is_empty() { "" } else { "It also" };
            problems +=
                &format!("{also} has removed or changed guards that it had when you trusted it:{lost}\n");
        }
        if problems.is_empty() {
            return Ok(());
        }
        if !variables.is_empty() {
            problems += &format!("Trust would also let it:{}\n", listed(&variables));
        }
        Err(Failure::usage(format!(
            "{}{problems}If you trust them, run `deepgraph trust` in that folder, or name the file with --config.",
            self.host.settings[0].display()
        )))
    }

    /// Records consent to the workspace as it is, and gives what that allows.
    pub(crate) fn give_consent(&self) -> Result<Vec<Item>> {
        let requests: Vec<_> = self.requests().into_iter().chain(env::requests()).collect();
        let guards = if requests.is_empty() { Vec::new() } else { self.guards() };
        Record::write(&self.host.workspace, &requests, guards).map(|()| requests)
    }

    /// Each summary follows "may".
    fn requests(&self) -> Vec<Item> {
        let requests = self.servers.requests().chain(self.config.search.iter().flat_map(Search::requests));
        let requests = requests.chain(self.config.async_subagents.iter().map(RemoteAgent::request));
        let requests = requests.chain(self.config.remote_subagents.iter().map(RemoteSubAgent::request));
        let requests = requests.chain(self.config.snapshot_request());
        let users = self.table.get("users");
        let requests = requests
            .chain(users.map(|users| Item::new("let the users in [users] call its server".into(), users)));
        super::model::requests(&self.table).into_iter().chain(requests).chain(self.reach()).collect()
    }
}
