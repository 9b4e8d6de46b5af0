//! What a server does at set times: starting crons' runs, delivering webhooks and expiring threads.
//!
//! Each step is safe to cut off and to repeat, in any replica. A single server with an empty agenda reads nothing.

mod cron;
mod delivery;
mod expiry;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use graph_core::storage::now_ms;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::app::{App, Shared};
use crate::records::{Appointment, Chore, Records};
use crate::reply::Reply;

/// How many appointments of one agenda are handled at once.
const AT_ONCE: usize = 32;
const PAGE: usize = 4 * AT_ONCE;
/// The least time between two looks behind the lanes that have their share, since each reads all that those have waiting.
const LOOK_BEHIND: Duration = Duration::from_millis(250);
/// How long it can take a replica to notice what one that has died was to do.
const POLL: Duration = Duration::from_secs(10);
/// The longest sleep before an appointment. The clock can be set meanwhile, or the machine suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// The pause after a failure.
const RETRY: Duration = Duration::from_secs(5);

/// When to look at a record again, if ever.
type Next = Reply<Option<u64>>;

/// They end when `stop` is cancelled.
pub(crate) fn start(app: &App, is_pooled: bool, stop: &CancellationToken) {
    for chore in Chore::ALL {
        let work = keep_agenda(Arc::downgrade(app), app.records.clone(), chore, is_pooled);
        tokio::spawn(stop.clone().run_until_cancelled_owned(work));
    }
    if let Some(ttl) = app.thread_ttl {
        tokio::spawn(stop.clone().run_until_cancelled_owned(expiry::sweep(Arc::downgrade(app), ttl)));
    }
}

/// The lane of each appointment that is being handled, by its record's id.
#[derive(Default)]
struct InHand(HashMap<String, Option<String>>);

impl InHand {
    /// A lane gets a place only while it has fewer than are free, so that slow ones leave room for the others.
    fn has_room(&self, lane: Option<&String>) -> bool {
        let held = self.0.values().filter(|held| held.is_some() && held.as_ref() == lane).count();
        held + self.0.len() < AT_ONCE
    }

    fn full_lanes(&self) -> Vec<String> {
        let mut full: Vec<_> =
            self.0.values().flatten().filter(|&lane| !self.has_room(Some(lane))).cloned().collect();
        full.sort_unstable();
        full.dedup();
        full
    }
}

async fn keep_agenda(app: Weak<Shared>, records: Records, chore: Chore, is_pooled: bool) {
    let (mut in_hand, mut tasks, mut was_failing) = (InHand::default(), JoinSet::new(), false);
    let (mut skipped, mut next_look) = (Vec::<String>::new(), Instant::now());
    loop {
        let (agenda, now) = (records.agenda(chore, &skipped, PAGE).await, now_ms());
        if let (Err(error), false) = (&agenda, was_failing) {
            tracing::warn!(?chore, %error, "the agenda cannot be read");
        }
        was_failing = agenda.is_err();
        let mut pause = if was_failing { Some(RETRY) } else { is_pooled.then_some(POLL) };
        let agenda = agenda.unwrap_or_default();
        let has_more_due = agenda.get(PAGE - 1).is_some_and(|last| last.at_ms <= now);
        for appointment in agenda {
            if appointment.at_ms > now {
                pause =
                    Some(pause.unwrap_or(LONGEST_SLEEP).min(Duration::from_millis(appointment.at_ms - now)));
                break;
            }
            let Some(app) = app.upgrade() else { return };
            if in_hand.has_room(appointment.lane.as_ref()) && !in_hand.0.contains_key(&appointment.id) {
                in_hand.0.insert(appointment.id.clone(), appointment.lane.clone());
                tasks.spawn(keep(app, chore, appointment, is_pooled));
            }
        }
        let full = in_hand.full_lanes();
        if has_more_due && in_hand.has_room(None) && full != skipped {
            if !skipped.is_empty() || next_look <= Instant::now() {
                (skipped, next_look) = (full, Instant::now() + LOOK_BEHIND);
                continue;
            }
            pause = Some(LOOK_BEHIND);
        }
        skipped.clear();
        tokio::select! {
            () = records.news(chore).notified() => {}
            () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            Some(Ok(id)) = tasks.join_next() => { in_hand.0.remove(&id); }
        }
        while let Some(Ok(id)) = tasks.try_join_next() {
            in_hand.0.remove(&id);
        }
    }
}

/// Gives the id of the appointment's record.
async fn keep(app: App, chore: Chore, appointment: Appointment, is_pooled: bool) -> String {
    let id = &appointment.id;
    let work = match chore {
        Chore::Cron => cron::start_run(&app, id, is_pooled).boxed(),
        Chore::Delivery => delivery::deliver(&app, id, is_pooled).boxed(),
        Chore::Expiry => expiry::expire(&app, id.as_str().into()).boxed(),
    };
    let next = match AssertUnwindSafe(work).catch_unwind().await {
        Ok(Ok(next)) => next,
        failed => {
            let why = failed.ok().and_then(Result::err).map_or_else(|| "it panicked".into(), |it| it.detail);
            tracing::warn!(?chore, id = id.as_str(), why, "a chore failed, and is tried again");
            Some(from_now(RETRY))
        }
    };
    if let Err(error) = app.records.postpone(chore, &appointment, next).await {
        tracing::warn!(?chore, %error, "the agenda cannot be written");
        drop(app);
        sleep(RETRY).await;
    }
    appointment.id
}

fn from_now(time: Duration) -> u64 {
    now_ms().saturating_add(u64::try_from(time.as_millis()).unwrap_or(u64::MAX))
}
