//! What a client is told of a run that began before it came.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use graph_core::TaskId;
use graph_core::event::{EventKind, Token};
use serde::Deserialize;
use serde_json::Value;

use super::activity::Activity;
use crate::types::RunId;

/// A client creates a run and then connects, so this many of the run's latest events are kept for it.
const LATEST: usize = 256;
/// Limits on what is kept of earlier events. Together with the latest, they fit in a follower's backlog.
const MOST_KEPT: usize = 1024;
const MOST_TEXT_BYTES: usize = 2 << 20;
const MOST_CUSTOM_OF_A_TASK: usize = 16;
/// A message of this much text stays under the limit on a message, even if every character is escaped.
const MOST_JOINED_BYTES: usize = 64 << 10;

/// A run's latest events, and before those what its unfinished tasks have said. No checkpoint holds that yet, so a
/// client could not get the start of a long reply in any other way.
#[derive(Default)]
pub(crate) struct Recap {
    latest: VecDeque<(RunId, Activity)>,
    earlier: VecDeque<Kept>,
    text_bytes: usize,
    /// How many of the run's events are in neither list.
    forgotten: u64,
}

/// A custom event, or consecutive pieces of one text.
struct Kept {
    first: Activity,
    task: TaskId,
    /// `None` for a custom event.
    joined: Option<Joined>,
    events: u64,
}

struct Joined {
    is_reasoning: bool,
    item: Option<String>,
    text: String,
}

enum Said<'a> {
    Piece { is_reasoning: bool, item: Option<Cow<'a, str>>, text: Cow<'a, str> },
    Custom,
    Ended,
}

impl Recap {
    pub(crate) fn run(&self) -> Option<RunId> {
        self.latest.front().map(|(run, _)| *run)
    }

    pub(crate) fn push(&mut self, run: RunId, event: Activity) {
        if self.latest.len() == LATEST
            && let Some((_, oldest)) = self.latest.pop_front()
        {
            self.retire(&oldest);
        }
        self.latest.push_back((run, event));
    }

    /// Counts events that were lost on their way here.
    pub(crate) fn miss(&mut self, count: u64) {
        self.forgotten += count;
    }

    pub(crate) fn forgotten(&self) -> u64 {
        self.forgotten
    }

    /// Oldest first, in the form that waits for a follower.
    pub(crate) fn events(&self) -> impl Iterator<Item = Activity> {
        let earlier = self.earlier.iter().filter_map(|kept| match (kept.first.weighable()?, &kept.joined) {
            (Activity::SocketEvent(run, first), Some(joined)) => {
                Some(Activity::SocketEvent(run, Arc::new(first.with_text(&joined.text)?)))
            }
            (first, _) => Some(first),
        });
        earlier.chain(self.latest.iter().filter_map(|(_, event)| event.weighable()))
    }

    /// Deals with an event that is no longer among the latest.
    fn retire(&mut self, event: &Activity) {
        let Some((task, said)) = what_is_said(event) else {
            self.forgotten += 1;
            return;
        };
        let is_own = |kept: &Kept| kept.task == task;
        let joined = match said {
            Said::Ended => {
                while let Some(place) = self.earlier.iter().rposition(is_own) {
                    self.forget(place);
                }
                self.forgotten += 1;
                return;
            }
            Said::Custom => {
                let customs = self.earlier.iter().enumerate().rev();
                let mut customs = customs.filter(|(_, kept)| kept.joined.is_none() && is_own(kept));
                if let Some((oldest, _)) = customs.nth(MOST_CUSTOM_OF_A_TASK - 1) {
                    self.forget(oldest);
                }
                None
            }
            Said::Piece { is_reasoning, item, text } => {
                self.text_bytes += text.len();
                if let Some(last) = self.earlier.iter_mut().rfind(|kept| is_own(kept))
                    && let Some(joined) = &mut last.joined
                    && (joined.is_reasoning, joined.item.as_deref()) == (is_reasoning, item.as_deref())
                    && joined.text.len() + text.len() <= MOST_JOINED_BYTES
                {
                    joined.text.push_str(&text);
                    last.events += 1;
                    return self.trim();
                }
                Some(Joined { is_reasoning, item: item.map(Cow::into_owned), text: text.into_owned() })
            }
        };
        self.earlier.push_back(Kept { first: event.clone(), task, joined, events: 1 });
        self.trim();
    }

    fn trim(&mut self) {
        while self.earlier.len() > MOST_KEPT || self.text_bytes > MOST_TEXT_BYTES {
            self.forget(0);
        }
    }

    fn forget(&mut self, place: usize) {
        if let Some(kept) = self.earlier.remove(place) {
            self.forgotten += kept.events;
            self.text_bytes -= kept.joined.map_or(0, |joined| joined.text.len());
        }
    }
}

/// `None` for an event that is of no use to a latecomer.
fn what_is_said(activity: &Activity) -> Option<(TaskId, Said<'_>)> {
    #[derive(Deserialize)]
    struct Sent {
        #[serde(rename = "type")]
        kind: String,
        task: TaskId,
        #[serde(default)]
        item: Value,
        #[serde(default)]
        text: Value,
    }

    match activity {
        Activity::Event(_, event) => {
            let item = event.item.as_deref().map(Cow::Borrowed);
            let (task, said) = match &event.kind {
                EventKind::Token(task, token @ (Token::Text(text) | Token::Reasoning(text))) => {
                    let is_reasoning = matches!(token, Token::Reasoning(_));
                    (task, Said::Piece { is_reasoning, item, text: Cow::Borrowed(text.as_str()) })
                }
                EventKind::Custom(task, _) => (task, Said::Custom),
                EventKind::TaskEnded(task, _) => (task, Said::Ended),
                _ => return None,
            };
            Some((task.id.clone(), said))
        }
        Activity::SocketEvent(_, event) => {
            let Sent { kind, task, item, text } = serde_json::from_str(event.json()).ok()?;
            let owned = |value: Value| value.as_str().map(|text| Cow::Owned(text.to_owned()));
            let said = match kind.as_str() {
                "text" | "reasoning" => {
                    Said::Piece { is_reasoning: kind == "reasoning", item: owned(item), text: owned(text)? }
                }
                "task_started" => return None,
                "task_ended" => Said::Ended,
                _ => Said::Custom,
            };
            Some((task, said))
        }
        _ => None,
    }
}
