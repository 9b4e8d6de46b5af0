//! Webhooks that have yet to be delivered.

use graph_core::storage::now_ms;
use graph_core::store::{Expect, Item, RESERVED};
use graph_core::{Result, ThreadId};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Chore, Records};
use crate::protocol;
use crate::types::{Ending, RunId};

/// By run.
const DELIVERIES: [&str; 2] = [RESERVED, "deliveries"];
const MAX_BODY_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub thread: ThreadId,
    pub run: RunId,
    pub url: String,
    pub body: String,
    /// How many have begun.
    pub attempts: usize,
    pub due_ms: u64,
}

/// The run, with its output as `values`.
fn body(ending: &Ending) -> String {
    let mut body = json!(ending.run);
    let result = protocol::result_of(ending).filter(|_| ending.run.error.is_none()).unwrap_or_default();
    if result.len() <= MAX_BODY_BYTES {
        body["values"] = serde_json::from_slice(&result).unwrap_or_default();
        let whole = body.to_string();
        if whole.len() <= MAX_BODY_BYTES {
            return whole;
        }
    }
    (body["values"], body["omitted"]) = (Value::Null, json!(["values"]));
    body.to_string()
}

impl Records {
    /// If it is repeated, the first ending stays: a temporary run has no other record of how it ended.
    pub(crate) async fn add_delivery(&self, url: &str, ending: &Ending) -> Result<()> {
        let (thread, run, due_ms) = (ending.run.thread_id.clone(), ending.run.run_id, now_ms());
        let delivery = Delivery { thread, run, url: url.to_owned(), body: body(ending), attempts: 0, due_ms };
        let save = self.save_delivery(&delivery, Expect::Absent);
        // Not the receiver where there is a user, who can name any number of those.
        let origin = || Url::parse(url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let lane = ending.run.owner.clone().unwrap_or_else(origin);
        self.with_appointment(Chore::Delivery, &run.to_string(), Some(lane.as_str()), due_ms, save)
            .await
            .map(drop)
    }

    pub(crate) async fn delivery(&self, id: &str) -> Result<Option<(Delivery, Item)>> {
        self.load(&DELIVERIES, id).await
    }

    pub(crate) async fn save_delivery(&self, delivery: &Delivery, expect: Expect) -> Result<bool> {
        self.save(&DELIVERIES, &delivery.run.to_string(), None, delivery, expect).await
    }

    pub(crate) async fn remove_delivery(&self, id: &str) -> Result<()> {
        self.store.delete(&DELIVERIES, id).await
    }
}
