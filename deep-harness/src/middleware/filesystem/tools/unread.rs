//! Keeping an agent from replacing a file of which it has read only a part. A model that takes a page for the whole
//! writes that page back, and the rest would be lost.

use graph_core::reducer::{MapEdits, Merge};
use graph_core::{Channel, Channels, NodeResult, Update};

use super::call::Call;
use super::seen::real_path;
use crate::ToolError;
use crate::backend::{Page, Position, VirtualPath};

/// Where the unread part of each partly read file starts, by the path that links lead to.
pub(in crate::middleware::filesystem) const UNREAD: Channel<Merge<Position>> =
    Channel::new("files_unread").private();

/// Notes a page that starts at `start`. `is_new` if the agent has not seen this version of the file before.
pub(super) async fn after_read(
    call: &Call,
    path: &VirtualPath,
    (start, page): (Position, &Page),
    is_new: bool,
) -> NodeResult<Update<Channels>> {
    let (unread, is_whole) = (call.state.get(&UNREAD)?, start == Position::default() && page.next.is_none());
    if unread.is_empty() && (is_whole || !is_new) {
        return Ok(Update::new());
    }
    let real = real_path(call, path).await;
    let noted = unread.get(real.as_str()).copied();
    let Some(before) = is_new.then(Position::default).or(noted) else { return Ok(Update::new()) };
    let after = if start <= before { page.next.map(|next| next.max(before)) } else { Some(before) };
    Ok(match after {
        _ if after == noted => Update::new(),
        Some(after) => Update::new().write(&UNREAD, MapEdits::new().put(real.as_str(), after)),
        None => forget(&real),
    })
}

/// Refuses to replace a file that is partly read. The update is for after the write.
pub(super) async fn before_write(call: &Call, path: &VirtualPath) -> NodeResult<Update<Channels>> {
    let unread = call.state.get(&UNREAD)?;
    if unread.is_empty() {
        return Ok(Update::new());
    }
    let real = real_path(call, path).await;
    let Some(Position { line, byte }) = unread.get(real.as_str()) else { return Ok(Update::new()) };
    if call.files.exists(path).await == Ok(false) {
        return Ok(forget(&real));
    }
    let within = if *byte == 0 { String::new() } else { format!(" and byte_offset={byte}") };
    let message = format!(
        "{path}: nothing was written, because you have read only a part of this file, and the rest would be lost. \
         Edit it instead, or read on with offset={line}{within}. To discard it unread, delete it first."
    );
    Err(ToolError::new(message).with_code(ToolError::CONFLICT).permanent().into())
}

fn forget(real: &VirtualPath) -> Update<Channels> {
    Update::new().write(&UNREAD, MapEdits::new().remove(real.as_str()))
}
