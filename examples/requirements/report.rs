//! The tool `save_report`, the agent's one way to the disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use common::printable;
use deep_harness::backend::{DiskBackend, Files, StateBackend};
use deep_harness::{Tool, ToolContext, ToolError};
use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) const TOOL: &str = "save_report";

#[derive(Deserialize, JsonSchema)]
struct Report {
    /// A file name that ends in `.md`, with no folder.
    path: String,
    /// The opening, in Markdown: a title, and what matters most across the requirements.
    summary: String,
    /// The paths of your files that follow it, in order. They are copied in whole.
    sections: Vec<String>,
}

/// Where reports go. The disk backend writes atomically, and never outside its root.
#[derive(Clone)]
pub(crate) struct Folder {
    path: PathBuf,
    disk: DiskBackend,
}

impl Folder {
    /// `input` is kept from being overwritten, should it be in there.
    pub(crate) fn create(path: &Path, input: Option<&Path>) -> Result<Self> {
        std::fs::create_dir_all(path)
            .map_err(|error| anyhow!("{error}; choose another with --out"))
            .with_context(|| format!("cannot make the folder {}", path.display()))?;
        let disk = input.into_iter().fold(DiskBackend::new(path)?, DiskBackend::hide);
        Ok(Self { path: path.to_owned(), disk })
    }
}

pub(crate) fn tool(folder: Folder) -> Tool {
    let description = "Saves the final report to disk: your summary, followed by the files that you name.";
    Tool::new(TOOL, description, move |report, context| save(report, folder.clone(), context))
}

async fn save(report: Report, folder: Folder, context: ToolContext) -> NodeResult<String> {
    let Report { path, summary, sections } = report;
    if !path.ends_with(".md") || path.contains(['/', '\\']) {
        return Err(ToolError::new("`path` must be a plain file name, such as report.md.").into());
    }
    if sections.is_empty() {
        return Err(
            ToolError::new("`sections` is empty. Write each analysis to a file, and name those.").into()
        );
    }

    // The planner names its files instead of repeating them, which would be slow and could change them.
    let notes = Files::new(Arc::new(StateBackend::new()), &context, context.state());
    let mut page = format!("{}\n", summary.trim());
    for section in sections {
        page += &format!("\n{}\n", notes.read_text(section, u64::MAX).await?.trim());
    }
    Files::outside_run(folder.disk).write(format!("/{path}"), &printable(&page)).await?;
    Ok(format!("Saved {}", folder.path.join(path).display()))
}
