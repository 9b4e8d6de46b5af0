use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Call, failure};
use super::{Access, Definition};
use crate::ToolOutput;

const DESCRIPTION: &str = "Create a text file, or replace all of an existing one. Missing folders are created. To \
change only a part of a file, edit it instead.";

pub(super) const TOOL: Definition = Definition {
    name: "write_file",
    access: Some(Access::WriteFile),
    describe: |_| DESCRIPTION.to_owned(),
    make: |maker| maker.tool(run),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The file's absolute path.
    file_path: String,
    /// The whole text of the file.
    content: String,
}

async fn run(Arguments { file_path, content }: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let path = call.admit(Access::WriteFile, &file_path).await?;
    call.files.write(&path, &content).await.map_err(failure)?;
    call.reply(format!("Wrote {path}"))
}
