use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use graph_core::Text;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A file's content, which is cheap to clone. Text and bytes convert into it.
///
/// UTF-8 is stored as a JSON string, and anything else as `{"base64": ".."}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileData(Content);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Content {
    Text(Text),
    Binary(Arc<[u8]>),
}

impl FileData {
    /// The content, if it is UTF-8.
    pub fn as_text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.0 { Some(text) } else { None }
    }

    /// The content.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Content::Text(text) => text.as_bytes(),
            Content::Binary(bytes) => bytes,
        }
    }
}

impl From<&str> for FileData {
    fn from(text: &str) -> Self {
        Self(Content::Text(text.into()))
    }
}

impl From<String> for FileData {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Vec<u8>> for FileData {
    fn from(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|error| Self(Content::Binary(error.into_bytes().into())), Self::from)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = r#"a file's text, or {"base64": ".."}"#)]
enum Stored {
    Text(Text),
    Binary { base64: String },
}

impl Serialize for FileData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.0 {
            Content::Text(text) => text.serialize(serializer),
            Content::Binary(bytes) => Stored::Binary { base64: STANDARD.encode(bytes) }.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for FileData {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Stored::deserialize(deserializer)? {
            Stored::Text(text) => Ok(Self(Content::Text(text))),
            Stored::Binary { base64 } => STANDARD.decode(base64).map(Self::from).map_err(de::Error::custom),
        }
    }
}
