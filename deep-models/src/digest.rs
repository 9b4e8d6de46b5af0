//! Digests that stay the same across processes, platforms and releases, because they get stored.

use serde_json::Value;
use xxhash_rust::xxh3::Xxh3Default;

/// The value with each object's keys in order. Any crate in the build can turn on serde_json's `preserve_order`,
/// and what is stored or sent must not depend on that.
pub(crate) fn sorted(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}

/// Hashes a sequence of tagged, length-prefixed fields, so that no two sequences run together.
///
/// Absent fields are left out, which lets a later release add one without changing old digests.
#[derive(Default)]
pub(crate) struct Digest(Xxh3Default);

impl Digest {
    pub(crate) fn field(&mut self, tag: u8, text: &str) {
        self.header(tag, text.len());
        self.0.update(text.as_bytes());
    }

    pub(crate) fn optional(&mut self, tag: u8, text: Option<&str>) {
        if let Some(text) = text {
            self.field(tag, text);
        }
    }

    pub(crate) fn json(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.field(b'"', text),
            Value::Array(items) => {
                self.header(b'[', items.len());
                items.iter().for_each(|item| self.json(item));
            }
            Value::Object(map) => {
                let mut entries: Vec<_> = map.iter().collect();
                entries.sort_unstable_by_key(|(key, _)| *key);
                self.header(b'{', entries.len());
                for (key, item) in entries {
                    self.field(b':', key);
                    self.json(item);
                }
            }
            scalar => self.field(b'=', &scalar.to_string()),
        }
    }

    pub(crate) fn finish(&self) -> u64 {
        self.0.digest()
    }

    fn header(&mut self, tag: u8, length: usize) {
        self.0.update(&[tag]);
        self.0.update(&(length as u64).to_le_bytes());
    }
}
