//! `trust`

use std::path::PathBuf;

use crate::config::Settings;
use crate::exit::{Exit, Result};
use crate::flags::Place;
use crate::terminal;
use crate::trust::{Record, listed};

#[derive(clap::Args)]
pub(crate) struct TrustFlags {
    /// The folder whose agent.toml and .env you trust
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
    /// Take the consent back
    #[arg(long)]
    revoke: bool,
}

pub(crate) async fn trust(flags: TrustFlags) -> Result<Exit> {
    let place = Place { workspace: flags.workspace, ..Place::default() };
    let workspace = place.workspace()?;
    if flags.revoke {
        Record::remove(&workspace)?;
        return terminal::print(format_args!("{} is not trusted.", workspace.display())).map(|()| Exit::Done);
    }
    let allowed = Settings::read(None, &place)?.give_consent()?;
    if allowed.is_empty() {
        return terminal::print("Nothing in this workspace's settings needs consent.").map(|()| Exit::Done);
    }
    terminal::print(format_args!(
        "Until its settings change, {} may:{}",
        workspace.display(),
        listed(&allowed)
    ))?;
    Ok(Exit::Done)
}
