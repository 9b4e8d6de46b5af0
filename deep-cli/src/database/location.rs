//! Which database the flags and the environment name.

use std::fmt;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
#[cfg(feature = "postgres")]
use graph_checkpoint::Postgres;
use xxhash_rust::xxh3::xxh3_64;

use crate::exit::{Failure, Result};
use crate::flags::Place;

/// Stands in for `--db`. It is never read from `.env`, which could then choose where conversations are sent.
pub(crate) const VARIABLE: &str = "DEEPGRAPH_DB";

/// The variables that can hold a secret of the database or of Temporal, and are not named like a model's key.
pub(crate) const SECRET_VARIABLES: [&str; 3] = [VARIABLE, "PGPASSWORD", "TEMPORAL_TLS_CLIENT_KEY_DATA"];

/// Where a database is. Its `Display` has no password.
pub(crate) enum Location {
    File(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(String),
}

impl Location {
    /// What is refused is not repeated, since a password may be anywhere in it.
    pub(crate) fn parse(value: PathBuf) -> Result<Self, &'static str> {
        let text = value.to_string_lossy();
        // Whoever writes this wants nothing saved, and would get a file of that name.
        if text == ":memory:" {
            return Err("cannot be in memory; name a file, and remove it afterwards");
        }
        if !is_address(&text) {
            return Ok(Self::File(value));
        }
        let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        match (scheme.as_deref(), value.to_str()) {
            #[cfg(feature = "postgres")]
            (Some("postgres" | "postgresql"), Some(url)) => Ok(Self::Postgres(url.to_owned())),
            #[cfg(not(feature = "postgres"))]
            (Some("postgres" | "postgresql"), Some(_)) => Err(
                "names a Postgres server, but this build has only SQLite; install it with `--features postgres`",
            ),
            _ => Err("is neither a file nor a URL such as postgres://USER:PASSWORD@HOST:PORT/DATABASE"),
        }
    }

    /// `None` for a server.
    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::File(path) => Some(path),
            #[cfg(feature = "postgres")]
            Self::Postgres(_) => None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => write!(f, "{path:?}"),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => write!(f, "{:?}", Postgres::redact(url)),
        }
    }
}

/// Whether this was meant as a server's address, in whatever form and however mistyped.
fn is_address(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    has_password(&text)
        || ["://", "dbname="].iter().any(|sign| text.contains(sign))
        || ["postgres:", "postgresql:"].iter().any(|scheme| text.starts_with(scheme))
}

fn has_password(text: &str) -> bool {
    let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
    // One letter before a path is a drive.
    let is_login = |(user, rest): (&str, &str)| {
        let is_drive = user.len() == 1 && rest.starts_with(['/', '\\']);
        !is_drive && !user.contains(['/', '\\', '@']) && rest.contains('@')
    };
    text.contains("password=") || rest.split_once(':').is_some_and(is_login)
}

/// For a URL that has connected. Unlike [`Postgres::redact`] it keeps the options, so that TLS stays as strict.
#[cfg(feature = "postgres")]
fn without_password(url: &str) -> Option<String> {
    let (address, options) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = address.split_once("://")?;
    let rest = match rest.rsplit_once('@') {
        Some((login, place)) => format!("{}@{place}", login.split(':').next()?),
        None => rest.to_owned(),
    };
    let options: Vec<_> = options.split('&').filter(|option| !option.starts_with("password=")).collect();
    Some(format!("{scheme}://{rest}?{}", options.join("&")).trim_end_matches('?').to_owned())
}

/// An error can repeat any argument, and a URL may have been given in the wrong place.
pub(crate) fn hide_passwords(message: String) -> String {
    std::env::args_os().fold(message, |message, argument| {
        let argument = argument.to_string_lossy();
        let value = argument.strip_prefix("--").and_then(|flag| flag.split_once('='));
        match value.map_or(&*argument, |(_, value)| value) {
            value if has_password(value) => {
                message.replace(value, "[hidden]").replace(&format!("{value:?}"), "[hidden]")
            }
            _ => message,
        }
    })
}

impl Place {
    /// The workspace, absolute and with links resolved.
    pub(crate) fn workspace(&self) -> Result<PathBuf> {
        let unusable = |why: &dyn std::fmt::Display| {
            let path = &self.workspace;
            Failure::usage(format!("workspace {path:?}: {why}; give --workspace a folder that exists"))
        };
        let folder = self.workspace.canonicalize().map_err(|error| unusable(&error))?;
        if folder.is_dir() { Ok(folder) } else { Err(unusable(&"it is not a folder")) }
    }

    pub(crate) fn database(&self) -> Result<Location> {
        match self.named_database() {
            Some((source, value)) => {
                Location::parse(value).map_err(|why| Failure::usage(format!("{source} {why}")))
            }
            None => self.default_database().map(Location::File),
        }
    }

    /// The database that the user chose, after what chose it.
    fn named_database(&self) -> Option<(&'static str, PathBuf)> {
        let from_variable = || std::env::var_os(VARIABLE).filter(|value| !value.is_empty());
        self.db.clone().map(|value| ("--db", value)).or_else(|| Some((VARIABLE, from_variable()?.into())))
    }

    fn default_database(&self) -> Result<PathBuf> {
        let workspace = self.workspace()?;
        let name = workspace.file_name().unwrap_or_default().to_string_lossy();
        Ok(data_folder()?.join(hashed_name(&name, workspace.as_os_str().as_encoded_bytes()) + ".db"))
    }

    /// Whether this is the default database, and no run has made it yet.
    pub(crate) fn is_unused(&self) -> Result<bool> {
        Ok(self.named_database().is_none() && !self.default_database()?.exists())
    }

    /// For a command that creates no database. The default one's path would mean nothing to the user.
    pub(crate) fn ensure_used(&self) -> Result<()> {
        if !self.is_unused()? {
            return Ok(());
        }
        Err(Failure::usage(format!(
            "the workspace {:?} has no threads; start one with `deepgraph run`, or name a database with --db",
            self.workspace()?
        )))
    }

    /// Where a chat keeps what was typed. A name beside a database's is hidden from the file tools with it.
    pub(crate) fn typing_history(&self) -> Option<PathBuf> {
        let beside = match self.database().ok()?.file() {
            Some(file) => file.to_owned(),
            None => create_data_folder().and_then(|()| self.default_database()).ok()?,
        };
        Some(beside.with_added_extension("history"))
    }

    /// What a hint may repeat of `--db`.
    pub(crate) fn database_hint(&self) -> Option<PathBuf> {
        Some(match Location::parse(self.db.clone()?).ok()? {
            Location::File(path) => path,
            #[cfg(feature = "postgres")]
            Location::Postgres(url) => without_password(&url)?.into(),
        })
    }
}

/// Where the default databases are.
pub(crate) fn data_folder() -> Result<PathBuf> {
    let folders = etcetera::choose_base_strategy()
        .map_err(|error| Failure::usage(format!("{error}; set HOME, or name a database with --db")))?;
    Ok(folders.data_dir().join("deepgraph"))
}

/// Where the logins to MCP servers are kept.
pub(crate) fn logins_folder() -> Result<PathBuf> {
    Ok(data_folder()?.join("logins"))
}

pub(crate) fn create_data_folder() -> Result<()> {
    let (folder, mut builder) = (data_folder()?, std::fs::DirBuilder::new());
    // Conversations hold whatever the agent has read.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(&folder).map_err(|error| {
        Failure::usage(format!(
            "cannot create the data folder {folder:?}: {error}; name a database with --db"
        ))
    })
}

/// A file name in the data folder. `name` is for people, and the hash of `identity` keeps things of one name apart.
pub(super) fn hashed_name(name: &str, identity: &[u8]) -> String {
    let name: String = name.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).take(40).collect();
    format!("{name}-{:016x}", xxh3_64(identity))
}
