//! Finding and reading the settings, which starts nothing.

use std::path::Path;

use super::backend::Host;
use super::mcp::{Servers, quoted};
use super::{Config, parse};
use crate::exit::{Failure, Result};
use crate::flags::Place;
use crate::letter_case::misnamed;

pub(crate) struct Settings {
    pub(super) config: Config,
    /// The same settings as they were written, for consent.
    pub(super) table: serde_json::Value,
    /// `None` if there is no agent.toml.
    pub(super) source: Option<parse::Source>,
    pub(super) servers: Servers,
    pub(super) host: Host,
    /// The user named the file, and so consents to what it does.
    pub(super) is_named: bool,
}

impl Settings {
    pub(crate) fn read(named: Option<&Path>, place: &Place) -> Result<Self> {
        let workspace = place.workspace()?;
        crate::env::load(&workspace);
        let usual = workspace.join("agent.toml");
        // A misnamed file or a broken link is an error, so that approval rules never go missing in silence.
        if let Some(remedy) = named.is_none().then(|| misnamed(&usual)).flatten() {
            return Err(Failure::usage(remedy));
        }
        let file =
            named.map(Path::to_owned).or_else(|| usual.symlink_metadata().is_ok().then(|| usual.clone()));
        let source = file.as_deref().map(parse::Source::read).transpose()?;
        let config: Config = source.as_ref().map(parse::Source::parse).transpose()?.unwrap_or_default();
        let table = source.as_ref().map(parse::Source::parse).transpose()?.unwrap_or_default();
        let mut settings: Vec<_> = file.into_iter().chain([usual]).collect();
        let flags =
            [("config", named), ("workspace", Some(&*place.workspace).filter(|dir| *dir != Path::new(".")))];
        let flags = flags
            .iter()
            .filter_map(|(flag, path)| Some(format!(" --{flag} {}", quoted(path.as_ref()?.to_str()?))));
        let servers = Servers::read(&config.mcp, &config.mcp_files, &settings[0], flags.collect())?;
        settings.extend(servers.files.iter().cloned());
        let database = place.database()?.file().map(Path::to_owned);
        let host = Host { workspace, database, settings, secrets: place.secrets.clone(), recording: None };
        Ok(Self { config, table, source, servers, host, is_named: named.is_some() })
    }
}
