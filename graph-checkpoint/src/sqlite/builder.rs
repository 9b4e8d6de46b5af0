//! Options for opening a database.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use graph_core::Result;

use super::Sqlite;
use super::workers::Workers;
use crate::cipher::{Cipher, EncryptionKey};
use crate::item_rules::ItemRules;

/// How to open a [`Sqlite`] database.
///
/// ```
/// use graph_checkpoint::Sqlite;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("runs.db");
/// let writer = Sqlite::builder(&path).survive_power_loss(true).open().await?;
/// let viewer = Sqlite::builder(&path).read_only(true).open().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SqliteBuilder {
    pub(super) path: PathBuf,
    pub(super) survive_power_loss: bool,
    pub(super) must_exist: bool,
    pub(super) read_only: bool,
    pub(super) cipher: Cipher,
    /// False for a change of key, which checks it in its own way.
    pub(super) checks_key: bool,
}

impl SqliteBuilder {
    pub(super) fn new(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            survive_power_loss: false,
            must_exist: false,
            read_only: false,
            cipher: Cipher(None),
            checks_key: true,
        }
    }

    /// Makes each commit wait for the disk (`synchronous=FULL`), which is much slower.
    ///
    /// Without it, a power cut can lose the newest commits, but does not damage a database that has been created.
    pub fn survive_power_loss(self, survive_power_loss: bool) -> Self {
        Self { survive_power_loss, ..self }
    }

    /// Refuses a missing file instead of creating it.
    pub fn must_exist(self, must_exist: bool) -> Self {
        Self { must_exist, ..self }
    }

    /// Never creates or changes the database; claiming a thread fails. Other writers' commits are still seen.
    ///
    /// If the file or its folder is write-protected and nobody has the database open, it is read as a file that
    /// does not change. Open it again to see what a writer adds later.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Encrypts all content with this key. A database that holds nothing yet takes it.
    ///
    /// If the database has another key, has one and none is given, or has unencrypted content and one is given, it is
    /// left untouched, with a [`WrongKey`](graph_core::ErrorKind::WrongKey) error. See [`Sqlite::change_key`].
    pub fn key(self, key: EncryptionKey) -> Self {
        Self { cipher: Cipher(Some(key)), ..self }
    }

    /// Opens the database, and upgrades an older format unless it is [read-only](Self::read_only).
    ///
    /// A file that is not SQLite, belongs to another application or has a newer format is left untouched, with
    /// an [`Incompatible`](graph_core::ErrorKind::Incompatible) error. A damaged one gives
    /// [`Damaged`](graph_core::ErrorKind::Damaged), and a path that cannot be used
    /// [`Storage`](graph_core::ErrorKind::Storage).
    pub async fn open(self) -> Result<Sqlite> {
        Ok(Sqlite(Arc::new(Workers::start(self).await?), ItemRules::default()))
    }
}
