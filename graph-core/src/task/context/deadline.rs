//! Deadlines, and questions that have one.

use std::fmt::Debug;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Context;
use crate::clock::{LAST_MS, now_ms};
use crate::{NodeResult, codec};

/// When a wait ends. A `Duration` converts into it, counted from when the wait begins, and so does a `SystemTime`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadline {
    millis: u64,
    is_from_now: bool,
}

impl Deadline {
    /// Rounded up, so that no wait is cut short.
    fn new(time: Duration, is_from_now: bool) -> Self {
        Self { millis: time.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX), is_from_now }
    }

    /// In milliseconds since 1970, for a wait that begins now.
    pub(super) fn to_ms(self) -> u64 {
        self.millis.saturating_add(if self.is_from_now { now_ms() } else { 0 }).min(LAST_MS)
    }
}

impl From<Duration> for Deadline {
    fn from(duration: Duration) -> Self {
        Self::new(duration, true)
    }
}

impl From<SystemTime> for Deadline {
    fn from(time: SystemTime) -> Self {
        Self::new(time.duration_since(UNIX_EPOCH).unwrap_or_default(), false)
    }
}

impl Context {
    /// As [`interrupt`](Context::interrupt), but if there is no answer by the deadline, the thread is
    /// [due](crate::Graph::run_due) and `default` is the answer. An answer that comes later is refused.
    ///
    /// The deadline is fixed when the question is first asked.
    pub fn interrupt_until<A: Debug + Serialize + DeserializeOwned>(
        &self,
        question: impl Serialize,
        deadline: impl Into<Deadline>,
        default: A,
    ) -> NodeResult<A> {
        self.with_deadline(deadline, default, || self.interrupt(question))
    }

    /// As [`interrupt_until`](Context::interrupt_until), for the question that `ask` asks in any other way.
    pub fn with_deadline<A: Debug + Serialize + DeserializeOwned>(
        &self,
        deadline: impl Into<Deadline>,
        default: A,
        ask: impl FnOnce() -> NodeResult<A>,
    ) -> NodeResult<A> {
        let (default, deadline_ms) = (codec::encode(&default)?, deadline.into().to_ms());
        let first = self.task.log().asked.len();
        let answer = ask();
        for asked in self.task.log().asked.iter_mut().skip(first) {
            let known = self.task.instance.session.question(&asked.id);
            let earlier =
                known.and_then(|known| known.asked.as_ref()).filter(|earlier| earlier.id == asked.id);
            // A default that was not accepted would otherwise wake the thread for ever.
            let has_refused_default = known.and_then(|known| known.answer.as_ref()).is_some_and(|answer| {
                earlier
                    .and_then(|earlier| earlier.default.as_ref())
                    .is_some_and(|it| it.get() == answer.get())
            });
            if !has_refused_default {
                asked.deadline_ms = earlier.and_then(|earlier| earlier.deadline_ms).or(Some(deadline_ms));
                asked.default = Some(default.clone());
            }
        }
        answer
    }
}
