//! Doing a job in this process. Nothing else in the server runs a graph.

use std::time::{Duration, Instant};

use graph_core::event::{Event, Modes};
use graph_core::wire::JsonThread;
use graph_core::{Cancel, Drain, ErrorKind, OnBusy, Result, Status, ThreadRecord};

use crate::stream::EventEncoder;
use crate::types::{Finish, Job, Output, StateJson, Success};

const YIELD_AFTER: Duration = Duration::from_millis(2);

/// A follower can come at any time, so these are built whatever the run streams. None of them copies a value.
fn followed_modes() -> Modes {
    Modes::TASKS | Modes::UPDATES | Modes::CHECKPOINTS | Modes::TOKENS | Modes::CUSTOM
}

/// One attempt at a job.
pub(super) struct Attempt<'a> {
    pub job: Job,
    pub has_begun: bool,
    pub encoder: &'a mut EventEncoder,
    pub drain: &'a Drain,
}

impl Attempt<'_> {
    /// Gives each event to the encoder and then to `report`, which must not wait. It is cancelled once `stopped` is.
    pub(super) async fn run(
        self,
        thread: JsonThread,
        stopped: impl Future<Output = ()>,
        report: impl FnMut(Event),
    ) -> Result<Finish> {
        let cancel = Cancel::new();
        let cancelling = async {
            stopped.await;
            cancel.cancel();
            std::future::pending().await
        };
        tokio::select! {
            finish = self.drive(thread, &cancel, report) => finish,
            never = cancelling => never,
        }
    }

    async fn drive(
        self,
        thread: JsonThread,
        cancel: &Cancel,
        mut report: impl FnMut(Event),
    ) -> Result<Finish> {
        let Job { info, terms, start, .. } = self.job;
        // Input that no checkpoint holds would be lost to the next process, so such a run goes on while it can.
        let can_drain = !start.has_unsaved_writes();
        let mut run = if self.has_begun { thread.recover(start) } else { thread.run(start) }
            .id(info.run_id)
            .thread_metadata("graph_id", terms.graph)
            .thread_metadata("assistant_id", info.assistant_id)
            .provide(terms.config)
            .on_busy(OnBusy::Wait)
            .cancel_on(cancel);
        if let Some(caller) = terms.caller {
            run = run.provide(*caller);
        }
        // The engine refuses the run if the thread has been deleted meanwhile, and another user has taken its id.
        if let Some(owner) = info.owner {
            run = run.thread_metadata(ThreadRecord::OWNER, owner);
        }
        if can_drain {
            run = run.drain_on(self.drain);
        }
        if let Some(steps) = terms.recursion_limit {
            run = run.recursion_limit(steps);
        }
        if let Some(tasks) = terms.concurrency {
            run = run.max_concurrency(tasks);
        }
        if terms.saves_in_background {
            run = run.save_in_background();
        }
        if terms.saves_only_at_exit {
            run = run.save_only_at_exit();
        }
        let mut events = run.stream(followed_modes() | self.encoder.modes());
        while let Some(event) = events.next().await {
            let started = Instant::now();
            self.encoder.tell(&event);
            report(event);
            // A step can have several large events, and requests such as a health check wait behind them.
            if started.elapsed() > YIELD_AFTER {
                tokio::task::yield_now().await;
            }
        }
        match events.outcome().await {
            Ok(outcome) => Ok(Finish::Succeeded(Success {
                is_paused: outcome.status != Status::Done,
                interrupts: outcome.interrupts,
                waits: outcome.waits,
                output: Output::Live(StateJson::Lazy(outcome.state.into())),
                checkpoint: outcome.checkpoint,
            })),
            Err(error) if matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::Drained) => {
                Ok(Finish::Cancelled)
            }
            Err(error) if error.kind() == ErrorKind::NotDue && error.node().is_none() => Ok(Finish::NotDue),
            Err(error) => Err(error),
        }
    }
}
