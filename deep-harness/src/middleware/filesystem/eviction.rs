//! Moving a tool's result to a file when it would crowd the model's window.

use std::sync::Arc;

use deep_models::{Block, ToolCall, estimate_tokens};
use graph_core::{Channels, Context, Effect, NodeResult};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{FileLimits, Settings};
use crate::ToolOutput;
use crate::backend::{BackendResult, Files, VirtualPath};

/// What the [`Filesystem`](super::Filesystem) middleware reports, as custom events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum FilesystemEvent {
    /// A tool's result was moved to a file.
    #[serde(rename = "result_evicted")]
    Evicted(EvictedResult),
}

/// A tool's result that is now in a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EvictedResult {
    /// The tool's name.
    pub tool: String,
    /// The call's id.
    pub call_id: String,
    /// The file, which has all of its text.
    pub path: VirtualPath,
    /// Its estimated tokens.
    pub tokens: usize,
    /// Its number of lines.
    pub lines: usize,
    /// Its first and last lines.
    pub preview: String,
}

#[derive(Clone)]
pub(super) struct Eviction {
    pub folder: String,
    pub notice: Arc<dyn Fn(&EvictedResult) -> String + Send + Sync>,
}

impl Default for Eviction {
    fn default() -> Self {
        let notice = |EvictedResult { path, lines, preview, .. }: &EvictedResult| {
            format!(
                "This result is too large to show ({lines} lines), so all of it was saved to {path}\n\
                 Search that file with grep, or read parts of it with read_file. Its start and end:\n\n{preview}"
            )
        };
        Self { folder: "/large_tool_results".to_owned(), notice: Arc::new(notice) }
    }
}

impl Eviction {
    pub(super) fn folder(&self) -> BackendResult<VirtualPath> {
        VirtualPath::new(&self.folder)
    }
}

pub(super) async fn evict_if_large(
    settings: &Settings,
    mut output: ToolOutput,
    call: &ToolCall,
    state: &Arc<Channels>,
    context: &Context,
) -> NodeResult<ToolOutput> {
    let tokens = output.content.iter().filter_map(Block::as_text).map(estimate_tokens).sum();
    if settings.limits.evict_tokens.is_none_or(|limit| tokens <= limit) {
        return Ok(output);
    }
    let text = output.text();
    let path = settings.eviction.folder()?.join(&file_name(call.id(), &text))?;
    let save = |_| async {
        let files = Files::new(settings.backend.clone(), context, state);
        Ok(match files.write(&path, &text).await {
            Ok(()) => Ok(context.save_update(&files.into_update())?),
            Err(error) => Err(error),
        })
    };
    let update = match context.record(Effect::new("evict").request(&path), save).await? {
        Ok(saved) => context.load_update(&saved)?,
        Err(error) => {
            tracing::warn!(%error, "a large tool result could not be saved, so it stays in the conversation");
            return Ok(output);
        }
    };

    let (tool, call_id, lines) = (call.name().to_owned(), call.id().to_owned(), text.lines().count());
    let evicted = EvictedResult {
        tool,
        call_id,
        path,
        tokens,
        lines,
        preview: preview(&text, lines, &settings.limits),
    };
    output.content.retain(|block| block.as_text().is_none());
    output.content.insert(0, Block::Text((settings.eviction.notice)(&evicted)));
    context.emit(FilesystemEvent::Evicted(evicted)).await;
    Ok(output.with_update(update))
}

/// An id is any text and can recur, so the content's hash makes the name unique. A rerun gets the same name.
fn file_name(call_id: &str, text: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    format!(
        "{}-{:016x}.txt",
        call_id.chars().take(40).map(safe).collect::<String>(),
        xxh3_64(text.as_bytes())
    )
}

fn preview(text: &str, count: usize, limits: &FileLimits) -> String {
    let clip = |line: &str| match line.split_at(line.floor_char_boundary(limits.preview_line_bytes)) {
        (start, "") => start.to_owned(),
        (start, _) => format!("{start}…"),
    };
    let left_out = count.saturating_sub(limits.preview_lines.saturating_mul(2));
    let mut lines = text.lines();
    let mut shown: Vec<_> = lines.by_ref().take(limits.preview_lines).map(clip).collect();
    shown.extend((left_out > 0).then(|| format!("[{left_out} lines left out]")));
    shown.extend(lines.skip(left_out).map(clip));
    shown.join("\n")
}
