//! A buffer for a text that may be long.

use std::io;
use std::ops::{Deref, DerefMut};

use axum::body::Bytes;
use memmap2::MmapMut;

const MOST_ON_HEAP: usize = 64 << 10;
/// Mapped pages take no memory until they are written.
const GROWTH: usize = 4;

/// Keeps a long text in pages of its own, which go back to the system as it is dropped. Once glibc's allocator has freed
/// one such text, it holds on to twice as much for each thread.
pub(crate) enum TextBuffer {
    Heap(Vec<u8>),
    /// With the length of the text.
    Mapped(MmapMut, usize),
}

impl TextBuffer {
    pub(crate) fn add(&mut self, more: &[u8]) {
        let length = self.len() + more.len();
        if length > self.room() {
            self.grow(length);
        }
        match self {
            Self::Heap(text) => text.extend_from_slice(more),
            Self::Mapped(pages, used) => {
                pages[*used..length].copy_from_slice(more);
                *used = length;
            }
        }
    }

    pub(crate) fn remove_last(&mut self) {
        match self {
            Self::Heap(text) => _ = text.pop(),
            Self::Mapped(_, used) => *used = used.saturating_sub(1),
        }
    }

    /// In the buffer of the longer, so that a large state is not in memory twice.
    pub(crate) fn followed_by(mut self, mut second: Self) -> Self {
        if self.len() >= second.len() {
            self.add(&second);
            return self;
        }
        second.add(&self);
        second.rotate_right(self.len());
        second
    }

    fn room(&self) -> usize {
        match self {
            Self::Heap(text) => text.capacity().max(MOST_ON_HEAP),
            Self::Mapped(pages, _) => pages.len(),
        }
    }

    #[cold]
    fn grow(&mut self, length: usize) {
        let larger = map(length.saturating_mul(GROWTH)).map_or_else(
            // The system limits how many mappings a process has.
            |_| Self::Heap(Vec::with_capacity(length.saturating_mul(2))),
            |pages| Self::Mapped(pages, 0),
        );
        let earlier = std::mem::replace(self, larger);
        self.add(&earlier);
    }
}

fn map(bytes: usize) -> io::Result<MmapMut> {
    let pages = MmapMut::map_anon(bytes)?;
    // A huge page would take memory for what is not written.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::NoHugePage);
    Ok(pages)
}

impl Default for TextBuffer {
    fn default() -> Self {
        Self::Heap(Vec::new())
    }
}

impl From<&str> for TextBuffer {
    fn from(text: &str) -> Self {
        Self::Heap(text.into())
    }
}

/// Without spare capacity, which no weight would count.
impl From<TextBuffer> for Bytes {
    fn from(text: TextBuffer) -> Self {
        match text {
            TextBuffer::Heap(text) => text.into_boxed_slice().into(),
            TextBuffer::Mapped(pages, used) => Self::from_owner(pages).slice(..used),
        }
    }
}

impl Deref for TextBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Heap(text) => text,
            Self::Mapped(pages, used) => &pages[..*used],
        }
    }
}

impl DerefMut for TextBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Heap(text) => text,
            Self::Mapped(pages, used) => &mut pages[..*used],
        }
    }
}

impl io::Write for TextBuffer {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.add(more);
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_stays_the_same_as_it_moves_to_pages_of_its_own() {
        let (mut buffer, mut expected) = (TextBuffer::default(), b"[".to_vec());
        for number in 0..200_000 {
            let part = format!("{number},");
            buffer.add(part.as_bytes());
            expected.extend(part.bytes());
            assert_eq!(matches!(buffer, TextBuffer::Mapped(..)), expected.len() > MOST_ON_HEAP + 1);
        }
        buffer.remove_last();
        expected.splice(expected.len() - 1.., *b"]");
        let list = TextBuffer::from("[").followed_by(buffer).followed_by("]".into());
        assert!(Bytes::from(list) == expected);
    }
}
