//! The stored form of a message. Loading makes one pass and buffers nothing.

use std::fmt;

use serde::de::{SeqAccess, Visitor, value::SeqAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Block, FinishReason, Instead, Message, Role, TokenUsage};
use crate::ToolCall;

/// Unknown keys are refused: a misspelt `content` would otherwise load as an empty message.
/// A message is kept for long and has few of these fields, so each takes as little room as it can.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    rename = "Message",
    deny_unknown_fields,
    expecting = r#"a message such as {"role":"user","content":"hi"}"#
)]
pub(super) struct Fields {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Box<str>>,
    pub role: Role,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(serialize_with = "save_content", deserialize_with = "load_content")]
    pub content: Vec<Block>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instead: Option<Box<Instead>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Box<TokenUsage>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish_reason: Option<FinishReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Box<str>>,
}

impl Fields {
    pub(super) fn new(role: Role, text: String) -> Self {
        Self {
            id: None,
            role,
            content: if text.is_empty() { Vec::new() } else { vec![Block::Text(text)] },
            tool_calls: Vec::new(),
            tool_call_id: None,
            name: None,
            error: None,
            instead: None,
            usage: None,
            finish_reason: None,
            model: None,
        }
    }

    /// Gives "no text" one representation. Some providers also refuse an empty block.
    pub(super) fn drop_empty_text(&mut self) {
        self.content.retain(|block| block.as_text() != Some(""));
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.fields.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Fields::deserialize(deserializer).map(Self::from_fields)
    }
}

fn save_content<S: Serializer>(blocks: &[Block], serializer: S) -> Result<S::Ok, S::Error> {
    match blocks {
        [Block::Text(text)] => serializer.serialize_str(text),
        _ => blocks.serialize(serializer),
    }
}

fn load_content<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Block>, D::Error> {
    deserializer.deserialize_any(StringOrBlocks)
}

struct StringOrBlocks;

impl<'de> Visitor<'de> for StringOrBlocks {
    type Value = Vec<Block>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of content blocks")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(vec![text.into()])
    }

    fn visit_string<E>(self, text: String) -> Result<Self::Value, E> {
        Ok(vec![text.into()])
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(blocks))
    }
}
