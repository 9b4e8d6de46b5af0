//! `worker`

use crate::exit::{Exit, Failure, Result};

#[derive(clap::Args)]
pub(crate) struct WorkerFlags {}

pub(crate) async fn worker(_: WorkerFlags) -> Result<Exit> {
    Err(Failure::usage("this version has no pool"))
}
