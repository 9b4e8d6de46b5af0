//! A deep agent reviews a file of requirements, with a plain typed graph mounted as its sub-agent. Then the run
//! is forked from before its approval, to save the report under another name without analysing anything again.
//!
//! `cargo run -p requirements [--features models] [-- FILE]`

mod analysis;
mod approval;
mod document;
mod fork;
mod planner;
mod progress;
mod report;
mod rules;
mod stand_in;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use common::{printable, say};
use deep_models::ChatModel;
use graph_checkpoint::Sqlite;
use graph_core::ThreadId;

use crate::analysis::Model;
use crate::approval::{Approver, Ending};
use crate::document::Document;
use crate::progress::{Progress, warn};
use crate::report::Folder;
use crate::stand_in::StandIn;
use crate::text::{clip, count};

const SAMPLE: &str = include_str!("samples/requirements.md");

/// Reviews a file of requirements, in English or Chinese, and writes a report.
///
/// Set MODEL_NAME, and OPENAI_API_KEY or OPENAI_BASE_URL, to use a model. Without one it runs offline.
#[derive(Parser)]
#[command(name = "requirements")]
struct Options {
    /// A Markdown or text file [default: a sample of three requirements]
    file: Option<PathBuf>,
    /// The folder for the reports and the database
    #[arg(long, value_name = "FOLDER", default_value = "out/requirements")]
    out: PathBuf,
    /// Who decides whether a report is saved
    #[arg(long, value_enum, default_value = "ask")]
    approval: Approver,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = review(Options::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("error: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}

async fn review(Options { file, out, approval }: Options) -> Result<()> {
    let document = file.as_deref().map_or_else(|| Ok(Document::parse(SAMPLE)), Document::read)?;
    let (planner, model) = models(&document)?;
    describe(&document);

    let folder = Folder::create(&out, file.as_deref())?;
    let database = Sqlite::open(out.join("runs.db")).await?;
    let agent = planner::agent(planner, folder, database.clone())?;
    let thread = agent.thread(ThreadId::generate());
    say(format!("Saving each step to {}, as thread {}.\n", out.join("runs.db").display(), thread.id()));

    let mut progress = Progress::new(model);
    let outcome = progress.follow(thread.run(planner::brief(&document))).await?;
    match approval.see_through(&thread, outcome, &mut progress).await? {
        Ending::Saved(original) => {
            fork::under_another_name(&thread, original, approval, &mut progress).await?
        }
        Ending::Rejected => say("\nNo report was written. The analyses are in the database."),
    }
    Ok(database.close().await?)
}

/// The planner's model and the analysis graph's.
fn models(document: &Document) -> Result<(Arc<dyn ChatModel>, Model)> {
    let Some(model) = configured_model()? else {
        say("No model is configured, so this runs offline: rules analyse, and a stand-in plans.");
        say("To use a model, set MODEL_NAME to PROVIDER:NAME, and that provider's key.");
        return Ok((Arc::new(StandIn::new(document)), Model(None)));
    };
    say(format!("Using the model {}.", model.name()));
    Ok((model.clone(), Model(Some(model))))
}

#[cfg(feature = "models")]
fn configured_model() -> Result<Option<Arc<dyn ChatModel>>> {
    use anyhow::Context;

    if !deep_models::Model::is_configured() {
        return Ok(None);
    }
    Ok(Some(Arc::new(deep_models::Model::from_env().context("cannot set up the model")?)))
}

#[cfg(not(feature = "models"))]
fn configured_model() -> Result<Option<Arc<dyn ChatModel>>> {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let Some(name) = ["MODEL_NAME", "OPENAI_BASE_URL"].into_iter().find(is_set) else { return Ok(None) };
    anyhow::bail!(
        "{name} is set, but this build has no real models; run `cargo run -p requirements --features models`, or \
         unset it to work offline"
    )
}

fn describe(document: &Document) {
    say(format!("Read {}.", count(document.requirements.len(), "requirement")));
    for passage in &document.background {
        say(format!("  Taken as background: {}", clip(passage, 80)));
    }
    for id in &document.repeated_ids {
        warn(format!("the id {id} is used again; each use is analysed apart"));
    }
}
