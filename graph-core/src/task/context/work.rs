//! One try of journalled work, from its start to its entry.

use tokio::time::Instant;

use super::TaskRef;
use super::effect::Traits;
use crate::codec::Json;
use crate::record::{Ending, JournalEntry, Tally};
use crate::{Error, ErrorKind, Result};

/// A try that does not succeed leaves an entry too, even if it is dropped: the task may go on, and a replay must
/// then go the same way.
pub(crate) struct Work<'a> {
    task: &'a TaskRef,
    pub key: String,
    pub request: Option<String>,
    pub traits: Traits<'a>,
    pub inner: Tally,
    /// Set while it is under way in a run that is being saved.
    started: Option<Instant>,
}

impl<'a> Work<'a> {
    fn new(task: &'a TaskRef, key: String, request: Option<String>, traits: Traits<'a>) -> Self {
        Self { task, key, request, traits, inner: Tally::new(), started: None }
    }

    /// The next occurrence of `counted`, which is a scope and a name.
    pub(super) fn next(
        task: &'a TaskRef,
        counted: &str,
        request: Option<String>,
        traits: Traits<'a>,
    ) -> Self {
        let occurrence = task.log().occurrence(counted);
        Self::new(task, format!("{counted}:{occurrence}"), request, traits)
    }

    /// Takes back an occurrence that came to nothing, so that the next try stands in its place.
    pub(super) fn retract(&self) {
        if let Some((counted, Ok(occurrence))) =
            self.key.rsplit_once(':').map(|(name, at)| (name, at.parse()))
        {
            self.task.log().retract(counted, occurrence);
        }
    }

    /// One try of work that uses no context.
    pub(super) async fn attempt<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.start();
        let result = work.await;
        self.end(result.as_ref().err());
        result.inspect_err(|_| self.retract())
    }

    /// The run of the nested graph with this label.
    pub(crate) fn nested(task: &'a TaskRef, label: &str) -> Self {
        Self::new(task, format!("/{label}"), None, Traits::default())
    }

    pub(crate) fn start(&mut self) {
        self.started = self.task.instance.session.recorder.as_ref().map(|_| Instant::now());
    }

    /// A pause is no failure: the work is tried again, and that try counts.
    pub(crate) fn end(&mut self, error: Option<&Error>) {
        let failure = self.started.take().and(error).filter(|error| error.kind() != ErrorKind::Suspended);
        if let Some(error) = failure {
            self.note(Ending::Failed, self.traits.save_error(error));
        }
    }

    pub(super) fn entry(&self, ending: Ending, result: Json) -> JournalEntry {
        let (key, request, inner) = (self.key.clone(), self.request.clone(), self.inner.clone());
        let (detail, documents) =
            match self.task.instance.session.recorder.as_ref().zip(self.traits.describer) {
                Some((recorder, describer)) => {
                    let description = describer.describe();
                    (description.detail, recorder.keep_documents(description.documents))
                }
                None => Default::default(),
            };
        JournalEntry { key, request, ending, result, packed: false, run: None, inner, detail, documents }
    }

    fn note(&self, ending: Ending, result: serde_json::Result<Json>) {
        let entry = result.map(|result| self.entry(ending, result));
        self.task.log().recorded.extend(entry);
    }
}

impl Drop for Work<'_> {
    fn drop(&mut self) {
        let Some(started) = self.started else { return };
        if std::thread::panicking() {
            // A describer that panicked too would abort the process.
            self.traits.describer = None;
            return self.end(Some(&Error::new(ErrorKind::Panic, "panicked")));
        }
        self.note(Ending::CutOff, serde_json::value::to_raw_value(&(started.elapsed().as_millis() as u64)));
    }
}
