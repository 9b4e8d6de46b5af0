//! Tells variants apart by `Debug`, for a type that has no `==`.

use std::fmt::{self, Debug, Write};

use xxhash_rust::xxh3::xxh3_64;

/// Whether a value shows other names in front of its contents, such as `Credit { .. }` for `Debit { .. }`.
///
/// The contents are not compared, since a field that serde skips may differ. Nor are values with more or fewer names,
/// which also comes of such a field.
pub(crate) fn has_other_variants(written: &dyn Debug, loaded: &dyn Debug) -> bool {
    let (written, loaded) = (Names::of(written), Names::of(loaded));
    written.count == loaded.count && written.sum != loaded.sum
}

/// Counted and summed, since a hash map has another order once it is loaded.
#[derive(Default)]
struct Names {
    count: usize,
    sum: u64,
    /// The hash of the last piece of text.
    last: u64,
}

impl Names {
    fn of(value: &dyn Debug) -> Self {
        let mut names = Self::default();
        // Should `Debug` fail, the names up to there are compared.
        let _ = write!(names, "{value:?}");
        names
    }
}

impl Write for Names {
    // A derived `Debug` writes a name, and then its bracket as a piece of its own.
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if matches!(piece, "(" | " { ") {
            (self.count, self.sum) = (self.count + 1, self.sum.wrapping_add(self.last));
        }
        self.last = xxh3_64(piece.as_bytes());
        Ok(())
    }
}
