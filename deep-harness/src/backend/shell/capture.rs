//! Keeping a command's output in bounded memory.

use std::collections::VecDeque;

use crate::backend::Execution;

/// The start and the end of a stream.
#[derive(Debug)]
pub(in crate::backend) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    limit: usize,
    seen: u64,
}

impl Capture {
    pub(in crate::backend) fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), limit, seen: 0 }
    }

    pub(in crate::backend) fn push(&mut self, bytes: &[u8]) {
        self.seen += bytes.len() as u64;
        let (start, rest) = bytes.split_at(bytes.len().min(self.limit.div_ceil(2) - self.head.len()));
        self.head.extend_from_slice(start);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(self.limit / 2));
    }

    /// What was kept, with no sign of a gap.
    pub(in crate::backend) fn into_bytes(mut self) -> Vec<u8> {
        self.head.extend(self.tail);
        self.head
    }

    /// The text, and whether it was cut. Its middle goes if it is over `room` bytes.
    fn into_text(self, room: usize) -> (String, bool) {
        let (seen, split) = (self.seen, self.head.len());
        let bytes = self.into_bytes();
        let has_gap = seen > bytes.len() as u64;
        let text = String::from_utf8_lossy(&bytes);
        if !has_gap && text.len() <= room {
            return (text.into_owned(), false);
        }
        // Up to three bytes on each side of a gap are pieces of a character.
        let side = if has_gap { room.min(split.saturating_sub(4) * 2) / 2 } else { room / 2 };
        let head = &text[..text.floor_char_boundary(side)];
        let tail = &text[text.ceil_char_boundary(text.len() - side)..];
        let [opening, closing] = Execution::GAP;
        (format!("{head}{opening}{seen}{closing}{tail}"), true)
    }

    /// The length of its text, at least.
    fn wanted(&self) -> usize {
        usize::try_from(self.seen).unwrap_or(usize::MAX)
    }
}

/// Both streams share one limit. Each may always have half, so a flood on one does not push out the other.
pub(in crate::backend) fn execution(exit_code: Option<i32>, stdout: Capture, stderr: Capture) -> Execution {
    let limit = stdout.limit;
    let room = limit - stdout.wanted().min(limit / 2);
    let (stderr, stderr_cut) = stderr.into_text(room);
    let (stdout, stdout_cut) = stdout.into_text(limit - stderr.len().min(room));
    Execution {
        stdout,
        stderr,
        exit_code: exit_code.unwrap_or(124),
        timed_out: exit_code.is_none(),
        truncated: stdout_cut || stderr_cut,
    }
}
