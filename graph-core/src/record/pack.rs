//! Storing a value as references into other values of the same entry.
//!
//! A reply or a tool's result is in its task's journal and, wrapped a little differently, in what the task wrote.
//! The engine knows neither shape, so it looks for text that the two have in common.

use std::cell::Cell;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::codec::Json;

/// The sources are indexed by the `ANCHOR` bytes at every `STRIDE`th place, so any common run of 23 bytes is found.
/// A shorter one costs about as much as a reference.
const ANCHOR: usize = 16;
const STRIDE: usize = 8;
/// How many slots an anchor may try. It is bounded so that text made to collide costs little.
const PROBES: usize = 16;

/// All references of an entry together stand for at most this many times its sources. Else a small entry could
/// unpack to more than fits in memory.
const GROWTH: usize = 64;

/// A stretch of a value's JSON text.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Piece<T> {
    Text(T),
    /// Which source, and the offset and length there, in bytes.
    Copy(usize, usize, usize),
}

pub(super) struct Packer<'a> {
    sources: Vec<&'a str>,
    /// By an anchor's hash, a source's number plus one, and an offset in it. Built on first use.
    anchors: Vec<(u32, u32)>,
    /// How many more bytes references may stand for.
    allowance: Cell<usize>,
}

impl<'a> Packer<'a> {
    pub(super) fn new(sources: impl Iterator<Item = &'a Json>) -> Self {
        let sources: Vec<_> = sources.map(|json| json.get()).collect();
        let allowance = sources.iter().map(|source| source.len()).sum::<usize>().saturating_mul(GROWTH);
        Self { sources, anchors: Vec::new(), allowance: allowance.into() }
    }

    /// Turns `value` into a list of pieces if that is shorter, and says whether it did.
    pub(super) fn pack(&mut self, value: &mut Json) -> bool {
        let text = value.get();
        let (mut pieces, mut done, mut at) = (Vec::new(), 0, 0);
        while let Some(anchor) = text.as_bytes().get(at..).and_then(<[u8]>::first_chunk) {
            let Some((source, from, start, length)) = self.common_run(anchor, text, done, at) else {
                at += 1;
                continue;
            };
            if self.spend(length).is_none() {
                break;
            }
            pieces.extend((start > done).then(|| Piece::Text(&text[done..start])));
            pieces.push(Piece::Copy(source, from, length));
            (done, at) = (start + length, start + length);
        }
        if pieces.is_empty() {
            return false;
        }
        pieces.extend((done < text.len()).then(|| Piece::Text(&text[done..])));
        let shorter = to_raw_value(&pieces).ok().filter(|packed| packed.get().len() < text.len());
        shorter.map(|packed| *value = packed).is_some()
    }

    /// Undoes [`pack`](Self::pack). `None` if the pieces do not fit the sources.
    pub(super) fn unpack(&self, value: &mut Json) -> Option<()> {
        let mut text = String::new();
        for piece in serde_json::from_str::<Vec<Piece<String>>>(value.get()).ok()? {
            text.push_str(match &piece {
                Piece::Text(literal) => literal,
                Piece::Copy(source, from, length) => {
                    self.spend(*length)?;
                    self.sources.get(*source)?.get(*from..)?.get(..*length)?
                }
            });
        }
        *value = RawValue::from_string(text).ok()?;
        Some(())
    }

    fn spend(&self, bytes: usize) -> Option<()> {
        self.allowance.get().checked_sub(bytes).map(|left| self.allowance.set(left))
    }

    /// The run around `at`, back to `done` at most, that a source has too: the source, the run's offsets there and
    /// in `text`, and its length.
    fn common_run(
        &mut self,
        anchor: &[u8; ANCHOR],
        text: &str,
        done: usize,
        at: usize,
    ) -> Option<(usize, usize, usize, usize)> {
        if self.anchors.is_empty() {
            if let Some(run) = (at == 0).then(|| self.common_tail(text)).flatten() {
                return Some(run);
            }
            self.index();
        }
        let (source, offset) = self.anchors[self.place(anchor)?];
        let (source, offset) = (source.checked_sub(1)? as usize, offset as usize);
        let (theirs, ours) = (self.sources[source].as_bytes(), text.as_bytes());
        let backwards = theirs[..offset].iter().rev().zip(ours[done..at].iter().rev());
        let start = text.ceil_char_boundary(at - backwards.take_while(|(a, b)| a == b).count());
        let end = text.floor_char_boundary(at + common_start(&theirs[offset..], &ours[at..]));
        Some((source, offset + start - at, start, end - start))
    }

    /// The same for a text that the first source ends with, but for its first few bytes. That takes no index, and is
    /// usual: a result is written as it is, or with an id in front.
    fn common_tail(&self, text: &str) -> Option<(usize, usize, usize, usize)> {
        let source = self.sources.first()?;
        let start = text.ceil_char_boundary(text.len() - common_end(source.as_bytes(), text.as_bytes()));
        let length = text.len() - start;
        (start < ANCHOR && length >= ANCHOR).then(|| (0, source.len() - length, start, length))
    }

    fn index(&mut self) {
        let bytes: usize = self.sources.iter().map(|source| source.len()).sum();
        self.anchors = vec![(0, 0); (3 * bytes / STRIDE).next_power_of_two()];
        for (number, source) in (1..=u32::MAX).zip(&self.sources) {
            // Backwards, so that in text which repeats itself the earliest place wins, and with it the longest run.
            for offset in (0..source.len().min(u32::MAX as usize).div_ceil(STRIDE)).rev().map(|n| n * STRIDE)
            {
                let anchor = source.as_bytes()[offset..].first_chunk();
                if let Some(place) = anchor.and_then(|anchor| self.place(anchor)) {
                    self.anchors[place] = (number, offset as u32);
                }
            }
        }
    }

    /// The slot that has this anchor, or else the free one that would take it.
    #[inline]
    fn place(&self, anchor: &[u8; ANCHOR]) -> Option<usize> {
        let slots = self.anchors.len();
        let first = slot(anchor, slots);
        (first..first + PROBES).map(|place| place & (slots - 1)).find(|&place| match self.anchors[place] {
            (0, _) => true,
            (number, offset) => {
                self.sources[number as usize - 1].as_bytes()[offset as usize..].starts_with(anchor)
            }
        })
    }
}

#[inline]
fn slot(anchor: &[u8; ANCHOR], slots: usize) -> usize {
    const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;
    let bits = u128::from_le_bytes(*anchor);
    let mixed =
        ((bits as u64).wrapping_mul(SPREAD).rotate_left(32) ^ (bits >> 64) as u64).wrapping_mul(SPREAD);
    (mixed >> 32) as usize & (slots - 1)
}

pub(super) fn common_start(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    let whole = 32 * blocks.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

pub(super) fn common_end(a: &[u8], b: &[u8]) -> usize {
    let blocks = a.rchunks_exact(64).zip(b.rchunks_exact(64));
    let whole = 64 * blocks.take_while(|(a, b)| a == b).count();
    let rest = a[..a.len() - whole].iter().rev().zip(b[..b.len() - whole].iter().rev());
    whole + rest.take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_comes_back_and_what_is_shared_is_left_out() {
        let mut random = fastrand::Rng::with_seed(3);
        for case in 0..500 {
            let letters = &['a', '你', '好', 'é', 'è', '"', '\\', '\n', '😀', '😁'][..1 + case % 10];
            let mut text = |most| -> String {
                (0..random.usize(..most)).map(|_| letters[random.usize(..letters.len())]).collect()
            };
            let shared = text(2000);
            let sources = [json!(text(9)), json!({ "id": text(9), "content": text(3) + &shared + &text(3) })];
            let sources = sources.map(|source| to_raw_value(&source).unwrap());
            let original = to_raw_value(&json!([text(3) + &shared + &text(3)])).unwrap();

            let (mut packer, mut value) = (Packer::new(sources.iter()), original.clone());
            let packed = packer.pack(&mut value);
            assert!(value.get().len() < 200 + shared.len() / 4, "{value}");
            if packed {
                Packer::new(sources.iter()).unpack(&mut value).unwrap();
            }
            assert_eq!(value.get(), original.get());
        }
    }

    #[test]
    fn no_anchor_is_lost_to_another() {
        let mut random = fastrand::Rng::with_seed(5);
        let text: String = (0..4000).map(|_| random.alphanumeric()).collect();
        let sources = [to_raw_value(&text).unwrap()];
        for from in (0..text.len() - 23).step_by(STRIDE) {
            let mut value = to_raw_value(&format!("{} ", &text[from..from + 23])).unwrap();
            let mut packer = Packer::new(sources.iter());
            packer.pack(&mut value);
            assert!(packer.allowance.get() < sources[0].get().len() * GROWTH, "{value}");
        }
    }

    #[test]
    fn pieces_that_do_not_fit_are_refused() {
        let sources = [to_raw_value("你好").unwrap()];
        for pieces in
            [json!([[1, 0, 1]]), json!([[0, 2, 3]]), json!([[0, 0, u64::MAX]]), json!(["{"]), json!(1)]
        {
            assert_eq!(Packer::new(sources.iter()).unpack(&mut to_raw_value(&pieces).unwrap()), None);
        }
    }
}
