use deep_models::Image;
use graph_core::NodeResult;
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Call, failure};
use super::{Access, Definition};
use crate::ToolOutput;
use crate::backend::{Page, Position, VirtualPath, Window};

pub(super) const TOOL: Definition = Definition {
    name: "read_file",
    access: Some(Access::ReadFile),
    describe: |limits| {
        format!(
            "Read a text file, {} lines at a time unless you set `limit`, or look at a PNG, JPEG, GIF or WebP image. \
             Each line is shown after its number and a tab, which are not part of the file. If there is more, the \
             result ends by saying how to go on.",
            limits.read_lines
        )
    },
    make: |maker| maker.tool(run),
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The file's absolute path.
    file_path: String,
    /// How many lines to skip. The default is 0.
    offset: Option<i64>,
    /// The most lines to read.
    limit: Option<i64>,
    /// How many bytes of the first line to skip. Only for going on in a line that was cut.
    byte_offset: Option<i64>,
}

async fn run(arguments: Arguments, call: Call) -> NodeResult<ToolOutput> {
    let path = call.admit(Access::ReadFile, &arguments.file_path).await?;
    if let Some(image) = image(&path, &call).await? {
        return Ok(call.reply(format!("The image {path}:"))?.with_block(image));
    }
    let size = |number: i64| usize::try_from(number.max(0)).unwrap_or(usize::MAX);
    let start =
        Position { line: arguments.offset.map_or(0, size), byte: arguments.byte_offset.map_or(0, size) };
    let window = Window::lines(0, arguments.limit.map_or(call.limits().read_lines, size))
        .starting_at(start)
        .with_max_bytes(call.limits().output_bytes);
    let page = call.files.read(&path, window).await.map_err(failure)?;
    call.reply(render(&page, start))
}

async fn image(path: &VirtualPath, call: &Call) -> NodeResult<Option<Image>> {
    let extension = path.name().rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
    if !matches!(extension.as_deref(), Some("png" | "jpg" | "jpeg" | "gif" | "webp")) {
        return Ok(None);
    }
    let bytes = call.files.download(path, call.limits().image_bytes).await.map_err(failure)?;
    Ok(crate::tool::image(&bytes))
}

fn render(page: &Page, start: Position) -> String {
    let numbered = (start.line + 1..).zip(&page.lines).map(|(number, line)| format!("{number}\t{line}"));
    let (first, last) = (start.line + 1, start.line + page.lines.len());
    let total = page.total_lines.map(|total| format!(" of {total}")).unwrap_or_default();
    let note = match page.next {
        None if page.lines.is_empty() => Some("[The file is empty.]".to_owned()),
        None => None,
        Some(_) if page.lines.is_empty() => {
            Some("[No lines were asked for. Set limit to 1 or more.]".to_owned())
        }
        Some(Position { line, byte: 0 }) => {
            Some(format!("[Lines {first}-{last}{total}. To go on, read with offset={line}.]"))
        }
        Some(Position { line, byte }) => Some(format!(
            "[Line {last}{total} is cut. To go on, read with offset={line} and byte_offset={byte}.]"
        )),
    };
    numbered.chain(note).collect::<Vec<_>>().join("\n")
}
