//! Finds stored data that a type passes over as it loads, such as a field that has since been renamed.

use std::collections::HashSet;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::{Value, json};

use super::Bounds;
use super::check::{check, key_path};

/// Each trial loads the whole value again.
const MOST_TRIALS: usize = 64;

/// The path of a field of `stored` that is not null, and that did not go into `loaded`.
pub(super) fn find<T: Serialize + DeserializeOwned>(stored: &str, loaded: &T) -> Option<String> {
    let found = check(loaded, Bounds::CHANNEL).ok();
    // Nearly always the type is unchanged, and would write the same keys again.
    if found.as_ref().is_some_and(|found| found.key_paths == key_paths(stored)) {
        return None;
    }
    let mut whole: Value = serde_json::from_str(stored).ok()?;
    let mut suspects = Vec::new();
    unwritten(&whole, &serde_json::to_value(loaded).unwrap_or_default(), "", &mut suspects);
    if suspects.is_empty() {
        return None;
    }
    let keys: HashSet<_> = suspects.iter().map(|suspect| suspect.key.as_str()).collect();
    let mut ignored = None;
    let _ = serde_ignored::deserialize::<_, _, T>(&mut serde_json::Deserializer::from_str(stored), |path| {
        if ignored.is_none() && matches!(&path, Path::Map { key, .. } if keys.contains(key.as_str())) {
            ignored = Some(path.to_string().replace("?.", ""));
        }
    });
    let digest_of =
        |json: &str| Some(check(&serde_json::from_str::<T>(json).ok()?, Bounds::CHANNEL).ok()?.digest);
    ignored.or_else(|| by_trial(&mut whole, &suspects, &digest_of))
}

/// The sum of the [`key_path`]s in compact JSON. A key with an escape in it counts as another key.
fn key_paths(json: &str) -> u64 {
    let (mut sum, mut rest) = (0_u64, json.as_bytes());
    // The path of the open object, those of the objects around it, and that of the newest key.
    let (mut object, mut outer, mut key) = (0, Vec::new(), 0);
    while let Some(byte) = rest.split_off_first() {
        match *byte {
            b'{' => outer.push(std::mem::replace(&mut object, key)),
            b'}' => key = std::mem::replace(&mut object, outer.pop().unwrap_or_default()),
            b'"' => {
                let Some((text, after)) = split_string(rest) else { break };
                if after.first() == Some(&b':') {
                    key = key_path(object, text);
                    sum = sum.wrapping_add(key);
                }
                rest = after;
            }
            _ => {}
        }
    }
    sum
}

/// Splits at the quote that ends a JSON string.
fn split_string(json: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut ends =
        memchr::memchr_iter(b'"', json).filter_map(|at| Some((json.get(..at)?, json.get(at + 1..)?)));
    ends.find(|(text, _)| text.iter().rev().take_while(|byte| **byte == b'\\').count().is_multiple_of(2))
}

/// A stored field that the loaded value does not write. It may have been read all the same, as by an alias.
struct Suspect {
    pointer: String,
    key: String,
    /// How many fields its object has. With the key, that tells roughly which type it belongs to.
    fields: usize,
}

fn unwritten(stored: &Value, written: &Value, pointer: &str, suspects: &mut Vec<Suspect>) {
    match stored {
        Value::Array(items) => {
            for (index, item) in
                items.iter().enumerate().filter(|(_, item)| item.is_array() || item.is_object())
            {
                unwritten(item, &written[index], &format!("{pointer}/{index}"), suspects);
            }
        }
        Value::Object(fields) => {
            for (key, field) in
                fields.iter().filter(|(key, field)| !field.is_null() && **field != written[key])
            {
                let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                if written.get(key).is_none() {
                    suspects.push(Suspect {
                        pointer: pointer.clone(),
                        key: key.clone(),
                        fields: fields.len(),
                    });
                }
                unwritten(field, &written[key], &pointer, suspects);
            }
        }
        _ => {}
    }
}

/// `serde_ignored` cannot see into what serde buffers: flattened fields, and untagged or internally tagged enums.
/// There, a field is passed over if nonsense in its place loads as the same value.
fn by_trial(
    stored: &mut Value,
    suspects: &[Suspect],
    digest_of: &dyn Fn(&str) -> Option<u64>,
) -> Option<String> {
    let (digest, mut tried) = (digest_of(&stored.to_string())?, HashSet::new());
    // A default may be random, or the time.
    let varies = digest_of(&stored.to_string()) != Some(digest);
    for suspect in suspects.iter().filter(|it| tried.insert((&it.key, it.fields))).take(MOST_TRIALS) {
        let field = std::mem::replace(stored.pointer_mut(&suspect.pointer)?, json!([[{ "": [true] }]]));
        if digest_of(&stored.to_string()).is_some_and(|with_nonsense| varies || with_nonsense == digest) {
            let keys =
                suspect.pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
            return Some(keys.collect::<Vec<_>>().join("."));
        }
        *stored.pointer_mut(&suspect.pointer)? = field;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Otherwise every load would take the slow way.
    #[test]
    fn an_unchanged_value_has_the_key_paths_of_its_json() {
        #[derive(Serialize)]
        enum Kind {
            Unit,
            Newtype(Value),
            Tuple(u8, Box<Kind>),
            Struct { kinds: Vec<Kind>, after: u8 },
        }
        let text = json!({ "a": [{ "b": "\":{\\" }, {}, { "b": { "c": null } }], "é": ":" });
        let kinds = vec![Kind::Unit, Kind::Tuple(1, Kind::Newtype(text).into()), Kind::Newtype(json!({}))];
        let value = Kind::Struct { kinds, after: 0 };
        let json = serde_json::to_string(&value).unwrap();
        assert_eq!(check(&value, Bounds::CHANNEL).unwrap().key_paths, key_paths(&json));
    }
}
