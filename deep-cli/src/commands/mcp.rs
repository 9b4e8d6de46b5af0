//! `mcp`: logins, resources and prompts.

use std::path::PathBuf;

use deep_harness::mcp::McpServer;
use deep_models::Block;
use tokio::sync::mpsc;

use crate::config::Settings;
use crate::exit::{Exit, Failure, Result};
use crate::flags::Place;
use crate::prompts;
use crate::terminal::{self, Table, brief};

#[derive(clap::Args)]
pub(crate) struct McpFlags {
    #[command(subcommand)]
    action: Action,
    /// The folder that the agent works in
    #[arg(long, value_name = "DIR", default_value = ".", global = true)]
    workspace: PathBuf,
    /// The agent's settings [default: agent.toml in the workspace, if there is one]
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// Print resources and prompts as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Log in to a remote server, in a browser
    Login { server: String },
    /// Remove the saved login to a server
    Logout { server: String },
    /// List a server's resources
    Resources { server: String },
    /// Print a resource
    Read { server: String, uri: String },
    /// List a server's prompts
    Prompts { server: String },
    /// Print a prompt, which `deepgraph run` takes from a pipe
    Prompt {
        server: String,
        name: String,
        #[arg(value_name = "NAME=VALUE")]
        arguments: Vec<String>,
    },
}

pub(crate) async fn mcp(McpFlags { action, workspace, config, json }: McpFlags) -> Result<Exit> {
    let settings = Settings::read(config.as_deref(), &Place { workspace, ..Place::default() })?;
    let open = async |name: &str| Ok::<_, Failure>(settings.server(name)?.open().await?);
    match action {
        Action::Login { server } => log_in(&server, settings.server(&server)?).await?,
        Action::Logout { server } => terminal::note(match settings.server(&server)?.logout().await? {
            true => format!("Removed the login to `{server}`."),
            false => format!("There was no login to `{server}`."),
        }),
        Action::Resources { server } => match open(&server).await?.resources().await? {
            resources if json => terminal::print_json(&resources)?,
            resources if resources.is_empty() => terminal::note("The server has no resources."),
            resources => {
                let mut table = Table::new(["URI", "NAME", "DESCRIPTION"]);
                for it in resources {
                    table.row([it.uri, brief(&it.name, 40), brief(&it.description.unwrap_or_default(), 70)]);
                }
                terminal::print(table)?;
            }
        },
        Action::Read { server, uri } => match open(&server).await?.read_resource(&uri).await?.content {
            blocks if json => terminal::print_json(&blocks)?,
            blocks => print_text(&blocks)?,
        },
        Action::Prompts { server } => match open(&server).await?.prompts().await? {
            listed if json => terminal::print_json(&listed)?,
            listed if listed.is_empty() => terminal::note("The server has no prompts."),
            listed => terminal::print(prompts::table(listed.iter().map(|prompt| (&*server, prompt))))?,
        },
        Action::Prompt { server, name, arguments } => {
            match prompts::get(&open(&server).await?, &name, &arguments).await? {
                messages if json => terminal::print_json(&messages)?,
                messages => print_text(messages.iter().flat_map(|message| message.blocks()))?,
            }
        }
    }
    Ok(Exit::Done)
}

fn print_text<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Result<()> {
    let texts: Vec<_> = blocks.into_iter().map(Block::as_text).collect();
    if texts.contains(&None) {
        terminal::note("Only the text is printed. --json has the files too.");
    }
    terminal::print_answer(&texts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"))
}

async fn log_in(name: &str, server: McpServer) -> Result<()> {
    let login = server.login().await?;
    terminal::note(format_args!("To log in to `{name}`, open this page:"));
    terminal::print(login.url())?;
    terminal::note("If your browser is on another machine, paste here the address that it ends at.");
    let (lines, mut pasted) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut typed = std::io::stdin().lines().map_while(std::io::Result::ok);
        typed.find(|line| !line.trim().is_empty()).map(|line| lines.blocking_send(line))
    });
    tokio::select! {
        returned = login.wait() => returned?,
        Some(address) = pasted.recv() => login.finish_with(&address).await?,
    }
    terminal::note(format_args!("Logged in to `{name}`."));
    Ok(())
}
