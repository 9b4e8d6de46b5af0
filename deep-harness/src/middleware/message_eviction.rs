//! Moving a user's message to a private file when it would crowd the model's window.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use deep_models::{Conversation, Message, MessageSource, Role, Totals, estimate_tokens};
use graph_core::reducer::KeepLast;
use graph_core::{Channel, ChannelSpec, Context, NodeResult, Update};
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::{Filesystem, HISTORY_FOLDER, ModelCall, ModelReply, NextModel, PRIVATE_FILES, Setup};
use crate::backend::FileData;
use crate::{Middleware, Placeholders};

const NOTE: &str = "[This message is too large to show, so all of it was saved to {path}. Read the parts that you \
need with read_file. Its start and end follow.]";
const GAP: &str = "[The middle of this message is only in that file.]";
/// How much of each end the model sees, which is where people put their request.
const END_BYTES: usize = 2000;

/// So that a turn reads only what is new. It follows from the messages alone, so it need not be saved.
const PROGRESS: Channel<KeepLast<Progress>> = Channel::new("message_eviction").cache();

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Progress {
    /// How many messages were read, and their totals as they were and as they are sent.
    #[serde(skip)]
    len: usize,
    #[serde(skip)]
    read: Totals,
    #[serde(skip)]
    sent: Totals,
    /// What is sent in the place of the message at each index.
    #[serde(skip)]
    notices: Arc<BTreeMap<usize, Message>>,
}

/// Sends the model only the ends of a very large user message, with the path of one of the [`PRIVATE_FILES`] that has
/// all its text. The state keeps the message. The agent needs [`Filesystem`]'s `read_file`.
///
/// ```
/// let eviction = deep_harness::middleware::MessageEviction::new().with_max_tokens(30_000);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct MessageEviction {
    max_tokens: usize,
    note: String,
}

impl MessageEviction {
    /// With the defaults.
    pub fn new() -> Self {
        Self { max_tokens: 50_000, note: NOTE.to_owned() }
    }

    /// A message whose text has more estimated tokens is moved. The default is 50,000.
    pub fn with_max_tokens(self, max_tokens: usize) -> Self {
        Self { max_tokens, ..self }
    }

    /// Replaces the text before the message's ends. `{path}` stands for the file.
    pub fn with_note(self, note: impl Into<String>) -> Self {
        Self { note: note.into(), ..self }
    }

    /// The file for a message that is too large, and what is sent in the message's place.
    fn evict(&self, message: &Message) -> Option<(String, Message)> {
        if message.role() != Role::User || message.token_estimate() <= self.max_tokens {
            return None;
        }
        let text = message.text();
        if estimate_tokens(&text) <= self.max_tokens {
            return None;
        }
        // A name that follows from the content, so forks never overwrite each other's files.
        let path = format!("{HISTORY_FOLDER}/{:016x}.md", xxh3_64(text.as_bytes()));
        let each = END_BYTES.min(text.len() / 8);
        let (start, end) =
            (&text[..text.floor_char_boundary(each)], &text[text.ceil_char_boundary(text.len() - each)..]);
        let notice = format!("{}\n\n{start}\n{GAP}\n{end}", self.note.replace("{path}", &path));
        Some((path, message.clone().with_text(notice)))
    }
}

impl Default for MessageEviction {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Middleware for MessageEviction {
    fn name(&self) -> &str {
        "message_eviction"
    }

    fn channels(&self) -> Vec<ChannelSpec> {
        vec![PROGRESS.spec()]
    }

    fn is_inherited(&self) -> bool {
        true
    }

    fn setup(&self, setup: &mut Setup) {
        setup.require_tool("read_file");
        if self.max_tokens == 0 {
            setup.mistake("message eviction would move every message; give a limit above 0");
        }
        let gap = Finder::new(GAP);
        setup.attach(Placeholders::of_shortening(move |text, _| {
            gap.find_iter(text.as_bytes()).map(|_| GAP.to_owned()).collect()
        }));
    }

    async fn wrap_model_call(
        &self,
        mut call: ModelCall,
        context: &Context,
        next: NextModel,
    ) -> NodeResult<ModelReply> {
        let (original, totals) = (call.request.messages.clone(), call.request.messages.totals());
        let is_readable = || Filesystem::of(context).is_some_and(|files| files.can_read_back(context));
        if totals.token_estimate() <= self.max_tokens || !is_readable() {
            return next.run(call).await;
        }
        let mut progress = call.state.get(&PROGRESS)?.clone();
        progress.read.extend(original.iter().skip(progress.len));
        if progress.read.digest() != totals.digest() {
            progress = Progress::default();
        }
        let mut files = BTreeMap::new();
        for (index, message) in original.iter().enumerate().skip(progress.len) {
            let Some((path, notice)) = self.evict(message) else {
                progress.sent.extend([message]);
                continue;
            };
            progress.sent.extend([&notice]);
            Arc::make_mut(&mut progress.notices).insert(index, notice);
            if !call.state.get(&PRIVATE_FILES)?.contains_key(path.as_str()) {
                files.insert(path, FileData::from(&*message.text()));
            }
        }
        (progress.len, progress.read) = (original.len(), totals);

        let (mut update, has_new_files) = (Update::new(), !files.is_empty());
        for (path, data) in files {
            context.emit(json!({ "type": "message_evicted", "path": path })).await;
            update = update.write(&PRIVATE_FILES, [(path.as_str(), data)]);
        }
        if has_new_files {
            // The tool selector offers `read_file` once there is a file to read.
            call.state = context.preview(call.state, &mut update)?;
        }
        if !progress.notices.is_empty() {
            let view = View { original, progress: progress.clone() };
            call.request.messages = Conversation::from_source(Arc::new(view));
        }
        Ok(next.run(call).await?.with_update(update.write(&PROGRESS, progress)))
    }
}

struct View {
    original: Conversation,
    progress: Progress,
}

impl MessageSource for View {
    fn len(&self) -> usize {
        self.original.len()
    }

    fn get(&self, index: usize) -> Option<&Message> {
        self.progress.notices.get(&index).or_else(|| self.original.get(index))
    }

    fn totals(&self) -> Option<Totals> {
        Some(self.progress.sent.clone())
    }
}
