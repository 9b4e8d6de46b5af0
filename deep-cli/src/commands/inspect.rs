//! `inspect`

use std::path::PathBuf;

use graph_server::Server;

use crate::args::Place;
use crate::database::{Access, Database};
use crate::exit::{Exit, Result};
use crate::listen::ListenFlags;

#[derive(clap::Args)]
pub(crate) struct InspectFlags {
    /// Any graph's database; the same as --db
    #[arg(conflicts_with = "db")]
    file: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    listen: ListenFlags,
}

pub(crate) async fn inspect(InspectFlags { file, mut place, listen }: InspectFlags) -> Result<Exit> {
    place.db = file.or(place.db);
    let listen = listen.check(&place)?;
    Database::with(&place, Access::Read, async |database| {
        listen.serve(Server::inspector(database.storage.clone())).await
    })
    .await
}
