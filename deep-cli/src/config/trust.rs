//! Consent to what a workspace's own agent.toml would do unasked. That file may have come with someone else's
//! project, and it is loaded without being named.

use std::path::{Path, PathBuf};

use ring::digest::{SHA256, digest};
use serde::Serialize;

use crate::database::{create_data_folder, data_folder};
use crate::exit::{Failure, Result};

/// One thing that needs consent.
#[derive(Serialize)]
pub(super) struct Request {
    /// Follows "may". Text from the settings is quoted, so that it cannot pass for another line.
    summary: String,
    /// The settings behind it, any change to which needs new consent.
    details: serde_json::Value,
}

impl Request {
    pub(super) fn new(summary: String, details: impl Serialize) -> Self {
        Self { summary, details: serde_json::to_value(details).unwrap_or_default() }
    }
}

/// A URL for a summary: without its password and its query, which may hold a key.
pub(super) fn shown_url(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    let hidden = url.split_once("://").and_then(|(scheme, rest)| {
        let (login, _) = rest.split(['/', '\\', '#']).next()?.rsplit_once('@')?;
        Some(format!("{scheme}://{}:[hidden]{}", login.split_once(':')?.0, &rest[login.len()..]))
    });
    hidden.unwrap_or_else(|| url.to_owned())
}

/// All that one workspace's settings ask for.
pub(crate) struct Consent {
    pub(super) workspace: PathBuf,
    pub(super) requests: Vec<Request>,
}

impl Consent {
    pub(crate) fn is_needed(&self) -> bool {
        !self.requests.is_empty()
    }

    pub(super) fn check(&self, settings: &Path) -> Result<()> {
        let is_given = || record(&self.workspace).ok().and_then(|path| std::fs::read_to_string(path).ok());
        if !self.is_needed() || is_given() == Some(self.fingerprint()) {
            return Ok(());
        }
        Err(Failure::usage(format!(
            "{} has new or changed settings that would:\n{self}\nIf you trust them, run `deepgraph trust` in that \
             folder, or name the file with --config.",
            settings.display()
        )))
    }

    pub(crate) fn give(&self) -> Result<()> {
        create_data_folder()?;
        let path = record(&self.workspace)?;
        std::fs::write(&path, self.fingerprint())
            .map_err(|error| Failure::failed(format!("cannot write {path:?}: {error}")))
    }

    pub(crate) fn revoke(workspace: &Path) -> Result<()> {
        let path = record(workspace)?;
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(Failure::failed(format!("cannot remove {path:?}: {error}")))
            }
            _ => Ok(()),
        }
    }

    fn fingerprint(&self) -> String {
        sha256(serde_json::json!(self.requests).to_string().as_bytes())
    }
}

impl std::fmt::Display for Consent {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let lines: Vec<_> = self.requests.iter().map(|request| format!("  - {}", request.summary)).collect();
        f.write_str(&lines.join("\n"))
    }
}

/// It is in the data folder, which the file tools cannot reach.
fn record(workspace: &Path) -> Result<PathBuf> {
    Ok(data_folder()?.join(format!("{}.trust", sha256(workspace.as_os_str().as_encoded_bytes()))))
}

/// Someone may try to make other settings with the same hash, so a fast one will not do.
fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
