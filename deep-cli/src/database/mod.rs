//! Finding and opening the database, and a thread in it.

mod copies;
mod key;
mod location;
mod snapshots;

use std::sync::Arc;

#[cfg(feature = "postgres")]
use graph_checkpoint::{Postgres, PostgresBuilder};
use graph_checkpoint::{Sqlite, SqliteBuilder};
use graph_core::housekeeping::ThreadSearch;
use graph_core::{Archive, Checkpointer, Store, ThreadRecord};

pub(crate) use self::copies::copies_root;
pub(crate) use self::key::{KEY_VARIABLE, OLD_KEY_VARIABLE, has_key, key_in};
pub(crate) use self::location::{
    Location, SECRET_VARIABLES, VARIABLE, create_data_folder, data_folder, hide_passwords, logins_folder,
};
use crate::exit::{Failure, Result};
use crate::flags::{ItemSettings, Place};
use crate::terminal;

/// What a command may do to the database.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    Create,
}

/// What every kind of database is.
pub(crate) trait Storage: Checkpointer + Store {}

impl<T: Checkpointer + Store> Storage for T {}

/// An open database.
pub(crate) struct Database {
    pub storage: Arc<dyn Storage>,
    pub archive: Archive,
    driver: Driver,
    location: Location,
}

enum Driver {
    Sqlite(Sqlite),
    #[cfg(feature = "postgres")]
    Postgres(Postgres),
}

impl Database {
    /// Lends the database to `work`, then closes it, so that SQLite's is one file again.
    pub(crate) async fn with<T>(
        place: &Place,
        access: Access,
        work: impl AsyncFnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let location = place.database()?;
        if access != Access::Create {
            place.ensure_used()?;
        } else if place.is_unused()? {
            create_data_folder()?;
        }
        let items = place.items.get().cloned().unwrap_or_default();
        let database = Self::open(location, access, items).await.map_err(Failure::usage)?;
        let sweep = async {
            if access != Access::Read
                && let Err(error) = database.storage.sweep().await
            {
                terminal::note(format_args!("warning: expired items could not be deleted: {error}"));
            }
        };
        if place.items.get().is_some() {
            place.opened.get_or_init(|| Arc::new(database.storage.clone()));
        }
        // A run never sees an expired item, so it need not wait. Housekeeping must find them gone.
        let result = if access == Access::Create {
            tokio::join!(sweep, work(&database)).1
        } else {
            sweep.await;
            work(&database).await
        };
        let closed = database.close().await;
        result.and_then(|value| Ok(closed.map(|()| value)?))
    }

    pub(crate) async fn open(
        location: Location,
        access: Access,
        items: ItemSettings,
    ) -> graph_core::Result<Self> {
        let (key, ItemSettings { index, expiry }) = (key_in(KEY_VARIABLE)?, items);
        let (read_only, create) = (access == Access::Read, access == Access::Create);
        let (storage, driver): (Arc<dyn Storage>, _) = match &location {
            Location::File(path) => {
                let sqlite = Sqlite::builder(path).read_only(read_only).must_exist(!create);
                let sqlite = key
                    .into_iter()
                    .fold(sqlite, SqliteBuilder::key)
                    .open()
                    .await
                    .map_err(key::name_variable)?;
                let sqlite = index.into_iter().fold(sqlite.with_expiry(expiry), Sqlite::with_index);
                (Arc::new(sqlite.clone()), Driver::Sqlite(sqlite))
            }
            #[cfg(feature = "postgres")]
            Location::Postgres(url) => {
                let postgres = Postgres::builder(url).read_only(read_only).must_exist(!create);
                let postgres = key
                    .into_iter()
                    .fold(postgres, PostgresBuilder::key)
                    .connect()
                    .await
                    .map_err(key::name_variable)?;
                let postgres = index.into_iter().fold(postgres.with_expiry(expiry), Postgres::with_index);
                (Arc::new(postgres.clone()), Driver::Postgres(postgres))
            }
        };
        Ok(Self { archive: Archive::new(storage.clone()), storage, driver, location })
    }

    pub(crate) async fn close(self) -> graph_core::Result<()> {
        match self.driver {
            Driver::Sqlite(sqlite) => sqlite.close().await,
            #[cfg(feature = "postgres")]
            Driver::Postgres(postgres) => postgres.close().await,
        }
    }

    #[cfg(feature = "temporal")]
    pub(crate) fn postgres(&self) -> Option<&Postgres> {
        match &self.driver {
            Driver::Postgres(postgres) => Some(postgres),
            Driver::Sqlite(_) => None,
        }
    }

    /// The thread with this id, or else the most recent one that is no what-if fork.
    pub(crate) async fn thread(&self, id: Option<&str>) -> Result<ThreadRecord> {
        let location = &self.location;
        match id {
            Some(id) => self.archive.thread(id).await?.ok_or_else(|| {
                Failure::usage(format!(
                    "there is no thread `{id}` in {location}; `deepgraph threads` lists them"
                ))
            }),
            None => find_threads(self.archive.search().without_what_ifs().limit(1)).await?.pop().ok_or_else(
                || {
                    Failure::usage(format!(
                        "there are no threads in {location}; start one with `deepgraph run`"
                    ))
                },
            ),
        }
    }
}

/// The threads that match. Those too damaged to tell are named on stderr, since the wanted one may be among them.
pub(crate) async fn find_threads(search: ThreadSearch) -> Result<Vec<ThreadRecord>> {
    let listed = search.with_damaged().await?;
    for damage in listed.damaged {
        terminal::note(format_args!("Left out, as damaged (see `deepgraph check`): {damage}"));
    }
    Ok(listed.threads)
}
