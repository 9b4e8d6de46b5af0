//! Converting a channel's value, or a write to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use deep_harness::backend::{FileData, VirtualPath};
use deep_models::Message;
use graph_core::housekeeping::foreign::Write;
use graph_core::reducer::{ListEdit, MapEdit};
use graph_core::{Result, Text};

use super::messages;
use super::packed::{self, Packed, digest, field, is_message, items, key_text, to_json, to_langchain};
use super::report::{Remarks, unusable};
use super::values::{Content, Form, Held, Part, Values, raw};

/// Goes before the names of an agent's other channels. Agents pass over the channels that have it.
pub(super) const SET_ASIDE: &str = "langgraph.";

/// How one graph's channels are converted.
pub(super) struct Converter<'a> {
    pub is_agent: bool,
    /// An agent's channels that keep their names, besides the usual ones.
    pub kept: &'a BTreeSet<String>,
    pub remarks: &'a mut Remarks,
}

impl Converter<'_> {
    /// Whether a channel is part of the state, and does not say what runs next.
    pub(super) fn is_state(&self, channel: &str) -> bool {
        let is_routing = ["branch:", "join:", "start:"].iter().any(|start| channel.starts_with(start));
        let is_own = channel.starts_with("__") && !["__root__", "__previous__", "__end__"].contains(&channel);
        !(is_routing || is_own || (self.is_agent && channel == "jump_to"))
    }

    /// A channel's whole value.
    pub(super) fn value(&mut self, channel: &str, value: &Packed<'_>, values: &Values) -> Result<Held> {
        let before = values.held.get(channel);
        let is_talk = self.is_conversation(channel, values);
        let form = match value {
            Packed::Array(list) if is_talk || (channel == "messages" && list.iter().any(is_message)) => {
                Form::Messages
            }
            Packed::Array(list) if !list.is_empty() && list.iter().all(is_message) => Form::Messages,
            Packed::Array(_) if self.is_agent && channel == "todos" => Form::Todos,
            Packed::Map(_) if self.is_agent && channel == "files" => Form::Files,
            _ => Form::Plain,
        };
        let known =
            before.filter(|held| held.form == form).map(|held| held.content.by_source()).unwrap_or_default();
        let mut part = |value: &Packed<'_>, place: usize| {
            let source = digest(value);
            match known.get(&source) {
                Some(part) => Ok(part.clone()),
                None => self.part(form, value, source, place),
            }
        };
        let content = match value {
            Packed::Array(list) => Content::List(
                list.iter().zip(0..).map(|(item, place)| part(item, place)).collect::<Result<_>>()?,
            ),
            Packed::Map(all) if !is_message(value) => {
                let parts: Vec<_> = all.iter().map(|(_, value)| part(value, 0)).collect::<Result<_>>()?;
                let mut map = BTreeMap::new();
                for ((key, _), part) in all.iter().zip(parts) {
                    map.insert(self.key(form, key)?, part);
                }
                Content::Map(map)
            }
            _ => Content::Whole(part(value, 0)?),
        };
        Ok(Held { name: self.name(channel), form, content })
    }

    /// Applies a write to a delta channel. Its reducer is not stored, so this goes by the write's form.
    pub(super) fn apply(&mut self, channel: &str, write: &Packed<'_>, values: &mut Values) -> Result<()> {
        if let Some(whole) = packed::overwrite(write)? {
            let held = self.value(channel, &whole, values)?;
            match whole {
                Packed::Nil => values.held.remove(channel),
                _ => values.held.insert(channel.to_owned(), Arc::new(held)),
            };
            return Ok(());
        }
        let is_null =
            |held: &Arc<Held>| matches!(&held.content, Content::Whole(part) if part.json.get() == "null");
        if values.held.get(channel).is_some_and(is_null) {
            values.held.remove(channel);
        }
        let form = self.form_of_write(channel, write, values);
        let empty = match (form, write) {
            (Form::Messages, _) | (_, Packed::Array(_)) => Content::List(Vec::new()),
            _ => Content::Map(BTreeMap::new()),
        };
        let fresh = Arc::new(Held { name: self.name(channel), form, content: empty });
        let held = Arc::make_mut(values.held.entry(channel.to_owned()).or_insert(fresh));
        held.form = form;
        match (&mut held.content, write) {
            (Content::List(parts), _) if form == Form::Messages => {
                for item in items(write) {
                    let place_of = |id: &str| parts.iter().rposition(|part| part.id() == Some(id));
                    match self.message_edit(item)? {
                        ListEdit::Put(message) => {
                            let place = message.id().and_then(place_of);
                            let part = identified(message, digest(item), parts.len())?;
                            match place {
                                Some(place) => parts[place] = part,
                                None => parts.push(part),
                            }
                        }
                        ListEdit::Remove(id) => drop(place_of(&id).map(|place| parts.remove(place))),
                        ListEdit::Clear => parts.clear(),
                    }
                }
            }
            (Content::List(parts), Packed::Array(added)) => {
                self.remarks.add(format!("the reducer of the delta channel `{channel}` was taken to append"));
                for item in added {
                    parts.push(self.part(form, item, digest(item), 0)?);
                }
            }
            (Content::Map(parts), Packed::Map(all)) => {
                if form != Form::Files {
                    self.remarks
                        .add(format!("the reducer of the delta channel `{channel}` was taken to merge"));
                }
                for (key, value) in all {
                    let key = self.key(form, key)?;
                    match value {
                        Packed::Nil => parts.remove(&key),
                        _ => parts.insert(key, self.part(form, value, digest(value), 0)?),
                    };
                }
            }
            _ => {
                return Err(unusable(format!(
                    "the value of its delta channel `{channel}` cannot be rebuilt without the channel's reducer"
                )));
            }
        }
        Ok(())
    }

    /// Adds an empty conversation if this write is about to start one. Listings find a thread's first prompt by it.
    pub(super) fn open_conversation(&self, channel: &str, write: &Packed<'_>, values: &mut Values) {
        if self.is_conversation(channel, values)
            || (channel == "messages" && items(write).iter().any(is_message))
        {
            let empty =
                Held { name: self.name(channel), form: Form::Messages, content: Content::List(Vec::new()) };
            values.held.entry(channel.to_owned()).or_insert(Arc::new(empty));
        }
    }

    /// A write that a Rust graph's reducer is to take.
    pub(super) fn write(&mut self, channel: &str, write: &Packed<'_>, values: &Values) -> Result<Write> {
        let name = self.name(channel);
        if let Some(whole) = packed::overwrite(write)? {
            return Ok(Write::stored(name, self.value(channel, &whole, values)?.content.to_json()?, true));
        }
        Ok(match (self.form_of_write(channel, write, values), write) {
            (Form::Messages, _) => {
                let edits: Vec<_> =
                    items(write).iter().map(|item| self.message_edit(item)).collect::<Result<_>>()?;
                Write::stored(name, raw(&edits)?, false)
            }
            (Form::Files, Packed::Map(all)) => {
                let mut edits = Vec::new();
                for (path, file) in all {
                    let path = Text::from(self.key(Form::Files, path)?);
                    edits.push(match file {
                        Packed::Nil => MapEdit::Remove(path),
                        _ => MapEdit::Put(path, self.file(file)?),
                    });
                }
                Write::stored(name, raw(&edits)?, false)
            }
            _ => Write::from_client(name, raw(&to_json(write, self.remarks)?)?),
        })
    }

    fn name(&self, channel: &str) -> Text {
        if !self.is_agent || ["messages", "files", "todos"].contains(&channel) || self.kept.contains(channel)
        {
            return channel.into();
        }
        format!("{SET_ASIDE}{channel}").into()
    }

    /// Whether the channel holds messages, even if they are given as plain data.
    fn is_conversation(&self, channel: &str, values: &Values) -> bool {
        channel == "messages"
            && (self.is_agent
                || values.deltas.contains(channel)
                || values.held.get(channel).is_some_and(|held| held.form == Form::Messages))
    }

    fn form_of_write(&self, channel: &str, write: &Packed<'_>, values: &Values) -> Form {
        let is_empty = |held: &&Arc<Held>| matches!(&held.content, Content::List(parts) if parts.is_empty());
        let has_role = |item: &Packed<'_>| is_message(item) || field(item, "role").is_some();
        match values.held.get(channel).filter(|held| !is_empty(held)) {
            Some(held) => held.form,
            None if self.is_conversation(channel, values) => Form::Messages,
            None if channel == "messages" && items(write).iter().any(has_role) => Form::Messages,
            None if matches!(write, Packed::Array(list) if list.first().is_some_and(is_message)) => {
                Form::Messages
            }
            None if self.is_agent && channel == "files" => Form::Files,
            None => Form::Plain,
        }
    }

    fn part(&mut self, form: Form, value: &Packed<'_>, source: u128, place: usize) -> Result<Arc<Part>> {
        match form {
            Form::Messages => match self.message_edit(value)? {
                ListEdit::Put(message) => identified(message, source, place),
                _ => Err(unusable("a list of messages has a removal among them")),
            },
            Form::Files => Part::new(&self.file(value)?, Some(source)),
            Form::Plain | Form::Todos => Part::new(&to_json(value, self.remarks)?, Some(source)),
        }
    }

    fn key(&mut self, form: Form, key: &Packed<'_>) -> Result<String> {
        let key = key_text(to_json(key, self.remarks)?);
        let path = if form == Form::Files { VirtualPath::new(&key).ok() } else { None };
        Ok(path.map_or(key, |path| path.as_str().to_owned()))
    }

    fn message_edit(&mut self, item: &Packed<'_>) -> Result<ListEdit<Message>> {
        Ok(messages::edit(to_langchain(item, self.remarks)?, self.remarks))
    }

    fn file(&mut self, file: &Packed<'_>) -> Result<FileData> {
        let json = to_json(file, self.remarks)?;
        Ok(FileData::from_deepagents(json.clone()).unwrap_or_else(|| {
            self.remarks.add("a file in a form that is not known has its JSON as its content");
            json.to_string().into()
        }))
    }
}

/// A list here needs an id for each message.
fn identified(message: Message, source: u128, place: usize) -> Result<Arc<Part>> {
    if message.id().is_some() {
        return Part::of_message(&message, Some(source));
    }
    let id = format!("imported-{place}-{:016x}", message.digest());
    Part::of_message(&message.with_id(id), None)
}
