//! Importing an item of the store.

use std::sync::Arc;
use std::time::Duration;

use graph_checkpoint::langgraph::ItemRow;
use graph_core::store::{Expect, PutOptions, RESERVED, UserStore};
use graph_core::{ErrorKind, Result, Store};
use serde_json::Value;

use super::options::Options;
use super::report::{Report, Subject};

/// Writes the item unless there is one in its place.
pub(super) async fn import(
    row: &ItemRow,
    store: &Arc<dyn Store>,
    options: &Options,
    report: &mut Report,
) -> Result<()> {
    let labels: Vec<&str> = row.prefix.split('.').collect();
    let subject = || Subject::Item(labels.iter().map(|label| (*label).to_owned()).collect(), row.key.clone());
    // Such an item could pass for a server's record, or for another user's item.
    if row.prefix.starts_with(RESERVED) || row.prefix.starts_with("deepgraph_") {
        report.left_out(subject(), "its namespace is reserved; move it to another");
        return Ok(());
    }
    let Ok(value) = serde_json::from_slice::<Value>(&row.value) else {
        report.left_out(subject(), "its value is not JSON, or is nested too deeply");
        return Ok(());
    };
    let owner = options.owner_of(&labels);
    let store: Arc<dyn Store> = match owner {
        Some(owner) => Arc::new(UserStore::new(store.clone(), owner)),
        None => store.clone(),
    };
    // Asked first, since a write would embed the item before it found the place taken.
    if let Some(present) = store.get_with(&labels, &row.key, false).await? {
        if present.value == value {
            report.unchanged_items += 1;
        } else {
            report.remark(subject(), "it has another value here, which was kept");
        }
        return Ok(());
    }
    let lifetime = row.ttl_minutes.and_then(|minutes| Duration::try_from_secs_f64(minutes * 60.0).ok());
    let put = lifetime.map_or(PutOptions::new().never_expire(), |time| PutOptions::new().expire_after(time));
    match store.write_with(&labels, &row.key, value, Expect::Absent, &put).await {
        Ok(is_written) => {
            report.items += u64::from(is_written);
            report.owned_items += u64::from(is_written && owner.is_some());
        }
        Err(error) if error.kind() == ErrorKind::Encode => report.left_out(subject(), error.message()),
        Err(error) => return Err(error),
    }
    Ok(())
}
