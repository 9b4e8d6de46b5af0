//! A message's digest and token estimate, worked out once.

use std::sync::OnceLock;

use super::{Attachment, Block, Message, inline};
use crate::digest::Digest;
use crate::text::{estimate_json_tokens, estimate_tokens};

/// What a chat template spends on framing one message or call.
const FRAME_TOKENS: usize = 4;
/// Providers charge an image by its pixels, not by the length of its encoding.
const IMAGE_TOKENS: usize = 1000;
/// Gemini's rate. OpenAI's is lower.
const SOUND_TOKENS_PER_SECOND: usize = 32;
/// Of sound at 128 kbit/s.
const USUAL_BYTES_PER_SECOND: usize = 16_000;
const USUAL_PAGE_BYTES: usize = 100_000;

#[derive(Clone, Default)]
pub(super) struct Measures {
    digest: OnceLock<u64>,
    tokens: OnceLock<usize>,
}

impl Message {
    /// A hash (xxh3) of what the message says, the same in every process and release.
    ///
    /// It covers the role, content, tool calls and tool result fields, but not the id, usage, finish
    /// reason or model name. It is cached, and is no defence against deliberate collisions.
    pub fn digest(&self) -> u64 {
        *self.0.measures.digest.get_or_init(|| {
            let mut digest = Digest::default();
            digest.field(b'r', self.role().as_str());
            for block in self.blocks() {
                match block {
                    Block::Text(text) => digest.field(b't', text),
                    Block::Image(image) => digest.field(b'i', image.url()),
                    Block::Attachment(file) => {
                        digest.field(b'f', file.url());
                        digest.field(b'm', file.media_type());
                        digest.optional(b'l', file.name());
                    }
                    Block::Reasoning(reasoning) => {
                        digest.field(b'k', reasoning.text());
                        digest.optional(b'o', reasoning.origin());
                        digest.optional(b's', reasoning.signature());
                        digest.optional(b'x', reasoning.is_redacted().then_some(""));
                    }
                }
            }
            self.tool_calls().iter().for_each(|call| call.feed(&mut digest));
            digest.optional(b'a', self.tool_call_id());
            digest.optional(b'n', self.tool_name());
            digest.optional(b'e', self.error_code());
            digest.finish()
        })
    }

    /// About how many tokens the message takes in a request; see [`estimate_tokens`]. It is cached.
    pub fn token_estimate(&self) -> usize {
        *self.0.measures.tokens.get_or_init(|| {
            let blocks = self.blocks().iter().map(|block| match block {
                Block::Text(text) => estimate_tokens(text),
                Block::Image(_) => IMAGE_TOKENS,
                Block::Attachment(file) => attachment_tokens(file),
                Block::Reasoning(reasoning) => estimate_tokens(reasoning.text()),
            });
            let calls = self.tool_calls().iter().map(|call| {
                FRAME_TOKENS + estimate_tokens(call.name()) + estimate_json_tokens(call.sendable_arguments())
            });
            FRAME_TOKENS + blocks.chain(calls).sum::<usize>()
        })
    }
}

/// A PDF counts as an image of each page, and a sound by its length. It errs on the low side: the usage of the next
/// reply corrects that, while too high a figure would have the file summarized away.
fn attachment_tokens(file: &Attachment) -> usize {
    let Some((_, data)) = file.as_base64() else { return IMAGE_TOKENS };
    if file.is_pdf() {
        return IMAGE_TOKENS * pages(&inline::start(data, usize::MAX));
    }
    let bytes_per_second = match inline::start(data, 32).get(12..32) {
        Some(&[b'f', b'm', b't', .., a, b, c, d]) => u32::from_le_bytes([a, b, c, d]) as usize,
        _ => USUAL_BYTES_PER_SECOND,
    };
    SOUND_TOKENS_PER_SECOND * inline::len(data).div_ceil(bytes_per_second.max(1000))
}

/// Counts each `/Type /Page`. A PDF may have compressed those, and then its size must do.
fn pages(pdf: &[u8]) -> usize {
    let names = || pdf.split(|byte| *byte == b'/');
    let is_page = |(key, value): &(&[u8], &[u8])| {
        key.trim_ascii_end() == b"Type"
            && value
                .strip_prefix(b"Page")
                .is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
    };
    match names().zip(names().skip(1)).filter(is_page).count() {
        0 => pdf.len().div_ceil(USUAL_PAGE_BYTES).max(1),
        pages => pages,
    }
}
