//! Files as the clients of Python's deepagents send and read them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use graph_core::reducer::{MapEdit, MapEdits, Merge};
use graph_core::wire::WireForm;
use graph_core::{Map, NodeError, NodeResult, Reducer};
use serde::Deserialize;
use serde_json::{Value, json};

use super::FileData;
use crate::backend::VirtualPath;

/// `{path: {"content", "encoding"}}`, where `null` removes a file. A bare string is text too.
pub(super) enum FilesForm {}

impl WireForm<Merge<FileData>> for FilesForm {
    fn value_to_json(files: &Map<FileData>) -> NodeResult<Value> {
        Ok(files.iter().map(|(path, file)| (path.to_string(), show(file))).collect())
    }

    fn value_from_json(json: Value) -> NodeResult<Map<FileData>> {
        let mut files = Map::new();
        Merge::reduce(&mut files, Self::write_from_json(json)?).map(|()| files)
    }

    fn write_to_json(edits: &MapEdits<FileData>) -> NodeResult<Value> {
        let files = edits.0.iter().map(|edit| match edit {
            MapEdit::Put(path, file) => (path.as_str(), show(file)),
            MapEdit::Remove(path) => (path.as_str(), Value::Null),
        });
        Ok(files.collect())
    }

    fn write_from_json(json: Value) -> NodeResult<MapEdits<FileData>> {
        let Value::Object(files) = json else {
            return Err(NodeError::msg("give an object of files by path"));
        };
        files.into_iter().try_fold(MapEdits::new(), |edits, (name, json)| {
            let edited = VirtualPath::new(&name).map_err(NodeError::from).and_then(|path| match json {
                _ if path.is_root() => Err(NodeError::msg("it names no file")),
                Value::Null => Ok(edits.remove(path.as_str())),
                json => Ok(edits.put(path.as_str(), read(json)?)),
            });
            edited.map_err(|why| NodeError::msg(format!("file `{name}`: {why}")))
        })
    }

    fn json_schema() -> Option<Value> {
        let keys = json!({ "content": { "type": "string" }, "encoding": { "enum": ["utf-8", "base64"] } });
        let file = json!({ "type": "object", "properties": keys, "required": ["content"] });
        Some(json!({ "type": "object", "additionalProperties": file }))
    }
}

impl FileData {
    /// Reads a file in the form of Python's deepagents: `{"content", "encoding"}`, or its bare text.
    pub fn from_deepagents(json: Value) -> Option<Self> {
        read(json).ok()
    }
}

fn show(file: &FileData) -> Value {
    match file.as_text() {
        Some(text) => json!({ "content": text, "encoding": "utf-8" }),
        None => json!({ "content": STANDARD.encode(file.as_bytes()), "encoding": "base64" }),
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = r#"give its text, or {"content": "..", "encoding": "utf-8" or "base64"}"#)]
enum Given {
    Text(String),
    Encoded {
        content: String,
        encoding: Option<String>,
    },
    /// The form of older clients.
    Lines {
        content: Vec<String>,
    },
}

fn read(json: Value) -> NodeResult<FileData> {
    match serde_json::from_value(json)? {
        Given::Text(text) => Ok(text.into()),
        Given::Lines { content } => Ok(content.join("\n").into()),
        Given::Encoded { content, encoding } => match encoding.as_deref() {
            None | Some("utf-8") => Ok(content.into()),
            Some("base64") => Ok(STANDARD.decode(content)?.into()),
            Some(other) => {
                Err(NodeError::msg(format!("the `encoding` is `utf-8` or `base64`, not `{other}`")))
            }
        },
    }
}
