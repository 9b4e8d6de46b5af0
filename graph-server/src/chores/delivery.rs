//! Delivering a run's webhook, at least once.

use std::time::Duration;

use graph_core::storage::now_ms;
use graph_core::store::Expect;
use tokio::time::timeout;

use super::{Next, from_now};
use crate::app::App;
use crate::types::End;
use crate::webhooks::{TIMEOUT, Undelivered};

/// The seconds between one attempt and the next. Together they are about a day.
const PAUSES: [u64; 10] = [1, 5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600];
const ENDING: Duration = Duration::from_secs(2);

pub(super) async fn deliver(app: &App, id: &str, is_pooled: bool) -> Next {
    let records = &app.records;
    let Some((mut delivery, item)) = records.delivery(id).await? else { return Ok(None) };
    if delivery.due_ms > now_ms() {
        return Ok(Some(delivery.due_ms));
    }
    // It is saved before the run's end is. A receiver must find the run ended, and the thread free.
    let run = app.runs.unfinished(&delivery.thread).await?.into_iter().find(|run| run.id() == delivery.run);
    if let Some(run) = run
        && !matches!(timeout(ENDING, run.ended()).await, Ok(End::Ended(_)))
    {
        return Ok(Some(from_now(ENDING)));
    }

    let pause = PAUSES.get(delivery.attempts).copied().map(Duration::from_secs);
    // The attempt counts even if the process dies. Other replicas keep away for as long as it can take.
    let hold = if is_pooled { TIMEOUT + ENDING } else { Duration::ZERO };
    (delivery.attempts, delivery.due_ms) = (delivery.attempts + 1, from_now(hold));
    if !records.save_delivery(&delivery, Expect::Version(item.version)).await? {
        return Ok(Some(delivery.due_ms));
    }
    let outcome = match (app.webhooks.send(&delivery.url, id, delivery.body).await, pause) {
        (Ok(()), _) => "delivered",
        (Err(Undelivered { why, is_final: false }), Some(pause)) => {
            tracing::warn!(run = id, why, "a webhook is not delivered yet");
            app.metrics.count_webhook("retried");
            let Some((mut failed, item)) = records.delivery(id).await? else { return Ok(None) };
            if failed.attempts == delivery.attempts {
                failed.due_ms = from_now(pause);
                records.save_delivery(&failed, Expect::Version(item.version)).await?;
            }
            return Ok(Some(failed.due_ms));
        }
        (Err(Undelivered { why, .. }), _) => {
            tracing::error!(run = id, why, "a webhook is given up");
            "given_up"
        }
    };
    records.remove_delivery(id).await?;
    app.metrics.count_webhook(outcome);
    Ok(None)
}
