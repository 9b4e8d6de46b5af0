//! The parts of a message's content.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::attachment::Form;
use super::{Attachment, inline};

/// One part of a message's content.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Stored<String>")]
#[non_exhaustive]
pub enum Block {
    /// Plain text.
    Text(String),
    /// A picture.
    Image(Image),
    /// A PDF or a sound.
    Attachment(Attachment),
    /// What the model thought before it answered.
    Reasoning(Reasoning),
}

impl Block {
    /// The text, if this is a text block.
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    /// The picture, if this is an image block.
    pub fn as_image(&self) -> Option<&Image> {
        if let Self::Image(image) = self { Some(image) } else { None }
    }

    /// The PDF or sound, if this is an attachment.
    pub fn as_attachment(&self) -> Option<&Attachment> {
        if let Self::Attachment(attachment) = self { Some(attachment) } else { None }
    }

    /// Whether this is an image or an attachment.
    pub fn is_media(&self) -> bool {
        matches!(self, Self::Image(_) | Self::Attachment(_))
    }

    /// The reasoning, if this is a reasoning block.
    pub fn as_reasoning(&self) -> Option<&Reasoning> {
        if let Self::Reasoning(reasoning) = self { Some(reasoning) } else { None }
    }
}

impl From<String> for Block {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Block {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Image> for Block {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

impl From<Attachment> for Block {
    fn from(attachment: Attachment) -> Self {
        Self::Attachment(attachment)
    }
}

impl From<Reasoning> for Block {
    fn from(reasoning: Reasoning) -> Self {
        Self::Reasoning(reasoning)
    }
}

/// A picture, inline or at an address that the provider fetches. Clones share the data.
#[derive(Clone, Debug, Eq)]
pub struct Image {
    url: Arc<str>,
    sent: Option<Arc<Value>>,
}

/// It is the same picture, however it was sent.
impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url
    }
}

impl Image {
    /// A picture at a web address, or in a `data:` URL.
    pub fn from_url(url: impl Into<String>) -> Self {
        Self { url: url.into().into(), sent: None }
    }

    /// An inline picture, from a media type such as `image/png` and its bytes in Base64.
    pub fn from_base64(media_type: &str, data: &str) -> Self {
        Self::from_url(format!("data:{media_type};base64,{data}"))
    }

    /// The address, which for an inline picture is a `data:` URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The media type and Base64 data of an inline picture.
    pub fn as_base64(&self) -> Option<(&str, &str)> {
        self.url.strip_prefix("data:")?.split_once(";base64,")
    }

    /// The block that a client sent it as, with a flag in place of its address or data. It can hold a file name, and
    /// no model gets it. [`Message::to_langchain`](super::Message::to_langchain) gives that block back.
    pub fn sent_block(&self) -> Option<&Value> {
        self.sent.as_deref()
    }

    /// Replaces the [block that it was sent as](Self::sent_block), as after scrubbing that.
    #[must_use]
    pub fn with_sent_block(self, block: Value) -> Self {
        Self { sent: Some(Arc::new(block)), ..self }
    }
}

/// Such as `an image (12.5 kB)`.
impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an image (")?;
        inline::describe(f, &self.url, self.as_base64().map(|(_, data)| data))?;
        f.write_str(")")
    }
}

/// What the model thought before it answered, with what its provider needs to take it back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reasoning {
    text: String,
    origin: Option<String>,
    signature: Option<String>,
    redacted: bool,
}

impl Reasoning {
    /// Reasoning with no origin or signature.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), origin: None, signature: None, redacted: false }
    }

    /// Reasoning that the provider encrypted. It has no text, and `data` is its signature.
    pub fn redacted(data: impl Into<String>) -> Self {
        Self { redacted: true, ..Self::new("").with_signature(data) }
    }

    /// Whether the provider encrypted it.
    pub fn is_redacted(&self) -> bool {
        self.redacted
    }

    /// Records the wire format that this came in, such as `openai/reasoning_content`. A client leaves
    /// another format's reasoning out of its requests.
    #[must_use]
    pub fn with_origin(self, origin: impl Into<String>) -> Self {
        Self { origin: Some(origin.into()), ..self }
    }

    /// Attaches the provider's opaque proof that the text is its own.
    #[must_use]
    pub fn with_signature(self, signature: impl Into<String>) -> Self {
        Self { signature: Some(signature.into()), ..self }
    }

    /// The readable text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The wire format that this came in.
    pub fn origin(&self) -> Option<&str> {
        self.origin.as_deref()
    }

    /// The provider's signature.
    pub fn signature(&self) -> Option<&str> {
        self.signature.as_deref()
    }
}

/// Joins texts, copying only if there are several.
pub(super) fn concat<'a>(texts: impl Iterator<Item = &'a str>) -> Cow<'a, str> {
    texts.fold(Cow::Borrowed(""), |joined, text| joined + text)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Text,
    Image,
    Attachment,
    Reasoning,
}

/// Every kind's keys in one struct, since serde buffers an internally tagged enum as it loads.
#[derive(Serialize, Deserialize)]
#[serde(rename = "Block", deny_unknown_fields, expecting = "a content block")]
struct Stored<S> {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<S>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<S>,
    #[serde(skip_serializing_if = "Option::is_none")]
    media_type: Option<S>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<S>,
    #[serde(skip_serializing_if = "Option::is_none")]
    form: Option<Form>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sent: Option<Arc<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<S>,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<S>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    redacted: bool,
}

impl Serialize for Block {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let blank = |kind| Stored::<&str> {
            kind,
            text: None,
            url: None,
            media_type: None,
            name: None,
            form: None,
            sent: None,
            origin: None,
            signature: None,
            redacted: false,
        };
        let stored = match self {
            Self::Text(text) => Stored { text: Some(text.as_str()), ..blank(Kind::Text) },
            Self::Image(image) => {
                Stored { url: Some(image.url()), sent: image.sent.clone(), ..blank(Kind::Image) }
            }
            Self::Attachment(file) => Stored {
                url: Some(file.url()),
                media_type: Some(file.media_type()),
                name: file.name(),
                form: file.form,
                ..blank(Kind::Attachment)
            },
            Self::Reasoning(reasoning) => Stored {
                text: Some(reasoning.text()),
                origin: reasoning.origin(),
                signature: reasoning.signature(),
                redacted: reasoning.redacted,
                ..blank(Kind::Reasoning)
            },
        };
        stored.serialize(serializer)
    }
}

impl TryFrom<Stored<String>> for Block {
    type Error = &'static str;

    fn try_from(
        Stored { kind, text, url, media_type, name, form, sent, origin, signature, redacted }: Stored<String>,
    ) -> Result<Self, Self::Error> {
        Ok(match kind {
            Kind::Text => Self::Text(text.ok_or("a text block needs `text`")?),
            Kind::Image => Self::Image(Image { url: url.ok_or("an image block needs `url`")?.into(), sent }),
            Kind::Attachment => {
                let (media_type, url) =
                    media_type.zip(url).ok_or("an attachment needs `media_type` and `url`")?;
                let mut file = Attachment::from_url(&media_type, url);
                file.form = form;
                name.into_iter().fold(file, Attachment::with_name).into()
            }
            Kind::Reasoning => {
                let text = text.ok_or("a reasoning block needs `text`")?;
                Self::Reasoning(Reasoning { text, origin, signature, redacted })
            }
        })
    }
}
