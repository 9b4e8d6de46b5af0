//! `tools`

use std::path::PathBuf;

use crate::config::Settings;
use crate::exit::{Exit, Result};
use crate::flags::Place;
use crate::terminal::{self, Table, brief};

#[derive(clap::Args)]
pub(crate) struct ToolsFlags {
    /// The folder that the agent works in
    #[arg(long, value_name = "DIR", default_value = ".")]
    workspace: PathBuf,
    /// The agent's settings [default: agent.toml in the workspace, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print JSON, with each tool's schema
    #[arg(long)]
    json: bool,
}

pub(crate) async fn tools(flags: ToolsFlags) -> Result<Exit> {
    let place = Place { workspace: flags.workspace, ..Place::default() };
    let tools = Settings::read(flags.config.as_deref(), &place)?.connect().await?.listed();
    if flags.json {
        terminal::print_json(&tools.iter().map(|tool| tool.spec()).collect::<Vec<_>>())?;
    } else if tools.is_empty() {
        terminal::note(
            "There are no outside tools. agent.toml adds them with [mcp.NAME], mcp_files and [search].",
        );
    } else {
        let mut table = Table::new(["TOOL", "DESCRIPTION"]);
        tools
            .iter()
            .for_each(|tool| table.row([tool.name().to_owned(), brief(tool.spec().description(), 70)]));
        terminal::print(table)?;
    }
    Ok(Exit::Done)
}
