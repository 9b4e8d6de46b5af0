//! One text as pieces of another. `docs/storage.md` describes them; a change to [`Piece`] is a change of format.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::pack::{common_end, common_start};
use crate::limits::MAX_LINE_BYTES;

/// A run that both texts have is found by the `WINDOW` bytes at a punctuation mark or an escape.
const WINDOW: usize = 64;
/// A window that occurs twice may be the wrong one, so it counts only if this much follows it in both texts.
const LONG_RUN: usize = 1024;
/// About what a piece takes in JSON, besides new text.
const PIECE_BYTES: usize = 16;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Piece {
    /// An offset and a length in the other text, in bytes.
    Copy(usize, usize),
    New(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Pieces(Vec<Piece>);

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Copy(_, length) => *length,
            Self::New(text) => text.len(),
        }
    }
}

impl Pieces {
    /// What makes `new` out of `old`.
    pub(super) fn between(old: &str, new: &str) -> Self {
        let (theirs, ours) = (old.as_bytes(), new.as_bytes());
        let start = new.floor_char_boundary(common_start(theirs, ours));
        let end = new.ceil_char_boundary(new.len() - common_end(&theirs[start..], &ours[start..]));
        let their_end = old.len() - (new.len() - end);

        let (mut places, mut next) = (HashMap::<_, (usize, bool)>::new(), start);
        for (at, window) in windows(&theirs[..their_end], start) {
            if at >= next {
                places.entry(window).and_modify(|(_, is_only)| *is_only = false).or_insert((at, true));
                next = at + WINDOW / 2;
            }
        }
        let (mut pieces, mut done) = (Self::default(), start);
        pieces.copy(0, start);
        for (at, window) in windows(&ours[..end], start) {
            let Some(&(from, is_only)) = (at >= done).then(|| places.get(window)).flatten() else { continue };
            let ahead = common_start(&theirs[from..], &ours[at..end]);
            if is_only || ahead >= LONG_RUN {
                let first = new.ceil_char_boundary(at - common_end(&theirs[..from], &ours[done..at]));
                pieces.add(&new[done..first]);
                done = new.floor_char_boundary(at + ahead);
                pieces.copy(from - (at - first), done - first);
            }
        }
        pieces.add(&new[done..end]);
        pieces.copy(their_end, new.len() - end);
        pieces
    }

    /// The new text. `None` if the pieces do not fit `old`.
    pub(super) fn apply(&self, old: &str) -> Option<String> {
        let length = self.0.iter().try_fold(0_usize, |sum, piece| sum.checked_add(piece.len()))?;
        let mut text = (length <= MAX_LINE_BYTES).then(|| String::with_capacity(length))?;
        for piece in &self.0 {
            text.push_str(match piece {
                Piece::Copy(from, length) => old.get(*from..)?.get(..*length)?,
                Piece::New(new) => new,
            });
        }
        Some(text)
    }

    /// The pieces that do what these do and then what `later` do. `None` if `later` do not fit what these make.
    pub(super) fn then(&self, later: &Self) -> Option<Self> {
        let (mut ends, mut joined) = (Vec::with_capacity(self.0.len()), Self::default());
        for piece in &self.0 {
            ends.push(ends.last().copied().unwrap_or(0_usize).checked_add(piece.len())?);
        }
        for piece in &later.0 {
            let (mut at, end) = match piece {
                Piece::Copy(from, length) => (*from, from.checked_add(*length)?),
                Piece::New(new) => {
                    joined.add(new);
                    continue;
                }
            };
            while at < end {
                let place = ends.partition_point(|end| *end <= at);
                let (earlier, earlier_end) = (self.0.get(place)?, ends[place]);
                let (offset, length) = (earlier.len() - (earlier_end - at), earlier_end.min(end) - at);
                match earlier {
                    Piece::Copy(from, _) => joined.copy(from + offset, length),
                    Piece::New(new) => joined.add(new.get(offset..offset + length)?),
                }
                at += length;
            }
        }
        Some(joined)
    }

    /// About how many bytes they take when stored.
    pub(super) fn size(&self) -> usize {
        let new = self.0.iter().map(|piece| if let Piece::New(new) = piece { new.len() } else { 0 });
        new.sum::<usize>() + self.0.len() * PIECE_BYTES
    }

    fn copy(&mut self, from: usize, length: usize) {
        match self.0.last_mut() {
            _ if length == 0 => {}
            Some(Piece::Copy(start, so_far)) if *start + *so_far == from => *so_far += length,
            _ => self.0.push(Piece::Copy(from, length)),
        }
    }

    fn add(&mut self, new: &str) {
        match self.0.last_mut() {
            _ if new.is_empty() => {}
            Some(Piece::New(so_far)) => so_far.push_str(new),
            _ => self.0.push(Piece::New(new.to_owned())),
        }
    }
}

/// How many bytes two texts share at their starts and their ends.
pub(super) fn shared_ends(a: &str, b: &str) -> usize {
    let start = common_start(a.as_bytes(), b.as_bytes());
    start + common_end(&a.as_bytes()[start..], &b.as_bytes()[start..])
}

fn windows(text: &[u8], start: usize) -> impl Iterator<Item = (usize, &[u8; WINDOW])> {
    let marks = memchr::memchr3_iter(b'\\', b',', b'.', &text[start..]);
    marks.filter_map(move |at| Some((start + at, text[start + at..].first_chunk()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_edits_come_back_one_by_one_and_joined() {
        let mut random = fastrand::Rng::with_seed(11);
        for case in 0..200 {
            let letters = &['a', ',', '你', '好', 'é', 'è', '\\', '😀', '😁', '.'][..1 + case % 10];
            let text = |random: &mut fastrand::Rng, most| -> String {
                (0..random.usize(..most)).map(|_| letters[random.usize(..letters.len())]).collect()
            };
            let first = text(&mut random, 1500);
            let (mut old, mut all) = (first.clone(), Pieces::between(&first, &first));
            for _ in 0..5 {
                let mut new = old.clone();
                for _ in 0..random.usize(..4) {
                    let start = new.floor_char_boundary(random.usize(..=new.len()));
                    let end = new.floor_char_boundary(start + random.usize(..40));
                    new.replace_range(start..end, &text(&mut random, 20));
                }
                let pieces = Pieces::between(&old, &new);
                all = all.then(&pieces).unwrap();
                assert_eq!(
                    (pieces.apply(&old).unwrap(), all.apply(&first).unwrap()),
                    (new.clone(), new.clone())
                );
                old = new;
            }
        }
    }

    #[test]
    fn distant_edits_are_small_however_alike_the_lines_are() {
        for width in 20..140 {
            let filler = &"the same words, again and again. ".repeat(5)[..width];
            for step in [0, 1] {
                let mut lines: Vec<_> =
                    (0..400).map(|line| format!("{:04} {filler}\\n", line * step)).collect();
                let old = lines.concat();
                [3, 200, 390].into_iter().for_each(|line| lines[line] = "changed\\n".to_owned());
                let size = Pieces::between(&old, &lines.concat()).size();
                assert!(size < 600, "{size} bytes at width {width}");
            }
        }
    }

    #[test]
    fn pieces_that_do_not_fit_are_refused() {
        for json in ["[[1,2]]", "[[0,7]]", "[[0,18446744073709551615],[0,3]]"] {
            assert_eq!(serde_json::from_str::<Pieces>(json).unwrap().apply("你好"), None);
        }
    }
}
