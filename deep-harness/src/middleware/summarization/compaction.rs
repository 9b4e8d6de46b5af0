//! One model call: making the request fit, and trying again if it did not.

use std::collections::BTreeMap;

use deep_models::{Message, ModelError, Role};
use graph_core::{Channels, Context, Effect, NodeError, NodeResult, Text, Update};
use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use super::arguments::TRUNCATED;
use super::draft::{Draft, SMALL};
use super::on_request::{COMPACT_CONVERSATION, REQUEST, Request};
use super::summarizer::{Summarizer, is_overflow};
use super::summary::{SUMMARY, Summary};
use super::window::{self, LEARNED};
use super::{MESSAGE_NOTE, Size, Summarization, SummarizationEvent, transcript};
use crate::ToolError;
use crate::agent::{ModelCall, ModelReply, NextModel, keeping_causes, record_wording};
use crate::backend::{FileData, Files, VirtualPath};
use crate::middleware::aside::is_users;
use crate::middleware::{Filesystem, PRIVATE_FILES};

pub(super) struct Compaction<'a> {
    settings: &'a Summarization,
    context: &'a Context,
    call: ModelCall,
    draft: Draft,
    /// Saved with the reply, so a call that fails changes nothing.
    update: Update<Channels>,
    learned: Option<BTreeMap<String, usize>>,
}

impl<'a> Compaction<'a> {
    pub(super) fn new(
        settings: &'a Summarization,
        call: ModelCall,
        added_tokens: usize,
        context: &'a Context,
    ) -> NodeResult<Self> {
        let window = match set_window(settings, &call) {
            None => window::found(&*call.model, &call.state)?,
            set => set,
        };
        if window.is_none() && settings.sizes().any(|size| matches!(size, Size::Fraction(_))) {
            return Err(NodeError::msg(format!(
                "summarization is set by a fraction, but the context window of `{}` is unknown; set the window",
                call.model.name()
            )));
        }
        let summary = call.state.get(&SUMMARY)?.as_ref();
        let draft =
            Draft::new(&call.request, added_tokens, summary, window, settings.arguments.least_tokens());
        Ok(Self { settings, context, call, draft, update: Update::new(), learned: None })
    }

    pub(super) async fn run(&mut self, next: &NextModel) -> NodeResult<ModelReply> {
        self.truncate_arguments().await?;
        let room = self.room();
        if self.is_triggered() || self.draft.estimate() > room || self.is_requested() {
            // The request may fit without a summary, and the next turn tries again.
            Box::pin(self.compact(room)).await?;
        }

        let mut retries = self.settings.overflow_retries;
        loop {
            self.call.request.messages = self.draft.messages.clone();
            let overflow = match next.run(self.call.clone()).await {
                Ok(mut reply) => {
                    if let Some(learned) = self.learned.take() {
                        self.write(Update::new().write(&LEARNED, learned));
                    }
                    if self.settings.has_tool {
                        self.allow_request(&reply.message)?;
                    }
                    reply.update = std::mem::take(&mut self.update).and(reply.update);
                    return Ok(reply);
                }
                Err(error) if retries > 0 && is_overflow(&error) => error,
                Err(error) => return Err(error),
            };
            self.learn_window(&overflow)?;
            let failure = Box::pin(self.compact_after_refusal()).await?;
            if self.draft.messages == self.call.request.messages {
                return Err(failure.unwrap_or(overflow));
            }
            retries -= 1;
        }
    }

    async fn truncate_arguments(&mut self) -> NodeResult<()> {
        let arguments = &self.settings.arguments;
        let done = arguments.repeat(&mut self.draft, self.call.state.get(&TRUNCATED)?.as_deref());
        self.draft.calibrate();
        let shortened = arguments.advance(&mut self.draft, done);
        if let Some(last) = shortened.last() {
            self.write(Update::new().write(&TRUNCATED, last.id().map(Text::from)));
            let event = SummarizationEvent::ArgumentsTruncated { messages: shortened.len() };
            Box::pin(self.context.emit(event)).await;
        }
        Ok(())
    }

    /// The largest estimate for the messages that leaves room for the reply.
    fn room(&self) -> usize {
        let Self { settings, call, draft, .. } = self;
        let Some((window, usable)) = draft.window.zip(Size::Fraction(settings.budget).tokens(draft.window))
        else {
            return usize::MAX;
        };
        let reply = match call.request.settings.max_output_tokens {
            Some(tokens) => tokens as usize,
            None => settings.reserved_output.max(window::reply_tokens(&*call.model, window)),
        };
        draft.room_within(usable.saturating_sub(reply))
    }

    /// A fallback's overflow says nothing of this call's model.
    fn learn_window(&mut self, overflow: &NodeError) -> NodeResult<()> {
        let name = self.call.model.name();
        let own = overflow.find::<ModelError>().filter(|error| error.model() == Some(name));
        if let Some(window) = own.and_then(ModelError::context_window)
            && set_window(self.settings, &self.call).is_none()
        {
            let mut learned = self.call.state.get(&LEARNED)?.clone();
            learned.insert(name.to_owned(), window);
            self.draft.window = Some(window);
            self.learned = Some(learned);
        }
        Ok(())
    }

    fn is_triggered(&self) -> bool {
        let reached = |size| self.draft.has_reached(size);
        match &self.settings.trigger {
            Some(trigger) => trigger.fires(&reached),
            None => reached(self.usual_trigger()),
        }
    }

    fn usual_trigger(&self) -> Size {
        Size::default_for(self.draft.window, 0.85, Size::Tokens(170_000))
    }

    fn is_requested(&self) -> bool {
        self.settings.has_tool && self.call.state.get(&REQUEST).is_ok_and(|request| *request == Request::Made)
    }

    /// Tells `compact_conversation`, if `reply` calls it, whether a summary is worth making.
    fn allow_request(&mut self, reply: &Message) -> NodeResult<()> {
        let mut request = Request::None;
        if reply.tool_calls().iter().any(|call| call.name() == COMPACT_CONVERSATION) {
            self.draft.messages.to_mut().push(reply.clone());
            let half_reached = |size: Size| self.draft.has_reached(size.half());
            // An agent that never summarizes by itself may still do so on request.
            let is_long = match self.settings.trigger.as_ref().filter(|trigger| !trigger.sizes().is_empty()) {
                Some(trigger) => trigger.fires(&half_reached),
                None => half_reached(self.usual_trigger()),
            };
            if is_long && self.choose_cut(self.room()) > self.draft.tail {
                request = Request::Allowed;
            }
        }
        if *self.call.state.get(&REQUEST)? != request {
            self.write(Update::new().write(&REQUEST, request));
        }
        Ok(())
    }

    /// Summarizes, and shortens results if the messages are still over `room`. Gives the summarizer's failure.
    async fn compact(&mut self, room: usize) -> NodeResult<Option<NodeError>> {
        let cut = self.choose_cut(room);
        if cut > self.draft.tail
            && let Err(error) = self.summarize(cut).await
        {
            // A pause, a fault of the run itself, or a budget's refusal.
            if ToolError::of(&error).is_none() || error.find::<crate::LimitError>().is_some() {
                return Err(error);
            }
            tracing::warn!(%error, "the conversation could not be summarized");
            self.context.emit(SummarizationEvent::SummaryFailed { error: error.to_string() }).await;
            return Ok(Some(error));
        }
        self.truncate_results(room).await?;
        Ok(None)
    }

    /// As `compact`. If that gains nothing, the run would fail, and only then is a user's message cut.
    async fn compact_after_refusal(&mut self) -> NodeResult<Option<NodeError>> {
        // The estimate may be off too, by an unknown amount.
        let room = self.room().min(self.draft.estimate() / 2);
        let failure = self.compact(room).await?;
        if failure.is_none() && self.draft.messages == self.call.request.messages && self.is_readable() {
            self.truncate_message(room).await?;
        }
        Ok(failure)
    }

    fn choose_cut(&self, room: usize) -> usize {
        let Self { draft, settings, .. } = self;
        let usual = Size::default_for(draft.window, 0.1, Size::Messages(6));
        let mut cut = draft.cut_keeping(match settings.keep.unwrap_or(usual) {
            // The messages are counted back from the call that asked, whose results have come since.
            Size::Messages(count) if self.is_requested() => {
                let results = draft.messages.iter().rev().take_while(|message| message.role() == Role::Tool);
                Size::Messages(count.saturating_add(results.count()))
            }
            keep => keep,
        });
        if let (None, Some(trigger)) = (settings.keep, &settings.trigger) {
            // Or a low trigger would find nothing to summarize.
            let reached = trigger.sizes().into_iter().filter(|size| draft.has_reached(*size));
            cut = reached.map(|size| draft.cut_keeping(size.half())).fold(cut, usize::max);
        }
        // Where what stays is nearly all of it, a summary would lose the user's own words for nothing.
        let len = draft.messages.len();
        let is_worth = |from, to| draft.estimate_of(from..to) >= draft.estimate_of(from..len) / 10;
        if settings.keep.is_none() && settings.trigger.is_none() && !is_worth(draft.tail, cut) {
            cut = draft.tail;
        }
        let later = draft.cut_within(room / 2).max(cut);
        if draft.estimate_of(cut..len) > room && is_worth(cut, later) { later } else { cut }
    }

    async fn summarize(&mut self, cut: usize) -> NodeResult<()> {
        let Self { settings, context, .. } = *self;
        let dropped = self.draft.originals_before(cut);
        let earlier = self.draft.summary.clone();
        let name = name_of(earlier.iter().map(Summary::message).chain(&dropped));
        let transcript = transcript::render(&dropped);

        let own_window = match &settings.model {
            Some(model) => model.context_window().or(window::found(&**model, &self.call.state)?),
            None => None,
        };
        let summarizer = Summarizer {
            model: settings.model.as_ref().unwrap_or(&self.call.model).clone(),
            window: own_window.or(self.draft.window),
            prompt: &settings.prompt,
            input_limit: settings.input_limit,
            piece_tokens: settings.piece_tokens,
            retry: settings.retry.clone().or_else(|| context.attached().last().cloned()).unwrap_or_default(),
        };
        record_wording(context, "the summarizer's prompt", &settings.prompt).await?;
        // Saved at once, so that it is not paid for again if the call after it fails.
        let scope = context.scoped(&name);
        let summarize = |_| summarizer.summarize(&scope, earlier.as_ref().map(Summary::text), &transcript);
        let text: String = scope.once(keeping_causes("summary".into()), summarize).await?;

        let before = earlier.iter().map(|earlier| format!("## before this\n{}\n\n", earlier.message.text()));
        let archive = self.save(&name, before.chain([transcript]).collect()).await?;
        let introduction = self.with_archive_note(&settings.introduction, archive.as_deref());
        let id_at = |index| self.draft.messages.get(index).and_then(Message::id).map(str::to_owned);
        let summary = Summary {
            text: text.as_str().into(),
            message: Message::user(format!("{introduction}\n\n<summary>\n{text}\n</summary>"))
                .with_id(format!("summary-{name}")),
            archive: archive.clone(),
            last_summarized: id_at(cut - 1),
            first_kept: id_at(cut),
        };
        self.write(Update::new().write(&SUMMARY, summary.clone()));

        let tokens_before = self.draft.tokens();
        self.draft.summarize(summary, cut);
        let (messages, tokens_after) = (dropped.len(), self.draft.tokens());
        context
            .emit(SummarizationEvent::Summarized {
                summary: text,
                messages,
                archive,
                tokens_before,
                tokens_after,
            })
            .await;
        Ok(())
    }

    /// Cuts the largest tool results to one size, with which the messages fit in `room` if they can.
    async fn truncate_results(&mut self, room: usize) -> NodeResult<()> {
        let draft = &self.draft;
        let large =
            draft.large().iter().filter_map(|index| Some((*index, draft.messages.get(*index)?.clone())));
        let results: Vec<_> = large.filter(|(_, message)| message.role() == Role::Tool).collect();
        let sizes = || results.iter().map(|(_, result)| result.token_estimate());
        let excess = draft.estimate().saturating_sub(room);
        let mut limit = sizes().max().unwrap_or(0);
        while limit > SMALL && sizes().map(|size| size.saturating_sub(limit)).sum::<usize>() < excess {
            limit = (limit * 3 / 4).max(SMALL);
        }

        let mut messages = 0;
        for (index, result) in results.iter().filter(|(_, result)| result.token_estimate() > limit) {
            let original = self.draft.original(*index).unwrap_or(result).clone();
            let text = original.text();
            if deep_models::estimate_tokens(&text) <= limit + SMALL / 2 {
                continue;
            }
            let path = self.save(&name_of([&original]), text.to_string()).await?;
            let note = format!("[{}]", self.with_archive_note(&self.settings.result_note, path.as_deref()));
            let shorter = result.clone().with_text(transcript::without_middle(&text, limit, &note));
            if shorter.token_estimate() < result.token_estimate() {
                self.draft.replace(*index, shorter);
                messages += 1;
            }
        }
        if messages > 0 {
            self.context.emit(SummarizationEvent::ResultsTruncated { messages }).await;
        }
        Ok(())
    }

    /// Cuts a user's message that is larger than all of `room`, and leaves most of that free.
    async fn truncate_message(&mut self, room: usize) -> NodeResult<()> {
        let is_too_large = |message: &Message| {
            is_users(message) && deep_models::estimate_tokens(&message.text()) > room.max(2 * SMALL)
        };
        let draft = &self.draft;
        let found = draft.large().iter().rfind(|index| draft.messages.get(**index).is_some_and(is_too_large));
        let Some((index, original)) = found.and_then(|index| Some((*index, draft.original(*index)?.clone())))
        else {
            return Ok(());
        };
        let text = original.text().into_owned();
        let path = self.save(&name_of([&original]), text.clone()).await?;
        let note = format!("[{}]", self.with_archive_note(MESSAGE_NOTE, path.as_deref()));
        let shorter = transcript::without_middle(&text, (room / 4).max(SMALL), &note);
        self.draft.replace(index, original.with_text(shorter));
        self.context.emit(json!({ "type": "message_evicted", "path": path })).await;
        Ok(())
    }

    /// Whether the model can read the archive.
    fn is_readable(&self) -> bool {
        Filesystem::of(self.context).is_some_and(|files| files.can_read_back(self.context))
    }

    /// Puts `text` in the archive and gives its path. The state has the text too, so a failure only warns.
    async fn save(&mut self, name: &str, text: String) -> NodeResult<Option<String>> {
        let Self { settings, context, .. } = *self;
        let is_readable = self.is_readable();
        if !is_readable && settings.backend.is_none() {
            return Ok(None);
        }
        let (state, path) =
            (&self.call.state, VirtualPath::new(&settings.folder)?.join(&format!("{name}.md"))?);
        let write = |_| async {
            let (mut written, mut update) = (Ok(()), Update::new());
            if let Some(backend) = &settings.backend {
                let files = Files::new(backend.clone(), context, state);
                (written, update) = (files.write(&path, &text).await, files.into_update());
            }
            // A result that does not fit comes here again at each turn.
            if is_readable && !state.get(&PRIVATE_FILES)?.contains_key(path.as_str()) {
                update = update.write(&PRIVATE_FILES, [(path.as_str(), FileData::from(&*text))]);
            }
            Ok((written, context.save_update(&update)?))
        };
        let (written, update) = context.record(Effect::new("archive").request(&path), write).await?;
        self.write(context.load_update(&update)?);
        let written = written.inspect_err(|error| tracing::warn!(%error, "the archive could not be written"));
        Ok((is_readable || written.is_ok()).then(|| path.to_string()))
    }

    fn with_archive_note(&self, text: &str, path: Option<&str>) -> String {
        match path {
            Some(path) => format!("{text} {}", self.settings.archive_note.replace("{path}", path)),
            None => text.to_owned(),
        }
    }

    fn write(&mut self, update: Update<Channels>) {
        self.update = std::mem::take(&mut self.update).and(update);
    }
}

fn set_window(settings: &Summarization, call: &ModelCall) -> Option<usize> {
    settings.window.or_else(|| call.model.context_window()).or(settings.default_window)
}

/// A name that follows from the content, so forks never overwrite each other's files and a retry adds none.
fn name_of<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    let mut hasher = Xxh3::new();
    messages.into_iter().for_each(|message| hasher.update(&message.digest().to_le_bytes()));
    format!("{:016x}", hasher.digest())
}
