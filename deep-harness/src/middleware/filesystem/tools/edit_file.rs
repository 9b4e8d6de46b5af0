use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Call, counted};
use super::seen::Change;
use super::{Access, Definition, near};
use crate::ToolOutput;
use crate::backend::Edit;

const DESCRIPTION: &str = "Replace exact text in a file. `old_string` must occur exactly once, unless you set \
`replace_all`. Read the file first and copy the text with its indentation, but without the line numbers. If it \
occurs more than once, include the lines around it.";

pub(super) const TOOL: Definition = Definition {
    name: "edit_file",
    access: Some(Access::EditFile),
    describe: |_| DESCRIPTION.to_owned(),
    make: |maker| maker.tool(run),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The file's absolute path.
    file_path: String,
    /// The text to replace.
    old_string: String,
    /// What to put in its place.
    new_string: String,
    /// Replace every occurrence. The default is false.
    replace_all: Option<bool>,
}

async fn run(arguments: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let Arguments { file_path, old_string, new_string, replace_all } = arguments;
    let path = call.admit(Access::EditFile, &file_path).await?;
    let edit = Edit::new(old_string, new_string).replace_all(replace_all.unwrap_or(false));
    let change = Change::begin(&call, &path).await?;
    let knows_all = !change.is_stale()?;
    let count = near::or_similar(&call, &path, call.files.edit(&path, &edit).await).await?;
    let seen = change.finish(knows_all).await?;
    Ok(call.reply(format!("Made {} in {path}", counted(count, "replacement")))?.with_update(seen))
}
