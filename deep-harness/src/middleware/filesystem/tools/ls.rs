use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::listing::IfEmpty;
use super::{Access, Definition, listing, near};
use crate::ToolOutput;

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
    let found = near::or_similar(&call, &view.root, call.files.ls(&view.root).await).await?;
    let mut rows = Vec::new();
    for entry in &found.items {
        if view.shows_entry(&call.files, entry).await {
            rows.push(listing::name(entry));
        }
    }
    let if_empty =
        IfEmpty { of_all: "The folder is empty.", of_part: "Nothing in the folder can be listed." };
    let text = listing::render(&call, &view, &found, rows, if_empty).await;
    call.reply(text)
}
