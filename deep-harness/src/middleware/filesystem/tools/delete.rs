use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::Call;
use super::seen::Change;
use super::{Access, Definition, near};
use crate::ToolOutput;

pub(super) const TOOL: Definition = Definition {
    name: "delete",
    access: Some(Access::Delete),
    describe: |_| "Delete a file, or a folder with everything in it. This cannot be undone.".to_owned(),
    make: |maker| maker.tool(run),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The absolute path of the file or folder.
    file_path: String,
}

async fn run(Arguments { file_path }: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let path = call.admit(Access::Delete, &file_path).await?;
    let change = Change::begin(&call, &path).await?;
    change.check_with_contents().await?;
    near::or_similar(&call, &path, call.files.delete(&path).await).await?;
    let seen = change.finish(true).await?;
    Ok(call.reply(format!("Deleted {path}"))?.with_update(seen))
}
