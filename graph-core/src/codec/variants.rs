//! Tells variants apart by `Debug`, since serde does not say which variant of an untagged enum it writes.

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Write};

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// serde tells these apart, so they differ only in a field that it skips.
const VISIBLE_TO_SERDE: [&str; 6] = ["None", "Some", "true", "false", "inf", "NaN"];

/// Whether `loaded` shows another name where `written` has one, such as `Credit { .. }` for `Debit { .. }`.
///
/// All else may differ, since a field that serde skips comes back as its default.
pub(super) fn has_other_variants(written: &dyn Debug, loaded: &dyn Debug) -> bool {
    shown::<Pieces>(written) != shown::<Pieces>(loaded)
        && has_other_names(&shown::<String>(written), &shown::<String>(loaded))
}

fn shown<Form: Write + Default>(value: &dyn Debug) -> Form {
    let mut form = Form::default();
    // Should `Debug` fail, what it wrote up to there is compared.
    let _ = write!(form, "{value:?}");
    form
}

/// A digest of the pieces of a text, in any order, since a hash map has another order once it is loaded.
#[derive(Default, PartialEq)]
struct Pieces(u64);

impl Write for Pieces {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        self.0 = self.0.wrapping_add(xxh3_64(piece.as_bytes()));
        Ok(())
    }
}

#[cold]
fn has_other_names(written: &str, loaded: &str) -> bool {
    let mut surplus = BTreeMap::<u64, BTreeMap<&str, isize>>::new();
    for (text, count) in [(written, 1), (loaded, -1)] {
        each_name(text, &mut |place, name| {
            *surplus.entry(place).or_default().entry(name).or_default() += count
        });
    }
    surplus.values().any(|names| {
        names.values().any(|count| *count > 0)
            && names.values().any(|count| *count < 0)
            && names.iter().any(|(name, count)| *count != 0 && !VISIBLE_TO_SERDE.contains(name))
    })
}

/// Gives each name of a variant or struct in a `Debug` form, with a digest of the names and fields that lead to it.
/// The items of a list, set or map have one place.
fn each_name<'a>(text: &'a str, found: &mut dyn FnMut(u64, &'a str)) {
    let (mut rest, mut place) = (text, 0);
    // For each open bracket, the place inside it and whether it is a tuple's.
    let mut open: Vec<(u64, bool)> = Vec::new();
    while !rest.is_empty() {
        let token;
        (token, rest) = rest.split_at(token_length(rest));
        match token {
            "(" | "[" | "{" => open.push((place, token == "(")),
            ")" | "]" | "}" => drop(open.pop()),
            "," => {
                if let Some((inside, is_tuple)) = open.last_mut() {
                    *inside = inside.wrapping_add(u64::from(*is_tuple));
                    place = *inside;
                }
            }
            _ if is_identifier(token) => {
                let is_field = rest.starts_with(':');
                // The crate `once_cell` shows an empty cell so.
                if !is_field && token != "Uninit" {
                    found(place, token);
                }
                place = xxh3_64_with_seed(token.as_bytes(), place);
            }
            _ => {}
        }
    }
}

/// The length of the quoted text, word or punctuation at the start of `text`.
fn token_length(text: &str) -> usize {
    let mut chars = text.char_indices();
    if let Some((_, quote @ ('"' | '\''))) = chars.next() {
        while let Some((at, next)) = chars.next() {
            match next {
                '\\' => drop(chars.next()),
                _ if next == quote => return at + 1,
                _ => {}
            }
        }
        return text.len();
    }
    text.find(['(', '[', '{', ')', ']', '}', ',', ':', ' ', '"']).map_or(text.len(), |end| end.max(1))
}

fn is_identifier(word: &str) -> bool {
    !word.starts_with(char::is_numeric)
        && word.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_name_in_the_same_place_is_found() {
        for (written, loaded) in [
            ("[Debit { cents: 5 }]", "[Credit { cents: 5 }]"),
            ("Some(Off)", "Some(On)"),
            ("[None]", "[Empty]"),
            ("(A(1), B(1))", "(B(1), A(1))"),
            ("S { a: A, b: B }", "S { a: B, b: A }"),
            (r#"{Id("7"): 1}"#, r#"{Name("7"): 1}"#),
            (r#"[Text("a:b")]"#, r#"[Url(Url { scheme: "a", host: None })]"#),
            (r#"S { a: "\"é(", b: '"', c: '\'', d: B }"#, r#"S { a: "\"é(", b: '"', c: '\'', d: A }"#),
            ("S { cache: Some(X(1)), kind: B }", "S { cache: None, kind: A }"),
        ] {
            assert!(has_other_names(written, loaded), "{written}");
        }
    }

    #[test]
    fn what_a_skipped_field_held_and_the_order_of_a_map_do_not_count() {
        for (written, loaded) in [
            ("S { seen: true, n: 1e21, rate: inf }", "S { seen: false, n: 2e21, rate: NaN }"),
            ("S { cache: Some(B(1)), kind: A }", "S { cache: None, kind: A }"),
            ("S { cache: [A, B] }", "S { cache: [] }"),
            (r#"S { note: "B", letter: 'b' }"#, r#"S { note: "A", letter: 'a' }"#),
            ("S { cell: OnceLock(X { a: 1 }) }", "S { cell: OnceLock(<uninit>) }"),
            ("S { cell: OnceCell(X { a: 1 }) }", "S { cell: OnceCell(Uninit) }"),
            ("S { id: a1b2c3d4-e5f6 }", "S { id: b1b2c3d4-f5f6 }"),
            (r#"{"a": A(1), "b": B { c: C }}"#, r#"{"b": B { c: C }, "a": A(1)}"#),
            ("é)) \"open", "é)) \"open"),
        ] {
            assert!(!has_other_names(written, loaded), "{written}");
        }
    }
}
