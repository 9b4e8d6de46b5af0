//! Finding and opening the database, and a thread in it.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use graph_checkpoint::Sqlite;
use graph_core::{Archive, ThreadRecord};
use xxhash_rust::xxh3::xxh3_64;

use crate::args::Place;
use crate::exit::{Failure, Result};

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

    pub(crate) fn database(&self) -> Result<PathBuf> {
        match &self.db {
            Some(path) => Ok(path.clone()),
            None => Ok(data_folder()?.join(database_name(&self.workspace()?))),
        }
    }

    /// Whether this is the default database, and no run has made it yet.
    pub(crate) fn is_unused(&self) -> Result<bool> {
        Ok(self.db.is_none() && !self.database()?.exists())
    }
}

/// Where the default databases are.
pub(crate) fn data_folder() -> Result<PathBuf> {
    let folders = etcetera::choose_base_strategy()
        .map_err(|error| Failure::usage(format!("{error}; set HOME, or name a database with --db")))?;
    Ok(folders.data_dir().join("deepgraph"))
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

/// The name is for people, and the hash keeps folders of one name apart.
fn database_name(workspace: &Path) -> String {
    let name = workspace.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).take(40).collect();
    format!("{name}-{:016x}.db", xxh3_64(workspace.as_os_str().as_encoded_bytes()))
}

/// What a command may do to the database.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    Create,
}

/// An open database.
pub(crate) struct Database {
    pub sqlite: Sqlite,
    pub archive: Archive,
    path: PathBuf,
}

impl Database {
    /// Lends the database to `work`, then closes it, so that it is one file again.
    pub(crate) async fn with<T>(
        place: &Place,
        access: Access,
        work: impl AsyncFnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let path = place.database()?;
        if place.is_unused()? && access == Access::Create {
            create_data_folder()?;
        } else if place.is_unused()? {
            return Err(Failure::usage(format!(
                "the workspace {:?} has no threads; start one with `deepgraph run`, or name a database with --db",
                place.workspace()?
            )));
        }
        let options =
            Sqlite::builder(&path).read_only(access == Access::Read).must_exist(access != Access::Create);
        let sqlite = options.open().await.map_err(Failure::usage)?;
        let result =
            work(&Self { archive: Archive::new(sqlite.clone()), sqlite: sqlite.clone(), path }).await;
        let closed = sqlite.close().await;
        result.and_then(|value| Ok(closed.map(|()| value)?))
    }

    /// Every thread, the most recently used last.
    pub(crate) async fn threads(&self) -> Result<Vec<ThreadRecord>> {
        Ok(self.archive.search().await?.into_iter().rev().collect())
    }

    /// The thread with this id, or else the most recent one.
    pub(crate) async fn thread(&self, id: Option<&str>) -> Result<ThreadRecord> {
        let path = &self.path;
        match id {
            Some(id) => self.archive.thread(&id.into()).await?.ok_or_else(|| {
                Failure::usage(format!(
                    "there is no thread `{id}` in {path:?}; `deepgraph threads` lists them"
                ))
            }),
            None => self.threads().await?.pop().ok_or_else(|| {
                Failure::usage(format!("there are no threads in {path:?}; start one with `deepgraph run`"))
            }),
        }
    }
}
