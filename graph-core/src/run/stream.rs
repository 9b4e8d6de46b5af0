use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use futures::{Stream, StreamExt};
use tokio::sync::mpsc;

use super::Outcome;
use crate::Result;
use crate::event::Event;

/// A running graph's events. Read them with [`next`](RunStream::next), then take the
/// [`outcome`](RunStream::outcome), which is where an error shows.
///
/// The reader drives the run, so a slow one holds the run back and nothing piles up.
///
/// ```
/// # use graph_core::*;
/// # use graph_core::event::{EventKind, Modes};
/// # #[derive(Clone, Default, State)] struct Job { done: bool }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// # let graph = StateGraph::<Job>::new().node("work", |_, _| async { Ok(()) }).edge(START, "work").compile()?;
/// let mut run = graph.run(Job::update()).stream(Modes::UPDATES | Modes::CUSTOM);
/// while let Some(event) = run.next().await {
///     if let EventKind::Update(task, written) = event.kind {
///         println!("{} wrote {written:?}", task.node);
///     }
/// }
/// let outcome = run.outcome().await?;
/// # Ok(()) }
/// ```
#[must_use = "a run goes on only while its stream is read"]
pub struct RunStream<S> {
    run: Phase<S>,
    events: mpsc::Receiver<Event>,
}

enum Phase<S> {
    Running(BoxFuture<'static, Result<Outcome<S>>>),
    Ended(Box<Result<Outcome<S>>>),
}

impl<S> RunStream<S> {
    pub(super) fn new(run: BoxFuture<'static, Result<Outcome<S>>>, events: mpsc::Receiver<Event>) -> Self {
        Self { run: Phase::Running(run), events }
    }

    /// The next event, or `None` once the run has ended.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// Lets the run end, dropping the events that were not read, and gives its result.
    pub async fn outcome(self) -> Result<Outcome<S>> {
        drop(self.events);
        match self.run {
            Phase::Running(run) => run.await,
            Phase::Ended(result) => *result,
        }
    }
}

impl<S> Stream for RunStream<S> {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = self.get_mut();
        if let Phase::Running(run) = &mut this.run
            && let Poll::Ready(result) = run.as_mut().poll(context)
        {
            this.run = Phase::Ended(Box::new(result));
            // A context that a node leaked could keep the channel open for ever.
            this.events.close();
        }
        match this.events.poll_recv(context) {
            Poll::Ready(None) if matches!(this.run, Phase::Running(_)) => Poll::Pending,
            // Nodes that never wait use up tokio's budget, and the channel then hides what it has.
            Poll::Pending => this.events.try_recv().map_or(Poll::Pending, |event| Poll::Ready(Some(event))),
            polled => polled,
        }
    }
}
