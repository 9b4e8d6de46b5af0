//! `inspect`

use std::path::PathBuf;

use graph_server::Server;

use super::serve::ServedFiles;
use crate::config::{Configure, Settings};
use crate::database::{Access, Database};
use crate::exit::{Exit, Failure, Result};
use crate::flags::Place;
use crate::listen::ListenFlags;

/// Not the port of `serve`, so that both can be up at once.
const DEFAULT_PORT: &str = "2025";

#[derive(clap::Args)]
#[command(mut_arg("port", |port| port.default_value(DEFAULT_PORT)))]
pub(crate) struct InspectFlags {
    /// Any graph's database; the same as --db
    #[arg(value_name = "FILE|URL", conflicts_with = "db")]
    file: Option<PathBuf>,
    /// Let the users of this agent.toml sign in, each to their own threads
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    listen: ListenFlags,
}

pub(crate) async fn inspect(InspectFlags { file, config, mut place, listen }: InspectFlags) -> Result<Exit> {
    place.db = file.or(place.db);
    let callers_in = |file: PathBuf| {
        let lacking = || Failure::usage(format!("{} has no [users]; leave out --config", file.display()));
        Settings::read(Some(&file), &place)?.callers()?.ok_or_else(lacking)
    };
    let listen = listen.check(&place, config.map(callers_in).transpose()?)?;
    Database::with(&place, Access::Read, async |database| {
        let files = ServedFiles::new(database, &place, place.workspace()?, listen.callers.as_ref());
        listen.serve(Server::inspector(database.storage.clone()).set(files, Server::workspace)).await
    })
    .await
}
