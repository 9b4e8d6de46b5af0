//! `trust`

use std::path::PathBuf;

use crate::args::Place;
use crate::config::{Consent, Settings};
use crate::exit::{Exit, Result};
use crate::terminal;

#[derive(clap::Args)]
pub(crate) struct TrustFlags {
    /// The folder whose agent.toml you trust
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
    /// Take the consent back
    #[arg(long)]
    revoke: bool,
}

pub(crate) async fn trust(flags: TrustFlags) -> Result<Exit> {
    let place = Place { workspace: flags.workspace, db: None };
    let workspace = place.workspace()?;
    if flags.revoke {
        Consent::revoke(&workspace)?;
        return terminal::print(format_args!("{} is not trusted.", workspace.display())).map(|()| Exit::Done);
    }
    let consent = Settings::read(None, &place)?.consent();
    if !consent.is_needed() {
        return terminal::print("Nothing in this workspace's settings needs consent.").map(|()| Exit::Done);
    }
    consent.give()?;
    terminal::print(format_args!("Until its settings change, {} may:\n{consent}", workspace.display()))?;
    Ok(Exit::Done)
}
