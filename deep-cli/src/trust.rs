//! The record of what the user has consented to in a workspace, whose `agent.toml` and `.env` may have come with
//! someone else's project.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::database::{create_data_folder, data_folder};
use crate::exit::{Failure, Result};

/// Something that needs consent, or a guard under which consent was given.
pub(crate) struct Item {
    /// For the user. Text from the workspace is quoted, so that it cannot pass for another line.
    pub summary: String,
    digest: String,
}

impl Item {
    /// `details` are the settings behind it. With other ones it is another item.
    pub(crate) fn new(summary: String, details: impl Serialize) -> Self {
        let mut both = serde_json::json!([summary, serde_json::to_value(details).unwrap_or_default()]);
        both.sort_all_objects();
        Self { summary, digest: sha256(both.to_string().as_bytes()) }
    }
}

/// One line for each item.
pub(crate) fn listed<'a>(items: impl IntoIterator<Item = &'a Item>) -> String {
    items.into_iter().map(|item| format!("\n  - {}", item.summary)).collect()
}

/// A URL for a summary, as it was written: without its login, its query, and the long parts of its path, any of which
/// may be a key.
pub(crate) fn shown_url(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let mut parts = rest.split(['/', '\\']);
    let authority = parts.next().unwrap_or_default();
    let host =
        authority.rsplit_once('@').map_or(authority.to_owned(), |(_, host)| format!("[hidden]@{host}"));
    let path = parts.map(|part| if part.len() < 8 || part.starts_with("${") { part } else { "[hidden]" });
    path.fold(format!("{scheme}{host}"), |shown, part| format!("{shown}/{part}"))
}

/// A phrase for a summary that names the variables which `fill_in` asks for, or nothing if it asks for none.
pub(crate) fn shown_variables(fill_in: impl FnOnce(&mut dyn FnMut(&str) -> Option<String>)) -> String {
    let mut names = Vec::new();
    fill_in(&mut |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    if names.is_empty() { String::new() } else { format!(" and the variables {names:?}") }
}

/// It holds digests, since settings can hold keys.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Record {
    allowed: BTreeSet<String>,
    /// With their summaries, to name one that has gone.
    guards: BTreeMap<String, String>,
}

impl Record {
    /// A record that cannot be read allows nothing.
    pub(crate) fn of(workspace: &Path) -> Self {
        let bytes = path(workspace).ok().and_then(|path| std::fs::read(path).ok());
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub(crate) fn allows(&self, request: &Item) -> bool {
        self.allowed.contains(&request.digest)
    }

    /// The summaries of the recorded guards that are not among `guards`.
    pub(crate) fn lost_guards(mut self, guards: &[Item]) -> BTreeSet<String> {
        for guard in guards {
            self.guards.remove(&guard.digest);
        }
        self.guards.into_values().collect()
    }

    pub(crate) fn write(workspace: &Path, requests: &[Item], guards: Vec<Item>) -> Result<()> {
        let record = Self {
            allowed: requests.iter().map(|request| request.digest.clone()).collect(),
            guards: guards.into_iter().map(|guard| (guard.digest, guard.summary)).collect(),
        };
        create_data_folder()?;
        let path = path(workspace)?;
        std::fs::write(&path, serde_json::json!(record).to_string())
            .map_err(|error| Failure::failed(format!("cannot write {path:?}: {error}")))
    }

    pub(crate) fn remove(workspace: &Path) -> Result<()> {
        let path = path(workspace)?;
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Failure::failed(format!("cannot remove {path:?}: {error}")))
            }
            _ => Ok(()),
        }
    }
}

/// It is in the data folder, which the file tools cannot reach.
fn path(workspace: &Path) -> Result<PathBuf> {
    Ok(data_folder()?.join(format!("{}.trust", sha256(workspace.as_os_str().as_encoded_bytes()))))
}

/// Someone may try to make other settings with the same hash, so a fast one will not do.
fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
