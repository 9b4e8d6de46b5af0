//! Finding the text in messages, results, errors and updates.

use deep_models::{Attachment, Block, Image, Message, ModelError, Reasoning, ToolCall};
use graph_core::reducer::{ListEdit, ListEdits};
use graph_core::{Admission, Channels, NodeError, NodeResult, Update};
use serde::Deserialize;
use serde_json::Value;

use super::Scrubbers;
use crate::MESSAGES;

const WITHHELD: &str = "\n[A PDF or a sound is withheld here, since it cannot be checked for data that may not be \
sent. Do not guess what it holds.]";

impl Scrubbers {
    /// Scrubs the strings, keys and numbers in `value`, and says whether any changed. A number that does becomes a string.
    pub fn json(&self, value: &mut Value) -> NodeResult<bool> {
        if self.is_empty() { Ok(false) } else { self.walk(value, true) }
    }

    fn walk(&self, value: &mut Value, with_numbers: bool) -> NodeResult<bool> {
        let mut changed = false;
        match value {
            Value::String(text) => changed = self.text(text)?,
            Value::Number(number) if with_numbers => {
                let mut text = number.to_string();
                if self.text(&mut text)? {
                    (*value, changed) = (text.into(), true);
                }
            }
            Value::Array(items) => {
                for item in items {
                    changed |= self.walk(item, with_numbers)?;
                }
            }
            Value::Object(fields) => {
                let mut repeats = 1;
                // Which of two keys gets the number must not depend on their order.
                fields.sort_keys();
                for (mut key, mut item) in std::mem::take(fields) {
                    changed |= self.text(&mut key)? | self.walk(&mut item, with_numbers)?;
                    // Two keys can come out the same, and neither's value may be lost.
                    while fields.contains_key(&key) {
                        repeats += 1;
                        key = format!("{key} ({repeats})");
                    }
                    fields.insert(key, item);
                }
            }
            _ => {}
        }
        Ok(changed)
    }

    pub(in crate::agent) fn message(&self, message: Message) -> NodeResult<Message> {
        if self.is_empty() {
            return Ok(message);
        }
        let blocks = self.blocks(message.blocks().to_vec())?;
        let calls: Vec<_> =
            message.tool_calls().iter().map(|call| self.call(call)).collect::<NodeResult<_>>()?;
        Ok(message.with_blocks(blocks).with_tool_calls(calls))
    }

    pub(in crate::agent) fn blocks(&self, blocks: Vec<Block>) -> NodeResult<Vec<Block>> {
        // A reader gets neighbouring texts as one, so a match can lie across them.
        let mut joined = Vec::with_capacity(blocks.len());
        for block in blocks {
            let block = match block {
                Block::Attachment(file) => self.attachment(file)?,
                Block::Image(image) => self.image(image)?.into(),
                other => other,
            };
            match (joined.last_mut(), block) {
                (Some(Block::Text(earlier)), Block::Text(text)) => earlier.push_str(&text),
                (_, block) => joined.push(block),
            }
        }
        for block in &mut joined {
            match block {
                Block::Text(text) => drop(self.text(text)?),
                Block::Reasoning(reasoning) => {
                    let mut text = reasoning.text().to_owned();
                    if self.text(&mut text)? {
                        // The signature is for the old text, and may hold it.
                        *reasoning =
                            reasoning.origin().into_iter().fold(Reasoning::new(text), Reasoning::with_origin);
                    }
                }
                _ => {}
            }
        }
        Ok(joined)
    }

    /// The block that it was sent as can have a file name, and any other text.
    fn image(&self, image: Image) -> NodeResult<Image> {
        let Some(mut sent) = image.sent_block().cloned() else { return Ok(image) };
        self.json(&mut sent)?;
        Ok(image.with_sent_block(sent))
    }

    /// Only its name and its address can be read. A scrubbed address would lead somewhere else.
    fn attachment(&self, file: Attachment) -> NodeResult<Block> {
        if !self.all.iter().all(|scrubber| scrubber.allows_attachments(self.origin))
            || (file.as_base64().is_none() && self.text(&mut file.url().to_owned())?)
        {
            return Ok(WITHHELD.into());
        }
        let Some(mut name) = file.name().map(str::to_owned) else { return Ok(file.into()) };
        self.text(&mut name)?;
        Ok(file.with_name(name).into())
    }

    fn call(&self, call: &ToolCall) -> NodeResult<ToolCall> {
        let invalid = match call.arguments().cloned() {
            Ok(mut arguments) => {
                return self.json(&mut arguments).map(|_| call.clone().with_arguments(arguments));
            }
            Err(invalid) => invalid,
        };
        let mut raw = invalid.raw().to_owned();
        if !self.text(&mut raw)? {
            return Ok(call.clone());
        }
        let mut clean = ToolCall::parse(call.id(), call.name(), &raw);
        // Scrubbing must not make a broken call one that runs.
        if invalid.is_truncated() || clean.arguments().is_ok() {
            clean = ToolCall::truncated(call.id(), call.name(), raw);
        }
        Ok(call.extras().iter().fold(clean, |clean, (key, value)| clean.with_extra(key, value.clone())))
    }

    /// A provider's message can quote the reply that it could not finish.
    pub(in crate::agent) fn model_error(&self, error: ModelError) -> NodeError {
        let mut text = error.to_string();
        match self.text(&mut text) {
            Ok(false) => return error.into(),
            Ok(true) => {}
            Err(refusal) => text = refusal.to_string(),
        }
        let clean =
            error.status().into_iter().fold(ModelError::new(error.kind(), text), ModelError::with_status);
        let clean = error.model().into_iter().fold(clean, ModelError::with_model);
        error.retry_after().into_iter().fold(clean, ModelError::with_retry_after).into()
    }

    pub(in crate::agent) fn admit(&self, admission: Admission<'_, Channels>) -> NodeResult<()> {
        match admission {
            Admission::Input(update) | Admission::Edit(update) | Admission::NestedEdit(update)
                if !self.is_empty() =>
            {
                self.update(update)
            }
            Admission::Answer(_, value) | Admission::Signal(_, value) => self.json(value).map(drop),
            _ => Ok(()),
        }
    }

    pub(in crate::agent) fn update(&self, update: &mut Update<Channels>) -> NodeResult<()> {
        update.edit_stored(|channel, stored| {
            if channel != MESSAGES.name() {
                // A channel's numbers are typed, and could not become strings.
                return self.walk(stored, false);
            }
            // As messages, or ids, signatures and pictures would be taken for text.
            let clean = match Vec::<Message>::deserialize(&*stored) {
                Ok(whole) => whole
                    .into_iter()
                    .map(|message| Ok(serde_json::to_value(self.message(message)?)?))
                    .collect::<NodeResult<_>>()?,
                Err(_) => {
                    // A nested graph can have a channel of that name and of another type.
                    let Ok(mut edits) = ListEdits::<Message>::deserialize(&*stored) else {
                        return self.walk(stored, false);
                    };
                    for edit in &mut edits.0 {
                        if let ListEdit::Put(message) = edit {
                            *message = self.message(message.clone())?;
                        }
                    }
                    serde_json::to_value(edits)?
                }
            };
            Ok(std::mem::replace(stored, clean) != *stored)
        })
    }
}
