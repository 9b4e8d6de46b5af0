use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Call, failure};
use super::seen::{Change, is_watched};
use super::{Access, Definition, unread};
use crate::ToolOutput;
use crate::backend::{BackendErrorKind, MAX_FILE_BYTES};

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
    let known = unread::before_write(&call, &path).await?;
    if !is_watched(&call, &path)? {
        call.files.write(&path, &content).await.map_err(failure)?;
        return Ok(call.reply(format!("Wrote {path}"))?.with_update(known));
    }
    let change = Change::begin(&call, &path).await?;
    let before = change.before.clone().map_err(failure)?;
    if change.is_stale()? {
        // A call that runs again after a crash finds its own text there.
        let now = call.files.read_text(&path, MAX_FILE_BYTES).await;
        if !now.is_ok_and(|now| now == content || now.replace("\r\n", "\n") == content) {
            return Err(change.refusal());
        }
    }
    match call.files.write_if(&path, &content, &before).await {
        Err(error) if error.kind() == BackendErrorKind::Conflict => return Err(change.refusal()),
        written => written.map_err(failure)?,
    }
    let seen = change.finish(true).await?;
    Ok(call.reply(format!("Wrote {path}"))?.with_update(seen.and(known)))
}
