use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Call, failure};
use super::{Access, Definition, listing};
use crate::ToolOutput;
use crate::backend::EntryKind;

pub(super) const TOOL: Definition = Definition {
    name: "ls",
    access: Some(Access::Search),
    describe: |_| "List what is directly in a folder, as absolute paths. Folders end in `/`.".to_owned(),
    make: |maker| maker.tool(run),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The folder's absolute path. The default is `/`.
    path: Option<String>,
}

async fn run(Arguments { path }: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let view = call.view(path.as_deref()).await?;
    let (found, mut rows) = (call.files.ls(&view.root).await.map_err(failure)?, Vec::new());
    for entry in &found.items {
        if view.shows_entry(&call.files, entry).await {
            rows.push(format!("{}{}", entry.path, if entry.kind == EntryKind::Directory { "/" } else { "" }));
        }
    }
    let text = listing::render(rows, found.partial, call.limits().output_bytes, "The folder is empty.");
    call.reply(text)
}
