//! A request while it is being fitted into the window: its messages, and how large it is.

use std::sync::OnceLock;

use deep_models::{ChatRequest, Conversation, Message, Role, ToolSpec, estimate_tokens};

use super::Size;
use super::summary::{Summary, opening_len};

/// No result is cut to fewer tokens, so no smaller message needs a second look unless arguments are cut shorter.
pub(super) const SMALL: usize = 250;

pub(super) struct Draft {
    /// What the request came with.
    history: Conversation,
    /// What will be sent: the opening system messages, the summary, and the history's tail.
    pub messages: Conversation,
    pub summary: Option<Summary>,
    pub window: Option<usize>,
    /// Where the tail starts in `messages`.
    pub tail: usize,
    large: OnceLock<Vec<usize>>,
    large_from: usize,
    /// Estimates for the system prompt with the tools and what inner middleware adds, and for the messages.
    fixed: usize,
    estimate: usize,
    /// The provider's tokens for each estimated one.
    scale: f64,
    /// Reported tokens that the scale does not explain, such as text that inner middleware adds unannounced.
    unseen: usize,
}

impl Draft {
    pub(super) fn new(
        request: &ChatRequest,
        added_tokens: usize,
        summary: Option<&Summary>,
        window: Option<usize>,
        large_from: usize,
    ) -> Self {
        let history = &request.messages;
        let tools: usize = request.tools.iter().map(ToolSpec::token_estimate).sum();
        let mut draft = Self {
            history: history.clone(),
            messages: history.clone(),
            summary: None,
            window,
            tail: opening_len(history),
            large: OnceLock::new(),
            large_from: large_from.min(SMALL),
            fixed: tools + added_tokens + request.system.as_deref().map_or(0, estimate_tokens),
            estimate: 0,
            scale: 1.0,
            unseen: 0,
        };
        match summary.and_then(|summary| Some((summary, summary.cut(history)?))) {
            Some((summary, cut)) => {
                draft.apply(summary.clone(), summary.before(history, cut), history.len() - cut)
            }
            None => draft.measure(),
        }
        draft
    }

    /// Puts `summary` in the place of what is before `cut`.
    pub(super) fn summarize(&mut self, summary: Summary, cut: usize) {
        let messages = summary.before(&self.messages, cut);
        self.apply(summary, messages, self.messages.len() - cut);
    }

    fn apply(&mut self, summary: Summary, messages: Vec<Message>, kept: usize) {
        self.tail = messages.len() - kept;
        self.messages = messages.into();
        self.summary = Some(summary);
        self.measure();
    }

    fn measure(&mut self) {
        (self.estimate, self.large) = (self.messages.totals().token_estimate(), OnceLock::new());
    }

    /// Where the tail's messages of at least `large_from` tokens are. Most turns never ask.
    pub(super) fn large(&self) -> &[usize] {
        self.large.get_or_init(|| {
            let tail = self.messages.iter().enumerate().skip(self.tail);
            tail.filter(|(_, message)| message.token_estimate() >= self.large_from)
                .map(|(index, _)| index)
                .collect()
        })
    }

    /// Corrects the estimate by what the provider reported for the last request. A summary is saved with the
    /// reply that follows it, so that request was these messages, up to the last reply.
    pub(super) fn calibrate(&mut self) {
        let Some(last) = self.messages.iter().rposition(|message| message.role() == Role::Assistant) else {
            return;
        };
        let reported = self.messages.get(last).and_then(Message::usage).map_or(0, |usage| usage.input_tokens);
        let estimated = (self.fixed + self.estimate - self.estimate_of(last..self.messages.len())).max(1);
        let ratio = reported as f64 / estimated as f64;
        // Some servers report nothing, or only what they did not have cached.
        if ratio >= 0.4 {
            self.scale = ratio.min(2.0);
            self.unseen = (reported as f64 - estimated as f64 * self.scale) as usize;
        }
    }

    pub(super) fn replace(&mut self, index: usize, message: Message) {
        if let Some(place) = self.messages.to_mut().get_mut(index) {
            self.estimate = self.estimate - place.token_estimate() + message.token_estimate();
            *place = message;
        }
    }

    /// The whole request's size.
    pub(super) fn tokens(&self) -> usize {
        self.unseen.saturating_add(((self.fixed + self.estimate) as f64 * self.scale).round() as usize)
    }

    /// The messages' size, as estimated.
    pub(super) fn estimate(&self) -> usize {
        self.estimate
    }

    pub(super) fn estimate_of(&self, range: std::ops::Range<usize>) -> usize {
        self.messages.iter().skip(range.start).take(range.len()).map(Message::token_estimate).sum()
    }

    /// The largest estimate for the messages with which the request stays within `budget`.
    pub(super) fn room_within(&self, budget: usize) -> usize {
        ((budget.saturating_sub(self.unseen) as f64 / self.scale) as usize).saturating_sub(self.fixed)
    }

    pub(super) fn has_reached(&self, size: Size) -> bool {
        match size {
            Size::Messages(count) => self.messages.len() >= count,
            _ => size.tokens(self.window).is_some_and(|tokens| self.tokens() >= tokens),
        }
    }

    /// Where the newest `keep` of the tail starts. At least one message is kept, and no result without its call.
    pub(super) fn cut_keeping(&self, keep: Size) -> usize {
        match keep {
            Size::Messages(count) => self.cut_before(self.messages.len().saturating_sub(count)),
            _ => {
                self.cut_within((keep.tokens(self.window).unwrap_or(usize::MAX) as f64 / self.scale) as usize)
            }
        }
    }

    /// As `cut_keeping`, for an estimate. A turn that fits only in part is not kept, unless it is the last.
    pub(super) fn cut_within(&self, estimate: usize) -> usize {
        let (mut cut, mut kept) = (self.messages.len(), 0);
        for (index, message) in self.messages.iter().enumerate().rev() {
            kept += message.token_estimate();
            if kept > estimate {
                break;
            }
            if message.role() != Role::Tool {
                cut = index;
            }
        }
        self.cut_before(cut)
    }

    fn cut_before(&self, index: usize) -> usize {
        let mut up_to = self.messages.iter().take(index + 1);
        up_to.rposition(|message| message.role() != Role::Tool).unwrap_or(0).max(self.tail)
    }

    /// A message of the tail, as the history has it.
    pub(super) fn original(&self, index: usize) -> Option<&Message> {
        self.history.iter().nth_back(self.messages.len() - 1 - index)
    }

    pub(super) fn originals_before(&self, cut: usize) -> Vec<Message> {
        (self.tail..cut).filter_map(|index| self.original(index)).cloned().collect()
    }
}
