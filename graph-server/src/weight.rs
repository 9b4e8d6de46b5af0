//! About how much memory JSON takes once it is parsed. A million `{"a":0}` are 8 MB of text, and about 700 MB then.

use axum::http::StatusCode;
use serde_json::{Map, Value};

use crate::reply::{Refusal, Reply};

/// A value's or a key's place in its list or object.
const ITEM: usize = 64;
/// The least that a list and an object allocate. An object is a `BTreeMap`, whose first node has room for 11 fields.
const LIST: usize = 256;
const OBJECT: usize = 768;

/// The limit on what a listing loads for each of its entries, and on what is applied to each.
const MAX_SMALL: usize = 64 << 10;

/// It allocates nothing, and takes any bytes.
pub(crate) fn of_text(json: &[u8]) -> usize {
    let (mut weight, mut is_quoted, mut is_escaped) = (json.len(), false, false);
    for &byte in json {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b',' | b':' => weight = weight.saturating_add(ITEM),
            b'[' => weight = weight.saturating_add(LIST),
            b'{' => weight = weight.saturating_add(OBJECT),
            _ => {}
        }
    }
    weight
}

pub(crate) fn of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => LIST + items.iter().map(of_item).sum::<usize>(),
        Value::Object(fields) => of_fields(fields),
        _ => 0,
    }
}

/// With its place in a list.
pub(crate) fn of_item(item: &Value) -> usize {
    ITEM + of_value(item)
}

pub(crate) fn of_fields<'a>(fields: impl IntoIterator<Item = (&'a String, &'a Value)>) -> usize {
    OBJECT + fields.into_iter().map(|(name, value)| 2 * ITEM + name.len() + of_value(value)).sum::<usize>()
}

pub(crate) fn of_texts<'a>(texts: impl IntoIterator<Item = &'a String>) -> usize {
    texts.into_iter().map(|text| ITEM + text.len()).sum()
}

pub(crate) fn check_metadata(metadata: &Map<String, Value>) -> Reply<()> {
    check_small("`metadata`", of_fields(metadata), "put large values in the state or the store")
}

/// Each condition gets a copy of the names that lead to it, so a filter can grow as the square of its size.
pub(crate) fn check_filter(filter: &Map<String, Value>) -> Reply<()> {
    check_small("the filter", of_fields(filter), "use fewer or shorter conditions")
}

pub(crate) fn check_small(what: &str, weight: usize, remedy: &str) -> Reply<()> {
    if weight > MAX_SMALL {
        let why =
            format!("{what} would take {weight} bytes of memory, and the limit is {MAX_SMALL}; {remedy}");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_quoted_counts_only_as_text() {
        let json = br#"["\"{[,:\\",{}]"#;
        assert_eq!(of_text(json), json.len() + LIST + ITEM + OBJECT);
    }
}
