//! Finding, in a call's text, what the built-in tools put in the place of a part of their results.
//!
//! A note counts only if a result in the conversation has it, so a text that merely looks like one can be written.

use deep_models::{Message, Role, ToolCall};
use graph_core::Channels;

use crate::MESSAGES;
use crate::agent::messages::{Excerpt, TALLY};

const READ_FILE: &str = "read_file";
const EVICTED: &str = "too large to show";
/// Every note on a shortened result has one of these.
const PHRASES: [&str; 3] = ["left out", "To go on", EVICTED];
/// A shorter line was not clipped, so an ellipsis in it is its own.
const CLIPPED_BYTES: usize = 200;
/// How much of the text beside an ellipsis identifies it.
const NEIGHBOUR_BYTES: usize = 32;
/// A copy of a line that `read_file` cut is looked for only from this length on.
const CUT_BYTES: usize = 1000;

/// The notes and the ends of clipped lines that `text` repeats.
pub(super) fn copied_notes(text: &str, state: &Channels) -> Vec<String> {
    if !text.contains('…') && !has_phrase(text) {
        return Vec::new();
    }
    excerpts(state, Excerpt::Note, notes_in, |notes| {
        notes.iter().filter(|note| text.contains(note.as_str())).cloned().collect()
    })
}

fn notes_in(result: &Message, found: &mut Vec<String>) {
    if result.role() != Role::Tool {
        return;
    }
    let shown = result.text();
    let clips_lines = result.tool_name() == Some("grep")
        || (result.tool_name() != Some(READ_FILE) && shown.contains(EVICTED));
    for line in shown.lines() {
        let is_note = line.starts_with('[') && line.ends_with(']') && has_phrase(line);
        let is_notice = line.starts_with("This result is") && line.contains(EVICTED);
        let note = (is_note || is_notice).then_some(line);
        let ends = (clips_lines && line.len() >= CLIPPED_BYTES).then(|| clipped_ends(line));
        found.extend(note.into_iter().chain(ends.into_iter().flatten()).map(str::to_owned));
    }
}

/// A line that `read_file` showed only the start of, if `text` has a line that ends at the same place.
pub(super) fn copied_cut_line(text: &str, state: &Channels) -> Option<String> {
    let long: Vec<_> = text.lines().filter(|line| line.len() >= CUT_BYTES).collect();
    if long.is_empty() {
        return None;
    }
    excerpts(
        state,
        Excerpt::CutLine,
        |message, found| found.extend(cut_line_in(message)),
        |cuts| cuts.iter().find(|cut| long.iter().any(|line| line.ends_with(cut.as_str()))).cloned(),
    )
}

fn cut_line_in(result: &Message) -> Option<String> {
    let shown = (result.tool_name() == Some(READ_FILE)).then(|| result.text())?;
    let (start, _) = shown.rsplit_once('\n').filter(|(_, note)| note.contains("byte_offset="))?;
    without_number(start.lines().last()?).map(str::to_owned)
}

fn excerpts<T>(
    state: &Channels,
    kind: Excerpt,
    find: fn(&Message, &mut Vec<String>),
    read: impl FnOnce(&[String]) -> T,
) -> T {
    match (state.get(&MESSAGES), state.get(&TALLY)) {
        (Ok(messages), Ok(tally)) => tally.excerpts(messages, kind, find, read),
        _ => read(&[]),
    }
}

/// The most times that one read of the file at `path` showed `part` as the file's own text.
pub(super) fn times_read(part: &str, path: &str, state: &Channels) -> usize {
    let (mut reads, mut most) = (Vec::<&ToolCall>::new(), 0_usize);
    for message in messages(state) {
        if message.role() == Role::Assistant {
            let calls = message.tool_calls().iter().filter(|call| call.name() == READ_FILE);
            reads = calls.filter(|call| call.sendable_arguments()["file_path"] == path).collect();
        } else if reads.iter().any(|call| Some(call.id()) == message.tool_call_id()) {
            let shown = message.text();
            let lines = shown.lines().filter_map(without_number);
            most = most.max(lines.map(|line| line.matches(part).count()).sum());
        }
    }
    most
}

fn messages(state: &Channels) -> impl Iterator<Item = &Message> {
    state.get(&MESSAGES).into_iter().flat_map(|messages| messages.iter())
}

fn has_phrase(text: &str) -> bool {
    PHRASES.iter().any(|phrase| text.contains(phrase))
}

fn without_number(line: &str) -> Option<&str> {
    line.split_once('\t').filter(|(number, _)| number.parse::<u64>().is_ok()).map(|(_, rest)| rest)
}

/// The first ellipsis with the text after it, and a closing one with the text before it.
fn clipped_ends(line: &str) -> impl Iterator<Item = &str> {
    let start = line.find('…').and_then(|at| line.get(at..line.ceil_char_boundary(at + NEIGHBOUR_BYTES)));
    let end = line.get(line.floor_char_boundary(line.len().saturating_sub(NEIGHBOUR_BYTES))..);
    let start = start.filter(|start| start.len() >= NEIGHBOUR_BYTES);
    start.into_iter().chain(end.filter(|end| end.ends_with('…')))
}
